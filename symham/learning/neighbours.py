"""What neighbouring samples have in common. Noise and outliers have nothing, whatever the model."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from symham.runtime.functionals import Array, Indices

CLEAR = 6.0  # Standard deviations of agreement that chance does not reach.
MOST_SEPARATE = 24  # With more coordinates, they are only looked at together.
_MOST_PAIRED = 8
_NEAREST, _MOST_QUERIES = 9, 2000
_RUNS, _LONGEST_RUN = 12, 8
_SMOOTH = 0.5
_NEIGHBOURS, _CHANCE, _WINDOW = 32, 0.02, 7


class Cells:
    """Nested cells of equally many points, from halving them again and again along their widest side."""

    def __init__(self, points: Array) -> None:
        self.points = points
        self.order = (
            points[:, 0].argsort() if points.shape[1] == 1 else scipy.spatial.cKDTree(points, 2).indices
        )
        self.starts = np.arange(count := 2 ** int(np.log2(max(len(points) / 2, 1)))) * len(points) // count

    def agreement(self, values: Array) -> tuple[Array, Array]:
        """How far (n, k) values agree within cells, for each size of cell from the smallest up.

        Returns:
            The (sizes, k) sums of products within cells, in standard deviations under random signs. Then the
            mean squares of the part of the values that the cells share.
        """
        values = values[self.order]
        squares = values**2
        sums = np.add.reduceat(np.stack([values, squares, squares**2], axis=1), self.starts)
        scores, shared = [], []
        while True:
            products = np.sum(sums[:, 0] ** 2 - sums[:, 1], axis=0)
            variances = 2 * np.sum(sums[:, 1] ** 2 - sums[:, 2], axis=0)
            scores.append(products / np.sqrt(np.maximum(variances, 1e-300 + 1e-12 * sums[:, 2].sum(axis=0))))
            shared.append(products / len(values) / max(len(values) / len(sums) - 1, 1))
            if len(sums) == 1:
                return np.array(scores), np.array(shared)
            sums = sums[::2] + sums[1::2]

    def width(self, size: int, quantile: float = 0.5) -> float:
        """The typical side of the cells of one size."""
        points, starts = self.points[self.order], self.starts[:: 2**size]
        sides = np.maximum.reduceat(points, starts) - np.minimum.reduceat(points, starts)
        return float(np.quantile(sides, quantile))

    @cached_property
    def spacing(self) -> float:
        """A distance within which most points have a neighbour."""
        return self.width(0, 0.8) / 2

    def nearest_agreement(self, values: Array) -> tuple[float, float]:
        """The like for all columns together and each point's few nearest, with their distance.

        In many dimensions a cell's walls part most points from their nearest.
        """
        distances, neighbours = self._nearest
        own = values[: len(neighbours)] / (np.linalg.norm(values, axis=0) ** 2 + np.finfo(float).tiny)
        products = np.einsum("nk,njk->nj", own, values[neighbours])
        scores = products.sum(axis=0).cumsum() / np.sqrt(2 * np.sum(products**2, axis=0).cumsum() + 1e-300)
        return float(scores.max()), float(np.median(distances[:, scores.argmax()]))

    @cached_property
    def _nearest(self) -> tuple[Array, Indices]:
        ranks = [*range(2, min(_NEAREST, len(self.points)) + 1)]
        return scipy.spatial.cKDTree(self.points).query(self.points[:_MOST_QUERIES], ranks, eps=0.5)


def normalised(scores: Array) -> Array:
    """Scores of agreement with normal tails, by Wilson and Hilferty's cube root. Few cells skew them."""
    variances = 2 / 9 / 2.0 ** np.arange(len(scores))[::-1, None]
    return (np.cbrt(1 + 3 * scores * np.sqrt(variances)) - 1 + variances) / np.sqrt(variances)


def outer_runs(places: Array) -> Indices:
    """(2, k): the few lowest and the few highest of n places. New ones pass each end with chance 1 / n.

    Left out together, a run lies beyond the rest as such places would.
    """
    order, count = places.argsort(), min(len(places) // _RUNS, _LONGEST_RUN)
    return np.stack([order[:count], order[::-1][:count]])


def nearest_others(points: Array) -> Indices:
    return scipy.spatial.cKDTree(points).query(points, [2])[1][:, 0]


def along_coordinates(states: Array, values: Array) -> Iterator[tuple[int, Indices, Array]]:
    """Each column of values that one coordinate nearly decides, with the samples' order and places in it."""
    if states.shape[1] > MOST_SEPARATE:
        return
    orders = states.argsort(axis=0).T
    spreads = np.median(np.abs(values - np.median(values, axis=0)), axis=0)
    roughness, heights = np.stack([_roughness(values[order], spreads) for order in orders], axis=1)
    # Where most values are equal, the right order is the one that gathers the others.
    for column, k in enumerate(np.lexsort((-heights, roughness), axis=0)[0]):
        if roughness[k, column] <= _SMOOTH:
            yield column, orders[k], states[orders[k], k]


def _roughness(values: Array, spreads: Array) -> tuple[Array, Array]:
    """Steps beside spreads: typical ones, or mean ones without spikes, since a wall may be all that shows.

    The mean spread without spikes comes second.
    """
    smooth, level = running_median(values), np.full(len(spreads), _SMOOTH)
    heights = np.abs(smooth - np.median(smooth, axis=0)).mean(axis=0)
    typical = np.median(np.abs(np.diff(values, axis=0)), axis=0)
    mean = np.abs(smooth[_WINDOW:] - smooth[:-_WINDOW]).mean(axis=0) / 2
    typical = np.divide(typical, spreads, out=level.copy(), where=spreads > 0)
    return np.minimum(typical, np.divide(mean, heights, out=level, where=heights > 0)), heights


def running_median(values: Array) -> Array:
    """That of each five rows."""
    padded = np.pad(values, [(2, 2)] + [(0, 0)] * (values.ndim - 1), "reflect")
    return np.partition(sliding_window_view(padded, 5, axis=0), 2)[..., 2]


def off_the_line(places: Array, values: Array, chosen: Indices) -> tuple[Array, Array]:
    """How far some values in order are from a robust line through their neighbours, and how far those are."""
    firsts, (left, right) = chosen - _WINDOW // 2, np.triu_indices(_WINDOW, 1)
    windows = firsts.clip(0, len(places) - _WINDOW)[:, None] + np.arange(_WINDOW)
    x, y = places[windows] - places[chosen, None], values[windows]
    runs, rises = x[:, right] - x[:, left], y[:, right] - y[:, left]
    y = y - x * np.median(np.divide(rises, runs, out=0 * rises, where=runs > 0), axis=1)[:, None]
    levels = np.median(y, axis=1)
    spreads = np.sort(np.abs(y - levels[:, None]), axis=1)[:, -3]  # Two may be outliers.
    # With neighbours on one side only, a steep end is far from their line.
    return values[chosen] - levels, np.where(firsts == windows[:, 0], spreads, _WINDOW * spreads)


def views_of(states: Array) -> Iterator[tuple[tuple[int, ...], Array]]:
    """The sets of coordinates in which samples may be neighbours, each with the samples' ranks in them."""
    ranks, every = states.argsort(axis=0).argsort(axis=0).astype(float), tuple(range(d := states.shape[1]))
    sets = [*combinations(every, 1)] * (d <= MOST_SEPARATE) + [*combinations(every, 2)] * (d <= _MOST_PAIRED)
    for chosen in dict.fromkeys([*sets, every[: d // 2], every[d // 2 :], every]):
        if chosen:
            yield chosen, ranks[:, chosen]


def in_company(views: Sequence[Array], residuals: Array, samples: Indices, components: Indices) -> Any:
    """(views, cells): whether more neighbours of a cell come near its residual than chance would bring.

    They must have its sign, since a fit that bends towards an outlier leaves its neighbours the other one.

    Args:
        views: (n, m) points, in each of which neighbours are sought.
        residuals: (n, d), in standard deviations.
        samples: The row of each cell in question.
        components: Its column.
    """
    own, sizes, nearest = (
        residuals[samples, components],
        np.abs(residuals),
        min(_NEIGHBOURS, len(residuals) - 1),
    )
    bars = np.maximum(np.abs(own) / 5, 3)
    as_large = np.array([len(sizes) - np.searchsorted(column, bars) for column in np.sort(sizes.T)])
    rates = (np.maximum(as_large[components, np.arange(len(bars))] - 1, 1) / (len(sizes) - 1))[:, None]
    allowed = _CHANCE / len(views) / np.maximum(as_large.sum(axis=0), 1)
    counts, verdicts = np.unique(np.minimum(2 ** np.arange(6), nearest)), []
    for points in views:
        neighbours = scipy.spatial.cKDTree(points).query(points[samples], nearest + 1)[1]
        theirs = residuals[neighbours, components[:, None]] * np.sign(own)[:, None]
        alike = (theirs >= bars[:, None]) & (neighbours != samples[:, None])
        found = np.minimum(alike.cumsum(axis=1)[:, counts], counts)
        verdicts.append(
            np.where(found > 0, scipy.special.bdtrc(found - 1, counts, rates), 1).min(axis=1) < allowed
        )
    return np.array(verdicts)
