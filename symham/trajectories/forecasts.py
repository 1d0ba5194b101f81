"""The error of forecasts on data that a second fit has not seen."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from symham.dynamics.field import Field
from symham.integrators.batch import integrate
from symham.integrators.flow import Flow
from symham.runtime.addresses import address
from symham.runtime.functionals import Array, Indices
from symham.trajectories.measurements import Measurements
from symham.trajectories.passes import nearly_settled
from symham.trajectories.recording import Recording
from symham.trajectories.refinement import Refinement
from symham.trajectories.smoothing import Smoothing

_FOLDS = 5
_HORIZON = 15.0  # Coarse spans: about five periods of the quickest motion.
_MOST_STRETCHES, _MOST_TIMES = 200, 200
_MOST_NAMES = 12


def held_out_error(measurements: Measurements, state: Refinement, denoised: Array) -> dict[str, Any] | None:
    """Refit without a fifth of the data, with the same kernel, ridge and noise, and forecast that fifth."""
    recording = measurements.recording
    held = _held_out_steps(recording)
    if not held.any():
        return None
    full = state.smoothing
    if not len((mesh := full.paths.mesh.within(recording.cut(held))).starts):
        return None
    refit = replace(state, smoothing=Smoothing.settled(full.paths.on(mesh), full.dynamics, full.noise))
    dynamics = nearly_settled(refit.renewed().stepped()).settings.dynamics
    stretches = _stretches(recording.cut(~held), _HORIZON * measurements.resolution.coarse)
    return _errors(dynamics, measurements, stretches, measurements.coordinates.to_chart(denoised))


def _held_out_steps(recording: Recording) -> Any:
    """(n - 1,): every fifth piece, or else the last fifth of each."""
    held, (firsts, lasts) = np.zeros(len(recording.joined), bool), recording.pieces
    if len(firsts) >= _FOLDS:
        firsts, lasts = firsts[_FOLDS // 2 :: _FOLDS], lasts[_FOLDS // 2 :: _FOLDS]
    else:
        firsts = lasts - (lasts - firsts) // _FOLDS
    for first, last in zip(firsts, lasts, strict=True):
        held[first:last] = True
    return held


def _stretches(recording: Recording, horizon: float) -> list[Indices]:
    """The samples that each forecast is compared with, after the one from which it starts."""
    stretches = []
    for first, last in np.transpose(recording.pieces)[:_MOST_STRETCHES]:
        count = np.clip(np.ceil((recording.times[last] - recording.times[first]) / horizon), 1, last - first)
        ends = np.linspace(first, last, int(count) + 1).astype(int)
        stretches += [np.linspace(a, b, min(b - a + 1, _MOST_TIMES)).astype(int) for a, b in pairwise(ends)]
    return stretches[:: len(stretches) // (_MOST_STRETCHES + 1) + 1]


def _errors(
    dynamics: Field, measurements: Measurements, stretches: list[Indices], denoised: Array
) -> dict[str, Any]:
    recording, length = measurements.recording, max(map(len, stretches))
    samples = np.array([np.pad(stretch, (0, length - len(stretch)), "edge") for stretch in stretches])
    times, measured = recording.times[samples] - recording.times[samples[:, :1]], recording.values.shape[1]
    starts = np.hstack([measurements.states[:, :measured], denoised[:, measured:]])[samples[:, 0]]
    forecasts = integrate(_flow(dynamics, measurements.states), dynamics.data, starts, times)
    errors = (forecasts.states - measurements.states[samples])[:, 1:, :measured][np.diff(samples) > 0]
    squares = np.mean(np.where(np.isnan(errors), np.inf, errors) ** 2, axis=0)
    names = [symbol.name for symbol in dynamics.system.coordinates[:measured]]
    by_name = (
        zip(names, squares, strict=True) if measured <= _MOST_NAMES else [("all coordinates", squares.mean())]
    )
    return {"horizon": float(np.median(times[:, -1])), **{name: float(np.sqrt(x)) for name, x in by_name}}


def _flow(dynamics: Field, states: Array) -> Flow:
    inside = address(dynamics.module.inside, 2) if dynamics.system.chart.conditions else 0
    magnitude = float(np.ptp(states, axis=0).min())
    return Flow(
        address(dynamics.module.field, 3), states.shape[1], inside, tolerance=1e-9, magnitude=magnitude
    )
