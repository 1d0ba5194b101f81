"""What a jump of the energy does: the limit of a ramp that grows ever steeper.

Such a ramp moves the state along the guard's own Hamiltonian field, in no time. The state passes if that can
pay for the jump, and otherwise goes on along that field until its energy is as before, and so bounces.
Where that field crosses the guard, as in a gradient flow, a rise is a wall and a fall is free.
"""

import math
from typing import Any

from symham.integrators.flow import put_mode
from symham.integrators.trip import EPSILON, Trip
from symham.integrators.vectors import add_multiple, copy
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at, scratch

MOST_ITERATIONS = 200
THIRDS = 50  # Cuts of a bracket by a third, after which the least gain in it is known to rounding.
ACROSS = 1e-9  # Of its terms: a smaller rate of a guard along its own field is rounding.
NUDGE = 1e-5  # Of each coordinate's size, for a central difference.


@compiled
def _scale(trip: Trip, i: int) -> float:
    return trip.high[i] - trip.low[i] + abs(trip.state[i])


@compiled
def measure_gap(trip: Trip, j: int, far: float) -> None:
    """Set `gap` to what the energy gains if guard j takes the mode `far`, or to 0 if it does not jump."""
    point, kick, energies = trip.point, trip.change, scratch(8)
    copy(point, trip.state, trip.dimension)
    copy(trip.far, point, trip.dimension)
    put_mode(trip, trip.far, j, far)
    kick[0], moves = j, False
    call(trip.kick, (point, trip.data, kick))
    for k in range(4):  # On both sides, here and close by: a kink's difference would not be the same there.
        for i in range(trip.coordinates if k == 2 else 0):
            point[i] = trip.far[i] = point[i] + 1e-9 * _scale(trip, i) * math.sqrt(i + 2.0)
            moves |= kick[i] != 0
        call(trip.energy, (trip.far if k % 2 else point, trip.data, at(energies, 2 * k)))
    gap, noise = energies[2] - energies[0], 64 * EPSILON * (energies[1] + energies[3])
    trip.gap = gap if moves and abs(gap) > noise + abs(energies[6] - energies[4] - gap) else 0.0


@compiled
def _gain(trip: Trip, z: Any, kick: Any, amount: float, base: float) -> float:
    """The energy after so much of a kick, in the frame of the guard, less `base`."""
    out = scratch(2)
    copy(trip.point, z, trip.dimension)
    add_multiple(trip.point, amount, kick, trip.coordinates)
    call(trip.energy, (trip.point, trip.data, out))
    return out[0] - amount * kick[trip.coordinates] - base


@compiled
def _bisect(trip: Trip, kick: Any, base: float, below: float, above: float) -> None:
    """Move the state by the amount between these at which the gain is zero."""
    for _ in range(MOST_ITERATIONS):
        middle = (below + above) / 2
        if middle in (below, above):
            break
        below, above = (middle, above) if _gain(trip, trip.state, kick, middle, base) < 0 else (below, middle)
    trip.amount = middle
    add_multiple(trip.state, middle, kick, trip.coordinates)


@compiled
def bounces(trip: Trip, j: int, gap: float) -> bool:
    """Give the state its impulse at guard j, where the energy jumps. Returns whether it turns back."""
    z, kick, energy = trip.state, trip.slopes, scratch(2)  # The guard's field, and then its own rate in time.
    call(trip.energy, (z, trip.data, energy))
    kick[0], base, noise = j, energy[0], 64 * EPSILON * energy[1]
    call(trip.kick, (z, trip.data, kick))
    trip.take_rates(z, kick, 0.0, 0)
    if abs(trip.speeds[j]) > ACROSS * trip.speeds[2 * trip.guard_count + j]:
        return gap > 0

    # At first the gain falls at the guard's rate, which is too small to see only if the state hardly moves.
    rate = max(abs(trip.slope), EPSILON * trip.slack[j], 1e-150) / trip.last_step
    amount = (min(abs(gap), energy[1]) + 64 * EPSILON * abs(gap) * (gap < 0 or not noise)) / rate / 2**20
    last, amount, lowest = 0.0, -math.copysign(amount, gap * trip.side * trip.direction), 0.0
    for _ in range(MOST_ITERATIONS):
        gain = _gain(trip, z, kick, amount, base)
        if gap < 0 and gain >= -gap:
            _bisect(trip, kick, base - gap, last, amount)
            return False
        if gap > 0 and not -gap < gain <= lowest + noise:
            break
        last, amount, lowest = amount, 2 * amount, min(gain, lowest)
    low, high = 0.0, amount
    for cuts in range(MOST_ITERATIONS):
        first, second = low + (high - low) / 3, high - (high - low) / 3
        is_first = _gain(trip, z, kick, first, base) < _gain(trip, z, kick, second, base)
        low, high = (low, second) if is_first else (first, high)
        if cuts > THIRDS and abs(high - low) < 1e-8 * abs(low):
            break
    lowest = _gain(trip, z, kick, low, base)
    if lowest <= -gap:
        _bisect(trip, kick, base - gap, low, 0.0)
        return False
    if gap > 0 > lowest:
        _bisect(trip, kick, base, low, 4 * amount)
    return gap > 0


@compiled
def rebound(trip: Trip, tangent: Any, delay: float) -> None:
    """Add to a change along the guard, which is met after a `delay`, what that does to the last impulse."""
    d, j, z, kick, energy = trip.coordinates, trip.guard, trip.trial, trip.slopes, scratch(2)
    mode, size, largest = int(trip.kinds[3 * j + 1]), 0.0, 0.0
    for i in range(d):
        largest = max(largest, _scale(trip, i))
    for i in range(d):
        size = max(size, abs(tangent[i]) / max(_scale(trip, i), 1e-3 * largest * (not _scale(trip, i))))
    change = at(kick, trip.width)
    copy(change, tangent, d)
    for turn in range(2 if size else 0):
        h = (1 - 2 * turn) * NUDGE / size
        copy(z, trip.previous, trip.dimension)
        add_multiple(z, h, change, d)
        z[trip.clock] += h * delay * (trip.clock > 0)
        kick[0] = j
        call(trip.kick, (z, trip.data, kick))
        call(trip.energy, (z, trip.data, energy))
        put_mode(trip, z, j, trip.state[mode])
        amount, step = trip.amount, NUDGE * trip.amount
        for _ in range(3):
            gain = _gain(trip, z, kick, amount, energy[0])
            amount -= gain * step / (_gain(trip, z, kick, amount + step, energy[0]) - gain)
        add_multiple(tangent, amount / (2 * h), kick, d)
