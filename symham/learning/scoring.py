"""A sum of pieces on one panel: its score, what its residuals ask for, and exchanges of its pieces."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from symham.kernels import Gaussian, Matern32, Matern52
from symham.learning.levels import normal_of_planes, shape_of_ellipsoids
from symham.learning.neighbours import Cells, in_company, nearest_others, normalised, outer_runs
from symham.learning.outliers import FAR, standardised
from symham.learning.panel import Panel
from symham.learning.pieces import SHAPES, Piece, Sampled
from symham.learning.variables import Group, Variables, linked
from symham.learning.waves import wavevectors
from symham.runtime.functionals import Array
from symham.solvers.variances import Term, Weigher, Weighing

TRIAL_WORK = 2e9  # Rows times squared rank, for one piece.

# In units of the score, which is minus twice the log likelihood.
_PRICE_OF_POLYNOMIAL, _PRICE_OF_RADIAL, INDIFFERENCE = 5.0, 8.0, 0.7
_PRICE_OF_WAVENUMBER = 8.0  # It is the best of many.
AGREEMENT = 3.0  # Standard deviations.
_EXACT = 1e-12  # A relative variance of the noise at which only rounding errors are left.
_UNEVEN = 1.15  # By how much the errors of rounding may pass their variance, where samples crowd.
_MUCH = 0.2  # Of a variance.
_STEEP = 3.5  # Times the root mean square of a force.
_CIRCLES = 25
_REGULAR = 1e8  # A condition number.
_POWERS, _MOST_DEGREE = (-11.0, 6.0), 4


@dataclass(frozen=True, eq=False)
class _Block:
    """Pieces that share components of the velocity. Other blocks do not affect their score."""

    pieces: tuple[Piece, ...]
    weighing: Weighing


def _price(pieces: Sequence[Piece]) -> float:
    """A radial piece includes its trend. Without one, it would fall back to nothing past the samples."""
    trends = {Piece.polynomial(piece.group, 2) for piece in pieces if not piece.degree and not piece.wave}
    return sum(
        _PRICE_OF_POLYNOMIAL if piece.degree else _PRICE_OF_RADIAL + _PRICE_OF_WAVENUMBER * len(piece.wave)
        for piece in pieces
        if piece not in trends
    )


def _is_regular(covariance: Array) -> bool:
    spreads = np.sqrt(covariance.diagonal())
    return bool(spreads.all() and np.linalg.cond(covariance / np.outer(spreads, spreads)) < _REGULAR)


class Scoring:
    """A structure on one panel, which changes only for the better.

    Args:
        variances: The pieces to start from.
        noise: (d,) variances to start from.
        polished: For pieces that were varied already, the noise at that time.
    """

    def __init__(
        self,
        variables: Variables,
        panel: Panel,
        variances: dict[Piece, float],
        noise: Array,
        polished: dict[Piece, float],
        budget: float,
    ) -> None:
        self.variables, self.panel, self.sampled = variables, panel, Sampled(variables, panel)
        self.variances, self.noise, self.polished, self.budget = variances, noise, polished, budget
        self.weigher = Weigher(panel.observed, panel.count, _EXACT / 2, panel.rounding)
        self.terms: dict[Piece, Term] = {}
        self.blocks: dict[Any, _Block] = {}
        self._scores: dict[Any, float] = {}
        self._cells: dict[Group, Cells] = {}
        self._places = cache(lambda group: len(np.unique(self.sampled.points(group).round(9), axis=0)))
        self._links: set[Group] = set()
        self.score, self._shapes = np.inf, SHAPES
        self.attempt()

    @property
    def weighings(self) -> list[Weighing]:
        return [block.weighing for block in self.blocks.values()]

    @property
    def full_score(self) -> float:
        """One that compares with that under another screening."""
        return self.score + self.panel.surcharge(self.weighings)

    @property
    def left(self) -> float:
        """The work that may still be done."""
        return self.budget - self.weigher.work

    def left_out_errors(self) -> Array:
        """(d,): new samples' mean squared residuals, from leaving out each sample and each axis's ends."""
        kept, observed = np.flatnonzero(~self.panel.screening.aside), self.panel.observed
        ends = kept[np.vstack([outer_runs(axis) for axis in self.panel.samples.coordinates[kept].T])]
        squares = np.zeros(len(observed))
        for weighing, runs in product(self.weighings, filter(np.size, (kept[:, None], ends))):
            residuals = weighing.left_out(observed, runs)
            squares[weighing.components] += np.sum(residuals**2, axis=1).mean(axis=1)
        return squares / len(kept)

    def attempt(self, old: Sequence[Piece] = (), new: Sequence[Piece] = (), price: float = 0.0) -> float:
        """Exchange some pieces if that gains more than a price. Returns the gain, negative if they stay."""
        new = [*new[:1], *(piece for piece in new[1:] if piece not in self.variances)]
        if new and (self.left < 0 or not all(map(self._is_allowed, new))):
            return -np.inf
        pieces = [piece for piece in self.variances if piece not in old] + list(new)
        keys, blocks = list(self._keys(pieces)), dict(self.blocks)
        score = _price(pieces)
        bar = self.score - price - INDIFFERENCE
        for key in sorted(keys, key=lambda key: (key not in self._scores, len(key[0]))):
            if key not in self._scores:
                is_last = all(other in self._scores for other in keys if other != key)
                blocks[key] = self._weighed(key, old, bar - score if is_last else np.inf)
                self._scores[key] = blocks[key].weighing.score
            score += self._scores[key]
        if score < bar:
            self._adopt({key: blocks.get(key) or self._weighed(key, old, np.inf) for key in keys}, score)
        self.terms = {piece: self.terms[piece] for piece in self.variances}
        return bar - score

    def _agreement(self, group: Group) -> tuple[float, float]:
        """How clearly neighbours in some variables ask for the same change, and at what power of length."""
        if self._is_rounded(group):
            return 0.0, 0.0
        cells, shortening = self._cells_of(group), math.sqrt(max(self.variables.width(group) / 3, 1))
        pulls = np.hstack(list(map(self._pull, group)))
        scores = cells.agreement(pulls)[0].max(axis=1, keepdims=True)
        if normalised(scores).max() >= AGREEMENT:
            score, width = float(scores.max()), cells.width(int(scores.argmax()))
        elif pulls.shape[1] > 2 and len(pulls) > 2:
            score, width = cells.nearest_agreement(pulls)
        else:
            score, width = self._peak(group, cells.points)
        return score, math.log2(1.5 * width / shortening + 2 ** _POWERS[0])

    def _peak(self, group: Group, points: Array) -> tuple[float, float]:
        """A narrow peak holds too few samples to agree significantly, but their large residuals meet."""
        sizes = self._sizes[:, self.sampled.components(group)]
        samples, components = np.nonzero(sizes > FAR)
        if not 1 < len(samples) < 1000:
            return 0.0, 1.0
        together = in_company([points], sizes, samples, components)[0]
        places = points[samples[together]]
        pulls = np.hstack(list(map(self._pull, group)))[samples[together]]
        # Large noise meets too, but then the nearest of them agree no more often than not.
        if len(places) < 2 or np.mean(np.sum(pulls * pulls[nearest_others(places)], axis=1) > 0) < 0.8:
            return 0.0, 1.0
        return AGREEMENT, float(places.std(axis=0).mean())

    def _waves(self, group: Group, imitation: Piece | None = None) -> list[Piece]:
        """Those that stand out of the residuals, or that make up much of them and a piece together."""
        if self.variables.width(group) > len(group) or self._is_rounded(group):
            return []
        waves = wavevectors(*self._demand(group, [imitation]), _MUCH * bool(imitation))
        return [replace(Piece.radial(group, 2), wave=wave) for wave in waves]

    def _numbers(self, group: Group) -> Iterator[int]:
        """Single variables that may stand for several: a direction among them, or a radius."""
        variables, features = self.variables, self.variables.columns(group)
        if not variables.are_linear(group):
            return
        own = [piece for piece in self.variances if variables.columns(piece.group) <= features]
        radii = [variables.radius(group)] if variables.are_alike(group) else []
        demand = *self._demand(group, own), self.sampled.information(group, self.noise)
        if _is_regular(demand[2]) and demand[0].std(axis=0).min() > 1 / _REGULAR**0.5:
            if len(features) == len(group) and (normal := normal_of_planes(*demand)) is not None:
                yield variables.along(group, normal)
            if shape := shape_of_ellipsoids(*demand):
                radii.append(variables.radius(group, shape))
        for radius in radii:  # It may be a Casimir, and a grid's few circles say nothing of its centre.
            if self.sampled.moves(radius, group[0]) and self._places((radius,)) >= min(
                self.panel.count / 2, _CIRCLES
            ):
                yield radius

    def _demand(self, group: Group, without: Collection[Piece | None]) -> tuple[Array, Array]:
        """The samples' points, and the pulls there that would be left without some pieces."""
        rows, kept = self.panel.residuals(self.weighings), ~self.panel.screening.aside
        for block in self.blocks.values():
            for k in (k for k, piece in enumerate(block.pieces) if piece in without):
                rows[list(block.weighing.terms[k].components)] += block.weighing.share(k)
        pulls = np.hstack([self.sampled.pull(v, rows / self.noise[:, None]) for v in group])
        return self.sampled.points(group)[kept], pulls[kept]

    def _lopsidedness(self, variable: int) -> float:
        """Where the force in a variable is strong, from -1 to 1 over its range. Zero if it is nowhere."""
        kept, steadiness = ~self.panel.screening.aside, self.panel.screening.steadiness
        plain = self.panel.observed / (1 if steadiness is None else steadiness.T**2)
        pulls = self.sampled.pull(variable, plain)[kept, 0]
        squares, places = (pulls - np.median(pulls)) ** 2, self.sampled.points((variable,))[kept, 0]
        total = squares.sum() * np.ptp(places)
        if not total or squares.max() < _STEEP**2 * squares.mean():
            return 0.0
        return float(squares @ (2 * places - places.min() - places.max()) / total)

    def _cells_of(self, group: Group) -> Cells:
        if group not in self._cells:
            self._cells[group] = Cells(self.sampled.points(group))
        return self._cells[group]

    def _level(self, group: Group) -> float:
        """The logarithm of the noise where some variables act."""
        return float(np.log(self.noise[list(self.sampled.components(group))].sum() + _EXACT / 100))

    def is_exact(self, group: Group) -> bool:
        return bool(self._exact[list(self.sampled.components(group))].all())

    def _is_rounded(self, group: Group) -> bool:
        return bool(self._rounded[list(self.sampled.components(group))].all())

    def _most_rank(self, group: Group) -> float:
        return math.sqrt(TRIAL_WORK / (self.panel.count * len(self.sampled.components(group))))

    def _is_allowed(self, piece: Piece) -> bool:
        if (
            piece in self.variances
            or len(set(piece.group)) < len(piece.group)
            or piece.shape not in self._shapes
            or not self.sampled.components(piece.group)
        ):
            return False
        if piece.shape in (Gaussian, Matern52, Matern32):
            # A scale that leaves most samples without a neighbour could only imitate noise.
            # Beside a factor or an exponential, a rough shape would go anywhere past the samples.
            radial = piece.factors[0]
            is_plain = radial is piece and self.variables.unwarped(piece.group) == piece.group
            return (
                _POWERS[0] <= piece.power <= _POWERS[1]
                and (is_plain or piece.shape is Gaussian)
                and radial.scales(self.variables).max() > self._cells_of(radial.group).spacing
            )
        rank = math.comb(self.variables.width(piece.group) + piece.degree, piece.degree)
        return 1 <= piece.degree <= _MOST_DEGREE and rank <= max(self._most_rank(piece.group), 30)

    def _keys(self, pieces: list[Piece]) -> Iterator[tuple[frozenset[Piece], tuple[int, ...]]]:
        """The pieces and the components of each block."""
        reaches = [set(self.sampled.components(piece.group)) for piece in pieces]
        reaches += [set(term.columns.components) for term in self.panel.free]
        reaches += [{component} for component in range(len(self.noise))]
        for members in linked(reaches):
            components = set().union(*(reaches[k] for k in members))
            yield frozenset(pieces[k] for k in members if k < len(pieces)), tuple(sorted(components))

    def _weighed(self, key: Any, old: Sequence[Piece], rival: float) -> _Block:
        # A set's order would change from one process to the next, and rounding errors with it.
        pieces = sorted(key[0], key=lambda piece: (piece not in self.variances, piece.order))
        inherited = max((self.variances[p] * self.terms[p].columns.squares.mean() for p in old), default=0)
        variances = []
        for piece in pieces:
            if piece not in self.terms:
                self.terms[piece] = self.sampled.term(piece, self._most_rank(piece.group))
            columns = self.terms[piece].columns
            # From above, since a variance that starts too small may stay there.
            prior = max(inherited, 10 * self.noise[list(columns.components)].mean())
            variances.append(self.variances.get(piece) or prior / (columns.squares.mean() or 1))
        free = [term for term in self.panel.free if term.columns.components[0] in key[1]]
        terms, components = [self.terms[piece] for piece in pieces] + free, list(key[1])
        start = np.array(variances + [1.0] * len(free))
        return _Block(
            tuple(pieces), self.weigher.weighed(terms, components, start, self.noise[components], rival)
        )

    def _adopt(self, blocks: dict[Any, _Block], score: float) -> None:
        self.blocks, self.score, self.variances = blocks, score, {}
        self.noise, spare, places = np.empty((3, len(self.noise)))
        for block in blocks.values():
            weighing = block.weighing
            self.variances.update(zip(block.pieces, weighing.variances.tolist(), strict=False))
            self.noise[weighing.components], spare[weighing.components] = weighing.noise, weighing.spare
            places[weighing.components] = max((self._places(p.group) for p in block.pieces), default=np.inf)
        residuals = self.panel.residuals(self.weighings)
        # Any kernel can pass through all the samples, or through all the lines of a grid.
        is_loose = self.panel.count - spare < 3 / 4 * np.minimum(places, self.panel.count)
        left = np.where(is_loose, np.sum(residuals**2, axis=1) / spare.clip(1), np.inf)
        self._exact = left < _EXACT
        # Neighbours agree on the steps that rounding leaves, but those are no part of the field.
        self._rounded = left < (_UNEVEN + AGREEMENT / math.sqrt(self.panel.count)) * self.panel.rounding
        self._pull = cache(partial(self.sampled.pull, residuals=residuals / self.noise[:, None]))
        self._sizes = standardised(residuals.T, math.sqrt(_EXACT))
