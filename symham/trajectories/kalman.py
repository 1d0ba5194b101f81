"""A square-root Kalman filter and smoother for a chain of linear elements.

Each element has m readings and an end state of b numbers, in that order. These r = m + b rows are linear in
its first state, in b disturbances and in the readings' errors. Orthogonalising the rows gives the Cholesky
factor of their covariance, which is the filter, and a rotation, which is the smoother. No covariance is ever
subtracted from another, so readings may be exact and the first state unknown.

Several chains can be interleaved: an element then follows the one ``stride`` places before it.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from symham.runtime.functionals import Array, contiguous
from symham.runtime.jit import entry
from symham.runtime.pointers import at
from symham.runtime.small import dot
from symham.runtime.threads import LONGEST_CHUNK, slices

UNKNOWN = 1e3  # The standard deviation of a first state, where states are of size 1.


@dataclass(frozen=True, eq=False)
class Filter:
    """A factored chain.

    Attributes:
        transitions: (n, r, b): the rows' dependence on each element's first state.
        opens: (n,): whether an element starts afresh.
        doubt: The standard deviation of such a start.
        stride: The number of interleaved chains.
        triangles: (n, r, r).
        rotations: (n, r, 2b + m).
    """

    transitions: Array
    opens: Any
    doubt: float
    stride: int
    triangles: Array
    rotations: Array

    @classmethod
    def of(
        cls, transitions: Array, shocks: Array, errors: Array, opens: Any, stride: int, doubt: float = UNKNOWN
    ) -> "Filter":
        """From the (n, r, b) effects of unit disturbances, and the (n, m) deviations of the readings."""
        (count, rows, b), opens = transitions.shape, np.array(opens, bool)
        factors = np.zeros((count, rows, rows)), np.zeros((count, rows, rows + b))
        arrays = contiguous(transitions), contiguous(shocks), contiguous(errors)
        for part in slices(count, LONGEST_CHUNK // rows**3 + 1):
            _factor(*arrays, opens, doubt, stride, part.start, part.stop, *factors)
        return cls(arrays[0], opens, doubt, stride, *factors)

    @property
    def readings(self) -> int:
        return self.transitions.shape[1] - self.transitions.shape[2]

    @cached_property
    def deviations(self) -> Array:
        """(n, m): that of each reading, given all before it."""
        return np.einsum("nii->ni", self.triangles)[:, : self.readings]

    def whitened(self, effects: Array, first: int = 0, means: Array | None = None) -> Array:
        """Turn (n, r, k) local effects on the rows into innovations, and into the means of the end states.

        To go through a long chain in parts, give the number of a part's ``first`` element, and the same
        (stride, b, k) ``means`` each time. The effects are overwritten. Last rows of zeros may be left out.
        """
        spare = self.transitions.shape[1] - effects.shape[1]
        effects = np.pad(effects, ((0, 0), (0, spare), (0, 0))) if spare else contiguous(effects)
        if means is None:
            means = np.zeros((self.stride, self.transitions.shape[2], effects.shape[2]))
        _forward(self.transitions, self.triangles, self.opens, first, means, effects)
        return effects

    def smoothed(self, filtered: Array) -> tuple[Array, Array, Array]:
        """From (n, r) whitened rows: the likeliest first states, unit disturbances and unit errors."""
        m, b, stride = self.readings, self.transitions.shape[2], self.stride
        draws = np.zeros((len(filtered), 2 * b + m))
        _backward(self.rotations, self.opens, stride, contiguous(-filtered[:, :m]), draws)
        starts = self.doubt * draws[:, :b]
        carried = filtered[:-stride, m:] + np.einsum(
            "nij,nj->ni", self.triangles[:-stride, m:, m:], draws[stride:, :b]
        )
        np.copyto(starts[stride:], carried, where=~self.opens[stride:, None])
        return starts, draws[:, b : 2 * b], draws[:, 2 * b :]

    def leverages(self) -> tuple[Array, Array]:
        """The expected squares of those disturbances and errors, which are their degrees of freedom."""
        (count, _, width), b = self.rotations.shape, self.transitions.shape[2]
        out = np.zeros((count, width))
        _leverages(self.rotations, self.opens, np.zeros((self.stride, b, b)), np.zeros((b, width)), out)
        return out[:, b : 2 * b], out[:, 2 * b :]


@entry
def _factor(
    transitions: Array,
    shocks: Array,
    errors: Array,
    opens: Any,
    doubt: float,
    stride: int,
    first: int,
    last: int,
    triangles: Array,
    rotations: Array,
) -> None:
    _, rows, b = transitions.shape
    m, width = rows - b, rows + b
    for e in range(first, last):
        for i in range(rows):
            row = at(rotations, (e * rows + i) * width)
            for j in range(b):
                if opens[e]:
                    row[j] = doubt * transitions[e, i, j]
                else:
                    for k in range(j + 1):
                        row[k] += transitions[e, i, j] * triangles[e - stride, m + j, m + k]
                row[b + j] = shocks[e, i, j]
            if i < m:
                row[2 * b + i] = errors[e, i]
            length = math.sqrt(dot(row, row, width))
            for _ in range(2):  # Where most of a row cancels, its rounding errors must be taken out too.
                for j in range(i):
                    earlier = at(row, (j - i) * width)
                    overlap = dot(row, earlier, width)
                    triangles[e, i, j] += overlap
                    for k in range(width):
                        row[k] -= overlap * earlier[k]
                before, length = length, math.sqrt(dot(row, row, width))
                if length >= 1e-2 * before:
                    break
            triangles[e, i, i] = length
            for k in range(width if length > 0 else 0):
                row[k] /= length


@entry
def _forward(transitions: Array, triangles: Array, opens: Any, first: int, means: Array, out: Array) -> None:
    (count, rows, k), (stride, b, _) = out.shape, means.shape
    m = rows - b
    for n in range(count):
        e = first + n
        mean = at(means, e % stride * b * k)
        for i in range(rows):
            row = at(out, (n * rows + i) * k)
            for j in range(0 if opens[e] else b):
                factor, source = transitions[e, i, j], at(mean, j * k)
                for c in range(k):
                    row[c] += factor * source[c]
            for j in range(min(i, m)):
                factor, source = triangles[e, i, j], at(row, (j - i) * k)
                for c in range(k):
                    row[c] -= factor * source[c]
            if i < m:
                factor = 1 / triangles[e, i, i]
                for c in range(k):
                    row[c] *= factor
        end = at(out, (n * rows + m) * k)
        for c in range(b * k):
            mean[c] = end[c]


@entry
def _backward(rotations: Array, opens: Any, stride: int, innovations: Array, out: Array) -> None:
    (count, rows, width), m = rotations.shape, innovations.shape[1]
    for e in range(count - 1, -1, -1):
        goes_on = e + stride < count and not opens[e + stride]
        for i in range(rows if goes_on else m):
            draw = innovations[e, i] if i < m else out[e + stride, i - m]
            for k in range(width):
                out[e, k] += draw * rotations[e, i, k]


@entry
def _leverages(rotations: Array, opens: Any, known: Array, work: Array, out: Array) -> None:
    """``known`` carries the covariance of the estimate of each chain's next first state."""
    (count, rows, width), (stride, b, _) = rotations.shape, known.shape
    m = rows - b
    for e in range(count - 1, -1, -1):
        chain = e % stride
        for i in range(b):
            for k in range(width):
                work[i, k] = 0.0
            for j in range(b):
                for k in range(width):
                    work[i, k] += known[chain, i, j] * rotations[e, m + j, k]
        for i in range(b):
            for k in range(b):
                known[chain, i, k] = 0.0
        for i in range(rows):
            own = at(rotations, (e * rows + i) * width)
            other = own if i < m else at(work, (i - m) * width)
            for k in range(width):
                out[e, k] += own[k] * other[k]
            for j in range(0 if opens[e] else b):
                for k in range(b):
                    known[chain, j, k] += own[j] * other[k]
