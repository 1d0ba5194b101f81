"""The Fisher metric, with the term that a phase adds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product

import sympy as sp

from symham.algebra.branches import finite_part
from symham.algebra.calculus import derivative
from symham.algebra.expressions import size
from symham.algebra.logarithms import Witness, is_negative_at, split_logs
from symham.algebra.measure import affine_parts, invert
from symham.algebra.normal import tidy
from symham.algebra.proof import vanishes
from symham.codegen.integrals import agrees, quadrature
from symham.geometry.statistics.convergence import guarded, within_margins
from symham.geometry.statistics.distribution import Distribution
from symham.geometry.statistics.exponential import exponential_moments
from symham.geometry.statistics.master_integrals import exp_of, with_plain_arguments
from symham.geometry.statistics.substitution import by_substitution


def fisher_metric(family: Distribution) -> sp.Matrix:
    """``E[d log f d log f] + 4 E[d phase d phase]``. An entry is infinite where its integral is."""
    turning = [2 * derivative(family.phase, theta) for theta in family.parameters]
    metric = _information(family) + _second_moments(family, turning)
    return metric.replace(sp.sign, lambda argument: abs(argument) / argument).applyfunc(_tidy_entry)


def _tidy_entry(entry: sp.Expr) -> sp.Expr:
    formula, condition = finite_part(entry)
    return sp.Piecewise((_clearer(formula), condition), (sp.oo, True))


def _clearer(entry: sp.Expr) -> sp.Expr:
    """Sums stay unless they clearly shrink: shared terms keep the metric definite beside an edge."""
    return shorter if size(shorter := tidy(entry)) < 0.8 * size(entry) else entry


def _information(family: Distribution) -> sp.Matrix:
    scores = [derivative(family.measure.log_weight, theta) for theta in family.parameters]
    if (moments := _in_exponential_family(family, scores)) is not None:
        return moments
    if family.outcomes is not None:
        return _summed(family, [derivative(family.density, theta) for theta in family.parameters], power=-1)
    standard, basis, weights = _standardised(family)
    return weights * _second_moments(standard, basis) * weights.T


def _second_moments(family: Distribution, functions: Sequence[sp.Expr]) -> sp.Matrix:
    """The matrix of the means of the products of two functions."""
    if not any(function.has(family.measure.variable) for function in functions):
        return sp.Matrix(functions) * sp.Matrix(functions).T
    if (moments := _in_exponential_family(family, functions)) is not None:
        return moments
    if family.outcomes is not None:
        return _summed(family, functions, power=1)
    products = _products(functions)
    means = _substitution_means(family, functions)
    return _symmetric(means or [_mean(family, factor) for factor in products])


def _in_exponential_family(family: Distribution, functions: Sequence[sp.Expr]) -> sp.Matrix | None:
    products = _products(functions)
    means = exponential_moments(family.measure, products) if not family.density.has(sp.Piecewise) else None
    if means is not None and family.outcomes is None:
        means = _checked(family, products, means)
    return None if means is None else _symmetric([tidy(mean) for mean in means])


def _substitution_means(family: Distribution, functions: Sequence[sp.Expr]) -> list[sp.Expr] | None:
    factors = _products(functions)
    pieces = by_substitution(family.measure, factors, family.witnesses[0])
    if pieces is None:
        return None
    shares = [sp.expand_func(exp_of(piece.log_mass)) for piece in pieces]
    if len(set(shares)) == 1:
        shares = [sp.Rational(1, len(pieces))] * len(pieces)
    columns = zip(*(piece.means for piece in pieces), strict=True)
    means = [_without_false_poles(sp.Add(*map(sp.Mul, shares, column))) for column in columns]
    if any(_divides_by_zero(mean, family) for mean in means):
        return None
    margins = list(sp.ordered({m for piece in pieces for m in piece.margins if m.free_symbols}))
    if not _checked(replace(family, witnesses=within_margins(family, margins)), factors, means):
        return None
    squares = [
        k for k, (i, j) in enumerate(combinations_with_replacement(range(len(functions)), 2)) if i == j
    ]
    for k in squares if margins else ():
        means[k] = guarded(means[k], factors[k], family, margins)
    return None if any(mean is None for mean in means) else means


def _without_false_poles(mean: sp.Expr) -> sp.Expr:
    """Take factors into the gamma functions, since ``z gamma(z)`` has no value at 0."""
    mean = tidy(mean)
    for node in (g for g in sp.ordered(mean.atoms(sp.gamma)) if not g.args[0].is_positive):
        raised = (sp.gamma(node.args[0] + n) / sp.rf(node.args[0], n) for n in (3, 2, 1, 0))
        forms = (tidy(mean.xreplace({node: form})) for form in raised)
        mean = min(forms, key=lambda form: size(form.replace(sp.gamma, lambda _: sp.pi)))
    return mean


def _divides_by_zero(mean: sp.Expr, family: Distribution) -> bool:
    """Whether a formula is 0/0 at some parameter value, as one continued past a divergent term may be."""
    denominators = (node.base for node in mean.atoms(sp.Pow) if node.exp.is_negative)
    for factor in (factor for base in denominators for factor in sp.Mul.make_args(sp.factor_terms(base))):
        for theta in factor.free_symbols:
            lower, upper = family.chart.bounds.get(theta, (-sp.oo, sp.oo))
            zero = invert(factor, theta, sp.S.Zero)
            if zero is not None and zero.is_number and zero.is_real and lower < zero < upper:
                return True
    return False


def _mean(family: Distribution, factor: sp.Expr) -> sp.Expr:
    return quadrature(family.measure, factor) if factor.has(family.measure.variable) else factor


def _checked(
    family: Distribution, factors: Sequence[sp.Expr], means: list[sp.Expr] | None
) -> list[sp.Expr] | None:
    """The closed forms, if quadrature confirms them. One combination tests them all at once."""
    if means is None:
        return None
    weights = [sp.Rational(7 + k, 11 + k**2) for k in range(len(means))]
    factor, mean = (sp.Add(*map(sp.Mul, weights, terms)) for terms in (factors, means))
    return means if agrees(mean, family.measure, factor, family.witnesses) else None


def _summed(family: Distribution, functions: Sequence[sp.Expr], power: int) -> sp.Matrix:
    """The sum over the outcomes of ``f**power`` times the product of two functions."""
    total = sp.zeros(len(functions))
    for outcome in family.outcomes or ():
        at = {family.measure.variable: outcome}
        if (probability := _without_gammas(family.density.xreplace(at))) != 0:
            column = sp.Matrix([_without_gammas(function.xreplace(at)) for function in functions])
            total += column * column.T * probability**power
    return total


def _without_gammas(expr: sp.Expr) -> sp.Expr:
    """Cancel gamma functions whose arguments differ by whole numbers."""
    return sp.expand_func(with_plain_arguments(sp.expand_func(expr)))


def _standardised(family: Distribution) -> tuple[Distribution, list[sp.Expr], sp.Matrix]:
    """Remove location and scale: the law of ``u = a x + b``, and the scores as ``weights * basis(u)``."""
    x, theta = family.measure.variable, family.parameters
    options = [(_moved(family, slope, shift), slope, shift) for slope, shift in _affine_maps(family)]
    standard, slope, shift = min(options, key=lambda option: len(option[0].measure.log_weight.free_symbols))
    log_weight = standard.measure.log_weight
    along = derivative(log_weight, x)
    stretches = [tidy(derivative(slope, parameter) / slope) for parameter in theta]
    columns = {
        along: [
            tidy(derivative(shift, p) - shift * stretch) for p, stretch in zip(theta, stretches, strict=True)
        ],
        x * along + 1: stretches,
    }
    pairs = [*columns.items(), *((derivative(log_weight, p), [int(p == q) for q in theta]) for p in theta)]
    used = [(score, column) for score, column in pairs if score != 0 and any(entry != 0 for entry in column)]
    weights = sp.Matrix(len(theta), len(used), lambda i, k: used[k][1][i])
    return standard, [score for score, _ in used], weights


def _affine_maps(family: Distribution) -> Iterator[tuple[sp.Expr, sp.Expr]]:
    """Increasing maps ``a x + b`` that the density suggests and that keep the support."""
    measure, x = family.measure, family.measure.variable
    yield sp.S.One, sp.S.Zero
    if measure.discrete or not {measure.lower, measure.upper} <= {0, sp.oo, -sp.oo}:
        return
    parts = affine_parts(family.density, x)[:6]
    shifts = dict.fromkeys(
        sp.expand_mul(-part.subs(x, 0) / part.diff(x)) for part in parts if part.diff(x) != 0
    )
    scales = [1 / tidy(part.diff(x)) for part in parts if part.diff(x).free_symbols]
    scales += [
        power for p in family.parameters for power in (p, 1 / p, sp.sqrt(p), 1 / sp.sqrt(p)) if p.is_positive
    ]
    scales = [-scale if is_negative_at(scale, family.witnesses[0]) else scale for scale in scales]
    # A scale that changes sign with the parameters would turn the line round for some of them.
    positive = [s for s in dict.fromkeys(scales) if not vanishes(abs(s) - s, family.chart).refuted]
    for centre in shifts if measure.is_whole_line else [sp.S.Zero]:
        for scale in dict.fromkeys([sp.S.One, *positive]):
            yield 1 / scale, -centre / scale


def _moved(family: Distribution, slope: sp.Expr, shift: sp.Expr) -> Distribution:
    if (slope, shift) == (1, 0):
        return family
    x = family.measure.variable
    witnesses: list[Witness] = [{**w, x: (slope * x + shift).xreplace(w)} for w in family.witnesses]
    log_weight = family.measure.log_weight.xreplace({x: sp.expand_mul((x - shift) / slope)}) - sp.log(slope)
    log_weight = _cancelled(split_logs(_cancelled(log_weight), witnesses[0]))
    return replace(family, measure=family.measure.weighted(log_weight), witnesses=tuple(witnesses))


def _cancelled(expr: sp.Expr) -> sp.Expr:
    """Multiply out products, but no denominators and no powers."""
    if not expr.args:
        return expr
    expr = expr.func(*map(_cancelled, expr.args))
    expr = sp.expand_power_base(expr, deep=False) if isinstance(expr, sp.Pow) else expr
    if expr.is_Mul and sum(factor.is_Add for factor in expr.args) <= 2:
        return sp.Add(*(sp.Mul(*terms) for terms in product(*map(sp.Add.make_args, expr.args))))
    return expr


def _products(functions: Sequence[sp.Expr]) -> list[sp.Expr]:
    return [a * b for a, b in combinations_with_replacement(functions, 2)]


def _symmetric(upper: Sequence[sp.Expr]) -> sp.Matrix:
    order = math.isqrt(2 * len(upper))
    entries = dict(zip(combinations_with_replacement(range(order), 2), upper, strict=True))
    return sp.Matrix(order, order, lambda i, j: entries[min(i, j), max(i, j)])
