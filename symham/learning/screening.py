"""Reads two things off a fit's residuals: which samples are outliers, and whether noise grows with speed."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from symham.learning.neighbours import (
    MOST_SEPARATE,
    Cells,
    along_coordinates,
    in_company,
    off_the_line,
    running_median,
    views_of,
)
from symham.runtime.functionals import Array, Indices

FAR = 5.0  # Standard deviations.
_SUSPICIOUS = 3.5
FEWEST = 12  # Samples, below which none can be called the odd one.
# Exact data have no noise to measure a residual against, so an outlier must pass a share of the component's
# usual size too. For a fit that is only rough, the share rises with its own residuals.
_NEGLIGIBLE, _GROSS, _ROUGHNESS = 0.01, 0.5, 25.0
_WILD = 2.0  # A share that no fit would leave.
_STEEPEST = 30.0  # The most by which a fit falls short.
_RARE = 0.01
_FAINT = 2e-3  # Of that size: noise that is not worth a model of its own.
_KNEES = 4.0 ** np.arange(-8, 11)
WORTH_A_KNEE = 18.0
_MOST_SAMPLES = 5000


@dataclass(frozen=True, eq=False)
class Screening:
    """What is known of each sample's noise.

    Attributes:
        aside: (n,): whether it is an outlier.
        growth: (d, d), or ``None``: the noise's variance is in proportion to 1 + growth @ field^2.
        steadiness: (n, d), or ``None``: one over the root of that.
    """

    aside: Any
    growth: Array | None = None
    steadiness: Array | None = None

    @classmethod
    def none(cls, count: int) -> "Screening":
        return cls(np.zeros(count, bool))

    def is_like(self, other: "Screening") -> bool:
        ratios = (1 if self.steadiness is None else self.steadiness) / np.array(
            1 if other.steadiness is None else other.steadiness
        )
        return np.array_equal(self.aside, other.aside) and np.std(np.log(ratios)) < 0.25


def steadiness_under(growth: Array | None, field: Any) -> Array | None:
    return None if growth is None else (1 + field**2 @ growth.T) ** -0.5


def screened(
    states: Array,
    observed: Array,
    residuals: Array,
    sizes: tuple[Array, Array] | None = None,
    widened: Callable[[Indices], Array] | None = None,
    peeling: bool = False,
    gross: bool = False,
) -> Screening:
    """Screen (n, d) residuals, which like the ``observed`` velocities are whitened for the metric.

    Args:
        sizes: Those of the noise and of the field at each sample, if one may be found to grow with the other.
        widened: For some samples, the factors by which the fit's own uncertainty widens their residuals.
        peeling: Whether to be stricter where many residuals are large. Outliers hide each other.
    """
    aside = outlying(states, observed, residuals, widened, peeling, gross)
    if sizes is None or len(states) < FEWEST:
        return Screening(aside)
    noise, field = sizes
    if (growth := _growth(noise[~aside], field[~aside], _FAINT * _usual(observed, 0.9))) is None:
        return Screening(aside)
    steadiness: Any = steadiness_under(growth, field)
    aside = outlying(states, observed * steadiness, residuals * steadiness, widened, peeling)
    return Screening(aside, growth, steadiness)


def absurd(states: Array, observed: Array) -> Screening:
    """Before any fit: the lone values that would swamp one, or that a rough kernel would bend to."""
    if len(states) < FEWEST:
        return Screening.none(len(states))
    residuals = observed.copy()
    for c, order, places in along_coordinates(states, observed):
        values = observed[order, c]
        misses = values - running_median(values)
        typical = _usual(misses, 0.9)
        residuals[order, c] = misses.clip(-typical, typical)
        # A steep slope hides an error from the median, so the largest are measured from a line.
        chosen = np.argsort(np.abs(misses))[-len(order) // 5 :][-_MOST_SAMPLES:]
        misses, spreads = off_the_line(places, values, chosen)
        far = np.abs(misses) > FAR * spreads
        residuals[order[chosen[far]], c] = misses[far]
    doubled = lambda samples: np.full((len(samples), 1), 2.0)  # noqa: E731
    return Screening(outlying(states, observed, residuals, doubled, gross=True))


def standardised(residuals: Array, floors: Any) -> Array:
    """Their sizes in standard deviations, of which the largest fifth have no say in the measure."""
    return np.abs(residuals) / np.maximum(
        _usual(residuals, 0.8) / 1.28, floors / FAR + np.finfo(float).tiny ** 0.25
    )


def far_off(observed: Array, residuals: Array) -> Any:
    """(n,): whether any residual is a large share of its component's usual size."""
    return np.any(np.abs(residuals) > _GROSS * _usual_sizes(observed), axis=1)


def _usual_sizes(observed: Array) -> Array:
    usual = _usual(observed, 0.9)
    return np.maximum(usual, 1e-7 * usual.max())  # One that is zero but for rounding has no size of its own.


def outlying(
    states: Array,
    observed: Array,
    residuals: Array,
    widened: Callable[[Indices], Array] | None = None,
    peeling: bool = False,
    gross: bool = False,
) -> Any:
    """(n,): whether a residual is far too large, and alone in that. A wall or a narrow peak has company.

    If the fit is rough, only ``gross`` errors can be told from its own.
    """
    aside: Any = np.zeros(len(states), bool)
    # Among thousands of components, some look odd in each of a few samples.
    if len(states) < FEWEST * max(np.log(residuals.shape[1]) / 2.5, 1):
        return aside
    usual = _usual_sizes(observed)
    floors = np.clip(gross * _ROUGHNESS * _usual(residuals, 0.8), _NEGLIGIBLE * usual, _GROSS * usual)
    sizes, fitted = standardised(residuals, floors), observed - residuals
    crowded = peeling and np.count_nonzero(sizes > _SUSPICIOUS) > 4 + 0.005 * sizes.size
    # Among many values chance reaches further, and a scale from few samples may be too small.
    far = max(FAR, -NormalDist().inv_cdf(_RARE / 10 / sizes.size))
    bar = (_SUSPICIOUS if crowded else far) * (1 + 10 / len(states))
    if not (suspects := sizes > bar).any():
        return aside
    spikes, vouched = _along_lines(states, observed, residuals * suspects)
    vouched &= np.abs(observed) < _WILD * usual
    # A smooth fit falls short of a peak or a singularity, though it shows that the speed there is unusual.
    short = (observed * fitted > 0) & (np.abs(observed) < _STEEPEST * np.abs(fitted))
    rows = np.flatnonzero(suspects.any(axis=1))
    factors = widened(rows) if widened else 1
    # Where the fit is less sure than the noise, as at a wall's end, it can judge no more than the magnitude.
    near = (np.abs(fitted) > usual) & (short | (np.abs(residuals) < _GROSS * np.abs(fitted)))
    # Far above the usual size, any fit or noise may be off by a share of the value itself.
    steep = np.abs(fitted) > np.maximum(_WILD * usual, 2 / _GROSS * np.abs(residuals))
    suspects[rows] &= (sizes[rows] > bar * factors) & ~(near[rows] & (factors > 2))
    rows, components = np.nonzero(suspects & ~steep & ~vouched)
    if not len(rows):
        return spikes
    views = [points for _, points in views_of(states)]
    alone = ~in_company(views, sizes * np.sign(residuals), rows, components).any(axis=0)
    cells = np.zeros(observed.shape, bool)
    cells[rows[alone], components[alone]] = True
    aside = cells.any(axis=1)
    aside[_on_a_wall(states, observed, cells)] = False
    if 2 * aside.sum() > len(aside):  # Most samples cannot be the odd ones.
        return spikes
    speeds = np.linalg.norm((fitted / usual)[:, np.unique(components[alone])], axis=1)
    if aside.sum() > 3 and _are_gathered(views, speeds, aside):  # Then it is the fit that fails there.
        aside &= np.any(np.abs(residuals) > np.where(short, np.inf, _WILD * usual), axis=1)
    return aside | spikes


def _along_lines(states: Array, observed: Array, residuals: Array) -> tuple[Any, Any]:
    """Where one coordinate decides a component, a value's neighbours in it can judge better than a fit.

    Returns:
        (n,): whether a residual is a spike between them. Then (n, d): whether the next two on one side agree
        with the value instead, as they do beside a jump.
    """
    spikes, vouched = np.zeros(len(states), bool), np.zeros(observed.shape, bool)
    for c, order, places in along_coordinates(states, observed):
        values, sizes = observed[order, c], np.abs(residuals[order, c])
        chosen = np.flatnonzero(sizes[1:-1])[:_MOST_SAMPLES] + 1
        misses, spreads = off_the_line(places, values, chosen)
        steps = np.sign(misses) * (values[chosen] - values[chosen + np.array([[-1], [1]])])
        sticks_out = np.minimum(steps.min(axis=0), sizes[chosen]) > np.abs(misses) / 2
        agrees = np.abs(misses) > np.maximum(2 * FAR * spreads, sizes[chosen] / 2)
        spikes[order[chosen[sticks_out & agrees]]] = True
        for way in (order, order[::-1]):
            values = observed[way, c]
            gaps = np.maximum(np.abs(values[1:-1] - values[:-2]), np.abs(values[2:] - values[:-2]))
            vouched[way[:-2], c] |= gaps < np.abs(residuals[way[:-2], c]) / FAR
    return spikes, vouched


def _on_a_wall(states: Array, observed: Array, cells: Any) -> Indices:
    """The suspects that are outermost in one coordinate, if chance would not put so many there."""
    ranked, chosen = states.argsort(axis=0)[:, :MOST_SEPARATE], cells.any(axis=1)
    low, high = (np.logical_and.accumulate(chosen[order]) for order in (ranked, ranked[::-1]))
    counts = np.sum(rims := low | high[::-1], axis=0)
    rim = ranked[rims[:, counts.argmax()], counts.argmax()]
    chance = len(counts) * (len(rim) + 1) * (chosen.mean() ** len(rim))
    # Marks for missing values are alike or absurd, and a wall pushes on only some of the components.
    heights = np.abs(observed[rim]) / np.abs(observed[~chosen]).max(
        axis=0, initial=np.finfo(float).tiny ** 0.25
    )
    differ = len(np.unique(heights.max(axis=1))) == len(rim) > 1
    is_rare = chance < _RARE or len(rim) == chosen.sum()
    is_wall = is_rare and (differ or np.all(heights < _STEEPEST)) and not cells[rim].any(axis=0).all()
    return rim if is_wall else rim[:0]


def _are_gathered(views: list[Array], speeds: Array, chosen: Any) -> bool:
    """Whether some samples lie together, or where the fit is fast. Errors would fall anywhere."""
    marks, ranks = (chosen - chosen.mean())[:, None], np.searchsorted(np.sort(speeds), speeds) / len(speeds)
    return (ranks[chosen].mean() - 0.5) * np.sqrt(12 * chosen.sum()) > _SUSPICIOUS - 0.5 or any(
        Cells(points).nearest_agreement(marks)[0] > FAR - 1
        for points in views
        if points.shape[1] != 2 or len(views) < 4
    )


def _usual(values: Array, quantile: float) -> Array:
    place = int(quantile * (len(values) - 1) + 0.5)
    return np.partition(np.abs(values), place, axis=0)[place]


def _growth(residuals: Array, field: Array, faint: Array) -> Array | None:
    """The most likely growth of each component's noise: with its own speed, with that of all, or none."""
    step = len(field) // _MOST_SAMPLES + 1
    squares, speeds, d = residuals[::step] ** 2, field[::step] ** 2, field.shape[1]
    means, growth = speeds.mean(axis=0), np.zeros((d, d))
    shares = np.divide(1, means, out=np.zeros(d), where=means > 1e-18 * means.max())
    for c in np.flatnonzero(squares.mean(axis=0) > faint**2):
        best = len(squares) * np.log(squares[:, c].mean()) - WORTH_A_KNEE
        for mixture in (np.eye(d)[c], shares):
            if (typical := np.median(speed := speeds @ mixture)) > 0:
                variances = 1 + speed / (typical * _KNEES[:, None])
                scores = len(squares) * np.log(np.mean(squares[:, c] / variances, axis=1))
                # The few samples at the top of a wall are more likely misfitted than noisy.
                scores[np.sum(variances > 2, axis=1) < FEWEST] = np.inf
                if (scores := scores + np.log(variances).sum(axis=1)).min() < best:
                    best, growth[c] = scores.min(), mixture / (typical * _KNEES[scores.argmin()])
    return growth if growth.any() else None
