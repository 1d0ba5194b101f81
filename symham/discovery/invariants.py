"""Conserved quantities: the null space of the derivative along the field, in short and independent terms."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np
import sympy as sp
from scipy.linalg import qr

from symham.discovery.field import FreeField, null_space
from symham.discovery.library import Functions, span
from symham.discovery.numbers import readable, simplest
from symham.discovery.rows import EXACT, Velocities
from symham.formulas.subsets import SubsetSearch, triangle_of
from symham.formulas.terms import MAX_TERMS
from symham.runtime.functionals import Array, Indices

_DEFAULT_DEGREE, _DEFAULT_TERMS = 4, 350
_GAP, _WIDE_GAP = 2, 16  # Between the squared ratios of what is conserved and of what is not.
_SLACK = 2.5  # The rise in such a ratio that fewer terms, or round ones, are worth.
_NEAR_MISS = 30  # Times what chance gives.
_WIDEST = 5  # Near an equilibrium, truncated series are conserved within any noise. Far out they are not.
_THIN = (0.01, 0.05)  # The distance of samples from a level set, in their spreads: without noise and with.
_SAMPLES, _DRAWS, _REWEIGHTINGS = 400, 8, 3
_PRECISE, _VAGUE = 0.01, 0.1  # Relative errors of the field.


@dataclass
class Invariants:
    """What the search has found.

    Attributes:
        varying: The invariants that differ between samples.
        levels: Equations that hold at every sample. They may belong to invariants, or to an attractor.
        is_clear: Whether the noise lets these be told from what is not conserved.
    """

    varying: list[sp.Expr] = field(default_factory=list)
    levels: list[sp.Eq] = field(default_factory=list)
    is_clear: bool = True


@dataclass(frozen=True, eq=False)
class _Rates:
    """The (n, T) rates of some terms, (n, draws, T) errors, and the (T, k) conserved combinations."""

    values: Array
    errors: Array
    conserved: Array
    is_clear: bool = True
    has_near_miss: bool = False

    def errors_of(self, vectors: Array, free: Indices) -> Array:
        """(T, draws, ...): how the ``free`` coefficients of (T, ...) combinations change with the noise."""
        errors = self.errors @ vectors
        changes = np.zeros((len(vectors), *errors.shape[1:]))
        changes[free] = np.tensordot(np.linalg.pinv(self.values[:, free]), errors, 1)
        return changes

    def seen_by(self, vector: Array) -> "_Rates":
        """With each state weighted by one combination's own error there."""
        errors = np.linalg.norm(self.errors @ vector, axis=1)
        weights = 1 / (errors + 0.3 * np.quantile(errors, 0.2))[:, None]
        return replace(self, values=self.values * weights, errors=self.errors * weights[:, None])

    def confirmed(
        self, vector: Array, pivot: int, others: Indices, bar: float
    ) -> "tuple[_Rates, Array] | None":
        """A truncated series can hide its rate near the data behind its large errors far out. Not so here."""
        for _ in range(_REWEIGHTINGS):
            rates, vector = self.seen_by(vector), np.eye(len(vector))[pivot]
            vector[others] = np.linalg.lstsq(rates.values[:, others], -rates.values[:, pivot])[0]
        is_conserved = np.sum((rates.values @ vector) ** 2) < bar * np.sum((rates.errors @ vector) ** 2)
        return (rates, vector) if is_conserved else None


def invariants_of(free: FreeField, highest: int | None, is_polynomial: bool) -> Invariants:
    """Degree by degree, until there is no room for more."""
    library, found, gradients = free.library, Invariants(), _Gradients()
    states, needed = library.states[:: len(library.states) // (4 * _SAMPLES) + 1], free.degree + 1
    room = library.chart.dimension - bool(free.coefficients[0].any())
    # The less is known of the field, the sooner some polynomial passes for conserved.
    usual = (
        max(_DEFAULT_DEGREE, needed) if free.uncertainty(states) < _PRECISE or not is_polynomial else needed
    )
    is_wary = (
        is_polynomial
        and not free.is_exact
        and free.uncertainty(library.probes(200, 1)) > _VAGUE * free.flaws**0.5
    )
    for degree in range(1, (highest or usual) + 1):
        if library.count(degree) > (MAX_TERMS if highest or degree <= needed else _DEFAULT_TERMS):
            break
        rates = (_along_the_field if is_polynomial else _along_the_data)(free, degree)
        if rates is None or not rates.is_clear:
            found.is_clear = degree > needed or not is_polynomial
            break
        terms = library.scalars(degree, states)
        for vector in _echelon(_level(free, terms, rates.conserved))[0].T:
            if gradients.is_new(terms.slopes @ vector, _THIN[1]):
                gradients.append((terms.slopes @ vector, _THIN[1]))
                found.levels.append(_equation(terms, vector))
        for vector, pivot, others, errors in _basis(rates):
            doubt = float(np.linalg.norm(terms.slopes @ errors) / np.linalg.norm(terms.slopes @ vector))
            is_doubtful = degree > free.degree and not free.is_exact and (is_wary or found.levels)
            if len(gradients) >= room or is_doubtful or not gradients.is_new(terms.slopes @ vector, doubt):
                continue
            if confirmed := rates.confirmed(vector, pivot, others, free.chance):
                gradients.append((terms.slopes @ vector, doubt))
                found.varying.append(_shortened(terms, *confirmed, pivot, others, doubt < 1e3 * EXACT))
        if len(gradients) >= room:
            break
        # Locally every flow has invariants, whose series near them by degrees. A true one comes at once.
        is_wary = is_wary or rates.has_near_miss
    return found


def conserved_count(free: FreeField, degree: int) -> int:
    """The dimension of the space of invariants up to a degree."""
    rates = _along_the_field(free, degree)
    return rates.conserved.shape[1] if rates else 0


def _along_the_field(free: FreeField, degree: int) -> _Rates | None:
    library, count = free.library, free.library.count(degree)
    known = library.states[:: len(library.states) // max(_SAMPLES, 3 * count) + 1]
    states = np.vstack([known, library.probes(2 * count + 50, _WIDEST)])
    rates = free.at(states)[0].swapaxes(0, 1) @ library.scalars(degree, states).slopes
    rates /= np.sqrt(np.mean(rates[:, 1:] ** 2, axis=(1, 2), keepdims=True))
    values, errors = rates[:, 0], rates[:, 1:] / np.sqrt(rates.shape[1] - 1)
    # Where the field is known only on a surface, only the samples there can refute anything.
    if np.count_nonzero(np.mean(values**2, axis=1) > _GAP * free.chance) < 1.2 * count and values.any():
        return None
    ratios, vectors = null_space(values, _covariance(errors))
    k = int(np.count_nonzero(ratios < free.chance))
    is_clear = k in (0, len(ratios)) or ratios[k] > _GAP * ratios[k - 1]
    return _Rates(
        values, errors, vectors[:, :k], is_clear, bool((ratios[k:] < _NEAR_MISS * free.chance).any())
    )


def _along_the_data(free: FreeField, degree: int) -> _Rates | None:
    """If no polynomial is the field, the noise is unknown. It shows as rates that neighbours do not share."""
    rows, library = free.rows, free.library
    if not isinstance(rows, Velocities) or 4 * library.count(degree) > len(rows.states):
        return None
    slopes, draws = (
        library.scalars(degree, rows.states).slopes,
        (len(rows.rates), _DRAWS, rows.rates.shape[1]),
    )
    speeds = np.quantile(np.abs(rows.rates), 0.7, axis=0) / _DRAWS**0.5
    values, errors = (
        (rows.rates[:, None] @ slopes)[:, 0],
        speeds * np.random.default_rng(0).normal(size=draws) @ slopes,
    )
    ratios, vectors = null_space(values, _covariance(errors))
    ratios = np.maximum(ratios, EXACT**2)
    is_noise = (
        r < 1e4 * EXACT**2 or not library.is_shared(values @ v[:, None])
        for r, v in zip(ratios, vectors.T, strict=True)
    )
    white = len(list(takewhile(bool, is_noise)))
    counts = (k for k in range(1, min(white + 1, len(ratios))) if ratios[k] > _WIDE_GAP * ratios[k - 1])
    k = max(counts, default=0)
    return _Rates(values, errors * ratios[max(k - 1, 0)] ** 0.5, vectors[:, :k])


def _level(free: FreeField, terms: Functions, combinations: Array) -> Array:
    """Those of the combinations that have one value at all samples."""
    if not combinations.size:
        return combinations
    values, slopes = terms.values @ combinations, terms.slopes @ combinations
    ratios, vectors = null_space(values - values.mean(axis=0), _covariance(free.library.spread @ slopes))
    return combinations @ vectors[:, ratios < np.clip(3 * free.noise, *_THIN) ** 2]


def _covariance(errors: Array) -> Array:
    """That of T columns, from (rows, draws, T) errors that are divided by the root of their number."""
    return (rows := errors.reshape(-1, errors.shape[-1])).T @ rows


def _echelon(combinations: Array) -> tuple[Array, Indices]:
    """The basis of their span in which each has a term that the others lack, and those terms."""
    if not combinations.size:
        return combinations, np.empty(0, np.intp)
    basis = span(combinations)
    pivots = np.sort(qr(basis.T, pivoting=True, mode="r")[1][: basis.shape[1]])
    return basis @ np.linalg.inv(basis[pivots]), pivots


def _basis(rates: _Rates) -> Iterator[tuple[Array, int, Indices, Array]]:
    """The conserved combinations, the shortest first: each with its own term, the free ones, and errors."""
    vectors, pivots = _echelon(rates.conserved)
    others = np.setdiff1d(range(len(vectors)), pivots)
    errors = rates.errors_of(vectors, others).transpose(2, 0, 1)
    basis = [(v, int(k), others, e) for v, k, e in zip(vectors.T, pivots, errors, strict=True)]
    yield from sorted(basis, key=lambda x: np.count_nonzero(np.abs(x[0]) > 4 * np.linalg.norm(x[3], axis=1)))


class _Gradients(list[tuple[Array, float]]):
    """Those of independent functions, (n, d) each, with their relative errors."""

    def is_new(self, gradient: Array, doubt: float) -> bool:
        """Whether one is no combination of these, at most states."""
        triangles = triangle_of(np.stack([*(g for g, _ in self), gradient], axis=2))
        sines = np.abs(triangles[:, -1, -1]) / (np.linalg.norm(gradient, axis=1) + 1e-300)
        bar = min(4 * max([doubt, *(x for _, x in self)]), 0.2) + 1e-6
        return len(self) < gradient.shape[1] and bool(np.median(sines) > bar)


def _shortened(
    terms: Functions, rates: _Rates, vector: Array, pivot: int, others: Indices, is_exact: bool
) -> sp.Expr:
    """With the fewest terms that keep it conserved within the noise, and with round coefficients."""
    search = SubsetSearch(rates.values[:, others], -rates.values[:, pivot])
    search.explore(list(range(len(others))), len(others))

    def ratio(combination: Array) -> float:
        return float(np.sum((rates.values @ combination) ** 2) / np.sum((rates.errors @ combination) ** 2))

    allowed, unit = ratio(vector) + _SLACK, np.eye(len(vector))[pivot]
    shorter = (
        unit + np.bincount(others[list(x.columns)], x.coefficients, len(unit))
        for _, x in sorted(search.best.items())
    )
    vector = next((x for x in shorter if ratio(x) < allowed), vector)
    chosen = np.setdiff1d(np.flatnonzero(vector), pivot)
    first = min([pivot, *chosen])
    changes = rates.errors_of(vector, chosen)
    errors = np.linalg.norm(changes - np.outer(vector, changes[first] / vector[first]), axis=1)
    units, kept = terms.sizes[first] / terms.sizes / vector[first], [pivot, *chosen]
    # Errors may be correlated, and then each coefficient needs more digits than its own error suggests.
    for share in 0.1 ** np.arange(12):
        factors = [simplest(vector[k] * units[k], share * abs(errors[k] * units[k])) for k in kept]
        if ratio(np.bincount(kept, np.array(factors, float), len(units)) / units) < allowed + _SLACK:
            break
    return sp.Add(*(readable(x, is_exact) * terms.expressions[k] for k, x in zip(kept, factors, strict=True)))


def _equation(terms: Functions, vector: Array) -> sp.Eq:
    """To the few digits that a message needs."""
    vector = np.where(np.abs(vector) > _THIN[0], vector, 0)
    first = np.flatnonzero(vector)[0]
    vector *= terms.sizes[first] / vector[first]
    level = float(np.mean(terms.values @ vector))
    level *= abs(level) > 1e-9 * terms.sizes[first]
    *factors, value = (readable(simplest(x, 1e-4 * abs(x)), False) for x in (*(vector / terms.sizes), level))
    return sp.Eq(sp.Add(*map(sp.Mul, factors, terms.expressions)), value, evaluate=False)
