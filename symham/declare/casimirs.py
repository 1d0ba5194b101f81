"""Sets of Casimirs, and what becomes of them at the values that parameters were given."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy as sp

from symham.algebra.backstop import within
from symham.algebra.calculus import gradient
from symham.algebra.matrices import Entries, exact_entries, nonzero, substituted
from symham.algebra.normal import tidy
from symham.algebra.numeric import exact
from symham.algebra.ranks import are_independent
from symham.declare.chart import Chart
from symham.errors import LimitError
from symham.search.constants import constants
from symham.search.rounded import has_long_floats, with_floats, with_meant_numbers

Values = Mapping[sp.Symbol, sp.Expr]

SECONDS = 60.0
ANGLES = (sp.atan, sp.atan2, sp.acot)


@dataclass(frozen=True, eq=False)
class Casimirs(Sequence[sp.Expr]):
    """Functionally independent Casimirs, each one proved unless it was stated. They equal a list of them.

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


@dataclass(frozen=True, eq=False)
class Finder:
    """All that the search needs of a system.

    Attributes:
        values: Those of the parameters that the matrix or the stated Casimirs hold.
        origins: The systems from which this one was made, each with its change of coordinates.
        holds: Whether a stated Casimir is one at the values.
        rank_at: The matrix's rank when some parameters have values.
        is_rounded: Whether the matrix has the structure that was meant only up to round-off.
    """

    matrix: Entries
    chart: Chart
    values: Values
    stated: Sequence[sp.Expr]
    origins: Sequence[tuple["Finder", Values]]
    holds: Callable[[sp.Expr], bool]
    rank_at: Callable[[Values], int]
    is_rounded: bool
    _finished: dict[bool, Casimirs] = field(default_factory=dict)

    def casimirs(self, thorough: bool) -> Casimirs:
        """What the search finds before the backstop ends it."""
        if thorough in self._finished:
            return self._finished[thorough]
        generic, found = self.rank_at({}), list[sp.Expr]()
        rank = min(generic, self.rank_at(self.values))
        timed_out = within(SECONDS, lambda: operator.iadd(found, self._functions(thorough))) is None
        functions = tuple(found[: (expected := self.chart.dimension - rank)])
        continuous = tuple(
            f for f in functions if not f.has(*ANGLES, sp.RootSum) and self.chart.is_periodic(f)
        )
        casimirs = Casimirs(functions, expected, continuous, timed_out, special=rank < generic)
        return casimirs if timed_out else self._finished.setdefault(thorough, casimirs)

    def guesses(self, thorough: bool) -> list[sp.Expr]:
        carried = (f.xreplace(change) for origin, change in self.origins for f in origin._functions(thorough))
        return [*self.stated, *map(tidy, carried)]

    def _functions(self, thorough: bool) -> Iterator[sp.Expr]:
        """The Casimirs that were stated, those for generic parameters, and those for the values alone."""
        if not self.values and not self.stated:
            yield from self._search({}, thorough)
            return
        rows, wanted = list[dict[int, sp.Expr]](), self.chart.dimension - self.rank_at({})
        yield from self._independent(filter(self.holds, self.stated), rows)
        for values in ({}, self.values) if self.values and thorough else ({},):
            if len(rows) < wanted:
                found = (f for f in self._search(values, thorough) if not self._is_open(f))
                yield from self._independent((real_at(self.values, f) for f in found), rows)

    def _is_open(self, function: sp.Expr) -> bool:
        """Whether it sums over roots that the values would let the search name."""
        held = {s for total in function.atoms(sp.RootSum) for s in total.poly.free_symbols_in_domain}
        return bool(held) and held <= self.values.keys()

    def _search(self, values: Values, thorough: bool) -> Iterator[sp.Expr]:
        if self.rank_at({}) < self.chart.dimension:
            meant = (
                (with_meant_numbers(self.matrix) or self.matrix)
                if self.is_rounded
                else exact_entries(self.matrix)
            )
            matrix = substituted(meant, values)
            guesses = [exact(guess).xreplace(values) for guess in self.guesses(thorough)]
            found = constants(nonzero(matrix), self.chart, guesses, thorough)
            yield from map(with_floats, found) if has_long_floats(self.matrix) or values else found

    def _independent(self, functions: Iterable[sp.Expr], rows: list[dict[int, sp.Expr]]) -> Iterator[sp.Expr]:
        """Those that are finite and independent at the values, of each other and of ``rows``, which grow."""
        for function in functions:
            if not (special := function.xreplace(self.values)).has(sp.nan, sp.zoo, sp.I):
                row = gradient(special, self.chart.coordinates)
                is_apart = all(row.keys().isdisjoint(other) for other in rows)
                if are_independent([row] if is_apart else [*rows, row], self.chart):
                    rows.append(row)
                    yield function


def real_at(values: Values, function: sp.Expr) -> sp.Expr:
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
