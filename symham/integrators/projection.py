"""Projection onto the level set of the invariants."""

import math
from typing import Any

from symham.integrators.trip import EPSILON, Trip
from symham.integrators.vectors import add_multiple
from symham.runtime.addresses import call
from symham.runtime.jit import compiled
from symham.runtime.pointers import at
from symham.runtime.small import dot

DEPENDENT = 1e-14  # A gradient that keeps less of its squared length than this lies in the others' span.
LAST_CORRECTION = 1e-8  # Newton's method leaves the square of this, which is rounding.
MOST_CURVATURE = 1e3  # A correction of more than this times the square of the last one chases noise.
MOST_ITERATIONS = 8
REACH = 1e3  # How many allowed errors a projection may move a state.


@compiled
def project(trip: Trip, z: Any, reach: float) -> None:
    """Move z to where the invariants have their first values, by the shortest way in allowed errors.

    Gradients are orthogonalised in order. One that is dependent, or that asks for a move of more than `reach`
    allowed errors, is passed over: next to an equilibrium its residual is rounding, and no drift.
    """
    count, stride = trip.coordinates, trip.coordinates + 1
    for _ in range(MOST_ITERATIONS):
        call(trip.invariants, (z, trip.data, trip.gradients))
        longest = 0.0
        for k in range(trip.invariant_count):
            row = at(trip.gradients, k * stride)  # The residual, then the gradient.
            gradient = at(row, 1)
            row[0] -= trip.targets[k]
            terms = trip.gradients[trip.invariant_count * stride + k]
            for i in range(count):
                terms += abs(gradient[i] * z[i])
                gradient[i] *= trip.allowed[i]
            if abs(row[0]) <= EPSILON * terms:  # To mend rounding would cost digits.
                row[0] = 0.0
            whole = dot(gradient, gradient, count)
            for j in range(k):
                earlier = at(trip.gradients, j * stride)
                add_multiple(row, -dot(gradient, at(earlier, 1), count), earlier, count + 1)
            left = dot(gradient, gradient, count)
            scale, independent = 1 / math.sqrt(left), left > DEPENDENT * whole
            row[0] = row[0] * scale if independent and abs(row[0]) * scale <= reach else 0.0
            for i in range(count):
                gradient[i] = gradient[i] * scale if independent else 0.0
                z[i] -= row[0] * gradient[i] * trip.allowed[i]
            longest = max(longest, abs(row[0]))
        if longest * trip.tolerance < LAST_CORRECTION:
            return
        reach = min(reach, MOST_CURVATURE * longest**2 * trip.tolerance)
