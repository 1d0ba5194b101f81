"""Sparse regression of a model's data on the vector fields of candidate terms."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import require_instance, shown, whole_number
from symham.declare.kernel import positive_number
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.formulas.subsets import Subset, SubsetSearch
from symham.formulas.terms import Term, Terms, given_terms, has_distant_features, monomial_terms, number
from symham.learning.evidence import Evidence, Noise, Samples
from symham.learning.fitted import Fitted
from symham.learning.frames import drift
from symham.runtime.functionals import Array
from symham.runtime.threads import serial_blas

MAX_LENGTH = 200
# A term must cut the logarithm of what is left unexplained by this much, and what is left never counts as
# less than so many variances of the noise. Together they ask for four standard errors or more.
_PRICE, _NOISE_FLOOR = 0.25, 60
_MOST_COMPONENTS, _LARGEST_FRAMES = 24_000, 2 * 10**7
_POOR = 0.05
_TERMS_FOR_A_DIGIT = 5  # What a tenth of the error is worth, between formulas from different libraries.


class FormulaWarning(UserWarning):
    """No short formula in the terms tried comes close to the model."""


@dataclass(frozen=True)
class Formula:
    """A formula for H, and how well it fits. Errors are relative, between fields, in the fit's metric.

    Attributes:
        expression: H up to Casimirs, with the known part and with numbers for all parameters.
        coefficients: The coefficient of each chosen term. A sum over sites is named by its first site.
        standard_errors: The standard error of each coefficient, given the choice of terms.
        error: The distance from the formula to the model.
        data_error: The distance from the formula to the data.
        model_data_error: The distance from the model to the data, to compare that with.
    """

    expression: sp.Expr
    coefficients: dict[sp.Expr, float]
    standard_errors: dict[sp.Expr, float]
    error: float
    data_error: float
    model_data_error: float

    def __repr__(self) -> str:
        return (
            f"H = {shown(self.expression, 600)}\n"
            f"{len(self.coefficients)} terms, {self.error:.2g} from the model and {self.data_error:.2g} "
            f"from the data, which the model misses by {self.model_data_error:.2g}."
        )

    def _repr_latex_(self) -> str:
        return rf"$H = {sp.latex(self.expression)} \qquad \text{{(error {self.error:.2g})}}$"


def formula(model: Fitted, terms: Terms | None = None, **options: Any) -> sp.Expr:
    """The expression that `fit_formula` finds. Warns if its field is over 5% from the model's."""
    found = fit_formula(model, terms, **options)
    if found.error > _POOR and found.data_error > (1 + _POOR) * found.model_data_error:
        message = (
            f"The formula's field is {found.error:.0%} from the model's. Give `terms` that suit the system."
        )
        warnings.warn(message, FormulaWarning, stacklevel=3)
    return found.expression


@serial_blas()
def fit_formula(
    model: Fitted,
    terms: Terms | None = None,
    *,
    degree: int | None = None,
    max_terms: int = 30,
    tolerance: float = 1e-5,
    z: ArrayLike | None = None,
) -> Formula:
    """The shortest sum of terms that explains what the model's kernel learned, with its errors.

    Terms are compared by their vector fields, so Casimirs drop out. The known part and the forces stay.

    Args:
        model: A fitted model.
        terms: Expressions in the coordinates, or a function from the features of one site to such a list. By
            default, the monomials in the kernel's features, and the logarithm and the reciprocal of a
            positive one, each summed over its sites.
        degree: The highest degree of those monomials. By default up to 8, and less for many features.
        max_terms: The most terms that may be chosen.
        tolerance: The relative error of the field below which no term is worth adding.
        z: (n, d) states at which to match the model's own field. By default the model's data are matched.
    """
    require_instance(model, Fitted, "a fitted model")
    most = whole_number(max_terms, 1, MAX_LENGTH, "max_terms")
    tolerance, data = positive_number(tolerance, "the tolerance"), _Whitened(model, _evidence(model, z))
    if terms is not None:
        return _shortest(model, data, given_terms(model, data.states, terms), most, tolerance)
    libraries = (
        monomial_terms(model, data.states, degree, len(data.observed) // 3, centred)
        for centred in ((False, True) if has_distant_features(model, data.states) else (False,))
    )
    return min(
        (_shortest(model, data, library, most, tolerance) for library in libraries),
        key=lambda found: len(found.coefficients) + _TERMS_FOR_A_DIGIT * math.log10(found.error + tolerance),
    )


def _shortest(
    model: Fitted, data: "_Whitened", candidates: Iterable[Term], most: int, tolerance: float
) -> Formula:
    library = [(term.summands, term.degree, data.column(term.field)) for term in candidates]
    matrix = np.column_stack([np.empty((len(data.observed), 0)), *(column for _, _, column in library)])
    subset = _best_trade(matrix, data, [k for _, k, _ in library], most, (tolerance * data.size) ** 2)
    return _report(
        model, data, subset, [library[k][0] for k in subset.columns], matrix[:, list(subset.columns)]
    )


class _Whitened:
    """A model's data as whitened vectors.

    Attributes:
        observed: The data themselves.
        target: What the known part and the forces leave of them.
        unexplained: What the whole model leaves of them.
    """

    def __init__(self, model: Fitted, evidence: Evidence) -> None:
        self.states, self._model, self._evidence = evidence.states, model, evidence
        self.observed = self._misfit(np.zeros(self.states.shape))
        self.target = self._misfit(drift(model, self.states) @ np.append(1, model.force_coefficients))
        self.unexplained = self._misfit(model.vector_field(self.states))
        self.size = float(np.linalg.norm(self.observed)) or 1.0

    def column(self, field: Array) -> Array:
        """A field as the data see it. A small one is scaled up first, so that subtracting loses no digits."""
        column = self.observed - self._misfit(field)
        factor = self.size / (np.linalg.norm(column) + 1e-13 * self.size)
        return column if factor < 10 else (self.observed - self._misfit(factor * field)) / factor

    def _misfit(self, field: Array) -> Array:
        return self._evidence.misfit(self._model, field).ravel()


def _report(
    model: Fitted, data: _Whitened, subset: Subset, terms: list[tuple[sp.Expr, ...]], columns: Array
) -> Formula:
    noise = math.sqrt(subset.squares / max(len(columns) - len(terms), 1))
    coefficients = list(map(_rounded, subset.coefficients, noise / np.linalg.norm(columns, axis=0)))
    learned = sp.Add(*(_times(c, x) for c, term in zip(coefficients, terms, strict=True) for x in term))
    names, residual = [term[0] for term in terms], data.target - columns @ coefficients
    distances = residual - data.unexplained, residual, data.unexplained
    return Formula(
        (model.known - model.casimir_correction + learned).xreplace(
            {s: number(x) for s, x in model.parameters.items()}
        ),
        dict(zip(names, coefficients, strict=True)),
        dict(zip(names, (noise * np.sqrt(subset.variances)).tolist(), strict=True)),
        *(float(np.linalg.norm(distance)) / data.size for distance in distances),
    )


def _evidence(model: Fitted, z: ArrayLike | None) -> Evidence:
    """The data to match, or a seeded sample of them."""
    evidence = model.training.evidence if model.training else None
    if z is not None:
        states, _ = as_states(z, model.system.chart, "z")
        noise = evidence.noise if isinstance(evidence, Samples) else Noise()
        evidence = Samples(states, model.vector_field(states), noise=noise)
    if evidence is None or not evidence.groups:
        raise InputError("This model keeps no data. Give `z`, the states at which the formula should hold.")
    components = min(_MOST_COMPONENTS, _LARGEST_FRAMES // (len(model.form.features) + 1))
    return evidence.at_most(math.ceil(evidence.groups * components / evidence.states.size))


def _best_trade(matrix: Array, data: _Whitened, degrees: list[int], most: int, floor: float) -> Subset:
    """The subset with the best trade between its length and what it leaves unexplained beyond the noise."""
    search = SubsetSearch(matrix, data.target)
    order = sorted(range(len(degrees)), key=degrees.__getitem__)
    for degree in sorted(set(degrees)):
        search.explore([k for k in order if degrees[k] <= degree], most)
    subsets = [subset for length, subset in sorted(search.best.items()) if length <= most]
    noise = min(float(np.sum(data.unexplained**2)), *(subset.squares for subset in search.best.values()))
    floor += _NOISE_FLOOR * noise / len(matrix)
    return min(subsets, key=lambda s: math.log(s.squares - noise + floor) + _PRICE * len(s.columns))


def _rounded(value: float, error: float) -> float:
    """To a digit beyond the change ``error`` that the data could just notice, and to ten digits at most."""
    digits = math.floor(math.log10(abs(value) / max(error, 1e-8 * abs(value)))) + 2 if value else 1
    return float(f"{value:.{max(digits, 2)}g}")


def _times(coefficient: float, term: sp.Expr) -> sp.Expr:
    """With a factor such as 180/pi, from the radius of an angle's circle, merged into the coefficient."""
    factor, rest = term.as_independent(*term.free_symbols, as_Add=False)
    if factor.has(sp.pi):
        return number(float(f"{coefficient * float(factor):.8g}")) * rest
    return number(coefficient) * term
