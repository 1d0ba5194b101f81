"""Riemannian manifolds: a chart and a metric, with their connection and curvature."""

from functools import cached_property
from itertools import product
from typing import Any

import sympy as sp

from symham.algebra.branches import finite_part
from symham.algebra.calculus import derivative
from symham.algebra.expressions import declared, resolved, shown
from symham.algebra.inverse import regular_inverse
from symham.algebra.matrices import as_matrix, declared_entries, nonzero
from symham.algebra.normal import tidy
from symham.declare.chart import Chart, ChartLike, as_chart
from symham.declare.identities import require_metric
from symham.declare.value import Value
from symham.errors import InputError, LimitError

LARGEST_INVERTED = 8


class Manifold(Value):
    """A Riemannian manifold, covered by one chart.

    Args:
        chart: A `Chart`, or a sequence of m symbols.
        metric: The (m, m) metric, or a dict ``{(a, b): expr}`` of its non-zero entries.

    Attributes:
        g: The metric, as a SymPy matrix.
    """

    chart: Chart
    g: sp.MatrixBase
    _formula: sp.MatrixBase
    _is_finite: sp.Basic

    def __init__(self, chart: ChartLike, metric: Any) -> None:
        chart = as_chart(chart)
        entries = nonzero(declared_entries(metric, chart.coordinates, chart.coordinates, "the metric"))
        require_metric(entries, chart)
        g = as_matrix(entries, chart.dimension, chart.dimension)
        self._set(chart=chart, g=g, **dict(zip(("_formula", "_is_finite"), finite_part(g), strict=True)))

    @property
    def coordinates(self) -> tuple[sp.Symbol, ...]:
        return self.chart.coordinates

    @property
    def dimension(self) -> int:
        return self.chart.dimension

    @cached_property
    def inverse_metric(self) -> sp.ImmutableMatrix:
        """The (m, m) inverse of `g`. As the bundle map of a `System`, it gives natural-gradient flows."""
        return self._inverse.applyfunc(self._where_finite)

    @cached_property
    def _inverse(self) -> sp.ImmutableMatrix:
        if self.dimension > LARGEST_INVERTED and not self._formula.is_diagonal():
            raise LimitError(
                f"A full metric is inverted symbolically in up to {LARGEST_INVERTED} dimensions, not in "
                f"{self.dimension}. `geodesics(manifold)` gives the connection and the curvature as numbers."
            )
        inverse = regular_inverse(self._formula.todok(), self.dimension, "the metric")
        return sp.ImmutableMatrix(as_matrix(inverse, self.dimension, self.dimension))

    @cached_property
    def christoffel(self) -> sp.ImmutableDenseNDimArray:
        """The (m, m, m) Christoffel symbols of the Levi-Civita connection, upper index first."""
        m = range(self.dimension)
        raised = {(i, j): (self._inverse * self._lowered(i, j)).applyfunc(tidy) for i in m for j in m[i:]}
        symbols = [raised[min(i, j), max(i, j)][k] for k, i, j in product(m, repeat=3)]
        return sp.ImmutableDenseNDimArray(list(map(self._where_finite, symbols)), (self.dimension,) * 3)

    def sectional_curvature(self, i: int | sp.Symbol = 0, j: int | sp.Symbol = 1) -> sp.Expr:
        """The curvature of the plane of two coordinates, given by position or by symbol."""
        i, j = self.plane(i, j)
        g, u, v = self._formula, self.coordinates[i], self.coordinates[j]

        def second(entry: sp.Expr, a: sp.Symbol, b: sp.Symbol) -> sp.Expr:
            return derivative(derivative(entry, a), b)

        def paired(a: sp.Matrix, b: sp.Matrix) -> sp.Expr:
            return tidy((a.T * self._inverse * b)[0])

        linear = tidy(second(g[i, j], u, v) - (second(g[i, i], v, v) + second(g[j, j], u, u)) / 2)
        mixed = self._lowered(i, j)
        quadratic = paired(mixed, mixed) - paired(self._lowered(i, i), self._lowered(j, j))
        return self._where_finite(tidy(tidy(linear + quadratic) / tidy(g[i, i] * g[j, j] - g[i, j] ** 2)))

    def plane(self, i: int | sp.Symbol, j: int | sp.Symbol) -> tuple[int, int]:
        """The positions of two different coordinates, each given by position or by symbol."""
        i, j = self._index(i), self._index(j)
        if i == j:
            raise InputError(f"A plane needs two different coordinates, but both are {self.coordinates[i]}.")
        return i, j

    def function(self, value: Any) -> sp.Expr:
        """A user's expression, with each symbol that has a coordinate's name taken for that coordinate."""
        names = {symbol.name for symbol in self.coordinates}
        constants = [symbol for symbol in getattr(value, "free_symbols", ()) if symbol.name not in names]
        return declared(value, [*self.coordinates, *constants], "the function", compiled=False)

    def gradient(self, function: sp.Expr) -> sp.ImmutableMatrix:
        """The (m, 1) gradient field of a function of the coordinates. Other symbols are constants."""
        return self._gradient(function).applyfunc(self._where_finite)

    def laplacian(self, function: sp.Expr) -> sp.Expr:
        """The Laplace-Beltrami operator applied to a function of the coordinates."""
        determinant = tidy(self._formula.det(method="berkowitz"))
        terms = (
            derivative(component, symbol)
            + component * tidy(derivative(determinant, symbol) / determinant) / 2
            for component, symbol in zip(self._gradient(function), self.coordinates, strict=True)
        )
        return self._where_finite(tidy(sp.Add(*terms)))

    def _gradient(self, function: sp.Expr) -> sp.ImmutableMatrix:
        function = self.function(function)
        partials = sp.Matrix([derivative(function, symbol) for symbol in self.coordinates])
        return (self._inverse * partials).applyfunc(tidy)

    def _where_finite(self, expr: sp.Expr) -> sp.Expr:
        """What follows from the metric's formula has no value where the metric is infinite."""
        return expr if expr == 0 else sp.Piecewise((expr, self._is_finite))

    def _lowered(self, i: int, j: int) -> sp.Matrix:
        """The column of Christoffel symbols of the first kind for the pair (i, j)."""
        g, z = self._formula, self.coordinates
        twice = (
            derivative(g[k, i], z[j]) + derivative(g[k, j], z[i]) - derivative(g[i, j], z[k])
            for k in range(self.dimension)
        )
        return sp.Matrix([tidy(entry / 2) for entry in twice])

    def _index(self, coordinate: int | sp.Symbol) -> int:
        if isinstance(coordinate, sp.Symbol):
            return self.coordinates.index(resolved(coordinate, self.coordinates, "the plane"))
        if coordinate not in range(self.dimension):
            raise InputError(
                f"There is no coordinate {shown(coordinate)}: the manifold has dimension {self.dimension}, "
                "and a plane needs two coordinates, counted from 0."
            )
        return int(coordinate)

    def _key(self) -> tuple[Any, ...]:
        return self.chart, self.g

    def __repr__(self) -> str:
        return f"Manifold({self.chart!r}, {shown(self.g.tolist())})"

    def _repr_latex_(self) -> str:
        return rf"$g{sp.latex(self.coordinates)} = {sp.latex(self.g)}$"
