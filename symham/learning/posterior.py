"""Error bars: the posterior of a Gaussian process whose mean is the model.

Its prior variance is the noise's divided by ridge times N, and free coefficients have flat priors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from symham.dynamics.inputs import Inputs
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.learning.fitted import Fitted
from symham.learning.frames import Frames, check_states, energy_slopes, free_columns
from symham.learning.ignorance import Ignorance
from symham.runtime.functionals import TILE, Array, contiguous
from symham.runtime.threads import LONGEST_CHUNK, parallel_map, serial_blas, slices, thread_count
from symham.solvers.blas import FLOPS, trmm, trsm
from symham.solvers.cholesky import Cholesky
from symham.solvers.dense import factor_for_variances
from symham.solvers.lowrank import Reduction, by_lowrank, lowrank
from symham.solvers.observations import Gram, Observations, inner_products
from symham.solvers.solution import inverse_information

# For some functionals: the prior variance that the data remove, and the kernel's fit there of each column.
Explainer = Callable[[Observations], tuple[Array, Array]]

_MOST_DENSE_ROWS = 30_000
_ENTRIES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Posterior:
    """A model's factored data.

    Attributes:
        order: That of the factor.
        covariance: That of the free coefficients, for unit noise.
    """

    model: Fitted
    explain: Explainer
    order: int
    covariance: Array

    @classmethod
    @serial_blas()
    def of(cls, model: Fitted) -> "Posterior":
        factor, source = model.factor, model.evidence_for("error bars").source(model, model.free)
        if not isinstance(factor, Reduction):
            dense = source.rows <= _MOST_DENSE_ROWS and model.kernel and model.report.method != "lowrank"
            arguments = source, model.loops, model.shift
            factor = lowrank(*arguments, budget=source.rows / 4) if dense else by_lowrank(*arguments)
        if factor:
            return cls._reduced(model, factor)
        gram = Gram(source.sample(1)[0], model.loops)
        return cls._dense(model, gram, factor_for_variances(gram, model.shift, model.factor))

    @classmethod
    def _reduced(cls, model: Fitted, reduction: Reduction) -> "Posterior":
        basis, problem = reduction.basis, reduction.moments.regularised(model.shift)
        trsm(problem.triangle, fits := problem.projections.copy(), transposed=True)
        fits, triangle = basis.on_pivots(fits), basis.on_pivots(problem.explained()).T

        def explain(tests: Observations) -> tuple[Array, Array]:
            values = contiguous(tests.mixed(basis.products(model.loops, tests.atoms)))
            fitted = values @ fits
            trmm(triangle, values.T)
            return np.einsum("ij,ij->i", values, values), fitted

        return cls(
            model,
            explain,
            len(reduction.basis),
            inverse_information(problem.normal, reduction.moments.squares),
        )

    @classmethod
    def _dense(cls, model: Fitted, gram: Gram, factor: Cholesky) -> "Posterior":
        data = gram.observations
        targets = factor.forward(data.targets)

        def explain(tests: Observations) -> tuple[Array, Array]:
            products = inner_products(model.loops, tests, slice(0, len(tests)), data, slice(0, len(data)))
            values = factor.forward(products.T)
            return np.einsum("ij,ij->j", values, values), values.T @ targets

        covariance = inverse_information(*data.with_unreached(model.shift * targets.T @ targets))
        return cls(model, explain, len(data), covariance)

    def field_std(self, z: ArrayLike, inputs: Inputs = None) -> Array:
        model = self.model
        points, d = model.points(z, inputs), model.system.dimension
        check_states(model, states := np.atleast_2d(points))

        def components(rows: slice) -> Observations:
            return Frames(model, states[rows]).components(free_columns(model, states[rows], model.free))

        spreads = self._spreads(components, len(states), d).reshape(-1, d)
        if self._ignorance:
            spreads = np.sqrt(self._ignorance.widening * spreads**2 + self._ignorance.of_field(states))
        return spreads[0] if points.ndim == 1 else spreads

    def energy_std(self, z: ArrayLike, reference: ArrayLike, inputs: Inputs = None) -> Any:
        model = self.model
        (states, single), (origins, _) = (
            as_states(z, model.system.chart, "z"),
            as_states(reference, model.system.chart, "reference"),
        )
        if len(origins) not in (1, len(states)):
            raise InputError(f"reference must be one state, or one for each of z, not {len(origins)} states.")
        if model.form.inputs:
            both, needed = np.broadcast_arrays(states, origins), sp.Tuple(model.known, *model.form.features)
            states, origins = (model.points(some, inputs, lambda: needed.free_symbols) for some in both)
        for some in (states, origins):
            check_states(model, some)

        def differences(rows: slice) -> Observations:
            return _differences(model, states[rows], origins if len(origins) == 1 else origins[rows])

        spreads = self._spreads(differences, len(states), 1)
        if self._ignorance:
            spreads = np.sqrt(
                self._ignorance.widening * spreads**2 + self._ignorance.of_energy(states, origins)
            )
        return spreads[0] if single else spreads

    @cached_property
    def _ignorance(self) -> Ignorance | None:
        return None if self.model.report.unresolved is None else Ignorance(self.model)

    @serial_blas()
    def _spreads(self, functionals: Callable[[slice], Observations], count: int, rows_each: int) -> Array:
        def spread(rows: slice) -> Array:
            tests = functionals(rows)
            explained, fitted = self.explain(tests)
            free = -fitted[:, :-1]  # The constant of energies comes last, and no test depends on it.
            free[:, : tests.targets.shape[1] - 1] += tests.targets[:, :-1]
            variance = np.einsum("ij,jk,ik->i", free, self.covariance, free)
            if self.model.kernel:
                prior = Gram(tests, self.model.loops).diagonal()
                variance += np.maximum(prior - explained, np.finfo(float).eps * prior) / self.model.shift
            return np.sqrt(self.model.report.variance * np.maximum(variance, 0))

        # The second term makes a chunk's entries count as its time, which bounds its memory.
        cost = rows_each * (
            self.order**2 / FLOPS / 2 + (self.order + TILE) * LONGEST_CHUNK / _ENTRIES_AT_ONCE
        )
        pieces = slices(count, max(min(-(-count // thread_count()), int(LONGEST_CHUNK / cost)), 1))
        return np.concatenate([np.empty(0), *parallel_map(spread, pieces)])


def _differences(model: Fitted, states: Array, origins: Array) -> Observations:
    """The functionals h(state) - h(origin), with one origin for each state or for all."""
    count, both = len(states), np.vstack([states, origins])
    ends = np.c_[np.arange(count), count + np.arange(count) % len(origins)]
    signs = csr_array((np.tile([1.0, -1.0], count), ends.ravel(), 2 * np.arange(count + 1)))
    atoms, mixing = Frames(model, both).energies(signs)
    columns = np.c_[signs @ energy_slopes(model, both, model.free), np.zeros(count)]
    return Observations(atoms, mixing, columns, columns[:0])
