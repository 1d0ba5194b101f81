"""Deciding whether an expression is identically zero."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, product
from typing import Literal

import sympy as sp

from symham.algebra.expressions import shown
from symham.algebra.interior import pulled_inside
from symham.algebra.normal import is_zero, reduces_to_zero, tidy
from symham.algebra.numeric import (
    CertainEvaluator,
    Evaluator,
    Point,
    Region,
    Undefined,
    exact,
    sample_points,
)

ROUND_OFF = 1e-13
_FIRST_LOOK, _SHORT_LOOK, _LONG_LOOK = 2, 12, 60
_QUICK_PRODUCTS = 5000
_MOST_BRANCHES = 8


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

    A proof is exact algebra. A witness is a rational point at which 60 and 120 digits agree on a value other
    than zero. A float stands for the fraction that was meant, such as 1/10 for 0.1. Where only a refutation
    matters, ``thorough=False`` gives up on a proof sooner.
    """
    residual = exact(sp.S(expr))
    if residual == 0:
        return PROVED
    witness = _witness(residual, sample_points(residual.free_symbols, chart, _FIRST_LOOK))
    if witness is None and (
        is_zero(residual, chart) if thorough else reduces_to_zero(residual, _QUICK_PRODUCTS)
    ):
        return PROVED
    if witness is None:
        scattered = sample_points(residual.free_symbols, chart, _LONG_LOOK if thorough else _SHORT_LOOK)
        witness = _witness(residual, chain(scattered, _points_on_branches(residual, chart)))
    if witness is None:
        return Verdict("undecided", residual, None, subject)
    return Verdict("refuted", tidy(residual), witness, subject)


def all_vanish(residuals: Iterable[tuple[str, sp.Expr]], chart: Region | None = None) -> Verdict:
    """The first refutation among named residuals, or else the first one undecided, or else a proof."""
    return combined(vanishes(residual, chart, subject) for subject, residual in residuals)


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
    if dust and max(coefficients(sp.Add(*summands))) <= dust:
        return Verdict("undecided", sp.Add(*summands), None, subject)
    verdict = vanishes(sp.Add(*summands), chart, subject, thorough=thorough)
    if verdict.witness is not None and rounded and _within_round_off(summands, chart, verdict.witness):
        return Verdict("undecided", verdict.residual, None, subject)
    return verdict


def cancels_at(
    values: Point, terms: Sequence[sp.Expr], chart: Region, subject: str, rounded: bool
) -> Verdict:
    """Whether ``terms`` add up to zero whatever the parameters, or else at their ``values``."""
    general = cancels(terms, chart, subject, rounded=rounded, thorough=True)
    if general or not any(term.has(*values) for term in terms):
        return general
    rounded = rounded or any(value.q > 10**12 for value in values.values())
    special = cancels(
        [term.xreplace(values) for term in terms], chart, subject, rounded=rounded, thorough=True
    )
    if special.witness is None:
        return special
    return Verdict("refuted", general.residual, {**special.witness, **values}, subject)


def coefficients(expr: sp.Expr) -> list[float]:
    """The size of the number in front of each term, once products are multiplied out."""
    return [abs(float(term.as_coeff_Mul()[0])) for term in sp.Add.make_args(sp.expand_mul(expr))]


def _within_round_off(terms: list[sp.Expr], chart: Region | None, witness: Point) -> bool:
    points = list(sample_points(sp.Tuple(*terms).free_symbols, chart, 6))
    for point in [*points, *({**other, **witness} for other in points[:1])]:
        try:
            values = list(map(CertainEvaluator(point), terms))
        except Undefined:
            continue
        if abs(sum(values)) > ROUND_OFF * sum(map(abs, values)):
            return False
    return True


def _points_on_branches(expr: sp.Expr, chart: Region | None) -> Iterator[Point]:
    """Points where every root and logarithm is real, and on each side of each inequality in ``expr``."""
    bases = {f.args[0] for f in expr.atoms(sp.log, sp.Pow) if not (f.is_Pow and f.exp.is_integer)}
    real = [sp.Gt(base, 0, evaluate=False) for base in sorted(bases, key=sp.default_sort_key)]
    inequalities = sorted(expr.atoms(sp.Lt, sp.Le, sp.Gt, sp.Ge), key=sp.default_sort_key)[:_MOST_BRANCHES]
    goals = [[side] for c in inequalities for side in (c, c.negated)] + [[]] * bool(real)
    for goal, point in product(goals, sample_points(expr.free_symbols, chart, _FIRST_LOOK)):
        if inside := pulled_inside(point, [*(chart.conditions if chart else ()), *goal, *real], Evaluator):
            yield inside


def _witness(expr: sp.Expr, points: Iterable[Point]) -> Point | None:
    for point in points:
        try:
            if CertainEvaluator(point)(expr):
                return point
        except Undefined:
            continue
    return None
