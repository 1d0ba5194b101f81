"""Designing a bracket: where the Jacobi identity fails, and the constants for which it holds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations_with_replacement, compress
from typing import Any

import sympy as sp

from symham.algebra.backstop import in_time
from symham.algebra.display import Listing, Lookup
from symham.algebra.equations import Solution, solution_families
from symham.algebra.expressions import declared_symbols, shown
from symham.algebra.matrices import Entries, declared_entries
from symham.algebra.normal import tidy
from symham.algebra.proof import cancels, vanishes
from symham.algebra.quotients import Algebra
from symham.declare.chart import Chart, ChartLike, as_chart
from symham.declare.identities import cyclic_terms, require_transpose
from symham.errors import DeclarationError, LimitError
from symham.search.rounded import has_long_floats

SECONDS = 60.0
_HIGHEST_ORDER = 6


def jacobiator(chart: ChartLike, bracket: Any) -> dict[tuple[sp.Symbol, ...], sp.Expr]:
    """The sums ``{a, {b, c}} + {b, {c, a}} + {c, {a, b}}`` that are not zero, keyed by ``(a, b, c)``.

    Args:
        chart: A `Chart`, or a sequence of d symbols.
        bracket: An antisymmetric matrix, or a dict as for `PoissonSystem`. Its other symbols are constants.
    """
    chart = as_chart(chart)
    return Lookup(_cyclic_sums(_declared_bracket(chart, bracket), chart))


def solve_jacobi(chart: ChartLike, bracket: Any, unknowns: Sequence[sp.Symbol]) -> list[Solution]:
    """Substitutions that together cover all real values of the unknowns for which a bracket is Poisson.

    An unknown that a substitution leaves out is free. So ``[{}]`` says always, and ``[]`` never.

    Args:
        chart: A `Chart`, or a sequence of d symbols.
        bracket: As for `jacobiator`. Constants that are not among the unknowns are taken as generic.
        unknowns: The constants to solve for.
    """
    chart, wanted = as_chart(chart), declared_symbols(unknowns, "the unknowns")
    declared_symbols([*chart.coordinates, *wanted], "the coordinates and the unknowns")
    entries = _declared_bracket(chart, bracket, wanted)
    sums = list(_cyclic_sums(entries, chart).values())
    found = in_time(SECONDS, lambda: _solutions(sums, chart, wanted), "Solving the Jacobi identity")
    defined = sp.Tuple(*entries.values())
    return Listing(s for s in found if not defined.xreplace(s).has(sp.zoo, sp.nan))


def _declared_bracket(chart: Chart, bracket: Any, known: Sequence[sp.Symbol] = ()) -> Entries:
    named = {symbol.name: symbol for symbol in (*_symbols_in(bracket), *known, *chart.coordinates)}
    entries = declared_entries(
        bracket, chart.coordinates, [*named.values()], "the bracket", -1, arbitrary=True
    )
    require_transpose(entries, -1, chart, "bracket", "{{{}, {}}}")
    return entries


def _symbols_in(value: Any) -> list[sp.Symbol]:
    if hasattr(value, "free_symbols"):
        return [*sp.ordered(value.free_symbols)]
    items = value.values() if isinstance(value, Mapping) else value
    is_container = isinstance(items, Iterable) and not isinstance(items, str)
    return [symbol for item in items for symbol in _symbols_in(item)] if is_container else []


def _cyclic_sums(entries: Entries, chart: Chart) -> dict[tuple[sp.Symbol, ...], sp.Expr]:
    z, sums, rounded = chart.coordinates, {}, has_long_floats(entries)
    for cycle, terms in sorted(cyclic_terms(entries, entries, z).items()):
        products = [factor * slope for factor, _, _, slope in terms]
        verdict = cancels(products, chart, "", rounded=rounded, thorough=True)
        if verdict.refuted or not (verdict or rounded):
            sums[tuple(z[i] for i in cycle)] = tidy(verdict.residual)
    return sums


def _solutions(sums: list[sp.Expr], chart: Chart, unknowns: Sequence[sp.Symbol]) -> list[Solution]:
    """Where an unknown stands inside a function of the coordinates, Taylor's terms give the equations."""
    z, equations, others = chart.coordinates, list[sp.Expr](), []
    for total in sums:
        algebra = Algebra([total])
        numerator = algebra.quotient(total).numerator
        varying = [not meaning.free_symbols.isdisjoint(z) for meaning in algebra.meanings]
        if any(meaning.has(*unknowns) for meaning in compress(algebra.meanings, varying)):
            others.append(algebra.expression(numerator))
            continue
        coefficients: dict[tuple[int, ...], dict[Any, Any]] = defaultdict(dict)
        for exponents, c in numerator.items():
            constant = tuple(0 if varies else k for k, varies in zip(exponents, varying, strict=True))
            coefficients[tuple(compress(exponents, varying))][constant] = c
        equations += (algebra.expression(algebra.ring(terms)) for terms in coefficients.values())
    for order in range(_HIGHEST_ORDER + 1):
        equations += (term for total in others for term in _taylor_terms(total, z, order))
        found = solution_families(equations, unknowns)
        if all(vanishes(total.xreplace(solution), chart) for solution in found for total in others):
            return found
    raise LimitError(f"The Jacobi identity is not settled by its derivatives up to order {_HIGHEST_ORDER}.")


def _taylor_terms(expr: sp.Expr, z: Sequence[sp.Symbol], order: int) -> list[sp.Expr]:
    """The derivatives of one order, with 1 for the bases of powers and 0 for the other coordinates."""
    held = [symbol for symbol in z if expr.has(symbol)]
    bases = sp.Tuple(*(f.args[0] for f in expr.atoms(sp.Pow, sp.log) if not (f.is_Pow and f.exp.is_Integer)))
    point = {symbol: sp.S(int(bases.has(symbol))) for symbol in held}
    terms = [
        expr.diff(*chosen).subs(point) if chosen else expr.subs(point)
        for chosen in combinations_with_replacement(held, order)
    ]
    if sp.Tuple(*terms).has(sp.zoo, sp.nan):
        raise DeclarationError(f"Cannot solve for unknowns inside the functions of {shown(expr)}.")
    return terms
