import pickle

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import symham as sh
from symham.sklearn import HamiltonianRegressor

BODY = sh.catalog.rigid_body()


@pytest.fixture(scope="module")
def samples():
    z = BODY.sample(100)
    return z, sh.exact(BODY.system, BODY.hamiltonian).vector_field(z)


def test_a_clone_is_unfitted_and_fits_as_the_library_does(samples):
    z, zdot = samples
    regressor = clone(HamiltonianRegressor(BODY.system, sh.kernels.Gaussian(2.5), 1e-6).fit(z, zdot))
    with pytest.raises(NotFittedError):
        regressor.predict(z)
    weights = 1 + z[:, 0] ** 2
    copy = pickle.loads(pickle.dumps(regressor.fit(z, zdot, sample_weight=weights)))
    model = sh.fit(BODY.system, z, zdot, sh.kernels.Gaussian(2.5), 1e-6, weights=weights)
    assert_array_equal(copy.predict(z), model.vector_field(z))
    assert_allclose(regressor.predict(z, return_std=True)[1], model.vector_field_std(z))


def test_a_grid_search_agrees_with_the_closed_form(samples):
    grid = {"length_scale": [0.7, 2.0], "ridge": [1e-5, 1e-2]}
    search = GridSearchCV(
        HamiltonianRegressor(BODY.system), grid, scoring="neg_mean_squared_error", cv=KFold(4)
    )
    scores = -3 * search.fit(*samples).cv_results_["mean_test_score"].reshape(2, 2)
    closed = sh.cross_validate(BODY.system, *samples, *grid.values(), folds=np.arange(100) // 25)
    assert_allclose(scores, closed.scores, rtol=1e-3)
    assert search.best_estimator_.model_.kernel == sh.kernels.Gaussian(2.0)


def test_data_frames_are_scored_by_column_name(samples):
    z, zdot = (pd.DataFrame(x[:, ::-1], columns=["Pi3", "Pi2", "Pi1"]) for x in samples)
    regressor = HamiltonianRegressor(BODY.system, ridge=1e-9, length_scale=3.0)
    assert cross_val_score(regressor, z, zdot.add_suffix("_dot"), cv=3).min() > 0.999


def test_named_scorers_and_plain_arrays_follow_the_columns_of_the_fit(samples):
    z, zdot = samples
    X = pd.DataFrame(z[:, [1, 2, 0]], columns=["Pi2", "Pi3", "Pi1"]).assign(day=1.0)
    y = pd.DataFrame(zdot[:, [2, 0, 1]], columns=["Pi3_dot", "Pi1_dot", "Pi2_dot"])
    regressor = HamiltonianRegressor(BODY.system, ridge=1e-9, length_scale=3.0)
    assert cross_val_score(regressor, X, y, scoring="r2", cv=3).min() > 0.999
    regressor.fit(X, y)
    assert (list(regressor.feature_names_in_), regressor.n_features_in_) == (list(X), 4)
    assert_allclose(regressor.predict(X.to_numpy()), y, atol=0.01)
    assert min(regressor.score(X, y.to_numpy()), regressor.score(X, y[sorted(y)])) > 0.999
    assert not hasattr(regressor.fit(z, zdot), "feature_names_in_")


def test_a_component_that_is_constant_does_not_decide_a_search(samples):
    z, weights = samples[0], np.arange(100)
    zdot = np.cross(z, z / [1, 1, 3])
    search = GridSearchCV(HamiltonianRegressor(BODY.system, length_scale=2.5), {"ridge": [1e9, 1e-9]}, cv=3)
    assert search.fit(z, zdot).best_params_ == {"ridge": 1e-9}
    rough = HamiltonianRegressor(BODY.system, ridge=0.1, length_scale=2.5).fit(z, zdot)
    errors, spread = zdot - rough.predict(z), zdot - np.average(zdot, 0, weights)
    assert rough.score(z, zdot, weights) == pytest.approx(
        1 - (weights @ errors**2).sum() / (weights @ spread**2).sum()
    )


def test_inputs_are_further_columns(samples):
    z, zdot = samples
    u, torque = sp.Symbol("u"), np.sin(np.arange(100))
    X, y = (
        pd.DataFrame(np.c_[torque, z], columns=["u", "Pi1", "Pi2", "Pi3"]),
        zdot + np.outer(torque, [0, 0, 2]),
    )
    regressor = HamiltonianRegressor(
        BODY.system, ridge=1e-9, length_scale=3.0, forces=[(0, 0, u)], inputs=[u]
    )
    assert cross_val_score(regressor, X, y, cv=2).min() > 0.999
    assert_allclose(regressor.fit(np.c_[z, torque], y).model_.force_coefficients, [2], rtol=1e-3)
    assert regressor.predict(X, return_std=True)[1].shape == (100, 3)
