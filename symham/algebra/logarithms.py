"""Logarithms of densities, taken apart so that nothing overflows and each statistic stands alone."""

from collections.abc import Mapping

import sympy as sp

Witness = Mapping[sp.Symbol, sp.Expr]
"""Values of all the symbols at one admissible point. Signs that assumptions leave open are read there."""

_GAMMAS = (sp.gamma, sp.factorial, sp.binomial, sp.beta, sp.RisingFactorial)


def is_negative_at(expr: sp.Expr, witness: Witness) -> bool:
    """Whether `expr` is a negative number at the witness."""
    return bool(expr.xreplace(witness).evalf().is_negative)


def log_of(expr: sp.Expr, witness: Witness) -> sp.Expr:
    """The logarithm of the magnitude of `expr`, as a sum over its factors."""
    if expr.is_Mul:
        return sp.Add(*(log_of(factor, witness) for factor in expr.args))
    if isinstance(expr, sp.exp):
        return expr.exp
    if expr.is_Pow:
        if expr.exp.is_even and not (expr.base.is_positive or isinstance(expr.base, _GAMMAS)):
            return expr.exp / 2 * sp.log(expr.base**2)  # The base may change sign.
        return expr.exp * log_of(expr.base, witness)
    if isinstance(expr, sp.gamma):
        return log_gamma(expr.args[0])
    if isinstance(expr, _GAMMAS):
        return log_of(_as_gammas(expr), witness)
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((log_of(value, witness), condition) for value, condition in expr.args))
    if expr.is_zero:
        return -sp.oo
    return sp.log(-expr if is_negative_at(expr, witness) else expr)


def log_gamma(value: sp.Expr) -> sp.Expr:
    return sp.loggamma(sp.expand_mul(value))


def _as_gammas(expr: sp.Expr) -> sp.Expr:
    if isinstance(expr, sp.RisingFactorial):
        return sp.gamma(sum(expr.args)) / sp.gamma(expr.args[0])
    return expr.rewrite(sp.gamma)


def split_logs(expr: sp.Expr, witness: Witness) -> sp.Expr:
    """`expr` with each logarithm of a product, a power or a fraction taken apart."""
    return expr.replace(sp.log, lambda argument: log_of(_factored(argument), witness))


def _factored(expr: sp.Expr) -> sp.Expr:
    """Exponentials are spared `together`, which would multiply exp(-a) away with exp(a) and overflow."""
    if not expr.is_Add:
        return expr
    return sp.factor_terms(expr if expr.has(sp.exp) else sp.together(expr))
