import pickle

import numpy as np
import pytest
import sympy as sp
from family_cases import CLOSED, a, evaluated, family, hyperbolic_distance, mu, p, sigma, x
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import symham as sh

NORMAL = np.diag([1, 2])


def space(name):
    return sh.geodesics(family(name))


def sphere_distance(first, second):
    roots = [np.sqrt(np.append(p, 1 - np.sum(p, -1, keepdims=True), -1)) for p in (first, second)]
    return 4 * np.arcsin(np.linalg.norm(roots[0] - roots[1], axis=-1) / 2)


@pytest.mark.parametrize("name", ["normal", "cauchy", "laplace", "gumbel"])
def test_location_scale_families_are_hyperbolic(name):
    random = np.random.default_rng(0)
    p, q = (np.c_[random.normal(0, 2, 40), random.lognormal(0, 0.7, 40)] for _ in range(2))
    assert_allclose(
        space(name).distance(p, q), hyperbolic_distance(CLOSED[name][3].subs(sigma, 1), p, q), rtol=1e-8
    )
    assert_allclose(space(name).exp(p, space(name).log(p, q)), q, atol=1e-7)


@pytest.mark.parametrize("q", [(10, 1), (1e-10, 1), (0, 1 + 1e-10), (1000, 1), (5, 1e-8), (0, 1e12)])
def test_distant_and_close_normals(q):
    assert space("normal").distance([0, 1], q) == pytest.approx(
        hyperbolic_distance(NORMAL, (0, 1), q), rel=1e-8, abs=0
    )


def test_exp_undoes_log_for_distant_normals():
    normal = space("normal")
    assert normal.distance([0, 1], [10, 1]) == pytest.approx(5.587379, abs=1e-6)
    assert_allclose(normal.exp([0, 1], normal.log([0, 1], [10, 1])), [10, 1], rtol=1e-8)
    assert normal.distance([3, 2], [3, 2]) == 0
    assert normal.exp([0.1, 0.3], [0, 0]).tolist() == [0.1, 0.3]


@pytest.mark.parametrize(
    ("name", "straightened", "points"),
    [
        ("exponential", np.log, [1e-6, 0.1, 2, 1e9]),
        ("poisson", lambda rate: 2 * np.sqrt(rate), [1e-14, 0.1, 4.9, 1e8]),
        ("binomial", lambda p: 2 * np.sqrt(5) * np.arcsin(np.sqrt(p)), [1e-12, 0.2, 0.99, 1 - 1e-6]),
    ],
)
def test_one_parameter_families_up_to_their_edges(name, straightened, points):
    lengths, column = straightened(np.array(points)), np.c_[points]
    assert_allclose(space(name).pairwise_distances(column), abs(lengths[:, None] - lengths), rtol=1e-8)
    assert straightened(space(name).mean(column)[0]) == pytest.approx(lengths.mean(), rel=1e-8)


@pytest.mark.parametrize("categories", [3, 6])
def test_the_simplex_is_part_of_a_sphere(categories):
    p, q = np.random.default_rng(1).dirichlet([0.7] * categories, (2, 30))[..., :-1]
    simplex = sh.geodesics(family("categorical") if categories == 3 else sh.families.categorical(categories))
    assert_allclose(simplex.distance(p, q), sphere_distance(p, q), rtol=1e-8)


def test_points_beside_the_edges_of_the_simplex():
    p, q = (
        np.array([[1e-9, 0.5], [0.3, 0.7 - 1e-7], [1e-8, 1e-8]]),
        np.array([[0.5, 1e-9], [0.9, 0.1 - 1e-7], [0.5, 0.4]]),
    )
    assert_allclose(space("categorical").distance(p, q), sphere_distance(p, q), rtol=1e-7)


def beta_metric(z):
    return np.diag(special.polygamma(1, z)) - special.polygamma(1, z.sum())


def gamma_metric(z):
    return np.diag([special.polygamma(1, z[0]) - 1 / z[0], z[0] / z[1] ** 2])


@pytest.mark.parametrize(
    ("name", "metric", "distance"), [("beta", beta_metric, 2.32027859), ("gamma", gamma_metric, 2.23353437)]
)
def test_the_logarithm_agrees_with_an_independent_integration(name, metric, distance):
    def hamiltonian_field(_, state):
        z, v = state[:2], np.linalg.solve(metric(state[:2]), state[2:])
        return [*v, *(v @ (metric(z + step) - metric(z - step)) @ v / 4e-5 for step in 1e-5 * np.eye(2))]

    p, q = np.array([2.0, 3.0]), [5, 0.8]
    v = space(name).log(p, q)
    path = integrate.solve_ivp(
        hamiltonian_field, (0, 1), [*p, *metric(p) @ v], "DOP853", rtol=1e-10, atol=1e-12
    )
    assert_allclose(path.y[:2, -1], q, rtol=1e-7)
    assert space(name).distance(p, q) == pytest.approx(np.sqrt(v @ metric(p) @ v), rel=1e-9)
    assert space(name).distance(p, q) == pytest.approx(distance, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "points", "mean"),
    [
        ("normal", [[-2, 1], [2, 1]], [0, 3**0.5]),
        ("normal", [[-20, 1], [20, 1]], [0, 201**0.5]),
        ("normal", [[4, 2]], [4, 2]),
        ("normal", [[500, 1], [500 + 2e-9, 1]], [500 + 1e-9, 1]),
        ("exponential", [[1], [2], [32]], [4]),
        ("poisson", [[1], [4], [36]], [9]),
        ("categorical", [[0.6, 0.2], [0.2, 0.6], [0.2, 0.2]], [1 / 3, 1 / 3]),
    ],
)
def test_means(name, points, mean):
    assert_allclose(space(name).mean(points), mean, atol=1e-8, rtol=1e-9)


def test_the_logarithms_balance_at_a_weighted_mean_of_many_points():
    random = np.random.default_rng(2)
    points, weights = random.lognormal(1, 1, (1100, 2)), random.uniform(size=1100)
    centre = space("beta").mean(points, weights)
    assert space("beta").norm(centre, np.average(space("beta").log(centre, points), 0, weights)) < 1e-8


def test_distances_and_means_do_not_depend_on_the_parameters():
    by_scale, points = sh.geodesics(sh.families.gamma()), np.random.default_rng(3).uniform(0.5, 6, (8, 2))
    means = np.c_[points[:, 0], points.prod(axis=1)]
    assert_allclose(by_scale.pairwise_distances(points), space("gamma").pairwise_distances(means), rtol=1e-8)
    shape, scale = by_scale.mean(points)
    assert_allclose(space("gamma").mean(means), [shape, shape * scale], rtol=1e-8)


def test_a_normal_geodesic_is_half_an_ellipse_at_constant_speed():
    normal, t = space("normal"), np.array([0.3, -0.2, 0, 1, 0.8, 1.1, 0.3])
    curve = normal.curve([-20, 1], [20, 1], t)
    assert_allclose(curve[:, 0] ** 2 / 2 + curve[:, 1] ** 2, 201, rtol=1e-8)
    assert_allclose(normal.distance([-20, 1], curve), abs(t) * normal.distance([-20, 1], [20, 1]), rtol=1e-8)


def test_the_sphere_goes_the_short_way_round():
    theta, phi = sp.symbols("theta phi")
    chart = sh.Chart([theta, phi], bounds={theta: (0, sp.pi)}, periodic={phi: 2 * sp.pi})
    sphere = sh.geodesics(sh.Manifold(chart, sp.diag(1, sp.sin(theta) ** 2)))
    random = np.random.default_rng(4)
    p, q = (np.c_[np.arccos(random.uniform(-1, 1, 40)), random.uniform(-9, 9, 40)] for _ in range(2))
    cosine = np.cos(p[:, 0]) * np.cos(q[:, 0]) + np.sin(p[:, 0]) * np.sin(q[:, 0]) * np.cos(p[:, 1] - q[:, 1])
    assert_allclose(sphere.distance(p, q), np.arccos(cosine), rtol=1e-7)
    assert np.cos(sphere.mean([[1, 3], [1, -3]])[1]) == pytest.approx(-1)


def test_the_connection_and_the_curvature_as_numbers():
    beta, point = family("beta"), [2.0, 0.7]
    symbols = evaluated(sp.Matrix(sp.flatten(beta.christoffel.tolist())), beta.coordinates, point)
    assert_allclose(space("beta").christoffel(point).ravel(), symbols.ravel(), rtol=1e-12)
    one, two = (special.polygamma(order, [2, 0.7, 2.7]) for order in (1, 2))
    expected = two.prod() * (one / two @ [1, 1, -1]) / (4 * np.linalg.det(beta_metric(np.array(point))) ** 2)
    assert space("beta").sectional_curvature(point) == pytest.approx(expected, rel=1e-11)
    assert evaluated(sp.Matrix([beta.sectional_curvature()]), beta.coordinates, point) == pytest.approx(
        expected
    )


def test_gradients_and_their_flow():
    assert_allclose(space("normal").gradient(mu + sp.log(sigma), [[1, 2], [0, 4]]), [[4, 1], [16, 2]])
    t = np.linspace(0, 1, 4)
    assert_allclose(
        space("normal").flow(mu + sp.log(sigma), [0, 1], t), np.c_[np.expm1(t), np.exp(t / 2)], rtol=1e-8
    )


@pytest.mark.slow
def test_quadrature_finds_the_mass_wherever_it_is():
    """Far apart, each component of the mixture has half of its own information."""
    points = np.array([[500, 1], [-1e5, 1e-4], [1e6, 30]])
    expected = [np.diag([0.5, 1 / scale**2]) for scale in points[:, 1]]
    assert_allclose(space("mixture").metric(points), expected, rtol=1e-9, atol=1e-20)
    overlapping = evaluated(family("mixture").g, [mu, sigma], [1.5, 0.3])
    assert_allclose(space("mixture").metric([1.5, 0.3]), overlapping, rtol=1e-11)


def test_quadrature_finds_mass_beyond_a_valley():
    """With many extra zeros and a high rate, the two parts of this Poisson law are far apart."""
    poisson = (1 - p) * a**x * sp.exp(-a) / sp.factorial(x)
    inflated = sp.Piecewise((p + poisson.subs(x, 0), sp.Eq(x, 0)), (poisson, True))
    found = sh.Family(inflated, x, sp.S.Naturals0, sh.Chart([p, a], bounds={p: (0, 1)}))
    assert_allclose(evaluated(found.g, [p, a], [0.3, 300]), np.diag([1 / 0.21, 0.7 / 300]), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(("size", "chance"), [(3, 0.4), (1000, 0.3), (0.05, 1e-3)])
def test_summation_finds_the_mass_wherever_it_is(size, chance):
    counts = np.arange(10**5)
    spread = stats.nbinom.pmf(counts, size, chance) @ (
        special.polygamma(1, size) - special.polygamma(1, counts + size)
    )
    expected = [[spread, -1 / chance], [-1 / chance, size / (chance**2 * (1 - chance))]]
    assert_allclose(space("overdispersed").metric([size, chance]), expected, rtol=1e-9)


@pytest.mark.slow
def test_geodesics_of_a_metric_that_needs_quadrature():
    counts, p, q = space("overdispersed"), [2, 0.3], [5, 0.6]
    curve = counts.curve(p, q, np.linspace(0, 1, 401))
    length = counts.norm((curve[1:] + curve[:-1]) / 2, np.diff(curve, axis=0)).sum()
    assert counts.distance(p, q) == pytest.approx(length, rel=1e-5)
    assert_allclose(counts.exp(p, counts.log(p, q)), q, rtol=1e-7)
    symbolic = evaluated(sp.Matrix([counts.manifold.sectional_curvature()]), counts.manifold.coordinates, p)
    assert counts.sectional_curvature(p) == pytest.approx(symbolic.item(), rel=1e-9)


@pytest.mark.parametrize(
    ("name", "p", "v"), [("poisson", [1], [-3]), ("categorical", [0.4, 0.4], [0.3, 0.3])]
)
def test_a_geodesic_that_meets_the_edge_is_an_error(name, p, v):
    with pytest.raises(sh.NumericalError, match="edge of the chart"):
        space(name).exp(p, v)


def test_a_metric_that_has_lost_digits_still_serves():
    """At this shape the two terms of the metric cancel to six digits, and the family is almost normal."""
    start, end = [1e6, 1], [2e6, 1.001]
    assert_allclose(space("gamma").exp(start, space("gamma").log(start, end)), end, rtol=1e-6)
    expected = hyperbolic_distance(NORMAL, (1, 1e-3), (1.001, 1.001 / 2e6**0.5))
    assert space("gamma").distance(start, end) == pytest.approx(expected, rel=1e-3)


def test_no_geodesic_is_an_error():
    u, v = sp.symbols("u v")
    holed = sh.geodesics(sh.Manifold(sh.Chart([u, v], domain=[u**2 + v**2 > 1]), sp.eye(2)))
    assert holed.distance([2, 0], [2, 3]) == pytest.approx(3)
    with pytest.raises(sh.NumericalError, match="No geodesic"):
        holed.distance([-2, 0.1], [2, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: g.distance([0, 1], [[1, 1], [1, -1]]), r"q\[1\] = \(1, -1\) lies outside"),
        (lambda g: g.metric([0, 0]), "outside"),
        (lambda g: g.log([0, 1], [np.nan, 1]), "row 0"),
        (lambda g: g.exp([0, 1, 2], [0, 1, 2]), "shape"),
        (lambda g: g.distance(np.ones((2, 2)), np.ones((3, 2))), "Cannot pair"),
        (lambda g: g.mean(np.ones((0, 2))), "no points"),
        (lambda g: g.mean(np.ones((2, 2)), [1, -1]), "weights"),
    ],
)
def test_bad_points_are_refused(call, message):
    with pytest.raises(sh.InputError, match=message):
        call(space("normal"))


def test_shapes_and_pickling():
    normal = pickle.loads(pickle.dumps(space("normal")))
    assert_allclose(normal.metric([500, 1]), NORMAL)
    assert normal.distance([0, 1], np.ones((0, 2))).shape == (0,)
    assert normal.curve([0, 1], np.ones((3, 2))).shape == (3, 50, 2)
    assert isinstance(normal.distance([0, 1], [1, 1]), float)
    assert "def field" in normal.source
