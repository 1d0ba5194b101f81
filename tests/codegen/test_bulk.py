"""The loop for many points gives what the loop for one gives, which other tests hold to SymPy."""

import numpy as np
import pytest
import sympy as sp
from reference import data, mismatch

import symham as sh
from symham.codegen.pairs import pair_loops
from symham.derivation.circles import on_circles
from symham.kernels import Gaussian, Matern32, Polynomial
from symham.runtime.functionals import Functionals

x, y, (ell, period) = sp.symbols("x:3"), sp.symbols("y:3"), sp.symbols("ell T")
e = sp.Matrix(x) - sp.Matrix(y)
PERIODIC = sh.Kernel(
    sp.exp(-(sp.sin(sp.pi * e[0] / period) ** 2) / ell**2 + sp.cos(e[2]) + sp.cos(2 * e[2]) - e[1] ** 2),
    x,
    y,
    {ell: 0.4, period: 1.3},
)


def loops_of(kernel):
    layout = kernel.layout(x)
    return pair_loops(layout.parts[0].formula, np.array([setting.value for setting in layout.settings]))


@pytest.mark.parametrize(
    ("kernel", "offset"),
    [(Gaussian([0.5, 2, 1]), 1e9), (2 * Matern32(0.7) + Polynomial(2, 3.0).on(x[1:]), 0), (PERIODIC, 1e9)],
)
def test_both_loops_agree_however_far_the_points_are_from_the_origin(kernel, offset):
    loops, random = loops_of(kernel), np.random.default_rng(0)
    function = Functionals(offset + random.normal(size=(301, 3)), random.normal(size=(301, 1, 3)))
    points = np.vstack([function.points[:5], offset + random.normal(size=(30, 3)), [[offset + 99] * 3]])
    expected = loops.applied(Functionals(points, np.tile(np.eye(3), (36, 1, 1))), function).reshape(-1, 3)
    assert mismatch(loops.in_bulk(loops.settings, function)(points), expected) < 1e-13


def test_a_periodic_kernel_needs_no_sine_for_a_pair():
    circles = on_circles(PERIODIC.parts(x)[0].formula)
    assert circles.kept == (1,) and circles.formula.width == 7
    assert not circles.formula.expression.has(sp.sin, sp.cos)


def test_a_kernel_whose_functions_loop_keeps_the_other_loop():
    loops = loops_of(sh.Kernel(sp.besseli(0, sp.exp(x[0] + y[0])), x, y))
    assert loops.in_bulk(loops.settings, Functionals(np.zeros((99, 3)), np.ones((99, 1, 3)))) is None


def test_a_field_at_many_states_is_that_at_few_and_names_a_bad_row():
    chain = sh.catalog.toda_chain(8)
    z, zdot = data(chain, 20)
    model = sh.fit(chain.system, z, zdot, Gaussian(3.0).summed_over(chain.sites), 1e-3, "dense")
    many = chain.sample(10_001, 1)
    assert model._field_loop(len(many)) is not model._field_loop(100)
    assert mismatch(model.vector_field(many)[::101], model.vector_field(many[::101])) < 1e-12
    many[9000, :2] = 1e308, -1e308
    with pytest.raises(sh.InputError, match="in row 9000"):
        model.vector_field(many)
