"""The inverse of a symbolic matrix, block by block."""

from functools import partial

import sympy as sp
from sympy.polys.matrices import DomainMatrix
from sympy.utilities.iterables import connected_components

from symham.algebra.backstop import in_time
from symham.algebra.matrices import Entries, exact_entries, nonzero, product
from symham.algebra.normal import tidy
from symham.algebra.numeric import Region
from symham.algebra.quotients import unknowns
from symham.algebra.ranks import generic_rank
from symham.errors import DeclarationError

SECONDS = 20.0


def inverse(entries: Entries, dimension: int, region: Region | None, what: str) -> Entries:
    """The exact inverse of a square matrix. A singular one is refused, with ``what`` as its name."""
    if (rank := generic_rank(entries, region, dimension)) < dimension:
        raise DeclarationError(f"Cannot invert {what}: its rank is {rank}, and must be {dimension}.")
    return regular_inverse(entries, dimension, what)


def regular_inverse(entries: Entries, dimension: int, what: str) -> Entries:
    """The exact inverse of a matrix that is known to have one."""
    matrix, result = exact_entries(entries), Entries()
    for block in connected_components((range(dimension), list(matrix))):
        dense = sp.Matrix([[matrix.get((i, j), 0) for j in block] for i in block])
        task = f"Inverting {what}, which couples {len(block)} coordinates,"
        inverted = in_time(SECONDS, partial(_dense_inverse, dense), task)
        result |= {(block[i], block[j]): entry for (i, j), entry in inverted.items()}
    return nonzero(result)


def tidied(entries: Entries) -> Entries:
    return nonzero({key: tidy(entry) for key, entry in entries.items()})


def tidy_product(*matrices: Entries) -> Entries:
    """The product of several matrices, shortened at each step."""
    result, *others = matrices
    for matrix in others:
        result = tidied(product(result, matrix))
    return result


def _dense_inverse(matrix: sp.Matrix) -> Entries:
    """The adjugate over the determinant, with each function treated as an unknown of its own.

    So is each whole entry, where that makes fewer unknowns, as in the brackets of a chain's constraints.
    """
    hidden = unknowns(matrix)
    restored, whole = {symbol: function for function, symbol in hidden.items()}, dict[sp.Expr, sp.Expr]()
    for entry in (x for x in matrix if x.has(sp.Add) and x not in whole):
        whole |= {entry: (symbol := sp.Dummy(f"e{len(whole):04}")), -entry: -symbol}
        restored[symbol] = entry
    matrix = min(
        (matrix.xreplace(rule) for rule in (hidden, hidden | whole)), key=lambda m: len(m.free_symbols)
    )
    scale, cleared = DomainMatrix.from_Matrix(matrix).to_field().clear_denoms(convert=True)
    adjugate, determinant = cleared.inv_den()
    factor = tidy((scale.to_sympy() / cleared.domain.to_sympy(determinant)).xreplace(restored))
    return {key: tidy(factor * tidy(x.xreplace(restored))) for key, x in adjugate.to_Matrix().todok().items()}
