import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.algebra.calculus import derivative, gradient
from symham.algebra.expressions import declared

q, p = sp.symbols("q p")


def test_a_symbol_of_the_same_name_is_the_declared_one():
    assert declared(sp.Symbol("q", positive=True) ** 2, [q], "H") == q**2


def test_numbers_keep_their_bits():
    assert float(declared(0.1 + 0.2, [], "H")) == 0.1 + 0.2
    assert declared(np.int64(3), [], "H") == 3


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("q + 1", "never parsed"),
        (["q"], "Expected a SymPy expression"),
        (None, "Expected"),
        (q > 0, "scalar"),
        (sp.Matrix([q, q]), "scalar"),
        (q + p, "Undeclared symbol p"),
        (sp.I * q, "real"),
        (float("nan"), "finite"),
        (q / 0, "finite|real"),
        (sp.LambertW(q), "LambertW"),
        (sp.Function("V")(q), "V is not supported"),
    ],
)
def test_refusals(value, message):
    with pytest.raises(sh.DeclarationError, match=message):
        declared(value, [q], "H")


def test_an_expression_that_explodes_is_refused_without_being_written_out():
    expr = q
    for _ in range(40):
        expr = sp.Add(sp.sin(expr, evaluate=False), sp.cos(expr, evaluate=False), evaluate=False)
    with pytest.raises(sh.LimitError, match="limit"):
        declared(expr, [q], "H")


def test_kinks_of_plain_symbols():
    assert derivative(abs(q), q).subs(q, -2) == -1
    assert derivative(derivative(abs(q) ** 3, q), q).subs(q, -2) == 12
    assert derivative(derivative(abs(q) ** 2, q), q).subs(q, 0) == 2
    assert derivative(sp.sign(q) + sp.Heaviside(q) + sp.floor(q), q) == 0
    assert [derivative(sp.Max(q, 2 * q), q).subs(q, at) for at in (-1, 1)] == [1, 2]


def test_a_guard_stays_on_its_branch():
    slope = derivative(sp.Piecewise((1, sp.Eq(q, 0)), (sp.sin(q) / q, True)), q)
    assert slope.subs(q, 0) == 0
    assert slope.subs(q, 1) == sp.cos(1) - sp.sin(1)


@pytest.mark.parametrize(
    "expr",
    [
        q**p * sp.exp(q * p),
        sp.atan2(q, p) / sp.sqrt(q**2 + p**2),
        sp.besselj(2, q * p) + sp.polygamma(1, q) * sp.erf(p),
        sp.beta(q, p) + sp.asinh(q) * sp.sec(p) + sp.sinc(q),
    ],
    ids=str,
)
def test_gradients_agree_with_sympy(expr):
    for i, partial in gradient(expr, [q, p]).items():
        assert abs((partial - expr.diff([q, p][i])).evalf(subs={q: 0.7, p: 1.3})) < 1e-13


def test_sinc_has_its_derivatives_at_zero():
    slope = derivative(sp.sinc(2 * q), q)
    assert (slope.subs(q, 0), derivative(slope, q).subs(q, 0)) == (0, -sp.Rational(4, 3))
    assert sp.simplify(slope.subs(q, 1) - sp.diff(sp.sin(2 * q) / (2 * q), q).subs(q, 1)) == 0


def test_the_partials_of_a_long_product_are_in_sympys_own_form():
    factors = sp.symbols("x:20")
    product = (
        -3 * sp.sqrt(2) * sp.Mul(*factors) * (factors[0] + factors[1]) * sp.exp(factors[2]) / factors[3] ** 3
    )
    assert gradient(product, factors) == {i: product.diff(factor) for i, factor in enumerate(factors)}
