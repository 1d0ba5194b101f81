"""The few integrals and series to which the others are reduced.

Each is ``Z(eta) = integral of exp(eta . T(u))``. A power of ``exp(T_k)`` in the integrand shifts ``eta_k``,
and a power of ``T_k`` differentiates by it, so one formula gives all the moments.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import sympy as sp

from symham.algebra.logarithms import log_gamma
from symham.algebra.measure import Measure
from symham.algebra.normal import tidy
from symham.geometry.statistics.terms import Terms


@dataclass(frozen=True)
class Master:
    """The statistics T, and log Z as a function of their coefficients. `base` is the weight's fixed part."""

    statistics: tuple[sp.Expr, ...]
    log_total: Callable[..., sp.Expr]
    base: tuple[tuple[sp.Expr, int], ...] = ()


def _masters(measure: Measure, terms: Terms) -> Iterator[Master]:
    u, log, limits = measure.variable, sp.log, (measure.lower, measure.upper)
    if measure.discrete:
        if measure.upper == sp.oo:
            yield Master((u,), lambda a: a * measure.lower - log(1 - sp.exp(a)))
        elif measure.lower == 0:
            trials, base = measure.upper, ((log_gamma(u + 1), -1), (log_gamma(measure.upper - u + 1), -1))
            yield Master((u,), lambda a: trials * log(1 + sp.exp(a)) - log_gamma(trials + 1), base)
        if limits == (0, sp.oo):
            yield Master((u,), sp.exp, ((log_gamma(u + 1), -1),))
            for top in (term for term in terms if isinstance(term, sp.loggamma)):
                yield _binomial_series(u, top)
    elif limits == (-sp.oo, sp.oo):
        yield Master((u, u**2), lambda a, b: (log(sp.pi) - log(-b)) / 2 - a**2 / (4 * b))
    elif limits == (0, 1):
        yield Master(
            (log(u), log(1 - u)), lambda a, b: log_gamma(a + 1) + log_gamma(b + 1) - log_gamma(a + b + 2)
        )
    elif limits == (0, sp.oo):
        if u in terms:
            yield Master((log(u), u), lambda a, b: log_gamma(a + 1) - (a + 1) * log(-b))
        yield Master(
            (log(u), log(1 + u)), lambda a, b: log_gamma(a + 1) + log_gamma(-a - b - 1) - log_gamma(-b)
        )
        if terms.get(log(u)) in (-sp.S.Half, -3 * sp.S.Half):
            yield _reciprocal(u, terms[log(u)])
    elif measure.upper - measure.lower == 2 * sp.pi:
        yield Master(
            (sp.cos(u), sp.sin(u)), lambda a, b: log(2 * sp.pi * sp.besseli(0, sp.sqrt(a**2 + b**2)))
        )


def _binomial_series(u: sp.Symbol, top: sp.Expr) -> Master:
    order = top.args[0] - u
    return Master(
        (u,), lambda a: log_gamma(order) - order * sp.log(1 - sp.exp(a)), ((top, 1), (log_gamma(u + 1), -1))
    )


def _reciprocal(u: sp.Symbol, power: sp.Expr) -> Master:
    def log_total(a: sp.Expr, b: sp.Expr) -> sp.Expr:
        return (sp.log(sp.pi) - sp.log(-a if power == -sp.S.Half else -b)) / 2 - 2 * sp.sqrt(a * b)

    return Master((u, 1 / u), log_total, ((sp.log(u), power),))


def master_for(measure: Measure, terms: Terms) -> Master | None:
    """The master integral whose statistics span `terms`, the varying parts of the log weight."""
    for master in _masters(measure, terms):
        fixed = dict(master.base)
        others = {term: weight for term, weight in terms.items() if term not in master.statistics}
        if others == fixed:
            return master
    return None


def master_moment(master: Master, terms: Terms, monomial: sp.Expr) -> tuple[sp.Expr, set[sp.Expr]] | None:
    """The mean of a product of powers of the T_k and the exp(T_k), or None if `monomial` is not one.

    With it come its margins: the integral converges where they are all positive.
    """
    etas = {statistic: sp.Dummy() for statistic in master.statistics}
    values = {eta: terms.get(statistic, sp.S.Zero) for statistic, eta in etas.items()}
    shifted, orders = dict(values), []
    for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(monomial) if factor != 1):
        if base is sp.E:
            power, statistic = power.as_independent(
                *set().union(*(t.free_symbols for t in etas)), as_Add=False
            )
        else:
            statistic = sp.log(base)
        if base is not sp.E and statistic not in etas and base in etas and power.is_Integer and power > 0:
            orders += [etas[base]] * int(power)
        elif statistic in etas:
            shifted[etas[statistic]] += power
        else:
            return None
    log_total, moment = master.log_total(*etas.values()), sp.S.One
    for eta in orders:
        moment = moment.diff(eta) + moment * log_total.diff(eta)
    ratio = exp_of(log_total.xreplace(shifted)) / exp_of(log_total.xreplace(values))
    arguments = (node.args[0] for node in log_total.atoms(sp.log, sp.loggamma))
    margins = {tidy(a.xreplace(shifted)) for a in arguments if a.xreplace(shifted) != a.xreplace(values)}
    return sp.expand_func(with_plain_arguments(moment.xreplace(shifted) * ratio)), margins


def with_plain_arguments(expr: sp.Expr) -> sp.Expr:
    """Bring the arguments of the gamma functions to a standard form, so that equal ones look alike."""
    return expr.replace(sp.loggamma, log_gamma).replace(sp.polygamma, _lowered_polygamma)


def _lowered_polygamma(order: sp.Expr, argument: sp.Expr) -> sp.Expr:
    argument = sp.expand(argument)
    whole = 0 if argument.is_Integer else min(max(int(argument.as_coeff_Add()[0]), 0), 12)
    steps = sp.Add(*((argument - k) ** -(order + 1) for k in range(1, whole + 1)))
    return sp.polygamma(order, argument - whole) + (-1) ** order * sp.factorial(order) * steps


def exp_of(total: sp.Expr) -> sp.Expr:
    """The exponential of a sum of logarithms, as a product in which common factors cancel."""
    factors = []
    for term in sp.Add.make_args(sp.expand_mul(total)):
        power, part = term.as_independent(sp.log, sp.loggamma, as_Add=False)
        if isinstance(part, (sp.log, sp.loggamma)):
            base = part.args[0] if isinstance(part, sp.log) else sp.gamma(sp.expand(part.args[0]))
            factors.append(base**power)
        else:
            factors.append(sp.exp(term))
    return sp.Mul(*factors)
