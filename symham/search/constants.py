"""The functions that every column of a matrix leaves constant."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import sympy as sp
from sympy.utilities.iterables import connected_components

from symham.algebra.arbitrary import is_arbitrary
from symham.algebra.calculus import gradient, switches
from symham.algebra.expressions import size
from symham.algebra.functions import uncompilable
from symham.algebra.matrices import Entries, exact_entries, from_rows, has_floats, product
from symham.algebra.numbers import RootPart
from symham.algebra.numeric import Region, assuming
from symham.algebra.proof import vanishes
from symham.algebra.quotients import Algebra
from symham.algebra.ranks import are_independent, generic_rank
from symham.errors import LimitError
from symham.search.bases import sparser_basis
from symham.search.fields import Fields
from symham.search.forms import presentable
from symham.search.known import Known
from symham.search.rounded import near_constants
from symham.search.stages import Candidate, candidates

_LARGE = 150
_LARGEST_REWRITTEN = 1500
_MOST_PRODUCTS_EXPANDING = 30_000


class _Block(NamedTuple):
    entries: tuple[tuple[tuple[int, int], sp.Expr], ...]
    coordinates: tuple[sp.Symbol, ...]
    guesses: tuple[sp.Expr, ...]


def constants(
    matrix: Entries, region: Region, guesses: Sequence[sp.Expr], thorough: bool
) -> Iterator[sp.Expr]:
    """Functionally independent constants, with ``guesses`` tried first. Every bound is on size.

    They are proved, unless the matrix holds floats: then they are polynomials whose rates are round-off.
    """
    z, moved = region.coordinates, {i for i, _ in matrix}
    yield from (symbol for i, symbol in enumerate(z) if i not in moved)
    held = {guess: guess.free_symbols.intersection(z[i] for i in moved) for guess in guesses}
    for rows, entries in _blocks(matrix, z):
        own = [z[i] for i in rows]
        block, named = _anonymous(entries, own, region, [g for g in held if held[g] and held[g] <= {*own}])
        finished, found = _finished_searches(block), []
        for function in finished[thorough] if thorough in finished else _constants_of(block, thorough):
            found.append(function)
            own_function = function.xreplace(named)
            yield (
                own_function.expression
                if isinstance(function, Known)
                else _with_plain_logarithms(own_function)
            )
        finished[thorough] = found


@lru_cache(maxsize=256)
def _finished_searches(block: _Block) -> dict[bool, list[Candidate]]:
    """Where like blocks share what was found."""
    return {}


def is_constant_polynomial(function: sp.Expr, matrix: Entries, z: Sequence[sp.Symbol]) -> bool:
    """A quick proof for a long polynomial. False means only that there is none of this kind."""
    if size(function) < _LARGE or not function.is_polynomial(*z):
        return False
    with suppress(LimitError, ZeroDivisionError):
        if not all(f.is_Atom or f.is_Pow for term in function.args for f in sp.Mul.make_args(term)) and (
            basis := sparser_basis(matrix, z)
        ):
            function, matrix = function.xreplace(basis.inverse()), basis.bracket
        fields = Fields.of(matrix, z, [function])
        return fields.algebra.is_plain and fields.keeps(fields.algebra.quotient(function).numerator)
    return False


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
    others = {s for expr in (*entries.values(), *guesses) for s in expr.free_symbols}.difference(z)
    numbered = assuming([*z, *sorted(others, key=sp.default_sort_key)], region)
    scale = next(iter(entries.values())).as_coeff_Mul(rational=True)[0]
    block = _Block(
        tuple((key, (entry / scale).xreplace(numbered)) for key, entry in entries.items()),
        tuple(numbered[symbol] for symbol in z),
        tuple(guess.xreplace(numbered) for guess in guesses),
    )
    return block, {new: old for old, new in numbered.items()}


def _with_plain_logarithms(expr: sp.Expr) -> sp.Expr:
    """SymPy can differentiate ``log|u|`` only if it knows that u is real, and ``log(u^2)/2`` always."""
    moduli = (
        f for f in expr.atoms(sp.log) if isinstance(f.args[0], sp.Abs) and not f.args[0].args[0].is_real
    )
    return expr.xreplace({f: sp.log(f.args[0].args[0] ** 2) / 2 for f in moduli})


def _constants_of(block: _Block, thorough: bool) -> Iterator[Candidate]:
    """The candidates that are proved and independent of those before, until there can be no more."""
    matrix, z = dict(block.entries), block.coordinates
    wanted, found = len(z) - generic_rank(matrix, None, len(z)), list[Candidate]()
    with suppress(LimitError, ZeroDivisionError):
        for candidate in chain(block.guesses, _candidates(matrix, z, thorough)) if wanted else ():
            if (
                _are_independent([*found, candidate], z)
                and (function := _accepted(candidate, block)) is not None
            ):
                yield function
                found.append(candidate)
                if len(found) == wanted:
                    return


def _accepted(candidate: Candidate, block: _Block) -> Candidate | None:
    """A candidate in its best form, if it is constant and can be used."""
    matrix, z = dict(block.entries), block.coordinates
    if isinstance(candidate, Known):
        if len(candidate.poly) > _LARGE:
            return candidate
        function = (
            candidate.expression
            if candidate.meanings == candidate.generators
            else _expanded(candidate.expression)
        )
    elif has_floats(matrix) and candidate not in block.guesses:
        return candidate
    elif not _is_constant(function := candidate, matrix, z):
        return None
    if (
        function not in block.guesses
        and size(function) <= _LARGEST_REWRITTEN
        and not function.has(sp.RootSum)
    ):
        function = presentable(function, z, matrix.values())
    is_usable = all(is_arbitrary(part) or isinstance(part, sp.RootSum) for part in uncompilable(function))
    return function if is_usable and not switches(function) else None


def _candidates(matrix: Entries, z: Sequence[sp.Symbol], thorough: bool) -> Iterable[Candidate]:
    if has_floats(matrix):
        return near_constants(matrix, z)
    if basis := sparser_basis(matrix, z):
        return (candidate.xreplace(basis.coordinates) for candidate in candidates(basis.bracket, z, thorough))
    return candidates(matrix, z, thorough)


def _expanded(function: sp.Expr) -> sp.Expr:
    """A polynomial in linear forms multiplied out, if that is shorter."""
    with suppress(LimitError):
        algebra = Algebra([function], _MOST_PRODUCTS_EXPANDING)
        return min(algebra.expression(algebra.quotient(function).numerator), function, key=size)
    return function


def _are_independent(chosen: Sequence[Candidate], z: Sequence[sp.Symbol]) -> bool:
    if len(slopes := [x.slopes for x in chosen if isinstance(x, Known)]) == len(chosen):
        return are_independent(slopes)
    return are_independent([_gradient(_written(x), tuple(z)) for x in chosen])


def _written(candidate: Candidate) -> sp.Expr:
    return candidate.expression if isinstance(candidate, Known) else candidate


_gradient = lru_cache(maxsize=64)(gradient)


def _is_constant(function: sp.Expr, matrix: Entries, z: Sequence[sp.Symbol]) -> bool:
    """A sum over eigenvectors is exact as it was made. With several roots, a second proof is too long."""
    if is_constant_polynomial(function, matrix, z):
        return True
    rates = product(from_rows([_gradient(function, tuple(z))]), exact_entries(matrix)).values()
    if function.has(RootPart, sp.RootSum):
        return not any(are_independent([{0: rate}]) for rate in rates)
    return all(map(vanishes, rates))
