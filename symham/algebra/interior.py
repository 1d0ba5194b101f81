"""Moving a point into a domain that is too narrow, or too far away, for random points to hit."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import sympy as sp

Point = Mapping[sp.Symbol, sp.Rational]

_MOST_STEPS = 60
_OVERSHOOT = 1.05  # Newton's steps alone reach a boundary without crossing it.
_MOST_SHORTENINGS = 16
_NUDGES = (sp.Rational(1, 10**20), 1, -1000, 10**6)  # The long ones find the slope of stairs.


def pulled_inside(
    point: Point, conditions: Sequence[sp.Basic], evaluator: Callable[[Point], Any]
) -> Point | None:
    """A point that meets the conditions, from Newton steps on each one that fails, or ``None``."""
    for _ in range(_MOST_STEPS):
        value = evaluator(point)
        failed = next((c for c in conditions if not value.holds(c)), None)
        if failed is None:
            return point
        try:
            point = _newton_step(next(_gaps(failed, value)), point, evaluator)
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
    """A point a little past the zero of ``gap``, or at least nearer to it."""
    value, symbols = evaluator(point)(gap), [s for s in point if gap.has(s)]
    symbols = [s for s in symbols if not s.is_integer] or symbols
    for nudge in _NUDGES:
        nudged = ({**point, s: point[s] + nudge} for s in symbols)
        slopes = [(evaluator(other)(gap) - value) / float(nudge) for other in nudged]
        if any(slopes):
            break
    length = value / sum(slope**2 for slope in slopes)

    def trial(share: float) -> tuple[Any, Point]:
        """What is left of the gap after this share of Newton's step, and the point."""
        steps = zip(symbols, (_rational(share * length * slope) for slope in slopes), strict=True)
        moved = {**point, **{s: point[s] - _allowed(step, s) for s, step in steps}}
        try:
            return evaluator(moved)(gap) / value, moved
        except ArithmeticError:
            return math.inf, moved

    for shortenings in range(_MOST_SHORTENINGS):
        left, moved = trial(_OVERSHOOT / 8**shortenings)
        if 0 < left <= 1 and not shortenings:  # Towards a double zero, twice the step is the right one.
            return min((left, moved), trial(2), key=lambda result: abs(result[0]))[1]
        if -10 < left <= 1:
            return moved
    raise ArithmeticError


def _allowed(step: sp.Rational, symbol: sp.Symbol) -> sp.Rational:
    """A step that leaves an integer one, and keeps any parity that it is declared to have."""
    unit = 1 if symbol.is_even is None else 2
    return sp.sign(step) * unit * sp.ceiling(abs(step) / unit) if symbol.is_integer else step


def _rational(number: Any) -> sp.Rational:
    """To four digits, so that witnesses stay short."""
    return sp.Rational(Fraction(f"{float(number):.3e}"))
