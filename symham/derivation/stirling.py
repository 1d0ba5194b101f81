"""Ratios of gamma functions far out in a sum, where their logarithms are huge and nearly cancel."""

import sympy as sp

from symham.algebra.measure import affine_parts

_FAR, _ORDERS = 1000, (1, 2, 3)


def with_exact_tail(log_weight: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """The same, but by Stirling's series for large ``x`` if that leaves a power law."""
    fixed, varying = log_weight.as_independent(x, as_Add=True)
    far, series, shifts = sp.Dummy(positive=True), {}, []
    for node in varying.atoms(sp.loggamma, sp.log):
        if affine_parts(node.args[0], x) == [node.args[0]]:
            slope, shift = node.args[0].diff(x), node.args[0].subs(x, 0)
            series[node] = (_log if node.func is sp.log else _log_gamma)(slope * far, shift)
            shifts.append(abs(shift / slope))
    if not any(node.func is sp.loggamma for node in series):
        return log_weight
    tail = sp.expand(varying.xreplace(series | {x: far}), multinomial=False, power_exp=False, factor=True)
    terms = sp.Add.make_args(tail.xreplace({sp.log(far): sp.Dummy()}))
    if tail.has(sp.I) or any(term.as_coeff_exponent(far)[1] > 0 for term in terms):
        return log_weight
    return fixed + sp.Piecewise((tail.xreplace({far: x}), x > _FAR * (1 + sp.Add(*shifts))), (varying, True))


def _log(large: sp.Expr, shift: sp.Expr) -> sp.Expr:
    return sp.log(large) - sum((-shift / large) ** n / n for n in (*_ORDERS, 4))


def _log_gamma(large: sp.Expr, shift: sp.Expr) -> sp.Expr:
    rest = sum(sp.bernoulli(n + 1, shift) / (n * (n + 1) * (-large) ** n) for n in _ORDERS)
    return (large + shift - sp.S.Half) * sp.log(large) - large + sp.log(2 * sp.pi) / 2 - rest
