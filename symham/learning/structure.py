"""Chooses the default kernel: the sum of pieces with the best marginal likelihood, less a price for each.

The search adds a piece where neighbours' residuals agree, at the scale at which they agree, so no scale is
out of its reach. Then it varies each piece, and drops those that do not pay. Its work is counted, not timed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import sympy as sp

from symham.kernels import Gaussian, Matern32, Matern52
from symham.learning.pieces import SHAPES, Piece
from symham.learning.scoring import AGREEMENT, INDIFFERENCE, Scoring
from symham.learning.variables import Group, Radius, linked
from symham.runtime.functionals import Array

_PRICE_OF_SCALE = 5.0
_PROMISING, _LONGEST_WALK = 15.0, 3
_DECISIVE = 100.0  # A gain after which other pieces may be idle, and would slow every trial.
_MOST_PAIRED, _MOST_JOINED = 8, 4  # Variables.
FEW = 100  # Samples.
_OPPOSED, _MOST_OPPOSED = -0.3, 9  # A cosine, and a count.
_MOST_OF_IT = 2.0  # The logarithm of a ratio of variances.
_WALL = 0.4  # How far towards one end a force must be strong, to be that of a wall.


class Search(Scoring):
    """The moves that improve a structure.

    Attributes:
        keeps_variables: Whether a piece may change in scale and shape alone.
    """

    keeps_variables = False

    def begin(self) -> None:
        """Simple shapes come first, or rough pieces would be spent on what a missing simple one leaves."""
        for variable in self.variables.singles:
            self.attempt(new=[Piece.polynomial((variable,), 2)])
        if (
            len(everything := tuple(sorted(v for v in self.variables.preferred if not self.is_exact((v,)))))
            > 1
        ):
            self.attempt(new=[Piece.polynomial(everything, 2)])
        budget = self.budget
        self._shapes, self.budget = SHAPES[:1], budget / 4  # A patchwork of polynomials has no end.
        self.sweep()
        self.polished.clear()
        self._shapes, self.budget = SHAPES, budget

    def _glance(self) -> None:
        """One smooth piece on each group that asks for any, before any one group gets all the attention."""
        series = sorted((piece for piece in self.variances if piece.degree > 2), key=lambda p: len(p.group))
        for piece in series:  # A high degree may only be the start of a series.
            if piece in self.variances and len(piece.group) > 2 and not self.is_exact(piece.group):
                if self.attempt(new=[smooth := Piece.radial(piece.group, 1)]) > 0:
                    self._leanest(smooth)
            elif self._glanced_at(piece.group):
                self._prune()
        for group in self._groups():
            self._glanced_at(group)
        # Pieces that overlap may be patches on one function, and would soon ask for finer patches.
        wide = [piece for piece in self.variances if len(piece.group) > 1 and not piece.degree]
        for members in linked([set(piece.group) for piece in wide]):
            patches = [wide[k] for k in members]
            union = tuple(sorted({variable for piece in patches for variable in piece.group}))
            if len(patches) > 1 and len(union) <= _MOST_JOINED:
                self.attempt(patches, [Piece.radial(union, 1)])

    def _glanced_at(self, group: Group) -> bool:
        if not self._is_open(group) or (found := self._agreement(group))[0] <= 2 * AGREEMENT:
            return False
        return self.attempt(new=[Piece.radial(group, np.clip(round(found[1]), 0, 1))]) > _DECISIVE

    def sweep(self) -> bool:
        """Try every kind of move, and tell whether any was made."""
        before = set(self.variances)
        if self._shapes == SHAPES and not self.polished:
            self._glance()
            self._prune()
            for piece in sorted(self.variances, key=lambda piece: -len(piece.group)):
                if len(piece.group) > 1 and not piece.degree:  # Or narrow pieces would patch its wrong scale.
                    self.polish(piece)
        self._prune()
        for group in self._groups():
            while self._extended(group):
                pass
        for piece in list(self.variances):
            self.polish(piece)
        for variable in self.variables.preferred:
            if self.panel.count < FEW and not self.is_exact((variable,)):
                self.scan((variable,))
        self._prune()
        return set(self.variances) != before

    def ripple(self) -> bool:
        """Put waves in the place of their imitations, add those that are left, and tell whether any came."""
        before, every = set(self.variances), sorted(self.variables.preferred)
        for piece in list(self.variances):
            is_short = piece.power < 1 and not piece.degree and len(piece.factors) == 1
            if is_short and len(piece.group) <= 2 and (waves := self._waves(piece.group, piece)):
                trend = Piece.radial(piece.group, 1)
                trials = waves, [*waves, Piece.polynomial(piece.group, 2)], [*waves, trend]
                any(self.attempt([piece], new) > 0 for new in trials)
        for group in (*combinations(every, 1), *combinations(every[:_MOST_PAIRED], 2)):
            if self._is_open(group) and (waves := self._waves(group)):
                self.attempt(new=waves[:1])
        return set(self.variances) != before

    def couple(self, work: float) -> bool:
        """Spend some work on wide pieces that no agreement asks for, and tell whether any came."""
        before, budget = set(self.variances), self.budget
        self.budget = min(budget, self.weigher.work + work)
        for group in (group for group in self._natural() if len(group) > 1):
            if self.attempt(new=[piece := Piece.polynomial(group, 4)]) > 0:
                self.polish(piece)
                continue
            if all(piece.degree or piece.group != group for piece in self.variances):
                self.scan(group)
            for number in self._numbers(group) if self.panel.count > FEW / 3 else ():
                self.scan((number,))
        self.budget = budget
        return set(self.variances) != before

    def scan(self, group: Group) -> None:
        """Try a piece at every scale that the samples resolve. Few samples agree too weakly to ask."""
        finest = -math.log2(self.panel.count) / len(group) + 1.5
        if any(
            self.attempt(new=[piece := Piece.radial(group, power)]) > 0
            for power in np.arange(0, max(finest, -5), -1)
        ):
            self.polish(piece)

    def is_white(self) -> bool:
        """Whether the residuals agree in no variable, in no piece's variables, nor in all together."""
        groups = [*((v,) for v in self.variables.preferred), tuple(sorted(self.variables.preferred))]
        groups += [piece.group for piece in self.variances]
        return all(self._agreement(group)[0] < 2 * AGREEMENT for group in dict.fromkeys(groups))

    def polish(self, piece: Piece, regrouping: bool = True) -> Piece:
        """Vary a piece until no variation gains, unless that was done at about the present noise."""
        if piece not in self.variances or self.polished.get(piece, np.inf) < self._level(piece.group) + 0.5:
            return piece
        piece = self._leanest(piece)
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

    def _leanest(self, piece: Piece) -> Piece:
        """Leaner forms have a far lower rank, so they come before any shorter scale or other piece."""
        for new in self._leaner(piece):
            if self._varied([piece], new, 0):
                return self._leanest(new[0])
        return piece

    def _varied(self, old: list[Piece], new: list[Piece], price: float) -> list[Piece]:
        """The pieces that took the old ones' place, if any did. Another shape has another best scale."""
        if (gain := self.attempt(old, new, price)) > 0:
            if gain > _DECISIVE:
                self._prune(but=new)
            return new
        rescaled = gain > -_PROMISING and new[0].shape is not old[0].shape and not new[0].degree
        trials = ([new[0].stretched(octaves)] for octaves in (1, -1) if rescaled)
        return next((trial for trial in trials if self.attempt(old, trial) > 0), [])

    def _variations(self, piece: Piece, regrouping: bool) -> Iterator[tuple[list[Piece], float]]:
        group, exact = piece.group, self.is_exact(piece.group)
        if piece.wave:
            return
        if piece.degree:
            for degree in (piece.degree - 1, *[piece.degree + 1, piece.degree + 2] * (not exact)):
                yield [Piece.polynomial(group, degree)], 0
        elif piece.power > -0.5 and regrouping:
            yield from (([Piece.polynomial(group, degree)], 0) for degree in (4, 3))
        if regrouping and len(group) > 1:
            yield from (([piece.exchanged(variable)], -INDIFFERENCE) for variable in group)
        if exact:
            return
        yield from ((new, 0) for new in self._leaner(piece))
        if isinstance(self.variables.all[group[0]], Radius):
            for factor, octaves in ((1 / 16, 0), (4, 0), (1 / 4, 0), (16, -1)):
                other = self.variables.softened(group[0], factor)
                yield [piece.stretched(octaves * (not piece.degree)).exchanged(group[0], other)], 0
        elif regrouping and self.variables.width(group) == 1 and piece.degree not in (1, 2):
            yield from self._walls(piece)
        for variable in group if regrouping else ():
            if variable in self.variables.twins:
                yield [piece.exchanged(variable, self.variables.twins[variable])], 0
        if piece.degree:
            yield [Piece.radial(group, 1)], 0
        elif piece.shape is Gaussian and piece.power < 1:
            # A ripple may lie past a barrier in the scale, and a rough shape would only interpolate it.
            score, power = self._agreement(group)
            if score > 2 * AGREEMENT and (octaves := round(power - piece.power)) < -1:
                yield [piece.stretched(octaves)], 0
            yield [replace(piece.stretched(2), shape=Matern52)], 0
        elif piece.shape is Matern52:
            yield [replace(piece.stretched(1), shape=Matern32)], 0
        links = [link for link in sorted(self._links) if set(link) < set(group)]
        if regrouping and 1 < len(links) <= len(group):
            yield [replace(piece, group=link, powers=(piece.power,) * 2) for link in links], 0
        for variable in group if len(group) > 1 and not piece.degree else ():
            yield from (([piece.stretched(octaves, variable)], _PRICE_OF_SCALE) for octaves in (1.5, -1))

    def _leaner(self, piece: Piece) -> Iterator[list[Piece]]:
        """The piece with its momenta, whichever those are, in a quadratic factor. Or on a difference."""
        if self.keeps_variables:
            return
        momenta, radial = self._commuting(piece.group), piece.factors[0]
        if not piece.degree and radial is piece and 0 < len(momenta) < len(piece.group):
            yield [piece.quadratic_in(momenta)]
            yield [piece.quadratic_in(tuple(set(piece.group) - set(momenta)))]
        if (difference := self.variables.differences.get(radial.group)) is not None and not piece.wave:
            potential = [Piece.radial(radial.group, 1)] * (radial is not piece)
            yield [piece.exchanged(radial.group[0]).exchanged(radial.group[1], difference), *potential]
        if not piece.degree and radial is piece:
            yield from self._on_one_number(piece.group, min(piece.power, 1) - 1)

    def _on_one_number(self, group: Group, power: float) -> Iterator[list[Piece]]:
        """A piece on the radius of some variables, or on one direction among them, beside their trend."""
        for number in self._numbers(group):
            yield [Piece.radial((number,), power), Piece.polynomial(group, 2)]

    def merge(self, group: Group) -> bool:
        """Add a piece on one number for some variables, and tell whether it leaves little."""
        level = self._level(group)
        for new in self._on_one_number(group, -1):
            if self.attempt(new=new) > 0 and self._level(group) < level - _MOST_OF_IT:
                self.polish(new[0])
                return True
        return False

    def _walls(self, piece: Piece) -> Iterator[tuple[list[Piece], float]]:
        """The piece on an exponential of its one variable, or on another one."""
        (variable,), warped = piece.group, self.variables.warped
        if variable in self.variables.warps:
            inner, steepness = self.variables.warps[variable]
            for other in (steepness * 1.5, steepness / 1.5):
                if 0.4 < abs(other) < 8:
                    yield [piece.exchanged(variable, warped(inner, other))], 0
        elif abs(side := self._lopsidedness(variable)) > _WALL:
            for steepness, power in ((1.0, 2), (2.25, 2), (2.25, 0)):
                yield [Piece.radial((warped(variable, math.copysign(steepness, side)),), power)], 0

    def _descended(self, piece: Piece) -> tuple[Piece, bool]:
        """Walk downhill along the length scale, and tell whether that ended. Another shape may be nearer."""
        for step in () if piece.degree else (1.0, 0.5):
            for direction in (step, -step):
                moves = 0
                while (direction > 0 or not self.is_exact(piece.group)) and self.attempt(
                    [piece], [piece.stretched(direction)]
                ) > 0:
                    piece, moves = piece.stretched(direction), moves + 1
                    if moves == _LONGEST_WALK:
                        return piece, False
                if moves:
                    break
        return piece, True

    def _is_open(self, group: Group) -> bool:
        """Whether something is left to explain, beyond what the limit on rank keeps from a wider piece."""
        features = self.variables.columns
        cut_short = (piece.group for piece in self.variances if self.terms[piece].truncated)
        return not (
            self.left < 0
            or self.is_exact(group)
            or any(features(group) <= features(wide) for wide in cut_short)
        )

    def _extended(self, group: Group) -> bool:
        """Add a piece on some variables, if the residuals ask for one that is not there."""
        if not self._is_open(group) or self._agreement(group)[0] < AGREEMENT:
            return False
        own = [piece for piece in self.variances if piece.group == group]
        if any(self.polish(piece) != piece for piece in own):
            return True
        score, power = self._agreement(group)
        polynomials = [] if own else [Piece.polynomial(group, degree) for degree in (2, 4, 3)]
        # A lone peak is narrower than the cells on which its samples agree best.
        powers = min(round(power), 1) - np.array(
            [0, 1.5, 3] if score > 1.5 * AGREEMENT and len(group) < 3 else [0]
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
        yield from self._separations()
        scores = {pair: self._agreement(pair)[0] for pair in combinations(sorted(self.inexact()), 2)}
        links = sorted(
            (pair for pair in scores if scores[pair] > AGREEMENT + 1), key=lambda pair: -scores[pair]
        )
        self._links.update(links)
        yield from (
            (self.variables.differences[link],) for link in links if link in self.variables.differences
        )
        for members in linked(list(map(set, links))):
            yield tuple(sorted({variable for k in members for variable in links[k]}))
        yield from links
        yield from self._natural()

    def inexact(self) -> list[int]:
        return [variable for variable in self.variables.preferred if not self.is_exact((variable,))]

    def _natural(self) -> list[Group]:
        """Of the variables with something left to explain: the positions, the momenta, and all."""
        every, momenta = tuple(sorted(self.inexact())), self._commuting(self.inexact())
        return list(filter(None, dict.fromkeys([tuple(sorted(set(every) - set(momenta))), momenta, every])))

    def _separations(self) -> Iterator[Group]:
        """Differences whose ends are pulled opposite ways, and sets of them: vectors between two bodies."""
        opposed = [
            difference
            for pair, difference in self.variables.differences.items()
            if not self.is_exact(pair) and _cosine(*map(self._pull, pair)) < _OPPOSED
        ][:_MOST_OPPOSED]
        yield from combinations(opposed, 1)
        sets = (group for size in (2, 3) for group in combinations(opposed, size))
        scores = {
            group: self._agreement((self.variables.radius(group),))[0]
            for group in sets
            if self.variables.are_linear(group)
        }
        yield from sorted(scores, key=lambda group: -scores[group])[: len(opposed) // 2]

    def _commuting(self, variables: Sequence[int]) -> Group:
        """Some that do not move each other, such as the momenta."""
        chosen: Group = ()
        for variable in reversed(variables):
            symbols = sp.Tuple(*self.variables.expressions((variable,))).free_symbols
            moved = (self.variables.chart.coordinates[c] for c in self.sampled.components(chosen))
            chosen += (variable,) * symbols.isdisjoint(moved)
        return tuple(sorted(chosen))

    def _prune(self, but: Sequence[Piece] = ()) -> None:
        for block in list(self.blocks.values()):
            for k in np.argsort(block.weighing.freedoms[: len(block.pieces)]):
                if block.pieces[k] in but:
                    continue
                if (len(block.pieces) > 1 and self.left > 0) or block.weighing.freedoms[k] < 1:
                    self.attempt(old=[block.pieces[k]], price=-INDIFFERENCE)


def _cosine(left: Array, right: Array) -> float:
    return float(np.vdot(left, right) / (np.linalg.norm(left) * np.linalg.norm(right) or 1))
