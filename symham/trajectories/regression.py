"""The linear fit around a path: the readings' innovations, on the kernel's functions and the constants.

The kernel's functions are those of a basis, and go through the filter with the data. So one pass, linear in
the length of the record, fits whole runs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import sympy as sp
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array, eye_array

from symham.declare.kernel import Kernel
from symham.dynamics.field import Field
from symham.learning.estimation import Step
from symham.learning.integrals import Integrals
from symham.runtime.functionals import Array, PairLoops
from symham.runtime.threads import parallel_map, slices, thread_count
from symham.solvers.likelihood import GREATEST_SHIFT, LEAST_SHIFT, descended
from symham.solvers.lowrank import Reduction
from symham.solvers.observations import Gram, RidgeError
from symham.solvers.reduced import Basis, Factorisation, Moments
from symham.solvers.solution import inverse_information, least_objective
from symham.trajectories.grid import Grid
from symham.trajectories.smoothing import Smoothing

_CHUNK_ENTRIES = 2**19
_FLOPS_A_PASS, _RANKS = 8e9, (200, 3000)
_CANDIDATES = 10_000  # Values of the field that may become pivots.
_LEAST_VARIANCE = 1e-2  # One step cannot be trusted to gain more.
_BLOCKS, _BLOCK_ROWS = 24, 20


@dataclass(frozen=True, eq=False)
class Span:
    """A kernel with numbers for its settings, and the functions of it that are used.

    ``further`` gives (n, d, count) more fields at n points.
    """

    kernel: Kernel | None = None
    loops: Sequence[PairLoops] = ()
    basis: Basis = Basis((), ())  # noqa: RUF009  # It is frozen.
    further: Callable[[Array], Array] | None = None
    count: int = 0

    def __len__(self) -> int:
        return len(self.basis) + self.count

    @classmethod
    def along(cls, smoothing: Smoothing, tuned: Field, missed: float, most: float = np.inf) -> "Span":
        """With pivots on the path, until a share of the prior variance is missed or the work is too much."""
        if tuned.kernel is None:
            return cls()
        path = smoothing.shot.path
        elements, _ = smoothing.grid.mesh.stretches(1, _CANDIDATES / path[0, 1:].size)
        elements = np.unique([*elements, *path[:, -1].argmin(axis=0), *path[:, -1].argmax(axis=0)])
        rows = _plain_rows(smoothing.grid.take(elements, np.ones(len(elements), bool)), path[elements])
        factorisation = Factorisation(Gram(rows.observations(tuned), tuned.loops))
        atoms = sum(map(len, factorisation.gram.observations.atoms)) * len(path) / len(elements)
        most = min(most, np.clip(np.sqrt(_FLOPS_A_PASS / atoms), *_RANKS))
        while not factorisation.exhausted and (
            factorisation.rank == 0
            or (factorisation.rank < most and factorisation.remaining > missed * factorisation.trace)
        ):
            factorisation.step()
        return cls(tuned.kernel, tuned.loops, Basis.of(factorisation.parts))

    def weights_of(self, dynamics: Field) -> Array:
        """Those of the nearest combination to a model's kernel part. The kernel must be the same."""
        values = self.basis.values(self.loops, dynamics.expansions)
        return np.concatenate([np.empty(0), *(part.sum(axis=0) for part in values)])


@dataclass(frozen=True, eq=False)
class Regression:
    """Sums over rows whose columns are the basis, the forces, the parameters, the data and the residuals.

    Attributes:
        around: The model that was linearised.
        span: The kernel's functions.
        free: The parameters.
        products: Of the columns.
        scores: Their products with the residuals, in each of a few blocks of time.
        rows: Their number.
    """

    around: Field
    span: Span
    free: tuple[sp.Symbol, ...]
    products: Array
    scores: Array
    rows: int

    @classmethod
    def of(cls, smoothing: Smoothing, span: Span, free: tuple[sp.Symbol, ...]) -> "Regression":
        count, width = smoothing.rows, len(span.basis) + len(smoothing.dynamics.forces) + len(free) + 2
        blocks = int(np.clip(count // _BLOCK_ROWS, 1, _BLOCKS))
        products, scores, done = np.zeros((width, width)), np.zeros((blocks, width)), 0
        for rows in design(smoothing, span, free):
            members = (done + np.arange(len(rows))) * blocks // max(count, 1) == np.arange(blocks)[:, None]
            products += rows.T @ rows
            scores += (members * rows[:, -1]) @ rows
            done += len(rows)
        return cls(smoothing.dynamics, span, free, products, scores, count)

    def step(self, shift: float, share: float = 1.0, extra: Array | float = 0.0) -> tuple[Step, float]:
        """That which takes on a share of the residuals, and its shift, which rounding may force to grow.

        ``extra`` is added to the products of all columns but the residuals.
        """
        rank, to_data = len(self.span.basis), np.eye(len(self.products))[:, :-1]
        to_data[-1, -1] = share - 1
        matrix = to_data.T @ self.products @ to_data + share * extra
        matrix[:rank] = np.tril(matrix[:rank])
        moments = Moments(matrix, rank, max(self.rows, 1), float(matrix.diagonal()[:rank].sum()), 0.0)
        shift = max(shift, 10**LEAST_SHIFT * moments.trace / moments.rows)
        while True:
            try:
                solution = Reduction(self.span.basis, moments).solution(shift)
                return Step(replace(self.around, kernel=self.span.kernel), self.free, solution), shift
            except RidgeError:
                if not 0 < shift < moments.trace:
                    raise
                shift *= 10

    def likeliest(self) -> tuple[float, float, float]:
        """Minus twice the log of the marginal likelihood at the best shift, that shift for unit noise, and
        the degrees of freedom.
        """
        scale = self.products.diagonal()[: len(self.span.basis)].sum() / max(self.rows, 1)

        @cache
        def trial(power: float) -> tuple[float, float]:
            step, shift = self.step(scale * 10**power)
            solution = step.solution
            pivots = solution.factor.moments.regularised(shift).triangle.diagonal()
            variance = least_objective(solution.normal, solution.squares) / self.rows
            score = self.rows * np.log(variance) + np.log(pivots**2 / shift).sum()
            return float(score), shift / max(variance, _LEAST_VARIANCE)

        power = descended(lambda power: trial(power)[0], -4, 2, 0.5, (LEAST_SHIFT, GREATEST_SHIFT))
        return *trial(power), self.freedom(*self.step(scale * 10**power))

    def seen_from(self, dynamics: Field) -> Array:
        """The products without the residuals, for changes of the parameters from their values in a model."""
        to_data = np.eye(len(self.products))[:, :-1]
        changes = [dynamics.parameters[symbol] - self.around.parameters[symbol] for symbol in self.free]
        to_data[len(to_data) - 2 - len(changes) : -2, -1] = np.negative(changes)
        return to_data.T @ self.products @ to_data

    def freedom(self, step: Step, shift: float) -> float:
        """The degrees of freedom that a step takes."""
        triangle = step.solution.factor.moments.regularised(shift).triangle
        inverse = solve_triangular(triangle, np.eye(len(triangle)), lower=True)
        return len(step.solution.normal) - 1 + len(triangle) - shift * float(np.sum(inverse**2))

    def sandwich(self, step: Step, shift: float) -> tuple[Array, float]:
        """From the scatter of the blocks' scores, which allows for correlated residuals.

        Returns the standard errors of the forces and the parameters, and the variance that white residuals
        would need to leave the whole fit as uncertain.
        """
        solution, rank, blocks = step.solution, len(self.span.basis), len(self.scores)
        problem = solution.factor.moments.regularised(shift)
        scores = (self.scores - self.scores.mean(axis=0))[:, :-2].T * np.sqrt(blocks / max(blocks - 1, 1))
        of_kernel = solve_triangular(problem.triangle, scores[:rank], lower=True)
        of_free = scores[rank:] - problem.projections[:, :-1].T @ of_kernel
        influence = inverse_information(solution.normal, solution.squares) @ of_free
        total = np.sum(of_kernel**2) + np.sum(influence * of_free)
        return np.linalg.norm(influence, axis=1), float(total / max(self.freedom(step, shift), 1))


def design(smoothing: Smoothing, span: Span, free: Sequence[sp.Symbol]) -> Iterator[Array]:
    """The whitened rows of a regression, a chunk at a time."""
    grid, shot, m = smoothing.grid, smoothing.shot, smoothing.filter.readings
    width = len(span) + len(smoothing.dynamics.forces) + len(free) + 1
    sites = max([len(part.sites) for part in smoothing.dynamics.layout.parts], default=1)
    per_element = max(shot.field[0].size, sites * shot.field.shape[1]) * max(width, 16)
    pieces, means = (
        slices(len(grid.mesh), _CHUNK_ENTRIES // per_element + 1),
        np.zeros((grid.stride, smoothing.filter.transitions.shape[2], width)),
    )
    for first in range(0, len(pieces), thread_count()):
        wave = pieces[first : first + thread_count()]
        for some, effects in zip(
            wave, parallel_map(partial(_effects, smoothing, span, free), wave), strict=True
        ):
            blocks = slice(some.start * grid.stride, some.stop * grid.stride)
            telling = smoothing.telling[blocks]
            rows = smoothing.filter.whitened(effects, blocks.start, means)[:, :m][telling]
            residuals = smoothing.residuals[blocks][telling]
            rows[:, -1] += residuals
            yield np.column_stack([rows, residuals])


def _effects(smoothing: Smoothing, span: Span, free: Sequence[sp.Symbol], some: slice) -> Array:
    """(N, r, k): those of the basis, the forces, the parameters and the fitted field on some rows."""
    shot, dynamics, stride = smoothing.shot, smoothing.dynamics, smoothing.grid.stride
    grid, path = shot.grid.take(some, shot.grid.mesh.opens[some]), shot.path[some]
    rows = _plain_rows(grid, path)
    observations = rows.observations(dynamics, free)
    if span.kernel not in (None, dynamics.kernel):  # A new kernel may see other features.
        other = rows.observations(replace(dynamics, kernel=span.kernel))
        observations = replace(other, targets=observations.targets)
    values = (
        observations.mixed(span.basis.values(span.loops, observations.atoms))
        if span.loops
        else observations.targets[:, :0]
    )
    further = [rows.weights @ span.further(rows.states).reshape(-1, span.count)] if span.further else []
    columns = np.hstack([values, *further, observations.targets]).reshape(*shot.field[some].shape, -1)
    columns[..., -1] += shot.field[some]
    effects = shot.weights[some.start * stride : some.stop * stride] @ shot.by_block(columns)
    if any(quantity.has(*free) for quantity in grid.sensors.measured):
        effects[:, : -grid.block, -1 - len(free) : -1] += grid.sensitivities(dynamics, path, free)
    return effects


def _plain_rows(grid: Grid, path: Array) -> Integrals:
    """One for each component of the scaled field at each node."""
    size = path[:, 1:].size
    return grid.integrals(path[:, 1:], eye_array(size, format="csr"), np.zeros(size), np.array([0, size]))


def as_integrals(smoothing: Smoothing) -> Integrals:
    """The rows as sums over the field at the nodes, in a group for each piece. Pieces must be short."""
    shot, grid, m = smoothing.shot, smoothing.grid, smoothing.filter.readings
    (count, stages, d), opens, width = shot.field.shape, grid.mesh.opens, shot.weights.shape[2]
    firsts = np.maximum.accumulate(np.where(opens, np.arange(count), 0))
    places, firsts = (np.repeat(a, grid.stride) for a in (np.arange(count) - firsts, firsts))
    effects = np.zeros((*shot.weights.shape[:2], places.max() + 1, width))
    effects[np.arange(len(places)), :, places] = shot.weights
    rows = smoothing.filter.whitened(effects.reshape(*effects.shape[:2], -1))[:, :m][smoothing.telling]
    blocks = np.nonzero(smoothing.telling)[0]
    row, column = np.nonzero(rows)
    place, coordinate, node = np.unravel_index(column, (places.max() + 1, grid.block, stages))
    columns = ((firsts[blocks[row]] + place) * stages + node) * d + coordinate + blocks[row] % grid.stride
    weights = csr_array((rows[row, column], (row, columns)), (len(rows), shot.field.size))
    values = smoothing.residuals[smoothing.telling] + weights @ shot.field.ravel()
    boundaries = np.append(np.flatnonzero(np.diff(firsts[blocks], prepend=-1)), len(rows))
    return grid.integrals(shot.path[:, 1:], weights, values, boundaries)
