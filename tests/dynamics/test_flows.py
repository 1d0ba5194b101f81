"""Inputs, events, stiffness and tangent maps, against closed forms."""

from functools import cache

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import solve_ivp
from scipy.special import ellipk
from sympy.codegen.cfunctions import expm1, log1p

import symham as sh
from symham.codegen.flow import taylor_module
from symham.derivation.equation import Request, equation_of

q, p, u, k, c = sp.symbols("q p u k c", real=True)
PLANE = sh.PoissonSystem([q, p], {(q, p): 1}, parameters={k: 1, c: 0})


@cache
def driven(stiffness=1):
    return sh.exact(PLANE.with_parameters({k: stiffness}), (p**2 + k * q**2) / 2 - q * u, inputs=[u])


@cache
def damped(friction=0, stiffness=1):
    return sh.exact(PLANE.with_parameters({c: friction, k: stiffness}), (p**2 + k * q**2) / 2, [[0, -c * p]])


@cache
def henon_heiles():
    example = sh.catalog.get("henon_heiles")
    return sh.exact(example.system, example.hamiltonian)


@pytest.mark.parametrize("frequency", [0.5, 3.0])
@pytest.mark.parametrize("options", [{}, {"method": "gauss10", "step": 0.1}])
def test_a_driven_oscillator(frequency, options):
    def solution(t):
        return np.array([np.cos(frequency * t), -frequency * np.sin(frequency * t)]).T / (1 - frequency**2)

    for t in (np.linspace(2, 40, 9), np.linspace(2, -40, 9)):
        path = driven().simulate(solution(t[0]), t, inputs={u: sp.cos(frequency * sh.time)}, **options)
        assert np.abs(path - solution(t)).max() < 1e-9


@pytest.mark.parametrize(("hold", "end"), [("step", 1.5), ("linear", 2), (None, 2)])
def test_a_signal_runs_as_its_hold_says(hold, end):
    inputs = {u: sh.Signal([0, 1, 2, 3], [0, 1, 0, 0], hold)}
    there = driven(0).simulate([0, 0], [0, 3], inputs=inputs)[1]
    assert there == pytest.approx([end, 1], abs=1e-14)
    assert driven(0).simulate(there, [3, 0], inputs=inputs)[1] == pytest.approx([0, 0], abs=1e-14)


def test_a_smooth_signal_drives_as_its_formula_does():
    t = np.arange(0, 100.0)
    sampled = driven().simulate([1, 0], t, inputs={u: sh.Signal(t, np.cos(2.0 * t), "smooth")})
    assert np.abs(sampled - driven().simulate([1, 0], t, inputs={u: sp.cos(2.0 * sh.time)})).max() < 1e-6


def test_a_short_pulse_is_felt_in_full():
    pulse = sh.Signal([0, 5, 5.0001, 10], [0, 1e4, 0, 0], "step")
    assert driven(0).simulate([0, 0], [0, 10], inputs={u: pulse})[1, 1] == pytest.approx(1, rel=1e-10)


def test_only_a_steady_energy_is_kept():
    path = driven().simulate([1, 0], np.linspace(0, 1000, 50), inputs={u: 2}, tolerance=1e-4)
    assert np.ptp(driven().hamiltonian(path, {u: 2})) < 1e-14


def test_a_bad_input_is_named():
    t = 0.1 * np.arange(4)
    assert np.isfinite(driven().simulate([0, 0], t, inputs={u: sh.Signal([0, 0.3], [1, 2])})).all()
    for inputs, words in [
        (None, "depends on the input u"),
        ({u: sh.Signal([0, 0.29], [1, 2])}, "input u is too short"),
        ({u: [1, 2, np.nan, 4]}, "input u must be finite, but it is nan at t = 0.2"),
        ({u: [1, 2]}, "input u must be a Signal"),
        ({u: q}, "Undeclared symbol q in the input u"),
    ]:
        with pytest.raises(sh.InputError, match=words):
            driven().simulate([0, 0], t, inputs=inputs)


def test_each_start_may_have_its_own_parameter():
    rates = np.linspace(1, 3, 11)
    for starts in ([1, 0], [[1, 0]] * 11):
        assert np.allclose(
            damped().simulate(starts, [0, 5], parameters={k: rates**2})[:, 1, 0], np.cos(5 * rates)
        )
    with pytest.raises(sh.InputError, match="each of 2 starts"):
        damped().simulate([[1, 0]] * 2, [0, 5], parameters={k: rates})


def test_no_pair_of_crossings_is_missed():
    times, states = damped().crossings([0, 1], (0, 3), q - 0.999999)
    assert times == pytest.approx([1.569382113, 1.572210540], abs=3e-9)
    assert states[:, 0] == pytest.approx(0.999999, abs=1e-15)
    for direction, turns in [(1, [2]), (-1, [1, 3]), (0, [1, 2, 3])]:
        assert damped().crossings([0, 1], (0, 10), q, direction)[0] / np.pi == pytest.approx(turns, abs=1e-10)
    assert damped().crossings([0, 1], (0, -10), q, 1)[0] / np.pi == pytest.approx([-2], abs=1e-10)


def test_an_event_may_be_far_quicker_than_the_motion():
    times = damped(0, 0).crossings([0, 1], (0, 10), sp.sin(100.0 * q))[0]
    assert times == pytest.approx(np.arange(1, 319) * np.pi / 100, abs=1e-11)


def test_crossings_may_fill_many_slices():
    assert len(damped().crossings([0, 1], (0, 100_000.5 * np.pi), q)[0]) == 100_000


def test_a_pendulum_has_its_period():
    pendulum, angles = sh.exact(PLANE, p**2 / 2 - sp.cos(q)), np.array([0.1, 1, 2, 3.1])
    found = pendulum.crossings(np.c_[angles, 0 * angles], (0, 20_000), p, direction=-1)
    for angle, (times, states) in zip(angles, found, strict=True):
        period = 4 * ellipk(np.sin(angle / 2) ** 2)
        assert times == pytest.approx(period * np.arange(1, 20_000 // period + 1), rel=1e-9)
        assert np.allclose(states, [angle, 0], rtol=0, atol=1e-12)


def test_a_trajectory_ends_at_its_event():
    paths = damped().simulate([[0, 1], [0, 0.4]], [0, 0.5, 0.6, 9], until=q - 0.5)
    assert np.array_equal(np.isnan(paths[..., 0]), [[0, 0, 1, 1], [0, 0, 0, 0]])


def test_a_start_that_blows_up_leaves_its_neighbours_alone():
    dynamics, t = sh.exact(PLANE, q**2 * p), [0, 0.5, 1.5]
    starts = np.c_[[0.1, 0.2, 1, 0.3, -1, 0.5], np.ones(6)]
    with pytest.raises(sh.IntegrationError, match=r"start 2 stopped .* blows up") as caught:
        dynamics.simulate(starts, t)
    assert caught.value.time == pytest.approx(1, abs=1e-9)
    for row in (0, 1, 3, 4, 5):
        assert np.array_equal(caught.value.states[row], dynamics.simulate(starts[row], t))


@pytest.mark.parametrize("friction", [1e3, 1e6, 1e9])
def test_a_stiff_decay(friction):
    slow = 2 / (friction + np.sqrt(friction**2 - 4))
    t = np.linspace(0, friction, 50)
    assert damped(friction).simulate([1, 0], t)[1:, 0] == pytest.approx(
        np.exp(-slow * t[1:]) / (1 - slow**2), rel=1e-9
    )


def test_a_relaxation_oscillation_agrees_with_scipy():
    pol, t = sh.exact(PLANE, (p**2 + q**2) / 2, [[0, 1000 * (1 - q**2) * p]]), np.linspace(0, 2000, 11)
    f = pol.right_hand_side()
    reference = solve_ivp(f, (0, 2000), [2, 0], "LSODA", t, jac=f.jacobian, rtol=1e-11, atol=1e-13)
    assert np.abs(pol.simulate([2, 0], t)[:, 0] - reference.y[0]).max() < 1e-6


def test_the_tangent_map_is_symplectic_and_is_the_derivative():
    start, t = np.array([0.1, 0.2, 0.3, 0.1]), np.linspace(0, 20, 5)
    maps, bracket = henon_heiles().flow_jacobian(start, t), np.array(henon_heiles().system.bracket, float)
    assert np.abs(maps @ bracket @ maps.mT - bracket).max() < 1e-8
    ahead, behind = (
        henon_heiles().simulate(start + h * np.eye(4), t, tolerance=1e-14) for h in (1e-6, -1e-6)
    )
    assert np.abs(maps - (ahead - behind).transpose(1, 2, 0) / 2e-6).max() < 1e-7


def test_exponents_pair_up_and_sum_to_zero():
    exponents = henon_heiles().lyapunov([0, -0.1, 0.55, 0.1], 5000)
    assert 0.05 < exponents[0] < 0.2
    assert np.abs(exponents + exponents[::-1]).max() < 2e-3
    assert abs(exponents.sum()) < 1e-9


def test_exponents_outlast_a_state_that_underflows():
    assert damped(3, 2).lyapunov([1, 0], 2000) == pytest.approx([-1, -2], abs=1e-3)


def test_exponents_do_not_depend_on_units():
    scaled = sh.exact(PLANE.with_parameters({c: 0.3}), (k * p**2 + q**2 / k) / 2, [[0, -c * p]])
    exponents = scaled.lyapunov([[1, 0], [1e9, 0]], 200, parameters={k: [1, 1e18]})
    assert np.allclose(exponents, -0.15, rtol=0, atol=0.01)


def test_given_integrals_are_kept_and_false_ones_refused():
    x, y, px, py = symbols = sp.symbols("x y px py", real=True)
    orbit = sh.exact(
        sh.PoissonSystem(symbols, {(x, px): 1, (y, py): 1}), (px**2 + py**2) / 2 - 1 / sp.sqrt(x**2 + y**2)
    )
    lenz = py * (x * py - y * px) - x / sp.sqrt(x**2 + y**2)
    integrals = [x * py - y * px, lenz, lenz.xreplace({x: y, y: x, px: py, py: px})]
    path = orbit.simulate([0.5, 0, 0, 1.7], np.linspace(0, 1000, 99), tolerance=1e-6, conserve=integrals)
    assert np.ptp(sp.lambdify(symbols, lenz)(*path.T)) < 1e-14
    assert np.ptp(orbit.hamiltonian(path)) < 1e-13
    with pytest.raises(sh.InputError, match="px, which this flow does not conserve"):
        orbit.simulate([0.5, 0, 0, 1.7], [0, 1], conserve=[px])


@pytest.mark.parametrize(
    "example", [sh.catalog.heavy_top(), sh.catalog.toda_chain(12)], ids=["unrolled", "rolled"]
)
def test_taylor_steps_agree_with_scipy_and_in_any_lane(example):
    dynamics, starts, t = (
        sh.exact(example.system, example.hamiltonian),
        example.sample(11),
        np.linspace(0, 9, 30),
    )
    paths = dynamics.simulate(starts, t)
    assert np.array_equal(paths, [dynamics.simulate(start, t) for start in starts])
    reference = solve_ivp(dynamics.right_hand_side(), (0, 9), starts[0], "DOP853", t, rtol=1e-12, atol=1e-13)
    assert np.abs(paths[0] - reference.y.T).max() < 1e-9


def test_each_function_has_its_recurrence():
    names = "exp log sin cos tan sinh cosh tanh asin acos atan asinh atanh erf erfc sqrt"
    terms = [getattr(sp, name)(q / (3 + n) + 0.3) for n, name in enumerate(names.split())]
    terms += [
        sp.acosh(q + 3),
        sp.atan2(q, 2 + p),
        (2 + q) ** p,
        (2 + q) ** (k / 3),
        2**q,
        q / (3 + p),
        expm1(q),
        log1p(q / 2),
    ]
    dynamics, t = sh.exact(PLANE, p**2 / 2, [[0, -q + sum(terms) / 100]]), np.linspace(0, 9, 4)
    reference = solve_ivp(dynamics.right_hand_side(), (0, 9), [0.5, 0], "DOP853", t, rtol=1e-13, atol=1e-14)
    assert np.abs(dynamics.simulate([0.5, 0], t, tolerance=1e-13) - reference.y.T).max() < 1e-11
    assert taylor_module(equation_of(dynamics.form, Request()))


def test_a_section_shows_the_crossings_of_each_start():
    starts, (q1, q2, _, p2) = [[0, 0.1, 0.4, 0], [0, 0.2, 0.4, 0]], henon_heiles().system.coordinates
    lines = sh.plot.section(henon_heiles(), starts, (0, 100), q1, over=(q2, p2)).lines
    for line, (_, states) in zip(lines, henon_heiles().crossings(starts, (0, 100), q1, 1), strict=True):
        assert len(states) > 10
        assert np.array_equal(line.get_xydata(), states[:, [1, 3]])
