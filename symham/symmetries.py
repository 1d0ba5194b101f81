"""Symmetries of systems, and the momenta that models conserve."""

import sympy as sp

from symham.algebra.calculus import gradient, gradients
from symham.algebra.expressions import require_instance
from symham.algebra.ranks import are_independent, generic_rank
from symham.declare.invariants import highest_degree, unchanged
from symham.declare.symmetry import Symmetry
from symham.dynamics.field import Field
from symham.dynamics.integrals import possible_fields

__all__ = ["Symmetry", "conserved_momenta"]

_MOST_MONOMIALS = 1000


def conserved_momenta(model: Field) -> list[sp.Expr]:
    """The functions that a model conserves because of how it was declared, whatever data it was fitted to.

    They commute with every feature of the kernel and with the known part, and no force changes them. Those
    of degree one or two in the chart's features are found, independent of each other and of the Casimirs.
    """
    require_instance(model, Field, "a model, or what `exact` returns")
    system, fields = model.system, possible_fields(model)
    chart, z = system.chart, system.coordinates
    room = system.dimension - generic_rank(fields, chart, system.dimension)
    if room <= system.dimension - system.rank:
        return []
    differentials, momenta = gradients(system.casimirs().finished(), z), list[sp.Expr]()
    for degree in range(1, highest_degree(chart, 2, _MOST_MONOMIALS) + 1):
        for _, candidate in unchanged(chart, degree, fields) if len(differentials) < room else ():
            if are_independent([*differentials, gradient(candidate, z)], chart):
                differentials.append(gradient(candidate, z))
                momenta.append(candidate)
    return momenta
