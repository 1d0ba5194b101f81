"""The first passes, which choose among first guesses and among kernels."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from symham.errors import InputError, NumericalError
from symham.learning.estimation import other_guesses
from symham.learning.problem import Problem
from symham.trajectories.doubts import MATERIAL, unexplained
from symham.trajectories.forecasts import held_out_error
from symham.trajectories.measurements import Measurements
from symham.trajectories.passes import GAIN, has_gained
from symham.trajectories.tuning import Progress

_WARMING = 6  # Passes.
_MOST_TRIES, _WORK = 16, 20_000_000  # Other guesses, and the entries of their linearisations in all.
_BETTER, _HOPELESS = 0.8, 10.0  # Ratios of two models' errors.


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
        if not has_gained(state, GAIN / (1 + 3 * state.hides)):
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
