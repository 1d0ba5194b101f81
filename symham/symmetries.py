"""Symmetries of systems, and the momenta that models conserve."""

import sympy as sp

from symham.algebra.expressions import gradient, gradients, require_instance
from symham.algebra.matrices import Entries, exact_entries, from_rows, product, transposed
from symham.algebra.numeric import exact
from symham.algebra.ranks import are_independent, generic_rank
from symham.declare.invariants import highest_degree, unchanged
from symham.declare.symmetry import Symmetry
from symham.dynamics.field import Field

__all__ = ["Symmetry", "conserved_momenta"]

_MOST_MONOMIALS = 1000


def conserved_momenta(model: Field) -> list[sp.Expr]:
    """The functions that a model conserves because of how it was declared, whatever data it was fitted to.

    They commute with every feature of the kernel and with the known part, and no force changes them. Those
    of degree one or two in the chart's features are found, independent of each other and of the Casimirs.
    """
    require_instance(model, Field, "a model, or what `exact` returns")
    system, fields = model.system, _possible_fields(model)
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


def _possible_fields(model: Field) -> Entries:
    """Columns of which the model's vector field is a combination at every state."""
    system = model.system
    parts = model.kernel.parts(system.chart, tuple(model.parameters)) if model.kernel else ()
    functions = list(
        dict.fromkeys([model.known, *(f for part in parts for site in part.sites for f in site)])
    )
    differentials = transposed(from_rows(gradients(map(exact, functions), system.coordinates)))
    forces = {
        (i, len(functions) + k): exact(component)
        for k, force in enumerate(model.forces)
        for i, component in enumerate(force)
        if component != 0
    }
    return product(exact_entries(system.entries), differentials) | forces
