"""High-precision values of expressions at seeded points: the source of witnesses and generic ranks."""

import math
import random
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache
from itertools import islice
from operator import eq, ge, gt, le, lt, ne
from typing import Any, Protocol

import mpmath
import sympy as sp

from symham.algebra.arbitrary import example, is_arbitrary
from symham.algebra.interior import Point, pulled_inside

DIGITS = 60
_SCALES = (1, 1, 1, 4, Fraction(1, 4), 1, 20, Fraction(1, 20), 1, 1000, Fraction(1, 1000), 10**6)
_TRIES = 1200
_TRIES_FOR_A_HIT = 24  # Where random points meet the domain less often, they are pulled into it.
_MOST_FAILED_PULLS = 12
_LARGEST_ARGUMENT = 10**9
_ELEMENTARY = (sp.exp, sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh)
_QUICK_AT_ANY_SIZE = (sp.log, sp.atan, sp.tanh, sp.asin, sp.acos, sp.sign, sp.floor)
_RELATIONS = {"<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne}
_STAIRS = (sp.floor, sp.ceiling, sp.frac, sp.Mod)
_TOO_CLOSE = 1e-45


class Region(Hashable, Protocol):
    """Where symbols may lie. A chart is one."""

    @property
    def coordinates(self) -> tuple[sp.Symbol, ...]: ...
    @property
    def bounds(self) -> Mapping[sp.Symbol, tuple[sp.Expr, sp.Expr]]: ...
    @property
    def domain(self) -> tuple[sp.Basic, ...]: ...
    @property
    def conditions(self) -> tuple[sp.Basic, ...]: ...


class Undefined(ArithmeticError):
    """An expression has no real, finite value at a point."""


class Uncertain(Undefined):
    """It may have one, but that cannot be told. A condition is then neither true nor false."""


def sample_points(
    symbols: Iterable[sp.Symbol], region: Region | None, count: int, scales: Sequence[Any] = _SCALES
) -> Iterator[Point]:
    """Up to ``count`` rational points of a region, on several scales, always the same ones."""
    return islice(_points(set(symbols), region, scales), count)


def _points(symbols: set[sp.Symbol], region: Region | None, scales: Sequence[Any]) -> Iterator[Point]:
    coordinates, bounds, domain = (
        (region.coordinates, region.bounds, region.domain) if region else ((), {}, ())
    )
    ordered = [*coordinates, *sorted(symbols.difference(coordinates), key=sp.default_sort_key)]
    generator, hits, failed_pulls = random.Random(0), 0, 0
    for attempt in range(_TRIES * len(scales) // len(_SCALES)):
        scale = scales[attempt % len(scales)]
        # Some points are all positive, since many logarithms and roots are real only there.
        signs = (1,) if attempt % 5 == 1 else (1, -1)
        point = {s: _draw(s, bounds.get(s), scale, signs, generator) for s in ordered}
        if all(map(Evaluator(point).holds, domain)):
            hits += 1
            yield point
        elif region and attempt > _TRIES_FOR_A_HIT * (hits + 1) and failed_pulls < _MOST_FAILED_PULLS:
            if inside := pulled_inside(point, region.conditions, Evaluator):
                yield inside
            else:
                failed_pulls += 1


def _draw(
    symbol: sp.Symbol, bounds: Any, scale: Fraction | int, signs: Sequence[int], generator: random.Random
) -> sp.Rational:
    lower, upper = bounds or assumed_bounds(symbol)
    fraction, sign = Fraction(generator.randrange(500, 9500), 9973), generator.choice(signs)
    if symbol.is_integer:
        whole = 2 * generator.randrange(1, 6) - 1 if symbol.is_odd else generator.randrange(1, 9)
        return sp.Integer((2 * whole if symbol.is_even else whole) * (-1 if upper == 0 else 1))
    if lower.is_finite and upper.is_finite:
        width = (_fraction(upper) - _fraction(lower)) * min(scale, 1)
        value = (_fraction(lower) + fraction * width).limit_denominator(10**4 * math.ceil(1 / width))
    elif lower.is_finite:
        value = _fraction(lower) + 2 * scale * fraction
    elif upper.is_finite:
        value = _fraction(upper) - 2 * scale * fraction
    else:
        value = 2 * sign * scale * fraction
    return sp.Rational(value.numerator, value.denominator)


def assumed_bounds(symbol: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    """The interval that a symbol's own assumptions allow."""
    return sp.S.Zero if symbol.is_nonnegative else -sp.oo, sp.S.Zero if symbol.is_nonpositive else sp.oo


def _fraction(number: sp.Expr) -> Fraction:
    return Fraction(f"{float(number)!r}")


@cache
def _context(digits: int) -> Any:
    context = mpmath.mp.clone()
    context.dps = digits
    return context


class Evaluator:
    """The real values of expressions at one point. Raises `Undefined` where there is none."""

    def __init__(self, point: Mapping[sp.Symbol, sp.Expr], digits: int = DIGITS) -> None:
        self._point, self._digits, self._mp = point, digits, _context(digits)
        self._known: dict[sp.Basic, Any] = {}

    def __call__(self, expr: sp.Basic) -> Any:
        if expr not in self._known:
            try:
                value = self._evaluate(expr)
            except (ZeroDivisionError, OverflowError, TypeError, ValueError) as error:
                raise Undefined from error
            if not isinstance(value, self._mp.mpf) or not self._mp.isfinite(value):
                raise Undefined
            self._known[expr] = value
        return self._known[expr]

    def holds(self, condition: sp.Basic) -> bool:
        """Whether a condition is true. One that is undefined is not."""
        try:
            return self._truth(condition)
        except Undefined:
            return False

    def _truth(self, condition: sp.Basic) -> bool:
        if not condition.is_Relational:
            return bool(condition.func(*map(self._truth, condition.args)) if condition.args else condition)
        try:
            left, right = (
                float(side) if side.is_Number and side.is_infinite else self(side) for side in condition.args
            )
        except Uncertain:
            raise
        except Undefined:
            return False
        if not (condition.lhs.is_Atom and condition.rhs.is_Atom):
            self._require_apart(left, right)
        return bool(_RELATIONS[condition.rel_op](left, right))

    def _require_apart(self, left: Any, right: Any) -> None:
        """Called before a result that jumps where the two meet."""

    def _evaluate(self, expr: sp.Basic) -> Any:
        mp = self._mp
        if expr.is_Symbol:
            return self(self._point[expr])
        if expr.is_Rational:
            return mp.mpf(expr.p) / expr.q
        if expr.is_Add:
            return mp.fsum(map(self, expr.args))
        if expr.is_Mul:
            return mp.fprod(map(self, expr.args))
        if expr.is_Pow:
            return self(expr.base) ** self._moderate(expr.exp)
        if is_arbitrary(expr):
            return self(example(expr))
        if isinstance(expr, sp.Piecewise):
            return self(next((value for value, condition in expr.args if self._truth(condition)), sp.nan))
        if isinstance(expr, _STAIRS) and not (steps := sp.Mul(*map(pow, expr.args, (1, -1)))).is_Atom:
            self._require_apart(self(steps), mp.nint(self(steps)))
        if expr.func in (*_ELEMENTARY, *_QUICK_AT_ANY_SIZE):
            argument = self._moderate if expr.func in _ELEMENTARY else self
            return getattr(mp, expr.func.__name__)(*map(argument, expr.args))
        if isinstance(expr, (sp.Function, sp.Max, sp.Min)):
            expr = expr.func(*(a if a.is_Integer else self._float(a) for a in expr.args))
        number = expr.evalf(self._digits)
        return mp.mpf(sp.Float(number, self._digits)._mpf_) if number.is_Number and number.is_finite else None

    def _moderate(self, expr: sp.Basic) -> Any:
        """An exponent or an angle, refused if it is so large that using it would take long."""
        if abs(value := self(expr)) > _LARGEST_ARGUMENT:
            raise Uncertain
        return value

    def _float(self, expr: sp.Basic) -> sp.Float:
        return sp.Float(self(expr), self._digits)


class _ShakenEvaluator(Evaluator):
    """Disturbs the last digits of every operation, so that round-off shows even where a term is absorbed."""

    def __init__(self, point: Mapping[sp.Symbol, sp.Expr]) -> None:
        super().__init__(point)
        self._generator = random.Random(0)

    def _evaluate(self, expr: sp.Basic) -> Any:
        value = super()._evaluate(expr)
        if expr.is_Atom or value is None or isinstance(expr, (sp.floor, sp.ceiling, sp.sign, sp.Heaviside)):
            return value
        return value * (1 + self._mp.eps * self._generator.randrange(1000, 10_000))

    def _require_apart(self, left: Any, right: Any) -> None:
        if left != right and abs(left - right) < _TOO_CLOSE * abs(left):
            raise Uncertain


class RoundedEvaluator(Evaluator):
    """Disturbs each fraction as rounding to a float might, and so shows how much that rounding matters."""

    def __init__(self, point: Mapping[sp.Symbol, sp.Expr], seed: int) -> None:
        super().__init__(point)
        self._generator = random.Random(seed)

    def _evaluate(self, expr: sp.Basic) -> Any:
        value = super()._evaluate(expr)
        is_fraction = expr.is_Rational and expr.q > 12
        return value * (1 + self._mp.mpf(self._generator.uniform(-1, 1)) / 2**52) if is_fraction else value


class CertainEvaluator:
    """Like `Evaluator`, but a value that may be only round-off comes out as exactly zero."""

    def __init__(self, point: Mapping[sp.Symbol, sp.Expr]) -> None:
        self._coarse, self._fine = _ShakenEvaluator(point), Evaluator(point, 2 * DIGITS)

    def __call__(self, expr: sp.Basic) -> Any:
        coarse, fine = self._coarse(expr), self._fine(expr)
        return fine if abs(fine - coarse) < 1e-6 * abs(fine) else 0 * fine


def exact(expr: sp.Basic) -> sp.Basic:
    """``expr`` with each float replaced by the fraction that was meant: 1/10 for 0.1, 1/3 for 1/3.0."""
    return expr.xreplace({number: _meant(number) for number in expr.atoms(sp.Float)})


def _meant(number: sp.Float) -> sp.Rational:
    value = sp.Rational(number)
    if 1e-300 < abs(value) < 1e300:
        nearest = Fraction(float(number))
        for candidate in map(
            sp.Rational, (Fraction(f"{float(number):.12g}"), nearest.limit_denominator(10**5))
        ):
            if abs(candidate - value) <= abs(value) / 2 ** (max(number._prec, 53) - 3):
                return candidate
    return value


def assuming(symbols: Iterable[sp.Symbol], region: Region | None) -> dict[sp.Symbol, sp.Symbol]:
    """For each symbol a real stand-in, which also has any sign that the symbol's bounds fix.

    Stand-ins are named by position, so expressions that differ only in their symbols' names become equal.
    """
    bounds = region.bounds if region else {}
    return {
        s: sp.Symbol(f"z{i:04}", **_known(s, *bounds.get(s, assumed_bounds(s))))
        for i, s in enumerate(symbols)
    }


def _known(symbol: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> dict[str, bool]:
    sign = 1 if lower.is_extended_nonnegative else -1 if upper.is_extended_nonpositive else 0
    if symbol.is_integer:  # Zero is no rare value for it.
        return {("real", "nonnegative", "nonpositive")[sign]: True, "integer": True}
    return {("real", "positive", "negative")[sign]: True}
