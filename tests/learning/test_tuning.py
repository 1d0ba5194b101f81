import numpy as np
import pytest
import sympy as sp
from reference import data, error, gaussian, mismatch, paper_fit, truth

import symham as sh
from symham.kernels import Gaussian, Polynomial
from symham.solvers.likelihood import likelihood
from symham.solvers.observations import Gram

BODY = sh.catalog.rigid_body()
q, p = sp.symbols("q p")
PLANE = sh.PoissonSystem([q, p], {(q, p): 1})


@pytest.mark.parametrize("name", ["rigid_body", "underwater_vehicle", "gaussian_section"])
def test_noise_free_data_are_fitted_closely(name):
    example = sh.catalog.get(name)
    assert error(sh.fit(example.system, *data(example, example.paper.samples)), example) < 1e-5


@pytest.mark.slow
def test_the_3_norm_is_fitted_as_well_as_at_the_papers_settings():
    example = sh.catalog.spherical_norm()
    z, zdot = data(example, 1200)
    assert error(sh.fit(example.system, z, zdot), example) < 1.1 * error(paper_fit(example, z, zdot), example)


def best_of_a_scan(example, z, zdot, scales):
    """The least error over length scales and ridges, from one eigendecomposition for each scale."""
    fresh, errors = example.sample(2000, 99), []
    for scale in scales:
        model = sh.fit(example.system, z, zdot, Gaussian(scale), 1.0, "dense")
        gram = Gram(model.samples.observations(model), model.loops)
        values, vectors = np.linalg.eigh(gram.block(slice(0, len(gram)), slice(0, len(gram))))
        for shift in gram.scale * np.logspace(-9, 2, 23):
            duals = vectors @ (gram.observations.targets[:, 0] @ vectors / (values + shift))
            fitted = sh.Dynamics(example.system, kernel=model.kernel, expansions=gram.expansions(duals))
            errors.append(sh.field_error(fitted, truth(example), fresh[:500]))
    return min(errors)


@pytest.mark.parametrize(
    ("name", "count", "powers"),
    [
        ("rigid_body", 250, range(2, 16, 2)),
        pytest.param("underwater_vehicle", 80, range(6, 18, 2), marks=pytest.mark.slow),
        pytest.param("gaussian_section", 250, range(-1, 5), marks=pytest.mark.slow),
        pytest.param("spherical_norm", 120, range(0, 12, 2), marks=pytest.mark.slow),
        pytest.param("two_vortex", 120, range(-3, 3), marks=pytest.mark.slow),
    ],
)
def test_noisy_fits_come_near_the_best_of_a_scan(name, count, powers):
    example, errors = sh.catalog.get(name), []
    for seed in range(5):
        z, zdot = data(example, count, seed, 0.05)
        ours = sh.field_error(sh.fit(example.system, z, zdot), truth(example), example.sample(2000, 99)[:500])
        errors.append((ours, best_of_a_scan(example, z, zdot, 2 ** (np.array(powers) / 2))))
    ours, best = np.median(errors, axis=0)
    assert ours < 1.6 * best


@pytest.mark.slow
def test_fine_structure_beside_a_smooth_law_is_not_taken_for_noise():
    truth = sh.exact(PLANE, (q**2 + p**2) / 2 + sp.sin(14 * q) * sp.cos(9 * p) / 300)
    z, fresh = np.random.default_rng(0).uniform(-1, 1, (2, 400, 2))
    assert sh.field_error(sh.fit(PLANE, z, truth.vector_field(z)), truth, 0.9 * fresh) < 1e-4


def test_noisy_data_are_fitted_and_their_noise_is_found():
    models = [sh.fit(BODY.system, *data(BODY, 500, seed, 0.05)) for seed in range(5)]
    assert max(error(model, BODY) for model in models) < 4e-3
    np.testing.assert_allclose(list(models[0].summary.noise.values()), 0.05, rtol=0.25)


def test_the_score_is_the_marginal_likelihood():
    z = np.random.default_rng(0).uniform(-1, 1, (40, 2))
    zdot = np.sin(3 * z[:, ::-1])
    model = sh.fit(PLANE, z, zdot, Gaussian(0.3), 1e-3)
    matrix, y = sh.generate(PLANE, model.kernel).gram(z) + 0.04 * np.eye(80), zdot.ravel()
    expected = 80 * np.log(y @ np.linalg.solve(matrix, y)) + np.linalg.slogdet(matrix)[1]
    assert likelihood(Gram(model.samples.observations(model), model.loops), 0.04, 0).score == pytest.approx(
        expected, abs=0.5
    )


def test_units_and_offsets_do_not_matter():
    rng = np.random.default_rng(0)
    z, fresh = rng.uniform(-1, 1, (2, 200, 2))
    zdot = np.c_[z[:, 1], -np.sin(2 * z[:, 0])] + 0.01 * rng.standard_normal(z.shape)
    expected = sh.fit(PLANE, z, zdot).vector_field(fresh)
    assert mismatch(expected, np.c_[fresh[:, 1], -np.sin(2 * fresh[:, 0])]) < 0.02
    for units, offset in (([1e-3, 1e3], 0), ([1e8, 1e-5], [3e9, -2e-3])):
        model = sh.fit(PLANE, z * units + offset, zdot * units)
        assert mismatch(model.vector_field(fresh * units + offset) / units, expected) < 1e-5


def test_the_recorded_metric_kernel_and_ridge_give_the_model_again():
    z, zdot = data(BODY, 200)
    zdot += np.random.default_rng(0).standard_normal(z.shape) * [0.01, 0.1, 0.01]
    model = sh.fit(BODY.system, z, zdot)
    assert 50 < model.metric[0, 0] / model.metric[1, 1] < 200
    weighted = sh.PoissonSystem(BODY.system.chart, BODY.system.bracket, model.metric)
    assert (
        mismatch(sh.fit(weighted, z, zdot, model.kernel, model.ridge).vector_field(z), model.vector_field(z))
        < 1e-5
    )
    assert sh.fit(weighted, z, zdot).metric == model.metric


@pytest.mark.slow
def test_a_users_parameter_and_an_amplitude_are_tuned():
    x, y, width = sp.symbols("x:3"), sp.symbols("y:3"), sp.Symbol("width")
    example = sh.catalog.gaussian_section()
    z, zdot = data(example, 200, noise=0.001)
    model = sh.fit(example.system, 50 * z, zdot, sh.Kernel(gaussian(width)(x, y), x, y, {width: None}))
    assert 50 < model.kernel.parameters[width] < 200
    z, zdot = data(BODY, 200, noise=0.01)
    assert error(sh.fit(BODY.system, z, zdot, Polynomial(2) + Gaussian(0.5).scaled()), BODY) < 1e-3


def test_what_is_given_is_kept():
    z, zdot = data(BODY, 100, noise=0.05)
    model = sh.fit(BODY.system, z, zdot, ridge=1e-6)
    assert (model.ridge, model.metric) == (1e-6, sp.eye(3))
    assert sh.fit(BODY.system, z, zdot, Gaussian(3.0)).kernel == Gaussian(3.0)


@pytest.mark.parametrize("count", [1, 2, 30])
def test_degenerate_data_are_fitted(count):
    z = np.c_[np.linspace(0, 1, count), np.zeros(count)]
    assert not sh.fit(PLANE, z, 0 * z).vector_field(z).any()
    zdot = np.c_[np.zeros(count), -1 - z[:, 0]]
    assert np.isfinite(field := sh.fit(PLANE, z, zdot).vector_field(z)).all()
    assert count < 30 or mismatch(field, zdot) < 1e-5


def test_copies_of_samples_do_not_pass_for_an_absence_of_noise():
    z, zdot = data(BODY, 80, noise=0.05)
    once, thrice = (
        sh.fit(BODY.system, z, zdot),
        sh.fit(BODY.system, np.tile(z, (3, 1)), np.tile(zdot, (3, 1))),
    )
    assert mismatch(thrice.vector_field(z), once.vector_field(z)) < 1e-5
