"""The terms from which a formula is chosen, each with its vector field."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import sympy as sp

from symham.algebra.calculus import gradients
from symham.algebra.expressions import as_sequence, declared, whole_number
from symham.algebra.matrices import from_rows, product, transposed
from symham.algebra.numeric import assuming
from symham.declare.chart import Chart
from symham.dynamics.evaluation import values_of
from symham.dynamics.field import Field
from symham.errors import InputError, LimitError
from symham.formulas.features import Feature, monomials, origin_of
from symham.learning.energies import without_energies
from symham.learning.fitted import Fitted
from symham.learning.frames import Frames
from symham.runtime.functionals import Array

Terms = Sequence[sp.Expr] | Callable[..., Sequence[sp.Expr]]

MAX_TERMS = 1000
MAX_DEGREE = 12
_DEFAULT_DEGREE, _DEFAULT_TERMS = 8, 340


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


def default_libraries(model: Fitted, states: Array, degree: int | None) -> Iterator[Iterator[Term]]:
    """Monomials in each part's plain features, summed over its sites, and then in other forms of those.

    The other forms are the distance from a round number, for a feature that stays far from zero, and the
    logarithm, where the kernel sees one.
    """
    chart, frames = model.system.chart, Frames(without_energies(model), states)
    seen = [_features(frames, index) for index in range(len(model.layout.parts))]
    if model.training and model.training.request.structure:
        seen = [[_unwarped(f, chart) for f in part] for part in seen]
    plain = [_in_order(list(map(_without_logarithm, part)), chart) for part in seen]
    logarithms = [[f for f in part if isinstance(f.expressions[0], sp.log)] for part in seen]
    forms = [plain]
    if any(origin_of(f.values) for part in plain for f in part):
        forms.append([[f.shifted(origin_of(f.values)) for f in part] for part in plain])
    if any(logarithms):
        forms.append([_in_logarithms(*pair) for pair in zip(plain, logarithms, strict=True)])
    singular = [
        term for part, own in zip(plain, logarithms, strict=True) for term in _singular(part, own, chart)
    ]

    def count(degree: int) -> int:
        return sum(math.comb(len(part) + degree, degree) - 1 for part in plain)

    if degree is None:
        most = min(frames.states.size // 3, _DEFAULT_TERMS)
        degree = max(k for k in range(2, _DEFAULT_DEGREE + 1) if k == 2 or count(k) <= most)
    _require_few(count(degree := whole_number(degree, 1, MAX_DEGREE, "degree")))
    for form in forms:
        products = (pair for part in form for pair in monomials(part, degree))
        yield (
            Term(f.expressions, k, f.slopes.sum(axis=2))
            for k, f in chain(products, singular)
            if k <= max(degree, 2)
        )


def _features(frames: Frames, part: int) -> list[Feature]:
    sites, (n, d) = frames.parts[part].sites, frames.states.shape
    values, fields = (
        frames.points(part).reshape(n, len(sites), -1),
        frames.dense(part).reshape(n, d, len(sites), -1),
    )
    columns = list(zip(*sites, strict=True))
    return [Feature(columns[i], values[..., i], fields[..., i]) for i in frames.parts[part].energy_features]


def _bare(argument: sp.Expr) -> tuple[float, float, sp.Expr]:
    """The a, b and f of a + b f."""
    offset, rest = argument.as_independent(*argument.free_symbols, as_Add=True)
    factor, bare = rest.as_independent(*rest.free_symbols, as_Add=False)
    return float(offset), float(factor), bare


def _unwarped(feature: Feature, chart: Chart) -> Feature:
    """f in place of exp(a + b f), whose numbers the default kernel chose for its own ease."""
    (expression,) = feature.expressions
    is_power = len(expression.free_symbols) == 1 and isinstance(expression, sp.Pow | sp.Mul)
    if (
        expression in chart.embedding
        or not (isinstance(expression, sp.exp) or is_power)
        or feature.values.min() <= 0
    ):
        return feature
    offset, rest = sp.expand_log(sp.log(expression), force=True).as_independent(
        *expression.free_symbols, as_Add=True
    )
    factor, bare = rest.primitive()
    if bare.could_extract_minus_sign():
        factor, bare = -factor, -bare
    values = (np.log(feature.values) - float(offset)) / float(factor)
    return feature.mapped(lambda _: bare, values, 1 / (float(factor) * feature.values))


def _without_logarithm(feature: Feature) -> Feature:
    """f in place of log(a + b f)."""
    if not all(isinstance(f, sp.log) for f in feature.expressions):
        return feature
    (offset, factor, _), inner = _bare(feature.expressions[0].args[0]), np.exp(feature.values)
    return feature.mapped(lambda f: _bare(f.args[0])[2], (inner - offset) / factor, inner / factor)


def _in_order(features: list[Feature], chart: Chart) -> list[Feature]:
    """Each once, and as the chart has them, so that ties do not depend on how a kernel was put together."""
    places = {feature: k for k, feature in enumerate(chart.embedding)}
    distinct = {f.expressions: f for f in features}.values()
    return sorted(distinct, key=lambda f: places.get(f.expressions[0], len(places)))


def _in_logarithms(plain: list[Feature], logarithms: list[Feature]) -> list[Feature]:
    own = {_without_logarithm(f).expressions: f for f in logarithms}
    return [own.get(f.expressions, f) for f in plain]


def _singular(plain: list[Feature], logarithms: list[Feature], chart: Chart) -> Iterator[tuple[int, Feature]]:
    """log f, f log f and the inverse powers of each positive feature, such as a population or a distance."""
    signs, logged = assuming(chart.coordinates, chart), {f.expressions[0].args[0] for f in logarithms}
    yield from ((1, f) for f in logarithms)
    for feature in plain:
        is_declared = all(f in logged or f.xreplace(signs).is_nonnegative for f in feature.expressions)
        if (least := feature.values.min()) > 0 and (is_declared or feature.values.max() > 2 * least):
            yield from ((1, feature.logarithm()), (3, feature * feature.logarithm()))
            inverses = monomials([feature.reciprocal()], MAX_DEGREE)
            yield from ((2 if power <= 2 else 4, inverse) for power, inverse in inverses)


def given_terms(model: Field, terms: Terms) -> list[tuple[sp.Expr, ...]]:
    """The summands of a user's expressions, or of those that a function gives at each site."""
    if callable(terms) and not isinstance(terms, sp.Basic):
        if len(parts := without_energies(model).layout.parts) != 1:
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
    return [tuple(declared(term, model.symbols, "a term") for term in row) for row in table]


def with_fields(model: Field, states: Array, summands: list[tuple[sp.Expr, ...]]) -> Iterator[Term]:
    differentials = from_rows(gradients((sp.Add(*row) for row in summands), model.system.coordinates))
    entries = product(differentials, transposed(model.system.entries))
    fields = np.zeros((len(summands), len(states), model.system.dimension))
    for (k, i), values in zip(entries, values_of(list(entries.values()), model, states).T, strict=True):
        fields[k, :, i] = values
    return (Term(row, 0, field) for row, field in zip(summands, fields, strict=True))


def _require_few(count: int) -> None:
    if count > MAX_TERMS:
        raise LimitError(
            f"There are {count:,} terms to choose from, and the limit is {MAX_TERMS:,}. "
            "Give fewer `terms`, or a lower `degree`."
        )
