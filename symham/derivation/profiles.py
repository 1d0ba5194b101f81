"""Functions of a squared distance that are written with its root, and their limits at zero distance.

A Matérn kernel is smooth, but the chain rule through sqrt(s) gives 0/0 where two points meet. Differentiated
as one function of s, it does not.
"""

import itertools
from collections.abc import Iterator

import sympy as sp

from symham.algebra.calculus import derivative
from symham.algebra.expressions import shown
from symham.errors import DeclarationError

SERIES_ORDER = 11

_R = sp.Symbol("r", positive=True)


def is_singular(expr: sp.Expr, s: sp.Symbol) -> bool:
    """Whether an expression holds a root, a quotient or a logarithm that fails at s = 0."""
    roots = (node.base for node in expr.atoms(sp.Pow) if not (node.exp.is_Integer and node.exp > 0))
    logarithms = (node.args[0] for node in expr.atoms(sp.log))
    return any(base.has(s) and base.xreplace({s: sp.S.Zero}) == 0 for base in [*roots, *logarithms])


def derivatives(profile: sp.Expr, s: sp.Symbol) -> Iterator[sp.Expr]:
    """The profile and then each of its derivatives in s, all safe to evaluate at and near zero."""
    direct = _derivatives(profile.xreplace({s: _R**2}).rewrite(sp.Max, sp.Min, sp.Piecewise))
    first = [next(direct), next(direct)]
    series = None if all(map(_is_finite_at_zero, first)) else _series(first[0])
    near = _derivatives(series) if series is not None else itertools.repeat(None)
    for far, close in zip(itertools.chain(first, direct), near, strict=False):
        # A pole of a higher derivative always meets enough factors of u - v to vanish with them.
        branches = [] if _is_finite_at_zero(far if close is None else close) else [(0, s <= 0)]
        if close is not None:
            branches.append((close, _is_accurate(series)))
        yield sp.Piecewise(*branches, (far, True)).xreplace({_R: sp.sqrt(s)})


def _derivatives(expr: sp.Expr) -> Iterator[sp.Expr]:
    while True:
        yield expr
        expr = _tidy(sp.piecewise_fold(derivative(expr, _R) / (2 * _R)))


def _tidy(expr: sp.Expr) -> sp.Expr:
    if isinstance(expr, sp.Piecewise):
        return sp.Piecewise(*((_tidy(branch), condition) for branch, condition in expr.args))
    return sp.factor_terms(sp.expand(expr, power_exp=False, log=False))


def _is_finite_at_zero(expr: sp.Expr) -> bool:
    return not expr.subs(_R, 0).has(sp.nan, sp.zoo, sp.oo, -sp.oo)


def _series(profile: sp.Expr) -> sp.Expr:
    try:
        series = sp.expand(profile.series(_R, 0, SERIES_ORDER, dir="+").removeO())
    except (NotImplementedError, ValueError, sp.PoleError):
        series = sp.nan
    if not _is_finite_at_zero(series):
        raise DeclarationError(f"Cannot find the limit at zero distance r of {shown(profile)} in the kernel.")
    return series


def _is_accurate(series: sp.Expr) -> sp.Basic:
    """Where the last term of a series is rounding error beside its first two."""
    terms = sp.collect(series, _R, evaluate=False)
    powers = sorted(terms, key=lambda power: power.as_coeff_exponent(_R)[1])
    sizes = [abs(terms[power]) * power for power in powers]
    return sizes[-1] <= sp.Float(1e-17) * sp.Add(*sizes[:2])
