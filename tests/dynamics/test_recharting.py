import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.declare.embeddings import coordinates_at

theta, phi, a, b = sp.symbols("theta phi a b", real=True)
DIRECTION = sp.Matrix([sp.sin(theta) * sp.cos(phi), sp.sin(theta) * sp.sin(phi), sp.cos(theta)])
ANGLES = sh.Chart([theta, phi], DIRECTION, periodic={phi: 2 * sp.pi}, bounds={theta: (0, sp.pi)})
PLANE = sh.Chart([a, b], sp.Matrix([2 * a, 2 * b, 1 - a**2 - b**2]) / (1 + a**2 + b**2))
SPHERE = sh.PoissonSystem(ANGLES, {(theta, phi): 1 / sp.sin(theta)})
STATES = np.random.default_rng(0).uniform([0.2, -3], [2.9, 3], (60, 2))
PROJECTION = sp.tan(theta / 2) * sp.Matrix([sp.cos(phi), sp.sin(phi)])


def assert_same_dynamics(old, new):
    project = sp.lambdify([theta, phi], [list(PROJECTION), PROJECTION.jacobian([theta, phi])])
    for state in STATES[:10] + 0.05:
        image, jacobian = project(*state)
        assert new.hamiltonian(image) == pytest.approx(old.hamiltonian(state), rel=1e-9)
        np.testing.assert_allclose(
            new.vector_field(image), jacobian @ old.vector_field(state), rtol=1e-8, atol=1e-10
        )


@pytest.mark.slow
def test_a_model_moves_to_another_chart_of_its_embedding_and_reaches_the_old_pole():
    velocities = np.column_stack(
        [-np.sin(STATES[:, 1]), -np.cos(STATES[:, 1]) / np.tan(STATES[:, 0])]
    )  # h = x
    model = sh.fit(SPHERE, STATES, velocities, sh.kernels.Gaussian(2.0), ridge=1e-8)
    moved = model.in_chart(PLANE)
    assert moved.kernel == model.kernel
    assert_same_dynamics(model, moved)
    np.testing.assert_allclose(moved.vector_field([0, 0]), [0, -0.5], atol=1e-3)


@pytest.mark.slow
def test_features_known_parts_and_forces_move_too():
    x, y, z = DIRECTION
    kernel, force = sh.kernels.Gaussian(1.0).on([x, y * z]), [sp.sin(theta), 0]
    model = sh.fit(SPHERE, STATES, np.cos(STATES), kernel, ridge=1e-4, known=z**2, forces=[force])
    assert_same_dynamics(model, model.in_chart(PLANE))


def test_coordinates_are_recovered_from_features():
    r, (x, y, z) = sp.Symbol("r", positive=True), sp.symbols("x y z", real=True)
    spherical = sh.Chart([r, theta, phi], r * DIRECTION, ANGLES.periodic, ANGLES.bounds)
    radius = sp.sqrt(x**2 + y**2 + z**2)
    assert coordinates_at(spherical, [x, y, z]) == [radius, sp.acos(z / radius), sp.atan2(y, x)]
    assert coordinates_at(PLANE, [x, y, z]) == [x / (z + 1), y / (z + 1)]
    back = SPHERE.in_chart(PLANE, coordinates_at(ANGLES, PLANE.embedding))
    assert back.in_chart(ANGLES, coordinates_at(PLANE, DIRECTION), keep_domain=False) == SPHERE


def test_another_embedding_is_refused():
    dynamics = sh.exact(SPHERE, sp.cos(theta))
    for chart in ([a, b], sh.Chart([a, b], [a, b, a * b])):
        with pytest.raises(sh.DeclarationError, match="same embedding"):
            dynamics.in_chart(chart)
