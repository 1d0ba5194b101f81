"""The identities that brackets and metrics must satisfy."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import sympy as sp

from symham.algebra.expressions import gradients
from symham.algebra.matrices import (
    Entries,
    by_row,
    exact_entries,
    has_floats,
    transposed,
)
from symham.algebra.proof import Verdict, cancels, coefficients, combined
from symham.algebra.ranks import is_nowhere_positive
from symham.declare.chart import Chart
from symham.declare.parameters import at_values
from symham.errors import DeclarationError

# What arithmetic in floats leaves where a zero belongs, relative to the largest coefficient.
_DUST = 1e-14


def check_transpose(entries: Entries, sign: int, chart: Chart, pair: str = "({}, {})") -> Verdict:
    """Whether a matrix equals ``sign`` times its transpose. ``pair`` is how to write an entry."""
    rounded, matrix, zero = has_floats(entries), exact_entries(entries), sp.S.Zero
    dust = _DUST * _largest(entries) if rounded else 0

    def verdicts() -> Iterator[Verdict]:
        for i, j in sorted({(min(key), max(key)) for key in matrix}):
            a, b = chart.coordinates[i].name, chart.coordinates[j].name
            subject = f"{pair.format(a, b)} {'-' if sign > 0 else '+'} {pair.format(b, a)}"
            terms = [matrix.get((i, j), zero), -sign * matrix.get((j, i), zero)]
            yield cancels(terms, chart, subject, rounded=rounded, dust=dust)

    return combined(verdicts())


def check_jacobi(bracket: Entries, chart: Chart) -> Verdict:
    """Whether an antisymmetric matrix satisfies the Jacobi identity."""
    return _check_cyclic(bracket, bracket, chart, "the cyclic sum of {{{}, {{{}, {}}}}}")


def _check_cyclic(directions: Entries, skew: Entries, chart: Chart, triple: str) -> Verdict:
    """Whether the derivative of entry (j, k) along row i of ``directions`` has cyclic sum zero.

    Only non-zero terms are visited, so a sparse matrix is quick at any size.
    """
    upper = exact_entries({(j, k): entry for (j, k), entry in skew.items() if j < k})
    columns, terms = by_row(transposed(exact_entries(directions))), defaultdict(list)
    for (j, k), partials in zip(upper, gradients(upper.values(), chart.coordinates), strict=True):
        for m, partial in partials.items():
            for i, entry in columns[m].items():
                if i not in (j, k):
                    terms[tuple(sorted((i, j, k)))].append(-entry * partial if j < i < k else entry * partial)
    rounded, z = has_floats(skew), chart.coordinates
    dust = _DUST * _largest(skew) * _largest(directions) if rounded else 0
    return combined(
        cancels(terms[cycle], chart, triple.format(*(z[i].name for i in cycle)), rounded=rounded, dust=dust)
        for cycle in sorted(terms)
    )


def _largest(entries: Entries) -> float:
    return max(size for entry in entries.values() for size in coefficients(entry))


def require_poisson(bracket: Entries, chart: Chart) -> None:
    """Refuse a matrix that is shown not to be a Poisson bracket."""
    if (verdict := check_transpose(bracket, -1, chart, "{{{}, {}}}")).refuted:
        raise DeclarationError(f"The bracket is not antisymmetric: {verdict.reason}.")
    if (verdict := check_jacobi(bracket, chart)).refuted:
        raise DeclarationError(
            f"The bracket fails the Jacobi identity: {verdict.reason}. "
            "Correct the entries, or declare a System, which takes any matrix."
        )


def require_metric(
    metric: Entries, chart: Chart, parameters: Mapping[sp.Symbol, float | None] | None = None
) -> None:
    """Refuse a matrix that is shown not to be a Riemannian metric."""
    if (verdict := check_transpose(metric, 1, chart, "g({}, {})")).refuted:
        raise DeclarationError(f"The metric is not symmetric: {verdict.reason}.")
    if is_nowhere_positive(at_values(metric, parameters or {}), chart, chart.dimension):
        raise DeclarationError("The metric must be positive definite, but is so at none of the points tried.")
    chart.require_periodic(metric.values(), "the metric")


def require_closed(form: Entries, chart: Chart) -> None:
    """Refuse a matrix that is shown not to be a closed two-form."""
    if (verdict := check_transpose(form, -1, chart, "w({}, {})")).refuted:
        raise DeclarationError(f"The symplectic form is not antisymmetric: {verdict.reason}.")
    identity = {(i, i): sp.S.One for i in range(chart.dimension)}
    if (
        verdict := _check_cyclic(identity, form, chart, "the component ({}, {}, {}) of its derivative")
    ).refuted:
        raise DeclarationError(f"The symplectic form is not closed: {verdict.reason}.")
