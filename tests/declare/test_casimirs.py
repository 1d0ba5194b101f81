import itertools
import pickle
import random

import numpy as np
import pytest
import sympy as sp
from bracket_cases import CASES, a, b, p, q, w, x, y, z

import symham as sh
from symham.declare import casimirs as search


def assert_complete(system, found):
    """Check the rates and the independence in floating point, with SymPy's own derivatives."""
    assert found.complete and not found.timed_out
    assert len(found) == system.dimension - system.rank
    if found:
        jacobian = sp.Matrix(found).jacobian(system.coordinates)
        point = np.random.default_rng(1).uniform(0.5, 1.5, len(system.symbols))
        values, differentials, bracket = sp.lambdify(system.symbols, [[*found], jacobian, system.bracket])(
            *point
        )
        assert np.isfinite(values).all()
        assert np.linalg.matrix_rank(differentials) == len(found)
        np.testing.assert_allclose(differentials @ bracket, 0, atol=1e-9 * np.abs(differentials).max())


@pytest.mark.parametrize("name", CASES)
def test_known_brackets(name):
    case = CASES[name]
    system = case.system()
    assert system.rank == case.rank
    assert_complete(system, system.casimirs())
    assert all(system.check_casimir(casimir) for casimir in [*case.casimirs, *system.casimirs()])
    for other in case.others:
        verdict = system.check_casimir(other)
        assert verdict.status == "refuted"
        assert verdict.residual.subs(verdict.witness).evalf(30) != 0
        rates = sp.Matrix([other]).jacobian(system.coordinates) * system.bracket
        assert rates.subs(verdict.witness).evalf(30).norm() > 1e-20


@pytest.mark.parametrize(
    "name", ["so(3)", "so(2,1)", "heisenberg", "shear", "power", "markov", "toda", "vehicle", "filiform 5"]
)
def test_forms_are_those_that_a_person_writes(name):
    assert set(CASES[name].system().casimirs()) == set(CASES[name].casimirs)


@pytest.mark.parametrize(
    ("casimir", "factor"),
    [
        (x**12 + y**10 + x * z, 1),
        ((x**2 + y**2) / (z + x * y), (z + x * y) ** 2),
        (sp.sin(x) + sp.exp(y) * z, 1 + x**2),
        (sp.sqrt(x**2 + y**2 + z**2) + x, 1),
        (x * sp.log(x) + y * z, 1),
        (sp.atan((y + z**2) / (x + 1)) + z, (y + z**2) ** 2 + (x + 1) ** 2),
        (sp.log(x**2 + y * z + 1) + x * y, x**2 + y * z + 1),
        ((x + y**2) * sp.exp(x * z), sp.exp(-x * z)),
        (x**a + y**b + z, 1),
        (y * sp.tanh(x) + sp.cos(1000 * z), 1),
        (sp.sqrt(x**2 + y**2 + z**2) + x**a * y, 1 + z**2),
        (abs(x) ** 3 + y**2 + z**2, 1),
    ],
    ids=str,
)
def test_nonlinear_brackets_on_three_dimensions(casimir, factor):
    bracket = sh.hat([sp.factor(factor * casimir.diff(s)) for s in (x, y, z)])
    system = sh.PoissonSystem([x, y, z], bracket, parameters=[a, b])
    assert_complete(system, system.casimirs())


@pytest.mark.parametrize("seed", range(8))
def test_a_random_change_of_chart_keeps_jacobi_rank_and_casimirs(seed):
    generator = random.Random(seed)
    name = ["so(3)", "dilation", "oscillator", "markov", "heavy top", "filiform 4", "so(2,1)", "heisenberg"][
        seed
    ]
    case = CASES[name]
    new = sp.symbols(f"s:{len(case.coordinates)}", real=True)
    old = list(new)
    for power in (2, 1, 1):
        i, j = generator.sample(range(len(new)), 2)
        old[i] += generator.choice([-2, -1, 1, 3]) * old[j] ** power
    changed = case.system().in_chart(new, old)
    afresh = sh.PoissonSystem(new, changed.bracket)  # Checks Jacobi, and knows nothing of the origin.
    assert afresh.rank == changed.rank == case.rank
    change = dict(zip(case.coordinates, old, strict=True))
    assert all(afresh.check_casimir(casimir.xreplace(change)) for casimir in case.casimirs)
    assert all(afresh.check_casimir(other.xreplace(change)).refuted for other in case.others)
    assert_complete(changed, changed.casimirs())
    assert_complete(afresh, afresh.casimirs())


def test_algebraic_structure_constants():
    root = sp.sqrt(3)
    system = sh.PoissonSystem([x, y, z], sh.hat([x + root * y, root * x, z]))
    assert system.casimirs() == [x**2 + 2 * root * x * y + z**2]


def test_an_exponent_that_is_no_small_fraction():
    system = sh.PoissonSystem(
        [p, y, z], sh.hat([sp.S(2) ** 0.123456789 * p ** (2**0.5), 2 ** sp.Rational(1, 999) * y, 1])
    )
    assert_complete(system, system.casimirs())


def test_logarithms_are_real_on_both_sides_and_sympy_can_differentiate_them():
    s, t, v = sp.symbols("s t v")
    (casimir,) = sh.PoissonSystem([s, t, v], {(s, v): s, (t, v): s + t}).casimirs()
    assert casimir.subs({s: -2, t: 1}).is_real
    assert sp.simplify(s * casimir.diff(s) + (s + t) * casimir.diff(t)) == 0


def test_an_arctangent_is_not_continuous():
    found = CASES["spiral"].system().casimirs()
    assert len(found) == 1 and found.continuous == ()
    assert CASES["shear"].system().casimirs().continuous == (sp.log(p) - y / p,)


@pytest.mark.parametrize("thorough", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_incomplete_search_says_so(thorough):
    # The second Casimir solves Riccati's equation, and needs Airy's functions.
    system = sh.PoissonSystem([x, y, z, w], {(x, w): 1, (y, w): x + y**2})
    found = system.casimirs(thorough)
    assert (len(found), found.complete, found.timed_out) == (1, False, False)
    assert "1 of 2" in repr(found)
    assert system.check_casimir(found[0])
    assert pickle.loads(pickle.dumps(found)) == found


def test_the_clock_stops_the_search_and_the_result_says_so(monkeypatch):
    monkeypatch.setattr(search, "SECONDS", 0.2)
    monkeypatch.setattr(
        "symham.search.constants.candidates", lambda *_: (sp.S.One for _ in itertools.count())
    )
    found = sh.PoissonSystem([x, y, z, w, q], {(x, w): y, (y, w): z, (z, w): 2 * x + 7 * y}).casimirs()
    assert found.timed_out and not found.complete and q in found
    with pytest.raises(sh.LimitError, match="took over"):
        found.finished()


def test_large_sparse_systems():
    chain = sh.catalog.toda(64).system
    assert chain.casimirs() == [sum(chain.coordinates[64:]), sp.Mul(*chain.coordinates[:64])]
    vortices = sh.catalog.sphere_vortices(20, range(1, 21)).system
    triples = zip(*[iter(vortices.coordinates)] * 3, strict=True)
    assert vortices.casimirs() == [i**2 + j**2 + k**2 for i, j, k in triples]


def test_any_bundle_map_conserves_what_its_columns_do():
    assert sh.System([x, y], [[1, x], [-1, -x]]).casimirs() == [x + y]


def test_a_product_of_powers_has_the_simplest_exponents():
    (u, v, w), k = sp.symbols("u v w", positive=True), sp.Symbol("k")
    system = sh.PoissonSystem([u, v, w], {(u, v): u * v, (v, w): k * v * w, (w, u): w * u}, parameters=[k])
    assert system.casimirs() == [u**k * v * w]


def test_the_clock_never_changes_a_simulation(monkeypatch):
    monkeypatch.setattr(search, "SECONDS", 0.001)
    body = sh.catalog.rigid_body()
    dynamics = sh.exact(sh.PoissonSystem(body.system.coordinates, 3 * body.system.bracket), body.hamiltonian)
    monkeypatch.setattr("symham.declare.casimirs.constants", lambda *_: (x for _ in itertools.count()))
    assert dynamics.simulate([1, 2, 3], [0, 1], conserve=False).shape == (2, 3)
    with pytest.raises(sh.LimitError, match="took over"):
        dynamics.simulate([1, 2, 3], [0, 1])
