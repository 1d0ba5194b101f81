"""The order of the passes that alternate between paths and model, until each is the best for the other."""

import numpy as np

from symham.learning.problem import Problem
from symham.runtime.progress import progress
from symham.trajectories.measurements import Measurements
from symham.trajectories.refinement import Refinement

_MOST_TUNINGS, _MOST_STALLS = 8, 2
_PASSES, _WORK = (12, 60), 3e7  # Small problems are the hardest and the cheapest, so they get more passes.
_GAIN, _FAR = 0.05, 0.3  # For each row.
_MOST_STEPS, _NEAR = 4, 10  # In tolerances.


def tuned(problem: Problem, measurements: Measurements) -> Refinement:
    """A first model, with the noise and the kernel that suit it."""
    return _warmed(Refinement.begun(problem, measurements)).retuned().stepped()


def converged(state: Refinement) -> Refinement:
    """Noise and kernel are tuned while the model still moves far. Then they are held, so that it settles."""
    tunings, least, stalls = 1, np.inf, 0
    with progress("Refining") as bar:
        for _ in range(int(np.clip(_WORK / state.evidence.weights.nnz, *_PASSES))):
            if state.fading:
                state = nearly_settled(state).retuned().stepped()
            elif state.distance < state.tolerance or stalls == _MOST_STALLS:
                break
            elif _has_gained(state) and tunings < _MOST_TUNINGS:
                state, tunings = state.retuned().stepped(), tunings + 1
            else:
                least, state = min(least, state.distance), state.renewed().stepped()
                stalls += state.distance > least
            bar.update()
    return state


def _has_gained(state: Refinement) -> bool:
    """Whether the last step lowered the misfit so far that the noise must be estimated again."""
    return state.distance > _GAIN * state.size + _NEAR and state.smoothing.misfit < (1 - _GAIN) * state.size


def nearly_settled(state: Refinement) -> Refinement:
    """After a few more steps, with the noise and the kernel held."""
    for _ in range(_MOST_STEPS):
        if state.distance < _NEAR * state.tolerance:
            break
        state = state.renewed().stepped()
    return state


def _warmed(state: Refinement) -> Refinement:
    """With the paths put right under a smooth kernel. A search on wrong paths ends in a rough kernel."""
    if state.settings.search is not None or state.settings.dynamics.kernel is None:
        return state
    for _ in range(_MOST_TUNINGS):
        state = state.retuned(smooth=True).stepped()
        if state.is_scarce and state.fading:
            state = nearly_settled(state)
        elif state.smoothing.misfit > _FAR * state.size or state.distance < state.tolerance:
            break
    return state if state.is_scarce else state.surveyed()
