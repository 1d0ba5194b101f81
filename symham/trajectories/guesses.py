"""Brings first guesses of parameters near enough to the truth for the kernel to be tuned.

Tuned beside wrong parameters, a kernel turns rough to make up for them. So it stays smooth here.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from symham.dynamics.field import Field
from symham.errors import InputError
from symham.learning.estimation import Step, settled
from symham.learning.fitting import Settings, examined
from symham.learning.integrals import Integrals
from symham.learning.problem import Problem
from symham.solvers.observations import Gram

_ROWS = 2000
_SHIFT = 1e-5  # Of the Gram diagonal.
_FACTORS = (1.5, 1 / 1.5)
_FAR_BETTER = 0.25


def with_rough_estimates(problem: Problem, settings: Settings, evidence: Integrals) -> Settings:
    """With the parameters roughly right, and with those known that the data cannot determine."""
    sample = evidence.at_most(-(-_ROWS * evidence.groups // len(evidence.values)))
    shift = with_smooth_kernel(settings, sample, _SHIFT).shift
    start = _best_nearby(problem, settings.dynamics, sample, shift)
    settings = examined(problem, replace(settings, dynamics=start), evidence)
    free = settings.known.free(problem.estimated)
    return replace(settings, dynamics=settled(start, sample, free, shift, "auto").result())


def with_smooth_kernel(settings: Settings, evidence: Integrals, share: float) -> Settings:
    """With the kernel left as it is, and a shift of some share of the Gram diagonal."""
    dynamics = settings.dynamics
    if dynamics.kernel is None:
        return settings
    shift = share * Gram(evidence.observations(dynamics), dynamics.loops).scale
    return replace(settings, shift=shift or evidence.count)


def _best_nearby(problem: Problem, start: Field, sample: Integrals, shift: float) -> Field:
    """Try each guess larger and smaller. A descent cannot leave one at which a mass matrix is singular."""
    best = Step.taken(start, sample, (), shift, "auto")
    for symbol in problem.estimated:
        around, trials = best.around, []
        for value in around.parameters[symbol] * np.array(_FACTORS):
            with suppress(InputError):
                trials.append(Step.taken(around.with_values({symbol: value}), sample, (), shift, "auto"))
        better = [trial for trial in trials if trial.objective() < _FAR_BETTER * best.objective()]
        best = min(better, key=Step.objective, default=best)
    return best.result()
