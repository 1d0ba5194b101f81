"""Positive definite matrices, by the factors of ``L D L^T`` in place of their entries.

In the entries, the metric has the square of the matrix's condition number, and soon no digits are left.
"""

from contextlib import suppress
from itertools import combinations

import sympy as sp

from symham.algebra.numeric import Evaluator, sample_points
from symham.algebra.quotients import Algebra
from symham.declare.chart import Chart
from symham.errors import LimitError
from symham.geometry.manifold import Manifold
from symham.geometry.recharts import Rechart

_ENTRIES = (3, 6, 10, 15)  # Those of the orders 2 to 5.
_SAMPLES = 24


def definite_matrix(chart: Chart) -> sp.Matrix | None:
    """The largest matrix of coordinates that the chart keeps positive definite."""
    parts = (part for condition in chart.domain for part in sp.And.make_args(condition))
    matrices = filter(None, (_matrix_of(x.gts - x.lts) for x in parts if isinstance(x, (sp.Gt, sp.Lt))))
    return max(matrices, key=len, default=None)


def is_whole_cone(chart: Chart, matrix: sp.Matrix) -> bool:
    """Whether the chart holds nothing but a matrix, and asks only that principal minors be positive."""

    def is_minor(condition: sp.Basic) -> bool:
        rows = [k for k in range(matrix.rows) if condition.has(matrix[k, k])]
        minor = matrix[rows, rows].det(method="berkowitz")
        return isinstance(condition, (sp.Gt, sp.Lt)) and sp.expand(condition.gts - condition.lts - minor) == 0

    parts = (part for condition in chart.conditions for part in sp.And.make_args(condition))
    return set(matrix) == set(chart.coordinates) and all(map(is_minor, parts))


def in_factors(manifold: Manifold, matrix: sp.Matrix) -> tuple[Rechart, Manifold] | None:
    """The change to the factors of a definite matrix, and its result."""
    old = manifold.chart
    own = {s: sp.Symbol(s.name, **{"positive" if s in matrix.diagonal() else "real": True}) for s in matrix}
    named = matrix.xreplace(own)
    lower, pivots = named.lower_triangular(-1) + sp.eye(matrix.rows), sp.diag(*named.diagonal())
    entries = dict(zip(matrix, lower * pivots * lower.T, strict=True))
    new, images, inverses = ([x.get(s, s) for s in old.coordinates] for x in (own, entries, _factors(matrix)))
    change = Rechart(manifold, new, images, inverses)
    bounds = {s: ends for s, ends in old.bounds.items() if s not in own}
    points = [*map(Evaluator, sample_points((), Chart(new, bounds=bounds), _SAMPLES))]
    conditions = (c.xreplace(change.rule) for c in old.conditions if c.has(*own))
    domain = [c for c in conditions if not all(point.holds(c) for point in points)]
    domain += [c for c in old.domain if not c.has(*own)]
    with suppress(LimitError):
        algebra = Algebra((g := change.metric()).values())
        for key, entry in g.items():  # Every minor is a product of pivots, so they cancel term by term.
            numerator, denominator = algebra.quotient(entry)
            below = sp.Mul(*(algebra.expression(poly) ** k for poly, k in denominator.items()))
            g[key] = sp.Add(*(term / below for term in sp.Add.make_args(algebra.expression(numerator))))
        full = {pair: entry for (a, b), entry in g.items() for pair in ((a, b), (b, a))}
        return change, Manifold(Chart(new, periodic=old.periodic, bounds=bounds, domain=domain), full)
    return None


def _matrix_of(margin: sp.Expr) -> sp.Matrix | None:
    """The symmetric matrix of distinct symbols whose determinant this is."""
    symbols = list(sp.ordered(margin.free_symbols))
    if not margin.is_polynomial() or len(symbols) not in _ENTRIES:
        return None
    poly = sp.Poly(margin, *symbols)
    diagonal = [s for s in symbols if poly.degree(s) == 1]
    matrix = sp.diag(*diagonal)
    for i, j in combinations(range(len(diagonal)), 2):
        others = sp.Mul(*diagonal) / (diagonal[i] * diagonal[j])
        matrix[i, j] = matrix[j, i] = next((s for s in symbols if poly.coeff_monomial(s**2 * others)), 0)
    return matrix if 0 not in matrix and (poly - matrix.det(method="berkowitz")).is_zero else None


def _factors(matrix: sp.Matrix) -> dict[sp.Symbol, sp.Expr]:
    """For each entry, that of D or of L in its place."""
    rest, found = matrix, dict[sp.Symbol, sp.Expr]()
    for k in range(matrix.rows):
        column = rest[1:, 0] / rest[0, 0]
        found |= dict(zip(matrix[k:, k], [rest[0, 0], *column], strict=True))
        rest = rest[1:, 1:] - column * rest[0, 1:]
    return found
