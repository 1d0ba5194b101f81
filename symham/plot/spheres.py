"""Heat maps on a sphere."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from symham.errors import InputError
from symham.plot import axes as style
from symham.plot import slices
from symham.plot.slices import At, Coordinate, Function, cell_centres


def sphere(
    dynamics: Any,
    over: Sequence[Coordinate] | None = None,
    at: At = None,
    *,
    function: Function | None = None,
    inputs: Any = None,
    label: str | None = None,
    radius: float = 1.0,
    log: bool = False,
    resolution: int = 60,
    ax: Axes | None = None,
) -> Axes:
    """A Hamiltonian, or another function of the state, in colours on a sphere.

    Args:
        dynamics: A model, or what `exact` returns. With `function`, a system will do.
        over: The polar and the azimuthal angle, or three Cartesian coordinates. By default all three
            coordinates of a three-dimensional system, and otherwise the first two.
        at: The other coordinates, as `{coordinate: value}` or as a whole state.
        function: From (n, d) states to (n,) values, in place of the Hamiltonian.
        inputs: A number for each input that the Hamiltonian holds.
        label: The colour bar's text.
        radius: The sphere's radius, for Cartesian coordinates.
        log: Whether the colours are logarithmic.
        resolution: Cells from pole to pole, up to 1,000. Twice as many go round the equator.
        ax: Axes with `projection="3d"` for a globe, the default, or `"mollweide"` for a map of all of it.
    """
    coordinates = slices.system_of(dynamics).coordinates
    over = coordinates[: 3 if len(coordinates) == 3 else 2] if over is None else over
    positions = [slices.position_of(coordinate, dynamics) for coordinate in over]
    if len(set(positions)) != len(positions) or len(positions) not in (2, 3):
        raise InputError(
            f"A sphere needs two angles or three Cartesian coordinates, but `over` gives {list(over)}."
        )
    theta, phi = np.meshgrid(cell_centres(0, np.pi, resolution), cell_centres(0, 2 * np.pi, 2 * resolution))
    states = np.tile(slices.base_state(dynamics, at), (theta.size, 1))
    columns = (theta, phi) if len(positions) == 2 else tuple(_cartesian(theta, phi, radius))
    states[:, positions] = np.stack(columns, axis=-1).reshape(theta.size, -1)
    shown = function or (lambda z: dynamics.hamiltonian(z, inputs))
    values = slices.where_defined(shown, states).reshape(theta.shape)

    axes = style.axes_or_new(ax, "3d")
    colours = ScalarMappable(style.colour_scale(values, log), "viridis")
    names = [style.label(coordinates[position]) for position in positions]
    if axes.name == "3d":
        _globe(axes, colours.to_rgba(values), radius, names if len(names) == 3 else ["$x$", "$y$", "$z$"])
    elif axes.name in ("mollweide", "hammer", "aitoff"):
        _map(axes, values, colours, names if len(names) == 2 else ["polar angle", "azimuth"])
    else:
        raise InputError(f"A sphere needs axes with projection='3d' or 'mollweide', not {axes.name!r}.")
    style.colour_bar(axes, colours, label or ("value" if function else "Hamiltonian"))
    return axes


def _cartesian(theta: np.ndarray, phi: np.ndarray, radius: float) -> np.ndarray:
    return radius * np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])


def _edges(cells: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.meshgrid(np.linspace(0, np.pi, cells.shape[1] + 1), np.linspace(0, 2 * np.pi, len(cells) + 1))


def _globe(axes: Any, faces: np.ndarray, radius: float, names: list[str]) -> None:
    theta, phi = _edges(faces)
    corners = _cartesian(theta, phi, radius)
    axes.plot_surface(
        *corners, facecolors=faces, rstride=1, cstride=1, shade=False, antialiased=False, rasterized=True
    )
    ticks = [-radius, 0, radius]
    axes.set(xlabel=names[0], ylabel=names[1], zlabel=names[2], xticks=ticks, yticks=ticks, zticks=ticks)
    axes.set(xlim=ticks[::2], ylim=ticks[::2], zlim=ticks[::2])
    axes.set_box_aspect((1, 1, 1), zoom=0.9)


def _map(axes: Any, values: np.ndarray, colours: ScalarMappable, names: list[str]) -> None:
    """The azimuth runs from 0 at the left edge, and the polar angle from 0 at the top."""
    theta, phi = _edges(values)
    axes.pcolormesh(
        phi - np.pi, np.pi / 2 - theta, values, norm=colours.norm, cmap=colours.cmap, rasterized=True
    )
    axes.set_xticks([-np.pi / 2, 0, np.pi / 2], [r"$\pi/2$", r"$\pi$", r"$3\pi/2$"], color="white")
    axes.set_yticks([np.pi / 4, 0, -np.pi / 4], [r"$\pi/4$", r"$\pi/2$", r"$3\pi/4$"])
    axes.set(xlabel=names[1], ylabel=names[0])
    axes.grid(color="white", alpha=0.3, linewidth=0.5)
