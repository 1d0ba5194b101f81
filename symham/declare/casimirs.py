"""Finding the Casimirs of a bundle map."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import sympy as sp
from sympy.utilities.iterables import connected_components, uniq

from symham.algebra.backstop import within
from symham.algebra.calculus import switches
from symham.algebra.expressions import gradient
from symham.algebra.functions import uncompilable
from symham.algebra.matrices import Entries, exact_entries, from_rows, product
from symham.algebra.numeric import assuming
from symham.algebra.proof import all_vanish
from symham.algebra.ranks import are_independent, generic_rank
from symham.declare.chart import Chart
from symham.errors import LimitError
from symham.search.ansatz import Polynomials, elementary, monomials
from symham.search.darboux import Darboux
from symham.search.fields import Fields
from symham.search.forms import presentable
from symham.search.integration import plain_potentials, potentials

MAX_COORDINATES = 1024
MAX_DEGREE = 8
MAX_TERMS = 4000
SECONDS = 30.0
_FEW_TERMS, _SOME_TERMS = 500, 1200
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

    def _latex(self, printer: Any) -> str:
        return printer._print(list(self))

    def _repr_latex_(self) -> str:
        return f"${sp.latex(self)}" + ("$" if self.complete else rf"\quad ({len(self)} / {self.expected})$")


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
        searched: dict[_Block, list[sp.Expr]] = {}
        for rows, entries in _blocks(matrix, z):
            block, named = _anonymous(entries, [z[i] for i in rows], chart, guesses)
            known, searched[block] = searched.get(block), []
            for function in _casimirs_of(block) if known is None else known:
                searched[block].append(function)
                found.append(_with_plain_logarithms(function.xreplace(named)))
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


class _Block(NamedTuple):
    entries: tuple[tuple[tuple[int, int], sp.Expr], ...]
    coordinates: tuple[sp.Symbol, ...]
    guesses: tuple[sp.Expr, ...]


def _anonymous(
    entries: Entries, z: list[sp.Symbol], chart: Chart, guesses: Sequence[sp.Expr]
) -> tuple[_Block, dict[sp.Symbol, sp.Symbol]]:
    """A block at unit scale in numbered symbols, so that like blocks are equal, and its true symbols."""
    own = [guess for guess in guesses if not guess.free_symbols.isdisjoint(z)]
    others = {s for expr in (*entries.values(), *own) for s in expr.free_symbols}.difference(z)
    numbered = assuming([*z, *sorted(others, key=sp.default_sort_key)], chart)
    scale = next(iter(entries.values())).as_coeff_Mul()[0]
    block = _Block(
        tuple((key, (entry / scale).xreplace(numbered)) for key, entry in entries.items()),
        tuple(numbered[symbol] for symbol in z),
        tuple(guess.xreplace(numbered) for guess in own),
    )
    return block, {new: old for old, new in numbered.items()}


def _with_plain_logarithms(expr: sp.Expr) -> sp.Expr:
    """SymPy can differentiate ``log|u|`` only if it knows that u is real, and ``log(u^2)/2`` always."""
    moduli = (
        f for f in expr.atoms(sp.log) if isinstance(f.args[0], sp.Abs) and not f.args[0].args[0].is_real
    )
    return expr.xreplace({f: sp.log(f.args[0].args[0] ** 2) / 2 for f in moduli})


def _casimirs_of(block: _Block) -> Iterator[sp.Expr]:
    """The candidates that are proved and independent of those before, until there can be no more."""
    matrix, z = dict(block.entries), block.coordinates
    wanted, differentials = len(z) - generic_rank(matrix, None, len(z)), list[dict[int, sp.Expr]]()
    with suppress(LimitError, ZeroDivisionError):
        for candidate in uniq(chain(block.guesses, _candidates(matrix, z))) if wanted else ():
            differential = gradient(candidate, z)
            if not are_independent([*differentials, differential]):
                continue
            if not all_vanish(
                ("a rate", rate) for rate in product(from_rows([differential]), matrix).values()
            ):
                continue
            function = candidate if candidate in block.guesses else presentable(candidate, z, matrix.values())
            if not any(uncompilable(function)) and not switches(function):
                yield function
                differentials.append(differential)
                if len(differentials) == wanted:
                    return


def _candidates(matrix: Entries, z: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    """Functions that the columns leave constant, the cheap and simple kinds first."""
    if len(z) > MAX_COORDINATES:
        return
    yield from plain_potentials(matrix, z)
    fields = Fields(matrix, z)
    polynomials = Polynomials(fields)
    for stage in (
        polynomials.up_to(1, MAX_TERMS),
        polynomials.up_to(2, _FEW_TERMS),
        monomials(darboux := Darboux(fields)),
        polynomials.up_to(4, _SOME_TERMS),
        elementary(darboux),
        polynomials.up_to(MAX_DEGREE, _FEW_TERMS),
        polynomials.up_to(4, MAX_TERMS),
        potentials(fields),
        polynomials.up_to(MAX_DEGREE, MAX_TERMS),
    ):
        with suppress(LimitError):
            yield from stage
