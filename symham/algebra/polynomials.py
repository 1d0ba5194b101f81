"""Sparse polynomials with rational coefficients."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import compress
from typing import TypeAlias

import sympy as sp
from sympy.polys.rings import PolyElement, PolyRing

Poly: TypeAlias = PolyElement

_HIGHEST_DEGREE = 24
_LARGEST_FACTORED = 1000


@lru_cache(maxsize=64)
def polynomial_ring(generators: int) -> PolyRing:
    return PolyRing([sp.Symbol(f"g{i}") for i in range(generators)], sp.QQ)


def total(polys: Iterable[Poly], ring: PolyRing) -> Poly:
    """A sum, in time linear in the number of terms."""
    result = ring.zero
    for poly in polys:
        for monomial, coefficient in poly.items():
            result[monomial] = result[monomial] + coefficient if monomial in result else coefficient
    result.strip_zero()
    return result


def split_monomial(poly: Poly) -> tuple[Counter[Poly], Poly]:
    """The powers of generators that divide a polynomial, and what is left of it."""
    common = poly.LM if len(poly) == 1 else tuple(map(min, *poly))
    powers = Counter(dict(zip(compress(poly.ring.gens, common), filter(None, common), strict=True)))
    return powers, poly.quo_term((common, sp.QQ.one)) if powers else poly


def factors(poly: Poly) -> list[Poly]:
    """The distinct irreducible factors of a polynomial, monic. A large factor is left unsplit."""
    if not poly:
        return []
    powers, rest = split_monomial(poly)
    if rest.is_ground:
        return list(powers)
    # SymPy factors densely, in every generator of the ring, so drop those that are not used.
    used = PolyRing([s for s, k in zip(poly.ring.symbols, rest.degrees(), strict=True) if k], sp.QQ)
    degree = max(map(sum, rest))
    if degree == 1 or degree > _HIGHEST_DEGREE or len(rest) * used.ngens**2 > _LARGEST_FACTORED:
        return [*powers, rest.monic()]
    return [*powers, *(f.set_ring(poly.ring).monic() for f, _ in rest.set_ring(used).factor_list()[1])]


def primitive(polys: Sequence[Poly]) -> list[Poly]:
    """Polynomials, not all zero, divided by all that they have in common."""
    for factor in factors(min(filter(None, polys), key=len)):
        while not any(poly.rem(factor) for poly in polys):
            polys = [poly.quo(factor) for poly in polys]
    content = reduce(sp.QQ.gcd, (poly.content() for poly in polys if poly))
    return [poly.quo_ground(content) for poly in polys]
