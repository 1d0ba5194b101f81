"""The shortest of the geodesics between two points."""

from itertools import combinations, permutations, product

import numpy as np

from symham.geometry.riemannian.aiming import NODES, WEIGHTS
from symham.geometry.riemannian.engine import MISS, Engine, Pole, norms
from symham.geometry.riemannian.relaxation import relaxed
from symham.geometry.riemannian.stretching import stretch

Found = tuple[float, np.ndarray]
"""A geodesic's length, and the (2, m) stretched velocities of its ends towards each other."""

CLEARLY_SHORTER = 0.98  # The length of an arc is no more accurate where the metric blows up at an end.
WORTH_A_SHOT = 1.5  # The length of a straight line the other way round, over that of the best geodesic.
STEPS_THE_OTHER_WAY = 2000
MOST_TURNS = 16
SHOOTING, RELAXING, BY_POLES = range(3)  # How far a search may go.


def connect(
    engine: Engine,
    p: np.ndarray,
    q: np.ndarray,
    guesses: np.ndarray | None = None,
    effort: int = BY_POLES,
    miss: float = MISS,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Join (n, m) points, given in the chart's own coordinates.

    Returns:
        The (n,) lengths, NaN from the first failure on; the (n, 2, m) stretched velocities of the ends
        towards each other; and the (n, m) slopes that turn such a velocity at p into the chart's components.
    """
    origins, gaps, slopes = stretch(engine.axes, p, q)
    turns = _turns(engine, origins) if len(engine.periods) else []
    gaps = _straightest(engine, origins, gaps, turns) if turns else gaps
    detours = np.zeros((len(p), engine.m + 1))
    lengths, velocities = engine.shoot(
        origins, gaps, guesses, miss, detours=detours if guesses is None else None
    )
    for row in (lengths * detours[:, -1]).nonzero()[0]:  # Failures are NaN.
        with np.errstate(all="ignore"):
            found = _with_effort(engine, p[row], q[row], gaps[row], detours[row], effort)
        if found and not found[0] >= lengths[row]:
            lengths[row], velocities[row] = found
        longest = detours[row, -1] / (CLEARLY_SHORTER if effort > SHOOTING else 1) or np.inf
        if not lengths[row] <= longest:
            lengths[row] = np.nan
            if effort > SHOOTING:
                return lengths, velocities, slopes
    for turn in turns:
        rows = (_line_lengths(engine, origins, gaps + turn) < WORTH_A_SHOT * lengths).nonzero()[0]
        others, ways = engine.shoot(origins[rows], gaps[rows] + turn, budget=STEPS_THE_OTHER_WAY)
        better = others < lengths[rows] * (1 - 1e-9)
        lengths[rows[better]], velocities[rows[better]] = others[better], ways[better]
    return lengths, velocities, slopes


def _with_effort(
    engine: Engine, p: np.ndarray, q: np.ndarray, gap: np.ndarray, detour: np.ndarray, effort: int
) -> Found | None:
    """In the chart of a pole if that gives a path that is short enough, or else by relaxing a whole path."""
    ends, bound = np.array([p, q]), detour[-1] or np.inf
    poles = sorted(engine.poles, key=lambda pole: pole.remoteness(ends)) if effort == BY_POLES else []
    for inner_effort, pole in product((SHOOTING, RELAXING), poles):
        if (found := _past(pole, engine, ends, inner_effort)) and found[0] <= bound:
            return found
    return relaxed(engine, p, q, gap, detour[:-1] if detour[-1] else None) if effort >= RELAXING else None


def _past(pole: Pole, engine: Engine, ends: np.ndarray, effort: int) -> Found | None:
    inner = pole.inward(ends)
    lengths, velocities, _ = connect(pole.engine, inner[:1], inner[1:], effort=effort)
    if np.isnan(lengths[0]):
        return None
    vectors = np.einsum(
        "nij,nj->ni", pole.jacobian(inner), velocities[0] * stretch(pole.engine.axes, inner, inner)[2]
    )
    vectors /= stretch(engine.axes, ends, ends)[2]
    return (lengths[0], vectors) if np.isfinite(vectors).all() else None


def _turns(engine: Engine, origins: np.ndarray) -> list[np.ndarray]:
    """The ways to go once more round one or two of the shortest cycles that the angles make."""
    periods = engine.periods.copy()
    for metric in np.nan_to_num(engine.metric(origins[:1])) if len(periods) > 1 else ():
        for i, j in list(permutations(range(len(periods)), 2)) * MOST_TURNS:
            overlap, square = periods[[i, j]] @ metric @ periods[j]
            periods[i] -= np.rint(overlap / square) * periods[j] if square > 0 else 0
    ways = [*periods, *(a + sign * b for a, b in combinations(periods, 2) for sign in (1, -1))]
    return [sign * way for way in ways for sign in (1, -1)]


def _straightest(
    engine: Engine, origins: np.ndarray, gaps: np.ndarray, turns: list[np.ndarray]
) -> np.ndarray:
    """The gaps, with whole turns added for as long as they shorten the straight line."""
    lengths = np.nan_to_num(_line_lengths(engine, origins, gaps), nan=np.inf)
    for _ in range(MOST_TURNS):
        before = lengths
        for turn in turns:
            better = (others := _line_lengths(engine, origins, gaps + turn)) < lengths * (1 - 1e-9)
            gaps, lengths = gaps + better[:, None] * turn, np.where(better, others, lengths)
        if (lengths == before).all():
            break
    return gaps


def _line_lengths(engine: Engine, origins: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    points = (origins + NODES[:, None, None] * gaps).reshape(-1, engine.m)
    return WEIGHTS @ norms(engine.metric(points), np.tile(gaps, (len(NODES), 1))).reshape(len(NODES), -1)
