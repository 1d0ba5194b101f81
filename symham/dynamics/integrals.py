"""The first integrals that dynamics have because of how they were declared, whatever was learned."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import sympy as sp

from symham.algebra.calculus import gradients
from symham.algebra.matrices import Entries, by_row, exact_entries, from_rows, product, transposed
from symham.algebra.numeric import Evaluator, Undefined, exact
from symham.algebra.ranks import generic_rank
from symham.declare.parameters import at_values, exact_values
from symham.dynamics.field import Field
from symham.dynamics.inputs import Inputs
from symham.errors import LimitError
from symham.runtime.functionals import Array
from symham.search.integrals import held_functions, integrals

DEGREE = 2


def possible_fields(dynamics: Field) -> Entries:
    """Columns of which the vector field is a combination at every state."""
    system, functions = dynamics.system, _functions(dynamics)
    differentials = transposed(from_rows(gradients(functions, system.coordinates)))
    forces = {
        (i, len(functions) + k): exact(component)
        for k, force in enumerate(dynamics.forces)
        for i, component in enumerate(force)
        if component != 0
    }
    return product(exact_entries(system.entries), differentials) | forces


def _functions(dynamics: Field) -> list[sp.Expr]:
    """Those of which h is a function."""
    features = (f for part in dynamics.layout.parts for site in part.sites for f in site)
    return [*map(exact, dict.fromkeys([dynamics.known, *features]))]


class Integrals:
    """Those of low degree at the values of the parameters and the inputs. They are sought on demand."""

    def __init__(self, dynamics: Field, inputs: Inputs) -> None:
        self._dynamics, self._inputs = dynamics, inputs

    @cached_property
    def rank(self) -> int:
        """That of the bracket."""
        return self._dynamics.system._rank_at(exact_values(self._dynamics.parameters))

    def fields_at(self, state: Array) -> tuple[Array, Array]:
        """Their (k, d) Hamiltonian vector fields at a state, and the (k, d, d) derivatives of those."""
        value = Evaluator(
            dict(zip(self._dynamics.system.coordinates, map(sp.Rational, state.tolist()), strict=True))
        )
        d, found = len(state), []
        for field, slopes in self._fields:
            with suppress(Undefined):
                rows = [
                    [field.get(i, sp.S.Zero), *(slopes.get((i, j), sp.S.Zero) for j in range(d))]
                    for i in range(d)
                ]
                found.append([[float(value(x)) for x in row] for row in rows])
        table = np.reshape(found, (-1, d, d + 1))
        return table[:, :, 0], table[:, :, 1:]

    @cached_property
    def _fields(self) -> list[tuple[dict[int, sp.Expr], Entries]]:
        dynamics, system, z = self._dynamics, self._dynamics.system, self._dynamics.system.coordinates
        _, fixed = dynamics.split(dynamics.points(np.zeros(len(z)), self._inputs, tuple))
        numbers = {**dynamics.parameters, **(fixed or {})}
        columns, bracket = (
            at_values(m, numbers) for m in (possible_fields(dynamics), exact_entries(system.entries))
        )
        if generic_rank(columns, system.chart, len(z)) >= self.rank:
            return []
        held = [*_functions(dynamics), *bracket.values(), *map(exact, system.chart.embedding)]
        letters, found = held_functions([x.xreplace(exact_values(numbers)) for x in held], z), list[sp.Expr]()
        with suppress(LimitError):
            found += integrals(columns, z, letters, DEGREE)
        fields = by_row(transposed(product(bracket, transposed(from_rows(gradients(found, z)))))).values()
        return [(f, from_rows(gradients([f.get(i, sp.S.Zero) for i in range(len(z))], z))) for f in fields]
