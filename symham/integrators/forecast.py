"""`simulate` on arrays: its times, its choice of method and its warning. Exported models share it."""

import numbers
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from symham.errors import InputError
from symham.integrators.batch import Choices, Integrator
from symham.integrators.outcome import Outcome
from symham.integrators.tableaus import MOST_GAUSS_STAGES
from symham.integrators.trip import SINGULAR_START
from symham.runtime.jit import entry
from symham.runtime.states import as_numbers, singular_state

METHODS = {"adaptive": 0} | {f"gauss{2 * stages}": stages for stages in range(1, MOST_GAUSS_STAGES + 1)}
TIGHTEST, DEFAULT_TOLERANCE, LOOSEST = 1e-15, 1e-10, 1e-2
_NUMBERS = (float, numbers.Real)  # The first is far quicker to test.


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
    if (i := first_out_of_order(times)) < 0:
        return times
    if len(bad := np.flatnonzero(~np.isfinite(times))):
        raise InputError(f"`t` must be finite, but t[{bad[0]}] is {times[bad[0]]}.")
    raise InputError(
        f"`t` must rise or fall throughout, but t[{i - 1}] is {times[i - 1]} and t[{i}] is {times[i]}."
    )


@entry
def first_out_of_order(times: np.ndarray) -> int:
    """Or -1. NumPy would take longer over this than a short simulation does."""
    direction = -1.0 if times[-1] < times[0] else 1.0
    for i in range(len(times)):
        if not 0 <= direction * (times[i] - times[i - (i > 0)]) < np.inf:
            return i
    return -1


def method_choices(
    method: Any, step: Any, tolerance: Any, conserve: Any, floor: float
) -> tuple[Choices, bool]:
    """A user's settings, and whether to project. No tolerance is less than the model's rounding `floor`."""
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"`method` must be one of {', '.join(map(repr, METHODS))}, but got {method!r}.")
    stages = METHODS[method]
    if step is not None and not stages:
        raise InputError("The adaptive method chooses its own `step`. Give `tolerance`, or method='gauss6'.")
    if step is not None and not (isinstance(step, _NUMBERS) and float(step) > 0):
        raise InputError(f"`step` must be a positive number, but got {step!r}.")
    if tolerance is not None and stages:
        raise InputError(f"The method {method!r} has fixed steps and no `tolerance`. Give `step`.")
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    if not (isinstance(tolerance, _NUMBERS) and TIGHTEST <= float(tolerance) <= LOOSEST):
        raise InputError(f"`tolerance` must be a number from {TIGHTEST} to {LOOSEST}, but got {tolerance!r}.")
    if not (conserve is None or isinstance(conserve, int | np.bool_)):
        raise InputError(
            f"`conserve` must be True, False, None or a list of integrals, but got {conserve!r}."
        )
    choices: Choices = (("tolerance", max(float(tolerance), floor)),)
    if stages:
        choices += (("stages", stages), ("step", float(step or np.inf)))
    conserving = not stages if conserve is None else bool(conserve)
    return choices if conserving else (*choices, ("invariant_count", 0)), conserving


def points_from(
    integrator: Integrator, starts: np.ndarray, times: np.ndarray, values: Sequence[Any]
) -> np.ndarray:
    """The points at the first time, given the values of the drives that are numbers."""
    settings, d = integrator.settings, starts.shape[1]
    if settings["dimension"] == d:
        return starts
    points = np.zeros((len(starts), settings["dimension"]))
    points[:, :d], place = starts, settings["shown"]
    if settings["shown"] > d:
        points[:, d : d * (d + 1)] = np.eye(d).ravel()
    if clock := settings["clock"]:
        points[:, clock + 1], place = times[0], clock + 2
    for k, value in enumerate(values):
        points[:, place + k] = value
    return points


def checked_outcome(outcome: Outcome, starts: np.ndarray, single: bool, stacklevel: int) -> np.ndarray:
    """(n, m, d) states, or (m, d) if `single`. A warning blames the frame `stacklevel` above this one."""
    if not outcome.is_eventful:
        return outcome.states[0] if single else outcome.states
    if len(refused := np.flatnonzero(outcome.status == SINGULAR_START)):
        raise singular_state(starts, refused[0])
    times = outcome.times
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
