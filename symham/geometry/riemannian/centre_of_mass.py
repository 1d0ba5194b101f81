"""The Riemannian centre of mass: the point that minimises the sum of squared distances."""

from dataclasses import dataclass, replace

import numpy as np

from symham.errors import NumericalError
from symham.geometry.riemannian.engine import MISS, Engine, norms
from symham.geometry.riemannian.shortest import SHOOTING, connect
from symham.geometry.riemannian.stretching import displaced, stretch

TOLERANCE = 3e-8  # On the mean of the logarithms, relative to their root mean square. One more step follows.
ROUGH_MISS = 1e-4  # That of the logarithms, while the centre is still far.
MOST_ITERATIONS = 60
NOISE = 1e-6  # Below this, a mean that has stopped shrinking is the error of the logarithms.
PILOT_SIZE = 128
OUTER_POINTS, CLOSER = 3, 0.9
MOST_STARTS, MOST_DESCENTS, MOST_FAILURES = 24, 5, 4


@dataclass(frozen=True)
class _Candidate:
    """A point, with the mean logarithm `pull` in the orthonormal frame `frame` of stretched coordinates."""

    point: np.ndarray
    origin: np.ndarray
    frame: np.ndarray
    velocities: np.ndarray
    variance: float
    pull: np.ndarray
    miss: float
    inverse_hessian: np.ndarray | None = None
    has_rivals: bool = False


def centre_of_mass(engine: Engine, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The (m,) centre of (n, m) points whose (n,) weights add up to 1."""
    points, weights = points[weights > 0], weights[weights > 0]
    poles = sorted(engine.poles, key=lambda pole: pole.remoteness(points))
    centres = []
    for pole in (pole for pole in poles if pole.is_among(points)):
        if found := _centre(pole.engine, pole.inward(points), weights):
            centres.append((found.variance, pole.outward(found.point[None])[0]))
            if not found.has_rivals:
                break
    if not centres and (own := _centre(engine, points, weights)):
        return own.point
    if not centres:
        raise NumericalError(
            "The centre of mass did not converge. The points may be too widely spread to have one."
        )
    return min(centres, key=lambda centre: centre[0])[1]


def _centre(engine: Engine, points: np.ndarray, weights: np.ndarray) -> _Candidate | None:
    """The lowest minimum that is found. Many points are first stood in for by a few."""
    is_pilot, random = len(points) > 8 * PILOT_SIZE, np.random.default_rng(0)
    chosen = random.choice(len(points), PILOT_SIZE, p=weights) if is_pilot else slice(None)
    few = _Problem(engine, points[chosen], np.full(PILOT_SIZE, 1 / PILOT_SIZE) if is_pilot else weights)
    first = few.at(_average(engine, few.points, few.weights)) or few.at(few.points[0])
    minima = [few.descend(first)]
    if has_rivals := not minima[0] or few.closes_up(minima[0]):
        # Starts are moved a little, since one on a line of symmetry would never leave it.
        rows = random.permutation(len(few.points))[:MOST_STARTS]
        starts = displaced(engine.axes, few.points[rows], few.jitter(rows, random))
        ranked = sorted(filter(None, map(few.at, starts)), key=lambda start: start.variance)
        minima += map(few.descend, ranked[:MOST_DESCENTS])
    distinct = {float(f"{found.variance:.6e}"): found for found in reversed(minima) if found}
    whole = _Problem(engine, points, weights)
    ends = [whole.descend(whole.at(c.point), c.inverse_hessian) if is_pilot else c for c in distinct.values()]
    best = min(filter(None, ends), key=lambda end: end.variance, default=None)
    return best and replace(best, has_rivals=has_rivals)


class _Problem:
    """The weighted sum of squared distances to some points."""

    def __init__(self, engine: Engine, points: np.ndarray, weights: np.ndarray) -> None:
        self.engine, self.points, self.weights, self.failures = engine, points, weights, 0

    def at(
        self, point: np.ndarray, guesses: np.ndarray | None = None, miss: float = ROUGH_MISS
    ) -> _Candidate | None:
        origin = stretch(self.engine.axes, point[None], point[None])[0]
        metric = self.engine.metric(origin)[0]
        if self.failures >= MOST_FAILURES or not np.isfinite(metric).all():
            return None
        lengths, velocities, _ = connect(
            self.engine, np.tile(point, (len(self.points), 1)), self.points, guesses, miss=miss
        )
        frame, variance = np.linalg.cholesky(metric).T, self.weights @ lengths**2
        self.failures += not np.isfinite(variance)
        pull = frame @ (self.weights @ velocities[:, 0])
        return (
            _Candidate(point, origin, frame, velocities, variance, pull, miss)
            if np.isfinite(variance)
            else None
        )

    def descend(
        self, here: _Candidate | None, inverse_hessian: np.ndarray | None = None
    ) -> _Candidate | None:
        """BFGS in orthonormal frames. Plainly iterating ``exp(mean log)`` diverges for spread points."""
        engine, best = self.engine, None
        inverse_hessian = np.eye(engine.m) if inverse_hessian is None else inverse_hessian
        for _ in range(MOST_ITERATIONS):
            if here and here.miss > MISS and here.pull @ here.pull <= here.miss**2 * here.variance:
                here = self.at(here.point, here.velocities, MISS)  # What is left may be their error.
            if here is None:
                break
            step, size = inverse_hessian @ here.pull, np.linalg.norm(here.pull)
            rounding = 4 * np.abs(here.frame) @ np.spacing(np.abs(here.origin[0]) + engine.is_stretched)
            is_noise = best is not None and np.linalg.norm(best.pull) / 2 < size < NOISE * np.sqrt(
                here.variance
            )
            if is_noise or size <= TOLERANCE * np.sqrt(here.variance) + np.linalg.norm(rounding):
                point = displaced(engine.axes, here.point, np.linalg.solve(here.frame, step))
                return replace(here, point=point, inverse_hessian=inverse_hessian)
            best = here
            there = None
            slack = NOISE * here.variance * (size < 1e3 * NOISE * np.sqrt(here.variance))
            miss = min(max(0.1 * (size**2 / here.variance) ** 2, MISS), ROUGH_MISS)
            for _ in range(20):
                there = self.at(*_moved(engine, here, step), miss)
                bar = (
                    here.variance * (1 + here.miss / 10)
                    - 0.2 * step @ here.pull
                    + rounding @ rounding
                    + slack
                )
                if there and there.variance <= bar:
                    inverse_hessian = _updated(inverse_hessian, step, here.pull - there.pull)
                    break
                step, there = step / 3, None
            here = there
        return None

    def closes_up(self, centre: _Candidate) -> bool:
        """Whether outer points are clearly closer than their logarithms. Other minima need that."""
        logs = centre.velocities[:, 0] @ centre.frame.T
        outer = np.argsort(-np.linalg.norm(logs, axis=1))[:OUTER_POINTS]
        flat = np.linalg.norm(logs[outer, None] - logs, axis=2)
        ends = self.points[outer], self.points[flat.argmax(axis=1)]
        lengths = connect(self.engine, *ends, effort=SHOOTING, miss=ROUGH_MISS)[0]
        is_unknown = self.engine.poles and np.isnan(lengths).any()
        return bool(is_unknown or (lengths < CLOSER * flat.max(axis=1)).any())

    def jitter(self, rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Small steps from some of the points, in stretched coordinates."""
        origins, gaps, _ = stretch(self.engine.axes, self.points[rows], self.points[np.roll(rows, 1)])
        metrics = self.engine.metric(origins)
        sizes = 0.05 * np.minimum(norms(metrics, gaps), 1)[:, None]
        return (
            sizes
            * np.linalg.solve(np.linalg.cholesky(metrics).mT, random.normal(size=(*gaps.shape, 1)))[..., 0]
        )


def _average(engine: Engine, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean in stretched coordinates, with angles measured from their circular mean."""
    base = points[0].copy()
    for i in np.flatnonzero(engine.axes[:, 2]):
        radius = engine.axes[i, 2] / (2 * np.pi)
        base[i] += radius * np.angle(weights @ np.exp(1j * (points[:, i] - base[i]) / radius))
    return displaced(
        engine.axes, base, weights @ stretch(engine.axes, np.tile(base, (len(points), 1)), points)[1]
    )


def _moved(engine: Engine, here: _Candidate, step: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Where a step leads, and guesses at the velocities from there if it is short."""
    velocity = np.linalg.solve(here.frame, step)
    if step @ step > 0.01 * min(here.variance, 1):
        gaps, _, arrived = engine.follow(here.origin, velocity[None], np.ones(1))
        return displaced(engine.axes, here.point, gaps[0, 0] if arrived[0] else np.nan * velocity), None
    guesses = here.velocities.copy()
    guesses[:, 0] -= velocity
    return displaced(engine.axes, here.point, velocity), guesses


def _updated(inverse_hessian: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    if not (curvature := step @ change) > 0:
        return inverse_hessian
    projector = np.eye(len(step)) - np.outer(step, change) / curvature
    return projector @ inverse_hessian @ projector.T + np.outer(step, step) / curvature
