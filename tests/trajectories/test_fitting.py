"""Fits to simulated trajectories, against the dynamics that made them."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import symham as sh

q, p, a, b = sp.symbols("q p a b")
PLANE = sh.PoissonSystem([q, p], {(q, p): 1})
DUFFING = p**2 / 2 + q**2 / 2 + q**4 / 4
STARTS = np.random.default_rng(1).uniform(-1, 1, (6, 2))
TIMES = 0.1 * np.arange(60)
PLAIN = sh.kernels.Gaussian()  # Where the kernel is not the point. Each form of the default is compiled.


def simulated(truth, starts=STARTS, times=TIMES, noise=0.0):
    """Noisy runs, and their true states."""
    states = truth.simulate(starts, times, tolerance=1e-12)
    noisy = states + noise * np.random.default_rng(0).standard_normal(states.shape)
    return [(times, z) for z in noisy], states


def field_error(model, truth, states):
    z = np.reshape(states, (-1, truth.system.dimension))
    return np.linalg.norm(model.vector_field(z) - truth.vector_field(z)) / np.linalg.norm(
        truth.vector_field(z)
    )


@pytest.fixture(scope="module")
def duffing():
    return sh.exact(PLANE, DUFFING)


@pytest.fixture(scope="module")
def noisy(duffing):
    runs, states = simulated(duffing, noise=0.01)
    return sh.fit_trajectories(PLANE, runs), runs, states


@pytest.mark.slow
def test_henon_heiles_from_snapshot_pairs():
    example = sh.catalog.henon_heiles()
    truth, fresh = sh.exact(example.system, example.hamiltonian), example.sample(2000, seed=1)
    runs, states = simulated(truth, example.sample(500), np.array([0, 0.1]))
    midpoints = sh.fit(
        example.system, states.mean(axis=1), np.diff(states, axis=1)[:, 0] / 0.1, sh.kernels.Gaussian()
    )
    assert field_error(sh.fit_trajectories(example.system, runs), truth, fresh) < 1e-5
    assert field_error(midpoints, truth, fresh) > 1e-3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The model does not explain the rate")
def test_a_noisy_rigid_body_is_ten_times_better_than_from_differences():
    example = sh.catalog.rigid_body()
    truth, t = sh.exact(example.system, example.hamiltonian), 0.1 * np.arange(200)
    runs, _ = simulated(truth, example.sample(20), t, noise=0.01)
    fresh, z = truth.simulate(example.sample(20, seed=1), t), np.array([z for _, z in runs])
    slopes = (z[:, 2:] - z[:, :-2]) / 0.2
    differences = sh.fit(
        example.system, z[:, 1:-1].reshape(-1, 3), slopes.reshape(-1, 3), sh.kernels.Gaussian()
    )
    error = field_error(sh.fit_trajectories(example.system, runs), truth, fresh)
    assert error < 0.01
    assert 10 * error < field_error(differences, truth, fresh)


def test_states_are_denoised(noisy, duffing):
    model, _, states = noisy
    assert field_error(model, duffing, states) < 0.01
    assert np.std(np.array(model.states) - states) < 0.003


def test_the_held_out_error_is_that_of_a_forecast_from_a_noisy_start(noisy):
    error = noisy[0].forecast_error
    assert error["horizon"] == pytest.approx(TIMES[-1])
    assert 0.008 < error["q"] < 0.05 and 0.008 < error["p"] < 0.05
    assert "horizon" in str(noisy[0])


def test_error_bars_cover_the_error(noisy, duffing):
    model, _, states = noisy
    z = states[:, ::5].reshape(-1, 2)
    scores = (model.vector_field(z) - duffing.vector_field(z)) / model.vector_field_std(z)
    assert 0.3 < np.sqrt(np.mean(scores**2)) < 3


def test_error_bars_cover_the_error_off_a_single_orbit(duffing):
    runs, _ = simulated(duffing, STARTS[:1])
    model, z = sh.fit_trajectories(PLANE, runs, PLAIN), np.random.default_rng(0).uniform(-1.5, 1.5, (200, 2))
    assert np.mean(abs(model.vector_field(z) - duffing.vector_field(z)) < 3 * model.vector_field_std(z)) > 0.9


def test_a_model_is_saved_and_pickled_with_its_states(noisy, tmp_path):
    model = noisy[0]
    model.save(tmp_path / "model")
    for copy in (sh.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.vector_field(STARTS), model.vector_field(STARTS))
        assert np.array_equal(copy.states, model.states)
        assert copy.forecast_error == model.forecast_error


def test_data_frames_give_the_same_fit_as_arrays(noisy):
    model, runs, _ = noisy
    frames = [(t, pd.DataFrame({"p": z[:, 1], "other": 0, "q": z[:, 0]})) for t, z in runs]
    assert np.array_equal(sh.fit_trajectories(PLANE, frames).vector_field(STARTS), model.vector_field(STARTS))


def test_units_and_offsets_do_not_matter(noisy, duffing):
    _, runs, states = noisy
    scale, offset, z = np.array([1e-4, 1e5]), np.array([7.0, 0]), states.reshape(-1, 2)
    model = sh.fit_trajectories(PLANE, [(1e6 + 1e-3 * t, z * scale + offset) for t, z in runs])
    field = 1e-3 * model.vector_field(z * scale + offset) / scale
    assert np.linalg.norm(field - duffing.vector_field(z)) < 0.01 * np.linalg.norm(field)


def test_a_tuned_kernel_and_ridge_can_be_given_again(noisy):
    model, runs, states = noisy
    again = sh.fit_trajectories(PLANE, runs, model.kernel, model.ridge)
    assert (again.kernel, again.ridge) == (model.kernel, model.ridge)
    assert field_error(again, model, states) < 2e-3


@pytest.mark.parametrize(
    ("times", "noise", "bound"),
    [
        (np.cumsum(np.random.default_rng(2).exponential(0.1, 60)), 0, 1e-5),
        (0.8 * np.arange(25), 0, 1e-4),
        (0.001 * np.arange(6000), 0.01, 3e-3),
        (0.05 * np.arange(300), 0.2, 0.1),
    ],
    ids=["uneven steps", "seven steps a period", "dense noise", "heavy noise"],
)
def test_sampling(duffing, times, noise, bound):
    runs, states = simulated(duffing, times=times, noise=noise)
    assert field_error(sh.fit_trajectories(PLANE, runs, PLAIN), duffing, states) < bound


@pytest.mark.slow
def test_ripples_on_a_smooth_potential_are_found():
    truth = sh.exact(PLANE, p**2 / 2 + q**2 / 2 + sp.cos(8 * q) / 20)
    runs, states = simulated(truth, 1.5 * STARTS, 0.05 * np.arange(150), noise=0.003)
    assert field_error(sh.fit_trajectories(PLANE, runs), truth, states) < 0.02


def test_runs_are_not_joined_and_gaps_are_not_bridged(duffing):
    """Each stretch is on another orbit, so any bridge would spoil the fit."""
    runs, states = simulated(duffing)
    gapped = (np.concatenate([TIMES, TIMES + 6.6, TIMES + 100, [200]]), np.vstack([*states[:3], [0.3, 0.3]]))
    following = [(TIMES + 6 * k, z) for k, (_, z) in enumerate(runs[3:])]
    model = sh.fit_trajectories(PLANE, [gapped, *following], PLAIN)
    assert field_error(model, duffing, states) < 1e-5
    assert [len(z) for z in model.states] == [181, 60, 60, 60]
    assert model.states[0] == pytest.approx(gapped[1], abs=1e-6)


def test_three_uneven_samples_give_the_slope_of_their_parabola():
    t = np.array([0.0, 1, 3])
    model = sh.fit_trajectories(PLANE, (t, np.column_stack([t**2, 2 * t])))
    assert model.vector_field([1, 2]) == pytest.approx([2, 2], abs=0.05)


def test_an_angle_takes_the_short_way():
    model = sh.fit_trajectories(sh.catalog.pendulum().system, [([0, 0.1], [[3.1, 0.83], [-3.1, 0.83]])])
    assert model.vector_field([np.pi, 0.83])[0] == pytest.approx(0.83, abs=0.02)
    assert model.states[0][:, 0] == pytest.approx([3.1, -3.1], abs=1e-3)


def test_wrapped_rotations():
    example = sh.catalog.pendulum()
    truth = sh.exact(example.system, example.hamiltonian)
    runs, states = simulated(truth, [[0, 2.5], [1, -2.4], [2, 0], [3, 0.5], [0.5, 0]], noise=0.01)
    assert np.ptp(states[0, :, 0]) > 2 * np.pi
    wrapped = [(t, np.column_stack([z[:, 0] % (2 * np.pi), z[:, 1]])) for t, z in runs]
    model = sh.fit_trajectories(example.system, wrapped, PLAIN)
    assert field_error(model, truth, states) < 0.01
    assert np.abs(model.states[0] - wrapped[0][1]).max() < 0.05


def test_friction_is_fitted_beside_the_hamiltonian():
    truth = sh.exact(sh.brackets.dissipative(PLANE, {(p, p): 0.25}), DUFFING)
    runs, states = simulated(truth, noise=0.003)
    model = sh.fit_trajectories(PLANE, runs, PLAIN, forces=[(0, -p)])
    assert model.force_coefficients == pytest.approx([0.25], abs=4 * model.force_errors[0])
    assert model.force_errors[0] < 2e-3
    assert field_error(sh.fit_trajectories(truth.system, runs, PLAIN), truth, states) < 0.01


def test_constants_without_a_kernel(noisy):
    known = p**2 / 2 + a * q**2 / 2 + b * q**4 / 4
    model = sh.fit_trajectories(PLANE, noisy[1], kernel=False, known=known, estimate={a: 2, b: 0.3})
    for symbol in (a, b):
        assert abs(model.parameters[symbol] - 1) < 4 * model.parameter_errors[symbol] < 0.05


def test_a_constant_that_the_kernel_can_absorb_is_named(noisy):
    with pytest.warns(sh.UndeterminedWarning, match="a"):
        model = sh.fit_trajectories(PLANE, noisy[1], PLAIN, known=p**2 / 2 + a * q**2 / 2, estimate={a: 2})
    assert model.parameter_errors[a] == np.inf


@pytest.mark.slow
def test_populations_that_span_orders_of_magnitude():
    example = sh.catalog.lotka_volterra()
    truth, t = sh.exact(example.system, example.hamiltonian), 0.2 * np.arange(80)
    _, states = simulated(truth, [[0.05, 1], [0.3, 1], [1, 0.02]], t)
    counts = states * np.exp(0.02 * np.random.default_rng(0).standard_normal(states.shape))
    model = sh.fit_trajectories(example.system, [(t, z) for z in counts])
    assert field_error(model, truth, states) < 0.01
    assert field_error(model, truth, 3 * states) < 0.03  # Only sums of logarithms and powers go so far.
    assert np.std(np.log(np.array(model.states) / states)) < 0.01


@pytest.mark.slow
def test_a_chain_is_learned_site_by_site():
    chain = sh.catalog.toda_chain(32)
    truth = sh.exact(chain.system, chain.hamiltonian)
    runs, states = simulated(truth, chain.sample(4), 0.1 * np.arange(15))
    model = sh.fit_trajectories(chain.system, runs, sh.kernels.Gaussian().summed_over(chain.sites))
    assert field_error(model, truth, states) < 1e-4


class TestMeasuredVelocities:
    system = sh.lagrangian_system([q], [p], p**2 / 2)
    truth = sh.exact(sh.brackets.dissipative(PLANE, {(p, p): 0.02}), DUFFING)
    times = 0.02 * np.arange(600)

    def test_late_velocities_do_not_bias_the_friction(self):
        """The lag adds about -0.03 to the friction that the velocities' integrals show."""
        _, states = simulated(self.truth, times=0.02 * np.arange(601))
        late = np.stack([states[:, 1:, 0], states[:, :-1, 1]], axis=2)
        late += 1e-3 * np.random.default_rng(0).standard_normal(late.shape)
        kernel, runs = sh.kernels.Gaussian().on([q]), [(self.times, z) for z in late]
        model = sh.fit_trajectories(self.system, runs, kernel, forces=[(0, -p)], known=self.system.energy)
        assert model.force_coefficients == pytest.approx([0.02], rel=0.03)
        assert field_error(model, self.truth, states) < 2e-3

    def test_positions_alone(self):
        runs, states = simulated(self.truth, times=self.times, noise=0.003)
        model = sh.fit_trajectories(self.system, [(t, z[:, 0]) for t, z in runs], forces=[(0, -p)])
        assert model.force_coefficients == pytest.approx([0.02], rel=0.05)
        assert np.std(np.array(model.states)[..., 1] - states[..., 1]) < 1e-3
        assert set(model.forecast_error) == {"horizon", "q"}
