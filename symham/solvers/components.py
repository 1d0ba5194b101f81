"""The leading eigenvectors of a centred kernel matrix.

Randomly pivoted Cholesky alone gives them for a smooth kernel. Where the rank is high, it gives a start and a
preconditioner, and Davidson's method finishes with a few exact products.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, solve_triangular

from symham.errors import LimitError
from symham.runtime.functionals import Array, Functionals, PairLoops
from symham.runtime.progress import progress
from symham.runtime.threads import chunks, parallel_map, serial_blas
from symham.solvers.blas import FLOPS
from symham.solvers.davidson import NULL, SPARE_VECTORS, Davidson
from symham.solvers.expansions import Expansion, KernelMatrix, summed_over_sites
from symham.solvers.pivoting import Pivoting

LONGEST_PRODUCT = 3e11  # In nanoseconds.
KEPT_BYTES = 2e8  # Of a kernel matrix that is kept between products.
KEPT_COST = 0.15  # In nanoseconds an entry: what a larger factor can save then.
SINGLE_ROUNDING = 2e-7
FACTOR_ENTRIES = 1.2e8  # Past this size a factor stops growing, if products can finish the work.


@dataclass(frozen=True)
class Components:
    """Principal components of n points.

    Attributes:
        scores: (n, k).
        expansions: For each part, what gives the scores before `offset` is taken off, summed over the sites.
        total_variance: That of all the components together.
    """

    scores: Array
    expansions: tuple[Expansion, ...]
    offset: Array
    total_variance: float


@serial_blas()
def principal_components(
    loops: Sequence[PairLoops], atoms: Sequence[Functionals], n: int, k: int, tolerance: float
) -> Components:
    """The k leading components. Each part's atoms are the values at its sites, point by point."""
    may_keep = tolerance >= SINGLE_ROUNDING and 2 * sum(len(sites) ** 2 for sites in atoms) <= KEPT_BYTES
    factorisation = _Factorisation([Pivoting(*pair) for pair in zip(loops, atoms, strict=True)], n, may_keep)
    wanted = tolerance * factorisation.trace
    while True:
        reached = factorisation.extend(wanted, k + SPARE_VECTORS)
        factor, means = factorisation.factor()
        values, vectors = _spectrum(factor, means, k if reached else len(factor))
        wanted = tolerance * max(values[k - 1], NULL * factorisation.trace)
        if not reached or factorisation.has_reached(wanted):
            break
    total = (np.einsum("ij,ij->", factor, factor) + factorisation.remaining) / n - means @ means
    if reached:
        directions = vectors[:, :k] * (values[:k] > NULL * factorisation.trace)
        offset = means @ directions
        return Components(factor.T @ directions - offset, factorisation.expansions(directions), offset, total)

    def expansions(weights: Array) -> tuple[Expansion, ...]:
        pairs = zip(loops, atoms, strict=True)
        return tuple(
            Expansion(part, sites, np.repeat(weights, len(sites) // n, axis=0)) for part, sites in pairs
        )

    # Rounding errors of the entries are independent, so their effect grows only as the root of n.
    is_safe = (
        SINGLE_ROUNDING * factorisation.trace < tolerance * values[k - 1] * n**0.5 and 1e-20 < total < 1e20
    )
    matrices = [KernelMatrix(*pair, keep=may_keep and is_safe) for pair in zip(loops, atoms, strict=True)]

    def product(block: Array) -> Array:
        pairs = zip(matrices, expansions(block), strict=True)
        return np.sum([summed_over_sites(matrix @ part.weights, n) for matrix, part in pairs], axis=0)

    weights, images = Davidson(factor, means, values, vectors, k).solve(product, tolerance)
    return Components(images - images.mean(axis=0), expansions(weights), images.mean(axis=0), total)


class _Factorisation:
    """The parts' Cholesky factors, grown together."""

    def __init__(self, parts: list[Pivoting], n: int, may_keep: bool) -> None:
        self.parts, self.n, self.may_keep = parts, n, may_keep
        self.sites = [len(part.atoms) // n for part in parts]
        self.trace = sum(sites * part.diagonal.sum() for sites, part in zip(self.sites, parts, strict=True))

    @property
    def remaining(self) -> float:
        return sum(sites * part.remaining for sites, part in zip(self.sites, self.parts, strict=True))

    def has_reached(self, wanted: float) -> bool:
        return self.remaining <= wanted or all(part.exhausted for part in self.parts)

    def extend(self, wanted: float, least_rank: int) -> bool:
        """Pivot until the remaining trace is this small, and say so, or until products become cheaper."""
        with progress("Factoring the kernel") as bar:
            while not self.has_reached(wanted):
                part = max(
                    (part for part in self.parts if not part.exhausted), key=lambda part: part.remaining
                )
                if part.rank >= 4 * least_rank and self._products_are_cheaper(part):
                    return False
                rank = part.rank
                part.step()
                bar.update(part.rank - rank)
        return True

    def _products_are_cheaper(self, part: Pivoting) -> bool:
        size, pair_cost = len(part.atoms), part.loops.cost
        product_cost = size**2 * pair_cost
        too_large = part.rank * size > FACTOR_ENTRIES
        if product_cost > LONGEST_PRODUCT:
            if part.rank * size > 8 * FACTOR_ENTRIES:
                raise LimitError(
                    f"The kernel's rank on {self.n:,} points is above {part.rank}, and they are too many "
                    "to iterate on. Raise `tolerance`, use a smoother kernel, or fit a subsample and "
                    "`transform` the rest."
                )
            return False
        return too_large or 3 * size * part.rank**2 / FLOPS > (
            size**2 * KEPT_COST if self.may_keep else product_cost / 2
        )

    def factor(self) -> tuple[Array, Array]:
        """F with K close to F^T F, of shape (rank, n), and the means of its rows."""
        factors = [
            part.factor if sites == 1 else part.factor.reshape(part.rank, self.n, sites).sum(axis=2)
            for sites, part in zip(self.sites, self.parts, strict=True)
        ]
        factor = factors[0] if len(factors) == 1 else np.concatenate(factors)
        return factor, factor.mean(axis=1)

    def expansions(self, directions: Array) -> tuple[Expansion, ...]:
        """The functions ``directions^T F``, as sums over the pivots."""
        blocks = np.split(directions, np.cumsum([part.rank for part in self.parts])[:-1])
        return tuple(
            Expansion(
                part.loops,
                part.atoms.take(part.pivots),
                solve_triangular(part.triangle, block, lower=True, trans="T"),
            )
            for part, block in zip(self.parts, blocks, strict=True)
        )


def _spectrum(factor: Array, means: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues of the centred factor's scatter matrix, falling, with their vectors."""
    rank, n = factor.shape
    scatter = np.zeros((max(rank, count),) * 2)

    def scattered(columns: slice) -> Array:
        centred = factor[:, columns] - means[:, None]
        return centred @ centred.T

    pieces = chunks(n, rank**2 / FLOPS)
    for first in range(0, len(pieces), 8):
        scatter[:rank, :rank] += sum(parallel_map(scattered, pieces[first : first + 8]))
    wanted = None if count >= len(scatter) else (len(scatter) - count, len(scatter) - 1)
    values, vectors = eigh(scatter, subset_by_index=wanted, driver="evr" if wanted else "evd")
    return values[::-1], vectors[:rank, ::-1]
