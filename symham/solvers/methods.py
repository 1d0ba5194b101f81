"""The choice of a solver."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from symham.errors import InputError, LimitError, NumericalError
from symham.runtime.functionals import PairLoops
from symham.solvers.blas import FLOPS
from symham.solvers.dense import dense, dense_cost, factoring_cost, precision, require_room
from symham.solvers.iterative import iterative
from symham.solvers.lowrank import by_lowrank, lowrank, most_rank, truncated
from symham.solvers.observations import Gram
from symham.solvers.solution import Solution
from symham.solvers.sources import Source

METHODS = ("auto", "dense", "lowrank", "iterative")

# For a fit that chose its own ridge, and may as well choose its rank where the noise hides the difference.
# If no affordable rank will do, the first still tries the estimator. The second never gathers all rows.
AFFORDABLE, STREAMED = "affordable", "streamed"
MOST_EXACT_ROWS = 25_000
_ALWAYS_EXACT, _SMALL_RANK, _LEEWAY = 4000, 400, 4.0
_WORK, _RANKS = 4e11, (1000, 4000)  # Atoms times squared rank, and the bounds on that rank.

MAX_ITERATIVE_PAIRS = 1e11  # A step then takes about a minute.
_ALWAYS_DENSE = 950  # Atoms.
_NEVER_ITERATIVE = 6e7  # Nanoseconds of one core.
# Below this share of the diagonal, only a factor that reveals the rank is sure to exist.
_SMALLEST_DENSE_SHIFT = 1e-12
_TYPICAL_STEPS = 40


def checked_method(method: str) -> str:
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"The method must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")
    return method


def solve(source: Source, loops: Sequence[PairLoops], shift: float, method: str) -> Solution:
    """Minimise |residual|^2 + shift |h|^2. Each of the `METHODS` reaches the same minimiser, or raises."""
    if method == "lowrank" or not loops:
        return by_lowrank(source, loops, shift).solution(shift)
    if method in (AFFORDABLE, STREAMED):
        return _affordable(source, loops, shift, gathers=method == AFFORDABLE)
    if method == "auto":
        return _fastest(source, loops, shift)
    probe, share = _probe(source, loops)
    if method == "dense":
        require_room(source.rows, precision(source.rows, probe.scale, shift))
        return dense(_whole(source, loops), shift)
    if (pairs := _pairs(probe, share)) > MAX_ITERATIVE_PAIRS:
        raise LimitError(
            f"An iterative step would visit {pairs:.1e} pairs of points, and the limit is "
            f'{MAX_ITERATIVE_PAIRS:.0e}. Use method="auto" or "lowrank".'
        )
    solution = iterative(_whole(source, loops), shift)
    assert solution is not None
    return solution


def _affordable(source: Source, loops: Sequence[PairLoops], shift: float, gathers: bool) -> Solution:
    rank, exact = (
        float(np.clip(np.sqrt(_WORK / source.size), *_RANKS)),
        gathers and source.rows <= MOST_EXACT_ROWS,
    )
    if not gathers or source.rows > _ALWAYS_EXACT:
        for budget, leeway in ((_SMALL_RANK, 0.0), (min(rank, source.rows / 4) if exact else rank, _LEEWAY)):
            with suppress(NumericalError):
                if reduction := lowrank(source, loops, shift, budget, leeway):
                    return reduction.solution(shift)
    if exact:
        with suppress(LimitError):
            return _fastest(source, loops, shift)
    return truncated(source, loops, rank).solution(shift)


def _fastest(source: Source, loops: Sequence[PairLoops], shift: float) -> Solution:
    probe, share = _probe(source, loops)
    if shift < _SMALLEST_DENSE_SHIFT * probe.scale or _pairs(probe, share) > MAX_ITERATIVE_PAIRS:
        return by_lowrank(source, loops, shift).solution(shift)
    if source.size <= _ALWAYS_DENSE:
        return dense(_whole(source, loops), shift)
    factoring = factoring_cost(source.rows, precision(source.rows, probe.scale, shift))
    rival = min(probe.entries_cost / share**2 + factoring, 2 * _TYPICAL_STEPS * probe.product_cost / share**2)
    if reduction := lowrank(
        source, loops, shift, min(np.sqrt(rival * FLOPS / (2.5 * source.size)), most_rank())
    ):
        return reduction.solution(shift)
    gram = _whole(source, loops)
    budget = dense_cost(gram, shift) / 2  # Steps are often twice as many as their forecast.
    return (iterative(gram, shift, budget) if budget > _NEVER_ITERATIVE else None) or dense(gram, shift)


def _probe(source: Source, loops: Sequence[PairLoops]) -> tuple[Gram, float]:
    observations, share = source.sample(1 if source.size < 20_000 else 500 / source.size)
    return Gram(observations, loops), share


def _pairs(probe: Gram, share: float) -> float:
    return sum((len(atoms.points) / share) ** 2 for atoms in probe.observations.atoms)


def _whole(source: Source, loops: Sequence[PairLoops]) -> Gram:
    return Gram(source.sample(1)[0], loops)
