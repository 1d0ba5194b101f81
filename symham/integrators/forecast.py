"""`simulate` on arrays: its times, its choice of method and its warning. Exported models share it."""

import numbers
import warnings
from typing import Any

import numpy as np

from symham.errors import InputError
from symham.integrators.batch import integrate
from symham.integrators.flow import Flow
from symham.integrators.tableaus import MOST_GAUSS_STAGES
from symham.runtime.states import as_numbers, singular_state

METHODS = {"adaptive": 0} | {f"gauss{2 * stages}": stages for stages in range(1, MOST_GAUSS_STAGES + 1)}
TIGHTEST, DEFAULT_TOLERANCE, LOOSEST = 1e-15, 1e-10, 1e-2


class ExtrapolationWarning(UserWarning):
    """A forecast left the region that the model's data supports.

    Attributes:
        time: When that first happened.
        times: (n,) when it happened to each start, or NaN where it did not.
    """

    def __init__(self, message: str, time: float = np.nan, times: Any = None) -> None:
        super().__init__(message)
        self.time, self.times = time, times


def as_times(t: Any) -> np.ndarray:
    """The times of a simulation as a float64 vector, or an error that names the first bad one."""
    times = as_numbers(t, "`t`")
    if times.ndim != 1 or not len(times):
        raise InputError(
            f"`t` must be a sequence of times that begins with the time of the start, such as [0, 10], "
            f"but has shape {times.shape}."
        )
    if len(bad := np.flatnonzero(~np.isfinite(times))):
        raise InputError(f"`t` must be finite, but t[{bad[0]}] is {times[bad[0]]}.")
    moves = np.diff(times)
    if len(bad := np.flatnonzero(moves > 0 if times[-1] < times[0] else moves < 0)):
        i = bad[0]
        raise InputError(
            f"`t` must rise or fall throughout, but t[{i}] is {times[i]} and t[{i + 1}] is {times[i + 1]}."
        )
    return times


def with_method(flow: Flow, method: Any, step: Any, tolerance: Any, conserve: Any) -> Flow:
    """A model's flow with a user's settings. The model's own `flow.tolerance` is its rounding floor."""
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"`method` must be one of {', '.join(map(repr, METHODS))}, but got {method!r}.")
    stages = METHODS[method]
    if step is not None and not stages:
        raise InputError("The adaptive method chooses its own `step`. Give `tolerance`, or method='gauss6'.")
    if step is not None and not (isinstance(step, numbers.Real) and float(step) > 0):
        raise InputError(f"`step` must be a positive number, but got {step!r}.")
    if tolerance is not None and stages:
        raise InputError(f"The method {method!r} has fixed steps and no `tolerance`. Give `step`.")
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    if not (isinstance(tolerance, numbers.Real) and TIGHTEST <= float(tolerance) <= LOOSEST):
        raise InputError(f"`tolerance` must be a number from {TIGHTEST} to {LOOSEST}, but got {tolerance!r}.")
    if conserve not in (None, True, False):
        raise InputError(f"`conserve` must be True, False or None, but got {conserve!r}.")
    return flow._replace(
        invariant_count=flow.invariant_count if conserve or (conserve is None and not stages) else 0,
        tolerance=max(float(tolerance), flow.tolerance),
        stages=stages,
        step=float(step or np.inf) if stages else 0.0,
    )


def forecast(
    flow: Flow, data: np.ndarray, starts: np.ndarray, times: np.ndarray, single: bool, stacklevel: int
) -> np.ndarray:
    """(n, m, d) states, or (m, d) if `single`. A warning blames the frame `stacklevel` above this one."""
    outcome = integrate(flow, data, starts, times)
    if len(refused := np.flatnonzero(~outcome.finished & (outcome.steps == 0))):
        raise singular_state(starts, refused[0])
    departures = outcome.departures
    if departed := np.count_nonzero(~np.isnan(departures)):
        row = np.nanargmin(np.abs(departures - times[0]))
        time = float(departures[row])
        subject = "The forecast" if single else f"The forecast from start {row}"
        verb = "starts outside" if time == times[0] else "leaves"
        others = f" In all, {departed} of {len(starts)} forecasts leave it." if departed > 1 else ""
        message = (
            f"{subject} {verb} the region that the data supports at t = {time:.6g}, "
            f"and is an extrapolation from then on.{others}"
        )
        warnings.warn(ExtrapolationWarning(message, time, departures), stacklevel=stacklevel + 1)
    return outcome.checked(single)
