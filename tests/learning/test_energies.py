"""Energies as data, beside the velocities."""

import dask.array as da
import numpy as np
import pytest
import sympy as sp
from reference import Reference, data, error, gaussian, mismatch, truth

import symham as sh
from symham.kernels import Gaussian

BODY = sh.catalog.rigid_body()
FRESH = BODY.sample(200, 1)


def noisy(values, noise):
    return values + noise * np.random.default_rng(7).standard_normal(len(values))


def rms(x):
    return np.sqrt(np.mean(x**2))


@pytest.mark.parametrize("method", ["dense", "lowrank", "iterative"])
def test_the_fit_is_the_joint_estimator_with_a_free_constant(method):
    (z, zdot), weights = data(BODY, 60, noise=0.05), np.linspace(1, 3, 60)
    energies = noisy(truth(BODY).hamiltonian(z), 0.01) + 1e4
    energies[::3] = np.nan
    model = sh.fit(BODY.system, z, zdot, Gaussian(1.5), 1e-5, method, weights=weights, energies=energies)
    reference, known = Reference(BODY.system, gaussian(1.5)), np.isfinite(energies)

    def values(x):
        """The products of the values at x with each velocity and each known energy."""
        slopes = reference.slope(*x.T[:, :, None], *z.T[:, None, :])[..., 0]
        near = np.exp(-((x[:, None] - z[known]) ** 2).sum(axis=2) / 1.5**2)
        return np.c_[np.einsum("ijc,jac->ija", slopes, reference.P(*z.T)).reshape(len(x), -1), near]

    lower = values(z[known])
    precisions = np.r_[np.repeat(weights, 3), weights[known] * model.samples.noise.energy_scale**2]
    matrix = np.r_[np.c_[reference.gram(z, z), lower[:, :180].T], lower] + np.diag(model.shift / precisions)
    constant = np.r_[np.zeros(180), np.ones(40)]
    bordered = np.block([[matrix, constant[:, None]], [constant, 0]])
    *duals, level = np.linalg.solve(bordered, np.r_[zdot.ravel(), energies[known] - 1e4, 0])
    assert mismatch(model.hamiltonian(FRESH) - 1e4, values(FRESH) @ duals + level) < 1e-5

    cross = np.c_[values(FRESH[1:]) - values(FRESH[:1]), np.zeros(199)]
    prior = 2 - 2 * np.exp(-((FRESH[1:] - FRESH[0]) ** 2).sum(axis=1) / 1.5**2)
    variances = prior - np.einsum("ij,ji->i", cross, np.linalg.solve(bordered, cross.T))
    expected = np.sqrt(model.variance / model.shift * variances)
    assert mismatch(model.hamiltonian_std(FRESH[1:], FRESH[0]), expected) < 1e-3


@pytest.mark.parametrize(("of_velocities", "of_energies"), [(0.1, 1e-4), (1e-4, 0.1), (0.03, 0.03)])
def test_each_source_has_its_own_noise(of_velocities, of_energies):
    z, zdot = data(BODY, 300, noise=of_velocities)
    energies, kernel = noisy(truth(BODY).hamiltonian(z), of_energies), Gaussian(8.0)
    model, without = (sh.fit(BODY.system, z, zdot, kernel, energies=e) for e in (energies, None))
    assert model.summary.energy_noise == pytest.approx(of_energies, rel=0.35)
    assert error(model, BODY) < error(without, BODY) * (0.1 if of_energies < 1e-3 else 1.2)
    assert rms(model.hamiltonian(FRESH) - truth(BODY).hamiltonian(FRESH)) < of_energies


@pytest.fixture(scope="module")
def with_casimir():
    """Energies with a part that no velocity shows, and that a kernel chosen for them cannot fit."""
    exact = sh.exact(BODY.system, BODY.hamiltonian + sp.sin(3 * BODY.system.casimirs()[0]))
    z, zdot = data(BODY, 400, noise=0.01)
    energies = noisy(exact.hamiltonian(z), 0.003)
    energies[::2] = np.nan
    return exact, sh.fit(BODY.system, z, zdot, energies=energies)


def test_energies_fix_the_casimir_part(with_casimir):
    exact, model = with_casimir
    misses = model.hamiltonian(FRESH) - exact.hamiltonian(FRESH)
    assert np.median(abs(misses)) < 0.002 and error(model, BODY) < 0.003
    assert np.mean(abs(misses - misses[0])[1:] < 3 * model.hamiltonian_std(FRESH[1:], FRESH[0])) > 0.9
    assert np.median(model.hamiltonian_std(FRESH[1:], FRESH[0])) < 0.02


@pytest.mark.slow
def test_such_a_model_does_what_others_do(with_casimir, tmp_path):
    exact, model = with_casimir
    model.save(tmp_path / "model")
    copy = sh.load(tmp_path / "model")
    assert np.array_equal(copy.hamiltonian(FRESH), model.hamiltonian(FRESH)) and str(copy) == str(model)
    for retune in (False, True):
        better = copy.updated(*data(BODY, 20, 3, noise=0.01), retune=retune)
        assert np.median(abs(better.hamiltonian(FRESH) - exact.hamiltonian(FRESH))) < 0.002
    assert error(model.refitted(), BODY) < 0.003
    new = sp.symbols("a b c")
    halved = model.in_chart(new, [2 * x for x in new])
    assert mismatch(halved.hamiltonian(FRESH / 2), model.hamiltonian(FRESH)) < 1e-9


def test_energies_settle_inertias_that_velocities_cannot():
    inverses, (z, zdot) = sp.symbols("a:3"), data(BODY, 50, noise=0.01)
    known = sum(a * x**2 / 2 for a, x in zip(inverses, BODY.system.coordinates, strict=True))
    guesses, energies = dict.fromkeys(inverses, 1.0), noisy(truth(BODY).hamiltonian(z), 0.01) - 3
    model = sh.fit(BODY.system, z, zdot, False, known=known, estimate=guesses, energies=energies)
    for a, true in zip(inverses, 2 * truth(BODY).hamiltonian(np.eye(3)), strict=True):
        assert abs(model.parameters[a] - true) < 4 * model.parameter_errors[a] < 0.05


@pytest.mark.slow
def test_the_energy_of_a_chain_is_a_sum_over_its_sites():
    chain, longer = sh.catalog.toda_chain(8), sh.catalog.toda_chain(12)
    z, zdot = data(chain, 100, noise=0.3)
    kernel = Gaussian(3.0).summed_over(chain.sites)
    model = sh.fit(chain.system, z, zdot, kernel, 1e-5, energies=truth(chain).hamiltonian(z))
    assert error(model, chain) < 1e-3
    assert np.ptp(model.site_energy([[0, 0], [0, 0.4]])) == pytest.approx(0.08, rel=1e-3)
    assert model.formula(lambda r, p: [p**2, sp.exp(-r)]).has(chain.sites[0][1] ** 2)
    assert error(model.moved_to(longer.system, longer.sites), longer) < 1e-3


def test_energies_of_another_sign_give_a_warning_and_bad_ones_an_error():
    z, zdot = data(BODY, 100, noise=0.01)
    energies, fit = truth(BODY).hamiltonian(z), sh.generate(BODY.system, Gaussian(8.0)).fit
    with pytest.warns(sh.FitWarning, match="another unit or sign"):
        assert error(fit(z, zdot, energies=-energies), BODY) < 0.01
    assert np.array_equal(
        fit(z, zdot, energies=np.nan * energies).hamiltonian(z), fit(z, zdot).hamiltonian(z)
    )
    with pytest.raises(sh.InputError, match=r"shape \(100,\)"):
        fit(z, zdot, energies=energies[1:])
    with pytest.raises(sh.InputError, match="row 0 is not"):
        fit(z, zdot, energies=np.inf * energies)


@pytest.mark.parametrize("lazy", [False, True])
def test_wrong_energies_are_set_aside_here_and_on_dask(lazy):
    z, zdot = data(BODY, 3000, noise=0.05)
    energies, wrong = noisy(truth(BODY).hamiltonian(z), 1e-3) + 50, [0, 701, 1500, 2222]
    energies[3::4], energies[wrong] = np.nan, energies[wrong] + [-999, 0.03, 1e6, -2]
    arrays = [da.from_array(x, chunks=1000) if lazy else x for x in (z, zdot, energies)]
    model = sh.fit(BODY.system, *arrays[:2], Gaussian(8.0), energies=arrays[2])
    assert model.outliers.tolist() == wrong and error(model, BODY) < 1e-3
    for each in (model, model.updated(*data(BODY, 20, 3, noise=0.05), retune=False)):
        assert rms(each.hamiltonian(FRESH) - 50 - truth(BODY).hamiltonian(FRESH)) < 3e-4


def test_an_update_sets_a_wrong_energy_aside():
    z, zdot = data(BODY, 210, noise=0.05)
    energies = noisy(truth(BODY).hamiltonian(z), 1e-3)
    model = sh.fit(BODY.system, z[:200], zdot[:200], Gaussian(8.0), energies=energies[:200])
    assert model.updated(z[200:], zdot[200:], energies=energies[200:]).ridge == model.ridge
    energies[205] += 1
    updated = model.updated(z[200:], zdot[200:], energies=energies[200:])
    assert updated.outliers.tolist() == [205] and error(updated, BODY) < 3e-3
