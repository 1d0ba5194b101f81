"""A fitted model."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.dynamics import Dynamics
from symham.learning.evidence import Evidence, Samples
from symham.runtime.functionals import Array
from symham.symbolic.system import System

if TYPE_CHECKING:
    from symham.learning.posterior import Posterior
    from symham.learning.summary import Summary
    from symham.runtime.solving.lowrank import Reduction

_LARGEST_KEPT_FACTOR = 2**28  # Bytes.


@dataclass(frozen=True, eq=False, repr=False)
class Model(Dynamics):
    """Learned dynamics, with the data that they came from. Printing one gives its `summary`.

    Attributes:
        ridge: The ridge that was used, or ``None`` without a kernel.
        method: The solver that was used.
        samples: The data, for error bars and updates. A model fitted on a cluster keeps some of them,
            and one moved to another system keeps none.
        variance: The estimated variance of the noise, in the model's metric.
        parameter_errors: Each estimated parameter's standard error: infinite if the data cannot determine it.
        force_errors: Likewise for each force's coefficient.
        held: The undetermined parameters that were left at their guesses.
        casimir_correction: The function of the Casimirs that `aligned` added to the known part.
        states: After a fit to trajectories, each one's denoised states.
        forecast_error: After a fit to trajectories, the error of forecasts on stretches that were held out.
        reduction: After a fit on a cluster, the sums over all samples.
        count: Then also their number.
        floors: The rounding floors of the field and of h, where there are no samples to measure them at.
    """

    ridge: float | None = None
    method: str = "dense"
    samples: Evidence | None = None
    variance: float = math.nan
    parameter_errors: Mapping[sp.Symbol, float] = field(default_factory=dict)
    force_errors: tuple[float, ...] = ()
    held: tuple[sp.Symbol, ...] = ()
    casimir_correction: sp.Expr = sp.S.Zero
    states: tuple[Array, ...] | None = None
    forecast_error: Mapping[str, Any] | None = None
    reduction: "Reduction | None" = None
    count: float | None = None
    floors: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for array in vars(self.samples).values() if isinstance(self.samples, Samples) else ():
            if array is not None:
                array.flags.writeable = False

    def vector_field_std(self, z: ArrayLike) -> Array:
        """The posterior standard deviation of each component of the field: shape (d,) or (n, d)."""
        return self._posterior.field_std(z)

    def hamiltonian_std(self, z: ArrayLike, reference: ArrayLike) -> Any:
        """That of h(z) - h(reference). Across leaves it includes the Casimirs, which no data determine."""
        return self._posterior.energy_std(z, reference)

    def updated(self, z: ArrayLike, zdot: ArrayLike, weights: ArrayLike | None = None) -> "Model":
        """The fit to the old and these new samples, with the same kernel, ridge and metric."""
        from symham.learning.updating import updated

        return updated(self, z, zdot, weights)

    def aligned(self, z: ArrayLike, energies: ArrayLike, **options: Any) -> "Model":
        """The model plus the function of the Casimirs that best matches known energies."""
        from symham.gauge import aligned

        return aligned(self, z, energies, **options)

    def formula(self, terms: Sequence[sp.Expr] | None = None, **options: Any) -> sp.Expr:
        """A short expression for H, up to Casimirs, in polynomials of the features or in the given terms."""
        from symham.formulas import formula

        return formula(self, terms, **options)

    def conserved_momenta(self) -> Any:
        """The momenta that the kernel's symmetry makes this model conserve."""
        from symham.symmetries import conserved_momenta

        return conserved_momenta(self)

    def site_energy(self, features: ArrayLike, part: int = 0) -> Any:
        """The local function of `Kernel.summed_over`, at (m,) or (n, m) values of a site's features."""
        from symham.sites import site_energy

        return site_energy(self, features, part)

    def moved_to(self, system: System, *sites: Sequence[Sequence[sp.Expr]], **options: Any) -> "Model":
        """The same local laws on another system, given its sites for each `Kernel.summed_over` in the kernel.

        `symham.sites.moved_to` describes the options.
        """
        from symham.sites import moved_to

        return moved_to(self, system, *sites, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model and its declaration to one file, which `symham.load` opens."""
        from symham.files.models import save

        save(self, path)

    @cached_property
    def summary(self) -> "Summary":
        """What was fitted and how well. Its held-out error takes one more fit, on at most 20,000 samples."""
        from symham.learning.summary import summarised

        return summarised(self)

    @property
    def metric(self) -> sp.MatrixBase:
        """The metric in which errors were measured: the system's, with any estimated component weights."""
        metric, scales = self.system.g, getattr(self.samples, "scales", None)
        if scales is None:
            return metric
        entries = {(i, j): float(scales[i] * scales[j]) * entry for (i, j), entry in metric.todok().items()}
        return metric.from_dok(*metric.shape, entries)

    @cached_property
    def norm(self) -> float:
        """The norm of the kernel part of h, in the kernel's function space."""
        square = sum(
            loops.applied(part, part).sum() for loops, part in zip(self.loops, self.expansions, strict=True)
        )
        return math.sqrt(max(square, 0))

    @property
    def undetermined(self) -> tuple[sp.Symbol | str, ...]:
        """The parameters, and the forces by number, that the data cannot determine."""
        errors = {**self.parameter_errors, **dict(zip(self.force_names, self.force_errors, strict=False))}
        return tuple(name for name, error in errors.items() if error == math.inf)

    @property
    def free(self) -> tuple[sp.Symbol, ...]:
        """The parameters that the fit moved."""
        return tuple(symbol for symbol in self.parameter_errors if symbol not in self.held)

    @property
    def shift(self) -> float:
        """Ridge times N."""
        return (self.ridge or 0.0) * (self.count or (self.samples.count if self.samples else 0.0))

    @property
    def rounding_floor(self) -> float:
        """The relative rounding noise of the field. Tightly tuned fits have large weights that cancel."""
        return self._floors[0]

    @property
    def energy_floor(self) -> float:
        """The absolute rounding noise of h."""
        return self._floors[1]

    @cached_property
    def _floors(self) -> tuple[float, float]:
        """Measured as second differences over steps too small to see any curvature."""
        if self.floors or self.samples is None or self.kernel is None:
            return self.floors or (0.0, 0.0)
        states = self.samples.states[:: len(self.samples.states) // 64 + 1]
        # Towards another sample, so that the steps stay in the chart, and exactly representable.
        steps = (states + 2.0**-30 * (np.roll(states, 1, axis=0) - states)) - states
        trios = [[f(states + k * steps) for k in range(3)] for f in (self.vector_field, self.hamiltonian)]
        (field_noise, energy_noise) = (
            np.sqrt(np.mean((a - 2 * b + c) ** 2, axis=0) / 6) for a, b, c in trios
        )
        spreads = self.samples.states.std(axis=0) + np.finfo(float).tiny ** 0.25
        speed = np.linalg.norm(np.sqrt(np.mean(trios[0][0] ** 2, axis=0)) / spreads)
        return float(np.linalg.norm(field_noise / spreads) / speed) if speed else 0.0, float(energy_noise)

    @cached_property
    def _posterior(self) -> "Posterior":
        from symham.learning.posterior import Posterior

        return Posterior.of(self)

    @property
    def factor(self) -> Any:
        """What the solver left that error bars and updates can reuse, or ``None``: they then factor anew."""
        return self.reduction or self.__dict__.get("_factor")

    def keeping(self, factor: Any) -> Self:
        if getattr(factor, "nbytes", 0) <= _LARGEST_KEPT_FACTOR:
            self.__dict__["_factor"] = factor
        return self

    def __str__(self) -> str:
        return str(self.summary)
