"""Systems that lose energy."""

from typing import Any

import sympy as sp

from symham.algebra.inverse import inverse
from symham.algebra.matrices import declared_entries, difference, exact_entries
from symham.algebra.ranks import is_nowhere_positive
from symham.declare.chart import ChartLike
from symham.declare.identities import require_transpose
from symham.declare.parameters import Parameters, at_values, declared_parameters, merged_parameters
from symham.declare.system import System, declared_system
from symham.errors import DeclarationError


def gradient_flow(chart: ChartLike, metric: Any = None, parameters: Parameters = None) -> System:
    """Steepest descent, ``z' = -grad h``, in a metric that by default the embedding induces."""
    still = System(chart, {}, metric, parameters)
    inverted = inverse(still.g.todok(), still.dimension, still.chart, "the metric")
    return System._assembled(still.chart, difference({}, inverted), still._metric, still.parameters)


def dissipative(system: System, friction: Any, parameters: Parameters = None) -> System:
    """The system ``z' = (P - R) dh``, along which h falls at the rate ``dh . R dh``.

    Args:
        system: The conservative part ``P``. Its chart, metric and parameters are kept.
        friction: The symmetric, positive semidefinite (d, d) matrix ``R``, or a dict ``{(a, b): expr}`` of
            its entries, in which ``(b, a)`` may be left out.
        parameters: Further parameters, such as coefficients of friction.
    """
    chart, z = declared_system(system).chart, system.coordinates
    values = merged_parameters([system.parameters, declared_parameters(parameters, z)], z)
    entries = declared_entries(friction, z, (*z, *values), "the friction matrix", mirror=1)
    require_transpose(entries, 1, chart, "friction matrix", "R({}, {})")
    # Raising the diagonal a little makes a semidefinite matrix definite.
    raised = exact_entries(at_values(entries, values))
    raised |= {(i, i): raised.get((i, i), 0) * (1 + sp.S(10) ** -12) + sp.S(10) ** -30 for i in range(len(z))}
    if is_nowhere_positive(raised, chart, len(z)):
        raise DeclarationError(
            "The friction matrix must be positive semidefinite, but is so at none of the points tried. "
            "Check its sign, or declare a System, which takes any matrix."
        )
    chart.require_periodic(entries.values(), "the friction matrix")
    return System._assembled(chart, difference(system.entries, entries), system._metric, values)
