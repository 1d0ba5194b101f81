"""Parametric families of distributions, as Riemannian manifolds."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from symham.algebra.expressions import as_sequence, declared, declared_symbols, shown
from symham.algebra.logarithms import log_of
from symham.algebra.quadrature import Quadrature
from symham.declare.chart import ChartLike, as_chart
from symham.declare.kernel import Kernel
from symham.errors import DeclarationError
from symham.geometry.manifold import Manifold
from symham.geometry.statistics.convergence import require_finite_somewhere
from symham.geometry.statistics.distribution import (
    Distribution,
    distribution,
    require_no_moving_jump,
    signed_symbol,
)
from symham.geometry.statistics.fisher import fisher_metric
from symham.geometry.statistics.overlap import natural_kernel


class Family(Manifold):
    """A family of distributions with its Fisher metric, ``E[d log f d log f] + 4 E[d phase d phase]``.

    Entries are in closed form where a bounded search finds one that quadrature confirms. The others are
    SymPy functions that stand for their integrals, and compile to quadratures. Where the information about a
    parameter is infinite, so is its entry on the diagonal.

    Args:
        density: The density, or the probability of each outcome. It must integrate to 1.
        variable: The symbol of the observation.
        support: A SymPy `Interval`, `Range`, `FiniteSet`, `S.Naturals0` or `S.Naturals`, free of parameters.
        chart: The parameters: a `Chart`, or a sequence of m symbols.
        phase: The phase of the model function ``sqrt(density) exp(i phase)``.
    """

    density: sp.Expr
    variable: sp.Symbol
    support: sp.Set
    phase: sp.Expr
    _distribution: Distribution

    def __init__(
        self,
        density: sp.Expr,
        variable: sp.Symbol,
        support: sp.Set,
        chart: ChartLike,
        phase: Any = 0,
    ) -> None:
        chart = as_chart(chart)
        symbols = declared_symbols((variable, *chart.coordinates), "the variable and the parameters")
        density = declared(density, symbols, "the density")
        phase = declared(phase, symbols, "the phase")
        if idle := [symbol for symbol in chart.coordinates if not (density.has(symbol) or phase.has(symbol))]:
            raise DeclarationError(f"The density does not depend on {idle[0]}. Leave it out of the chart.")
        checked = distribution(density, phase, variable, support, chart)
        require_no_moving_jump(density, variable, support, chart)
        self._set(density=density, variable=variable, support=support, phase=phase, _distribution=checked)
        metric = fisher_metric(checked)
        require_finite_somewhere(metric, checked, chart)
        metric = metric.xreplace(dict(zip(checked.parameters, chart.coordinates, strict=True)))
        super().__init__(chart, metric)

    @property
    def has_closed_form(self) -> bool:
        """Whether the metric is free of quadratures."""
        return not self.g.has(Quadrature)

    @cached_property
    def log_density(self) -> sp.Expr:
        """The logarithm of the density, as a sum over its factors."""
        checked = self._distribution
        inner = zip(
            (self.variable, *self.coordinates), (checked.observation, *checked.parameters), strict=True
        )
        return log_of(self.density, {symbol: value.xreplace(checked.witnesses[0]) for symbol, value in inner})

    def natural_kernel(self) -> Kernel:
        """The kernel ``4 * integral of sqrt(f_p f_q) cos(phase_q - phase_p)`` on pairs of parameter values.

        It is the real part of `overlap`, and the metric that it induces is the family's.
        """
        kernel = Kernel(self._overlap, *self._two_points)
        return kernel if self.chart.embedding == self.coordinates else kernel.on(self.coordinates)

    def overlap(self, p: Sequence[Any], q: Sequence[Any]) -> sp.Expr:
        """The Hermitian kernel ``4 * integral of h_q conjugate(h_p)``, at two symbolic or numeric points."""
        rule = {}
        for symbols, point in zip(self._two_points, (p, q), strict=True):
            if len(values := as_sequence(point, "a point")) != self.dimension:
                raise DeclarationError(f"A point has {self.dimension} coordinates, but got {shown(point)}.")
            for symbol, value in zip(symbols, values, strict=True):
                rule[symbol] = declared(value, getattr(value, "free_symbols", ()), "a point", compiled=False)
        return self._overlap.xreplace(rule)

    @cached_property
    def _two_points(self) -> tuple[tuple[sp.Symbol, ...], ...]:
        numbered = list(enumerate(self.coordinates))
        return tuple(tuple(signed_symbol(f"{name}{i}", s, self.chart) for i, s in numbered) for name in "uv")

    @cached_property
    def _overlap(self) -> sp.Expr:
        return natural_kernel(self._distribution, *self._two_points)

    def _key(self) -> tuple[Any, ...]:
        return self.density, self.variable, self.support, self.chart, self.phase

    def __repr__(self) -> str:
        phase = f", phase={shown(self.phase)}" if self.phase != 0 else ""
        return f"Family({shown(self.density)}, {self.variable}, {self.support}, {self.chart!r}{phase})"

    def _repr_latex_(self) -> str:
        return (
            rf"$f({sp.latex(self.variable)}) = {sp.latex(self.density)}, \quad {super()._repr_latex_()[1:]}"
        )
