"""The simplest Poisson structure that explains a free field."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from symham.discovery.ansatz import Ansatz
from symham.discovery.exactness import Structure, in_floats, in_own_coordinates, through_other_coordinates
from symham.discovery.field import FreeField
from symham.discovery.invariants import conserved_count
from symham.discovery.pairs import Bilinear, Pair, starting_brackets
from symham.discovery.sparsity import pruned
from symham.formulas.terms import MAX_TERMS

_WORK = 1500  # Starts times unknowns.
_STARTS = (3, 16)
_MOST_ROWS = 6000


def simplest_structure(free: FreeField, highest: int | None) -> Structure | None:
    """Of the lowest degree of bracket that will do, that of the highest rank, and then the shortest."""
    for pairs in _families(free, highest):
        rank = max(pair.rank for pair in pairs)
        best = [pair for pair in pairs if pair.rank == rank]
        if structures := [structure for pair in best if (structure := in_own_coordinates(pair))]:
            return min(structures, key=lambda structure: structure.length)
        pair = min(best, key=lambda pair: pair.misfit)
        if structure := through_other_coordinates(pair) or in_floats(pruned(pair)):
            return structure
    return None


def _families(free: FreeField, highest: int | None) -> Iterator[list[Pair]]:
    """For each degree of the bracket and then of the Hamiltonian, the pairs that explain the data, if any."""
    library, d = free.library, free.library.chart.dimension
    variables = tuple(np.flatnonzero(library.angles == 0).tolist())
    for ansatz in (Ansatz(d, variables, degree) for degree in range(3 if variables else 1)):
        count = int(np.clip(_WORK / (len(ansatz.unknowns) + library.count(free.degree)), *_STARTS))
        starts, spares = starting_brackets(free, ansatz, count) if d > 1 else ([], [])
        if not starts:
            continue
        needed, conserved = range(max(free.degree + 1 - ansatz.degree, 1), free.degree + 2), 0
        for degree in sorted({min(k, highest or k) for k in needed}):
            if library.count(degree) > MAX_TERMS or d * library.count(degree) > _MOST_ROWS:
                break
            # A higher degree helps only if it has more that could be the Hamiltonian.
            if conserved < (conserved := conserved_count(free, degree)):
                problem = Bilinear(free, ansatz, degree)
                first, more = ((problem.start(x).solved() for x in group) for group in (starts, spares))
                if pairs := [pair for pair in first if pair.explains] or [
                    *islice((pair for pair in more if pair.explains), 1)
                ]:
                    yield pairs
