"""Users' arrays as states of a chart."""

from typing import Any

from symham.declare.chart import Chart
from symham.runtime.functionals import Array
from symham.runtime.states import checked_states


def as_states(values: Any, chart: Chart, what: str, suffix: str = "") -> tuple[Array, bool]:
    """Finite (n, d) rows, and whether one (d,) row was given. A data frame is matched by column name."""
    return checked_states(values, chart.names, what, suffix)
