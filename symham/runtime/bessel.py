"""Bessel functions of a real argument, for compiled callers. A loop around them stays scalar."""

import math

from symham.runtime.elementary import exp, floor, log, power, sinh, sqrt
from symham.runtime.jit import compiled
from symham.runtime.special import gamma, loggamma
from symham.runtime.trigonometric import cos, sin

NEGLIGIBLE = 1e-17
MOST_TERMS = 20_000


@compiled
def _ascending(order: float, x: float, sign: float) -> float:
    """The power series of I for the sign 1, and of J for -1."""
    total = term = 1.0
    for k in range(1, MOST_TERMS):
        term *= sign * (x / 2) ** 2 / (k * (k + order))
        total += term
        if k > -order and not abs(term) > NEGLIGIBLE * abs(total):
            break
    if order > 100 and x > 0:
        return total * exp(order * log(x / 2) - loggamma(order + 1))
    return total * (power(x / 2, order) / gamma(order + 1))


@compiled
def bessel_i(order: float, x: float) -> float:
    return _ascending(abs(order) if order == floor(order) else order, x, 1.0)


@compiled
def bessel_k(order: float, x: float) -> float:
    """The integral of exp(-x cosh t) cosh(order t) over t > 0, on which the trapezoidal rule is spectral."""
    if not 0 < x < math.inf:
        return math.inf if x == 0 else 0.0 if x > 0 else math.nan
    order = abs(order)
    step = 0.6 / sqrt(x + order + 8)
    shift = min(x, 700.0)  # Taken out of the exponent, where it would cost digits.
    total = 0.5 * exp(shift - x)
    for k in range(1, MOST_TERMS):
        t = k * step
        term = 0.5 * exp(order * t - 2 * x * sinh(t / 2) ** 2 + (shift - x)) * (1 + exp(-2 * order * t))
        total += term
        if not term > NEGLIGIBLE * total:
            break
    return step * total * exp(-shift)


@compiled
def _recurred_j(order: int, x: float) -> float:
    """Miller's downward recurrence, scaled by J_0 + 2 J_2 + 2 J_4 + ... = 1."""
    above, current, wanted, norm = 0.0, 1e-200, 0.0, 0.0
    for k in range(int(max(order, x) + 20 + 12 * power(x, 1 / 3)), 0, -1):
        norm += 2 * current if k % 2 == 0 else 0.0
        above, current = current, 2 * k / x * current - above
        if k - 1 == order:
            wanted = current
    return wanted / (norm + current)


@compiled
def _asymptotic_j(order: int, x: float) -> float:
    """Hankel's expansion. The phase is turned by quarters, since subtracting from a large x would round."""
    wave, next_wave = cos(x) + sin(x), cos(x) - sin(x)
    for _ in range(order % 4):
        wave, next_wave = -next_wave, wave
    total, term = 0.0, 1.0
    for k in range(1, 40):
        total += term * wave
        term *= (4 * order**2 - (2 * k - 1) ** 2) / (8 * k * x)
        wave, next_wave = next_wave, -wave
    return total / (sqrt(math.pi) * sqrt(x))


@compiled
def bessel_j(order: int, x: float) -> float:
    sign = -1.0 if order % 2 and (order < 0) != (x < 0) else 1.0
    whole, size = abs(order), abs(x)
    if size > 25 + whole**2 / 2:
        return sign * _asymptotic_j(whole, size) if size < math.inf else 0.0
    if size**2 > 2 * (whole + 1):
        return sign * _recurred_j(whole, size)
    return sign * _ascending(float(whole), size, -1.0)
