"""All that one trajectory works with: its progress, its equation, its functions and its vectors.

A point holds the coordinates, perhaps their tangents, perhaps a clock, and then numbers that are held
during a step: the pieces of signals, and the modes, which say on which side of each switch the field is.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numba.extending import intrinsic

from symham.integrators.structs import Pointer, Vector, struct_type
from symham.integrators.tableaus import SLOPES
from symham.integrators.vectors import LANES
from symham.runtime.pointers import POINTER

EPSILON = 2.220446049250313e-16
TINY = 1e-300

# The status of a trajectory.
NEW, RUNNING, FINISHED, OUTSIDE_CHART, NOT_FINITE, STEP_VANISHED, NOT_CONVERGED, STALLED = range(8)
SINGULAR_START, CHATTERS, IDLES = 8, 9, 10

TAYLOR, EXPLICIT, IMPLICIT, MULTISTEP = range(4)

# A guard is a function of the point. A step ends where one leaves its side.
SWITCH = 0  # The field changes with its sign, which is the mode.
AXIS = 1  # The same while the cone before it rests, between forces of minus `BOX` and `BOX`.
POINT = 2  # The field differs only where it is zero.
EVENT = 3  # The user's.
DOWN, UP = 4, 5  # A pair, which keeps a floor's argument above the mode, and below the mode plus 1.
CONE = 6  # Friction in several directions: see `cones.py`.
EDGE = 7  # It is positive in the chart.
GATE = 8  # An exponent, which must approach zero in short steps, so that they see what it lets through.
BOX = 2.0
FLAT, GATE_STEP = 50.0, 8.0  # Where a gate starts to matter, and how far it may then move in a step.
APPROACH = 0.1  # Before that, it keeps this much of itself in a step, so that no rounding hides its dip.
SAMPLES = 9  # After a Runge-Kutta step the guards are sampled at so many places.
SHORTEST_SHARE = 1e-11  # Of the whole time. A guard with a pole or a jump asks for no shorter step.


class Trip:
    """One trajectory under way. Times count from its start, and are positive in either direction."""

    # Its progress, which starts from zeros.
    status: int
    row: int  # Its number.
    method: int
    has_slope: int  # Whether `slopes` begins with the field at the state.
    attempts: int  # Steps tried, rejected ones included.
    rejected: int  # How many of the last attempts failed.
    elapsed: float
    began: float  # When the last step did.
    last_step: float
    next_step: float
    knot: int  # The next row of the schedule.
    limit: float  # Its time, or the last time of all: no step goes further.
    written: int  # Outputs...
    projected: int  # ...and those of them that are projected.
    departure: float  # When `watch` first failed, or NaN.
    obstructions: int  # Attempts that met the chart's edge or a non-finite field...
    obstructed_until: float  # ...before this time, at which the first of them would have ended.
    cut: float  # The fraction of the last step that stands...
    guard: int  # ...because this guard ends it, or -1...
    slope: float  # ...at this rate...
    side: float  # ...as it leaves this side.
    gap: float  # The jump of the energy there...
    amount: float  # ...and how much of its kick the state was given.
    switchings: int
    sliding: int  # The number of switches along which the state slides.
    blur: float  # The relative rounding noise of tangents, next to the tip of a cone.
    history: int  # The differences that Adams's method knows...
    level: int  # ...how many the next step uses...
    degree: int  # ...and how many the last one did, or 0 after another method.
    detour: int  # The attempt from which Taylor's method or Adams's is tried again.
    next_check: int  # The attempt at which progress is next judged...
    last_check: float  # ...and the time at which it was last.
    stall_check: float  # The same for stalls, which are judged less often.
    pace: float  # The explicit method's step, when it last gave way to another.
    quiet: int  # The checks since the last for stalls at which steps were far shorter than the motion needs.
    patience: int  # The attempt before which it does not give way to the implicit one again.

    # The equation, and how it is integrated.
    dimension: int  # The length of a point.
    coordinates: int
    moving: int  # The coordinates and their tangents, whose errors are controlled.
    shown: int  # The first entries of a point, which are written at each time.
    clock: int  # The position of the time since the start, or 0.
    scheduled: int  # That of the entries that the schedule sets...
    schedule_width: int  # ...and their number. Each of its rows has an elapsed time before them.
    invariant_count: int
    guard_count: int
    is_chained: int  # Whether a guard may jump at another's switch, as that of Mod(q, 1) < 1/2 does.
    stops: int  # Whether a trajectory ends at its event.
    event_sense: int  # The sign of the rate at which the event counts, or 0 for both.
    tolerance: float  # The error allowed in a step, relative to the range that each component has covered.
    noise: float  # The field's relative rounding noise, beyond that of any arithmetic.
    stages: int  # Those of a Gauss-Legendre method, or 0...
    step: float  # ...and its longest step. Otherwise the first step to try, or 0 to choose it.
    coasting_steps: int  # If not 0, steps in free flight are no longer than the whole time divided by this.
    is_costly: int  # Whether the field takes far longer than the rest of a step.
    watch_offset: int  # Where the numbers of `watch` start in the data.
    order: int  # That of Taylor steps, or 0 if there are none.
    lanes: int  # The trajectories that they take at once...
    wide: int  # ...and that their projection does.
    series: int  # The row of their memory at which the coefficients start...
    per_order: int  # ...the rows of each order...
    lane_rows: int  # ...and all rows.
    methods: int  # A bit for each method that is compiled.
    width: int  # The length of a vector, with its padding.
    size: int  # That of the whole trip.

    # The addresses of the equation's functions, or 0 while they are absent or not yet compiled.
    field: int  # `field(z, data, out)`.
    inside: int  # `inside(z, data) -> bool`. The field is never evaluated where this fails.
    watch: int  # `watch(z, numbers) -> bool`. The time at which it first fails is recorded.
    invariants: int  # Writes each one's value and gradient, and then the size of the terms in each.
    stride: int  # `stride(lanes, data)` takes Taylor steps.
    settle: int  # `settle(lanes, data)` takes one iteration of their projection.
    carried: int  # `carried(z, data, vectors, out)` writes the field's derivative along each of d vectors.
    guards: int  # Writes the guards, and then the size of the terms in each.
    rates: int  # `rates(z, data, v, out)`: see `rate_routine`.
    energy: int  # Writes h and the size of its terms, if it may jump.
    kick: int  # Then writes, for the guard `out[0]`, its Hamiltonian field and its own rate in time.

    # The driver's functions of the same names, likewise.
    run_lanes: Callable[[Pointer], int]
    begin: Callable[[Pointer, int], None]
    load: Callable[[bool], None]
    attend: Callable[[int, bool], None]
    settle_lanes: Callable[[Pointer], None]
    project_rows: Callable[[Pointer, int], None]
    conclude: Callable[[float], bool]
    check_stiffness: Callable[[float], None]
    step_alone: Callable[[], None]
    explicit_step: Callable[[], None]
    gauss_step: Callable[[], None]
    implicit_step: Callable[[], None]
    adams_step: Callable[[], None]
    interpolate: Callable[[float], None]
    recall: Callable[[float], None]
    state_at: Callable[[float], None]
    project: Callable[[Pointer, float], None]
    search: Callable[[], None]
    sample: Callable[[], None]
    find_exit: Callable[[int, float, float], float]
    land: Callable[[], None]
    guard_values: Callable[[Pointer, Pointer], None]
    cross: Callable[[], None]
    align: Callable[[], None]
    switch: Callable[[bool], None]
    resolve: Callable[[int], None]
    slide: Callable[[Pointer, Pointer, bool], None]
    take_rates: Callable[[Pointer, Pointer, float, int], None]
    linearise: Callable[[Pointer, Pointer], int]
    pivot: Callable[[int, int, int], None]
    add_jumps: Callable[[Pointer, int, int, Pointer], None]
    follow: Callable[[Pointer, int, float], None]
    group: Callable[[Pointer, int], None]
    tend_cones: Callable[[], bool]
    confine: Callable[[Pointer], None]
    measure_gap: Callable[[int, float], None]
    bounces: Callable[[int, float], bool]
    carry_tangents: Callable[[bool], None]
    rebound: Callable[[Pointer, float], None]
    orthonormalise: Callable[[], None]

    # What all trajectories of a queue share.
    count: int  # Of the starts.
    length: int  # Of the times.
    budget: int  # In the first trip: the steps that the queue may still take.
    direction: float
    span: float
    data: Pointer
    times: Pointer
    schedule: Pointer
    starts: Pointer
    states: Pointer
    reports: Pointer
    shared: Pointer
    staging: Pointer  # Lanes in which outputs are projected.
    crossings: Pointer  # A count, and then rows of a trajectory's number, a time and a state.
    lane: Pointer  # Its own entry in the first row of the memory for Taylor steps.
    out: Pointer  # Its own part of the states.

    # Its vectors. The first two are given.
    kinds: Vector  # For each guard its kind, the position of its mode, and that of its flag for sliding.
    magnitudes: Vector  # The size of typical states, if the field's noise is that of such states.
    state: Vector
    previous: Vector  # The state before the last step.
    trial: Vector  # The end of the step under way.
    point: Vector  # A stage, or any other passing vector.
    zero: Vector
    low: Vector  # The range that each component had covered before it reached `state`.
    high: Vector
    allowed: Vector  # The error allowed in each component.
    slopes: Vector
    table: Vector  # Rows for the method's own use.
    ages: Vector  # For Adams's method, the time since each earlier point, and then its `shares`.
    targets: Vector  # The invariants' first values.
    gradients: Vector  # What `invariants` writes.
    samples: Vector  # Room for the guards at a few points.
    slack: Vector  # For each guard that the state is on, how far it must pass it to count. Otherwise 0.
    met_at: Vector  # When each guard was last met. The start counts.
    ramps: Vector  # For each wall that it rests on, the unit of the force. Otherwise 0.
    weights: Vector  # For each guard that it slides along, the weight of the far side.
    groups: Vector  # For each guard, the one that stands for all with whose jumps its own does not add up.
    members: Vector  # Those guards...
    jumps: Vector  # ...the field's jump at each...
    tableau: Vector  # ...their equations...
    residuals: Vector  # ...and the right-hand sides.
    change: Vector  # The argument of `rates`...
    speeds: Vector  # ...and its result.
    far: Vector  # A point on the far side of a switch...
    chained: Vector  # ...and the guards before and after it got there.
    spare: Vector  # Two more rows, for sliding.


TRIP = struct_type(Trip)
PROGRESS, FIELDS = TRIP.places["dimension"], len(TRIP.places)


@intrinsic
def trip_at(context: Any, memory: Any) -> Any:
    """The trip that lies at a pointer."""
    return TRIP(POINTER), lambda context, builder, signature, arguments: arguments[0]


@intrinsic
def words_of(context: Any, trip: Any) -> Any:
    """The pointer at which a trip lies."""
    return POINTER(TRIP), lambda context, builder, signature, arguments: arguments[0]


def plan_of(
    settings: Mapping[str, float],
    kinds: Sequence[tuple[int, int, int]] = (),
    magnitudes: Sequence[float] = (),
) -> np.ndarray:
    """The start of a trip's memory, up to the end of the vectors that are given."""
    d, invariants = int(settings["coordinates"]), int(settings.get("invariant_count", 0))
    n, count, switches = int(settings["dimension"]), len(kinds), sum(flag > 0 for _, _, flag in kinds)
    width = -(-n // LANES) * LANES
    lengths = {
        "kinds": 3 * count,
        "magnitudes": d,
        **dict.fromkeys(("state", "previous", "trial", "point", "zero", "low", "high", "allowed"), width),
        **dict.fromkeys(("slopes", "table"), SLOPES * width),
        "ages": 2 * SLOPES,
        "targets": invariants,
        "gradients": invariants * (d + 2),
        "samples": 2 * SAMPLES * count,
        **dict.fromkeys(("slack", "met_at", "ramps", "weights", "groups", "members", "residuals"), count),
        "jumps": switches * width,
        "tableau": (switches + 4) * (2 * switches + 1),
        "change": 3 * d + 1,
        "speeds": 3 * count,
        "far": width,
        "chained": 4 * count,
        "spare": 2 * width,
    }
    *places, size = np.cumsum([FIELDS, *lengths.values()]).tolist()
    plan = np.concatenate([np.zeros(FIELDS), np.ravel(kinds), magnitudes or np.zeros(d)])
    layout = {"guard_count": count, "width": width, "size": size, **dict(zip(lengths, places, strict=True))}
    set_fields(plan, {**settings, **layout})
    return plan


def set_fields(plan: np.ndarray, values: Mapping[str, float]) -> None:
    for name, value in values.items():
        (plan if Trip.__annotations__[name] is float else plan.view(np.int64))[TRIP.places[name]] = value


def count_in(plan: np.ndarray, name: str) -> int:
    return int(plan.view(np.int64)[TRIP.places[name]])
