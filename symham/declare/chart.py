"""Coordinates, where they are valid, and the features that kernels see."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from symham.algebra.expressions import (
    as_sequence,
    declared,
    declared_condition,
    declared_symbols,
    resolved,
    shown,
)
from symham.algebra.inverse import tidy_product
from symham.algebra.matrices import Entries, jacobian, transposed
from symham.algebra.numeric import assumed_bounds, exact, sample_points
from symham.algebra.proof import cancels
from symham.declare.value import Value
from symham.errors import DeclarationError

Interval = tuple[sp.Expr, sp.Expr]


class Chart(Value):
    """Coordinates on a state space.

    Args:
        coordinates: SymPy symbols, in the order of the columns of the data.
        embedding: The features that kernels see, as expressions in the coordinates. By default they are the
            coordinates, with a periodic one placed on a circle whose circumference is its period.
        periodic: The period of each angle, such as ``{phi: 2 * sp.pi}``.
        bounds: An open interval for some coordinates, such as ``{theta: (0, sp.pi)}``. ``None`` leaves an end
            free. A symbol declared positive is bounded below by zero.
        domain: Further inequalities that every state meets.
    """

    coordinates: tuple[sp.Symbol, ...]
    embedding: tuple[sp.Expr, ...]
    domain: tuple[sp.Basic, ...]
    _periodic: dict[sp.Symbol, sp.Expr]
    _bounds: dict[sp.Symbol, Interval]

    def __init__(
        self,
        coordinates: Sequence[sp.Symbol],
        embedding: Sequence[sp.Expr] | None = None,
        periodic: Mapping[sp.Symbol, Any] | None = None,
        bounds: Mapping[sp.Symbol, tuple[Any, Any]] | None = None,
        domain: Iterable[sp.Basic] = (),
    ) -> None:
        symbols = declared_symbols(coordinates, "the coordinates")
        if not symbols:
            raise DeclarationError("A chart needs at least one coordinate.")
        periods = {s: _period(s, p) for s, p in _by_coordinate(periodic, symbols, "periodic").items()}
        self._set(
            coordinates=symbols,
            embedding=_embedding(embedding, symbols, periods),
            domain=_domain(domain, symbols),
            _periodic=periods,
            _bounds=_bounds(_by_coordinate(bounds, symbols, "bounds"), symbols),
        )
        if embedding is not None:
            self.require_periodic(self.embedding, "the embedding")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The coordinates' names."""
        return tuple(symbol.name for symbol in self.coordinates)

    @property
    def dimension(self) -> int:
        return len(self.coordinates)

    @property
    def periodic(self) -> dict[sp.Symbol, sp.Expr]:
        """The period of each periodic coordinate."""
        return dict(self._periodic)

    @property
    def bounds(self) -> dict[sp.Symbol, Interval]:
        """The interval of each bounded coordinate. A free end is infinite."""
        return dict(self._bounds)

    @property
    def conditions(self) -> tuple[sp.Basic, ...]:
        """Every inequality that a state must meet.

        Bounds are left unevaluated, because SymPy would take ``x > 0`` for granted if ``x`` is positive.
        """
        return (*(c for s, ends in self._bounds.items() for c in _inequalities(s, *ends)), *self.domain)

    @property
    def declares_embedding(self) -> bool:
        """Whether the embedding differs from the default one."""
        return self.embedding != _embedding(None, self.coordinates, self._periodic)

    def induced_metric(self) -> Entries:
        """The non-zero entries of the metric that the embedding induces."""
        slopes = jacobian(self.embedding, self.coordinates)
        return tidy_product(transposed(slopes), slopes)

    def is_periodic(self, expr: sp.Expr) -> bool:
        """False if ``expr`` is shown to change when an angle goes once round."""
        if not self._periodic:
            return True
        value, rounded = exact(expr), expr.has(sp.Float)
        turns = (value.xreplace({s: s + self._periodic[s]}) for s in expr.free_symbols if s in self._periodic)
        return not any(
            cancels([turned, -value], self, "the change", rounded=rounded).refuted for turned in turns
        )

    def require_periodic(self, exprs: Iterable[sp.Expr], what: str) -> None:
        """Refuse expressions that change when an angle goes once round."""
        for expr in exprs:
            if not self.is_periodic(expr):
                periods = {s: period for s, period in self._periodic.items() if expr.has(s)}
                raise DeclarationError(
                    f"The periods are {periods}, but {what} holds {shown(expr)}, which lacks them."
                )

    def require_states(self) -> None:
        """Refuse a domain in which no state is found, since nothing could be refuted there."""
        if self.domain and not any(sample_points((), self, 1)):
            raise DeclarationError(
                f"No state was found in the domain {shown(self.domain)}. "
                "Correct its inequalities, or give `bounds` that lie close around it."
            )

    def _key(self) -> tuple[Any, ...]:
        return (
            self.coordinates,
            self.embedding,
            (*self._periodic.items(),),
            (*self._bounds.items(),),
            self.domain,
        )

    def __repr__(self) -> str:
        options = {
            "embedding": self.embedding if self.declares_embedding else (),
            "periodic": self._periodic,
            "bounds": self._bounds,
            "domain": self.domain,
        }
        given = (f", {name}={shown(value)}" for name, value in options.items() if value)
        return f"Chart({shown(self.coordinates)}{''.join(given)})"

    def _repr_latex_(self) -> str:
        return rf"${sp.latex(self.coordinates)} \mapsto {sp.latex(self.embedding)}$"


ChartLike = Chart | Sequence[sp.Symbol]


def as_chart(chart: ChartLike) -> Chart:
    """A chart as it is, or the plain chart of a sequence of symbols."""
    return chart if isinstance(chart, Chart) else Chart(chart)


def product_chart(charts: Sequence[Chart]) -> Chart:
    """Charts side by side."""
    return Chart(
        [symbol for chart in charts for symbol in chart.coordinates],
        [f for chart in charts for f in chart.embedding]
        if any(c.declares_embedding for c in charts)
        else None,
        {symbol: period for chart in charts for symbol, period in chart.periodic.items()},
        {symbol: interval for chart in charts for symbol, interval in chart.bounds.items()},
        [condition for chart in charts for condition in chart.domain],
    )


def _by_coordinate(values: Any, symbols: tuple[sp.Symbol, ...], what: str) -> dict[sp.Symbol, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        raise DeclarationError(f"`{what}` must be a dict keyed by coordinates, but got {shown(values)}.")
    given = {resolved(key, symbols, f"`{what}`"): value for key, value in values.items()}
    return {symbol: given[symbol] for symbol in symbols if symbol in given}


def _period(symbol: sp.Symbol, value: Any) -> sp.Expr:
    period = declared(value, (), f"the period of {symbol}")
    if not period.is_positive:
        raise DeclarationError(f"The period of {symbol} must be positive, but got {period}.")
    if period.is_Float and (turns := exact(sp.Float(float(period / sp.pi)))).q <= 360:
        return turns * sp.pi
    return exact(period)


def _embedding(
    values: Any, symbols: tuple[sp.Symbol, ...], periods: Mapping[sp.Symbol, sp.Expr]
) -> tuple[sp.Expr, ...]:
    if values is None:
        return tuple(
            feature for s in symbols for feature in (_circle(s, periods[s]) if s in periods else [s])
        )
    features = tuple(
        declared(value, symbols, "the embedding") for value in as_sequence(values, "the embedding")
    )
    if not features:
        raise DeclarationError(
            "The embedding needs at least one feature. Leave it out to use the coordinates."
        )
    return features


def _circle(angle: sp.Symbol, period: sp.Expr) -> list[sp.Expr]:
    radius = period / (2 * sp.pi)
    return [radius * sp.cos(angle / radius), radius * sp.sin(angle / radius)]


def _domain(values: Any, symbols: tuple[sp.Symbol, ...]) -> tuple[sp.Basic, ...]:
    given = (
        [values]
        if isinstance(values, (bool, sp.logic.boolalg.Boolean))
        else as_sequence(values, "the domain")
    )
    conditions = [declared_condition(value, symbols, "the domain") for value in given]
    if sp.false in conditions:
        raise DeclarationError("The domain is empty: one of its inequalities is never true.")
    return tuple(condition for condition in conditions if condition is not sp.true)


def _bounds(given: Mapping[sp.Symbol, Any], symbols: tuple[sp.Symbol, ...]) -> dict[sp.Symbol, Interval]:
    intervals = {s: _interval(s, given[s]) if s in given else assumed_bounds(s) for s in symbols}
    return {s: interval for s, interval in intervals.items() if interval != (-sp.oo, sp.oo)}


def _interval(symbol: sp.Symbol, value: Any) -> Interval:
    what = f"the bounds of {symbol}"
    ends = (value.start, value.end) if isinstance(value, sp.Interval) else as_sequence(value, what)
    if len(ends) != 2:
        raise DeclarationError(f"Expected (lower, upper) for {what}, but got {shown(value)}.")
    lower, upper = (
        free if end is None or end in (free, float(free)) else declared(end, (), what)
        for end, free in zip(ends, (-sp.oo, sp.oo), strict=True)
    )
    least, greatest = assumed_bounds(symbol)
    lower, upper = sp.Max(lower, least), sp.Min(upper, greatest)
    if lower >= upper:
        raise DeclarationError(f"No value of {symbol} lies within its bounds {shown(value)}.")
    return lower, upper


def _inequalities(symbol: sp.Symbol, lower: sp.Expr, upper: sp.Expr) -> list[sp.Basic]:
    closed_at_zero = symbol.is_zero is None and (symbol.is_nonnegative or symbol.is_nonpositive)
    return [
        (weak if closed_at_zero and end == 0 else strict)(symbol, end, evaluate=False)
        for end, strict, weak in ((lower, sp.Gt, sp.Ge), (upper, sp.Lt, sp.Le))
        if end.is_finite
    ]
