"""A declared density, checked and put in the form that the searches need."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import sympy as sp

from symham.algebra.expressions import shown, size
from symham.algebra.jumps import jumps_cancel
from symham.algebra.logarithms import Witness, is_negative_at, log_of, split_logs
from symham.algebra.measure import Measure, landmarks
from symham.algebra.numeric import Evaluator, Undefined, exact, sample_points
from symham.algebra.proof import combined
from symham.codegen.integrals import evaluate
from symham.declare.chart import Chart, product_chart
from symham.errors import DeclarationError, LimitError

LARGEST_DENSITY = 5000
MOST_OUTCOMES = 256
MOST_EXPANDED = 8  # Outcomes of a Range for which a formula's sum is written out.
MASS_TOLERANCE = 1e-7
_CHECKED_POINTS, _SIGN_POINTS = 3, 8


@dataclass(frozen=True)
class Distribution:
    """A normalised density, in symbols that carry all that the chart says about their signs.

    Attributes:
        chart: The declared one, in the symbols that stand for its coordinates.
        observation: What stands for the declared variable, in terms of the measure's.
        measure: The log density and the range of the variable.
        outcomes: The values of the variable, if they are few enough to write out a sum over them.
        witnesses: Points at which the density was seen to be positive and normalised.
    """

    chart: Chart
    observation: sp.Expr
    density: sp.Expr
    phase: sp.Expr
    measure: Measure
    outcomes: tuple[sp.Expr, ...] | None
    witnesses: tuple[Witness, ...]

    @property
    def parameters(self) -> tuple[sp.Symbol, ...]:
        return self.chart.coordinates


def distribution(
    density: sp.Expr, phase: sp.Expr, variable: sp.Symbol, support: Any, chart: Chart
) -> Distribution:
    """Check that `density` is one, on this support and for parameters in this chart."""
    if (nodes := size(density) + size(phase)) > LARGEST_DENSITY:
        raise LimitError(
            f"The density and phase have {nodes:,} operations; the limit is {LARGEST_DENSITY:,}."
        )
    lower, upper, stride, outcomes = _described(support, density.has(sp.Eq))
    x = sp.Symbol("x", positive=True) if lower.is_nonnegative and not stride else sp.Symbol("x", real=True)
    parameters = tuple(signed_symbol(f"p{i}", symbol, chart) for i, symbol in enumerate(chart.coordinates))
    names = dict(zip(chart.coordinates, parameters, strict=True))
    position = x
    if stride and outcomes is None:  # Count the outcomes from zero.
        position, lower, upper = lower + stride * x, sp.S.Zero, (upper - lower) / stride
    density, phase = (exact(expr).xreplace({variable: position, **names}) for expr in (density, phase))

    trials = outcomes or _trial_values(lower, upper, bool(stride))
    # Floats, because SymPy factors large integers to take a rational power of a rational.
    points = ({names[s]: value.evalf(30) for s, value in p.items()} for p in sample_points((), chart, 40))
    admitted = (
        point | {x: value}
        for point in points
        if (value := _positive_at(density, point, x, trials)) is not None
    )
    witnesses = tuple(islice(admitted, _SIGN_POINTS))
    if not witnesses:
        raise DeclarationError(
            f"The density must be real and not negative on {support}, but it is not at any parameter value "
            "that was tried. Check it, and give the chart the bounds of the parameters."
        )
    magnitudes = _with_magnitudes(density, [*witnesses, *({**witnesses[0], x: value} for value in trials)])
    log_density = split_logs(log_of(magnitudes, witnesses[0]), witnesses[0])
    measure = Measure(x, log_density, lower, upper, bool(stride))
    bounds = {names[symbol]: ends for symbol, ends in chart.bounds.items()}
    renamed = Chart(parameters, bounds=bounds, domain=[c.xreplace(names) for c in chart.domain])
    result = Distribution(
        renamed, position, density, phase, measure, outcomes, _unlike(witnesses, parameters)
    )
    _require_unit_mass(result, chart, support)
    return result


def require_no_moving_jump(density: sp.Expr, variable: sp.Symbol, support: sp.Set, chart: Chart) -> None:
    """Refuse a density whose jump moves with the parameters. No score shows the information that it holds."""
    if isinstance(support, sp.Interval):
        both = product_chart([chart, Chart([variable], bounds={variable: support})])
        for position, symbol in enumerate(chart.coordinates):
            terms = [(sp.S.One, exact(density), position)]
            if (verdict := combined(jumps_cancel(terms, both, "the density", density.has(sp.Float)))).refuted:
                raise DeclarationError(
                    f"The Fisher information about {symbol} is infinite: {verdict.subject} moves with it."
                )


def _unlike(witnesses: tuple[Witness, ...], parameters: tuple[sp.Symbol, ...]) -> tuple[Witness, ...]:
    """The first, and those that differ from it in the most signs: a formula may hold for one sign alone."""
    first, *others = witnesses
    others.sort(key=lambda other: -sum(bool(other[p] * first[p] < 0) for p in parameters))
    return (first, *others)[:_CHECKED_POINTS]


def _with_magnitudes(density: sp.Expr, points: Sequence[Witness]) -> sp.Expr:
    """Take the magnitude of a factor whose sign changes, to keep its logarithm real."""
    factors = []
    for base, power in (factor.as_base_exp() for factor in sp.Mul.make_args(density)):
        is_signed = not (base.is_nonnegative or power.is_even)
        flips = is_signed and len({is_negative_at(base, point) for point in points}) > 1
        factors.append((abs(base) if flips else base) ** power)
    return sp.Mul(*factors)


def signed_symbol(name: str, coordinate: sp.Symbol, chart: Chart) -> sp.Symbol:
    """A real symbol, which is positive if the chart's bounds keep `coordinate` so."""
    lower, _ = chart.bounds.get(coordinate, (-sp.oo, sp.oo))
    return sp.Symbol(name, positive=True) if lower.is_nonnegative else sp.Symbol(name, real=True)


def _described(support: Any, tabulated: bool) -> tuple[sp.Expr, sp.Expr, int, tuple[sp.Expr, ...] | None]:
    """The ends of a support, the gap between its points (0 for an interval), and the points if few."""
    if isinstance(support, sp.Set) and support.free_symbols:
        raise DeclarationError(
            f"The support {support} moves with {', '.join(sorted(map(str, support.free_symbols)))}, "
            "and such a family has no Fisher metric. Fix the ends of the support."
        )
    if support in (sp.S.Naturals0, sp.S.Naturals):
        support = sp.Range(support.inf, sp.oo)
    if isinstance(support, sp.Interval):
        return exact(support.start), exact(support.end), 0, None
    listed = MOST_OUTCOMES if tabulated else MOST_EXPANDED
    if isinstance(support, sp.Range) and support.size > listed and support.inf.is_finite:
        return support.inf, support.sup, abs(int(support.step)), None
    if isinstance(support, (sp.Range, sp.FiniteSet)) and support.is_finite_set and len(support):
        if len(support) > MOST_OUTCOMES:
            raise LimitError(
                f"A FiniteSet may list {MOST_OUTCOMES} outcomes, not {len(support)}. Use a Range."
            )
        if all(value.is_real for value in support):
            outcomes = tuple(sorted(map(exact, support)))
            return outcomes[0], outcomes[-1], 1, outcomes
    raise DeclarationError(
        "Expected a SymPy Interval, a Range with a least element, a FiniteSet of numbers or S.Naturals0 "
        f"for the support, but got {shown(support)}."
    )


def _trial_values(lower: sp.Expr, upper: sp.Expr, discrete: bool) -> tuple[sp.Expr, ...]:
    if discrete:
        return tuple(map(sp.Integer, (2, 0, 1, 3, 5, 9, 30)))
    fractions = [sp.Rational(k, 97) for k in (41, 2, 13, 29, 53, 71, 83, 95)]
    if lower.is_finite and upper.is_finite:
        return tuple(lower + (upper - lower) * f for f in fractions)
    if lower.is_finite or upper.is_finite:
        return tuple(lower + f / (1 - f) if lower.is_finite else upper - f / (1 - f) for f in fractions)
    return tuple((f - sp.S.Half) / (2 * f * (1 - f)) for f in fractions)


def _positive_at(
    density: sp.Expr, point: Witness, x: sp.Symbol, trials: tuple[sp.Expr, ...]
) -> sp.Expr | None:
    """A value of x at which the density is positive, or None if it is negative at any."""

    def values_at(places: Iterable[sp.Expr]) -> dict[sp.Expr, Any]:
        values = {}
        for place in places:
            with suppress(Undefined):  # Far out in a tail, or outside the parameters' range.
                values[place] = Evaluator({**point, x: place}, 20)(density)
        return values

    values = values_at(trials)
    if not values:
        return next(
            (
                place
                for place, value in values_at(m.xreplace(point) for m in landmarks(density, x)).items()
                if value > 0
            ),
            None,
        )
    if min(values.values()) < 0:
        return None
    return next((trial.evalf(30) for trial, value in values.items() if value > 0), None)


def _require_unit_mass(candidate: Distribution, chart: Chart, support: sp.Set) -> None:
    for witness in candidate.witnesses:
        if candidate.outcomes is None:
            (mass,) = evaluate(candidate.measure, (sp.S.One,), witness)
        else:
            points = ({**witness, candidate.measure.variable: value} for value in candidate.outcomes)
            mass = math.fsum(candidate.density.xreplace(point).evalf() for point in points)
        if not abs(mass - 1) <= MASS_TOLERANCE:
            pairs = zip(chart.coordinates, candidate.parameters, strict=True)
            where = ", ".join(f"{symbol} = {float(witness[parameter]):.4g}" for symbol, parameter in pairs)
            found = f"it is {mass:.10g}" if math.isfinite(mass) else "it is not finite"
            raise DeclarationError(
                f"A density must integrate to 1 over its support, but over {support} at {where} {found}. "
                "Normalise it, or correct the support or the chart's bounds."
            )
