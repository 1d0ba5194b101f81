"""Rewritings that give functions one spelling. Each holds wherever the expression has a real value.

SymPy's `simplify` makes no such promise: it drops all but one period of a trigonometric inequality.
"""

from collections.abc import Callable
from functools import lru_cache

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p

from symham.algebra.functions import DEFINITIONS
from symham.algebra.normal import factored, tidy

_LARGEST_SHIFT = 40  # Of the argument of a gamma function, or the order of a Bessel function.
_WITH_RECURRENCE = (sp.gamma, sp.polygamma, sp.besseli, sp.besselj, sp.besselk, sp.beta, sp.binomial)
_SPELLINGS: dict[type, Callable[..., sp.Basic]] = {
    **{function: rule for function, rule in DEFINITIONS.items() if function not in (sp.Heaviside, sp.sinc)},
    sp.acos: lambda x: sp.pi / 2 - sp.asin(x),
    sp.acosh: lambda x: sp.log(x + sp.sqrt(x**2 - 1)),
    sp.asinh: lambda x: sp.log(x + sp.sqrt(x**2 + 1)),
    sp.atanh: lambda x: (sp.log(1 + x) - sp.log(1 - x)) / 2,
    sp.erfc: lambda x: 1 - sp.erf(x),
    sp.loggamma: lambda x: sp.log(sp.gamma(x)),
    sp.sinc: lambda x: sp.sin(x) / x,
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
    arguments = list(map(respelled, expr.args))
    if isinstance(expr, sp.log):
        return sp.Add(*(power * _log_of_size(base) for base, power in _powers(arguments[0])))
    if expr.is_Pow and not expr.exp.is_Integer:
        return _root(*arguments)
    if not isinstance(expr, sp.Function):
        return expr.func(*arguments)
    expr = expr.func(*map(tidy, arguments))
    if isinstance(expr, (sp.sin, sp.cos)) and _is_worth_expanding(expr.args[0]):
        return sp.expand_trig(expr)
    if isinstance(expr, (sp.sin, sp.cos)) and (12 * (turn := expr.args[0].coeff(sp.pi))).is_Integer:
        angle = expr.args[0] - turn * sp.pi
        return expr.func(angle) * sp.cos(turn * sp.pi) + expr.func(angle + sp.pi / 2) * sp.sin(turn * sp.pi)
    is_small = all(abs(number) <= _LARGEST_SHIFT for number in expr.atoms(sp.Rational))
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
    return angle.has(sp.asin, sp.atan, sp.atan2) and sum(multiples) <= 8 and len(multiples) <= 4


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
