"""Elementary functions that inline and vectorise. Numba's own are calls that keep a loop scalar.

They are for compiled callers, and are within a few units in the last place on the whole real line.
"""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic

from symham.runtime import series
from symham.runtime.tracing import Real, long_polynomial, polynomial, traced

# Adding this rounds a float below 2^51 to an integer, which then stands in the low bits of the sum.
ROUNDER = 1.5 * 2.0**52
LN2_HEAD, LN2_TAIL = 0.6931471803691238, 1.9082149292705877e-10  # The head has 21 trailing zero bits.
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD


@intrinsic
def where(context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two floats, without a branch. The other leaves no trace, even if it is infinite or NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return types.float64(types.boolean, types.float64, types.float64), emit


@traced
def sqrt(x: Real) -> Real:
    return x.instruction("sqrt")


@traced
def fixed(x: Real) -> Real:
    """x as one number: `reassoc` would otherwise move a constant's division into the loop that uses it."""
    return x.instruction("arithmetic.fence")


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


def nearest_integer(x: Real) -> Real:
    """By addition, since the rounding instructions are library calls on old processors."""
    return (abs(x) < 2.0**52).choose((abs(x) + 2.0**52 - 2.0**52).with_sign_of(x), x)


@traced
def floor(x: Real) -> Real:
    nearest = nearest_integer(x)
    return (nearest > x).choose(nearest - 1, nearest)


def _reduce_exponent(x: Real, halvings: int) -> tuple[Real, Real]:
    """r and 2^(n - halvings), where x = n log(2) + r. Just past the floats' range the bits spell 0 or inf."""
    rounder = ROUNDER + 1023 - halvings
    rounded = x * math.log2(math.e) + rounder
    n = rounded - rounder
    return x - n * LN2_HEAD - n * LN2_TAIL, (rounded.bits << 52).real


def _twice_exp(r: Real) -> Real:
    return long_polynomial(r, [2 * term for term in (1, 1, *series.EXP)])


@traced
def exp(x: Real) -> Real:
    """Results below 3.2e-308 are 0: subnormal numbers would slow every later operation."""
    r, scale = _reduce_exponent(x.at_least(-708.4).at_most(710.5), 1)
    return _twice_exp(r) * scale


@traced
def decaying_exp2(x: Real) -> Real:
    """2^x for x <= 0, in the fewest steps."""
    x = x.at_least(-1023.0)
    rounded = x + (ROUNDER + 1023)
    return polynomial(x - (rounded - (ROUNDER + 1023)), series.EXP2) * (rounded.bits << 52).real


def exp_of_sum(head: Real, tail: Real) -> Real:
    """exp(head + tail), without the error of rounding the sum, for a tail that is the smaller part."""
    x = head + tail
    r, scale = _reduce_exponent(x.at_least(-708.4).at_most(710.5), 1)
    return _twice_exp(r + (abs(x) < 711).choose(head - x + tail, 0.0)) * scale


@traced
def expm1(x: Real) -> Real:
    r, half = _reduce_exponent(x.at_least(-40).at_most(709.9), 1)
    return 2 * (half * (r + r * r * polynomial(r, series.EXP)) + (half - 0.5))


def _split_exponent(x: Real) -> tuple[Real, Real]:
    """k and f, where x = 2^k (1 + f) and 1 + f is between sqrt(1/2) and sqrt(2)."""
    subnormal = x < 2.0**-1022
    shifted = subnormal.choose(x * 2.0**54, x).bits + ((1023 << 52) - SQRT_HALF_BITS)
    k = (shifted >> 52).as_real() - subnormal.choose(1023.0 + 54, 1023.0)
    return k, ((shifted & (1 << 52) - 1) + SQRT_HALF_BITS).real - 1


def _log_with_limits(x: Real, ordinary: Real) -> Real:
    limit = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(ordinary, limit)


def _log(x: Real, correction: Real | None = None) -> Real:
    """log(1 + f) is 2 atanh(s) for s = f / (2 + f), and 2s is f - sf, whose larger part is exact."""
    k, f = _split_exponent(x)
    s = f / (f + 2)
    small = k * LN2_TAIL if correction is None else k * LN2_TAIL + correction
    rest = s * (s * s * polynomial(s * s, series.LOG) - f) + small
    return _log_with_limits(x, k * LN2_HEAD + (f + rest))


@traced
def log(x: Real) -> Real:
    return _log(x)


@traced
def log1p(x: Real) -> Real:
    rounded = x + 1
    return _log(rounded, (x - (rounded - 1)) / rounded)


def log_times(x: Real, factor: Real) -> tuple[Real, Real]:
    """factor log(x) as a head and a tail that hold some 63 bits together, for a positive finite x."""
    k, f = _split_exponent(x)
    reciprocal = 1 / (f + 2)
    short = (f * reciprocal).head(13)
    rest = (f - 2 * short - short * f.head(40) - short * (f - f.head(40))) * reciprocal
    s, cube = short + rest, short * short * short
    two_thirds = math.floor(2**14 * 2 / 3) / 2**14
    leading = 2 * short + two_thirds * cube
    tail = (2 * short - leading + two_thirds * cube) + cube * (2 / 3 / 2**14)
    tail += s * (s * s) * (s * s) * polynomial(s * s, series.PRECISE_LOG) + k * LN2_TAIL
    tail += rest * (2 + 2 / 3 * (s * (s + short) + short * short))
    whole = k * LN2_HEAD + leading
    tail += k * LN2_HEAD - whole + leading
    head = (whole + tail).head(26)
    return factor.head(26) * head, (factor - factor.head(26)) * head + factor * (whole - head + tail)


@traced
def power(x: Real, y: Real) -> Real:
    """NaN for a negative base, unless the exponent is an integer."""
    size, y = abs(x), y.at_least(-1e300).at_most(1e300)
    head, tail = log_times(size, y)
    magnitude = exp_of_sum(_limit_or(size, y, head), tail)
    odd = ~nearest_integer(0.5 * y).equals(0.5 * y)
    of_negative = nearest_integer(y).equals(y).choose(odd.choose(-magnitude, magnitude), math.nan)
    return (y.equals(0) | x.equals(1)).choose(1.0, (x < 0).choose(of_negative, magnitude))


def _limit_or(size: Real, y: Real, ordinary: Real) -> Real:
    return ((size > 0) & (size < math.inf)).choose(ordinary, y * size.equals(0).choose(-math.inf, size))


def _half_exp(x: Real) -> Real:
    """exp(x) / 2 for x >= 0, which is finite a little longer than exp(x)."""
    r, scale = _reduce_exponent(x.at_most(711.2), 2)
    return _twice_exp(r) * scale


@traced
def cosh(x: Real) -> Real:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@traced
def sinh(x: Real) -> Real:
    half = _half_exp(abs(x))
    near_zero = x + x * (x * x) * polynomial(x * x, series.SINH)
    return (abs(x) < 1).choose(near_zero, (half - 0.25 / half).with_sign_of(x))


@traced
def tanh(x: Real) -> Real:
    growth = expm1(2 * abs(x).at_most(20))
    return (growth / (growth + 2)).with_sign_of(x)


def _log1p_or_log_twice(x: Real, argument: Real) -> Real:
    """log1p(argument), which is log(2x) to rounding long before the square in it overflows."""
    large = x > 2.0**60
    return log1p(large.choose(x, argument)) + large.choose(math.log(2), 0.0)


@traced
def asinh(x: Real) -> Real:
    return _log1p_or_log_twice(abs(x), abs(x) + x * x / (1 + sqrt(1 + x * x))).with_sign_of(x)


@traced
def acosh(x: Real) -> Real:
    excess = (x < 1).choose(math.nan, x - 1)
    return _log1p_or_log_twice(x, excess + sqrt(excess * (excess + 2)))


@traced
def atanh(x: Real) -> Real:
    return (0.5 * log1p(2 * abs(x) / (1 - abs(x)))).with_sign_of(x)
