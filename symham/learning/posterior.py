"""Error bars: the posterior of a Gaussian process whose mean is the model.

Its prior variance is the noise's divided by ridge times N, and free coefficients have flat priors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array, hstack, kron

from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.learning.fitted import Fitted
from symham.learning.frames import Frames, check_states, free_columns
from symham.runtime.functionals import TILE, Array, Functionals
from symham.runtime.threads import LONGEST_CHUNK, chunks, parallel_map, serial_blas, slices
from symham.solvers.blas import FLOPS, trsm
from symham.solvers.cholesky import Cholesky
from symham.solvers.dense import exact_factor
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
        return cls._dense(model, gram, exact_factor(gram, model.shift))

    @classmethod
    def _reduced(cls, model: Fitted, reduction: Reduction) -> "Posterior":
        problem = reduction.moments.regularised(model.shift)

        def explain(tests: Observations) -> tuple[Array, Array]:
            values = tests.mixed(reduction.basis.values(model.loops, tests.atoms))
            spanned = np.einsum("ij,ij->i", values, values)
            trsm(problem.triangle, values.T)
            return spanned - model.shift * np.einsum("ij,ij->i", values, values), values @ problem.projections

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

    def field_std(self, z: ArrayLike) -> Array:
        model = self.model
        states, single = as_states(z, model.system.chart, "z")
        check_states(model, states)

        def components(rows: slice) -> Observations:
            return Frames(model, states[rows]).components(free_columns(model, states[rows], model.free))

        spreads = self._spreads(components, *states.shape).reshape(states.shape)
        return spreads[0] if single else spreads

    def energy_std(self, z: ArrayLike, reference: ArrayLike) -> Any:
        model = self.model
        (states, single), (origins, _) = (
            as_states(z, model.system.chart, "z"),
            as_states(reference, model.system.chart, "reference"),
        )
        if len(origins) not in (1, len(states)):
            raise InputError(f"reference must be one state, or one for each of z, not {len(origins)} states.")
        for some in (states, origins):
            check_states(model, some)
        origins = np.broadcast_to(origins, states.shape)
        spreads = self._spreads(lambda rows: _differences(model, states[rows], origins[rows]), len(states), 1)
        return spreads[0] if single else spreads

    @serial_blas()
    def _spreads(self, functionals: Callable[[slice], Observations], count: int, rows_each: int) -> Array:
        def spread(rows: slice) -> Array:
            tests = functionals(rows)
            explained, fitted = self.explain(tests)
            free = (tests.targets - fitted)[:, :-1]
            variance = np.einsum("ij,jk,ik->i", free, self.covariance, free)
            if self.model.kernel:
                prior = _prior(Gram(tests, self.model.loops))
                variance += np.maximum(prior - explained, np.finfo(float).eps * prior) / self.model.shift
            return np.sqrt(self.model.report.variance * np.maximum(variance, 0))

        # The second term makes a chunk's entries count as its time, which bounds its memory.
        cost = rows_each * (self.order**2 / FLOPS + (self.order + TILE) * LONGEST_CHUNK / _ENTRIES_AT_ONCE)
        return np.concatenate([np.empty(0), *parallel_map(spread, chunks(count, cost))])


def _prior(gram: Gram) -> Array:
    """The diagonal of a Gram matrix."""
    if gram.observations.mixing is None:
        return gram.diagonals[0]
    return np.concatenate([gram.block(rows, rows).diagonal() for rows in slices(len(gram), TILE)])


def _differences(model: Fitted, states: Array, origins: Array) -> Observations:
    """The functionals h(state) - h(origin)."""
    both = np.vstack([states, origins])
    frames, signs = Frames(model, both), hstack([eye_array(len(states)), -eye_array(len(states))])
    atoms = tuple(Functionals.values(frames.points(k)) for k in range(len(frames.parts)))
    mixing = tuple(csr_array(kron(signs, np.ones((1, len(part.sites))))) for part in frames.parts)
    columns = np.zeros((len(states), len(model.forces) + len(model.free) + 1))
    for k, symbol in enumerate(model.free, len(model.forces)):
        value = model.parameters[symbol]
        step = 1e-6 * (abs(value) or 1)
        above, below = (
            model.with_values({symbol: value + change}).hamiltonian(both) for change in (step, -step)
        )
        columns[:, k] = signs @ (above - below) / (2 * step)
    return Observations(atoms, mixing, columns, columns[:0])
