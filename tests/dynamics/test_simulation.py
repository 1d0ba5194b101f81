import pickle
import warnings
from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import solve_ivp
from scipy.special import ellipk

import symham as sh

pytestmark = pytest.mark.filterwarnings("error::symham.ExtrapolationWarning")

q, p, mass, gravity = sp.symbols("q p mass gravity")
START = np.array([0.5, 0.3, 0.4])


@cache
def body():
    example = sh.catalog.rigid_body()
    return sh.exact(example.system, example.hamiltonian)


@cache
def learned_body(tuned=False):
    example = sh.catalog.rigid_body()
    z = example.sample(example.paper.samples)
    settings = (sh.kernels.Gaussian(example.paper.length_scale), example.paper.ridge())
    return sh.fit(example.system, z, body().vector_field(z), *(() if tuned else settings))


def body_period(z):
    """From Jacobi's solution, for inverse moments 0.1 < 1 < 10 and an orbit about the last axis."""
    a, b, c = 0.1, 1, 10
    energy, casimir = z**2 @ [b, a, c], z @ z
    rate = (c - b) * (energy - a * casimir)
    return 4 * ellipk((b - a) * (c * casimir - energy) / rate) / np.sqrt(rate)


def falling(g):
    """A particle above a floor."""
    chart = sh.Chart([q, p], bounds={q: (-1, None)})
    system = sh.PoissonSystem(chart, {(q, p): 1}, parameters={mass: 4, gravity: g})
    return sh.exact(system, p**2 / (2 * mass) + mass * gravity * q)


def drift(values):
    return np.abs(values / values[0] - 1).max()


def test_a_free_particle_has_its_mass():
    assert np.allclose(falling(0).simulate([0, 2], [0, 1]), [[0, 2], [0.5, 2]], rtol=0, atol=1e-15)


def test_the_edge_of_the_chart_stops_one_start_and_spares_the_others():
    with pytest.raises(sh.IntegrationError, match=r"start 1 stopped at t = 2, .*edge of the chart") as caught:
        falling(1).simulate([[9, 0], [1, 0]], [0, 1, 3])
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.time == pytest.approx(2, abs=1e-12)
    assert np.allclose(error.states[:, :, 0], [[9, 8.5, 4.5], [1, 0.5, np.nan]], equal_nan=True)


@pytest.mark.parametrize("periods", [np.array([0, 50]), np.arange(51), -np.arange(51)])
def test_fifty_periods_return_to_the_start(periods):
    assert np.abs(body().simulate(START, periods * body_period(START)) - START).max() < 1e-7


def test_a_model_agrees_with_scipy_on_its_own_right_hand_side():
    model, t = learned_body(), np.linspace(0, 30, 31)
    f = pickle.loads(pickle.dumps(model.right_hand_side()))
    explicit = solve_ivp(f, (0, 30), START, "DOP853", t, rtol=1e-11, atol=1e-12)
    implicit = solve_ivp(
        f, (0, 2), START, "Radau", t[:3], jac=f.jacobian, vectorized=True, rtol=1e-8, atol=1e-9
    )
    path = model.simulate(START, t)
    assert np.abs(path - explicit.y.T).max() < 1e-7
    assert np.abs(path[:3] - implicit.y.T).max() < 1e-6


def test_the_right_hand_side_refuses_bad_states():
    f = falling(1).right_hand_side()
    for state in ([-2, 0], [np.nan, 0], [1, 2, 3]):
        with pytest.raises(sh.InputError):
            f(0, np.array(state, float))


def test_many_starts_equal_single_ones():
    starts, t = 0.5 * sh.catalog.rigid_body().sample(40), np.linspace(0, 20, 7)
    paths = learned_body().simulate(starts, t)
    assert paths.shape == (40, 7, 3)
    assert np.array_equal(paths, [learned_body().simulate(start, t) for start in starts])


def test_the_learned_body_does_not_drift_in_ten_thousand_periods():
    model = learned_body()
    path = model.simulate(START, np.linspace(0, 10_000 * body_period(START), 5000))
    assert drift((path**2).sum(axis=1)) < 1e-12
    assert drift(model.hamiltonian(path)) < 1e-9


@pytest.mark.slow
def test_a_logarithmic_casimir_does_not_drift_in_ten_thousand_periods():
    x, y, z = sp.symbols("x y z", positive=True)
    system = sh.PoissonSystem([x, y, z], {(x, y): x * y, (y, z): 2 * y * z, (z, x): 3 * z * x})
    truth = sh.exact(system, 2 * x + 3 * y + z)
    states = np.random.default_rng(0).uniform(0.4, 2, (300, 3))
    model = sh.fit(system, states, truth.vector_field(states), sh.kernels.Gaussian(2.5), 1e-7)
    period = 2 * np.pi / 6  # Small oscillations about (1, 1, 1), at the frequency sqrt(2*3*1*(2 + 3 + 1)).
    for dynamics in (truth, model):
        path = dynamics.simulate([1.3, 0.9, 1.1], np.linspace(0, 10_000 * period, 2000))
        assert np.ptp(path[:, 0]) > 0.3
        assert drift(np.log(path) @ [2, 3, 1]) < 1e-12
        assert drift(dynamics.hamiltonian(path)) < 1e-9


def test_a_tightly_tuned_model_simulates_to_its_rounding_floor():
    model, t = learned_body(tuned=True), np.linspace(0, 20 * body_period(START), 500)
    path = model.simulate(START, t, tolerance=1e-15)
    assert np.array_equal(path, model.simulate(START, t, tolerance=max(model.rounding_floor, 1e-15)))
    assert drift((path**2).sum(axis=1)) < 1e-12
    assert np.abs(model.hamiltonian(path) - model.hamiltonian(START)).max() < 10 * model.energy_floor
    assert np.abs(path - body().simulate(START, t)).max() < 1e-4


@pytest.mark.parametrize("start", [[0, 0, 0], [0, 0, 0.7], [0, 0.7, 0], [1e-7, 0, 0.7], [1e-9, 1e-9, 1e-9]])
def test_equilibria_stay_put(start):
    t = np.linspace(0, 100, 11)
    assert np.abs(body().simulate(start, t) - start).max() < 3e-7
    assert np.abs(learned_body(tuned=True).simulate(start, t) - start).max() < 1e-5


@pytest.mark.parametrize(("order", "step"), [(2, 0.01), (4, 0.05), (6, 0.1), (8, 0.2)])
def test_each_fixed_step_method_shows_its_order(order, step):
    t = [0, 4]
    truth = body().simulate(START, t, tolerance=1e-15)
    coarse, fine = (
        np.linalg.norm(body().simulate(START, t, method=f"gauss{order}", step=h) - truth)
        for h in (step, step / 2)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.3)


def test_projection_is_a_choice():
    model, t = learned_body(), np.linspace(0, 100, 1001)

    def energy_drift(**settings):
        return drift(model.hamiltonian(model.simulate(START, t, **settings)))

    assert energy_drift(method="gauss2", conserve=True) < 1e-9 < 1e-7 < energy_drift(method="gauss2")
    assert energy_drift(tolerance=1e-4) < 1e-9 < 1e-7 < energy_drift(tolerance=1e-4, conserve=False)


def test_a_dissipative_system_loses_its_energy():
    damped = sh.exact(sh.System([q, p], [[0, 1], [-1, -2]]), (q**2 + p**2) / 2)
    t = np.linspace(0, 30, 16)
    assert np.allclose(damped.simulate([1, 0], t)[:, 0], (1 + t) * np.exp(-t), rtol=1e-7, atol=0)


@pytest.mark.parametrize("keeps_casimir", [True, False])
def test_forces_free_the_energy_and_the_casimirs_that_they_change(keeps_casimir):
    example = sh.catalog.rigid_body()
    x, y, z = example.system.coordinates
    force = (x * z**2, 0, -z * x**2) if keeps_casimir else (0, 0, -z)
    states = example.sample(30)
    velocities = body().vector_field(states) + 0.1 * np.array(
        [sp.lambdify([x, y, z], force)(*s) for s in states]
    )
    model = sh.fit(
        example.system, states, velocities, kernel=False, known=example.hamiltonian, forces=[force]
    )
    t = np.linspace(0, 20, 41)
    path = model.simulate(START, t, tolerance=1e-8)
    reference = solve_ivp(model.right_hand_side(), (0, 20), START, "DOP853", t, rtol=1e-11, atol=1e-12)
    assert np.abs(path - reference.y.T).max() < 1e-5
    assert drift(model.hamiltonian(path)) > 0.1
    assert (drift((path**2).sum(axis=1)) < 1e-14) == keeps_casimir


def test_a_forecast_that_leaves_the_data_says_when():
    model, start, t = learned_body(), [1.0, 0.9, 0.5], np.linspace(0, 1, 2001)
    with pytest.warns(sh.ExtrapolationWarning, match="start 1 leaves the region .* at t = ") as caught:
        paths = model.simulate([START, start], t)
    (warning,) = caught
    assert warning.filename == __file__
    assert np.isnan(warning.message.times[0])
    assert 1.2 < np.abs(paths[1, np.searchsorted(t, warning.message.time)]).max() < 1.3
    with pytest.warns(sh.ExtrapolationWarning, match="starts outside"):
        model.simulate([2, 0, 0], [5, 5.1])


def test_a_winding_angle_raises_no_alarm():
    system = sh.PoissonSystem(sh.Chart([q, p], periodic={q: 2 * sp.pi}), {(q, p): 1})
    states = np.random.default_rng(0).uniform([-np.pi, -3], [np.pi, 3], (200, 2))
    velocities = np.column_stack([states[:, 1], -np.sin(states[:, 0])])
    model = sh.fit(system, states, velocities, sh.kernels.Gaussian(3), 1e-8)
    with warnings.catch_warnings(action="error"):
        path = model.simulate([100 * np.pi, 2.8], np.linspace(0, 100, 101))
    assert (np.diff(path[:, 0]) > 1.9).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"t": 10}, r"such as \[0, 10\]"),
        ({"t": []}, "shape"),
        ({"t": [0, 2, 1]}, r"t\[1\] is 2.0 and t\[2\] is 1.0"),
        ({"t": [0, np.nan]}, r"t\[1\] is nan"),
        ({"t": ["0", "1"]}, "real numbers"),
        ({"t": [0, 1j]}, "real numbers"),
        ({"z0": [1, 2, 3]}, "shape"),
        ({"z0": [[0, 0], [0, np.nan]]}, "1"),
        ({"z0": [-3, 0]}, "chart"),
        ({"method": "rk4"}, "gauss4"),
        ({"step": 0.1}, "chooses its own"),
        ({"method": "gauss4", "step": 0}, "positive"),
        ({"method": "gauss4", "tolerance": 1e-6}, "fixed steps"),
        ({"tolerance": 0}, "from 1e-15"),
        ({"conserve": "no"}, "True, False"),
    ],
)
def test_bad_arguments_are_named(arguments, words):
    with pytest.raises(sh.InputError, match=words):
        falling(0).simulate(**{"z0": [0, 0], "t": [0, 1], **arguments})


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises(sh.LimitError, match="GB"):
        falling(0).simulate(np.zeros((10**6, 2)), np.arange(10**6))


@pytest.mark.parametrize("distance", [100, 1000, 3777, 20_000])
@pytest.mark.parametrize("pull", [0, 1e-5])
def test_a_long_free_flight_does_not_leap_over_a_barrier(distance, pull):
    plane = sh.PoissonSystem([q, p], {(q, p): 1}, parameters={gravity: pull})
    barrier = sh.exact(plane, p**2 / 2 + 10 * sp.exp(-(q**2)) - gravity * q)
    assert barrier.simulate([-distance, 1], [0, 1.5 * distance])[-1, 1] < -0.9
