import pickle

import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham import catalog


def field_of(example):
    return example.system.hamiltonian_vector_field(example.hamiltonian)


@pytest.mark.parametrize("name", catalog.names())
def test_every_entry_has_finite_flows_on_its_samples_and_all_its_casimirs(name):
    example = catalog.get(name)
    system, states = example.system, example.sample(5)
    assert example.name == name and pickle.loads(pickle.dumps(example)) == example
    assert states.shape == (5, system.dimension)
    np.testing.assert_array_equal(states, example.sample(5))
    assert not np.array_equal(states, example.sample(5, seed=1))
    field = sp.lambdify(system.coordinates, field_of(example).subs(system.parameters))
    assert all(np.isfinite(field(*state)).all() for state in states)
    assert system.casimirs().complete


def test_the_vehicle_has_three_casimirs_and_not_the_six_of_the_paper():
    system = catalog.underwater_vehicle().system
    spin, impulse, vertical = (sp.Matrix(system.coordinates[k : k + 3]) for k in (0, 3, 6))
    assert set(system.casimirs()) == {impulse.dot(impulse), impulse.dot(vertical), vertical.dot(vertical)}
    assert all(system.check_casimir(spin.dot(other)).refuted for other in (spin, impulse, vertical))


def test_the_classical_equations():
    x, y, z = catalog.maxwell_bloch().system.coordinates
    assert list(field_of(catalog.maxwell_bloch())) == [y, x * z, -x * y]
    x, y = catalog.lotka_volterra().system.coordinates
    assert list(field_of(catalog.lotka_volterra()).expand()) == [x - x * y, x * y - y]
    q = catalog.toda_chain(3).system.coordinates
    assert field_of(catalog.toda_chain(3))[4] == sp.exp(q[0] - q[1]) - sp.exp(q[1] - q[2])


def test_the_charged_particle_feels_the_lorentz_force():
    system = catalog.charged_particle().system
    position, velocity = sp.Matrix(system.coordinates[:3]), sp.Matrix(system.coordinates[3:])
    field = system.hamiltonian_vector_field(velocity.dot(velocity) / 2).subs(system.parameters)
    assert field.subs(dict.fromkeys(position, 0))[3:, :] == 1.0 * velocity.cross(sp.Matrix([0, 0, 1]))


def test_vortices_in_space_move_as_those_in_angles():
    angles, vectors = catalog.two_vortex(), catalog.sphere_vortices(2)
    embedding = sp.Matrix(angles.system.chart.embedding)
    pushed = embedding.jacobian(angles.system.coordinates) * field_of(angles)
    direct = field_of(vectors).xreplace(dict(zip(vectors.system.coordinates, embedding, strict=True)))
    difference = sp.lambdify(angles.system.coordinates, pushed - direct)(*angles.sample(1)[0])
    np.testing.assert_allclose(difference, 0, atol=1e-13)


def test_unequal_vortices_conserve_their_weighted_centre():
    example = catalog.plane_vortices(3, [1, -2, 0.5])
    xs = example.system.coordinates[::2]
    assert example.system.check_conserved(xs[0] - 2 * xs[1] + xs[2] / 2, example.hamiltonian)
    assert example.sites is None


def test_a_chain_is_one_law_summed_over_its_sites():
    chain = catalog.fput_chain(5, alpha=0, beta=4)
    assert chain.hamiltonian == sum(p**2 / 2 + r**2 / 2 + r**4 for r, p in chain.sites)


def test_refusals():
    with pytest.raises(sh.InputError, match="rigid_body"):
        catalog.get("rigid body")
    with pytest.raises(sh.InputError, match="whole number"):
        catalog.toda_chain(2.5)
    with pytest.raises(sh.LimitError, match="limit"):
        catalog.sphere_vortices(10**6)
