"""Elementary functions that inline and vectorise. Numba's own are calls that keep a loop scalar."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from symham.runtime.tracing import Real, polynomial, traced

# Adding this rounds a float below 2^51 to an integer, which then stands in the low bits of the sum.
ROUNDER = 1.5 * 2.0**52
LOG2_E = 1.4426950408889634
LN2_HEAD, LN2_TAIL = 0.6931471803691238, 1.9082149292705877e-10  # The head has 21 trailing zero bits.

# (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 2.
EXP_SERIES = (
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662413,
    0.008333333333330062,
    0.0013888888917213717,
    0.00019841269863053618,
    2.4801521295954376e-05,
    2.7557268459997064e-06,
    2.7620088445409746e-07,
    2.510038549551032e-08,
)


@intrinsic
def where(context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two floats, without a branch. The other leaves no trace, even if it is infinite or NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return types.float64(types.boolean, types.float64, types.float64), emit


@traced
def exp(x: Real) -> Real:
    """Results below 3.2e-308 are 0: subnormal numbers would slow every later operation."""
    x = x.at_least(-708.4).at_most(710.5)
    rounded = x * LOG2_E + (ROUNDER + 1022)
    n = rounded - (ROUNDER + 1022)
    r = x - n * LN2_HEAD - n * LN2_TAIL
    # 2 exp(r) times 2^(n - 1). At the two clamps the second factor's bits spell 0 and infinity.
    return polynomial(r, [2 * term for term in (1, 1, *EXP_SERIES)]) * (rounded.bits << 52).real


@traced
def sqrt(x: Real) -> Real:
    return x.instruction("sqrt")


@traced
def sign(x: Real) -> Real:
    return (x > 0).choose(1.0, (x < 0).choose(-1.0, x))


@traced
def minimum(x: Real, y: Real) -> Real:
    """NaN if either is."""
    return ((x < y) | ~x.equals(x)).choose(x, y)


@traced
def maximum(x: Real, y: Real) -> Real:
    """NaN if either is."""
    return ((x > y) | ~x.equals(x)).choose(x, y)


from math import acosh, asinh, atanh, cosh, expm1, log, log1p, sinh, tanh, pow as power
from numpy import floor
