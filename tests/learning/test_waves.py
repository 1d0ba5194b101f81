"""The field equation. The manual's page on it learns one dimension, and carries that to a finer grid."""

import numpy as np
import pytest
import sympy as sp
from reference import data, mismatch, truth

import symham as sh
from symham.solvers.observations import Gram

PLANE = sh.catalog.schroedinger((5, 4), potential=lambda x, y: sp.sin(x / 900) + y / 1000, length=4000)


def test_the_flow_is_the_equation_by_central_differences():
    waves = sh.catalog.schroedinger((3, 4), g=0.7, potential=lambda x, y: x * y**2, length=6)
    psi = waves.psi(z := waves.sample(1)[0]).reshape(3, 4)
    x, y = np.meshgrid([-3, -1, 1], [-3, -1.5, 0, 1.5], indexing="ij")
    laplacian = sum(
        (np.roll(psi, 1, k) - 2 * psi + np.roll(psi, -1, k)) / dx**2 for k, dx in enumerate([2, 1.5])
    )
    rate = -1j * (-laplacian / 2 + (x * y**2 + 0.7 * abs(psi) ** 2) * psi)
    at = dict(zip(waves.system.coordinates, z, strict=True))
    field = np.array(waves.system.hamiltonian_vector_field(waves.hamiltonian).xreplace(at), float)
    assert mismatch(field.ravel(), waves.states(rate.ravel())) < 1e-13
    assert float(waves.norm.xreplace(at)) == pytest.approx(3 * (abs(psi) ** 2).sum())


@pytest.mark.slow
def test_a_potential_on_a_plane_is_learned_in_any_units():
    model = sh.fit(PLANE.system, *data(PLANE, 12, noise=1e-4), PLANE.kernel, known=PLANE.known)
    assert mismatch(model.site_energy(np.c_[PLANE.grid, np.ones(20)]), PLANE.potential) < 0.01
    assert sh.field_error(model, truth(PLANE), PLANE.sample(9, 1)) < 0.01
    (atoms,) = model.samples.observations(model).atoms
    assert atoms.per_point == 1  # No coordinate moves a site's position.


def test_refusals():
    with pytest.raises(sh.LimitError, match="limit is 2,048"):
        sh.catalog.schroedinger((64, 64))
    with pytest.raises(sh.InputError, match="whole number"):
        sh.catalog.schroedinger(2.5)
    with pytest.raises(sh.InputError, match=r"shape \(\.\.\., 20\)"):
        PLANE.states(np.ones((4, 5)))
    with pytest.raises(sh.DeclarationError, match="Undeclared symbol k"):
        sh.catalog.schroedinger(potential=lambda x: sp.Symbol("k") * x)
    with pytest.raises(sh.DeclarationError, match="not finite at"):
        sh.catalog.schroedinger(potential=lambda x: -1 / abs(x))


@pytest.mark.slow
@pytest.mark.parametrize("height", [1e-5, 1e6])
def test_the_nonlinear_term_is_learned_in_any_units(height):
    waves = sh.catalog.schroedinger(12, g=height**-2)
    z = height * waves.sample(12)
    psi, noise = waves.psi(z), np.random.default_rng(0).normal(0, 0.01 * height, z.shape)
    rates = -1j * (waves.potential + waves.g * abs(psi) ** 2) * psi
    model = sh.fit(waves.system, z, waves.states(rates) + noise, waves.kernel)
    assert model.site_energy([0.8 * height**2], part=1) == pytest.approx(0.32 * height**2, rel=0.03)


def test_a_sample_for_tuning_takes_rows_from_many_states():
    model = sh.fit(
        PLANE.system, *data(PLANE, 30, noise=0.1), PLANE.kernel.with_settings(PLANE.system.chart, [1]), 1e-6
    )
    source = model.samples.source(model)
    (some, share), whole = source.cross_section(1 / 30), source.sample(1)[0]
    assert (len(some), share) == (40, 1 / 30)
    rows = [np.flatnonzero(whole.targets[:, 0] == target).item() for target in some.targets[:, 0]]
    assert len({row // 40 for row in rows}) > 20
    part, all_rows = (Gram(x, model.loops).block(*[slice(0, len(x))] * 2) for x in (some, whole))
    assert mismatch(part, all_rows[np.ix_(rows, rows)]) < 1e-13


@pytest.mark.slow
def test_the_nonlinear_term_is_learned_where_one_state_has_more_rows_than_a_sample():
    waves = sh.catalog.schroedinger(1024, g=1)
    model = sh.fit(waves.system, *data(waves, 3, 1, noise=0.01), waves.kernel, known=waves.known)
    assert abs(model.site_energy(np.c_[waves.grid, np.ones(1024)]) - waves.potential).mean() < 0.01
    assert model.site_energy([0.8], part=1) == pytest.approx(0.32, rel=0.01)
