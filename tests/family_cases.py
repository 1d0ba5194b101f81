"""Families of distributions, each with its Fisher metric as worked out by hand."""

from functools import cache

import numpy as np
import sympy as sp
from sympy import EulerGamma, Interval, S, diag, exp, gamma, log, oo, pi, polygamma, sqrt

import symham as sh

x, mu = sp.symbols("x mu", real=True)
a, b, sigma = sp.symbols("a b sigma", positive=True)
p, q = sp.symbols("p q")
z = (x - mu) / sigma

POSITIVE = Interval(0, oo)
UNIT = sh.Chart([p], bounds={p: (0, 1)})
SIMPLEX = sh.Chart([p, q], bounds={p: (0, 1), q: (0, 1)}, domain=[p + q < 1])
GUMBEL = sp.Matrix([[1, EulerGamma - 1], [EulerGamma - 1, (1 - EulerGamma) ** 2 + pi**2 / 6]])
BESSEL_RATIO = sp.besseli(1, a) / sp.besseli(0, a)


def bell(u):
    return exp(-(u**2) / 2) / sqrt(2 * pi)


def student_metric():
    tails = (polygamma(1, a / 2) - polygamma(1, (a + 1) / 2)) / 4 - (a + 5) / (2 * a * (a + 1) * (a + 3))
    mixed = -2 / (sigma * (a + 1) * (a + 3))
    return diag(
        (a + 1) / ((a + 3) * sigma**2), sp.Matrix([[2 * a / ((a + 3) * sigma**2), mixed], [mixed, tails]])
    )


# The density, the support, the chart and the metric.
CLOSED = {
    "normal": (bell(z) / sigma, S.Reals, [mu, sigma], diag(1, 2) / sigma**2),
    "cauchy": (sigma / (pi * ((x - mu) ** 2 + sigma**2)), S.Reals, [mu, sigma], diag(1, 1) / (2 * sigma**2)),
    "laplace": (exp(-abs(x - mu) / sigma) / (2 * sigma), S.Reals, [mu, sigma], diag(1, 1) / sigma**2),
    "gumbel": (exp(-z - exp(-z)) / sigma, S.Reals, [mu, sigma], GUMBEL / sigma**2),
    "gamma": (
        (a / b) ** a * x ** (a - 1) * exp(-a * x / b) / gamma(a),
        POSITIVE,
        [a, b],
        diag(polygamma(1, a) - 1 / a, a / b**2),
    ),
    "beta": (
        gamma(a + b) / (gamma(a) * gamma(b)) * x ** (a - 1) * (1 - x) ** (b - 1),
        Interval(0, 1),
        [a, b],
        diag(polygamma(1, a), polygamma(1, b)) - polygamma(1, a + b) * sp.ones(2),
    ),
    "exponential": (a * exp(-a * x), POSITIVE, [a], diag(1 / a**2)),
    "poisson": (a**x * exp(-a) / sp.factorial(x), S.Naturals0, [a], diag(1 / a)),
    "binomial": (sp.binomial(5, x) * p**x * (1 - p) ** (5 - x), sp.Range(6), UNIT, diag(5 / (p * (1 - p)))),
    "categorical": (
        sp.Piecewise((p, sp.Eq(x, 0)), (q, sp.Eq(x, 1)), (1 - p - q, True)),
        sp.FiniteSet(0, 1, 2),
        SIMPLEX,
        diag(1 / p, 1 / q) + sp.ones(2) / (1 - p - q),
    ),
    "lognormal": (bell((log(x) - mu) / sigma) / (sigma * x), POSITIVE, [mu, sigma], diag(1, 2) / sigma**2),
    "weibull": (
        a / b * (x / b) ** (a - 1) * exp(-((x / b) ** a)),
        POSITIVE,
        [a, b],
        sp.Matrix([[GUMBEL[1, 1] / a**2, GUMBEL[0, 1] / b], [GUMBEL[0, 1] / b, a**2 / b**2]]),
    ),
    "student": (
        gamma((a + 1) / 2) / (gamma(a / 2) * sqrt(a * pi) * sigma) * (1 + z**2 / a) ** (-(a + 1) / 2),
        S.Reals,
        [mu, sigma, a],
        student_metric(),
    ),
    "logistic": (
        1 / (4 * sigma * sp.cosh(z / 2) ** 2),
        S.Reals,
        [mu, sigma],
        diag(3, 3 + pi**2) / (9 * sigma**2),
    ),
    "von Mises": (
        exp(a * sp.cos(x - mu)) / (2 * pi * sp.besseli(0, a)),
        Interval(-pi, pi),
        sh.Chart([mu, a], periodic={mu: 2 * pi}),
        diag(a * BESSEL_RATIO, 1 - BESSEL_RATIO / a - BESSEL_RATIO**2),
    ),
    "geometric": (p * (1 - p) ** (x - 1), S.Naturals, UNIT, diag(1 / (p**2 * (1 - p)))),
    "negative binomial": (
        sp.binomial(x + 2, x) * p**3 * (1 - p) ** x,
        S.Naturals0,
        UNIT,
        diag(3 / (p**2 * (1 - p))),
    ),
    "pareto": (a * 2**a / x ** (a + 1), Interval(2, oo), [a], diag(1 / a**2)),
    "inverse Gaussian": (
        sqrt(b / (2 * pi * x**3)) * exp(-b * (x - a) ** 2 / (2 * a**2 * x)),
        POSITIVE,
        [a, b],
        diag(b / a**3, 1 / (2 * b**2)),
    ),
}
OPEN = {
    "mixture": ((bell(x - mu) + bell(x / sigma) / sigma) / 2, S.Reals, [mu, sigma]),
    "overdispersed": (
        gamma(x + a) / (gamma(a) * sp.factorial(x)) * p**a * (1 - p) ** x,
        S.Naturals0,
        sh.Chart([a, p], bounds={p: (0, 1)}),
    ),
}


@cache
def family(name):
    density, support, chart = (CLOSED | OPEN)[name][:3]
    return sh.Family(density, x, support, chart)


def evaluated(matrix, symbols, point):
    return np.array(matrix.xreplace(dict(zip(symbols, map(sp.Float, point), strict=True))).evalf(), float)


def hyperbolic_distance(scaled_metric, first, second):
    """The distance for the metric ``scaled_metric / sigma**2`` on (mu, sigma), a sheared half-plane."""
    (e, f), (_, g) = np.array(scaled_metric, float)
    radius = np.sqrt(g - f**2 / e)
    first, second = np.asarray(first, float), np.asarray(second, float)
    d_mu, d_sigma = np.moveaxis(first - second, -1, 0)
    chord = np.hypot(np.sqrt(e) * (d_mu + f / e * d_sigma) / radius, d_sigma)
    return 2 * radius * np.arcsinh(chord / (2 * np.sqrt(first[..., 1] * second[..., 1])))
