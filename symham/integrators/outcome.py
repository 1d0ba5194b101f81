"""What became of a batch of trajectories."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symham.errors import NumericalError
from symham.integrators.flow import (
    FINISHED,
    NOT_CONVERGED,
    NOT_FINITE,
    OUTSIDE_CHART,
    STALLED,
    STEP_VANISHED,
)

REASONS = {
    OUTSIDE_CHART: "it reached the edge of the chart",
    NOT_FINITE: "the vector field is not finite there",
    STEP_VANISHED: "no step converged, however short, so the solution blows up or meets a singularity",
    NOT_CONVERGED: "the implicit step did not converge, so take a shorter `step`",
    STALLED: "its steps are too short for the time asked, as when a field is stiff, jumps or blows up",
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


@dataclass(frozen=True)
class Outcome:
    """What became of n trajectories.

    Attributes:
        states: (n, m, d), with NaN at the times that a trajectory did not reach.
        status: (n,) FINISHED, or a key of `REASONS`.
        end_times: (n,) where each ended.
        end_states: (n, d) likewise.
        departures: (n,) the time at which `flow.watch` first failed, or NaN.
        steps: (n,) the steps tried.
    """

    states: np.ndarray
    status: np.ndarray
    end_times: np.ndarray
    end_states: np.ndarray
    departures: np.ndarray
    steps: np.ndarray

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
        state = np.array2string(self.end_states[row], precision=6, threshold=12, separator=", ")
        others = f" In all, {len(stopped)} of {count} stopped early." if len(stopped) > 1 else ""
        time, reason = float(self.end_times[row]), REASONS[self.status[row]]
        message = f"{subject} stopped at t = {time:.10g}, in the state {state}: {reason}.{others}"
        raise IntegrationError(message, time, states)
