"""The ridge, where the kernel's rank is too high for a sample to stand for all the data."""

import math
from dataclasses import replace

from symham.learning.estimation import Step
from symham.runtime.functionals import PairLoops
from symham.solvers.likelihood import best_level, best_level_densely
from symham.solvers.lowrank import Reduction
from symham.solvers.observations import Gram
from symham.solvers.sources import Source

_DENSE_ROWS = (5000, 11_000)


def dense_shift(source: Source, loops: list[PairLoops], shift: float) -> float:
    """The best shift on more rows than pivoting can afford. It moves with N where h is rough."""
    for rows in _DENSE_ROWS:
        gram = Gram(source.sample(share := min(rows / source.rows, 4 * rows / source.size, 1))[0], loops)
        start = math.log10(shift / gram.scale)
        shift = gram.scale * 10 ** (level := best_level_densely(gram, start))
        if share > 0.5 or level > start - 1:
            break
    return shift


def with_truncated_shift(step: Step) -> Step:
    """What a truncated basis misses counts as noise, and the sums over all rows tell the best shift."""
    if (
        not isinstance(reduction := step.solution.factor, Reduction)
        or reduction.leeway < math.inf
        or step.free
    ):
        return step
    scale = reduction.moments.trace / reduction.moments.rows
    shift = scale * 10 ** best_level(reduction.moments, 0.0, scale, math.log10(step.shift / scale))
    return replace(step, solution=reduction.solution(shift), shift=shift)
