import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import sympy as sp

import symham as sh

q, p, u, w = sp.symbols("q p u w")
PLANE = sh.PoissonSystem([q, p], {(q, p): 1})


@cache
def pushed():
    return sh.exact(PLANE, (p**2 + q**2) / 2 - q * u, forces=[[0, -w * p + sp.cos(sh.time)]], inputs=[u, w])


def test_each_state_has_its_own_inputs():
    z, times = np.random.default_rng(0).normal(size=(5, 2)), np.arange(5.0)
    field = pushed().vector_field(z, {u: 2, "w": z[:, 0], sh.time: times})
    assert np.allclose(field[:, 1], 2 - z[:, 0] - z[:, 0] * z[:, 1] + np.cos(times))


def test_a_function_needs_only_the_inputs_that_it_depends_on():
    assert pushed().hamiltonian([1, 2], {u: 3}) == -0.5
    assert np.array_equal(pushed().jacobian([1, 2], {w: 3}), [[0, 1], [-1, -3]])
    for inputs, words in [
        ({u: 1, w: 1}, "input time"),
        ({sh.time: 0, w: 1}, "input u"),
        ({sh.time: 0, w: 1, u: [1, 2]}, "input u must be a number, or"),
        ({sh.time: 0, w: np.nan, u: 1}, "input w must be finite"),
        ({q: 1}, "one of the symbols"),
        ([1, 2], "dict"),
    ]:
        with pytest.raises(sh.InputError, match=words):
            pushed().vector_field([1, 2], inputs)


def test_time_is_never_matched_by_name():
    named = sp.Symbol("time")
    clocked = sh.exact(sh.PoissonSystem([named, p], {(named, p): 1}), named * p * sh.time)
    assert np.array_equal(clocked.vector_field([2, 3], {sh.time: 5}), [10, -15])
    assert pickle.loads(pickle.dumps(sh.time)) == sh.time
    with pytest.raises(sh.DeclarationError, match="Undeclared symbol time"):
        sh.exact(PLANE, q * named)
    with pytest.raises(sh.DeclarationError, match="name q appears twice"):
        sh.exact(PLANE, q, inputs=[q])


def test_inputs_and_holds_survive_a_file(tmp_path):
    model = sh.Model.of(replace(pushed(), holds={u: "step"}), sh.Model(PLANE).report)
    model.save(tmp_path / "pushed.symham")
    loaded = sh.load(tmp_path / "pushed.symham")
    assert (loaded.form, loaded.holds) == (model.form, {u: "step"})


def test_each_hold_passes_through_the_samples():
    t, values = np.array([0, 1, 3, 4.0]), np.array([0, 1, 0, 2.0])
    between = {hold: sh.Signal(t, values, hold)([0.5, 2]) for hold in ("step", "linear", None)}
    assert np.array_equal(list(between.values()), [[0, 1], [0.5, 0.5], [0.5, 0.5]])
    for hold in ("step", "linear", "smooth"):
        assert np.allclose(sh.Signal(t, values, hold)(t), values, rtol=0, atol=1e-14)


def test_a_smooth_signal_is_band_limited_up_to_its_ends():
    def waves(t):
        return 3 + np.sin(0.1 * t) + np.cos(1.3 * t) + np.sin(2.6 * t + 1)

    t, fine = np.arange(200.0), np.linspace(0, 199, 3001)
    assert np.abs(sh.Signal(t, waves(t), "smooth")(fine) - waves(fine)).max() < 1e-6
    uneven = np.sort(np.random.default_rng(0).uniform(0, 199, 30))
    fine = fine[(uneven[0] < fine) & (fine < uneven[-1])]
    assert np.allclose(sh.Signal(uneven, (uneven - 90) ** 3, "smooth")(fine), (fine - 90) ** 3)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([0], [1]), "two times"),
        (([0, 1, 1], [1, 2, 3]), r"t\[2\] is 1"),
        (([0, 1], [1, 2], "zoh"), "'step'"),
    ],
)
def test_a_bad_signal_is_refused(arguments, words):
    with pytest.raises(sh.InputError, match=words):
        sh.Signal(*arguments)
