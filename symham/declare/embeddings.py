"""Recovering a chart's coordinates from its features."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import permutations

import sympy as sp

from symham.algebra.backstop import in_time
from symham.algebra.normal import tidy
from symham.algebra.numeric import Evaluator, Undefined, exact, sample_points
from symham.declare.chart import Chart
from symham.errors import DeclarationError
from symham.search.relations import linear_relations

_SECONDS = 20.0


def coordinates_at(chart: Chart, features: Sequence[sp.Expr]) -> list[sp.Expr]:
    """The coordinates of the state with these features. Formulas are guessed, then tried at seeded states."""
    slots = {sp.Dummy(real=True): exact(feature) for feature in chart.embedding}
    found: dict[sp.Symbol, sp.Expr] = {}
    for _ in chart.coordinates:
        for symbol in (s for s in chart.coordinates if s not in found):
            guesses = (guess.xreplace(found) for guess in _guesses(symbol, slots, set(found), chart))
            if (
                guess := next((g for g in guesses if _recovers(g.xreplace(slots), symbol, chart)), None)
            ) is not None:
                found[symbol] = guess
    if missing := [symbol for symbol in chart.coordinates if symbol not in found]:
        raise DeclarationError(
            f"Found no formula for {missing[0]} in terms of the features. Give `old_coordinates`."
        )
    return [tidy(found[s].xreplace(dict(zip(slots, features, strict=True)))) for s in chart.coordinates]


def _guesses(
    symbol: sp.Symbol, slots: dict[sp.Dummy, sp.Expr], known: set[sp.Symbol], chart: Chart
) -> Iterator[sp.Expr]:
    own = {slot: feature for slot, feature in slots.items() if feature.has(symbol)}
    yield from (slot for slot, feature in own.items() if feature == symbol)
    for (x, cosine), (y, sine) in permutations(own.items(), 2):
        for angle in (c.args[0] for c in cosine.atoms(sp.cos) if (c.args[0] / symbol).is_number):
            if sine == cosine.xreplace({sp.cos(angle): sp.sin(angle)}):
                yield sp.atan2(y, x) * symbol / angle
    yield from _quotients(symbol, own, chart)
    radius = sp.Add(*(slot**2 for slot in own))
    for value, feature in [*own.items(), (radius, tidy(radius.xreplace(own)))]:
        if feature.free_symbols <= known | {symbol}:
            yield from in_time(
                _SECONDS, partial(_solutions, feature - value, symbol), f"Solving for {symbol}"
            )


def _quotients(symbol: sp.Symbol, slots: dict[sp.Dummy, sp.Expr], chart: Chart) -> Iterator[sp.Expr]:
    """The coordinate as a quotient of affine functions of the features, as in projections."""
    affine = [sp.S.One, *slots]
    vectors = [{0: factor * term.xreplace(slots)} for factor in (1, symbol) for term in affine]
    for relation in linear_relations(vectors, chart.coordinates):
        above, below = (
            sp.Add(*(relation.get(k + i, 0) * x for i, x in enumerate(affine))) for k in (0, len(affine))
        )
        if below != 0:
            yield -above / below


def _solutions(equation: sp.Expr, symbol: sp.Symbol) -> list[sp.Expr]:
    try:
        return sp.solve(equation, symbol, check=False, simplify=False)
    except NotImplementedError:
        return []


def _recovers(value: sp.Expr, symbol: sp.Symbol, chart: Chart) -> bool:
    turns, hits = (value - symbol) / chart.periodic.get(symbol, 1), []
    for point in sample_points((), chart, 12):
        try:
            gap = Evaluator(point)(turns)
        except Undefined:
            return False
        hits.append(abs(gap - (round(gap) if symbol in chart.periodic else 0)) < 1e-20)
    return bool(hits) and all(hits)
