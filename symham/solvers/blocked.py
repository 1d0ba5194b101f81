"""Symmetric products, factors and solves in place, on all cores and in pieces that Ctrl-C can stop."""

from itertools import pairwise

import numpy as np

from symham.runtime.functionals import Array
from symham.runtime.threads import LONGEST_CHUNK, SHORTEST_CHUNK, chunks, free_threads, parallel_map, slices
from symham.solvers.blas import FLOPS, gemm, potrf, syrk, trsm

_CORNER = 192
_LARGEST_UNSPLIT = 500


def add_products(out: Array, alpha: float, a: Array) -> None:
    """The lower triangle of out += alpha a a^T."""
    order, depth = a.shape
    cost = order**2 / FLOPS
    count = free_threads() if cost * depth > 4 * SHORTEST_CHUNK else 1
    edges = np.round(order * np.sqrt(np.linspace(0, 1, count + 1))).astype(int)  # Bands of equal area.
    for columns in slices(depth, max(int(4 * count * LONGEST_CHUNK / max(cost, 1)), _CORNER)):

        def add(band: tuple[int, int], slab: Array = a[:, columns]) -> None:
            rows = slice(*band)
            syrk(out[rows, rows], alpha, slab[rows])
            gemm(out[rows, : band[0]], alpha, slab[rows], slab[: band[0]].T)

        parallel_map(add, pairwise(edges))


def solve(lower: Array, b: Array, transposed: bool = False) -> None:
    """b = L^-1 b, or L^-T b."""
    parallel_map(
        lambda some: trsm(lower, b[:, some], transposed), chunks(b.shape[1], len(b) ** 2 / FLOPS / 4)
    )


def factor(a: Array) -> bool:
    """Replace the lower triangle by its Cholesky factor, and tell whether there is one."""
    while len(a) > _LARGEST_UNSPLIT:
        corner, below, a = a[:_CORNER, :_CORNER], a[_CORNER:, :_CORNER], a[_CORNER:, _CORNER:]
        if not potrf(corner):
            return False
        solve(corner, below.T)
        add_products(a, -1, below)
    return potrf(a)
