"""A kernel as a map from a chart into its feature space, and the geometry that the map induces."""

from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.codegen.routines import compile_routine
from symham.declare.chart import Chart, ChartLike, as_chart
from symham.declare.kernel import Kernel, OnSites, declared_kernel
from symham.declare.kernel_parts import numbered
from symham.declare.system import System
from symham.derivation.dynamics import conditions, feature_routine, tangent
from symham.dynamics.field import Field
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.geometry.arguments import as_point, row_text
from symham.geometry.kernel_metric import induced_metric
from symham.geometry.manifold import Manifold
from symham.runtime.functionals import Functionals
from symham.runtime.states import as_numbers, singular_state
from symham.solvers.expansions import summed_over_sites


def kernel_manifold(kernel: Kernel, chart: ChartLike) -> Manifold:
    """The manifold whose metric a kernel induces: its mixed second derivative where the two points meet."""
    chart = as_chart(chart)
    return Manifold(chart, induced_metric(declared_kernel(kernel).layout(chart), chart))


def tangent_projection(
    kernel: Kernel, base: ArrayLike, points: ArrayLike, chart: ChartLike | None = None
) -> np.ndarray:
    """Project the features of points onto the tangent plane at the feature of `base`.

    Args:
        kernel: Any kernel that a fit could use.
        base: The (m,) point of tangency.
        points: (m,) or (n, m).
        chart: By default the columns are the kernel's features.

    Returns:
        The components of the projections along the coordinates' tangent vectors, in the shape of `points`.
    """
    field, rows, single = kernel_field(kernel, chart, points)
    origin = as_point(base, field.system.chart, "base")
    m = origin.shape[1]
    axes = derivatives_at(field, np.repeat(origin, m, axis=0), np.eye(m))

    def along_axes(functionals: list[Functionals], n: int) -> np.ndarray:
        blocks = (
            loops.plain.matrix(a, b) for loops, a, b in zip(field.loops, functionals, axes, strict=True)
        )
        return np.sum([summed_over_sites(summed_over_sites(block, n).T, m).T for block in blocks], axis=0)

    offsets = along_axes(values_at(field, rows), len(rows)) - along_axes(values_at(field, origin), 1)
    components = np.linalg.solve(along_axes(axes, m), offsets.T).T
    return components[0] if single else components


def kernel_field(kernel: Kernel, chart: ChartLike | None, points: Any) -> tuple[Field, np.ndarray, bool]:
    """A field that holds only the kernel, and the points as rows.

    An open length scale becomes the points' typical distance.
    """
    chart = _default_chart(declared_kernel(kernel), points) if chart is None else as_chart(chart)
    rows, single = as_states(points, chart, "points")
    field = Field(System._assembled(chart, {}, None, None), kernel=declared_kernel(kernel))
    declared = field.layout.settings
    settings = [setting.value for setting in declared]
    if None in settings:
        for part, atoms in zip(field.layout.parts, values_at(field, rows), strict=True):
            for position, _ in part.lengths:
                shared = [k for i, k in part.lengths if declared[i].symbol == declared[position].symbol]
                spread = np.sqrt(2 * np.sort(atoms.points[:, shared], axis=0).var(axis=0).sum())
                settings[position] = settings[position] or spread or 1.0
        numbers = [1.0 if value is None else value for value in settings]
        field = replace(field, kernel=kernel.with_settings(chart, numbers))
    return field, rows, single


def values_at(field: Field, rows: np.ndarray) -> list[Functionals]:
    """For each of the kernel's parts, the values at each point's sites."""
    chart, parts = field.system.chart, field.layout.parts
    if chart.conditions and not (inside := compile_routine(conditions(chart))(rows).all(axis=1)).all():
        raise singular_state(rows, int(np.argmin(inside)))
    if all(part.sites == (chart.coordinates,) for part in parts):
        return [Functionals.values(rows)] * len(parts)
    features = compile_routine(feature_routine(field.form))(rows, ())
    return [Functionals.values(sites) for sites in _by_part(field, finite(features, rows))]


def derivatives_at(field: Field, rows: np.ndarray, vectors: np.ndarray) -> list[Functionals]:
    """The derivatives there along a vector at each point."""
    changes = compile_routine(tangent(feature_routine(field.form)))(rows, (), vectors, ())
    pairs = zip(values_at(field, rows), _by_part(field, finite(changes, rows)), strict=True)
    return [Functionals(at.points, change[:, None]) for at, change in pairs]


def _by_part(field: Field, features: np.ndarray) -> list[np.ndarray]:
    parts = field.layout.parts
    blocks = np.split(features, np.cumsum([len(p.sites) * p.formula.width for p in parts])[:-1], axis=1)
    return [block.reshape(-1, part.formula.width) for part, block in zip(parts, blocks, strict=True)]


def finite(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Values with a row for each point, or an error about the first point at which one is not finite."""
    if not np.isfinite(values).all():
        row = np.argmin(np.isfinite(values).reshape(len(rows), -1).all(axis=1))
        raise InputError(
            f"The kernel is not finite at {row_text('points', rows, int(row))}. Is that in its domain?"
        )
    return values


def _default_chart(kernel: Kernel, points: Any) -> Chart:
    """The symbols that the kernel was put on, or else one coordinate for each column."""
    if isinstance(kernel, OnSites) and all(feature.is_Symbol for feature in kernel.sites[0]):
        return Chart(kernel.sites[0])
    if hasattr(points, "columns"):
        return Chart([sp.Symbol(str(name), real=True) for name in points.columns])
    shape = as_numbers(points, "points").shape
    if len(shape) not in (1, 2) or not shape[-1]:
        raise InputError(f"points must have shape (n, m), not {shape}.")
    return Chart(numbered("z", shape[-1]))
