"""Finding the Casimirs of a bundle map."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sympy as sp
from sympy.utilities.iterables import connected_components

from symham.errors import LimitError
from symham.symbolic.backstop import within
from symham.symbolic.calculus import switches
from symham.symbolic.chart import Chart
from symham.symbolic.expressions import gradient
from symham.symbolic.functions import uncompilable
from symham.symbolic.matrices import Entries, exact_entries, from_rows, product
from symham.symbolic.numeric import assuming
from symham.symbolic.proof import all_vanish
from symham.symbolic.ranks import are_independent, generic_rank
from symham.symbolic.search.ansatz import Polynomials, elementary, monomials
from symham.symbolic.search.darboux import Darboux
from symham.symbolic.search.fields import Fields
from symham.symbolic.search.forms import presentable
from symham.symbolic.search.integration import potentials

MAX_COORDINATES = 1024
MAX_DEGREE = 8
MAX_TERMS = 4000
SECONDS = 30.0
_FEW_TERMS = 500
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

    def _repr_latex_(self) -> str:
        return f"${sp.latex(list(self))}" + (
            "$" if self.complete else rf"\quad ({len(self)} / {self.expected})$"
        )


def find_casimirs(matrix: Entries, chart: Chart, rank: int, guesses: Sequence[sp.Expr] = ()) -> Casimirs:
    """The functions that every column of ``matrix`` leaves constant. ``guesses`` are tried first."""
    if rank == chart.dimension:
        return Casimirs((), 0)
    return _find(tuple(exact_entries(matrix).items()), chart, rank, tuple(guesses))


@lru_cache(maxsize=256)
def _find(items: tuple[Any, ...], chart: Chart, rank: int, guesses: tuple[sp.Expr, ...]) -> Casimirs:
    matrix, z = dict(items), chart.coordinates
    moved = {i for i, _ in matrix}
    found = [z[i] for i in range(len(z)) if i not in moved]

    def search() -> bool:
        for rows, block in _blocks(matrix, z):
            _search_block(block, [z[i] for i in rows], chart, guesses, found)
        return True

    finished = within(SECONDS, search)
    functions = tuple(found[: len(z) - rank])
    continuous = tuple(f for f in functions if not f.has(*_ANGLES) and chart.is_periodic(f))
    return Casimirs(functions, len(z) - rank, continuous, timed_out=not finished)


def _blocks(matrix: Entries, z: Sequence[sp.Symbol]) -> Iterator[tuple[list[int], Entries]]:
    """The independent parts of a matrix, renumbered. Coordinates that nothing moves act as parameters."""
    moved = {z[i]: i for i, _ in matrix}
    edges = [(("row", i), ("column", j)) for i, j in matrix]
    edges += [
        (("row", i), ("row", moved[s])) for (i, _), x in matrix.items() for s in x.free_symbols if s in moved
    ]
    nodes = sorted({node for edge in edges for node in edge}, reverse=True)
    parts = [sorted(part) for part in connected_components((nodes, edges))]
    place = {node: k for k, part in enumerate(parts) for node in part}
    entries: list[Entries] = [{} for _ in parts]
    for (i, j), entry in matrix.items():
        entries[place["row", i]][i, j] = entry
    for block in sorted(entries, key=min):
        rows, columns = (
            {old: new for new, old in enumerate(sorted(set(axis)))} for axis in zip(*block, strict=True)
        )
        yield list(rows), {(rows[i], columns[j]): entry for (i, j), entry in block.items()}


def _search_block(
    block: Entries, z: list[sp.Symbol], chart: Chart, guesses: Sequence[sp.Expr], found: list[sp.Expr]
) -> None:
    """Search with anonymous symbols and at unit scale, so that like blocks are searched once."""
    others = {s for expr in (*block.values(), *guesses) for s in expr.free_symbols}.difference(z)
    mine = [guess for guess in guesses if guess.has(*z)]
    anonymous = assuming([*z, *sorted(others, key=sp.default_sort_key)], chart)
    named = {new: old for old, new in anonymous.items()}
    scale = next(iter(block.values())).as_coeff_Mul()[0]
    items = tuple((key, (entry / scale).xreplace(anonymous)) for key, entry in block.items())
    collection = _collection(
        items, tuple(named)[: len(z)], tuple(guess.xreplace(anonymous) for guess in mine)
    )
    try:
        collection.complete()
    finally:
        found.extend(_with_plain_logarithms(f.xreplace(named)) for f in collection.functions)


def _with_plain_logarithms(expr: sp.Expr) -> sp.Expr:
    """SymPy can differentiate ``log|u|`` only if it knows that u is real, and ``log(u^2)/2`` always."""
    moduli = (
        f for f in expr.atoms(sp.log) if isinstance(f.args[0], sp.Abs) and not f.args[0].args[0].is_real
    )
    return expr.xreplace({f: sp.log(f.args[0].args[0] ** 2) / 2 for f in moduli})


class _Collection:
    """The independent Casimirs of one block."""

    def __init__(
        self, items: tuple[Any, ...], z: tuple[sp.Symbol, ...], guesses: tuple[sp.Expr, ...]
    ) -> None:
        self._matrix, self._z, self._guesses = dict(items), z, guesses
        self.functions: list[sp.Expr] = []
        self._searched = False

    def complete(self) -> None:
        if not self._searched:
            missing = len(self._z) - generic_rank(self._matrix, None, len(self._z))
            self.functions = []
            with suppress(LimitError, ZeroDivisionError):
                self._collect(missing)
            self._searched = True

    def _collect(self, wanted: int) -> None:
        differentials: list[dict[int, sp.Expr]] = []
        candidates = _distinct(self._guesses, _candidates(self._matrix, self._z))
        while len(differentials) < wanted and (candidate := next(candidates, None)) is not None:
            new = gradient(candidate, self._z)
            if are_independent([*differentials, new]) and self._proves(new):
                function = (
                    candidate
                    if candidate in self._guesses
                    else presentable(candidate, self._z, self._matrix.values())
                )
                if not any(uncompilable(function)) and not switches(function):
                    differentials.append(new)
                    self.functions.append(function)

    def _proves(self, differential: dict[int, sp.Expr]) -> bool:
        return bool(
            all_vanish(("a rate", rate) for rate in product(from_rows([differential]), self._matrix).values())
        )


_collection = lru_cache(maxsize=256)(_Collection)


def _distinct(*sources: Iterable[sp.Expr]) -> Iterator[sp.Expr]:
    seen = set()
    for candidate in (candidate for source in sources for candidate in source):
        if candidate not in seen:
            seen.add(candidate)
            yield candidate


def _candidates(matrix: Entries, z: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    """Functions that the columns leave constant, the cheap and simple kinds first."""
    if len(z) > MAX_COORDINATES:
        return
    fields = Fields(matrix, z)
    polynomials = Polynomials(fields)
    for stage in (
        polynomials.up_to(1, MAX_TERMS),
        polynomials.up_to(2, _FEW_TERMS),
        monomials(darboux := Darboux(fields)),
        polynomials.up_to(4, _FEW_TERMS),
        elementary(darboux),
        polynomials.up_to(MAX_DEGREE, _FEW_TERMS),
        polynomials.up_to(4, MAX_TERMS),
        potentials(fields),
        polynomials.up_to(MAX_DEGREE, MAX_TERMS),
    ):
        with suppress(LimitError):
            yield from stage
