"""Brings first guesses of parameters near enough to the truth for the kernel to be tuned.

Tuned beside wrong parameters, a kernel turns rough to make up for them. So it stays smooth here.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from symham.dynamics import Dynamics
from symham.errors import InputError
from symham.learning.estimation import Step, settled
from symham.learning.evidence import Integrals
from symham.learning.fitting import Fit
from symham.runtime.solving.observations import Gram

_ROWS = 2000
_SHIFT = 1e-5  # Of the Gram diagonal.
_FACTORS = (1.5, 1 / 1.5)
_FAR_BETTER = 0.25


def with_rough_estimates(fit: Fit, evidence: Integrals) -> Fit:
    """The fit with its parameters roughly right, and with those known that the data cannot determine."""
    sample = evidence.at_most(-(-_ROWS * evidence.groups // len(evidence.values)))
    dynamics = fit.dynamics
    shift = _SHIFT * Gram(sample.observations(dynamics), dynamics.loops).scale if dynamics.kernel else 0.0
    start = _best_nearby(fit, sample, shift)
    fit = replace(fit, dynamics=start).examined(evidence)
    return replace(fit, dynamics=settled(start, sample, fit.free, shift, "auto").result())


def with_smooth_kernel(fit: Fit, evidence: Integrals, share: float) -> Fit:
    """The fit with the kernel left where tuning starts, and a ridge of some share of the Gram diagonal."""
    dynamics = fit.dynamics
    if dynamics.kernel is None:
        return fit
    shift = share * Gram(evidence.observations(dynamics), dynamics.loops).scale
    return replace(fit, problem=replace(fit.problem, ridge=shift / evidence.count or 1.0))


def _best_nearby(fit: Fit, sample: Integrals, shift: float) -> Dynamics:
    """Try each guess larger and smaller. A descent cannot leave one at which a mass matrix is singular."""
    best = Step.taken(fit.dynamics, sample, (), shift, "auto")
    for symbol in fit.problem.estimated:
        around, trials = best.around, []
        for value in around.parameters[symbol] * np.array(_FACTORS):
            with suppress(InputError):
                trials.append(Step.taken(around.with_values({symbol: value}), sample, (), shift, "auto"))
        better = [trial for trial in trials if trial.objective() < _FAR_BETTER * best.objective()]
        best = min(better, key=Step.objective, default=best)
    return best.result()
