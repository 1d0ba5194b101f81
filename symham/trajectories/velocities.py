"""Velocities along a path, from which `fit`'s search can choose the structure of a kernel.

Each is the model's field plus what the readings nearby say that it misses. So their noise is nearly
independent, and they are blurred only where the model is still wrong. No fit is made to them.
"""

from dataclasses import replace

import numpy as np

from symham.learning.evidence import Samples
from symham.trajectories.noise import affordable, freedoms
from symham.trajectories.smoothing import Smoothing

_UPDATES = 6
_BLUR = 0.3  # Of what the model misses.


def velocities(smoothing: Smoothing, spacing: float, least: float) -> Samples:
    """One to each ``spacing`` of time, or to each element, with a relative noise of ``least`` or more."""
    loose = _loosened(affordable(smoothing), spacing)
    grid, mesh = loose.grid, loose.grid.mesh
    clock = np.cumsum(mesh.lengths)
    chosen = np.flatnonzero((np.diff(clock // spacing, prepend=-1) > 0) & (grid.slack == 0))
    middle, some = np.array([0.5]), grid.take(chosen, mesh.opens[chosen])
    x = mesh.scheme.from_points(middle) @ loose.likeliest[chosen]
    x = some.kept_inside(loose.dynamics, x, loose.shot.path[chosen, -1:])
    missed = (loose.jumps / mesh.lengths[:, None])[chosen]
    rates = some.field(loose.dynamics, x, middle)[:, 0] + missed
    # Without some noise to hide it, the search would spend its pieces on the blur.
    rates = np.random.default_rng(0).normal(rates, _BLUR * missed.std(axis=0) + least * rates.std(axis=0))
    points = some.points(x, middle)
    return Samples(points, rates * grid.sensors.states.stretch(points[:, : x.shape[2]]))


def _loosened(smoothing: Smoothing, spacing: float) -> Smoothing:
    """With such errors of the model that the path has one free value to each spacing."""
    mesh, noise = smoothing.grid.mesh, smoothing.noise
    wanted = np.minimum(mesh.lengths / spacing, 0.8).sum()
    process = (noise.process > 0) * noise.measurement.mean() / spacing
    for _ in range(_UPDATES):
        smoothing = smoothing.under(replace(noise, process=process))
        process = process * (wanted / freedoms(smoothing).clip(wanted / 10)) ** 2
    return smoothing.under(replace(noise, process=np.maximum(process, noise.process)))
