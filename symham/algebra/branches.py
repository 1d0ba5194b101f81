"""The cases of an expression that switches between formulas, and its jumps from one to the next.

A switch compares a *core*, such as ``x + y``, with a number, its *level*. Between two levels of a core every
switch on it is settled. Nothing is solved, so no solution of an inequality can be missed.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import sympy as sp
from sympy.core.relational import Relational

from symham.algebra.functions import DEFINITIONS
from symham.algebra.normal import is_rarely_zero, reduces_to_zero
from symham.algebra.rewriting import respelled, with_factored_kinks

Interval = tuple[sp.Expr, sp.Expr]

STAIR = sp.Dummy("n", integer=True)

_STEPS, _KINKS = (Relational, sp.sign, sp.Heaviside), (sp.Abs, sp.Max, sp.Min)
_STAIRS = (sp.ceiling, sp.frac, sp.Mod)
SWITCHING = (*_STEPS, *_KINKS, *_STAIRS, sp.floor)
_LINE = (-sp.oo, sp.oo)


class Switch(NamedTuple):
    """What a node compares with zero: ``core - level``, times a number with the sign ``direction``."""

    core: sp.Expr
    level: sp.Expr
    direction: int


class Case(NamedTuple):
    """Where each core lies in its interval, the expression is ``value``. Equal ends are one point."""

    intervals: Mapping[sp.Expr, Interval]
    value: sp.Expr
    is_zero: bool


def switches_of(expr: sp.Basic) -> dict[sp.Basic, Switch]:
    """Each node that switches, the inner ones first."""
    found = ((node, _switch(node)) for node in sp.ordered(expr.atoms(*_STEPS, *_KINKS)))
    return {node: switch for node, switch in found if switch.level.is_finite}


def cases(expr: sp.Expr, known: Iterable[sp.Basic], most_products: int) -> Iterator[Case]:
    """Cases that cover where the ``known`` inequalities hold. One that is zero is split no further.

    A surface on which a step or a kink switches is left out, unless an equation names it.
    """
    bounds: dict[sp.Expr, Interval] = {}
    for condition in (part for whole in known for part in sp.And.make_args(whole)):
        if isinstance(condition, (sp.Lt, sp.Le, sp.Gt, sp.Ge)):
            core, level, direction = _normalised(condition.gts - condition.lts)
            lower, upper = bounds.get(core, _LINE)
            bounds[core] = (max(lower, level), upper) if direction > 0 else (lower, min(upper, level))

    def split(value: sp.Expr, chosen: dict[sp.Expr, Interval], source: sp.Expr | None) -> Iterator[Case]:
        """``source`` is what ``value`` was before it was respelled."""
        switches = switches_of(value)
        if value is sp.nan or reduces_to_zero(value, most_products):
            yield Case(chosen, value, True)
        elif switches:
            core = next(iter(switches.values())).core
            for interval in _intervals(switches, core, chosen.get(core) or bounds.get(core, _LINE)):
                yield from split(_settled(value, switches, core, interval), chosen | {core: interval}, source)
        elif source is None and (other := respelled(value)) != value:
            yield from split(other, chosen, value)
        else:
            yield Case(chosen, value, any(_is_not_real(form, chosen) for form in {value, source} - {None}))

    return split(with_factored_kinks(expr), {}, None)


def sides(expr: sp.Expr) -> dict[sp.Expr, tuple[sp.Expr, sp.Expr]]:
    """For each surface across which ``expr`` may jump, what is zero on it, and ``expr`` below and above it.

    All the steps of a `floor` are one surface, that at the integer `STAIR`.
    """
    expr = expr.replace(lambda node: isinstance(node, _STAIRS), _as_floor)
    switches = switches_of(expr)
    # A kink becomes a step when it is divided, as in abs(x) / x.
    divisors = sp.Tuple(*(power.base for power in expr.atoms(sp.Pow) if power.exp.is_negative))
    steps = (
        s for node, s in switches.items() if isinstance(node, _STEPS) or divisors.has(*s.core.free_symbols)
    )
    found = {}
    for core, level in dict.fromkeys(step[:2] for step in steps):
        below, above = (
            _settled(expr, switches, core, ends, level) for ends in ((-sp.oo, level), (level, sp.oo))
        )
        found[core - level] = below, above
    for stair in sp.ordered(expr.atoms(sp.floor)):
        found[stair.args[0] - STAIR] = expr.xreplace({stair: STAIR - 1}), expr.xreplace({stair: STAIR})
    return {surface: pair for surface, pair in found.items() if pair[0] != pair[1]}


def finite_part(expr: sp.Basic) -> tuple[sp.Basic, sp.Basic]:
    """``expr`` without the branches that say it is infinite, and the condition under which it is not."""
    guards = [p for p in sp.ordered(expr.atoms(sp.Piecewise)) if p.args[1:] == ((sp.oo, True),)]
    return expr.xreplace({p: p.args[0].expr for p in guards}), sp.And(*(p.args[0].cond for p in guards))


def solved(gap: sp.Expr) -> dict[sp.Symbol, sp.Expr]:
    """A substitution that makes ``gap`` zero, if that holds a symbol only as a multiple of itself."""
    for symbol in sp.ordered(gap.free_symbols - {STAIR}):
        rest, part = gap.as_independent(symbol, as_Add=True)
        if (slope := part / symbol).is_number:
            return {symbol: -rest / slope}
    return {}


def _is_not_real(expr: sp.Expr, intervals: Mapping[sp.Expr, Interval]) -> bool:
    """Whether a function in ``expr`` is outside its real domain throughout. Nothing is claimed there."""
    if expr.has(sp.Piecewise):
        return False
    margins = [x.base for x in expr.atoms(sp.Pow) if x.exp.is_Rational and x.exp.q > 1]
    margins += [1 + sign * f.args[0] for f in expr.atoms(sp.asin, sp.acos, sp.atanh) for sign in (1, -1)]
    margins += [f.args[0] - int(f.func is sp.acosh) for f in expr.atoms(sp.log, sp.acosh)]
    for core, level, direction in map(_normalised, margins):
        lower, upper = intervals.get(core, _LINE)
        if lower != upper and (upper <= level if direction > 0 else level <= lower):
            return True
    return False


def _as_floor(node: sp.Expr) -> sp.Expr:
    # Between its steps, a ceiling is one above the floor.
    return sp.floor(*node.args) + 1 if node.func is sp.ceiling else DEFINITIONS[node.func](*node.args)


def _switch(node: sp.Basic) -> Switch:
    compares_two = isinstance(node, (Relational, sp.Max, sp.Min))
    return _normalised(node.args[0] - node.args[1] if compares_two else node.args[0])


def _normalised(gap: sp.Expr) -> Switch:
    offset, rest = gap.as_independent(*gap.free_symbols, as_Add=True)
    if rest == 0:
        return Switch(gap, sp.S.Zero, 1)
    scale, core = rest.primitive()
    if core.could_extract_minus_sign():
        scale, core = -scale, -core
    return Switch(core, -offset / scale, 1 if scale > 0 else -1)


def _intervals(switches: Mapping[sp.Basic, Switch], core: sp.Expr, ends: Interval) -> list[Interval]:
    """Those into which a core's levels cut the interval ``ends``."""
    own = {node: s.level for node, s in switches.items() if s.core == core}
    is_thick = not is_rarely_zero(core)  # It may stay at a level throughout a region.
    points = {x for node, x in own.items() if is_thick or isinstance(node, (sp.Eq, sp.Ne))}
    cuts = sorted({*ends, *(level for level in own.values() if ends[0] < level < ends[1])})
    return [*pairwise(cuts), *((x, x) for x in cuts if x in points or len(cuts) == 1)]


def _settled(
    expr: sp.Expr, switches: Mapping[sp.Basic, Switch], core: sp.Expr, ends: Interval, only: sp.Expr = None
) -> sp.Expr:
    """``expr`` where a core lies between ``ends``. ``only`` leaves the switches at other levels open."""
    rule = {}
    for node, (own, level, direction) in switches.items():
        if own == core and only in (None, level):
            side = 0 if ends == (level, level) else 1 if ends[0] >= level else -1
            rule[node] = _on_side(node, side * direction)
    while expr.has(*rule):  # What stands for one node may hold another.
        expr = expr.xreplace(rule)
    return expr.xreplace(solved(core - ends[0])) if ends[0] == ends[1] else expr


def _on_side(node: sp.Basic, side: int) -> sp.Basic:
    if isinstance(node, Relational):
        return node.func(side, 0)
    if isinstance(node, sp.Abs):
        return side * node.args[0]
    if isinstance(node, (sp.Max, sp.Min)):
        return node.func(node.args[(side > 0) != (node.func is sp.Max)], *node.args[2:])
    return node.func(side, *node.args[1:])
