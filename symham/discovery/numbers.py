"""Round numbers, where the data allow them."""

import math
from fractions import Fraction

import sympy as sp

_ERRORS = 3  # How far a number may move, in standard errors.
_CREDIBLE = 40  # A fraction p/q is no coincidence if p q times this is below the value over its error.


def simplest(value: float, error: float) -> Fraction:
    """A short fraction, or one times a power of ten, that chance does not explain. Or else a decimal."""
    error = max(error, 1e-13 * abs(value))
    decade = math.floor(math.log10(abs(value))) if value else 0
    for power in (0, decade, decade + 1):
        unit = Fraction(10) ** power
        for digits in range(12):
            short = (Fraction(value) / unit).limit_denominator(3**digits)
            if short and abs(short * unit - value) <= _ERRORS * error:
                if _CREDIBLE * abs(short.numerator) * short.denominator * error <= abs(value):
                    return short * unit
                break
    return decimal(value, min(error, abs(value) / 2))


def decimal(value: float, step: float) -> Fraction:
    """Rounded to the greatest power of ten that is at most ``step``."""
    return round(Fraction(value), -math.floor(math.log10(step))) if step else Fraction(value)


def readable(number: Fraction | sp.Rational, is_exact: bool = True) -> sp.Expr:
    """A short fraction as it is, and any other as a float. A measured 4.95 does not become 99/20."""
    top, bottom = number.numerator, number.denominator
    longest = 1e6 if bottom == 1 else 1e5 if 10**20 % bottom else 1e4 if is_exact else 20
    return sp.Rational(top, bottom) if abs(top) * bottom < longest else sp.Float(f"{top / bottom:.15g}")
