"""A fit from start to end: weigh the components, tune, solve, and estimate constants."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symham.dynamics import Dynamics
from symham.errors import InputError
from symham.learning.estimation import Identifiability, Step, identifiability, settled, without_kernel_part
from symham.learning.evidence import Evidence, Samples
from symham.learning.knobs import Knobs, has_unknowns
from symham.learning.noise import scales_from_residuals, scales_from_spread
from symham.learning.problem import Problem
from symham.learning.tuning import Tuned, tuned, widened
from symham.model import Model
from symham.runtime.solving.sources import Source
from symham.runtime.threads import serial_blas

_ROUNDS = 2  # Of weighing the components and estimating the constants, before the final search.
_SPREAD_GROUPS = 5000  # For the spread of the features.
_ROUGH_GROUPS = 20_000


class UndeterminedWarning(UserWarning):
    """The data cannot determine a parameter or a force's coefficient."""


@dataclass(frozen=True, eq=False)
class Fit:
    """A fit in progress. Each stage gives a new one, so data that depend on it can be renewed in between.

    Attributes:
        problem: What is asked.
        dynamics: The current answer, which can always be evaluated.
        knobs: The kernel's settings to tune.
        tuning: The last search's outcome, if there was one.
        known: Which constants the data determine, once that was found out.
        step: The last solve.
    """

    problem: Problem
    dynamics: Dynamics
    knobs: Knobs
    tuning: Tuned | None = None
    known: Identifiability | None = None
    step: Step | None = None

    @classmethod
    def begun(cls, problem: Problem, evidence: Evidence) -> "Fit":
        """With the known part alone, at the guesses."""
        blank = problem.blank
        knobs = Knobs.of(blank, evidence.at_most(_SPREAD_GROUPS if has_unknowns(blank) else 1).states)
        if blank.kernel and has_unknowns(blank):
            blank = replace(
                blank, kernel=blank.kernel.with_settings(blank.system.chart, knobs.settings(knobs.start))
            )
        return cls(problem, without_kernel_part(blank), knobs)

    @property
    def free(self) -> tuple[sp.Symbol, ...]:
        """The parameters that steps may move."""
        return tuple(s for s in self.problem.estimated if not (self.known and s in self.known.held))

    def shift(self, evidence: Evidence) -> float:
        """Ridge times N."""
        ridge = self.problem.ridge_for(evidence.count)
        return ridge * evidence.count if ridge else self.tuning.shift if self.tuning else 0.0

    def tuned(self, evidence: Evidence, afresh: bool = False, widely: bool = False) -> "Fit":
        """Tune what was left open: from where the last search ended, unless ``afresh``.

        The search uses a small sample, unless ``widely``. The dynamics become the fit to that sample.
        """
        problem, dynamics = self.problem, self.dynamics
        if dynamics.kernel is None or (problem.ridge is not None and not self.knobs.groups):
            return self
        blank, source = replace(dynamics, kernel=problem.blank.kernel), self._source(evidence)
        shift = None if problem.ridge is None else self.shift(evidence)
        outcome = tuned(blank, self.knobs, source, shift, None if afresh else self.tuning, widely)
        if widely:
            outcome = widened(blank, self.knobs, source, shift, outcome)
        return replace(self, dynamics=outcome.dynamics, tuning=outcome)

    def stepped(self, evidence: Evidence) -> "Fit":
        """One linear solve, and so one undamped Gauss-Newton step. `Step.result` can take a shorter one."""
        step = Step.taken(self.dynamics, evidence, self.free, self.shift(evidence), self.problem.method)
        return replace(self, step=step)

    def solved(self, evidence: Evidence, method: str | None = None) -> "Fit":
        """Solve, until the estimates settle if there are any."""
        step = settled(
            self.dynamics, evidence, self.free, self.shift(evidence), method or self.problem.method
        )
        return replace(self, dynamics=step.result(), step=step)

    def examined(self, evidence: Evidence) -> "Fit":
        """Find out which constants the data can determine. The rest of the fit must be roughly right."""
        if not self.problem.estimated and not self.dynamics.forces:
            return self
        loops = self.dynamics.loops_for(self.knobs.settings(self.knobs.start))
        return replace(self, known=identifiability(self.dynamics, evidence, self.problem.estimated, loops))

    def model(self, evidence: Evidence, **extras: object) -> Model:
        """The model of the last solve."""
        step, dynamics, estimated = self.step, self.dynamics, self.problem.estimated
        assert step is not None
        model = Model(
            **dynamics.__getstate__(),
            **step.report(estimated, self.known.undetermined if self.known else ()),
            ridge=self.problem.ridge_for(evidence.count) or self.shift(evidence) / evidence.count or None,
            samples=evidence,
            held=tuple(symbol for symbol in estimated if symbol not in step.free),
            **extras,  # type: ignore[arg-type]
        )
        if names := model.undetermined:
            warnings.warn(
                f"The data cannot determine {', '.join(map(str, names))}: the rest of the model can make up "
                "for a change. Each has an infinite standard error.",
                UndeterminedWarning,
                stacklevel=3,
            )
        return model.keeping(step.solution.factor)

    def _source(self, evidence: Evidence) -> Source:
        return evidence.source(self.dynamics, self.free)


@serial_blas()
def learned(problem: Problem, samples: Any) -> tuple[Fit, Any]:
    """The fit to velocities, here or on a cluster, and the samples with the component weights it used."""
    if not samples.groups:
        raise InputError("There are no samples to fit.")
    fit = Fit.begun(problem, samples)
    reweighs = problem.ridge is None and not problem.blank.system.declares_metric
    if reweighs:
        samples = replace(samples, scales=(first := scales_from_spread(fit.dynamics, samples)))
    if problem.estimated:
        fit = _at_the_guesses(fit, samples)
    for _ in range(_ROUNDS if reweighs or problem.estimated else 0):
        # New estimates can change all that is left to the kernel, and new weights only a little.
        fit = fit.tuned(samples, afresh=bool(problem.estimated))
        if problem.estimated or fit.tuning is None:
            fit = fit.solved(samples.at_most(_ROUGH_GROUPS), "auto")
        if reweighs:
            samples = replace(samples, scales=scales_from_residuals(fit.dynamics, samples, first))
    fit = fit.tuned(samples, widely=True).solved(samples)
    return (fit if problem.estimated else fit.examined(samples)), samples


def _at_the_guesses(fit: Fit, samples: Samples) -> Fit:
    """Fit the kernel part and the forces alone. Before that, a constant in them has no effect."""
    held = replace(fit, known=Identifiability((), frozenset(fit.problem.estimated)))
    return held.tuned(samples).solved(samples.at_most(_ROUGH_GROUPS), "auto").examined(samples)
