"""Principal components in a kernel's feature space."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from symham.declare.chart import ChartLike
from symham.declare.kernel import Kernel, positive_number
from symham.dynamics.field import Field
from symham.geometry.arguments import as_component_count, require_batch
from symham.geometry.components import Projection, canonical_order, signs
from symham.geometry.features import derivatives_at, finite, kernel_field, kernel_manifold, values_at
from symham.geometry.manifold import Manifold
from symham.runtime import memory
from symham.runtime.functionals import Functionals
from symham.solvers.components import principal_components
from symham.solvers.expansions import Expansion, summed_over_sites

# By the number of points. Each is far below the sampling error of the components.
TOLERANCES = {1000: 1e-10, 20_000: 1e-6, math.inf: 1e-4}


def kernel_pca(
    kernel: Kernel,
    points: ArrayLike,
    n_components: int = 2,
    chart: ChartLike | None = None,
    *,
    tolerance: float | None = None,
) -> "KernelPCA":
    """Kernel principal component analysis.

    Args:
        kernel: Any kernel, such as a family's natural one. A length scale left open becomes the
            root-mean-square distance between the points' features.
        points: (n, m).
        n_components: How many to keep.
        chart: What the columns are. By default they are the kernel's features.
        tolerance: Roughly a bound on the scores' relative error: by default 1e-10 for up to 1,000 points,
            1e-6 for up to 20,000, and 1e-4 for more.
    """
    field, rows, single = kernel_field(kernel, chart, points)
    require_batch(rows, single)
    k = as_component_count(n_components, max(len(rows), 2), "the number of points")
    memory.require(32 * len(rows) * k, f"Finding {k:,} components of {len(rows):,} points", "Ask for fewer.")
    for loops, atoms in zip(field.loops, values_at(field, rows), strict=True):
        finite(loops.diagonal(atoms), rows)
    default = next(value for most, value in TOLERANCES.items() if len(rows) <= most)
    tolerance = default if tolerance is None else positive_number(tolerance, "tolerance")
    order = canonical_order(rows)
    atoms_in_order = values_at(field, rows[order])
    found = principal_components(
        [loops.plain for loops in field.loops], atoms_in_order, len(rows), k, tolerance
    )
    flips = signs(found.scores)
    expansions = tuple(replace(part, weights=part.weights * flips) for part in found.expansions)
    scores = (found.scores * flips)[np.argsort(order)]
    return KernelPCA(
        field.system.chart, rows.copy(), scores, found.total_variance, field, expansions, found.offset * flips
    )


@dataclass(frozen=True, eq=False, repr=False)
class KernelPCA(Projection):
    """What `kernel_pca` returns."""

    _field: Field
    _expansions: tuple[Expansion, ...]
    _offset: np.ndarray

    @property
    def kernel(self) -> Kernel:
        """The kernel that was used, with all its numbers."""
        return cast(Kernel, self._field.kernel)

    @cached_property
    def manifold(self) -> Manifold:
        """The chart with the metric that the kernel induces."""
        return kernel_manifold(self.kernel, self.chart)

    def _transform(self, rows: np.ndarray) -> np.ndarray:
        return self._applied(values_at(self._field, rows), rows) - self._offset

    def _arrows(self, rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return self._applied(derivatives_at(self._field, rows, vectors), rows)

    def _applied(self, functionals: list[Functionals], rows: np.ndarray) -> np.ndarray:
        pairs = zip(self._expansions, functionals, strict=True)
        return finite(
            np.sum([summed_over_sites(part(sites), len(rows)) for part, sites in pairs], axis=0), rows
        )
