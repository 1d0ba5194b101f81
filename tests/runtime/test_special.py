import math
import re
from functools import cache

import mpmath
import numpy as np
import pytest
import scipy.special
from machine_code import elementwise, is_vectorised, maths_calls, ulps

from symham.runtime import bessel, elementary, special

random = np.random.default_rng(0)


@cache
def vectors_hold_four_floats():
    return bool(re.search("<[48] x double>", elementwise(elementary.exp)[1]))


def assert_inlined(llvm):
    """With only two lanes, LLVM may prefer to branch around the reflection formula."""
    assert not maths_calls(llvm)
    assert is_vectorised(llvm) or not vectors_hold_four_floats()


def spread(*intervals, count=60):
    return np.concatenate([random.uniform(low, high, count) for low, high in intervals])


@pytest.mark.parametrize(
    ("function", "x", "edges"),
    [
        (special.erf, spread((-6, 6), (0, 1e-9)), {0: 0, np.inf: 1, -np.inf: -1}),
        (special.erfc, spread((-6, 6), (6, 26)), {np.inf: 0, -np.inf: 2, 40: 0}),
        (
            special.gamma,
            spread((0, 3), (3, 30), (30, 171.6), (-100, 0)),
            {0: np.inf, 172: np.inf, 1e300: np.inf},
        ),
        (special.loggamma, spread((0, 3), (3, 30), (0, 1e300)), {0: np.inf, 1: 0, 2: 0, np.inf: np.inf}),
    ],
    ids=["erf", "erfc", "gamma", "loggamma"],
)
def test_is_accurate_and_vectorises(function, x, edges):
    evaluate, llvm = elementwise(function)
    assert ulps(evaluate(x), getattr(mpmath, function.__name__), x) < 8
    np.testing.assert_array_equal(evaluate([*edges, np.nan]), [*edges.values(), np.nan])
    assert_inlined(llvm)


def test_factorials_are_exact():
    evaluate, _ = elementwise(special.gamma)
    assert evaluate(np.arange(1, 24)).tolist() == [math.factorial(n) for n in range(23)]


@pytest.mark.parametrize("order", [0, 1, 2, 3, 4, 11, 100])
def test_polygamma(order):
    evaluate, llvm = elementwise(special.polygamma, order)
    x = spread((0.1, 3), (3, 40), (40, 400), (-6, 0), count=12)
    exact = np.array([float(mpmath.psi(order, value)) for value in x])
    near_a_root = 4e-15 * math.factorial(order) * 2.0**order * ((x < 0) | (order == 0))
    assert (np.abs(evaluate(x) - exact) <= 4e-16 * (order + 3) * np.abs(exact) + near_a_root).all()
    assert np.isinf(evaluate([0.0])) and np.isnan(evaluate([np.nan]))
    assert_inlined(llvm)


def test_beta_from_tiny_to_huge_arguments():
    evaluate, _ = elementwise(special.beta, arity=2)
    a = spread((0, 5), (0, 100), (0, 5), (100, 300), (-3, 3))
    b = spread((0, 5), (0, 100), (1e3, 1e9), (100, 300), (0, 200))
    with mpmath.workdps(40):
        exact = [float(mpmath.beta(*point)) for point in zip(a, b, strict=True)]
    np.testing.assert_allclose(evaluate(a, b), exact, rtol=3e-13)


def test_binomial():
    evaluate, _ = elementwise(special.binomial, arity=2)
    n, k = (grid.ravel().tolist() for grid in np.mgrid[0:45, 0:50])
    assert evaluate(n, k).tolist() == list(map(math.comb, n, k))
    n, k = [-3, -3, 0.5, 7.5, 1e6, 5, -0.5, 1e4], [2, 3, 4, 2.25, 3, -1, 2001, 9998]
    np.testing.assert_allclose(evaluate(n, k), list(map(float, map(mpmath.binomial, n, k))), rtol=1e-12)


@pytest.mark.parametrize(("function", "reference"), [(bessel.bessel_i, "iv"), (bessel.bessel_k, "kv")])
def test_modified_bessel_functions(function, reference):
    evaluate, _ = elementwise(function, arity=2)
    orders, arguments = [0, 1, 2, -3, 0.5, -1.5, 2.7, 20], [1e-9, 1e-3, 0.3, 2, 9, 50, 300, 690]
    order, x = (grid.ravel() for grid in np.meshgrid(orders, arguments))
    np.testing.assert_allclose(evaluate(order, x), getattr(scipy.special, reference)(order, x), rtol=2e-13)
    assert np.isnan(evaluate([1.0], np.nan))


@pytest.mark.parametrize("order", [0, 1, -3, 40])
def test_bessel_j(order):
    evaluate, _ = elementwise(bessel.bessel_j, order)
    x = np.append(spread((-3, 3), (3, 40), (40, 2000), count=15), [0, 1e-5, 1e12])
    exact = [float(mpmath.besselj(order, value)) for value in x]
    np.testing.assert_allclose(evaluate(x), exact, rtol=1e-11)
