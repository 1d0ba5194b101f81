"""What solvers see of data: observed functionals, and their Gram matrix as an operator."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from symham.errors import DeclarationError, NumericalError
from symham.runtime.functionals import TILE, Array, Functionals, Indices, PairLoops
from symham.runtime.threads import slices

_BLOCK_ENTRIES = 2**20


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows with noise of one size. Each observes a weighted sum of atoms, which are derivatives at points.

    A velocity is one atom. A stretch of trajectory, or a sum over sites, is several.

    Attributes:
        atoms: Those of each part of the kernel.
        mixing: Each part's (rows, atoms) weights. ``None`` if there is one part, whose atoms are the rows.
        targets: (rows, p + 1): p columns that get free coefficients, and last the observed values.
        unreached: More such rows, which no kernel function can affect.
        blank: How many of all those rows are zeros that stand for no observation.
    """

    atoms: tuple[Functionals, ...]
    mixing: tuple[csr_array, ...] | None
    targets: Array
    unreached: Array
    blank: int = 0

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def count(self) -> int:
        """The number of rows, the unreached ones included."""
        return len(self.targets) + len(self.unreached) - self.blank

    def equals(self, other: "Observations") -> bool:
        def arrays(rows: Observations) -> list[Array]:
            atoms = [array for part in rows.atoms for array in (part.points, part.directions)]
            weights = [
                array for part in rows.mixing or () for array in (part.data, part.indices, part.indptr)
            ]
            return [rows.targets, rows.unreached, *atoms, *weights]

        ours, theirs = arrays(self), arrays(other)
        return (self.blank, len(ours)) == (other.blank, len(theirs)) and all(
            map(np.array_equal, ours, theirs)
        )

    def with_unreached(self, products: Array) -> tuple[Array, Array]:
        """Some products of the targets' columns, and their plain ones, each plus the unreached rows'."""
        outside = self.unreached.T @ self.unreached
        return products + outside, self.targets.T @ self.targets + outside

    @cached_property
    def importance(self) -> list[Array]:
        """How much of the trace each atom's squared norm accounts for, part by part."""
        if self.mixing is None:
            return [np.ones(len(self))]
        return [np.bincount(c.indices, c.data**2, c.shape[1]).astype(float) for c in self.mixing]

    def used(self, part: int, rows: slice) -> tuple[csr_array | None, Functionals, slice]:
        """Some rows, in one part: their weights (none if they are atoms), some atoms, and the span used."""
        if self.mixing is None:
            return None, self.atoms[0], rows
        mixing, atoms = self.mixing[part], self.atoms[part]
        starts = mixing.indptr[rows.start : rows.stop + 1]
        entries = slice(starts[0], starts[-1])
        points, directions = np.divmod(mixing.indices[entries], atoms.per_point)
        points, places = np.unique(points, return_inverse=True)
        arrays = mixing.data[entries], places * atoms.per_point + directions, starts - starts[0]
        some = atoms.at(points)
        return csr_array(arrays, (len(starts) - 1, len(some))), some, slice(0, len(some))

    def thinned(self, kept: Indices) -> "Observations":
        """Only some rows, or if those are atoms, some of those at each point."""
        if self.mixing is None:
            points, directions = self.atoms[0].points, self.atoms[0].directions
            atoms, mixing = (Functionals(points, directions[:, kept]),), None
            kept = (kept + directions.shape[1] * np.arange(len(points))[:, None]).ravel()
        else:
            some = replace(self, mixing=tuple(weights[kept] for weights in self.mixing))
            mixing, atoms, _ = zip(
                *(some.used(k, slice(0, len(kept))) for k in range(len(self.atoms))), strict=True
            )
        share, targets = len(kept) / len(self), self.targets[kept]
        unreached = condensed(np.sqrt(share) * self.unreached, round(share * len(self.unreached)))
        return Observations(
            atoms, mixing, targets, unreached, self.blank and int(np.sum(~targets.any(axis=1)))
        )

    def mixed(self, values: Sequence[Array]) -> Array:
        """Turn each part's (atoms, k) values into (rows, k), and set them side by side."""
        if self.mixing is None:
            return values[0]
        columns = [mixing @ part for mixing, part in zip(self.mixing, values, strict=True)]
        return columns[0] if len(columns) == 1 else np.hstack([np.empty((len(self), 0)), *columns])


@dataclass(frozen=True, eq=False)
class Gram:
    """The matrix of inner products of the observations' representers, which is never formed here."""

    observations: Observations
    loops: Sequence[PairLoops]

    def __len__(self) -> int:
        return len(self.observations)

    @property
    def parts(self) -> list[tuple[PairLoops, Functionals]]:
        return list(zip(self.loops, self.observations.atoms, strict=True))

    @cached_property
    def diagonals(self) -> list[Array]:
        """The squared norm of each atom, part by part."""
        diagonals = [loops.diagonal(atoms) for loops, atoms in self.parts]
        if not all(np.isfinite(diagonal).all() for diagonal in diagonals):
            raise NumericalError("The kernel's mixed derivative is not finite at some of the samples.")
        return diagonals

    def diagonal(self) -> Array:
        """The squared norm of each row's representer."""
        if self.observations.mixing is None:
            return self.diagonals[0]
        out = np.zeros(len(self))
        for part, (kernel, all_atoms) in enumerate(self.parts):
            for rows in slices(len(self), TILE * len(self) // (len(all_atoms) + 1) + 1):
                weights, atoms, _ = self.observations.used(part, rows)
                assert weights is not None
                for some in slices(len(atoms), 4 * TILE):
                    inner = np.empty((len(atoms), some.stop - some.start))
                    kernel.block(atoms, atoms, inner, (0, some.start))
                    out[rows] += np.einsum("ij,ij->i", weights @ inner, weights.toarray()[:, some])
        return out

    @cached_property
    def scale(self) -> float:
        """The typical size of a diagonal entry, and so of rounding errors in the others."""
        parts = zip(self.observations.importance, self.diagonals, strict=True)
        return float(sum(weights @ np.abs(diagonal) for weights, diagonal in parts)) / max(len(self), 1)

    @property
    def entries_cost(self) -> float:
        """About how many nanoseconds one core takes for one triangle."""
        return sum(len(atoms) ** 2 * loops.entry_cost(atoms) / 2 for loops, atoms in self.parts)

    @property
    def product_cost(self) -> float:
        return sum(len(atoms.points) ** 2 * loops.cost for loops, atoms in self.parts) + 4e5

    def block(self, rows: slice, columns: slice) -> Array:
        """A block, on one thread. Its first column must start a tile."""
        return inner_products(self.loops, self.observations, rows, self.observations, columns)

    def expansions(self, coefficients: Array) -> tuple[Functionals, ...]:
        """Each part of the function that is this combination of the representers."""
        atoms, mixings = self.observations.atoms, self.observations.mixing
        if mixings is None:
            return (atoms[0].combined(coefficients),)
        return tuple(
            part.combined(coefficients @ mixing) for part, mixing in zip(atoms, mixings, strict=True)
        )

    def product(self, coefficients: Array) -> Array:
        parts = zip(self.loops, self.observations.atoms, self.expansions(coefficients), strict=True)
        values = [loops.applied(atoms, function)[:, None] for loops, atoms, function in parts]
        return self.observations.mixed(values).sum(axis=1)


def condensed(rows: Array, count: int) -> Array:
    """At least so many rows whose columns have the same products as these."""
    triangle = np.linalg.qr(rows, mode="r")
    return np.vstack([triangle, np.zeros((max(count - len(triangle), 0), rows.shape[1]))])


def inner_products(
    loops: Sequence[PairLoops], left: Observations, rows: slice, right: Observations, columns: slice
) -> Array:
    """Those between the representers of some rows of two sets of observations."""
    shape = rows.stop - rows.start, columns.stop - columns.start
    if left.mixing is None and right.mixing is None:
        return loops[0].block(left.atoms[0], right.atoms[0], np.empty(shape), (rows.start, columns.start))
    out = np.zeros(shape)
    for part, kernel in enumerate(loops):
        (before, row_atoms, down), (after, column_atoms, across) = (
            left.used(part, rows),
            right.used(part, columns),
        )
        count, width = down.stop - down.start, across.stop - across.start
        for some in (pieces := slices(count, _BLOCK_ENTRIES // (width + 1) + 1)):
            inner = np.empty((some.stop - some.start, width))
            kernel.block(row_atoms, column_atoms, inner, (down.start + some.start, across.start))
            if before is not None:
                inner = (before if len(pieces) == 1 else before[:, some]) @ inner
            out[some if before is None else slice(None)] += inner if after is None else (after @ inner.T).T
    return out


def indefinite_kernel() -> DeclarationError:
    return DeclarationError(
        "The kernel is indefinite: its Gram matrix on these samples has a negative eigenvalue, far beyond "
        "rounding. A kernel must be positive definite."
    )


class RidgeError(NumericalError, ValueError):
    """The ridge is lost in the rounding errors of the Gram matrix."""

    def __init__(self, message: str = "") -> None:
        default = "The ridge is too small to factor: it is lost in the Gram matrix's rounding errors."
        super().__init__(message or f"{default} Give a larger ridge, or leave it out to have it tuned.")
