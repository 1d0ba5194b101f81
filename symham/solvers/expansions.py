"""Several weighted sums of one kernel, and products with its matrix, evaluated panel by panel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from symham.runtime.functionals import TILE, Array, Functionals, PairLoops
from symham.runtime.threads import chunks, parallel_map, serial_blas
from symham.solvers.blas import FLOPS

PANEL_ROWS, PANEL_COLUMNS = 64, 8 * TILE
SQUARE = 2 * TILE
STRIPS_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Expansion:
    """k functions, each a sum of one part's kernel over the same centres, with (centres, k) weights."""

    loops: PairLoops
    centres: Functionals
    weights: Array

    @serial_blas()
    def __call__(self, rows: Functionals) -> Array:
        """The (len(rows), k) values, or derivatives, of the functions."""
        out = np.zeros((len(rows), self.weights.shape[1]))
        cost = len(self.centres) * (self.loops.cost + 2 * out.shape[1] / FLOPS)
        add = self._add_derivatives if rows.order else self._add_values
        parallel_map(lambda piece: add(rows, piece, out), chunks(len(rows), cost))
        return out

    def _add_values(self, rows: Functionals, piece: slice, out: Array) -> None:
        memory = np.empty(PANEL_ROWS * PANEL_COLUMNS)
        for first in range(piece.start, piece.stop, PANEL_ROWS):
            target = out[first : min(first + PANEL_ROWS, piece.stop)]
            for column in range(0, len(self.centres), PANEL_COLUMNS):
                weights = self.weights[column : column + PANEL_COLUMNS]
                panel = memory[: len(target) * len(weights)].reshape(len(target), len(weights))
                target += self.loops.block(rows, self.centres, panel, (first, column)) @ weights

    def _add_derivatives(self, rows: Functionals, piece: slice, out: Array) -> None:
        for first in range(piece.start, piece.stop, PANEL_ROWS):
            chosen = np.arange(first, min(first + PANEL_ROWS, piece.stop))
            panel = np.empty((len(self.centres), len(chosen)))
            out[chosen] = self.loops.block(self.centres, rows.take(chosen), panel).T @ self.weights


class KernelMatrix:
    """Products with one part's matrix on a set of points, for which each pair is computed once.

    With `keep`, the first product stores the upper triangle in single precision, and later ones read it.
    """

    def __init__(self, loops: PairLoops, atoms: Functionals, keep: bool) -> None:
        self._loops, self._atoms, self._keep = loops, atoms, keep
        self._strips: dict[int, list[tuple[int, np.ndarray]]] = {}

    def __matmul__(self, weights: Array) -> Array:
        out, block = (
            np.zeros(weights.shape),
            np.ascontiguousarray(weights, np.float32 if self._keep else float),
        )

        def strip(first: int) -> np.ndarray:
            rows = block[first : first + SQUARE]
            own, sums = np.zeros(rows.shape), np.empty_like(block[first:])
            for column, panel in self._panels(first):
                columns = slice(column - first, column - first + panel.shape[1])
                own += panel @ block[first:][columns]
                np.matmul(panel.T, rows, out=sums[columns])
            sums[: len(rows)] = own
            return sums

        firsts = range(0, len(out), SQUARE)
        for group in (firsts[k : k + STRIPS_AT_ONCE] for k in range(0, len(firsts), STRIPS_AT_ONCE)):
            for first, sums in zip(group, parallel_map(strip, group), strict=True):
                out[first:] += sums
        return out

    def _panels(self, first: int) -> Iterator[tuple[int, np.ndarray]]:
        """The squares of the strip that begins on the diagonal at `first`, each with its first column."""
        count, height = len(self._atoms), min(SQUARE, len(self._atoms) - first)
        if first in self._strips:
            yield from self._strips[first]
            return
        memory, kept = np.empty(SQUARE**2), np.empty(height * (count - first) * self._keep, np.float32)
        for column in range(first, count, SQUARE):
            panel = memory[: height * min(SQUARE, count - column)].reshape(height, -1)
            self._loops.block(self._atoms, self._atoms, panel, (first, column))
            if self._keep:
                single = kept[height * (column - first) :][: panel.size].reshape(panel.shape)
                single[:] = panel
                self._strips.setdefault(first, []).append((column, single))
            yield column, single if self._keep else panel


def summed_over_sites(values: Array, n: int) -> Array:
    """From a row for each site of each of n points to a row for each point."""
    return values.reshape(n, len(values) // max(n, 1), values.shape[1]).sum(axis=1)
