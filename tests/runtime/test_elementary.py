import mpmath
import numpy as np
import pytest
from machine_code import elementwise, is_vectorised, ulps

from symham.runtime import elementary, trigonometric

random = np.random.default_rng(0)
EDGES = np.array([0, 1, -1, 0.5, -2, 3, 2.5, -2.5, 800, -800, 1e300, -1e300, np.inf, -np.inf, np.nan])


def between(low, high):
    return random.uniform(low, high, 200)


def decades(low, high):
    return 10 ** between(low, high)


UNARY = {
    elementary.exp: (np.exp, [between(-1, 1), between(-708, 709.78), [709.78]]),
    elementary.expm1: (np.expm1, [between(-1, 1), between(-50, 709.78), -decades(-300, 0)]),
    elementary.log: (np.log, [between(0.5, 2), decades(-323, 308), 1 + decades(-15, 0)]),
    elementary.log1p: (np.log1p, [between(-1, 2), decades(-300, 308)]),
    elementary.sinh: (np.sinh, [between(-3, 3), between(700, 710.47), decades(-300, 0)]),
    elementary.cosh: (np.cosh, [between(-3, 3), between(-710.47, -700)]),
    elementary.tanh: (np.tanh, [between(-3, 3), decades(-20, 3)]),
    elementary.asinh: (np.arcsinh, [between(-3, 3), decades(-30, 308)]),
    elementary.acosh: (np.arccosh, [1 + decades(-15, 1), decades(0, 308)]),
    elementary.atanh: (np.arctanh, [between(-1, 1), decades(-30, 0)]),
    elementary.floor: (np.floor, [between(-9, 9), decades(-30, 30), -decades(-30, 30), [2.0**52 - 0.5]]),
    elementary.sign: (np.sign, [between(-1, 1)]),
    trigonometric.sin: (np.sin, [between(-9, 9), decades(-30, 6), np.arange(1, 200) * np.pi, [1e22]]),
    trigonometric.cos: (np.cos, [between(-9, 9), -decades(-30, 6), np.arange(1, 200) * np.pi / 2]),
    trigonometric.tan: (np.tan, [between(-9, 9), [np.pi / 2]]),
    trigonometric.asin: (np.arcsin, [between(-1, 1), decades(-30, 0), 1 - decades(-15, 0)]),
    trigonometric.acos: (np.arccos, [between(-1, 1), 1 - decades(-15, 0)]),
    trigonometric.atan: (np.arctan, [between(-3, 3), decades(-30, 308)]),
}


@pytest.mark.parametrize("function", UNARY, ids=lambda function: function.__name__)
def test_is_accurate_everywhere_and_vectorises(function):
    from_numpy, samples = UNARY[function]
    evaluate, llvm = elementwise(function)
    x = np.concatenate(samples)
    assert ulps(evaluate(x), getattr(mpmath, function.__name__), x) < 3.5
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(evaluate(np.tile(EDGES, 4)), from_numpy(np.tile(EDGES, 4)), rtol=1e-15)
    assert is_vectorised(llvm)


def test_sine_of_huge_arguments():
    evaluate, _ = elementwise(trigonometric.sin)
    x = np.ldexp(random.uniform(-2, 2, 1004), np.arange(20, 1024))
    with mpmath.workdps(30):
        exact = np.array([float(mpmath.sin(value)) for value in x])
    np.testing.assert_allclose(evaluate(x), exact, rtol=5e-16, atol=2e-18)


@pytest.mark.parametrize(
    ("function", "exact"), [(trigonometric.quick_sin, np.sin), (trigonometric.quick_cos, np.cos)]
)
def test_the_pair_loops_circular_functions_are_as_accurate_as_their_argument(function, exact):
    evaluate, llvm = elementwise(function)
    x = np.concatenate([between(-9, 9), decades(-30, 6), np.arange(200) * np.pi / 2, -decades(6, 300)])
    assert (
        abs(evaluate(x) - exact(x)) <= np.where(abs(x) < 2**20, 4e-16, np.minimum(3e-16 * abs(x), 2))
    ).all()
    assert np.isnan(evaluate(np.tile([np.inf, np.nan], 8))).all()
    assert is_vectorised(llvm)


def test_exp_flushes_subnormal_results_and_overflows_on_time():
    evaluate, _ = elementwise(elementary.exp)
    assert not evaluate(np.linspace(-760, -708.1, 500)).any()
    assert np.isposinf(evaluate(np.linspace(709.783, 720, 500))).all()


def test_power_keeps_its_digits_for_large_exponents():
    evaluate, llvm = elementwise(elementary.power, arity=2)
    x = np.concatenate([between(0.7, 1.42), decades(-300, 300), between(0, 9)])
    y = np.concatenate([between(-1900, 1900), between(-1, 1), between(-9, 9)])
    assert ulps(evaluate(x, y), mpmath.power, x, y) < 3
    assert is_vectorised(llvm)


@pytest.mark.parametrize(
    ("function", "from_numpy"),
    [
        (elementary.power, np.power),
        (elementary.minimum, np.minimum),
        (elementary.maximum, np.maximum),
        (trigonometric.atan2, np.arctan2),
    ],
)
def test_two_arguments_at_every_pair_of_edges(function, from_numpy):
    evaluate, _ = elementwise(function, arity=2)
    x, y = (grid.ravel() for grid in np.meshgrid(EDGES, EDGES))
    with np.errstate(all="ignore"):
        expected = from_numpy(x, y)
    if function is elementary.power:
        expected[np.isneginf(x) & (y != np.floor(y))] = np.nan  # As for every other negative base.
    np.testing.assert_allclose(evaluate(x, y), expected, rtol=1e-15, atol=3.2e-308)
