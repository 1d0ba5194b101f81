"""The functions that every column of a matrix leaves constant."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import sympy as sp
from sympy.utilities.iterables import connected_components, uniq

from symham.algebra.calculus import gradient, switches
from symham.algebra.functions import uncompilable
from symham.algebra.matrices import Entries, from_rows, product
from symham.algebra.numeric import Region, assuming
from symham.algebra.proof import vanishes
from symham.algebra.ranks import are_independent, generic_rank
from symham.errors import LimitError
from symham.search.ansatz import Polynomials, elementary, monomials
from symham.search.darboux import Darboux
from symham.search.fields import Fields
from symham.search.forms import presentable
from symham.search.integration import plain_potentials, potentials

MAX_COORDINATES = 1024
MAX_DEGREE = 8
MAX_TERMS = 4000
_FEW_TERMS, _SOME_TERMS = 500, 1200


class _Block(NamedTuple):
    entries: tuple[tuple[tuple[int, int], sp.Expr], ...]
    coordinates: tuple[sp.Symbol, ...]
    guesses: tuple[sp.Expr, ...]


def constants(
    matrix: Entries, region: Region, guesses: Sequence[sp.Expr], thorough: bool
) -> Iterator[sp.Expr]:
    """Proved and functionally independent constants, with ``guesses`` tried first. Every bound is on size."""
    z, moved = region.coordinates, {i for i, _ in matrix}
    yield from (symbol for i, symbol in enumerate(z) if i not in moved)
    searched: dict[_Block, list[sp.Expr]] = {}
    for rows, entries in _blocks(matrix, z):
        block, named = _anonymous(entries, [z[i] for i in rows], region, guesses)
        known, searched[block] = searched.get(block), []
        for function in _constants_of(block, thorough) if known is None else known:
            searched[block].append(function)
            yield _with_plain_logarithms(function.xreplace(named))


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


def _anonymous(
    entries: Entries, z: list[sp.Symbol], region: Region, guesses: Sequence[sp.Expr]
) -> tuple[_Block, dict[sp.Symbol, sp.Symbol]]:
    """A block at unit scale in numbered symbols, so that like blocks are equal, and its true symbols."""
    own = [guess for guess in guesses if not guess.free_symbols.isdisjoint(z)]
    others = {s for expr in (*entries.values(), *own) for s in expr.free_symbols}.difference(z)
    numbered = assuming([*z, *sorted(others, key=sp.default_sort_key)], region)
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


def _constants_of(block: _Block, thorough: bool) -> Iterator[sp.Expr]:
    """The candidates that are proved and independent of those before, until there can be no more."""
    matrix, z = dict(block.entries), block.coordinates
    wanted, differentials = len(z) - generic_rank(matrix, None, len(z)), list[dict[int, sp.Expr]]()
    with suppress(LimitError, ZeroDivisionError):
        for candidate in uniq(chain(block.guesses, _candidates(matrix, z, thorough))) if wanted else ():
            differential = gradient(candidate, z)
            if not are_independent([*differentials, differential]):
                continue
            if not all(map(vanishes, product(from_rows([differential]), matrix).values())):
                continue
            function = candidate if candidate in block.guesses else presentable(candidate, z, matrix.values())
            if not any(uncompilable(function)) and not switches(function):
                yield function
                differentials.append(differential)
                if len(differentials) == wanted:
                    return


def _candidates(matrix: Entries, z: Sequence[sp.Symbol], thorough: bool) -> Iterator[sp.Expr]:
    """Functions that the columns leave constant, the cheap and simple kinds first."""
    if len(z) > MAX_COORDINATES:
        return
    yield from plain_potentials(matrix, z)
    fields = Fields(matrix, z)
    polynomials = Polynomials(fields)
    quick = (
        polynomials.up_to(1, MAX_TERMS),
        polynomials.up_to(2, _FEW_TERMS),
        monomials(darboux := Darboux(fields)),
        polynomials.up_to(4, _SOME_TERMS),
        elementary(darboux),
        polynomials.up_to(MAX_DEGREE, _FEW_TERMS),
    )
    slow = (polynomials.up_to(4, MAX_TERMS), potentials(fields), polynomials.up_to(MAX_DEGREE, MAX_TERMS))
    for stage in quick + slow * thorough:
        with suppress(LimitError):
            yield from stage
