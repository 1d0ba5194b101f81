"""What is integrated and how (`Flow`), and the memory of one trajectory under way (`Track`)."""

import math
from typing import Any, NamedTuple

import numpy as np

from symham.integrators.tableaus import SLOPES
from symham.integrators.vectors import LANES
from symham.runtime.addresses import call, holds
from symham.runtime.jit import compiled
from symham.runtime.pointers import at

EPSILON = 2.220446049250313e-16
TINY = 1e-300
NOISE_SHARE = 1e-3  # Of the tolerance, on the largest component.

# The status of a trajectory.
NEW, RUNNING, FINISHED, OUTSIDE_CHART, NOT_FINITE, STEP_VANISHED, NOT_CONVERGED, STALLED = range(8)
SINGULAR_START, IMPULSE = 8, 9

# The scalars at the head of a workspace. Times count from the start, and are positive in either direction.
STATUS = 0
ELAPSED = 1
DEPARTURE = 2  # When `watch` first failed, or NaN.
ATTEMPTS = 3  # Steps tried, rejected ones included.
WRITTEN = 4  # Outputs written.
LAST_STEP = 5
NEXT_STEP = 6
REJECTED = 7  # Whether the last attempt failed.
OBSTRUCTIONS = 8  # Attempts that met the chart's edge or a non-finite field...
OBSTRUCTED_UNTIL = 9  # ...before this time, at which the first of them would have ended.
BEGAN = 10  # The time at which the last step began.
SCALARS = 28  # `course` names the others.


class Flow(NamedTuple):
    """An autonomous equation z' = field(z) and the settings of its integration.

    Functions are given by their `address`, or 0 if absent, and take float64 pointers. The numbers must have
    the types of their defaults, or the integrator is compiled again.

    Attributes:
        field: `field(z, data, out)`.
        dimension: The length of z.
        inside: `inside(z, data) -> bool`. The field is never evaluated where this fails.
        invariants: `invariants(z, data, out)` writes a value and then its gradient, for each function to
            keep constant. Where two conflict, the earlier one wins. After them all it may write, for each,
            the size of the terms that it sums.
        invariant_count: How many those are.
        passengers: The number of last components, such as sensitivities, that error control ignores.
        tolerance: The error allowed in a step, relative to the range that each component has covered.
        magnitude: The size of typical states, if the field's rounding noise is that of such states.
        stages: 0 for the adaptive method, or the stages of a Gauss-Legendre method, which is half its order.
        step: The longest step of a Gauss-Legendre method, or the first step to try (0 chooses it).
        watch: `watch(z, data + watch_offset) -> bool`. The time at which it first fails is recorded.
        watch_offset: Where its numbers start.
        coasting_steps: If not 0, steps in free flight are no longer than the whole time divided by this.
    """

    field: int
    dimension: int
    inside: int = 0
    invariants: int = 0
    invariant_count: int = 0
    passengers: int = 0
    tolerance: float = 1e-10
    magnitude: float = 0.0
    stages: int = 0
    step: float = 0.0
    watch: int = 0
    watch_offset: int = 0
    coasting_steps: int = 0


class Track(NamedTuple):
    """Pointers to the parts of a workspace. A vector, or a row of a table, has `width` entries."""

    width: int
    scalars: Any
    state: Any
    previous: Any  # The state before the last step.
    trial: Any  # The end of the step under way.
    point: Any  # A stage, or any other passing vector.
    zero: Any
    low: Any  # The range that each component had covered before it reached `state`.
    high: Any
    allowed: Any  # The error allowed in each component.
    slopes: Any
    table: Any  # Eight rows for the method's own use.
    targets: Any  # The invariants' first values.
    invariants: Any


def workspace(flow: Flow) -> np.ndarray:
    """Memory for one trajectory at a time."""
    vectors = (16 + SLOPES) * (flow.dimension + LANES)
    return np.zeros(SCALARS + vectors + flow.invariant_count * (flow.dimension + 3))


@compiled
def track_in(work: Any, flow: Flow) -> Track:
    """Lay a track out in a workspace."""
    width = (flow.dimension + LANES - 1) // LANES * LANES
    vectors = at(work, SCALARS)
    targets = at(vectors, (16 + SLOPES) * width)
    return Track(
        width,
        work,
        vectors,
        at(vectors, width),
        at(vectors, 2 * width),
        at(vectors, 3 * width),
        at(vectors, 4 * width),
        at(vectors, 5 * width),
        at(vectors, 6 * width),
        at(vectors, 7 * width),
        at(vectors, 8 * width),
        at(vectors, (8 + SLOPES) * width),
        targets,
        at(targets, flow.invariant_count),
    )


@compiled
def evaluate(flow: Flow, data: Any, z: Any, out: Any) -> int:
    """Write the field at z. Returns RUNNING, or the status that says why there is none."""
    if flow.inside and not holds(flow.inside, (z, data)):
        return OUTSIDE_CHART
    call(flow.field, (z, data, out))
    finite = True
    for i in range(flow.dimension):
        finite &= math.isfinite(out[i] + z[i])
    return RUNNING if finite else NOT_FINITE


@compiled
def allow_errors(flow: Flow, track: Track) -> float:
    """Set the error that each component of the trial may have, and return the error that counts as noise.

    A component is measured against the range that it has covered, which depends on neither its unit nor its
    origin. Until it changes sign it is measured against its own size too, so that a decay is followed.
    """
    largest = 0.0
    for i in range(flow.dimension - flow.passengers):
        low = min(track.low[i], min(track.state[i], track.trial[i]))
        high = max(track.high[i], max(track.state[i], track.trial[i]))
        size = max(abs(track.state[i]), abs(track.trial[i]))
        scale = high - low if low <= 0 <= high else min(high - low, size)
        track.allowed[i] = flow.tolerance * scale + EPSILON * size + TINY
        largest = max(largest, max(high, -low))
    return (NOISE_SHARE * flow.tolerance + 16 * EPSILON) * largest + flow.tolerance * flow.magnitude + TINY


@compiled
def accept(flow: Flow, track: Track, step: float, elapsed: float) -> None:
    """Move on to the trial state."""
    track.scalars[LAST_STEP] = step
    track.scalars[BEGAN] = track.scalars[ELAPSED]
    track.scalars[ELAPSED] = elapsed
    for i in range(flow.dimension):
        track.low[i] = min(track.low[i], track.state[i])
        track.high[i] = max(track.high[i], track.state[i])
        track.previous[i] = track.state[i]
        track.state[i] = track.trial[i]


@compiled
def start_at(flow: Flow, track: Track, start: Any) -> None:
    """Clear a track for a new trajectory."""
    for i in range(SCALARS):
        track.scalars[i] = 0
    for i in range(flow.dimension):
        track.state[i] = track.low[i] = track.high[i] = start[i]
