"""Formulas as terms that each have a Taylor recurrence. Running generated code on terms records it.

Constant factors stay outside products and quotients, and powers of one base merge, since each product of two
series costs as much as all the rest of a term.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from symham.runtime import elementary, special, trigonometric

# The rules. A term of no rule has only a value.
LEAF, SUM, SCALED, PRODUCT, QUOTIENT, POWER, FUNCTION, RAMP, SELECT, NO_RULE = range(10)

Operand = Any  # A term or a float.


class Tape:
    """Terms in an order in which they can be computed, each once."""

    def __init__(self) -> None:
        self.terms: dict[tuple[Any, ...], Term] = {}

    def leaf(self, name: tuple[str, int], varies: bool) -> "Term":
        term = self.term(LEAF, name)
        term.degree = int(varies)
        return term

    def term(self, rule: int, formula: Any, *operands: Operand) -> "Term":
        key = (rule, formula, *(("term", x.index) if isinstance(x, Term) else x for x in operands))
        if key not in self.terms:
            self.terms[key] = Term(self, rule, formula, operands)
        return self.terms[key]


def _condition(formula: Callable[..., Any]) -> Any:
    """It is held during a step. Switches are modes by now, so it only chooses among forms of one function."""

    def compare(a: "Term", b: Operand) -> "Term":
        term = a.tape.term(NO_RULE, formula, a, b)
        term.degree = 0
        return term

    return compare


class Term:
    """One operation.

    Attributes:
        formula: Gives its value from those of its operands.
        degree: As a polynomial in what varies, or infinity. A constant has degree 0.
    """

    def __init__(self, tape: Tape, rule: int, formula: Any, operands: tuple[Operand, ...]) -> None:
        self.tape, self.rule, self.formula, self.operands = tape, rule, formula, operands
        self.index, degrees = len(tape.terms), [degree(x) for x in operands]
        self.degree: float = sum(degrees) if rule == PRODUCT else max(degrees, default=0)
        if self.degree and rule in (QUOTIENT, POWER, FUNCTION):
            self.degree = math.inf

    def __add__(self, other: Operand) -> Operand:
        if not isinstance(other, Term):
            return self.tape.term(SUM, operator.add, self, other) if other else self
        (a, x), (b, y) = sorted([split(self), split(other)], key=lambda pair: pair[1].index)
        if not isinstance(a, Term) and not isinstance(b, Term) and abs(a) == abs(b):  # y - x reuses x - y.
            return self.tape.term(SUM, operator.add, x, y * (b / a)) * a
        return self.tape.term(SUM, operator.add, x * a, y * b)

    def __mul__(self, other: Operand) -> Operand:
        if not degree(other):
            factor, core = split(self)
            if self.degree:
                factor, other = other, factor * other
            return self.tape.term(SCALED, operator.mul, core, other) if _differs(other, 1) else core
        if not self.degree:
            return other * self
        (a, x), (b, y) = sorted([split(self), split(other)], key=lambda pair: pair[1].index)
        (first, m), (second, n) = _as_power(x), _as_power(y)
        if first is second and POWER in (x.rule, y.rule):
            return power(first, m + n) * (a * b)
        return self.tape.term(PRODUCT, operator.mul, x, y) * (a * b)

    def __truediv__(self, other: Operand) -> Operand:
        return _divided(self, other) if degree(other) else self * (1 / other)

    def __rtruediv__(self, other: Operand) -> Operand:
        return (
            _divided(other, self) if self.degree else self.tape.term(QUOTIENT, operator.truediv, other, self)
        )

    def __pow__(self, count: int) -> Operand:
        factor, core = split(self)
        if count > 1 and core.rule == POWER and core.degree:
            return power(core.operands[0], core.operands[1] * count) * factor**count
        half = self ** (count // 2) if count > 1 else 1.0
        return half * half * self if count % 2 else half * half

    def __neg__(self) -> Operand:
        return self * -1.0

    def __sub__(self, other: Operand) -> Operand:
        return self + -other

    def __rsub__(self, other: Operand) -> Operand:
        return -(self + -other)

    def __abs__(self) -> "Term":
        return self.tape.term(NO_RULE, abs, self)

    __radd__, __rmul__, __hash__ = __add__, __mul__, object.__hash__
    __lt__, __le__, __gt__, __ge__ = map(_condition, (operator.lt, operator.le, operator.gt, operator.ge))
    __and__, __or__, __xor__ = map(_condition, (operator.and_, operator.or_, operator.xor))
    __eq__, __ne__ = _condition(lambda a, b: a.equals(b)), _condition(lambda a, b: ~a.equals(b))


def degree(x: Operand) -> float:
    return x.degree if isinstance(x, Term) else 0


def _differs(x: Operand, number: float) -> bool:
    return isinstance(x, Term) or x != number


def split(x: Operand) -> tuple[Operand, Operand]:
    """A constant factor and the rest."""
    return x.operands[::-1] if degree(x) and x.rule == SCALED else (1.0, x)


def _as_power(x: Term) -> tuple[Term, Operand]:
    return x.operands if x.rule == POWER else (x, 1.0)


def _divided(above: Operand, below: Term) -> Operand:
    (a, x), (b, y) = split(above), split(below)
    if y.rule == POWER:
        return above * power(y.operands[0], -y.operands[1]) / b
    if not degree(x):
        a, x = x, 1.0
    return below.tape.term(QUOTIENT, operator.truediv, x, y) * (a / b)


def _power(base: Any, exponent: Any) -> Any:
    halves = 2 * exponent if isinstance(exponent, float) else math.nan
    if not (halves.is_integer() and halves % 2 and abs(halves) < 64):
        return elementary.power(base, type(base)(base.builder, base.operand(exponent)))
    value = math.prod([base] * int(abs(exponent)), start=elementary.sqrt(base))
    return value if exponent > 0 else 1 / value


def power(base: Operand, exponent: Operand) -> Operand:
    if degree(exponent) or not isinstance(base, Term):
        return exp(exponent * (log(base) if isinstance(base, Term) else math.log(base)))
    if not isinstance(exponent, Term) and exponent == int(exponent):
        return base ** int(exponent) if exponent >= 0 else 1.0 / base ** int(-exponent)
    return base.tape.term(POWER, _power, base, exponent)


def sqrt(x: Term) -> Operand:
    return power(x, 0.5)


def where(condition: Term, if_true: Operand, if_false: Operand) -> Term:
    return condition.tape.term(SELECT, _chosen, condition, if_true, if_false)


def _chosen(mask: Any, if_true: Any, if_false: Any) -> Any:
    return mask.choose(if_true, if_false)


# For each function, its derivatives from its value and its arguments.
SLOPES: dict[Any, Callable[..., tuple[Operand, ...]]] = {}


def _function(formula: Any, slopes: Callable[..., tuple[Operand, ...]] | None = None) -> Callable[..., Term]:
    if slopes:
        SLOPES[formula] = slopes

    def apply(*operands: Operand) -> Term:
        tape = next(x.tape for x in operands if isinstance(x, Term))
        return tape.term(FUNCTION if slopes else NO_RULE, formula, *operands)

    return apply


exp = _function(elementary.exp, lambda w, x: (w,))
expm1 = _function(elementary.expm1, lambda w, x: (exp(x),))
log = _function(elementary.log, lambda w, x: (1.0 / x,))
log1p = _function(elementary.log1p, lambda w, x: (1.0 / (x + 1.0),))
sin = _function(trigonometric.sin, lambda w, x: (cos(x),))
cos: Any = _function(trigonometric.cos, lambda w, x: (-sin(x),))
tan = _function(trigonometric.tan, lambda w, x: (w * w + 1.0,))
sinh = _function(elementary.sinh, lambda w, x: (cosh(x),))
cosh: Any = _function(elementary.cosh, lambda w, x: (sinh(x),))
tanh = _function(elementary.tanh, lambda w, x: (1.0 - w * w,))
asin = _function(trigonometric.asin, lambda w, x: (power(1.0 - x * x, -0.5),))
acos = _function(trigonometric.acos, lambda w, x: (-power(1.0 - x * x, -0.5),))
atan = _function(trigonometric.atan, lambda w, x: (1.0 / (x * x + 1.0),))
atan2 = _function(trigonometric.atan2, lambda w, y, x: (x / (x * x + y * y), -y / (x * x + y * y)))
asinh = _function(elementary.asinh, lambda w, x: (power(x * x + 1.0, -0.5),))
acosh = _function(elementary.acosh, lambda w, x: (power(x * x - 1.0, -0.5),))
atanh = _function(elementary.atanh, lambda w, x: (1.0 / (1.0 - x * x),))
erf = _function(special.erf, lambda w, x: (exp(-x * x) * (2 / math.sqrt(math.pi)),))
erfc = _function(special.erfc, lambda w, x: (exp(-x * x) * (-2 / math.sqrt(math.pi)),))
sign, floor = _function(elementary.sign), _function(elementary.floor)
minimum, maximum = _function(elementary.minimum), _function(elementary.maximum)

FUNCTIONS = (
    *("abs", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cos", "cosh", "erf", "erfc", "exp"),
    *("expm1", "floor", "log", "log1p", "maximum", "minimum", "power", "sign", "sin", "sinh", "sqrt", "tan"),
    *("tanh", "where"),
)
