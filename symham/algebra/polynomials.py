"""Sparse polynomials with rational coefficients."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cmp_to_key, lru_cache, reduce
from itertools import compress
from typing import TypeAlias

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
    if len(poly) > _MANY_TERMS and all(meaning.is_Symbol for meaning in compress(meanings, poly.degrees())):
        return _long_sum(poly, meanings)
    # The powers of a number such as sin(pi/5) simplify only when they are multiplied out.
    nested = [x.is_number and x.is_Pow and not x.base.is_Atom for x in meanings]
    terms: dict[sp.Expr, list[sp.Expr]] = defaultdict(list)
    for exponents, c in poly.items():
        powers = [*compress(zip(meanings, exponents, nested, strict=False), exponents)]
        number, rest = (sp.Mul(*(x**k for x, k, flag in powers if flag == kind)) for kind in (True, False))
        terms[rest].append(sp.QQ.to_sympy(c) * number)
    return sp.Add(*(_expanded_sum(*numbers) * rest for rest, numbers in terms.items()))


@lru_cache(maxsize=1024)
def _expanded_sum(*numbers: sp.Expr) -> sp.Expr:
    return numbers[0] if len(numbers) == 1 and numbers[0].is_Rational else sp.Add(*numbers).expand()


def _long_sum(poly: Poly, symbols: Sequence[sp.Expr]) -> sp.Expr:
    """Most of SymPy's time goes into sorting factors and terms, so they are handed over in its order."""
    factors = {(i, k): x**k for i, x in enumerate(symbols) for k in range(1, poly.degree(i) + 1)}
    factors |= {(-1, c): sp.QQ.to_sympy(c) for c in set(poly.values())}
    ordered = sorted(factors.values(), key=cmp_to_key(sp.Basic.compare))
    position = {factor: k for k, factor in enumerate(ordered)}
    ranks = {key: position[factor] for key, factor in factors.items()}
    rows = (
        [ranks[-1, c]] * (c != 1) + sorted(ranks[pair] for pair in compress(enumerate(exponents), exponents))
        for exponents, c in poly.items()
    )
    rows_in_order = sorted(rows, key=lambda row: (len(row), row))
    return sp.Add(*(sp.Mul(*map(ordered.__getitem__, row), evaluate=False) for row in rows_in_order))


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
