"""A fit to trajectories from start to end."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from symham.declare.lagrangian import LagrangianSystem
from symham.declare.system import System, declared_system
from symham.integrators.signals import Signal
from symham.learning.fitted import Fitted, Run
from symham.learning.fitting import announced
from symham.learning.problem import KernelChoice, Problem, Ridge, declared_measured, input_symbols
from symham.runtime.threads import serial_blas
from symham.trajectories import joining, passes, starting, states
from symham.trajectories.bursts import with_bursts_joined
from symham.trajectories.doubts import doubts
from symham.trajectories.forecasts import held_out_error
from symham.trajectories.kernel_choice import on_logarithms, with_kinetic_energy, with_structure
from symham.trajectories.measurements import Measurements
from symham.trajectories.recording import Recording
from symham.trajectories.switches import Switches
from symham.trajectories.tuning import Progress
from symham.trajectories.uncertainty import uncertainty


def learned_from_runs(
    system: System,
    trajectories: Any,
    kernel: KernelChoice,
    ridge: Ridge,
    forces: Sequence[Any],
    method: str,
    known: sp.Expr | None,
    estimate: Mapping[sp.Symbol, float] | None,
    measured: Sequence[sp.Expr] | None,
) -> Fitted:
    columns = None if measured is None else declared_measured(measured, system, estimate)
    recording = Recording.checked(trajectories, declared_system(system), columns)
    if isinstance(system, LagrangianSystem):
        kernel, known = with_kinetic_energy(system, recording, kernel, known)
    kernel = on_logarithms(system.chart, recording) if kernel is None else kernel
    problem = Problem.declared(
        system,
        kernel,
        ridge,
        method,
        forces,
        known,
        estimate,
        inputs=input_symbols(recording.inputs),
        measured=columns or (),
        arcs=recording.arcs(system.chart),
    )
    if kernel is None and (chosen := with_structure(problem, recording)):
        problem = replace(problem, blank=replace(problem.blank, kernel=chosen))
    return _learned(problem, recording, columns)


@serial_blas()
def _learned(problem: Problem, recording: Recording, columns: tuple[sp.Expr, ...] | None) -> Fitted:
    measurements = Measurements.of(recording, problem.blank)
    straightened = replace(problem, blank=Switches.of(problem.blank).straightened(problem.blank))
    state = starting.best_start(straightened, measurements)
    if state.is_noise:  # Further passes would only chase it.
        return _checked(problem, replace(state, settled=True), joining.Outcome(state.smoothing), columns)
    state = passes.converged(starting.tuned(state))
    state = passes.tempered(with_bursts_joined(passes.without_derived_velocities(state)))
    return _checked(problem, state, joining.joined(state), columns)


def _checked(problem: Problem, state: Progress, best: joining.Outcome, columns: Any) -> Fitted:
    """The ``best`` model with its report, and a warning of what cannot be trusted."""
    blank, measurements = problem.blank, state.measurements
    holds = measurements.drive.chosen
    model = replace(best.smoothing.dynamics, forces=blank.forces, inputs=blank.inputs, holds=holds)
    report, training = uncertainty(state, best)
    report = replace(
        report,
        measured=columns,
        states=measurements.recording.by_run(states.at_samples(measurements, *best.states, model)),
        forecast_error=held_out_error(state),
        outliers=states.outliers(measurements, best.smoothing),
        doubts=tuple(doubts(state, best)),
    )
    runs = tuple(_as_measured(measurements, columns or model.system.coordinates))
    return announced(Fitted.of(model, report, replace(training, runs=runs)))


def _as_measured(measurements: Measurements, columns: Sequence[sp.Expr]) -> Iterator[Run]:
    recording = measurements.recording
    values = np.full((len(recording.times), len(columns)), np.nan)
    values[:, list(map(columns.index, recording.measured))] = recording.values
    for t, z, inputs in zip(
        *map(recording.by_run, (recording.times, values)), measurements.drive.held, strict=True
    ):
        signals = {u: x for u, x in inputs.items() if isinstance(x, Signal)}
        yield Run(t, z, signals, {u: sp.S(x) for u, x in inputs.items() if u not in signals})
