import pickle

import numpy as np
import pytest
import sympy as sp
from scipy.spatial.transform import Rotation

import symham as sh

x, y, z, w, a = sp.symbols("x y z w a")
BODY = sh.PoissonSystem([x, y, z], sh.hat([x, y, z]))


def triple_product(f, g):
    return -sp.Matrix([[x, y, z], *([h.diff(s) for s in (x, y, z)] for h in (f, g))]).det()


@pytest.mark.parametrize(
    "bracket", [{(x, y): -z, (z, x): -y, (y, z): -x}, sh.hat([x, y, z]).tolist(), triple_product]
)
def test_every_way_to_give_a_bracket_gives_the_same_system(bracket):
    assert {sh.PoissonSystem([x, y, z], bracket)} == {BODY}


def test_the_sign_conventions_give_eulers_equations():
    metric = sp.diag(1, 1 + x**2, 2)
    system = sh.PoissonSystem([x, y, z], sh.hat([x, y, z]), metric)
    energy = x**2 / 2 + y**2 / 4 + z**2 / 6
    differential = sp.Matrix([energy]).jacobian([x, y, z]).T
    field = system.hamiltonian_vector_field(energy)
    assert field == sp.Matrix([x, y, z]).cross(differential)
    assert -system.bracket == system.B
    assert sp.simplify(system.J * metric.inv() * differential - field) == sp.zeros(3, 1)
    assert system.poisson_bracket(x, energy) == field[0]


@pytest.mark.parametrize(
    ("coordinates", "bracket"),
    [
        ([x, y, z, w], {(x, y): y, (x, z): z, (x, w): w, (y, z): x}),
        ([x, y, z, w], {(x, z): 2 * w, (x, w): 2 * z, (y, z): -2 * w, (y, w): 2 * z, (z, w): x - y}),
        ([x, y, z], {(x, y): z + x / 10**12, (x, z): -y, (y, z): x}),
        ([x, y, z], {(x, y): z + 1e-12 * x, (x, z): -y, (y, z): x}),
        ([x, y, z], {(x, y): 0.1 * z + 0.001 * x, (x, z): -0.1 * y, (y, z): 0.1 * x}),
    ],
)
def test_a_failure_of_the_jacobi_identity_is_refused(coordinates, bracket):
    with pytest.raises(ValueError, match=r"Jacobi identity: the cyclic sum of \{x, \{y, z\}\}"):
        sh.PoissonSystem(coordinates, bracket)


def test_round_off_in_floats_is_not_refused():
    assert sh.PoissonSystem([x, y, z], sh.hat([0.1 * 3 * x + y, x + 0.2 * y, z / 0.7])).casimirs().complete
    turn = Rotation.from_rotvec([0.3, -0.5, 0.9]).as_matrix()
    inertia = sp.Matrix(turn @ np.diag([0.1, 0.2, 0.7]) @ np.linalg.inv(turn))
    state = sp.Matrix([x, y, z])
    system = sh.PoissonSystem(state, sh.hat(inertia * state))
    assert system.rank == 2
    assert not system.check_casimir(state.dot(inertia * state)).refuted
    assert system.check_casimir(state.dot(state)).refuted


def test_round_off_where_a_zero_belongs_is_not_refused():
    top = sh.catalog.heavy_top().system
    turn = np.kron(np.eye(2), Rotation.from_rotvec([0.3, -0.5, 0.9]).as_matrix())
    slices = np.array([top.bracket.diff(s) for s in top.coordinates], float)
    turned = np.einsum("ck,ai,bj,kij->abc", turn, turn, turn, slices)  # The same bracket, plus dust.
    assert sh.PoissonSystem(top.chart, turned @ np.array(top.coordinates)).rank == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"bracket": [[0, x], [x, 0]]}, r"not antisymmetric: \{x, y\} \+ \{y, x\} is 2\*x"),
        ({"bracket": {(x, y): 1, (y, x): 0}}, "not antisymmetric"),
        ({"bracket": {(x, x): 1}}, "not antisymmetric"),
        ({"bracket": sp.eye(3)}, "must be 2 x 2"),
        ({"bracket": {(x, z): 1}}, "but got z"),
        ({"bracket": {x: 1}}, "pairs"),
        ({"bracket": {(x, y): a}}, "Undeclared symbol a"),
        ({"bracket": [["0", "1"], ["-1", "0"]]}, "never parsed"),
        ({"bracket": lambda f, g: f * g.diff(y) - g * f.diff(y)}, "derivation"),
        ({"metric": [[1, x], [0, 1]]}, "not symmetric"),
        ({"metric": sp.diag(1, -1)}, "positive definite"),
        ({"metric": sp.diag(1, 0)}, "positive definite"),
        ({"chart": sh.Chart([x, y], embedding=[x + y, (x + y) ** 2])}, "rank 1"),
        ({"chart": sh.Chart([x, y], periodic={x: 1}), "bracket": {(x, y): x}}, "period"),
        ({"parameters": {x: 1}}, "twice"),
        ({"parameters": {a: np.inf}}, "finite"),
        ({"parameters": {sp.Symbol("m", positive=True): -1}}, "declared positive"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(sh.DeclarationError, match=message):
        sh.PoissonSystem(**{"chart": [x, y], "bracket": {(x, y): 1}} | arguments)


def test_rank_sees_through_identities():
    assert sh.System([x, y], [[sp.tan(x / 2), 1 - sp.cos(x)], [1, sp.sin(x)]]).rank == 1
    assert sh.System([x, y], [[1, 1], [1, 1 + sp.S(10) ** -30]]).rank == 2
    assert sh.PoissonSystem([x, y], {(x, y): sp.Piecewise((1, x > 10), (0, True))}).rank == 2
    assert sh.PoissonSystem([x, y], {}).rank == 0


def test_parameters_stay_symbols_and_proofs_use_their_values():
    system = sh.PoissonSystem([x, y, z], {(x, z): x, (y, z): a * y}, parameters={a: 2})
    other = system.with_parameters({a: 3})
    assert (system.parameters, other.parameters) == ({a: 2}, {a: 3})
    assert other.bracket == system.bracket and other != system
    assert system.check_casimir(y / x**2)
    assert other.check_casimir(y / x**2).witness[a] == 3
    with pytest.raises(sh.DeclarationError, match="but got w"):
        system.with_parameters({w: 1})


def test_conserved_quantities():
    symmetric_top = x**2 + y**2 + 3 * z**2
    assert BODY.check_conserved(z, symmetric_top)
    verdict = BODY.check_conserved(x, symmetric_top)
    assert verdict.refuted and verdict.residual == 4 * y * z
    assert BODY.check_casimir(sp.Function("f")(x**2 + y**2 + z**2))


def test_a_function_that_jumps_is_not_proved_by_its_derivatives():
    assert BODY.check_casimir(sp.sign(x)).status == "undecided"
    assert BODY.check_casimir(sp.floor(x**2 + y**2 + z**2))


def test_names_are_only_text():
    names = sp.Symbol("lambda"), sp.Symbol("q_{1}"), sp.Symbol("{0.__class__}")
    assert sh.PoissonSystem(names, sh.hat(names)).casimirs() == [sum(name**2 for name in names)]


def test_a_system_is_an_immutable_value_that_prints():
    assert pickle.loads(pickle.dumps(BODY)) == BODY
    assert repr(BODY) == "PoissonSystem(Chart((x, y, z)), [[0, -z, y], [z, 0, -x], [-y, x, 0]])"
    assert BODY._repr_latex_().startswith("$")
    with pytest.raises(AttributeError, match="immutable"):
        BODY.rank = 3


def test_a_large_system_stays_sparse():
    system = sh.catalog.canonical(256).system
    assert system.rank == len(system.J.todok()) == 512
    assert system.casimirs() == [] and system.casimirs().complete
    assert len(repr(system)) < 300


@pytest.mark.parametrize(
    "domain",
    [
        [(x - 500) ** 2 + (y - 300) ** 2 < 1e-3],
        [x**2 + y**2 + z**2 > 6.4e7**2, x**2 + y**2 + z**2 < 6.41e7**2, z > x],
        [sp.Or(sp.Abs(x * y - 7) < 1e-6, x > 1e12)],
    ],
    ids=["far ball", "thin shell", "sliver"],
)
def test_a_domain_that_random_points_miss_is_checked_like_any_other(domain):
    chart = sh.Chart([x, y, z], domain=domain)
    with pytest.raises(sh.DeclarationError, match="Jacobi"):
        sh.PoissonSystem(chart, sh.hat([y, z, x]))
    witness = sh.PoissonSystem(chart, BODY.bracket).check_casimir(x).witness
    assert all(condition.subs(witness) for condition in domain)
    assert sh.System(chart, {(x, y): z}).rank == 1


def test_a_domain_without_states_and_a_bracket_of_one_argument_are_refused():
    with pytest.raises(sh.DeclarationError, match="No state was found"):
        sh.PoissonSystem(sh.Chart([x, y], domain=[x > 1, x < 0]), {(x, y): 1})
    with pytest.raises(sh.DeclarationError, match="two expressions"):
        sh.PoissonSystem([x, y], lambda f: f)


def test_casimirs_print_as_latex():
    assert sp.latex(BODY.casimirs()) == sp.latex([x**2 + y**2 + z**2])


@pytest.mark.parametrize(
    "fault",
    [
        sp.Piecewise((0, x < 3e6), ((x - 3e6) ** 3, True)),
        sp.Max(0, sp.Rational(1, 100) - (x - 3) ** 2) ** 3,
        sp.sqrt(1 - (x - 50) ** 2),
    ],
    ids=["far branch", "narrow branch", "narrow root"],
)
def test_a_fault_that_random_points_miss_is_refused(fault):
    with pytest.raises(sh.DeclarationError, match="Jacobi"):
        sh.PoissonSystem([x, y, z], sh.hat([x, y, z + fault]))
    assert sh.PoissonSystem([x, y, z], sh.hat([x + fault, y, z])).rank == 2
