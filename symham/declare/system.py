"""Systems: a chart, a bundle map that turns dh into a vector field, and a metric."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Self

import sympy as sp

from symham.algebra.calculus import gradient
from symham.algebra.display import Listing
from symham.algebra.expressions import declared, resolved, shown, whole_number
from symham.algebra.functions import uncompilable
from symham.algebra.jumps import jumps_cancel, sides_in
from symham.algebra.matrices import (
    Entries,
    as_matrix,
    declared_entries,
    exact_entries,
    has_floats,
    jacobian,
    product,
    product_terms,
    substituted,
    transposed,
)
from symham.algebra.numbers import RootPart
from symham.algebra.numeric import exact, sample_points
from symham.algebra.proof import PROVED, Verdict, cancels_at, combined
from symham.algebra.ranks import generic_rank
from symham.declare.casimirs import Casimirs, Finder
from symham.declare.changes import ChartChange
from symham.declare.chart import Chart, ChartLike, as_chart
from symham.declare.constancy import may_jump
from symham.declare.identities import check_transpose, require_metric
from symham.declare.parameters import Parameters, declared_parameters, exact_values, parameter_value
from symham.declare.value import Value
from symham.errors import DeclarationError
from symham.search.constants import is_constant_polynomial
from symham.search.integrals import first_integrals, interactions
from symham.search.rounded import with_meant_numbers, without_dust

_LARGEST_SHOWN = 12
_JUMPS = "a function with jumps"


class System(Value):
    """The dynamics ``z' = M(z) dh``, for any bundle map ``M``.

    Args:
        chart: A `Chart`, or a sequence of d symbols.
        bundle_map: The (d, d) matrix ``M``, or a dict ``{(a, b): expr}`` of its non-zero entries.
        metric: The (d, d) metric in which errors are measured. By default the embedding induces it.
        parameters: ``{symbol: number}``, or a list of symbols for symbolic work alone.
    """

    chart: Chart
    _entries: Entries
    _metric: Entries | None
    _parameters: dict[sp.Symbol, float | None]
    _stated_casimirs: tuple[sp.Expr, ...] = ()
    _built_in_casimirs: tuple[sp.Expr, ...] = ()  # Those of them that hold by construction.
    _origins: tuple[tuple["System", Mapping[sp.Symbol, sp.Expr]], ...] = ()

    def __init__(
        self,
        chart: ChartLike,
        bundle_map: Any,
        metric: Any = None,
        parameters: Parameters = None,
    ) -> None:
        chart = as_chart(chart)
        chart.require_states()
        self._set(chart=chart, _parameters=declared_parameters(parameters, chart.coordinates))
        self._set(_entries=self._declared_map(bundle_map), _metric=self._declared_metric(metric))
        chart.require_periodic(self._entries.values(), "the system's matrix")

    @classmethod
    def _assembled(
        cls, chart: Chart, entries: Entries, metric: Entries | None, parameters: Parameters, **attributes: Any
    ) -> Self:
        """A system from parts that are valid by construction, so that nothing is proved again."""
        system = object.__new__(cls)
        values = declared_parameters(parameters, chart.coordinates)
        system._set(chart=chart, _entries=entries, _metric=metric, _parameters=values, **attributes)
        return system

    def _declared_map(self, value: Any) -> Entries:
        return declared_entries(value, self.coordinates, self.symbols, "the bundle map", arbitrary=True)

    def _declared_metric(self, value: Any) -> Entries | None:
        if value is not None:
            metric = declared_entries(value, self.coordinates, self.symbols, "the metric", mirror=1)
            require_metric(metric, self.chart, self._parameters)
            return metric
        if self.chart.declares_embedding:
            slopes = jacobian(self.chart.embedding, self.coordinates)
            if (rank := generic_rank(slopes, self.chart, self.dimension)) < self.dimension:
                raise DeclarationError(
                    f"The embedding has rank {rank} in {self.dimension} dimensions, so it induces no metric. "
                    "Add features, or give `metric`."
                )
        return None

    @property
    def coordinates(self) -> tuple[sp.Symbol, ...]:
        return self.chart.coordinates

    @property
    def dimension(self) -> int:
        return self.chart.dimension

    @property
    def parameters(self) -> dict[sp.Symbol, float | None]:
        """The value of each parameter, or ``None`` for one that serves symbolic work alone."""
        return dict(self._parameters)

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """The coordinates, then the parameters."""
        return (*self.coordinates, *self._parameters)

    @property
    def declares_metric(self) -> bool:
        """Whether the metric was given, as opposed to induced by the embedding."""
        return self._metric is not None

    @property
    def entries(self) -> Entries:
        """The non-zero entries of the bundle map, keyed by row and column."""
        return dict(self._entries)

    @cached_property
    def bundle_map(self) -> sp.MatrixBase:
        """The (d, d) matrix ``M`` of ``z' = M dh``."""
        return self._square(self._entries)

    @cached_property
    def B(self) -> sp.MatrixBase:
        """The (d, d) matrix ``-M``."""
        return self._square({key: -entry for key, entry in self._entries.items()})

    @cached_property
    def g(self) -> sp.MatrixBase:
        """The (d, d) metric."""
        return self._square(self._metric or self.chart.induced_metric())

    @cached_property
    def J(self) -> sp.MatrixBase:
        """The (d, d) compatible structure ``-B g``, for which ``z' = J grad h``."""
        return self._square(product(self._entries, self.g.todok()))

    @cached_property
    def rank(self) -> int:
        """The rank of the bundle map at generic states and parameters."""
        return self._rank_at({})

    def _rank_at(self, values: Mapping[sp.Symbol, sp.Expr]) -> int:
        entries = substituted(without_dust(self._entries), values)
        return generic_rank(entries, self.chart, self.dimension - self.dimension % 2 * self.conservative)

    @cached_property
    def conservative(self) -> bool:
        """Whether the bundle map is antisymmetric, so that every h is conserved along its own flow."""
        return not check_transpose(self._entries, -1, self.chart).refuted

    def hamiltonian_vector_field(self, H: sp.Expr) -> sp.ImmutableMatrix:
        """The (d, 1) vector field ``M dH``."""
        field = product(self._entries, self._differential(self._declared(H, "the Hamiltonian")))
        return sp.ImmutableMatrix([field.get((i, 0), 0) for i in range(self.dimension)])

    def casimirs(self, thorough: bool = True) -> Casimirs:
        """Functionally independent functions that every Hamiltonian conserves, each one proved.

        The search is bounded by size, and ``.complete`` says whether it found all ``dimension - rank``.
        `simulate` keeps those that are found within the lower bounds of ``thorough=False``.
        """
        return self._finder.casimirs(thorough)

    @property
    def _finder(self) -> Finder:
        return _finder(self, (self._stated_casimirs, *(origin for origin, _ in self._origins)))

    def _casimir_guesses(self) -> list[sp.Expr]:
        """What the way in which this system was built says about its Casimirs, if a file can hold it."""
        return [f for f in self._finder.guesses(False) if not any(uncompilable(f)) and not f.has(RootPart)]

    @property
    def _is_rounded(self) -> bool:
        """Whether the matrix has the structure that was meant only up to round-off."""
        return False

    def first_integrals(self, H: sp.Expr, degree: int = 4) -> list[sp.Expr]:
        """Proved constants of the flow of ``H``, independent of each other, of ``H`` and of the Casimirs.

        They are polynomials, up to ``degree``, in the coordinates, in the chart's features and in the
        functions that ``H`` and the bracket hold. Those for the parameters' values alone come last.
        """
        energy, degree = exact(self._declared(H, "the Hamiltonian")), whole_number(degree, 1, 24, "`degree`")
        matrix = exact_entries(with_meant_numbers(without_dust(self._entries)) or self._entries)
        values = exact_values(self._parameters)
        return Listing(first_integrals(matrix, energy, self.chart, values, degree, self.conservative))

    def check_casimir(self, expr: sp.Expr) -> Verdict:
        """Prove or refute that ``expr`` is conserved whatever the Hamiltonian."""
        names = [f"its bracket with {symbol.name}" for symbol in self.coordinates]
        function, cleaned = self._declared(expr, "the Casimir"), without_dust(self._entries)
        verdict = self._check_constant(function, exact_entries(cleaned), names)
        if verdict and cleaned != self._entries:
            return Verdict("undecided", function, None, "a Casimir up to round-off")
        return verdict

    def check_conserved(self, expr: sp.Expr, H: sp.Expr) -> Verdict:
        """Prove or refute that ``expr`` is constant along the flow of ``H``."""
        quantity, energy = self._declared(expr, "the quantity"), self._declared(H, "the Hamiltonian")
        whole, z = exact(energy), self.coordinates
        for terms in dict.fromkeys([tuple(interactions(whole, z)), (whole,)]):
            fields = product(exact_entries(self._entries), transposed(jacobian(terms, z)))
            names = ["its rate of change"] * len(terms)
            if verdict := self._check_constant(quantity, fields, names, energy.has(sp.Float)):
                break
        if not is_acceptable(verdict):
            return verdict
        # A step in H kicks the state as it is crossed.
        values, rounded = exact_values(self._parameters), (quantity + energy).has(sp.Float)
        shifts = product(transposed(self._differential(exact(quantity))), exact_entries(self._entries))
        stepped = whole.xreplace(values)
        kicks = [(f.xreplace(values), stepped, j) for (_, j), f in shifts.items()]
        return combined([verdict, *jumps_cancel(kicks, self.chart, "its rate of change", rounded)])

    def _check_constant(
        self, expr: sp.Expr, fields: Entries, names: list[str], rounded: bool = False
    ) -> Verdict:
        if is_constant_polynomial(function := exact(expr), fields, self.coordinates):
            return PROVED
        rates = product_terms(transposed(self._differential(function)), fields)
        claims = {names[j]: terms for (_, j), terms in rates.items()}
        verdict = self.prove(claims, rounded=rounded or expr.has(sp.Float))
        if not verdict.refuted and may_jump(function, fields, self.chart, exact_values(self._parameters)):
            return Verdict("undecided", expr, None, _JUMPS)
        return verdict

    def prove(self, claims: Mapping[str, Sequence[sp.Expr]], *, rounded: bool = False) -> Verdict:
        """Whether each named list of terms adds up to zero on the chart, at the parameters' values."""
        rounded, values = rounded or has_floats(self._entries), exact_values(self._parameters)
        verdict = combined(
            cancels_at(values, terms, self.chart, name, rounded) for name, terms in claims.items()
        )
        if verdict.witness is None:
            return verdict
        # Parameters that the residual lacks get values too, so that the witness fits any expression.
        others = next(sample_points(self._parameters, None, 1))
        return replace(verdict, witness={**others, **values, **verdict.witness})

    def with_parameters(self, values: Mapping[sp.Symbol, Any]) -> Self:
        """The same system with other numbers for some of its parameters. Nothing is compiled again."""
        if not isinstance(values, Mapping):
            raise DeclarationError(f"Expected a dict from parameters to numbers, but got {shown(values)}.")
        given = {resolved(key, self._parameters, "the new parameter values"): x for key, x in values.items()}
        other = copy.copy(self)
        other._set(_parameters=self._parameters | {s: parameter_value(s, x) for s, x in given.items()})
        return other

    def in_chart(self, chart: ChartLike, old_coordinates: Any, *, keep_domain: bool = True) -> "System":
        """The same system in another chart, with its metric, embedding and inequalities carried along.

        Args:
            chart: The new chart. One of fewer dimensions must cover a submanifold that no flow leaves.
            old_coordinates: Each old coordinate as an expression in the new ones, in order or as a dict.
            keep_domain: Whether the old chart's inequalities still hold. Drop them to reach its poles.
        """
        change = ChartChange(self.chart, as_chart(chart), old_coordinates, tuple(self._parameters))
        entries, new = change.bundle_map(self._entries), change.chart(keep_domain)
        new.require_periodic(entries.values(), "the system's matrix in the new chart")
        induced = not self.declares_metric and change.keeps_features(new)
        metric = None if induced else change.metric(self.g.todok())
        origins = ((self, change.substitution),)
        return self._plain_class()._assembled(new, entries, metric, self._parameters, _origins=origins)

    @staticmethod
    def _plain_class() -> type["System"]:
        """What a system of this class is in another chart."""
        return System

    def _declared(self, expr: Any, what: str) -> sp.Expr:
        return declared(expr, self.symbols, what, compiled=False)

    def _differential(self, expr: sp.Expr) -> Entries:
        return {(i, 0): partial for i, partial in gradient(expr, self.coordinates).items()}

    def _square(self, entries: Entries) -> sp.MatrixBase:
        return as_matrix(entries, self.dimension, self.dimension)

    def _key(self) -> tuple[Any, ...]:
        metric = self._metric and tuple(self._metric.items())
        return self.chart, tuple(self._entries.items()), metric, tuple(self._parameters.items())

    def __repr__(self) -> str:
        parameters = f", parameters={shown(self._parameters)}" if self._parameters else ""
        small = self.dimension <= _LARGEST_SHOWN
        matrix = shown(self.bundle_map.tolist()) if small else f"<{len(self._entries)} non-zero entries>"
        return f"{type(self).__name__}({self.chart!r}, {matrix}{parameters})"

    def _repr_latex_(self) -> str:
        if self.dimension > _LARGEST_SHOWN:
            return rf"$\dot z = M(z)\,\mathrm{{d}}h, \quad z \in \mathbb{{R}}^{{{self.dimension}}}$"
        state = sp.latex(sp.Matrix(self.coordinates))
        return (
            rf"$\frac{{\mathrm{{d}}}}{{\mathrm{{d}}t}} {state} = {sp.latex(self.bundle_map)}\,\mathrm{{d}}h$"
        )


def is_acceptable(verdict: Verdict) -> bool:
    """A stated Casimir, like the Jacobi identity, is taken if it holds wherever it is sampled."""
    return not verdict.refuted and verdict.subject != _JUMPS


@lru_cache(maxsize=256)
def _finder(system: System, history: Any) -> Finder:
    """Equal systems share one search, if they have the same ``history`` to draw guesses from."""
    stated, values = system._stated_casimirs, exact_values(system._parameters)
    held = sp.Tuple(*system._entries.values(), *stated).free_symbols if values else ()
    return Finder(
        without_dust(system._entries),
        system.chart,
        {symbol: value for symbol, value in values.items() if symbol in held},
        stated,
        [(origin._finder, change) for origin, change in system._origins],
        lambda f: (
            (f in system._built_in_casimirs and not sides_in(f)) or is_acceptable(system.check_casimir(f))
        ),
        lambda values: system._rank_at(values) if values else system.rank,
        system._is_rounded,
    )


def declared_system(value: Any) -> System:
    """A system as it is. Anything else is refused."""
    if not isinstance(value, System):
        remedy = " Use its `.system`." if hasattr(value, "system") else ""
        raise DeclarationError(f"Expected a System or a PoissonSystem, but got {shown(value)}.{remedy}")
    return value
