"""A first path through the samples, which asks nothing of it but to be smooth."""

import numpy as np

from symham.runtime.functionals import Array
from symham.trajectories.segments import Segments

_SMOOTHING = 0.15  # The time over which the spline averages, in elements.
_STRAIGHTENING = 1e-2  # Decides the curvature where two samples cannot.


def spline(segments: Segments, design: Array, values: Array) -> Array:
    """The (b, 1 + N, d) smoothing spline of degree five, given the segments' condensed samples."""
    unit = segments.edges[:, -1, None, None] / (segments.edges.shape[1] - 1)
    times, count = segments.node_times[:, :, None] / unit, segments.durations.shape[1]
    second = np.diff(np.eye(count + 1)[1:], axis=0) / np.diff(times, axis=1)
    third = np.diff(second, axis=1) / (spans := (times[:, 2:] - times[:, :-2]) / 2)
    density = segments.times.shape[1] / (segments.edges.shape[1] - 1)
    roughness = np.concatenate(
        [_STRAIGHTENING * second * np.sqrt(np.diff(times, axis=1)), third * np.sqrt(spans)], axis=1
    )
    rows = np.concatenate([design, _SMOOTHING**3 * np.sqrt(density) * unit * roughness], axis=1)
    basis, triangle = np.linalg.qr(rows)
    return np.linalg.solve(triangle, basis[:, : design.shape[1]].mT @ values)
