"""How quickly the data move, read from their differences before there is any model.

Sixth differences at a growing stride stay at the level of the noise until the motion shows in them, and then
grow like the stride's sixth power. That one curve gives both the noise and the time scale.
"""

from dataclasses import dataclass

import numpy as np

from symham.runtime.functionals import Array
from symham.trajectories.recording import Recording

_ORDER = 6
_MOST_WINDOWS, _FEWEST_WINDOWS = 2000, 4
# The growth of the differences from one stride to twice that stride.
_ANY_MOTION, _CLEAR_MOTION, _NO_NOISE = 1.8, 8.0, 40.0
# The least and the greatest error, in spreads, that an element's polynomial is allowed.
_FINEST, _COARSEST = 1e-8, 3e-4
_SATURATED = 0.3


@dataclass(frozen=True)
class Resolution:
    """Two spans of time.

    Attributes:
        fine: That over which a polynomial of degree five follows the path to within the noise.
        coarse: That over which it follows the path roughly. The quickest motion turns by about two radians.
    """

    fine: float
    coarse: float

    @classmethod
    def of(cls, recording: Recording, x: Array) -> "Resolution":
        """From (n, d) unwrapped samples of spread 1."""
        spans, sizes = _differences(recording, x)
        found = [scales for size in sizes.T if (scales := _time_scales(spans, size))]
        if found:
            return cls(*np.min(found, axis=0))
        rates = np.sqrt((np.diff(x, axis=0)[recording.joined] ** 2).sum(axis=0) / (recording.steps**2).sum())
        return cls(0.0, 2 / rates.max() if rates.any() else np.inf)


def _differences(recording: Recording, x: Array) -> tuple[Array, Array]:
    """For strides 1, 2, 4, ...: their times, and (strides, d) differences, scaled to keep white noise."""
    piece = np.append(0, np.cumsum(~recording.joined))
    spans, sizes = [], []
    for stride in 2 ** np.arange(int(np.log2(len(x)))):
        starts = np.flatnonzero(piece[_ORDER * stride :] == piece[: -_ORDER * stride])
        if len(starts) < _FEWEST_WINDOWS:
            break
        windows = starts[:: len(starts) // _MOST_WINDOWS + 1, None] + stride * np.arange(_ORDER + 1)
        times = recording.times[windows] - recording.times[windows[:, :1]]
        apart = (times[:, :, None] - times[:, None, :]) / times[:, -1:, None]
        weights = 1 / (apart + np.eye(_ORDER + 1)).prod(axis=2)
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        spans.append(np.median(times[:, -1]) / _ORDER)
        sizes.append(np.sqrt(np.mean(np.einsum("wk,wkd->wd", weights, x[windows]) ** 2, axis=0)))
    return np.array(spans), np.reshape(sizes, (len(spans), x.shape[1]))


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
