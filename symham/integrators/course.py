"""All that may happen along a flow (`Course`), and all that one trajectory on it works with (`Trip`).

A point holds the coordinates, perhaps their tangents, perhaps a clock, and then numbers that are held
during a step: the pieces of signals, and the modes, which say on which side of each switch the field is.
"""

from typing import Any, NamedTuple

from numba import typeof, types

from symham.integrators.flow import Flow, Track
from symham.runtime.jit import inlined
from symham.runtime.pointers import POINTER

# The scalars of a workspace, after those that `flow` names.
ROW = 11  # The trajectory's number.
METHOD = 12
KNOT = 13  # The next row of the schedule.
LIMIT = 14  # Its time, or the last time of all: no step goes further.
PROJECTED = 15  # Outputs that are projected.
SLIDING = 16  # The number of switches along which the state slides.
CUT = 17  # The fraction of the last step that stands...
GUARD = 18  # ...because this guard ends it, or -1...
SLOPE = 19  # ...at this rate...
SIDE = 20  # ...as it leaves this side.
DETOUR = 21  # The attempt after which Taylor steps are tried again.
NEXT_CHECK = 22  # The attempt at which progress is next judged...
LAST_CHECK = 23  # ...and the time at which it was last.
STALL_CHECK = 24  # The same for stalls, which are judged less often.
PACE = 25  # The explicit method's mean step, when it last gave way to the implicit one.
PATIENCE = 26  # The attempt before which it does not give way again.

TAYLOR, EXPLICIT, IMPLICIT = range(3)

# A guard is a function of the point. A step ends where one leaves its side.
SWITCH = 0  # The field changes with its sign, which is the mode.
POINT = 1  # The field differs only where it is zero.
EVENT = 2  # The user's.
DOWN, UP = 3, 4  # A pair, which keeps a floor's argument above the mode, and below the mode plus 1.
EDGE = 5  # It is positive in the chart.
GATE = 6  # An exponent, which must approach zero in short steps, so that they see what it lets through.
FLAT, GATE_STEP = 50.0, 8.0  # Where a gate starts to matter, and how far it may then move in a step.

# The rows of the memory for Taylor steps. Each has an entry for every lane.
ACTIVE = 0
VERDICT = 1
NOW = 2  # The elapsed time...
BEFORE = 3  # ...and that before the last step.
UNIT = 4  # Of time, in the next series. It keeps coefficients in range.
REACHED = 5  # The last step, in the unit of its own series.
LONGEST = 6  # A bound on the next step.
LATEST = 7  # `LIMIT`.
WANTED = 8  # The next time at which the lane needs attention.
SENSE = 9  # The direction of time.
SHORTEST = 10  # Guards ask for no shorter step.
TOLERANCE = 11
ROOM = 12  # How many allowed errors a projection may still move the state.
STEPS = 13  # How many steps to take at most, and then how many were left.
POINT_ROWS = 14  # The point, then the lows, the highs, the largest defects, the targets, and the series.

# The bits of a verdict.
DUE, GUARDED, INACCURATE, UNDEFINED, VANISHED = 1, 2, 4, 8, 16


class Course(NamedTuple):
    """What a `Flow` leaves out. Functions are addresses, or 0 while they are absent or not yet compiled.

    Even those that every course shares are, since Numba compiles a function again for each caller by name.

    Attributes:
        coordinates: The number of coordinates.
        shown: The number of a point's first entries that are written at each time.
        clock: The position of the time since the start, or 0.
        scheduled: The position of the entries that the schedule sets.
        schedule_width: How many those are. Each of its rows has an elapsed time before them.
        guard_count: The number of guards.
        stops: Whether a trajectory ends at its event.
        event_sense: The sign of the rate at which the event counts, or 0 for both.
        stiffens: Whether the equation may be stiff.
        lanes: The trajectories that a Taylor step takes at once.
        wide: Those that a projection takes.
        order: The order of Taylor steps, or 0 if there are none.
        series: The row at which their coefficients start.
        lane_rows: The rows of their memory.
        slot: The size of one trajectory's workspace.
        stride: `stride(lanes, data)` takes Taylor steps.
        settle: `settle(lanes, data)` takes one iteration of their projection.
        project: `project(flow, data, track, z, reach)`, for the other methods.
        alone: `alone(trip, stepper)` takes a step of one of those.
        conclude: `conclude(trip, searched)`.
        check: `check(trip)` judges the progress.
        explicit: `explicit(trip)` tries a step of the Runge-Kutta method.
        implicit: Likewise for Radau's.
        carried: `carried(z, data, vectors, out)` writes the field's derivative along each of d vectors.
        guards: `guards(z, data, out)` writes the guards, and then the size of the terms in each.
        shares: `shares(z, data, out)` writes the weight of the far side of each guard that is slid along.
        rates: `rates(z, data, v, out)` writes the rate of each guard, along the coordinates' and clock's v.
        energy: `energy(z, data, out)` writes h and the size of its terms, if it may jump.
        kick: `kick(z, data, out)` then writes, for the guard `out[0]`, its Hamiltonian field and its rate.
        bounces: `bounces(trip, guard, rate)`, likewise.
        search: `search(trip)` finds the guard that ends the last step.
        cross: `cross(trip)` passes it.
        align: `align(trip)` sets the modes by the point.
        renew: `renew(trip)` is called after each step.
    """

    coordinates: int
    shown: int
    clock: int = 0
    scheduled: int = 0
    schedule_width: int = 0
    guard_count: int = 0
    stops: int = 0
    event_sense: int = 0
    stiffens: int = 0
    lanes: int = 1
    wide: int = 1
    order: int = 0
    series: int = POINT_ROWS
    lane_rows: int = POINT_ROWS
    slot: int = 0
    stride: int = 0
    settle: int = 0
    project: int = 0
    alone: int = 0
    conclude: int = 0
    check: int = 0
    explicit: int = 0
    implicit: int = 0
    carried: int = 0
    guards: int = 0
    shares: int = 0
    rates: int = 0
    energy: int = 0
    kick: int = 0
    bounces: int = 0
    search: int = 0
    cross: int = 0
    align: int = 0
    renew: int = 0


class Trip(NamedTuple):
    """One trajectory under way. All vectors are float64 pointers."""

    flow: Flow
    course: Course
    track: Track
    length: int  # Of the times.
    direction: float
    span: float
    data: Any
    times: Any
    out: Any
    lane: Any  # Its entry in the first row of the memory for Taylor steps.
    slack: Any  # For each guard, how near to zero the state counts as on it. Positive just after a crossing.
    guards: Any  # For each guard its kind, the position of its mode, and that of its flag for sliding.
    schedule: Any
    staging: Any  # Lanes in which outputs are projected.
    samples: Any  # Room for the guards at a few points.
    crossings: Any  # A count, and then rows of a trajectory's number, a time and a state.


TRACK = types.NamedTuple((types.intp, *[POINTER] * (len(Track._fields) - 1)), Track)
_NUMBERS = (types.intp, types.float64, types.float64)
TRIP = types.NamedTuple((typeof(Flow(0, 0)), typeof(Course(0, 0)), TRACK, *_NUMBERS, *[POINTER] * 10), Trip)


@inlined
def side_of(guards: Any, j: int, z: Any) -> float:
    """The sign that guard j keeps."""
    return z[int(guards[3 * j + 1])] if guards[3 * j] <= EVENT else 1.0


@inlined
def mode_across(guards: Any, j: int, z: Any) -> float:
    """The mode on the far side of guard j."""
    kind, mode = guards[3 * j], z[int(guards[3 * j + 1])]
    return mode - 1 if kind == DOWN else mode + 1 if kind == UP else -mode


@inlined
def slides(guards: Any, j: int, z: Any) -> bool:
    return guards[3 * j + 2] > 0 and z[int(guards[3 * j + 2])] != 0
