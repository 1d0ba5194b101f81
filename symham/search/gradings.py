"""The few monomials that a constant of high degree can hold.

Give the generators weights, whole or modulo a number, in which each field is homogeneous. The part of a
constant in one class of weight is then a constant too. It cannot vanish on a coordinate subspace that crosses
the leaves, so its class holds a monomial in that subspace's few coordinates.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from symham.algebra.numeric import Evaluator, Undefined, sample_points
from symham.errors import LimitError
from symham.search.fields import Fields
from symham.search.modular import Integers, ranges

_FEW_MONOMIALS, _ONE_BATCH = 300, 3000
_MOST_GRADED_GENERATORS = 128
_MOST_EXPONENTS = 40_000_000
_LISTED_A_MONOMIAL = 60
_SUBSPACES = 10
_CLEARLY_REGULAR = 1e-7


def monomials(fields: Fields, variables: Sequence[int], degree: int, most: int) -> Integers:
    """The exponents of the monomials up to a degree that no relation reduces, in order."""
    if math.comb(len(variables) + degree, degree) > most:
        raise LimitError(f"There are over {most:,} monomials of degree up to {degree}.")
    return ordered(fields, _times_numbers(fields, _listed(fields, variables, degree)))


def ordered(fields: Fields, exponents: Integers) -> Integers:
    """In an order that multiplication keeps: by degree, with the first generators first."""
    varying = exponents[:, fields.variables]
    return exponents[np.lexsort([*exponents.T[fields.numbers], *-varying.T[::-1], varying.sum(axis=1)])]


def exponents_up_to(count: int, degree: int) -> Integers:
    """The exponents of the monomials in so many variables, by degree, with the first variables first."""
    if math.comb(count + degree, degree) * count > _MOST_EXPONENTS:
        raise LimitError(f"There are too many monomials of degree {degree} in {count} variables.")
    levels, last = [np.zeros((1, count), np.int8)], np.zeros(1, np.int64)
    for _ in range(degree):
        levels.append(np.repeat(levels[-1], count - last, axis=0))
        last = ranges(last, count - last)
        levels[-1][np.arange(len(last)), last] += 1
    return np.vstack(levels)


def _listed(fields: Fields, variables: Sequence[int], degree: int) -> Integers:
    own = exponents_up_to(len(variables), degree)
    exponents = np.zeros((len(own), fields.ring.ngens), np.int8)
    exponents[:, variables] = own
    for i, (order, _) in fields.algebra.relations.items():
        exponents = exponents[exponents[:, i] < min(order, degree + 1)] if i in variables else exponents
    return exponents


def _times_numbers(fields: Fields, exponents: Integers) -> Integers:
    for i in fields.numbers:
        order = fields.algebra.relations[i][0]
        exponents = np.repeat(exponents, order, axis=0)
        exponents[:, i] = np.arange(len(exponents)) % order
    return exponents


class Gradings:
    """The finest weights in which each of some fields is homogeneous."""

    def __init__(self, fields: Fields) -> None:
        self._fields, count = fields, fields.ring.ngens
        self._field, self._shifts = fields.terms.fields, fields.terms.shifts
        self._weights, self._moduli = np.zeros((count, 0)), list[Integers]()
        if count <= _MOST_GRADED_GENERATORS:
            lattice = _lattice_basis(self._weightless())
            kept = [k for k in range(count) if k not in lattice or lattice[k][k] > 1]
            self._weights = _remainders(np.eye(count, dtype=np.int64), lattice.values())[:, kept].astype(
                float
            )
            self._moduli = [
                _remainders(lattice[k][None], [lattice[i] for i in lattice if i > k])[0, kept]
                for k in kept
                if k in lattice
            ]
        self._mixing = np.random.default_rng(0).integers(2**62, size=self._weights.shape[1])

    def classes(self, exponents: Integers) -> Integers:
        """For each monomial a number, which those of equal weight share."""
        return self._named(self._weighed(exponents))

    def candidates(self, degree: int, most: int) -> Integers:
        """The monomials up to a degree, in order, in the classes that may hold a constant of this degree."""
        fields, needed = self._fields, self._fields.needed
        if math.comb(len(needed) + degree, degree) <= _FEW_MONOMIALS or not self._weights.size:
            exponents = self._neutral(monomials(fields, needed, degree, most * _LISTED_A_MONOMIAL))
        else:
            exponents = self._joined(self._possible_weights(degree, most), degree, most)
        classes = self.classes(exponents)
        exponents = exponents[np.isin(classes, classes[exponents[:, needed].sum(axis=1) == degree])]
        if len(exponents) > most:
            raise LimitError(f"There are over {most:,} monomials of degree {degree} to try.")
        return ordered(fields, exponents)

    def batches(self, exponents: Integers) -> list[Integers]:
        """Many monomials class by class, first the class that has most of them in the small subspaces."""
        if len(exponents) <= _ONE_BATCH or not self._weights.size:
            return [exponents]
        _, classes = np.unique(self.classes(exponents), return_inverse=True)
        degrees = exponents[:, self._fields.needed].sum(axis=1)
        inside = sum(exponents[:, subspace].sum(axis=1) == degrees for subspace in self._subspaces)
        order = np.argsort(-np.bincount(classes, inside), kind="stable")
        ends = np.cumsum(np.bincount(classes)[order]) // _ONE_BATCH
        return [exponents[np.isin(classes, order[ends == end])] for end in np.unique(ends)]

    def _weightless(self) -> Integers:
        """Exponents that must weigh nothing: parameters, and ratios of the terms of one field or relation."""
        fields, units = self._fields, np.eye(self._fields.ring.ngens, dtype=np.int64)
        _, first, own = np.unique(self._field, return_index=True, return_inverse=True)
        relations = [m - k * units[i] for i, (k, value) in fields.algebra.relations.items() for m in value]
        return np.vstack([self._shifts - self._shifts[first[own]], units[fields.parameters], *relations])

    def _weighed(self, exponents: Integers) -> Integers:
        return (exponents @ self._weights).astype(np.int64)

    def _named(self, weights: Integers) -> Integers:
        return _remainders(weights, self._moduli) @ self._mixing

    def _neutral(self, exponents: Integers) -> Integers:
        """Those that each field which only rescales the variables leaves alone."""
        moved, field, _, numbers = self._fields.terms
        for j in () if self._fields.rounded else np.setdiff1d(field, field[self._shifts.any(axis=1)]):
            terms = np.flatnonzero(field == j)
            rates = np.array([int(numbers[k]) % 2**62 for k in terms])
            exponents = exponents[exponents[:, moved[terms]] @ rates % 2**62 == 0]
        return exponents

    def _possible_weights(self, degree: int, most: int) -> Integers:
        fields, (smallest, *others) = self._fields, self._subspaces
        if math.comb(len(smallest) + degree, degree) > most * _LISTED_A_MONOMIAL:
            raise LimitError(f"There are too many classes of monomials of degree {degree}.")
        weights = self._weighed(self._neutral(_listed(fields, smallest, degree)))
        weights = weights[np.unique(self._named(weights), return_index=True)[1]]
        for subspace in others:
            if math.comb(len(subspace) + degree, degree) <= most:
                met = self.classes(_times_numbers(fields, _listed(fields, subspace, degree)))
                weights = weights[np.isin(self._named(weights), met)]
        return weights

    def _joined(self, targets: Integers, degree: int, most: int) -> Integers:
        """The monomials of given weights, as products of one in the first variables and one in the others."""
        fields, needed = self._fields, self._fields.needed
        work, split = min(
            (len(targets) * math.comb(k + degree, k) + math.comb(len(needed) - k + degree, degree), k)
            for k in range(len(needed) + 1)
        )
        if work > most * _LISTED_A_MONOMIAL:
            raise LimitError(f"There are too many monomials of degree {degree} to sift.")
        left = _times_numbers(fields, _listed(fields, needed[:split], degree))
        right = _listed(fields, needed[split:], degree)
        # With the degree in the last bits of its key, the partners of a monomial are consecutive.
        keys = (self.classes(right) << 8) + right.sum(axis=1)
        right, keys = right[np.argsort(keys)], np.sort(keys)
        weights, room, found = self._weighed(left), degree - left[:, needed].sum(axis=1), [left[:0]]
        for target in targets:
            wanted = self._named(target - weights) << 8
            starts = np.searchsorted(keys, wanted)
            counts = np.searchsorted(keys, wanted + room, side="right") - starts
            if counts.sum() + sum(map(len, found)) > 4 * most:
                raise LimitError(f"There are over {most:,} monomials of degree {degree} to try.")
            found.append(np.repeat(left, counts, axis=0) + right[ranges(starts, counts)])
        return np.vstack(found)

    @cached_property
    def _subspaces(self) -> list[list[int]]:
        """Small sets of variables such that the leaves through their subspace fill an open set."""
        fields, meanings = self._fields, self._fields.algebra.meanings
        tied = set().union(*(meaning.free_symbols for meaning in meanings if not meaning.is_Symbol))
        loose = [i for i in fields.needed if meanings[i].is_Symbol and meanings[i] not in tied]
        generator, found = np.random.default_rng(0), [fields.needed]
        for values in self._term_values():
            for _ in range(_SUBSPACES):
                zeroed: list[int] = []
                for i in generator.permutation(loose).tolist():
                    zeroed += [i] if self._are_moved_freely([*zeroed, i], values) else []
                found.append([i for i in fields.needed if i not in zeroed])
        return sorted(found, key=len)[:_SUBSPACES]

    def _term_values(self) -> Iterator[np.ndarray]:
        """The value of each term of the rates at a real point, if one is found."""
        meanings, (_, _, exponents, numbers) = self._fields.algebra.meanings, self._fields.terms
        for point in sample_points(set().union(*(meaning.free_symbols for meaning in meanings)), None, 3):
            try:
                bases, factors = np.array([*map(Evaluator(point), meanings)], float), np.array(numbers, float)
            except (Undefined, OverflowError):
                continue
            with np.errstate(all="ignore"):
                values = factors * np.prod(bases**exponents, axis=1)
            if np.isfinite(values).all():
                yield values
                return

    def _are_moved_freely(self, zeroed: list[int], values: np.ndarray) -> bool:
        """Whether the rates of some variables are independent where those variables vanish."""
        moved, field, exponents, _ = self._fields.terms
        values = np.where(exponents[:, zeroed].any(axis=1), 0, values)
        rates = np.zeros((self._fields.ring.ngens, field.max(initial=0) + 1))
        np.add.at(rates, (moved, field), values)
        sizes = np.bincount(moved, np.abs(values), len(rates))[zeroed, None]
        return bool(sizes.all()) and np.linalg.matrix_rank(rates[zeroed] / sizes, _CLEARLY_REGULAR) == len(
            zeroed
        )


def _lattice_basis(vectors: Integers) -> dict[int, Integers]:
    """A triangular basis of the lattice that some vectors span, keyed by each one's first column."""
    basis = {}
    for k in range(vectors.shape[1]):
        while len(held := np.flatnonzero(vectors[:, k])):
            least = held[np.abs(vectors[held, k]).argmin()]
            pivot = vectors[least] * np.sign(vectors[least, k])
            vectors[held] -= np.outer(vectors[held, k] // pivot[k], pivot)
            if vectors[:, k].any():
                vectors[least] = pivot
            else:
                basis[k] = pivot
    return basis


def _remainders(vectors: Integers, basis: Iterable[Integers]) -> Integers:
    """One representative for each class of vectors modulo the lattice of a triangular basis."""
    for row in basis:
        k = (row != 0).argmax()
        vectors = vectors - np.outer(vectors[:, k] // row[k], row)
    return vectors
