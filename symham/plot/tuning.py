"""The picture of a parameter search."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from symham.plot.axes import axes_or_new, colour_bar, legend_above

MOST_TICKS = 8


def cross_validation(result: Any, *, ax: Axes | None = None) -> Axes:
    """The held-out error of each length scale and ridge that `cross_validate` tried, and the best pair."""
    axes, scores = axes_or_new(ax), np.ma.masked_invalid(result.scores)
    mesh = axes.pcolormesh(*map(np.arange, scores.shape), scores.T, norm=LogNorm(), cmap="viridis_r")
    colour_bar(axes, mesh, "held-out squared error")
    best = np.unravel_index(scores.argmin(), scores.shape)
    axes.plot(*best, "*", color="tab:red", markeredgecolor="white", markersize=15, label="best")
    for axis, values in ((axes.xaxis, result.length_scales), (axes.yaxis, result.ridges)):
        ticks = range(0, len(values), -(-len(values) // MOST_TICKS))
        axis.set_ticks(ticks, [", ".join(f"{x:.3g}" for x in np.atleast_1d(values[tick])) for tick in ticks])
    axes.set(xlabel="length scale", ylabel="ridge")
    legend_above(axes)
    return axes
