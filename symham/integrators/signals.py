"""Sampled inputs, and how they run between their samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from symham.errors import InputError
from symham.runtime.states import as_numbers

HOLDS = ("step", "linear", "smooth")

# A windowed sinc over this many samples on each side is right to 2e-7, up to 0.85 of the Nyquist frequency.
SINC_REACH, SINC_WINDOW, SINC_DEGREE = 32, 14.0, 9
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
        return next(iter(np.flatnonzero(~np.isfinite(self.values))), None)

    def __repr__(self) -> str:
        return f"Signal({len(self.t):,} samples from t = {self.t[0]:g} to {self.t[-1]:g}, hold={self.hold!r})"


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
