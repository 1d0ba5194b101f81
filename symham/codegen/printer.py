"""The text of one expression."""

import math
from collections.abc import Iterable, Mapping
from enum import IntEnum
from fractions import Fraction

import sympy as sp

from symham.codegen.graph import Graph, Node


class Binding(IntEnum):
    """How tightly a piece of text holds together."""

    LOGIC = 0
    SUM = 1
    PRODUCT = 2
    POWER = 3
    ATOM = 4


def code(expression: sp.Basic) -> str:
    """An expression or a condition in one line. Symbols must be named like variables, or like ``u[0]``."""
    return Printer({}).text(Graph().lower(sp.sympify(expression, strict=True)))


def statements(steps: Iterable[tuple[sp.Symbol, sp.Basic]]) -> str:
    """One assignment a line."""
    return "\n".join(f"{code(symbol)} = {code(expression)}" for symbol, expression in steps)


def number(value: float) -> str:
    """Text that evaluates to exactly this float. A simple fraction is shown as one."""
    if not math.isfinite(value):
        return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    text = repr(value)
    if len(text) > 12 and abs(value) < 1e6:
        for unit, suffix in ((1.0, ""), (math.pi, "*np.pi")):
            fraction = Fraction(value / unit).limit_denominator(1000)
            if fraction.numerator / fraction.denominator * unit == value:
                return "np.pi" if fraction == 1 and suffix else f"{fraction}{suffix}"
    return text


class Printer:
    """Prints nodes, down to those that have a name."""

    def __init__(self, names: Mapping[Node, str]) -> None:
        self.names = names

    def text(self, node: Node, at_least: Binding = Binding.LOGIC) -> str:
        """The node's text, in brackets unless it binds `at_least` this tightly."""
        text, binding = (self.names[node], Binding.ATOM) if node in self.names else self._spelled(node)
        return text if binding >= at_least else f"({text})"

    def terms(self, node: Node) -> list[str]:
        """The terms of a sum, each after its sign, with a positive one first if there is any."""
        constants_last = sorted(node.operands, key=lambda term: term.operation == "number")
        texts = [self.text(term, Binding.SUM) for term in constants_last]
        signed = [f"- {text[1:]}" if text[0] == "-" else f"+ {text}" for text in texts]
        for position, term in enumerate(constants_last):
            if self._is(term, "+"):
                signed[position] = f"+ ({texts[position]})"
        first = next((position for position, text in enumerate(signed) if text[0] == "+"), 0)
        return [signed.pop(first), *signed]

    def _is(self, node: Node, operation: str) -> bool:
        return node.operation == operation and node not in self.names

    def _spelled(self, node: Node) -> tuple[str, Binding]:
        operands = node.operands
        match node.operation:
            case "name":
                return node.detail, Binding.ATOM
            case "entry":
                return f"{node.detail.array}[{node.detail.position}]", Binding.ATOM
            case "number":
                text = number(node.detail)
                return text, Binding.PRODUCT if text[0] == "-" or {"/", "*"} & set(text) else Binding.ATOM
            case "call":
                return f"{node.detail}{', '.join(map(self.text, operands))})", Binding.ATOM
            case "+":
                return joined_terms(self.terms(node)), Binding.SUM
            case "-":
                return f"-{self.text(operands[0], Binding.PRODUCT)}", Binding.PRODUCT
            case "**" if not self._is(operands[0], "/"):
                return f"{self.text(operands[0], Binding.ATOM)}**{node.detail}", Binding.POWER
            case "*" | "/" | "**":
                return self._fraction(node), Binding.PRODUCT
            case "not":
                return f"not {self.text(operands[0], Binding.ATOM)}", Binding.LOGIC
            case operator:
                sides = [self.text(operand, Binding.SUM) for operand in operands]
                return f" {operator} ".join(sides), Binding.LOGIC

    def _fraction(self, product: Node) -> str:
        above: list[str] = []
        below: list[str] = []
        pending = [product]
        while pending:
            factor = pending.pop()
            if self._is(factor, "*"):
                pending.extend(reversed(factor.operands))
            elif self._is(factor, "/"):
                below.append(self.text(factor.operands[0], Binding.POWER))
            elif self._is(factor, "**") and self._is(factor.operands[0], "/"):
                below.append(f"{self.text(factor.operands[0].operands[0], Binding.ATOM)}**{factor.detail}")
            else:
                above.append(self.text(factor, Binding.POWER if above else Binding.PRODUCT))
        numerator, denominator = "*".join(above) or "1.0", "*".join(below)
        if not below:
            return numerator
        return f"{numerator}/{denominator}" if len(below) == 1 else f"{numerator}/({denominator})"


def joined_terms(terms: list[str]) -> str:
    """The sum of terms as `Printer.terms` gives them."""
    text = " ".join(terms)
    return text[2:] if text[0] == "+" else f"-{text[2:]}"
