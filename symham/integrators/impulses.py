"""What a jump of the energy does: the limit of a ramp that grows ever steeper.

Such a ramp moves the state along the guard's own Hamiltonian field, in no time. The state passes if that can
pay for the jump, and otherwise goes on along that field until its energy is as before, and so bounces.
"""

import math
from typing import Any

from symham.integrators.course import Trip, mode_across
from symham.integrators.flow import EPSILON
from symham.integrators.vectors import keep_small
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at, scratch

MOST_ITERATIONS = 200


@compiled
def _gain(trip: Trip, kick: Any, amount: float, base: float) -> float:
    """The energy after so much of a kick, in the frame of the guard, less `base`. It writes `track.point`."""
    keep_small()
    d, track, out = trip.course.coordinates, trip.track, scratch(2)
    for i in range(trip.flow.dimension):
        track.point[i] = track.state[i] + (amount * kick[i] if i < d else 0.0)
    call(trip.course.energy, (track.point, trip.data, out))
    return out[0] - amount * kick[d] - base


@compiled
def _bisect(trip: Trip, kick: Any, base: float, below: float, above: float) -> None:
    """Move the state by the amount between these at which the gain is zero."""
    keep_small()
    for _ in range(MOST_ITERATIONS):
        middle = (below + above) / 2
        below, above = (middle, above) if _gain(trip, kick, middle, base) < 0 else (below, middle)
    for i in range(trip.course.coordinates):
        trip.track.state[i] = trip.track.point[i]


@compiled
def bounces(trip: Trip, j: int, rate: float) -> bool:
    """Give the state its impulse at guard j, which changes at this `rate`. Returns whether it turns back."""
    keep_small()
    course, z, energies = trip.course, trip.track.state, scratch(4)
    mode = int(trip.guards[3 * j + 1])
    call(course.energy, (z, trip.data, energies))
    own, z[mode] = z[mode], mode_across(trip.guards, j, z)
    call(course.energy, (z, trip.data, at(energies, 2)))
    z[mode], base, jump = own, energies[0], energies[2] - energies[0]
    noise = 64 * EPSILON * (energies[1] + energies[3])
    kick = trip.track.slopes  # The guard's field, and then its own rate in time.
    kick[0] = j
    call(course.kick, (z, trip.data, kick))
    moves = False
    for i in range(course.coordinates):
        moves |= kick[i] != 0
    if not (moves and rate and abs(jump) > noise):
        return False

    # At first the gain falls at the guard's rate.
    last, amount, lowest = 0.0, math.copysign(min(abs(jump), energies[1]) + noise, jump) / rate / 2**20, 0.0
    for _ in range(MOST_ITERATIONS):
        gain = _gain(trip, kick, amount, base)
        if jump < 0 and gain >= -jump:
            _bisect(trip, kick, base - jump, last, amount)
            return False
        if jump > 0 and gain > lowest + 64 * EPSILON * energies[1]:
            break
        last, amount, lowest = amount, 2 * amount, min(gain, lowest)
        if jump > 0 and gain <= -jump:
            break
    low, high = 0.0, amount
    for _ in range(MOST_ITERATIONS):
        first, second = low + (high - low) / 3, high - (high - low) / 3
        is_first = _gain(trip, kick, first, base) < _gain(trip, kick, second, base)
        low, high = (low, second) if is_first else (first, high)
    if _gain(trip, kick, low, base) <= -jump:
        _bisect(trip, kick, base - jump, low, 0.0)
        return False
    if not _gain(trip, kick, 4 * amount, base) > 0:  # As for an energy that is linear in the momenta.
        return False
    _bisect(trip, kick, base, low, 4 * amount)
    return True
