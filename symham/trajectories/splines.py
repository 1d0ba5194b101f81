"""A first path through the samples, which asks nothing of it but to be smooth."""

import numpy as np

from symham.runtime.functionals import Array
from symham.trajectories.mesh import Mesh
from symham.trajectories.segments import Segments

_SMOOTHING = 0.15  # The time over which the spline averages, in elements.
_MOST_HALVINGS, _FAR, _CLOSE = 4, 4.0, 3e-4
_STRAIGHTENING = 1e-2  # Decides the curvature where two samples cannot.


def spline(segments: Segments, design: Array, values: Array) -> Array:
    """The (b, 1 + N, d) smoothing spline of degree five, given the segments' condensed samples."""
    times, lengths = segments.node_times[:, :, None], np.diff(segments.edges)
    local = np.repeat(lengths, segments.stages, axis=1)[:, :, None]
    density = (segments.times.shape[1] / segments.edges[:, -1])[:, None, None]
    second = np.diff(np.eye(times.shape[1] + 1)[1:], axis=0) / (gaps := np.diff(times, axis=1))
    third = np.diff(second, axis=1) / (spans := (times[:, 2:] - times[:, :-2]) / 2)
    roughness = [
        _STRAIGHTENING * second * local[:, 1:] ** 2 * np.sqrt(gaps),
        third * local[:, 1:-1] ** 3 * np.sqrt(spans),
    ]
    rows = np.concatenate([design, *(_SMOOTHING**3 * np.sqrt(density) * part for part in roughness)], axis=1)
    basis, triangle = np.linalg.qr(rows)
    return np.linalg.solve(triangle, basis[:, : design.shape[1]].mT @ values)


def followed(mesh: Mesh, x: Array) -> Mesh:
    """The mesh with elements halved where the spline misses the (n, d) samples far more than elsewhere."""
    for _ in range(_MOST_HALVINGS):
        if not (several := mesh.ends - mesh.starts > 1).any():
            break
        states = [
            batch.integration(batch.times) @ spline(batch, *batch.condensed(x)) for batch in mesh.batches
        ]
        squares = np.cumsum((mesh.gathered(states, x) - x) ** 2, axis=0)
        starts, ends = mesh.starts.astype(int), mesh.ends.astype(int)
        misses = np.sqrt((squares[ends] - squares[starts]) / (ends - starts)[:, None])
        if not (long := several & (misses > _FAR * np.median(misses, axis=0) + _CLOSE).any(axis=1)).any():
            break
        mesh = mesh.halved(long)
    return mesh
