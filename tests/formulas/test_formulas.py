import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.formulas import FormulaWarning, fit_formula
from symham.kernels import Gaussian

HENON = sh.catalog.henon_heiles()


def observed(example, count, noise=0.0, seed=0):
    z, system = example.sample(count, seed), example.system
    field = sp.lambdify(system.coordinates, list(system.hamiltonian_vector_field(example.hamiltonian)))
    zdot = np.column_stack(field(*z.T))
    return z, zdot + noise * zdot.std() * np.random.default_rng(seed + 100).normal(size=zdot.shape)


def assert_same_terms(found, expected, rel):
    found, expected = (expr.as_coefficients_dict() for expr in (found, expected))
    assert found.keys() == expected.keys()
    assert [float(found[term]) for term in expected] == pytest.approx(
        list(map(float, expected.values())), rel=rel
    )


@pytest.fixture(scope="module")
def henon_model():
    return sh.fit(HENON.system, *observed(HENON, 500, noise=0.01))


def test_henon_heiles_has_exactly_its_six_terms_at_one_percent_noise(henon_model):
    assert_same_terms(henon_model.formula(), HENON.hamiltonian, rel=0.01)


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_poorly_tuned_model_gives_the_same_terms(seed):
    model = sh.fit(HENON.system, *observed(HENON, 150, 0.01, seed), Gaussian(1.5), ridge=1e-4)
    assert_same_terms(model.formula(), HENON.hamiltonian, rel=0.02)


def test_the_report_is_honest(henon_model):
    found = fit_formula(henon_model)
    assert found.data_error == pytest.approx(0.01, rel=0.1)
    z = henon_model.samples.states
    field = sp.lambdify(
        HENON.system.coordinates, list(HENON.system.hamiltonian_vector_field(found.expression))
    )
    distance = np.linalg.norm(np.column_stack(field(*z.T)) - henon_model.vector_field(z))
    assert found.error == pytest.approx(distance / np.linalg.norm(henon_model.vector_field(z)), rel=0.1)
    for term, value in HENON.hamiltonian.as_coefficients_dict().items():
        assert abs(found.coefficients[term] - value) < 4 * found.standard_errors[term] < 0.01
    assert "6 terms" in repr(found)


def test_a_formula_that_misses_warns(henon_model):
    with pytest.warns(FormulaWarning, match="from the model's"):
        assert len(henon_model.formula(degree=2).args) == 4


def test_data_far_from_the_origin():
    z = HENON.sample(200) + 3
    zdot = sh.exact(HENON.system, HENON.hamiltonian).vector_field(z)
    assert_same_terms(
        sh.fit(HENON.system, z, zdot, Gaussian(3.0), 1e-9).formula(), HENON.hamiltonian, rel=1e-7
    )


def test_casimirs_are_removed():
    body = sh.catalog.rigid_body()
    z, zdot = observed(body, 200)
    model = sh.fit(body.system, z, zdot, Gaussian(2.5), ridge=1e-6)
    formula = model.formula()
    assert len(formula.args) == 2
    assert body.system.check_casimir(sp.nsimplify(formula) - body.hamiltonian)
    assert model.aligned(z[:5], np.arange(5)).formula() == formula


def test_a_periodic_angle_a_known_part_and_friction():
    pendulum = sh.catalog.pendulum()
    theta, p = pendulum.system.coordinates
    z, zdot = observed(pendulum, 200, noise=0.01)
    zdot[:, 1] -= 0.2 * z[:, 1]
    kernel = Gaussian(2.0).on([sp.cos(theta), sp.sin(theta)])
    model = sh.fit(pendulum.system, z, zdot, kernel, ridge=1e-6, known=p**2 / 2, forces=[(0, -p)])
    assert_same_terms(model.formula(), pendulum.hamiltonian, rel=0.01)
    assert_same_terms(model.formula([sp.cos(2 * theta), sp.cos(theta), p**4]), pendulum.hamiltonian, rel=0.01)


def test_positive_features_have_logarithms():
    species = sh.catalog.lotka_volterra()
    model = sh.fit(species.system, *observed(species, 100, noise=0.01), Gaussian(1.0), ridge=1e-6)
    assert_same_terms(model.formula(), species.hamiltonian, rel=0.01)
    polynomial = fit_formula(model, [z**k for z in species.system.coordinates for k in range(1, 8)])
    assert polynomial.data_error < 0.03  # Rounding must not spoil terms that nearly cancel.


def test_one_law_for_all_sites():
    chain = sh.catalog.toda_chain(4)
    model = sh.fit(chain.system, *observed(chain, 60), Gaussian(2.0).summed_over(chain.sites), ridge=1e-8)
    found = fit_formula(model, lambda r, p: [r**2, sp.exp(r), sp.exp(-r), p, p**2, r * p])
    r, p = chain.sites[0]
    assert found.coefficients == pytest.approx({sp.exp(-r): 1, p**2: 0.5})
    assert chain.system.check_casimir(sp.nsimplify(found.expression) - chain.hamiltonian)
    taylor = fit_formula(model).coefficients
    assert [taylor[r**2], taylor[r**3], taylor[p**2]] == pytest.approx([1 / 2, -1 / 6, 1 / 2], abs=0.005)


@pytest.mark.slow
def test_a_formula_from_snapshots():
    times = [0, 0.1]
    runs = sh.exact(HENON.system, HENON.hamiltonian).simulate(HENON.sample(100), times)
    model = sh.fit_trajectories(HENON.system, [(times, run) for run in runs])
    assert_same_terms(model.formula(), HENON.hamiltonian, rel=1e-4)


def test_refusals(henon_model):
    with pytest.raises(sh.DeclarationError, match="never parsed"):
        henon_model.formula(["q1**2"])
    with pytest.raises(sh.LimitError, match="1,000"):
        henon_model.formula(degree=12)
    with pytest.raises(sh.InputError, match="max_terms"):
        henon_model.formula(max_terms=0)
    with pytest.raises(sh.InputError, match="not finite"):
        henon_model.formula([sp.sqrt(HENON.system.coordinates[0])])


def fitted_in_a_box(system, hamiltonian, lower, upper):
    z = np.random.default_rng(0).uniform(lower, upper, (100, 2))
    return sh.fit(system, z, sh.exact(system, hamiltonian).vector_field(z))


def test_a_law_far_from_the_origin_is_found_about_a_round_number():
    q, p = sp.symbols("q p")
    system, hamiltonian = sh.brackets.canonical([q, p]), (q - 1000) ** 4 + p**2
    assert_same_terms(fitted_in_a_box(system, hamiltonian, [999, -1], [1001, 1]).formula(), hamiltonian, 1e-5)


@pytest.mark.slow
def test_an_angle_in_degrees_leaves_no_pi_in_a_coefficient():
    q, p = sp.symbols("q p")
    system = sh.brackets.canonical(sh.Chart([q, p], periodic={q: 360}))
    hamiltonian = p**2 / 2 - 50 * sp.cos(q * sp.pi / 180)
    assert_same_terms(fitted_in_a_box(system, hamiltonian, [-180, -9], [180, 9]).formula(), hamiltonian, 1e-5)


def test_arguments_of_the_wrong_kind_are_named(henon_model):
    with pytest.raises(sh.InputError, match="a fitted model"):
        fit_formula(sh.exact(HENON.system, HENON.hamiltonian))
    with pytest.raises(sh.InputError, match="must take the features"):
        henon_model.formula(lambda r: [r])
    with pytest.raises(sh.InputError, match="whole number"):
        henon_model.formula(degree=np.array([2, 3]))


def test_a_law_does_not_depend_on_units():
    q, p = sp.symbols("q p")
    z = np.random.default_rng(0).uniform(-2, 2, (200, 2))
    zdot = np.c_[z[:, 1], -z[:, 0] - z[:, 0] ** 3] + np.random.default_rng(1).normal(0, 1e-3, z.shape)
    model = sh.fit(sh.brackets.canonical([q, p]), z * [1e-9, 1e9], zdot * [1e-9, 1e9], Gaussian())
    found = fit_formula(model)
    assert_same_terms(found.expression, 1e-18 * p**2 / 2 + 1e18 * q**2 / 2 + 1e36 * q**4 / 4, rel=1e-3)
    assert found.error < 1e-3


@pytest.mark.slow
def test_a_kernel_on_logarithms_gives_plain_powers_or_powers_of_those():
    species = sh.catalog.lotka_volterra()
    x, y = species.system.coordinates
    kernel, z = Gaussian(2.0).on([sp.log(y), sp.log(2 * x)]), species.sample(100)
    for hamiltonian in (x + y - sp.log(y), sp.log(y) ** 2 + sp.log(2 * x) ** 3):
        model = sh.fit(species.system, z, sh.exact(species.system, hamiltonian).vector_field(z), kernel, 1e-9)
        assert_same_terms(model.formula(), hamiltonian, rel=1e-6)


def test_a_refit_is_more_accurate_and_its_error_bars_hold(henon_model):
    refitted, z = henon_model.refitted(), 3 * HENON.sample(50, seed=1)
    truth = sh.exact(HENON.system, HENON.hamiltonian).vector_field(z)
    assert refitted.kernel is None and len(refitted.parameter_errors) == 6
    assert np.linalg.norm(refitted.vector_field(z) - truth) < 3e-3 * np.linalg.norm(truth)
    assert (np.abs(refitted.vector_field(z) - truth) < 4 * refitted.vector_field_std(z)).all()


@pytest.mark.slow
def test_a_refit_to_trajectories_goes_back_to_the_measurements_also_after_loading(tmp_path):
    species, t = sh.catalog.lotka_volterra(), np.linspace(0, 10, 60)
    x, y = species.system.coordinates
    paths = sh.exact(species.system, species.hamiltonian).simulate([[1, 2], [2.5, 1]], t)
    runs = [(t, z + np.random.default_rng(k).normal(0, 0.01, z.shape)) for k, z in enumerate(paths)]
    sh.fit_trajectories(species.system, runs).save(tmp_path / "species.symham")
    refitted = sh.load(tmp_path / "species.symham").refitted([x, y, sp.log(x), sp.log(y)])
    direct = sh.fit_trajectories(
        species.system, runs, False, known=refitted.known, estimate=dict.fromkeys(refitted.parameters, 0)
    )
    assert refitted.parameters == pytest.approx(direct.parameters, rel=1e-6)
    assert_same_terms(refitted.formula(), species.hamiltonian, rel=0.02)


@pytest.mark.slow
def test_a_lag_in_measured_velocities_adds_no_term(measured_data):
    theta, omega = sp.symbols("theta omega")
    system = sh.PoissonSystem(sh.Chart([theta, omega], periodic={theta: 2 * sp.pi}), {(theta, omega): 1})
    runs = sh.read_trajectories(measured_data / "pendulum.csv", system)
    model = sh.fit_trajectories(system, [(t[::10], z[::10]) for t, z in runs[:2]], forces=[(0, -omega)])
    assert_same_terms(model.formula(), omega**2 / 2 + 64.2 * sp.cos(theta), rel=0.01)


@pytest.mark.slow
def test_a_refit_keeps_the_casimirs_that_energies_show():
    body, random = sh.catalog.rigid_body(), np.random.default_rng(0)
    truth, (z, zdot) = sh.exact(body.system, body.hamiltonian), observed(body, 100, noise=0.05)
    model = sh.fit(body.system, z, zdot, energies=random.normal(truth.hamiltonian(z) + 7, 1e-3))
    fresh = 2 * body.sample(20, seed=1)
    for terms in (None, [x**2 for x in body.system.coordinates]):
        refitted = model.refitted(terms)
        assert refitted.kernel is None and len(refitted.parameter_errors) == 3
        assert refitted.hamiltonian(fresh) == pytest.approx(truth.hamiltonian(fresh) + 7, abs=0.01)


def test_inverse_powers_are_tried_wherever_a_coordinate_is_positive():
    q, p = sp.symbols("q p")
    z = np.random.default_rng(0).uniform([0.9, -2], [2.5, 2], (100, 2))
    zdot = np.c_[z[:, 1], 12 * z[:, 0] ** -13 - 12 * z[:, 0] ** -7]
    model = sh.fit(sh.brackets.canonical([q, p]), z, zdot, Gaussian())
    assert_same_terms(model.formula(), p**2 / 2 + q**-12 - 2 * q**-6, rel=1e-5)
