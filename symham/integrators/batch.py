"""Many trajectories at once, on all cores, in slices of work short enough to interrupt."""

import time
from typing import Any

import numpy as np
from numba import typeof, types

from symham.integrators.flow import (
    ATTEMPTS,
    DEPARTURE,
    ELAPSED,
    NEW,
    RUNNING,
    SCALARS,
    STATUS,
    WRITTEN,
    Flow,
    workspace,
)
from symham.integrators.outcome import Outcome
from symham.integrators.trajectory import advance
from symham.runtime.addresses import address, call
from symham.runtime.jit import entry
from symham.runtime.pointers import POINTER, at
from symham.runtime.threads import parallel_map, thread_count

SLICE_SECONDS = 0.05
SERIAL_SECONDS = 3e-4  # A shorter slice does not pay for waking the threads.
FIRST_BUDGET = 8
REPORTED = WRITTEN + 1  # The leading scalars of a workspace, which are kept for each trajectory.

_ADVANCE_TYPES = (typeof(Flow(0, 0)), POINTER, POINTER, types.intp, POINTER, POINTER, types.intp)


def advance_address() -> int:
    """The address of `advance`. Compiled code that `call`s it there compiles seconds faster than by name."""
    return address(advance, _ADVANCE_TYPES)


def integrate(flow: Flow, data: np.ndarray, starts: np.ndarray, times: np.ndarray) -> Outcome:
    """Integrate from each start. The result does not depend on the number of threads.

    Args:
        flow: The equation and the method.
        data: The numbers that its functions read: (k,), or (n, k) to give each start its own.
        starts: (n, d) states at the first time.
        times: (m,) or (n, m) finite times, each row rising or falling. Repeat the last to pad a short row.
    """
    data, times = _read_only_rows(data), _read_only_rows(times)
    count = len(starts)
    states = np.empty((count, times.shape[1], flow.dimension))
    states[:, 0] = starts
    reports = np.empty((count, REPORTED + flow.dimension))
    _run_in_slices((advance_address(), flow, data, times, states, reports), flow, count)
    first, direction = times[:, 0], np.where(times[:, -1] < times[:, 0], -1.0, 1.0)
    return Outcome(
        states=states,
        status=reports[:, STATUS].astype(int),
        end_times=first + direction * reports[:, ELAPSED],
        end_states=reports[:, REPORTED:],
        departures=first + direction * reports[:, DEPARTURE],
        steps=reports[:, ATTEMPTS].astype(int),
    )


def _read_only_rows(values: np.ndarray) -> np.ndarray:
    """One array type for Numba, whatever the caller has."""
    rows = np.ascontiguousarray(np.atleast_2d(values), dtype=np.float64).view()
    rows.flags.writeable = False
    return rows


def _run_in_slices(arguments: tuple[Any, ...], flow: Flow, count: int) -> None:
    """Share the rows among queues, and advance all queues by a budget that follows the clock."""
    size = -(-count // (4 * thread_count())) or 1
    queues = [(np.array([row, min(row + size, count)]), workspace(flow)) for row in range(0, count, size)]
    budget, seconds = FIRST_BUDGET, 0.0

    def run(queue: tuple[np.ndarray, np.ndarray]) -> bool:
        return _run_queue(*arguments, *queue, budget)

    while queues:
        began = time.perf_counter()
        done = parallel_map(run, queues) if seconds > SERIAL_SECONDS else [run(queue) for queue in queues]
        seconds = time.perf_counter() - began
        queues = [queue for queue, finished in zip(queues, done, strict=True) if not finished]
        budget = max(int(budget * min(SLICE_SECONDS / (seconds + 1e-9), 8)), 1)


@entry
def _run_queue(
    stepper: int,
    flow: Flow,
    data: np.ndarray,
    times: np.ndarray,
    states: np.ndarray,
    reports: np.ndarray,
    rows: np.ndarray,
    work: np.ndarray,
    budget: int,
) -> bool:
    """Advance the trajectories from `rows[0]` up to `rows[1]`, in turn. Returns whether all ended."""
    count, dimension = times.shape[1], flow.dimension
    while rows[0] < rows[1] and budget > 0:
        row = rows[0]
        numbers = at(data, row * data.shape[1] if len(data) > 1 else 0)
        clock = at(times, row * count if len(times) > 1 else 0)
        out = at(states, row * count * dimension)
        spent = work[ATTEMPTS] + work[WRITTEN] if work[STATUS] == RUNNING else 0.0
        call(stepper, (flow, numbers, clock, count, out, at(work, 0), budget))
        if work[STATUS] == RUNNING:
            break
        budget -= int(work[ATTEMPTS] + work[WRITTEN] - spent) + 1
        for i in range(max(int(work[WRITTEN]), 1) * dimension, count * dimension):
            out[i] = np.nan
        for i in range(REPORTED):
            reports[row, i] = work[i]
        for i in range(dimension):
            reports[row, REPORTED + i] = work[SCALARS + i]
        work[STATUS] = NEW
        rows[0] += 1
    return rows[0] == rows[1]
