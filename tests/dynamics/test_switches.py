from functools import cache

import numpy as np
import pytest
import sympy as sp

import symham as sh

q, p, u, a, b = sp.symbols("q p u a b", real=True)
PLANE = sh.PoissonSystem([q, p], {(q, p): 1}, parameters={a: 1, b: 1})


@cache
def block():
    """On a spring of stiffness a, with dry friction b, pushed by u."""
    return sh.exact(PLANE, (p**2 + a * q**2) / 2, forces=[[0, u - b * sp.sign(p)]], inputs=[u])


@cache
def ball():
    return sh.exact(PLANE, p**2 / 2 + sp.Piecewise((-1000 * q, q < 0), (q, True)))


def test_a_ball_keeps_its_energy_and_its_period_on_a_hard_floor():
    assert np.ptp(ball().hamiltonian(ball().simulate([1, 0], np.linspace(0, 30, 30001)))) < 1e-13
    period = 2 * np.sqrt(2) * 1.001
    assert np.allclose(ball().simulate([1, 0], [0, -100 * period])[1], [1, 0], rtol=0, atol=1e-10)


def test_a_ball_at_rest_on_the_floor_stays_there():
    assert np.abs(ball().simulate([0, 0], [0, 1, 50])).max() < 1e-14


def test_a_block_stops_where_friction_holds_it():
    path = block().simulate([1, 0], [0, np.pi, 2 * np.pi, 50], inputs={u: 0}, parameters={b: 0.3})
    assert np.allclose(path, [[1, 0], [-0.4, 0], [-0.2, 0], [-0.2, 0]], rtol=0, atol=1e-10)


def test_a_stuck_block_starts_when_it_is_pushed_hard_enough():
    # It stops at t = 2 - sqrt(2), and the ramp overcomes the friction at t = 2.
    t, stop = np.array([0, 1, 2, 5.0]), 2 - np.sqrt(2)
    path = block().simulate([0, 0.5], t, inputs={u: t / 2}, parameters={a: 0})
    rest = stop / 2 - stop**2 / 2 + stop**3 / 12
    assert np.allclose(path[1:], [[rest, 0], [rest, 0], [rest + 27 / 12, 9 / 4]], rtol=0, atol=1e-10)
    kick = sh.Signal([0, 3, 4, 9], [0, -3, 0, 0], "step")
    path = block().simulate([0, 0], [0, 3, 9], inputs={u: kick}, parameters={a: 0})
    assert np.allclose(path, [[0, 0], [0, 0], [-3, 0]], rtol=0, atol=1e-10)


def test_friction_may_stand_in_the_bundle_map():
    rubbing = sh.exact(sh.System([q, p], [[0, 1], [-1, -0.3 / sp.Abs(p)]]), (p**2 + q**2) / 2)
    assert np.allclose(rubbing.simulate([1, -1e-9], [0, 20])[1], [-0.2, 0], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "barrier",
    [
        1e5 * sp.exp(-((q / 0.001) ** 2)),
        1e5 * sp.exp(-((q / 0.001) ** 2)) + 1e-9 * sp.besselj(0, q),  # This has no Taylor steps.
        5 * (1 - sp.tanh(q / 0.001)),
        (0.001 / q) ** 12,
        1e9 * sp.Max(0, -q) ** 2.5,
    ],
)
def test_nothing_passes_a_narrow_barrier(barrier):
    well = sh.exact(PLANE, (p**2 + q**2) / 2 + barrier)
    paths = well.simulate(np.c_[np.linspace(1, 2, 20), np.zeros(20)], np.linspace(0, 6, 50))
    assert paths[..., 0].min() > -0.001
    assert np.ptp(well.hamiltonian(paths[-1])) < 1e-12


def test_a_short_pulse_in_a_formula_is_felt_in_full():
    pulse = sp.Piecewise((1e4, (sh.time >= 5) & (sh.time < 5.0001)), (0, True))
    end = block().simulate([0, 0], [0, 10], inputs={u: pulse}, parameters={a: 0, b: 0})[1]
    assert np.allclose(end, [5 - 5e-5, 1], rtol=1e-9, atol=0)


def test_a_square_wave_from_a_floor_is_followed():
    wave = sh.exact(PLANE, p**2 / 2 - q * (sp.Mod(sp.floor(sh.time), 2) - sp.S.Half))
    assert np.allclose(wave.simulate([0, 0], [0, 200])[1], [-50, 0], rtol=0, atol=1e-9)


@pytest.mark.parametrize("amplitude", [1e-4, 1e-9])
def test_a_small_swing_across_a_guard_keeps_its_digits(amplitude):
    well = sh.exact(PLANE, p**2 / 2 - sp.Piecewise((sp.sin(q) / q, sp.Ne(q, 0)), (1, True)))
    assert well.simulate([amplitude, 0], [0, np.pi * 3**0.5])[1, 0] == pytest.approx(
        -amplitude, rel=1e-9, abs=0
    )
    assert well.vector_field([1e-9, 0])[1] == pytest.approx(-1e-9 / 3, rel=1e-14, abs=0)


def test_the_base_of_a_power_may_start_at_zero():
    well = sh.exact(PLANE, p**2 / 2 + 0.4 * sp.Abs(q) ** 2.5)
    assert well.crossings([0, 1], (0, 7), q, direction=1)[0] == pytest.approx([6.436130919], abs=2e-9)


def test_the_last_coefficients_may_vanish_and_projection_costs_no_digits():
    s, e = sp.symbols("s e", real=True)
    clocked = sh.exact(sh.PoissonSystem([q, p, s, e], {(q, p): 1, (s, e): 1}), p**2 / 2 + e - q * s**30)
    ends = clocked.simulate([[0, 0, 0, 0], [0, 1, 0, 0]], [0, 1])[:, 1, :2]
    assert np.allclose(ends, [[1 / 992, 1 / 31], [1 + 1 / 992, 1 + 1 / 31]], rtol=1e-9, atol=0)


def test_tangents_cross_switches_and_follow_sticking():
    def differences(dynamics, start, t, **options):
        shifted = np.add(start, 1e-6 * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]))
        ends = dynamics.simulate(shifted, t, tolerance=1e-14, **options)
        return np.stack([ends[0] - ends[1], ends[2] - ends[3]], axis=-1) / 2e-6

    options, t = {"inputs": {u: 0}, "parameters": {b: 0.3}}, [0, 4, 9]
    expected = differences(block(), [1, 0.2], t, **options)
    assert np.allclose(block().flow_jacobian([1, 0.2], t, **options), expected, rtol=0, atol=1e-7)


def test_a_step_of_the_energy_refracts_or_reflects():
    step = sh.exact(PLANE, p**2 / 2 + sp.Piecewise((a, (q > 1) & (q < 2)), (0, True)))
    heights = np.array([1e9, 2.0001, 1.5, -6])
    ends = step.simulate([0, 2], [0, 3], parameters={a: heights})[:, 1]
    assert np.allclose(ends, [[-4, -2], [-4, -2], [5, 2], [6.5, 2]], rtol=0, atol=1e-12)
    assert np.allclose(step.simulate(ends, [3, 0], parameters={a: heights})[:, 1], [0, 2], rtol=0, atol=1e-12)
