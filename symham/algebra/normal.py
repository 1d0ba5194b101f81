"""Normal forms: exact rewritings that turn an identity into a literal zero, or shorten an expression."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import sympy as sp
from sympy.functions.elementary.trigonometric import InverseTrigonometricFunction

from symham.algebra.expressions import size
from symham.algebra.polynomials import Poly, factors
from symham.algebra.quotients import MAX_PRODUCTS, Algebra, Quotient, is_arithmetic, unknowns
from symham.errors import LimitError

_LARGEST_TIDIED = 3000
_MOST_PRODUCTS_TIDYING = 3000
_HIGHEST_DEGREE = 200
_FLAT_IN_PLACES = (
    *(sp.Piecewise, sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min, sp.floor, sp.ceiling, sp.frac, sp.Mod),
    InverseTrigonometricFunction,
)


def reduces_to_zero(expr: sp.Expr, most_products: int = MAX_PRODUCTS) -> bool:
    """Whether ``expr`` is zero as a quotient of polynomials, found within so many products of terms."""
    expr = expr.xreplace(_masked_signs(expr))
    try:
        return not Algebra([expr], most_products).quotient(expr).numerator
    except (LimitError, ZeroDivisionError):
        return False


def is_rarely_zero(expr: sp.Expr) -> bool:
    """Whether ``expr`` takes each value on surfaces alone, as an analytic function does unless constant."""
    return (
        not expr.has(*_FLAT_IN_PLACES)
        and not any(symbol.is_integer for symbol in expr.free_symbols)
        and bool(tidy(expr).free_symbols)
    )


def _masked_signs(expr: sp.Expr) -> dict[sp.Expr, sp.Symbol]:
    """The algebra takes the square of a sign for 1, so it must not see one that may be 0 over a region."""
    signs = (sign for sign in sp.ordered(expr.atoms(sp.sign)) if not is_rarely_zero(sign.args[0]))
    return {sign: sp.Dummy(f"s{i:04}", real=True) for i, sign in enumerate(signs)}


@lru_cache(maxsize=4096)
def tidy(expr: sp.Expr) -> sp.Expr:
    """``expr``, or a shorter form of it if cancelling, factoring or the identities of sines find one."""
    if not expr.has(sp.Add) or size(expr) > _LARGEST_TIDIED:
        return expr
    expr = _with_tidy_arguments(expr)
    if hidden := unknowns(expr):
        expr = min(expr, _shortest(expr, hidden), key=size)
    return _shortest(expr, _masked_signs(expr))


def factored(expr: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """A number, and a product of powers that goes as far as size allows, which together make ``expr``."""
    angles = {function.args[0] for function in expr.atoms(sp.sin, sp.cos)}
    angle = sp.Dummy(real=True)  # A lone angle is not expanded in its terms.
    hidden = {f: f.func(angle) for f in expr.atoms(sp.sin, sp.cos)} if len(angles) == 1 else {}
    if size(expr) <= _LARGEST_TIDIED and not _masked_signs(expr):
        with suppress(LimitError, ZeroDivisionError):
            algebra, (numerator, denominator) = _small_quotient(expr.xreplace(hidden))
            number, product = _factored(numerator) if numerator else (sp.S.Zero, Counter())
            for poly, power in denominator.items():
                scale, divisors = _factored(poly)
                number /= scale**power
                product.subtract({divisor: k * power for divisor, k in divisors.items()})
            whole = _product(algebra, +product) / _product(algebra, -product)
            return number, whole.xreplace(dict(zip([angle], angles, strict=False)))
    return sp.S.One, expr


def _shortest(expr: sp.Expr, hidden: dict[sp.Expr, sp.Symbol]) -> sp.Expr:
    expr = expr.xreplace(hidden)
    with suppress(LimitError, ZeroDivisionError):
        for form in _normal_forms(expr):
            expr = min(expr, form, key=size)
    return expr.xreplace({symbol: function for function, symbol in hidden.items()})


def _with_tidy_arguments(expr: sp.Expr) -> sp.Expr:
    if is_arithmetic(expr):
        return expr.func(*map(_with_tidy_arguments, expr.args))
    if isinstance(expr, (sp.Pow, sp.Function)) and all(isinstance(a, sp.Expr) for a in expr.args):
        return expr.func(*map(tidy, expr.args))
    return expr


def _small_quotient(expr: sp.Expr) -> tuple[Algebra, Quotient]:
    algebra = Algebra([expr], _MOST_PRODUCTS_TIDYING)
    quotient = algebra.quotient(expr)
    sums = (poly for poly in (quotient.numerator, *quotient.denominator) if len(poly) > 1)
    if any(max(poly.degrees()) > _HIGHEST_DEGREE for poly in sums):
        raise LimitError("Long division would take a step for each power.")
    return algebra, quotient


def _normal_forms(expr: sp.Expr) -> Iterator[sp.Expr]:
    algebra, quotient = _small_quotient(expr)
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
        if isinstance(algebra.meanings[i], sp.cos) and not algebra.meanings[i].is_number:
            sine = algebra.ring.gens[i - 1]
            pairs = min(powers[sine - 1], powers[sine + 1])
            powers.subtract({sine - 1: pairs, sine + 1: pairs})
            cosines *= (-(algebra.meanings[i] ** 2)) ** pairs
    return sp.Mul(cosines, *(algebra.expression(poly) ** k for poly, k in powers.items()))
