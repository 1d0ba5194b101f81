"""Inputs and unknown forces in a fit to velocities, and all that a model with them can do."""

import pickle
import runpy

import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.kernels import Gaussian

q, v, u = sp.symbols("q v u", real=True)
PLANE = sh.PoissonSystem([q, v], {(q, v): 1})
FRICTION = sh.unknown_force((0, 1), Gaussian().on([v]))
FRESH = np.random.default_rng(1).uniform(-1, 1, (50, 2))


def friction(speed):
    return -0.4 * np.tanh(3 * speed)


def samples(count, seed=0):
    random = np.random.default_rng(seed)
    z, push = random.uniform(-1, 1, (count, 2)), random.uniform(-1, 1, count)
    zdot = np.column_stack([z[:, 1], -z[:, 0] - z[:, 0] ** 3 + friction(z[:, 1]) + 2 * push])
    return z, zdot + random.normal(0, 0.003, z.shape), {u: push}


@pytest.fixture(scope="module")
def model():
    z, zdot, inputs = samples(400)
    zdot[7, 1] = -999
    return sh.fit(
        PLANE, z, zdot, Gaussian().on([q]), known=v**2 / 2, forces=[(0, u), FRICTION], inputs=inputs
    )


def test_a_friction_curve_and_an_input_are_learned_beside_the_potential(model):
    values = model.force_values(FRESH)
    assert values[:, 0] == pytest.approx(2, abs=0.002)
    # A constant force could as well belong to the potential, so the friction is taken to vanish at rest.
    assert values[:, 1] == pytest.approx(friction(FRESH[:, 1]), abs=0.004)
    assert model.force_values(FRESH[0]) == pytest.approx(values[0])
    assert (list(model.outliers), model.undetermined) == ([7], ())
    assert model.summary.held_out_error < 0.01 and "force 1 " not in str(model).replace("force 1)", "")


def test_the_force_is_in_the_field_and_its_jacobian_but_not_in_the_energy(model):
    steps, inputs = 1e-2 * np.eye(2), {u: 0.3}
    dh = np.transpose([model.hamiltonian(FRESH + s) - model.hamiltonian(FRESH - s) for s in steps]) / 2e-2
    assert dh[:, 1] == pytest.approx(FRESH[:, 1], abs=1e-3)
    assert model.vector_field(FRESH, inputs)[:, 1] == pytest.approx(
        model.force_values(FRESH) @ [0.3, 1] - dh[:, 0], abs=1e-3
    )
    slopes = [model.vector_field(FRESH + s, inputs) - model.vector_field(FRESH - s, inputs) for s in steps]
    assert model.jacobian(FRESH) == pytest.approx(np.stack(slopes, axis=2) / 2e-2, abs=2e-3)


def test_error_bars_cover_the_error(model):
    z, _, inputs = samples(300, 2)
    truth = -z[:, 0] - z[:, 0] ** 3 + friction(z[:, 1]) + 2 * inputs[u]
    scores = (model.vector_field(z, inputs)[:, 1] - truth) / model.vector_field_std(z, inputs)[:, 1]
    assert 0.3 < np.sqrt(np.mean(scores**2)) < 2
    assert model.hamiltonian_std([0.5, 0], [0, 0]) > 0


def test_the_formula_is_that_of_the_potential_alone(model):
    law = sp.Poly(model.formula(), q, v)
    assert [float(law.coeff_monomial(term)) for term in (q**2, q**4)] == pytest.approx([0.5, 0.25], abs=0.005)
    assert set(law.monoms()) == {(0, 2), (2, 0), (4, 0)}
    assert np.std(model.refitted([q**2, q**4]).force_values(FRESH)[:, 1] - friction(FRESH[:, 1])) < 0.002


def test_it_survives_saving_pickling_and_export(model, tmp_path):
    model.save(tmp_path / "model")
    for copy in (sh.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(copy.force_values(FRESH), model.force_values(FRESH))
        assert copy.vector_field_std(FRESH, {u: 1}) == pytest.approx(
            model.vector_field_std(FRESH, {u: 1}), rel=1e-3
        )
    model.export(tmp_path / "exported.py")
    exported = runpy.run_path(str(tmp_path / "exported.py"))
    assert exported["vector_field"](FRESH, inputs={"u": 1}) == pytest.approx(
        model.vector_field(FRESH, {u: 1})
    )


def test_its_pictures(model):
    speeds, values = sh.plot.force(model, v).lines[0].get_data()
    assert np.std(values - friction(speeds)) < 0.003
    assert sh.plot.phase_portrait(model, resolution=8).get_xlabel() == "$q$"
    t = np.linspace(0, 1, 20)
    path = model.simulate([0.1, 0], t, inputs={u: t / 10})
    assert sh.plot.forecast(model, t, path, inputs={u: t / 10}).lines[0].get_ydata() == pytest.approx(
        path[:, 0]
    )


def test_its_kernel_can_be_given_again_and_it_can_be_updated(model):
    z, zdot, inputs = samples(400)
    again = sh.fit(PLANE, z, zdot, model.kernel, known=v**2 / 2, forces=[(0, u), FRICTION], inputs=inputs)
    assert again.kernel == model.kernel
    assert again.force_values(FRESH) == pytest.approx(model.force_values(FRESH), abs=0.01)
    z, zdot, inputs = samples(50, 3)
    assert model.updated(z, zdot, inputs=inputs).force_errors[0] < model.force_errors[0]


def test_the_default_kernel_takes_an_input_and_time():
    z, zdot, inputs = samples(300)
    t = np.linspace(0, 30, 300)
    zdot[:, 1] += 0.5 * np.cos(t) - friction(z[:, 1])
    model = sh.fit(PLANE, z, zdot, forces=[(0, u), (0, sp.cos(sh.time))], inputs={**inputs, sh.time: t})
    assert model.force_coefficients == pytest.approx([2, 0.5], abs=0.002)
    assert (model.vector_field_std(FRESH, {u: 0, sh.time: 1}) < 0.01).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"forces": [(0, u)]}, "Undeclared symbol u"),
        ({"forces": [(0, u)], "inputs": {u: [1, 2]}}, "one for each of 50 states"),
        ({"forces": [(0, sh.time)]}, "depends on the input time"),
        ({"forces": [sh.unknown_force((1,), Gaussian())]}, "Expected 2 components"),
        ({"forces": [sh.unknown_force((0, 1), Gaussian().summed_over([[q], [v]]))]}, "one site"),
    ],
)
def test_bad_inputs_and_forces_are_refused(options, message):
    with pytest.raises(sh.InputError, match=message):
        sh.fit(PLANE, FRESH, FRESH, **options)
