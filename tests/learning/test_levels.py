"""A coupling that depends on one number, a radius or a direction, is found and fitted as such."""

import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.learning.levels import normal_of_planes, shape_of_ellipsoids

pytestmark = pytest.mark.filterwarnings("error::symham.FitWarning", "error::RuntimeWarning")


def gradient(function, x):
    return np.array([function(x + 1e-30j * step).imag * 1e30 for step in np.eye(x.shape[1])]).T


def length(x):
    return np.sqrt(np.sum(x**2, axis=1))


def canonical(n):
    z = sp.symbols(f"q:{n} p:{n}", real=True)
    return sh.PoissonSystem(z, {(z[i], z[n + i]): 1 for i in range(n)})


@pytest.fixture(params=[0.0, 0.01])
def pulled(request):
    """Points, a function's pulls there, their metric, and a bound on the error of what they show."""
    rng, noise = np.random.default_rng(0), request.param
    points, root = rng.uniform(-1, 1, (800, 3)), np.diag([1, 2, 0.5]) / (noise or 1)

    def pulls(function):
        draws = rng.normal(size=points.shape) * bool(noise)
        return points, (gradient(function, points) @ root + draws) @ root, root @ root

    return pulls, noise or 1e-8


def test_planes_are_found_beside_functions_of_single_variables(pulled):
    (pulls, bound), normal = pulled, np.array([1, -0.37, 0.6])
    found = normal_of_planes(*pulls(lambda x: np.sin(4 * x @ normal) + x[:, 1] ** 6 + x[:, 0] * x[:, 2]))
    assert found / found[0] == pytest.approx(normal, abs=bound)
    assert normal_of_planes(*pulls(lambda x: np.sin(4 * x[:, 0] * x[:, 1]))) is None


def test_ellipsoids_are_found_beside_a_quadratic(pulled):
    (pulls, bound), stretches, centre = pulled, np.array([1, 1.5, 0.7]), np.array([0.3, -0.1, 0.2])
    found = shape_of_ellipsoids(
        *pulls(lambda x: np.cos(5 * length(stretches * (x - centre))) + x[:, 0] * x[:, 1] + x[:, 2])
    )
    assert np.array(found) == pytest.approx(np.array([stretches, centre]), abs=bound)
    assert shape_of_ellipsoids(*pulls(lambda x: np.sin(3 * x[:, 0]) * np.cos(2 * x[:, 1] + x[:, 2]))) is None


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "bound"), [(0.0, 1e-4), (0.02, 0.01)])
@pytest.mark.parametrize(
    ("n", "vector"),
    [(2, lambda q: q), (2, lambda q: (q - [0.5, 0.2]) * [1, 1.3]), (6, lambda q: q[:, :3] - q[:, 3:])],
    ids=["Kepler", "off centre", "two bodies"],
)
def test_a_central_force_is_a_function_of_one_variable(n, vector, noise, bound):
    rng = np.random.default_rng(1)
    q = rng.uniform(-1.5, 1.5, (3000, n))
    z = np.c_[q, rng.normal(size=q.shape)][length(vector(q)) > 0.5]
    zdot = np.c_[z[:, n:], gradient(lambda x: 1 / length(vector(x)), z[:, :n])]
    model = sh.fit(
        canonical(n), z[:600], zdot[:600] + noise * zdot.std(axis=0) * rng.normal(size=(600, 2 * n))
    )
    assert np.max(np.std(model.vector_field(z) - zdot, axis=0) / zdot.std(axis=0)) < bound
    assert not len(model.outliers)


@pytest.mark.slow
def test_an_oblique_ridge_is_saved_and_fitted_again_by_its_kernel(tmp_path):
    z = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    zdot = gradient(lambda x: length(x) ** 2 + np.cosh(x @ [6, 4.3]) ** -2, z)[:, ::-1] * [1, -1]
    model = sh.fit(canonical(1), z[:300], zdot[:300])
    model.save(tmp_path / "ridge.symham")
    errors = [
        np.std(each.vector_field(z) - zdot)
        for each in (
            sh.load(tmp_path / "ridge.symham"),
            sh.fit(model.system, z[:300], zdot[:300], model.kernel),
            sh.fit(model.system, z[:300], zdot[:300], sh.kernels.Gaussian()),
        )
    ]
    assert max(errors[:2]) < errors[2] / 20


@pytest.mark.slow
def test_a_grid_reports_what_it_misses_between_its_circles():
    z = np.stack(np.meshgrid(*[np.linspace(-1, 1, 5)] * 4), axis=-1).reshape(-1, 4)
    potential = lambda q: np.log(1 + np.exp(12 * np.sqrt(length(q) ** 2 + 0.05) - 6)) ** 2 / 144  # noqa: E731
    field = lambda x: np.c_[x[:, 2:], -gradient(potential, x[:, :2])]  # noqa: E731
    model, fresh = sh.fit(canonical(2), z, field(z)), np.random.default_rng(0).uniform(-1, 1, (500, 4))
    error = np.max(np.std(model.vector_field(fresh) - field(fresh), axis=0) / field(fresh).std(axis=0))
    assert error < min(3 * model.summary.held_out_error, 0.1)


def test_ripples_around_a_centre_are_found_in_few_samples():
    system, rng = canonical(1), np.random.default_rng(0)
    q, p = system.coordinates
    truth = sh.exact(system, q**2 / 2 + p**2 / 3 + sp.sin(20 * sp.sqrt(q**2 + p**2 + 0.05)) / 50)
    z, fresh = rng.uniform(-1, 1, (2, 100, 2))
    assert sh.field_error(sh.fit(system, z, truth.vector_field(z)), truth, fresh) < 0.08
