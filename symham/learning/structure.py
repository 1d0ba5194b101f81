"""Chooses the default kernel: the sum of pieces with the best marginal likelihood, less a price for each.

The search adds a piece where neighbours' residuals agree, at the scale at which they agree, so no scale is
out of its reach. Then it varies each piece, and drops those that do not pay. Its work is counted, not timed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np
import sympy as sp

from symham.kernels import Gaussian, Matern32, Matern52
from symham.learning.neighbours import Cells, in_company, nearest_others
from symham.learning.panel import Panel
from symham.learning.pieces import SHAPES, Group, Piece, Sampled, Variables, linked
from symham.learning.screening import FAR, standardised
from symham.runtime.functionals import Array
from symham.solvers.variances import Term, Weigher, Weighing

TRIAL_WORK = 2e9  # Rows times squared rank, for one piece.

# In units of the score, which is minus twice the log likelihood.
_PRICE_OF_POLYNOMIAL, _PRICE_OF_RADIAL, _PRICE_OF_SCALE, _INDIFFERENCE = 5.0, 8.0, 5.0, 0.7
_PROMISING, _LONGEST_WALK = 15.0, 3
_DECISIVE = 100.0  # A gain after which other pieces may be idle, and would slow every trial.
_FEW = 100  # Samples.
_AGREEMENT = 3.0  # Standard deviations.
_EXACT = 1e-12  # A relative variance of the noise at which only rounding errors are left.
_POWERS, _MOST_DEGREE = (-11.0, 6.0), 4


@dataclass(frozen=True, eq=False)
class _Block:
    """Pieces that share components of the velocity. Other blocks do not affect their score."""

    pieces: tuple[Piece, ...]
    weighing: Weighing


class Search:
    """A structure on one panel, and the moves that improve it.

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
        self.weigher, self.terms = Weigher(panel.observed, panel.count, _EXACT / 2), dict[Piece, Term]()
        self.blocks: dict[Any, _Block] = {}
        self._scores: dict[Any, float] = {}
        self._cells: dict[Group, Cells] = {}
        self._links: set[Group] = set()
        self.score, self._shapes = np.inf, SHAPES
        self.attempt()

    @property
    def weighings(self) -> list[Weighing]:
        return [block.weighing for block in self.blocks.values()]

    @property
    def left(self) -> float:
        """The work that may still be done."""
        return self.budget - self.weigher.work

    def attempt(self, old: Sequence[Piece] = (), new: Sequence[Piece] = (), price: float = 0.0) -> float:
        """Exchange some pieces if that gains more than a price. Returns the gain, negative if they stay."""
        if new and (self.left < 0 or not all(map(self._is_allowed, new))):
            return -np.inf
        pieces = [piece for piece in self.variances if piece not in old] + list(new)
        keys, blocks = list(self._keys(pieces)), dict(self.blocks)
        score = sum(_PRICE_OF_POLYNOMIAL if piece.degree else _PRICE_OF_RADIAL for piece in pieces)
        bar = self.score - price - _INDIFFERENCE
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

    def begin(self) -> None:
        """Simple shapes come first, or rough pieces would be spent on what a missing simple one leaves."""
        for variable in self.variables.singles:
            self.attempt(new=[Piece.polynomial((variable,), 2)])
        if (
            len(everything := tuple(sorted(v for v in self.variables.preferred if not self._is_exact((v,)))))
            > 1
        ):
            self.attempt(new=[Piece.polynomial(everything, 2)])
        self._shapes = SHAPES[:1]
        self.sweep()
        self.polished.clear()
        self._shapes = SHAPES

    def _glance(self) -> None:
        """One smooth piece on each group that asks for any, before any one group gets all the attention."""
        for group in self._groups():
            if not self._is_exact(group) and (found := self._agreement(group))[0] > 2 * _AGREEMENT:
                self.attempt(new=[Piece.radial(group, np.clip(round(found[1]), 0, 1))])

    def sweep(self) -> bool:
        """Try every kind of move, and tell whether any was made."""
        before = set(self.variances)
        if self._shapes == SHAPES and not self.polished:
            self._glance()
        self._prune()
        for group in self._groups():
            while self._extended(group):
                pass
        for piece in list(self.variances):
            self.polish(piece)
        for group in sorted({piece.group for piece in self.variances}):
            self._merge(group)
        for variable in self.variables.preferred:
            if self.panel.count < _FEW and not self._is_exact((variable,)):
                self.scan((variable,))
        self._prune()
        return set(self.variances) != before

    def scan(self, group: Group, price: float = 0.0) -> None:
        """Try a piece at every scale that the samples resolve. Few samples agree too weakly to ask."""
        finest = -math.log2(self.panel.count) / len(group) + 1.5
        if any(
            self.attempt(new=[piece := Piece.radial(group, power)], price=price) > 0
            for power in np.arange(0, max(finest, -5), -1)
        ):
            self.polish(piece)

    def is_white(self) -> bool:
        """Whether no variable alone leaves any agreement among the residuals."""
        return all(self._agreement((v,))[0] < 2 * _AGREEMENT for v in self.variables.preferred)

    def polish(self, piece: Piece, regrouping: bool = True) -> Piece:
        """Vary a piece until no variation gains, unless that was done at about the present noise."""
        if piece not in self.variances or self.polished.get(piece, np.inf) < self._level(piece.group) + 0.5:
            return piece
        while True:
            piece, arrived = self._descended(piece)
            # A trend of its own lets a short scale serve the ripple alone.
            if regrouping and piece.power < 0 and self.attempt(new=[Piece.polynomial(piece.group, 2)]) > 0:
                continue
            variations = self._variations(piece, regrouping)
            others = next(filter(None, (self._varied([piece], *variation) for variation in variations)), [])
            if len(others) > 1:
                return [self.polish(other) for other in others][-1]
            if arrived and not others:
                self.polished[piece] = self._level(piece.group)
                return piece
            piece = others[0] if others else piece

    def _varied(self, old: list[Piece], new: list[Piece], price: float) -> list[Piece]:
        """The pieces that took the old ones' place, if any did. Another shape has another best scale."""
        if (gain := self.attempt(old, new, price)) > 0:
            if gain > _DECISIVE:
                self._prune(but=new)
            return new
        rescaled = gain > -_PROMISING and new[0].shape is not old[0].shape and not new[0].degree
        trials = ([new[0].stretched(octaves)] for octaves in (1, -1) if rescaled)
        return next((trial for trial in trials if self.attempt(old, trial) > 0), [])

    def _merge(self, group: Group) -> None:
        """Several scales on the same variables may be one rough piece."""
        own = [piece for piece in self.variances if piece.group == group]
        if len(radial := [piece for piece in own if not piece.degree]) > 1 and not self._is_exact(group):
            rough = replace(
                Piece.radial(group, min(max(piece.power for piece in radial) + 1, 2)), shape=Matern52
            )
            for piece in self._varied(own, [rough], 0):
                self.polish(piece)

    def _variations(self, piece: Piece, regrouping: bool) -> Iterator[tuple[list[Piece], float]]:
        group, exact = piece.group, self._is_exact(piece.group)
        if piece.degree:
            for degree in (piece.degree - 1, *[piece.degree + 1, piece.degree + 2] * (not exact)):
                yield [Piece.polynomial(group, degree)], 0
        elif piece.power > -0.5 and regrouping:
            yield from (([Piece.polynomial(group, degree)], 0) for degree in (4, 3))
        if regrouping and len(group) > 1:
            yield from (([piece.exchanged(variable, None)], -_INDIFFERENCE) for variable in group)
        if exact:
            return
        if regrouping and (difference := self.variables.differences.get(group)) is not None:
            yield [replace(piece, group=(difference,), powers=(piece.power,))], 0
        for variable in group if regrouping else ():
            if variable in self.variables.twins:
                yield [piece.exchanged(variable, self.variables.twins[variable])], 0
        if piece.degree:
            yield [Piece.radial(group, 1)], 0
        elif piece.shape is Gaussian and piece.power < 2:
            yield [replace(piece.stretched(2), shape=Matern52)], 0
        elif piece.shape is Matern52:
            yield [replace(piece.stretched(1), shape=Matern32)], 0
        links = [link for link in sorted(self._links) if set(link) < set(group)]
        if regrouping and 1 < len(links) <= len(group):
            yield [replace(piece, group=link, powers=(piece.power,) * 2) for link in links], 0
        for variable in group if len(group) > 1 and not piece.degree else ():
            yield from (([piece.stretched(octaves, variable)], _PRICE_OF_SCALE) for octaves in (1.5, -1))

    def _descended(self, piece: Piece) -> tuple[Piece, bool]:
        """Walk downhill along the length scale, and tell whether that ended. Another shape may be nearer."""
        for step in () if piece.degree else (1.0, 0.5):
            for direction in (step, -step):
                moves = 0
                while (
                    not self._is_exact(piece.group)
                    and self.attempt([piece], [piece.stretched(direction)]) > 0
                ):
                    piece, moves = piece.stretched(direction), moves + 1
                    if moves == _LONGEST_WALK:
                        return piece, False
                if moves:
                    break
        return piece, True

    def _extended(self, group: Group) -> bool:
        """Add a piece on some variables, if the residuals ask for one that is not there."""
        if self.left < 0 or self._is_exact(group) or self._agreement(group)[0] < _AGREEMENT:
            return False
        if any(self.terms[piece].truncated and set(group) <= set(piece.group) for piece in self.variances):
            return False
        own = [piece for piece in self.variances if piece.group == group]
        if any(self.polish(piece) != piece for piece in own):
            return True
        score, power = self._agreement(group)
        polynomials = [] if own else [Piece.polynomial(group, degree) for degree in (2, 4, 3)]
        # A lone peak is narrower than the cells on which its samples agree best.
        powers = min(round(power), 1) - np.array(
            [0, 1.5, 3] if score > 1.5 * _AGREEMENT and len(group) < 3 else [0]
        )
        for piece in (*polynomials[:2], *(Piece.radial(group, x) for x in powers), *polynomials[2:]):
            if (gain := self.attempt(new=[piece])) > 0:
                if gain > _DECISIVE:
                    self._prune(but=[piece])
                self.polish(piece)
                return True
        return False

    def _groups(self) -> Iterator[Group]:
        """Single variables, then those that pairwise agreement links, then large natural sets."""
        yield from ((variable,) for variable in self.variables.singles)
        open_ = [variable for variable in self.variables.preferred if not self._is_exact((variable,))]
        every = tuple(sorted(open_))
        scores = {pair: self._agreement(pair)[0] for pair in combinations(every, 2)}
        links = sorted(
            (pair for pair in scores if scores[pair] > _AGREEMENT + 1), key=lambda pair: -scores[pair]
        )
        self._links.update(links)
        yield from (
            (self.variables.differences[link],) for link in links if link in self.variables.differences
        )
        differences = sorted(
            {v for piece in self.variances for v in piece.group} - set(self.variables.singles)
        )
        yield from combinations(differences, 2)
        yield from [tuple(differences)] * (2 < len(differences) < len(every))
        for members in linked(list(map(set, links))):
            yield tuple(sorted({variable for k in members for variable in links[k]}))
        yield from links
        commuting: list[int] = []
        for variable in reversed(open_):  # Such as the momenta.
            symbols = sp.Tuple(*self.variables.expressions((variable,))).free_symbols
            moved = (self.variables.chart.coordinates[c] for c in self.sampled.components(tuple(commuting)))
            commuting += [variable] * symbols.isdisjoint(moved)
        yield from filter(None, [tuple(sorted(set(every) - set(commuting))), tuple(sorted(commuting)), every])

    def _prune(self, but: Sequence[Piece] = ()) -> None:
        for block in list(self.blocks.values()):
            for k in np.argsort(block.weighing.freedoms[: len(block.pieces)]):
                if block.pieces[k] in but:
                    continue
                if (len(block.pieces) > 1 and self.left > 0) or block.weighing.freedoms[k] < 1:
                    self.attempt(old=[block.pieces[k]], price=-_INDIFFERENCE)

    def _agreement(self, group: Group) -> tuple[float, float]:
        """How clearly neighbours in some variables ask for the same change, and at what power of length."""
        cells, shortening = self._cells_of(group), math.sqrt(max(self.variables.width(group) / 3, 1))
        pulls = np.hstack(list(map(self._pull, group)))
        scores = cells.agreement(pulls)[0].max(axis=1)
        if (score := float(scores.max())) >= _AGREEMENT:
            width = cells.width(int(scores.argmax()))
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
        return _AGREEMENT, float(places.std(axis=0).mean())

    def _cells_of(self, group: Group) -> Cells:
        if group not in self._cells:
            self._cells[group] = Cells(self.sampled.points(group))
        return self._cells[group]

    def _level(self, group: Group) -> float:
        """The logarithm of the noise where some variables act."""
        return float(np.log(self.noise[list(self.sampled.components(group))].sum() + _EXACT / 100))

    def _is_exact(self, group: Group) -> bool:
        components = list(self.sampled.components(group))
        return bool(
            np.all(self.noise[components] < _EXACT) and np.all(self._spare[components] > self.panel.count / 4)
        )

    def _most_rank(self, group: Group) -> float:
        return math.sqrt(TRIAL_WORK / (self.panel.count * len(self.sampled.components(group))))

    def _is_allowed(self, piece: Piece) -> bool:
        if (
            piece in self.variances
            or piece.shape not in self._shapes
            or not self.sampled.components(piece.group)
        ):
            return False
        if piece.shape in (Gaussian, Matern52, Matern32):
            # A scale that leaves most samples without a neighbour could only imitate noise.
            resolved = self.variables.scales(piece).max() > self._cells_of(piece.group).spacing
            return resolved and _POWERS[0] <= piece.power <= _POWERS[1]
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
        pieces = sorted(
            key[0], key=lambda p: (p not in self.variances, p.group, p.degree, p.powers, p.shape.__name__)
        )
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
        self.noise, self._spare = np.empty((2, len(self.noise)))
        for block in blocks.values():
            weighing = block.weighing
            self.variances.update(zip(block.pieces, weighing.variances.tolist(), strict=False))
            self.noise[weighing.components], self._spare[weighing.components] = weighing.noise, weighing.spare
        residuals = self.panel.residuals(self.weighings)
        self._pull = cache(partial(self.sampled.pull, residuals=residuals / self.noise[:, None]))
        self._sizes = standardised(residuals.T, math.sqrt(_EXACT))
