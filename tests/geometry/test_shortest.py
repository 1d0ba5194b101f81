"""Distances and means where the first geodesic, or the first minimum, is not the right one."""

import mpmath
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose

import symham as sh

u, v, w = sp.symbols("u v w", real=True)
# The sphere without its south pole, by the square of the stereographic radius and the longitude.
GLOBE = sh.Manifold(
    sh.Chart([u, v], bounds={u: (0, None)}, periodic={v: 2 * sp.pi}), sp.diag(1 / u, 4 * u) / (1 + u) ** 2
)


def on_the_sphere(points):
    square, angle = np.moveaxis(np.asarray(points), -1, 0)
    parts = 2 * np.sqrt(square) * np.cos(angle), 2 * np.sqrt(square) * np.sin(angle), 1 - square
    return np.stack(parts, axis=-1) / (1 + square[..., None])


@pytest.mark.parametrize("q", [(0.25, np.pi), (1, np.pi), (0.5, np.pi - 1e-9)])
def test_a_geodesic_passes_through_a_pole(q):
    globe, p = sh.geodesics(GLOBE), (0.25, 0)
    a, b = on_the_sphere([p, q])
    assert globe.distance(p, q) == pytest.approx(np.arccos(a @ b), rel=1e-9)
    assert_allclose(on_the_sphere(globe.exp(p, globe.log(p, q))), b, atol=1e-8)
    assert_allclose(on_the_sphere(globe.curve(p, q, [0.5])[0]), (a + b) / np.linalg.norm(a + b), atol=1e-8)


def test_a_mean_may_lie_at_a_pole():
    centre = sh.geodesics(GLOBE).mean([[0.3, angle] for angle in 2 * np.pi * np.arange(3) / 3])
    assert_allclose(on_the_sphere(centre), [0, 0, 1], atol=1e-8)


def test_a_geodesic_over_a_hill_is_not_the_distance():
    """Around a hill of radius 1 in the plane, two tangents and an arc are shorter than the way over it."""
    hill = sh.geodesics(sh.Manifold([u, v], sp.eye(2) * (1 + 9 / (1 + (u**2 + v**2) ** 8)) ** 2))
    distance = hill.distance([-4, 0], [4, 0])
    assert 8 < distance < 1.01 * (2 * np.sqrt(16 - 1.6**2) + 2 * 1.6 * np.arcsin(0.4))
    assert hill.distance([-4, 0], [4, 1e-3]) == pytest.approx(distance, abs=1e-3)


def test_angles_wind_as_often_as_is_shortest():
    g = np.array([[1, 2.9], [2.9, 9]])
    torus = sh.geodesics(sh.Manifold(sh.Chart([u, v], periodic={u: 1, v: 1}), g))
    p, q = np.random.default_rng(0).uniform(size=(2, 100, 2))
    gaps = (q - p)[:, None] + np.mgrid[-9:10, -9:10].reshape(2, -1).T
    assert_allclose(torus.distance(p, q), np.sqrt(np.einsum("nki,ij,nkj->nk", gaps, g, gaps)).min(axis=1))
    assert abs(np.diff(torus.curve(p, q), axis=1)).max() < 0.2

    def variance(centres):
        return (((p[:9, :1] - centres + 0.5) % 1 - 0.5) ** 2).mean(axis=0)

    circle = sh.geodesics(sh.Manifold(sh.Chart([u], periodic={u: 1}), sp.eye(1)))
    assert variance(circle.mean(p[:9, :1])) <= variance(np.linspace(0, 1, 10_001)).min()


@pytest.mark.slow
@pytest.mark.parametrize("q", [(0.5, -0.4, np.pi), (0.9, -0.4, np.pi + 1e-9)])
def test_a_geodesic_passes_through_the_centre_of_spherical_coordinates(q):
    """The Bures metric of a qubit, by the radius, the polar angle's cosine and the longitude."""
    chart = sh.Chart([u, v, w], bounds={u: (0, 1), v: (-1, 1)}, periodic={w: 2 * sp.pi})
    ball = sh.geodesics(sh.Manifold(chart, sp.diag(1 / (1 - u**2), u**2 / (1 - v**2), u**2 * (1 - v**2))))
    p, ahead = (0.9, 0.4, 0), (np.arcsin(0.9) - np.arcsin(q[0])) / 2
    assert ball.distance(p, q) == pytest.approx(np.arcsin(0.9) + np.arcsin(q[0]), rel=1e-9)
    assert ball.distance(ball.exp(p, ball.log(p, q)), q) < 1e-8
    assert ball.mean([p, q])[0] == pytest.approx(np.sin(ahead), abs=1e-8)


def covariances(order, *others, trace_weight=0):
    """Those of one order, times a flat space of the other coordinates."""
    upper = np.triu_indices(order)
    z = sp.symbols(f"s:{len(upper[0])}", real=True)
    place = dict(zip(zip(*upper, strict=True), z, strict=True))
    matrix = sp.Matrix(order, order, lambda i, j: place[min(i, j), max(i, j)])
    steps = [matrix.adjugate() * matrix.diff(symbol) for symbol in z]
    rows = [[((a * b).trace() + trace_weight * a.trace() * b.trace()).expand() for a in steps] for b in steps]
    chart = sh.Chart([*z, *others], domain=[matrix[:k, :k].det() > 0 for k in range(1, order + 1)])
    return sh.geodesics(sh.Manifold(chart, sp.diag(sp.Matrix(rows) / matrix.det() ** 2, *[1] * len(others))))


@pytest.mark.parametrize(("order", "condition", "others"), [(2, 1e3, [u]), (2, 1e8, [u]), (3, 1e8, [])])
def test_nearly_singular_covariances(order, condition, others):
    # The matrices commute, so the geodesic is a straight line in the logarithms of their eigenvalues.
    space, logs = covariances(order, *others), np.linspace(0, 1, order)
    axes, upper = (
        np.linalg.qr(np.random.default_rng(0).normal(size=(order, order)))[0],
        np.triu_indices(order),
    )
    p, q, middle = (
        np.r_[((axes * condition**-x) @ axes.T)[upper], [0] * len(others)] for x in (logs, 1 - logs, 0.5)
    )
    distance = np.log(condition) * np.linalg.norm(1 - 2 * logs)
    assert space.distance(p, q) == pytest.approx(distance, rel=1e-7)
    assert space.distance([space.mean([p, q]), space.curve(p, q, [0.5])[0]], middle).max() < 1e-6
    assert space.norm(p, velocity := space.log(p, q)) == pytest.approx(distance, rel=1e-6)
    assert space.distance(space.exp(p, velocity / 2), middle) < 1e-5
    with pytest.raises(sh.InputError, match="lies outside"):
        space.distance(p, -q)


@pytest.mark.parametrize("condition", [10, 1e10])
def test_covariances_that_are_turned_against_each_other(condition):
    space, random = covariances(3, trace_weight=2), np.random.default_rng(0)
    turns = np.linalg.qr(random.normal(size=(6, 3, 3)))[0]
    matrices = turns * condition ** -np.array([0, 0.3, 1]) @ turns.mT
    points = matrices[:, *np.triu_indices(3)]
    with mpmath.workdps(50):
        first, second = (mpmath.matrix(x.tolist()) for x in matrices[:2])
        logs = np.array([mpmath.log(x.real) for x in mpmath.eig(first**-1 * second)[0]], float)
    assert space.distance(*points[:2]) == pytest.approx(np.sqrt(logs @ logs + 2 * logs.sum() ** 2), rel=1e-6)
    centre = space.mean(points, weights := np.arange(6.0))
    assert space.norm(centre, weights @ space.log(centre, points)) < 1e-4
    exact = space.manifold.g.subs(dict(zip(space.manifold.coordinates, centre, strict=True)))
    assert_allclose(space.metric(centre), np.array(exact, float), rtol=1e-4)
    near = centre * (1 + 2.0**-40)
    assert space.distance(centre, near) == pytest.approx(2.0**-40 * np.sqrt(21), rel=1e-2)


def test_a_curvature_that_is_lost_in_rounding_is_refused_and_bounds_no_distortion():
    space, factors = covariances(2), np.random.default_rng(0).normal(size=(30, 2, 2))
    points = (factors @ factors.mT)[:, *np.triu_indices(2)]
    assert sh.tangent_pca(space.manifold, points).distortion.curvature == pytest.approx(0.5, rel=1e-3)
    with pytest.raises(sh.NumericalError, match="lost in rounding"):
        space.curvature_tensor([1, 1 - 1e-6, 1])
