"""Evidence in the form of weighted sums of the field, which is what stretches of trajectory give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp
from scipy.sparse import csr_array

from symham.dynamics.field import Field
from symham.learning.evidence import Evidence, Selection
from symham.learning.frames import Frames, free_columns
from symham.runtime.functionals import Array, Indices
from symham.solvers.observations import Observations


@dataclass(frozen=True, eq=False)
class Integrals(Evidence):
    """Weighted sums of the field over several states, such as its integrals along stretches of trajectory.

    The error is |values - weights @ field|^2, so the rows' noise must be uncorrelated and of one size.

    Attributes:
        states: (n, d + k) nodes, each followed by the values of its inputs.
        weights: Sparse (rows, n * d), on the field's components, node by node.
        values: (rows,).
        boundaries: (groups + 1,): the row at which each group starts, and last the number of rows.
    """

    states: Array
    weights: csr_array
    values: Array
    boundaries: Indices

    @property
    def groups(self) -> int:
        return len(self.boundaries) - 1

    @property
    def dimension(self) -> int:
        return self.weights.shape[1] // max(len(self.states), 1)

    @property
    def count(self) -> float:
        return len(self.values) / self.dimension

    def take(self, groups: Selection) -> "Integrals":
        starts, sizes = self.boundaries[:-1][groups], np.diff(self.boundaries)[groups]
        boundaries = np.append(0, np.cumsum(sizes))
        rows = np.repeat(starts - boundaries[:-1], sizes) + np.arange(boundaries[-1])
        weights, d = self.weights[rows], self.dimension
        used = np.zeros(len(self.states), bool)
        used[nodes := weights.indices // d] = True
        columns = (np.cumsum(used) - 1)[nodes] * d + weights.indices % d
        weights = csr_array((weights.data, columns, weights.indptr), shape=(len(rows), used.sum() * d))
        return Integrals(self.states[used], weights, self.values[rows], boundaries)

    def observations(self, dynamics: Field, estimated: Sequence[sp.Symbol] = ()) -> Observations:
        columns = free_columns(dynamics, self.states, estimated)
        targets = self.weights @ columns.reshape(-1, columns.shape[2])
        targets[:, -1] += self.values
        return Frames(dynamics, self.states).mixed(self.weights, targets)

    def misfit(self, dynamics: Field, field: Array) -> Array:
        return self.values - self.weights @ field.ravel()
