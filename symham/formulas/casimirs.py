"""The terms that only energies show: functions of the Casimirs, which no formula for the field holds."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, islice

import numpy as np
import sympy as sp

from symham.dynamics.evaluation import values_of
from symham.formulas.regression import SIGNIFICANT, Whitened, formula_data
from symham.formulas.subsets import SubsetSearch
from symham.formulas.terms import with_fields
from symham.learning.energies import known_energies, without_energies
from symham.learning.fitted import Fitted

_DEGREES, _MOST_CANDIDATES, _MOST_TERMS = (1, 2, 3), 100, 12
_ROUNDING = 1e-8  # Of the data.


def casimir_terms(model: Fitted, terms: Sequence[sp.Expr]) -> dict[sp.Expr, float]:
    """Those that a model's energies ask for beside some terms, each with about its coefficient."""
    samples = known_energies(model.evidence_for("energies"))
    if samples is None or not (candidates := _candidates(model)):
        return {}
    data, every = Whitened(model, formula_data(model, None)), [sp.S.One, *terms, *candidates]
    of_field = data.columns(list(with_fields(model, data.points, [(term,) for term in every])))
    bare = without_energies(model)
    values = values_of([*every, bare.known - bare.casimir_correction], model, samples.states)
    values[:, -1] = samples.all_energies - values[:, -1]
    weights = samples.noise.energy_scale * np.sqrt(1 if samples.weights is None else samples.weights[:, None])
    rows = np.vstack([np.column_stack([of_field, data.target]), weights * values])
    given, left = np.hsplit(rows, [1 + len(terms)])
    sizes, given = np.linalg.norm(left, axis=0), given / np.linalg.norm(given, axis=0).clip(1e-300)
    left = left - given @ np.linalg.lstsq(given, left, _ROUNDING)[0]
    left *= np.linalg.norm(left, axis=0) > _ROUNDING * sizes  # Else the given terms hold it already.
    search = SubsetSearch(left[:, :-1], left[:, -1])
    search.explore(list(range(len(candidates))), min(_MOST_TERMS, samples.groups - 1))
    floor = (_ROUNDING * sizes[-1]) ** 2
    best = min(
        search.best.values(),
        key=lambda fit: len(rows) * np.log(fit.squares + floor) + SIGNIFICANT * len(fit.columns),
    )
    return {candidates[k]: float(c) for k, c in zip(best.columns, best.coefficients, strict=True)}


def _candidates(model: Fitted) -> list[sp.Expr]:
    """Short products of Casimirs, and the logarithms of those that are positive, as a population's are."""
    casimirs = model.system.casimirs().finished().continuous
    products = (sp.Mul(*some) for k in _DEGREES for some in combinations_with_replacement(casimirs, k))
    return [*islice(products, _MOST_CANDIDATES), *(sp.log(c) for c in casimirs if c.is_positive)]
