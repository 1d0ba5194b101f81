"""The linear algebra of a pass, against closed forms for a harmonic oscillator."""

from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.runtime.threads import serial_blas
from symham.trajectories.measurements import Measurements
from symham.trajectories.noise import estimated_noise
from symham.trajectories.recording import Recording
from symham.trajectories.shooting import Noise
from symham.trajectories.smoothing import Smoothing

q, p = sp.symbols("q p")
OSCILLATOR = sh.exact(sh.PoissonSystem([q, p], {(q, p): 1}), (q**2 + p**2) / 2)


@pytest.fixture(autouse=True)
def one_blas_thread():
    with serial_blas():
        yield


def rotations(t):
    return np.moveaxis(np.array([[np.cos(t), np.sin(t)], [-np.sin(t), np.cos(t)]]), -1, 0)


def measured(runs):
    return Measurements.of(Recording.checked(runs, OSCILLATOR.system), OSCILLATOR)


def smoothed(paths, measurement, process):
    units = paths.coordinates.spreads**-2
    return Smoothing.settled(paths, OSCILLATOR, Noise(measurement * units, process * units))


def test_without_process_noise_the_path_is_the_least_squares_orbit():
    t = np.linspace(0, 3, 16)
    z = rotations(t) @ [1, 0.5] + 0.05 * np.random.default_rng(0).standard_normal((16, 2))
    start, squares, *_ = np.linalg.lstsq(rotations(t).reshape(-1, 2), z.ravel())
    measurements = measured((t, z))
    smoothing = smoothed(measurements.splined(), 0.05**2, 0.0)
    assert measurements.as_given(smoothing.at_samples()) == pytest.approx(rotations(t) @ start, abs=1e-8)
    assert smoothing.misfit == pytest.approx(squares[0] / 0.05**2)
    assert np.sum(smoothing.evidence().residuals(OSCILLATOR) ** 2) == pytest.approx(smoothing.misfit)


@pytest.mark.parametrize("stages", [3, 4])
def test_the_order_is_twice_the_stages(stages):
    def error(step):
        t = np.array([0, step])
        paths = measured([(t, rotations(t) @ z) for z in ([1, 0], [0, 1])]).splined()
        return np.sqrt(smoothed(paths.on(replace(paths.mesh, stages=stages)), 1.0, 0.0).misfit)

    assert np.log2(error(0.8) / error(0.4)) == pytest.approx(2 * stages + 1, abs=0.2)


def test_errors_of_measurement_are_told_from_those_of_the_model():
    random, t = np.random.default_rng(0), 0.3 * np.arange(1500)
    kicks = np.sqrt(1e-3 * 0.3) * random.standard_normal((len(t), 2, 1))
    z = (rotations(t) @ (np.cumsum(rotations(-t) @ kicks, axis=0) + np.array([[3], [0]])))[..., 0]
    paths = measured((t, z + [0.02, 0.06] * random.standard_normal(z.shape))).splined()
    smoothing = smoothed(paths, 1e-2, 1e-2)
    noise, _ = estimated_noise(smoothing.shots, smoothing.noise)
    spreads = paths.coordinates.spreads
    assert np.sqrt(noise.measurement) * spreads == pytest.approx([0.02, 0.06], rel=0.15)
    assert np.mean(noise.process * spreads**2) == pytest.approx(1e-3, rel=0.3)


@pytest.mark.parametrize("noise", [0, 1e-5, 0.1])
def test_the_time_scale_is_found_under_noise(noise):
    t = 0.002 * np.arange(20_000)
    z = rotations(t) @ [1, 0] + noise * np.random.default_rng(0).standard_normal((len(t), 2))
    resolution = measured((t, z)).resolution
    assert 1 < resolution.coarse < 3
    assert 0.1 < resolution.fine <= resolution.coarse
