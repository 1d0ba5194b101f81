"""The Cholesky factor of G + shift I, in panels of columns.

Only the lower triangle is ever built. Each LAPACK call is small and on one thread, which keeps clear of
32-bit indices and of the crashes of threaded OpenBLAS on large matrices.
"""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from symham.runtime.functionals import TILE, Array
from symham.runtime.progress import progress
from symham.runtime.threads import parallel_map, slices
from symham.solvers.blas import Matrix, gemm, potrf, syrk, trsm
from symham.solvers.observations import Gram

_ROWS_AT_ONCE = 256


def panel_width(order: int) -> int:
    """Wide panels multiply faster, and narrow ones keep all cores busy to the end."""
    return TILE * min(max(order // 1500, 1), 3)


def cholesky_bytes(order: int, dtype: Any) -> float:
    return order * (order + panel_width(order)) / 2 * np.dtype(dtype).itemsize


@dataclass(frozen=True, eq=False)
class Cholesky:
    """L, for which G + shift I = L L^T, divided by sqrt(scale). Each panel runs from the diagonal down."""

    panels: list[Matrix]
    scale: float

    def __len__(self) -> int:
        return len(self.panels[0])

    @property
    def nbytes(self) -> int:
        return sum(panel.nbytes for panel in self.panels)

    @property
    def log_determinant(self) -> float:
        """That of G + shift I."""
        diagonal = np.concatenate([panel.diagonal() for panel in self.panels], dtype=float)
        return float(2 * np.log(diagonal).sum() + len(self) * np.log(self.scale))

    def forward(self, columns: Array) -> Array:
        """L^-1 times an (order, k) matrix, to the factor's precision."""
        return self._substituted(columns, backward=False)

    def solve(self, columns: Array) -> Array:
        """(G + shift I)^-1 times it."""
        return self._substituted(columns, backward=True) / np.sqrt(self.scale)

    def extended(self, gram: Gram, shift: float) -> "Cholesky | None":
        """The factor of a matrix with further rows, at a cost in proportion to those."""
        width = self.panels[0].shape[1] if len(self.panels) > 1 else panel_width(len(gram))
        return _factored(gram, shift, self.panels[0].dtype, width, self.scale, self.panels[:-1])

    def _substituted(self, columns: Array, backward: bool) -> Array:
        sizes = np.abs(columns).max(axis=0) + np.finfo(float).tiny  # Single precision has a short range.
        x = np.array(columns / sizes, self.panels[0].dtype, order="C")
        pieces = [np.split(a, [panel.shape[1]]) for panel in self.panels for a in (panel, x[-len(panel) :])]
        steps = list(zip(pieces[::2], pieces[1::2], strict=True))
        for (corner, below), (own, rest) in steps:
            trsm(corner, own)
            rest -= below @ own
        for (corner, below), (own, rest) in reversed(steps) if backward else ():
            own -= below.T @ rest
            trsm(corner, own, transposed=True)
        return x * (sizes / np.sqrt(self.scale))


def cholesky(gram: Gram, shift: float, dtype: Any) -> Cholesky | None:
    """The factor, or ``None`` if the matrix is not positive definite in this precision."""
    return _factored(gram, shift, dtype, panel_width(len(gram)), gram.scale + shift, [])


def _factored(
    gram: Gram, shift: float, dtype: Any, width: int, scale: float, tops: list[Matrix]
) -> Cholesky | None:
    """Each task builds a panel, below its top if that is known, and subtracts those to its left in turn."""
    order = len(gram)
    panels = [np.empty((order - start, min(width, order - start)), dtype) for start in range(0, order, width)]
    ready, abort = [threading.Event() for _ in panels], threading.Event()

    def factor(index: int) -> None:
        panel, known = panels[index], len(tops[index]) if index < len(tops) else 0
        side = panel.shape[1]
        corner, first = panel[:side], max(known, side)
        _fill(panel[known:], gram, index * width + known, index * width, scale, abort)
        if known:
            panel[:known] = tops[index]
        else:
            corner[np.diag_indices(side)] += shift / scale
        for earlier, done in zip(panels[:index], ready, strict=False):
            while not (abort.is_set() or done.wait(0.05)):
                pass
            if abort.is_set():
                return
            beside = earlier[-len(panel) :]
            if not known:
                syrk(corner, -1, beside[:side])
            gemm(panel[first:], -1, beside[first:], beside[:side].T)
        if not (known or potrf(corner)):
            abort.set()
            return
        trsm(corner, panel[first:].T)
        ready[index].set()
        bar.update(len(panel) * (index + 1))

    with progress("Factoring", sum(len(panel) * (k + 1) for k, panel in enumerate(panels))) as bar:
        parallel_map(factor, range(len(panels)), abort)
    return None if abort.is_set() else Cholesky(panels, scale)


def _fill(panel: Matrix, gram: Gram, row: int, column: int, scale: float, abort: threading.Event) -> None:
    for rows in slices(len(panel), _ROWS_AT_ONCE):
        if abort.is_set():
            return
        block = gram.block(slice(row + rows.start, row + rows.stop), slice(column, column + panel.shape[1]))
        np.multiply(block, 1 / scale, out=panel[rows], casting="same_kind")
        if panel.dtype == np.float32:
            panel[rows] += 1e-12  # Far below rounding, and keeps slow subnormal numbers out of the products.
