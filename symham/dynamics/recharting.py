"""A model in another chart. Its centres lie among the features, so nothing is fitted again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import sympy as sp

from symham.declare.changes import ChartChange
from symham.declare.chart import Chart, as_chart
from symham.declare.embeddings import coordinates_at
from symham.declare.kernel import Kernel, OnSites, Sum
from symham.declare.kernel_parts import ENERGY_LEVEL, Part, numbered
from symham.dynamics.field import Field
from symham.dynamics.unknown_forces import ForceKernel
from symham.errors import DeclarationError

Charted = TypeVar("Charted", bound=Field)


def in_chart(dynamics: Charted, chart: Chart | Sequence[sp.Symbol], old_coordinates: Any = None) -> Charted:
    """The same h and the same flows, with states and velocities in another chart.

    Args:
        dynamics: A model, or what `exact` returns.
        chart: The new chart.
        old_coordinates: As for `System.in_chart`. They may be left out if the new chart's embedding gives the
            same features for the same state. Then only the new chart's own inequalities hold.
    """
    old, chart = dynamics.system, as_chart(chart)
    if by_features := old_coordinates is None:
        old_coordinates = _through_features(old.chart, chart)
    system = old.in_chart(chart, old_coordinates, keep_domain=not by_features)
    change = ChartChange(old.chart, chart, old_coordinates, tuple(old.parameters))
    return replace(
        dynamics,
        system=system,
        known=change.function(dynamics.known),
        casimir_correction=change.function(dynamics.casimir_correction),
        kernel=_kernel(dynamics, change, system.chart),
        forces=tuple(map(change.vector_field, dynamics.forces)),
    )


def _through_features(old: Chart, new: Chart) -> list[sp.Expr]:
    if len(new.embedding) == len(old.embedding):
        coordinates = coordinates_at(old, new.embedding)
        if ChartChange(old, new, coordinates, ()).keeps_features(new):
            return coordinates
    raise DeclarationError(
        f"The new chart's {len(new.embedding)} features do not cover the same states as the model's "
        f"{len(old.embedding)}. Give it the same embedding, or give `old_coordinates`."
    )


def _kernel(dynamics: Field, change: ChartChange, chart: Chart) -> Kernel | None:
    """The kernel itself if it sees only the embedding, or else each part on its sites in the new chart."""
    kernel, declared = dynamics.kernel, [symbol for symbol in dynamics.parameters if symbol != ENERGY_LEVEL]
    if kernel is None or (
        _sees_only_features(kernel, dynamics.system.chart) and change.keeps_features(chart)
    ):
        return kernel
    if dynamics.layout.unknown_forces:
        return kernel.mapped(lambda piece: _moved(piece, change, dynamics.system.chart))
    first, *others = (
        _typed(part, dynamics).summed_over([[change.function(f) for f in site] for site in part.sites])
        for part in kernel.parts(dynamics.system.chart, declared)
    )
    return sum(others, first)


def _moved(piece: Kernel, change: ChartChange, old: Chart) -> Kernel | None:
    """One summand on its features in the new chart, if it has no summands itself."""
    if isinstance(piece, Sum | ForceKernel):
        return None
    if isinstance(piece, OnSites):
        return replace(piece, sites=tuple(tuple(map(change.function, site)) for site in piece.sites))
    if not _sees_only_features(piece, old):
        raise DeclarationError(f"Beside an unknown force, the kernel {piece} cannot move to another chart.")
    return piece.on([change.function(feature) for feature in old.embedding])


def _sees_only_features(kernel: Kernel, chart: Chart) -> bool:
    try:
        kernel.layout([sp.Dummy() for _ in chart.embedding])
    except DeclarationError:
        return False
    return True


def _typed(part: Part, dynamics: Field) -> Kernel:
    formula, settings = part.formula, dynamics.layout.settings
    values = {symbol: settings[k].value for symbol, k in zip(formula.settings, part.settings, strict=True)}
    return Kernel(formula.expression, numbered("u", formula.width), numbered("v", formula.width), values)
