"""The geodesic equation of a metric, ``g z'' = -force(z, z')``."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import sympy as sp

from symham.algebra.calculus import gradients
from symham.algebra.quadrature import Quadrature
from symham.declare.chart import Chart
from symham.derivation.routine import Routine
from symham.derivation.tails import in_small_erfc, with_bessel_tail
from symham.errors import LimitError
from symham.geometry.manifold import Manifold

LARGEST_JET = 10

Axis = tuple[float, float, float]


@dataclass(frozen=True)
class IntegralGroup:
    """Quadratures that share their nodes, and where their values go in the routines' input `known`."""

    integrals: tuple[type, ...]
    arguments: tuple[sp.Expr, ...]
    offset: int


@dataclass(frozen=True)
class GeodesicEquation:
    """What `geodesic.py.jinja` renders.

    Attributes:
        axes: The lower bound, the upper bound and the period (or 0) of each coordinate.
        domain: What else a point must meet, in the symbols ``z[i]``.
        clearance: The rate of the sum of the logarithms of the domain's margins, or None if it has none.
        metric: The m x m entries of g.
        forces: The same, and then the m components of the force.
    """

    axes: tuple[Axis, ...]
    domain: tuple[sp.Basic, ...]
    clearance: sp.Expr | None
    groups: tuple[IntegralGroup, ...]
    metric: Routine
    forces: Routine


def derive_geodesic_equation(manifold: Manifold) -> GeodesicEquation:
    m, chart = manifold.dimension, manifold.chart
    z, rate = (tuple(sp.Symbol(f"{name}[{i}]", real=True) for i in range(m)) for name in ("z", "rate"))
    names = dict(zip(chart.coordinates, z, strict=True))
    # 1 - p - q and p + q - 1 round differently, which beside an edge would leave the metric indefinite.
    g = manifold.g.xreplace(names).applyfunc(sp.signsimp).applyfunc(in_small_erfc).applyfunc(with_bessel_tail)
    outputs = sp.Tuple(*g, *_force(g, z, rate))
    groups, known = _grouped(outputs)
    outputs = outputs.xreplace(known).args
    inputs = {"z": z, "known": tuple(known.values())}
    axes, conditions = _axes(chart)
    domain = tuple(condition.xreplace(names) for condition in conditions)
    return GeodesicEquation(
        axes,
        domain,
        _clearance(domain, z, rate),
        groups,
        Routine("metric_entries", "The metric, row by row.", inputs, outputs[: m * m]),
        Routine("forces", "The metric, and then the force.", inputs | {"rate": rate}, outputs),
    )


def _axes(chart: Chart) -> tuple[tuple[Axis, ...], list[sp.Basic]]:
    """The axes, and the conditions that they leave to be tested.

    A coordinate that the domain mentions is not stretched: that would bend a flat edge, such as a simplex's,
    and paths that run close beside it.
    """
    tied = {symbol for condition in chart.domain for symbol in condition.free_symbols}
    stretched = {s: ends for s, ends in chart.bounds.items() if s not in tied and s not in chart.periodic}
    axes = ((*stretched.get(s, (-sp.oo, sp.oo)), chart.periodic.get(s, 0)) for s in chart.coordinates)
    conditions = [c for c in chart.conditions if c.free_symbols & tied]
    return tuple((float(lower), float(upper), float(period)) for lower, upper, period in axes), conditions


def _clearance(
    domain: tuple[sp.Basic, ...], z: tuple[sp.Symbol, ...], rate: tuple[sp.Symbol, ...]
) -> sp.Expr | None:
    """Where the metric blows up, a geodesic can touch the edge and turn back, all within one smooth step.

    This rate has a pole at such a touch, so an integrator that carries it along cannot miss one.
    """
    parts = (part for condition in domain for part in sp.And.make_args(condition))
    margins = [
        part.gts - part.lts for part in parts if isinstance(part, (sp.StrictGreaterThan, sp.StrictLessThan))
    ]
    changes = (_contracted(row, rate) for row in gradients(margins, z))
    return (
        sp.Add(*(change / margin for change, margin in zip(changes, margins, strict=True)))
        if margins
        else None
    )


def _force(g: sp.MatrixBase, z: tuple[sp.Symbol, ...], rate: tuple[sp.Symbol, ...]) -> list[sp.Expr]:
    """The lowered Christoffel symbols contracted twice with the rate, without forming them.

    Equal terms of the metric are taken together. The cost then follows the number of different ones, and
    a term that blows up at an edge multiplies a sum of rates that has already cancelled.
    """
    patterns: dict[sp.Expr, dict[int, sp.Expr]] = defaultdict(lambda: defaultdict(lambda: sp.S.Zero))
    for (i, j), entry in sorted(g.todok().items()):
        for weight, term in (term.as_coeff_Mul() for term in sp.Add.make_args(entry)):
            patterns[term][i] += weight * rate[j]
    force: list[list[sp.Expr]] = [[] for _ in z]
    for rows, partials in zip(patterns.values(), gradients(patterns, z), strict=True):
        change, energy = _contracted(partials, rate), _contracted(rows, rate)
        for i, row in rows.items():
            force[i].append(change * row)
        for k, partial in partials.items():
            force[k].append(sp.Mul(-sp.S.Half, partial, energy))
    return [sp.Add(*terms) for terms in force]


def _contracted(covector: Mapping[int, sp.Expr], rate: tuple[sp.Symbol, ...]) -> sp.Expr:
    """The covector times the rate, with equal components factored out."""
    shared = defaultdict(list)
    for k, component in covector.items():
        shared[component].append(rate[k])
    return sp.Add(*(component * sp.Add(*rates) for component, rates in shared.items()))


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


@dataclass(frozen=True)
class MetricJet:
    """The metric's derivatives ``d_k g_ij`` and then ``d_l d_k g_ij``, with the indices in that order.

    Attributes:
        groups: The integrals that make up the routine's input `known`, with routines for their arguments.
    """

    groups: tuple[tuple[tuple[type, ...], Routine], ...]
    routine: Routine


def derive_metric_jet(manifold: Manifold) -> MetricJet:
    z = manifold.coordinates
    if len(z) > LARGEST_JET:
        raise LimitError(f"The curvature is compiled in up to {LARGEST_JET} dimensions, not in {len(z)}.")

    def differentiated(exprs: list[sp.Expr]) -> list[sp.Expr]:
        return [partials.get(k, sp.S.Zero) for k, partials in product(range(len(z)), gradients(exprs, z))]

    first = differentiated(list(map(with_bessel_tail, manifold.g)))
    outputs = sp.Tuple(*first, *differentiated(first))
    groups, known = _grouped(outputs)
    inputs = {"z": z, "known": tuple(known.values())}
    return MetricJet(
        tuple(
            (g.integrals, Routine("arguments", "Those of some integrals.", {"z": z}, g.arguments))
            for g in groups
        ),
        Routine(
            "metric_jet", "The metric's first and second derivatives.", inputs, outputs.xreplace(known).args
        ),
    )
