"""The geodesic equation of a metric, ``g z'' = -force(z, z')``."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import sympy as sp

from symham.derivation.routine import Routine
from symham.symbolic.expressions import gradients
from symham.symbolic.manifold import Manifold
from symham.symbolic.statistics.quadrature import Quadrature

Axis = tuple[float, float, float]


@dataclass(frozen=True)
class IntegralGroup:
    """Quadratures that share their nodes, and where their values go in the routines' input `known`."""

    integrals: tuple[type[Quadrature], ...]
    arguments: tuple[sp.Expr, ...]
    offset: int


@dataclass(frozen=True)
class GeodesicEquation:
    """What `geodesic.py.jinja` renders.

    Attributes:
        axes: The lower bound, the upper bound and the period (or 0) of each coordinate.
        domain: The chart's other conditions, in the symbols ``z[i]``.
        metric: The m x m entries of g.
        forces: The same, and then the m components of the force.
    """

    axes: tuple[Axis, ...]
    domain: sp.Basic
    groups: tuple[IntegralGroup, ...]
    metric: Routine
    forces: Routine


def derive_geodesic_equation(manifold: Manifold) -> GeodesicEquation:
    m, chart = manifold.dimension, manifold.chart
    z, rate = (tuple(sp.Symbol(f"{name}[{i}]", real=True) for i in range(m)) for name in ("z", "rate"))
    names = dict(zip(chart.coordinates, z, strict=True))
    g = manifold.g.xreplace(names)
    outputs = sp.Tuple(*g, *_force(g, z, rate))
    groups, known = _grouped(outputs)
    outputs = outputs.xreplace(known).args
    inputs = {"z": z, "known": tuple(known.values())}
    free = (-sp.oo, sp.oo)
    axes = ((*chart.bounds.get(s, free), chart.periodic.get(s, 0)) for s in chart.coordinates)
    return GeodesicEquation(
        tuple((float(lower), float(upper), float(period)) for lower, upper, period in axes),
        sp.And(*chart.domain).xreplace(names),
        groups,
        Routine("metric_entries", "The metric, row by row.", inputs, outputs[: m * m]),
        Routine("forces", "The metric, and then the force.", inputs | {"rate": rate}, outputs),
    )


def _force(g: sp.MatrixBase, z: tuple[sp.Symbol, ...], rate: tuple[sp.Symbol, ...]) -> list[sp.Expr]:
    """The lowered Christoffel symbols contracted twice with the rate, without forming them.

    Equal terms of the metric are taken together, so the cost follows the number of different ones.
    """
    places: dict[sp.Expr, list[tuple[int, int]]] = defaultdict(list)
    for (i, j), entry in sorted(g.todok().items()):
        for term in sp.Add.make_args(entry):
            places[term].append((i, j))
    force: list[list[sp.Expr]] = [[] for _ in z]
    for pairs, partials in zip(places.values(), gradients(places, z), strict=True):
        change = sp.Add(*(partial * rate[k] for k, partial in partials.items()))
        rows = {i: sp.Add(*(rate[j] for row, j in pairs if row == i)) for i, _ in pairs}
        energy = sp.Add(*(rate[i] * row for i, row in rows.items()))
        for i, row in rows.items():
            force[i].append(change * row)
        for k, partial in partials.items():
            force[k].append(sp.Mul(-sp.S.Half, partial, energy))
    return [sp.Add(*terms) for terms in force]


def _grouped(exprs: sp.Tuple) -> tuple[tuple[IntegralGroup, ...], dict[Quadrature, sp.Symbol]]:
    members = defaultdict(list)
    for integral in sorted(exprs.atoms(Quadrature), key=str):
        members[integral.measure, integral.parameters, integral.args].append(integral)
    groups: list[IntegralGroup] = []
    known: dict[Quadrature, sp.Symbol] = {}
    for integrals in members.values():
        groups.append(IntegralGroup(tuple(map(type, integrals)), integrals[0].args, len(known)))
        for integral in integrals:
            known[integral] = sp.Symbol(f"known[{len(known)}]", real=True)
    return tuple(groups), known


def derive_metric_jet(manifold: Manifold) -> Routine:
    """The metric's derivatives ``d_k g_ij``, and then ``d_l d_k g_ij``, with the indices in that order."""
    z, entries = manifold.coordinates, list(manifold.g)
    first = [partials.get(k, sp.S.Zero) for k, partials in product(range(len(z)), gradients(entries, z))]
    second = [partials.get(k, sp.S.Zero) for k, partials in product(range(len(z)), gradients(first, z))]
    return Routine(
        "metric_jet", "The first and second derivatives of the metric.", {"z": z}, (*first, *second)
    )
