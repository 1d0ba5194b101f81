"""Projection onto the invariants in every lane, written in vector instructions."""

import operator

import symham.integrators.rows as rows
from symham.integrators.lane_plan import DEFECT, LanePlan, allowed_error
from symham.integrators.lanes import Lanes, paired
from symham.integrators.projection import DEPENDENT, LAST_CORRECTION, MOST_CURVATURE
from symham.integrators.recurrences import Values
from symham.integrators.rows import POINT_ROWS
from symham.integrators.terms import Term
from symham.integrators.trip import EPSILON
from symham.runtime.tracing import Real


def write_projection(plan: LanePlan, lanes: Lanes, theta: list[Real]) -> None:
    """One iteration of `project` in each lane. It leaves no `ROOM` where that was the last."""
    d, z = plan.d, [lanes.load(POINT_ROWS + i) for i in range(plan.dimension)]
    values = Values(plan.invariants, lanes, {"z": z, "theta": theta})
    tolerance, room, roundings = lanes.load(rows.TOLERANCE), lanes.load(rows.ROOM), values.roundings()
    allowed = []
    for i, x in enumerate(z[:d]):  # A coordinate whose series have been exact is not moved.
        low, high = lanes.load(plan.low + i).at_most(x), lanes.load(plan.high + i).at_least(x)
        shown = DEFECT * lanes.load(plan.defects + i) + EPSILON * abs(x)
        allowed.append(allowed_error(x, low, high, tolerance, 0.0).at_most(shown))
    earlier: list[tuple[dict[int, Real], Real, Real]] = []
    moves, longest = dict[int, Real](), lanes.real(0.0)
    for k, first in enumerate(range(0, len(values.outputs), d + 1)):
        value, target = values.outputs[first], lanes.load(plan.targets + k)
        lanes.store(plan.targets + k, target.equals(target).choose(target, value))
        residual = (abs(value - target) > EPSILON / 2 * roundings[first]).choose(value - target, 0.0)
        partials = enumerate(plan.invariants.outputs[first + 1 : first + d + 1])
        gradient = {i: values[x] * allowed[i] for i, x in partials if isinstance(x, Term) or x}
        if not gradient:
            continue
        whole = paired(operator.add, [x * x for x in gradient.values()])
        for other, reciprocal, mended in earlier:
            if products := [gradient[i] * x for i, x in other.items() if i in gradient]:
                overlap = paired(operator.add, products) * reciprocal
                gradient |= {i: gradient.get(i, 0.0) - overlap * x for i, x in other.items()}
                residual -= overlap * mended
        left = paired(operator.add, [x * x for x in gradient.values()])
        independent = left > DEPENDENT * whole
        reciprocal = independent.choose(1 / left, 0.0)
        gradient = {i: independent.choose(x, 0.0) for i, x in gradient.items()}
        square = residual * reciprocal * residual
        reachable = square <= room * room
        residual, longest = reachable.choose(residual, 0.0), longest.at_least(reachable.choose(square, 0.0))
        earlier.append((gradient, reciprocal, residual))
        moves |= {i: moves.get(i, 0.0) + residual * reciprocal * x for i, x in gradient.items()}
    for i, move in moves.items():
        lanes.store(POINT_ROWS + i, (longest > 0).choose(z[i] - move * allowed[i], z[i]))
    goes_on = longest * tolerance * tolerance >= LAST_CORRECTION**2
    lanes.store(rows.ROOM, goes_on.choose(room.at_most(MOST_CURVATURE * longest * tolerance), 0.0))
