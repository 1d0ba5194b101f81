"""A kernel as a map from a chart into its feature space, and the geometry that the map induces."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import shown
from symham.codegen.pairs import pair_loops
from symham.codegen.routines import compile_routine
from symham.declare.chart import Chart, as_chart
from symham.declare.kernel import Kernel, OnSites
from symham.declare.kernel_parts import Part, numbered
from symham.derivation.dynamics import conditions, tangent
from symham.derivation.routine import Routine
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.geometry.arguments import as_point, row_text
from symham.geometry.induced import induced_metric
from symham.geometry.manifold import Manifold
from symham.runtime.functionals import Functionals, PairLoops
from symham.runtime.states import as_numbers, singular_state
from symham.solvers.expansions import summed_over_sites

ChartLike = Chart | Sequence[sp.Symbol] | None


def kernel_manifold(kernel: Kernel, chart: Chart | Sequence[sp.Symbol]) -> Manifold:
    """The manifold whose metric a kernel induces: its mixed second derivative where the two points meet."""
    chart = as_chart(chart)
    return Manifold(chart, induced_metric(_checked(kernel).layout(chart), chart))


def tangent_projection(
    kernel: Kernel, base: ArrayLike, points: ArrayLike, chart: ChartLike = None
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
    features, rows, single = FeatureMap.fitted(kernel, chart, points)
    origin = as_point(base, features.chart, "base")
    m = origin.shape[1]
    axes = features.derivatives(np.repeat(origin, m, axis=0), np.eye(m))
    metric = features.inner(axes, axes, m, m)
    offsets = features.inner(features.values(rows), axes, len(rows), m) - features.inner(
        features.values(origin), axes, 1, m
    )
    components = np.linalg.solve(metric, offsets.T).T
    return components[0] if single else components


@dataclass(frozen=True)
class FeatureMap:
    """A kernel, with all its numbers, on a chart. Points become functionals, one set for each part."""

    kernel: Kernel
    chart: Chart

    @classmethod
    def fitted(cls, kernel: Kernel, chart: ChartLike, points: Any) -> tuple["FeatureMap", np.ndarray, bool]:
        """The map, and the points as rows. An open length scale becomes their typical distance."""
        chart = _default_chart(_checked(kernel), points) if chart is None else as_chart(chart)
        rows, single = as_states(points, chart, "points")
        layout = kernel.layout(chart)
        settings = [setting.value for setting in layout.settings]
        if None in settings:
            for part, atoms in zip(layout.parts, cls(kernel, chart).values(rows), strict=True):
                for position, _ in part.lengths:
                    shared = [
                        k
                        for other, k in part.lengths
                        if layout.settings[other].symbol == layout.settings[position].symbol
                    ]
                    spread = np.sqrt(2 * np.sort(atoms.points[:, shared], axis=0).var(axis=0).sum())
                    settings[position] = settings[position] or spread or 1.0
            kernel = kernel.with_settings(chart, [1.0 if value is None else value for value in settings])
        return cls(kernel, chart), rows, single

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return self.kernel.parts(self.chart)

    @cached_property
    def loops(self) -> list[PairLoops]:
        settings = np.array([setting.value for setting in self.kernel.layout(self.chart).settings], float)
        return [pair_loops(part.formula, settings[list(part.settings)]) for part in self.parts]

    def values(self, rows: np.ndarray) -> list[Functionals]:
        """The values at each point's sites."""
        if (
            self.chart.conditions
            and not (inside := compile_routine(conditions(self.chart))(rows).all(axis=1)).all()
        ):
            raise singular_state(rows, int(np.argmin(inside)))
        plain = all(part.sites == (self.chart.coordinates,) for part in self.parts)
        features = np.tile(rows, len(self.parts)) if plain else compile_routine(self._routine)(rows)
        return [Functionals.values(sites) for sites in self._by_part(finite(features, rows))]

    def derivatives(self, rows: np.ndarray, vectors: np.ndarray) -> list[Functionals]:
        """The derivatives there along a vector at each point."""
        changes = self._by_part(finite(compile_routine(tangent(self._routine))(rows, vectors), rows))
        return [
            Functionals(at.points, change[:, None])
            for at, change in zip(self.values(rows), changes, strict=True)
        ]

    def inner(self, rows: list[Functionals], columns: list[Functionals], n: int, k: int) -> np.ndarray:
        """The (n, k) inner products in the feature space."""
        blocks = (loops.matrix(a, b) for loops, a, b in zip(self.loops, rows, columns, strict=True))
        return np.sum([summed_over_sites(summed_over_sites(block, n).T, k).T for block in blocks], axis=0)

    @cached_property
    def _routine(self) -> Routine:
        features = tuple(feature for part in self.parts for site in part.sites for feature in site)
        return Routine("features", "The features at each site.", {"z": self.chart.coordinates}, features)

    def _by_part(self, features: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([len(part.sites) * part.formula.width for part in self.parts])
        blocks = np.split(features, ends[:-1], axis=1)
        return [block.reshape(-1, part.formula.width) for part, block in zip(self.parts, blocks, strict=True)]


def finite(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Values with a row for each point, or an error about the first point at which one is not finite."""
    if not np.isfinite(values).all():
        row = np.argmin(np.isfinite(values).reshape(len(rows), -1).all(axis=1))
        raise InputError(
            f"The kernel is not finite at {row_text('points', rows, int(row))}. Is that in its domain?"
        )
    return values


def _checked(kernel: Any) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise InputError(f"Expected a kernel, such as kernels.Gaussian(1.0), but got {shown(kernel)}.")
    return kernel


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
