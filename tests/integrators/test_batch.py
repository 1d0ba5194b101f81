import math
import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from scipy.integrate import DOP853
from scipy.special import ellipj

from symham.integrators import tableaus
from symham.integrators import trip as status
from symham.integrators.batch import NO_SCHEDULE, Integrator
from symham.integrators.outcome import IntegrationError

OSCILLATORS, TOP, BLOW_UP, ROOT, KINK, SLIDING, CHAIN, PENDULUM, DECAY = range(9)


@njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
def field(z, data, out):
    """Every equation of these tests, to compile once. data[0] picks one."""
    if data[0] == OSCILLATORS:
        for k in range(int(data[1])):
            out[2 * k], out[2 * k + 1] = data[2 + 2 * k] * z[2 * k + 1], -data[3 + 2 * k] * z[2 * k]
    elif data[0] == TOP:  # Solved by Jacobi's sn, cn and dn.
        out[0], out[1], out[2] = z[1] * z[2], -z[0] * z[2], -0.51 * z[0] * z[1]
    elif data[0] == BLOW_UP:
        out[0] = z[0] ** 2
    elif data[0] == ROOT:
        out[0], out[1] = -1.0, math.sqrt(z[0])
    elif data[0] == KINK:
        out[0], out[1] = z[1], -np.sign(z[0])
    elif data[0] == SLIDING:
        out[0] = -1.0 if z[0] > 0 else 1.0
    elif data[0] == CHAIN:
        for i in range(40):
            out[i] = (z[i - 1] if i else 0.0) - z[i]
    elif data[0] == PENDULUM:
        out[0], out[1] = z[1], math.sin(z[0])
    else:
        out[0] = -z[0]


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def first_is_positive(z, data):
    return z[0] > 0


@njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
def top_invariants(z, data, out):
    """The top's two invariants, and their sum, which depends on them."""
    out[0], out[1], out[2], out[3] = z[0] ** 2 + z[1] ** 2, 2 * z[0], 2 * z[1], 0.0
    out[4], out[5], out[6], out[7] = 0.51 * z[0] ** 2 + z[2] ** 2, 1.02 * z[0], 0.0, 2 * z[2]
    for i in range(4):
        out[8 + i] = out[i] + out[4 + i]


def run(data, start, times, inside=None, watch=None, invariants=None, passengers=0, **choices):
    starts = np.atleast_2d(np.asarray(start, float))
    sizes = dict.fromkeys(["dimension", "shown"], starts.shape[1])
    sizes |= dict.fromkeys(["coordinates", "moving"], starts.shape[1] - passengers)
    given = {"field": field, "inside": inside, "watch": watch, "invariants": invariants}
    functions = {role: lambda f=f: f for role, f in given.items() if f}
    integrator = Integrator({"tolerance": 1e-10, **sizes}, np.array(data, float), functions)
    return integrator.run(starts, times, NO_SCHEDULE, tuple(choices.items()))


def top(times, **settings):
    return run([TOP], [0, 1, 1], times, **settings)


def top_error(times, **settings):
    return np.abs(top(times, **settings).checked(True) - np.transpose(ellipj(times, 0.51)[:3])).max()


def projected():
    return {"invariants": top_invariants, "invariant_count": 3}


def test_the_tableau_is_that_of_scipy():
    assert np.array_equal(tableaus.STAGES[:12, :12], DOP853.A)
    assert np.array_equal(tableaus.STAGES[12, :12], DOP853.B)
    assert np.array_equal(tableaus.STAGES[13:], DOP853.A_EXTRA)
    assert np.array_equal(tableaus.ERRORS[:, :13], [DOP853.E5, DOP853.E3])
    assert np.array_equal(tableaus.DENSE, DOP853.D)


@pytest.mark.parametrize("count", [2, 7, 20001])
@pytest.mark.parametrize("end", [200.0, -200.0])
def test_any_spacing_and_direction_of_outputs_is_accurate(count, end):
    assert top_error(np.linspace(0, end, count)) < 1e-7


def test_outputs_do_not_change_the_steps():
    few, many = top(np.array([0, 50.0])), top(np.linspace(0, 50, 10001))
    assert few.steps == many.steps
    assert np.array_equal(few.states[0, -1], many.states[0, -1])


def test_the_error_follows_the_tolerance():
    for tolerance in (1e-5, 1e-8, 1e-12):
        assert top_error(np.linspace(0, 10, 50), tolerance=tolerance) < 30 * tolerance


def test_times_may_repeat_start_late_or_be_one():
    times = np.array([0, 0, 1, 1, 2.0])
    assert top_error(times) < 1e-9
    assert np.array_equal(top(times + 1.7e9).states, top(times).states)
    assert np.array_equal(top(np.array([3.0])).checked(), [[[0, 1, 1]]])


@pytest.mark.parametrize("unit", [1e-30, 1e-6, 1e12])
def test_a_fast_component_in_other_units_is_as_accurate(unit):
    times = np.linspace(0, 20, 9)
    states = run([OSCILLATORS, 2, 1, 1, 30, 30], [1, 0, unit, 0], times).checked(True)
    assert np.abs(states[:, 2] / unit - np.cos(30 * times)).max() < 1e-7
    assert np.abs(states[:, 0] - np.cos(times)).max() < 1e-8


def test_a_decay_keeps_its_relative_accuracy():
    times = np.linspace(0, 200, 5)
    assert np.allclose(run([DECAY], [1], times).checked(True)[:, 0], np.exp(-times), rtol=1e-7, atol=0)


def test_components_that_wake_one_by_one_do_not_stall():
    solution = run([CHAIN], np.eye(40)[0], np.array([0, 30.0]))
    poisson = [math.exp(-30) * 30.0**k / math.factorial(k) for k in range(40)]
    assert np.allclose(solution.checked(True)[1], poisson, rtol=0, atol=1e-10)
    assert solution.steps < 1500


@pytest.mark.parametrize("amplitude", [0, 1e-14, 1e-11, 1e-8])
def test_rounding_noise_at_an_equilibrium_does_not_stall(amplitude):
    solution = run([PENDULUM], [np.pi + amplitude, 0], np.array([0, 20 * np.pi]))
    assert abs(solution.checked(True)[1, 0] - np.pi - amplitude) < 1e-12
    assert solution.steps < 1000


def test_jumps_of_the_field_are_crossed():
    assert np.allclose(run([KINK], [0.5, 0], np.array([0, 40.0])).checked(True)[1], [0.5, 0], atol=1e-6)


def test_dependent_invariants_are_kept_to_rounding_at_a_loose_tolerance():
    sn, cn, dn = top(np.linspace(0, 3000, 5000), tolerance=1e-5, **projected()).checked(True).T
    assert np.abs(sn**2 + cn**2 - 1).max() < 2e-15
    assert np.abs(0.51 * sn**2 + dn**2 - 1).max() < 2e-15


@pytest.mark.parametrize("start", [[0, 0, 0], [0, 0, 1], [1e-9, 0, 1], [0, 1, 1e-300]])
def test_projection_leaves_an_equilibrium_alone(start):
    states = run([TOP], start, np.linspace(0, 20, 5), **projected()).checked(True)
    assert np.abs(states - start).max() < 3e-9


@pytest.mark.parametrize(("stages", "step"), [(1, 0.02), (2, 0.1), (3, 0.25), (4, 0.5), (5, 0.5), (6, 1.0)])
def test_gauss_legendre_has_its_order(stages, step):
    times = np.linspace(0, 40, 41)
    errors = []
    for h in (step * (2 if stages == 5 else 1), step * (1 if stages == 5 else 0.5)):
        states = run([OSCILLATORS, 1, 2, 2], [1, 0], times, stages=stages, step=h).checked(True)
        errors.append(np.abs(states[:, 0] + 1j * states[:, 1] - np.exp(-2j * times)).max())
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2 * stages, abs=0.2)


def test_gauss_legendre_keeps_quadratic_invariants_and_retraces_its_steps():
    there = top(np.array([0, 500.0]), stages=2, step=0.5).checked(True)[1]
    back = run([TOP], there, np.array([500.0, 0]), stages=2, step=0.5).checked(True)[1]
    assert abs(there[0] ** 2 + there[1] ** 2 - 1) < 1e-13
    assert np.allclose(back, [0, 1, 1], atol=1e-10)


@pytest.mark.parametrize(
    ("data", "start", "settings", "reason", "words", "when"),
    [
        ([BLOW_UP], [0.5], {}, status.STEP_VANISHED, "blows up", 2),
        ([ROOT], [2, 0], {}, status.NOT_FINITE, "not finite", 2),
        ([ROOT], [-1, 0], {}, status.SINGULAR_START, "not finite", 0),
        ([SLIDING], [2], {}, status.STALLED, "too short", 2),
        ([OSCILLATORS, 1, 9, 9], [1, 0], {"stages": 2, "step": 3.0}, status.NOT_CONVERGED, "shorter", 0),
    ],
)
def test_a_stop_gives_the_time_and_the_reason(data, start, settings, reason, words, when):
    solution = run(data, start, np.array([10, 11, 1000.0]), **settings)
    assert solution.status == reason
    with pytest.raises(IntegrationError, match=words) as caught:
        solution.checked(True)
    assert caught.value.time == pytest.approx(10 + when, abs=1e-3)
    assert np.isnan(caught.value.states[2]).all()
    assert np.isfinite(caught.value.states[: 2 if when else 1]).all()


@pytest.mark.parametrize("direction", [1, -1])
def test_the_edge_of_the_chart_is_found(direction):
    times = np.array([0, direction * 5.0])
    solution = run([OSCILLATORS, 1, 1, 1], [1, 0], times, inside=first_is_positive)
    assert solution.status == status.OUTSIDE_CHART
    assert solution.end_times[0] == pytest.approx(direction * np.pi / 2, abs=1e-9)


def test_a_departure_between_outputs_is_recorded():
    times = np.array([0, 2 * np.pi])
    solution = run([OSCILLATORS, 1, 1, 1], [[1, 0], [-1, 0]], times, watch=first_is_positive)
    assert solution.finished.all()
    assert solution.departures == pytest.approx([np.pi / 2, 0], abs=0.01)


def test_a_batch_equals_its_trajectories_one_by_one():
    rng = np.random.default_rng(0)
    data, starts, times = [OSCILLATORS, 1, 2, 7], rng.normal(size=(50, 2)), np.sort(rng.uniform(0, 100, 30))
    singles = [run(data, start, times).checked(True) for start in starts]
    assert np.array_equal(run(data, starts, times).checked(), singles)
    assert run(data, starts[:0], times).checked().shape == (0, 30, 2)


@pytest.mark.parametrize("end", [200.0, -200.0])
def test_adams_method_is_as_accurate_with_far_fewer_fields(end):
    times, costly = np.linspace(0, end, 1001), {"is_costly": 1, "coasting_steps": 2000}
    assert top_error(times, **costly) < 2 * top_error(times)
    assert 2 * top(times, **costly).steps < 0.6 * 12 * top(times).steps


def test_passengers_do_not_change_the_steps():
    times = np.array([0, 10.0])
    alone = run([OSCILLATORS, 1, 1, 1], [1, 0], times)
    loaded = run([OSCILLATORS, 2, 1, 1, 2, 2], [1, 0, 1, 0], times, passengers=2)
    assert np.array_equal(alone.states, loaded.states[..., :2])
    assert loaded.states[0, 1, 2] == pytest.approx(np.cos(20), abs=1e-5)


def test_a_second_process_compiles_nothing():
    program = """
import sympy as sp, symham as sh
q, p = sp.symbols("q p")
sh.exact(sh.PoissonSystem([q, p], {(q, p): 1}), p**2 + q**4).simulate([1, 0], [0, 1])
"""
    exec(program)
    again = f"""
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    exec({program!r})
assert not recorder.buffer
"""
    subprocess.run([sys.executable, "-c", again], check=True)
