"""Randomly pivoted Cholesky, in blocks. It touches only the rows of a kernel matrix that it picks."""

import numpy as np
from scipy.linalg.lapack import dpstrf

from symham.runtime import memory
from symham.runtime.functionals import TILE, Array, Functionals, Indices, PairLoops
from symham.runtime.threads import chunks, parallel_map
from symham.solvers.blas import FLOPS, gemm, trsm
from symham.solvers.observations import indefinite_kernel

# Beside its diagonal entry, a residual this small is rounding error.
ROUNDING = 2e-15
# A candidate that falls this far below its block's best is left for later: small pivots amplify rounding.
_WORTHWHILE = 0.01


class Pivoting:
    """K = F^T F + E, for the inner products K of some atoms. Each step adds rows to F and shrinks E.

    Attributes:
        residual: The diagonal of E.
        pivots: The atoms whose rows of K are reproduced exactly, in order.
    """

    def __init__(
        self,
        loops: PairLoops,
        atoms: Functionals,
        importance: Array | None = None,
        diagonal: Array | None = None,
    ) -> None:
        self.loops, self.atoms = loops, atoms
        self.importance = np.ones(len(atoms)) if importance is None else importance
        self.diagonal = loops.diagonal(atoms) if diagonal is None else diagonal
        self.residual = self.diagonal.copy()
        self.pivots = np.empty(0, np.intp)
        self._rows = np.empty((0, len(atoms)))
        self._random = np.random.default_rng(0)
        self._measure()

    @property
    def rank(self) -> int:
        return len(self.pivots)

    @property
    def factor(self) -> Array:
        """F, of shape (rank, atoms)."""
        return self._rows[: self.rank]

    @property
    def triangle(self) -> Array:
        """The Cholesky factor of the pivots' own kernel matrix."""
        return np.tril(self.factor[:, self.pivots].T)

    def step(self) -> None:
        """Add a block of pivots, drawn in proportion to what remains of each atom."""
        candidates = self._candidates()
        pivots, triangle = self._selected(candidates)
        self._reserve(len(pivots))
        chosen, known = self.atoms.take(pivots), np.ascontiguousarray(self.factor[:, pivots].T)
        new = self._rows[self.rank : self.rank + len(pivots)]

        def extend(tiles: slice) -> None:
            columns = slice(tiles.start * TILE, min(tiles.stop * TILE, len(self.atoms)))
            block = np.empty((len(pivots), columns.stop - columns.start))
            self.loops.block(chosen, self.atoms, block, (0, columns.start))
            gemm(block, -1, known, self.factor[:, columns])
            trsm(triangle, block)
            new[:, columns] = block
            self.residual[columns] -= np.einsum("ij,ij->j", block, block)

        entry_cost = self.loops.entry_cost(self.atoms) + (2 * self.rank + len(pivots)) / FLOPS
        parallel_map(extend, chunks(len(self.atoms.tiles), TILE * len(pivots) * entry_cost / 2))
        new[:, pivots], self.residual[pivots] = triangle.T, 0
        self.pivots = np.concatenate([self.pivots, pivots])
        self._measure()

    def _measure(self) -> None:
        """Set ``remaining``, the weighted trace of E, and ``exhausted``: whether E is all rounding error."""
        weighted = self.importance * self.residual
        trace = self.importance @ np.abs(self.diagonal)
        if not weighted.min(initial=0) >= -1e-6 * (self.importance * np.abs(self.diagonal)).max(initial=0):
            raise indefinite_kernel()
        self._mass = np.where(self.residual > ROUNDING * self.diagonal, weighted, 0)
        self.remaining = float(self._mass.sum())
        # Only rounding makes entries negative, and it makes as many positive.
        noise = -3 * weighted[weighted < 0].sum()
        self.exhausted = self.remaining <= max(noise, ROUNDING / 10 * trace)

    def _candidates(self) -> Indices:
        count = min(max(self.rank // 4, 48), 2 * TILE)
        cumulative = np.cumsum(self._mass)
        strata = (np.arange(count) + self._random.random(count)) / count
        return np.unique(np.searchsorted(cumulative, strata * cumulative[-1]))

    def _selected(self, candidates: Indices) -> tuple[Indices, Array]:
        """The candidates that are far from dependent, best first, and the factor of their block of E."""
        chosen, known = self.atoms.take(candidates), self.factor[:, candidates]
        block = self.loops.block(chosen, chosen, np.empty((len(candidates),) * 2)) - known.T @ known
        block[np.diag_indices(len(block))] = self.residual[candidates]
        scales = np.sqrt(self.importance[candidates])
        floor = ROUNDING / 2 * np.median(self.diagonal[candidates] * scales**2)
        best = self._mass[candidates].max()
        threshold = min(max(_WORTHWHILE * best, floor), best / 2)
        triangle, order, count, _ = dpstrf(block * np.outer(scales, scales), tol=threshold, lower=True)
        order = order[:count] - 1
        return candidates[order], np.tril(triangle[:count, :count]) / scales[order, None]

    def _reserve(self, more: int) -> None:
        if (needed := self.rank + more) > len(self._rows):
            # Rows that are never written take no memory, so room is cheap and copying is rare.
            size, row_bytes = min(max(8 * needed, 512), len(self.atoms)), 8 * len(self.atoms)
            while size > needed and not memory.fits(size * row_bytes):
                size = max(size // 2, needed)
            memory.require(
                size * row_bytes, f"A factor of rank {needed:,}", "Use fewer samples or a smoother kernel."
            )
            rows = np.empty((size, len(self.atoms)))
            rows[: self.rank] = self.factor
            self._rows = rows
