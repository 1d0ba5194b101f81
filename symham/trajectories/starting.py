"""The first passes, which choose among first guesses and among kernels."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np
import sympy as sp

from symham.dynamics.field import Field
from symham.errors import InputError, NumericalError
from symham.learning.estimation import other_guesses
from symham.learning.problem import Problem
from symham.trajectories.descent import Descent
from symham.trajectories.doubts import MATERIAL, unexplained
from symham.trajectories.forecasts import held_out_error
from symham.trajectories.measurements import Measurements
from symham.trajectories.passes import has_gained
from symham.trajectories.regression import Regression
from symham.trajectories.simulations import Simulation
from symham.trajectories.start import Start
from symham.trajectories.tuning import Progress

_WARMING = 6  # Passes.
_MOST_TRIES, _WORK = 16, 20_000_000  # Other guesses, and the entries of their linearisations in all.
_SPAN, _ROWS = 6.0, 1000  # Of the simulations: the coarse spans of each, and the rows of all.
_DESCENT = 25, 1e-2  # The most steps, and the least gain.
_DECADES, _TOO_FAST = 8, 20.0  # The second in spreads to a coarse span.
_BETTER, _HOPELESS = 0.8, 10.0  # Ratios of two models' errors.


def best_start(problem: Problem, measurements: Measurements) -> Progress:
    """The fit under a smooth kernel. If that does not explain the record, other first guesses are tried."""
    best = _warmed(Progress.begun(problem := _with_likely_gains(problem, measurements), measurements))
    # Where the splines give the whole state, the constants have been searched for as in `fit`.
    if not best.free or best.is_exact or not best.hides:
        return best
    least, floor = unexplained(best, best.smoothing).max(), np.inf
    tries = min(_MOST_TRIES, _WORK // best.smoothing.shot.propagator.size)
    for guesses in chain([{}], other_guesses(problem.blank, best.free, tries)):
        if least < MATERIAL / 2:
            break
        with suppress(InputError, NumericalError):
            misfit, found = _by_simulations(best, problem.blank.with_values(guesses))
            if misfit < _BETTER * floor:
                floor = misfit
                trial = _warmed(Progress.begun(replace(problem, blank=found), measurements))
                if (miss := unexplained(trial, trial.smoothing).max()) < _BETTER * least:
                    best, least = trial, miss
    return best


def _with_likely_gains(problem: Problem, measurements: Measurements) -> Problem:
    """With the sensors' constants moved by powers of ten, if the model would far outrun the record."""
    blank, measured = problem.blank, sp.Tuple(*measurements.recording.measured)
    gains = {symbol: blank.parameters[symbol] for symbol in problem.estimated if measured.has(symbol)}
    for power in sorted(range(-_DECADES, _DECADES + 1), key=abs) if any(gains.values()) else ():
        with suppress(InputError):
            guess = blank.with_values({symbol: 10.0**power * value for symbol, value in gains.items()})
            start = Start.of(measurements, replace(guess, kernel=None))
            speed = np.sqrt(np.mean(start.grid.field(start.dynamics, start.path[:, 1:]) ** 2))
            if speed * min(measurements.resolution.coarse, start.grid.mesh.lengths.sum()) < _TOO_FAST:
                return replace(problem, blank=guess)
    return problem


def _by_simulations(state: Progress, guess: Field) -> tuple[float, Field]:
    """The constants that fit simulations of short stretches, from a guess, and the misfit of those.

    Under poor constants, a path that is free to stray explains the readings with no hidden state at all.
    """
    assert state.stride is not None
    measurements, dynamics = state.measurements, state.smoothing.dynamics.with_values(guess.parameters)
    dynamics = dynamics if dynamics.kernel else guess
    smoothing = Start.of(measurements, dynamics).smoothing(measurements.resolution).settled(3)
    length = max(_SPAN * measurements.resolution.coarse / smoothing.grid.mesh.usual_length, 8)
    smoothing = smoothing.sampled(length, _ROWS * len(smoothing.grid.mesh) / max(smoothing.rows, 1))
    simulation = Simulation.near(measurements, smoothing)
    regression = Regression.of(simulation.smoothing, state.stepper.span, state.free)
    shift = state.shift * state.level**2 / simulation.squares.max()
    descent, simulation = Descent.at(dynamics, regression, shift, 0.0).fitted(simulation, *_DESCENT)
    found = descent.dynamics
    guess = replace(guess.with_values(found.parameters), force_coefficients=found.force_coefficients)
    return float(np.sqrt(simulation.squares.max())), guess


def _warmed(state: Progress) -> Progress:
    """With the path put right. A search for the kernel on wrong paths would end in a rough one."""
    for count in range(_WARMING):
        before, state = state, state.reweighed().remeshed().smooth().stepped().with_best_holds()
        is_stuck = count and not state.hides and state.level > _BETTER * before.level
        if is_stuck or state.is_noise or not has_gained(state):
            break
    return state


def tuned(state: Progress) -> Progress:
    """With the kernel that a search finds, or a smoother one if that forecasts as well.

    The likelihood takes the model's errors for independent. Where they are not, a rough kernel learns them by
    heart, and its simulations go astray.
    """
    before = state.reweighed().remeshed()
    best = before.retuned(first=True).stepped().with_best_holds()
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
