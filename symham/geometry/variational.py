"""The variational principle that matches a plausibility on the parameters to the information in data."""

from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from symham.algebra.calculus import derivative
from symham.algebra.expressions import as_sequence, declared, shown
from symham.algebra.normal import tidy
from symham.algebra.numeric import exact
from symham.codegen.routines import compile_routine
from symham.declare.value import Value
from symham.derivation.dynamics import conditions
from symham.derivation.routine import Routine
from symham.errors import DeclarationError, InputError, LimitError
from symham.geometry.cubature import MOST_DIMENSIONS, box_integrals
from symham.geometry.family import Family


class VariationalPrinciple(Value):
    """The functional ``integral of |grad log h - grad log psi|^2 psi^2 dV`` over a family's parameters.

    Here h is the root of the observations' likelihood, and psi is real with ``integral of psi^2 dV = 1``.
    The functional is stationary where ``-laplacian(psi) + potential psi = E psi``, and its value there is E.

    Args:
        family: A `Family` with no phase.
        observations: One value of the family's variable, or a sequence of independent ones. By default it
            stays a symbol, which serves symbolic work alone.
    """

    family: Family
    observations: tuple[sp.Expr, ...]

    def __init__(self, family: Family, observations: Any = None) -> None:
        if not isinstance(family, Family):
            raise InputError(f"Expected a Family, but got {shown(family)}.")
        if family.phase != 0:
            raise DeclarationError(
                f"The principle is for real model functions, but the phase is {family.phase}."
            )
        given = family.variable if observations is None else observations
        values = as_sequence(given, "the observations") if np.ndim(given) else (given,)
        self._set(family=family, observations=tuple(_observation(value, family) for value in values))

    @cached_property
    def log_likelihood(self) -> sp.Expr:
        """That of all the observations, as a function of the parameters."""
        return sp.Add(
            *(self.family.log_density.xreplace({self.family.variable: x}) for x in self.observations)
        )

    @cached_property
    def potential(self) -> sp.Expr:
        """``|grad l|^2 / 4 + laplacian(l) / 2``, for the log-likelihood l."""
        return tidy(self._squared_norm(self._score) / 4 + self.family.laplacian(self.log_likelihood) / 2)

    def operator(self, psi: sp.Expr) -> sp.Expr:
        """``-laplacian(psi) + potential psi``, for an expression in the parameters."""
        psi = self.family.function(psi)
        return self.potential * psi - self.family.laplacian(psi)

    def stationary_equation(self, psi: sp.Expr | None = None, value: Any = None) -> sp.Eq:
        """``operator(psi) = value psi``, by default in an unknown function Psi and a symbol E."""
        psi = sp.Function("Psi")(*self.family.coordinates) if psi is None else psi
        value = sp.Symbol("E") if value is None else self.family.function(value)
        return sp.Eq(self.operator(psi), value * psi, evaluate=False)

    def functional(self, psi: sp.Expr) -> float:
        """The functional's value, by quadrature, for a trial function. The function is normalised first."""
        chart, coordinates = self.family.chart, self.family.coordinates
        if unknown := self.log_likelihood.free_symbols - set(coordinates):
            raise InputError(f"The functional needs numbers for the observations, not {shown(unknown)}.")
        if chart.dimension > MOST_DIMENSIONS:
            raise LimitError(
                f"The functional is integrated in up to {MOST_DIMENSIONS} dimensions, not {chart.dimension}."
            )
        psi = declared(psi, coordinates, "the trial function")
        volume = sp.sqrt(tidy(self.family.g.det(method="berkowitz")))
        mismatch = [
            derivative(psi, symbol) - psi * slope / 2
            for symbol, slope in zip(coordinates, self._score, strict=True)
        ]
        outputs = (psi**2 * volume, self._squared_norm(mismatch) * volume)
        integrands = compile_routine(
            Routine("principle", "The constraint and the functional.", {"z": coordinates}, outputs)
        )

        def inside_domain(points: np.ndarray) -> np.ndarray:
            inside = (
                compile_routine(conditions(chart))(points).all(axis=1, keepdims=True)
                if chart.domain
                else True
            )
            return np.where(inside, integrands(points), 0.0)

        norm, value = box_integrals(inside_domain, self._box)
        return float(value / norm)

    @property
    def _box(self) -> np.ndarray:
        chart = self.family.chart
        circles = {symbol: (-period / 2, period / 2) for symbol, period in chart.periodic.items()}
        return np.array([(circles | chart.bounds).get(s, (-sp.oo, sp.oo)) for s in chart.coordinates], float)

    @cached_property
    def _score(self) -> list[sp.Expr]:
        return [tidy(derivative(self.log_likelihood, symbol)) for symbol in self.family.coordinates]

    def _squared_norm(self, covector: list[sp.Expr]) -> sp.Expr:
        return sp.Add(
            *(
                entry * covector[i] * covector[j]
                for (i, j), entry in self.family.inverse_metric.todok().items()
            )
        )

    def _key(self) -> tuple[Any, ...]:
        return self.family, self.observations

    def __repr__(self) -> str:
        return f"VariationalPrinciple({self.family!r}, {shown(list(self.observations))})"

    def _repr_latex_(self) -> str:
        return f"${sp.latex(self.stationary_equation())}$"


def _observation(value: Any, family: Family) -> sp.Expr:
    free = [s for s in getattr(value, "free_symbols", ()) if s not in family.coordinates]
    observation = exact(declared(value, free, "an observation"))
    if observation.is_number and family.support.contains(observation) is sp.false:
        raise InputError(f"The observation {value} lies outside the support {family.support}.")
    return observation
