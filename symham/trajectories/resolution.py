"""How quickly the data move, read from their differences before there is any model.

Sixth differences at a growing stride stay at the level of the noise until the motion shows in them, and then
grow like the stride's sixth power. That one curve gives both the noise and the time scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from symham.runtime.functionals import Array, Indices
from symham.trajectories.recording import Recording

_ORDER = 6
_MOST_WINDOWS, _FEWEST_WINDOWS = 2000, 4
# The growth of the differences from one stride to twice that stride.
_ANY_MOTION, _CLEAR_MOTION, _NO_NOISE = 1.8, 8.0, 40.0
# The least and the greatest error, in spreads, that an element's polynomial is allowed.
_FINEST, _COARSEST = 1e-8, 3e-4
_SATURATED = 0.3


@dataclass(frozen=True, eq=False)
class Resolution:
    """Two spans of time, and the noise.

    Attributes:
        fine: That over which a polynomial of degree five follows the path to within the noise.
        coarse: That over which it follows the path roughly. The quickest motion turns by about two radians.
        noise: (c,): a bound on each column's white noise, which is close where the samples are dense.
    """

    fine: float
    coarse: float
    noise: Array

    @classmethod
    def of(cls, recording: Recording, x: Array) -> "Resolution":
        """From (n, c) unwrapped samples of spread 1."""
        found, noise, rates = [], np.zeros(x.shape[1]), np.zeros(x.shape[1])
        for k, (rows, piece) in enumerate(columns_of(recording, x)):
            times, values, joined = recording.times[rows], x[rows, k], np.diff(piece) == 0
            spans, sizes = _differences(times, values, piece)
            found += [scales] if (scales := _time_scales(spans, sizes)) else []
            noise[k] = sizes[0] if len(sizes) else 0
            if joined.any():
                rates[k] = np.linalg.norm(np.diff(values)[joined]) / np.linalg.norm(np.diff(times)[joined])
        fine, coarse = np.min(found, axis=0) if found else (0.0, 2 / rates.max() if rates.any() else np.inf)
        return cls(fine, coarse, noise)


def columns_of(recording: Recording, x: Array) -> Iterator[tuple[Indices, Indices]]:
    """For each column, the rows at which it has a value, and their pieces."""
    piece = recording.piece_numbers
    for column in x.T:
        yield (rows := np.flatnonzero(np.isfinite(column))), piece[rows]


def difference_weights(times: Array) -> Array:
    """For (w, k) times, the weights of the divided difference, scaled to keep white noise as it is."""
    times = (times - times[:, :1]) / (times[:, -1:] - times[:, :1])
    weights = np.ones_like(times)
    for k, unit in enumerate(np.eye(times.shape[1])):
        weights /= times - times[:, k, None] + unit
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def _differences(times: Array, x: Array, piece: Indices) -> tuple[Array, Array]:
    """For strides 1, 2, 4, ...: their times, and the size of the differences. A kick must not set it."""
    spans, sizes = [], []
    for stride in 2 ** np.arange(int(np.log2(len(x) + 1))):
        starts = np.flatnonzero(piece[_ORDER * stride :] == piece[: -_ORDER * stride])
        if len(starts) < _FEWEST_WINDOWS:
            break
        windows = starts[:: len(starts) // _MOST_WINDOWS + 1, None] + stride * np.arange(_ORDER + 1)
        squares = np.sum(difference_weights(times[windows]) * x[windows], axis=1) ** 2
        spans.append(np.median(times[windows[:, -1]] - times[windows[:, 0]]) / _ORDER)
        sizes.append(np.sqrt(np.minimum(squares, 4 * np.quantile(squares, 0.9)).mean()))
    return np.array(spans), np.array(sizes)


def _time_scales(spans: Array, sizes: Array) -> tuple[float, float] | None:
    """The fine and the coarse span for one coordinate, unless it shows nothing but noise."""
    if len(sizes) < 2 or sizes.max() < 1e-12:
        return None
    sizes = np.maximum(sizes, _FINEST / 100)
    unsaturated = max(int(np.argmax(np.append(sizes, np.inf) > max(_SATURATED, _ANY_MOTION * sizes[0]))), 1)
    growth = (sizes[1:] / sizes[:-1])[:unsaturated]
    if growth.max() < _ANY_MOTION and sizes[0] > _SATURATED:
        return None
    onset = int(np.argmax(growth >= min(growth.max(), _CLEAR_MOTION)))
    onset = onset if growth.max() >= _ANY_MOTION else len(growth) - 1
    noise = 0.0 if onset == 0 and growth[0] > _NO_NOISE else sizes[onset]
    errors = np.array([np.clip(noise, _FINEST, _COARSEST), _COARSEST])
    # Over four strides, the best polynomial misses a tenth of what the difference shows.
    fine, coarse = 4 * spans[onset + 1] * (errors / sizes[onset + 1]) ** (1 / _ORDER)
    return float(fine), float(coarse)
