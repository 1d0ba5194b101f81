import pickle

import numpy as np
import pytest
import sympy as sp

import symham as sh

q1, q2, v1, v2, b = sp.symbols("q1 q2 v1 v2 b", real=True)
Q, V = sp.Matrix([q1, q2]), sp.Matrix([v1, v2])


@pytest.mark.parametrize(
    "kinetic",
    [
        v1**2 + v2**2 / 2 + b * v1 * v2 * sp.cos(q1 - q2),
        (v1**2 + sp.sin(q1) ** 2 * v2**2) / 2 + b * sp.cos(q1) * v2,
        -sp.sqrt(1 - v1**2 - (1 + q1**2) * v2**2),
    ],
    ids=["double pendulum", "magnetic sphere", "relativistic"],
)
def test_the_flow_solves_the_euler_lagrange_equations_with_forces(kinetic):
    system = sh.lagrangian_system([q1, q2], [v1, v2], kinetic, {b: 0.8})
    potential, force = q1**2 * sp.sin(q2), sp.Matrix([-v1, q1 * v2])
    field = system.hamiltonian_vector_field(system.energy + potential) + system.force(force)
    lagrangian = sp.Matrix([kinetic - potential])
    momenta = lagrangian.jacobian(V).T
    rate = momenta.jacobian(Q) * V + momenta.jacobian(V) * field[2:, :]
    residual = sp.Matrix([field[:2, :] - V, rate - lagrangian.jacobian(Q).T - force])
    np.testing.assert_allclose(sp.lambdify(system.symbols, residual)(0.7, -0.4, 0.3, 0.2, 0.8), 0, atol=1e-13)
    assert sh.PoissonSystem(system.chart, system.bracket, parameters=[b]).rank == 4


def test_it_knows_its_positions_and_velocities():
    kinetic = b * v1**2 / 2
    system = sh.lagrangian_system(sh.Chart([q1], periodic={q1: 2 * sp.pi}), [v1], kinetic, {b: 2})
    assert (system.positions, system.velocities, system.energy) == ((q1,), (v1,), kinetic)
    assert system.chart.embedding == (sp.cos(q1), sp.sin(q1), v1)
    assert system.mass_matrix == sp.Matrix([b])
    assert system.with_parameters({b: 3}).force([-v1]) == sp.Matrix([0, -v1 / b])
    assert pickle.loads(pickle.dumps(system)) == sh.lagrangian_system(system.chart, [v1], kinetic, {b: 2})


def test_refusals():
    with pytest.raises(sh.DeclarationError, match="mass matrix"):
        sh.lagrangian_system([q1, q2], [v1, v2], (v1 + v2) ** 2)
    with pytest.raises(sh.DeclarationError, match="one velocity"):
        sh.lagrangian_system([q1, q2], [v1], v1**2)
    with pytest.raises(sh.DeclarationError, match="one component"):
        sh.lagrangian_system([q1], [v1], v1**2).force([0, v1])


def test_a_force_may_hold_constants_for_a_fit_to_estimate():
    system, sharpness = sh.lagrangian_system([q1], [v1], b * v1**2 / 2, {b: 2}), sp.Symbol("s")
    friction = -sp.tanh(sharpness * sp.Symbol("v1"))
    assert system.force(friction) == system.force([friction]) == sp.Matrix([0, -sp.tanh(sharpness * v1) / b])
