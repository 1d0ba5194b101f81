"""Deciding whether an expression is identically zero."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice, starmap
from typing import Any, Literal

import sympy as sp
from sympy.core.function import AppliedUndef

from symham.algebra.branches import Case, cases
from symham.algebra.expressions import shown
from symham.algebra.interior import Point
from symham.algebra.normal import tidy
from symham.algebra.numeric import (
    CertainEvaluator,
    Evaluator,
    Region,
    RoundedEvaluator,
    Uncertain,
    Undefined,
    assuming,
    exact,
    sample_points,
)
from symham.algebra.probes import Probes
from symham.algebra.quotients import MAX_PRODUCTS

ROUND_OFF = 1e-13
_SHORT_LOOK, _LONG_LOOK = 12, 60
_QUICK_PRODUCTS = 5000
_MOST_CASES, _MOST_SEARCHED = 256, 24


@dataclass(frozen=True)
class Verdict:
    """The outcome of an attempted proof. Only a proved verdict is true.

    Attributes:
        status: ``"proved"``, ``"refuted"`` or ``"undecided"``.
        residual: An expression that should be zero, if it was not proved to be.
        witness: For a refutation, values of the symbols at which the residual is not zero.
        subject: What the residual is, in words.
    """

    status: Literal["proved", "refuted", "undecided"]
    residual: sp.Expr | None = None
    witness: Mapping[sp.Symbol, sp.Expr] | None = field(default=None, hash=False)
    subject: str = "the residual"

    def __bool__(self) -> bool:
        return self.status == "proved"

    @property
    def refuted(self) -> bool:
        return self.status == "refuted"

    @property
    def reason(self) -> str:
        """The residual and the witness, in words."""
        if self.residual is None:
            return "every residual is zero"
        claim = f"{self.subject} is {shown(self.residual)}"
        if self.witness is None:
            return f"{claim}, for which neither a proof of zero nor a witness was found"
        where = ", ".join(f"{s} = {x}" for s, x in self.witness.items() if self.residual.has(s))
        return f"{claim}, which is not zero" + (f" at {where}" if where else "")

    def __repr__(self) -> str:
        return "Verdict(proved)" if self else f"Verdict({self.status}: {self.reason})"

    def _repr_latex_(self) -> str:
        relation = r"\neq" if self.refuted else r"\overset{?}{=}"
        residual = "" if self else rf":\quad {sp.latex(self.residual)} {relation} 0"
        return rf"$\text{{{self.status}}}{residual}$"


PROVED = Verdict("proved")


def vanishes(
    expr: sp.Expr, chart: Region | None = None, subject: str = "the residual", *, thorough: bool = True
) -> Verdict:
    """Prove that ``expr`` is zero, or find a point of the chart where it is not.

    A proof is exact algebra, case by case, and must survive a search for a witness. A witness is a rational
    point at which 60 and 120 digits agree on a value other than zero. A float stands for the fraction that
    was meant, such as 1/10 for 0.1. Where only a refutation matters, ``thorough=False`` gives up on a proof
    sooner.
    """
    verdict = cancels([sp.S(expr)], chart, subject, rounded=False, thorough=thorough)
    # A witness is for one example of each undefined function, and here nothing says that they are arbitrary.
    return (
        replace(verdict, status="undecided", witness=None)
        if verdict.refuted and sp.S(expr).has(AppliedUndef)
        else verdict
    )


def combined(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict on several claims together."""
    worst = PROVED
    for verdict in verdicts:
        if verdict.refuted:
            return verdict
        worst = worst and verdict
    return worst


def cancels(
    terms: Iterable[sp.Expr],
    chart: Region | None,
    subject: str,
    *,
    rounded: bool,
    dust: float = 0,
    thorough: bool = False,
) -> Verdict:
    """Whether ``terms`` add up to zero.

    If they were ``rounded``, that is, computed from floats, a sum within round-off of the size of its terms
    is not refuted, and nor is one whose coefficients are all below ``dust``.
    """
    summands = list(terms)
    residual = exact(sp.Add(*summands))
    if residual == 0:
        return PROVED
    if dust and max(coefficients(residual)) <= dust:
        return Verdict("undecided", residual, None, subject)
    probes, test = Probes(residual, chart), partial(_witness, residual, summands if rounded else ())
    if (witness := test(residual, probes.starts)) is None:
        found = list(islice(cases_in(residual, chart, thorough), _MOST_CASES + 1))
        is_proved = all(case.is_zero for case in found) and len(found) <= _MOST_CASES
        count = 0 if is_proved else _LONG_LOOK if thorough else _SHORT_LOOK
        witness = next(
            (p for p in starmap(test, _trials(residual, found, probes, count)) if p is not None), None
        )
        if witness is None:
            return PROVED if is_proved else Verdict("undecided", residual, None, subject)
    return Verdict("refuted", tidy(residual), witness, subject)


def cases_in(expr: sp.Expr, chart: Region | None, thorough: bool) -> Iterator[Case]:
    """The cases of ``expr``, with every symbol real and within the chart."""
    own = expr.free_symbols
    informed = assuming(sorted(own, key=sp.default_sort_key), chart)
    back = {stand_in: symbol for symbol, stand_in in informed.items()}
    known = (c.xreplace(informed) for c in (chart.conditions if chart else ()) if c.free_symbols <= own)
    for case in cases(expr.xreplace(informed), known, MAX_PRODUCTS if thorough else _QUICK_PRODUCTS):
        intervals = {core.xreplace(back): ends for core, ends in case.intervals.items()}
        yield Case(intervals, sp.S.Zero if case.is_zero else case.value.xreplace(back), case.is_zero)


def cancels_at(
    values: Point, terms: Sequence[sp.Expr], chart: Region, subject: str, rounded: bool
) -> Verdict:
    """Whether ``terms`` add up to zero whatever the parameters, or else at their ``values``."""
    general = cancels(terms, chart, subject, rounded=rounded, thorough=True)
    is_smooth = not any(term.has(sp.sign, sp.Heaviside, sp.Piecewise, sp.floor) for term in terms)
    if (general and is_smooth) or not any(term.has(*values) for term in terms):
        return general  # A general proof leaves out the values at which a step switches.
    rounded = rounded or any(value.q > 10**12 for value in values.values())
    special = cancels(
        [term.xreplace(values) for term in terms], chart, subject, rounded=rounded, thorough=True
    )
    if special.witness is None:
        return special
    return Verdict(
        "refuted",
        exact(sp.Add(*terms)) if general else general.residual,
        {**special.witness, **values},
        subject,
    )


def coefficients(expr: sp.Expr) -> list[float]:
    """The size of the number in front of each term, once products are multiplied out."""
    return [abs(float(term.as_coeff_Mul()[0])) for term in sp.Add.make_args(sp.expand_mul(expr))]


def _trials(
    residual: sp.Expr, found: list[Case], probes: Probes, count: int
) -> Iterator[tuple[sp.Expr, Iterable[Point]]]:
    """Forms of the residual, each with points at which to try it. The likeliest come first.

    A proof is checked on the residual as given. An open case is first rid of large parts that cancel.
    """
    open_cases = [case for case in found if not case.is_zero][:_MOST_SEARCHED]
    for intervals, value, _ in open_cases:
        yield tidy(value), probes.inside(intervals, value)
    yield residual, chain(probes.scattered(count), probes.far(), probes.beside_switches())
    for intervals, value, _ in open_cases:
        for form in dict.fromkeys([tidy(value), value]):
            yield form, probes.where_parts_change(intervals, form)
    for case in [case for case in found if case.is_zero and len(case.intervals) > 1][:_MOST_SEARCHED]:
        yield residual, islice(probes.inside(case.intervals), 1)


def _witness(
    residual: sp.Expr, rounded_terms: Sequence[sp.Expr], form: sp.Expr, points: Iterable[Point]
) -> Point | None:
    """The first point at which a form of the residual is certainly not zero."""
    for point in points:
        with suppress(Undefined):
            total = abs(CertainEvaluator(point)(form))
            if total and not (rounded_terms and total <= _round_off(form, rounded_terms, point)):
                with suppress(Uncertain):
                    Evaluator(point)(residual)  # What cancelled must have a value too.
                return point
    return None


def _round_off(residual: sp.Expr, terms: Sequence[sp.Expr], point: Point) -> Any:
    """How large a sum of terms may come out, where it would be zero but for the rounding of its floats."""
    value = Evaluator({**next(sample_points(sp.Tuple(*terms).free_symbols, None, 1)), **point})
    shifts = (abs(RoundedEvaluator(point, seed)(residual) - value(residual)) for seed in range(2))
    return ROUND_OFF * sum(abs(value(exact(term))) for term in terms) + 100 * max(shifts)
