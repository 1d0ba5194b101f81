"""Fits the mesh to the model: shorter elements at close passes, switches, transients and long steps."""

from dataclasses import replace
from typing import Any

import numpy as np

from symham.trajectories.measurements import Measurements
from symham.trajectories.readings import Readings
from symham.trajectories.smoothing import Smoothing

# Of the noise. Errors at the ends add up along a run, until the model's own errors drown them.
_OF_SAMPLES, _OF_MODEL = 0.002, 0.05
_MOST_FOR_A_STEP, _SPARE = 1.5, 1000  # Elements.
_NEGLIGIBLE = 1e-8  # In spreads.


def remeshed(smoothing: Smoothing, measurements: Measurements) -> Smoothing:
    """With the elements halved whose errors matter beside the noise, the worst first."""
    most = int(_MOST_FOR_A_STEP * len(measurements.recording.steps)) + _SPARE
    grid, room = smoothing.grid, most - len(smoothing.grid.mesh)
    if room <= 0 or not (long := (errors := _errors(smoothing)) > 1).any():
        return smoothing
    mesh, parents = grid.mesh.halved(long & (errors >= np.sort(errors)[-min(room, len(errors))]))
    path, finer = (
        mesh.inherited(grid.mesh, parents, smoothing.shot.path),
        Readings.on(mesh, measurements.used),
    )
    path = grid.kept_inside(smoothing.dynamics, path, smoothing.shot.path[parents, :1])
    grid = replace(grid, mesh=mesh, readings=finer, slack=grid.slack[parents])
    return smoothing.on(grid.driven(measurements.drive, smoothing.dynamics, path), path)


def _errors(smoothing: Smoothing) -> Any:
    """(n,): each element's error over what is allowed, from the field between its nodes."""
    grid, shot, noise = smoothing.grid, smoothing.shot, smoothing.noise
    scheme, lengths = grid.mesh.scheme, grid.mesh.lengths[:, None]
    mirrored = 1 - scheme.nodes
    x = grid.kept_inside(smoothing.dynamics, scheme.from_points(mirrored) @ shot.path, shot.path[:, 1:])
    defects = grid.field(smoothing.dynamics, x, mirrored) - scheme.from_nodes(mirrored) @ shot.field
    ends = lengths * np.abs(scheme.integrals[-1] @ defects)  # By another rule of the same order.
    weights = grid.readings.weights
    least = np.sqrt(noise.measurement[weights.any(axis=(0, 2))].min() / weights.max(axis=(1, 2)).clip(1))
    least, shocks = least[:, None], smoothing.shocks.max(axis=1, keepdims=True) + _NEGLIGIBLE
    return (ends / (_OF_SAMPLES * least + _OF_MODEL * shocks)).max(axis=1)
