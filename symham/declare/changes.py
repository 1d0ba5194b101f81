"""Changes of chart."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from symham.algebra.expressions import as_sequence, declared, resolved
from symham.algebra.inverse import inverse, tidied, tidy_product
from symham.algebra.matrices import (
    Entries,
    difference,
    exact_entries,
    jacobian,
    product,
    substituted,
    transposed,
)
from symham.algebra.normal import tidy
from symham.algebra.numeric import exact
from symham.algebra.proof import cancels
from symham.declare.chart import Chart
from symham.errors import DeclarationError


class ChartChange:
    """The map from a new chart into an old one. A new chart of fewer dimensions covers a submanifold.

    Args:
        old: The chart that things are given in.
        new: The chart that they are wanted in.
        old_coordinates: Each old coordinate as an expression in the new ones, in order or as a dict. A dict
            may leave out those that both charts have.
        parameters: Further symbols that those expressions may hold.
    """

    def __init__(self, old: Chart, new: Chart, old_coordinates: Any, parameters: Sequence[sp.Symbol]) -> None:
        if new.dimension > old.dimension:
            raise DeclarationError(
                f"The new chart has {new.dimension} coordinates, more than the old {old.dimension}."
            )
        self._old, self._new = old, new
        self.substitution = declared_map(
            old_coordinates, old, (*new.coordinates, *parameters), "the old coordinates"
        )
        self._jacobian = _tidied(jacobian(self.substitution.values(), new.coordinates))

    def function(self, expr: sp.Expr) -> sp.Expr:
        """A function of the old coordinates, in the new ones."""
        return tidy(expr.xreplace(self.substitution))

    def vector_field(self, components: Sequence[sp.Expr]) -> tuple[sp.Expr, ...]:
        """A vector field in the new chart. It must be tangent to what the chart covers."""
        old = self._substituted({(i, 0): component for i, component in enumerate(components)})
        new = tidy_product(self._left_inverse, old)
        self._require_tangent(old, product(self._jacobian, new))
        return tuple(new.get((i, 0), sp.S.Zero) for i in range(self._new.dimension))

    def keeps_features(self, chart: Chart) -> bool:
        """Whether a chart in the new coordinates gives each state the features that the old chart does."""
        old = [feature.xreplace(self.substitution) for feature in self._old.embedding]
        return len(old) == len(chart.embedding) and not any(
            cancels([exact(a), -exact(b)], chart, "a change", rounded=(a - b).has(sp.Float)).refuted
            for a, b in zip(old, chart.embedding, strict=True)
        )

    def chart(self, keep_domain: bool) -> Chart:
        """The new chart, with the old embedding unless it has its own, and perhaps the old inequalities."""
        new, mine = self._new, set(self._new.coordinates)
        features = [self.function(feature) for feature in self._old.embedding]
        carries = not new.declares_embedding and all(feature.free_symbols <= mine for feature in features)
        conditions = [
            c.func(*(side.xreplace(self.substitution) for side in c.args)) for c in self._old.conditions
        ]
        domain = dict.fromkeys(
            [*new.domain, *(c for c in conditions if keep_domain and c.free_symbols <= mine)]
        )
        return Chart(
            new.coordinates, features if carries else new.embedding, new.periodic, new.bounds, list(domain)
        )

    def metric(self, entries: Entries) -> Entries:
        """The pull-back of a tensor with two lower indices."""
        return tidy_product(transposed(self._jacobian), self._substituted(entries), self._jacobian)

    def bundle_map(self, entries: Entries) -> Entries:
        """A tensor with two upper indices, in the new chart. It must be tangent to what the chart covers."""
        old = self._substituted(entries)
        new = tidy_product(self._left_inverse, old, transposed(self._left_inverse))
        self._require_tangent(old, product(product(self._jacobian, new), transposed(self._jacobian)))
        return new

    def _require_tangent(self, old: Entries, restored: Entries) -> None:
        for (i, _), lost in (
            difference(old, restored).items() if self._new.dimension < self._old.dimension else ()
        ):
            subject = f"what is lost of the rate of {self._old.coordinates[i]}"
            if (verdict := cancels([lost], self._new, subject, rounded=False)).refuted:
                raise DeclarationError(
                    f"The flows leave the submanifold that the new chart covers: {verdict.reason}."
                )

    @cached_property
    def _left_inverse(self) -> Entries:
        """The matrix that turns the old components of a tangent vector into the new ones."""
        n = self._new.dimension
        what = "the Jacobian of the change of chart"
        across = transposed(self._jacobian)
        if n == self._old.dimension:
            return inverse(self._jacobian, n, self._new, what)
        return tidy_product(inverse(tidy_product(across, self._jacobian), n, self._new, what), across)

    def _substituted(self, entries: Entries) -> Entries:
        return _tidied(substituted(entries, self.substitution))


def declared_map(
    value: Any, chart: Chart, symbols: Sequence[sp.Symbol], what: str
) -> dict[sp.Symbol, sp.Expr]:
    """An expression for each coordinate, from a sequence or from a dict of those that change."""
    if isinstance(value, Mapping):
        given = {resolved(key, chart.coordinates, what): expr for key, expr in value.items()}
        value = [given.get(symbol, symbol) for symbol in chart.coordinates]
    exprs = as_sequence(value, what)
    if len(exprs) != chart.dimension:
        raise DeclarationError(f"Expected {chart.dimension} expressions for {what}, but got {len(exprs)}.")
    return {s: declared(expr, symbols, what) for s, expr in zip(chart.coordinates, exprs, strict=True)}


def _tidied(entries: Entries) -> Entries:
    return tidied(exact_entries(entries))
