"""`fit_trajectories`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy as sp

from symham.declare.system import System
from symham.learning.problem import KernelChoice, Ridge
from symham.model.fitted import Model
from symham.trajectories.fitting import learned_from_runs


def fit_trajectories(
    system: System,
    trajectories: Iterable[Sequence[Any]],
    kernel: KernelChoice = None,
    ridge: Ridge = None,
    forces: Sequence[Any] = (),
    *,
    method: str = "auto",
    known: sp.Expr | None = None,
    estimate: Mapping[sp.Symbol, float] | None = None,
    measured: Sequence[sp.Expr] | None = None,
) -> Model:
    """Learn the Hamiltonian from states measured over time, together with the true states and the noise.

    Args:
        system: The system.
        trajectories: A list of runs ``(t, z)`` or ``(t, z, {u: ...})``: (n,) rising times, (n, d) states or
            a data frame, and inputs. NaN is a value that was not measured. An input is a value for each time,
            a `Signal`, a number or an expression in `time`. For a `lagrangian_system`, ``z`` may hold the
            positions alone. By default ``known`` is then its kinetic energy, and the kernel sees only the
            positions. That is so with velocities too, if no kernel is given.
        kernel: By default it is chosen, as in `fit`. Its ``None`` settings are tuned. ``False`` omits it.
        ridge: A number, a `Schedule`, or ``None`` to tune it.
        forces: Vector fields, each of d expressions, whose coefficients are fitted beside h, and any
            `unknown_force`.
        method: Any of `fit`'s. Whole runs are always solved on a low-rank basis.
        known: The part of the Hamiltonian that is known. The kernel learns the rest.
        estimate: First guesses of parameters to fit, wherever they appear.
        measured: What the columns of ``z`` hold, if not the coordinates: any expressions in the state.

    Returns:
        A model whose ``states`` hold each run's denoised (n, d) states, whose ``outliers`` list the rows that
        were set aside, and whose ``forecast_error`` is that on held-out stretches.
    """
    return Model.holding(
        learned_from_runs(system, trajectories, kernel, ridge, forces, method, known, estimate, measured)
    )
