"""What the jumps of a function add to a sum of its derivatives. That part lives on the jumps' surfaces."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice

import sympy as sp

from symham.algebra.branches import STAIR, SWITCHING, sides, solved, switches_of
from symham.algebra.calculus import gradient
from symham.algebra.interior import Point
from symham.algebra.normal import tidy
from symham.algebra.numeric import CertainEvaluator, Evaluator, Region, Undefined
from symham.algebra.probes import Probes
from symham.algebra.proof import PROVED, ROUND_OFF, Verdict, cancels
from symham.algebra.ranks import are_independent

Term = tuple[sp.Expr, sp.Expr, int]
"""A factor, times the derivative of a function in the coordinate at some position."""

_MAY_JUMP = (*SWITCHING, sp.atan, sp.acot, sp.atan2)
_MOST_POINTS = 12
_NEAR, _NEARER = sp.Rational(1, 10**12), sp.Rational(1, 10**24)


def jumps_cancel(terms: Iterable[Term], chart: Region, subject: str, rounded: bool) -> Iterator[Verdict]:
    """For each surface across which a function jumps, whether the sum has no delta function there."""
    sums = defaultdict[sp.Expr, list[sp.Expr]](list)
    for factor, function, position in terms:
        for surface, (below, above) in sides_in(function).items():
            if slope := gradient(surface, chart.coordinates).get(position):
                mean = sp.Add(*sides_in(factor).get(surface, (factor, factor))) / 2
                sums[surface] += [mean * slope * above, -mean * slope * below]
    for surface, parts in sums.items():
        yield _cancel_on(surface, parts, chart, f"the jump in {subject} across {surface} = 0", rounded)


@lru_cache(maxsize=4096)
def sides_in(expr: sp.Expr) -> dict[sp.Expr, tuple[sp.Expr, sp.Expr]]:
    """Like `sides`, with every symbol taken as real, so that ``sqrt(x**2)`` is seen to switch."""
    if not expr.has(*_MAY_JUMP) and all(power.exp.is_Integer for power in expr.atoms(sp.Pow)):
        return {}
    real = {s: sp.Dummy(s.name, real=True) for s in sp.ordered(expr.free_symbols) if not s.is_real}
    back = {dummy: symbol for symbol, dummy in real.items()}
    found = (_cuts(expr.xreplace(real)) | sides(expr.xreplace(real))).items()
    return {surface.xreplace(back): (a.xreplace(back), b.xreplace(back)) for surface, (a, b) in found}


def _cuts(expr: sp.Expr) -> dict[sp.Expr, tuple[sp.Expr, sp.Expr]]:
    """The steps that arctangents spell. An angle that can wind round a point is continued across its cut."""
    found = {}
    for angle in sp.ordered(expr.atoms(sp.atan, sp.acot, sp.atan2)):
        symbols = list(sp.ordered(angle.free_symbols))
        ratio = angle.args[0].replace(sp.tan, lambda x: sp.sin(x) / sp.cos(x))
        y, x = angle.args if angle.func is sp.atan2 else sp.together(ratio).as_numer_denom()
        surface, other = (x, y) if angle.func is sp.atan else (y, x)
        if surface.is_nonzero or are_independent([gradient(y, symbols), gradient(x, symbols)]):
            continue
        above = sp.pi * (sp.Heaviside(-x) if angle.func is sp.atan2 else sp.sign(other) / 2)
        found[surface] = expr.xreplace({angle: -above}), expr.xreplace({angle: above})
    return {surface: pair for surface, pair in found.items() if pair[0] != pair[1]}


def _cancel_on(
    surface: sp.Expr, parts: Sequence[sp.Expr], chart: Region, subject: str, rounded: bool
) -> Verdict:
    total = tidy(sp.Add(*parts))
    on_it = total.xreplace(solved(surface))
    if not on_it.has(sp.nan) and cancels([on_it], None, subject, rounded=False, thorough=True):
        return PROVED
    probes, reached = Probes(sp.Tuple(surface, *parts), chart), False
    others = {s.core - s.level for s in switches_of(total).values()}
    for near in islice(_points_on(surface, total, probes), _MOST_POINTS):
        reached = True
        nearer = probes.moved(near, {surface: (0, _NEARER)})
        with suppress(Undefined):
            if nearer and _stays(parts, others, near, nearer, ROUND_OFF * rounded):
                return Verdict("refuted", total, near, subject)
    if not reached and _lies_outside(surface, chart):
        return PROVED
    return Verdict("undecided", total, None, subject)


def _points_on(surface: sp.Expr, total: sp.Expr, probes: Probes) -> Iterator[Point]:
    """First anywhere, and then from where the sum switches or the surface's own parts change."""
    goal = {surface: (0, _NEAR)}
    yield from probes.inside(goal, total)
    for start in chain(
        probes.beside_switches(), probes.where_parts_change({}, sp.floor(surface, evaluate=False))
    ):
        with suppress(Undefined):
            stair = {STAIR: sp.Integer(round(Evaluator({**start, STAIR: sp.S.Zero})(surface)))}
            yield from filter(None, [probes.moved({**start, **stair} if STAIR in start else start, goal)])


def _stays(parts: Sequence[sp.Expr], others: set[sp.Expr], near: Point, nearer: Point, noise: float) -> bool:
    """Whether a sum tends to a limit other than zero, where no other switch could make up for it."""
    first, second = CertainEvaluator(near), CertainEvaluator(nearer)
    total = sp.Add(*parts)
    size = abs(second(total)) - noise * sum(abs(second(part)) for part in parts)
    return abs(second(total) - first(total)) < 1e-3 * size and all(abs(second(x)) > _NEAR for x in others)


def _lies_outside(surface: sp.Expr, chart: Region) -> bool:
    step = sp.Heaviside(surface, evaluate=False)
    return not surface.has(STAIR) and any(cancels([step - k], chart, "", rounded=False) for k in (0, 1))
