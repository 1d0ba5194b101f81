"""SymPy expressions as a table of plain nodes, and back, with nothing parsed or evaluated as text.

A node is a list. It starts with its kind, and an operation goes on with the indices of earlier nodes:
`[["Symbol", "q", {}], ["Rational", "0x2", "0x1"], ["Pow", 0, 1]]` ends in q**2.
"""

from collections.abc import Sequence
from typing import Any

import sympy as sp
from mpmath.libmp import from_man_exp
from sympy.functions.elementary.piecewise import ExprCondPair

from symham.algebra.functions import DEFINITIONS, PRIMITIVES
from symham.algebra.measure import Measure
from symham.algebra.quadrature import Quadrature
from symham.codegen.integrals import applied
from symham.errors import FileError
from symham.files.growth import Growth, check_bits, growth_of, within_limit

MAX_NODES = 500_000
MAX_NAME_LENGTH = 1000

Node = list[Any]


def _quadrature(*parts: Any, evaluate: bool = True) -> sp.Expr:
    """An integral with no closed form. Its own symbols appear in generated code, so their names are fixed."""
    variable, log_weight, lower, upper, discrete, factor, *rest = parts
    parameters, arguments = tuple(rest[: len(rest) // 2]), tuple(rest[len(rest) // 2 :])
    names = ["x", *(f"a{index}" for index in range(len(arguments)))]
    own = (variable, *parameters)
    if [type(s) is sp.Symbol and s.name for s in own] != names or not (lower + upper).is_number:
        raise ValueError("an integral is malformed")
    if not log_weight.free_symbols | factor.free_symbols <= set(own):
        raise ValueError("an integral has a symbol that is not there")
    return applied(Measure(variable, log_weight, lower, upper, bool(discrete)), factor, parameters, arguments)


_STRUCTURE = (sp.Add, sp.Mul, sp.Pow, sp.Piecewise, ExprCondPair, sp.And, sp.Or, sp.Not, sp.Xor)
_RELATIONS = (sp.Eq, sp.Ne, sp.Lt, sp.Le, sp.Gt, sp.Ge)
_OPERATIONS: dict[str, Any] = {
    kind.__name__: kind for kind in (*_STRUCTURE, *_RELATIONS, *PRIMITIVES, *DEFINITIONS)
}
_OPERATIONS["Quadrature"] = _quadrature
_NUMBERS = (sp.pi, sp.E, sp.EulerGamma, sp.Catalan, sp.GoldenRatio, sp.oo, -sp.oo, sp.nan)
_CONSTANTS = {type(constant).__name__: constant for constant in (*_NUMBERS, sp.true, sp.false)}


class ExpressionWriter:
    """Collects expressions in `nodes`, with each shared part once."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._indices: dict[sp.Basic, int] = {}

    def add(self, expression: sp.Basic) -> int:
        """The index of the node that stands for `expression`."""
        if expression not in self._indices:
            self.nodes.append(self._node(expression))
            self._indices[expression] = len(self.nodes) - 1
        return self._indices[expression]

    def _node(self, expression: sp.Basic) -> Node:
        kind = type(expression).__name__
        if isinstance(expression, sp.Dummy):
            return ["Dummy", expression.name, expression.__getnewargs_ex__()[1], hex(expression.dummy_index)]
        if isinstance(expression, sp.Symbol):
            return ["Symbol", expression.name, expression.__getnewargs_ex__()[1]]
        if isinstance(expression, sp.Rational):
            return ["Rational", hex(expression.p), hex(expression.q)]
        if isinstance(expression, sp.Float):
            sign, mantissa, exponent, _ = expression._mpf_
            return ["Float", hex(-mantissa if sign else mantissa), int(exponent), expression._prec]
        if _CONSTANTS.get(kind) is expression:
            return [kind]
        if _OPERATIONS.get(kind) is type(expression):
            return [kind, *map(self.add, expression.args)]
        if isinstance(expression, Quadrature):
            measure = expression.measure
            head = (measure.variable, measure.log_weight, measure.lower, measure.upper, measure.discrete)
            parts = (*map(sp.S, head), expression.factor, *expression.parameters, *expression.args)
            return ["Quadrature", *map(self.add, parts)]
        if getattr(expression, "is_number", False) and (value := expression.evalf(30)).is_Float:
            return self._node(value)  # A constant such as zeta(3) is compiled as its value too.
        raise FileError(f"A model file cannot hold {kind}, as in {expression}.")


def read_expressions(nodes: Sequence[Node]) -> list[sp.Basic]:
    """The expression that each node stands for.

    Raises:
        LimitError: An expression is too large, too deep, or would make enormous numbers.
        ValueError: A node is malformed. SymPy's constructors may raise other errors.
    """
    within_limit("Its expressions have", len(nodes), "distinct parts", MAX_NODES)
    literal: list[sp.Basic] = []
    growths: list[Growth] = []
    for kind, *content in nodes:
        if kind in _OPERATIONS:
            if not all(type(index) is int and 0 <= index < len(literal) for index in content):
                raise ValueError(f"{kind} refers to a part that is not there")
            growths.append(growth_of(_OPERATIONS[kind], [growths[index] for index in content]))
            literal.append(_as_written(_OPERATIONS[kind], [literal[i] for i in content], growths[-1].value))
        else:
            literal.append(_atom(kind, content))
            growths.append(Growth.of_atom(literal[-1]))
    return literal


def _as_written(operation: Any, arguments: list[sp.Basic], evaluated: sp.Basic) -> sp.Basic:
    """The very tree that was saved: SymPy would turn 2*(x + y) into 2*x + 2*y, which compiles differently."""
    if type(evaluated) is operation and evaluated.args == tuple(arguments):
        return evaluated
    if operation is ExprCondPair:
        return ExprCondPair(*arguments)
    return operation(*arguments, evaluate=False)


def _atom(kind: str, content: list[Any]) -> sp.Basic:
    match kind, content:
        case "Symbol", [str(name), dict(assumptions)]:
            return sp.Symbol(_name(name), **_assumptions(assumptions))
        case "Dummy", [str(name), dict(assumptions), str(index)]:
            return sp.Dummy(_name(name), _integer(index), **_assumptions(assumptions))
        case "Rational", [str(numerator), str(denominator)] if _integer(denominator) > 0:
            return sp.Rational(_integer(numerator), _integer(denominator))
        case "Float", [str(digits), int(exponent), int(precision)] if precision > 0:
            check_bits(max(abs(exponent), precision))
            return sp.Float._new(from_man_exp(_integer(digits), exponent, precision), precision, zero=False)
        case _, [] if kind in _CONSTANTS:
            return _CONSTANTS[kind]
    raise ValueError(f"{str(kind)[:40]!r} is unknown or malformed")


def _integer(digits: str) -> int:
    value = int(digits, 16)
    check_bits(value.bit_length())
    return value


def _name(name: str) -> str:
    within_limit("A symbol's name has", len(name), "characters", MAX_NAME_LENGTH)
    name.encode()  # Refuses the halves of characters that JSON can spell.
    return name


def _assumptions(assumptions: dict[str, Any]) -> dict[str, bool | None]:
    if not all(key.isidentifier() and isinstance(value, bool | None) for key, value in assumptions.items()):
        raise ValueError("a symbol's assumptions are malformed")
    return assumptions
