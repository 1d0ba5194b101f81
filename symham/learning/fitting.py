"""A fit from start to end: given observations, tune, solve and check."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from symham.dynamics.field import Field
from symham.errors import FitWarning, InputError, UndeterminedWarning, warn
from symham.learning.checking import Findings, findings
from symham.learning.default_kernel import chosen_kernel
from symham.learning.estimation import (
    Identifiability,
    Step,
    best_nearby,
    identifiability,
    settled,
    without_kernel_part,
)
from symham.learning.evidence import Evidence, Noise, Samples
from symham.learning.fitted import Fitted, Report, Request, Training
from symham.learning.knobs import Knobs, has_unknowns
from symham.learning.neighbours import MOST_SEPARATE
from symham.learning.noise import calibrated, roughly_screened
from symham.learning.problem import Problem
from symham.learning.ridge import MOST_EXACT_ROWS, bounded, dense_shift
from symham.learning.tuning import Tuned, tuned, widened
from symham.runtime.threads import serial_blas
from symham.solvers.observations import Gram, RidgeError

_ROUNDS = 2  # Of weighing the components and estimating the constants, before the final search.
_SPREAD_GROUPS = 5000  # For the spread of the features.
_FEW_GROUPS = 200
_MOST_GROWTH = 16  # Powers of ten.
_FIRM = 1e-5  # A shift, as a share of the Gram diagonal.
_ROUGH_GROUPS, _TUNING_GROUPS = 20_000, 50_000


@dataclass(frozen=True, eq=False)
class Settings:
    """All that must be chosen before a solve. It knows nothing of where the rows come from.

    Attributes:
        dynamics: A rough answer, with a number for each of the kernel's settings.
        knobs: Those that were left open.
        shift: Ridge times N.
        search: The last search's outcome, if there was one.
        known: Which constants the data determine.
        bounded: Whether the solve had fewer pivots than the kernel's rank.
    """

    dynamics: Field
    knobs: Knobs
    shift: float = 0.0
    search: Tuned | None = None
    known: Identifiability = Identifiability()  # noqa: RUF009  # It is frozen.
    bounded: bool = False


@serial_blas()
def learned(problem: Problem, samples: Any, structure: bool = False) -> tuple[Fitted, Samples]:
    """The fit to velocities, here or on a cluster, and its outliers. It may choose the kernel's structure."""
    if not samples.groups:
        raise InputError("There are no samples to fit.")
    request = _request(problem, samples, structure)
    samples, strays = (
        samples.parted(Samples.misplaced) if request else (samples, samples.at_most(1).take(slice(0)))
    )
    settings, samples, aside = _tuned(problem, samples, request)
    settings, step = _solved_in_bounds(problem, settings, samples, request)
    return checked(problem, settings, samples, step, request=request), aside.joined(strays)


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
    for growth in 10.0 ** np.arange(0 if problem.ridge else _MOST_GROWTH):
        # New estimates can enlarge the Gram matrix until a shift that was tuned beside it is lost.
        with suppress(RidgeError):
            return settled(settings.dynamics, evidence, free, growth * settings.shift, problem.method)
    return settled(settings.dynamics, evidence, free, settings.shift, problem.method)


def guessed(problem: Problem, settings: Settings, evidence: Evidence) -> Settings:
    """With the constants near their best optimum. Tuned beside wrong ones, a kernel would turn rough."""
    dynamics, free = settings.dynamics, settings.known.free(problem.estimated)
    scale = Gram(evidence.at_most(_FEW_GROUPS).observations(dynamics), dynamics.loops).scale
    # The kernel part and the forces come first. Before that, a constant in them has no effect.
    start = Step.taken(dynamics, evidence.at_most(_SPREAD_GROUPS), (), shift := _FIRM * scale or 1.0, "auto")
    return replace(settings, dynamics=best_nearby(start.result(), evidence, free, shift))


def checked(
    problem: Problem,
    settings: Settings,
    evidence: Evidence,
    step: Step,
    dynamics: Field | None = None,
    request: Request | None = None,
) -> Fitted:
    """The outcome of a solve, or other ``dynamics`` near it, with a warning of what cannot be trusted."""
    dynamics = dynamics or step.result()
    request = _request(problem, evidence) if request is None else request
    if not problem.estimated and not request.structure:
        settings = examined(problem, replace(settings, dynamics=dynamics), evidence)
    ridge = problem.ridge_for(evidence.count) or (step.shift or settings.shift) / evidence.count or None
    report = reported(step, evidence, ridge, problem.estimated, settings.known.undetermined)
    training = Training(evidence, step.solution.factor if settings.bounded else None, request)
    fitted = Fitted.of(dynamics, report, training)
    if request:
        found = Findings(np.zeros(dynamics.system.dimension), ())
        if isinstance(some := evidence.at_most(_TUNING_GROUPS), Samples):
            found = findings(replace(fitted, training=replace(training, evidence=some)), some)
        fitted = replace(fitted, report=replace(report, unresolved=found.unresolved, doubts=found.doubts))
    if step.doubt:
        fitted = replace(fitted, report=replace(fitted.report, doubts=(step.doubt, *fitted.report.doubts)))
    return announced(fitted).keeping(step.solution.factor)


def announced(fitted: Fitted) -> Fitted:
    """Warn of a fit's doubts, and of what it leaves undetermined."""
    for doubt in fitted.report.doubts:
        warn(doubt, FitWarning)
    if names := fitted.undetermined:
        warn(
            f"The data cannot determine {', '.join(map(str, names))}: the rest of the model can make up "
            "for a change. Each has an infinite standard error.",
            UndeterminedWarning,
        )
    return fitted


def reported(
    step: Step,
    evidence: Evidence,
    ridge: float | None,
    estimated: Sequence[sp.Symbol],
    undetermined: Collection[sp.Symbol | str],
) -> Report:
    """A step's report, in which exact components do not make the noise of the others look small."""
    report, share = step.report(ridge, estimated, undetermined), evidence.noise_share
    return replace(
        report,
        variance=report.variance / share,
        parameter_errors={symbol: error / share**0.5 for symbol, error in report.parameter_errors.items()},
        force_errors=tuple(error / share**0.5 for error in report.force_errors),
    )


def _request(problem: Problem, evidence: Evidence, structure: bool = False) -> Request:
    blank = problem.blank
    structure = structure and problem.ridge is None and len(blank.system.chart.embedding) <= MOST_SEPARATE
    open_kernel = blank.kernel if has_unknowns(blank) and not structure else None
    return Request(structure, open_kernel, problem.ridge is None, evidence.count)


def _tuned(problem: Problem, samples: Any, request: Request) -> tuple[Settings, Any, Samples]:
    """The settings, the samples with their noise model, and the outliers."""
    settings = first_settings(problem, samples)
    if not request and not problem.estimated:
        return settings, samples, samples.at_most(1).take(slice(0))
    some = samples.at_most(_TUNING_GROUPS)
    if shift := problem.shift_for(samples):  # As the ratio of noise to signal, it holds for any sample.
        problem = replace(problem, ridge=lambda count: shift / count)
    if problem.estimated or request.kernel:
        settings = _searched(problem, settings, some, request)
    if request.structure:
        settings = _with_chosen_kernel(problem, settings, samples)
    if not request:
        return settings, samples, some.take(slice(0))
    free = settings.known.free(problem.estimated)
    calibration = calibrated(settings.dynamics, samples, free)
    settings = replace(settings, shift=shift or calibration.shift)
    kept, aside = calibration.samples, calibration.aside
    if shift:
        kept = replace(kept, noise=Noise(), steadiness=None)
    if kept.groups + aside.groups < samples.groups or not isinstance(samples, Samples):
        pilot = _roughly(problem, settings, kept).dynamics
        kept, aside = samples.parted(
            partial(Samples.unlike, pilot=pilot, noise=kept.noise, gross=calibration.crowded)
        )
    if (
        calibration.crowded
        and not shift
        and (source := kept.source(settings.dynamics, free)).rows <= MOST_EXACT_ROWS
    ):
        settings = replace(settings, shift=dense_shift(source, settings.dynamics.loops, settings.shift))
    return settings, kept, aside


def _searched(problem: Problem, settings: Settings, given: Samples, request: Request) -> Settings:
    """Tune the settings that are open and estimate the constants, in turn with a rough noise model."""
    reweighs = problem.ridge is None and not problem.blank.system.declares_metric
    samples = roughly_screened(settings.dynamics, given, False, reweighs) if request else given
    if problem.estimated:
        held = replace(settings, known=Identifiability(held=frozenset(problem.estimated)))
        settings = guessed(problem, examined(problem, guessed(problem, held, samples), samples), samples)
    for _ in range(_ROUNDS):
        # New estimates can change all that is left to the kernel, and new weights only a little.
        settings = retuned(
            problem, replace(settings, search=None) if problem.estimated else settings, samples
        )
        if problem.estimated:
            settings = _roughly(problem, settings, samples)
        if request:
            samples = roughly_screened(settings.dynamics, given, True, reweighs)
    return retuned(problem, settings, samples, widely=True) if request.kernel else settings


def _with_chosen_kernel(problem: Problem, settings: Settings, samples: Evidence) -> Settings:
    """Constants are examined beside a kernel that can do anything, or a lucky structure would settle them."""
    if not problem.estimated:
        settings = examined(problem, settings, samples.at_most(_SPREAD_GROUPS))
    kernel = chosen_kernel(settings.dynamics, samples, settings.known.free(problem.estimated))
    dynamics = without_kernel_part(replace(settings.dynamics, kernel=kernel))
    if not problem.estimated:
        return replace(settings, dynamics=dynamics)
    # The derivative of the field in a constant of the bracket needs h.
    calibration = calibrated(
        replace(settings.dynamics, kernel=kernel, expansions=dynamics.expansions), samples, ()
    )
    held = replace(
        settings,
        dynamics=dynamics,
        shift=calibration.shift,
        known=Identifiability(held=frozenset(problem.estimated)),
    )
    return replace(_roughly(problem, held, calibration.samples), known=settings.known)


def _roughly(problem: Problem, settings: Settings, samples: Evidence) -> Settings:
    some = samples.at_most(_ROUGH_GROUPS)
    return replace(settings, dynamics=solved(replace(problem, method="auto"), settings, some).result())


def _solved_in_bounds(
    problem: Problem, settings: Settings, samples: Evidence, request: Request
) -> tuple[Settings, Step]:
    """Where the ridge is the fit's own choice, so is the rank, and very many samples stay affordable."""
    dynamics, large = settings.dynamics, samples.groups * settings.dynamics.system.dimension > MOST_EXACT_ROWS
    is_free = request.ridge and dynamics.kernel and problem.method == "auto" and not problem.estimated
    if not is_free or not large or (source := samples.source(dynamics)).rows <= MOST_EXACT_ROWS:
        return settings, solved(problem, settings, samples)
    reduction, shift = bounded(source, dynamics.loops, settings.shift)
    settings = replace(settings, shift=shift or settings.shift, bounded=shift is not None)
    return settings, Step(dynamics, (), reduction.solution(settings.shift))
