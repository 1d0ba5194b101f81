"""What a kernel computes for one pair of points, as programs that a template puts in loops.

The row's point is u with direction a, and the column's point is v with direction b.
"""

from dataclasses import dataclass
from functools import lru_cache

import sympy as sp

from symham.declare.kernel_parts import Formula, numbered
from symham.derivation.smoothness import require_smooth
from symham.derivation.tape import A, B, E, Step, Tape, Total, U, V
from symham.derivation.totals import recorded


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
        values = {symbol: _summed(total) for symbol, total in self.totals}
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


def at_feature(term: sp.Expr, k: int, width: int) -> sp.Expr:
    """A total's term in the symbols of one feature, such as u2 and v2."""
    return term.xreplace({symbol: numbered(symbol.name, width)[k] for symbol in (U, V, E, A, B)})


def _summed(total: Total) -> sp.Expr:
    term, width = total.term.xreplace({E: U - V}), len(total.weights)
    return sp.Add(*(weight * at_feature(term, k, width) for k, weight in enumerate(total.weights)))
