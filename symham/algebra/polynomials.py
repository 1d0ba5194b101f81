"""Sparse polynomials with rational coefficients."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cmp_to_key, lru_cache, reduce
from itertools import compress
from typing import Any, TypeAlias

import sympy as sp
from sympy.polys.rings import PolyElement, PolyRing

Poly: TypeAlias = PolyElement

_HIGHEST_DEGREE = 24
_LARGEST_FACTORED = 1000
_MANY_TERMS = 200


@lru_cache(maxsize=64)
def polynomial_ring(generators: int) -> PolyRing:
    return PolyRing([sp.Symbol(f"g{i}") for i in range(generators)], sp.QQ)


def written(poly: Poly, meanings: Sequence[sp.Expr]) -> sp.Expr:
    """A polynomial as an expression, with these meanings for its generators."""
    is_long = len(poly) > _MANY_TERMS and all(
        x.is_Symbol or x.is_number for x in compress(meanings, poly.degrees())
    )
    # The powers of a number such as sin(pi/5) simplify only when they are added up and multiplied out.
    gathered = [
        i
        for i, x in enumerate(meanings)
        if (is_long or (x.is_Pow and not x.base.is_Atom)) and x.is_number and x != 1
    ]
    parts = defaultdict(list)
    for exponents, c in poly.items():
        held = [*compress(enumerate(exponents), exponents)]
        number = tuple((meanings[i], k) for i, k in held if i in gathered) if gathered else ()
        parts[tuple(x for x in held if x[0] not in gathered) if number else tuple(held)].append((c, number))
    powers = {(i, k): meanings[i] ** k for i, k in {x for monomial in parts for x in monomial}}
    terms = [(_number(*numbers), *map(powers.__getitem__, monomial)) for monomial, numbers in parts.items()]
    return _long_sum(terms) if is_long else sp.Add(*(sp.Mul(*term) for term in terms))


@lru_cache(maxsize=4096)
def _number(*terms: tuple[Any, tuple[tuple[sp.Expr, int], ...]]) -> sp.Expr:
    value = sp.Add(*(sp.Mul(sp.QQ.to_sympy(c), *(x**k for x, k in powers)) for c, powers in terms))
    return value if value.is_Rational else value.expand()


def _long_sum(terms: Sequence[tuple[sp.Expr, ...]]) -> sp.Expr:
    """Most of SymPy's time goes into sorting factors and terms, so they are handed over in its order."""
    products = [(*sp.Mul.make_args(c), *powers) if c is not sp.S.One else powers for c, *powers in terms]
    factors = sorted({factor for product in products for factor in product}, key=cmp_to_key(sp.Basic.compare))
    rank = {factor: k for k, factor in enumerate(factors)}
    rows = sorted(
        (sorted(map(rank.__getitem__, product)) for product in products), key=lambda row: (len(row), row)
    )
    return sp.Add(*(sp.Mul(*map(factors.__getitem__, row), evaluate=False) for row in rows))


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
    # A sum a x + b, in which a is one term, has no factor that it does not share with that term.
    is_irreducible = any(sum(exponents) == 1 for exponents in zip(*rest, strict=True))
    if is_irreducible or degree > _HIGHEST_DEGREE or len(rest) * used.ngens**2 > _LARGEST_FACTORED:
        return [*powers, rest.monic()]
    return [*powers, *(f.set_ring(poly.ring).monic() for f, _ in rest.set_ring(used).factor_list()[1])]


def primitive(polys: Sequence[Poly]) -> list[Poly]:
    """Polynomials, not all zero, divided by all that they have in common."""
    common = tuple(map(min, zip(*(monomial for poly in polys for monomial in poly), strict=True)))
    polys = [poly.quo_term((common, sp.QQ.one)) for poly in polys]
    for factor in factors(split_monomial(min(filter(None, polys), key=len))[1]):
        while not any(poly.rem(factor) for poly in polys):
            polys = [poly.quo(factor) for poly in polys]
    content = reduce(sp.QQ.gcd, (poly.content() for poly in polys if poly))
    return [poly.quo_ground(content) for poly in polys]
