"""Fits to measured data, with default settings."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy as sp

import symham as sh

pytestmark = pytest.mark.filterwarnings("ignore::symham.ExtrapolationWarning")


def forecast_error(model, t, z, angles):
    return np.sqrt(np.mean((model.simulate(z[0], t) - z)[:, :angles] ** 2))


@pytest.mark.slow
def test_pendulum(measured_data):
    theta, omega = sp.symbols("theta omega")
    system = sh.PoissonSystem(sh.Chart([theta, omega], periodic={theta: 2 * sp.pi}), {(theta, omega): 1})
    runs = sh.read_trajectories(measured_data / "pendulum.csv", system)
    model = sh.fit_trajectories(system, [runs[k] for k in (0, 1, 3, 5)], forces=[(0, -omega)])
    assert np.all(np.less([forecast_error(model, *runs[k], angles=1) for k in (2, 4)], [0.005, 0.014]))
    assert len(list(model.kernel.pieces())) == 1  # The bearing's flaws are no detail of the Hamiltonian.


@pytest.mark.slow
def test_lynx_and_hare(measured_data):
    hare, lynx = sp.symbols("Hare Lynx", positive=True)
    table = pd.read_csv(measured_data / "lynx-hare.csv", comment="#", skipinitialspace=True)
    model = sh.fit_trajectories(
        sh.PoissonSystem([hare, lynx], {(hare, lynx): hare * lynx}), [(table.Year, table)]
    )
    years = np.linspace(0, 15, 1501)
    distances = np.linalg.norm(model.simulate(model.states[0][0], years) - model.states[0][0], axis=1)
    closest = 100 + distances[100:].argmin()
    assert distances[closest] < 0.01 * distances.max()
    assert 9 < years[closest] < 11.5
    assert set(sh.formulas.fit_formula(model).coefficients) == {hare, lynx, sp.log(hare), sp.log(lynx)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factors", "columns"), [((1.3, 0.7), 4), ((0.7, 1.3), 2)], ids=["with velocities", "positions alone"]
)
def test_double_pendulum(measured_data, factors, columns):
    theta1, theta2, omega1, omega2, b, c = sp.symbols("theta1 theta2 omega1 omega2 b c")
    angles = sh.Chart([theta1, theta2], periodic={theta1: 2 * sp.pi, theta2: 2 * sp.pi})
    kinetic = omega1**2 / 2 + b * sp.cos(theta1 - theta2) * omega1 * omega2 + c * omega2**2 / 2
    authors, held_out = {b: 0.4913, c: 0.5568}, (2, 5, 8, 12)
    system = sh.lagrangian_system(angles, [omega1, omega2], kinetic, authors)
    runs = sh.read_trajectories(measured_data / "double-pendulum.csv", system)
    model = sh.fit_trajectories(
        system,
        [(t, z[:, :columns]) for k, (t, z) in enumerate(runs) if k not in held_out],
        sh.kernels.Gaussian().on(angles.embedding),
        forces=[system.force([-omega1, 0]), system.force([omega2 - omega1, omega1 - omega2])],
        known=system.energy,
        estimate={b: factors[0] * authors[b], c: factors[1] * authors[c]},
    )
    assert model.parameters == pytest.approx(authors, rel=0.02)
    assert model.force_coefficients[0] > 0
    assert set(sh.formulas.fit_formula(model).coefficients) == {sp.cos(theta1), sp.cos(theta2)}
    assert max(forecast_error(model, *runs[k], angles=2) for k in held_out) < 0.04


@pytest.mark.parametrize(
    ("name", "bounds"),
    [
        pytest.param("silverbox", [0.33, 0.6, 0.33], marks=pytest.mark.slow),
        pytest.param("positioning_stage", [7.5, 7, 7], marks=pytest.mark.slow),
        pytest.param("tracked_double_pendulum", [0.005], marks=pytest.mark.slow),
        pytest.param("video_pendulum", [0.005], marks=pytest.mark.slow),
        ("racquet", [0.04, 0.02]),
    ],
)
def test_the_examples_reach_their_figures(measured_data, name, bounds, monkeypatch):
    monkeypatch.setattr("sys.argv", [name, str(measured_data)])
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))
    assert np.all(np.less(found["errors"], bounds))


@pytest.mark.slow
def test_inertias_for_which_a_learned_hamiltonian_makes_up_are_named(measured_data):
    """Any mixture of the energy and the Casimir can serve as the Casimir of another rigid body."""
    system = sh.catalog.gyroscope().system
    Ix, Iy, _ = system.parameters
    runs = sh.read_trajectories(measured_data / "racquet.csv", system)
    with pytest.warns(sh.UndeterminedWarning):
        model = sh.fit_trajectories(system, runs, estimate={Ix: 0.5, Iy: 0.5})
    assert min(model.parameters.values()) > 0
    assert set(model.undetermined) & {Ix, Iy}
