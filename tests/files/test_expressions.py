import json
import random

import pytest
import sympy as sp

from symham.algebra.functions import DEFINITIONS, PRIMITIVES
from symham.errors import FileError, LimitError
from symham.files.expressions import ExpressionWriter, read_expressions

x, y = sp.symbols("x y")
r = sp.Symbol("r", positive=True)


def round_trip(*expressions):
    writer = ExpressionWriter()
    indices = [writer.add(expression) for expression in expressions]
    table = read_expressions(json.loads(json.dumps(writer.nodes)))
    return [table[index] for index in indices]


@pytest.mark.parametrize(
    "expression",
    [
        sp.Float(0.1 + 0.2) * x,
        sp.Float(-5e-324) + sp.Float("0.1", 50) * y,
        sp.Float(0),
        sp.Float(1024.0),
        x / sp.factorial(25) + sp.pi * sp.EulerGamma,
        sp.Mul(2, x + y, evaluate=False),
        sp.Gt(r, 0, evaluate=False),
        (x > 0) & ((y <= 1) | sp.Ne(x, y)),
        sp.Piecewise((1, sp.Eq(x, 0)), (sp.sin(x) / x, x < 1), (sp.nan, True)),
        sp.exp(-(10**9) * x**2) * r ** sp.Rational(1234567, 10**6) * 2**x * sp.sqrt(12),
        sp.Symbol("__import__('os').system('false')\n") + sp.Symbol("\u03d5") + sp.Symbol("\u03c6"),
        -sp.oo,
    ],
    ids=range(12),
)
def test_an_expression_returns_as_the_same_tree(expression):
    [copy] = round_trip(expression)
    assert copy == expression
    assert sp.srepr(copy) == sp.srepr(expression)


def test_every_compilable_function_can_be_saved():
    for function in [*PRIMITIVES, *DEFINITIONS]:
        special = {sp.ITE: (x > 0, y > 0, y < 1), sp.polygamma: (2, x), sp.Max: (x, y), sp.Min: (x, y)}
        arguments = special.get(function) or (x, y)[: min(getattr(function, "nargs", [1]))]
        assert round_trip(function(*arguments)) == [function(*arguments)]


def test_symbols_keep_their_identity():
    first, second, plain = sp.Dummy("r", positive=True), sp.Dummy("r", positive=True), sp.Symbol("r")
    assert round_trip(first - second, r - plain) == [first - second, r - plain]


@pytest.mark.parametrize("seed", range(20))
def test_random_expressions_return(seed):
    draw = random.Random(seed)
    parts = [x, y, r, sp.Float(draw.gauss(0, 1)), sp.Rational(draw.randint(1, 9), 7)]
    unary = [
        sp.sin,
        sp.atan,
        sp.tanh,
        sp.erf,
        lambda a: a**2,
        lambda a: sp.sqrt(1 + a**2),
        lambda a: 1 / (3 + a),
    ]
    for _ in range(8):
        a, b = draw.sample(parts, 2)
        parts.append(draw.choice([a + b, a * b, a - draw.choice(unary)(b)]))
    assert round_trip(*parts) == parts


def test_an_unknown_function_is_refused_by_name_and_an_unknown_constant_is_kept_by_value():
    with pytest.raises(FileError, match="zeta"):
        round_trip(sp.zeta(x))
    assert float(*round_trip(sp.zeta(3))) == float(sp.zeta(3))


def number(p, q=1):
    return ["Rational", hex(p), hex(q)]


X = ["Symbol", "x", {"positive": True}]
COSTLY = {
    "tower": [number(9), ["Pow", 0, 0], ["Pow", 0, 1]],
    "nested powers": [number(900), ["Pow", 0, 0], ["Pow", 1, 0]],
    "power of a product": [number(10**10), X, ["Mul", 0, 1], ["Pow", 2, 0]],
    "hidden power": [number(10**10), ["log", 0], ["Mul", 0, 1], ["exp", 2]],
    "high root": [number(12), number(10**10 - 1, 10**10), ["Pow", 0, 1]],
    "exponent by division": [number(1, 10**10), number(-1), ["Pow", 0, 1], ["Pow", 0, 2]],
    "factorial": [number(10**9), ["factorial", 0]],
    "rising factorial": [X, number(10**9), ["RisingFactorial", 0, 1]],
    "tower of exponentials": [number(9), ["exp", 0], ["exp", 1], ["exp", 2], ["floor", 3]],
    "long integer": [number(2**5000)],
    "far exponent": [["Float", "0x1", 10**18, 53]],
    "doubling": [X, *(["atan2", k, k] if k % 2 else ["Add", k, k] for k in range(60))],
    "deep": [X, *(["sin", k] for k in range(5000))],
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_short_table_cannot_ask_for_endless_work(name):
    with pytest.raises(LimitError, match="the limit is"):
        read_expressions(COSTLY[name])


@pytest.mark.parametrize(
    "nodes",
    [[["sin", "x"]], [["sin", 0]], [X, ["sin", -1]], [["sympify", "1"]], [["Symbol", 1, {}]], [number(1, 0)]],
)
def test_malformed_nodes_are_refused(nodes):
    with pytest.raises(ValueError, match=r"not there|malformed"):
        read_expressions(nodes)
