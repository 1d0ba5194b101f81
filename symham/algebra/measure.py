"""A positive weight on an interval or on a run of integers, and where its mass may lie."""

from dataclasses import dataclass, replace

import sympy as sp
from sympy.core.relational import Relational

_KINKED = (sp.Abs, sp.sign, sp.Heaviside)


@dataclass(frozen=True)
class Measure:
    """The weight ``exp(log_weight)`` on the reals, or the integers, from `lower` to `upper`.

    Every symbol but `variable` is a parameter. The limits are numbers, and may be infinite.
    """

    variable: sp.Symbol
    log_weight: sp.Expr
    lower: sp.Expr
    upper: sp.Expr
    discrete: bool = False

    @property
    def is_whole_line(self) -> bool:
        return not self.discrete and (self.lower, self.upper) == (-sp.oo, sp.oo)

    def weighted(self, log_weight: sp.Expr) -> "Measure":
        """Another weight on the same set."""
        return replace(self, log_weight=log_weight)


def affine_parts(expr: sp.Basic, x: sp.Symbol) -> list[sp.Expr]:
    """The largest subexpressions of the form ``a x + b``, in a fixed order."""
    if not expr.has(x):
        return []
    if isinstance(expr, sp.Expr) and _is_affine(expr, x):
        return [expr]
    return list(dict.fromkeys(part for argument in expr.args for part in affine_parts(argument, x)))


def _is_affine(expr: sp.Expr, x: sp.Symbol) -> bool:
    varying = [argument for argument in expr.args if argument.has(x)]
    if expr.is_Add or (expr.is_Mul and len(varying) == 1):
        return all(_is_affine(argument, x) for argument in varying)
    return expr == x


def invert(expr: sp.Expr, x: sp.Symbol, value: sp.Expr, side: int = 1) -> sp.Expr | None:
    """The x at which `expr` takes `value`, found by undoing one operation after another, or None.

    `side` is the sign taken for the base of an even power, and for what stands in `Abs`.
    """
    if expr == x:
        return value
    if _is_affine(expr, x):
        slope = expr.diff(x)
        return (value - expr.subs(x, 0)) / slope if slope != 0 else None
    if expr.is_Add or expr.is_Mul:
        constant, rest = expr.as_independent(x, as_Add=expr.is_Add)
        if rest == expr:
            return None
        return invert(rest, x, value - constant if expr.is_Add else value / constant, side)
    if isinstance(expr, sp.exp):
        return invert(expr.exp, x, sp.log(value), side)
    if isinstance(expr, sp.log):
        return invert(expr.args[0], x, sp.exp(value), side)
    if isinstance(expr, sp.Abs) and value.is_nonnegative:
        return invert(expr.args[0], x, side * value, side)
    if expr.is_Pow and not expr.exp.has(x):
        root = value if value == 0 and not expr.exp.is_negative else value ** (1 / expr.exp)
        return invert(expr.base, x, side * root if expr.exp.is_even else root, side)
    return None


def _zeros(expressions: list[sp.Expr], x: sp.Symbol) -> list[sp.Expr]:
    factors = (factor for expr in expressions for factor in sp.Mul.make_args(expr) if factor.has(x))
    zeros = (invert(factor, x, sp.S.Zero, side) for factor in factors for side in (1, -1))
    unusable = (sp.zoo, sp.nan, sp.oo, -sp.oo, sp.I)
    return list(dict.fromkeys(sp.expand_mul(z) for z in zeros if z is not None and not z.has(*unusable)))


def kinks(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """The values of x at which `expr` changes from one formula to another."""
    switches = [node.args[0] for node in sp.ordered(expr.atoms(*_KINKED))]
    switches += [node.args[0] - node.args[1] for node in sp.ordered(expr.atoms(Relational, sp.Max, sp.Min))]
    return _zeros(switches, x)


def poles(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """The values of x at which a logarithm, a root or a quotient in `expr` is singular."""
    singular = (
        node
        for node in expr.atoms(sp.log, sp.Pow)
        if not (node.is_Pow and node.exp.is_Integer and node.exp > 0)
    )
    return _zeros([node.args[0] for node in sp.ordered(singular)], x)


def landmarks(expr: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    """The kinks, and the centres of the bumps that `expr` spells out, such as mu in ``(x - mu)**2``."""
    squared = [node.base for node in sp.ordered(expr.atoms(sp.Pow)) if node.exp.is_even]
    shifted = [part for part in affine_parts(expr, x) if part.subs(x, 0) != 0]
    return list(dict.fromkeys(kinks(expr, x) + _zeros(squared + shifted, x)))
