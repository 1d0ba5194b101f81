"""The choice of a solver."""

from collections.abc import Sequence

import numpy as np

from symham.errors import InputError, LimitError
from symham.runtime.functionals import PairLoops
from symham.solvers.blas import FLOPS
from symham.solvers.dense import dense, dense_cost, factoring_cost, precision, require_room
from symham.solvers.iterative import iterative
from symham.solvers.lowrank import by_lowrank, lowrank, most_rank
from symham.solvers.observations import Gram
from symham.solvers.solution import Solution
from symham.solvers.sources import Source

METHODS = ("auto", "dense", "lowrank", "iterative")

MAX_ITERATIVE_PAIRS = 1e11  # A step then takes about a minute.
_ALWAYS_DENSE = 950  # Atoms.
_NEVER_ITERATIVE = 1.2e8  # Nanoseconds of one core for the dense solver.
# Below this share of the diagonal, only a factor that reveals the rank is sure to exist.
_SMALLEST_DENSE_SHIFT = 1e-12
_TYPICAL_STEPS = 40


def checked_method(method: str) -> str:
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"The method must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")
    return method


def solve(source: Source, loops: Sequence[PairLoops], shift: float, method: str) -> Solution:
    """Minimise |residual|^2 + shift |h|^2. Every method reaches the same minimiser, or raises."""
    if method == "lowrank" or not loops:
        return by_lowrank(source, loops, shift).solution(shift)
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
    budget = dense_cost(gram, shift)
    return (iterative(gram, shift, budget) if budget > _NEVER_ITERATIVE else None) or dense(gram, shift)


def _probe(source: Source, loops: Sequence[PairLoops]) -> tuple[Gram, float]:
    observations, share = source.sample(1 if source.size < 20_000 else 500 / source.size)
    return Gram(observations, loops), share


def _pairs(probe: Gram, share: float) -> float:
    return sum((len(atoms.points) / share) ** 2 for atoms in probe.observations.atoms)


def _whole(source: Source, loops: Sequence[PairLoops]) -> Gram:
    return Gram(source.sample(1)[0], loops)
