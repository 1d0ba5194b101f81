"""Ready families of distributions. Each is an ordinary `Family`, derived from its density."""

from functools import cache

import sympy as sp

from symham.declare.chart import Chart
from symham.errors import InputError
from symham.geometry.family import Family

__all__ = ["beta", "categorical", "gamma", "normal", "poisson"]

MOST_CATEGORIES = 32

_x = sp.Symbol("x", real=True)


@cache
def normal() -> Family:
    """Normal distributions, by mean `mu` and standard deviation `sigma`."""
    mu, sigma = sp.Symbol("mu", real=True), sp.Symbol("sigma", positive=True)
    density = sp.exp(-((_x - mu) ** 2) / (2 * sigma**2)) / (sp.sqrt(2 * sp.pi) * sigma)
    return Family(density, _x, sp.S.Reals, [mu, sigma])


@cache
def gamma() -> Family:
    """Gamma distributions, by shape `k` and scale `theta`."""
    k, theta = sp.symbols("k theta", positive=True)
    density = _x ** (k - 1) * sp.exp(-_x / theta) / (sp.gamma(k) * theta**k)
    return Family(density, _x, sp.Interval(0, sp.oo), [k, theta])


@cache
def beta() -> Family:
    """Beta distributions, by their shapes `a` and `b`."""
    a, b = sp.symbols("a b", positive=True)
    return Family(_x ** (a - 1) * (1 - _x) ** (b - 1) / sp.beta(a, b), _x, sp.Interval(0, 1), [a, b])


@cache
def poisson() -> Family:
    """Poisson distributions, by their rate `lambda`."""
    rate = sp.Symbol("lambda", positive=True)
    return Family(rate**_x * sp.exp(-rate) / sp.factorial(_x), _x, sp.S.Naturals0, [rate])


@cache
def categorical(categories: int = 3) -> Family:
    """Distributions on n categories, by the probabilities `p1`, `p2`, ... of all but the last."""
    if categories not in range(2, MOST_CATEGORIES + 1):
        raise InputError(
            f"The number of categories must be from 2 to {MOST_CATEGORIES}, but got {categories!r}."
        )
    p = sp.symbols(f"p1:{int(categories)}", positive=True)
    density = sp.Piecewise(*((value, sp.Eq(_x, k)) for k, value in enumerate(p)), (1 - sum(p), True))
    chart = Chart(p, bounds=dict.fromkeys(p, (0, 1)), domain=[sum(p) < 1])
    return Family(density, _x, sp.Range(int(categories)), chart)
