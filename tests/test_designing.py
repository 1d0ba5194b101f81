import itertools
import random

import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.algebra.equations import solution_families
from symham.algebra.numeric import Evaluator
from symham.brackets import canonical, dirac, jacobiator, solve_jacobi

x1, x2, x3, x4 = X = sp.symbols("x1:5", real=True)
a1, a2, a3, a4 = A = sp.symbols("a1:5")
q1, q2, p1, p2 = sp.symbols("q1 q2 p1 p2", real=True)
PLANE = canonical([q1, q2, p1, p2])
SOLVABLE = {(x1, x2): a1 * x2, (x1, x3): a2 * x3, (x1, x4): a3 * x4, (x2, x3): a4 * x1}


def test_the_jacobiator_is_the_cyclic_sum_of_brackets():
    matrix = sp.Matrix(4, 4, lambda i, j: (X[i] * X[j - 1] + a1 * sp.sin(X[j])) * int(bool(i < j)))
    matrix -= matrix.T

    def bracket(f, g):
        return (sp.Matrix([f]).jacobian(X) * matrix * sp.Matrix([g]).jacobian(X).T)[0]

    found = jacobiator(X, matrix)
    for a, b, c in itertools.combinations(X, 3):
        expected = bracket(a, bracket(b, c)) + bracket(b, bracket(c, a)) + bracket(c, bracket(a, b))
        assert sp.expand(found[a, b, c] - expected) == 0
    assert jacobiator(X[:3], sh.hat(X[:3])) == {} and found._repr_latex_().startswith("$")
    with pytest.raises(sh.DeclarationError, match="not antisymmetric"):
        jacobiator([x1, x2], [[0, 1], [1, 0]])


def test_the_constants_for_which_a_bracket_is_poisson():
    assert solve_jacobi(X, SOLVABLE, A) == [{a4: 0}, {a1: -a2, a3: 0}]
    assert solve_jacobi(X, SOLVABLE, [a4]) == [{a4: 0}]
    assert solve_jacobi(X, SOLVABLE, [a1]) == []
    assert solve_jacobi(X[:3], sh.hat([a1 * x1, a2 * x2, x3]), [a1, a2]) == [{}]
    assert solve_jacobi(X[:3], sh.hat([x2, (a1**2 + a2**2 + 1) * x1, 1]), [a1, a2]) == [{a1: 0, a2: 0}]
    assert solve_jacobi(X[:3], sh.hat([x2, (a1**2 + 2) * x1, 1]), [a1]) == []


def test_unknowns_in_exponents():
    assert solve_jacobi(X[:3], sh.hat([3 * x1**2 * x2, a2 * x1**a1, 1]), [a1, a2]) == [{a1: 3, a2: 1}]
    assert solve_jacobi(X[:3], sh.hat([x2 * sp.exp(2 * x1), a2 * sp.exp(a1 * x1), 1]), [a1, a2]) == [
        {a1: 2, a2: sp.S.Half}
    ]


@pytest.mark.parametrize("seed", range(4))
def test_solutions_cover_exactly_the_poisson_brackets_on_a_grid(seed):
    generator = random.Random(seed)
    pairs = generator.sample(list(itertools.combinations(X, 2)), 5)
    bracket = {
        pair: c * generator.choice(X) + generator.choice([0, 0, a1 * x4])
        for pair, c in zip(pairs, [*A, a2 - 1], strict=True)
    }
    solutions = solve_jacobi(X, bracket, A)
    equations = sp.Tuple(
        *(c for total in jacobiator(X, bracket).values() for c in sp.Poly(total, *X).coeffs())
    )
    assert all(sp.simplify(e.xreplace(solution)) == 0 for solution in solutions for e in equations)
    for values in itertools.product(map(sp.S, (-1, 0, 1)), repeat=4):
        point = dict(zip(A, values, strict=True))
        covered = any(
            all(x.xreplace(point) == point[s] for s, x in solution.items()) for solution in solutions
        )
        assert covered == (not any(equations.xreplace(point)))


def test_compatible_brackets():
    rotation = sh.PoissonSystem(X[:3], sh.hat(X[:3]))
    assert rotation.check_compatible(sh.PoissonSystem([x3, x1, x2], {(x1, x2): x3**3}))
    other = sh.PoissonSystem(X[:3], {(x1, x3): x1, (x2, x3): a1 * x2}, parameters={a1: 1})
    verdict = rotation.check_compatible(other)
    assert verdict.refuted and verdict.residual.subs(verdict.witness) != 0
    assert rotation.check_compatible(other.with_parameters({a1: -1}))
    assert other.check_compatible(other.with_parameters({a1: 3}))
    member = sh.PoissonSystem(X[:3], sh.hat([a1, 1, 0]) * sp.exp(a1 * x3), parameters={a1: 1})
    assert member.check_compatible(member)
    assert member.check_compatible(member.with_parameters({a1: 2})).refuted
    with pytest.raises(sh.DeclarationError, match="coordinates"):
        rotation.check_compatible(PLANE)


def test_diracs_bracket_of_a_pendulum():
    constraints = [q1**2 + q2**2 - 1, q1 * p1 + q2 * p2]
    system = dirac(PLANE, [sp.Eq(q1**2 + q2**2, 1), constraints[1]])
    assert sp.simplify(system.poisson_bracket(q1, p1) - q2**2 / (q1**2 + q2**2)) == 0
    assert sp.simplify(system.poisson_bracket(p1, p2) - (p1 * q2 - p2 * q1) / (q1**2 + q2**2)) == 0
    assert system.jacobi and system.casimirs() == constraints and system.casimirs().complete


@pytest.mark.parametrize(
    ("constraints", "named"),
    [
        ([q1, q2], "q1, q2"),
        ([q1, p1, q2 - 3], r"\[q2 - 3\]"),
        ([q1, q1 * p1], "q1"),
        ([q1**2, p1], r"q1\*\*2"),
    ],
    ids=["commuting", "one left over", "commuting where they hold", "irregular"],
)
def test_constraints_that_are_not_second_class_are_refused_by_name(constraints, named):
    with pytest.raises(sh.DeclarationError, match=f"not second class.*{named}"):
        dirac(PLANE, constraints)


def test_a_bracket_may_hold_arbitrary_functions_until_it_must_compile():
    f, g = sp.Function("f"), sp.Function("g")
    C = g(x1, x2, x3)
    system = sh.PoissonSystem(X[:3], f(x1, x2, x3) * sh.hat([C.diff(x) for x in X[:3]]))
    assert system.jacobi and system.rank == 2 and system.check_casimir(C) and system.check_casimir(x1).refuted
    assert system.casimirs() == [C]
    assert sh.PoissonSystem(X[:3], f(x3) * sh.hat(X[:3])).casimirs() == [x1**2 + x2**2 + x3**2]
    deformed = sh.PoissonSystem(X[:3], sh.hat([x1, x2, f(x3)]))
    assert deformed.casimirs().complete and deformed.check_casimir(deformed.casimirs()[0])
    assert jacobiator(X[:3], sh.hat([f(x2), 0, 1])) == {(x1, x2, x3): f(x2).diff(x2)}
    with pytest.raises(sh.DeclarationError, match="Jacobi"):
        sh.PoissonSystem(X[:3], sh.hat([f(x2), 0, 1]))
    for compiled in (lambda: sh.exact(deformed, x1), lambda: sh.fit(deformed, [[1, 2, 3]], [[0, 0, 0]])):
        with pytest.raises(sh.DeclarationError, match=r"Cannot compile.*f\(x3\)"):
            compiled()


def test_diracs_bracket_of_three_links():
    q, p = (np.array(sp.symbols(f"{name}:6", real=True)).reshape(3, 2) for name in "qp")
    links, rates = (np.diff(x, axis=0, prepend=0) for x in (q, p))
    constraints = [*(links**2).sum(axis=1) - 1, *(links * rates).sum(axis=1)]
    plain = sh.brackets.canonical([*q.flat, *p.flat])
    system, z = dirac(plain, constraints), plain.coordinates
    value = Evaluator(dict(zip(z, map(sp.Rational, np.random.default_rng(0).normal(size=12)), strict=True)))
    P, found, normals = (
        np.array([*map(value, m)], float).reshape(m.shape)
        for m in (plain.bracket, system.bracket, sp.Matrix(constraints).jacobian(z))
    )
    expected = P - P @ normals.T @ np.linalg.solve(normals @ P @ normals.T, normals @ P)
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    "equations",
    [
        [2 * a1**2 + A[1] - A[2] ** 2, a1**2 + a1 * A[1] + A[1] ** 2],
        [(a1 - A[1]) ** 2 + (A[1] + 2 * A[2] - 1) ** 2, a1 * A[2] - A[2] ** 2],
        [(a1 - A[1] ** 2) ** 2 + (A[1] - 1) ** 2 * (1 + A[2] ** 2)],
    ],
    ids=["definite", "semidefinite", "quartic"],
)
def test_real_solutions_where_complex_ones_meet(equations):
    solutions = solution_families([*map(sp.expand, equations)], A[:3])
    for values in itertools.product(map(sp.S, (-1, 0, 1)), repeat=3):
        point = dict(zip(A, values, strict=False))
        covered = any(all(x.xreplace(point) == point[s] for s, x in one.items()) for one in solutions)
        assert covered == (not any(equation.xreplace(point) for equation in equations))
