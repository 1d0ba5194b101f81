"""Error bars, updates and the summary."""

import pickle

import numpy as np
import pytest
import sympy as sp
from reference import Reference, data, gaussian, mismatch, paper_fit, truth

import symham as sh
from symham.kernels import Gaussian
from symham.runtime.functionals import Functionals

BODY = sh.catalog.rigid_body()


@pytest.mark.parametrize(("scale", "method"), [(0.5, "dense"), (0.5, "iterative"), (2.5, "lowrank")])
def test_error_bars_are_those_of_the_gaussian_process(scale, method):
    (z, zdot), fresh = data(BODY, 150, noise=0.1), 1.3 * BODY.sample(20, 1)
    model = sh.fit(BODY.system, z, zdot, Gaussian(scale), 1e-4, method)
    reference = Reference(BODY.system, gaussian(scale)).fit(z, zdot, 1e-4)
    amplitude = model.variance / 0.015

    cross = reference.gram(fresh, z)
    variances = (reference.gram(fresh, fresh) - cross @ np.linalg.solve(reference.matrix, cross.T)).diagonal()
    np.testing.assert_allclose(
        model.vector_field_std(fresh).ravel(), np.sqrt(amplitude * variances), rtol=2e-3
    )

    slopes = reference.slope(*fresh.T[:, :, None], *z.T[:, None, :])[..., 0]
    cross = np.einsum("ijc,jac->ija", slopes[1:] - slopes[0], reference.P(*z.T)).reshape(19, -1)
    prior = 2 - 2 * np.exp(-((fresh[1:] - fresh[0]) ** 2).sum(axis=1) / scale**2)
    variances = prior - (cross @ np.linalg.solve(reference.matrix, cross.T)).diagonal()
    np.testing.assert_allclose(
        model.hamiltonian_std(fresh[1:], fresh[0]), np.sqrt(amplitude * variances), rtol=2e-3
    )
    assert model.vector_field_std(fresh[0]).shape == (3,)


@pytest.mark.slow
def test_intervals_cover_a_hamiltonian_drawn_from_the_kernel():
    covered = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        frequencies, phases = rng.normal(0, np.sqrt(2) / 1.5, (3, 2000)), rng.uniform(0, 2 * np.pi, 2000)
        z = BODY.sample(500, seed)
        field = np.cross(z, -np.sin(z @ frequencies + phases) @ frequencies.T / np.sqrt(1000))
        model = sh.fit(BODY.system, z[:200], field[:200] + rng.normal(0, 0.05, (200, 3)))
        covered.append(
            np.abs(model.vector_field(z[200:]) - field[200:]) < 1.96 * model.vector_field_std(z[200:])
        )
    assert 0.88 < np.mean(covered) < 0.99


def test_error_bars_include_the_forces():
    z, zdot = data(BODY, 100, noise=0.1)
    model = sh.fit(BODY.system, z, zdot, Gaussian(3.0), 1e-6, forces=[BODY.system.coordinates])
    assert model.force_errors[0] == pytest.approx(0.1 / np.linalg.norm(z), rel=0.2)
    assert model.vector_field_std([2.0, 0, 0])[0] == pytest.approx(2 * model.force_errors[0])


@pytest.mark.parametrize(
    ("name", "count", "method"),
    [
        ("rigid_body", 5000, "lowrank"),
        ("two_vortex", 300, "dense"),
        ("rigid_body", 100, "dense"),
        ("two_vortex", 99, "iterative"),
    ],
)
def test_an_update_gives_the_refit(name, count, method):
    example = sh.catalog.get(name)
    z, zdot = data(example, count + 20, noise=0.05)
    model = paper_fit(example, z[:count], zdot[:count], method)
    refit = sh.fit(example.system, z, zdot, model.kernel, model.ridge, "dense" if count < 999 else method)
    for start in (model, pickle.loads(pickle.dumps(model))):
        twice = start.updated(z[count:-1], zdot[count:-1]).updated(z[-1], zdot[-1])
        assert mismatch(twice.vector_field(z), refit.vector_field(z)) < 1e-5
        assert mismatch(twice.vector_field_std(z[:5]), refit.vector_field_std(z[:5])) < 1e-3
    assert len(model.samples.states) == count


def test_an_update_reuses_the_factor_unless_the_new_samples_are_elsewhere():
    z, zdot = data(BODY, 5100)
    model = paper_fit(BODY, z[:5000], zdot[:5000], "lowrank")
    assert model.updated(z[5000:], zdot[5000:]).factor.basis is model.factor.basis
    z[5000:] += 5
    refit = sh.fit(BODY.system, z, zdot, model.kernel, model.ridge)
    assert mismatch(model.updated(z[5000:], zdot[5000:]).vector_field(z), refit.vector_field(z)) < 1e-5


def test_the_summary_measures_what_no_hamiltonian_explains():
    z, zdot = data(BODY, 300, noise=0.02)
    with pytest.warns(sh.FitWarning, match="friction"):
        model = sh.fit(BODY.system, z, zdot - z, Gaussian())
    share = np.linalg.norm(z) / np.linalg.norm(zdot - z)
    assert model.summary.off_leaves == pytest.approx(share, rel=0.01)
    misfits = np.linalg.norm(model.vector_field(z) - zdot + z, axis=0) / np.linalg.norm(zdot - z, axis=0)
    assert list(model.summary.held_out_errors.values()) == pytest.approx(misfits, rel=0.1)
    assert model.summary.held_out_error == pytest.approx(misfits.max(), rel=0.1)
    for word in ("Gaussian", "ridge", "noise", "held-out", model.method, "centres", "leaves"):
        assert word in str(model)


def test_the_rounding_floor_is_that_of_the_weights():
    z, zdot = data(BODY, 300)
    model = sh.fit(BODY.system, z, zdot)
    (centres,) = model.expansions
    backwards = sh.Dynamics(
        model.system,
        kernel=model.kernel,
        expansions=(Functionals(centres.points[::-1], centres.directions[::-1]),),
    )
    noise = np.linalg.norm(backwards.vector_field(z) - model.vector_field(z)) / np.linalg.norm(zdot)
    assert noise / 10 < model.rounding_floor < 1e-6
    assert paper_fit(BODY, z, zdot).rounding_floor < 1e-12
    assert truth(BODY).rounding_floor == 0


def test_the_norm_is_the_kernels():
    z, zdot = data(BODY, 30)
    reference = Reference(BODY.system, gaussian(sp.S.One)).fit(z, zdot, 1e-3)
    expected = np.sqrt(reference.c @ reference.gram(z, z) @ reference.c)
    assert sh.fit(BODY.system, z, zdot, Gaussian(1), 1e-3).norm == pytest.approx(expected)
