"""The marginal likelihood of the observations, with h drawn from the kernel and the noise at its best size.

One pivoted factorisation serves every shift.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from symham.solvers.cholesky import cholesky
from symham.solvers.dense import least_precision
from symham.solvers.observations import Gram, RidgeError
from symham.solvers.reduced import Factorisation, Moments, Regularised
from symham.solvers.solution import least_objective

# The powers of ten, relative to the Gram diagonal, between which shifts are tried.
LEAST_SHIFT, GREATEST_SHIFT = -14.0, 8.0
# Scores this close are not told apart by the data.
INDIFFERENCE = 0.5
_MISSED = 0.5  # The trace that the pivots may miss, in shifts.
_CHEAP_RANK = 150
_SHUFFLES = 4


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A kernel setting at its best shift, or at a given one. ``score`` is minus twice the log likelihood."""

    score: float
    factorisation: Factorisation
    problem: Regularised

    @property
    def level(self) -> float:
        """The shift's power of ten, relative to the Gram diagonal."""
        return float(np.log10(self.problem.shift / self.factorisation.gram.scale))

    @property
    def misfit(self) -> float:
        """The root of the objective, relative to the data."""
        squares = self.problem.moments.squares
        return float(np.sqrt(least_objective(self.problem.normal, squares) / (squares[-1, -1] or np.inf)))

    def leaves_structure(self, gram: Gram) -> bool:
        """Whether the residuals are correlated in a way that another kernel on the same rows could explain.

        This is a score test, at the cost of a few products: r^T G r beside its values for random signs of r.
        """
        problem = self.problem
        residuals = (
            gram.observations.targets @ problem.combination - self.factorisation.values() @ problem.weights()
        )
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_SHUFFLES, len(residuals)))
        terms = np.array([shuffled * gram.product(shuffled) for shuffled in signs * residuals])
        spread = np.sqrt(2 * terms.var(axis=0, ddof=1).sum())
        return bool(residuals @ gram.product(residuals) > terms.mean(axis=0).sum() + 5 * spread)


def likelihood(gram: Gram, shift: float | None, level: float) -> Likelihood | None:
    """Pivot until what is missed no longer affects the score. ``level`` is a guess of the best shift's."""
    if not gram.scale > 0:
        return None
    factorisation = Factorisation(gram)
    target = gram.scale * 10**level if shift is None else shift
    while True:
        while not factorisation.exhausted and factorisation.remaining > _MISSED / 3 * target:
            factorisation.step()
        moments = factorisation.moments()
        # What the pivots miss is charged as in a variational bound, which keeps the shift above it.
        missed = 0.0 if factorisation.exhausted else factorisation.remaining
        if shift is None:
            level = best_level(moments, missed, gram.scale, level)
        best = gram.scale * 10**level if shift is None else shift
        if missed <= _MISSED * best:
            score, problem = _scored(moments, missed, best)
            return Likelihood(score, factorisation, problem) if problem else None
        target = best / max(missed / best, 2) ** 2


def _scored(moments: Moments, missed: float, shift: float) -> tuple[float, Regularised | None]:
    try:
        problem = moments.regularised(shift)
    except RidgeError:
        return np.inf, None
    complexity = 2 * np.log(problem.triangle.diagonal() / np.sqrt(shift)).sum()
    misfit = moments.rows * np.log(least_objective(problem.normal, moments.squares))
    return float(misfit + complexity + missed / shift), problem


def best_level(moments: Moments, missed: float, scale: float, guess: float) -> float:
    """The largest level whose score is nearly the best."""

    @cache
    def score(level: float) -> float:
        return _scored(moments, missed, scale * 10**level)[0]

    start = round(guess * 2) / 2
    if moments.rank <= _CHEAP_RANK:
        start = min([start, *np.arange(LEAST_SHIFT, GREATEST_SHIFT, 3)], key=score)
    best = level = descended(score, start, 1.0, 0.25, (LEAST_SHIFT, GREATEST_SHIFT))
    while level < GREATEST_SHIFT and score(level + 0.25) < score(best) + INDIFFERENCE:
        level += 0.25
    return level


def best_level_densely(gram: Gram, guess: float) -> float:
    """The best level near a guess, at full rank, where a few Cholesky factors cost less than pivots."""

    @cache
    def score(power: float) -> float:
        shift, observations = gram.scale * 10 ** (guess + power), gram.observations
        if (factor := cholesky(gram, shift, least_precision(gram, shift))) is None:
            return np.inf
        whitened = factor.forward(observations.targets)
        normal, squares = observations.with_unreached(shift * whitened.T @ whitened)
        misfit = observations.count * np.log(least_objective(normal, squares))
        return float(misfit + factor.log_determinant - len(gram) * np.log(shift))

    least, greatest = LEAST_SHIFT - guess, GREATEST_SHIFT - guess
    best = descended(score, 0.0, 1.0, 1.0, (least, greatest), INDIFFERENCE)
    if not least + 1 <= best <= greatest - 1:
        return guess + best
    # A parabola through the last three scores spares the factors of a finer search.
    below, above = (max(score(best + step) - score(best), INDIFFERENCE) for step in (-1.0, 1.0))
    return guess + best + ((below - above) / (below + above) / 2 if below + above < np.inf else 0)


def descended(
    score: Callable[[float], float],
    start: float,
    step: float,
    resolution: float,
    bounds: tuple[float, float],
    gain: float = 0.02,
) -> float:
    """Walk downhill by steps that bring ``gain``, halved at each minimum. The score should be cached."""
    here, direction, moves = min(max(start, bounds[0]), bounds[1]), -1, 0
    while step >= resolution:
        for direction in (direction, -direction):  # noqa: B020
            there = min(max(here + direction * step, bounds[0]), bounds[1])
            if score(there) < score(here) - gain:
                here, moves = there, moves + 1
                step *= 2 if moves % 2 == 0 else 1  # A long slope is not walked in short steps.
                break
        else:
            step, moves = step / 2, 0
    return here
