"""Finds detail in one feature that moves the states by less than their noise: a ripple, a step or a kink.

Velocities cannot show it, but whole runs add up its effect. The Hamiltonian's slopes at many knots along the
feature go through the filter once, and every kernel on that feature is then a prior on those slopes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import itemgetter

import numpy as np
import scipy
import sympy as sp

from symham.declare.kernel import Kernel, OnSites, Typed
from symham.dynamics.evaluation import values_of
from symham.dynamics.field import Field
from symham.kernels import Cosine, Gaussian
from symham.learning.frames import Frames
from symham.runtime.functionals import Array
from symham.trajectories.regression import Span, design
from symham.trajectories.smoothing import Smoothing

_KNOTS = np.linspace(0, 1, 257)  # Over the feature's range.
_WIDTHS = 2.0 ** -np.arange(2, 8)
_ABRUPT = 0.05  # Of the feature's range.
_STRENGTHS = np.geomspace(0.3, 1e8, 40)  # Variances of a kernel's best seen function, beside the noise.


@dataclass(frozen=True, eq=False)
class _Family:
    """Kernels of one form. Each is a sum of products of k functions.

    Attributes:
        slopes: (n, k, knots): those of the functions.
        kernel: Makes the one with some index, given where the feature's range starts and how long it is.
    """

    slopes: Array
    kernel: Callable[[int, float, float], Kernel]


def likeliest_detail(
    smoothing: Smoothing, span: Span, free: Sequence[sp.Symbol], shift: float, smooth: Field, feature: int
) -> tuple[float, Kernel]:
    """What the best summand on a feature of ``smooth`` gains in twice the log likelihood, and that one."""
    values = Frames(smooth, smoothing.grid.points(smoothing.shot.path[:, 1:])).points(0)[:, feature]
    start, extent = float(values.min()), float(np.ptp(values)) or 1.0
    with_knots = replace(span, further=partial(_tents, smooth, feature, start, extent), count=len(_KNOTS))
    products = _unexplained(design(smoothing, with_knots, free), span, shift)
    gain, variance, index, family = max(
        ((*_weighed(products, smoothing.rows, family.slopes), family) for family in _families()),
        key=itemgetter(0),
    )
    kernel = family.kernel(index, start, extent).on([smooth.form.features[feature]])
    return gain, kernel.scaled(variance * shift)


def jumps(smoothing: Smoothing) -> Iterator[tuple[sp.Expr, float]]:
    """Each feature and place where a rate steps by more than its usual size, within some fine detail."""
    dynamics, rates = smoothing.dynamics, np.concatenate(smoothing.shot.field)
    for piece in dynamics.kernel.pieces() if dynamics.kernel else ():
        if isinstance(piece, OnSites) and isinstance(piece.kernel, Typed):
            (feature,), (centre, width) = piece.sites[0], np.array([*piece.kernel.parameters.values()])
            values = values_of([feature], dynamics, smoothing.grid.points(smoothing.shot.path[:, 1:]))[:, 0]
            sides = [rates[np.abs((values - centre) / width - side) < 1] for side in (-2, 2, -5, 5)]
            if width < _ABRUPT * np.ptp(values) and all(map(len, sides)):
                near, far = np.diff([side.mean(axis=0) for side in sides], axis=0)[::2]
                if np.any((near**2 > np.mean(rates**2, axis=0)) & (np.abs(far - near) < np.abs(near) / 2)):
                    yield feature, centre


def _tents(smooth: Field, feature: int, start: float, extent: float, states: Array) -> Array:
    """(n, d, knots): the fields of Hamiltonians whose slopes are 1 at one knot and 0 at the others."""
    frames = Frames(smooth, states)
    offsets = (frames.points(0)[:, [feature]] - start) / extent - _KNOTS
    return frames.dense(0)[:, :, [feature]] / extent * (1 - np.abs(offsets) / _KNOTS[1]).clip(0)[:, None]


def _unexplained(chunks: Iterator[Array], span: Span, shift: float) -> Array:
    """The products of what the present model leaves of the knots' columns and of the data."""
    products = np.asarray(sum(rows.T @ rows for rows in chunks))
    rank, end = len(span), len(span) + len(_KNOTS)
    fitted, left = np.r_[:rank, end : len(products) - 2], np.r_[rank:end, -2]
    normal = products[np.ix_(fitted, fitted)] + shift * np.diag(fitted < rank)
    sizes = np.sqrt(normal.diagonal()) + np.finfo(float).tiny
    overlaps = products[np.ix_(fitted, left)] / sizes[:, None]
    normal = normal / sizes / sizes[:, None] + len(sizes) * np.finfo(float).eps * np.eye(len(sizes))
    return products[np.ix_(left, left)] - overlaps.T @ np.linalg.solve(normal, overlaps)


def _weighed(products: Array, rows: int, slopes: Array) -> tuple[float, float, int]:
    """The greatest gain in a family, with the variance and the index of that kernel."""
    seen = np.tensordot(slopes, products[:-1], 1)
    values, vectors = np.linalg.eigh(seen[..., :-1] @ slopes.mT)
    variances = _STRENGTHS / np.maximum(values[:, -1:], np.finfo(float).eps * values.max(initial=1))
    growths = 1 + variances[..., None] * values.clip(0)[:, None]
    shares = variances * np.sum((seen[:, None, :, -1] @ vectors) ** 2 / growths, axis=2) / products[-1, -1]
    gains = -rows * np.log1p(-shares.clip(0, 0.999)) - np.log(growths).sum(axis=2)
    best = np.unravel_index(gains.argmax(), gains.shape)
    return float(gains[best]), float(variances[best]), int(best[0])


@cache
def _families() -> list[_Family]:
    lengths = np.geomspace(1, _WIDTHS[-1], 15)
    return [_waves(), *map(_local, _WIDTHS), *map(_even, lengths)]


def _slopes(values: Array) -> Array:
    return np.gradient(values, _KNOTS, axis=-1)


def _gaussian_functions(x: Array) -> Iterator[Array]:
    """Those whose products sum to exp(-(x - y)^2), from -1 to 1."""
    return (np.exp(-(x**2)) * x**n * np.sqrt(2**n / scipy.special.factorial(n)) for n in range(7))


def _even(length: float) -> _Family:
    """A Gaussian."""
    centres = np.arange(-2 * length, 1 + 2 * length, length / 2)[:, None]
    bumps = np.exp(-2 * ((_KNOTS - centres) / length) ** 2) / np.pi**0.25
    return _Family(_slopes(bumps)[None], lambda _, start, extent: Gaussian((length * extent,)))


def _waves() -> _Family:
    """Cosines of two periods or more, whose phases drift little over the range."""
    numbers = np.arange(4 * np.pi, len(_KNOTS), 2)
    phases = numbers[:, None] * _KNOTS
    functions = [f * wave(phases) for f in _gaussian_functions(_KNOTS - 0.5) for wave in (np.cos, np.sin)]
    return _Family(
        _slopes(np.stack(functions, axis=1)),
        lambda index, start, extent: Gaussian((extent,)) * Cosine([numbers[index] / extent]),
    )


def _local(width: float) -> _Family:
    """Functions that are straight but near one place."""
    centres = np.arange(0, 1 + width / 2, width / 2)
    s = (_KNOTS - centres[:, None]) / width
    functions = [f * line for f in _gaussian_functions(s / np.hypot(1, s)) for line in (1, s)]
    return _Family(
        _slopes(np.stack(functions, axis=1)),
        lambda index, start, extent: _straight_but_near(start + centres[index] * extent, width * extent),
    )


def _straight_but_near(centre: float, width: float) -> Kernel:
    x, y, c, w = sp.symbols("x y c w")
    s, t = (x - c) / w, (y - c) / w
    a, b = s / sp.sqrt(1 + s**2), t / sp.sqrt(1 + t**2)
    bend = sp.exp(2 * (a * b) - a**2 - b**2)  # Expanded, its symmetry needs no proof.
    return Kernel((1 + s * t) * bend, [x], [y], {c: float(centre), w: float(width)})
