"""Poisson systems: those whose bundle map is antisymmetric and satisfies the Jacobi identity."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from symham.algebra.calculus import gradient
from symham.algebra.expressions import one_or_several, require_instance, resolved, shown
from symham.algebra.matrices import Entries, declared_entries, difference, substituted
from symham.algebra.proof import Verdict, cancels
from symham.declare.chart import ChartLike
from symham.declare.identities import check_jacobi, check_poisson, require_poisson
from symham.declare.parameters import Parameters, exact_values
from symham.declare.system import System, is_acceptable
from symham.errors import DeclarationError
from symham.search.rounded import has_long_floats


class PoissonSystem(System):
    """A Poisson manifold, whose Hamiltonian vector fields are ``z' = {z, h}``.

    A bracket that is not antisymmetric or fails the Jacobi identity is refused, with the offending entry.

    Args:
        chart: A `Chart`, or a sequence of d symbols.
        bracket: The (d, d) matrix of ``{z_i, z_j}``; a dict ``{(a, b): expr}``, in which ``(b, a)`` may be
            left out; or a function of two expressions.
        metric: The (d, d) metric in which errors are measured. By default the embedding induces it.
        parameters: ``{symbol: number}``, or a list of symbols for symbolic work alone.
        casimirs: Casimirs that are known. Each is checked, and the search only completes them.
    """

    conservative = True

    def __init__(
        self,
        chart: ChartLike,
        bracket: Any,
        metric: Any = None,
        parameters: Parameters = None,
        casimirs: Sequence[sp.Expr] = (),
    ) -> None:
        super().__init__(chart, bracket, metric, parameters)
        require_poisson(self._entries, self.chart)
        given = tuple(self._declared(f, "a Casimir") for f in one_or_several(casimirs, "`casimirs`"))
        for function in given:
            if not is_acceptable(verdict := self.check_casimir(function)):
                claim = "is not" if verdict.refuted else "was not proved to be"
                raise DeclarationError(f"{shown(function)} {claim} a Casimir: {verdict.reason}.")
        self._set(_stated_casimirs=given)

    def _declared_map(self, value: Any) -> Entries:
        if callable(value):
            value = self._tabulated(value)
        return declared_entries(
            value, self.coordinates, self.symbols, "the bracket", mirror=-1, arbitrary=True
        )

    def _tabulated(self, bracket: Callable[[sp.Expr, sp.Expr], sp.Expr]) -> list[list[sp.Expr]]:
        """The matrix of a function of two expressions, which it stands for only if that is a derivation."""
        z = self.coordinates
        try:
            table = [[bracket(a, b) for b in z] for a in z]
        except TypeError as error:
            raise DeclarationError(f"The bracket must be a function of two expressions: {error}") from error
        for i, a in enumerate(z):
            b = z[i - 1]
            square, single = (self._declared(x, "the bracket") for x in (bracket(a**2, b), table[i][i - 1]))
            subject, terms = f"{{{a}^2, {b}}} - 2 {a} {{{a}, {b}}}", [square, -2 * a * single]
            if (verdict := cancels(terms, self.chart, subject, rounded=single.has(sp.Float))).refuted:
                raise DeclarationError(f"The bracket is not a derivation: {verdict.reason}.")
        return table

    @staticmethod
    def _plain_class() -> type[System]:
        return PoissonSystem

    @property
    def bracket(self) -> sp.MatrixBase:
        """The (d, d) matrix of ``{z_i, z_j}``."""
        return self.bundle_map

    @cached_property
    def jacobi(self) -> Verdict:
        """The `Verdict` on the Jacobi identity: ``"undecided"`` if it held where sampled, with no proof."""
        return check_poisson(self._entries, self.chart)

    @property
    def _is_rounded(self) -> bool:
        return has_long_floats(self._entries) and not self.jacobi

    def check_compatible(self, other: "PoissonSystem") -> Verdict:
        """Prove or refute that the sum of two brackets in the same coordinates is a Poisson bracket too."""
        require_instance(other, PoissonSystem, "a PoissonSystem")
        own = [resolved(s, self.coordinates, "the other bracket's coordinates") for s in other.coordinates]
        named, place = {s.name: s for s in self._parameters}, [*map(self.coordinates.index, own)]
        renamed = dict(zip(other.coordinates, own, strict=True))
        for symbol, value in other.parameters.items():
            # A parameter with a second value, as in two members of one family, is a second parameter.
            is_shared = symbol.name in named and self._parameters[named[symbol.name]] == value
            renamed[symbol] = named[symbol.name] if is_shared else _primed(symbol, self.symbols)
        values = exact_values(self._parameters | {renamed[s]: x for s, x in other.parameters.items()})
        total = difference(
            self._entries, {(place[i], place[j]): -x.xreplace(renamed) for (i, j), x in other.entries.items()}
        )
        if not (verdict := check_jacobi(total, self.chart)) and values:
            verdict = check_jacobi(substituted(total, values), self.chart)
        return verdict

    def poisson_bracket(self, f: sp.Expr, g: sp.Expr) -> sp.Expr:
        """The expression ``{f, g}``."""
        left, right = (
            gradient(self._declared(e, "an argument of the bracket"), self.coordinates) for e in (f, g)
        )
        return sp.Add(
            *(left[i] * p * right[j] for (i, j), p in self._entries.items() if i in left and j in right)
        )


def _primed(symbol: sp.Symbol, taken: Sequence[sp.Symbol]) -> sp.Symbol:
    is_taken = any(symbol.name == other.name for other in taken)
    return sp.Dummy(f"{symbol.name}'", **symbol.assumptions0) if is_taken else symbol
