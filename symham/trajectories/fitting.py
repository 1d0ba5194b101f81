"""A fit to trajectories from start to end."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import sympy as sp
from numpy.typing import ArrayLike

from symham.declare.chart import Chart
from symham.declare.lagrangian import LagrangianSystem
from symham.declare.system import System, declared_system
from symham.kernels import Gaussian
from symham.learning.fitted import Fitted
from symham.learning.fitting import checked
from symham.learning.problem import KernelChoice, Problem, Ridge
from symham.runtime.threads import serial_blas
from symham.trajectories.coordinates import Coordinates
from symham.trajectories.forecasts import held_out_error
from symham.trajectories.measurements import Measurements
from symham.trajectories.passes import converged, tuned
from symham.trajectories.recording import Recording
from symham.trajectories.refinement import Refinement


def learned_from_runs(
    system: System,
    trajectories: Iterable[tuple[ArrayLike, ArrayLike]],
    kernel: KernelChoice,
    ridge: Ridge,
    forces: Sequence[Sequence[sp.Expr]],
    method: str,
    known: sp.Expr | None,
    estimate: Mapping[sp.Symbol, float] | None,
) -> Fitted:
    recording = Recording.checked(trajectories, declared_system(system))
    if isinstance(system, LagrangianSystem) and recording.values.shape[1] < system.dimension:
        known = system.energy if known is None else known
        kernel = _on_positions(system) if kernel is None else kernel
    kernel = _on_logarithms(system.chart, recording) if kernel is None else kernel
    return _learned(Problem.declared(system, kernel, ridge, method, forces, known, estimate), recording)


@serial_blas()
def _learned(problem: Problem, recording: Recording) -> Fitted:
    measurements = Measurements.of(recording, problem.blank)
    state = converged(tuned(problem, measurements))
    return _checked(state, measurements)


def _checked(state: Refinement, measurements: Measurements) -> Fitted:
    assert state.step is not None
    fitted = checked(state.problem, state.settings, state.evidence, state.step, state.settings.dynamics)
    denoised = state.smoothing.at_samples()
    report = replace(
        fitted.report,
        states=measurements.recording.by_run(measurements.as_given(denoised)),
        forecast_error=held_out_error(measurements, state, denoised),
    )
    return replace(fitted, report=report).keeping(fitted.factor)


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
