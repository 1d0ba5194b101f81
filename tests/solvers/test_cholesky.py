"""The panels of the dense factor, in both precisions, against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from reference import data, mismatch

import symham as sh
from symham.kernels import Gaussian
from symham.solvers import dense
from symham.solvers.cholesky import cholesky
from symham.solvers.observations import Gram

BODY = sh.catalog.rigid_body()


def problem(count, scale, ridge):
    model = sh.fit(BODY.system, *data(BODY, count, noise=0.01), Gaussian(scale), ridge, "dense")
    gram = Gram(model.samples.observations(model), model.loops)
    matrix = gram.block(slice(0, len(gram)), slice(0, len(gram))) + model.shift * np.eye(len(gram))
    return model, gram, matrix


@pytest.mark.parametrize(("ridge", "fewest", "most"), [(1e-4, 0, 0), (1e-9, 1, 5), (1e-14, 10, 10)])
def test_single_precision_takes_over_where_little_is_left(ridge, fewest, most):
    model, gram, matrix = problem(700, 1.5, ridge)
    assert fewest <= model.factor.double_panels <= most
    assert model.factor.log_determinant == pytest.approx(np.linalg.slogdet(matrix)[1], abs=0.1)
    (expected,) = gram.expansions(np.linalg.solve(matrix, gram.observations.targets[:, 0]))
    z = model.samples.states
    tolerance = 1e-9 + 1e-17 / ridge
    assert mismatch(model.vector_field(z), replace(model, expansions=(expected,)).vector_field(z)) < tolerance


@pytest.mark.parametrize("least", [np.float32, np.float64])
@pytest.mark.parametrize("old", [50, 600, 648])
def test_a_factor_grows_by_further_rows(old, least):
    model, gram, matrix = problem(700, 1.5, 1e-9)
    some = Gram(model.samples.take(slice(0, old)).observations(model), model.loops)
    factor, probe = cholesky(some, model.shift, least).extended(gram, model.shift), np.ones((1400, 1))
    assert mismatch(matrix @ factor.solve(probe), probe) < (1e-5 if least is np.float64 else 0.05)


def test_error_bars_reuse_the_factor_unless_it_is_that_of_another_shift():
    model, gram, _ = problem(500, 0.4, 1e-5)
    assert model.factor.double_panels == 0
    assert dense.factor_for_variances(gram, model.shift, model.factor) is model.factor
    assert dense.factor_for_variances(gram, 1.02 * model.shift, model.factor) is not model.factor
    z = BODY.sample(30, 1)
    prior = sh.generate(BODY.system, model.kernel).gram(np.vstack([z, model.samples.states]))
    cross, inner = prior[:90, 90:], prior[90:, 90:] + model.shift * np.eye(1500)
    variances = (prior[:90, :90] - cross @ np.linalg.solve(inner, cross.T)).diagonal()
    expected = np.sqrt(model.variance / model.shift * variances)
    np.testing.assert_allclose(model.vector_field_std(z).ravel(), expected, rtol=3e-4)
