"""The identities that brackets and metrics must satisfy."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sympy as sp

from symham.algebra.calculus import gradients
from symham.algebra.jumps import jumps_cancel, sides_in
from symham.algebra.matrices import Entries, by_row, exact_entries, has_floats, transposed
from symham.algebra.proof import PROVED, Verdict, cancels, coefficients, combined
from symham.algebra.ranks import is_nowhere_positive
from symham.declare.chart import Chart
from symham.declare.parameters import at_values
from symham.errors import DeclarationError
from symham.search.jacobi import is_plainly_poisson

# What arithmetic in floats leaves where a zero belongs, relative to the largest coefficient.
_DUST = 1e-14


def check_transpose(entries: Entries, sign: int, chart: Chart, pair: str = "({}, {})") -> Verdict:
    """Whether a matrix equals ``sign`` times its transpose. ``pair`` is how to write an entry."""
    rounded, matrix, zero = has_floats(entries), exact_entries(entries), sp.S.Zero
    dust = _DUST * _largest(entries) if rounded else 0

    def verdicts() -> Iterator[Verdict]:
        for i, j in sorted({(min(key), max(key)) for key in matrix}):
            upper, lower = matrix.get((i, j), zero), matrix.get((j, i), zero)
            if lower != sign * upper:
                a, b = chart.coordinates[i].name, chart.coordinates[j].name
                subject = f"{pair.format(a, b)} {'-' if sign > 0 else '+'} {pair.format(b, a)}"
                yield cancels([upper, -sign * lower], chart, subject, rounded=rounded, dust=dust)

    return combined(verdicts())


def check_poisson(bracket: Entries, chart: Chart) -> Verdict:
    """Whether a matrix is antisymmetric and satisfies the Jacobi identity."""
    return combined([check_transpose(bracket, -1, chart, "{{{}, {}}}"), check_jacobi(bracket, chart)])


def check_jacobi(bracket: Entries, chart: Chart, thorough: bool = True) -> Verdict:
    """Whether an antisymmetric matrix satisfies the Jacobi identity, also across its jumps."""
    if is_plainly_poisson(bracket, chart.coordinates):
        return PROVED
    return combined(_cyclic_sums(bracket, bracket, chart, "the cyclic sum of {{{}, {{{}, {}}}}}", thorough))


def _cyclic_sums(
    directions: Entries, skew: Entries, chart: Chart, triple: str, thorough: bool = False
) -> Iterator[Verdict]:
    """Whether the derivative of entry (j, k) along row i of ``directions`` has cyclic sum zero."""
    z, rounded = chart.coordinates, has_floats(skew)
    terms = cyclic_terms(directions, skew, z)
    largest = _DUST * max(_largest(skew), _largest(directions)) if rounded else 0
    jumps = any(sides_in(entry) for (j, k), entry in skew.items() if j < k)
    for cycle, own in sorted(terms.items()):
        subject = triple.format(*(z[i].name for i in cycle))
        dust = largest and largest * max(max(coefficients(f) + coefficients(d)) for f, _, _, d in own)
        products = [factor * partial for factor, _, _, partial in own]
        yield cancels(products, chart, subject, rounded=rounded, dust=dust, thorough=thorough)
        if jumps:
            yield from jumps_cancel((term[:3] for term in own), chart, subject, rounded)


def cyclic_terms(
    directions: Entries, skew: Entries, z: Sequence[sp.Symbol]
) -> dict[tuple[int, ...], list[Any]]:
    """The terms of each cyclic sum: a factor, an entry, a coordinate's position and the entry's slope in it.

    Only non-zero terms are visited, so a sparse matrix is quick at any size.
    """
    upper = exact_entries({(j, k): entry for (j, k), entry in skew.items() if j < k})
    columns, positions = by_row(transposed(exact_entries(directions))), {s: m for m, s in enumerate(z)}
    terms = defaultdict(list)
    for ((j, k), entry), partials in zip(upper.items(), gradients(upper.values(), z), strict=True):
        for m in sorted(positions[s] for s in entry.free_symbols if s in positions):
            for i, factor in columns[m].items():
                if i not in (j, k):
                    signed = -factor if j < i < k else factor
                    terms[tuple(sorted((i, j, k)))].append((signed, entry, m, partials.get(m, sp.S.Zero)))
    return terms


def _largest(entries: Entries) -> float:
    return max(size for entry in entries.values() for size in coefficients(entry))


def require_transpose(entries: Entries, sign: int, chart: Chart, name: str, pair: str) -> None:
    """Refuse a matrix that is shown not to equal ``sign`` times its transpose."""
    if (verdict := check_transpose(entries, sign, chart, pair)).refuted:
        raise DeclarationError(f"The {name} is not {'anti' * (sign < 0)}symmetric: {verdict.reason}.")


def require_poisson(bracket: Entries, chart: Chart) -> None:
    """Refuse a matrix that is shown not to be a Poisson bracket."""
    require_transpose(bracket, -1, chart, "bracket", "{{{}, {}}}")
    if (verdict := check_jacobi(bracket, chart, thorough=False)).refuted:
        raise DeclarationError(
            f"The bracket fails the Jacobi identity: {verdict.reason}. "
            "Correct the entries, or declare a System, which takes any matrix."
        )


def require_metric(
    metric: Entries, chart: Chart, parameters: Mapping[sp.Symbol, float | None] | None = None
) -> None:
    """Refuse a matrix that is shown not to be a Riemannian metric."""
    require_transpose(metric, 1, chart, "metric", "g({}, {})")
    if is_nowhere_positive(at_values(metric, parameters or {}), chart, chart.dimension):
        raise DeclarationError("The metric must be positive definite, but is so at none of the points tried.")
    chart.require_periodic(metric.values(), "the metric")


def require_closed(form: Entries, chart: Chart) -> None:
    """Refuse a matrix that is shown not to be a closed two-form."""
    require_transpose(form, -1, chart, "symplectic form", "w({}, {})")
    identity = {(i, i): sp.S.One for i in range(chart.dimension)}
    subject = "the component ({}, {}, {}) of its derivative"
    if (verdict := combined(_cyclic_sums(identity, form, chart, subject))).refuted:
        raise DeclarationError(f"The symplectic form is not closed: {verdict.reason}.")
