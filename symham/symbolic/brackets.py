"""Ways to build brackets."""

from collections.abc import Sequence
from typing import Any

import sympy as sp

from symham.errors import DeclarationError
from symham.symbolic.chart import Chart, as_chart
from symham.symbolic.expressions import as_sequence, declared
from symham.symbolic.parameters import Parameters
from symham.symbolic.system import PoissonSystem


def hat(v: Sequence[Any]) -> sp.Matrix:
    """The (3, 3) matrix for which ``hat(v) * w`` is the cross product of ``v`` and ``w``."""
    components = as_sequence(v, "the vector")
    if len(components) != 3:
        raise DeclarationError(f"hat needs a vector of 3 components, but got {len(components)}.")
    x, y, z = (declared(c, getattr(c, "free_symbols", ()), "the vector", compiled=False) for c in components)
    return sp.Matrix([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def canonical(
    chart: Chart | Sequence[sp.Symbol], metric: Any = None, parameters: Parameters = None
) -> PoissonSystem:
    """Canonical phase space, ``{q_i, p_i} = 1``, on a chart that lists n positions and then their n momenta."""
    chart = as_chart(chart)
    n, odd = divmod(chart.dimension, 2)
    if odd:
        raise DeclarationError(f"Canonical coordinates come in pairs, but the chart has {chart.dimension}.")
    pairs = zip(chart.coordinates[:n], chart.coordinates[n:], strict=True)
    return PoissonSystem(chart, dict.fromkeys(pairs, 1), metric, parameters)
