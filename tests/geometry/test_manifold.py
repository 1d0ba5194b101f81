import pickle

import pytest
import sympy as sp

import symham as sh

theta, phi, r = sp.symbols("theta phi r")
SPHERE = sh.Manifold(
    sh.Chart([theta, phi], bounds={theta: (0, sp.pi)}, periodic={phi: 2 * sp.pi}),
    4 * sp.diag(1, sp.sin(theta) ** 2),
)


def test_the_sphere():
    assert SPHERE.sectional_curvature() == SPHERE.sectional_curvature(phi, theta) == sp.Rational(1, 4)
    assert SPHERE.christoffel[0, 1, 1] == -sp.sin(theta) * sp.cos(theta)
    assert SPHERE.christoffel[1, 0, 1] == SPHERE.christoffel[1, 1, 0] == sp.cos(theta) / sp.sin(theta)
    assert SPHERE.gradient(sp.cos(theta)) == sp.Matrix([-sp.sin(theta) / 4, 0])
    assert SPHERE.laplacian(sp.cos(theta)) == -sp.cos(theta) / 2


def test_flat_space_in_skew_coordinates_has_no_curvature():
    jacobian = sp.Matrix([theta + phi**2, phi + r * theta, r]).jacobian([theta, phi, r])
    flat = sh.Manifold([theta, phi, r], jacobian.T * jacobian)
    assert [flat.sectional_curvature(i, j) for i, j in ((0, 1), (0, 2), (1, 2))] == [0, 0, 0]


def test_a_manifold_is_a_value():
    assert pickle.loads(pickle.dumps(SPHERE)) == SPHERE
    assert "sin(theta)" in repr(SPHERE)
    with pytest.raises(AttributeError):
        SPHERE.g = sp.eye(2)


@pytest.mark.parametrize("metric", [[[1, 2], [0, 1]], [[1, 0], [0, -1]], [[1]], [[r, 0], [0, 1]]])
def test_what_is_not_a_metric_is_refused(metric):
    with pytest.raises(sh.DeclarationError):
        sh.Manifold([theta, phi], metric)


@pytest.mark.parametrize("plane", [(0, 0), (0, 2), (0, r)])
def test_a_plane_needs_two_coordinates(plane):
    with pytest.raises(sh.InputError):
        SPHERE.sectional_curvature(*plane)
