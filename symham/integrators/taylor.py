"""Taylor steps and their projection, as functions that generated code can call."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from symham.integrators.lane_plan import LanePlan
from symham.integrators.lane_projection import write_projection
from symham.integrators.lane_step import LaneStep
from symham.integrators.lanes import FusingBuilder, Lanes
from symham.runtime.jit import jit
from symham.runtime.pointers import POINTER
from symham.runtime.tracing import WIDEST_VECTORS, Real

# For the callers of `stride` and `settle`, whose instructions must stay as they are written.
as_written = jit(no_cfunc_wrapper=True, no_cpython_wrapper=True, fastmath=False)


class TaylorSteps(LanePlan):
    """The steps of one equation."""

    def stride(self, width: int) -> Any:
        """`stride(lanes, data)` for compiled callers. It steps until a lane needs attention."""
        return _instructions(
            lambda lanes, theta: LaneStep(self, lanes, theta).repeat(), width, self.parameters
        )

    def settle(self) -> Any:
        """`settle(lanes, data)` for compiled callers."""
        return _instructions(
            lambda lanes, theta: write_projection(self, lanes, theta), self.wide, self.parameters
        )


def _instructions(write: Callable[[Lanes, list[Real]], None], width: int, parameters: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        set.add(builder.function.attributes, WIDEST_VECTORS)
        numbers = [builder.load(builder.gep(arguments[1], [cgutils.intp_t(k)])) for k in range(parameters)]
        lanes = Lanes(FusingBuilder(builder.block), arguments[0], width)
        write(lanes, [lanes.broadcast(number) for number in numbers])
        builder.position_at_end(lanes.builder.block)

    return intrinsic(lambda context, lanes, data: (types.none(POINTER, POINTER), emit))
