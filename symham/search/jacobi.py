"""The Jacobi identity of a bracket whose entries are polynomials, in one pass over all of their terms."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

import sympy as sp

from symham.algebra.matrices import Entries, exact_entries
from symham.algebra.quotients import Algebra
from symham.errors import LimitError

_BITS = 16
_FEWEST_ENTRIES, _MOST_GENERATORS = 20, 200


def is_plainly_poisson(bracket: Entries, z: Sequence[sp.Symbol]) -> bool:
    """A quick proof for an antisymmetric matrix. False means only that there is none of this kind."""
    with suppress(LimitError, ZeroDivisionError):
        if len(bracket) >= _FEWEST_ENTRIES and len(z) <= _MOST_GENERATORS:
            return _sums_vanish(exact_entries({(i, j): x for (i, j), x in bracket.items() if i < j}), z)
    return False


def _sums_vanish(upper: Entries, z: Sequence[sp.Symbol]) -> bool:
    algebra = Algebra([*z, *upper.values()])
    if not algebra.is_plain:
        return False
    polys, below = algebra.cleared([algebra.quotient(entry) for entry in upper.values()])
    if any(any(f.degrees()[: len(z)]) for f in below) or any(max(m) >> (_BITS - 1) for p in polys for m in p):
        return False
    # A monomial is one whole number, so that multiplying two is an addition.
    scale = math.lcm(*{int(c.denominator) for p in polys for c in p.values()})
    units = [1 << _BITS * i for i in range(algebra.ring.ngens)]
    columns, slopes = defaultdict(list), []
    for (j, k), poly in zip(upper, polys, strict=True):
        for monomial, c in poly.items():
            packed, whole = sum(map(int.__mul__, monomial, units)), int(c * scale)
            columns[k].append((j, packed, whole))
            columns[j].append((k, packed, -whole))
            slopes += [(j, k, m, packed - units[m], whole * n) for m, n in enumerate(monomial[: len(z)]) if n]
    sums: dict[int, Counter[int]] = defaultdict(Counter)
    for j, k, m, lowered, slope in slopes:
        for i, packed, c in columns[m]:
            if i != j and i != k:
                sums[1 << i | 1 << j | 1 << k][lowered + packed] += -c * slope if j < i < k else c * slope
    left = (
        {tuple(m // unit % 2**_BITS for unit in units): c for m, c in s.items() if c} for s in sums.values()
    )
    return not any(terms and algebra.reduced(algebra.ring(terms)) for terms in left)
