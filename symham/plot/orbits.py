"""Pictures of motion: phase portraits, sections, forecasts and the drift of invariants."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp
from matplotlib.axes import Axes
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from symham.algebra.expressions import as_sequence, time
from symham.declare.chart import Chart
from symham.dynamics.equilibria import MAX_DIMENSION
from symham.dynamics.inputs import Inputs, known_to
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.model.dynamics import Dynamics, exact
from symham.plot.axes import axes_or_new, colour_bar, colour_scale, label, legend_above, plain
from symham.plot.slices import At, Coordinate, Over, Slice, natural_range, position_of, samples_of
from symham.runtime.states import as_numbers, by_name

MOST_MARKERS = 1500
MOST_DOTS = 50_000  # More are drawn as pixels.
MOST_CURVES = 6
LONGEST_LABEL = 45
SMOOTH = 600
MOST_STARTS = 100
MARKS: dict[str, Any] = {
    "stable": {"marker": "o", "c": "black"},
    "unstable": {"marker": "X", "c": "white"},
    "undecided": {"marker": "s", "c": "0.7"},
}


def phase_portrait(
    dynamics: Dynamics,
    over: Over = None,
    at: At = None,
    *,
    data: bool = True,
    uncertainty: bool = True,
    equilibria: bool = True,
    inputs: Inputs = None,
    resolution: int = 60,
    ax: Axes | None = None,
) -> Axes:
    """Streamlines of two components of the vector field.

    With `data`, a model's samples are projected onto the slice. With `uncertainty`, the background shows the
    posterior standard deviation of the two components together. With `equilibria`, those in the slice are
    marked by their stability. A driven field is drawn at fixed `inputs`, by default zeros, without its
    equilibria. The other arguments are those of `hamiltonian`.
    """
    grid, axes = Slice(dynamics, over, at, resolution), axes_or_new(ax)
    deviation = getattr(dynamics, "vector_field_std", None)
    inputs = dict.fromkeys(dynamics.form.inputs, 0) if inputs is None else inputs
    if uncertainty and deviation:
        spread = np.linalg.norm(grid.values(lambda z: deviation(z, inputs))[..., grid.positions], axis=-1)
        scale = colour_scale(spread, log=True)
        mesh = axes.pcolormesh(grid.x, grid.y, spread, cmap="Oranges", norm=scale, rasterized=True)
        colour_bar(axes, mesh, "standard deviation of the field")
    u, v = np.moveaxis(grid.values(lambda z: dynamics.vector_field(z, inputs))[..., grid.positions], -1, 0)
    axes.streamplot(grid.x, grid.y, u, v, color="0.25", linewidth=0.7, arrowsize=0.8)
    if data and (states := samples_of(dynamics)) is not None:
        x, y = _thinned(states)[:, grid.positions].T
        axes.plot(x, y, ".", color="tab:blue", markersize=_marker_size(len(x)), label="samples")
    if equilibria and not inputs and dynamics.system.dimension <= MAX_DIMENSION:
        _mark_equilibria(axes, dynamics, grid, np.stack([u, v]))
    if axes.get_legend_handles_labels()[0]:
        legend_above(axes)
    axes.set(
        xlim=grid.x[[0, -1]],
        ylim=grid.y[[0, -1]],
        xlabel=label(grid.symbols[0]),
        ylabel=label(grid.symbols[1]),
    )
    return axes


def _mark_equilibria(axes: Axes, dynamics: Dynamics, grid: Slice, components: np.ndarray) -> None:
    """They are sought from the cells in which both components change sign."""
    corners = sliding_window_view(components, (2, 2), axis=(1, 2))
    crossed = ((corners.min(axis=(3, 4)) <= 0) & (corners.max(axis=(3, 4)) >= 0)).all(axis=0)
    if not crossed.any():
        return
    states = grid.states.reshape(len(grid.y), len(grid.x), -1)
    found = dynamics.equilibria(_thinned(states[:-1, :-1][crossed], MOST_STARTS))
    ranges = np.array([natural_range(dynamics, position) for position in range(states.shape[2])])
    thickness = np.ptp(ranges, axis=1) / max(len(grid.x), 20)
    thickness[grid.positions] = np.inf
    for stability, style in MARKS.items():
        own = [e.state for e in found if e.stability == stability]
        if inside := [
            state[grid.positions] for state in own if (abs(state - states[0, 0]) <= thickness).all()
        ]:
            x, y = np.transpose(inside)
            axes.scatter(x, y, s=55, edgecolors="black", zorder=3, label=stability, **style)


def section(
    dynamics: Dynamics,
    z0: ArrayLike,
    span: ArrayLike,
    expr: sp.Expr,
    direction: int = 1,
    over: Sequence[Coordinate] | None = None,
    *,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """A Poincaré section: the states at which `expr` passes zero, in a colour for each start.

    It shows the two coordinates `over`, by default the first two that `expr` does not hold. Angles are
    wrapped. The other arguments are those of `Dynamics.crossings`.
    """
    positions = None if over is None else [position_of(x, dynamics) for x in as_sequence(over, "`over`")]
    if positions is not None and len(positions) != 2:
        raise InputError(f"A section shows two coordinates, but got {len(positions)}.")
    found = dynamics.crossings(z0, span, expr, direction, **options)
    crossings = [states for _, states in (found if isinstance(found, list) else [found])]
    return draw_section(axes_or_new(ax), dynamics.system.chart, crossings, expr, positions)


def draw_section(
    axes: Axes, chart: Chart, crossings: list[np.ndarray], expr: sp.Expr, positions: list[int] | None = None
) -> Axes:
    held = {symbol.name for symbol in getattr(expr, "free_symbols", ())}
    positions = positions or sorted(range(chart.dimension), key=lambda k: chart.names[k] in held)[:2]
    orbits = [states[:, positions] for states in crossings]
    symbols, count = [chart.coordinates[k] for k in positions], sum(map(len, orbits))
    style = (
        {"marker": ","} if count > MOST_DOTS else {"marker": ".", "markersize": 1.5 if count > 1000 else 4}
    )
    for points in orbits:
        for k, symbol in enumerate(symbols):
            if period := float(chart.periodic.get(symbol, 0)):
                points[:, k] = (points[:, k] + period / 2) % period - period / 2
        axes.plot(*points.T, linestyle="none", rasterized=count > MOST_DOTS, **style)
    axes.set(xlabel=label(symbols[0]), ylabel=label(symbols[1]))
    return axes


def forecast(
    dynamics: Dynamics,
    t: ArrayLike,
    z: ArrayLike,
    coordinates: Sequence[Coordinate] | Coordinate | None = None,
    *,
    start: ArrayLike | None = None,
    inputs: Inputs = None,
    ax: Axes | None = None,
) -> Axes:
    """A forecast, as lines, against measurements, as dots.

    Args:
        dynamics: A model, or what `exact` returns.
        t: The (m,) times of the measurements.
        z: The (m, d) measured states, with NaN for what was not measured.
        coordinates: Those to show. By default the first six.
        start: The (d,) state at `t[0]`, by default the first measurement, completed by `states_of`.
        inputs: Those of a driven model, as for `simulate` at the times `t`.
        ax: The axes to draw on.
    """
    chart = dynamics.system.chart
    measured = as_numbers(by_name(z, chart.names, "z"), "z")
    times, _ = _run(dynamics, t, np.where(np.isnan(measured), 0, measured))
    if start is None:
        is_whole = not np.isnan(measured[0]).any()
        start = measured[0] if is_whole else dynamics.states_of((times, measured, inputs or {}))[0]
    chosen = (
        [coordinates]
        if isinstance(coordinates, Coordinate)
        else coordinates or chart.coordinates[:MOST_CURVES]
    )
    positions = [position_of(coordinate, dynamics) for coordinate in chosen]
    fine = np.linspace(times[0], times[-1], max(SMOOTH, min(len(times), 10 * SMOOTH)))
    fine = times if inputs else fine  # An input may be given by its values at those times.
    predicted = dynamics.simulate(start, fine, inputs=inputs)
    axes = axes_or_new(ax)
    for position in positions:
        symbol, seen = chart.coordinates[position], ~np.isnan(measured[:, position])
        values = measured[seen, position]
        if symbol in chart.periodic:  # Forecasts are not wrapped.
            values = np.unwrap(values, period=float(chart.periodic[symbol]))
        [line] = axes.plot(fine, predicted[:, position], linewidth=1.2, label=label(symbol))
        x, y = _thinned(np.column_stack([times[seen], values]), MOST_MARKERS // 6).T
        axes.plot(x, y, ".", color=line.get_color(), markersize=_marker_size(len(x)), alpha=0.7)
    axes.plot([], [], ".", color="0.4", label="measured")
    axes.set(xlabel="time", ylabel=label(chart.coordinates[positions[0]]) if len(positions) == 1 else "state")
    legend_above(axes)
    return axes


def drift(
    dynamics: Dynamics,
    t: ArrayLike,
    z: ArrayLike,
    invariants: Mapping[str, sp.Expr] | Sequence[sp.Expr] | None = None,
    *,
    inputs: Inputs = None,
    ax: Axes | None = None,
) -> Axes:
    """How far the energy and other invariants have moved from their first values, relatively.

    Args:
        dynamics: A model, or what `exact` returns.
        t: The (m,) times.
        z: The (m, d) states, from `simulate` or from anywhere else.
        invariants: Expressions, or `{label: expression}`. By default the system's Casimirs.
        inputs: The values at those times of any inputs that the energy holds.
        ax: The axes to draw on.
    """
    times, states = _run(dynamics, t, z)
    if invariants is None:
        invariants = dynamics.system.casimirs().continuous[:MOST_CURVES]
    if isinstance(invariants, Mapping):
        named = {plain(name): expression for name, expression in invariants.items()}
    else:
        named = {
            _short_label(expression, number): expression for number, expression in enumerate(invariants, 1)
        }
    axes = axes_or_new(ax)
    for name, quantity in {
        "energy": dynamics,
        **{n: exact(dynamics.system, e) for n, e in named.items()},
    }.items():
        values = quantity.hamiltonian(states, known_to(quantity.inputs, {time: times, **(inputs or {})}))
        change = np.maximum.accumulate(np.abs(values - values[0])) / (np.abs(values).max() or 1)
        axes.semilogy(times, np.maximum(change, np.finfo(float).eps / 2), label=name)
    axes.set(xlabel="time", ylabel="largest relative drift so far")
    legend_above(axes)
    return axes


def _short_label(expression: sp.Expr, number: int) -> str:
    text = label(expression)
    return text if len(text) <= LONGEST_LABEL else f"invariant {number}"


def _run(dynamics: Dynamics, t: Any, z: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    times, (states, _) = np.asarray(t, float), as_states(z, dynamics.system.chart, "z")
    if times.shape != (len(states),) or len(times) < 2:
        raise InputError(
            f"`t` needs a time for each of {len(states)} states, at least two, but has shape {times.shape}."
        )
    return times, states


def _thinned(rows: np.ndarray, most: int = MOST_MARKERS) -> np.ndarray:
    return rows[:: max(-(-len(rows) // most), 1)]


def _marker_size(count: int) -> float:
    return 7 if count < 100 else 3.5
