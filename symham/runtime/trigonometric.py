"""Circular functions and their inverses, which inline and vectorise."""

import math
from functools import cache

import numpy as np

from symham.runtime import series
from symham.runtime.elementary import ROUNDER, nearest_integer, sqrt
from symham.runtime.tracing import Bits, Real, long_polynomial, polynomial, traced

# pi/2 in three parts. The first two have 33 bits, so their products with an integer below 2^20 are exact.
HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
QUARTER_PI_TAIL = 3.061616997868383e-17
MODERATE = 2.0**20

# 2^1152 / (2 pi), rounded down.
TURNS_PER_RADIAN = int(
    "28be60db9391054a7f09d5f47d4d377036d8a5664f10e4107f9458eaf7aef1586dc91b8e909374b801924bba82746487"
    "3f877ac72c4a69cfba208d7d4baed1213a671c09ad17df904e64758e60d4ce7d272117e2ef7e4a0ec7fe25fff7816603"
    "fbcbc462d6829b47db4d9fb3c9f2c26dd3d18fd9a797fa8b5d49eeb1faf97c5ecf41ce7de294a4ba9afed7ec47e35742",
    16,
)


@cache
def _turn_table() -> bytes:
    """For each exponent, the fraction of a turn in the last place: 64 bits, then the rest as a float."""
    table = np.zeros(1024, dtype=[("head", np.uint64), ("tail", np.float64)])
    for exponent in range(1024):
        fraction = (TURNS_PER_RADIAN << 128 + exponent + 1 - 52 >> 1152) % 2**128
        table[exponent] = fraction >> 64, fraction % 2**64 / 2**64
    return table.tobytes()


def _reduce_huge(size: Real) -> tuple[Bits, Real]:
    """Whole turns drop out of wrapping integer arithmetic. The angle that is left is right to 1e-18."""
    row = (size.bits >> 52 & 1023) << 1
    head, tail = (index.look_up("symham.turns", _turn_table()) for index in (row, row + 1))
    fraction = size.bits & (1 << 52) - 1
    carried = (fraction | 0x432 << 52).real * tail.real + 2.0**52
    turns = (fraction | 1 << 52) * head + (carried.bits - (0x433 << 52) << 1) + (1 << 61)
    within = turns & (1 << 62) - 1
    angle = ((within >> 32).as_real() - 2.0**29) * 2.0**32 + (within & (1 << 32) - 1).as_real()
    return turns >> 62, angle * (math.tau / 2**64)


def _reduce_moderate(x: Real) -> tuple[Bits, Real]:
    """n modulo 4, in the low bits, and r, where x = n pi/2 + r and |r| <= pi/4."""
    rounded = x * (2 / math.pi) + ROUNDER
    n = rounded - ROUNDER
    return rounded.bits, x - n * HALF_PI[0] - n * HALF_PI[1] - n * HALF_PI[2]


def _reduce(size: Real) -> tuple[Bits, Real]:
    n, r = _reduce_moderate(size)
    huge = (size > MODERATE) & (size < math.inf)
    quadrant, angle = _reduce_huge(size)
    return huge.choose(quadrant, n), huge.choose(angle, r)


def _sine_in(quadrant: Bits, r: Real) -> Real:
    """sin(quadrant pi/2 + r). The sine and cosine of one angle share everything but the last choice."""
    square = r * r
    sine = r + r * square * polynomial(square, series.SIN)
    cosine = polynomial(square, (1, -0.5, *series.COS))
    return ((quadrant & 1).equals(0).choose(sine, cosine).bits ^ (quadrant & 2) << 62).real


@traced
def sin(x: Real) -> Real:
    return (_sine_in(*_reduce(abs(x))).bits ^ x.bits & 1 << 63).real


@traced
def cos(x: Real) -> Real:
    quadrant, r = _reduce(abs(x))
    return _sine_in(quadrant + 1, r)


def _quick_parts(x: Real) -> tuple[Real, Real, Bits]:
    """r and r^2, where x = n pi + r, and the sign bit of (-1)^n.

    Past `MODERATE` they may be those of a neighbouring float. That is all that a difference of points is
    known to, and the exact reduction would take most of a pair loop's time.
    """
    rounded = x * (1 / math.pi) + ROUNDER
    n = rounded - ROUNDER
    r = x - n * (2 * HALF_PI[0]) - n * (2 * (HALF_PI[1] + HALF_PI[2]))
    r = r.at_most(1.6).at_least(-1.6)
    return r, r * r, rounded.bits << 63


@traced
def quick_sin(x: Real) -> Real:
    """For pair loops. Its error is absolute, and it has no choice between two polynomials to make."""
    r, square, sign = _quick_parts(x)
    return ((r + r * square * long_polynomial(square, series.WIDE_SIN)).bits ^ sign).real


@traced
def quick_cos(x: Real) -> Real:
    _, square, sign = _quick_parts(x)
    return ((1 + square * (square * long_polynomial(square, series.WIDE_COS) - 0.5)).bits ^ sign).real


@traced
def tan(x: Real) -> Real:
    return sin(x) / cos(x)


def sin_cos_pi(x: Real) -> tuple[Real, Real]:
    """sin(pi x) and cos(pi x), exact at their zeros."""
    halves = 2 * (x - 2 * nearest_integer(0.5 * x))
    rounded = halves + ROUNDER
    r = (halves - (rounded - ROUNDER)) * (math.pi / 2)
    return _sine_in(rounded.bits, r), _sine_in(rounded.bits + 1, r)


@traced
def atan2(y: Real, x: Real) -> Real:
    """A multiple of pi/4, plus or minus the arctangent of a ratio of at most 1/2."""
    steep = abs(y) > abs(x)
    short, long = steep.choose(abs(x), abs(y)), steep.choose(abs(y), abs(x))
    diagonal = short > 0.5 * long
    scale = (long > 1).choose(0.5, 1.0)
    ratio = diagonal.choose((short - long) * scale, short) / diagonal.choose(
        short * scale + long * scale, long
    )
    ratio = short.equals(long).choose(0.0, ratio)
    eighths = (diagonal | short.equals(math.inf)).choose(1.0, 0.0)
    angle = ratio + ratio * (ratio * ratio) * polynomial(ratio * ratio, series.ATAN)
    for mirrored, axis in ((steep, 2), ((x.bits >> 63).equals(1), 4)):
        eighths, angle = mirrored.choose(axis - eighths, eighths), mirrored.choose(-angle, angle)
    return (eighths * (math.pi / 4) + (angle + eighths * QUARTER_PI_TAIL)).with_sign_of(y)


@traced
def atan(x: Real) -> Real:
    return atan2(x, Real(x.builder, x.operand(1.0)))


@traced
def asin(x: Real) -> Real:
    return atan2(x, sqrt((1 - x) * (1 + x)))


@traced
def acos(x: Real) -> Real:
    return atan2(sqrt((1 - x) * (1 + x)), x)
