import pytest
import sympy as sp

from symham.cli.notation import formula, formulas, number
from symham.errors import InputError

SYMBOLS = q, p, lam, braced, e, gamma = [
    sp.Symbol(name) for name in ("q", "p", "lambda", "q_{1}", "e", "gamma")
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("p^2/2 - cos(q)", p**2 / 2 - sp.cos(q)),
        (" -q**-1 + +p - (q - p)", -1 / q + 2 * p - q),
        ("-q^2^3", -(q**8)),
        ("lambda*q_{1} + q", lam * braced + q),
        ("1.e-3*e + 2e3*E", 0.001 * e + 2000.0 * sp.E),
        ("gamma*gamma(q)", gamma * sp.gamma(q)),
        ("sqrt(abs(q))*ln(pi) + atan2(q, p)", sp.sqrt(abs(q)) * sp.log(sp.pi) + sp.atan2(q, p)),
        ("+".join(["q"] * 500), 500 * q),
    ],
    ids=range(8),
)
def test_a_formula_means_what_it_says(text, expected):
    assert formula(text, SYMBOLS, "--known") == expected


def test_commas_part_formulas_and_numbers_may_be_formulas():
    assert formulas("0, -Max(q, p)", SYMBOLS, "--force") == [0, -sp.Max(q, p)]
    assert number("pi/2", "--start") == float(sp.pi / 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + 1", "'x' is not one of the symbols 'q', 'p'"),
        ("print(1)", "'print' is not a known function"),
        ("q.name", "not a formula"),
        ("'q'", "not a formula"),
        ("2 q", "not a formula"),
        ("", "not a formula"),
        ("sin(q, p)", "exactly 1 argument"),
        ("0,5*q", "takes one formula"),
        ("9^9^9", "the limit is"),
        ("(" * 500 + "q" + ")" * 500, "not a formula"),
    ],
    ids=range(10),
)
def test_anything_else_is_refused_with_the_option(text, message):
    with pytest.raises(InputError, match=f"--known.*{message}"):
        formula(text, SYMBOLS, "--known")
