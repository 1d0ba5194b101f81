"""`fit_trajectories`."""

from collections.abc import Iterable, Mapping, Sequence

import sympy as sp
from numpy.typing import ArrayLike

from symham.declare.system import System
from symham.learning.problem import KernelChoice, Ridge
from symham.model.fitted import Model
from symham.trajectories.fitting import learned_from_runs


def fit_trajectories(
    system: System,
    trajectories: Iterable[tuple[ArrayLike, ArrayLike]],
    kernel: KernelChoice = None,
    ridge: Ridge = None,
    forces: Sequence[Sequence[sp.Expr]] = (),
    *,
    method: str = "auto",
    known: sp.Expr | None = None,
    estimate: Mapping[sp.Symbol, float] | None = None,
) -> Model:
    """Learn the Hamiltonian from states measured over time, together with the true states and the noise.

    Args:
        system: The system.
        trajectories: A list of runs ``(t, z)``: (n,) rising times, and (n, d) states or a data frame.
            Steps may be uneven, angles wrapped, and runs as short as two samples. A gap parts a run. For a
            `lagrangian_system`, ``z`` may hold the positions alone; ``known`` is then by default its kinetic
            energy, and the default kernel sees only the positions.
        kernel: By default a Gaussian. Its parameters that are ``None`` are tuned. ``False`` leaves it out.
        ridge: A number, a `Schedule`, or ``None`` to tune it.
        forces: Vector fields, as sequences of d expressions, whose coefficients are fitted beside h.
        method: The linear solver, as in `fit`.
        known: The part of the Hamiltonian that is known. The kernel learns the rest.
        estimate: First guesses of parameters to fit, wherever they appear.

    Returns:
        A model whose ``states`` hold each run's denoised (n, d) states, and whose ``forecast_error`` is that
        on held-out stretches.
    """
    return Model.holding(
        learned_from_runs(system, trajectories, kernel, ridge, forces, method, known, estimate)
    )
