import numpy as np
import pytest
from numba import njit

from symham.runtime.pointers import at
from symham.runtime.support import support_table, supports


@njit
def _each(table, points):
    return [supports(at(table, 0), at(point, 0), len(point), 1) for point in points]


def supported(samples, points):
    return np.array(_each(support_table(samples), np.array(points, float)))


@pytest.mark.parametrize(
    ("count", "width"), [(1000, 1), (30, 2), (500, 3), (400, 9), (300, 100), (200_000, 4)]
)
def test_fresh_points_like_the_samples_are_supported(count, width):
    rng = np.random.default_rng(0)
    units, origins = 10.0 ** rng.uniform(-6, 6, width), rng.uniform(-1e3, 1e3, width)
    samples, fresh = ((rng.uniform(-1, 1, (n, width)) + origins) * units for n in (count, 5000))
    assert supported(samples, fresh).all()
    fresh[:, 0] = (origins[0] + 1.5) * units[0]
    assert not supported(samples, fresh).any()


def test_the_hole_of_a_ring_is_not_supported():
    angles = np.linspace(0, 2 * np.pi, 1000)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    assert supported(ring, [*(0.7 * ring), *(1.2 * ring)]).all()
    assert not supported(ring, 0.2 * ring).any()


def test_the_far_side_of_a_diagonal_is_not_supported():
    line = np.linspace([-1, -1], [1, 1], 100)
    assert list(supported(line, [[0.5, 0.4], [0.8, -0.8]])) == [True, False]


@pytest.mark.parametrize("count", [1, 50])
def test_a_constant_feature_supports_only_its_value(count):
    samples = np.column_stack([np.linspace(0, 1, count), np.full(count, 3.0), np.zeros(count)])
    points = [[0, 3 + 1e-15, 0], [0, 3.1, 0], [0, 3, 0.1], [np.nan, 3, 0]]
    assert list(supported(samples, points)) == [True, False, False, False]
