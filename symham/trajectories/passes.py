"""Passes that alternate between path, noise and model, until each suits the others."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from symham.runtime.progress import progress
from symham.runtime.states import SingularStateError
from symham.trajectories.readings import Readings
from symham.trajectories.start import kinematic
from symham.trajectories.tuning import Progress

_MOST_PASSES, _MOST_TUNINGS, _MOST_STALLS = 40, 4, 2
GAIN = 0.2  # For each row: a step that changes so much calls for another search.
NEGLIGIBLE, _ROUNDING = 1e-5, 2e-7  # In spreads.
_WORK, _FEW_PASSES = 3e10, 4  # Products of two entries of the regressions, in all passes.
_GROWTH = 1.1  # Of the mesh.
_CORRELATED, _LONG_RUN = 0.2, 20  # Between neighbouring residuals, and in samples.
_CORRELATION = 3.0  # Times the variance of white residuals.


def converged(state: Progress) -> Progress:
    """After passes until the model stands still, or until they run out."""
    tunings, stalls, work = 1, 0, 0
    in_vain = np.inf  # The level at which a search last changed nothing.
    gained = state.settings.dynamics.kernel is not None
    # A path may leave the range of a logarithm that the kernel took of a coordinate with no declared bound.
    with progress("Refining") as bar, suppress(SingularStateError):
        for count in range(_MOST_PASSES):
            before, state = state, state.reweighed()
            if state.level < _ROUNDING:
                return replace(state.stepped(), settled=True)
            state = state.remeshed()
            # The search waits until the path has caught up with the last one.
            if gained and tunings < _MOST_TUNINGS and (count % 3 == 2 or not has_gained(before)):
                state, tunings, gained = state.retuned(), tunings + 1, False
                if state.settings.dynamics.kernel == before.settings.dynamics.kernel:
                    in_vain = state.level
            state = state.stepped()
            assert state.stride is not None
            may_gain = state.settings.dynamics.kernel is not None and state.level < in_vain / 2
            gained |= may_gain and has_gained(state, GAIN / 4)
            # What is left is rounding error, or what the basis misses, and further passes can make it grow.
            if NEGLIGIBLE / 10 > state.level > before.level / 2 or NEGLIGIBLE > state.level > before.level:
                return replace(state, settled=True)
            stalls = stalls + 1 if state.stride.stalled else 0
            changes = (gained and tunings < _MOST_TUNINGS) or len(state.smoothing.grid.mesh) > _GROWTH * len(
                before.smoothing.grid.mesh
            )
            work += state.smoothing.rows * len(state.stepper.span) ** 2
            if count >= _FEW_PASSES and work > _WORK:
                return replace(state, settled=not has_gained(state))
            if stalls == _MOST_STALLS or (state.stride.is_settled and not changes):
                return replace(
                    state,
                    settled=not stalls
                    or state.stride.distance < GAIN * state.smoothing.rows
                    or state.level < 10 * NEGLIGIBLE,
                )
            bar.update()
    return replace(state, settled=False)


def has_gained(state: Progress, gain: float = GAIN) -> bool:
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
        bound = (_CORRELATED + 3 / np.sqrt(len(column))) * (column @ column) + NEGLIGIBLE**2 * len(column)
        found[[v for _, v in pairs]] |= column[1:] @ column[:-1] > bound
    return found


def without_derived_velocities(state: Progress) -> Progress:
    if not (columns := _derived_velocities(state)).any():
        return state
    measurements, smoothing = state.measurements.without(columns), state.smoothing
    smoothing = smoothing.on(
        replace(smoothing.grid, readings=Readings.on(smoothing.grid.mesh, measurements.used))
    )
    state = replace(state, measurements=measurements, smoothing=smoothing)
    if state.structure and (smooth := state.smooth_kernel.kernel):  # Its detail may be those columns' errors.
        state = state.with_kernel(smooth).smooth().stepped()
    return converged(state.reweighed().retuned().stepped())


def tempered(state: Progress) -> Progress:
    """With a larger shift where the residuals are correlated, since the rows then count for fewer."""
    assert state.stride is not None
    if (
        state.is_exact
        or state.level < NEGLIGIBLE
        or state.problem.ridge
        or state.problem.blank.kernel is None
    ):
        return state
    step, shift = state.stride.regression.step(state.shift)
    if (factor := state.stride.regression.sandwich(step, shift)[1] / step.solution.variance) < _CORRELATION:
        return state
    return replace(state, shift=factor * shift).stepped().reweighed().stepped()
