"""Rewritings that give functions one spelling. Each holds wherever the expression has a real value.

SymPy's `simplify` makes no such promise: it drops all but one period of a trigonometric inequality.
"""

from collections.abc import Callable
from functools import lru_cache

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from symham.algebra.functions import DEFINITIONS
from symham.algebra.normal import factored, is_rarely_zero, tidy

_LARGEST_SHIFT = 40  # Of the argument of a gamma function, or the order of a Bessel function.
_MOST_TURNS, _MOST_ANGLES = 24, 4
_ARCS = (sp.asin, sp.atan, sp.atan2)
_AREAS = (sp.acosh, sp.acoth, sp.acsch, sp.asech, sp.asinh, sp.atanh, log1p)
_WITH_RECURRENCE = (sp.gamma, sp.polygamma, sp.besseli, sp.besselj, sp.besselk, sp.beta, sp.binomial)
_SPELLINGS: dict[type, Callable[..., sp.Basic]] = {
    **{function: rule for function, rule in DEFINITIONS.items() if function not in (sp.Heaviside, sp.sinc)},
    sp.acos: lambda x: sp.pi / 2 - sp.asin(x),
    sp.acosh: lambda x: sp.log(x + sp.sqrt(x**2 - 1)),
    sp.asinh: lambda x: sp.log(x + sp.sqrt(x**2 + 1)),
    sp.atanh: lambda x: (sp.log(1 + x) - sp.log(1 - x)) / 2,
    sp.cosh: lambda x: (sp.exp(x) + sp.exp(-x)) / 2,
    sp.erfc: lambda x: 1 - sp.erf(x),
    sp.loggamma: lambda x: sp.log(sp.gamma(x)),
    sp.sinc: lambda x: sp.sin(x) / x,
    sp.sinh: lambda x: (sp.exp(x) - sp.exp(-x)) / 2,
    sp.tan: lambda x: sp.sin(x) / sp.cos(x),
    sp.tanh: lambda x: 1 - 2 / (1 + sp.exp(2 * x)),
    expm1: lambda x: sp.exp(x) - 1,
    log1p: lambda x: sp.log(1 + x),
}


@lru_cache(maxsize=4096)
def respelled(expr: sp.Basic) -> sp.Basic:
    """``expr`` in fewer functions, with tidy arguments, and with logarithms and roots taken apart."""
    if not expr.args or isinstance(expr, sp.Piecewise):
        return expr
    if expr.func in _SPELLINGS and (spelled := _SPELLINGS[expr.func](*expr.args)) != expr:
        return respelled(spelled)
    if isinstance(expr, sp.exp) and (powers := sp.exp(_in_logarithms(expr.exp))).func is not sp.exp:
        return respelled(powers)  # Taken apart first, the logarithms would lose their arguments' signs.
    arguments = list(map(respelled, expr.args))
    if isinstance(expr, sp.log):
        return sp.Add(*(power * _log_of_size(base) for base, power in _powers(arguments[0])))
    if expr.is_Pow and not expr.exp.is_Integer:
        return _root(*arguments)
    if not isinstance(expr, sp.Function):
        return expr.func(*arguments)
    if (applied := expr.func(*map(tidy, arguments))).func is not expr.func:
        return respelled(applied)
    expr = applied
    if isinstance(expr, (sp.sin, sp.cos)) and _is_worth_expanding(expr.args[0]):
        return _without_arcs(expr)
    if isinstance(expr, (sp.sin, sp.cos)) and (12 * (turn := expr.args[0].coeff(sp.pi))).is_Integer:
        angle = expr.args[0] - turn * sp.pi
        return expr.func(angle) * sp.cos(turn * sp.pi) + expr.func(angle + sp.pi / 2) * sp.sin(turn * sp.pi)
    is_small = all(abs(number) <= _LARGEST_SHIFT for number in expr.atoms(sp.Rational))
    if isinstance(expr, sp.gamma) and is_small and (other := _in_plain_gammas(expr.args[0])) is not None:
        return respelled(other)
    return sp.expand_func(expr, deep=False) if isinstance(expr, _WITH_RECURRENCE) and is_small else expr


def with_factored_kinks(expr: sp.Expr) -> sp.Expr:
    """``expr`` with the size and the sign of each product written by those of its factors."""

    def by_factors(node: sp.Expr) -> sp.Expr:
        powers = _powers(node.args[0])
        splits = all(k.is_Integer or b.is_positive for b, k in powers)
        return sp.Mul(*(node.func(b) ** k for b, k in powers)) if splits else node

    return expr.replace(lambda node: isinstance(node, (sp.Abs, sp.sign)), by_factors)


def _is_worth_expanding(angle: sp.Expr) -> bool:
    """Whether it holds an inverse function, whose sine and cosine are algebraic."""
    multiples = [abs(term.as_coeff_Mul()[0]) for term in sp.Add.make_args(angle)]
    return angle.has(*_ARCS) and sum(multiples) <= _MOST_TURNS and len(multiples) <= _MOST_ANGLES


def _without_arcs(wave: sp.Expr) -> sp.Expr:
    """A sine or a cosine, with the whole and half multiples of inverse functions in its angle worked out."""
    angle, values = sp.S.Zero, dict[sp.Expr, sp.Expr]()
    for term in sp.Add.make_args(sp.expand_mul(wave.args[0])):
        multiple, arc = term.as_coeff_Mul(rational=True)
        if isinstance(arc, _ARCS) and multiple.q <= 2:
            unit, sine, cosine = sp.Dummy(real=True), respelled(sp.sin(arc)), respelled(sp.cos(arc))
            if multiple.q == 2:  # Half of an arc lies within a right angle of zero.
                cosine = sp.sqrt(2 + 2 * cosine) / 2
                sine /= 2 * cosine
            values |= {sp.sin(unit): sine, sp.cos(unit): cosine}
            term = multiple.p * unit
        angle += term
    return sp.expand_trig(wave.func(angle)).xreplace(values)


def _in_logarithms(exponent: sp.Expr) -> sp.Expr:
    while areas := exponent.atoms(*_AREAS):
        exponent = exponent.xreplace({area: _SPELLINGS[area.func](*area.args) for area in areas})
    return sp.expand_mul(exponent) if exponent.has(sp.log) else exponent


def _in_plain_gammas(x: sp.Expr) -> sp.Expr | None:
    """``gamma(x)`` by Euler's reflection or Gauss's multiplication, if ``x`` falls or has a small factor."""
    factor, rest = sp.expand_mul(x).as_coeff_Add()[1].primitive()
    if not is_rarely_zero(x):
        return None
    if rest.could_extract_minus_sign():
        return sp.pi / sp.sin(sp.expand_mul(sp.pi * x)) / sp.gamma(1 - x)
    if not 1 < (n := factor.p) <= 4:
        return None
    gammas = sp.Mul(*(sp.gamma((x + k) / n) for k in range(n)))
    return gammas * n ** (x - sp.S.Half) * (2 * sp.pi) ** sp.Rational(1 - n, 2)


def _powers(expr: sp.Expr) -> list[tuple[sp.Expr, sp.Expr]]:
    """The bases and exponents of the factors of ``expr``."""
    number, product = factored(expr)
    sign, rest = product.as_coeff_Mul(rational=True)
    primes = sp.factorrat(number * sign, limit=1000).items()
    powers = [factor.args if factor.is_Pow else factor.as_base_exp() for factor in sp.Mul.make_args(rest)]
    return [(sp.S(base), sp.S(power)) for base, power in (*primes, *powers) if base != 1]


def _log_of_size(base: sp.Expr) -> sp.Expr:
    if base.is_positive or base.is_negative:
        return sp.log(abs(base))
    return sp.log((-base if base.could_extract_minus_sign() else base) ** 2) / 2


def _root(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """A power as a product over the sizes of the base's factors."""
    if not (exponent.is_Rational or base.is_positive):  # A whole exponent would allow a negative base.
        return tidy(base) ** tidy(exponent)
    powers = _powers(base)
    if not exponent.is_Rational:
        return sp.exp(sp.expand_mul(exponent * sp.Add(*(k * _log_of_size(b) for b, k in powers))))
    signed = [(b, k) for b, k in powers if not (b.is_positive or k.is_even)]
    unknown = [(b, k) for b, k in signed if not b.is_negative]
    sizes = {b: abs(b) for b, _ in powers}
    if len(unknown) == 1 and all(k.is_odd for _, k in signed):  # The root is real, which tells its sign.
        sizes[unknown[0][0]] = (-1) ** (len(signed) - 1) * unknown[0][0]
    return sp.Mul(*(sizes[b] ** (k * exponent) for b, k in powers))
