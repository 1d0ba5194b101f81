"""Dirac's bracket, for motion under constraints."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import sympy as sp

from symham.algebra.calculus import gradients
from symham.algebra.expressions import declared, one_or_several, require_instance, shown
from symham.algebra.inverse import regular_inverse, tidied, tidy_product
from symham.algebra.matrices import (
    Entries,
    by_row,
    difference,
    exact_entries,
    from_rows,
    jacobian,
    product,
    transposed,
)
from symham.algebra.numeric import Evaluator, Undefined, exact, sample_points
from symham.algebra.ranks import generic_rank
from symham.declare.chart import Chart
from symham.declare.parameters import at_values, exact_values
from symham.declare.poisson import PoissonSystem
from symham.errors import DeclarationError

_STARTS, _NEWTON_STEPS = 8, 120
_SETTLED, _VANISHED = 1e-30, 1e-20


def dirac(system: PoissonSystem, constraints: Sequence[sp.Expr]) -> PoissonSystem:
    """The bracket ``{f, g} - {f, c_a} ({c, c}^-1)_ab {c_b, g}``, of which the constraints are Casimirs.

    Args:
        system: The system without constraints. Its chart, metric and parameters are kept.
        constraints: Expressions that vanish on the motion, or equations. They must be of the second class:
            the matrix of their brackets is invertible where they hold.
    """
    require_instance(system, PoissonSystem, "a PoissonSystem")
    sides = (
        c.lhs - c.rhs if isinstance(c, sp.Eq) else c
        for c in one_or_several(
            [constraints] if isinstance(constraints, sp.Eq) else constraints, "the constraints"
        )
    )
    functions = [exact(declared(c, system.symbols, "a constraint", arbitrary=True)) for c in sides]
    if not functions:
        return system
    chart, bracket = system.chart, exact_entries(system.entries)
    normals = jacobian(functions, chart.coordinates)
    fields = tidy_product(bracket, transposed(normals))
    mutual, values = _antisymmetric(product(normals, fields)), exact_values(system.parameters)
    if idle := _not_second_class(
        at_values(mutual, system.parameters), [f.xreplace(values) for f in functions], chart
    ):
        names = ", ".join(shown(functions[k]) for k in idle)
        raise DeclarationError(
            f"The constraints are not second class: where they hold, a combination of [{names}] "
            "commutes with them all. Add the constraints that keep these true in time, or fix the gauge."
        )
    inverted = regular_inverse(mutual, len(functions), "the brackets of the constraints")
    correction = product(tidy_product(fields, transposed(inverted)), transposed(fields))
    entries = _antisymmetric(difference(bracket, correction))
    chart.require_periodic(entries.values(), "Dirac's bracket")
    return PoissonSystem._assembled(
        chart,
        entries,
        system._metric,
        system.parameters,
        _stated_casimirs=tuple(functions),
        _built_in_casimirs=tuple(functions),
        _origins=((system, {}),),
    )


def _antisymmetric(matrix: Entries) -> Entries:
    """The matrix with this upper triangle, shortened."""
    upper = tidied({(i, j): entry for (i, j), entry in matrix.items() if i < j})
    return difference(upper, transposed(upper))


def _not_second_class(mutual: Entries, functions: list[sp.Expr], chart: Chart) -> list[int]:
    """The constraints in a combination that commutes with all, everywhere or else just where they hold."""
    n, fewest = len(functions), None
    for matrix in (
        [mutual] if generic_rank(mutual, chart, n) < n else _on_the_surface(mutual, functions, chart)
    ):
        rank, rows = generic_rank(matrix, chart, n), by_row(matrix)
        others = (from_rows(rows[i] for i in range(n) if i != k) for k in range(n))
        idle = [k for k, rest in enumerate(others) if generic_rank(rest, chart, n) == rank]
        if not idle:
            return []
        fewest = min(fewest or idle, idle, key=len)
    return fewest or []


def _on_the_surface(matrix: Entries, functions: list[sp.Expr], chart: Chart) -> Iterator[Entries]:
    """A matrix's values at some points where the functions vanish, which Newton's method finds."""
    z, normals = chart.coordinates, gradients(functions, chart.coordinates)
    for start in sample_points(sp.Tuple(*functions, *matrix.values()).free_symbols, chart, _STARTS):
        with suppress(Undefined):
            point, first = dict(start), Evaluator(start)
            for _ in range(_NEWTON_STEPS):
                value = Evaluator(point)
                slopes = np.array(
                    [[value(row.get(i, sp.S.Zero)) for i in range(len(z))] for row in normals], float
                )
                sizes = np.abs(slopes).max(axis=1, initial=np.finfo(float).tiny)
                step = np.linalg.lstsq(
                    slopes / sizes[:, None], np.array([*map(value, functions)], float) / sizes
                )[0]
                if np.abs(step).max() < _SETTLED:
                    break
                point |= {s: point[s] - sp.Rational(x) for s, x in zip(z, step.tolist(), strict=True)}
            if all(abs(value(f)) <= _VANISHED * abs(first(f)) for f in functions) and all(
                map(value.holds, chart.conditions)
            ):
                yield {
                    key: sp.Float(value(x), 15)
                    for key, x in matrix.items()
                    if abs(value(x)) > _VANISHED * abs(first(x))
                }
