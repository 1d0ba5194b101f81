"""Driven, half-seen and flawed records. The truth is from SciPy's integrator or from closed forms."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from scipy.integrate import solve_ivp

import symham as sh

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
import orbits
from records import KINDS, PARTICLE, SPRING, drawn, gain, k1, q, u, v, verdict

pytestmark = pytest.mark.filterwarnings("error::symham.FitWarning")
LINEAR = {**SPRING, "forces": [(0, -v), (0, u), (0, -q)]}


def with_gaussian(case):
    """In place of the default kernel, each form of which would be compiled."""
    system, kernel = case.system, sh.kernels.Gaussian()
    if hasattr(system, "velocities"):
        potential = kernel.on([feature for feature in system.chart.embedding if feature != v])
        return replace(case, options={"kernel": potential, "known": system.energy, **case.options})
    return replace(case, options={"kernel": kernel, **case.options})


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("spikes", 0),
        ("flipped", 7),
        ("bursts", 1),
        ("clumps", 1),
        ("missing", 0),
        ("released", 1),
        ("handled", 3),
        ("kicked", 0),
        ("smoothed", 0),
    ],
)
def test_a_flawed_or_partial_record_is_right(kind, seed):
    outcome, figures = verdict(with_gaussian(drawn(kind, seed)))
    assert outcome == "right", figures


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("restrained", 3),
        ("stopping", 200),
        ("smoothed", 702),
        ("spikes", 803),
        ("spikes", 808),
        ("spikes", 816),
        ("handled", 817),
        ("clumps", 806),
        ("clumps", 831),
    ],
)
def test_a_hard_record_is_right(kind, seed):
    outcome, figures = verdict(drawn(kind, seed))
    assert outcome == "right", figures


@pytest.mark.slow
@pytest.mark.parametrize("seed", [201, 211, 400])
def test_a_swing_that_sticks_gives_both_frictions(seed):
    """A simulation that swings once more than the record is a local optimum, with errors of a third."""
    case = drawn("stopping", seed)
    model = sh.fit_trajectories(case.system, case.runs, **case.options)
    assert model.force_coefficients == pytest.approx(case.constants, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "bound"),
    [
        pytest.param(0, 0.02, id="turns"),
        pytest.param(5, 0.01, id="a slow approach is no wait"),
        pytest.param(6, 1e-6, id="gross errors"),
        pytest.param(19, 3e-3, id="mesh errors must not add up"),
        pytest.param(24, 0.01, id="decades"),
        pytest.param(2, 0.15, id="a ripple below the noise"),
        pytest.param(11, 0.04, id="a step"),
        pytest.param(12, 0.06, id="a narrow bump"),
        pytest.param(18, 0.015, id="shorter scales than the velocities show"),
        pytest.param(512, 0.03, id="a harmonic that is too faint to be chosen"),
    ],
)
def test_a_textbook_system_is_right_within_its_error_bars(seed, bound):
    case = orbits.drawn(seed)
    model, (z, rates) = sh.fit_trajectories(case.system, case.runs), case.along
    misses = model.vector_field(z) - rates
    assert (np.linalg.norm(misses, axis=0) < bound * np.linalg.norm(rates, axis=0)).all()
    assert np.mean(np.abs(misses) < 3 * model.vector_field_std(z)) > 0.9
    for found, spoilt in zip(model.outliers, case.spoilt, strict=True):
        assert set(spoilt) <= set(found) and len(found) <= 2 * len(spoilt)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "message"), [(9, "jumps near q0"), (516, "rate of p0 uncertain")])
def test_detail_that_the_samples_do_not_resolve_warns(seed, message):
    case = orbits.drawn(seed)
    with pytest.warns(sh.FitWarning, match=message):
        sh.fit_trajectories(case.system, case.runs)


@pytest.mark.parametrize(
    ("kind", "seed", "message"),
    [("undeclared", 2, "does not explain"), *(("sparse", k, "samples to a period") for k in (1, 808))],
)
def test_a_record_that_cannot_be_explained_warns(kind, seed, message):
    case = with_gaussian(drawn(kind, seed))
    with pytest.warns(sh.FitWarning) as caught:
        model = sh.fit_trajectories(case.system, case.runs, **case.options)
    assert any(message in str(warning.message) for warning in caught)
    assert "warning" in str(model)


def pushed(hold, seed, count=300):
    """A damped oscillator under random pushes, by the exponential of its matrix over short steps."""
    random, t = np.random.default_rng(seed), 0.3 * np.arange(count)
    signal = sh.Signal(t, random.normal(size=count), hold)
    fine, root = np.linspace(0, t[-1], 40 * (count - 1) + 1), np.roots([1, 0.2, 1])[0]
    kicks = signal(fine[:-1] + fine[1] / 2) * np.exp(-root * (fine[:-1] + fine[1] / 2)) * fine[1]
    modes = (np.exp(root * fine) * (1 + np.append(0, np.cumsum(kicks))) / root.imag)[::40]
    states = np.column_stack([modes.imag, (root * modes).imag])
    return (t, states[:, 0] + random.normal(0, 1e-3, count), {u: signal.values}), states


@pytest.mark.parametrize("hold", ["step", "linear", "smooth"])
def test_the_hold_is_found_and_a_new_record_is_forecast(hold, tmp_path):
    sh.fit_trajectories(PARTICLE, [pushed(hold, 0)[0]], **LINEAR).save(tmp_path / "model")
    model, ((t, y, inputs), states) = sh.load(tmp_path / "model"), pushed(hold, 1)
    assert model.holds == {u: hold}
    assert model.force_coefficients == pytest.approx([0.2, 1, 1], rel=2e-3)
    y[60:] = np.nan
    assert model.states_of((t, y, inputs)) == pytest.approx(states, abs=0.01)


def test_an_exported_model_keeps_its_hold(tmp_path):
    (t, _, inputs), states = run = pushed("step", 0)
    sh.fit_trajectories(PARTICLE, run[:1], **LINEAR).export(tmp_path / "exported.py")
    simulate = runpy.run_path(str(tmp_path / "exported.py"))["simulate"]
    assert simulate(states[0], t, inputs={"u": inputs[u]}) == pytest.approx(states, abs=0.01)


def test_dry_friction_is_exact_through_stuck_stretches():
    case = drawn("sticking", 4)
    assert np.mean(case.states[:, 1] == 0) > 0.1
    model = sh.fit_trajectories(case.system, case.runs, **case.options)
    assert model.force_coefficients == pytest.approx(case.constants, rel=1e-3)
    assert model.states[0] == pytest.approx(case.states, abs=2e-3)
    assert not len(model.outliers[0])


def test_two_masses_are_found_from_one_through_an_unknown_gain(repository):
    assert max(runpy.run_path(str(repository / "examples" / "coupled_masses.py"))["errors"]) < 0.02


def test_time_may_stand_in_the_kernel_alone():
    t = np.linspace(0, 30, 300)
    stiffness = 1 + 0.3 * np.cos(1.3 * t)
    z = solve_ivp(
        lambda t, z: [z[1], -(1 + 0.3 * np.cos(1.3 * t)) * z[0]], (0, 30), [1, 0], t_eval=t, rtol=1e-9
    ).y.T
    run = t, np.random.default_rng(0).normal(z[:, 0], 1e-3)
    model = sh.fit_trajectories(PARTICLE, [run], sh.kernels.Gaussian().on([q, sp.cos(1.3 * sh.time)]))
    assert model.vector_field(z, {sh.time: t})[:, 1] == pytest.approx(-stiffness * z[:, 0], abs=0.02)


def test_a_gain_that_the_hidden_state_makes_up_for_is_named():
    t = np.linspace(0, 30, 400)
    y = 3 * np.exp(-0.05 * t) * np.cos(t) + np.random.default_rng(0).normal(0, 0.01, 400)
    options = {"known": v**2 / 2 + k1 * q**2 / 2, "forces": [(0, -v)], "measured": [gain * q]}
    with pytest.warns(sh.UndeterminedWarning, match="gain"):
        model = sh.fit_trajectories(PARTICLE, [(t, y)], False, estimate={k1: 1.5, gain: 2}, **options)
    assert model.undetermined == (gain,)
    assert (model.parameters[k1], *model.force_coefficients) == pytest.approx((1.0025, 0.1), abs=2e-3)


def test_standard_errors_allow_for_correlated_noise():
    t, scores = np.linspace(0, 60, 1200), []
    for seed in range(10):
        noise = np.convolve(np.random.default_rng(seed).normal(0, 0.002, 1239), np.ones(40), "valid")
        runs = [(t, np.exp(-0.02 * t) * np.cos(t) + noise)]
        model = sh.fit_trajectories(PARTICLE, runs, False, forces=[(0, -v), (0, -q)])
        scores.append((model.force_coefficients - [0.04, 1.0004]) / model.force_errors)
    assert 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.6


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_no_record_of_the_corpus_is_silently_wrong(kind):
    for seed in (100, 101):
        outcome, figures = verdict(drawn(kind, seed))
        assert outcome != "WRONG", figures


@pytest.mark.slow
def test_a_friction_curve_is_learned_from_positions():
    t = np.linspace(0, 60, 1200)

    def slope(t, z):
        return [z[1], np.sin(0.7 * t) - z[0] - 0.4 * np.tanh(3 * z[1])]

    y = solve_ivp(slope, (0, 60), [2, 0], t_eval=t, rtol=1e-9).y[0] + np.random.default_rng(0).normal(
        0, 2e-3, 1200
    )
    friction = sh.unknown_force((0, 1), sh.kernels.Gaussian().on([v]))
    known = (v**2 + q**2) / 2 - q * sp.sin(0.7 * sh.time)
    model = sh.fit_trajectories(PARTICLE, [(t, y)], False, forces=[friction], known=known)
    z = np.column_stack([np.zeros(20), np.linspace(-1, 1, 20)])
    assert model.force_values(z)[:, 0] == pytest.approx(-0.4 * np.tanh(3 * z[:, 1]), abs=0.01)


def test_every_run_needs_every_input():
    (t, y, inputs), _ = pushed("step", 0, 20)
    with pytest.raises(sh.InputError, match="Trajectory 1 lacks the input u"):
        sh.fit_trajectories(PARTICLE, [(t, y, inputs), (t, y)], **SPRING)
    with pytest.raises(sh.InputError, match="input u of trajectory 0 is too short"):
        sh.fit_trajectories(PARTICLE, [(t, y, {u: sh.Signal(t[:9], t[:9])})], **SPRING)
