"""The natural kernel: the inner product of two model functions ``sqrt(f) exp(i phase)``."""

from collections.abc import Sequence

import sympy as sp

from symham.algebra.logarithms import Witness
from symham.algebra.measure import Measure
from symham.algebra.normal import tidy
from symham.codegen.integrals import agrees, quadrature
from symham.geometry.statistics.distribution import Distribution
from symham.geometry.statistics.master_integrals import exp_of, with_plain_arguments
from symham.geometry.statistics.substitution import by_substitution

KAPPA = 2
HIGHEST_POWER = 32  # Higher ones overflow where their product does not.


def natural_kernel(family: Distribution, first: Sequence[sp.Symbol], second: Sequence[sp.Symbol]) -> sp.Expr:
    """``kappa**2`` times the integral of ``h(second) conjugate(h(first))``."""
    at_first, at_second = (dict(zip(family.parameters, point, strict=True)) for point in (first, second))
    x, log_density = family.measure.variable, family.measure.log_weight
    measure = family.measure.weighted((log_density.xreplace(at_first) + log_density.xreplace(at_second)) / 2)
    turn = family.phase.xreplace(at_second) - family.phase.xreplace(at_first)
    fixed, angle = sp.expand_mul(turn).as_independent(x, as_Add=True)
    one, other = family.witnesses[0], family.witnesses[:2][-1]
    witnesses = [
        {x: a[x]} | {at_first[p]: a[p] for p in at_first} | {at_second[p]: b[p] for p in at_second}
        for a, b in ((one, other), (other, one))
    ]
    has_gaps = family.outcomes is not None and family.outcomes != tuple(range(len(family.outcomes)))
    overlap = None if has_gaps or family.density.has(sp.Eq) else _closed_form(measure, angle, witnesses)
    if overlap is None and family.outcomes is not None:
        root = sp.sqrt(family.density.xreplace(at_first)) * sp.sqrt(family.density.xreplace(at_second))
        terms = ((root * sp.exp(sp.I * angle)).xreplace({x: value}) for value in family.outcomes)
        overlap = sp.Add(*map(sp.expand_func, terms))
    elif overlap is None:
        overlap = quadrature(measure, sp.cos(angle)) + sp.I * quadrature(measure, sp.sin(angle))
    return KAPPA**2 * sp.exp(sp.I * fixed) * overlap


def _closed_form(measure: Measure, angle: sp.Expr, witnesses: Sequence[Witness]) -> sp.Expr | None:
    pieces = by_substitution(measure.weighted(measure.log_weight + sp.I * angle), (), witnesses[0])
    if pieces is None:
        return None
    total = sp.Add(*(_exponential(piece.log_mass) for piece in pieces))
    if any(abs(node.exp) > HIGHEST_POWER for node in total.atoms(sp.Pow) if node.exp.is_Number):
        return None
    return total if agrees(total, measure, sp.cos(angle) + sp.I * sp.sin(angle), witnesses) else None


def _exponential(log_mass: sp.Expr) -> sp.Expr:
    """``exp(log_mass)``, arranged so that large terms cancel before they overflow or lose digits."""
    terms = sp.Add.make_args(with_plain_arguments(log_mass))
    roots, rest = sp.sift(terms, _is_log_of_power, binary=True)
    rational, rest = sp.sift(rest, lambda term: bool(term.is_rational_function()), binary=True)
    real, imaginary = sp.Add(*rational).as_real_imag()
    return exp_of(sp.Add(*roots)) * sp.exp(tidy(real) + sp.I * tidy(imaginary) + sp.Add(*rest))


def _is_log_of_power(term: sp.Expr) -> bool:
    return all(isinstance(part.as_coeff_Mul()[1], sp.log) for part in sp.Add.make_args(sp.expand_mul(term)))
