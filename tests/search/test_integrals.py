import numpy as np
import pytest
import sympy as sp
from bracket_cases import CASES

import symham as sh

q, p = (sp.symbols(f"{name}1:4", real=True) for name in "qp")
a, b, c = sp.symbols("a b c", positive=True)
SPACE, PLANE = sh.brackets.canonical([*q, *p], parameters=[a]), sh.brackets.canonical([*q[:2], *p[:2]])
KINETIC = sum(x**2 for x in p) / 2
m1, m2, m3, g1, g2, g3 = CASES["heavy top"].coordinates


def top(parameters):
    return sh.PoissonSystem(CASES["heavy top"].coordinates, CASES["heavy top"].bracket, parameters=parameters)


def rank_of(system, functions):
    """That of the differentials at a point, with SymPy's own derivatives."""
    point = dict(zip(system.symbols, np.random.default_rng(0).uniform(0.5, 1.5, 20), strict=False))
    point |= {symbol: value for symbol, value in system.parameters.items() if value}
    jacobian = sp.Matrix(functions).jacobian(system.coordinates)
    return np.linalg.matrix_rank(np.array(jacobian.subs(point), float), 1e-9)


def checked_integrals(system, H, **options):
    found = system.first_integrals(H, **options)
    assert all(system.check_conserved(integral, H) for integral in found)
    everything = [H, *system.casimirs(), *found]
    assert rank_of(system, everything) == len(everything)
    return found


def test_kowalevskis_integral():
    system, H = top([a, c]), (m1**2 + m2**2 + 2 * m3**2) / (2 * a) + c * g1
    (found,) = checked_integrals(system, H)
    known = (m1**2 - m2**2 - 2 * a * c * g1) ** 2 + (2 * m1 * m2 - 2 * a * c * g2) ** 2
    assert rank_of(system, [H, *system.casimirs(), found, known]) == 4
    assert system.first_integrals(H, degree=3) == []


def test_a_generic_top_has_none_and_special_values_may_give_one():
    H = m1**2 / a + m2**2 / b + m3**2 / c
    assert top([a, b, c]).first_integrals(H + g1 + 2 * g2 + 3 * g3) == []
    assert top([a, b, c]).first_integrals(H + g3) == []
    assert checked_integrals(top({a: 2, b: 2, c: 3}), H + g3) == [m3]
    assert len(checked_integrals(top({a: 2, b: 2, c: 1}), H + g1)) == 1


def test_the_runge_lenz_vector():
    radius = sp.sqrt(sum(x**2 for x in q))
    found = checked_integrals(SPACE, KINETIC - a / radius)
    assert len(found) == 4 and found[-1].has(1 / radius)
    assert len(checked_integrals(SPACE, KINETIC - a / radius + radius)) == 3


def test_the_cubic_integral_of_todas_lattice():
    H = KINETIC + sum(sp.exp(q[i] - q[i - 1]) for i in range(3))
    momentum, cubic = checked_integrals(SPACE, H, degree=3)
    assert momentum == sum(p) and sp.Poly(cubic, *p).total_degree() == 3
    lattice = sh.catalog.toda(4)
    assert len(checked_integrals(lattice.system, lattice.hamiltonian)) == 2


@pytest.mark.parametrize(
    ("potential", "count"),
    [
        (q[0] ** 2 * q[1] - q[1] ** 3 / 3 + q[0] ** 2 + q[1] ** 2, 0),
        (q[0] ** 2 * q[1] + 2 * q[1] ** 3 + 3 * q[0] ** 2 + q[1] ** 2, 1),
        (q[0] ** 2 * q[1] + 16 * q[1] ** 3 / 3, 0),
        (q[0] ** 2 + 4 * q[1] ** 2, 2),
        (q[0] ** 2 + q[1] ** 2 + 1 / q[0] ** 2, 2),
        (sp.cos(q[0] - q[1]), 1),
        (sp.Function("V")(q[0] ** 2 + q[1] ** 2), 1),
    ],
    ids=str,
)
def test_potentials_in_the_plane(potential, count):
    H = (p[0] ** 2 + p[1] ** 2) / 2 + potential
    found = PLANE.first_integrals(H)
    assert len(found) == count
    assert all(sp.simplify(PLANE.poisson_bracket(integral, H)) == 0 for integral in found)


def test_a_root_of_a_hamiltonian_has_its_integrals():
    H = sp.cbrt(1 + p[0] ** 2 + p[1] ** 2 + abs(q[0]) ** 3 + q[1] ** 4)
    assert len(checked_integrals(PLANE, H)) == 1


def test_limits_and_display():
    assert PLANE.first_integrals(p[0] ** 2 + p[1] ** 2 + q[0] ** 4)._repr_latex_() == r"$\left[ p_{2}\right]$"
    with pytest.raises(sh.LimitError, match="highest degree here is 2"):
        sh.catalog.toda(64).system.first_integrals(sh.catalog.toda(64).hamiltonian)
    with pytest.raises(sh.InputError, match="degree"):
        PLANE.first_integrals(p[0], degree=0)


def test_a_simulation_keeps_integrals_and_stated_casimirs_also_after_saving(tmp_path):
    stated = sp.exp(m1 * g1 + m2 * g2 + m3 * g3)
    system = sh.PoissonSystem(top(None).coordinates, top(None).bracket, casimirs=[stated])
    H, z = m1**2 + m2**2 + 2 * m3**2 + g1, np.random.default_rng(0).normal(size=(5, 6))
    sh.fit(system, z, sh.exact(system, H).vector_field(z), False, known=H).save(tmp_path / "top.symham")
    model = sh.load(tmp_path / "top.symham")
    assert model.system.casimirs()[0] == stated
    integrals = system.first_integrals(H)
    path = model.simulate(z[0], np.linspace(0, 20, 9), tolerance=1e-5, conserve=integrals)
    values = np.array(sp.lambdify(system.coordinates, [stated, *integrals])(*path.T))
    np.testing.assert_allclose(values / values[:, :1], 1, atol=1e-11)


def test_rates_too_long_to_multiply_out_are_sampled(monkeypatch):
    monkeypatch.setattr("symham.search.integrals._MOST_PRODUCTS", 0)
    assert len(checked_integrals(SPACE, KINETIC - a / sp.sqrt(sum(x**2 for x in q)), degree=3)) == 4
    pair = (p[0] ** 2 + p[1] ** 2) / 2 + sp.sqrt(2) / sp.sin(q[0]) ** 2 + sp.cos(q[1])
    assert len(checked_integrals(PLANE, pair, degree=2)) == 1


def test_the_momenta_of_many_pairs_need_no_common_denominator():
    vortices = sh.catalog.sphere_vortices(5)
    system, H = vortices.system, vortices.hamiltonian
    found = system.first_integrals(H, degree=1)
    assert found == [sum(system.coordinates[k::3]) for k in range(3)]
    assert system.check_conserved(found[0], H) and system.check_conserved(system.coordinates[0], H).refuted
