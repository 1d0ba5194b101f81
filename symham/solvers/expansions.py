"""Several weighted sums of one kernel, evaluated panel by panel so that no large matrix is formed."""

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

    def at_centres(self) -> Array:
        """The values at the centres themselves, for which each pair is computed once."""
        count, out = len(self.centres), np.zeros_like(self.weights)

        def strip(first: int) -> Array:
            memory, rows = np.empty(SQUARE**2), self.weights[first : first + SQUARE]
            sums = np.zeros((count - first, rows.shape[1]))
            for column in range(first, count, SQUARE):
                weights = self.weights[column : column + SQUARE]
                panel = memory[: len(rows) * len(weights)].reshape(len(rows), len(weights))
                sums[: len(rows)] += (
                    self.loops.block(self.centres, self.centres, panel, (first, column)) @ weights
                )
                if column > first:
                    sums[column - first : column - first + SQUARE] += (rows.T @ panel).T
            return sums

        firsts = range(0, count, SQUARE)
        for group in (firsts[k : k + STRIPS_AT_ONCE] for k in range(0, len(firsts), STRIPS_AT_ONCE)):
            for first, sums in zip(group, parallel_map(strip, group), strict=True):
                out[first:] += sums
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


def summed_over_sites(values: Array, n: int) -> Array:
    """From a row for each site of each of n points to a row for each point."""
    return values.reshape(n, len(values) // max(n, 1), values.shape[1]).sum(axis=1)
