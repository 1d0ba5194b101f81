"""The ridge, and the solve, where the kernel's rank is too high for a sample to stand for all the data."""

import math
from contextlib import suppress

import numpy as np

from symham.errors import NumericalError
from symham.runtime.functionals import PairLoops
from symham.solvers.likelihood import best_level, best_level_densely
from symham.solvers.lowrank import Reduction, lowrank
from symham.solvers.observations import Gram
from symham.solvers.reduced import Basis, Factorisation
from symham.solvers.sources import Source

MOST_EXACT_ROWS = 25_000
_DENSE_ROWS = (5000, 11_000)
_WORK, _RANKS = 4e11, (1000, 4000)  # Rows times squared rank, and the bounds on that rank.
_ATOMS_PER_PIVOT = 6


def dense_shift(source: Source, loops: list[PairLoops], shift: float) -> float:
    """The best shift on more rows than pivoting can afford. It moves with N where h is rough."""
    for rows in _DENSE_ROWS:
        gram = Gram(source.sample(share := min(rows / source.rows, 4 * rows / source.size, 1))[0], loops)
        start = math.log10(shift / gram.scale)
        shift = gram.scale * 10 ** (level := best_level_densely(gram, start))
        if share == 1 or level > start - 1:
            break
    return shift


def bounded(source: Source, loops: list[PairLoops], shift: float) -> tuple[Reduction, float | None]:
    """The estimator's reduced problem if its rank can be afforded, or else that on fewer pivots.

    Returns:
        That problem, and in the second case the shift that suits it, since what it misses counts as noise.
    """
    rank = float(np.clip(math.sqrt(_WORK / source.size), *_RANKS))
    with suppress(NumericalError):
        if reduction := lowrank(source, loops, shift, rank):
            return reduction, None
    factorisation = Factorisation(Gram(source.sample(_ATOMS_PER_PIVOT * rank / source.size)[0], loops))
    while not factorisation.exhausted and factorisation.rank < rank:
        factorisation.step()
    moments = source.streamed(loops, basis := Basis.of(factorisation.parts)).moments
    scale = moments.trace / moments.rows
    return Reduction(basis, moments), scale * 10 ** best_level(moments, 0.0, scale, math.log10(shift / scale))
