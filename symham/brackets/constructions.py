"""Ways to build Poisson systems."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import sympy as sp

from symham.algebra.expressions import as_sequence, declared, shown
from symham.algebra.inverse import inverse
from symham.algebra.matrices import Entries, as_matrix, block_diagonal, declared_entries, jacobian
from symham.algebra.numeric import exact
from symham.brackets.lie import constants_from_basis, declared_constants
from symham.declare.chart import Chart, ChartLike, as_chart, product_chart
from symham.declare.identities import require_closed
from symham.declare.parameters import Parameters, declared_parameters, merged_parameters
from symham.declare.poisson import PoissonSystem
from symham.declare.system import System, declared_system
from symham.errors import DeclarationError, LimitError

_LARGEST_JACOBIAN_BRACKET = 7


def hat(v: Sequence[Any]) -> sp.Matrix:
    """The (3, 3) matrix for which ``hat(v) * w`` is the cross product of ``v`` and ``w``."""
    components = as_sequence(v, "the vector")
    if len(components) != 3:
        raise DeclarationError(f"hat needs a vector of 3 components, but got {len(components)}.")
    x, y, z = (declared(c, getattr(c, "free_symbols", ()), "the vector", compiled=False) for c in components)
    return sp.Matrix([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def canonical(chart: ChartLike, metric: Any = None, parameters: Parameters = None) -> PoissonSystem:
    """Phase space with ``{q_i, p_i} = 1``, on a chart that lists n positions and then their n momenta."""
    chart = as_chart(chart)
    n, odd = divmod(chart.dimension, 2)
    if odd:
        raise DeclarationError(f"Canonical coordinates come in pairs, but the chart has {chart.dimension}.")
    pairs = zip(chart.coordinates[:n], chart.coordinates[n:], strict=True)
    return PoissonSystem(chart, dict.fromkeys(pairs, 1), metric, parameters)


def lie_poisson(
    chart: ChartLike,
    structure_constants: Any = None,
    *,
    basis: Sequence[Any] | None = None,
    sign: int = 1,
    metric: Any = None,
    parameters: Parameters = None,
) -> PoissonSystem:
    """The bracket ``{z_i, z_j} = sign * sum_k c_ijk z_k`` where ``[e_i, e_j] = sum_k c_ijk e_k``.

    Args:
        chart: One coordinate for each element of the basis.
        structure_constants: A (d, d, d) array ``c``, or a dict ``{(i, j, k): c_ijk}`` that counts from zero
            and may leave out ``(j, i, k)``.
        basis: In place of the constants, d matrices whose span is closed under the commutator.
        sign: 1, or -1 for body coordinates such as the rigid body's.
        metric: As for `PoissonSystem`.
        parameters: As for `PoissonSystem`.
    """
    chart = as_chart(chart)
    z, symbols = chart.coordinates, tuple(declared_parameters(parameters, chart.coordinates))
    if (structure_constants is None) == (basis is None):
        raise DeclarationError("Give either `structure_constants` or `basis`.")
    if sign not in (1, -1):
        raise DeclarationError(f"`sign` must be 1 or -1, but got {shown(sign)}.")
    read = declared_constants if basis is None else constants_from_basis
    terms = defaultdict(list)
    for (i, j, k), c in read(structure_constants if basis is None else basis, len(z), symbols).items():
        terms[z[i], z[j]].append(int(sign) * c * z[k])
    return PoissonSystem(chart, {pair: sp.Add(*own) for pair, own in terms.items()}, metric, parameters)


def from_symplectic_form(
    chart: ChartLike, form: Any, metric: Any = None, parameters: Parameters = None
) -> PoissonSystem:
    """The bracket of a closed, non-degenerate two-form. The form ``dq ^ dp`` gives ``{q, p} = 1``.

    Args:
        chart: A `Chart`, or a sequence of d symbols.
        form: The (d, d) matrix of the form, or a dict ``{(a, b): expr}`` of the coefficients of ``da ^ db``.
        metric: As for `PoissonSystem`.
        parameters: As for `PoissonSystem`.
    """
    chart = as_chart(chart)
    symbols = (*chart.coordinates, *declared_parameters(parameters, chart.coordinates))
    entries = declared_entries(
        form, chart.coordinates, symbols, "the symplectic form", mirror=-1, arbitrary=True
    )
    require_closed(entries, chart)
    inverted = inverse(entries, chart.dimension, chart, "the symplectic form")
    return _from_upper(chart, {key: -entry for key, entry in inverted.items()}, metric, parameters)


def from_casimir(
    chart: ChartLike, casimir: Any, factor: Any = 1, metric: Any = None, parameters: Parameters = None
) -> PoissonSystem:
    """The bracket ``factor * hat(grad C)`` on R^3, whose flows are ``z' = factor * grad C x grad h``.

    In d dimensions, give a list of d - 2 Casimirs for the bracket ``{f, g} = -factor * det(dC.., df, dg)``.
    """
    chart = as_chart(chart)
    d, symbols = chart.dimension, (*chart.coordinates, *declared_parameters(parameters, chart.coordinates))
    given = casimir if isinstance(casimir, Sequence) and not isinstance(casimir, str) else [casimir]
    if d < 3:
        raise DeclarationError(f"A bracket with a Casimir needs at least 3 coordinates, but got {d}.")
    if len(given) != d - 2:
        raise DeclarationError(
            f"A bracket in {d} dimensions is fixed by {d - 2} Casimirs, but got {len(given)}."
        )
    if d > _LARGEST_JACOBIAN_BRACKET:
        raise LimitError(f"The chart has {d} coordinates, and the limit is {_LARGEST_JACOBIAN_BRACKET}.")
    casimirs = tuple(exact(declared(c, symbols, "the Casimir", arbitrary=True)) for c in given)
    slopes = as_matrix(jacobian(casimirs, chart.coordinates), d - 2, d)
    scale = declared(factor, symbols, "the factor", arbitrary=True)
    minors = {
        (i, j): (-1) ** (i + j) * scale * slopes[:, [k for k in range(d) if k not in (i, j)]].det("laplace")
        for i, j in combinations(range(d), 2)
    }
    system = _from_upper(chart, minors, metric, parameters)
    system._set(_stated_casimirs=casimirs)
    return system


def product(*systems: System) -> System:
    """Systems side by side, with their coordinates in order. A product of Poisson systems is one too."""
    if not systems:
        raise DeclarationError("A product needs at least one system.")
    chart = product_chart([declared_system(system).chart for system in systems])
    sizes = [system.dimension for system in systems]
    declares_metric = any(system.declares_metric for system in systems)
    kind = PoissonSystem if all(isinstance(system, PoissonSystem) for system in systems) else System
    return kind._assembled(
        chart,
        block_diagonal([system.entries for system in systems], sizes),
        block_diagonal([system.g.todok() for system in systems], sizes) if declares_metric else None,
        merged_parameters([system.parameters for system in systems], chart.coordinates),
        _origins=tuple((system, {}) for system in systems),
    )


def _from_upper(chart: Chart, entries: Entries, metric: Any, parameters: Parameters) -> PoissonSystem:
    """A bracket that satisfies the Jacobi identity by construction, from its upper triangle."""
    z = chart.coordinates
    upper: Mapping[Any, sp.Expr] = {(z[i], z[j]): entry for (i, j), entry in entries.items() if i < j}
    checked = System(
        chart, {**upper, **{(b, a): -entry for (a, b), entry in upper.items()}}, metric, parameters
    )
    return PoissonSystem._assembled(chart, checked.entries, checked._metric, checked.parameters)
