"""Mechanics in the coordinates that people measure: positions and velocities."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import sympy as sp

from symham.algebra.calculus import gradient
from symham.algebra.expressions import declared, declared_symbols, one_or_several
from symham.algebra.inverse import inverse, tidied, tidy_product
from symham.algebra.matrices import Entries, as_matrix, difference, jacobian, product, transposed
from symham.algebra.normal import tidy
from symham.declare.chart import Chart, ChartLike, as_chart, product_chart
from symham.declare.parameters import Parameters, declared_parameters
from symham.declare.poisson import PoissonSystem
from symham.errors import DeclarationError


class LagrangianSystem(PoissonSystem):
    """The canonical bracket, written in positions and velocities. Made by `lagrangian_system`.

    Attributes:
        positions: The first n coordinates.
        velocities: The last n coordinates, in the order of their positions.
        kinetic_energy: The expression that was declared.
    """

    positions: tuple[sp.Symbol, ...]
    velocities: tuple[sp.Symbol, ...]
    kinetic_energy: sp.Expr

    @cached_property
    def momenta(self) -> tuple[sp.Expr, ...]:
        """The derivative of the kinetic energy with respect to each velocity."""
        partials = gradient(self.kinetic_energy, self.velocities)
        return tuple(partials[i] for i in range(len(self.velocities)))

    @cached_property
    def mass_matrix(self) -> sp.MatrixBase:
        """The (n, n) derivative of the momenta with respect to the velocities."""
        n = len(self.velocities)
        return as_matrix(_jacobian(self.momenta, self.velocities), n, n)

    @cached_property
    def energy(self) -> sp.Expr:
        """The Hamiltonian without its potential. For a quadratic kinetic energy, the two are equal."""
        action = sp.Add(*(v * p for v, p in zip(self.velocities, self.momenta, strict=True)))
        return self.kinetic_energy + tidy(action - 2 * self.kinetic_energy)

    def force(self, components: Sequence[sp.Expr]) -> sp.ImmutableMatrix:
        """The (2n, 1) vector field of a generalised force, given by one component for each position.

        It may hold constants that the system does not declare, for a fit to `estimate`.
        """
        given, n = one_or_several(components, "the force"), len(self.positions)
        if len(given) != n:
            raise DeclarationError(
                f"A force has one component for each of {self.positions}, but got {len(given)}."
            )
        found = {symbol for component in given for symbol in getattr(component, "free_symbols", ())}
        symbols = {symbol.name: symbol for symbol in (*found, *self.symbols)}.values()
        force = {(n + i, 0): declared(component, symbols, "the force") for i, component in enumerate(given)}
        accelerations = product({(i, j): x for (i, j), x in self._entries.items() if i < n}, force)
        return sp.ImmutableMatrix([*[0] * n, *(accelerations.get((i, 0), 0) for i in range(n))])

    def _key(self) -> tuple[Any, ...]:
        return *super()._key(), self.kinetic_energy


def lagrangian_system(
    chart: ChartLike,
    velocities: Sequence[sp.Symbol],
    kinetic_energy: sp.Expr,
    parameters: Parameters = None,
) -> LagrangianSystem:
    """The Poisson system of a kinetic energy ``T(q, q')``, in the coordinates ``(q, q')``.

    The flow of ``system.energy + V(q)`` solves the Euler-Lagrange equations of ``T - V``.

    Args:
        chart: The n positions. To bound the velocities too, give a chart that ends with them.
        velocities: A symbol for the rate of each position.
        kinetic_energy: An expression in both. Terms linear in the velocities act as a magnetic field.
        parameters: ``{symbol: number}``, or a list of symbols for symbolic work alone.
    """
    chart, rates = as_chart(chart), declared_symbols(velocities, "the velocities")
    n = len(rates)
    if chart.coordinates[n:] != rates or not rates:
        if chart.dimension != n:
            raise DeclarationError(f"Each of {chart.coordinates} needs one velocity, but got {rates}.")
        chart = product_chart([chart, Chart(rates)])
    values = declared_parameters(parameters, chart.coordinates)
    energy = declared(kinetic_energy, (*chart.coordinates, *values), "the kinetic energy")
    bracket = _bracket(energy, chart, n)
    chart.require_periodic(bracket.values(), "the bracket of this kinetic energy")
    return LagrangianSystem._assembled(
        chart, bracket, None, values, positions=chart.coordinates[:n], velocities=rates, kinetic_energy=energy
    )


def _bracket(energy: sp.Expr, chart: Chart, n: int) -> Entries:
    """With ``W = dp/dv`` and ``D = dp/dq``: ``{q, v} = W^-1`` and ``{v, v} = W^-1 (D^T - D) W^-1``."""
    positions, velocities = chart.coordinates[:n], chart.coordinates[n:]
    partials = gradient(energy, velocities)
    momenta = [partials.get(i, sp.S.Zero) for i in range(n)]
    mobility = inverse(_jacobian(momenta, velocities), n, chart, "the mass matrix of the kinetic energy")
    drift = _jacobian(momenta, positions)
    gyroscopic = tidy_product(mobility, difference(transposed(drift), drift), mobility)
    upper = {(i, n + j): x for (i, j), x in mobility.items()}
    upper |= {(n + i, n + j): x for (i, j), x in gyroscopic.items() if i < j}
    return difference(upper, transposed(upper))


def _jacobian(exprs: Sequence[sp.Expr], symbols: Sequence[sp.Symbol]) -> Entries:
    return tidied(jacobian(exprs, symbols))
