"""The picture of a principal component analysis."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import sympy as sp
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from symham.algebra.expressions import declared, one_or_several
from symham.codegen.routines import compile_routine
from symham.derivation.routine import Routine
from symham.errors import InputError
from symham.plot.axes import axes_or_new, colour_bar, label, plain

MOST_ARROWS = 24
ARROW_SHARE = 0.1  # A typical arrow's length, as a share of the picture's width.
COLOURS = ("black", "tab:red", "tab:orange", "tab:pink", "tab:brown", "tab:cyan")


def components(
    pca: Any,
    *,
    color: sp.Expr | ArrayLike | None = None,
    gradients: sp.Expr | Sequence[sp.Expr] = (),
    at: ArrayLike | None = None,
    flow: ArrayLike | None = None,
    show: tuple[int, int] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """The scores of a `kernel_pca` or a `tangent_pca`, with the gradients of some functions.

    Args:
        pca: Either result.
        color: An expression in the coordinates, or a number or a label for each point.
        gradients: Expressions whose gradients are drawn as arrows, each on a scale of its own.
        at: The (n, m) points at which arrows start. By default up to 24 of the data, spread over the picture.
        flow: Times. If they are given, the flow line through each of those points is drawn too.
        show: The two components to draw, counted from 0.
        ax: The axes to draw on.
    """
    count = pca.scores.shape[1]
    if len(show) != 2 or not all(k in range(max(count, 2)) for k in show):
        raise InputError(f"`show` must be two of the {count} components, counted from 0, but got {show}.")

    def plane(scores: np.ndarray) -> np.ndarray:
        """The two coordinates, as the first axis. A single component lies along a line."""
        scores = np.atleast_2d(scores)
        return np.stack([scores[..., k] if k < count else 0 * scores[..., 0] for k in show])

    axes, xy = axes_or_new(ax), plane(pca.scores)
    _scatter(axes, xy, color, pca)
    starts = pca.points[_spread(xy.T)] if at is None else at
    for function, colour in zip(one_or_several(gradients, "gradients"), cycle(COLOURS)):
        tails, arrows = plane(pca.transform(starts)), plane(pca.gradient_arrows(function, starts))
        arrows *= ARROW_SHARE * np.ptp(xy, axis=1).max() / (np.quantile(np.hypot(*arrows), 0.9) or 1.0)
        axes.quiver(
            *tails, *arrows, color=colour, angles="xy", scale_units="xy", scale=1, width=0.005, zorder=3
        )
        axes.update_datalim((tails + arrows).T)
        axes.plot([], [], color=colour, label=f"gradient of {label(function)}")
        if flow is not None:
            x, y = plane(pca.flow_lines(function, starts, flow))
            axes.plot(x.T, y.T, color=colour, linewidth=0.8, alpha=0.6, zorder=2)
    shares = np.append(pca.explained, 0.0)
    across, up = (f"component {k + 1} ({shares[k]:.1%})" for k in show)
    axes.set(xlabel=across, ylabel=up)
    axes.set_aspect("equal", adjustable="datalim")
    axes.autoscale_view()
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize="small")
    return axes


def _scatter(axes: Axes, xy: np.ndarray, color: Any, pca: Any) -> None:
    n, title = xy.shape[1], ""
    style: dict[str, Any] = {"s": np.clip(6000 / n, 1, 30), "linewidths": 0, "rasterized": n > 5000}
    if color is None:
        axes.scatter(*xy, **style)
        return
    if isinstance(color, sp.Expr):
        z = pca.chart.coordinates
        routine = Routine("colour", "What colours a point.", {"z": z}, (declared(color, z, "the colour"),))
        title, color = label(color), compile_routine(routine)(pca.points)[:, 0]
    values = np.asarray(color)
    if values.shape != (n,):
        raise InputError(
            f"`color` must be an expression, or have a value for each of {n} points, not {values.shape}."
        )
    if values.dtype.kind in "fiu":
        colour_bar(axes, axes.scatter(xy[0], xy[1], c=values, **style), title)
        return
    for group in dict.fromkeys(values.tolist()):
        axes.scatter(*xy[:, values == group], label=plain(str(group)), **style)


def _spread(xy: np.ndarray) -> list[int]:
    """Rows that cover the picture: each is the farthest from those before."""
    chosen: list[int] = []
    gaps = np.full(len(xy), np.inf)
    row = int(np.argmin(np.hypot(*xy.T)))
    while len(chosen) < MOST_ARROWS and gaps[row] > 0:
        chosen.append(row)
        gaps = np.minimum(gaps, np.hypot(*(xy - xy[row]).T))
        row = int(np.argmax(gaps))
    return chosen
