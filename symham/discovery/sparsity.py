"""Among the pairs that give one field, one with few terms: in the user's coordinates, or in better ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from symham.discovery.pairs import Pair
from symham.runtime.functionals import Array

SIGNIFICANT = 12  # The squared misfit that a term must save.
_REACH = 0.03  # Of coefficients near one: how far a linearisation is trusted where the data leave them free.
_MOST_FAILURES = 6
_SHARPNESS = np.geomspace(0.3, 0.01, 80)
_DAMPING, _REPULSION = 5, 3


def pruned(pair: Pair, among: Any = True) -> Pair:
    """Without the terms that the data cannot tell from zero, or that small changes can replace."""
    spared = np.zeros(len(pair.values), bool)
    while (order := _weakest(pair, pair.free & among & ~spared)) and spared.sum() < _MOST_FAILURES:
        while not (sparser := _without(pair, order)) and len(order) > 1:
            order = order[: len(order) // 2]
        spared[order[0]], pair = not sparser, sparser or pair
    return pair


def sparsest(pair: Pair) -> Pair:
    """After moves along the family of equivalent pairs too, each until the nearest coefficient vanishes."""
    spared, pair = np.zeros(len(pair.values), bool), pruned(pair)
    while spared.sum() < _MOST_FAILURES:
        directions = pair.errors(1.0) * ~pair.errors().any(axis=0)
        if pair.free[: pair.count].any():  # Scaling the bracket up and the Hamiltonian down loses no term.
            directions = _holding(directions, int(np.argmax(np.abs(pair.values[: pair.count]))))
        freedom = np.linalg.norm(directions, axis=1) * (pair.free & ~spared)
        if freedom.max() < 0.05:
            break
        nearest = int(np.argmax((freedom > 0.05) * freedom / (np.abs(pair.values) + 1e-300)))
        sparser = _without(pair, [nearest])
        spared[nearest], pair = not sparser, pruned(sparser) if sparser else pair
    return pair


def _holding(errors: Array, k: int) -> Array:
    """The root of a covariance, given one coefficient."""
    return errors - np.outer(errors @ errors[k], errors[k] / (errors[k] @ errors[k] or 1.0))


def _weakest(pair: Pair, candidates: Any) -> list[int]:
    """The terms that can go one after the other, as far as the linearisation tells."""
    values, errors, left, order = pair.values.copy(), pair.errors(_REACH), candidates.copy(), list[int]()
    while left.any() and np.abs(values - pair.values).max() < 5 * _REACH:
        variances = np.sum(errors**2, axis=1) + (1e-2 * pair.problem.noise) ** 2
        if (costs := np.where(left, values**2 / variances, np.inf)).min() > SIGNIFICANT:
            break
        order.append(k := int(costs.argmin()))
        left[k] = False
        if errors[k] @ errors[k] > variances[k] / 2:
            values -= errors @ errors[k] * values[k] / variances[k]
            errors = _holding(errors, k)
    return order


def _without(pair: Pair, terms: list[int]) -> Pair | None:
    sparser = pair.pinned(dict.fromkeys(terms, 0.0))
    holds = sparser.explains and sparser.misfit < pair.misfit + SIGNIFICANT + 3 * len(terms)
    is_tame = np.abs(sparser.values).max() < 30 * np.abs(pair.values).max()
    return sparser if holds and is_tame and sparser.rank >= pair.rank else None


def in_adapted_basis(pair: Pair, random: np.random.Generator) -> Pair:
    """An affine bracket in coordinates where most coefficients are near zero, as in a Lie algebra's own.

    They come from a random start by shears, which are reweighted least-squares steps. The coordinates repel
    each other, since nearly parallel ones would make coefficients small that are not zero.
    """
    ansatz, d = pair.problem.ansatz, pair.problem.ansatz.dimension
    matrix, shears = np.eye(1 + d), ~np.eye(d, 1 + d, 1, bool)
    matrix[1:, 1:] = np.linalg.qr(random.normal(size=(d, d)))[0]
    whitening = np.eye(1 + d)
    whitening[1:, 1:] = np.linalg.inv(pair.problem.library.spread).T
    own = ansatz.transformed(pair.bracket, whitening, np.linalg.inv(whitening))
    for sharpness in _SHARPNESS:
        bracket = ansatz.transformed(own, matrix, np.linalg.inv(matrix))
        bracket /= np.abs(bracket).max()
        weights = 1 / (bracket**2 + sharpness**2)
        slopes, step = ansatz.generators(bracket)[:, shears], np.zeros((1 + d, 1 + d))
        normal = (slopes.T * weights) @ slopes + _DAMPING * np.eye(slopes.shape[1])
        gradient = slopes.T @ (weights * bracket) + _REPULSION * (matrix[1:] @ matrix.T)[shears]
        step[1:][shears] = np.linalg.solve(normal, -gradient)
        matrix += step @ matrix
        matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    matrix = matrix @ whitening
    bracket = ansatz.transformed(pair.bracket, matrix, inverse := np.linalg.inv(matrix))
    size = np.abs(bracket).max()
    return replace(
        pair, values=np.append(bracket / size, pair.values[pair.count :] * size), basis=inverse.astype(float)
    )
