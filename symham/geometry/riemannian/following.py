"""Geodesics from a point and a velocity, as accurately as the metric's own rounding allows."""

import numpy as np

from symham.geometry.riemannian.space import Space
from symham.integrators.trip import FINISHED, RUNNING, trip_at
from symham.runtime.addresses import call
from symham.runtime.jit import entry
from symham.runtime.pointers import at

# A metric that has lost digits makes the steps of a tight tolerance vanish. The next one is then tried.
TOLERANCES = (1e-13, 1e-11, 1e-9, 1e-7)
BASE_STEPS, STEPS_PER_LENGTH, MOST_STEPS = 200, 100, 500_000


@entry
def follow_rows(
    space: Space,
    origins: np.ndarray,
    speeds: np.ndarray,
    times: np.ndarray,
    states: np.ndarray,
    reached: np.ndarray,
    work: np.ndarray,
) -> None:
    """Fill the (n, k, width) `states` at k rising times, from the first ones.

    `reached` (n,) is the last time, or the earlier one at which the geodesic stopped. The last state is then
    where it stopped.
    """
    count, width, trip = len(times), space.width, trip_at(at(work, 0))
    for row in range(len(origins)):
        length = speeds[row] * times[-1]
        budget = np.int64(count + min(BASE_STEPS + STEPS_PER_LENGTH * length, MOST_STEPS))
        origin, out = at(origins, row * space.m), at(states, row * count * width)
        for tolerance in TOLERANCES:
            trip.tolerance, trip.step = tolerance, times[-1] / (1 + 10 * length)
            call(space.advance, (trip, origin, at(times, 0), count, out, budget))
            if trip.status != RUNNING:
                break
            budget += budget // 2
        reached[row] = times[-1] if trip.status == FINISHED else trip.elapsed
        for i in range(width):
            states[row, -1, i] = trip.state[i]
