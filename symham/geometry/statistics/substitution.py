"""Closed-form integrals, by a short search for a change of variable that leads to a master integral.

The search is bounded by depth and size, not by time, and never calls SymPy's `integrate`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import sympy as sp
from sympy.functions.elementary.hyperbolic import HyperbolicFunction

from symham.algebra.logarithms import Witness, is_negative_at, log_of, split_logs
from symham.algebra.measure import Measure, invert, landmarks
from symham.algebra.normal import tidy
from symham.geometry.statistics.master_integrals import master_for, master_moment
from symham.geometry.statistics.terms import collected

MOST_SUBSTITUTIONS = 8


@dataclass(frozen=True)
class _Problem:
    measure: Measure
    factors: tuple[sp.Expr, ...]
    witness: Witness


@dataclass(frozen=True)
class MassAndMeans:
    """The logarithm of a measure's whole mass, and the mean of each factor under it.

    The formulas hold where every one of the `margins` is positive, and perhaps beyond.
    """

    log_mass: sp.Expr
    means: tuple[sp.Expr, ...]
    margins: frozenset[sp.Expr]


def by_substitution(
    measure: Measure, factors: Sequence[sp.Expr], witness: Witness
) -> list[MassAndMeans] | None:
    """One `MassAndMeans` for each piece into which the support had to be cut, or None."""

    def plain(expr: sp.Expr) -> sp.Expr:
        return expr.replace(
            lambda node: isinstance(node, HyperbolicFunction), lambda node: node.rewrite(sp.exp)
        )

    return _solve(_Problem(measure.weighted(plain(measure.log_weight)), tuple(map(plain, factors)), witness))


def _solve(problem: _Problem, depth: int = 2) -> list[MassAndMeans] | None:
    if (direct := _match(problem)) is not None:
        return [direct]
    if problem.measure.discrete:
        return None
    for inner in islice(dict.fromkeys(_candidates(problem)), MOST_SUBSTITUTIONS):
        changed = _substituted(problem, inner)
        if changed is not None and (solution := _match(changed)) is not None:
            return [solution]
    for pieces in _reshapings(problem) if depth else ():
        found: list[MassAndMeans] = []
        for piece in pieces:
            solved = _solve(piece, depth - 1) if piece is not None else None
            if solved is None:
                break
            found += solved
        else:
            return found
    return None


def _candidates(problem: _Problem) -> Iterator[sp.Expr]:
    """Functions of the variable that may serve as a new one: the likeliest first."""
    measure = problem.measure
    x, log_weight = measure.variable, measure.log_weight
    for total in (node.args[0] for node in sp.ordered(log_weight.atoms(sp.log))):
        total = total.base if total.is_Pow else total
        if total.is_Add and len(total.args) == 2 and total.has(x):
            first, second = sorted(total.args, key=lambda term: term.has(x))
            ratio = sp.powsimp(second / first)
            yield -ratio if is_negative_at(ratio, problem.witness) else ratio
    yield from (node for node in sp.ordered(log_weight.atoms(sp.exp, sp.Pow)) if node.has(x))
    if measure.lower.is_finite and measure.upper.is_finite:
        yield (x - measure.lower) / (measure.upper - measure.lower)
    elif measure.lower.is_finite and measure.lower != 0:
        yield from (x - measure.lower, measure.lower / x)


def _reshapings(problem: _Problem) -> Iterator[list[_Problem | None]]:
    """Fold the line at a landmark, or unfold a half-line by its logarithm."""
    measure = problem.measure
    x = measure.variable
    if measure.is_whole_line:
        t = sp.Dummy("t", positive=True)
        centre = next(iter(landmarks(measure.log_weight, x)), sp.S.Zero)
        yield [_changed(problem, t, centre + side * t, sp.S.One, (sp.S.Zero, sp.oo)) for side in (-1, 1)]
    elif (measure.lower, measure.upper) == (0, sp.oo) and measure.log_weight.has(sp.log(x)):
        yield [_substituted(problem, sp.log(x))]


def _substituted(problem: _Problem, inner: sp.Expr) -> _Problem | None:
    """The problem in the variable ``u = inner``, if that maps the support onto a master's."""
    measure, x = problem.measure, problem.measure.variable
    numeric = inner.xreplace({key: value for key, value in problem.witness.items() if key != x})
    ends = {
        sp.oo if (end := numeric.subs(x, limit)) is sp.zoo else end
        for limit in (measure.lower, measure.upper)
    }
    if isinstance(inner, sp.log):
        ends = {-sp.oo, sp.oo}
    if ends not in ({0, 1}, {0, sp.oo}, {-sp.oo, sp.oo}):
        return None
    u = sp.Dummy("u", positive=True) if 0 in ends else sp.Dummy("u", real=True)
    position = invert(inner, x, u)
    if position is None:
        return None
    return _changed(problem, u, position, numeric.subs(x, problem.witness[x]), (min(ends), max(ends)))


def _changed(
    problem: _Problem, u: sp.Symbol, position: sp.Expr, sample: sp.Expr, limits: tuple[sp.Expr, sp.Expr]
) -> _Problem:
    x, witness = problem.measure.variable, {**problem.witness, u: sample}

    def moved(expr: sp.Expr) -> sp.Expr:
        expr = sp.expand_power_base(expr.xreplace({x: position}))
        return split_logs(expr.replace(sp.exp, lambda exponent: _exp(exponent, u, witness)), witness)

    log_weight = moved(problem.measure.log_weight) + log_of(sp.factor_terms(position.diff(u)), witness)
    return _Problem(Measure(u, log_weight, *limits), tuple(map(moved, problem.factors)), witness)


def _exp(exponent: sp.Expr, u: sp.Symbol, witness: Witness) -> sp.Expr:
    """``exp(exponent)``, with ``exp(a log u)`` written as a power."""
    exponent = sp.expand_mul(split_logs(exponent, witness))
    power = exponent.coeff(sp.log(u))
    return u**power * sp.exp(sp.expand_mul(exponent - power * sp.log(u)))


def _match(problem: _Problem) -> MassAndMeans | None:
    measure, u = problem.measure, problem.measure.variable
    terms = collected(split_logs(measure.log_weight, problem.witness), u)
    if terms is None:
        return None
    constant = terms.pop(sp.S.One, sp.S.Zero)
    terms = {statistic: tidy(weight) for statistic, weight in terms.items()}
    terms = {statistic: weight for statistic, weight in terms.items() if weight != 0}
    master = master_for(measure, terms)
    if master is None:
        return None
    means, margins = [], set()
    for factor in problem.factors:
        if (polynomial := collected(factor, u)) is None:
            return None
        means.append(sp.S.Zero)
        for monomial, weight in polynomial.items():
            if (moment := master_moment(master, terms, monomial)) is None:
                return None
            means[-1] += weight * moment[0]
            margins |= {margin for margin in moment[1] if not margin.is_positive}
    log_total = master.log_total(*(terms.get(statistic, sp.S.Zero) for statistic in master.statistics))
    return MassAndMeans(constant + log_total, tuple(means), frozenset(margins))
