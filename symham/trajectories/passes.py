"""The order of the passes that alternate between path, noise and model, until each suits the others."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from symham.errors import InputError, NumericalError
from symham.learning.estimation import other_guesses
from symham.learning.problem import Problem
from symham.runtime.progress import progress
from symham.trajectories.doubts import MATERIAL, unexplained
from symham.trajectories.forecasts import held_out_error
from symham.trajectories.measurements import Measurements
from symham.trajectories.noise import affordable, estimated_noise, process_freedom
from symham.trajectories.readings import Readings
from symham.trajectories.smoothing import Noise, Smoothing
from symham.trajectories.start import kinematic
from symham.trajectories.stepping import Stepper
from symham.trajectories.tuning import Progress

_WARMING, _MOST_PASSES, _MOST_TUNINGS, _MOST_STALLS, _MOST_REMESHES = 6, 40, 4, 2, 12
_GAIN = 0.2  # For each row: a step that changes so much calls for another search.
_MOST_TRIES, _WORK, _BETTER = 16, 20_000_000, 0.8
_NEAR, _HOPELESS = 3.0, 10.0
_GROWTH = 1.1  # Of the mesh.
_CORRELATED, _LONG_RUN = 0.2, 20
_NEGLIGIBLE, _ROUNDING = 1e-5, 2e-7  # In spreads.
_PROMISING, _GOOD = 0.5, 0.15  # The misfit of a simulation, in spreads, before and after it is fitted.
ANCHOR = 0.03
_MOST_JOINING, _STAGES = 12, 4
_CORRELATION = 3.0  # Times the variance of white residuals.


def best_start(problem: Problem, measurements: Measurements) -> Progress:
    """The fit under a smooth kernel. If that does not explain the record, other first guesses are tried."""
    best = _warmed(Progress.begun(problem, measurements))
    if (
        not problem.estimated
        or best.is_exact
        or (least := unexplained(best, best.smoothing).max()) < MATERIAL
    ):
        return best
    # Where the splines give the whole state, the constants have been searched for as in `fit`.
    tries = 0 if not best.hides else min(_MOST_TRIES, _WORK // best.smoothing.shot.propagator.size)
    for guesses in other_guesses(problem.blank, best.free, tries):
        with suppress(InputError, NumericalError):
            trial = _warmed(
                Progress.begun(replace(problem, blank=problem.blank.with_values(guesses)), measurements)
            )
            if (miss := unexplained(trial, trial.smoothing).max()) < _BETTER * least:
                best, least = trial, miss
        if least < MATERIAL:
            break
    return best


def _warmed(state: Progress) -> Progress:
    """With the path put right. A search for the kernel on wrong paths would end in a rough one."""
    for _ in range(_WARMING * (1 + state.hides)):
        state = state.reweighed().remeshed().smooth().stepped().with_best_holds()
        if not _has_gained(state, _GAIN / (1 + 3 * state.hides)):
            break
    return state


def tuned(state: Progress) -> Progress:
    """With the kernel that a search finds, or a smoother one if that forecasts as well.

    The likelihood takes the model's errors for independent. Where they are not, a rough kernel learns them by
    heart, and its simulations go astray.
    """
    before = state.reweighed().remeshed()
    best = before.retuned(evenly=True).stepped().with_best_holds()
    if best.is_exact or not (kernels := best.smoother_kernels()):
        return best
    best = best.reweighed().stepped()
    least = _forecast_miss(best)
    noise = np.sqrt(best.smoothing.noise.measurement) * best.measurements.scales.spreads
    for kernel in kernels if least > _HOPELESS * np.exp(np.log(noise).mean()) else ():
        trial = before.with_kernel(kernel).retuned().stepped().reweighed().stepped()
        if (miss := _forecast_miss(trial)) < least / _BETTER:
            best, least = trial, min(miss, least)
        elif miss > _HOPELESS * least:
            break
    return best


def _forecast_miss(state: Progress) -> float:
    """The geometric mean over the columns."""
    errors = [error for name, error in (held_out_error(state) or {}).items() if name != "horizon"]
    return float(np.prod(np.power(errors, 1 / len(errors)))) if errors else np.inf


def converged(state: Progress) -> Progress:
    """After passes until the model stands still, or until they run out."""
    tunings, stalls, gained = 1, 0, state.settings.dynamics.kernel is not None
    with progress("Refining") as bar:
        for count in range(_MOST_PASSES):
            before, state = state, state.reweighed()
            if state.level < _ROUNDING:
                return replace(state.stepped(), settled=True)
            state = state.remeshed() if count < _MOST_REMESHES else state
            # The search waits until the path has caught up with the last one.
            if gained and tunings < _MOST_TUNINGS and (count % 3 == 2 or not _has_gained(before)):
                state, tunings, gained = state.retuned(), tunings + 1, False
            state = state.stepped()
            assert state.stride is not None
            gained |= _has_gained(state) and state.settings.dynamics.kernel is not None
            if _NEGLIGIBLE / 10 > state.level > before.level / 2:  # What is left is rounding error.
                return replace(state, settled=True)
            stalls = stalls + 1 if state.stride.stalled else 0
            changes = (gained and tunings < _MOST_TUNINGS) or len(state.smoothing.grid.mesh) > _GROWTH * len(
                before.smoothing.grid.mesh
            )
            if stalls == _MOST_STALLS or (state.stride.is_settled and not changes):
                return replace(
                    state,
                    settled=not stalls
                    or state.stride.distance < _GAIN * state.smoothing.rows
                    or state.level < _NEGLIGIBLE,
                )
            bar.update()
    return replace(state, settled=False)


def _has_gained(state: Progress, gain: float = _GAIN) -> bool:
    stride = state.stride
    return (
        stride is not None
        and not stride.stalled
        and stride.distance > gain * stride.regression.rows + stride.tolerance
    )


def _derived_velocities(state: Progress) -> Any:
    """(c,): the columns that hold the rates of others, if their errors are not a sensor's own.

    Smoothed or late velocities disagree with the positions in the same way from one sample to the next.
    """
    smoothing, measurements = state.smoothing, state.measurements
    direct, grid = list(smoothing.grid.sensors.direct), smoothing.grid
    rates, found = kinematic(grid, smoothing.dynamics, smoothing.shot.path), np.zeros(len(direct), bool)
    present = np.isfinite(measurements.used)
    pairs = [
        (direct.index(q), direct.index(v))
        for q, v in enumerate(rates)
        if v >= 0 and q in direct and v in direct
    ]
    pairs = [
        (q, v)
        for q, v in pairs
        if present[:, q].sum() >= max(present[:, v].sum() / 2, _LONG_RUN * grid.mesh.opens.sum())
    ]
    if not pairs:
        return found
    residuals = np.where(
        present, measurements.residuals(grid, smoothing.dynamics, smoothing.likeliest), np.nan
    )
    for column in residuals.T[np.ravel(pairs)]:
        column = column[np.isfinite(column)]
        bound = (_CORRELATED + 3 / np.sqrt(len(column))) * (column @ column) + _NEGLIGIBLE**2 * len(column)
        found[[v for _, v in pairs]] |= column[1:] @ column[:-1] > bound
    return found


def without_derived_velocities(state: Progress) -> Progress:
    if not (columns := _derived_velocities(state)).any():
        return state
    measurements, smoothing = state.measurements.without(columns), state.smoothing
    smoothing = smoothing.on(
        replace(smoothing.grid, readings=Readings.on(smoothing.grid.mesh, measurements.used))
    )
    return converged(
        replace(state, measurements=measurements, smoothing=smoothing).reweighed().retuned().stepped()
    )


def with_sticking_found(state: Progress) -> Progress:
    """Fitted again from a simulation, if forces switch. A free path slides where it should stick."""
    if not state.smoothing.grid.switches.width or (whole := joined(state)) is state.smoothing:
        return state
    if _misfit(whole, state) > _NEAR * state.level:  # Then the model's own errors are real.
        return state
    noise, length = state.smoothing.noise, np.median(whole.grid.mesh.lengths)
    process = np.minimum(noise.process, ANCHOR * whole.noise.measurement.max() / length)
    return converged(
        replace(state, smoothing=whole.under(Noise(noise.measurement, process))).remeshed().stepped()
    )


def tempered(state: Progress) -> Progress:
    """With a larger shift where the residuals are correlated, since the rows then count for fewer."""
    assert state.stride is not None
    if (
        state.is_exact
        or state.level < _NEGLIGIBLE
        or state.problem.ridge
        or state.problem.blank.kernel is None
    ):
        return state
    step, shift = state.stride.regression.step(state.shift)
    if (factor := state.stride.regression.sandwich(step, shift)[1] / step.solution.variance) < _CORRELATION:
        return state
    return replace(state, shift=factor * shift).stepped().reweighed().stepped()


def joined(state: Progress) -> Smoothing:
    """The fit of one simulation to each piece, if the model is good enough for that, and else the fit so far.

    A model is never quite right, and the noise that stands for its errors hides what builds up slowly, such
    as light damping. A simulation shows that, and little else. So the fit so far keeps a small weight.
    """
    smoothing, stride = state.smoothing, state.stride
    assert stride is not None
    if (
        state.is_exact
        or state.level < _NEGLIGIBLE
        or smoothing.grid.stride > 1
        or process_freedom(affordable(smoothing)) < 1e-2
    ):
        return smoothing
    stepper = replace(state.stepper, extra=lambda dynamics: ANCHOR * stride.regression.seen_from(dynamics))
    # If the simulation of this model is too far off, the horizon grows by steps, and the model with it.
    for stages in (0, _STAGES):
        with suppress(InputError, NumericalError):  # A simulation may run into a singularity.
            whole = _simulation(_lengthened(smoothing, stepper, stages))
            if not _is_simulation(whole, state, _PROMISING):
                continue
            for _ in range(_MOST_JOINING):
                last = stepper.taken(whole)
                whole = last.smoothing.under(estimated_noise(last.smoothing, 0, whole=True))
                if last.is_settled or last.stalled:
                    break
            return whole if _is_simulation(whole := whole.settled(), state, _GOOD) else smoothing
    return smoothing


def _lengthened(smoothing: Smoothing, stepper: Stepper, stages: int) -> Smoothing:
    """After steps under ever larger errors of measurement, with which the path follows the samples less."""
    for errors in np.geomspace(smoothing.noise.measurement, _GOOD**2, stages + 1)[1:]:
        smoothing = smoothing.under(Noise(errors, smoothing.noise.process)).settled()
        if not (last := stepper.taken(smoothing)).stalled:
            smoothing = last.smoothing
        elif smoothing.misfit > smoothing.rows:
            raise NumericalError("No path follows both the model and the samples.")
    return smoothing


def _simulation(smoothing: Smoothing) -> Smoothing:
    noise = smoothing.noise
    blur = noise.process.max() * np.median(smoothing.grid.mesh.lengths)
    whole = smoothing.under(Noise(noise.measurement + blur, 0 * noise.process)).settled()
    return whole.under(estimated_noise(whole, 0, whole=True))


def _is_simulation(whole: Smoothing, state: Progress, bound: float) -> bool:
    """Whether the path obeys the model, and misses the samples by less than a bound."""
    move = np.sqrt(np.mean((whole.likeliest - whole.shot.path) ** 2))
    return bool(move < bound / 5 and _misfit(whole, state) < bound)


def _misfit(whole: Smoothing, state: Progress) -> float:
    """What a simulation misses beyond the noise of the sensors."""
    samples = whole.grid.readings.weights.sum(axis=2).mean(axis=0) / (whole.grid.readings.weights > 0).sum(
        axis=2
    ).mean(axis=0).clip(1e-9)
    excess = (whole.noise.measurement - state.smoothing.noise.measurement) / samples.clip(1)
    return float(np.sqrt(excess.max(initial=0)))
