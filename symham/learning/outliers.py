"""Which samples are outliers: far from a fit or from their neighbours, and alone in that."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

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
_ZERO = 1e-7  # Of the largest component: one that is zero but for rounding has no size of its own.
_WILD = 2.0  # A share that no fit would leave.
_STEEPEST = 30.0  # The most by which a fit falls short.
_RARE, _ROOM = 0.01, 0.01  # A chance, and a share of a coordinate's range.
_SIDE = 5  # Samples.
_MOST_SAMPLES = 5000

# For some samples and (d,) standard deviations: the factors by which a fit's own uncertainty widens those.
Widening = Callable[[Indices, Array], Array]


def absurd(states: Array, observed: Array) -> Any:
    """(n,): before any fit, the lone values that would swamp one, or that a rough kernel would bend to."""
    if len(states) < FEWEST:
        return np.zeros(len(states), bool)
    residuals = observed.copy()
    for c, order, places in along_coordinates(states, observed):
        values = observed[order, c]
        misses = values - running_median(values)
        typical = size_at(misses, 0.9)
        residuals[order, c] = misses.clip(-typical, typical)
        # A steep slope hides an error from the median, so the largest are measured from a line.
        chosen = np.argsort(np.abs(misses))[-len(order) // 5 :][-_MOST_SAMPLES:]
        misses, spreads = off_the_line(places, values, chosen)
        far = np.abs(misses) > FAR * spreads
        residuals[order[chosen[far]], c] = misses[far]
    doubled = lambda samples, _: np.full((len(samples), 1), 2.0)  # noqa: E731
    return outlying(states, observed, residuals, doubled, gross=True)


def standardised(residuals: Array, floors: Any) -> Array:
    """Their sizes in standard deviations, of which the largest fifth have no say in the measure."""
    return np.abs(residuals) / _deviations(residuals, floors)


def _deviations(residuals: Array, floors: Any) -> Array:
    return np.maximum(size_at(residuals, 0.8) / 1.28, floors / FAR + np.finfo(float).tiny ** 0.25)


def far_off(observed: Array, residuals: Array) -> Any:
    """(n,): whether any residual is a large share of its component's usual size."""
    return np.any(np.abs(residuals) > _GROSS * _usual_sizes(observed), axis=1)


def unforeseen(states: Array, observed: Array, left_out: Array) -> Any:
    """(n,): whether a sample, if left out, is missed grossly, and no jump or wall accounts for that."""
    cells = (np.abs(left_out) > _GROSS * _usual_sizes(observed)) & ~_at_rest(observed)
    if cells.any():
        cells &= ~_along_lines(states, observed, left_out)[1]
    if cells.any():
        cells[_on_a_wall(states, observed, cells)] = False
    return cells.any(axis=1)


def _usual_sizes(observed: Array) -> Array:
    usual = size_at(observed, 0.9)
    return np.maximum(usual, _ZERO * usual.max())


def _at_rest(observed: Array) -> Any:
    """(n, d): whether a value is zero like nearly all of its component's. Then a residual is the fit's."""
    zero = _ZERO * (usual := size_at(observed, 0.9)).max()
    return (usual <= zero) & (np.abs(observed) <= zero)


def outlying(
    states: Array,
    observed: Array,
    residuals: Array,
    widened: Widening | None = None,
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
    floors = np.clip(gross * _ROUGHNESS * size_at(residuals, 0.8), _NEGLIGIBLE * usual, _GROSS * usual)
    sizes, fitted = standardised(residuals, floors), observed - residuals
    crowded = peeling and np.count_nonzero(sizes > _SUSPICIOUS) > 4 + 0.005 * sizes.size
    # Among many values chance reaches further, and a scale from few samples may be too small.
    far = max(FAR, -NormalDist().inv_cdf(_RARE / 10 / sizes.size))
    bar = (_SUSPICIOUS if crowded else far) * (1 + 10 / len(states))
    if not (suspects := (sizes > bar) & ~_at_rest(observed)).any():
        return aside
    spikes, vouched = _along_lines(states, observed, residuals * suspects)
    views, signed = [points for _, points in views_of(states)], sizes * np.sign(residuals)
    # A wall across a corner makes spikes along each coordinate, but those meet.
    spikes = _alone(views, signed * spikes, spikes).any(axis=1)
    # A smooth fit falls short of a peak or a singularity, though it shows that the speed there is unusual.
    short = (observed * fitted > 0) & (np.abs(observed) < _STEEPEST * np.abs(fitted))
    rows = np.flatnonzero(suspects.any(axis=1))
    factors = widened(rows, _deviations(residuals, floors)) if widened else 1
    # Where the fit is less sure than the noise, as at a wall's end, it can judge no more than the magnitude.
    near = (np.abs(fitted) > usual) & (short | (np.abs(residuals) < _GROSS * np.abs(fitted)))
    # Far above the usual size, any fit or noise may be off by a share of the value itself.
    steep = np.abs(fitted) > np.maximum(_WILD * usual, 2 / _GROSS * np.abs(residuals))
    suspects[rows] &= sizes[rows] > bar * factors * np.where(near[rows] & (factors > 2), _STEEPEST, 1)
    if not (cells := _alone(views, signed, suspects & ~steep & ~vouched)).any():
        return spikes
    aside = cells.any(axis=1)
    aside[_on_a_wall(states, observed, cells)] = False
    if 2 * aside.sum() > len(aside):  # Most samples cannot be the odd ones.
        return spikes
    speeds = np.linalg.norm((fitted / usual)[:, cells.any(axis=0)], axis=1)
    if aside.sum() > 3 and _are_gathered(views, speeds, aside):  # Then it is the fit that fails there.
        aside &= np.any(np.abs(residuals) > np.where(short, np.inf, _WILD * usual), axis=1)
    return aside | spikes


def _alone(views: list[Array], residuals: Array, cells: Any) -> Any:
    """(n, d): those of some cells whose neighbours do not share their residual."""
    alone = cells.copy()
    if cells.any():
        alone[cells] = ~in_company(views, residuals, *np.nonzero(cells)).any(axis=0)
    return alone


def _along_lines(states: Array, observed: Array, residuals: Array) -> tuple[Any, Any]:
    """Where one coordinate decides a component, a value's neighbours in it can judge better than a fit.

    Returns:
        (n, d): whether a residual is a spike between them. Then (n, d): whether the next two on one side
        agree with the value instead, as they do beside a jump.
    """
    spikes, vouched = np.zeros((2, *observed.shape), bool)
    for c, order, places in along_coordinates(states, observed):
        values, sizes = observed[order, c], np.abs(residuals[order, c])
        chosen = np.flatnonzero(sizes[1:-1])[:_MOST_SAMPLES] + 1
        misses, spreads = off_the_line(places, values, chosen)
        steps = np.sign(misses) * (values[chosen] - values[chosen + np.array([[-1], [1]])])
        sticks_out = np.minimum(steps.min(axis=0), sizes[chosen]) > np.abs(misses) / 2
        agrees = np.abs(misses) > np.maximum(2 * FAR * spreads, sizes[chosen] / 2)
        spikes[order[chosen[sticks_out & agrees]], c] = True
        for way in (order, order[::-1]):
            runs = sliding_window_view(np.pad(observed[way, c], _SIDE, constant_values=np.inf), 2 * _SIDE + 1)
            gaps = np.abs(runs - runs[:, [_SIDE]])
            # With agreement on both sides there is no jump, and the value may be of an orbit's other branch.
            near, far = gaps[:, _SIDE + 1 : _SIDE + 3].max(axis=1), np.median(gaps[:, :_SIDE], axis=1)
            vouched[way, c] |= (near < (bars := np.abs(residuals[way, c]) / FAR)) & (far > bars)
    return spikes, vouched & (np.abs(observed) < _WILD * _usual_sizes(observed))


def _on_a_wall(states: Array, observed: Array, cells: Any) -> Indices:
    """The suspects that are outermost in one coordinate, if chance would not put so many there."""
    ranked, chosen = states.argsort(axis=0)[:, :MOST_SEPARATE], cells.any(axis=1)
    low, high = (np.logical_and.accumulate(chosen[order]) for order in (ranked, ranked[::-1]))
    counts = np.sum(rims := low | high[::-1], axis=0)
    rim, places = ranked[rims[:, (k := counts.argmax())], k], states[:, k]
    chance = len(counts) * (len(rim) + 1) * (chosen.mean() ** len(rim))
    is_rare = chance < _RARE or len(rim) == chosen.sum()
    if len(rim) == 1:  # It is a wall's top if it has room to have risen, and is not absurd.
        heights = np.abs(observed[rim]) - _STEEPEST * np.abs(observed[~chosen]).max(axis=0)
        rises = np.abs(places[~chosen] - places[rim]).min() > _ROOM * np.ptp(places) and heights.max() <= 0
    else:  # Marks for missing values are all alike.
        rises = len(np.unique(np.abs(observed[rim]).max(axis=1))) == len(rim)
    is_wall = is_rare and rises and not cells[rim].any(axis=0).all()  # It pushes on only some components.
    return rim if is_wall else rim[:0]


def _are_gathered(views: list[Array], speeds: Array, chosen: Any) -> bool:
    """Whether some samples lie together, or where the fit is fast. Errors would fall anywhere."""
    marks, ranks = (chosen - chosen.mean())[:, None], np.searchsorted(np.sort(speeds), speeds) / len(speeds)
    return (ranks[chosen].mean() - 0.5) * np.sqrt(12 * chosen.sum()) > _SUSPICIOUS - 0.5 or any(
        Cells(points).nearest_agreement(marks)[0] > FAR - 1
        for points in views
        if points.shape[1] != 2 or len(views) < 4
    )


def size_at(values: Array, quantile: float) -> Array:
    place = int(quantile * (len(values) - 1) + 0.5)
    return np.partition(np.abs(values), place, axis=0)[place]
