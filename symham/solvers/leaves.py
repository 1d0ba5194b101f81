"""Rotates each sample's observations onto the few directions in which a Hamiltonian can move it."""

import math

import numpy as np

from symham.runtime.functionals import Array, contiguous
from symham.runtime.jit import entry, summing
from symham.runtime.pointers import at
from symham.runtime.small import dot

# A unit column with less than this outside the directions so far lies in their span, up to rounding.
_NEGLIGIBLE = 1e-14


def ranges(frames: Array) -> Array:
    """Orthonormal bases (n, r, d) of the ranges of (n, d, m) matrices. Where the rank drops, rows are 0."""
    count, d, m = frames.shape
    columns = np.array(frames.transpose(0, 2, 1), order="C")
    bases = np.zeros((count, min(d, m), d))
    rank = _orthonormalise(columns, bases)
    return contiguous(bases[:, : max(rank, 1)])


@summing
def _remove(x: Array, unit: Array, length: int) -> None:
    overlap = dot(x, unit, length)
    for k in range(length):
        x[k] -= overlap * unit[k]


@entry
def _orthonormalise(columns: Array, bases: Array) -> int:
    """Gram-Schmidt with pivoting, on columns scaled to unit length so that their units do not matter."""
    count, m, d = columns.shape
    largest = 0
    for i in range(count):
        for j in range(m):
            column = at(columns, (i * m + j) * d)
            length = math.sqrt(dot(column, column, d))
            for k in range(d if length > 0 else 0):
                column[k] /= length
        for rank in range(bases.shape[1]):
            pivot, longest = -1, _NEGLIGIBLE**2 * d
            for j in range(m):
                column = at(columns, (i * m + j) * d)
                square = dot(column, column, d)
                if square > longest:
                    pivot, longest = j, square
            if pivot < 0:
                break
            unit, column = at(bases, (i * bases.shape[1] + rank) * d), at(columns, (i * m + pivot) * d)
            for earlier in range(rank):
                _remove(column, at(unit, (earlier - rank) * d), d)
            length = math.sqrt(dot(column, column, d))
            for k in range(d):
                unit[k] = column[k] / length
            for j in range(m):
                _remove(at(columns, (i * m + j) * d), unit, d)
            largest = max(largest, rank + 1)
    return largest
