"""A fit to trajectories in progress, and the steps that improve it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from numpy.linalg import norm

from symham.dynamics.field import Field
from symham.errors import InputError
from symham.learning.estimation import Step
from symham.learning.fitting import Settings, first_settings, retuned, solved
from symham.learning.integrals import Integrals
from symham.learning.problem import Problem
from symham.runtime.functionals import Array
from symham.solvers.likelihood import LEAST_SHIFT
from symham.solvers.observations import RidgeError
from symham.trajectories import rows
from symham.trajectories.guesses import with_rough_estimates, with_smooth_kernel
from symham.trajectories.measurements import Measurements
from symham.trajectories.noise import estimated_noise
from symham.trajectories.remeshing import remeshed
from symham.trajectories.shooting import Noise
from symham.trajectories.smoothing import Smoothing

_HANDFUL, _SCARCE, _PLENTY = 20, 150, 2000  # Rows.
_INTERPOLATING, _LIGHT, _FIRM = 1e-10, 1e-7, 1e-3  # Ridges, as shares of the Gram diagonal.
_GOOD, _POOR = 1e-3, 0.2  # Shares of the integrals that a smooth kernel leaves unexplained.
_RETREAT = 1.5  # Octaves.
_GLANCE = 500  # Rows.
_LOOSENING = 100  # Scarce data start from more process noise.
_DAMPINGS = 10.0 ** np.arange(-3, 3)
_ROUNDING = 1e-12
_PROBES = 200


@dataclass(frozen=True, eq=False)
class Refinement:
    """A model, the paths that suit it, and the rows that it was fitted to.

    Attributes:
        problem: What is asked.
        settings: The model, with its kernel and shift.
        smoothing: The paths.
        evidence: The rows.
        unit: Their standard deviation. They are scaled like velocities, so a ridge is like that of `fit`.
        distance: By how much the last step changed their predictions, squared and in units of their variance.
        fading: Whether the process noise is on its way to zero.
        step: The last linear solve.
    """

    problem: Problem
    settings: Settings
    smoothing: Smoothing
    evidence: Integrals
    unit: float
    distance: float = np.inf
    fading: bool = False
    step: Step | None = None

    @classmethod
    def begun(cls, problem: Problem, measurements: Measurements) -> "Refinement":
        """The fit to integrals along splines, which needs no model to start from."""
        paths = measurements.splined()
        noise = paths.first_noise()
        evidence, unit = rows.like_velocities(paths.integrals(noise))
        settings = first_settings(problem, evidence)
        settings = with_rough_estimates(problem, settings, evidence) if problem.estimated else settings
        settings = _solved(problem, _tuned(problem, settings, evidence, smooth=True), evidence)
        if len(evidence.values) < _SCARCE:
            noise = Noise(noise.measurement, _LOOSENING * noise.process)
        elif norm(evidence.residuals(settings.dynamics)) > _POOR * norm(evidence.values):
            settings = _solved(problem, _tuned(problem, settings, evidence, smooth=False), evidence)
        if paths.mesh.coupled:
            exact, given = (
                _kinematic(settings.dynamics, evidence.states),
                measurements.recording.values.shape[1],
            )
            paths = replace(paths, measured=given) if exact[:given].all() else paths
            noise = Noise(noise.measurement[: paths.measured], np.where(exact, 0, noise.process))
        return cls(problem, settings, Smoothing.settled(paths, settings.dynamics, noise), evidence, unit)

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
        """With the noise, mesh and rows that suit the model, and a kernel that is tuned or left smooth."""
        smoothing, guess = self.smoothing, self.smoothing.noise
        noise, fading = estimated_noise(smoothing.shots, guess)
        if other := remeshed(smoothing.under(noise)):
            smoothing, (noise, fading) = other, estimated_noise(other.shots, guess)
        smoothing = smoothing.under(noise)
        evidence, unit = rows.like_velocities(smoothing.evidence())
        settings = _tuned(self.problem, self.settings, evidence, smooth, smoothing.dynamics)
        return Refinement(
            self.problem, settings, smoothing, evidence, unit, fading=fading and self.size < _PLENTY
        )

    def surveyed(self) -> "Refinement":
        """With the kernel's scales searched on plain integrals, where no coordinate outweighs the rest."""
        paths = self.smoothing.paths
        evidence, _ = rows.like_velocities(paths.integrals(paths.first_noise()))
        if norm(evidence.residuals(self.settings.dynamics)) > _GOOD * norm(evidence.values):
            return replace(self, settings=_tuned(self.problem, self.settings, evidence, smooth=False))
        share = min(_GLANCE / len(evidence.values), 1)  # Short scales are dear, and have little to find.
        settings = _tuned(
            self.problem, self.settings, evidence.at_most(ceil(share * evidence.groups)), smooth=False
        )
        return replace(
            self, settings=replace(settings, search=settings.search and replace(settings.search, share=share))
        )

    def renewed(self) -> "Refinement":
        """With the rows along the present paths."""
        return replace(self, evidence=rows.scaled(self.smoothing.evidence(), self.unit))

    def stepped(self) -> "Refinement":
        """After a Gauss-Newton step, corrected or damped until it gains what it promises."""
        settings, step = _stepped(self.problem, self.settings, self.evidence)
        before, ceiling = self._residuals(self.smoothing.dynamics), 0.0
        for smoothing in self._trials(settings, step):
            after = self._residuals(smoothing.dynamics)
            distance, promised = float(norm(after - before)) ** 2, float(after @ after)
            # The misfit may rise only as far as the ridge asks for.
            ceiling = ceiling or max(float(before @ before), promised + 0.25 * distance)
            if smoothing.misfit < min(promised + 0.75 * distance, ceiling) + self.tolerance / 2:
                break
        else:
            smoothing, distance = self.smoothing, 0.0
        settings = replace(settings, dynamics=smoothing.dynamics)
        return replace(self, settings=settings, smoothing=smoothing, distance=distance, step=step)

    def _trials(self, settings: Settings, step: Step) -> Iterator[Smoothing]:
        """The full step, a second from where that ends, and ever shorter ones."""
        # A step may leave a parameter's sign, or meet a singularity.
        with suppress(InputError, RidgeError):
            yield (full := _taken(step, self.smoothing))
            evidence = rows.scaled(full.evidence(), self.unit)
            yield _taken(_stepped(self.problem, replace(settings, dynamics=full.dynamics), evidence)[1], full)
        for damping in _DAMPINGS:
            with suppress(InputError, RidgeError):
                anchored = rows.anchored(self.evidence, self.smoothing.dynamics, damping)
                yield _taken(
                    _stepped(replace(self.problem, method="auto"), self.settings, anchored)[1], self.smoothing
                )

    def _residuals(self, dynamics: Field) -> Array:
        return self.evidence.residuals(dynamics) / self.unit


def _taken(step: Step, present: Smoothing) -> Smoothing:
    return Smoothing.settled(present.paths, step.result(), present.noise)


def _solved(problem: Problem, settings: Settings, evidence: Integrals) -> Settings:
    return replace(settings, dynamics=solved(problem, settings, evidence).result())


def _stepped(problem: Problem, settings: Settings, evidence: Integrals) -> tuple[Settings, Step]:
    """A shift that was tuned to the edge of rounding on other rows may have to grow for these."""
    free = settings.known.free(problem.estimated)
    try:
        return settings, Step.taken(settings.dynamics, evidence, free, settings.shift, problem.method)
    except RidgeError:
        if problem.ridge is not None or settings.search is None:
            raise
        return _stepped(problem, replace(settings, shift=10 * settings.shift), evidence)


def _tuned(
    problem: Problem, settings: Settings, evidence: Integrals, smooth: bool, best: Field | None = None
) -> Settings:
    """A handful of rows, no more than a quadratic has coefficients, show no noise and are taken as exact."""
    size, d = len(evidence.values), evidence.states.shape[1]
    if problem.ridge is None and size <= min(d * (d + 3) / 2, _HANDFUL):
        return with_smooth_kernel(settings, evidence, _INTERPOLATING)
    if smooth:
        return with_smooth_kernel(settings, evidence, _FIRM if size < _SCARCE else _LIGHT)
    if settings.search and settings.search.level < LEAST_SHIFT + 1:
        # Rounding errors now limit the fit, and they grow with the length scales. So those start shorter.
        powers = zip(settings.search.position, settings.knobs.start, strict=True)
        position = tuple(min(power, max(power - _RETREAT, start)) for power, start in powers)
        settings = replace(settings, search=replace(settings.search, position=position, score=np.inf))
    return _with_given_shift(
        problem,
        retuned(problem, settings, rows.doubted(evidence, best or settings.dynamics), widely=True),
        evidence,
    )


def _with_given_shift(problem: Problem, settings: Settings, evidence: Integrals) -> Settings:
    return replace(settings, shift=problem.shift_for(evidence) or settings.shift)


def _kinematic(dynamics: Field, states: Array) -> Any:
    """(d,): whether a coordinate's rate is just another coordinate, whatever was learned."""
    states = states[:: len(states) // _PROBES + 1]
    misses = np.abs(dynamics.vector_field(states)[:, :, None] - states[:, None, :]).max(axis=0)
    np.fill_diagonal(misses, np.inf)
    return (misses < 1e-12 * np.abs(states).max(axis=0)).any(axis=1)
