"""Joins bursts of samples that lie too far apart to be joined before there is a model."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from symham.errors import InputError, NumericalError
from symham.runtime.functionals import Indices
from symham.trajectories.measurements import MANY_GAPS
from symham.trajectories.mesh import Mesh
from symham.trajectories.passes import converged
from symham.trajectories.readings import Readings
from symham.trajectories.simulations import followed
from symham.trajectories.tuning import Progress

_LONGEST = 20.0  # Coarse spans.
_NEAR = 0.5  # In spreads. Unrelated states are 1.4 apart.


def with_bursts_joined(state: Progress) -> Progress:
    """Fitted again across frequent gaps, if the model forecasts each burst from the last."""
    mesh, measurements = state.smoothing.grid.mesh, state.measurements
    before = np.flatnonzero(mesh.opens[1:] & (mesh.starts[1:] == mesh.ends[:-1] + 1))
    rows = mesh.ends[before].astype(int)
    # Short bursts do not show the time scale, and the model does.
    coarse = 2 / (np.sqrt(np.mean(state.smoothing.shot.field**2, axis=(0, 1))).max() + 1e-300)
    spans = np.diff(mesh.recording.times)[rows] / coarse
    is_gap = mesh.recording.within_runs[rows] & (spans < _LONGEST)
    # Nobody knows what a sampled input did in a gap.
    if is_gap.sum() >= MANY_GAPS and not measurements.drive.chosen and state.smoothing.grid.stride == 1:
        with suppress(InputError, NumericalError):
            return _joined(state, before[is_gap], np.ceil(2 * spans[is_gap]).clip(1).astype(int), coarse)
    return state


def _joined(state: Progress, before: Indices, counts: Indices, coarse: float) -> Progress:
    """With so many new elements after each of some."""
    smoothing, measurements = state.smoothing, state.measurements
    grid, places = smoothing.grid, np.repeat(before + 1, counts)
    mesh, path = _extended(grid.mesh, before, counts), np.insert(smoothing.likeliest, places, 0, axis=0)
    is_new = np.insert(np.zeros(len(grid.mesh), bool), places, True)
    firsts, nexts = (np.flatnonzero(np.diff(is_new, prepend=False) & side) for side in (is_new, ~is_new))
    path[firsts, 0] = path[firsts - 1, -1]
    gaps = mesh.take(np.flatnonzero(is_new), np.isin(np.flatnonzero(is_new), firsts))
    path[is_new] = followed(
        measurements.drive, smoothing.dynamics, gaps, grid.sensors.states, path[firsts, 0]
    )[0]
    misses = path[nexts - 1, -1] - path[nexts, 0]
    turns = np.zeros(path[:, 0].shape)
    turns[nexts] = grid.sensors.states.whole_turns(misses)
    if np.sqrt(np.mean((misses - turns[nexts]) ** 2)) > _NEAR:
        return state
    path += np.cumsum(turns, axis=0)[:, None]
    joined = mesh.recording.joined.copy()
    joined[mesh.starts[firsts].astype(int)] = True
    opens = mesh.opens & ~np.isin(np.arange(len(mesh)), nexts)
    mesh = replace(mesh, recording=replace(mesh.recording, joined=joined), opens=opens)
    # The readings of angles take the same turns.
    values = measurements.values.copy()
    (rows, *_), read = mesh.samples, grid.sensors.read(smoothing.dynamics, mesh.at_samples(path))
    values[rows] += np.nan_to_num(measurements.scales.whole_turns(read - values[rows]))
    resolution = replace(measurements.resolution, coarse=coarse)
    measurements = replace(measurements, recording=mesh.recording, resolution=resolution, values=values)
    grid = replace(grid, mesh=mesh, readings=Readings.on(mesh, measurements.used), slack=np.zeros(len(mesh)))
    smoothing = smoothing.on(grid.driven(measurements.drive, smoothing.dynamics, path), path)
    return converged(replace(state, measurements=measurements, smoothing=smoothing).stepped())


def _extended(mesh: Mesh, before: Indices, counts: Indices) -> Mesh:
    cuts = [
        np.linspace(row, row + 1, count + 1) for row, count in zip(mesh.ends[before], counts, strict=True)
    ]
    places = np.repeat(before + 1, counts)
    return replace(
        mesh,
        starts=np.insert(mesh.starts, places, np.concatenate([rows[:-1] for rows in cuts])),
        ends=np.insert(mesh.ends, places, np.concatenate([rows[1:] for rows in cuts])),
        opens=np.insert(mesh.opens, places, False),
    )
