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
from symham.runtime.threads import parallel_map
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
        x, sizes, pieces = self._prepared(columns)
        for corner, below, rest in pieces:
            trsm(corner, rest[: len(corner)])
            rest[len(corner) :] -= below @ rest[: len(corner)]
        return x * sizes

    def backward(self, columns: Array) -> Array:
        """L^-T times an (order, k) matrix."""
        x, sizes, pieces = self._prepared(columns)
        for corner, below, rest in reversed(pieces):
            rest[: len(corner)] -= below.T @ rest[len(corner) :]
            trsm(corner, rest[: len(corner)], transposed=True)
        return x * sizes

    def _prepared(self, columns: Array) -> tuple[Matrix, Array, list[tuple[Matrix, Matrix, Matrix]]]:
        """A copy within single precision's range, what undoes its scaling, and what each panel works on."""
        sizes = np.abs(columns).max(axis=0) + np.finfo(float).tiny
        x = np.array(columns / sizes, self.panels[0].dtype, order="C")
        pieces = [
            (panel[: panel.shape[1]], panel[panel.shape[1] :], x[-len(panel) :]) for panel in self.panels
        ]
        return x, sizes / np.sqrt(self.scale), pieces


def cholesky(gram: Gram, shift: float, dtype: Any) -> Cholesky | None:
    """The factor, or ``None`` if the matrix is not positive definite in this precision.

    Each task builds a panel and subtracts those to its left as they become ready.
    """
    order, width, scale = len(gram), panel_width(len(gram)), gram.scale + shift
    starts = range(0, order, width)
    panels = [np.empty((order - start, min(width, order - start)), dtype) for start in starts]
    ready, abort = [threading.Event() for _ in starts], threading.Event()

    def factor(index: int) -> None:
        panel = panels[index]
        corner, below = panel[: panel.shape[1]], panel[panel.shape[1] :]
        _fill(panel, gram, starts[index], scale, abort)
        corner[np.diag_indices(len(corner))] += shift / scale
        for earlier, done in zip(panels[:index], ready, strict=False):
            while not (abort.is_set() or done.wait(0.05)):
                pass
            if abort.is_set():
                return
            beside = earlier[-len(panel) :]
            syrk(corner, -1, beside[: len(corner)])
            gemm(below, -1, beside[len(corner) :], beside[: len(corner)].T)
        if not potrf(corner):
            abort.set()
            return
        trsm(corner, below.T)
        ready[index].set()
        bar.update(len(panel) * (index + 1))

    with progress("Factoring", sum(len(panel) * (k + 1) for k, panel in enumerate(panels))) as bar:
        parallel_map(factor, range(len(panels)), abort)
    return None if abort.is_set() else Cholesky(panels, scale)


def _fill(panel: Matrix, gram: Gram, start: int, scale: float, abort: threading.Event) -> None:
    columns = slice(start, start + panel.shape[1])
    for first in range(0, len(panel), _ROWS_AT_ONCE):
        if abort.is_set():
            return
        piece = panel[first : first + _ROWS_AT_ONCE]
        block = gram.block(slice(start + first, start + first + len(piece)), columns)
        np.multiply(block, 1 / scale, out=piece, casting="same_kind")
        if panel.dtype == np.float32:
            piece += 1e-12  # Far below rounding, and keeps slow subnormal numbers out of the products.
