"""What became of a batch of trajectories."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from symham.errors import NumericalError
from symham.integrators.trip import (
    CHATTERS,
    FINISHED,
    IDLES,
    NOT_CONVERGED,
    NOT_FINITE,
    OUTSIDE_CHART,
    SINGULAR_START,
    STALLED,
    STEP_VANISHED,
)

STATUS, ELAPSED, DEPARTURE, ATTEMPTS, REPORTED = range(
    5
)  # What is kept of each trajectory, before its state.
REASONS = {
    SINGULAR_START: "the vector field is not finite there, or that is outside the chart",
    OUTSIDE_CHART: "it reached the edge of the chart",
    NOT_FINITE: "the vector field is not finite there",
    STEP_VANISHED: "no step converged, however short, so the solution blows up or meets a singularity",
    NOT_CONVERGED: "the implicit step did not converge, so take a shorter `step`",
    STALLED: "its steps are too short for the time asked, as when it blows up or swings ever faster",
    IDLES: "it is caught where the field is rough or has no one value. Dry friction belongs in `forces`",
    CHATTERS: "it switches too often for the time asked, and does not come to rest on its switches",
}


class IntegrationError(NumericalError):
    """A trajectory stopped early.

    Attributes:
        time: When it stopped.
        states: What the call would have returned, with NaN at the times that were not reached.
    """

    def __init__(self, message: str, time: float = np.nan, states: Any = None) -> None:
        super().__init__(message)
        self.time, self.states = time, states


class Outcome(NamedTuple):
    """What became of n trajectories.

    Attributes:
        states: (n, m, d), with NaN at the times that a trajectory did not reach.
        reports: For each, what `REPORTED` counts, and then its last state.
        times: (m,).
        is_eventful: Whether any stopped early, or left the region that is watched.
        found: Blocks of rows, each with a trajectory's number, the time of a crossing and the state there.
    """

    states: np.ndarray
    reports: np.ndarray
    times: np.ndarray
    is_eventful: bool
    found: list[np.ndarray]

    @property
    def status(self) -> np.ndarray:
        """(n,) FINISHED, or a key of `REASONS`."""
        return self.reports[:, STATUS].astype(int)

    @property
    def steps(self) -> np.ndarray:
        """(n,) the steps tried."""
        return self.reports[:, ATTEMPTS].astype(int)

    @property
    def end_times(self) -> np.ndarray:
        return self._times(ELAPSED)

    @property
    def departures(self) -> np.ndarray:
        """(n,) the time at which `watch` first failed, or NaN."""
        return self._times(DEPARTURE)

    def _times(self, column: int) -> np.ndarray:
        return self.times[0] + (-1.0 if self.times[-1] < self.times[0] else 1.0) * self.reports[:, column]

    def crossings(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each trajectory, the times of its crossings and the states there."""
        rows = np.concatenate(self.found)
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        ends = np.searchsorted(rows[:, 0], np.arange(len(self.states) + 1))
        return [(rows[a:b, 1].copy(), rows[a:b, 2:].copy()) for a, b in pairwise(ends)]

    @property
    def finished(self) -> np.ndarray:
        """(n,) whether each trajectory reached its last time."""
        return self.status == FINISHED

    def checked(self, single: bool = False) -> np.ndarray:
        """The states, (m, d) if `single`, or an `IntegrationError` about the first that stopped early."""
        states = self.states[0] if single else self.states
        stopped = np.flatnonzero(~self.finished)
        if not len(stopped):
            return states
        row, count = stopped[0], len(self.states)
        subject = "The trajectory" if count == 1 else f"The trajectory from start {row}"
        state = np.array2string(self.reports[row, REPORTED:], precision=6, threshold=12, separator=", ")
        others = f" In all, {len(stopped)} of {count} stopped early." if len(stopped) > 1 else ""
        time, reason = float(self.end_times[row]), REASONS[self.status[row]]
        message = f"{subject} stopped at t = {time:.10g}, in the state {state}: {reason}.{others}"
        raise IntegrationError(message, time, states)
