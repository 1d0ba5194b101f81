"""A pair program as loops over a tile of columns run it.

The work is cut into passes: the totals over the features, the scalar steps, and for a gradient its entries.
Short passes keep their values in registers, and let the processor overlap the long chains of an exponential.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import sympy as sp

from symham.declare.kernel_parts import Formula, numbered
from symham.derivation.hoisting import hoisted
from symham.derivation.pairs import PairProgram, at_feature
from symham.derivation.tape import E, Step, Total

# Up to this many, a gradient's last pass has registers for all but the calls, and less goes through memory.
_FEW_FEATURES = 4


@dataclass(frozen=True)
class Pass:
    """One loop over the columns.

    Attributes:
        loads: Values that an earlier pass left for each column.
        steps: Assignments for each pair.
        stores: Values to leave for a later pass.
        inputs: The symbols that it reads and does not assign.
    """

    loads: tuple[sp.Symbol, ...]
    steps: tuple[Step, ...]
    stores: tuple[sp.Symbol, ...]
    inputs: frozenset[sp.Symbol]

    def reads(self, letter: str, width: int) -> list[tuple[int, sp.Symbol]]:
        """The entries of the vector u, v, a or b that it needs, with their positions."""
        return [(k, symbol) for k, symbol in enumerate(numbered(letter, width)) if symbol in self.inputs]


@dataclass(frozen=True)
class LoopBody:
    """All the work for one row and one tile.

    Attributes:
        constants: Assignments that depend on the settings alone, made before any loop.
        passes: The loops.
        results: What the last pass stores, or sums over the pairs.
        factors: A constant by which to multiply each sum afterwards.
    """

    constants: tuple[Step, ...]
    passes: tuple[Pass, ...]
    results: tuple[sp.Expr, ...]
    factors: tuple[sp.Expr, ...]

    def reads(self, letter: str, width: int) -> list[tuple[int, sp.Symbol]]:
        return sorted(
            {entry for each in self.passes for entry in each.reads(letter, width)}, key=lambda e: e[0]
        )


def scalar_body(program: PairProgram, formula: Formula) -> LoopBody:
    """The one pass that follows the totals, for templates that loop over the features themselves."""
    constants = _Constants(formula)
    steps, results = constants.in_steps(program.steps), tuple(map(constants.named, program.results))
    only = _pass(steps, results, [symbol for symbol, _ in program.totals], ())
    return LoopBody(constants.steps(), (only,), results, ())


def feature_weights(programs: Iterable[PairProgram]) -> list[tuple[sp.Expr, ...]]:
    """The distinct weights of some programs' totals, other than a run of ones."""
    totals = (total for program in programs for total in [*dict(program.totals).values(), *program.spread])
    return list(dict.fromkeys(t.weights for t in totals if set(t.weights[slice(*span(t))]) != {1}))


def spans(totals: Iterable[Total]) -> dict[tuple[int, int], list[tuple[int, Total]]]:
    """Some totals, with their positions, by the range of features outside which their weights are zero."""
    return sp.sift(enumerate(totals), lambda item: span(item[1]))


def span(total: Total) -> tuple[int, int]:
    present = [k for k, weight in enumerate(total.weights) if weight != 0]
    return present[0], present[-1] + 1


def unrolled_body(program: PairProgram, formula: Formula) -> LoopBody:
    """Every pass, with each feature written out."""
    weighted = _weighted_differences([total for _, total in program.totals])
    steps = [(e, u - v) for e, u, v in zip(*(numbered(x, formula.width) for x in "euv"), strict=True)]
    steps += [(symbol, product) for product, symbol in weighted.items()]
    steps += [(symbol, _written_out(total, weighted)) for symbol, total in program.totals]
    steps += program.steps
    carried = [[symbol for symbol, total in program.totals if sum(w != 0 for w in total.weights) > 1]]
    factors, results = [sp.S.One], list(program.results)
    if program.spread or not results:  # A vector that vanishes has neither.
        carried.append(coefficients := list(numbered("along", len(program.spread))))
        if formula.width <= _FEW_FEATURES and (calls := _calls(program)):
            carried = [[s for s in carried[0] if s in _pass(program.steps, calls, (), ()).inputs], calls]
        steps += zip(coefficients, program.results, strict=True)
        entries = [_gradient_entry(coefficients, program.spread, k) for k in range(formula.width)]
        factors, results = [factor for factor, _ in entries], [entry for _, entry in entries]

    constants = _Constants(formula)
    steps, results = constants.in_steps(steps), list(map(constants.named, results))
    passes, known = [], list[sp.Symbol]()
    for symbols in filter(None, carried):
        passes.append(_pass(steps, symbols, known, symbols))
        known = known + symbols
    passes.append(_pass(steps, results, known, ()))
    after = tuple(map(constants.named, factors))
    return LoopBody(constants.steps(), tuple(passes), tuple(results), after)


def _calls(program: PairProgram) -> list[sp.Symbol]:
    """The steps that call a function."""
    return [symbol for symbol, expr in program.steps if expr.has(sp.Function)]


def _pass(
    steps: Sequence[Step],
    results: Iterable[sp.Expr],
    known: Collection[sp.Symbol],
    stores: Sequence[sp.Symbol],
) -> Pass:
    """The steps that lead to some results from what is known."""
    needed, kept = {symbol for result in results for symbol in result.free_symbols}, []
    for symbol, expr in reversed(steps):
        if symbol in needed and symbol not in known:
            needed = needed - {symbol} | expr.free_symbols
            kept.append((symbol, expr))
    return Pass(tuple(s for s in known if s in needed), tuple(kept[::-1]), tuple(stores), frozenset(needed))


def _weighted_differences(totals: Sequence[Total]) -> dict[sp.Expr, sp.Symbol]:
    """Symbols for weight times difference, which a distance shares with its derivatives."""
    weights = [total.weights for total in totals if total.term.has(E)]
    products = (w * at_feature(E, k, len(ws)) for ws in weights for k, w in enumerate(ws) if w not in (0, 1))
    distinct = dict.fromkeys(products)
    return dict(zip(distinct, numbered("we", len(distinct)), strict=True))


def _written_out(total: Total, weighted: dict[sp.Expr, sp.Symbol]) -> sp.Expr:
    summands, width = [], len(total.weights)
    for k, weight in enumerate(total.weights):
        shared = weighted.get(weight * at_feature(E, k, width)) if total.term.has(E) else None
        factor, term = (shared, total.term / E) if shared else (weight, total.term)
        summands.append(factor * at_feature(term, k, width))
    return sp.Add(*summands)


def _gradient_entry(
    coefficients: Sequence[sp.Symbol], spread: Sequence[Total], k: int
) -> tuple[sp.Expr, sp.Expr]:
    """Entry k as a constant factor, which can wait until the loop ends, and the rest."""
    terms = defaultdict(list)
    for coefficient, total in zip(coefficients, spread, strict=True):
        if total.weights[k] != 0:
            terms[total.weights[k]].append(coefficient * at_feature(total.term, k, len(total.weights)))
    sums = [(weight, sp.Add(*summands)) for weight, summands in terms.items()]
    return sums[0] if len(sums) == 1 else (sp.S.One, sp.Add(*(weight * rest for weight, rest in sums)))


class _Constants:
    """Names each largest subexpression of the settings alone."""

    def __init__(self, formula: Formula) -> None:
        self.entries = {s: sp.Symbol(f"p[{k}]", **s.assumptions0) for k, s in enumerate(formula.settings)}
        self.names: dict[sp.Expr, sp.Symbol] = {}

    def named(self, expr: sp.Basic) -> sp.Basic:
        return hoisted(expr, self._is_constant, self.names)

    def in_steps(self, steps: Iterable[Step]) -> list[Step]:
        return [(symbol, self.named(expr)) for symbol, expr in steps]

    def steps(self) -> tuple[Step, ...]:
        return tuple((name, expr.xreplace(self.entries)) for expr, name in self.names.items())

    def _is_constant(self, expr: sp.Basic) -> bool:
        return expr.free_symbols <= self.entries.keys()
