"""A fit from start to end: given observations, tune, solve and check."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

from symham.dynamics.field import Field
from symham.errors import InputError, UndeterminedWarning
from symham.learning.estimation import Identifiability, Step, identifiability, settled, without_kernel_part
from symham.learning.evidence import Evidence
from symham.learning.fitted import Fitted, Training
from symham.learning.knobs import Knobs, has_unknowns
from symham.learning.noise import noise_from_residuals, noise_from_spread
from symham.learning.problem import Problem
from symham.learning.tuning import Tuned, tuned, widened
from symham.runtime.threads import serial_blas

_ROUNDS = 2  # Of weighing the components and estimating the constants, before the final search.
_SPREAD_GROUPS = 5000  # For the spread of the features.
_ROUGH_GROUPS = 20_000


@dataclass(frozen=True, eq=False)
class Settings:
    """All that must be chosen before a solve. It knows nothing of where the rows come from.

    Attributes:
        dynamics: A rough answer, with a number for each of the kernel's settings.
        knobs: Those that were left open.
        shift: Ridge times N.
        search: The last search's outcome, if there was one.
        known: Which constants the data determine.
    """

    dynamics: Field
    knobs: Knobs
    shift: float = 0.0
    search: Tuned | None = None
    known: Identifiability = Identifiability()  # noqa: RUF009  # It is frozen.


@serial_blas()
def learned(problem: Problem, samples: Any) -> Fitted:
    """The fit to velocities, here or on a cluster."""
    if not samples.groups:
        raise InputError("There are no samples to fit.")
    settings, samples = _tuned_with_noise(problem, samples)
    step = solved(problem, settings, samples)
    return checked(problem, settings, samples, step)


def first_settings(problem: Problem, evidence: Evidence) -> Settings:
    """The known part alone, at the guesses, and the kernel where a search starts."""
    blank = problem.blank
    knobs = Knobs.of(blank, evidence.at_most(_SPREAD_GROUPS if has_unknowns(blank) else 1).states)
    if blank.kernel and has_unknowns(blank):
        kernel = blank.kernel.with_settings(blank.system.chart, knobs.settings(knobs.start))
        blank = replace(blank, kernel=kernel)
    return Settings(without_kernel_part(blank), knobs, problem.shift_for(evidence) or 0.0)


def retuned(problem: Problem, settings: Settings, evidence: Evidence, widely: bool = False) -> Settings:
    """Tune what was left open, from where the last search ended, on a small sample unless ``widely``."""
    dynamics, knobs, shift = settings.dynamics, settings.knobs, problem.shift_for(evidence)
    if dynamics.kernel is None or (shift and not knobs.groups):
        return replace(settings, shift=shift or 0.0)
    blank = replace(dynamics, kernel=problem.blank.kernel)
    source = evidence.source(dynamics, settings.known.free(problem.estimated))
    search = tuned(blank, knobs, source, shift, settings.search, widely)
    if widely:
        search = widened(blank, knobs, source, shift, search)
    return replace(settings, dynamics=search.dynamics, shift=search.shift, search=search)


def examined(problem: Problem, settings: Settings, evidence: Evidence) -> Settings:
    """Find out which constants the data can determine. The rest of the fit must be roughly right."""
    loops = settings.dynamics.loops_for(settings.knobs.settings(settings.knobs.start))
    return replace(settings, known=identifiability(settings.dynamics, evidence, problem.estimated, loops))


def solved(problem: Problem, settings: Settings, evidence: Evidence) -> Step:
    """Solve, until the estimates settle if there are any."""
    free = settings.known.free(problem.estimated)
    return settled(settings.dynamics, evidence, free, settings.shift, problem.method)


def checked(
    problem: Problem, settings: Settings, evidence: Evidence, step: Step, dynamics: Field | None = None
) -> Fitted:
    """The outcome of a solve, or other ``dynamics`` near it, with a warning of what cannot be trusted."""
    dynamics = dynamics or step.result()
    if not problem.estimated:
        settings = examined(problem, replace(settings, dynamics=dynamics), evidence)
    ridge = problem.ridge_for(evidence.count) or settings.shift / evidence.count or None
    report = step.report(ridge, problem.estimated, settings.known.undetermined)
    fitted = Fitted.of(dynamics, report, Training(evidence))
    if names := fitted.undetermined:
        warnings.warn(
            f"The data cannot determine {', '.join(map(str, names))}: the rest of the model can make up "
            "for a change. Each has an infinite standard error.",
            UndeterminedWarning,
            stacklevel=3,
        )
    return fitted.keeping(step.solution.factor)


def _tuned_with_noise(problem: Problem, samples: Any) -> tuple[Settings, Any]:
    """The settings, and the samples with the noise model that goes with them."""
    settings = first_settings(problem, samples)
    reweighs = problem.ridge is None and not problem.blank.system.declares_metric
    if reweighs:
        samples = replace(samples, noise=(first := noise_from_spread(settings.dynamics, samples)))
    if problem.estimated:
        # The kernel part and the forces come first. Before that, a constant in them has no effect.
        held = replace(settings, known=Identifiability(held=frozenset(problem.estimated)))
        settings = examined(problem, _roughly(problem, retuned(problem, held, samples), samples), samples)
    for _ in range(_ROUNDS if reweighs or problem.estimated else 0):
        # New estimates can change all that is left to the kernel, and new weights only a little.
        settings = retuned(
            problem, replace(settings, search=None) if problem.estimated else settings, samples
        )
        if problem.estimated or settings.search is None:
            settings = _roughly(problem, settings, samples)
        if reweighs:
            samples = replace(samples, noise=noise_from_residuals(settings.dynamics, samples, first))
    return retuned(problem, settings, samples, widely=True), samples


def _roughly(problem: Problem, settings: Settings, samples: Evidence) -> Settings:
    some = samples.at_most(_ROUGH_GROUPS)
    for_some = replace(settings, shift=problem.shift_for(some) or settings.shift)
    return replace(settings, dynamics=solved(replace(problem, method="auto"), for_some, some).result())
