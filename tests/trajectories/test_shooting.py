"""The linear algebra of a pass, against closed forms for a harmonic oscillator and against dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.trajectories.kalman import Filter
from symham.trajectories.measurements import Measurements
from symham.trajectories.mesh import Scheme
from symham.trajectories.noise import estimated_noise
from symham.trajectories.readings import Readings
from symham.trajectories.recording import Recording
from symham.trajectories.regression import as_integrals
from symham.trajectories.smoothing import Noise, Smoothing
from symham.trajectories.start import Start
from symham.trajectories.states import at_samples

q, p = sp.symbols("q p")
OSCILLATOR = sh.exact(sh.PoissonSystem([q, p], {(q, p): 1}), (q**2 + p**2) / 2)


def rotations(t):
    return np.moveaxis(np.array([[np.cos(t), np.sin(t)], [-np.sin(t), np.cos(t)]]), -1, 0)


def measured(runs):
    return Measurements.of(Recording.checked(runs, OSCILLATOR.system), OSCILLATOR)


def smoothed(start, measurement, process):
    units = start.grid.sensors.states.spreads**-2
    return Smoothing.around(
        start.grid, start.path, OSCILLATOR, Noise(measurement * units, process * units)
    ).settled()


def test_the_filter_is_generalised_least_squares():
    random, (count, m, b) = np.random.default_rng(0), (6, 3, 2)
    transitions, shocks = random.normal(size=(2, count, m + b, b))
    errors, effects = random.uniform(0.1, 1, (count, m)), random.normal(size=(count, m + b))
    chain = Filter.of(transitions, shocks, errors, np.arange(count) == 0, 1, doubt=2.0)
    # Each reading as a constant plus a row on the unit draws: the start, the disturbances and the errors.
    draws = np.eye(1 + b + count * (b + m))
    state, rows = 2 * draws[1 : 1 + b], []
    for e, own in enumerate(draws[1 + b :].reshape(count, b + m, -1)):
        outputs = transitions[e] @ state + shocks[e] @ own[:b] + np.outer(effects[e], draws[0])
        state = outputs[m:]
        rows.extend(outputs[:m] + errors[e, :, None] * own[b:])
    constants, design = np.array(rows)[:, 0], np.array(rows)[:, 1:]
    filtered = chain.whitened(effects[..., None].copy())[..., 0]
    assert filtered[:, :m].ravel() == pytest.approx(
        np.linalg.solve(np.linalg.cholesky(design @ design.T), constants)
    )
    inverse = np.linalg.pinv(design)
    assert np.hstack(chain.smoothed(filtered)[1:]).ravel() == pytest.approx(-(inverse @ constants)[b:])
    assert np.hstack(chain.leverages()).ravel() == pytest.approx(np.diag(inverse @ design)[b:])


def test_without_process_noise_the_path_is_the_least_squares_orbit():
    t = np.linspace(0, 3, 16)
    z = rotations(t) @ [1, 0.5] + 0.05 * np.random.default_rng(0).standard_normal((16, 2))
    start, squares, *_ = np.linalg.lstsq(rotations(t).reshape(-1, 2), z.ravel())
    measurements = measured((t, z))
    smoothing = smoothed(Start.of(measurements, OSCILLATOR), 0.05**2, 0.0)
    assert at_samples(measurements, smoothing.grid, smoothing.at_samples, OSCILLATOR) == pytest.approx(
        rotations(t) @ start, abs=1e-8
    )
    assert smoothing.misfit == pytest.approx(squares[0] / 0.05**2)
    rows = as_integrals(smoothing)
    assert np.sum(rows.residuals(OSCILLATOR) ** 2) == pytest.approx(smoothing.misfit)
    field = 1.001 * OSCILLATOR.vector_field(rows.states)
    start, squares, *_ = np.linalg.lstsq(rotations(1.001 * t).reshape(-1, 2), z.ravel())
    assert np.sum(rows.misfit(OSCILLATOR, field) ** 2) == pytest.approx(squares[0] / 0.05**2, rel=1e-4)


@pytest.mark.parametrize("stages", [3, 4])
def test_the_order_is_one_less_than_twice_the_stages(stages):
    def error(step):
        t = np.array([0, step])
        grid = Start.of(measured([(t, rotations(t) @ z) for z in ([1, 0], [0, 1])]), OSCILLATOR).grid
        mesh = replace(grid.mesh, scheme=Scheme.of(stages))
        start = Start(replace(grid, mesh=mesh), np.zeros((len(mesh), stages + 1, 2)), OSCILLATOR, None)
        return np.sqrt(smoothed(start, 1e-6, 0.0).settled(to_rounding=True).misfit)

    assert np.log2(error(0.8) / error(0.4)) == pytest.approx(2 * stages, abs=0.2)


def test_condensed_readings_keep_the_squared_error_of_any_polynomial():
    random = np.random.default_rng(0)
    t = np.sort(random.uniform(0, 20, 3000))
    z = np.where(
        random.random((3000, 2)) < 0.3, np.nan, rotations(t) @ [1, 0] + random.normal(0, 0.1, (3000, 2))
    )
    measurements = measured((t, z))
    mesh, _ = measurements.first_readings()
    readings, (rows, _, places) = Readings.on(mesh, measurements.used), mesh.samples
    assert readings.weights.size < np.isfinite(z).sum() / 3

    def excess(curve):
        whole = np.nansum((measurements.used[rows] - curve(places)[:, None]) ** 2)
        return whole - np.sum(readings.weights * (readings.values - curve(readings.places)) ** 2)

    assert excess(np.polynomial.Polynomial(random.normal(size=6))) == pytest.approx(excess(np.zeros_like))


def test_errors_of_measurement_are_told_from_those_of_the_model():
    random, t = np.random.default_rng(0), 0.3 * np.arange(1500)
    kicks = np.sqrt(1e-3 * 0.3) * random.standard_normal((len(t), 2, 1))
    z = (rotations(t) @ (np.cumsum(rotations(-t) @ kicks, axis=0) + np.array([[3], [0]])))[..., 0]
    measurements = measured((t, z + [0.02, 0.06] * random.standard_normal(z.shape)))
    # The model's errors are constant over an element, so each kick gets an element of its own.
    start = Start.of(replace(measurements, resolution=replace(measurements.resolution, fine=0.0)), OSCILLATOR)
    noise, spreads = estimated_noise(smoothed(start, 1e-2, 1e-2), 0), start.grid.sensors.states.spreads
    assert np.sqrt(noise.measurement) * spreads == pytest.approx([0.02, 0.06], rel=0.15)
    assert np.mean(noise.process * spreads**2) == pytest.approx(1e-3, rel=0.3)


@pytest.mark.parametrize("noise", [0, 1e-5, 0.1])
def test_the_time_scale_is_found_under_noise(noise):
    t = 0.002 * np.arange(20_000)
    z = rotations(t) @ [1, 0] + noise * np.random.default_rng(0).standard_normal((len(t), 2))
    resolution = measured((t, z)).resolution
    assert 1 < resolution.coarse < 3
    assert 0.1 < resolution.fine <= resolution.coarse


def test_a_quick_bounce_is_no_spike():
    t = np.linspace(0, 9, 300)
    z = np.column_stack([np.sin(t), np.cos(t) * np.tanh(40 * np.sin(t + 0.3))])
    z[50, 1] += 0.5
    assert np.argwhere(measured((t, z)).aside).tolist() == [[50, 1]]
