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
from symham.learning.default_kernel import chosen_kernel, kernel_on_logarithms
from symham.learning.energies import anchored, energy_doubts, known_energies, with_energies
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
from symham.learning.ridge import dense_shift, with_truncated_shift
from symham.learning.ripples import knobs_for_ripples
from symham.learning.tuning import CLOSE_ENOUGH, Tuned, tuned, widened
from symham.runtime.threads import serial_blas
from symham.solvers.lowrank import Reduction
from symham.solvers.methods import AFFORDABLE, MOST_EXACT_ROWS, STREAMED
from symham.solvers.observations import Gram, RidgeError

_ROUNDS = 2  # Of weighing the components and estimating the constants, before the final search.
_SPREAD_GROUPS = 5000  # For the spread of the features.
_FEW_GROUPS = 200
_MOST_GROWTH = 16  # Powers of ten.
_FIRM = 1e-5  # A shift, as a share of the Gram diagonal.
_SMALL_MISS = 0.2  # Of the greatest speed.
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
    """

    dynamics: Field
    knobs: Knobs
    shift: float = 0.0
    search: Tuned | None = None
    known: Identifiability = Identifiability()  # noqa: RUF009  # It is frozen.


@serial_blas()
def learned(problem: Problem, samples: Any, structure: bool = False) -> tuple[Fitted, Samples]:
    """The fit, and its outliers. If ``structure``, it may choose the kernel."""
    if not samples.groups:
        raise InputError("There are no samples to fit.")
    request = _request(problem, samples, structure)
    samples, strays = samples.parted(Samples.misplaced) if request else (samples, _none_of(samples))
    settings = _with_kernel(problem, samples, request)
    settings, samples, outliers = _with_noise(problem, settings, samples, request)
    settings, samples, misread = _with_energies(problem, settings, samples, request)
    step = with_truncated_shift(solved(_with_solver(problem, samples), settings, samples))
    return checked(problem, settings, samples, step, request=request), outliers.joined(strays, misread)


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
    dynamics, start = settings.dynamics, settings.knobs.settings(settings.knobs.start)
    has_grown = len(start) != len(dynamics.layout.settings)  # Energies may add to a kernel after its tuning.
    loops = dynamics.loops if has_grown else dynamics.loops_for(start)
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
    dynamics = anchored(
        dynamics or step.result(), evidence, None if isinstance(evidence, Samples) else step.solution
    )
    request = _request(problem, evidence) if request is None else request
    if not problem.estimated and not request.structure:
        settings = examined(problem, replace(settings, dynamics=dynamics), evidence)
    ridge = problem.ridge_for(evidence.count) or (step.shift or settings.shift) / evidence.count or None
    report = reported(step, evidence, ridge, problem.estimated, settings.known.undetermined)
    training = Training(evidence, inexact(step), request)
    fitted = Fitted.of(dynamics, report, training)
    if request:
        found = Findings(np.zeros(dynamics.system.dimension), ())
        if isinstance(some := evidence.at_most(_TUNING_GROUPS), Samples):
            found = findings(replace(fitted, training=replace(training, evidence=some)), some)
        fitted = replace(fitted, report=replace(report, unresolved=found.unresolved, doubts=found.doubts))
    doubts = *filter(None, [step.doubt]), *fitted.report.doubts, *energy_doubts(dynamics, evidence)
    fitted = replace(fitted, report=replace(fitted.report, doubts=doubts))
    return announced(fitted).keeping(step.solution.factor)


def inexact(step: Step) -> Reduction | None:
    """The sums of a solve whose rank was bounded. They must be kept, since no exact solver repeats them."""
    return factor if isinstance(factor := step.solution.factor, Reduction) and factor.leeway else None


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
    """What is left to the fit to choose."""
    blank = problem.blank
    structure = structure and problem.ridge is None and len(blank.system.chart.embedding) <= MOST_SEPARATE
    structure = structure and not blank.layout.unknown_forces
    open_kernel = blank.kernel if has_unknowns(blank) and not structure else None
    return Request(structure, open_kernel, problem.ridge is None, evidence.count)


def _none_of(samples: Any) -> Samples:
    return samples.at_most(1).take(slice(0))


def _with_solver(problem: Problem, samples: Evidence) -> Problem:
    if problem.method != "auto":
        return problem
    exact, affordable = ("auto", AFFORDABLE) if isinstance(samples, Samples) else ("lowrank", STREAMED)
    return replace(problem, method=exact if problem.ridge else affordable)


def _with_kernel(problem: Problem, samples: Any, request: Request) -> Settings:
    """The kernel with a number for every setting, and the constants roughly right."""
    settings = first_settings(problem, samples)
    if shift := problem.shift_for(samples):  # As the ratio of noise to signal, it holds for any sample.
        problem = replace(problem, ridge=lambda count: shift / count)
    if problem.estimated or request.kernel:
        settings = _searched(problem, settings, samples.at_most(_TUNING_GROUPS), request)
    return _with_chosen_kernel(problem, settings, samples) if request.structure else settings


def _with_noise(
    problem: Problem, settings: Settings, samples: Any, request: Request
) -> tuple[Settings, Any, Samples]:
    """The settings with their shift, the samples with their noise model, and the outliers."""
    if not request:
        return settings, samples, _none_of(samples)
    free = settings.known.free(problem.estimated)
    found = calibrated(settings.dynamics, samples, free)
    kept, outliers = found.samples, found.aside
    if request.ridge:
        settings = replace(settings, shift=found.shift)
    else:
        kept = replace(kept, noise=Noise(), steadiness=None)
    if kept.groups + outliers.groups < samples.groups or not isinstance(samples, Samples):
        kept, outliers = _screened_by_pilots(problem, settings, samples, kept, found.crowded)
    if (
        request.ridge
        and found.crowded
        and (source := kept.source(settings.dynamics, free)).rows <= MOST_EXACT_ROWS
    ):
        settings = replace(settings, shift=dense_shift(source, settings.dynamics.loops, settings.shift))
    return settings, kept, outliers


def _screened_by_pilots(
    problem: Problem, settings: Settings, samples: Any, some: Samples, rough: bool
) -> tuple[Any, Samples]:
    """Part all samples by a fit to some. A second fit, to more, may bear out what the first did not."""
    screen, pilot = (
        partial(Samples.unlike, noise=some.noise, gross=rough),
        _roughly(problem, settings, some).dynamics,
    )
    kept, outliers = samples.parted(partial(screen, pilots=[pilot]))
    if not outliers.groups:
        return kept, outliers
    # Small misses are mostly where samples are sparse, and so few cannot bend a fit where they are not.
    misses = np.abs(outliers.velocities - outliers.field_of(pilot)) / np.abs(some.velocities).max(
        axis=0
    ).clip(1e-300)
    small = outliers.take(np.flatnonzero(misses.max(axis=1) < _SMALL_MISS)[: some.groups // 50])
    if not (rough or small.groups):
        return kept, outliers
    more = kept.at_most(min(4 * some.groups, _ROUGH_GROUPS - small.groups)).joined(
        small.under(some.noise, pilot)
    )
    return samples.parted(partial(screen, pilots=[pilot, _roughly(problem, settings, more).dynamics]))


def _searched(problem: Problem, settings: Settings, given: Samples, request: Request) -> Settings:
    """Tune the settings that are open and estimate the constants, in turn with a rough noise model."""
    reweighs = request.ridge and not problem.blank.system.declares_metric
    first = samples = roughly_screened(settings.dynamics, given, False, reweighs) if request else given
    if problem.estimated:
        settings = guessed(
            problem, examined(problem, guessed(problem, _held(problem, settings), samples), samples), samples
        )
    for round_ in range(_ROUNDS):
        # New estimates can change all that is left to the kernel, and new weights only a little.
        settings = retuned(
            problem, replace(settings, search=None) if problem.estimated else settings, samples
        )
        if problem.estimated:
            settings = _roughly(problem, settings, samples)
        elif settings.search and settings.search.misfit <= CLOSE_ENOUGH:
            return settings
        if request.kernel and not round_:
            settings = _with_ripples(problem, settings, first)
        if request:
            samples = roughly_screened(settings.dynamics, given, True, reweighs)
    return retuned(problem, settings, samples, widely=True) if request.kernel else settings


def _with_ripples(problem: Problem, settings: Settings, samples: Samples) -> Settings:
    """Search again from short scales for single features, if the residuals show some."""
    some = samples.at_most(_SPREAD_GROUPS)
    if (
        settings.search is None
        or (knobs := knobs_for_ripples(settings.dynamics, settings.knobs, some)) is None
    ):
        return settings
    search = replace(settings.search, position=knobs.start, score=np.inf, level=-4.0)
    other = retuned(problem, replace(settings, knobs=knobs, search=search), samples)
    return min(settings, other, key=lambda each: np.linalg.norm(some.residuals(each.dynamics)))


def _with_chosen_kernel(problem: Problem, settings: Settings, samples: Evidence) -> Settings:
    """Constants are examined beside a kernel that can do anything, or a lucky structure would settle them."""
    if not problem.estimated:
        settings = examined(problem, settings, samples.at_most(_SPREAD_GROUPS))
    settings = _examined_on_logarithms(problem, settings, samples)
    kernel = chosen_kernel(settings.dynamics, samples, settings.known.free(problem.estimated))
    settings = replace(settings, dynamics=without_kernel_part(replace(settings.dynamics, kernel=kernel)))
    if not problem.estimated:
        return settings
    found = calibrated(
        settings.dynamics, samples, ()
    )  # The field's derivative in a bracket's constant needs h.
    held = _held(problem, replace(settings, shift=found.shift))
    return replace(_roughly(problem, held, found.samples), known=settings.known)


def _examined_on_logarithms(problem: Problem, settings: Settings, samples: Evidence) -> Settings:
    """Over decades a plain kernel cannot stand in for a logarithm, though the chosen one could."""
    dynamics, estimated = settings.dynamics, problem.estimated
    needs_h = not set(estimated).isdisjoint(dynamics.system.parameters)
    if (
        needs_h
        or not (estimated or dynamics.forces)
        or not (kernel := kernel_on_logarithms(dynamics, samples))
    ):
        return settings
    dynamics = without_kernel_part(replace(dynamics, kernel=kernel))
    known = identifiability(dynamics, samples.at_most(_SPREAD_GROUPS), estimated, dynamics.loops)
    return replace(settings, known=max(settings.known, known, key=lambda each: len(each.undetermined)))


def _held(problem: Problem, settings: Settings) -> Settings:
    return replace(settings, known=Identifiability(held=frozenset(problem.estimated)))


def _with_energies(
    problem: Problem, settings: Settings, samples: Any, request: Request
) -> tuple[Settings, Any, Samples]:
    """Let energies count. They may settle constants that the velocities could not, and so count more."""
    outliers, may_grow = _none_of(samples), request.structure or request.kernel is not None
    if not known_energies(samples):
        return settings, samples, outliers

    def solve(dynamics: Field, some: Samples) -> Step:
        held = _held(problem, replace(settings, dynamics=without_kernel_part(dynamics)))
        return solved(replace(problem, method=AFFORDABLE), held, some)

    for first in (True, False) if problem.estimated else (True,):
        dynamics, samples, aside = with_energies(
            settings.dynamics, samples, problem.estimated, settings.shift, may_grow and first, solve
        )
        outliers = outliers.joined(aside)
        settings = replace(settings, dynamics=without_kernel_part(dynamics))
        if problem.estimated:
            settings = _roughly(problem, _held(problem, settings), samples)
            settings = _roughly(problem, examined(problem, settings, samples), samples)
    return settings, samples, outliers


def _roughly(problem: Problem, settings: Settings, samples: Evidence) -> Settings:
    some = samples.at_most(_ROUGH_GROUPS)
    return replace(settings, dynamics=solved(replace(problem, method=AFFORDABLE), settings, some).result())
