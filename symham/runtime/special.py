"""The error function and the gamma family, for compiled callers. All but `beta` and `binomial` vectorise."""

import math

from symham.runtime import series
from symham.runtime.elementary import exp, exp_of_sum, floor, log, log1p, log_times
from symham.runtime.jit import compiled
from symham.runtime.tracing import Real, long_polynomial, polynomial, traced
from symham.runtime.trigonometric import sin_cos_pi

# B_2, B_4, and so on.
BERNOULLI = (
    *(1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510),
    *(43867 / 798, -174611 / 330, 854513 / 138),
)
# After this many steps of its recurrence, the asymptotic series of any polygamma is exact to rounding.
POLYGAMMA_STEPS = 8
HALF_LOG_TAU = 0.9189385332046728
LONGEST_PRODUCT = 1100


def _erfc_of_size(size: Real) -> Real:
    size = size.at_most(28)
    head = size.head(26)
    scaled = long_polynomial((size - 4) / (size + 4), series.ERFC) / (1 + 2 * size)
    return scaled * exp_of_sum(-head * head, (head - size) * (head + size))


@traced
def erf(x: Real) -> Real:
    near_zero = x + x * polynomial(x * x, series.ERF)
    return (abs(x) < 1).choose(near_zero, (1 - _erfc_of_size(abs(x))).with_sign_of(x))


@traced
def erfc(x: Real) -> Real:
    tail = _erfc_of_size(abs(x))
    return (x < 0).choose(2 - tail, tail)


@traced
def _stirling(x: Real) -> Real:
    """loggamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2, for x >= 10."""
    terms = [number / ((2 * k + 2) * (2 * k + 1)) for k, number in enumerate(BERNOULLI[:7])]
    reciprocal = 1 / x
    return reciprocal * polynomial(reciprocal * reciprocal, terms)


def _descend(x: Real, limit: int) -> tuple[Real, Real]:
    """a and b with gamma(x) = exp(a) b for 1 <= x < limit, and exp(a) / x below. a is 0 at the integers."""
    t = x - floor(x)
    product = (x - 1).at_least(1)
    for step in range(2, limit - 1):
        product *= (x - step).at_least(1)
    return t * (t - 1) * long_polynomial(t - 0.5, series.LOGGAMMA), product


@traced
def loggamma(x: Real) -> Real:
    """NaN for negative x, where it is not real."""
    exponent, product = _descend(x, 10)
    logarithm = log(((x >= 1) & (x < 10)).choose(product, x))
    large = (x - 0.5) * (logarithm - 1) + (_stirling(x) + (HALF_LOG_TAU - 0.5))
    return (x < 10).choose(exponent + (x < 1).choose(-logarithm, logarithm), large)


def _gamma_of_size(x: Real) -> Real:
    """Exact for the factorials that a float can hold."""
    exponent, product = _descend(x, 24)
    small = exp(exponent) * (x < 1).choose(1 / x, product)

    def large() -> Real:
        bounded = x.at_most(200)
        head, tail = log_times(bounded, bounded - 0.5)
        difference = head - bounded
        tail += head - difference - bounded + _stirling(bounded)
        return exp_of_sum(difference, tail) * math.sqrt(math.tau)

    return (x >= 24).rarely(large, small)


@traced
def gamma(x: Real) -> Real:
    """Infinite at its poles."""
    value = _gamma_of_size(abs(x))
    return (x < 0).rarely(lambda: -math.pi / (x * sin_cos_pi(x)[0]) / value, value)


def _raised(x: Real, exponent: int) -> Real:
    if exponent == 1:
        return x
    half = _raised(x * x, exponent // 2)
    return half * x if exponent % 2 else half


def _cotangent_derivative(order: int) -> list[int]:
    """The coefficients of a derivative of cot, as a polynomial in cot."""
    coefficients = [0, 1]
    for _ in range(order):
        slope = [k * coefficient for k, coefficient in enumerate(coefficients)][1:]
        coefficients = [-(low + high) for low, high in zip([*slope, 0, 0], [0, 0, *slope], strict=True)]
    return coefficients


@traced
def polygamma(order: int, x: Real) -> Real:
    """Derivative `order` + 1 of loggamma. Several orders at one point share their divisions."""
    positive = (x < 0).choose(1 - x, x)
    far = positive + POLYGAMMA_STEPS
    reciprocal = 1 / far
    terms = [math.comb(2 * k + order - 1, order) * b / (2 * k) for k, b in enumerate(BERNOULLI, start=1)]
    total = reciprocal * (0.5 + reciprocal * polynomial(reciprocal * reciprocal, terms))
    total = _raised(reciprocal, order) * (total + 1 / order) if order else total - log(far)
    for step in reversed(range(POLYGAMMA_STEPS)):
        total += _raised(1 / (positive + step if step else positive), order + 1)
    value = total * float((-1) ** (order + 1) * math.factorial(order))

    def reflected() -> Real:
        sine, cosine = sin_cos_pi(x)
        coefficients = [math.pi ** (order + 1) * term for term in _cotangent_derivative(order)]
        return (-1) ** order * value - polynomial(cosine / sine, coefficients)

    return (x < 0).rarely(reflected, value)


@compiled
def beta(a: float, b: float) -> float:
    small, large = (a, b) if a < b else (b, a)
    if large < 80 or a + b < 10:
        return gamma(small) * (gamma(large) / gamma(a + b))
    log_ratio = small * (1 - log(a + b)) - (large - 0.5) * log1p(small / large)
    log_ratio += _stirling(large) - _stirling(a + b)
    return gamma(small) * exp(log_ratio) if small < 10 else exp(loggamma(small) + log_ratio)


@compiled
def binomial(n: float, k: float) -> float:
    if k != floor(k):
        return 1 / ((n + 1) * beta(n - k + 1, k + 1))
    sign = 1.0
    if n < 0 <= k:
        n, sign = k - n - 1, 1 - 2 * (k % 2)
    if n == floor(n) and n >= 0 and n - k < k:
        k = n - k
    if k < 0:
        return 0.0
    if k > LONGEST_PRODUCT:
        return sign / ((n + 1) * beta(n - k + 1, k + 1))
    product = sign
    for step in range(1, int(k) + 1):
        product = product * (n - k + step) / step
    return product
