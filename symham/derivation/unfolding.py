"""Integrals prepared for quadrature: on the whole real line, with hints of where their mass lies."""

from dataclasses import dataclass

import sympy as sp
from sympy.codegen.cfunctions import log1p

from symham.algebra.logarithms import log_of
from symham.algebra.measure import Measure, invert, kinks, landmarks, poles
from symham.derivation.tails import with_exact_steps, without_cancellation, without_overflow


@dataclass(frozen=True)
class LineIntegrals:
    """Integrals of ``factor * exp(log_weight)`` over all real t, or sums over integers t from 0 to `last`.

    Attributes:
        kinks: Where an integrand is not smooth. A place that is not real lies outside the support.
        landmarks: Where to start looking for mass.
        bumps: The logarithm of each component of a mixture, which may have a peak of its own.
    """

    variable: sp.Symbol
    log_weight: sp.Expr
    factors: tuple[sp.Expr, ...]
    kinks: tuple[sp.Expr, ...]
    landmarks: tuple[sp.Expr, ...]
    bumps: tuple[sp.Expr, ...]
    last: sp.Expr | None


def on_the_line(measure: Measure, factors: tuple[sp.Expr, ...]) -> LineIntegrals:
    """Send each finite end of an interval to infinity, where a singularity becomes an exponential tail."""
    x, t = measure.variable, sp.Symbol("t", real=True)
    rule, log_slope, inverse = _unfolding(measure, t)

    def moved(expr: sp.Expr) -> sp.Expr:
        expr = with_exact_steps(expr, x) if measure.discrete else expr
        return without_overflow(without_cancellation(expr, x)).xreplace(rule)

    def placed(points: list[sp.Expr]) -> tuple[sp.Expr, ...]:
        images = (inverse.xreplace({x: point}) for point in points)
        return tuple(image for image in images if not image.has(sp.zoo, sp.nan, sp.I))

    parts = sp.Tuple(measure.log_weight, *factors)
    return LineIntegrals(
        t,
        moved(measure.log_weight) + log_slope,
        tuple(map(moved, factors)),
        placed(list(dict.fromkeys(kinks(parts, x) + ([] if measure.discrete else poles(parts, x))))),
        placed(landmarks(measure.log_weight, x)),
        tuple(moved(bump) + log_slope for bump in _bumps(measure.log_weight, x)),
        measure.upper - measure.lower if measure.discrete else None,
    )


def _unfolding(measure: Measure, t: sp.Symbol) -> tuple[dict[sp.Expr, sp.Expr], sp.Expr, sp.Expr]:
    """The rule that writes x in t, the logarithm of dx/dt, and t in terms of x."""
    x, lower, upper = measure.variable, measure.lower, measure.upper
    if measure.discrete:
        return {x: t + lower}, sp.S.Zero, x - lower
    if measure.is_whole_line:
        return {x: t}, sp.S.Zero, x
    if lower.is_finite and upper.is_finite:
        width = sp.log(upper - lower)
        logs = {x - lower: width - _softplus(-t), upper - x: width - _softplus(t)}
        position, log_slope = lower + sp.exp(logs[x - lower]), sum(logs.values()) - width
        inverse = sp.log((x - lower) / (upper - x))
    else:
        gap = x - lower if lower.is_finite else upper - x
        logs, position, log_slope, inverse = {gap: t}, invert(gap, x, sp.exp(t)), t, sp.log(gap)
    # The logarithms of the distances to the ends are kept exact: mass can hide below the smallest float.
    rule = {x: position} | {gap: sp.exp(value) for gap, value in logs.items()}
    return rule | {sp.log(gap): value for gap, value in logs.items()}, log_slope, inverse


def _bumps(log_weight: sp.Expr, x: sp.Symbol) -> list[sp.Expr]:
    sums = (node.args[0] for node in sp.ordered(log_weight.atoms(sp.log)) if node.args[0].is_Add)
    mixtures = (total.args for total in sums if all(term.has(x) for term in total.args))
    shapes = (term.as_independent(x, as_Add=False)[1] for terms in mixtures for term in terms)
    return list(dict.fromkeys(log_of(shape, {}) for shape in shapes))


def _softplus(t: sp.Expr) -> sp.Expr:
    """``log(1 + exp(t))``, without overflow."""
    return sp.Max(t, 0) + log1p(sp.exp(-abs(t)))
