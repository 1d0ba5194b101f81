"""A fit to trajectories in progress, and the steps that improve it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.linalg import norm

from symham.dynamics import Dynamics
from symham.errors import InputError
from symham.learning.evidence import Integrals
from symham.learning.fitting import Fit
from symham.learning.problem import Problem
from symham.runtime.functionals import Array
from symham.runtime.solving.observations import RidgeError
from symham.trajectories import rows
from symham.trajectories.guesses import with_rough_estimates, with_smooth_kernel
from symham.trajectories.measurements import Measurements
from symham.trajectories.noise import estimated_noise
from symham.trajectories.remeshing import remeshed
from symham.trajectories.shooting import Noise
from symham.trajectories.smoothing import Smoothing

_HANDFUL, _SCARCE, _PLENTY = 20, 150, 2000  # Rows.
_INTERPOLATING, _LIGHT, _FIRM = 1e-10, 1e-7, 1e-3  # Ridges, as shares of the Gram diagonal.
_POOR = 0.2  # The share of the integrals that a smooth kernel may leave unexplained.
_LOOSENING = 100  # Scarce data start from more process noise.
_DAMPINGS = 10.0 ** np.arange(-3, 3)
_ROUNDING = 1e-12
_PROBES = 200


@dataclass(frozen=True, eq=False)
class Refinement:
    """A model, the paths that suit it, and the rows that it was fitted to.

    Attributes:
        problem: What is asked. The fit's own may have a provisional ridge.
        fit: The model.
        smoothing: The paths.
        evidence: The rows.
        unit: Their standard deviation. They are scaled like velocities, so a ridge means what it does in `fit`.
        distance: By how much the last step changed their predictions, squared and in units of their variance.
        fading: Whether the process noise is on its way to zero.
    """

    problem: Problem
    fit: Fit
    smoothing: Smoothing
    evidence: Integrals
    unit: float
    distance: float = np.inf
    fading: bool = False

    @classmethod
    def begun(cls, problem: Problem, measurements: Measurements) -> "Refinement":
        """The fit to integrals along splines, which needs no model to start from."""
        paths = measurements.splined()
        noise = paths.first_noise()
        evidence, unit = rows.like_velocities(paths.integrals(noise))
        fit = Fit.begun(problem, evidence)
        fit = with_rough_estimates(fit, evidence) if problem.estimated else fit
        fit = _tuned(problem, fit, evidence, smooth=True).solved(evidence)
        if len(evidence.values) < _SCARCE:
            noise = Noise(noise.measurement, _LOOSENING * noise.process)
        elif norm(evidence.residuals(fit.dynamics)) > _POOR * norm(evidence.values):
            fit = _tuned(problem, fit, evidence, smooth=False).solved(evidence)
        if paths.mesh.coupled:
            exact, given = _kinematic(fit.dynamics, evidence.states), measurements.recording.values.shape[1]
            paths = replace(paths, measured=given) if exact[:given].all() else paths
            noise = Noise(noise.measurement[: paths.measured], np.where(exact, 0, noise.process))
        return cls(problem, fit, Smoothing.settled(paths, fit.dynamics, noise), evidence, unit)

    @property
    def size(self) -> int:
        return len(self.evidence.values)

    @property
    def is_scarce(self) -> bool:
        return self.size < _SCARCE

    @property
    def tolerance(self) -> float:
        """A distance that the data cannot tell from none, or that the solver's rounding errors reach."""
        return 0.2 + 1e-3 * self.size + _ROUNDING * float(norm(self.evidence.values) / self.unit) ** 2

    def retuned(self, smooth: bool = False) -> "Refinement":
        """With the noise, the mesh and the rows that suit the model, and a kernel that is tuned or left smooth."""
        smoothing, guess = self.smoothing, self.smoothing.noise
        noise, fading = estimated_noise(smoothing.shots, guess)
        if other := remeshed(smoothing.under(noise)):
            smoothing, (noise, fading) = other, estimated_noise(other.shots, guess)
        smoothing = smoothing.under(noise)
        evidence, unit = rows.like_velocities(smoothing.evidence())
        fit = _tuned(self.problem, self.fit, evidence, smooth)
        return Refinement(self.problem, fit, smoothing, evidence, unit, fading=fading and self.size < _PLENTY)

    def renewed(self) -> "Refinement":
        """With the rows along the present paths."""
        return replace(self, evidence=rows.scaled(self.smoothing.evidence(), self.unit))

    def stepped(self) -> "Refinement":
        """After a Gauss-Newton step, damped as far as is needed for it to gain what it promises."""
        fit, present = _stepped(self.fit, self.evidence), self.smoothing
        before, ceiling = self._residuals(present.dynamics), 0.0
        for damping in (0.0, *_DAMPINGS):
            try:
                dynamics = (self._damped(damping) if damping else fit).step.result()  # type: ignore[union-attr]
                after = self._residuals(dynamics)
                smoothing = Smoothing.settled(present.paths, dynamics, present.noise)
            except (InputError, RidgeError):  # The step left a parameter's sign, or met a singularity.
                continue
            # The misfit may rise only as far as the ridge asks for.
            distance, ceiling = float(norm(after - before)) ** 2, ceiling or float(after @ after)
            allowed = min(after @ after + 0.75 * distance, max(before @ before, ceiling + 0.25 * distance))
            if smoothing.misfit < allowed + self.tolerance / 2:
                return replace(
                    self, fit=replace(fit, dynamics=dynamics), smoothing=smoothing, distance=distance
                )
        return replace(self, fit=replace(fit, dynamics=present.dynamics), distance=0.0)

    def _residuals(self, dynamics: Dynamics) -> Array:
        return self.evidence.residuals(dynamics) / self.unit

    def _damped(self, damping: float) -> Fit:
        fit, anchored = self.fit, rows.anchored(self.evidence, self.smoothing.dynamics, damping)
        ridge = fit.problem.ridge and fit.shift(self.evidence) / anchored.count
        return _stepped(replace(fit, problem=replace(fit.problem, ridge=ridge, method="auto")), anchored)


def _stepped(fit: Fit, evidence: Integrals) -> Fit:
    """A ridge that was tuned to the edge of rounding on other rows may have to grow for these."""
    try:
        return fit.stepped(evidence)
    except RidgeError:
        if fit.problem.ridge is not None or fit.tuning is None:
            raise
        return _stepped(replace(fit, tuning=replace(fit.tuning, shift=10 * fit.tuning.shift)), evidence)


def _tuned(problem: Problem, fit: Fit, evidence: Integrals, smooth: bool) -> Fit:
    """A handful of rows, no more than a quadratic has coefficients, show no noise and are taken as exact."""
    size, d = len(evidence.values), evidence.states.shape[1]
    if problem.ridge is None and size <= min(d * (d + 3) / 2, _HANDFUL):
        return with_smooth_kernel(fit, evidence, _INTERPOLATING)
    if smooth:
        return with_smooth_kernel(fit, evidence, _FIRM if size < _SCARCE else _LIGHT)
    return replace(fit, problem=problem).tuned(rows.doubted(evidence, fit.dynamics), widely=True)


def _kinematic(dynamics: Dynamics, states: Array) -> Any:
    """(d,): whether a coordinate's rate is just another coordinate, whatever was learned."""
    states = states[:: len(states) // _PROBES + 1]
    misses = np.abs(dynamics.vector_field(states)[:, :, None] - states[:, None, :]).max(axis=0)
    np.fill_diagonal(misses, np.inf)
    return (misses < 1e-12 * np.abs(states).max(axis=0)).any(axis=1)
