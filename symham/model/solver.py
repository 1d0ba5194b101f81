"""`generate` and `fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.codegen.cache import source_of
from symham.codegen.pairs import pair_module
from symham.declare.kernel import Kernel
from symham.declare.system import System
from symham.dynamics.field import Field, checked_system
from symham.dynamics.inputs import Inputs
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.learning.evidence import Samples
from symham.learning.fitting import learned
from symham.learning.frames import Frames, check_states, geometry_routine
from symham.learning.problem import KernelChoice, Problem, Ridge, checked_kernel, input_symbols
from symham.model.fitted import Model
from symham.runtime import memory
from symham.runtime.functionals import Array
from symham.runtime.threads import chunks, parallel_map, serial_blas
from symham.solvers.observations import Gram


def fit(
    system: System,
    z: ArrayLike,
    zdot: ArrayLike,
    kernel: KernelChoice = None,
    ridge: Ridge = None,
    method: str = "auto",
    *,
    weights: ArrayLike | None = None,
    forces: Sequence[Any] = (),
    known: sp.Expr | None = None,
    estimate: Mapping[sp.Symbol, float] | None = None,
    inputs: Inputs = None,
    energies: ArrayLike | None = None,
) -> Model:
    """Learn the Hamiltonian h that minimises the mean of |X_h(z) - zdot|^2 in the metric, plus ridge |h|^2.

    Args:
        system: The system.
        z: (n, d) states: an array, a data frame with a column for each coordinate, or a Dask array.
        zdot: (n, d) velocities, likewise. A data frame may name them ``<coordinate>_dot``.
        kernel: Its parameters that are ``None`` are tuned, and ``False`` leaves it out. By default it is
            chosen from the data, or with a given ridge it is a Gaussian.
        ridge: A number, a `Schedule`, or ``None`` to tune it. Then, unless the system declares a metric, each
            component's noise is estimated too.
        method: ``"auto"``, ``"dense"``, ``"lowrank"`` or ``"iterative"``. All give the same estimator.
        weights: (n,) weights of the samples. A weight of 2 counts as the sample given twice.
        forces: Vector fields, each of d expressions, whose constant coefficients are fitted beside h, and any
            `unknown_force`.
        known: The part of the Hamiltonian that is known. The kernel learns the rest.
        estimate: First guesses of parameters to fit, wherever they appear.
        inputs: Each input's value at each sample. Inputs and `time` may stand in ``known``, in the forces and
            in the kernel's features.
        energies: (n,) values of h up to one constant, and NaN where unknown. Their noise is estimated.
    """
    problem = Problem.declared(
        system, kernel, ridge, method, forces, known, estimate, input_symbols([inputs])
    )
    if hasattr(z, "__dask_graph__") or hasattr(zdot, "__dask_graph__"):
        from symham.learning.cluster import fit_on_cluster

        return Model.holding(fit_on_cluster(problem, z, zdot, weights, inputs, energies, kernel is None))
    samples = Samples.checked(problem.blank, z, zdot, weights, inputs, energies)
    fitted, aside = learned(problem, samples.merged(), structure=kernel is None)
    rows = samples.groups if weights is None else np.size(weights)
    return Model.holding(fitted.numbered(aside.rows_in(fitted, z, zdot, inputs), rows))


@dataclass(frozen=True)
class Solver:
    """The generated code of a system and a kernel. Each function is compiled, or loaded, on first use."""

    system: System
    kernel: Kernel

    @cached_property
    def blank(self) -> Field:
        return Field(self.system, kernel=self.kernel)

    @property
    def modules(self) -> tuple[ModuleType, ...]:
        """The pair loops of each part, the routine for each sample, and the module that evaluates a model."""
        blank = self.blank
        loops = dict.fromkeys(pair_module(part.formula, "derivatives") for part in blank.layout.parts)
        return (*loops, geometry_routine(blank.form, blank.metric_entries)[0].module, blank.module)

    @property
    def source(self) -> str:
        """The text of those modules."""
        return "\n\n".join(map(source_of, self.modules))

    @serial_blas()
    def gram(self, z: ArrayLike) -> Array:
        """The (d n, d n) matrix of blocks B(z_i) d1d2K(z_i, z_j) B(z_j)^T g(z_j), sample by sample."""
        blank = self.blank
        states, _ = as_states(z, self.system.chart, "z")
        (count, d), order = states.shape, states.size
        memory.require(8 * order**2, f"The Gram matrix of order {order:,}", "A fit does not need it.")
        check_states(blank, states)
        frames, out = Frames(blank, states), np.empty((order, count, d))
        gram, metric = Gram(frames.components(np.zeros((count, d, 1))), blank.loops), frames.metric()

        def fill(rows: slice) -> None:
            blocks = gram.block(rows, slice(0, order)).reshape(-1, count, d)
            np.matmul(blocks.transpose(1, 0, 2), metric, out=out[rows].transpose(1, 0, 2))

        parallel_map(fill, chunks(order, 10 * order))
        return out.reshape(order, order)

    def fit(
        self, z: ArrayLike, zdot: ArrayLike, ridge: Ridge = None, method: str = "auto", **options: Any
    ) -> Model:
        """`symham.fit` with this system and kernel."""
        return fit(self.system, z, zdot, self.kernel, ridge, method, **options)

    def _repr_latex_(self) -> str:
        return rf"{self.system._repr_latex_()[:-1]}, \quad K = {self.kernel._latex()}$"


def generate(system: System, kernel: Kernel | None = None) -> Solver:
    """Derive and render the code that fits a system with a kernel. A kernel that is too rough is refused."""
    if (chosen := checked_kernel(kernel)) is None:
        raise InputError("There is no solver to generate without a kernel.")
    solver = Solver(checked_system(system), chosen)
    solver.modules  # noqa: B018  # Whatever the derivation refuses is refused now.
    return solver
