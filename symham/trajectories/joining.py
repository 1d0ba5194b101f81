"""The last passes, which fit one simulation to each whole run."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from symham.errors import InputError, NumericalError
from symham.trajectories.noise import affordable, estimated_noise, process_freedom
from symham.trajectories.passes import NEGLIGIBLE, converged
from symham.trajectories.smoothing import Noise, Smoothing
from symham.trajectories.stepping import Stepper
from symham.trajectories.tuning import Progress

ANCHOR = 0.03  # The weight that the fit so far keeps.
_PROMISING, _GOOD = 0.5, 0.15  # The misfit of a simulation, in spreads, before and after it is fitted.
_MOST_JOINING, _STAGES = 12, 4
_CHAOTIC, _STRETCH, _MOST_ELEMENTS = 3e3, 500, 5000
_NEAR = 3.0  # Times the errors of the fit so far.


def joined(state: Progress) -> Smoothing:
    """The fit of one simulation to each piece, if the model is good enough for that, and else the fit so far.

    A model is never quite right, and the noise that stands for its errors hides what builds up slowly, such
    as light damping. A simulation shows that, and little else. So the fit so far keeps a small weight.
    """
    smoothing, stride = state.smoothing, state.stride
    assert stride is not None
    if (
        state.is_exact
        or state.level < NEGLIGIBLE
        or smoothing.grid.stride > 1
        or process_freedom(affordable(smoothing)) < 1e-2
    ):
        return smoothing
    if _growth(smoothing) > _CHAOTIC:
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


def _growth(smoothing: Smoothing) -> float:
    """The most that a change of state grows over a long stretch. A chaotic run would decide the whole fit."""
    elements, opens = smoothing.grid.mesh.stretches(_STRETCH, _MOST_ELEMENTS)
    largest, flow = 0.0, np.eye(d := smoothing.grid.block)
    for transition, fresh in zip(smoothing.shot.transitions[elements, -d:], opens, strict=True):
        flow = transition if fresh else transition @ flow
        if (largest := max(largest, float(np.abs(flow).max()))) > _CHAOTIC:
            break
    return largest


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
    """What a simulation misses beyond the noise of the sensors. A reading may stand for many samples."""
    weights = whole.grid.readings.weights
    samples = weights.sum(axis=(0, 2)) / np.count_nonzero(weights, axis=(0, 2)).clip(1)
    excess = (whole.noise.measurement - state.smoothing.noise.measurement) / samples.clip(1)
    return float(np.sqrt(excess.max(initial=0)))
