"""The normal form of a kernel, from which code is generated.

However a kernel was composed, its functions are sums, over a few parts and over each part's sites, of
f_part(site). What happens between two sites depends on the part's formula alone, so systems share pair loops.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce

import sympy as sp

from symham.declare.chart import Chart

Site = tuple[sp.Expr, ...]


@cache
def numbered(letter: str, count: int) -> tuple[sp.Symbol, ...]:
    """The real symbols u0, u1, ... for the letter u."""
    return tuple(sp.Symbol(f"{letter}{k}", real=True) for k in range(count))


@dataclass(frozen=True)
class Setting:
    """A number in a kernel's formula. It is an argument of compiled code, so it changes for free.

    Attributes:
        symbol: What stands for it in formulas shown to users. Settings that share one are tuned together.
        value: ``None`` if it is to be tuned.
    """

    symbol: sp.Symbol
    value: float | None


@dataclass(frozen=True)
class Formula:
    """k(u, v) in the symbols u0, u1, ... and v0, v1, ... of ``width`` features, and in ``settings``."""

    expression: sp.Expr
    width: int
    settings: tuple[sp.Symbol, ...]


@dataclass(frozen=True)
class Part:
    """One unknown function, and the sites at which h samples it.

    Attributes:
        sites: The function's arguments at each site, as expressions in the coordinates.
        formula: Its kernel.
        settings: For each of the formula's settings, its position among all those of the kernel.
        lengths: Pairs of a setting's position and the feature whose length scale it is.
    """

    sites: tuple[Site, ...]
    formula: Formula
    settings: tuple[int, ...]
    lengths: tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Layout:
    """A kernel in normal form."""

    parts: tuple[Part, ...]
    settings: tuple[Setting, ...]


@dataclass(frozen=True)
class Term:
    """A part under construction, whose settings still have the kernel's numbering."""

    sites: tuple[Site, ...]
    expression: sp.Expr
    lengths: Mapping[sp.Symbol, int] = field(default_factory=dict)

    def substituted(self, rules: Iterable[Mapping[sp.Expr, sp.Expr]]) -> "Term":
        """The term with a copy of its sites for each rule."""
        return replace(self, sites=tuple(_image(site, rule) for rule in rules for site in self.sites))


@dataclass
class Scope:
    """What the pieces of a kernel share while it is brought to normal form."""

    chart: Chart
    symbols: tuple[sp.Symbol, ...]
    settings: dict[sp.Symbol, Setting] = field(default_factory=dict)

    def setting(self, shown: sp.Symbol, value: float | None) -> sp.Symbol:
        """A fresh symbol for a number."""
        symbol = sp.Dummy(**{"positive" if value is None or value > 0 else "real": True})
        self.settings[symbol] = Setting(shown, value)
        return symbol

    def name(self, stem: str) -> sp.Symbol:
        """A positive symbol to show, unlike any so far."""
        taken = {symbol.name for symbol in [*self.symbols, *(s.symbol for s in self.settings.values())]}
        names = itertools.chain([stem], (f"{stem}_{k}" for k in itertools.count(2)))
        return sp.Symbol(next(name for name in names if name not in taken), positive=True)

    def layout(self, terms: Iterable[Term]) -> Layout:
        return Layout(tuple(map(self._part, terms)), tuple(self.settings.values()))

    def _part(self, term: Term) -> Part:
        free = term.expression.free_symbols
        positions = {symbol: k for k, symbol in enumerate(self.settings) if symbol in free}
        local = {s: sp.Symbol(f"p{k}", **s.assumptions0) for k, s in enumerate(positions)}
        formula = Formula(term.expression.xreplace(local), len(term.sites[0]), tuple(local.values()))
        lengths = tuple((positions[symbol], feature) for symbol, feature in term.lengths.items())
        return Part(term.sites, formula, tuple(positions.values()), lengths)


def added(terms: Sequence[Term]) -> list[Term]:
    """A sum, with all its terms of one site merged, so that they share a pair loop."""
    plain = [term for term in terms if len(term.sites) == 1]
    merged = [reduce(lambda a, b: _joined(a, b, sp.Add), plain)] if plain else []
    return merged + [term for term in terms if len(term.sites) > 1]


def multiplied(left: Sequence[Term], right: Sequence[Term]) -> list[Term]:
    return [_joined(a, b, sp.Mul) for a in left for b in right]


def _joined(left: Term, right: Term, combine: Callable[[sp.Expr, sp.Expr], sp.Expr]) -> Term:
    """Two terms on every pair of their sites, with common features kept once."""
    columns = list(zip(*(a + b for a in left.sites for b in right.sites), strict=True))
    distinct = {column: k for k, column in enumerate(dict.fromkeys(columns))}
    places = [distinct[column] for column in columns]
    width = len(left.sites[0])
    first, second = _renumbered(left, places[:width]), _renumbered(right, places[width:])
    sites = tuple(zip(*distinct, strict=True)) or ((),)
    return Term(sites, combine(first.expression, second.expression), {**first.lengths, **second.lengths})


def _renumbered(term: Term, places: Sequence[int]) -> Term:
    size = max([len(places), *(place + 1 for place in places)])
    rule = {numbered(x, size)[k]: numbered(x, size)[place] for x in "uv" for k, place in enumerate(places)}
    lengths = {symbol: places[feature] for symbol, feature in term.lengths.items()}
    return Term(term.sites, term.expression.xreplace(rule), lengths)


def _image(site: Site, rule: Mapping[sp.Expr, sp.Expr]) -> Site:
    return tuple(feature.xreplace(rule) for feature in site)
