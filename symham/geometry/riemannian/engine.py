"""A manifold's compiled functions, applied to arrays on all cores. All is in stretched coordinates."""

from typing import Any, Protocol

import numpy as np

from symham.geometry.riemannian.detours import detour_rows
from symham.geometry.riemannian.following import follow_rows
from symham.geometry.riemannian.shooting import connect_rows
from symham.geometry.riemannian.space import Space, metric_rows
from symham.integrators.trajectory import advance_address, workspace
from symham.runtime.addresses import address
from symham.runtime.threads import chunks, parallel_map

MISS = 1e-8
SPEED_DRIFT = 1e-6
STEPS_PER_PAIR = 12_000
LONGEST_PAIR = 2e9  # In nanoseconds, by a generous estimate. Ctrl-C waits for a pair.
STAGES = 12
FIELD_CALLS_PER_PAIR = 1000


class Pole(Protocol):
    """A second chart, around a point at which the first is singular. Points are (n, m)."""

    @property
    def engine(self) -> "Engine": ...
    def is_among(self, points: np.ndarray) -> bool: ...
    def remoteness(self, points: np.ndarray) -> float: ...
    def inward(self, points: np.ndarray) -> np.ndarray: ...
    def outward(self, inner: np.ndarray) -> np.ndarray: ...
    def jacobian(self, inner: np.ndarray) -> np.ndarray: ...


class Engine:
    """The bridge from a generated geodesic module to the loops that serve all manifolds.

    Args:
        module: Has `metric`, `field`, and the `WIDTH` of the field's state.
        axes: The (m, 3) lower bounds, upper bounds and periods.
        cost: About how many nanoseconds the field takes.
    """

    def __init__(self, module: Any, axes: np.ndarray, cost: float) -> None:
        self.module, self.axes, self.cost, self.m = module, axes, cost, len(axes)
        self.space = Space(
            self.m, module.WIDTH, address(module.metric, 2), address(module.field, 3), advance_address()
        )
        self.poles: tuple[Pole, ...] = ()
        self.periods = np.diag(axes[:, 2])[axes[:, 2] > 0]
        self.is_stretched = np.isfinite(axes[:, :2]).any(axis=1) & (axes[:, 2] == 0)
        self._work = workspace(self.space.field, module.WIDTH)

    def metric(self, points: np.ndarray, stretched: bool = True) -> np.ndarray:
        """The (n, m, m) metrics at (n, m) points, beginning with NaN where there is none."""
        out = np.zeros((len(points), self.m, self.m))
        parallel_map(
            lambda rows: metric_rows(self.space, self.axes, points[rows], stretched, out[rows]),
            chunks(len(points), self.cost),
        )
        return out

    def shoot(
        self,
        origins: np.ndarray,
        gaps: np.ndarray,
        guesses: np.ndarray | None = None,
        miss: float = MISS,
        budget: int = STEPS_PER_PAIR,
        spent: np.ndarray | None = None,
        detours: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The (n,) lengths, NaN on failure, and the (n, 2, m) velocities of the ends towards each other.

        The (n,) array `spent` receives the number of steps that each pair took. The (n, m + 1) array
        `detours` receives the bulge and the length of any arc that is shorter than the geodesic.
        """
        steps = np.empty(len(gaps)) if spent is None else spent
        lengths, budget = np.empty(len(gaps)), min(budget, int(LONGEST_PAIR / (STAGES * self.cost)))
        velocities = np.zeros((len(gaps), 2, self.m)) if guesses is None else guesses.copy()

        def task(rows: slice) -> None:
            work = self._work.copy()
            pairs, results = (origins[rows], gaps[rows]), (velocities[rows], lengths[rows], steps[rows])
            connect_rows(self.space, self.axes, *pairs, miss, budget, *results, work)
            if detours is not None:
                detour_rows(self.space, self.axes, *pairs, lengths[rows], detours[rows])

        parallel_map(task, chunks(len(gaps), 4 * FIELD_CALLS_PER_PAIR * self.cost))
        return lengths, velocities

    def follow(
        self, origins: np.ndarray, velocities: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Geodesics from (n, m) origins, at k rising times after 0.

        Returns:
            The (n, k, m) displacements; the (n,) times that were reached, at which the last displacement is;
            and (n,) whether each got to the end with its speed kept.
        """
        m, clock, speeds = self.m, np.append(0.0, times), norms(self.metric(origins), velocities)
        states, reached = np.zeros((len(origins), len(clock), self.space.width)), np.empty(len(origins))
        states[:, 0, m : 2 * m] = velocities

        def task(rows: slice) -> None:
            work = self._work.copy()
            follow_rows(self.space, origins[rows], speeds[rows], clock, states[rows], reached[rows], work)

        parallel_map(task, chunks(len(origins), FIELD_CALLS_PER_PAIR * self.cost + 100 * len(clock)))
        final = norms(self.metric(origins + states[:, -1, :m]), states[:, -1, m : 2 * m])
        return (
            states[:, 1:, :m],
            reached,
            (reached == times[-1]) & (abs(final - speeds) <= SPEED_DRIFT * speeds),
        )


def norms(metrics: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The (n,) lengths of (n, m) vectors in (n, m, m) metrics."""
    with np.errstate(all="ignore"):
        return np.sqrt(np.einsum("nij,ni,nj->n", metrics, vectors, vectors))
