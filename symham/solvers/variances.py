"""The prior variance of each of some terms, and the noise of each component, by marginal likelihood.

MacKay's fixed point finds them together: each variance is a sum of squares over its degrees of freedom.
Data are laid out component by component, in units of each component's size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs, dtrtrs

from symham.runtime.functionals import Array, Indices
from symham.solvers.likelihood import LEAST_SHIFT
from symham.solvers.observations import Gram
from symham.solvers.reduced import Factorisation

LEAST_NOISE = 1e-15  # Variances below this are rounding errors of the normal equations.
_LEAST_KEPT = 1e-13  # One less a leverage, below which it is rounding error.
_MOST_ITERATIONS, _SETTLED = 16, 0.1
_FIRST_RANK, _FIRST_SHARE = 150, 1e-6
_CALL = 1e7  # The overhead of a step in Python, in floating-point operations.


@dataclass(frozen=True, eq=False)
class Columns:
    """Functions whose weights have one prior variance.

    Attributes:
        components: The k components of the data that they affect.
        values: (k, rank, n).
        missed: The trace of the kernel matrix that they leave out.
        fixed: Whether their variance is given.
    """

    components: tuple[int, ...]
    values: Array
    missed: float = 0.0
    fixed: bool = False

    @property
    def rank(self) -> int:
        return self.values.shape[1]

    @cached_property
    def squares(self) -> Array:
        """(k,): the mean prior variance of a row, for weights of unit variance."""
        return np.einsum("crn,crn->c", self.values, self.values) / self.values.shape[2]


class Term:
    """Columns that are all there."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.truncated = columns, False

    def deepened(self, allowed: float) -> bool:
        """Add columns, if they miss more of the trace than is allowed, and tell whether any were added."""
        return False


class KernelTerm(Term):
    """A kernel's columns, from as many pivots as the noise calls for. Its rows run sample by sample.

    At first they miss some ``share`` of the trace, unless that takes many.
    """

    def __init__(
        self, gram: Gram, components: tuple[int, ...], most_rank: float, share: float = _FIRST_SHARE
    ) -> None:
        self._factorisation, self._components, self._most_rank = Factorisation(gram), components, most_rank
        self.truncated = False
        self._pivot(share * self._factorisation.trace, _FIRST_RANK)

    def deepened(self, allowed: float) -> bool:
        wanted, rank = self.columns.missed > allowed, self.columns.rank
        self.truncated = wanted and rank >= self._most_rank
        if wanted and not self.truncated:
            self._pivot(allowed / 30, 2.5 * rank + 20)
        return self.columns.rank > rank

    def _pivot(self, remaining: float, rank: float) -> None:
        factors, k = self._factorisation, len(self._components)
        while (
            not factors.exhausted
            and factors.remaining > remaining
            and factors.rank < min(rank, self._most_rank)
        ):
            factors.step()
        values = factors.values().T.reshape(factors.rank, len(factors.gram) // k, k).transpose(2, 0, 1)
        missed = 0.0 if factors.exhausted else factors.remaining
        self.columns = Columns(self._components, np.ascontiguousarray(values), missed)


@dataclass(frozen=True, eq=False)
class Weighing:
    """Some terms on k components, at their best variances.

    Attributes:
        score: Minus twice the log likelihood.
        components: Those components.
        terms: The columns of each term.
        variances: The prior variance of each term.
        freedoms: The number of weights of each term that the data determine.
        noise: (k,) variances.
        spare: (k,) degrees of freedom that are left for the noise.
        weights: Those of all columns.
        fitted: (k, n) values.
        triangle: The Cholesky factor of the weights' precision, in units of their priors.
    """

    score: float
    components: list[int]
    terms: Sequence[Columns]
    variances: Array
    freedoms: Array
    noise: Array
    spare: Array
    weights: Array
    fitted: Array
    triangle: Array

    def share(self, k: int) -> Array:
        """What one term adds to the fit, in its own components."""
        return self.weights[_spans(self.terms)[k]] @ self.terms[k].values

    def leverages(self, samples: Any) -> Array:
        """(k, len(samples)): the posterior variance of some rows, over their noise."""
        return np.sum(self._spreads(samples) ** 2, axis=0)

    def left_out(self, observed: Array, runs: Indices) -> Array:
        """(k, m, size): the residuals of (m, size) samples, had each run been left out of (d, n) rows."""
        deviations, (count, size) = np.sqrt(self.noise)[:, None, None], runs.shape
        spreads = self._spreads(runs.ravel()).T.reshape(count, size * len(deviations), -1)
        kept = (1 + _LEAST_KEPT) * np.eye(spreads.shape[1]) - spreads @ spreads.mT
        residuals = (observed[self.components] - self.fitted)[:, runs] / deviations
        left = np.linalg.solve(kept, residuals.transpose(1, 2, 0).reshape(count, -1, 1))
        return deviations * left.reshape(count, size, -1).transpose(2, 0, 1)

    def _spreads(self, samples: Any) -> Array:
        """(rank, k, len(samples)): a root of some rows' posterior covariance, in units of their noise."""
        values = np.zeros((len(self.triangle), len(self.components), len(samples)))
        for term, variance, span in zip(self.terms, self.variances, _spans(self.terms), strict=True):
            own = np.searchsorted(self.components, term.components)
            values[span, own] = np.sqrt(variance) * term.values[:, :, samples].transpose(1, 0, 2)
        if values.size:
            values = dtrtrs(self.triangle, values.reshape(len(values), -1), lower=1)[0].reshape(values.shape)
        return values / np.sqrt(self.noise)[:, None]


class Weigher:
    """Weighs sets of terms against one set of data, and counts its work.

    Args:
        observed: (d, n).
        count: The number of the n samples that have any weight.
        floor: The least variance of the noise.
        steps: (d,) variances of the errors with which the data were rounded. A closer fit scores no better,
            since it could only follow their steps.
    """

    def __init__(self, observed: Array, count: int, floor: float = LEAST_NOISE, steps: Any = 0.0) -> None:
        self.observed, self.count, self.floor, self.work = observed, count, floor, 0.0
        self.steps = np.broadcast_to(steps, len(observed))
        self._products: WeakKeyDictionary[Columns, WeakKeyDictionary[Columns, Any]] = WeakKeyDictionary()

    def weighed(
        self,
        terms: Sequence[Term],
        components: list[int],
        variances: Array,
        noise: Array,
        rival: float = np.inf,
    ) -> Weighing:
        """From first guesses of the variances. Work ends early if the ``rival`` score is out of reach."""
        earlier = np.inf
        while True:
            best = self._iterated([term.columns for term in terms], components, variances, noise, rival)
            variances, noise = best.variances, best.noise
            if best.score - rival > 10 * abs(earlier - best.score) + 20:
                return best
            # What a term misses may amount to a small part of the degrees of freedom that it has.
            allowed = (1 + best.freedoms / 10) / variances
            precisions = [np.mean(1 / noise[np.searchsorted(components, t.components)]) for t in best.terms]
            if not any([t.deepened(x / p) for t, x, p in zip(terms, allowed, precisions, strict=True)]):  # noqa: C419
                return best
            earlier = best.score

    def _iterated(
        self, terms: list[Columns], components: list[int], variances: Array, noise: Array, rival: float
    ) -> Weighing:
        spans, ranks = _spans(terms), np.array([term.rank for term in terms], np.intp)
        places = [np.searchsorted(components, term.components) for term in terms]
        observed, owners = self.observed[components], np.repeat(np.arange(len(terms)), ranks)
        moments, projections = self._moments(terms, components), np.zeros((len(components), len(owners)))
        priors = np.zeros((len(terms), len(components)))
        for term, span, place, prior in zip(terms, spans, places, priors, strict=True):
            projections[place, span] = (term.values @ observed[place, :, None])[:, :, 0]
            prior[place] = 0 if term.fixed else term.squares
        fixed, rounding, best = np.array([term.fixed for term in terms], bool), 10**LEAST_SHIFT, None
        least = 1e-6 * LEAST_NOISE / np.maximum(priors.max(axis=1, initial=0), 1e-100)
        floors = np.maximum(steps := self.steps[components], self.floor)

        for _ in range(_MOST_ITERATIONS):
            self.work += _CALL + len(owners) ** 3 + 30 * moments.size + 20 * sum(t.values.size for t in terms)
            scales = np.sqrt(variances)[owners]
            while True:
                noise = np.maximum(noise, np.maximum(rounding * (variances @ priors), floors))
                precision = (1 / noise @ moments.reshape(len(noise), -1)).reshape(moments.shape[1:])
                precision *= scales * scales[:, None]
                precision.flat[:: len(owners) + 1] += 1
                triangle, failed = dpotrf(precision.T, lower=1, overwrite_a=1)
                if not failed or rounding > 1:
                    break
                rounding *= 30  # Terms that are nearly alike cost digits.
            weights, covariance = _solved(triangle, scales * (1 / noise @ projections))
            fitted = np.zeros_like(observed)
            for term, span, place in zip(terms, spans, places, strict=True):
                fitted[place] += (scales * weights)[span] @ term.values

            freedoms = np.maximum(np.bincount(owners, 1 - covariance.diagonal(), len(terms)), 1e-9)
            shares = np.ones(1)
            if len(components) > 1:
                covariance *= 2 * scales * scales[:, None]
                covariance.flat[:: len(owners) + 1] /= 2
                shares = np.maximum(moments.reshape(len(noise), -1) @ covariance.T.ravel() / noise, 1e-9)
            spare = self.count - freedoms.sum() * shares / shares.sum()
            squares = np.maximum(np.sum((observed - fitted) ** 2, axis=1), spare * steps)
            score = np.sum(self.count * np.log(noise) + squares / noise) + weights @ weights
            score += 2 * np.log(triangle.diagonal()).sum()
            gain = np.inf if best is None else best.score - score
            if gain > 0:
                fit = scales * weights, fitted, triangle
                best = Weighing(score, components, terms, variances, freedoms, noise, spare, *fit)
            if gain < _SETTLED or score - rival > 10 * gain + 5:
                break
            growth = np.bincount(owners, weights**2, len(terms)) / freedoms
            variances = np.where(fixed, variances, np.maximum(variances * growth.clip(1e-6, 1e6), least))
            # Rows that are interpolated say nothing of their noise.
            noise = np.where(spare > 1, squares / np.maximum(spare, 1), np.maximum(noise, squares))
        assert best is not None
        return best

    def _moments(self, terms: list[Columns], components: list[int]) -> Array:
        """(k, rank, rank): the products of all columns, component by component."""
        spans = _spans(terms)
        moments = np.zeros((len(components), *[spans[-1].stop if terms else 0] * 2))
        for i, (left, rows) in enumerate(zip(terms, spans, strict=True)):
            for right, columns in zip(terms[: i + 1], spans, strict=False):
                for component, block in self._between(left, right):
                    place = components.index(component)
                    moments[place, rows, columns], moments[place, columns, rows] = block, block.T
        return moments

    def _between(self, left: Columns, right: Columns) -> list[tuple[int, Array]]:
        known = self._products.setdefault(left, WeakKeyDictionary())
        if right not in known:
            known[right] = [
                (c, left.values[i] @ right.values[right.components.index(c)].T)
                for i, c in enumerate(left.components)
                if c in right.components
            ]
            # A term's own pivots cost about as much again as its own products.
            entries = len(known[right]) * left.values[0].size
            self.work += 2 * entries * right.rank + (left is right) * (10 * _CALL + 600 * entries)
        return known[right]


def _spans(terms: Sequence[Columns]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *(term.rank for term in terms)]))]


def _solved(triangle: Array, right: Array) -> tuple[Array, Array]:
    """The solution, and the lower triangle of the inverse."""
    if not len(right):
        return right, triangle
    return dpotrs(triangle, right, lower=1)[0], dpotri(triangle, lower=1)[0]
