"""The order in which the searches run: the cheap and simple kinds of constant first."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import sympy as sp

from symham.algebra.matrices import Entries
from symham.errors import LimitError
from symham.search.ansatz import Polynomials
from symham.search.darboux import Darboux
from symham.search.elementary import Elementary
from symham.search.fields import Fields
from symham.search.integration import plain_potentials, potentials
from symham.search.known import Known
from symham.search.leaves import pencils

MAX_COORDINATES = 1024
MAX_DEGREE = 16
MAX_TERMS = 150_000
_FEW_TERMS, _SOME_TERMS, _MANY_TERMS = 500, 1500, 12_000
_FEW_VARIABLES, _MANY_VARIABLES = 8, 16


Candidate: TypeAlias = sp.Expr | Known


def candidates(matrix: Entries, z: Sequence[sp.Symbol], thorough: bool) -> Iterator[Candidate]:
    if len(z) > MAX_COORDINATES:
        return
    yield from plain_potentials(matrix, z)
    for stage in _stages(matrix, Fields.of(matrix, z), thorough):
        with suppress(LimitError):
            yield from stage


def _stages(matrix: Entries, fields: Fields, thorough: bool) -> Iterator[Iterable[Candidate]]:
    polynomials = Polynomials(fields)
    yield _polynomials(polynomials, 1, MAX_TERMS)
    yield _polynomials(polynomials, 2, _FEW_TERMS)
    yield (
        f
        for i, f in enumerate(fields.algebra.meanings)
        if i not in fields.rates and f.has(*fields.coordinates)
    )
    elementary = Elementary(darboux := Darboux(fields))
    yield elementary.monomials()
    yield _polynomials(polynomials, 4, _SOME_TERMS)
    is_large = len(fields.needed) > _MANY_VARIABLES
    yield _polynomials(polynomials, 6, MAX_TERMS) if is_large and thorough else ()
    if numbers := [i for i in fields.numbers if not fields.algebra.meanings[i].has(*fields.coordinates)]:
        # Most numbers act as any parameter would, and then they do not multiply the sizes.
        generic = Darboux(replace(fields, numbers=[], parameters=sorted([*numbers, *fields.parameters])))
        yield () if is_large else _eigenvectors(generic, Elementary(generic), 1)
    yield from (_eigenvectors(darboux, elementary, degree) for degree in ((1,) if is_large else (1, 2, 3)))
    yield _polynomials(polynomials, 8, _FEW_TERMS)
    if thorough:
        yield _pencils(polynomials, darboux, _FEW_TERMS)
        yield _semi_invariants(darboux, elementary)
        yield _polynomials(polynomials, 10, _MANY_TERMS)
        yield elementary.quotients()
        yield _pencils(polynomials, darboux, _SOME_TERMS)
        yield elementary.sums()
        yield potentials(matrix, fields)
        yield _polynomials(polynomials, MAX_DEGREE, MAX_TERMS)


def _polynomials(polynomials: Polynomials, degree: int, terms: int) -> Iterator[Candidate]:
    algebra, count = polynomials.fields.algebra, len(polynomials.fields.coordinates)
    for poly in polynomials.up_to(degree, terms):
        yield (
            Known(poly, algebra.meanings, algebra.meanings, count)
            if algebra.is_plain
            else algebra.expression(poly)
        )


def _eigenvectors(darboux: Darboux, elementary: Elementary, degree: int) -> Iterator[sp.Expr]:
    with suppress(LimitError):
        darboux.search(degree)
    yield from elementary.sums()
    if len(darboux.fields.needed) <= _FEW_VARIABLES:
        yield from elementary.quotients()


def _semi_invariants(darboux: Darboux, elementary: Elementary) -> Iterator[sp.Expr]:
    """Polynomials that each field only rescales are among the constants of the commutators."""
    if (derived := darboux.fields.commutators) is not darboux.fields:
        polynomials = Polynomials(derived)
        is_linear = derived.terms.shifts[:, derived.variables].sum(1).max(initial=0) <= 0
        for poly in polynomials.up_to(10 if is_linear else 4, _MANY_TERMS):
            darboux.consider([poly])
            yield from elementary.sums()
            if np.linalg.matrix_rank(polynomials.products.leads) == len(derived.conormals):
                return


def _pencils(polynomials: Polynomials, darboux: Darboux, terms: int) -> Iterator[sp.Expr]:
    for above, below in pencils(polynomials, terms):
        darboux.consider([above, below])
        yield darboux.fields.algebra.expression(above) / darboux.fields.algebra.expression(below)
