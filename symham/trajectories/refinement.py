"""Alternates between the paths and the model, until each is the best for the other."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symham.dynamics import Dynamics
from symham.learning.estimation import Identifiability
from symham.learning.evidence import Integrals
from symham.learning.fitting import Fit
from symham.learning.problem import Problem
from symham.runtime.functionals import Array
from symham.runtime.progress import progress
from symham.trajectories import noise as noises
from symham.trajectories.measurements import Measurements
from symham.trajectories.paths import Paths
from symham.trajectories.shooting import Noise

_MOST_TUNINGS, _MOST_PASSES = 6, 20
_PROBES = 200


@dataclass(frozen=True, eq=False)
class Refinement:
    """A fit to trajectories in progress.

    Attributes:
        fit: The model so far.
        paths: The paths on which it was fitted.
        noise: The errors that were assumed.
        evidence: The rows that it was fitted to.
        unit: Their standard deviation. They are scaled like velocities, so that a ridge means what it does in `fit`.
    """

    fit: Fit
    paths: Paths
    noise: Noise
    evidence: Integrals
    unit: float

    @classmethod
    def begun(cls, problem: Problem, measurements: Measurements) -> "Refinement":
        """The fit to integrals along splines, which needs no model to start from."""
        paths = measurements.splined()
        noise = paths.first_noise()
        rows = paths.evidence(paths.shots(None), noise)
        evidence = _scaled(rows, unit := _velocity_unit(rows))
        fit = Fit.begun(problem, evidence)
        if problem.estimated:
            # Parameters beside a kernel part or in a force have no effect until those are there.
            held = replace(fit, known=Identifiability((), frozenset(problem.estimated)))
            fit = held.tuned(evidence).solved(evidence).examined(evidence).solved(evidence)
        fit = fit.tuned(evidence, afresh=True).solved(evidence)
        if paths.mesh.coupled:
            exact = _kinematic(fit.dynamics, evidence.states)
            measured = measurements.recording.values.shape[1]
            paths = replace(paths, measured=measured) if exact[:measured].all() else paths
            noise = Noise(noise.measurement[: paths.measured], np.where(exact, 0, noise.process))
        return cls(fit, paths, noise, evidence, unit)

    def renewed(self, reweighing: bool) -> "Refinement":
        """With the paths, the rows and, if ``reweighing``, the noise that suit the model."""
        dynamics, paths, noise = self.fit.dynamics, self.paths, self.noise
        paths = paths.smoothed(paths.shots(dynamics), noise)
        shots = paths.shots(dynamics)
        noise = noises.estimated(shots, noise) if reweighing else noise
        rows = paths.evidence(shots, noise)
        unit = _velocity_unit(rows) if reweighing else self.unit
        return Refinement(self.fit, paths, noise, _scaled(rows, unit), unit)

    def solved(self) -> "Refinement":
        return replace(self, fit=self.fit.solved(self.evidence))

    def distance(self, earlier: Dynamics) -> float:
        """The squared change of the rows' predictions since an earlier model, in units of their variance."""
        before, after = (self.evidence.residuals(dynamics) for dynamics in (earlier, self.fit.dynamics))
        return float(np.sum((after - before) ** 2)) / self.unit**2


def refined(problem: Problem, measurements: Measurements) -> Refinement:
    """Noise and kernel are tuned while the model still moves far. Then they are held, so that it settles."""
    state, tuning = Refinement.begun(problem, measurements), True
    with progress("Refining") as bar:
        for number in range(1, _MOST_PASSES + 1):
            earlier, state = state, state.renewed(reweighing=tuning)
            if tuning:
                state = replace(state, fit=state.fit.tuned(state.evidence, widely=True))
            state = state.solved()
            distance = state.distance(earlier.fit.dynamics)
            bar.update()
            if distance < 1 + 1e-4 * len(state.evidence.values):
                break
            is_far = distance > 0.3 * len(state.evidence.values) or number == 1
            tuning = tuning and is_far and number < _MOST_TUNINGS
    return state


def _scaled(rows: Integrals, unit: float) -> Integrals:
    return replace(rows, weights=rows.weights * unit, values=rows.values * unit)


def _velocity_unit(rows: Integrals) -> float:
    """The factor under which rows are averages of the field, taking the geometric mean over its components."""
    d = rows.states.shape[1]
    sums = abs(rows.weights) @ np.tile(np.eye(d), (len(rows.states), 1))
    squares = np.sum(sums**2, axis=0) / rows.count
    return float(np.exp(-np.log(squares[squares > 0]).mean() / 2))


def _kinematic(dynamics: Dynamics, states: Array) -> Any:
    """(d,): whether a coordinate's rate is just another coordinate, whatever was learned."""
    states = states[:: len(states) // _PROBES + 1]
    field = dynamics.vector_field(states)
    misses = np.abs(field[:, :, None] - states[:, None, :]).max(axis=0)
    np.fill_diagonal(misses, np.inf)
    return (misses < 1e-13 * np.abs(states).max(axis=0)).any(axis=1)
