"""Fits the mesh to the model: shorter elements at close passes, transients and long steps."""

from dataclasses import replace
from typing import Any

import numpy as np

from symham.runtime.functionals import Array
from symham.trajectories.segments import Segments, gauss
from symham.trajectories.smoothing import Smoothing

_MOST_FOR_A_STEP = 3
_SHORT, _EXACT = 4, 1e-3
_SHARE = 0.5  # Of the noise.
_NEGLIGIBLE = 1e-8  # In spreads.


def remeshed(smoothing: Smoothing) -> Smoothing | None:
    """On a mesh that suits the model and the noise better, if there is one."""
    paths, dynamics, noise = smoothing.paths, smoothing.dynamics, smoothing.noise
    mesh = paths.mesh
    longest = _SHORT if _samples_are_exact(smoothing) else np.inf
    has_room = len(mesh.starts) <= _MOST_FOR_A_STEP * len(mesh.recording.steps)
    if has_room and (long := _unresolved(smoothing)).any():
        return Smoothing.settled(paths.on(replace(mesh.halved(long), longest=longest)), dynamics, noise)
    return None if longest == mesh.longest else Smoothing.around(paths.regrouped(longest), dynamics, noise)


def _samples_are_exact(smoothing: Smoothing) -> bool:
    """Then each says where the system is, and long segments cost time for nothing."""
    noise, step = smoothing.noise, np.median(smoothing.paths.mesh.recording.steps)
    is_complete = smoothing.paths.measured == len(noise.process)
    return is_complete and noise.measurement.max() < _EXACT * step * noise.process.max()


def _unresolved(smoothing: Smoothing) -> Any:
    """For each element of the mesh, whether halving it would change its integrals by as much as the noise."""
    paths, noise = smoothing.paths, smoothing.noise
    flags = np.zeros(len(paths.mesh.starts), bool)
    for batch, path in zip(paths.mesh.batches, smoothing.likeliest, strict=True):
        half, whole = _errors(smoothing, batch, path)
        has_samples = (paths.mesh.ends - paths.mesh.starts)[batch.numbers, None] > 1
        errors = np.where(has_samples, np.maximum(half, whole), whole)[..., : paths.measured]
        variances = noise.measurement + noise.process[: paths.measured] * np.diff(batch.edges)[..., None]
        flags[batch.numbers] = (errors > _SHARE * np.sqrt(variances) + _NEGLIGIBLE).any(axis=2)
    return flags


def _errors(smoothing: Smoothing, batch: Segments, path: Array) -> tuple[Array, Array]:
    """(b, k, d): those of the field's integral over the first half of each element, and over all of it."""
    coordinates, (count, _, d) = smoothing.paths.coordinates, path.shape
    (nodes, weights, _), lengths = gauss(batch.stages), np.diff(batch.edges)[..., None]
    times = batch.edges[:, :-1, None] + lengths * np.concatenate([nodes, nodes / 2, (nodes + 1) / 2])
    x = (batch.integration(times.reshape(count, -1)) @ path).reshape(-1, d)
    fallback = np.repeat(smoothing.paths.samples[batch.samples[:, 0]], len(x) // count, axis=0)
    field = coordinates.field(smoothing.dynamics, coordinates.kept_inside(x, fallback))
    own, first, second = np.moveaxis(field.reshape(count, -1, 3, batch.stages, d), 2, 0)
    to_middle = batch.shares(np.zeros(1))[0]
    half = lengths * (weights @ first / 2 - to_middle @ own)
    return np.abs(half), np.abs(lengths * (weights @ ((first + second) / 2 - own)))
