"""Families of brackets whose Casimirs are long, rational or transcendental."""

import random
from itertools import combinations, product

import sympy as sp

import symham as sh


def unit(n, i, j):
    return sp.ImmutableMatrix(n, n, lambda a, b: int((a, b) == (i, j)))


def triangular(n):
    return [unit(n, i, j) for i, j in combinations(range(n), 2)]


def borel(n):
    return triangular(n) + [unit(n, k, k) - unit(n, k + 1, k + 1) for k in range(n - 1)]


def sl(n):
    return borel(n) + [m.T for m in triangular(n)]


def so(n):
    return [m - m.T for m in triangular(n)]


def su(n, normalised=False):
    """With Gell-Mann's diagonal matrices, if ``normalised``."""
    diagonal = [
        sp.diag(*[1] * k, -k, *[0] * (n - k - 1)) * sp.sqrt(sp.S(2) / (k * k + k)) for k in range(1, n)
    ]
    hermitian = [m + m.T for m in triangular(n)] + (diagonal if normalised else borel(n)[1 - n :])
    return so(n) + [sp.I * m for m in hermitian]


def symplectic(n):
    turn = sp.Matrix(n, n, lambda i, j: int(j - i == n // 2) - int(i - j == n // 2))
    return [turn * (unit(n, i, j) + unit(n, j, i)) for i in range(n) for j in range(i + 1)]


def affine(basis):
    n = basis[0].rows
    return [sp.diag(m, 0) for m in basis] + [unit(n + 1, i, n) for i in range(n)]


def poincare():
    return affine([m * sp.diag(1, 1, 1, -1) for m in so(4)])


def weyl_poincare():
    return [*poincare(), sp.diag(1, 1, 1, 1, 0)]


def sheared(basis, count, seed=0):
    generator, basis = random.Random(seed), list(basis)
    for _ in range(count):
        i, j = generator.sample(range(len(basis)), 2)
        basis[i] += generator.choice([-1, 1, 2]) * basis[j]
    return basis


def mixed(basis, seed=0):
    generator = random.Random(seed)
    return [sum((generator.randint(-2, 2) * m for m in basis), 0 * basis[0]) for _ in basis]


def algebra(basis):
    return sh.brackets.lie_poisson(sp.symbols(f"x:{len(basis)}", real=True), basis=basis)


def acting_by(matrix, **options):
    """The solvable algebra in which one element acts on the others by a matrix."""
    *x, last = sp.symbols(f"x:{matrix.rows + 1}", real=True)
    rates = zip(x, matrix * sp.Matrix(x), strict=True)
    return sh.PoissonSystem([*x, last], {(s, last): rate for s, rate in rates}, **options)


def with_exponents(*coefficients):
    return acting_by(sp.Matrix.companion(sp.Poly(coefficients, sp.Dummy()).monic()).T)


def jordan_block(n):
    return acting_by(sp.Matrix.jordan_block(n, 1))


def cubic_toda(n):
    """The third bracket of the open lattice, whose Casimir is the trace of the inverse Lax matrix."""
    a, b, bracket = sp.symbols(f"a:{n - 1}", positive=True), sp.symbols(f"b:{n}", real=True), {}
    for i in range(n - 1):
        bracket[a[i], b[i]] = -a[i] * b[i] ** 2 - a[i] ** 3
        bracket[a[i], b[i + 1]] = a[i] * b[i + 1] ** 2 + a[i] ** 3
        bracket[b[i], b[i + 1]] = 2 * a[i] ** 2 * (b[i] + b[i + 1])
    for i in range(n - 2):
        bracket[a[i], a[i + 1]] = a[i] * a[i + 1] * b[i + 1]
        bracket[a[i], b[i + 2]] = a[i] * a[i + 1] ** 2
        bracket[a[i + 1], b[i]] = -(a[i] ** 2) * a[i + 1]
    return sh.PoissonSystem([*a, *b], bracket)


def quantum_matrices(n):
    """The standard quadratic bracket on matrices, whose Casimirs are ratios of minors."""
    x, places = sp.Matrix(n, n, sp.symbols(f"x:{n}:{n}", real=True)), list(product(range(n), repeat=2))
    rows = [[(sp.sign(k - i) + sp.sign(m - j)) * x[i, m] * x[k, j] for k, m in places] for i, j in places]
    return sh.PoissonSystem(list(x), rows)


def stokes_matrices(n):
    """The bracket of Dubrovin and Ugaglia."""
    s, bracket = {pair: sp.Symbol("s{}{}".format(*pair), real=True) for pair in combinations(range(n), 2)}, {}
    for (i, j), (k, m) in combinations(s, 2):
        if i == k or j == m:
            bracket[s[i, j], s[k, m]] = 2 * s[(j, m) if i == k else (i, k)] - s[i, j] * s[k, m]
        elif j == k:
            bracket[s[i, j], s[k, m]] = s[i, j] * s[k, m] - 2 * s[i, m]
        elif k < j < m:
            bracket[s[i, j], s[k, m]] = 2 * (s[i, k] * s[j, m] - s[i, m] * s[k, j])
    return sh.PoissonSystem(list(s.values()), bracket)


def zeitlin(n):
    """The sine bracket of the Fourier modes of a fluid on a torus."""
    w = {m: sp.Symbol("w{}{}".format(*m), real=True) for m in product(range(n), repeat=2) if any(m)}
    bracket = {
        (w[a, b], w[c, d]): sp.sin(2 * sp.pi * (a * d - b * c) / n) * w.get(((a + c) % n, (b + d) % n), 0)
        for (a, b), (c, d) in combinations(w, 2)
    }
    return sh.PoissonSystem(list(w.values()), bracket)
