"""The states behind a record."""

from contextlib import suppress
from typing import Any

import numpy as np

from symham.dynamics.field import Field
from symham.dynamics.simulation import simulate
from symham.errors import InputError, NumericalError
from symham.learning.fitted import Fitted
from symham.runtime.functionals import Array, Indices
from symham.runtime.threads import serial_blas
from symham.trajectories.grid import Grid
from symham.trajectories.measurements import Measurements
from symham.trajectories.recording import Recording
from symham.trajectories.remeshing import remeshed
from symham.trajectories.screening import explains_as_well
from symham.trajectories.smoothing import Smoothing
from symham.trajectories.start import Start
from symham.trajectories.switches import Switches
from symham.trajectories.tuning import reweighed

_PASSES = 4


@serial_blas()
def states_of(model: Field, run: Any) -> Array:
    """The (n, d) states behind one run, with the model held fixed and the noise estimated."""
    measured = model.report.measured if isinstance(model, Fitted) else None
    recording = Recording.checked([run], model.system, measured)
    measurements, dynamics = Measurements.of(recording, model), Switches.of(model).straightened(model)
    found = _smoothed(measurements, dynamics)
    if (shorter := measurements.without_waits()) is not None:
        other = _smoothed(shorter, dynamics)
        found = found if explains_as_well(found[1], other[1]) else other
    measurements, smoothing = found
    return at_samples(measurements, smoothing.grid, smoothing.at_samples, model)


def _smoothed(measurements: Measurements, dynamics: Field) -> tuple[Measurements, Smoothing]:
    smoothing = Start.of(measurements, dynamics).smoothing(measurements.resolution)
    for _ in range(_PASSES):
        measurements, smoothing = reweighed(measurements, smoothing.settled(), 0)
        smoothing = remeshed(smoothing, measurements)
    return measurements, smoothing.settled()


def at_samples(measurements: Measurements, grid: Grid, x: Array, model: Field) -> Array:
    """(n, d) in the chart, from the scaled states on a grid. Each angle is on the turn on which it was given.

    A row off the mesh has its own values and otherwise the nearest state's. One with no values is simulated.
    """
    recording, rows, sensors = measurements.recording, grid.mesh.samples[0], grid.sensors
    nearest = _nearest(recording, rows)
    states, direct = sensors.states.unscaled(x)[nearest], sensors.direct >= 0
    given, own, off = (
        recording.values[:, direct],
        sensors.direct[direct],
        rows[nearest] != np.arange(len(nearest)),
    )
    for column, k in zip(given.T, own, strict=True):
        if (period := sensors.states.periods[k]) < np.inf and len(
            known := np.flatnonzero(np.isfinite(column))
        ):
            turns = np.round((column - states[:, k]) / period)
            states[:, k] += period * turns[known[_nearest(recording, known)]]
        states[:, k] = np.where(off & np.isfinite(column), column, states[:, k])
    empty = np.flatnonzero(off & np.isnan(recording.values).all(axis=1))
    sources = rows[nearest[empty]]
    for some in (
        np.split(empty, np.flatnonzero(np.diff(sources) | np.diff(empty > sources)) + 1) if len(empty) else ()
    ):
        source = rows[nearest[some[0]]]
        some, run = (
            some if some[0] > source else some[::-1],
            np.searchsorted(recording.run_starts, source, "right") - 1,
        )
        with suppress(InputError, NumericalError):
            options = {"inputs": measurements.drive.held[run]} if model.inputs else {}
            states[some] = simulate(model, states[source], recording.times[[source, *some]], **options)[1:]
    return states


def _nearest(recording: Recording, rows: Indices) -> Indices:
    """For each sample, the position among some rows of the nearest, which is in its own run if any is."""
    run = np.cumsum(np.append(0, ~recording.within_runs))
    clock = np.arange(len(run)) + len(run) * run
    return np.round(np.interp(clock, clock[rows], np.arange(len(rows)))).astype(np.intp)


def outliers(measurements: Measurements, smoothing: Smoothing) -> tuple[Indices, ...]:
    """For each run, the rows with a value that was set aside, and those at a kick."""
    aside, (rows, elements, _) = measurements.aside.any(axis=1), smoothing.grid.mesh.samples
    aside[rows] |= smoothing.grid.slack[elements] > 0
    return tuple(map(np.flatnonzero, measurements.recording.by_run(aside)))
