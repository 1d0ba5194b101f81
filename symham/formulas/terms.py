"""The terms from which a formula is chosen, each with its vector field."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import sympy as sp

from symham.algebra.expressions import as_sequence, declared, gradients, whole_number
from symham.algebra.matrices import from_rows, product, transposed
from symham.declare.kernel_parts import Part
from symham.dynamics.evaluation import values_of
from symham.dynamics.field import Field
from symham.errors import InputError, LimitError
from symham.learning.frames import Frames
from symham.runtime.functionals import Array

Terms = Sequence[sp.Expr] | Callable[..., Sequence[sp.Expr]]

MAX_TERMS = 1000
MAX_DEGREE = 12
_DEFAULT_DEGREE, _DEFAULT_TERMS = 8, 340
_DISTANT = 3  # Times the range of a feature.


@dataclass(frozen=True, eq=False)
class Term:
    """A candidate.

    Attributes:
        summands: What it is at each site. Their sum is the term.
        degree: Its degree in the features, or 0 for a user's term.
        field: Its (n, d) vector field at the states.
    """

    summands: tuple[sp.Expr, ...]
    degree: int
    field: Array


def monomial_terms(
    model: Field, states: Array, degree: int | None, affordable: int, centred: bool = False
) -> Iterator[Term]:
    """The monomials in each part's features, summed over its sites. By default at most ``affordable``.

    If ``centred``, a feature that stays far from zero is measured from a round number among its values.
    """
    parts, frames = model.layout.parts, Frames(model, states)
    if degree is None:
        most = min(affordable, _DEFAULT_TERMS)
        degree = max(k for k in range(2, _DEFAULT_DEGREE + 1) if k == 2 or _count(parts, k) <= most)
    _require_few(_count(parts, degree := whole_number(degree, 1, MAX_DEGREE, "degree")))
    for index, part in enumerate(parts):
        points, frame = frames.points(index), frames.dense(index)
        origin = _origin(points) if centred else np.zeros(part.formula.width)
        offsets, features = points - origin, [_from_origin(site, origin) for site in part.sites]
        for k in range(1, degree + 1):
            for chosen in combinations_with_replacement(range(part.formula.width), k):
                slopes = _slopes(offsets, chosen).reshape(len(states), -1, 1)
                summands = tuple(sp.Mul(*(site[i] for i in chosen)) for site in features)
                yield Term(summands, k, (frame @ slopes)[:, :, 0])
        yield from _singular_terms(part, points, frame)


def has_distant_features(model: Field, states: Array) -> bool:
    """Whether some feature stays so far from zero that its powers are hard to tell apart."""
    frames = Frames(model, states)
    return any(_origin(frames.points(index)).any() for index in range(len(model.layout.parts)))


def _origin(points: Array) -> Array:
    """For each of m features, zero, or its mean to the first digit of its range if that is far from zero."""
    return np.array(
        [
            round(mean, -round(math.log10(width))) if 0 < _DISTANT * width < abs(mean) else 0.0
            for mean, width in zip(points.mean(axis=0).tolist(), np.ptp(points, axis=0).tolist(), strict=True)
        ]
    )


def _from_origin(site: Sequence[sp.Expr], origin: Array) -> list[sp.Expr]:
    return [feature - number(start) for feature, start in zip(site, origin, strict=True)]


def number(value: float) -> sp.Expr:
    """A float as a formula shows it: a small whole number has no decimal point."""
    return sp.Integer(int(value)) if float(value).is_integer() and abs(value) < 1e15 else sp.Float(value)


def _singular_terms(part: Part, points: Array, frame: Array) -> Iterator[Term]:
    """The logarithm and the reciprocal of each positive feature, such as a population or a distance."""
    for i, features in enumerate(zip(*part.sites, strict=True)):
        if points[:, i].min() > 0 and all(
            f.is_positive or (f.is_Pow and f.exp == sp.S.Half) for f in features
        ):
            own, values = frame[:, :, i :: part.formula.width], points[:, i].reshape(len(frame), -1, 1)
            yield Term(tuple(map(sp.log, features)), 2, (own @ (1 / values))[:, :, 0])
            yield Term(tuple(1 / feature for feature in features), 2, (own @ (-1 / values**2))[:, :, 0])


def given_terms(model: Field, states: Array, terms: Terms) -> Iterator[Term]:
    """A user's expressions in the coordinates, or those that a function gives at each site."""
    if callable(terms) and not isinstance(terms, sp.Basic):
        if len(parts := model.layout.parts) != 1:
            raise InputError(
                f"Terms for each site need a kernel of one part, but this model has {len(parts)}."
            )
        try:
            at_sites = [terms(*site) for site in parts[0].sites]
        except TypeError as error:
            raise InputError(f"`terms` must take the features {parts[0].sites[0]}: {error}") from error
        table = list(zip(*(as_sequence(found, "the terms") for found in at_sites), strict=True))
    else:
        table = [(term,) for term in as_sequence(terms, "the terms")]
    _require_few(len(table))
    summands = [tuple(declared(term, model.symbols, "a term") for term in row) for row in table]
    differentials = from_rows(gradients((sp.Add(*row) for row in summands), model.system.coordinates))
    entries = product(differentials, transposed(model.system.entries))
    fields = np.zeros((len(summands), *states.shape))
    for (k, i), values in zip(entries, values_of(list(entries.values()), model, states).T, strict=True):
        fields[k, :, i] = values
    return (Term(row, 0, field) for row, field in zip(summands, fields, strict=True))


def _slopes(points: Array, factors: tuple[int, ...]) -> Array:
    """The gradient of a monomial at (n, m) points."""
    slopes = np.zeros_like(points)
    for k, i in enumerate(factors):
        slopes[:, i] += points[:, [*factors[:k], *factors[k + 1 :]]].prod(axis=1)
    return slopes


def _count(parts: Sequence[Part], degree: int) -> int:
    return sum(math.comb(part.formula.width + degree, degree) - 1 for part in parts)


def _require_few(count: int) -> None:
    if count > MAX_TERMS:
        raise LimitError(
            f"There are {count:,} terms to choose from, and the limit is {MAX_TERMS:,}. "
            "Give fewer `terms`, or a lower `degree`."
        )
