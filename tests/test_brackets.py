import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham import brackets

x, y, z, w, a = sp.symbols("x y z w a", real=True)
BODY = sh.PoissonSystem([x, y, z], sh.hat([x, y, z]))
PAULI = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def unit(n, i, j):
    return sp.SparseMatrix(n, n, {(i, j): 1})


@pytest.mark.parametrize(
    "algebra",
    [
        {"structure_constants": np.fromfunction(lambda i, j, k: (i - j) * (j - k) * (k - i) / 2, (3, 3, 3))},
        {"structure_constants": {(0, 1, 2): 1, (1, 2, 0): 1, (2, 0, 1): 1}},
        {"basis": [sh.hat(row) for row in sp.eye(3).tolist()]},
        {"basis": -0.5j * PAULI},
    ],
)
def test_lie_poisson_brackets_of_either_sign(algebra):
    assert brackets.lie_poisson([x, y, z], sign=-1, **algebra) == BODY
    assert brackets.lie_poisson([x, y, z], **algebra).bracket == -BODY.bracket


def test_the_casimirs_of_matrices_are_the_coefficients_of_the_characteristic_polynomial():
    entries = sp.Matrix(3, 3, sp.symbols("e:9"))
    system = brackets.lie_poisson(entries, basis=[unit(3, i, j) for i in range(3) for j in range(3)])
    assert (
        system.casimirs() == [sp.expand(c) * (-1) ** k for k, c in enumerate(entries.charpoly().coeffs())][1:]
    )


def test_a_casimir_of_degree_six_in_eleven_dimensions():
    shears = [unit(4, i, j) for i in range(3) for j in range(4) if i != j]
    stretches = [unit(4, 0, 0) - unit(4, k, k) for k in (1, 2)]
    system = brackets.lie_poisson(sp.symbols("s:11"), basis=shears + stretches)
    (casimir,) = system.casimirs()
    assert sp.total_degree(casimir) == 6 and system.check_casimir(casimir)


def test_a_symplectic_form_gives_its_inverse():
    assert brackets.from_symplectic_form([x, y], [[0, 1], [-1, 0]]) == brackets.canonical([x, y])
    sphere = brackets.from_symplectic_form([x, y], {(x, y): a * sp.sin(x)}, parameters=[a])
    assert sphere.bracket[0, 1] == 1 / (a * sp.sin(x))
    magnetic = brackets.from_symplectic_form([x, y, z, w], {(x, z): 1, (y, w): 1, (x, y): -(x**2)})
    assert sh.PoissonSystem([x, y, z, w], magnetic.bracket).poisson_bracket(z, w) == x**2


def test_brackets_from_casimirs():
    assert brackets.from_casimir([x, y, z], (x**2 + y**2 + z**2) / 2) == BODY
    hard = sp.exp(x * y) + z * sp.gamma(x)
    assert brackets.from_casimir([x, y, z], hard, factor=1 + z**2).casimirs() == [hard]
    built = brackets.from_casimir([x, y, z, w], [x * y + z**2, x + w**3])
    afresh = sh.PoissonSystem([x, y, z, w], built.bracket)
    assert afresh.rank == 2 and afresh.check_casimir(x * y + z**2) and afresh.check_casimir(x + w**3)


def test_a_product_keeps_charts_metrics_and_parameters():
    rotor = brackets.canonical(sh.Chart([w, sp.Symbol("v")], periodic={w: 1}), sp.diag(a, 1), {a: 2})
    system = brackets.product(BODY, rotor)
    assert isinstance(system, sh.PoissonSystem)
    assert system.bracket == sp.diag(BODY.bracket, rotor.bracket)
    assert (system.g, system.parameters, system.chart.periodic) == (sp.diag(1, 1, 1, a, 1), {a: 2}, {w: 1})
    assert system.casimirs() == BODY.casimirs()


def test_a_gradient_flow_descends_in_its_metric():
    flow = brackets.gradient_flow([x, y], sp.diag(1, 1 + x**2))
    assert flow.hamiltonian_vector_field(x * y) == sp.Matrix([-y, -x / (1 + x**2)])
    assert not flow.conservative


def test_friction_drains_energy():
    damped = brackets.dissipative(brackets.canonical([x, y]), {(y, y): a}, {a: 0.1})
    assert damped.hamiltonian_vector_field((x**2 + y**2) / 2) == sp.Matrix([y, -x - a * y])
    double_bracket = brackets.dissipative(BODY, -(BODY.bracket**2))
    assert double_bracket.casimirs() == BODY.casimirs()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: sh.hat([x, y]), "3 components"),
        (lambda: brackets.canonical([x, y, z]), "pairs"),
        (lambda: brackets.lie_poisson([x, y]), "either"),
        (lambda: brackets.lie_poisson([x, y], {(0, 1, 2): 1}), "indices from 0 to 1"),
        (lambda: brackets.lie_poisson([x, y], {(0, 1, 0): 1}, sign=2), "1 or -1"),
        (lambda: brackets.lie_poisson([x, y], np.ones((2, 2, 2))), "antisymmetric"),
        (lambda: brackets.lie_poisson([x, y, z], {(0, 1, 1): 1, (0, 2, 2): 1, (1, 2, 0): 1}), "Jacobi"),
        (lambda: brackets.lie_poisson([x, y], basis=[unit(2, 0, 1), unit(2, 1, 0)]), "commutator"),
        (lambda: brackets.lie_poisson([x, y], basis=[unit(2, 0, 1)] * 2), "independent"),
        (lambda: brackets.from_symplectic_form([x, y, z, w], {(x, y): z, (z, w): 1}), "not closed"),
        (lambda: brackets.from_symplectic_form([x, y, z], {(x, y): 1}), "rank is 2"),
        (lambda: brackets.from_casimir([x, y, z, w], x), "2 Casimirs"),
        (lambda: brackets.product(BODY, BODY), "twice"),
        (lambda: brackets.product(BODY, sh.catalog.pendulum()), r"Use its `\.system`"),
        (lambda: brackets.dissipative(BODY, -sp.eye(3)), "semidefinite"),
        (lambda: brackets.dissipative(BODY, BODY.bracket), "not symmetric"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(sh.DeclarationError, match=message):
        build()
