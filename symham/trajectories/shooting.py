"""One Gauss-Newton step of multiple shooting, on a batch of segments.

Around a path x, the slopes at the nodes obey k = f + J (states - x) + w, where f is the field on x and w is
what the model misses. The samples are then linear in f, in w and in the segment's first state. Whitening
them, and projecting that state out, leaves rows that are linear in f alone and have independent errors.

Coordinates come in blocks that are treated apart: one block of all, or, with J left out, one for each. Arrays
start with the axes (segment, block), and their vectors run node by node or sample by sample.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from symham.runtime.functionals import Array
from symham.trajectories.segments import Segments

_ROUNDING = 1e-12  # Of a variance.


@dataclass(frozen=True, eq=False)
class Noise:
    """The errors of each coordinate.

    Attributes:
        measurement: The variance of a sample, for each coordinate that is measured.
        process: (d,): the variance that the model's own errors add to the state in unit time.
    """

    measurement: Array
    process: Array


@dataclass(frozen=True, eq=False)
class Shot:
    """The linearised dependence of a batch's samples on the field.

    Attributes:
        durations: (b, 1, n): the time for which each slope stands.
        propagator: Turns the first state and the forcing f - J x + w into the slopes.
        response: Turns them into the samples.
        values: The samples.
        field: f.
        offset: -J x.
        block: The coordinates in a block.
    """

    durations: Array
    propagator: Array
    response: Array
    values: Array
    field: Array
    offset: Array
    block: int

    @classmethod
    def uncoupled(cls, segments: Segments, design: Array, values: Array, field: Array) -> "Shot":
        """With J left out, which makes the rows plain integrals. ``field`` is (b, N, d)."""
        propagator, field = np.eye(design.shape[2])[1:], field.mT[..., None]
        durations, values = segments.durations[:, None], values.mT[..., None]
        return cls(durations, propagator, design[:, None], values, field, np.zeros_like(field), 1)

    @classmethod
    def coupled(
        cls, segments: Segments, design: Array, values: Array, x: Array, field: Array, jacobian: Array
    ) -> "Shot":
        """Given x, f and J at the nodes. The values may be those of the first coordinates only."""
        count, nodes, d = x.shape
        feedback = jacobian[:, :, :, None, :] * segments.at_nodes[:, :, None, :, None]
        feedback = feedback.reshape(count, nodes * d, -1)
        inverse = np.linalg.inv(np.eye(nodes * d) - feedback[:, :, d:])
        propagator = np.concatenate([inverse @ feedback[:, :, :d], inverse], axis=2)
        response = design[:, :, 1:] @ propagator.reshape(count, nodes, -1)
        response = response.reshape(count, design.shape[1], d, -1)
        response[..., :d] += design[:, :, :1, None] * np.eye(d)
        measured = values.shape[2]
        values, field, offset = (
            a.reshape(count, 1, -1, 1) for a in (values, field, -jacobian @ x[..., None])
        )
        return cls(
            np.repeat(segments.durations, d, axis=1)[:, None],
            propagator[:, None],
            response[:, :, :measured].reshape(count, 1, -1, (nodes + 1) * d),
            values,
            field,
            offset,
            d,
        )

    @property
    def forcing_response(self) -> Array:
        return self.response[..., self.block :]

    @cached_property
    def misfit(self) -> Array:
        """What the field leaves of the samples, for the first state and the noise to explain."""
        return self.values - self.forcing_response @ (self.field + self.offset)

    def tiled(self, numbers: Array, vectors: Array) -> Array:
        """One number for each coordinate, laid out like such vectors."""
        numbers = numbers.reshape(self.values.shape[1], -1)
        return np.tile(numbers, vectors.shape[2] // numbers.shape[1])

    def by_coordinate(self, entries: Array, count: int) -> Array:
        """The sum for each of ``count`` coordinates of (b, blocks, length) entries."""
        blocks = entries.shape[1]
        return entries.reshape(len(entries), blocks, -1, count // blocks).sum(axis=(0, 2)).ravel()


class Whitened:
    """A shot under given noise.

    Attributes:
        projection: Turns the samples into rows of unit variance that do not depend on the first state.
    """

    def __init__(self, shot: Shot, noise: Noise) -> None:
        self.shot, response = shot, shot.forcing_response
        self._forcing_variance = shot.tiled(noise.process, shot.field) / shot.durations
        covariance = (response * self._forcing_variance[:, :, None]) @ response.mT
        diagonal = np.einsum("...ii->...i", covariance)
        diagonal += shot.tiled(noise.measurement, shot.values) + _ROUNDING * diagonal
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        basis, triangle = np.linalg.qr(whitening @ shot.response[..., : shot.block], mode="complete")
        self._start_rows, self.projection = np.split(basis.mT @ whitening, [shot.block], axis=2)
        self._start_triangle = triangle[:, :, : shot.block]

    @cached_property
    def weights(self) -> Array:
        """The rows' dependence on the field at the nodes."""
        return self.projection @ self.shot.forcing_response

    @cached_property
    def residuals(self) -> Array:
        return self.projection @ self.shot.misfit

    @property
    def values(self) -> Array:
        return self.residuals + self.weights @ self.shot.field

    def path(self) -> Array:
        """The most likely (b, 1 + N, d) path."""
        shot = self.shot
        start = np.linalg.solve(self._start_triangle, self._start_rows @ shot.misfit)
        missed = self._forcing_variance[..., None] * (self.weights.mT @ self.residuals)
        slopes = shot.propagator @ np.concatenate([start, shot.field + shot.offset + missed], axis=2)
        path = np.concatenate([start, slopes], axis=2).reshape(*start.shape[:2], -1, shot.block)
        return path.transpose(0, 2, 1, 3).reshape(len(path), path.shape[2], -1)
