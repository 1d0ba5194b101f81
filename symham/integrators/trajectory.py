"""One plain trajectory, for compiled callers. All vectors are float64 pointers."""

from typing import Any

import numpy as np
from numba import types

from symham.integrators.adaptive import explicit_step, interpolate
from symham.integrators.trip import FINISHED, PROGRESS, RUNNING, TRIP, Trip, count_in, plan_of, words_of
from symham.integrators.vectors import copy, fill
from symham.runtime.addresses import address
from symham.runtime.jit import compiled
from symham.runtime.pointers import POINTER, at


def workspace(field: int, dimension: int) -> np.ndarray:
    """The memory of a trip for `field(z, data, out)`, which is given by its address."""
    sizes = dict.fromkeys(("dimension", "coordinates", "moving"), dimension)
    plan = plan_of({"field": field, "explicit_step": address(explicit_step, (TRIP,)), **sizes})
    return np.pad(plan, (0, count_in(plan, "size") - len(plan)))


def advance_address() -> int:
    """The address of `advance`. Compiled code that `call`s it there compiles seconds faster than by name."""
    return address(advance, (TRIP, POINTER, POINTER, types.intp, POINTER, types.intp))


@compiled
def advance(trip: Trip, data: Any, times: Any, count: int, states: Any, budget: int) -> None:
    """Follow a trajectory for at most `budget` steps and outputs. `trip.status` then tells how it stands.

    Args:
        trip: That of a `workspace`, with its `tolerance` and its first `step` set.
        data: The numbers that its field reads.
        times: `count` times, rising or falling. Repeats are allowed.
        count: At least 1.
        states: `count` rows. The first holds the start, and the others are written.
        budget: The most steps and outputs.
    """
    n = trip.dimension
    fill(words_of(trip), 0.0, PROGRESS)
    trip.status, trip.data, trip.times = RUNNING, data, times
    trip.span = trip.limit = abs(times[count - 1] - times[0])
    trip.direction = 1.0 if times[count - 1] >= times[0] else -1.0
    copy(trip.state, states, n)
    copy(trip.low, states, n)
    copy(trip.high, states, n)
    while trip.status == RUNNING and budget > 0:
        budget -= 1
        wanted = abs(times[trip.written] - times[0])
        if wanted > trip.elapsed:
            trip.explicit_step()
            trip.attempts += 1
            continue
        if wanted < trip.elapsed:
            interpolate(trip, (wanted - trip.began) / trip.last_step)
        copy(at(states, trip.written * n), trip.point if wanted < trip.elapsed else trip.state, n)
        trip.written += 1
        trip.status = FINISHED if trip.written == count else RUNNING
