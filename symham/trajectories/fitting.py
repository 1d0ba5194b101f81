"""A fit to trajectories from start to end."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp

from symham.declare.lagrangian import LagrangianSystem
from symham.declare.system import System, declared_system
from symham.errors import InputError, NumericalError
from symham.integrators.signals import Signal
from symham.learning.fitted import Fitted, Request, Run
from symham.learning.fitting import announced
from symham.learning.knobs import has_unknowns
from symham.learning.problem import KernelChoice, Problem, Ridge, declared_measured, input_symbols
from symham.runtime.threads import serial_blas
from symham.trajectories import joining, passes, starting, states
from symham.trajectories.bursts import with_bursts_joined
from symham.trajectories.doubts import doubts
from symham.trajectories.forecasts import held_out_error
from symham.trajectories.kernel_choice import may_choose, on_logarithms, with_kinetic_energy
from symham.trajectories.measurements import Measurements
from symham.trajectories.recording import Recording
from symham.trajectories.screening import explains_as_well
from symham.trajectories.switches import Switches
from symham.trajectories.tuning import Progress
from symham.trajectories.uncertainty import with_uncertainty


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
    is_default = kernel is None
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
    return _learned(problem, recording, columns, is_default and may_choose(problem))


@serial_blas()
def _learned(
    problem: Problem, recording: Recording, columns: tuple[sp.Expr, ...] | None, structure: bool
) -> Fitted:
    measurements = Measurements.of(recording, problem.blank)
    straightened = replace(problem, blank=Switches.of(problem.blank).straightened(problem.blank))
    shorter = measurements.without_waits()
    state = _converged(straightened, shorter or measurements, structure)
    # A slow approach to a wall, or an input that sets in, looks like a wait too. Then a model explains it.
    with suppress(InputError, NumericalError):
        if shorter:
            whole = _converged(state.problem, measurements, False)
            is_perfect = whole.level < passes.NEGLIGIBLE and not whole.smoothing.grid.slack.any()
            if is_perfect or explains_as_well(whole.smoothing, state.smoothing):
                state = replace(whole, structure=structure, smooth_kernel=state.smooth_kernel)
    best = joining.Outcome(state.smoothing) if state.is_noise else joining.joined(state)
    return _checked(problem, state, best, columns)


def _converged(problem: Problem, measurements: Measurements, structure: bool) -> Progress:
    state = replace(starting.best_start(problem, measurements), structure=structure)
    if state.is_noise:  # Further passes would only chase it.
        return replace(state, settled=True)
    state = passes.converged(starting.tuned(state))
    return passes.tempered(with_bursts_joined(passes.without_derived_velocities(state)))


def _checked(problem: Problem, state: Progress, best: joining.Outcome, columns: Any) -> Fitted:
    """The ``best`` model with its report, and a warning of what cannot be trusted."""
    blank, measurements = problem.blank, state.measurements
    holds = measurements.drive.chosen
    model = replace(best.smoothing.dynamics, forces=blank.forces, inputs=blank.inputs, holds=holds)
    is_open = has_unknowns(blank) and not state.structure
    request = Request(state.structure, blank.kernel if is_open else None, problem.ridge is None)
    fitted = with_uncertainty(model, state, best, request)
    assert fitted.training is not None
    report = replace(
        fitted.report,
        measured=columns,
        states=measurements.recording.by_run(states.at_samples(measurements, *best.states, model)),
        forecast_error=held_out_error(state),
        outliers=states.outliers(measurements, best.smoothing),
        doubts=tuple(doubts(state, best)) or fitted.report.doubts,
    )
    runs = tuple(_as_measured(measurements, columns or model.system.coordinates))
    return announced(replace(fitted, report=report, training=replace(fitted.training, runs=runs)))


def _as_measured(measurements: Measurements, columns: Sequence[sp.Expr]) -> Iterator[Run]:
    recording = measurements.recording
    values = np.full((len(recording.times), len(columns)), np.nan)
    values[:, list(map(columns.index, recording.measured))] = recording.values
    for t, z, inputs in zip(
        *map(recording.by_run, (recording.times, values)), measurements.drive.held, strict=True
    ):
        signals = {u: x for u, x in inputs.items() if isinstance(x, Signal)}
        yield Run(t, z, signals, {u: sp.S(x) for u, x in inputs.items() if u not in signals})
