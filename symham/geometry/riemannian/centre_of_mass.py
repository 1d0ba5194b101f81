"""The Riemannian centre of mass: the point that minimises the sum of squared distances."""

from dataclasses import dataclass

import numpy as np

from symham.errors import NumericalError
from symham.geometry.riemannian.engine import Engine
from symham.geometry.riemannian.relaxation import connect
from symham.geometry.riemannian.stretching import displaced, stretch

TOLERANCE = 1e-9  # On the mean of the logarithms, relative to their root mean square.
MOST_ITERATIONS = 60
PILOT_SIZE = 128


@dataclass(frozen=True)
class _Candidate:
    """A point, with the mean logarithm `pull` in the orthonormal frame `frame` of stretched coordinates."""

    point: np.ndarray
    origin: np.ndarray
    frame: np.ndarray
    velocities: np.ndarray
    variance: float
    pull: np.ndarray


def centre_of_mass(engine: Engine, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The (m,) centre of (n, m) points whose (n,) weights add up to 1."""
    start, inverse_hessian = None, np.eye(engine.m)
    if len(points) > 8 * PILOT_SIZE:
        pilot = np.random.default_rng(0).choice(len(points), PILOT_SIZE, p=weights)
        start, inverse_hessian = _descend(
            engine, points[pilot], np.full(PILOT_SIZE, 1 / PILOT_SIZE), None, inverse_hessian
        )
    return _descend(engine, points, weights, start, inverse_hessian)[0]


def _descend(
    engine: Engine,
    points: np.ndarray,
    weights: np.ndarray,
    start: np.ndarray | None,
    inverse_hessian: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """BFGS in orthonormal frames. The plain iteration ``c = exp(mean log)`` diverges for spread points."""

    def candidate(point: np.ndarray, guesses: np.ndarray | None = None) -> _Candidate | None:
        origin = stretch(engine.axes, point[None], point[None])[0]
        metric = engine.metric(origin)[0]
        if not np.isfinite(metric).all():
            return None
        lengths, velocities, _ = connect(engine, np.tile(point, (len(points), 1)), points, guesses)
        frame, variance = np.linalg.cholesky(metric).T, weights @ lengths**2
        pull = frame @ (weights @ velocities[:, 0])
        return _Candidate(point, origin, frame, velocities, variance, pull) if np.isfinite(variance) else None

    here = candidate(_average(engine, points, weights) if start is None else start) or candidate(points[0])
    for _ in range(MOST_ITERATIONS):
        if here is None:
            break
        step = inverse_hessian @ here.pull
        rounding = 4 * np.abs(here.frame) @ np.spacing(np.abs(here.origin[0]) + engine.is_stretched)
        if np.linalg.norm(here.pull) <= TOLERANCE * np.sqrt(here.variance) + np.linalg.norm(rounding):
            return displaced(engine.axes, here.point, np.linalg.solve(here.frame, step)), inverse_hessian
        there = None
        for _ in range(20):
            point, guesses = _moved(engine, here, step)
            there = candidate(point, guesses)
            if (
                there
                and there.variance
                <= here.variance * (1 + 1e-9) - 0.2 * step @ here.pull + rounding @ rounding
            ):
                inverse_hessian = _updated(inverse_hessian, step, here.pull - there.pull)
                break
            step, there = step / 3, None
        here = there
    raise NumericalError(
        "The centre of mass did not converge. The points may be too widely spread to have one."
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
