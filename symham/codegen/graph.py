"""SymPy expressions as a graph of machine operations, in which equal subexpressions are one node."""

import math
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy as sp
from sympy.core.relational import Relational

from symham.algebra.functions import DEFINITIONS, PRIMITIVES, WITH_ORDER, check_compilable
from symham.algebra.quadrature import Quadrature
from symham.derivation.overflow import BySign, Ramp, SafeExp, SafeExpm1, without_overflow
from symham.errors import DeclarationError

# Repeated multiplication loses accuracy in proportion to the exponent.
LARGEST_MULTIPLIED_POWER = 32
CALL_SIZE = 10

_LOGIC = {sp.And: "&", sp.Or: "|", sp.Xor: "^", sp.Not: "not"}
_SAFE = {SafeExp: "exp", SafeExpm1: "expm1"}
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*(\[[\w +*,-]+\])?", re.ASCII)


class Entry(NamedTuple):
    """One float of an array."""

    array: str
    position: int


@dataclass(eq=False, slots=True)
class Node:
    """One operation.

    Attributes:
        operation: A leaf ("number", "entry", "name"), "+", "*", "-" (negation), "/" (reciprocal), "**",
            "call", "not", a comparison or a logical operator.
        operands: The nodes that it works on.
        detail: A leaf's value, a power's exponent, or the text of a call up to its first operand.
        size: The number of operations in the whole expression, with calls counted as several.
        form: A hash of the whole expression that ignores which leaves it has.
        first_leaf: Where the expression reads first. With `size` and `form` it orders operands, so that
            code does not depend on how SymPy sorts the names of symbols.
    """

    operation: str
    operands: tuple["Node", ...]
    detail: Any
    size: int
    form: int
    first_leaf: tuple[Any, ...]


class Graph:
    """Builds nodes. `nodes` lists them with operands before their users.

    Args:
        entries: Where each symbol is stored. Without it, symbols stand for variables of the same name.
    """

    def __init__(self, entries: Mapping[sp.Symbol, Entry] | None = None) -> None:
        self.entries = entries
        self.nodes: dict[tuple[Any, ...], Node] = {}
        self.lowered: dict[sp.Basic, Node] = {}

    def node(self, operation: str, operands: Sequence[Node] = (), detail: Any = None) -> Node:
        key = (operation, tuple(operands), detail)
        if key not in self.nodes:
            size = sum(operand.size for operand in operands) + (CALL_SIZE if operation == "call" else 1)
            form = repr((operation, detail if operands else None, [operand.form for operand in operands]))
            own = {"entry": detail, "name": (detail,)}.get(operation, ())
            first_leaf = next((operand.first_leaf for operand in operands if operand.first_leaf), own)
            self.nodes[key] = Node(*key, size, zlib.crc32(form.encode()), first_leaf)
        return self.nodes[key]

    def number(self, value: float) -> Node:
        return self.node("number", (), math.nan if math.isnan(value) else value)

    def call(self, function: str, *operands: Node) -> Node:
        return self.node("call", operands, f"{function}(")

    def combine(self, operation: str, operands: Iterable[Node]) -> Node:
        """A commutative operation on one operand or more."""
        ordered = sorted(operands, key=lambda node: (node.size, node.form, node.first_leaf))
        return self.node(operation, ordered) if len(ordered) > 1 else ordered[0]

    def value(self, expression: sp.Basic) -> Node:
        """Like `lower`, but a condition is 1 or 0."""
        node = self.lower(expression)
        if isinstance(expression, sp.Expr):
            return node
        return self.call("where", node, self.number(1.0), self.number(0.0))

    def lower(self, expression: sp.Basic) -> Node:
        """The node that computes an expression or a condition."""
        if expression not in self.lowered:
            self.lowered[expression] = self._lower(expression)
        return self.lowered[expression]

    def _lower(self, expression: sp.Basic) -> Node:
        kind, arguments = type(expression), expression.args
        if isinstance(expression, sp.Symbol):
            return self._symbol(expression)
        if expression is sp.true or expression is sp.false:
            return self.node("name", (), str(expression))
        if isinstance(expression, sp.Expr) and expression.is_number and kind is not sp.Piecewise:
            return self.number(_as_float(expression))
        if self.entries is not None and (safe := without_overflow(expression)) is not None:
            return self.lower(safe)
        if kind in DEFINITIONS:
            return self.lower(DEFINITIONS[kind](*arguments))
        if isinstance(expression, sp.Add):
            return self.combine("+", map(self.lower, arguments))
        if isinstance(expression, sp.Mul):
            return self._product(arguments)
        if isinstance(expression, sp.Pow):
            return self._power(*arguments)
        if isinstance(expression, sp.Piecewise):
            return self._piecewise(arguments)
        if isinstance(expression, Relational):
            return self.node(expression.rel_op, [self.lower(side) for side in arguments])
        if kind in _LOGIC:
            operands = [self.lower(argument) for argument in arguments]
            return self.node("not", operands) if kind is sp.Not else self.combine(_LOGIC[kind], operands)
        return self._function(expression)

    def _symbol(self, symbol: sp.Symbol) -> Node:
        if self.entries is None:
            if not _PLAIN_NAME.fullmatch(symbol.name):
                raise DeclarationError(
                    f"The symbol {symbol.name!r} cannot name a variable in generated code."
                )
            return self.node("name", (), symbol.name)
        if symbol not in self.entries:
            raise DeclarationError(
                f"The symbol {symbol.name!r} has no value. Declare it as a coordinate or as a parameter."
            )
        return self.node("entry", (), self.entries[symbol])

    def _product(self, factors: Sequence[sp.Expr]) -> Node:
        """The coefficient stays outside, so that 2xy and -xy share xy."""
        constants = [factor for factor in factors if factor.is_number]
        product = self.combine("*", [self.lower(factor) for factor in factors if not factor.is_number])
        coefficient = _as_float(sp.Mul(*constants))
        if abs(coefficient) != 1:
            return self.node("*", (self.number(coefficient), product))
        return self.node("-", (product,)) if coefficient < 0 else product

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Node:
        """Powers of one base share its square root and its reciprocal, which are the slow instructions."""
        node = self.lower(base)
        halves = 2 * float(exponent) if exponent.is_Number else math.nan
        if not (halves.is_integer() and abs(halves) <= 2 * LARGEST_MULTIPLIED_POWER):
            return self.call("power", node, self.lower(exponent))
        whole, half = divmod(abs(int(halves)), 2)
        if halves < 0:
            root, count = (self.call("sqrt", node), 2 * whole + 1) if half else (node, whole)
            return self._repeated(self.node("/", (root,)), count)
        if half and whole:
            return self.node("*", (self._repeated(node, whole), self.call("sqrt", node)))
        return self.call("sqrt", node) if half else self._repeated(node, whole)

    def _repeated(self, node: Node, count: int) -> Node:
        return {0: self.number(1.0), 1: node}.get(count) or self.node("**", (node,), count)

    def _piecewise(self, pieces: Sequence[Any]) -> Node:
        """Every piece is computed and one is selected. No operation traps, so the others have no effect."""
        node = self.number(math.nan)
        for value, condition in reversed(pieces):
            piece = self.lower(value)
            node = piece if condition is sp.true else self.call("where", self.lower(condition), piece, node)
        return node

    def _function(self, expression: sp.Basic) -> Node:
        kind, arguments = type(expression), expression.args
        if isinstance(expression, Quadrature):
            return self.call(kind.__name__, *map(self.lower, arguments))  # `render` links it by this name.
        if kind in _SAFE:
            return self.call(_SAFE[kind], self.lower(arguments[0]))
        if kind is Ramp:
            return self.lower(BySign(arguments[0], 0, arguments[0]))
        if kind is BySign:
            x, *sides = map(self.lower, arguments)
            return self.call("where", self.node("<", (x, self.number(0.0))), *sides)
        if kind not in PRIMITIVES or kind in WITH_ORDER:
            check_compilable(expression, "an expression")
        name = PRIMITIVES[kind]
        if kind in WITH_ORDER:
            return self.node("call", (self.lower(arguments[1]),), f"{name}({arguments[0]}, ")
        if kind is sp.floor:
            return self.call(name, self._quotient(*arguments))
        operands = [self.lower(argument) for argument in arguments]
        return self._pairwise(name, operands) if kind in (sp.Min, sp.Max) else self.call(name, *operands)

    def _quotient(self, expression: sp.Expr) -> Node:
        """With a true division by a constant denominator: 49 times the float 1/49 is just below 1."""
        content, rest = expression.as_content_primitive()
        if not content.is_Rational or content.q == 1:
            return self.lower(expression)
        return self.node(
            "*", (self.lower(content.p * rest), self.node("/", (self.number(float(content.q)),)))
        )

    def _pairwise(self, function: str, operands: Sequence[Node]) -> Node:
        if len(operands) == 1:
            return operands[0]
        middle = len(operands) // 2
        halves = operands[:middle], operands[middle:]
        return self.call(function, *(self._pairwise(function, half) for half in halves))


def _as_float(constant: sp.Expr) -> float:
    value = constant if constant.is_Number else constant.evalf(30)
    if not value.is_Number:
        raise DeclarationError(f"Cannot compile the constant {constant}: it is not a real number.")
    return float(value)
