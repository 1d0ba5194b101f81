"""What is refused, and where runs are parted."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import symham as sh
from symham.trajectories.recording import Recording

q, p = sp.symbols("q p")
PLANE = sh.PoissonSystem([q, p], {(q, p): 1})
PARTICLE = sh.lagrangian_system([q], [p], p**2 / 2)
T, Z = np.arange(3.0), np.ones((3, 2))


@pytest.mark.parametrize(
    ("trajectories", "message"),
    [
        ("runs.csv", "Expected a list of pairs"),
        ([], "no trajectory has two samples"),
        ([([0], [[1, 2]])], "no trajectory has two samples"),
        ([Z, Z, Z], "Trajectory 0 must be a pair"),
        ([(T, Z), (T[:2], Z)], r"Trajectory 1 needs one time .* \(2,\) and z has 3 rows"),
        ([(T, np.ones((3, 3)))], r"z of trajectory 0 must have shape \(n, 2\)"),
        ([(T, Z[:, :1])], r"z of trajectory 0 must have shape \(n, 2\)"),
        (
            [(T, Z), (T, [[1, 1], [1, np.inf], [1, 1]])],
            "trajectory 1 must be finite, but row 1 has inf for p",
        ),
        ([([0, np.inf, 2], Z)], "t of trajectory 0 must be finite, but row 1"),
        ([([0, 1, 1], Z)], "must rise, but row 2 has 1.0 after 1.0"),
        ([(T, pd.DataFrame({"q": T}))], "no column p"),
    ],
)
def test_bad_trajectories_are_refused(trajectories, message):
    with pytest.raises(sh.InputError, match=message):
        sh.fit_trajectories(PLANE, trajectories)


def test_velocities_are_given_for_all_runs_or_none():
    with pytest.raises(sh.InputError, match="for all or none"):
        sh.fit_trajectories(PARTICLE, [(T, Z), (T, Z[:, :1])])


def test_two_positions_show_no_force():
    with pytest.raises(sh.InputError, match="three or more samples"):
        sh.fit_trajectories(PARTICLE, [([0, 1], [0, 1])] * 3)


def test_a_state_outside_the_chart_is_named():
    with pytest.raises(sh.InputError, match=r"trajectory 1: .*-1.0.* row 2 is outside the chart"):
        sh.fit_trajectories(sh.catalog.lotka_volterra().system, [(T, Z), (T, [[1, 1], [1, 1], [1, -1]])])


def test_a_frame_of_positions_is_matched_by_name():
    recording = Recording.checked([(T, pd.DataFrame({"t": T, "q": T**2}))], PARTICLE)
    assert recording.values.tolist() == [[0], [1], [4]]


@pytest.mark.parametrize(
    ("times", "pieces"),
    [
        ([0, 1, 3], [(0, 2)]),
        ([0, 1, 2, 9, 10, 11], [(0, 2), (3, 5)]),
        ([0, 0.1, 50, 50.1, 100, 100.1], [(0, 1), (2, 3), (4, 5)]),
        (np.geomspace(1e-3, 1e3, 60), [(0, 59)]),
        ([*np.arange(0, 1, 0.01), *range(1, 21)], [(0, 100), (101, 119)]),
    ],
    ids=["uneven", "a gap", "bursts", "growing steps", "a slower rate costs one step"],
)
def test_pieces(times, pieces):
    recording = Recording.checked((times, np.zeros((len(times), 2))), PLANE)
    assert list(zip(*recording.pieces, strict=True)) == pieces
