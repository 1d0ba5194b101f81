"""Alternates between the paths and the model, until each is the best for the other."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import diags_array, vstack

from symham.dynamics import Dynamics
from symham.errors import InputError
from symham.learning.estimation import Step
from symham.learning.evidence import Integrals
from symham.learning.fitting import Fit
from symham.learning.problem import Problem
from symham.runtime.functionals import Array
from symham.runtime.progress import progress
from symham.runtime.solving.observations import RidgeError
from symham.trajectories.defects import unresolved
from symham.trajectories.guesses import with_rough_estimates, with_smooth_kernel
from symham.trajectories.measurements import Measurements
from symham.trajectories.noise import estimated_noise
from symham.trajectories.shooting import Noise
from symham.trajectories.smoothing import Smoothing

_MOST_TUNINGS, _MOST_HALVINGS, _STEPS_A_FADING = 6, 4, 4
_PASSES, _WORK = (12, 80), 3e7  # Small problems are the hardest and the cheapest, so they get more passes.
_HANDFUL, _SCARCE, _PLENTY = 20, 150, 2000  # Rows.
_EXACT, _MILD = 1e-10, 1e-3  # Ridges, as shares of the Gram diagonal.
_AFFORDABLE_NODES = 10_000
_LOOSENING = 100
_FAR = 0.3  # A distance, for each row.
_DAMPINGS = 10.0 ** np.arange(-3, 3)
_ROUNDING = 1e-12
_PROBES = 200


@dataclass(frozen=True, eq=False)
class Refinement:
    """A fit to trajectories in progress.

    Attributes:
        fit: The model so far.
        smoothing: The paths that suit it.
        evidence: The rows that it was fitted to.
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
        evidence = _scaled(rows := paths.integrals(noise), unit := _velocity_unit(rows))
        fit = Fit.begun(problem, evidence)
        fit = with_rough_estimates(fit, evidence) if problem.estimated else fit
        fit = _tuned(problem, fit, evidence, is_early=True).solved(evidence)
        is_scarce = len(evidence.values) < _SCARCE
        noise = Noise(noise.measurement, noise.process * (_LOOSENING if is_scarce else 1))
        if paths.mesh.coupled:
            exact, given = _kinematic(fit.dynamics, evidence.states), measurements.recording.values.shape[1]
            paths = replace(paths, measured=given) if exact[:given].all() else paths
            noise = Noise(noise.measurement[: paths.measured], np.where(exact, 0, noise.process))
        return cls(problem, fit, Smoothing.settled(paths, fit.dynamics, noise), evidence, unit)

    def retuned(self) -> "Refinement":
        """With the noise, the kernel and the ridge that suit the paths, and the rows under that noise."""
        noise, fading = estimated_noise(self.smoothing.shots, self.smoothing.noise)
        smoothing = self.smoothing.under(noise)
        evidence = _scaled(rows := smoothing.evidence(), unit := _velocity_unit(rows))
        fading &= len(evidence.values) < _PLENTY
        fit = _tuned(self.problem, self.fit, evidence, is_early=fading and self.fit.tuning is None)
        return Refinement(self.problem, fit, smoothing, evidence, unit, fading=fading)

    def remeshed(self) -> "Refinement | None":
        """With the elements halved that are too long for the model, if there are any."""
        smoothing, paths = self.smoothing, self.smoothing.paths
        if not (elements := unresolved(smoothing)).any():
            return None
        finer = paths.on(paths.mesh.halved(elements))
        return replace(self, smoothing=Smoothing.settled(finer, smoothing.dynamics, smoothing.noise))

    def renewed(self) -> "Refinement":
        """With the rows along the present paths."""
        return replace(self, evidence=_scaled(self.smoothing.evidence(), self.unit))

    def stepped(self) -> "Refinement":
        """After a Gauss-Newton step, damped as far as is needed for it to gain what it promises."""
        fit, before = self.fit.stepped(self.evidence), self._residuals(self.smoothing.dynamics)
        for damping in (0.0, *_DAMPINGS):
            try:
                dynamics = self._damped(damping) if damping else fit.step.result()  # type: ignore[union-attr]
                after = self._residuals(dynamics)
                smoothing = Smoothing.settled(self.smoothing.paths, dynamics, self.smoothing.noise)
            except (
                InputError,
                RidgeError,
            ):  # The step left a parameter's sign, or made the system singular on the paths.
                continue
            distance = float(np.sum((after - before) ** 2))
            if smoothing.misfit - after @ after < 0.75 * distance + 0.1 * self.tolerance:
                return replace(
                    self, fit=replace(fit, dynamics=dynamics), smoothing=smoothing, distance=distance
                )
        return replace(self, fit=replace(fit, dynamics=self.smoothing.dynamics), distance=0.0)

    @property
    def tolerance(self) -> float:
        """A distance that the data cannot tell from none, or that the solver's rounding errors reach."""
        values = self.evidence.values / self.unit
        return 0.2 + 1e-3 * len(values) + _ROUNDING * float(values @ values)

    def _residuals(self, dynamics: Dynamics) -> Array:
        return self.evidence.residuals(dynamics) / self.unit

    def _damped(self, damping: float) -> Dynamics:
        """The fit with further rows that hold the field at each node where it was."""
        fit, rows, around = self.fit, self.evidence, self.smoothing.dynamics
        holds = np.sqrt(damping * _component_weights(rows) * rows.count / len(rows.states))
        anchored = Integrals(
            rows.states,
            vstack([rows.weights, diags_array(np.tile(holds, len(rows.states)))], format="csr"),
            np.append(rows.values, holds * around.vector_field(rows.states)),
            np.append(rows.boundaries[:-1], np.arange(len(rows.states) + 1) * len(holds) + len(rows.values)),
        )
        return Step.taken(fit.dynamics, anchored, fit.free, fit.shift(rows), "auto").result()


def refined(problem: Problem, measurements: Measurements) -> Refinement:
    """Converge on the mesh that the data suggest, and again on finer ones while the model needs them."""
    state = _converged(Refinement.begun(problem, measurements), fewest_tunings=2)
    room = max(2 * len(state.evidence.states), _AFFORDABLE_NODES)
    for _ in range(_MOST_HALVINGS):
        if len(state.evidence.states) > room or (finer := state.remeshed()) is None:
            break
        state = _converged(finer, fewest_tunings=1)
    return state


def _converged(state: Refinement, fewest_tunings: int) -> Refinement:
    """Noise and kernel are tuned while the model still moves far. Then they are held, so that it settles."""
    state, tunings, steps = state.retuned().stepped(), 1, 1
    with progress("Refining") as bar:
        for _ in range(int(np.clip(_WORK / state.evidence.weights.nnz, *_PASSES))):
            if state.fading:
                retunes = state.distance < 10 * state.tolerance or steps >= _STEPS_A_FADING
            elif state.distance < state.tolerance:
                break
            else:
                is_far = state.distance > _FAR * len(state.evidence.values)
                retunes = tunings < (_MOST_TUNINGS if is_far else fewest_tunings)
                tunings += retunes
            state = (state.retuned() if retunes else state.renewed()).stepped()
            steps = 1 if retunes else steps + 1
            bar.update()
    return state


def _tuned(problem: Problem, fit: Fit, evidence: Integrals, is_early: bool) -> Fit:
    """Scarce data would lead a search astray before the paths are right, and a handful show no noise at all."""
    rows, d = len(evidence.values), evidence.states.shape[1]
    if problem.ridge is None and rows <= min(d * (d + 3) / 2, _HANDFUL):
        return with_smooth_kernel(fit, evidence, _EXACT)
    if is_early and rows < _SCARCE:
        return with_smooth_kernel(fit, evidence, _MILD)
    return replace(fit, problem=problem).tuned(evidence, widely=True)


def _scaled(rows: Integrals, unit: float) -> Integrals:
    return replace(rows, weights=rows.weights * unit, values=rows.values * unit)


def _component_weights(rows: Integrals) -> Array:
    """(d,): the weight that each component of the field has in the rows. It is 1 for averages over steps."""
    sums = abs(rows.weights) @ np.tile(np.eye(rows.states.shape[1]), (len(rows.states), 1))
    return np.sum(sums**2, axis=0) / rows.count


def _velocity_unit(rows: Integrals) -> float:
    """The factor that gives those weights a geometric mean of 1."""
    weights = _component_weights(rows)
    return float(np.exp(-np.log(weights[weights > 0]).mean() / 2))


def _kinematic(dynamics: Dynamics, states: Array) -> Any:
    """(d,): whether a coordinate's rate is just another coordinate, whatever was learned."""
    states = states[:: len(states) // _PROBES + 1]
    misses = np.abs(dynamics.vector_field(states)[:, :, None] - states[:, None, :]).max(axis=0)
    np.fill_diagonal(misses, np.inf)
    return (misses < 1e-12 * np.abs(states).max(axis=0)).any(axis=1)
