"""Hamiltonians modulo Casimirs. No vector field can tell h from h plus a function of them."""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, TypeVar

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import declared, require_instance, whole_number
from symham.algebra.proof import vanishes
from symham.declare.system import System
from symham.dynamics.evaluation import values_of
from symham.dynamics.field import Field
from symham.dynamics.inputs import Inputs, known_to
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.learning.fitted import Fitted
from symham.runtime.functionals import Array
from symham.runtime.states import as_numbers

Aligned = TypeVar("Aligned", bound=Fitted)

MAX_DEGREE = 8
_DEFAULT_DEGREES = (1, 2, 3)
_MOST_TERMS = 500
# A longer polynomial must cut the error on held-out energies by this factor.
_REQUIRED_GAIN = 2


def aligned(
    model: Aligned, z: ArrayLike, energies: ArrayLike, degree: int | None = None, inputs: Inputs = None
) -> Aligned:
    """The model plus the function of the Casimirs that best matches known energies. Its field is unchanged.

    Args:
        model: A fitted model.
        z: (n, d) states.
        energies: The (n,) true energies there.
        degree: The degree of the polynomial in the Casimirs. By default it is 1, or 2 or 3 if that halves
            the leave-one-out error, and Casimirs that are positive products are tried as logarithms too.
        inputs: The values at those states of the inputs that h holds.
    """
    require_instance(model, Fitted, "a fitted model")
    states, _ = as_states(z, model.system.chart, "z")
    gaps = _energies(energies, len(states), "energies") - model.hamiltonian(states, inputs)
    correction = _best_correction(model, model.points(states, inputs, tuple), gaps, degree).expression
    return replace(
        model.with_known(model.known + correction), casimir_correction=model.casimir_correction + correction
    )


def hamiltonian_error(
    model: Field, reference: Any, z: ArrayLike, degree: int | None = None, inputs: Inputs = None
) -> float:
    """How far a model's h is from another Hamiltonian, modulo Casimirs.

    It is the root mean square of their difference, less the best function of the Casimirs, over the standard
    deviation of the reference.

    Args:
        model: A model, or what `exact` returns.
        reference: Another one, an expression, or the (n,) energies at the states.
        z: (n, d) states, several times as many as the polynomial in the Casimirs has terms.
        degree: As for `aligned`.
        inputs: Likewise.
    """
    require_instance(model, Field, "a model, or what `exact` returns")
    states, _ = as_states(z, model.system.chart, "z")
    own, points = model.hamiltonian(states, inputs), model.points(states, inputs, tuple)
    if isinstance(reference, sp.Expr):
        reference = values_of([declared(reference, model.symbols, "the reference")], model, points)[:, 0]
    elif isinstance(reference, Field):
        reference = reference.hamiltonian(states, known_to(reference.inputs, inputs))
    energies = _energies(reference, len(states), "reference")
    fit = _best_correction(model, points, energies - own, degree)
    if not energies.std() or not math.isfinite(fit.held_out):
        raise InputError(f"These {len(states)} states are too few, or too alike in energy, to compare on.")
    return float(np.sqrt(np.mean(fit.residuals**2)) / energies.std())


@dataclass(frozen=True)
class _Correction:
    expression: sp.Expr
    residuals: Array
    held_out: float


def _energies(values: Any, count: int, what: str) -> Array:
    energies = np.atleast_1d(as_numbers(values, what))
    if energies.shape != (count,) or not count:
        raise InputError(
            f"{what} must have one number for each state, shape ({count},), not {energies.shape}."
        )
    if not np.isfinite(energies).all():
        raise InputError(f"{what} must be finite, but row {np.isfinite(energies).argmin()} is not.")
    return energies


def _best_correction(model: Field, states: Array, gaps: Array, degree: int | None) -> _Correction:
    first, *others = _DEFAULT_DEGREES if degree is None else (whole_number(degree, 0, MAX_DEGREE, "degree"),)
    casimirs = _invisible_casimirs(model.system)
    values = values_of(casimirs, model, states)
    varies = values.std(axis=0) > 1e-9 * np.abs(values).max(axis=0)
    casimirs, values = [c for c, kept in zip(casimirs, varies, strict=True) if kept], values[:, varies]

    if (terms := math.comb(len(casimirs) + first, first)) > min(len(states), most := _MOST_TERMS * 10):
        cause = f"the limit is {most:,}" if terms > most else f"there are only {len(states)} energies"
        raise InputError(
            f"A polynomial of degree {first} in {len(casimirs)} Casimirs has {terms} terms, but {cause}. "
            + ("Give a lower `degree`." if terms > most else "Give more, or a lower `degree`.")
        )
    affordable = [k for k in others if math.comb(len(casimirs) + k, k) <= min(len(states) / 2, _MOST_TERMS)]
    best = _polynomial(casimirs, values, gaps, first)
    choices = [(casimirs, values)]
    # Energies of populations are linear in the logarithms of their Casimirs, which are positive products.
    products = np.array([bool(c.is_Mul and c.is_positive) for c in casimirs], bool)
    if degree is None and products.any():
        logarithms = [sp.log(c) if product else c for c, product in zip(casimirs, products, strict=True)]
        choices.append((logarithms, np.log(values, out=values.copy(), where=products)))
    for variables, numbers in choices:
        for fit in (_polynomial(variables, numbers, gaps, k) for k in (first, *affordable)):
            if _REQUIRED_GAIN * fit.held_out < best.held_out:
                best = fit
    return best


def _invisible_casimirs(system: System) -> list[sp.Expr]:
    """Those that can be added to h without changing its field."""
    casimirs = system.casimirs().finished().continuous
    if system.conservative:
        return list(casimirs)
    return [c for c in casimirs if all(vanishes(x, system.chart) for x in system.hamiltonian_vector_field(c))]


def _polynomial(variables: list[sp.Expr], values: Array, gaps: Array, degree: int) -> _Correction:
    centres, spreads = values.mean(axis=0), values.std(axis=0)
    powers = [
        list(c) for k in range(degree + 1) for c in combinations_with_replacement(range(len(variables)), k)
    ]
    design = np.column_stack([((values - centres) / spreads)[:, chosen].prod(axis=1) for chosen in powers])
    inverse = np.linalg.pinv(design, rcond=1e-10)
    coefficients = inverse @ gaps
    residuals, slack = gaps - design @ coefficients, 1 - np.einsum("ij,ji->i", design, inverse)
    held_out = float(np.sqrt(np.mean((residuals / slack) ** 2))) if slack.min() > 1e-9 else math.inf
    terms = (
        float(c / spreads[chosen].prod()) * sp.Mul(*(variables[i] - float(centres[i]) for i in chosen))
        for c, chosen in zip(coefficients, powers, strict=True)
    )
    return _Correction(sp.Add(*terms), residuals, held_out)
