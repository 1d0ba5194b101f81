"""What a kernel computes for one pair of points, as programs that a template puts in loops.

The row's point is u with direction a, and the column's point is v with direction b.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from symham.derivation.smoothness import require_smooth
from symham.derivation.tape import A, B, E, Step, Tape, Total, U, V
from symham.derivation.totals import recorded
from symham.symbolic.kernel_parts import Formula, numbered


@dataclass(frozen=True)
class Quantity:
    """The kernel, differentiated along a if ``along_a``, along b if ``along_b``, and in u if ``gradient``."""

    along_a: bool
    along_b: bool
    gradient: bool = False


VALUE = Quantity(False, False)
SLOPE = Quantity(False, True)
MIXED = Quantity(True, True)
GRADIENT = Quantity(False, True, gradient=True)
CURVATURE = Quantity(True, True, gradient=True)


@dataclass(frozen=True)
class PairProgram:
    """One quantity for one pair.

    Attributes:
        totals: The sums over the features from which the steps start.
        steps: Scalar assignments.
        results: The quantity. For a gradient, the coefficient of each of ``spread``.
        spread: For a gradient, the vectors that it combines, whose entry k is weight k times the term.
    """

    totals: tuple[tuple[sp.Symbol, Total], ...]
    steps: tuple[Step, ...]
    results: tuple[sp.Expr, ...]
    spread: tuple[Total, ...]

    def expression(self) -> sp.Expr:
        """A scalar quantity in one piece, in the symbols u0, v0, a0, b0 and so on."""
        values = {symbol: _written_out(total, differences=False) for symbol, total in self.totals}
        for symbol, step in self.steps:
            values[symbol] = step.xreplace(values)
        return self.results[0].xreplace(values)


@lru_cache(maxsize=256)
def pair_program(formula: Formula, quantity: Quantity) -> PairProgram:
    if quantity.along_a or quantity.gradient:
        require_smooth(formula)
    tape = Tape()
    value = recorded(formula, tape)
    if quantity.along_b:
        value = tape.tangent(value, V, B)
    if quantity.along_a:
        value = tape.tangent(value, U, A)
    spread = tape.gradient(value) if quantity.gradient else {}
    steps, results = tape.program(list(spread.values()) if quantity.gradient else [value])
    used = {symbol for expr in [*results, *(step for _, step in steps)] for symbol in expr.free_symbols}
    totals = tuple((symbol, total) for symbol, total in tape.totals.items() if symbol in used)
    return PairProgram(totals, tuple(steps), tuple(results), tuple(spread))


@dataclass(frozen=True)
class LoopBody:
    """A program as a loop runs it.

    Attributes:
        constants: Assignments that depend on the settings alone, made before the loop.
        steps: Assignments for each pair.
        results: What is stored, or summed over the pairs.
        factors: A constant by which to multiply each sum afterwards.
    """

    constants: tuple[Step, ...]
    steps: tuple[Step, ...]
    results: tuple[sp.Expr, ...]
    factors: tuple[sp.Expr, ...]

    def reads(self, letter: str, width: int) -> list[tuple[int, sp.Symbol]]:
        """The entries of the vector u, v, a or b that the body needs, with their positions."""
        used = {s for expr in [*self.results, *(step for _, step in self.steps)] for s in expr.free_symbols}
        return [(k, symbol) for k, symbol in enumerate(numbered(letter, width)) if symbol in used]


def scalar_body(program: PairProgram, formula: Formula) -> LoopBody:
    """The part of a program that follows its totals."""
    return _hoisted(formula, program.steps, program.results, [sp.S.One] * len(program.results))


def feature_weights(programs: Iterable[PairProgram]) -> list[tuple[sp.Expr, ...]]:
    """The distinct weights of some programs' totals, other than all ones."""
    totals = (total for program in programs for total in [*dict(program.totals).values(), *program.spread])
    return list(dict.fromkeys(total.weights for total in totals if set(total.weights) != {1}))


def unrolled_body(program: PairProgram, formula: Formula) -> LoopBody:
    """A whole program, with every feature written out."""
    totals = [total for _, total in program.totals]
    steps = [
        (e, u - v)
        for k, (e, u, v) in enumerate(zip(*(numbered(x, formula.width) for x in "euv"), strict=True))
        if any(total.term.has(E) and total.weights[k] != 0 for total in [*totals, *program.spread])
    ]
    weighted = _weighted_differences(totals)
    steps += [(symbol, product) for product, symbol in weighted.items()]
    steps += [(symbol, _written_out(total, True, weighted)) for symbol, total in program.totals]
    steps += program.steps
    if not program.spread:
        return _hoisted(formula, steps, program.results, [sp.S.One])
    coefficients = numbered("along", len(program.spread))
    steps += zip(coefficients, program.results, strict=True)
    entries = [_gradient_entry(coefficients, program.spread, k) for k in range(formula.width)]
    return _hoisted(formula, steps, [entry for _, entry in entries], [factor for factor, _ in entries])


def _at_feature(term: sp.Expr, k: int, width: int) -> sp.Expr:
    return term.xreplace({symbol: numbered(symbol.name, width)[k] for symbol in (U, V, E, A, B)})


def _weighted_differences(totals: Sequence[Total]) -> dict[sp.Expr, sp.Symbol]:
    """Symbols for weight times difference, which a distance shares with its derivatives."""
    weights = [total.weights for total in totals if total.term.has(E)]
    products = (w * _at_feature(E, k, len(ws)) for ws in weights for k, w in enumerate(ws) if w not in (0, 1))
    distinct = dict.fromkeys(products)
    return dict(zip(distinct, numbered("we", len(distinct)), strict=True))


def _written_out(
    total: Total, differences: bool, weighted: dict[sp.Expr, sp.Symbol] | None = None
) -> sp.Expr:
    term, width = total.term if differences else total.term.xreplace({E: U - V}), len(total.weights)
    summands = []
    for k, weight in enumerate(total.weights):
        shared = weighted.get(weight * _at_feature(E, k, width)) if weighted and term.has(E) else None
        summands.append(
            shared * _at_feature(term / E, k, width) if shared else weight * _at_feature(term, k, width)
        )
    return sp.Add(*summands)


def _gradient_entry(
    coefficients: Sequence[sp.Symbol], spread: Sequence[Total], k: int
) -> tuple[sp.Expr, sp.Expr]:
    """Entry k as a constant factor, which can wait until the loop ends, and the rest."""
    terms = defaultdict(list)
    for coefficient, total in zip(coefficients, spread, strict=True):
        if total.weights[k] != 0:
            terms[total.weights[k]].append(coefficient * _at_feature(total.term, k, len(total.weights)))
    sums = [(weight, sp.Add(*summands)) for weight, summands in terms.items()]
    return sums[0] if len(sums) == 1 else (sp.S.One, sp.Add(*(weight * rest for weight, rest in sums)))


def _hoisted(
    formula: Formula, steps: Sequence[Step], results: Sequence[sp.Expr], factors: Sequence[sp.Expr]
) -> LoopBody:
    """Name each largest subexpression of the settings alone."""
    settings = set(formula.settings)
    names: dict[sp.Expr, sp.Symbol] = {}

    def hoist(expr: sp.Basic) -> sp.Basic:
        if settings.isdisjoint(expr.free_symbols):
            return expr
        if isinstance(expr, sp.Expr) and expr.free_symbols <= settings:
            return names.setdefault(expr, sp.Symbol(f"c{len(names)}", real=True))
        if expr.is_Add or expr.is_Mul:
            fixed, varying = sp.sift(
                expr.args, lambda argument: argument.free_symbols <= settings, binary=True
            )
            return expr.func(hoist(expr.func(*fixed)), *map(hoist, varying))
        return expr.func(*map(hoist, expr.args))

    body = tuple((symbol, hoist(step)) for symbol, step in steps), tuple(map(hoist, results))
    after = tuple(map(hoist, factors))
    entries = {
        symbol: sp.Symbol(f"p[{k}]", **symbol.assumptions0) for k, symbol in enumerate(formula.settings)
    }
    return LoopBody(tuple((name, expr.xreplace(entries)) for expr, name in names.items()), *body, after)
