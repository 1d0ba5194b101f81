"""The identities that brackets and metrics must satisfy."""

from collections import defaultdict
from collections.abc import Iterator

import sympy as sp

from symham.errors import DeclarationError
from symham.symbolic.chart import Chart
from symham.symbolic.expressions import gradients
from symham.symbolic.matrices import (
    Entries,
    by_row,
    exact_entries,
    has_floats,
    is_nowhere_positive,
    transposed,
)
from symham.symbolic.proof import Verdict, cancels, combined


def check_transpose(entries: Entries, sign: int, chart: Chart, pair: str = "({}, {})") -> Verdict:
    """Whether a matrix equals ``sign`` times its transpose. ``pair`` is how to write an entry."""
    rounded, matrix, zero = has_floats(entries), exact_entries(entries), sp.S.Zero

    def verdicts() -> Iterator[Verdict]:
        for i, j in sorted({(min(key), max(key)) for key in matrix}):
            a, b = chart.coordinates[i].name, chart.coordinates[j].name
            subject = f"{pair.format(a, b)} {'-' if sign > 0 else '+'} {pair.format(b, a)}"
            terms = [matrix.get((i, j), zero), -sign * matrix.get((j, i), zero)]
            yield cancels(terms, chart, subject, rounded=rounded)

    return combined(verdicts())


def check_jacobi(bracket: Entries, chart: Chart) -> Verdict:
    """Whether an antisymmetric matrix satisfies the Jacobi identity. Only non-zero terms are visited."""
    rounded, names = has_floats(bracket), [symbol.name for symbol in chart.coordinates]
    return combined(
        cancels(
            terms, chart, f"the cyclic sum of {{{names[i]}, {{{names[j]}, {names[k]}}}}}", rounded=rounded
        )
        for (i, j, k), terms in sorted(_jacobi_terms(exact_entries(bracket), chart).items())
    )


def _jacobi_terms(bracket: Entries, chart: Chart) -> dict[tuple[int, ...], list[sp.Expr]]:
    upper = {(j, k): entry for (j, k), entry in bracket.items() if j < k}
    columns, terms = by_row(transposed(bracket)), defaultdict(list)
    for (j, k), partials in zip(upper, gradients(upper.values(), chart.coordinates), strict=True):
        for m, partial in partials.items():
            for i, entry in columns[m].items():
                if i not in (j, k):
                    terms[tuple(sorted((i, j, k)))].append(-entry * partial if j < i < k else entry * partial)
    return terms


def require_poisson(bracket: Entries, chart: Chart) -> None:
    """Refuse a matrix that is shown not to be a Poisson bracket."""
    if (verdict := check_transpose(bracket, -1, chart, "{{{}, {}}}")).refuted:
        raise DeclarationError(f"The bracket is not antisymmetric: {verdict.reason}.")
    if (verdict := check_jacobi(bracket, chart)).refuted:
        raise DeclarationError(
            f"The bracket fails the Jacobi identity: {verdict.reason}. "
            "Correct the entries, or declare a System, which takes any matrix."
        )


def require_metric(metric: Entries, chart: Chart) -> None:
    """Refuse a matrix that is shown not to be a Riemannian metric."""
    if (verdict := check_transpose(metric, 1, chart, "g({}, {})")).refuted:
        raise DeclarationError(f"The metric is not symmetric: {verdict.reason}.")
    if is_nowhere_positive(metric, chart, chart.dimension):
        raise DeclarationError("The metric must be positive definite, but is so at none of the points tried.")
    chart.require_periodic(metric.values(), "the metric")
