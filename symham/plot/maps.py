"""Heat maps: Hamiltonians on a slice, the errors of learned ones, and the errors over a grid of settings."""

from typing import Any

import numpy as np
import sympy as sp
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from symham.dynamics.inputs import Inputs, known_to
from symham.errors import InputError
from symham.learning.evidence import Samples
from symham.model.dynamics import Dynamics, exact
from symham.plot.axes import axes_or_new, colour_bar, colour_scale, label, legend_above
from symham.plot.slices import At, Function, Over, Slice

RESOLUTION = 120
MOST_TICKS = 8


def hamiltonian(
    dynamics: Dynamics,
    over: Over = None,
    at: At = None,
    *,
    inputs: Inputs = None,
    resolution: int = RESOLUTION,
    ax: Axes | None = None,
) -> Axes:
    """A Hamiltonian on a slice, as a heat map with level lines, or as a surface if `ax` is three-dimensional.

    Args:
        dynamics: A model, or what `exact` returns.
        over: Two coordinates, or `{coordinate: (low, high)}` for two. By default the first two, over their
            bounds or the span of the data.
        at: The other coordinates, as `{coordinate: value}` or as a whole state. By default each is in the
            middle of its range.
        inputs: A number for each input that is needed.
        resolution: Points along each side.
        ax: The axes to draw on.
    """
    grid = Slice(dynamics, over, at, resolution)
    axes = _draw(grid, values := grid.values(lambda z: dynamics.hamiltonian(z, inputs)), "Hamiltonian", ax)
    if axes.name != "3d" and np.nanmax(values) > np.nanmin(values):
        axes.contour(grid.x, grid.y, values, 10, colors="white", linewidths=0.5, linestyles="-", alpha=0.6)
    return axes


def hamiltonian_error(
    model: Dynamics,
    truth: Dynamics | sp.Expr,
    over: Over = None,
    at: At = None,
    *,
    shift: bool = True,
    inputs: Inputs = None,
    resolution: int = RESOLUTION,
    ax: Axes | None = None,
) -> Axes:
    """The absolute error of a learned Hamiltonian on a slice.

    `truth` is the true Hamiltonian, compiled or as an expression. With `shift`, the median difference on the
    slice is removed, since no data fix a constant; `model.aligned` removes other Casimirs. The other
    arguments are those of `hamiltonian`.
    """
    grid, true = Slice(model, over, at, resolution), _compiled(truth, model)
    own, given = known_to(model.inputs, inputs), known_to(true.inputs, inputs)
    difference = grid.values(lambda z: model.hamiltonian(z, own) - true.hamiltonian(z, given))
    error = np.abs(difference - shift * np.nanmedian(difference))
    return _draw(grid, error, "absolute error of the Hamiltonian", ax, cmap="magma")


def field_error(
    model: Dynamics,
    truth: Dynamics | sp.Expr,
    over: Over = None,
    at: At = None,
    *,
    log: bool = True,
    inputs: Inputs = None,
    resolution: int = RESOLUTION,
    ax: Axes | None = None,
) -> Axes:
    """The squared error of a learned vector field on a slice, in the system's metric.

    `truth` is the true Hamiltonian, compiled or as an expression, and `log` makes the colours logarithmic.
    The other arguments are those of `hamiltonian`.
    """
    grid, true = Slice(model, over, at, resolution), _compiled(truth, model)
    own, given = known_to(model.inputs, inputs), known_to(true.inputs, inputs)

    def misfit(z: np.ndarray) -> np.ndarray:
        return Samples(true.points(z, given), true.vector_field(z, given)).misfit(
            true, model.vector_field(z, own)
        )

    error = (grid.values(misfit) ** 2).sum(axis=-1)
    return _draw(grid, error, "squared error of the field", ax, log=log, cmap="magma")


def heat_map(
    function: Function,
    system: Any,
    over: Over = None,
    at: At = None,
    *,
    label: str = "value",
    log: bool = False,
    resolution: int = RESOLUTION,
    ax: Axes | None = None,
) -> Axes:
    """Any function from (n, d) states to (n,) values, on a slice of a system or of a model's system.

    `label` names the colour bar. The other arguments are those of `hamiltonian`.
    """
    grid = Slice(system, over, at, resolution)
    return _draw(grid, grid.values(function), label, ax, log=log)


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


def _compiled(truth: Dynamics | sp.Expr, model: Dynamics) -> Dynamics:
    return truth if isinstance(truth, Dynamics) else exact(model.system, truth, inputs=model.inputs)


def _draw(
    grid: Slice, values: np.ndarray, text: str, ax: Axes | None, cmap: str = "viridis", log: bool = False
) -> Axes:
    if values.ndim != 2:
        raise InputError(f"A heat map needs one number for each state, but got the shape {values.shape[2:]}.")
    axes, style = axes_or_new(ax), {"cmap": cmap, "norm": colour_scale(values, log)}
    if axes.name == "3d":
        colour_bar(axes, axes.plot_surface(*np.meshgrid(grid.x, grid.y), values, linewidth=0, **style), text)
    else:
        colour_bar(axes, axes.pcolormesh(grid.x, grid.y, values, rasterized=True, **style), text)
    axes.locator_params(nbins=4 if axes.name == "3d" else 6)
    axes.set(xlabel=label(grid.symbols[0]), ylabel=label(grid.symbols[1]))
    return axes
