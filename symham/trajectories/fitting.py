"""`fit_trajectories`."""

from collections.abc import Iterable, Mapping, Sequence

import sympy as sp
from numpy.typing import ArrayLike

from symham.kernels import Gaussian
from symham.learning.problem import KernelChoice, Problem, Ridge
from symham.model import Model
from symham.runtime.threads import serial_blas
from symham.symbolic.chart import Chart
from symham.symbolic.lagrangian import LagrangianSystem
from symham.symbolic.system import System, declared_system
from symham.trajectories.coordinates import Coordinates
from symham.trajectories.forecasts import held_out_error
from symham.trajectories.measurements import Measurements
from symham.trajectories.passes import refined
from symham.trajectories.recording import Recording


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
    recording = Recording.checked(trajectories, declared_system(system))
    if isinstance(system, LagrangianSystem) and recording.values.shape[1] < system.dimension:
        known = system.energy if known is None else known
        kernel = _on_positions(system) if kernel is None else kernel
    kernel = _on_logarithms(system.chart, recording) if kernel is None else kernel
    problem = Problem.declared(system, kernel, ridge, method, forces, known, estimate)
    with serial_blas():
        measurements = Measurements.of(recording, problem.blank)
        state = refined(problem, measurements)
        denoised = state.smoothing.at_samples()
        return (state.fit if problem.estimated else state.fit.examined(state.evidence)).model(
            state.evidence,
            states=recording.by_run(measurements.as_given(denoised)),
            forecast_error=held_out_error(measurements, state, denoised),
        )


def _on_logarithms(chart: Chart, recording: Recording) -> KernelChoice:
    """A Gaussian that sees the logarithm of what spans orders of magnitude. None leaves the usual default."""
    coordinates = Coordinates.of(chart, recording.values)
    if chart.declares_embedding or not coordinates.logarithmic.any():
        return None
    logarithms = {
        symbol: sp.log(symbol - chart.bounds[symbol][0] if side > 0 else chart.bounds[symbol][1] - symbol)
        for symbol, side, is_wide in zip(
            chart.coordinates, coordinates.sides, coordinates.logarithmic, strict=True
        )
        if is_wide
    }
    return Gaussian().on([logarithms.get(feature, feature) for feature in chart.embedding])


def _on_positions(system: LagrangianSystem) -> KernelChoice:
    return Gaussian().on(
        [feature for feature in system.chart.embedding if not feature.has(*system.velocities)]
    )
