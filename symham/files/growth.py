"""Bounds on what SymPy will make of an operation, found before it is let loose on one.

SymPy computes as it builds, and a few bytes can ask it for 9**9**9 or the factorial of a billion.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from symham.algebra.expressions import MAX_DEPTH, MAX_SIZE
from symham.errors import LimitError

MAX_BITS = 4096
MAX_DEGREE = 10_000
MAX_FACTORIAL = 1000
MAX_ALTERNATIVES = 1000

_FACTORIALS = (
    *(sp.factorial, sp.gamma, sp.loggamma, sp.polygamma, sp.beta, sp.binomial),
    *(sp.RisingFactorial, sp.FallingFactorial, sp.besseli, sp.besselj, sp.besselk),
)
_HUGE = 1e300


@dataclass(frozen=True)
class Growth:
    """An evaluated expression with its bounds.

    Attributes:
        value: The expression.
        size: Its nodes, written out.
        depth: Its levels.
        height: A bound on the coefficients that multiplying it out would give.
        degree: The power to which it raises a machine-sized number, all nested powers together.
        constant: Whether it is free of symbols.
    """

    value: sp.Basic
    size: int = 1
    depth: int = 0
    height: float = 1.0
    degree: float = 1.0
    constant: bool = False

    @classmethod
    def of_atom(cls, atom: sp.Basic) -> "Growth":
        if not (atom.is_Rational or atom.is_Float):
            return cls(atom, constant=not atom.is_Symbol)
        bits = max(abs(atom.p), atom.q).bit_length() if atom.is_Rational else 0
        return cls(atom, height=_clipped(abs(float(atom))), degree=max(1, bits / 64), constant=True)


def check_bits(bits: float) -> None:
    """Refuse a number of this many binary digits if they are too many."""
    within_limit("A number has", bits, "binary digits", MAX_BITS)


def growth_of(operation: Any, arguments: Sequence[Growth]) -> Growth:
    """Apply `operation`, unless its result or the work would be past a limit."""
    size = within_limit("An expression has", 1 + sum(x.size for x in arguments), "operations", MAX_SIZE)
    depth = within_limit("An expression is nested", 1 + max(x.depth for x in arguments), "deep", MAX_DEPTH)
    degree = within_limit("Nested powers reach", _degree(operation, arguments), "in degree", MAX_DEGREE)
    if operation not in (sp.Add, sp.Mul):
        within_limit(f"{operation.__name__} has", len(arguments), "arguments", MAX_ALTERNATIVES)
    if operation in _FACTORIALS:
        largest = max((part.height for part in arguments if part.constant), default=0)
        within_limit(f"{operation.__name__} is taken of", largest, "as a constant", MAX_FACTORIAL)
    value = operation(*(part.value for part in arguments))
    height = _height(operation, arguments)
    constant = value.is_Number or all(part.constant for part in arguments)
    if constant and isinstance(value, sp.Expr):
        magnitude = abs(value.evalf(3))
        if magnitude.is_Float and magnitude:
            check_bits(abs(magnitude.num.exp))
            height = max(height, _clipped(float(magnitude)))
    if value.is_Rational:
        degree = max(degree, Growth.of_atom(value).degree)
    return Growth(value, int(size), int(depth), height, degree, constant)


def _degree(operation: Any, arguments: Sequence[Growth]) -> float:
    inner = max(part.degree for part in arguments)
    if operation is sp.exp and arguments[0].value.has(sp.log):  # exp(n log 2) becomes 2**n.
        return inner * arguments[0].height
    if operation is not sp.Pow:
        return inner
    base, exponent = arguments
    degree = base.degree * exponent.height * (base.height if exponent.value.has(sp.log) else 1)
    if exponent.value.is_Rational and abs(base.value.as_coeff_Mul(rational=True)[0]) != 1:
        # To simplify 12**(p/q), SymPy raises the prime factors to powers near p and q.
        degree = base.degree * min(max(abs(exponent.value.p), exponent.value.q), 10**300)
    return max(inner, degree)


def _height(operation: Any, arguments: Sequence[Growth]) -> float:
    heights = [part.height for part in arguments]
    if operation is sp.Add:
        return _clipped(sum(heights))
    if operation is sp.Mul:
        return _clipped(math.prod(heights))
    if operation is sp.Pow:
        return math.exp(min(math.log(heights[0]) * heights[1], math.log(_HUGE)))
    return max(heights)


def _clipped(height: float) -> float:
    return min(max(height, 1.0), _HUGE)


def within_limit(subject: str, amount: float, unit: str, limit: int) -> float:
    if amount > limit:
        shown = f"{amount:,.0f}" if amount < 1e12 else "over a trillion"
        raise LimitError(f"{subject} {shown} {unit}, and the limit is {limit:,}.")
    return amount
