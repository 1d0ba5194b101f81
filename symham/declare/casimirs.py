"""Sets of Casimirs, and what becomes of them at the values that parameters were given."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from symham.algebra.backstop import within
from symham.algebra.calculus import gradient
from symham.algebra.ranks import are_independent
from symham.declare.chart import Chart
from symham.errors import LimitError

SECONDS = 30.0
ANGLES = (sp.atan, sp.atan2, sp.acot)


@dataclass(frozen=True, eq=False)
class Casimirs(Sequence[sp.Expr]):
    """Functionally independent Casimirs, each one proved. They equal a list of the same expressions.

    Attributes:
        expected: How many a complete set has: the dimension less the rank at the parameters' values.
        continuous: Those that never jump, as an arctangent of a quotient or a periodic coordinate does.
        timed_out: Whether the search was stopped by the clock, before it reached its bounds.
        special: Whether the parameters' values allow more Casimirs than generic ones do.
    """

    functions: tuple[sp.Expr, ...]
    expected: int
    continuous: tuple[sp.Expr, ...] = ()
    timed_out: bool = False
    special: bool = False

    @property
    def complete(self) -> bool:
        return len(self) == self.expected

    def finished(self) -> "Casimirs":
        """These, unless the clock cut them short: no number may be computed from such a set."""
        if self.timed_out:
            raise LimitError(f"The search for Casimirs took over {SECONDS:.0f} s, which is the limit.")
        return self

    def __getitem__(self, index: Any) -> Any:
        return self.functions[index]

    def __len__(self) -> int:
        return len(self.functions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (Casimirs, list, tuple)) and self.functions == tuple(other)

    def __hash__(self) -> int:
        return hash(self.functions)

    def __repr__(self) -> str:
        reason = "the search ran out of time" if self.timed_out else "the search found no more"
        if self.special:
            reason = "the parameters' values are special, so put them into the bracket for the others"
        return str(list(self)) + ("" if self.complete else f" ({len(self)} of {self.expected}: {reason})")

    def _latex(self, printer: Any) -> str:
        return printer._print(list(self))

    def _repr_latex_(self) -> str:
        return f"${sp.latex(self)}" + ("$" if self.complete else rf"\quad ({len(self)} / {self.expected})$")


def collected(
    search: Callable[[], Iterable[sp.Expr]], chart: Chart, expected: int, special: bool
) -> Casimirs:
    """What a search finds before the backstop ends it."""
    found: list[sp.Expr] = []
    finished = not expected or within(SECONDS, lambda: operator.iadd(found, search())) is not None
    functions = tuple(found[:expected])
    continuous = tuple(f for f in functions if not f.has(*ANGLES) and chart.is_periodic(f))
    return Casimirs(functions, expected, continuous, not finished, special)


def independent_at(
    values: Mapping[sp.Symbol, sp.Expr],
    functions: Iterable[sp.Expr],
    chart: Chart,
    rows: list[dict[int, sp.Expr]],
) -> Iterator[sp.Expr]:
    """Those that are finite and independent at the values, of each other and of ``rows``, which they join."""
    for function in functions:
        if not (special := function.xreplace(values)).has(sp.nan, sp.zoo, sp.I):
            row = gradient(special, chart.coordinates)
            # Only rows that share a coordinate, directly or through others, can depend on each other.
            linked = rows if any(row.keys() & other.keys() for other in rows) else []
            if are_independent([*linked, row], chart):
                rows.append(row)
                yield function


def real_at(values: Mapping[sp.Symbol, sp.Expr], function: sp.Expr) -> sp.Expr:
    """A multiple of ``function`` in which no square root of the parameters is imaginary at their values."""
    roots = {
        power: sp.I ** (2 * power.exp) * (-power.base) ** power.exp
        for power in function.atoms(sp.Pow)
        if power.exp.is_Rational and power.exp.q == 2 and power.base.free_symbols <= values.keys()
        if power.base.xreplace(values).is_negative
    }
    if not roots:
        return function
    turned = function.xreplace(roots).replace(sp.atanh, lambda w: sp.log(((1 + w) / (1 - w)) ** 2) / 4)
    return sp.expand_mul(turned / sp.I, deep=False) if turned.has(sp.I) else turned
