"""Linear algebra modulo a prime below 2^31, so that a product of residues fits a machine word."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import sympy as sp
from numpy.typing import NDArray

from symham.errors import LimitError

Integers = NDArray[np.int64]

PRIME = 2_146_469_519  # It is 3 modulo 4, and every number up to 22 has a square root.
MOST_GUESSES = 1500
_MOST_ENTRIES = 20_000_000
_BLOCK = 48
_ROWS_CONSULTED = 2000


def primes() -> Iterator[int]:
    prime = PRIME
    while True:
        yield prime
        prime = sp.prevprime(prime)


def residue(number: sp.Rational, prime: int = PRIME) -> int:
    return int(number.numerator) * pow(int(number.denominator), -1, prime) % prime


def inverses(values: Integers, prime: int = PRIME) -> Integers:
    distinct, position = np.unique(values, return_inverse=True)
    return np.array([pow(x, -1, prime) for x in distinct.tolist()], np.int64)[position]


def product(left: Integers, right: Integers, prime: int = PRIME) -> Integers:
    """A matrix product. BLAS multiplies the halves of the residues exactly."""
    (a, b), (c, d) = ([(m >> 16).astype(float), (m & 0xFFFF).astype(float)] for m in (left, right))
    result = (a @ c).astype(np.int64)
    for part in (a @ d + b @ c, b @ d):
        result = (result % prime << 16) + part.astype(np.int64)
    return result % prime


def echelon(matrix: Integers, prime: int = PRIME) -> tuple[Integers, Integers]:
    """The non-zero rows of the reduced row echelon form, and their pivots."""
    basis, pivots = matrix[:0], list[int]()
    for start in range(0, len(matrix), _BLOCK):
        block, kept, new = matrix[start : start + _BLOCK], [], []
        block = (block - product(block[:, pivots], basis, prime)) % prime if pivots else block % prime
        for i in range(len(block)):
            if block[i].any():
                k = int((block[i] != 0).argmax())
                row, others = block[i] * pow(int(block[i, k]), -1, prime) % prime, np.flatnonzero(block[:, k])
                block[others] = (block[others] - np.outer(block[others, k], row)) % prime
                block[i] = row
                kept.append(i)
                new.append(k)
        if kept:
            basis = np.vstack([(basis - product(basis[:, new], block[kept], prime)) % prime, block[kept]])
            pivots += new
    return basis[np.argsort(pivots)], np.sort(pivots).astype(np.int64)


def dense_null_space(matrix: Integers, prime: int = PRIME) -> Integers:
    """Rows that span the null space. Each ends with a 1, in a column in which the others have 0."""
    rows, pivots = echelon(matrix, prime)
    free = np.setdiff1d(np.arange(matrix.shape[1]), pivots)
    basis = np.zeros((len(free), matrix.shape[1]), np.int64)
    basis[np.arange(len(free)), free] = 1
    basis[:, pivots] = -rows[:, free].T % prime
    return basis


def null_space(
    rows: Integers, columns: Integers, values: Integers, width: int, prime: int = PRIME
) -> Integers:
    """Like `dense_null_space`, for a sparse matrix whose entries may repeat.

    An equation with one unknown left settles it. Where there is none, an unknown is guessed: it becomes a
    symbol in which the later ones are linear. The equations left over then bind only those few symbols.
    """
    matrix = _Sparse.of(rows, columns, values, width, prime)
    guessed, waves = _substitutions(matrix, width)
    solutions = np.zeros((width, len(guessed)), np.int64)
    solutions[guessed, np.arange(len(guessed))] = 1
    for equations, settled in waves:
        entries, counts = spans(matrix.starts, equations)
        pivots = matrix.values[entries[matrix.columns[entries] == np.repeat(settled, counts)]]
        solutions[settled] = -matrix.times(solutions, equations) * inverses(pivots, prime)[:, None] % prime
    generator = np.random.default_rng(0)
    while count := solutions.shape[1]:
        mixture = product(solutions, generator.integers(prime, size=(count, 1)), prime)
        if not len(unmet := np.flatnonzero(matrix.times(mixture))):
            break
        some = generator.choice(unmet, min(len(unmet), count + 8), replace=False)
        solutions = product(solutions, dense_null_space(matrix.times(solutions, some), prime).T, prime)
    return echelon(solutions.T[:, ::-1], prime)[0][::-1, ::-1]


class _Sparse(NamedTuple):
    """A matrix by rows, none of them empty."""

    starts: Integers
    columns: Integers
    values: Integers
    prime: int

    @classmethod
    def of(cls, rows: Integers, columns: Integers, values: Integers, width: int, prime: int) -> "_Sparse":
        order = np.argsort(places := rows * width + columns, kind="stable")
        first = run_starts(places[order])
        sums = np.add.reduceat(values[order], first) % prime
        kept = order[first[sums != 0]]
        return cls(np.append(run_starts(rows[kept]), len(kept)), columns[kept], sums[sums != 0], prime)

    def times(self, vectors: Integers, rows: Integers | None = None) -> Integers:
        if rows is None:
            terms = self.values[:, None] * vectors[self.columns] % self.prime
            return np.add.reduceat(terms, self.starts[:-1]) % self.prime
        entries, counts = spans(self.starts, rows)
        if len(entries) * vectors.shape[1] > _MOST_ENTRIES and len(rows) > 1:
            return np.vstack([self.times(vectors, half) for half in np.array_split(rows, 2)])
        terms = self.values[entries, None] * vectors[self.columns[entries]] % self.prime
        return np.add.reduceat(terms, np.cumsum(counts) - counts) % self.prime


def _substitutions(matrix: _Sparse, width: int) -> tuple[list[int], list[tuple[Integers, Integers]]]:
    """The unknowns to guess, and waves of equations with the unknown that each settles."""
    left, totals = np.diff(matrix.starts), np.add.reduceat(matrix.columns, matrix.starts[:-1])
    order = np.argsort(matrix.columns.astype(np.min_scalar_type(width)), kind="stable")
    rows_by_column = np.repeat(np.arange(len(left)), left)[order]
    starts = np.append(0, np.cumsum(np.bincount(matrix.columns, minlength=width)))
    unknown, ready = np.diff(starts) > 0, np.flatnonzero(left == 1)
    absent, guessed, waves = np.flatnonzero(~unknown).tolist(), list[int](), []
    while len(absent) + len(guessed) <= min(MOST_GUESSES, _MOST_ENTRIES // max(width, 1)):
        if len(ready):
            settled, first = np.unique(totals[ready], return_index=True)
            waves += [(ready[first], settled)] * bool(guessed)  # Before any guess, all come out as zero.
        elif unknown.any():
            closest = np.flatnonzero(left == left[left > 0].min())[:_ROWS_CONSULTED]
            held = matrix.columns[spans(matrix.starts, closest)[0]]
            settled = np.array([np.bincount(held[unknown[held]]).argmax()])
            guessed.append(int(settled[0]))
        else:
            return absent + guessed, waves
        unknown[settled] = False
        entries, counts = spans(starts, settled)
        touched = rows_by_column[entries]
        np.subtract.at(left, touched, 1)
        np.subtract.at(totals, touched, np.repeat(settled, counts))
        ready = touched[left[touched] == 1]
    raise LimitError(f"A linear system in {width:,} unknowns is too dense to solve.")


def run_starts(values: Integers) -> Integers:
    """Where each run of equal values begins."""
    return np.flatnonzero(np.append([True][: len(values)], values[1:] != values[:-1]))


def ranges(starts: Integers, counts: Integers) -> Integers:
    """Several ranges of whole numbers, joined."""
    return np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


def spans(starts: Integers, chosen: Integers) -> tuple[Integers, Integers]:
    counts = starts[chosen + 1] - starts[chosen]
    return ranges(starts[chosen], counts), counts


def sparser(vector: Integers, others: Integers) -> Integers:
    """``vector`` less multiples of the rows of ``others``, for as long as that leaves fewer entries."""
    while True:
        shared = ((others != 0) & (vector != 0)).sum(axis=1)
        for other in others[2 * shared > (others != 0).sum(axis=1)]:
            both = np.flatnonzero(other * vector)
            ratios, counts = np.unique(vector[both] * inverses(other[both]) % PRIME, return_counts=True)
            if counts.max() > np.count_nonzero(other) - len(both):
                vector = (vector - ratios[counts.argmax()] * other) % PRIME
                break
        else:
            return vector


def whole_multiple(residues: list[int], modulus: int) -> list[int] | None:
    """Whole numbers in the proportions of the small fractions that have these residues, if there are any."""
    bound, scale = math.isqrt(modulus // 2), 1
    for value in dict.fromkeys(residues):
        r, next_r, t, next_t = modulus, value * scale % modulus, 0, 1
        while next_r > bound:
            r, next_r, t, next_t = next_r, r % next_r, next_t, t - r // next_r * next_t
        if (scale := scale * abs(next_t)) > bound:
            return None
    return [(value * scale + modulus // 2) % modulus - modulus // 2 for value in residues]
