"""The result of a search for Casimirs."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from symham.algebra.backstop import within
from symham.declare.chart import Chart
from symham.errors import LimitError

SECONDS = 30.0
_ANGLES = (sp.atan, sp.atan2, sp.acot)


@dataclass(frozen=True, eq=False)
class Casimirs(Sequence[sp.Expr]):
    """Functionally independent Casimirs, each one proved. They equal a list of the same expressions.

    Attributes:
        expected: How many a complete set has: the dimension less the rank.
        continuous: Those that never jump, as an arctangent of a quotient or a periodic coordinate does.
        timed_out: Whether the search was stopped by the clock, before it reached its bounds.
    """

    functions: tuple[sp.Expr, ...]
    expected: int
    continuous: tuple[sp.Expr, ...] = ()
    timed_out: bool = False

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
        reason = "ran out of time" if self.timed_out else "found no more"
        return str(list(self)) + (
            "" if self.complete else f" ({len(self)} of {self.expected}: the search {reason})"
        )

    def _latex(self, printer: Any) -> str:
        return printer._print(list(self))

    def _repr_latex_(self) -> str:
        return f"${sp.latex(self)}" + ("$" if self.complete else rf"\quad ({len(self)} / {self.expected})$")


def collected(search: Callable[[], Iterable[sp.Expr]], chart: Chart, expected: int) -> Casimirs:
    """What a search finds before the backstop ends it."""
    found: list[sp.Expr] = []
    finished = not expected or within(SECONDS, lambda: operator.iadd(found, search())) is not None
    functions = tuple(found[:expected])
    continuous = tuple(f for f in functions if not f.has(*_ANGLES) and chart.is_periodic(f))
    return Casimirs(functions, expected, continuous, timed_out=not finished)
