import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from reference import Reference, data, error, gaussian, mismatch, paper_fit, tabulated
from threadpoolctl import threadpool_limits

import symham as sh
from symham.kernels import Gaussian

q, p = sp.symbols("q p")
PLANE = sh.PoissonSystem([q, p], {(q, p): 1})
BODY = sh.catalog.rigid_body()
PAPER_ERRORS = {
    "rigid_body": 4.6e-3,
    "underwater_vehicle": 5.8e-3,
    "gaussian_section": 1.1e-2,
    "spherical_norm": 3.3e-2,
    "two_vortex": 0.84,
}


def assert_is_the_estimator(model, reference, fresh, tolerance=1e-8):
    assert mismatch(model.vector_field(fresh), reference.vector_field(fresh)) < tolerance
    assert mismatch(model.hamiltonian(fresh), reference.hamiltonian(fresh)) < tolerance


@pytest.mark.parametrize("name", PAPER_ERRORS)
def test_the_papers_experiments_equal_a_plain_implementation(name):
    example = sh.catalog.get(name)
    z, zdot = data(example, 1500 // example.system.dimension)
    reference = Reference(example.system, gaussian(example.paper.length_scale))
    reference.fit(z, zdot, example.paper.ridge(len(z)))
    assert_is_the_estimator(paper_fit(example, z, zdot, "dense"), reference, example.sample(40, 1))
    solver = sh.generate(example.system, Gaussian(example.paper.length_scale))
    assert mismatch(solver.gram(z[:9]), reference.gram(z[:9], z[:9])) < 1e-13


@pytest.mark.slow
@pytest.mark.parametrize(("name", "published"), PAPER_ERRORS.items())
def test_the_papers_settings_reach_the_known_errors(name, published):
    example = sh.catalog.get(name)
    errors = [
        error(paper_fit(example, *data(example, example.paper.samples, seed)), example) for seed in range(5)
    ]
    assert np.median(errors) == pytest.approx(published, rel=0.2)


def test_the_rigid_body_is_off_by_the_papers_casimir():
    model, fresh = paper_fit(BODY, *data(BODY, 500)), BODY.sample(2000, 1)
    gap = sh.exact(BODY.system, BODY.hamiltonian).hamiltonian(fresh) - model.hamiltonian(fresh)
    assert np.polyfit((fresh**2).sum(axis=1), gap, 1)[0] == pytest.approx(1.85, abs=0.01)


def test_a_metric_that_depends_on_position_a_non_radial_kernel_and_a_drop_in_rank():
    a, b, c = Pi = BODY.system.coordinates
    system = sh.PoissonSystem(
        Pi, sh.hat(Pi), sp.Matrix([[2 + a**2, b / 2, 0], [b / 2, 1, 0], [0, 0, sp.exp(c)]])
    )
    x, y = sp.symbols("x:3"), sp.symbols("y:3")

    def kernel(u, v):
        return (2 + u[0] * v[0] + u[1] * v[1]) ** 2 * sp.exp(sp.cos(u[2] - v[2]) - (u[0] - v[0]) ** 2)

    z, zdot = data(BODY, 60, noise=0.1)
    z[7] = 0
    solver, reference = sh.generate(system, sh.Kernel(kernel(x, y), x, y)), Reference(system, kernel)
    assert_is_the_estimator(
        solver.fit(z, zdot, 1e-4, "dense"), reference.fit(z, zdot, 1e-4), BODY.sample(30, 1)
    )

    derivation = sh.derive(system, solver.kernel)
    block = tabulated(derivation.x + derivation.y, derivation.gram_block)
    assert mismatch(solver.gram(z[:2])[:3, 3:], block(*z[0], *z[1])) < 1e-13
    assert system.J == derivation.J == -system.B * system.g


def test_a_sphere_gives_one_hamiltonian_in_two_charts_and_in_space():
    theta, phi = sp.symbols("theta phi", real=True)
    around = [sp.sin(theta) * sp.cos(phi), sp.sin(theta) * sp.sin(phi), sp.cos(theta)]
    z, fresh = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (BODY.sample(80), BODY.sample(30, 1)))
    zdot = np.cross(z, z * [1, 0.1, 10])
    expected = sh.fit(BODY.system, z, zdot, Gaussian(1.0), 1e-5, "dense").hamiltonian(fresh)
    for turn in (0, 1):
        embedding = around[-turn:] + around[:-turn] if turn else around
        chart = sh.Chart([theta, phi], embedding, {phi: 2 * sp.pi}, {theta: (0, sp.pi)})
        sphere = sh.PoissonSystem(chart, {(theta, phi): -1 / sp.sin(theta)})
        angles, fresh_angles = (
            np.c_[np.arccos(x[:, 2]), np.arctan2(x[:, 1], x[:, 0])]
            for x in (np.roll(z, -turn, 1), np.roll(fresh, -turn, 1))
        )
        jacobian = tabulated([theta, phi], sp.Matrix(embedding).jacobian([theta, phi]))(*angles.T)
        rates = (np.linalg.pinv(jacobian) @ zdot[:, :, None])[:, :, 0]
        model = sh.fit(sphere, angles, rates, Gaussian(1.0), 1e-5, "dense")
        assert mismatch(model.hamiltonian(fresh_angles), expected) < 1e-8


def test_distant_points_fit_as_near_ones_do():
    z, zdot = np.array([[0.0, 0], [1, 0]]), np.array([[1.0, 0], [0, -1]])
    near, far = (sh.fit(PLANE, z + offset, zdot, Gaussian(1.3), 1e-6) for offset in (0, 1e9))
    assert mismatch(far.vector_field(z + 0.5 + 1e9), near.vector_field(z + 0.5)) < 1e-12


@pytest.mark.parametrize("method", ["auto", "dense", "lowrank", "iterative"])
def test_a_repeated_state_predicts_the_mean(method):
    model = sh.fit(PLANE, [[0.5, 0.5]] * 2, [[1, 0], [3, 0]], Gaussian(1.0), 1e-10, method)
    np.testing.assert_allclose(model.vector_field([0.5, 0.5]), [2, 0], atol=1e-5)


@pytest.mark.parametrize("method", ["auto", "dense", "lowrank", "iterative"])
def test_a_failure_names_its_cause(method):
    z, zdot = data(BODY, 200)
    with pytest.raises(sh.SymhamError, match="ridge is too small"):
        sh.fit(BODY.system, z, zdot, Gaussian(30.0), 1e-30, method)
    x, y = sp.symbols("x:3"), sp.symbols("y:3")
    indefinite = sh.Kernel(gaussian(1)(x, y) - 2 * gaussian(2)(x, y), x, y)
    with pytest.raises(ValueError, match="indefinite"):
        sh.fit(BODY.system, z, zdot, indefinite, 1e-6, method)


def test_a_dense_fit_that_cannot_fit_is_refused_with_its_size():
    z = BODY.sample(300_000)
    with pytest.raises(sh.LimitError, match=r"600,000 unknowns.* needs [\d,.]+ GB.*lowrank"):
        sh.fit(BODY.system, z, z, Gaussian(1.0), 1e-3, "dense")


@pytest.mark.slow
@threadpool_limits.wrap(limits=2, user_api="blas")
def test_a_dense_fit_of_17000_unknowns_works():
    z, zdot = data(BODY, 8500)
    fresh = BODY.sample(50, 1)
    dense, lowrank = (paper_fit(BODY, z, zdot, method).vector_field(fresh) for method in ("dense", "lowrank"))
    assert mismatch(lowrank, dense) < 1e-5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"z": np.ones((5, 2))}, r"shape \(n, 3\)"),
        ({"zdot": np.ones((4, 3))}, "have 5 and 4"),
        ({"zdot": np.where(np.arange(15).reshape(5, 3) == 10, np.nan, 1)}, "row 3 has nan for Pi2"),
        ({"z": np.ones((5, 3), complex)}, "real numbers"),
        ({"z": np.empty((0, 3)), "zdot": np.empty((0, 3))}, "no samples"),
        ({"ridge": -1}, "positive number for the ridge"),
        ({"ridge": np.nan}, "positive number for the ridge"),
        ({"method": "fast"}, "must be one of"),
        ({"kernel": Gaussian}, "Call it"),
        ({"kernel": Gaussian([1, 2])}, "2 length scales, but gets 3"),
        ({"weights": [1, 1, -1, 1, 1]}, "row 2"),
        ({"system": BODY}, r"\.system"),
        ({"forces": [[1, 0]]}, "3 components"),
        ({"known": q}, "Undeclared symbol q"),
        ({"estimate": {q: 1}}, "Cannot estimate q"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"system": BODY.system, "z": BODY.sample(5), "zdot": np.ones((5, 3))} | change
    with pytest.raises(sh.InputError, match=message):
        sh.fit(**arguments)


def test_a_pole_is_named_in_a_fit_and_in_a_model():
    example = sh.catalog.spherical_norm()
    z, zdot = data(example, 20)
    model = paper_fit(example, z, zdot)
    z[13, 0] = 0
    for call in (
        lambda: paper_fit(example, z, zdot),
        lambda: model.vector_field(z),
        lambda: model.hamiltonian(z),
    ):
        with pytest.raises(sh.InputError, match="row 13"):
            call()


def test_arrays_of_any_kind_give_one_model_that_owns_its_data():
    z, zdot = data(BODY, 40)
    z, names = z.astype(np.float32).astype(float), ["Pi1", "Pi2", "Pi3"]
    expected = paper_fit(BODY, z, zdot).vector_field(z)
    table = pd.DataFrame(np.c_[z, zdot], columns=names + [f"{name}_dot" for name in names]).iloc[:, ::-1]
    for states, velocities in (
        (table, table),
        (z.astype(np.float32), zdot.tolist()),
        (np.asfortranarray(z), zdot),
    ):
        np.testing.assert_array_equal(paper_fit(BODY, states, velocities).vector_field(states), expected)
    with pytest.raises(sh.InputError, match="Pi1_dot"):
        paper_fit(BODY, *[table[names]] * 2)
    model, kept = paper_fit(BODY, z, zdot), z.copy()
    z[:] = 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).vector_field(kept), expected)
    np.testing.assert_array_equal(model.samples.states, kept)
    assert model.vector_field(kept[0]).shape == (3,)
    assert isinstance(model.hamiltonian(kept[0]), float)
    assert model.vector_field(np.empty((0, 3))).shape == (0, 3)


def _fit_and_predict(_):
    return paper_fit(BODY, *data(BODY, 600), "dense").vector_field(BODY.sample(3000, 1))


@pytest.mark.filterwarnings("ignore:This process.*fork:DeprecationWarning")
def test_threads_and_forked_children_give_the_serial_result():
    expected = _fit_and_predict(0)
    with ThreadPoolExecutor(4) as threads, multiprocessing.get_context("fork").Pool(2) as children:
        results = children.map_async(_fit_and_predict, range(2)).get(60) + list(
            threads.map(_fit_and_predict, range(4))
        )
    for result in results:
        assert mismatch(result, expected) < 1e-12


def test_a_weight_counts_as_repetition():
    z, zdot = data(BODY, 50, noise=0.1)
    weights = np.arange(50) % 4
    weighted = sh.fit(BODY.system, z, zdot, Gaussian(2.0), sh.Schedule(1e-3), weights=weights)
    repeated = sh.fit(
        BODY.system, z.repeat(weights, 0), zdot.repeat(weights, 0), Gaussian(2.0), sh.Schedule(1e-3)
    )
    assert weighted.ridge == pytest.approx(1e-3 * weights.sum() ** -0.4)
    assert mismatch(weighted.vector_field(z), repeated.vector_field(z)) < 1e-9


def test_awkward_names_stay_names():
    symbols = [sp.Symbol(name) for name in ("lambda", "q_{1}", "np", "u0", "\u03c6", '\u03d5"""')]
    system = sh.PoissonSystem(symbols, {(symbols[k], symbols[k + 1]): 1 for k in (0, 2, 4)})
    z = np.random.default_rng(0).normal(size=(20, 6))
    model = sh.fit(system, z, z[:, ::-1], Gaussian(2.0), 1e-4, known=symbols[0] * symbols[5])
    known = sh.exact(system, symbols[0] * symbols[5]).vector_field(z)
    reference = Reference(sh.catalog.canonical(3).system, gaussian(2))
    reference.P = lambda *z: np.tile(np.array(system.bracket, float), (len(z[0]), 1, 1))
    assert (
        mismatch(model.vector_field(z) - known, reference.fit(z, z[:, ::-1] - known, 1e-4).vector_field(z))
        < 1e-9
    )
