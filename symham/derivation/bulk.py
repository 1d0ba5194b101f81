"""A kernel's gradient as the loop over many points runs it, with as few products for a pair as can be."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import sympy as sp
from sympy.codegen.cfunctions import exp2

from symham.declare.kernel_parts import Formula, numbered
from symham.derivation.loop_bodies import LoopBody, scalar_body, span
from symham.derivation.pairs import GRADIENT, PairProgram, at_feature, pair_program
from symham.derivation.tape import Step, Total


@dataclass(frozen=True)
class Group:
    """Sums with the same weights, over the features from ``first`` to before ``last``.

    Attributes:
        offset: Where the weights start among all, or ``None`` for ones.
        terms: Each one's position among the stored values, and its term in the symbols of feature 0.
    """

    first: int
    last: int
    offset: int | None
    terms: list[tuple[int, sp.Expr]]


@dataclass(frozen=True)
class BulkProgram:
    """Three passes over some columns.

    Attributes:
        totals: The first pass, which gives ``symbols``.
        body: The second, from those to the coefficients. Its `exp2` steps have no positive argument.
        spread: The third, which adds up coefficient times term.
        weights: Those of all groups, in the entries of p.
    """

    totals: list[Group]
    symbols: list[sp.Symbol]
    body: LoopBody
    spread: list[Group]
    weights: list[sp.Expr]


def bulk_program(formula: Formula) -> BulkProgram:
    program, offsets = pair_program(formula, GRADIENT), dict[tuple[sp.Expr, ...], int]()

    def group(total: Total, terms: list[tuple[int, sp.Expr]], factor: sp.Expr = sp.S.One) -> Group:
        (first, last), weights = span(total), tuple(factor * weight for weight in total.weights)
        plain = set(weights[first:last]) == {1}
        return Group(
            first, last, None if plain else offsets.setdefault(weights, len(weights) * len(offsets)), terms
        )

    totals = [group(*alike) for alike in _by_weights(list(dict(program.totals).values()))]
    results, spread = list(program.results), []
    for total, terms in _by_weights(program.spread):
        (lead, inner), *others = sorted(terms, key=lambda term: sp.count_ops(results[term[0]]))
        ratios = {k: results[k] / results[lead] for k, _ in others}
        if any(map(_may_divide_by_zero, ratios.values())):
            spread.append(group(total, terms))
            continue
        # One coefficient is a factor of the others, as a Gaussian's exponential is.
        varying = results[lead].free_symbols - {*formula.settings}
        factor, results[lead] = results[lead].as_independent(*varying, as_Add=False)
        for k, term in others:
            results[k], inner = ratios[k], inner + numbered("along", len(results))[k] * term
        spread.append(group(total, [(lead, inner)], factor))
    body = scalar_body(replace(program, steps=tuple(_in_base_two(program)), results=tuple(results)), formula)
    entries = {s: sp.Symbol(f"p[{k}]", **s.assumptions0) for k, s in enumerate(formula.settings)}
    weights = [weight.xreplace(entries) for vector in offsets for weight in vector]
    return BulkProgram(totals, [symbol for symbol, _ in program.totals], body, spread, weights)


def _by_weights(totals: Sequence[Total]) -> Iterable[tuple[Total, list[tuple[int, sp.Expr]]]]:
    """One total with each vector of weights, and the positions and terms of all that have it."""
    for positions in sp.sift(range(len(totals)), lambda k: totals[k].weights).values():
        yield totals[positions[0]], [(k, at_feature(totals[k].term, 0, 1)) for k in positions]


def _may_divide_by_zero(expr: sp.Expr) -> bool:
    return any(power.exp.is_negative and not power.base.is_positive for power in expr.atoms(sp.Pow))


def _in_base_two(program: PairProgram) -> Iterable[Step]:
    """The steps, with each exponential that can only decay as a power of 2."""
    values = {symbol: sp.Dummy(nonnegative=True) for symbol, total in program.totals if total.is_square}
    for symbol, step in program.steps:
        values[symbol] = step.xreplace(values)
        decays = isinstance(step, sp.exp) and step.exp.xreplace(values).is_nonpositive
        yield symbol, exp2(step.exp / sp.log(2), evaluate=False) if decays else step
