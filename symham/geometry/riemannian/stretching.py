"""Stretched coordinates, in which the bounds of a chart lie at infinity.

A half-line is stretched by a logarithm and an interval by a logit. Scale parameters then move on equal
terms over many orders of magnitude, and no step crosses a bound. An axis is (lower, upper, period or 0).
"""

import math

import numpy as np

from symham.runtime.elementary import exp
from symham.runtime.jit import compiled, entry, inlined


@inlined
def unstretched(w: float, lower: float, upper: float, period: float) -> tuple[float, float, float]:
    """The coordinate z at w, its slope z', and its bend z''/z'."""
    if period or (lower == -math.inf and upper == math.inf):
        return w, 1.0, 0.0
    if upper == math.inf:
        gap = exp(w)
        return lower + gap, gap, 1.0
    if lower == -math.inf:
        gap = exp(-w)
        return upper - gap, gap, -1.0
    odds = exp(w)
    rest = 1 / (1 + odds)
    gap = (upper - lower) * odds * rest
    return lower + gap, gap * rest, (1 - odds) * rest


@compiled
def _log_ratio(new: float, old: float, change: float) -> float:
    return math.log1p(change / old) if abs(change) < 0.5 * old else math.log(new / old)


@entry
def stretch(axes: np.ndarray, p: np.ndarray, q: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For (n, m) points: p stretched, the way from there to q, and the slopes at p.

    The way keeps its relative accuracy however close the points are, and goes the short way round an angle.
    """
    origins, gaps, slopes = np.empty(p.shape), np.empty(p.shape), np.empty(p.shape)
    for row in range(len(p)):
        for i in range(len(axes)):
            lower, upper, period = axes[i, 0], axes[i, 1], axes[i, 2]
            a, b = p[row, i], q[row, i]
            if period or (lower == -math.inf and upper == math.inf):
                w, gap = a, b - a - (period * np.rint((b - a) / period) if period else 0.0)
            else:
                w, gap = 0.0, 0.0
                if lower > -math.inf:
                    w, gap = math.log(a - lower), _log_ratio(b - lower, a - lower, b - a)
                if upper < math.inf:
                    w, gap = w - math.log(upper - a), gap - _log_ratio(upper - b, upper - a, a - b)
            origins[row, i], gaps[row, i], slopes[row, i] = w, gap, unstretched(w, lower, upper, period)[1]
    return origins, gaps, slopes


def displaced(axes: np.ndarray, p: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The points that lie `gaps` away from p in stretched coordinates. The shapes (..., m) broadcast."""
    p, gaps = np.broadcast_arrays(p, gaps)
    q = p + gaps
    for i, (lower, upper, period) in enumerate(axes):
        if period or not (np.isfinite(lower) or np.isfinite(upper)):
            continue
        a, gap = p[..., i], gaps[..., i]
        with np.errstate(all="ignore"):
            if np.isinf(upper):
                q[..., i] = lower + (a - lower) * np.exp(gap)
            elif np.isinf(lower):
                q[..., i] = upper - (upper - a) * np.exp(-gap)
            else:
                q[..., i] = lower + (upper - lower) / (1 + (upper - a) / (a - lower) * np.exp(-gap))
    return np.where(gaps == 0, p, q)
