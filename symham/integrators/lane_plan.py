"""What the Taylor steps of one equation and their projection share: its programs, and its rows of memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from symham.integrators.convolutions import Convolutions
from symham.integrators.lanes import NATIVE, PACK
from symham.integrators.recurrences import Program
from symham.integrators.rows import POINT_ROWS
from symham.integrators.terms import degree
from symham.integrators.trip import EPSILON, TINY
from symham.runtime.tracing import Real

LOWEST_ORDER, HIGHEST_ORDER = 12, 22
MOST_CACHED = 24  # Inner sums. With more, high orders outgrow the fastest cache.
SHARE = 0.1  # Of the allowed error, for the last terms. A round of steps passes between two projections.
DEFECT = 100.0  # The defect of a step, in allowed errors, is about its order times its error.


class LanePlan:
    """The programs and the rows of one equation.

    Args:
        motion: Generated code that writes the field, and then the guards.
        invariants: Generated code that writes each invariant and its gradient.
        coordinates: Their number.
        dimension: That of a point.
        clock: Its position, or 0.
        parameters: The length of theta.
        guards: As `Trip.kinds`.
    """

    def __init__(
        self,
        motion: Callable[..., None],
        invariants: Callable[..., None],
        coordinates: int,
        dimension: int,
        clock: int,
        parameters: int,
        guards: Sequence[tuple[int, int, int]],
    ) -> None:
        self.d, self.dimension, self.clock = coordinates, dimension, clock
        self.parameters, self.guards = parameters, guards
        self.motion, self.invariants = (
            Program(f, coordinates, dimension, clock, parameters) for f in (motion, invariants)
        )
        # The series of a guard that is linear is as good as those of the coordinates.
        self.curved = [i for i, x in enumerate(self.motion.outputs) if i >= coordinates and degree(x) > 1]
        self.low, self.high = POINT_ROWS + dimension, POINT_ROWS + dimension + coordinates
        self.defects, self.targets = self.high + coordinates, self.high + 2 * coordinates
        # What a step keeps for its judgement, and then the series.
        self.fields = self.targets + len(self.invariants.outputs) // (coordinates + 1)
        self.slopes, self.bounds = self.fields + coordinates, self.fields + 2 * coordinates
        self.series, self.wide = -(-(self.bounds + coordinates) // PACK) * PACK, NATIVE

    def convolutions(self, width: int) -> Convolutions:
        given = [*self.motion.coordinates, *[None] * len(self.guards)]
        return Convolutions(self.motion, PACK if width == 1 else 1, given)

    def layout(self, is_lone: bool, tolerance: float) -> dict[str, int]:
        """The fields of a `Trip` that describe these steps."""
        lanes, digits = 1 if is_lone else self.wide, -math.log10(SHARE * tolerance)
        half = 0.6 * digits + 3 if len(self.motion.sums) <= MOST_CACHED else 0.4 * digits + 3.2
        order = min(max(2 * round(half), LOWEST_ORDER), HIGHEST_ORDER)
        per_order = spaced(self.convolutions(lanes).end, lanes)
        sizes = {
            "series": self.series,
            "per_order": per_order,
            "lane_rows": self.series + (order + 2) * per_order + PACK,
        }
        return {"lanes": lanes, "wide": self.wide, "order": order, **sizes}


def spaced(count: int, width: int) -> int:
    """Rows for an order. Orders that lay a multiple of many cache lines apart would crowd each other out."""
    return count + max(8 // width, 1) * (count * width % 64 == 0)


def allowed_error(z: Real, low: Real, high: Real, tolerance: Real, floor: Any) -> Real:
    """As `allow_errors`. The range must hold z."""
    keeps_sign, extent = low.at_least(-high) > 0, high - low
    own = keeps_sign.choose(tolerance * extent.at_most(abs(z)), tolerance * extent + floor)
    return own + (EPSILON * abs(z) + TINY)
