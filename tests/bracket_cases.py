"""Brackets with known Casimirs, shared by the tests of the search."""

from typing import NamedTuple

import sympy as sp

import symham as sh

x, y, z, w, u = sp.symbols("x y z w u", real=True)
p, q, r = sp.symbols("p q r", positive=True)
a, b = sp.symbols("a b", real=True)


class Case(NamedTuple):
    coordinates: tuple
    bracket: object
    rank: int
    casimirs: list
    others: list

    def system(self):
        return sh.PoissonSystem(self.coordinates, self.bracket, parameters=[a, b])


def rotations_acting_on(count):
    """An angular momentum and some vectors that it turns."""
    spin, *vectors = (sp.Matrix(sp.symbols(f"{name}1:4", real=True)) for name in "mgh"[: count + 1])
    bracket = sp.zeros(3 + 3 * count)
    for k, vector in enumerate([spin, *vectors]):
        bracket[:3, 3 * k : 3 * k + 3] = bracket[3 * k : 3 * k + 3, :3] = sh.hat(vector)
    return [*spin, *(c for vector in vectors for c in vector)], bracket, spin, *vectors


def heavy_top():
    coordinates, bracket, m, g = rotations_acting_on(1)
    return Case(coordinates, -bracket, 4, [g.dot(g), m.dot(g)], [m.dot(m), m[2]])


def vehicle():
    coordinates, bracket, m, g, h = rotations_acting_on(2)
    return Case(coordinates, bracket, 6, [g.dot(g), h.dot(h), g.dot(h)], [m.dot(g), m.dot(h), m.dot(m)])


def traceless_matrices():
    e = sp.Matrix(3, 3, sp.symbols("e1:4(1:4)", real=True))
    e[2, 2] = -e[0, 0] - e[1, 1]
    places = [divmod(k, 3) for k in range(8)]
    bracket = [[int(j == k) * e[i, m] - int(m == i) * e[k, j] for k, m in places] for i, j in places]
    return Case(e[:8], bracket, 6, [(e**2).trace(), e.det()], [e[0, 0] + e[1, 1], (e * e.T).trace()])


def toda():
    bracket = {(p, x): -p, (p, y): p, (q, y): -q, (q, z): q, (r, z): -r, (r, x): r}
    energy = (x**2 + y**2 + z**2) / 2 + p**2 + q**2 + r**2
    return Case((p, q, r, x, y, z), bracket, 4, [x + y + z, p * q * r], [energy])


def spiral(sign):
    return (p**2 + y**2) * sp.exp(2 * sign * a * sp.atan(y / p))


SPHERE = x**2 + y**2 + z**2
CASES = {
    "heisenberg": Case((x, y, z), {(y, z): x}, 2, [x], [y, x * z]),
    "shear": Case((p, y, z), {(p, z): p, (y, z): p + y}, 2, [sp.log(p) - y / p], [p * sp.exp(y / p), y / p]),
    "dilation": Case((x, y, z), {(x, z): x, (y, z): y}, 2, [y / x], [x * y]),
    "power": Case((p, q, z), {(p, z): p, (q, z): a * q}, 2, [q * p**-a], [q * p**a, q / p]),
    "spiral": Case(
        (p, y, z), {(p, z): a * p - y, (y, z): p + a * y}, 2, [spiral(-1)], [p**2 + y**2, spiral(1)]
    ),
    "filiform 4": Case((x, y, z, w), {(y, w): x, (z, w): y}, 2, [x, y**2 - 2 * x * z], [y**2 + 2 * x * z]),
    "symplectic": Case(
        (x, y, z, w), {(x, w): 2 * x, (y, z): x, (y, w): y, (z, w): y + z}, 4, [], [x, y**2 / x]
    ),
    "oscillator": Case(
        (x, y, z, w), {(y, z): x, (y, w): -z, (z, w): y}, 2, [x, 2 * x * w + y**2 + z**2], [y**2 + z**2]
    ),
    "filiform 5": Case(
        (x, y, z, w, u),
        {(y, u): x, (z, u): y, (w, u): z},
        2,
        [x, y**2 - 2 * x * z, y**3 + 3 * x**2 * w - 3 * x * y * z],
        [z**2 - 2 * y * w],
    ),
    "so(3)": Case((x, y, z), -sh.hat([x, y, z]), 2, [SPHERE], [SPHERE + z**2 / 10**12]),
    "so(2,1)": Case((x, y, z), -sh.hat([x, y, -z]), 2, [x**2 + y**2 - z**2], [SPHERE]),
    "heavy top": heavy_top(),
    "vehicle": vehicle(),
    "sl(3)": traceless_matrices(),
    "three species": Case((p, q, r), sh.hat([q * r, p * r, p * q]), 2, [p * q * r], [p + q + r]),
    "epidemic": Case(
        (p, q, r), {(p, q): -b * p * q, (q, r): -a * q}, 2, [r + a * sp.log(p) / b], [r - a * sp.log(p) / b]
    ),
    "toda": toda(),
    "markov": Case(
        (x, y, z), sh.hat([2 * x - y * z, 2 * y - x * z, 2 * z - x * y]), 2, [SPHERE - x * y * z], [SPHERE]
    ),
    "jordan block": Case(
        (p, y, z, w),
        {(p, w): p, (y, w): p + y, (z, w): y + z},
        2,
        [p * sp.exp(-y / p), (2 * p * z - y**2) / p**2],
        [y / p],
    ),
    "central exponent": Case((x, p, q, w), {(p, w): x * p, (q, w): q}, 2, [x, p / q**x], [p / q]),
    "quadratic base": Case(
        (p, y, z, w, u),
        {(y, w): p, (z, w): y, (p, u): (a + 1) * p, (y, u): a * y, (z, u): (a - 1) * z, (w, u): w},
        4,
        [(y**2 - 2 * p * z) ** (a + 1) / p ** (2 * a)],
        [y**2 - 2 * p * z],
    ),
    "irrational rates": Case((x, y, z), {(x, z): x + 2 * y, (y, z): x + y}, 2, [], [x**2 - 2 * y**2]),
}
