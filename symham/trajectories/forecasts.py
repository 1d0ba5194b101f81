"""The error of forecasts on data that a second fit has not seen."""

from dataclasses import replace
from typing import Any

import numpy as np

from symham.errors import InputError
from symham.trajectories.regression import Regression
from symham.trajectories.smoothing import Noise, Smoothing
from symham.trajectories.tuning import Progress

_FOLDS = 5
_HORIZON = 15.0  # Coarse spans: about five periods of the quickest motion.
_MOST_ELEMENTS = 3000
_MOST_NAMES = 12


def held_out_error(state: Progress) -> dict[str, Any] | None:
    """Refit without a fifth of the data, with the same kernel, ridge and noise, and forecast that fifth."""
    smoothing, stepper, measurements = state.smoothing, state.stepper, state.measurements
    mesh = smoothing.grid.mesh
    if state.is_exact or not (held := _held_out(mesh.opens)).any():
        return None
    smoothing = smoothing.moved(smoothing.likeliest - smoothing.shot.path, smoothing.dynamics)
    rest, tests = smoothing.only(~held), smoothing.only(held)
    tests = tests.sampled(_HORIZON * measurements.resolution.coarse / mesh.usual_length, _MOST_ELEMENTS)
    grid, path = tests.grid, tests.shot.path.copy()
    # A forecast starts from what was measured, as far as that is the state.
    direct, opens = grid.sensors.direct, np.flatnonzero(grid.mesh.opens & (grid.mesh.starts % 1 == 0))
    given = measurements.used[grid.mesh.starts[opens].astype(int)][:, direct >= 0]
    entries = opens[:, None], 0, direct[direct >= 0]
    if grid.sensors.is_complete:
        path[entries] = np.where(np.isnan(given), path[entries], given)
    blind = replace(
        grid,
        readings=replace(grid.readings, weights=0 * grid.readings.weights, values=0 * grid.readings.values),
    )
    try:
        dynamics = Regression.of(rest, stepper.span, stepper.free).step(stepper.shift)[0].result()
        forecast = Smoothing.around(
            blind, path, dynamics, Noise(tests.noise.measurement, 0 * tests.noise.process)
        )
        forecast = replace(forecast, doubt=0.0).settled(4 * _FOLDS, to_rounding=True)
    except InputError:
        return None
    rows, scales = grid.mesh.samples[0], measurements.scales
    values = measurements.used[rows]
    errors = scales.unscaled(values) - scales.unscaled(
        values - measurements.residuals(grid, dynamics, forecast.shot.path)[rows]
    )
    columns = np.isfinite(errors).any(axis=0)
    squares, names = (
        np.nanmean(errors[:, columns] ** 2, axis=0),
        np.array([str(q) for q in grid.sensors.measured])[columns],
    )
    by_name = (
        zip(names.tolist(), squares, strict=True)
        if len(names) <= _MOST_NAMES
        else [("all coordinates", squares.mean())]
    )
    horizon = np.median(np.add.reduceat(grid.mesh.lengths, np.flatnonzero(grid.mesh.opens)))
    return {"horizon": float(horizon), **{name: float(np.sqrt(x)) for name, x in by_name}}


def _held_out(opens: Any) -> Any:
    """(n,): the elements of every fifth piece, or else the last fifth of each."""
    piece, firsts = np.cumsum(opens) - 1, np.flatnonzero(opens)
    if len(firsts) >= _FOLDS:
        return piece % _FOLDS == _FOLDS // 2
    sizes = np.diff(firsts, append=len(opens))
    return np.arange(len(opens)) >= (firsts + sizes - sizes // _FOLDS)[piece]
