"""`Model`: a fit's three records, with all that users can do with them.

What fits again, or fits a formula, is imported on use, since a saved model opens sooner without it.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import sympy as sp
from numpy.typing import ArrayLike

from symham import gauge, symmetries
from symham.declare.system import System
from symham.dynamics.inputs import Inputs
from symham.files import models as files
from symham.learning import sites as local_laws
from symham.learning.evidence import Evidence, Samples
from symham.learning.fitted import Fitted
from symham.learning.posterior import Posterior
from symham.learning.summary import Summary, summarised
from symham.model.dynamics import Dynamics
from symham.runtime.atomic import StrPath
from symham.runtime.functionals import Array, Indices


class Model(Fitted, Dynamics):
    """Learned dynamics, with the data that they came from. Printing one gives its `summary`."""

    @classmethod
    def holding(cls, fitted: Fitted) -> Self:
        return cls.of(fitted, fitted.report, fitted.training).keeping(fitted.factor)

    def vector_field_std(self, z: ArrayLike, inputs: Inputs = None) -> Array:
        """The posterior standard deviation of each component of the field: shape (d,) or (n, d)."""
        return self._posterior.field_std(z, inputs)

    def hamiltonian_std(self, z: ArrayLike, reference: ArrayLike, inputs: Inputs = None) -> Any:
        """That of h(z) - h(reference). Across leaves it includes the Casimirs, which no data determine."""
        return self._posterior.energy_std(z, reference, inputs)

    def updated(
        self,
        z: ArrayLike,
        zdot: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        retune: bool | None = None,
        inputs: Inputs = None,
        energies: ArrayLike | None = None,
    ) -> Self:
        """The fit to the old and these new samples.

        What was tuned is tuned again if the new samples surprise the model or add half to their number.
        With ``retune=False`` every setting is kept, and with ``True`` they are tuned again in any case.
        ``energies`` must have the same constant as earlier ones.
        """
        from symham.learning.updating import updated

        return self.holding(updated(self, z, zdot, weights, retune, inputs, energies))

    def aligned(self, z: ArrayLike, energies: ArrayLike, **options: Any) -> Self:
        """The model plus the function of the Casimirs that best matches known energies."""
        return gauge.aligned(self, z, energies, **options)

    def formula(self, terms: Sequence[sp.Expr] | None = None, **options: Any) -> sp.Expr:
        """A short expression for H, up to Casimirs, in polynomials of the features or in the given terms."""
        from symham.formulas import formula

        return formula(self, terms, **options)

    def refitted(self, terms: Any = None) -> Self:
        """The fit to the same data with no kernel, and a factor for each term: by default `formula`'s."""
        from symham.formulas.refitting import refitted

        return self.holding(refitted(self, terms))

    def conserved_momenta(self) -> list[sp.Expr]:
        """The momenta that the kernel's symmetry makes this model conserve."""
        return symmetries.conserved_momenta(self)

    def site_energy(self, features: ArrayLike, part: int = 0) -> Any:
        """The local function of `Kernel.summed_over`, at (m,) or (n, m) values of a site's features.

        Data fix it only up to what adds a Casimir to h: a constant, and on a ring often a linear term.
        """
        return local_laws.site_energy(self, features, part)

    def moved_to(
        self,
        system: System,
        *sites: Sequence[Sequence[sp.Expr]],
        known: sp.Expr | None = None,
        forces: Sequence[Sequence[sp.Expr]] = (),
    ) -> Self:
        """The same local laws on another system. The model has no samples there, and so no error bars.

        Args:
            system: The other system. Those of its parameters that the model estimated take their estimates.
            *sites: Its sites, for each `Kernel.summed_over` in the kernel, from left to right.
            known: Its known part. Needed if the model has one.
            forces: Its forces, one for each of the model's, whose coefficients they take.
        """
        return self.holding(local_laws.moved_to(self, system, sites, known, forces))

    def in_chart(self, chart: Any, old_coordinates: Sequence[sp.Expr] | None = None) -> Self:
        """The same model in another chart. It leaves its data behind, and so has no error bars."""
        return Dynamics.in_chart(self.detached(), chart, old_coordinates)

    @cached_property
    def summary(self) -> Summary:
        """What was fitted and how well."""
        return summarised(self)

    @property
    def ridge(self) -> float | None:
        """The ridge that was used, or ``None`` without a kernel."""
        return self.report.ridge

    @property
    def method(self) -> str:
        """The solver that was used."""
        return self.report.method

    @property
    def variance(self) -> float:
        """The estimated variance of the noise, in the model's metric."""
        return self.report.variance

    @property
    def parameter_errors(self) -> Mapping[sp.Symbol, float]:
        """Each estimated parameter's standard error: infinite if the data cannot determine it."""
        return self.report.parameter_errors

    @property
    def force_errors(self) -> tuple[float, ...]:
        """Likewise for each force's coefficient."""
        return self.report.force_errors

    @property
    def held(self) -> tuple[sp.Symbol, ...]:
        """The undetermined parameters that were left at their guesses."""
        return self.report.held

    @property
    def states(self) -> tuple[Array, ...] | None:
        """After a fit to trajectories, each one's denoised states."""
        return self.report.states

    @property
    def forecast_error(self) -> Mapping[str, float] | None:
        """After a fit to trajectories, the error of forecasts on stretches that were held out."""
        return self.report.forecast_error

    @property
    def outliers(self) -> Indices | tuple[Indices, ...]:
        """The indices of the samples that the fit set aside. For trajectories, an array for each run."""
        return self.report.outliers

    @property
    def samples(self) -> Evidence | None:
        """The data. A model fitted on a cluster keeps some, and one moved to another system keeps none."""
        return self.training.evidence if self.training else None

    @property
    def metric(self) -> sp.MatrixBase:
        """The metric in which errors were measured: the system's, with any estimated component weights."""
        metric = self.system.g
        scales = self.samples.noise.scales if isinstance(self.samples, Samples) else None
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

    @cached_property
    def _posterior(self) -> Posterior:
        return Posterior.of(self)

    def __str__(self) -> str:
        return str(self.summary)


def load(path: StrPath) -> Model:
    """Open a file that `Model.save` wrote. It holds no code, and none of its text is ever evaluated.

    Raises:
        FileError: The file is missing, damaged, no model, or from a newer version of symham.
        LimitError: It is past a limit on size.
    """
    return Model.holding(files.load(path))
