"""Normal forms: exact rewritings that turn an identity into a literal zero, or shorten an expression."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import sympy as sp

from symham.algebra.backstop import within
from symham.algebra.expressions import size
from symham.algebra.numeric import Region, assuming
from symham.algebra.polynomials import Poly, factors
from symham.algebra.quotients import MAX_PRODUCTS, Algebra, Quotient, is_arithmetic, unknowns
from symham.errors import LimitError

_LARGEST_SIMPLIFIED = 400
_LARGEST_TIDIED = 3000
_MOST_PRODUCTS_TIDYING = 3000
_MOST_BRANCHES = 5
_SECONDS = 5.0


def is_zero(expr: sp.Expr, region: Region | None = None) -> bool:
    """Whether ``expr`` can be proved to be zero. False means only that no proof was found."""
    if reduces_to_zero(expr):
        return True
    informed = expr.xreplace(assuming(sorted(expr.free_symbols, key=sp.default_sort_key), region))
    return bool(within(_SECONDS, lambda: _is_zero_when_rewritten(informed)))


def reduces_to_zero(expr: sp.Expr, most_products: int = MAX_PRODUCTS) -> bool:
    """Whether ``expr`` is zero as a quotient of polynomials, found within so many products of terms."""
    try:
        return not Algebra([expr], most_products).quotient(expr).numerator
    except (LimitError, ZeroDivisionError):
        return False


def _is_zero_when_rewritten(expr: sp.Expr) -> bool:
    if reduces_to_zero(sp.expand_log(_with_tidy_arguments(expr), factor=False)):
        return True
    if 0 < len(expr.atoms(sp.Piecewise)) <= _MOST_BRANCHES:
        folded = sp.piecewise_fold(expr)
        if isinstance(folded, sp.Piecewise) and all(reduces_to_zero(value) for value, _ in folded.args):
            return True
    return size(expr) <= _LARGEST_SIMPLIFIED and any(
        reduces_to_zero(rewrite(expr)) for rewrite in (sp.expand_func, sp.expand_trig, sp.simplify)
    )


@lru_cache(maxsize=4096)
def tidy(expr: sp.Expr) -> sp.Expr:
    """``expr``, or a shorter form of it if cancelling, factoring or the identities of sines find one."""
    if not expr.has(sp.Add) or size(expr) > _LARGEST_TIDIED:
        return expr
    expr = _with_tidy_arguments(expr)
    if hidden := unknowns(expr):
        restored = {symbol: function for function, symbol in hidden.items()}
        expr = min(expr, _shortest(expr.xreplace(hidden)).xreplace(restored), key=size)
    return _shortest(expr)


def _shortest(expr: sp.Expr) -> sp.Expr:
    with suppress(LimitError, ZeroDivisionError):
        for form in _normal_forms(expr):
            expr = min(expr, form, key=size)
    return expr


def _with_tidy_arguments(expr: sp.Expr) -> sp.Expr:
    if is_arithmetic(expr):
        return expr.func(*map(_with_tidy_arguments, expr.args))
    if isinstance(expr, (sp.Pow, sp.Function)) and all(isinstance(a, sp.Expr) for a in expr.args):
        return expr.func(*map(tidy, expr.args))
    return expr


def _normal_forms(expr: sp.Expr) -> Iterator[sp.Expr]:
    algebra = Algebra([expr], _MOST_PRODUCTS_TIDYING)
    quotient = algebra.quotient(expr)
    yield from _cancelled(algebra, *quotient)
    if (rationalised := _rationalised(algebra, *quotient)) != quotient:
        yield from _cancelled(algebra, *rationalised)


def _rationalised(algebra: Algebra, numerator: Poly, denominator: Counter[Poly]) -> Quotient:
    """With no cosine or square root in the denominator, where the relations could hide a common factor."""
    for i in reversed([i for i, (order, _) in algebra.relations.items() if order == 2]):
        generator, divisors = algebra.ring.gens[i], Counter[Poly]()
        for poly, power in denominator.items():
            conjugate = poly.compose(generator, -generator) if poly.degree(i) > 0 else algebra.ring.one
            numerator = algebra.times(numerator, algebra.power(conjugate, power))
            divisors[algebra.times(poly, conjugate)] += power
        denominator = divisors
    if not all(denominator):
        raise ZeroDivisionError
    return Quotient(numerator, denominator)


def _cancelled(algebra: Algebra, numerator: Poly, denominator: Counter[Poly]) -> list[sp.Expr]:
    """A quotient without common factors, its numerator expanded and factored."""
    if not numerator:
        return [sp.S.Zero]
    scale, divisors = sp.S.One, Counter[Poly]()
    for poly, power in denominator.items():
        number, powers = _factored(poly)
        scale /= number**power
        divisors.update({factor: k * power for factor, k in powers.items()})
    for divisor in divisors:
        while divisors[divisor] and not numerator.rem(divisor):
            numerator, divisors[divisor] = numerator.quo(divisor), divisors[divisor] - 1
    below = _product(algebra, divisors) / scale
    number, powers = _factored(numerator)
    return [algebra.expression(numerator) / below, number * _product(algebra, powers) / below]


def _factored(poly: Poly) -> tuple[sp.Expr, Counter[Poly]]:
    """A number and powers of polynomials with whole coefficients, whose product is ``poly``."""
    powers = Counter[Poly]()
    for factor in (f.primitive()[1] for f in factors(poly)):
        while not poly.rem(factor):
            poly, powers[factor] = poly.quo(factor), powers[factor] + 1
    return sp.QQ.to_sympy(poly.LC), powers


def _product(algebra: Algebra, powers: Counter[Poly]) -> sp.Expr:
    """The product as an expression, with ``(sin - 1) (sin + 1)`` written as ``-cos^2`` again."""
    powers, cosines = powers.copy(), sp.S.One
    for i in algebra.relations:
        if isinstance(algebra.meanings[i], sp.cos):
            sine = algebra.ring.gens[i - 1]
            pairs = min(powers[sine - 1], powers[sine + 1])
            powers.subtract({sine - 1: pairs, sine + 1: pairs})
            cosines *= (-(algebra.meanings[i] ** 2)) ** pairs
    return sp.Mul(cosines, *(algebra.expression(poly) ** k for poly, k in powers.items()))
