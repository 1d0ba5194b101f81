"""The samples of each element, condensed, so that work follows the motion and not the sampling rate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial import legendre

from symham.runtime.functionals import Array, Indices
from symham.trajectories.mesh import Mesh


@dataclass(frozen=True, eq=False)
class Readings:
    """For n elements and c columns, up to t readings each. All attributes but the last are (n, c, t).

    Many samples give way to the Gauss rule of their own times, with the values of the polynomial that fits
    them. For a path of that degree this changes the sum of squared errors only by a constant.

    Attributes:
        places: From 0 to 1 in the element.
        values: What was read.
        weights: For how many samples each stands: 0 where there is no reading.
        remainders: (n, c): the root mean square of what that polynomial missed.
    """

    places: Array
    values: Array
    weights: Array
    remainders: Array

    @classmethod
    def on(cls, mesh: Mesh, values: Array) -> "Readings":
        """From a recording's (rows, c) values, of which NaN was not measured."""
        (rows, elements, places), c = mesh.samples, values.shape[1]
        column, sample = np.nonzero(np.isfinite(values[rows].T))
        cells = elements[sample] * c + column
        order = np.argsort(cells, kind="stable")
        places, values = places[sample][order], values[rows[sample], column][order]
        counts = np.bincount(cells, minlength=len(mesh) * c)
        firsts, slots = np.cumsum(counts) - counts, int(np.clip(counts.max(), 1, len(mesh.scheme.points)))
        out, remainders = np.zeros((3, len(counts), slots)), np.zeros(len(counts))
        sizes = slots * 2 ** np.ceil(np.log2(np.maximum(counts / slots, 1))).astype(int)
        for size in np.unique(sizes[counts > 0]):
            some = np.flatnonzero((sizes == size) & (counts > 0))
            present = np.arange(size) < counts[some, None]
            index = np.where(present, firsts[some, None] + np.arange(size), firsts[some, None])
            if size == slots:
                out[:, some] = places[index], values[index] * present, present
            else:
                *out[:, some], remainders[some] = _gauss(places[index], values[index], present, slots)
        places, values, weights = out.reshape(3, len(mesh), c, slots)
        return cls(places, values, weights, remainders.reshape(-1, c))

    def take(self, elements: Indices | slice) -> "Readings":
        return Readings(*(array[elements] for array in vars(self).values()))


def _gauss(places: Array, values: Array, present: Any, count: int) -> tuple[Array, Array, Array, Array]:
    """Golub and Welsch's rule for each row of places, and the fitted values at its nodes."""
    low, high = places.min(axis=1, keepdims=True), places.max(axis=1, keepdims=True)
    powers = legendre.legvander(2 * (places - low) / (high - low) - 1, count - 1)
    basis = np.linalg.qr(powers * present[..., None])[0]
    nodes, vectors = np.linalg.eigh(basis.mT @ (places[..., None] * basis))
    basis = basis @ vectors
    roots, moments = basis.sum(axis=1), np.einsum("bjk,bj->bk", basis, values)
    misses = present * values - np.einsum("bjk,bk->bj", basis, moments)
    spare = present.sum(axis=1) - count
    return nodes, moments / roots, roots**2, np.sqrt(np.sum(misses**2, axis=1) / spare)
