"""Two-dimensional slices of a state space, and functions evaluated on them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import sympy as sp

from symham.dynamics.evaluation import nan_where_refused
from symham.errors import InputError, LimitError
from symham.runtime.states import SingularStateError

MAX_RESOLUTION = 2000

Coordinate: TypeAlias = sp.Symbol | str
Over = Mapping[Coordinate, tuple[float, float] | None] | Sequence[Coordinate] | None
At = Mapping[Coordinate, float] | Sequence[float] | np.ndarray | None
Function = Callable[[np.ndarray], np.ndarray]


def position_of(coordinate: Coordinate, owner: Any) -> int:
    """The column of a coordinate, given as a symbol or by name."""
    names = [symbol.name for symbol in system_of(owner).coordinates]
    name = getattr(coordinate, "name", coordinate)
    if name not in names:
        raise InputError(f"{name!r} is not one of the coordinates {', '.join(names)}.")
    return names.index(name)


def system_of(owner: Any) -> Any:
    """The system of a model, or a system itself."""
    return getattr(owner, "system", owner)


def samples_of(owner: Any) -> np.ndarray | None:
    """The (n, d) states that a model was fitted to."""
    samples = getattr(owner, "samples", None)
    return None if samples is None or not len(samples.states) else owner.split(samples.states)[0]


def natural_range(owner: Any, position: int) -> tuple[float, float]:
    """A coordinate's bounds if they are finite, or else what the data span, a period, or two units."""
    chart = system_of(owner).chart
    symbol = chart.coordinates[position]
    low, high = map(float, chart.bounds.get(symbol, (-np.inf, np.inf)))
    if np.isfinite(high - low):
        return low, high
    if (states := samples_of(owner)) is not None and np.ptp(states[:, position]) > 0:
        return states[:, position].min(), states[:, position].max()
    if symbol in chart.periodic:
        return 0.0, float(chart.periodic[symbol])
    start = low if np.isfinite(low) else high - 2 if np.isfinite(high) else -1.0
    return start, start + 2


def base_state(owner: Any, at: At) -> np.ndarray:
    """The (d,) state through which a slice passes. What `at` leaves open is the middle of its range."""
    dimension = system_of(owner).dimension
    if at is not None and not isinstance(at, Mapping):
        if np.shape(at) != (dimension,):
            raise InputError(
                f"`at` must be a dict or a state of shape ({dimension},), not of shape {np.shape(at)}."
            )
        return np.array(at, float)
    state = np.array([np.mean(natural_range(owner, position)) for position in range(dimension)])
    for coordinate, value in (at or {}).items():
        state[position_of(coordinate, owner)] = float(value)
    return state


def cell_centres(low: float, high: float, count: int) -> np.ndarray:
    """Points that avoid both ends, where charts tend to be singular."""
    if not isinstance(count, int | np.integer) or count < 2:
        raise InputError(f"`resolution` must be a whole number of at least 2, not {count!r}.")
    if count > MAX_RESOLUTION:
        raise LimitError(f"`resolution` is {count:,}, and the limit is {MAX_RESOLUTION:,}.")
    return low + (high - low) * (np.arange(count) + 0.5) / count


class Slice:
    """A grid in two coordinates, with the others fixed.

    Attributes:
        positions: The columns of the two coordinates.
        symbols: The two coordinates.
        x: The (r,) values of the first.
        y: The (r,) values of the second.
        states: The (r * r, d) states, row by row of the picture.
    """

    def __init__(self, owner: Any, over: Over, at: At, resolution: int) -> None:
        coordinates = system_of(owner).coordinates
        ranges = (
            over if isinstance(over, Mapping) else dict.fromkeys(coordinates[:2] if over is None else over)
        )
        self.positions = [position_of(coordinate, owner) for coordinate in ranges]
        if len(set(self.positions)) != 2 or len(ranges) != 2:
            raise InputError(f"A slice needs two different coordinates, but `over` gives {list(ranges)}.")
        self.symbols = [coordinates[position] for position in self.positions]
        self.x, self.y = (
            cell_centres(*_checked(natural_range(owner, position) if ends is None else ends), resolution)
            for position, ends in zip(self.positions, ranges.values(), strict=True)
        )
        self.states = np.tile(base_state(owner, at), (resolution**2, 1))
        self.states[:, self.positions] = np.stack(np.meshgrid(self.x, self.y), axis=-1).reshape(-1, 2)

    def values(self, function: Function) -> np.ndarray:
        """The function on the grid, with shape (r, r, ...)."""
        values = where_defined(function, self.states)
        return values.reshape(len(self.y), len(self.x), *values.shape[1:])


def _checked(ends: Any) -> tuple[float, float]:
    if np.shape(ends) != (2,) or not -np.inf < float(ends[0]) < float(ends[1]) < np.inf:
        raise InputError(f"A range must be (low, high), finite and rising, not {ends!r}.")
    return float(ends[0]), float(ends[1])


def where_defined(function: Function, states: np.ndarray) -> np.ndarray:
    """A function's values, with NaN at the states that it refuses, such as those outside the chart."""
    values = nan_where_refused(function, states)
    if not np.isfinite(values).any():
        try:
            function(states)
            cause = ""
        except SingularStateError as refusal:
            cause = f" {refusal}"
        raise InputError(f"Nothing on this slice can be drawn; choose another with `at`.{cause}")
    return values
