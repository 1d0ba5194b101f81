"""How sums, products, sites and averages of kernels come to the normal form."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Protocol

import sympy as sp

from symham.algebra.expressions import declared, resolved
from symham.declare.chart import Chart
from symham.declare.finite_groups import generated_group
from symham.declare.kernel_parts import Rule, Scope, Site, Term, numbered
from symham.errors import DeclarationError


class Declaration(Protocol):
    """A kernel as users composed it."""

    def _terms(self, features: Site, scope: Scope) -> list[Term]: ...


def added(terms: Sequence[Term]) -> list[Term]:
    """A sum, with all its terms of one site merged, so that they share a pair loop."""
    plain = [term for term in terms if len(term.sites) == 1]
    merged = [reduce(lambda a, b: _joined(a, b, sp.Add), plain)] if plain else []
    return merged + [term for term in terms if len(term.sites) > 1]


def multiplied(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
    return [_joined(a, b, sp.Mul) for a in left for b in right]


def on_sites(kernel: Declaration, sites: Sequence[Site], scope: Scope) -> list[Term]:
    checked = _checked_sites(tuple(sites), scope.symbols, scope.chart)
    slots = tuple(sp.Dummy() for _ in sites[0])
    terms = kernel._terms(slots, scope)
    if not any(feature.has(*slots) for term in terms for feature in term.sites[0]):
        raise DeclarationError(f"{kernel} has its features already, so it cannot be given others.")
    return [term.substituted(dict(zip(slots, site, strict=True)) for site in checked) for term in terms]


@lru_cache(maxsize=64)
def _checked_sites(sites: tuple[Site, ...], symbols: tuple[sp.Symbol, ...], chart: Chart) -> list[Site]:
    what, allowed = "the kernel's features", set(symbols)
    # Each check looks through all the symbols that it is given, which are thousands on a grid.
    checked = [
        tuple(declared(e, own if (own := e.free_symbols) <= allowed else symbols, what) for e in site)
        for site in sites
    ]
    chart.require_periodic([feature for site in checked for feature in site], "the kernel")
    return checked


def averaged(terms: Sequence[Term], maps: Iterable[Rule], scope: Scope) -> list[Term]:
    coordinates, what = scope.chart.coordinates, "a map to average over"
    generators = tuple(
        tuple((resolved(z, coordinates, what), declared(e, scope.symbols, what)) for z, e in m.items())
        for m in maps
    )
    if any(not f.free_symbols <= set(scope.symbols) for term in terms for f in term.sites[0]):
        raise DeclarationError(
            "Give a kernel its features first, and then average it: kernel.on(...).averaged_over(...)."
        )
    group = _group(generators, scope.chart)
    return [
        replace(term.substituted(group), expression=term.expression / len(group) ** 2, averaged=True)
        for term in terms
    ]


@lru_cache(maxsize=64)
def _group(generators: tuple[tuple[tuple[sp.Symbol, sp.Expr], ...], ...], chart: Chart) -> Sequence[Rule]:
    """Each new setting of a kernel asks for it again."""
    return generated_group([dict(generator) for generator in generators], chart)


def _joined(left: Term, right: Term, combine: Callable[[sp.Expr, sp.Expr], sp.Expr]) -> Term:
    """Two terms on every pair of their sites, with common features kept once."""
    columns = list(zip(*(a + b for a in left.sites for b in right.sites), strict=True))
    distinct = {column: k for k, column in enumerate(dict.fromkeys(columns))}
    places = [distinct[column] for column in columns]
    width = len(left.sites[0])
    first, second = _renumbered(left, places[:width]), _renumbered(right, places[width:])
    sites = tuple(zip(*distinct, strict=True)) or ((),)
    lengths = {**first.lengths, **second.lengths}
    return Term(sites, combine(first.expression, second.expression), lengths, left.averaged or right.averaged)


def _renumbered(term: Term, places: Sequence[int]) -> Term:
    size = max([len(places), *(place + 1 for place in places)])
    rule = {numbered(x, size)[k]: numbered(x, size)[place] for x in "uv" for k, place in enumerate(places)}
    lengths = {symbol: places[feature] for symbol, feature in term.lengths.items()}
    return Term(term.sites, term.expression.xreplace(rule), lengths)
