"""Each file was saved by symham 0.1.0, and `expected.npz` holds what that version computed from it."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symham as sh

FOLDER = Path(__file__).with_name("format-1")
KINDS = "tuned aligned weighted cluster typed estimated composed moved trajectories positions"
SLOW = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("sphere", "sites", "natural")]
NO_BRACKETS = str.maketrans("", "", "()[]")  # That version printed more of them.


@pytest.mark.parametrize("kind", [*KINDS.split(), *SLOW])
def test_a_model_opens_whole_and_saves_again(kind, tmp_path):
    with np.load(FOLDER / "expected.npz") as archive:
        expected = {key.partition("/")[2]: archive[key] for key in archive if key.startswith(f"{kind}/")}
    sh.load(FOLDER / f"{kind}.symham").save(tmp_path / "again")
    for model in map(sh.load, (FOLDER / f"{kind}.symham", tmp_path / "again")):
        z, errors = expected["z"], [*model.parameter_errors.values(), *model.force_coefficients]
        numbers = [model.ridge or 0, model.variance, *model.parameters.values(), *errors, *model.force_errors]
        assert_array_equal([*numbers, *(model.forecast_error or {}).values()], expected["numbers"])
        assert repr(model.kernel).translate(NO_BRACKETS) == str(expected["kernel"]).translate(NO_BRACKETS)
        assert model.method == expected["method"]
        assert_allclose(model.vector_field(z), expected["field"], atol=1e-7)
        assert_allclose(model.hamiltonian(z), expected["h"], rtol=1e-7, atol=1e-7)
        assert (model.samples is not None, model.states is not None) == (
            "std" in expected,
            "states" in expected,
        )
        if model.samples is not None:
            assert_allclose(model.vector_field_std(z), expected["std"], rtol=1e-3)
            assert_allclose(model.hamiltonian_std(z, 0.9 * z[0]), expected["h_std"], rtol=1e-3)
        if model.states is not None:
            assert_array_equal(np.vstack(model.states), expected["states"])
        assert "method" in str(model)


def test_a_plain_model_is_still_right():
    body = sh.catalog.rigid_body()
    model, z = sh.load(FOLDER / "plain.symham"), body.sample(50, seed=1)
    assert (model.system, model.kernel, model.ridge) == (body.system, sh.kernels.Gaussian(2.5), 1e-8)
    assert_allclose(model.vector_field(z), sh.exact(body.system, body.hamiltonian).vector_field(z), atol=0.05)


@pytest.mark.parametrize("kind", ["weighted", "cluster"])
def test_an_old_model_takes_new_samples(kind):
    body = sh.catalog.rigid_body()
    model, z = sh.load(FOLDER / f"{kind}.symham"), body.sample(40, seed=5)
    better = model.updated(z, sh.exact(body.system, body.hamiltonian).vector_field(z))
    assert better.summary.samples == pytest.approx(model.summary.samples + 40)
