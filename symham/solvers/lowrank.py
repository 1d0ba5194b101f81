"""The low-rank solver: pivots from a sample, then one pass over all rows.

With E the part of G that the pivots miss and r the residual, the fitted values are off by at most
trace(E) |r| / shift. Pivots are added until that bound is negligible, or until E is rounding error.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from symham.errors import LimitError, NumericalError
from symham.runtime import memory
from symham.runtime.functionals import Functionals, PairLoops
from symham.runtime.progress import progress
from symham.solvers.observations import Gram, RidgeError
from symham.solvers.pivoting import ROUNDING, Pivoting
from symham.solvers.reduced import Basis, Factorisation, Moments, Regularised
from symham.solvers.solution import Solution, least_objective
from symham.solvers.sources import Pass, Source

TOLERANCE = 2e-6
MAX_RANK = 12_000

_SMALLEST_SAMPLE = 2000
_ATOMS_PER_PIVOT = 6
_MARGIN = 0.2  # Rows outside the sample are covered less well than those in it.
_MOST_PASSES = 8
_PIVOTS_A_LEEWAY = 60


@dataclass(frozen=True, eq=False)
class Reduction:
    """All that a low-rank model needs of its data.

    Attributes:
        leeway: The trace that a small basis may miss in any case, in shifts. Zero gives the estimator.
    """

    basis: Basis
    moments: Moments
    leeway: float = 0.0

    def solution(self, shift: float) -> Solution:
        moments = self.moments
        if shift < ROUNDING / 2 * moments.trace / max(moments.rows, 1) and moments.rank < moments.rows:
            raise RidgeError
        problem = moments.regularised(shift)
        expansions = self.basis.expansions(problem.weights())
        return Solution(expansions, problem.normal, moments.squares, moments.rows, "lowrank", self)

    def covers(self, shift: float, slack: float = 1) -> bool:
        """Whether its solution is the estimator's."""
        moments, problem = self.moments, self.moments.regularised(shift)
        # The objective is convex, so no other function's fitted values can differ by more than its root.
        exact = (
            least_objective(problem.normal, moments.squares) <= (TOLERANCE / 4) ** 2 * moments.squares[-1, -1]
        )
        return exact or moments.remaining <= slack * max(
            allowance(problem, self.leeway), 4 * ROUNDING * moments.trace
        )


def allowance(problem: Regularised, leeway: float) -> float:
    """How much of the trace may remain. Error bars need it below the shift, however small the residual."""
    tight = min(TOLERANCE / max(problem.misfit(), 1e-12), 0.1)
    return problem.shift * (_spread(leeway, len(problem.triangle)) or tight)


def _spread(leeway: float, rank: float) -> float:
    """What many pivots miss is spread over as many functions, each too faint for the noise to show."""
    return leeway * max(rank / _PIVOTS_A_LEEWAY, 1)


def most_rank() -> float:
    """Choosing the pivots takes about ten times the square of the rank in floats."""
    return MAX_RANK if memory.fits(80 * MAX_RANK**2) else float(np.sqrt(memory.free_bytes() / 80))


def by_lowrank(source: Source, loops: Sequence[PairLoops], shift: float) -> Reduction:
    """The reduced problem, whatever its rank. Without a kernel it is ordinary least squares."""
    if not loops:
        return Reduction(nothing := Basis((), ()), source.streamed(loops, nothing).moments)
    if reduction := lowrank(source, loops, shift, most := MAX_RANK if source.size < 2000 else most_rank()):
        return reduction
    raise LimitError(
        f"The kernel matrix needs a rank above {most:,.0f}, which is the limit here. "
        'Use a larger ridge, a smoother kernel or fewer samples, or method="iterative".'
    )


def lowrank(
    source: Source, loops: Sequence[PairLoops], shift: float, budget: float = MAX_RANK, leeway: float = 0.0
) -> Reduction | None:
    """The reduced problem, or ``None`` as soon as its rank looks set to pass ``budget``."""
    size = min(max(_SMALLEST_SAMPLE, source.size // 50), 20_000)
    while True:
        observations, share = source.sample(size / source.size if 2 * size < source.size else 1)
        factorisation = Factorisation(Gram(observations, loops))
        most = budget if share == 1 else min(budget, size / _ATOMS_PER_PIVOT)
        target = _grown(factorisation, shift * share, 1 if share == 1 else _MARGIN, most, budget, leeway)
        if target is not None:
            break
        remaining = shift * share * (_spread(leeway, budget / 2) or 1e-2) / 10
        if share == 1 or (needed := min(factorisation.forecast(remaining), source.size)) > budget:
            return None
        size = max(2 * size, int(1.5 * _ATOMS_PER_PIVOT * needed))
    if share == 1:
        return Reduction(Basis.of(factorisation.parts), factorisation.moments(), leeway)
    return _streamed(source, factorisation, shift, share, target, budget, leeway)


def truncated(source: Source, loops: Sequence[PairLoops], rank: float) -> Reduction:
    """The problem on so many pivots, whatever they miss."""
    factorisation = Factorisation(Gram(source.sample(_ATOMS_PER_PIVOT * rank / source.size)[0], loops))
    while not factorisation.exhausted and factorisation.rank < rank:
        factorisation.step()
    return Reduction(basis := Basis.of(factorisation.parts), source.streamed(loops, basis).moments, np.inf)


def _grown(
    factorisation: Factorisation, shift: float, margin: float, most: float, budget: float, leeway: float
) -> float | None:
    """Add pivots until little enough remains. Returns that allowance, or ``None`` on passing the limits."""
    target = margin * shift * (leeway or 1e-2)
    with progress("Choosing pivots") as bar:
        while not factorisation.exhausted:
            if leeway:
                target = margin * shift * _spread(leeway, factorisation.rank)
            if factorisation.remaining <= target:
                target = margin * allowance(factorisation.moments().regularised(shift), leeway)
                if factorisation.remaining <= target:
                    break
            last = margin * shift * _spread(leeway, budget) or target
            hopeless = budget < len(factorisation.gram) and factorisation.forecast(last) > budget
            if factorisation.rank > most or (hopeless and factorisation.rank > min(budget / 6, 400)):
                return None
            factorisation.step()
            bar.update(factorisation.rank - bar.n)
    return target


def _streamed(
    source: Source,
    factorisation: Factorisation,
    shift: float,
    share: float,
    target: float,
    budget: float,
    leeway: float,
) -> Reduction | None:
    """Pass over all rows. While the pivots miss too much, choose again with the worst rows in the sample."""
    parts, basis = factorisation.parts, Basis.of(factorisation.parts)
    for _ in range(_MOST_PASSES):
        outcome = source.streamed(factorisation.gram.loops, basis)
        if (reduction := Reduction(basis, outcome.moments, leeway)).covers(shift):
            return reduction
        target = min(target, _MARGIN * share * allowance(outcome.moments.regularised(shift), leeway)) / 2
        parts = _with_worst(parts, outcome, share, target)
        if len(basis := Basis.of(parts)) > budget:
            return None
    raise NumericalError(
        f"After {_MOST_PASSES} passes, {len(basis):,} pivots still do not cover the samples. "
        "Use a larger ridge or a smoother kernel, or the iterative method."
    )


def _with_worst(parts: Sequence[Pivoting], outcome: Pass, share: float, target: float) -> list[Pivoting]:
    grown = []
    for part, (atoms, importance, _) in zip(parts, outcome.worst, strict=True):
        pool = Functionals.joined([part.atoms.take(np.arange(len(part.atoms))), atoms])
        pivoting = Pivoting(part.loops, pool, np.append(part.importance, share * importance))
        while (
            not pivoting.exhausted and pivoting.remaining > target / len(parts) and pivoting.rank < MAX_RANK
        ):
            pivoting.step()
        grown.append(pivoting)
    return grown
