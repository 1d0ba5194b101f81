"""The Cholesky factor of G + shift I, in panels of columns.

Only the lower triangle is ever built. Each LAPACK call is small and on one thread, which keeps clear of
32-bit indices and of the crashes of threaded OpenBLAS on large matrices.

Rounding errors go with the size of what is left to factor. The first panels take away most of a smooth
kernel's matrix, and so single precision often serves for the rest, even if the shift is tiny.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from symham.runtime.functionals import TILE, Array
from symham.runtime.progress import progress
from symham.runtime.threads import parallel_map, slices
from symham.solvers.blas import Matrix, gemm, potrf, syrk, trsm
from symham.solvers.observations import Gram

_ROWS_AT_ONCE = 512
_SMALLEST_SINGLE = 700
_NO_SUBNORMALS = 1e-9  # In shifts. It is far below rounding, and keeps slow numbers out of the products.


def precision(rows: int, scale: float, shift: float) -> type:
    """Single precision serves if its errors, which add up like sqrt(rows), stay well below the shift."""
    single = rows >= _SMALLEST_SINGLE and shift > 10 * np.finfo(np.float32).eps * scale * np.sqrt(rows)
    return np.float32 if single else np.float64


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
    def double_panels(self) -> int:
        """How many are in double precision. They come first."""
        return sum(panel.dtype == np.float64 for panel in self.panels)

    @property
    def log_determinant(self) -> float:
        """That of G + shift I."""
        diagonal = np.concatenate([panel.diagonal() for panel in self.panels], dtype=float)
        return float(2 * np.log(diagonal).sum() + len(self) * np.log(self.scale))

    def forward(self, columns: Array) -> Array:
        """L^-1 times an (order, k) matrix, in double precision."""
        x = columns / np.sqrt(self.scale)
        for panel in self.panels:
            _eliminate(np.asarray(panel, float), x)
        return x

    def solve(self, columns: Array) -> Array:
        """(G + shift I)^-1 times it, in each panel's own precision."""
        sizes = np.abs(columns).max(axis=0) + np.finfo(float).tiny  # Single precision has a short range.
        pieces = self._eliminated(columns / sizes)
        x = pieces[-1][:0]
        for panel, piece in zip(self.panels[::-1], pieces[::-1], strict=True):
            piece -= panel[len(piece) :].T @ x
            trsm(panel[: len(piece)], piece, transposed=True)
            x = np.concatenate([piece, x])
        return x * (sizes / self.scale)

    def extended(self, gram: Gram, shift: float) -> "Cholesky | None":
        """The factor of a matrix with further rows, at a cost in proportion to those."""
        if len(self.panels) == 1:
            return cholesky(gram, shift, np.float64)
        old, more, width = len(self), len(gram) - len(self), self.panels[0].shape[1]
        grown = [np.empty((len(panel) + more, width), panel.dtype) for panel in self.panels[:-1]]

        def copy_old_rows() -> None:
            for new, panel in zip(grown, self.panels, strict=False):
                new[:-more] = panel

        def add_rows(rows: slice) -> None:
            block = gram.block(slice(old + rows.start, old + rows.stop), slice(0, old))
            pieces = self._eliminated((block.T + _NO_SUBNORMALS * shift) / self.scale)
            for new, piece in zip(grown, pieces, strict=False):
                new[-more:][rows] = piece.T

        jobs = [partial(add_rows, rows) for rows in slices(more, TILE)] + [partial(copy_old_rows)]
        parallel_map(lambda job: job(), jobs)
        doubles = len(gram) if self.double_panels == len(self.panels) else self.double_panels
        return _Factoring(gram, shift, self.scale, width, doubles).result(grown)

    def _eliminated(self, x: Matrix) -> list[Matrix]:
        """The panels' inverse times a matrix, which is overwritten: a piece for each, in its precision."""
        pieces = []
        for panel in self.panels:
            _eliminate(panel, x := np.asarray(x[-len(panel) :], panel.dtype))
            pieces.append(x[: panel.shape[1]])
        return pieces


def _eliminate(panel: Matrix, x: Matrix) -> None:
    side, x = panel.shape[1], x[-len(panel) :]
    trsm(panel[:side], x[:side])
    if x.shape[1] == 1:  # BLAS would copy the panel for a matrix product.
        x[side:] -= panel[side:] @ x[:side]
    else:
        gemm(x[side:], -1, panel[side:], x[:side])


def cholesky(gram: Gram, shift: float, least: Any) -> Cholesky | None:
    """The factor, or ``None`` if there is none. Panels take the ``least`` precision from where it serves."""
    factoring = _Factoring(gram, shift, gram.scale + shift, panel_width(len(gram)), len(gram))
    if least is np.float32:
        if precision(len(gram), gram.scale, shift) is np.float32:
            factoring.doubles = 0
        elif len(gram) > _SMALLEST_SINGLE + TILE:
            factoring.left = gram.diagonal().sum()
    return factoring.result()


@dataclass(eq=False)
class _Factoring:
    """A task for each panel builds it, and subtracts those to its left as they become ready.

    Attributes:
        doubles: How many panels take double precision.
        left: The trace of what is left to factor, while that may still lower ``doubles``.
    """

    gram: Gram
    shift: float
    scale: float
    width: int
    doubles: int
    left: float | None = None

    def result(self, known: Sequence[Matrix] = ()) -> Cholesky | None:
        """The factor, whose first panels may be ``known``."""
        heights = range(len(self.gram), 0, -self.width)
        self.panels: list[Any] = [*known, *[None] * (len(heights) - len(known))]
        self.ready, self.abort = [threading.Event() for _ in heights], threading.Event()
        for event in self.ready[: len(known)]:
            event.set()
        work = sum(k * height for k, height in enumerate(heights, 1) if k > len(known))
        with progress("Factoring", work) as self.bar:
            parallel_map(self._factor, range(len(known), len(heights)), self.abort)
        return None if self.abort.is_set() else Cholesky(self.panels, self.scale)

    def _factor(self, index: int) -> None:
        new = self._filled(index)
        height, side = new.shape
        new[np.diag_indices(side)] += self.shift / self.scale
        for earlier in range(index):
            while not (self.abort.is_set() or self.ready[earlier].wait(0.05)):
                pass
            if self.abort.is_set():
                return
            beside = self.panels[earlier][-height:]
            syrk(new[:side], -1, beside[:side])
            gemm(new[side:], -1, beside[side:], beside[:side].T)
            if earlier + 1 == self.doubles:
                new = self._single(new)
        if self.abort.is_set() or not potrf(new[:side]):
            self.abort.set()
            return
        trsm(new[:side], new[side:].T)
        self.panels[index] = new
        if self.left is not None and index < self.doubles and height > side:
            squares = np.linalg.norm(np.tril(new[:side])) ** 2 + np.linalg.norm(new[side:]) ** 2
            self.left -= self.scale * squares - side * self.shift
            if precision(height - side, self.left / (height - side), self.shift) is np.float32:
                self.doubles = index + 1
        self.ready[index].set()
        self.bar.update(height * (index + 1))

    def _filled(self, index: int) -> Matrix:
        start, order = index * self.width, len(self.gram)
        columns = slice(start, min(start + self.width, order))
        new = np.empty((order - start, columns.stop - start), np.float64 if self.doubles else np.float32)
        for rows in slices(len(new), _ROWS_AT_ONCE):
            if not self.abort.is_set():
                block = self.gram.block(slice(start + rows.start, start + rows.stop), columns)
                np.multiply(block, 1 / self.scale, out=new[rows], casting="same_kind")
        return new if self.doubles else self._single(new)

    def _single(self, panel: Matrix) -> Matrix:
        panel = np.asarray(panel, np.float32)
        panel += np.float32(_NO_SUBNORMALS * self.shift / self.scale)
        return panel
