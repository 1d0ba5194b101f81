import pickle

import hard_brackets as hard
import mpmath
import numpy as np
import pytest
import sympy as sp
from bracket_cases import CASES, SPHERE, a, b, x, y, z

import symham as sh
from symham.algebra.polynomials import polynomial_ring, written
from symham.algebra.proof import vanishes
from symham.search import modular

HARD = {
    "sp(6)": lambda: hard.algebra(hard.symplectic(6)),
    "su(4), normalised": lambda: hard.algebra(hard.su(4, normalised=True)),
    "sa(3)": lambda: hard.algebra(hard.affine(hard.sl(3))),
    "sl(3), sheared": lambda: hard.algebra(hard.sheared(hard.sl(3), 20)),
    "sl(3), mixed": lambda: hard.algebra(hard.mixed(hard.sl(3))),
    "Borel": lambda: hard.algebra(hard.borel(5)),
    "Weyl-Poincaré": lambda: hard.algebra(hard.weyl_poincare()),
    "cubic Toda": lambda: hard.cubic_toda(3),
    "quantum matrices": lambda: hard.quantum_matrices(3),
    "Stokes matrices": lambda: hard.stokes_matrices(5),
    "Jordan block": lambda: hard.jordan_block(6),
    "one real exponent": lambda: hard.with_exponents(1, 0, -1, -1),
    "a Jordan block beside cubic exponents": lambda: hard.with_exponents(1, 0, -1, -1, 0, 0),
    "two pairs of complex exponents": lambda: hard.with_exponents(1, -5, 7, -3, 8),
    "three real exponents": lambda: hard.with_exponents(2, 1, -4, -1),
    "radical frequency": lambda: hard.acting_by(
        sp.diag(sp.Matrix([[1, 2], [-1, 1]]) * sp.sqrt(3), sp.cbrt(2))
    ),
}


def assert_independent_casimirs(system, functions, tolerance=1e-20):
    """By differences in high precision, along the Hamiltonian fields and along random directions."""
    generator, d = np.random.default_rng(0), system.dimension
    point = generator.uniform(0.5, 1.5, d)
    values = sp.lambdify([system.coordinates], [f.subs(system.parameters) for f in functions], "mpmath")
    bracket = sp.lambdify([system.coordinates], system.bracket.subs(system.parameters), "mpmath")
    with mpmath.workdps(55):
        here, step = mpmath.matrix(point), mpmath.mpf(10) ** -26

        def slopes(direction):
            ahead, behind = (mpmath.matrix(values(list(here + s * direction))) for s in (step, -step))
            return np.array(((ahead - behind) / (2 * step)).T.tolist()[0], float)

        across = np.array([slopes(mpmath.matrix(v)) for v in generator.normal(size=(len(functions) + 1, d))])
        along = slopes(bracket(list(here)) * mpmath.matrix(generator.normal(size=d)))
    sizes = np.abs(across).max(axis=0)
    assert np.linalg.matrix_rank(across / sizes, 1e-10) == len(functions)
    assert (np.abs(along) <= tolerance * sizes * np.abs(np.array(bracket(point).tolist(), float)).max()).all()


@pytest.mark.parametrize("name", HARD)
def test_hard_brackets_are_complete(name):
    system = HARD[name]()
    found = system.casimirs()
    assert found.complete and len(found) == system.dimension - system.rank > 0
    assert_independent_casimirs(system, found)
    assert system.check_casimir(found[-1]) and pickle.loads(pickle.dumps(found)) == found


def test_a_long_polynomial_with_one_wrong_term_is_not_proved():
    system = hard.algebra(hard.so(5))
    quartic = system.casimirs()[-1]
    assert system.check_casimir(quartic) and system.check_casimir(quartic + quartic.args[7] / 10**9).refuted


def test_a_bracket_with_one_wrong_constant_in_a_number_field_is_refused():
    system = hard.zeitlin(5)
    bracket = sp.Matrix(system.bracket)
    bracket[0, 5], bracket[5, 0] = (bracket[0, 5] * sign * sp.sqrt(5) / 2 for sign in (1, -1))
    assert system.jacobi
    with pytest.raises(sh.DeclarationError, match="Jacobi"):
        sh.PoissonSystem(system.coordinates, bracket)


def test_numbers_in_one_field_cancel():
    assert vanishes(sp.sin(sp.pi / 5) * sp.sin(2 * sp.pi / 5) - sp.sqrt(5) / 4)
    assert vanishes(sp.Mul(*(sp.sin(k * sp.pi / 7) for k in (1, 2, 3))) - sp.sqrt(7) / 8).status != "refuted"
    assert vanishes(sp.cos(sp.pi / 7) - sp.cos(2 * sp.pi / 7) + sp.cos(3 * sp.pi / 7) - sp.S.Half)
    assert vanishes(sp.sin(sp.pi / 5) - sp.sin(2 * sp.pi / 5)).refuted


def test_sparse_and_dense_null_spaces_agree():
    generator = np.random.default_rng(0)
    for rows, width, entries in [(150, 120, 330), (60, 110, 400), (3, 4, 0), (90, 70, 3000)]:
        i, j, values = (generator.integers(n, size=entries) for n in (rows, width, modular.PRIME))
        dense = np.zeros((rows, width), np.int64)
        np.add.at(dense, (i, j), values)
        basis = modular.null_space(i, j, values, width)
        assert np.array_equal(basis, modular.dense_null_space(dense))
        assert len(basis) == width - np.linalg.matrix_rank(dense / modular.PRIME)
        assert not (dense.astype(object) @ basis.T.astype(object) % modular.PRIME).any()


def test_a_long_polynomial_is_written_as_sympy_would():
    ring, symbols = polynomial_ring(4), [z, a, y, x]
    poly = (ring.gens[0] - ring.gens[1] / 2 + ring.gens[2] ** 2 - ring.gens[3] + 1) ** 7
    assert written(poly, symbols) == poly.as_expr(*symbols)
    poly = (ring.gens[0] - ring.gens[1] * ring.gens[3] / 2 + ring.gens[2] * (1 + ring.gens[3]) + 1) ** 9
    found = written(poly, [z, a, y, sp.sqrt(3)])
    assert found == sp.Add(*(sp.Mul(*sp.Mul.make_args(term)) for term in found.args))
    assert sp.expand(found - poly.as_expr(z, a, y, sp.sqrt(3))) == 0


def test_stated_casimirs_come_first_and_are_checked():
    top = CASES["heavy top"]
    stated = sp.exp(top.casimirs[1]) + top.casimirs[0]
    system = sh.PoissonSystem(top.coordinates, top.bracket, casimirs=[stated, 2 * stated])
    assert (
        system.casimirs()[0] == stated and system.casimirs()[1] in top.casimirs and system.casimirs().complete
    )
    with pytest.raises(sh.DeclarationError, match=r"m3 is not a Casimir.*not zero at"):
        sh.PoissonSystem(top.coordinates, top.bracket, casimirs=[top.others[1]])


def test_a_stated_casimir_may_span_blocks_and_hold_only_at_the_values():
    u, v, w = sp.symbols("u v w", real=True)
    stated = SPHERE + u**2 + v**2 + 2 * w**2
    bracket = sp.diag(sh.hat([x, y, z]), sh.hat([u, v, a * w]))
    system = sh.PoissonSystem([x, y, z, u, v, w], bracket, parameters={a: 2}, casimirs=[stated])
    assert system.casimirs() == [stated, SPHERE]
    assert system.with_parameters({a: 3}).casimirs() == [SPHERE, u**2 + v**2 + a * w**2]


def test_casimirs_are_real_and_counted_at_the_declared_values():
    plane = hard.acting_by(sp.Matrix([[1, a], [b, -2]]), parameters={a: 1, b: 1})
    for values in [(2, 3), (2, -3), (1, -2.25), (-2, -3), (0, 1)]:
        system = plane.with_parameters(dict(zip((a, b), values, strict=True)))
        assert system.casimirs().complete and system.check_casimir(system.casimirs()[0])
        assert_independent_casimirs(system, system.casimirs(), 1e-12)
    frozen = sh.PoissonSystem([x, y], {(x, y): a - 1}, parameters={a: 1})
    assert not frozen.casimirs().complete and "special" in repr(frozen.casimirs())
    assert frozen.with_parameters({a: 2}).casimirs().complete


def test_round_off_refutes_no_casimir_and_gives_no_long_fractions():
    matrices = np.array([np.array(m, complex) for m in hard.su(3, normalised=True)])
    exact = hard.algebra(list(matrices))
    assert exact.jacobi and exact.casimirs().complete and all(map(exact.check_casimir, exact.casimirs()))
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0]
    turned = hard.algebra(list(np.tensordot(turn, np.array(hard.so(4), float), 1)))
    typed = sh.PoissonSystem(exact.coordinates, exact.bracket.evalf())
    for system in (turned, typed):
        square, found = sum(s**2 for s in system.coordinates), system.casimirs()
        assert found.complete and not system.check_casimir(square).refuted
        assert system.check_casimir(square + system.coordinates[0] ** 2 / 10**6).refuted
        assert all(number.q < 10**6 > abs(number.p) for f in found for number in f.atoms(sp.Rational))
        assert_independent_casimirs(system, found, 1e-12)
    body = sh.PoissonSystem([x, y, z], sh.hat([np.pi * x, np.e * y, z]))
    assert body.check_casimir(body.casimirs()[0]) and body.casimirs()[0].has(sp.Float)


@pytest.mark.parametrize(
    "step",
    [
        *(sp.sign(x), abs(x) / x, sp.sqrt(x**2) / x, sp.Heaviside(x), sp.Piecewise((1, x > 0), (0, True))),
        *(sp.atan(x) + sp.atan(1 / x), sp.atan(y / x) + sp.atan(x / y), sp.atan2(y, x) - sp.atan(y / x)),
    ],
    ids=str,
)
def test_a_jump_is_treated_alike_however_it_is_spelled(step):
    assert CASES["so(3)"].system().check_casimir(SPHERE + step).status == "undecided"
    assert CASES["dilation"].system().check_casimir(y / x + step)


@pytest.mark.slow
def test_a_jordan_block_of_a_cubic_root():
    system = hard.with_exponents(1, 0, -2, -2, 1, 2, 1)
    assert system.casimirs().complete
    assert_independent_casimirs(system, system.casimirs())


def test_cubic_exponents_with_irrational_coefficients():
    system = hard.with_exponents(1, 0, -sp.sqrt(2), -sp.pi)
    assert system.casimirs().complete and system.check_casimir(system.casimirs()[1])


def test_cubic_exponents_with_free_parameters_give_a_sum_over_roots():
    a, b = sp.symbols("a b", real=True)
    matrix = sp.Matrix([[0, 1, 0], [0, 0, 1], [b, a, 0]])
    system = hard.acting_by(matrix, parameters=[a, b])
    _, total = system.casimirs()
    assert total.has(sp.RootSum) and system.check_casimir(total) and len(system.casimirs().continuous) == 1
    x, value = system.coordinates[:3], total.subs({a: 7, b: 6}).doit()  # The roots are 3, -1 and -2.
    assert sp.cancel(sp.Matrix([value]).jacobian(x).dot(matrix.subs({a: 7, b: 6}) * sp.Matrix(x))) == 0
    named = system.with_parameters({a: 1, b: 1})
    assert named.casimirs().complete and not named.casimirs()[1].has(sp.RootSum)
