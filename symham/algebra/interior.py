"""Moving a point into a domain that is too narrow, or too far away, for random points to hit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import sympy as sp

Point = Mapping[sp.Symbol, sp.Rational]

_MOST_STEPS = 60
_OVERSHOOT = 1.05  # Newton's steps alone reach a boundary without crossing it.
_NUDGE = sp.Rational(1, 10**20)


def pulled_inside(
    point: Point, conditions: Sequence[sp.Basic], evaluator: Callable[[Point], Any]
) -> Point | None:
    """A point that meets the conditions, from Newton steps on each one that fails, or ``None``."""
    for _ in range(_MOST_STEPS):
        failed = next((c for c in conditions if not evaluator(point).holds(c)), None)
        if failed is None:
            return point
        try:
            gap = next(_gaps(failed, evaluator(point)))
            point = {**point, **_newton_step(gap, point, evaluator)}
        except (ArithmeticError, StopIteration, ValueError):
            return None
    return None


def _gaps(condition: sp.Basic, value: Any) -> Iterator[sp.Expr]:
    """The difference of the sides of each inequality that makes a condition fail."""
    if condition.is_Relational:
        yield condition.lhs - condition.rhs
    else:
        for part in sp.to_nnf(condition, simplify=False).args:
            if not value.holds(part):
                yield from _gaps(part, value)


def _newton_step(gap: sp.Expr, point: Point, evaluator: Callable[[Point], Any]) -> Point:
    """New values of the symbols in ``gap``, a little past its zero."""
    value, symbols = evaluator(point)(gap), [s for s in point if gap.has(s)]
    slopes = [(evaluator({**point, s: point[s] + _NUDGE})(gap) - value) / float(_NUDGE) for s in symbols]
    length = _OVERSHOOT * value / sum(slope**2 for slope in slopes)
    return {s: point[s] - _rational(length * slope) for s, slope in zip(symbols, slopes, strict=True)}


def _rational(number: Any) -> sp.Rational:
    """To four digits, so that witnesses stay short."""
    return sp.Rational(Fraction(f"{float(number):.3e}"))
