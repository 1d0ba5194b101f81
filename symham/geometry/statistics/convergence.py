"""Where an integral converges. A closed form goes on past that place, with values that mean nothing."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice

import sympy as sp

from symham.algebra.branches import Interval
from symham.algebra.logarithms import Witness
from symham.algebra.normal import factored
from symham.algebra.probes import Probes
from symham.algebra.quadrature import Quadrature
from symham.codegen.integrals import evaluate
from symham.declare.chart import Chart
from symham.errors import DeclarationError
from symham.geometry.statistics.distribution import Distribution

_INSIDE = (0.2, sp.oo)
_BEYOND = ((-0.4, -0.1), (-1.4, -1.1), (-2.4, -2.1))


def within_margins(family: Distribution, margins: Sequence[sp.Expr]) -> tuple[Witness, ...]:
    """Parameter values at which every margin is positive, or else the family's own witnesses."""
    return (margins and _points(family, dict.fromkeys(margins, _INSIDE), 2)) or family.witnesses


def guarded(
    mean: sp.Expr, square: sp.Expr, family: Distribution, margins: Sequence[sp.Expr]
) -> sp.Expr | None:
    """The closed form for the mean of a square, made infinite where that diverges. None if that is unclear.

    A margin is that of one term, and terms may cancel, so quadrature looks at what lies beyond each.
    """
    conditions = []
    for margin in margins:
        outcomes = set()
        for window in _BEYOND:
            alone = dict.fromkeys(margins, (0, sp.oo)) | {margin: window}
            for point in _points(family, alone, 1) or _points(family, {margin: window}, 1):
                (value,) = evaluate(family.measure, (square,), point)
                claimed = mean.xreplace(point).evalf()
                is_right = claimed.is_finite and abs(complex(claimed) - value) <= 1e-5 * value
                outcomes.add("infinite" if value == math.inf else "right" if is_right else "unclear")
        if outcomes == {"infinite"}:
            conditions.append(_positive(margin))
        elif not outcomes <= {"right"}:
            return None
    return sp.Piecewise((mean, sp.And(*conditions)), (sp.oo, True))


def require_finite_somewhere(metric: sp.Matrix, family: Distribution, chart: Chart) -> None:
    """Refuse a family whose information about a parameter is infinite wherever it is tried."""
    for symbol, entry in zip(chart.coordinates, metric.diagonal(), strict=True):
        if entry.has(Quadrature, sp.oo, sp.nan) and not isinstance(entry, sp.Piecewise):
            points = Probes(sp.Tuple(*family.parameters), family.chart).scattered(16)
            if not any(entry.xreplace(point).evalf().is_finite for point in (*family.witnesses, *points)):
                raise DeclarationError(
                    f"The Fisher information about {symbol} is infinite: its integral converges at no "
                    "parameter value that was tried. Such a family has no Fisher metric."
                )


def _points(family: Distribution, intervals: Mapping[sp.Expr, Interval], count: int) -> tuple[Witness, ...]:
    found = Probes(sp.Tuple(*family.parameters), family.chart).inside(intervals)
    return tuple({s: value.evalf(30) for s, value in point.items()} for point in islice(found, count))


def _positive(margin: sp.Expr) -> sp.Basic:
    number, product = factored(margin)
    return (sp.sign(number) * sp.Mul(*(f for f in sp.Mul.make_args(product) if not f.is_positive))) > 0
