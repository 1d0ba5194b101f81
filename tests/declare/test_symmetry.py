import pickle

import pytest
import sympy as sp

import symham as sh
from symham.kernels import Gaussian, Polynomial
from symham.symmetries import Symmetry

PLANE = sh.catalog.henon_heiles()
q1, q2, p1, p2 = PLANE.system.coordinates
ROTATION = Symmetry(PLANE.system, [[-q2, q1, -p2, p1]])
COS, SIN = -sp.S.Half, sp.sqrt(3) / 2
TRIANGLE = [
    {q1: COS * q1 - SIN * q2, q2: SIN * q1 + COS * q2, p1: COS * p1 - SIN * p2, p2: SIN * p1 + COS * p2},
    {q1: -q1, p1: -p1},
]


def test_canonical_actions_are_told_from_others():
    assert ROTATION.check_canonical()
    assert Symmetry(PLANE.system, maps=TRIANGLE).check_canonical()
    assert Symmetry(PLANE.system, [[-q2, q1, 0, 0]]).check_canonical().refuted
    assert Symmetry(PLANE.system, maps=[{p1: -p1, p2: -p2}]).check_canonical().refuted


def test_a_bracket_that_depends_on_position():
    body = sh.catalog.rigid_body().system
    x, y, z = body.coordinates
    assert Symmetry(body, [[-y, x, 0]], maps=[{x: -x, y: -y}]).check_canonical()
    assert Symmetry(body, [[x, y, z]]).check_canonical().refuted
    assert Symmetry(body, maps=[{x: -x}]).check_canonical().refuted


def test_momentum_maps_are_found_and_checked():
    assert ROTATION.momentum_map() == [q1 * p2 - q2 * p1]
    assert ROTATION.check_momentum_map([q2 * p1 - q1 * p2]).refuted
    assert Symmetry(PLANE.system, [[0, 0, sp.sin(q1), 0]]).momentum_map() == [sp.cos(q1)]
    with pytest.raises(sh.DeclarationError, match="not canonical"):
        Symmetry(PLANE.system, [[q1, 0, 0, 0]]).momentum_map()


def test_invariants_generate_and_do_not_repeat():
    assert set(ROTATION.invariants()) == {q1**2 + q2**2, p1**2 + p2**2, q1 * p1 + q2 * p2, q1 * p2 - q2 * p1}
    invariants = Symmetry(PLANE.system, maps=TRIANGLE).invariants(3)
    assert [sp.total_degree(f) for f in invariants] == [2, 2, 2, 3, 3, 3, 3]
    assert q2**3 - 3 * q1**2 * q2 in invariants


def test_two_points_on_a_sphere_have_one_invariant():
    system = sh.catalog.two_vortex().system
    first, second = sp.Matrix(system.chart.embedding[:3]), sp.Matrix(system.chart.embedding[3:])
    rotations = Symmetry.from_momenta(system, first + second)
    assert rotations.check_canonical()
    assert rotations.invariants(2) == [first.dot(second)]
    assert rotations.momentum_map() == list(first + second)


def test_a_kernel_must_be_invariant_in_each_argument_alone():
    assert ROTATION.check_invariant(Gaussian().on(ROTATION.invariants(2)))
    assert ROTATION.check_invariant(Gaussian(1.0)).refuted
    triangle = Symmetry(PLANE.system, maps=TRIANGLE)
    assert triangle.check_invariant(PLANE.hamiltonian)
    assert ROTATION.check_invariant(PLANE.hamiltonian).refuted
    assert triangle.check_invariant(Gaussian().averaged_over(TRIANGLE))
    assert triangle.check_invariant(Polynomial(2).averaged_over(TRIANGLE[1:])).refuted


def test_a_symmetry_is_a_value():
    assert pickle.loads(pickle.dumps(ROTATION)) == ROTATION
    assert "-q2, q1" in repr(ROTATION) and ROTATION._repr_latex_().startswith("$")


def test_refusals():
    with pytest.raises(sh.DeclarationError, match="Expected 4"):
        Symmetry(PLANE.system, [[q1, q2]])
    with pytest.raises(sh.DeclarationError, match="one a generator"):
        ROTATION.check_momentum_map([q1, q2])
    with pytest.raises(sh.LimitError, match="monomials"):
        ROTATION.invariants(10**9)
