import math

import numpy as np
import pytest
import sympy as sp

from symham.codegen.printer import code, number, statements
from symham.errors import DeclarationError

x, y, z = sp.symbols("x y z")


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (y - 2 * x + 1, "y - 2.0*x + 1.0"),
        (-((x + y) / (z * x**2)), "-(x + y)/(z*x**2)"),
        (5 * x / 3 + 2 * sp.pi, "5/3*x + 2*np.pi"),
        (x ** sp.Rational(5, 2), "x**2*sqrt(x)"),
        (x**y, "power(x, y)"),
        (sp.Piecewise((x, (x > 0) & (y <= 1)), (0, True)), "where((x > 0.0) & (y <= 1.0), x, 0.0)"),
        (sp.Symbol("u[3*j + 1]") ** 2, "u[3*j + 1]**2"),
    ],
)
def test_code_reads_as_a_person_would_write_it(expression, text):
    assert code(expression) == text


def test_statements():
    assert statements([(x, y / z), (y, sp.exp(-x))]) == "x = y/z\ny = exp(-x)"


def test_numbers_keep_all_their_bits():
    fractions = [n / d * unit for n in range(-9, 9) for d in range(1, 30) for unit in (1, math.pi)]
    for value in [
        0.1 + 0.2,
        5e-324,
        1e308,
        -math.inf,
        *fractions,
        *np.random.default_rng(0).normal(size=99).tolist(),
    ]:
        assert eval(number(value), {"np": np}) == value
    assert code(sp.Float(0.1 + 0.2) * x) == "0.30000000000000004*x"


def test_a_name_that_is_not_a_variable_is_never_printed():
    with pytest.raises(DeclarationError, match="cannot name a variable"):
        code(sp.Symbol("print('hello')") + 1)
