"""Points at which an expression is worth a look: far out, and wherever its own parts change."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import islice

import sympy as sp
from sympy.functions.elementary.trigonometric import TrigonometricFunction

from symham.algebra.branches import Interval, switches_of
from symham.algebra.interior import Point, pulled_inside
from symham.algebra.numeric import Evaluator, Region, assumed_bounds, sample_points

_FAR = (30, 1000, 10**6, 10**12)
_MOST_SWITCHES, _MOST_ARGUMENTS = 12, 12
_STARTS = 3
_ALIVE = (-1, 1)  # An argument at which neither tanh nor exp nor erf has levelled off.
_WINDOWS = ((2, 3), (-3, -2), (0, 1), (-1, 0), (4, sp.Rational(9, 2)))  # All quadrants, and several stairs.


class Probes:
    """The points of a region for one expression. They are always the same ones."""

    def __init__(self, expr: sp.Expr, region: Region | None) -> None:
        self._expr, self._region, self._symbols = expr, region, expr.free_symbols
        others = frozenset(self._symbols.difference(region.coordinates if region else ()))
        self._others, self.starts = others, [*map(dict, _starts(others, region))]

    def scattered(self, count: int) -> Iterator[Point]:
        return islice(sample_points(self._symbols, self._region, count), _STARTS, None)

    def far(self) -> Iterator[Point]:
        return sample_points(self._symbols, self._region, len(_FAR), _FAR)

    def inside(self, intervals: Mapping[sp.Expr, Interval], value: sp.Expr = sp.S.Zero) -> Iterator[Point]:
        """Points at which each expression lies in its interval, and at which ``value`` is real."""
        goals = _goals(intervals, value)
        return filter(None, (self._pulled(start, goals) for start in self.starts))

    def beside_switches(self) -> Iterator[Point]:
        """A point on each side of each switch."""
        levels = dict.fromkeys(switch[:2] for switch in switches_of(self._expr).values())
        for core, level in islice(levels, _MOST_SWITCHES):
            for interval in ((-sp.oo, level), (level, sp.oo)):
                yield from islice(self.inside({core: interval}), 1)

    def where_parts_change(self, intervals: Mapping[sp.Expr, Interval], value: sp.Expr) -> Iterator[Point]:
        """Like `inside`, with the argument of each function in ``value`` brought to where that varies."""
        goals, arguments = _goals(intervals, value), _arguments(value)[:_MOST_ARGUMENTS]
        for start in islice(self.inside(intervals, value), 1):
            for order in (arguments, arguments[::-1]):
                point = start  # Each step goes on from the last, since a product needs all its factors alive.
                for argument in order:
                    if moved := self._pulled(point, [*goals, *between(argument, _ALIVE)]):
                        yield (point := moved)
            windows = (between(argument, window) for window in _WINDOWS for argument in arguments)
            yield from filter(None, (self._pulled(start, [*goals, *window]) for window in windows))

    def moved(self, point: Point, intervals: Mapping[sp.Expr, Interval]) -> Point | None:
        """A point near this one at which each expression lies in its interval."""
        return self._pulled(point, _goals(intervals, sp.S.Zero))

    def _pulled(self, point: Point, goals: Sequence[sp.Basic]) -> Point | None:
        return pulled_inside(point, [*self._conditions, *goals], Evaluator)

    @cached_property
    def _conditions(self) -> list[sp.Basic]:
        """Those of the region, and the signs that other symbols are declared to have."""
        own = list(self._region.conditions) if self._region else []
        return own + [c for s in sp.ordered(self._others) for c in between(s, assumed_bounds(s))]


@lru_cache(maxsize=64)
def _starts(others: frozenset[sp.Symbol], region: Region | None) -> list[Point]:
    """A long chain has a claim for each site, and each would draw all its coordinates again."""
    return list(sample_points(others, region, _STARTS))


def between(expr: sp.Expr, interval: Interval) -> list[sp.Basic]:
    """The conditions for ``expr`` to lie in an interval, unevaluated."""
    ends = zip((sp.Gt, sp.Lt) if interval[0] != interval[1] else (sp.Ge, sp.Le), interval, strict=True)
    return [relation(expr, end, evaluate=False) for relation, end in ends if sp.S(end).is_finite]


def _goals(intervals: Mapping[sp.Expr, Interval], value: sp.Expr) -> list[sp.Basic]:
    """Roots, logarithms and inverse sines must be real before anything else can be evaluated."""
    real = []
    for node in sp.ordered(sp.Tuple(value, *intervals).atoms(sp.log, sp.Pow, sp.asin, sp.acos)):
        if not (node.is_Pow and node.exp.is_integer) and node.args[0].free_symbols:
            real += between(node.args[0], _ALIVE if isinstance(node, (sp.asin, sp.acos)) else (0, sp.oo))
    return real + [condition for item in intervals.items() for condition in between(*item)]


def _arguments(expr: sp.Expr) -> list[sp.Expr]:
    """Those of the functions, the inner ones first. A sine that is no function's argument varies anywhere."""
    outer = [f for f in expr.atoms(sp.Function) if not isinstance(f, TrigonometricFunction)]
    inner = sp.Tuple(*outer).atoms(sp.Function)
    found = {argument for function in inner for argument in function.args}
    found |= {power.base for power in sp.Tuple(*outer).atoms(sp.Pow)}
    found |= {power.exp for power in expr.atoms(sp.Pow)}
    return [part for part in sp.ordered(found) if isinstance(part, sp.Expr) and part.free_symbols]
