"""Sampled inputs, and how they run between their samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from symham.errors import InputError
from symham.runtime.states import as_numbers

HOLDS = ("step", "linear", "smooth")
UNNEEDED = 0.618  # Stands for an input that a result does not depend on.

# A windowed sinc over this many samples on each side is right to 2e-7, up to 0.85 of the Nyquist frequency.
SINC_REACH, SINC_WINDOW, SINC_DEGREE = 32, 14.0, 9
PIECE_TERMS = SINC_DEGREE + 1
FEWEST_FOR_SINC = 16
EVEN = 0.01  # The times of an even grid may be rounded by this much of its spacing.
LONGEST_MEMORY = 1024  # Samples, from which a record is continued past its end.
ROUNDING = 1e-12  # Of a signal's duration: so far past its ends it still has values.


@dataclass(frozen=True, eq=False, repr=False)
class Signal:
    """An input that is known at some times. Calling it gives its values at others.

    Attributes:
        t: (m,) rising times, at least two.
        values: (m,) the input at those times.
        hold: How it runs between them: ``"step"`` keeps each value until the next, ``"linear"`` joins them,
            and ``"smooth"`` is band-limited on an even grid, and cubic on any other. ``None`` is the hold
            that the model was fitted with, or else ``"linear"``.
    """

    t: Any
    values: Any
    hold: str | None = None

    def __post_init__(self) -> None:
        t, values = as_numbers(self.t, "A signal's `t`").copy(), as_numbers(self.values, "A signal").copy()
        if t.ndim != 1 or len(t) < 2 or values.shape != t.shape:
            raise InputError(
                f"A signal needs a value at each of two times or more, but its times have shape {t.shape} "
                f"and its values {values.shape}."
            )
        if len(bad := np.flatnonzero(~(np.isfinite(t) & (np.diff(t, prepend=-np.inf) > 0)))):
            raise InputError(f"A signal's times must be finite and rise, but t[{bad[0]}] is {t[bad[0]]}.")
        if self.hold is not None and not (isinstance(self.hold, str) and self.hold in HOLDS):
            raise InputError(f"`hold` must be {', '.join(map(repr, HOLDS))} or None, but got {self.hold!r}.")
        t.flags.writeable = values.flags.writeable = False
        self.__dict__.update(t=t, values=values)

    def __call__(self, t: Any) -> Any:
        """The values at any times that the samples cover."""
        times = as_numbers(t, "`t`")
        if times.size:
            self.require_cover(times.min(), times.max(), "The signal")
        rows = self.pieces_at(times)
        values = np.polynomial.polynomial.polyval(times - self.t[rows], self.pieces.T[:, rows], tensor=False)
        return np.where(times == self.t[-1], self.values[-1], values)[()]

    def held(self, hold: str | None) -> "Signal":
        """The signal with this hold, unless it has its own."""
        return self if self.hold or not hold else Signal(self.t, self.values, hold)

    def require_cover(self, first: float, last: float, what: str) -> None:
        """Refuse a signal that is not finite, or that ends within the times from `first` to `last`."""
        if self._first_gap is not None:
            value, when = self.values[self._first_gap], self.t[self._first_gap]
            raise InputError(f"{what} must be finite, but it is {value} at t = {when:.10g}.")
        start, end = self.t[0], self.t[-1]
        slack = ROUNDING * (end - start) + 4 * np.spacing(max(abs(start), abs(end)))
        if not (start - slack <= first and last <= end + slack):
            raise InputError(
                f"{what} is too short: it runs from t = {start:.10g} to {end:.10g}, "
                f"and is needed from {first:.10g} to {last:.10g}."
            )

    def pieces_at(self, times: Any, side: Any = "right") -> Any:
        """The row of `pieces` that holds just to one side of each time."""
        return np.clip(np.searchsorted(self.t, times, side) - 1, 0, len(self.t) - 2)

    @cached_property
    def pieces(self) -> np.ndarray:
        """(m - 1, degree + 1): from each time to the next, the coefficients in the time since the first."""
        t, values, gaps = self.t, self.values, np.diff(self.t)
        if self.hold == "step":
            return values[:-1, None]
        if self.hold != "smooth":
            return np.column_stack([values[:-1], np.diff(values) / gaps])
        even = np.abs(t - np.linspace(t[0], t[-1], len(t))).max() <= EVEN * gaps.mean()
        pieces = _band_limited(values) if even and len(t) >= FEWEST_FOR_SINC else _cubics(t, values)
        return pieces / gaps[:, None] ** np.arange(pieces.shape[1])

    @cached_property
    def _first_gap(self) -> int | None:
        return next(map(int, np.flatnonzero(~np.isfinite(self.values))), None)

    def __repr__(self) -> str:
        return f"Signal({len(self.t):,} samples from t = {self.t[0]:g} to {self.t[-1]:g}, hold={self.hold!r})"


def one_for_each(values: Any, count: int, what: str, each: str) -> np.ndarray:
    """A finite number, or `count` of them."""
    numbers = as_numbers(values, what)
    if numbers.shape not in ((), (count,)):
        raise InputError(
            f"{what} must be a number, or have one for each of {count} {each}, but has shape {numbers.shape}."
        )
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        raise InputError(f"{what} must be finite, but its entry {bad[0]} is {numbers.flat[bad[0]]}.")
    return numbers


def with_inputs(states: np.ndarray, values: Iterable[tuple[str, Any]]) -> np.ndarray:
    """Each state followed by its value of each named input."""
    columns = (one_for_each(value, len(states), f"The input {name}", "states") for name, value in values)
    return np.column_stack([states, *(np.broadcast_to(column, len(states)) for column in columns)])


def sampled(value: Any, times: np.ndarray, hold: str | None, name: str) -> Signal | float:
    """An input of a simulation: a signal that covers the times, a number, or its values at them."""
    what = f"The input {name}"
    if not isinstance(value, Signal):
        values = as_numbers(value, what)
        if values.shape not in ((), times.shape):
            raise InputError(
                f"{what} must be a Signal, a number, or have a value for each of {len(times)} times, "
                f"but has shape {values.shape}."
            )
        if not values.ndim or times[0] == times[-1]:
            if not np.isfinite(values).all():
                raise InputError(f"{what} must be finite, but it is {values}.")
            return float(values.flat[0])
        distinct, rows, places = np.unique(times, return_index=True, return_inverse=True)
        if not np.array_equal(values[rows][places], values, equal_nan=True):
            raise InputError(
                f"{what} has two values at one time. For a jump, give a Signal with hold='step'."
            )
        value = Signal(distinct, values[rows])
    value.require_cover(min(times[0], times[-1]), max(times[0], times[-1]), what)
    return value.held(hold)


def schedule_of(signals: Sequence[Signal | float], first: float, last: float) -> np.ndarray:
    """For each stretch between knots: the time elapsed, and each signal's knot on the clock and its piece."""
    knots = np.unique(np.concatenate([[], *(signal.t for signal in signals if isinstance(signal, Signal))]))
    knots = knots[(min(first, last) < knots) & (knots < max(first, last))]
    knots = np.append(first, knots if first <= last else knots[::-1])
    elapsed = np.abs(knots - first)
    kept = np.diff(elapsed, append=abs(last - first) or 1.0) > 0  # Rounding may join two.
    rows = np.zeros((np.count_nonzero(kept) + 1, 1 + len(signals) * (1 + PIECE_TERMS)))
    rows[:, 0] = np.append(elapsed[kept], np.inf)
    for column, signal in zip(range(1, rows.shape[1], 1 + PIECE_TERMS), signals, strict=True):
        if isinstance(signal, Signal):
            which = signal.pieces_at(knots[kept], "right" if first <= last else "left")
            rows[:-1, column] = signal.t[which] - first
            rows[:-1, column + 1 : column + 1 + signal.pieces.shape[1]] = signal.pieces[which]
        else:
            rows[:, column + 1] = signal
    return rows.ravel()


def _band_limited(values: np.ndarray) -> np.ndarray:
    """For each gap, the polynomial on [0, 1] that follows the sum of sincs."""
    nodes = (1 - np.cos(np.linspace(0, np.pi, SINC_DEGREE + 1))) / 2
    distances = nodes[:, None] - np.arange(1 - SINC_REACH, SINC_REACH + 1)
    weights = np.sinc(distances) * np.i0(SINC_WINDOW * np.sqrt(1 - (distances / SINC_REACH) ** 2))
    weights /= weights.sum(axis=1, keepdims=True)
    filters = np.linalg.solve(np.vander(nodes, increasing=True), weights)
    extended = np.concatenate([_continuation(values[::-1])[::-1], values, _continuation(values)])
    pieces = np.column_stack([np.correlate(extended - values.mean(), taps) for taps in filters])
    pieces[:, 0] = values[:-1]
    return pieces


def _continuation(values: np.ndarray) -> np.ndarray:
    """The samples that linear prediction puts after the last. Zeros or a mirror image would ring."""
    recent = values[-LONGEST_MEMORY:]
    order, path = min(SINC_REACH, len(recent) // 3), list(recent - recent.mean())
    windows = sliding_window_view(np.array(path), order + 1)
    both_ways = np.vstack([windows, windows[:, ::-1]])
    weights = np.linalg.lstsq(both_ways[:, :-1], both_ways[:, -1], rcond=1e-10)[0]
    for _ in range(SINC_REACH - 1):
        path.append(weights @ path[-order:])
    return np.array(path[len(recent) :]) + recent.mean()


def _cubics(t: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each gap, the cubic on [0, 1] whose slopes are those of quartics through the nearest samples."""
    count = min(len(t), 5)
    near = np.clip(np.arange(len(t)) - count // 2, 0, len(t) - count)[:, None] + np.arange(count)
    widths = np.ptp(t[near], axis=1)
    powers = ((t[near] - t[:, None]) / widths[:, None])[:, :, None] ** np.arange(count)
    slopes = np.linalg.solve(powers, values[near][:, :, None])[:, 1, 0] / widths
    rises, first, last = np.diff(values), slopes[:-1] * np.diff(t), slopes[1:] * np.diff(t)
    return np.column_stack([values[:-1], first, 3 * rises - 2 * first - last, first + last - 2 * rises])
