"""Sparse regression of a model's data on the vector fields of candidate terms."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import require_instance, shown, whole_number
from symham.declare.kernel import positive_number
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.formulas.features import number
from symham.formulas.subsets import Subset, SubsetSearch
from symham.formulas.terms import Term, Terms, default_libraries, given_terms, with_fields
from symham.learning.evidence import Evidence, Noise, Samples
from symham.learning.fitted import Fitted
from symham.learning.forces import outside_kernel
from symham.runtime.functionals import Array
from symham.runtime.threads import serial_blas

MAX_LENGTH = 200
# A term must cut the logarithm of what is left unexplained by this much, and what is left never counts as
# less than so many variances of the noise. Together they ask for four standard errors or more.
_PRICE, _NOISE_FLOOR = 0.25, 60
_PRICE_OF_DEGREE = 0.15  # Above the second. Among the many terms of a high degree, some fit by chance.
SIGNIFICANT = 16  # Variances of the noise, by which a higher degree must do better than a lower.
_ABOVE_FLAWS = 6  # In squares: how far a term must stand out from errors of the data that are not noise.
_MOST_COMPONENTS, _LARGEST_FRAMES = 24_000, 2 * 10**7
_SLIGHT, _POOR = 0.02, 0.05  # Shares of the data.
_HUGE = 2.0**200


class FormulaWarning(UserWarning):
    """No short formula in the terms tried comes close to the model."""


@dataclass(frozen=True)
class Formula:
    """A formula for H, and how well it fits. Errors are relative root mean squares.

    Attributes:
        expression: H up to Casimirs, with the known part and with numbers for all parameters.
        coefficients: The coefficient of each chosen term. A sum over sites is named by its first site.
        standard_errors: The standard error of each coefficient, given the choice of terms.
        error: The distance from its field to the model's, with each coordinate in units of its spread.
        data_error: The distance from the formula to the data, weighted as in the fit.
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
            default, the monomials in the kernel's features, with and without any logarithm, and the logarithm
            and the inverse powers of a positive one, each summed over its sites.
        degree: The highest degree of those monomials. By default up to 8, and less for many features.
        max_terms: The most terms that may be chosen.
        tolerance: The relative error of the field below which no term is worth adding.
        z: (n, d) states at which to match the model's own field. By default the model's data are matched.
    """
    return chosen_terms(model, terms, degree, max_terms, tolerance, z)[0]


@serial_blas()
def chosen_terms(
    model: Fitted,
    terms: Terms | None = None,
    degree: int | None = None,
    max_terms: int = 30,
    tolerance: float = 1e-5,
    z: ArrayLike | None = None,
) -> tuple[Formula, dict[sp.Expr, float]]:
    """The formula, and the coefficient of each of its terms, written out over all sites."""
    require_instance(model, Fitted, "a fitted model")
    most = whole_number(max_terms, 1, MAX_LENGTH, "max_terms")
    tolerance, data = positive_number(tolerance, "the tolerance"), Whitened(model, formula_data(model, z))
    libraries = (
        default_libraries(model, data.points, degree)
        if terms is None
        else [with_fields(model, data.points, given_terms(model, terms))]
    )
    candidates = [candidate for library in libraries for candidate in _candidates(data, list(library), most)]
    best = _best(candidates, data, most, (tolerance * data.size) ** 2)
    found = _report(model, data, best)
    return found, dict(
        zip((sp.Add(*t.summands) for t in best.terms), found.coefficients.values(), strict=True)
    )


class Whitened:
    """A model's data as vectors with white noise.

    Attributes:
        target: What the known part and the forces leave of them.
        unexplained: What the whole model leaves of them.
        size: Their norm.
        unresolved: That of the errors of the model which a fit to trajectories saw beside the noise.
    """

    def __init__(self, model: Fitted, evidence: Evidence) -> None:
        self.points, self._model, self._evidence = evidence.states, model, evidence
        self.states, inputs = model.split(self.points)
        self.field = model.vector_field(self.states, inputs)
        self.given = outside_kernel(model, self.points)
        self.target, self.unexplained = self._misfit(self.given), self._misfit(self.field)
        self.size = float(np.linalg.norm(self._misfit(np.zeros(self.states.shape)))) or 1.0
        errors, speeds = model.report.unresolved, np.sqrt(np.mean(self.field**2, axis=0)).clip(1e-300)
        doubt = self.field * (
            0 if errors is None or isinstance(evidence, Samples) else (errors / speeds).clip(0, _POOR)
        )
        self.unresolved = float(np.linalg.norm(self._misfit(self.field - doubt) - self.unexplained))

    def columns(self, terms: list[Term]) -> Array:
        """Their fields as the data see them. Beside a huge field, the data vanish in rounding."""
        columns = np.zeros((len(self.target), len(terms)))
        for column, term in zip(columns.T, terms, strict=True):
            if size := np.abs(term.field).max():
                column[:] = self._misfit(term.field / size * -_HUGE) / _HUGE * size
        return columns

    def _misfit(self, field: Array) -> Array:
        return self._evidence.misfit(self._model, field).ravel()


@dataclass(frozen=True)
class _Candidate:
    terms: list[Term]
    fit: Subset


def _candidates(data: Whitened, library: list[Term], most: int) -> Iterator[_Candidate]:
    """The best subset of each length among the terms up to each degree, the lowest degree first."""
    search = SubsetSearch(data.columns(library), data.target)
    order = sorted(range(len(library)), key=lambda k: library[k].degree)
    for degree in sorted({0, *(term.degree for term in library)}):
        search.explore([k for k in order if library[k].degree <= degree], most)
        yield from (_Candidate([library[k] for k in fit.columns], fit) for fit in search.best.values())


def _best(candidates: list[_Candidate], data: Whitened, most: int, negligible: float) -> _Candidate:
    """The best trade between length and what is left unexplained beyond the noise."""
    lengths = np.arange(max(len(c.terms) for c in candidates) + 1)
    squares = np.array([min(c.fit.squares for c in candidates if len(c.terms) <= k) for k in lengths])
    # A term that was chosen from many takes up more of the noise than one degree of freedom would.
    spare = (1 - 2 * lengths / len(data.target)).clip(1e-150)
    noise = min(float(data.unexplained @ data.unexplained), float(np.min((squares + 1e-300) / spare**2)))
    floor = negligible + _NOISE_FLOOR * noise / len(data.target)

    def cost(c: _Candidate) -> float:
        price = sum(_PRICE + _PRICE_OF_DEGREE * max(term.degree - 2, 0) for term in c.terms)
        return math.log(max(c.fit.squares - noise, 0) + floor) + price

    def cheapest(most: int) -> _Candidate:
        return min((c for c in candidates if len(c.terms) <= most), key=cost)

    length = len((best := cheapest(most)).terms)

    # Measured data have flaws, such as a lag or a drift, that look like many small terms. What further terms
    # would explain beyond chance shows their size.
    margin = SIGNIFICANT * squares[length] / max(len(data.target) - length, 1) + _PRICE * negligible
    flaws = min(squares[length] - (squares + margin * (lengths - length))[length:].min(), noise)
    bar = _ABOVE_FLAWS * max(flaws, data.unresolved**2)
    if flaws > margin:  # Then a slight term must also outweigh all that is left.
        bar = max(bar, min(_ABOVE_FLAWS * squares[length], (_SLIGHT * data.size) ** 2))
    while best.terms and min(best.fit.coefficients**2 / best.fit.variances) < min(bar, _POOR * data.size**2):
        best = cheapest(len(best.terms) - 1)
    allowed = best.fit.squares + margin + data.unresolved**2
    return next(c for c in candidates if len(c.terms) == len(best.terms) and c.fit.squares <= allowed)


def _report(model: Fitted, data: Whitened, best: _Candidate) -> Formula:
    columns, terms = data.columns(best.terms), best.terms
    noise = math.sqrt(best.fit.squares / max(len(columns) - len(terms), 1))
    coefficients = list(map(_rounded, best.fit.coefficients, noise / np.linalg.norm(columns, axis=0)))
    pairs = list(zip(coefficients, terms, strict=True))
    learned = sp.Add(*(_times(c, x) for c, term in pairs for x in term.summands))
    field, spreads = data.given + sum(c * term.field for c, term in pairs), data.states.std(axis=0)
    weights = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-9 * abs(data.states[0]))
    distance, speed = (float(np.linalg.norm(f * weights)) for f in (field - data.field, data.field))
    names, values = [term.summands[0] for term in terms], {s: number(x) for s, x in model.parameters.items()}
    return Formula(
        (model.known - model.casimir_correction + learned).xreplace(values),
        dict(zip(names, coefficients, strict=True)),
        dict(zip(names, (noise * np.sqrt(best.fit.variances)).tolist(), strict=True)),
        distance / (speed or 1.0),
        float(np.linalg.norm(data.target - columns @ coefficients)) / data.size,
        float(np.linalg.norm(data.unexplained)) / data.size,
    )


def formula_data(model: Fitted, z: ArrayLike | None) -> Evidence:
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
