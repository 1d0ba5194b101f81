"""The normal form of a kernel, from which code is generated.

However a kernel was composed, its functions are sums, over a few parts and over each part's sites, of
f_part(site). What happens between two sites depends on the part's formula alone, so systems share pair loops.
"""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import sympy as sp

from symham.algebra.numeric import exact
from symham.declare.chart import Chart

Site = tuple[sp.Expr, ...]
Rule = Mapping[sp.Expr, sp.Expr]
# For each feature, the number from 1 of the one that takes its place, negative if it changes its sign.
Permutation = tuple[int, ...]

# The constant in the h of a model that was fitted to energies. It is the same symbol in every file.
ENERGY_LEVEL = sp.Dummy("h0", dummy_index=1, real=True)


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


class Lever(NamedTuple):
    """A feature that is always zero. The derivative in it is the factor of an unknown force.

    Attributes:
        feature: Its position in a site.
        force: The force's number.
        amplitude: The position of its weight among the kernel's settings.
    """

    feature: int
    force: int
    amplitude: int


@dataclass(frozen=True)
class Part:
    """One unknown function, and the sites at which h samples it.

    Attributes:
        sites: The function's arguments at each site, as expressions in the coordinates.
        formula: Its kernel.
        settings: For each of the formula's settings, its position among all those of the kernel.
        lengths: Pairs of a setting's position and the feature whose length scale it is.
        permutations: What makes each site from the first, if that is a group that keeps the formula.
        levers: Its features that stand for unknown forces.
    """

    sites: tuple[Site, ...]
    formula: Formula
    settings: tuple[int, ...]
    lengths: tuple[tuple[int, int], ...]
    permutations: tuple[Permutation, ...] = ()
    levers: tuple[Lever, ...] = ()

    @property
    def energy_features(self) -> list[int]:
        """The features on which h depends. The others serve only unknown forces."""
        features = numbered("u", self.formula.width)
        energy = self.formula.expression.xreplace({features[lever.feature]: 0 for lever in self.levers})
        return [k for k, u in enumerate(features) if not self.levers or sp.S(energy).has(u)]

    def with_values(self) -> "Part":
        """The same functions, as (1 + t) f at t = 0. A value of f is then a derivative in the feature t."""
        width, expression = self.formula.width + 1, self.formula.expression
        factor = (1 + numbered("u", width)[-1]) * (1 + numbered("v", width)[-1])
        return replace(
            self,
            sites=tuple((*site, sp.S.Zero) for site in self.sites),
            formula=replace(self.formula, expression=factor * expression, width=width),
            permutations=tuple((*permutation, width) for permutation in self.permutations),
        )

    def features_at(self, letter: str, point: Rule) -> list[dict[sp.Symbol, sp.Expr]]:
        """For each site, the values at a point of the features that are named by ``letter``."""
        symbols = numbered(letter, self.formula.width)
        return [dict(zip(symbols, _image(site, point), strict=True)) for site in self.sites]


@dataclass(frozen=True)
class Layout:
    """A kernel in normal form.

    Attributes:
        places: For each number in the kernel's declaration, its position among the settings.
    """

    parts: tuple[Part, ...]
    settings: tuple[Setting, ...]
    places: tuple[int, ...] = ()

    @property
    def unknown_forces(self) -> set[int]:
        """The numbers of the forces whose factors the kernel learns."""
        return {lever.force for part in self.parts for lever in part.levers}

    def shown_settings(self, part: Part) -> dict[sp.Symbol, sp.Expr]:
        """What stands for each setting of a part in formulas for users: its value, or else its symbol."""
        settings = [self.settings[position] for position in part.settings]
        values = [s.symbol if s.value is None else exact(sp.Float(s.value)) for s in settings]
        return dict(zip(part.formula.settings, values, strict=True))

    def expression(self, x: Rule, y: Rule) -> sp.Expr:
        """K(x, y), given the coordinates' values at two points."""
        return sp.Add(*(
            part.formula.expression.xreplace(self.shown_settings(part) | left | right)
            for part in self.parts
            for left in part.features_at("u", x)
            for right in part.features_at("v", y)
        ))  # fmt: skip


@dataclass(frozen=True)
class Term:
    """A part under construction, whose settings still have the kernel's numbering."""

    sites: tuple[Site, ...]
    expression: sp.Expr
    lengths: Mapping[sp.Symbol, int] = field(default_factory=dict)
    averaged: bool = False

    def substituted(self, rules: Iterable[Rule]) -> "Term":
        """The term with a copy of its sites for each rule."""
        return replace(self, sites=tuple(_image(site, rule) for rule in rules for site in self.sites))


@dataclass
class Scope:
    """What the pieces of a kernel share while it is brought to normal form."""

    chart: Chart
    symbols: tuple[sp.Symbol, ...]
    settings: dict[sp.Symbol, Setting] = field(default_factory=dict)
    levers: dict[sp.Symbol, tuple[int, sp.Symbol]] = field(default_factory=dict)

    def setting(self, shown: sp.Symbol, value: float | None, signed: bool = False) -> sp.Symbol:
        """A fresh symbol for a number. If ``signed``, the formula is the same for either sign."""
        symbol = sp.Dummy(**{"positive" if not signed and (value is None or value > 0) else "real": True})
        self.settings[symbol] = Setting(shown, value)
        return symbol

    def name(self, stem: str) -> sp.Symbol:
        """A positive symbol to show, unlike any so far."""
        taken = {symbol.name for symbol in [*self.symbols, *(s.symbol for s in self.settings.values())]}
        names = itertools.chain([stem], (f"{stem}_{k}" for k in itertools.count(2)))
        return sp.Symbol(next(name for name in names if name not in taken), positive=True)

    def layout(self, terms: Iterable[Term], ties: Rule) -> Layout:
        """The normal form, in which each key of ``ties`` gives way to the setting that is its value."""
        positions = self._positions(ties)
        places = tuple(positions[ties.get(symbol, symbol)] for symbol in self.settings)
        return Layout(
            tuple(self.part(t, ties) for t in terms), tuple(self.settings[s] for s in positions), places
        )

    def part(self, term: Term, ties: Rule) -> Part:
        free, every = {ties.get(s, s) for s in term.expression.free_symbols}, self._positions(ties)
        positions = {symbol: k for symbol, k in every.items() if symbol in free}
        local = {s: sp.Symbol(f"p{k}", **s.assumptions0) for k, s in enumerate(positions)}
        rule = local | {s: local[other] for s, other in ties.items() if other in local}
        formula = Formula(term.expression.xreplace(rule), len(term.sites[0]), tuple(local.values()))
        lengths = tuple((every[ties.get(s, s)], feature) for s, feature in term.lengths.items())
        found = [(k, *self.levers[f]) for k, f in enumerate(term.sites[0]) if f in self.levers]
        levers = tuple(Lever(k, force, every[amplitude]) for k, force, amplitude in found)
        sites = (_image(term.sites[0], dict.fromkeys(self.levers, sp.S.Zero)),) if levers else term.sites
        return Part(sites, formula, tuple(positions.values()), lengths, levers=levers)

    def _positions(self, ties: Rule) -> dict[sp.Symbol, int]:
        return {s: k for k, s in enumerate(s for s in self.settings if ties.get(s, s) == s)}


def _image(site: Site, rule: Rule) -> Site:
    return tuple(feature.xreplace(rule) for feature in site)
