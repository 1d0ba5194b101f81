"""A model's data fitted again, with a free coefficient for each of a few terms in place of the kernel."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from itertools import count

import numpy as np
import sympy as sp

from symham.dynamics.field import Field
from symham.dynamics.unknown_forces import force_kernels
from symham.errors import InputError
from symham.formulas.casimirs import casimir_terms
from symham.formulas.regression import chosen_terms
from symham.formulas.terms import Terms, given_terms
from symham.learning.energies import without_energies
from symham.learning.evidence import Noise, Samples
from symham.learning.fitted import Fitted
from symham.learning.fitting import learned
from symham.learning.problem import Problem
from symham.runtime.threads import serial_blas
from symham.trajectories.fitting import learned_from_runs


def with_coefficients(
    terms: Mapping[sp.Expr, float], taken: Iterable[sp.Symbol]
) -> tuple[sp.Expr, dict[sp.Symbol, float]]:
    """The sum of the terms with the factors c1, c2 and so on, and the value of each of those."""
    names = {symbol.name for symbol in taken}
    factors = (sp.Symbol(f"c{k}", real=True) for k in count(1) if f"c{k}" not in names)
    pairs = dict(zip(factors, terms, strict=False))
    return sp.Add(*(c * term for c, term in pairs.items())), {c: float(terms[t]) for c, t in pairs.items()}


@serial_blas()
def refitted(model: Fitted, terms: Terms | None = None) -> Fitted:
    """The known part, the forces and the estimated constants are fitted as before."""
    evidence = model.evidence_for("data to fit again")
    if terms is None:
        guesses = chosen_terms(model)[1]
    else:
        guesses = {sp.Add(*summands): 0.0 for summands in given_terms(model, terms)}
    guesses |= casimir_terms(model, list(guesses))
    learned_part, coefficients = with_coefficients(guesses, model.symbols)
    blank = replace(
        Field(**{field.name: getattr(model, field.name) for field in fields(Field)}),
        known=model.known - model.casimir_correction + learned_part,
        kernel=force_kernels(model.kernel),
        expansions=(),
        constants={**without_energies(model).constants, **coefficients},
        casimir_correction=sp.S.Zero,
    )
    if blank.known == 0 and not blank.forces:
        raise InputError("There is nothing to fit: no term was given, or none explains any of the data.")
    problem = Problem(blank, (*model.report.parameter_errors, *coefficients), None, "auto")
    if isinstance(evidence, Samples):
        fitted, aside = learned(problem, replace(evidence, noise=Noise(), steadiness=None))
        return _with_all_outliers(model, fitted, aside)
    if not (model.training and model.training.runs):
        raise InputError("This model's file is from before trajectories were kept in it. Fit them again.")
    runs = [(run.times, run.values, {**run.signals, **run.formulas}) for run in model.training.runs]
    estimate = {symbol: blank.parameters[symbol] for symbol in problem.estimated}
    return learned_from_runs(
        model.system,
        runs,
        blank.kernel or False,
        None,
        model.forces,
        "auto",
        blank.known,
        estimate,
        model.report.measured,
    )


def _with_all_outliers(model: Fitted, fitted: Fitted, aside: Samples) -> Fitted:
    """The model's own and any further ones, by their rows among those that the user gave."""
    evidence = model.evidence_for("outliers")
    assert model.training is not None and isinstance(evidence, Samples)
    rows, outliers = model.training.rows or evidence.groups, np.asarray(model.report.outliers)
    kept = np.setdiff1d(np.arange(rows), outliers)
    if len(kept) == evidence.groups:  # Otherwise copies were merged, and rows can no longer be told.
        z, inputs = model.split(evidence.states)
        outliers = np.union1d(outliers, kept[aside.rows_in(fitted, z, evidence.velocities, inputs)])
    return fitted.numbered(outliers, rows)
