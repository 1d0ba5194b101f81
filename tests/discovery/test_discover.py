import json
import pickle
import runpy
from itertools import combinations

import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.cli import main
from symham.discovery import discovering

X = sp.symbols("x1:7", real=True)
BODY = sh.catalog.rigid_body()
TOP = sh.catalog.heavy_top()


@pytest.fixture
def no_model(monkeypatch):
    """Each system's model is compiled anew, so only the tests of the model itself fit one."""
    monkeypatch.setattr(discovering, "fit", lambda *_, **__: None)


def evaluated(expressions, symbols, z):
    columns = sp.lambdify(symbols, [sp.N(x, 17) for x in expressions])(*z.T)
    return np.column_stack([np.broadcast_to(column, len(z)) for column in columns]).astype(float)


def field_of(system, hamiltonian):
    symbols, d = system.coordinates, system.dimension
    gradient = [hamiltonian.diff(x) for x in symbols]
    return lambda z: np.einsum(
        "nij,nj->ni", evaluated(system.bracket, symbols, z).reshape(-1, d, d), evaluated(gradient, symbols, z)
    )


def observed(field, z, noise=0.0):
    zdot = field(z)
    return z, zdot + noise * zdot.std(axis=0) * np.random.default_rng(1).normal(size=z.shape)


def cube(d, count=400, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, d))


def assert_right(found, field, z, rank, bound):
    symbols, bracket = found.system.coordinates, found.system.bracket
    error = (field_of(found.system, found.hamiltonian)(z) - field(z)) / z.std(axis=0)
    assert np.linalg.norm(error) < bound * np.linalg.norm(field(z) / z.std(axis=0))
    assert found.system.rank == rank
    assert not bracket.atoms(sp.Float)
    entries = [[sp.Poly(entry, *symbols, domain=sp.QQ) for entry in row] for row in bracket.tolist()]
    for i, j, k in combinations(range(len(symbols)), 3):
        cycles = ((i, j, k), (j, k, i), (k, i, j))
        terms = [entries[a][m] * entries[b][c].diff(x) for a, b, c in cycles for m, x in enumerate(symbols)]
        assert sum(terms[1:], terms[0]).is_zero
    assert_conserved(found.invariants, symbols, field, z, 5 * bound)


def assert_conserved(invariants, symbols, field, z, bound):
    for invariant in invariants:
        terms = evaluated([invariant.diff(x) for x in symbols], symbols, z) * field(z)
        assert np.linalg.norm(terms.sum(axis=1)) <= bound * np.linalg.norm(terms)


def test_the_rigid_body_comes_out_in_round_numbers_with_a_model(tmp_path):
    field = field_of(BODY.system, BODY.hamiltonian)
    found = sh.discover(BODY.system.chart, *observed(field, cube(3)))
    assert_right(found, field, fresh := cube(3, seed=1), rank=2, bound=1e-14)
    assert len(found.invariants) == len(found.hamiltonian.args) == 2
    assert not found.hamiltonian.atoms(sp.Float)
    assert all(len(sp.Add.make_args(entry)) == 1 for entry in found.system.bracket)
    assert "one of several" in " ".join(str(pickle.loads(pickle.dumps(found))).split())
    found.model.save(tmp_path / "body.symham")
    model = sh.load(tmp_path / "body.symham")
    assert model.kernel is None
    np.testing.assert_allclose(model.vector_field(fresh), field(fresh), atol=1e-10)


@pytest.mark.usefixtures("no_model")
@pytest.mark.parametrize("name", ["henon_heiles", "heavy_top", "pendulum"])
def test_textbook_systems_come_out_as_they_are_written(name):
    example = sh.catalog.get(name)
    field = field_of(example.system, example.hamiltonian)
    found = sh.discover(example.system.chart, *observed(field, example.sample(400)))
    assert found.system.bracket == example.system.bracket
    assert found.hamiltonian == sp.expand(example.hamiltonian)
    assert len(found.invariants) == 1 + example.system.dimension - example.system.rank


@pytest.mark.usefixtures("no_model")
def test_maxwell_bloch_gets_one_of_its_two_shortest_pairs():
    example = sh.catalog.maxwell_bloch()
    field = field_of(example.system, example.hamiltonian)
    found = sh.discover(example.system.chart, *observed(field, cube(3), 0.02))
    assert_right(found, field, cube(3, seed=1), rank=2, bound=0.01)
    assert len(found.system.entries) == 4 and len(found.hamiltonian.args) == 2


def charge(z):
    return np.c_[z[:, 3:], np.cross(z[:, 3:], [0, 0, 1.5])]


def populations(z):
    return z * ((z - [1, 1.5, 0.7]) @ np.array([[0, -1, 0.5], [1, 0, -2], [-0.5, 2, 0]]))


@pytest.mark.slow
@pytest.mark.usefixtures("no_model")
@pytest.mark.parametrize(
    ("field", "d", "rank", "noise"),
    [
        pytest.param(charge, 6, 6, 0, marks=pytest.mark.slow),
        (field_of(TOP.system, TOP.hamiltonian), 6, 4, 0.02),
    ],
    ids=["charge", "top"],
)
def test_rotated_coordinates_in_other_units(field, d, rank, noise):
    random = np.random.default_rng(2)
    change = 10 ** random.uniform(-4, 4, (d, 1)) * np.linalg.qr(random.normal(size=(d, d)))[0]

    def seen(z):
        return 300 * field(np.linalg.solve(change, z.T).T) @ change.T

    found = sh.discover(X[:d], *observed(seen, cube(d) @ change.T, noise))
    assert_right(found, seen, cube(d, seed=1) @ change.T, rank, max(noise / 2, 1e-7))


@pytest.mark.usefixtures("no_model")
def test_three_species_have_a_quadratic_bracket_and_logarithms_despite_outliers():
    z, zdot = observed(populations, 1.4 + cube(3), 0.02)
    zdot[::40, 1], zdot[7, 0] = 5, -999
    x, y, w = species = sp.symbols("x y w", positive=True)
    found = sh.discover(species, z, zdot)
    assert_right(found, populations, 1.4 + cube(3, seed=1), rank=2, bound=0.01)
    assert found.system.bracket[0, 1] / (x * y) == -2 * found.system.bracket[0, 2] / (x * w)


@pytest.mark.usefixtures("no_model")
@pytest.mark.parametrize("seed", range(2))
def test_random_solvable_algebras_whose_casimirs_are_no_polynomials(seed):
    random = np.random.default_rng(seed)
    constants, change, form = np.zeros((4, 4, 4)), random.normal(size=(4, 4)), random.normal(size=(4, 4))
    constants[0, 1:, 1:] = random.normal(size=(3, 3))
    constants = np.einsum(
        "ai,bj,ijk,kc->abc", change, change, constants - constants.swapaxes(0, 1), np.linalg.inv(change)
    )

    def field(z):
        return np.einsum("ijk,nk,nj->ni", constants, z, z @ (form + form.T))

    found = sh.discover(X[:4], *observed(field, cube(4), 0.02 * (seed > 0)))
    assert_right(found, field, cube(4, seed=1), rank=2, bound=0.01 if seed else 1e-7)


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize(
    ("field", "d", "count"),
    [
        (lambda z: np.c_[z[:, 1], -z[:, 0] - 0.03 * z[:, 1]], 2, 0),
        (
            lambda z: np.c_[
                z[:, 1] - z[:, 0], z[:, 0] * (2 - z[:, 2]) - z[:, 1], z[:, 0] * z[:, 1] - z[:, 2]
            ],
            3,
            0,
        ),
        (lambda z: np.cross(z, np.cross(z, z / [1, 2, 3])) + np.cross(z, z / [1, 2, 3]), 3, 1),
    ],
    ids=["friction", "Lorenz", "double bracket"],
)
def test_dissipative_systems_have_no_bracket_but_keep_their_invariants(field, d, count, noise):
    found = sh.discover(X[:d], *observed(field, cube(d), noise))
    assert found.system is found.hamiltonian is found.model is None
    assert "No Poisson structure" in str(found)
    assert len(found.invariants) == count
    assert_conserved(found.invariants, X[:d], field, cube(d), max(noise, 1e-7))


def test_the_local_invariants_that_every_flow_has_are_not_listed():
    def lorenz(z):
        x, y, w = z.T
        return np.c_[10 * (y - x), x * (28 - w) - y, x * y - 8 / 3 * w]

    assert not sh.discover(X[:3], *observed(lorenz, cube(3) + np.array([5, 8, 20]), 0.02)).invariants


@pytest.mark.usefixtures("no_model")
def test_an_invariant_of_a_field_that_is_no_polynomial():
    def kepler(z):
        return np.c_[z[:, 2:], -z[:, :2] / np.linalg.norm(z[:, :2], axis=1, keepdims=True) ** 3]

    z = cube(4, 600)
    with pytest.warns(sh.FitWarning, match="not noise"):
        found = sh.discover(X[:4], *observed(kepler, z[np.hypot(*z.T[:2]) > 0.3]))
    assert found.invariants == (X[0] * X[3] - X[1] * X[2],)


@pytest.mark.parametrize("noise", [0, 0.02])
def test_one_orbit_settles_nothing(noise):
    truth = sh.exact(BODY.system, BODY.hamiltonian)
    orbit = truth.simulate([0.3, 0.6, 0.4], np.linspace(0, 5, 400))
    with pytest.warns(sh.FitWarning, match="undetermined"):
        found = sh.discover(BODY.system.chart, *observed(truth.vector_field, orbit, noise))
    assert not found.invariants and found.system is None


@pytest.mark.parametrize("count", [1, 5, 12, 30])
def test_too_few_samples_settle_nothing(count):
    with pytest.warns(sh.FitWarning, match="too few"):
        found = sh.discover(X, *observed(field_of(TOP.system, TOP.hamiltonian), cube(6, count)))
    assert not found.invariants and found.system is None


@pytest.mark.usefixtures("no_model")
def test_an_epidemic_and_one_whose_total_never_varies():
    def epidemic(z):
        return np.c_[-2 * z[:, 0] * z[:, 1], 2 * z[:, 0] * z[:, 1] - z[:, 1], z[:, 1]]

    s, i, r = people = sp.symbols("S I R", positive=True)
    z = 0.55 + cube(3) / 2
    assert set(sh.discover(people, *observed(epidemic, z)).invariants) == {s + i + r, r + sp.log(s) / 2}
    with pytest.warns(sh.FitWarning, match=r"I \+ R \+ S = 1, so the field elsewhere is undetermined"):
        found = sh.discover(people, *observed(epidemic, z / z.sum(axis=1, keepdims=True)))
    assert len(found.invariants) == 1
    assert_conserved(found.invariants, people, epidemic, z, 1e-7)


def test_refusals():
    with pytest.raises(sh.LimitError, match="takes 12"):
        sh.discover(sp.symbols("x:13"), cube(13), cube(13))
    with pytest.raises(sh.LimitError, match="1,000"):
        sh.discover(X, cube(6), cube(6), degree=8)
    with pytest.raises(sh.InputError, match="whole number"):
        sh.discover(X, cube(6), cube(6), degree=0)
    with pytest.raises(sh.InputError, match=r"shape \(n, 6\)"):
        sh.discover(X, cube(3), cube(3))


@pytest.mark.slow
def test_noisy_runs_of_a_pendulum_and_one_run_alone():
    pendulum, t = sh.catalog.pendulum(), np.linspace(0, 6, 60)
    paths = sh.exact(pendulum.system, pendulum.hamiltonian).simulate(pendulum.sample(6), t)
    runs = [(t, z) for z in paths + np.random.default_rng(0).normal(0, 0.02, paths.shape)]
    found = sh.discover(pendulum.system.chart, runs)
    assert_right(found, field_of(pendulum.system, pendulum.hamiltonian), pendulum.sample(99), 2, 0.01)
    assert len(found.model.states) == 6
    with pytest.warns(sh.FitWarning, match="orbits"):
        found = sh.discover(pendulum.system.chart, runs[:1])
    assert not found.invariants and found.system is None


@pytest.mark.slow
def test_a_thrown_racquet_obeys_eulers_equations(measured_data):
    x, y, z = rates = sp.symbols("wx wy wz")
    with pytest.warns(sh.FitWarning, match="not only by noise"):
        found = sh.discover(rates, sh.read_trajectories(measured_data / "racquet.csv", rates))
    field = found.system.hamiltonian_vector_field(found.hamiltonian)
    ratios = [float(rate / product) for rate, product in zip(field, (y * z, z * x, x * y), strict=True)]
    first, second, third = 0.93, 0.07, 1  # Its inertias, from fits of those equations.
    expected = [(second - third) / first, (third - first) / second, (first - second) / third]
    assert np.abs(ratios) == pytest.approx(np.abs(expected), rel=0.1)


def test_the_command_writes_a_system_whatever_the_names(tmp_path, capsys):
    names, (z, zdot) = ["lambda", "S'"], observed(lambda z: np.c_[z[:, 1] / 3, -np.sin(z[:, 0])], 3 * cube(2))
    table, path = tmp_path / "swing.csv", tmp_path / "swing.py"
    header = ",".join([*names, *(f"{name}_dot" for name in names)])
    np.savetxt(table, np.c_[z, zdot], delimiter=",", header=header, comments="")
    assert main(["discover", str(table), "--periodic", "lambda=2*pi", "-o", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rank"] == 2
    written = runpy.run_path(str(path))
    assert list(written["system"].chart.names) == names and written["system"].chart.periodic
    np.testing.assert_allclose(field_of(written["system"], written["hamiltonian"])(z), zdot, atol=1e-14)

    np.savetxt(table, np.c_[z, -z], delimiter=",", header=header, comments="")
    assert main(["discover", str(table), "-o", str(tmp_path / "none.py")]) == 1
    assert "No Poisson structure" in capsys.readouterr().out and not (tmp_path / "none.py").exists()
