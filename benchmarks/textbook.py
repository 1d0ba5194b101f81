"""A second generator of fitting problems: named systems, in the ranges in which people meet them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise

import numpy as np
import sympy as sp
from problems import FRESH, Array, Problem
from scipy.integrate import solve_ivp

import symham as sh

Range = tuple[float, float]


@dataclass(frozen=True)
class Law:
    """A Hamiltonian in ``k``, a number from 1 to 3, with a range for each coordinate."""

    system: sh.System
    hamiltonian: sp.Expr
    ranges: Sequence[Range]
    allowed: Callable[[Array], Array] = lambda z: np.ones(len(z), bool)
    decades: Sequence[int] = ()  # The coordinates that are spread evenly in their logarithm.


k = sp.Symbol("k", positive=True)
Q, P, M = sp.symbols("q:6", real=True), sp.symbols("p:6", real=True), sp.symbols("m:6", real=True)
(q, x, y, *_), (p, u, v, *_), r = Q, P, sp.Symbol("r", positive=True)


def _canonical(h: sp.Expr, reach: Sequence[Range], speed: float = 2, **options: object) -> Law:
    n = len(reach)
    system = sh.PoissonSystem([*Q[:n], *P[:n]], dict.fromkeys(zip(Q[:n], P[:n], strict=True), 1))
    return Law(system, h, [*reach, *[(-speed, speed)] * n], **options)


def _particle(potential: sp.Expr, *reach: Range, **options: object) -> Law:
    return _canonical(sum(s**2 for s in P[: len(reach)]) / 2 + potential, reach, **options)


def _chain(bond: Callable[[sp.Expr], sp.Expr], n: int, ring: bool) -> Law:
    ends = [*Q[:n], q] if ring else [0, *Q[:n], 0]
    return _particle(sum(bond(b - a) for a, b in pairwise(ends)), *[(-0.8, 0.8)] * n)


def _apart(*pairs: tuple[Sequence[int], Sequence[int]], least: float) -> Callable[[Array], Array]:
    return lambda z: np.all([np.linalg.norm(z[:, a] - z[:, b], axis=1) > least for a, b in pairs], axis=0)


def _curves() -> dict[str, Law]:
    bend = sp.Piecewise((40 * k * (q - 1) ** 2, q > 1), (40 * (q + 1) ** 2, q < -1), (0, True))
    return {
        "pendulum over turns": _particle(-k * sp.cos(q), (-25, 25)),
        "washboard": _particle(-sp.cos(3 * k * q) / 3 - q / 2, (-6, 6)),
        "two tones": _particle(sp.cos(q) + sp.cos(7.3 * k * q) / 40, (-5, 5)),
        "chirp": _particle(sp.sin(k * q**2) / 4, (0, 4)),
        "Morse": _particle(5 * (1 - sp.exp(-k * (q - 1))) ** 2, (0.5, 5)),
        "Lennard-Jones": _particle(4 * k * (q**-12 - q**-6), (0.85, 3)),
        "Duffing": _particle(q**4 / 4 - k * q**2 / 2, (-2.5, 2.5)),
        "steep well": _particle(k * q**10 / 10, (-1.4, 1.4)),
        "backlash": _particle(bend, (-1.3, 1.3)),
        "vee": _particle(k * sp.Abs(q - 0.2), (-2, 2)),
        "Hertz contact": _particle(q + 20 * k * sp.Piecewise(((-q) ** 2.5, q < 0), (0, True)), (-0.4, 2)),
        "step": _particle(q**2 / 2 + sp.tanh(8 * k * q) / 3, (-2, 2)),
        "resonance": _particle(q**2 / 2 + 0.1 / (1 + (12 * k * (q - 0.7)) ** 2), (-2, 2)),
        "radial Kepler": _particle(0.02 * k / q**2 - 1 / q, (0.05, 20), decades=[0]),
        "Coulomb": _particle(k / q, (0.1, 5)),
    }


def _planes() -> dict[str, Law]:
    prey = sp.Symbol("s", positive=True)
    counts = sh.PoissonSystem([r, prey], {(r, prey): r * prey})
    circle = sh.PoissonSystem(sh.Chart([q, p], periodic={q: 2 * sp.pi}), {(q, p): 1})
    return {
        "relativistic": _canonical(sp.sqrt(1 + p**2) + k * q**2 / 2, [(-2, 2)], 10),
        "Harper": _canonical(sp.cos(k * q) + sp.cos(p), [(-7, 7)], 7),
        "cellular flow": _canonical(sp.sin(k * q) * sp.sin(p), [(-4, 4)], 4),
        "varying mass": _canonical(p**2 / (2 + 2 * k * q**2) + q**2 / 2, [(-2, 2)]),
        "Kerr": _canonical((q**2 + p**2) ** 2 / 4 - k * (q**2 - p**2) / 2, [(-2, 2)]),
        "slanted waves": _canonical(p**2 / 2 + sp.sin(3 * k * q + 2 * p) / 5, [(-2, 2)]),
        "eddy": _canonical(p**2 / 2 + q**2 / 2 + sp.exp(-6 * k * ((q - 0.5) ** 2 + p**2)) / 2, [(-2, 2)]),
        "rotor": Law(circle, p**2 / 2 - sp.cos(q) + sp.cos(9 * q) / (20 * k), [(-12, 12), (-3, 3)]),
        "Lotka-Volterra": Law(
            counts, r / 50 - sp.log(r) + k * prey / 9 - sp.log(prey), [(0.1, 900)] * 2, decades=[0, 1]
        ),
        "power laws": Law(counts, r ** (k / 4) + sp.log(1 + prey), [(0.01, 100)] * 2, decades=[0, 1]),
    }


def _bodies() -> dict[str, Law]:
    square, angles, gap = [(-1, 1)] * 2, [(-3, 3)] * 2, q - x
    arms = (p**2 + 2 * u**2 - 2 * p * u * sp.cos(gap)) / (2 + 2 * sp.sin(gap) ** 2)
    off_centre = lambda z: np.hypot(z[:, 0], z[:, 1]) > 0.4  # noqa: E731
    distance = sp.sqrt((q - y) ** 2 + (x - Q[3]) ** 2)
    polar = sh.PoissonSystem([r, x, p, u], {(r, p): 1, (x, u): 1})
    field = sh.PoissonSystem([q, x, p, u], {(q, p): 1, (x, u): 1, (p, u): 1 + q**2})
    vortices = sh.PoissonSystem([q, p, x, u], {(q, p): 1, (x, u): sp.Rational(1, 2)})
    return {
        "Henon-Heiles": _particle((q**2 + x**2) / 2 + k * (q**2 * x - x**3 / 3), *square, speed=0.5),
        "Kepler": _particle(-k / sp.sqrt(q**2 + x**2), (-2, 2), (-2, 2), allowed=off_centre),
        "polar Kepler": Law(polar, p**2 / 2 + u**2 / (2 * r**2) - k / r, [(0.5, 3), (-3, 3), *square]),
        "double pendulum": _canonical(arms - k * (2 * sp.cos(q) + sp.cos(x)), angles),
        "spring pendulum": _particle(5 * k * (sp.sqrt(q**2 + x**2) - 1) ** 2 + x, (-1, 1), (-1.8, -0.4)),
        "egg crate": _particle(sp.cos(k * q) * sp.cos(2 * x), *angles),
        "coupled pendulums": _particle(gap**2 / 4 - k * sp.cos(q) - sp.cos(x), (-7, 7), (-7, 7)),
        "rotating frame": _particle(x * p - q * u + k * sp.log(0.1 + q**2 + 1.5 * x**2), *square),
        "charge in a field": Law(field, (p**2 + u**2) / 2 + sp.cos(k * q) + x**2 / 2, [(-2, 2)] * 4),
        "two vortices": Law(
            vortices, -k * sp.log(gap**2 + (p - u) ** 2), square * 2, _apart(([0, 1], [2, 3]), least=0.4)
        ),
        "Toda": _chain(lambda s: sp.exp(-k * s / 2), 3, True),
        "FPUT": _chain(lambda s: s**2 / 2 + k * s**4 / 4, 4, False),
        "rotors": _chain(lambda s: -sp.cos(k * s), 6, False),
        "all coupled": _particle(
            sum(sp.cos(k * (a - b)) for a, b in combinations(Q[:3], 2)), *angles, (-3, 3)
        ),
        "two bodies": _particle(-k / distance, *square * 2, allowed=_apart(([0, 1], [2, 3]), least=0.5)),
    }


def _spins() -> dict[str, Law]:
    a, b, c = M[:3]
    body, spin = sh.PoissonSystem(M[:3], sh.hat(M[:3])), a**2 / 2 + b**2 / (2 + k) + c**2 / 7
    heavy = sp.Matrix(sp.BlockMatrix([[sh.hat(M[:3]), sh.hat(M[3:])], [sh.hat(M[3:]), sp.zeros(3)]]))
    laser = sh.PoissonSystem(M[:3], {(a, b): 1, (b, c): a})
    return {
        "rigid body": Law(body, spin, [(-3, 3)] * 3),
        "crystal spin": Law(body, a**2 * b**2 + b**2 * c**2 + k * c**2 * a**2 + c, [(-1, 1)] * 3),
        "rippled spin": Law(body, spin + sp.sin(5 * k * c) / 30, [(-1, 1)] * 3),
        "Maxwell-Bloch": Law(laser, b**2 / 2 + k * c**2 / 2 + sp.cos(a), [(-2, 2)] * 3),
        "heavy top": Law(sh.PoissonSystem(M, heavy), spin + k * M[5], [(-1, 1)] * 6),
    }


@cache
def _laws() -> list[tuple[str, Law]]:
    return [*(_curves() | _planes() | _bodies() | _spins()).items()]


@cache
def _field(index: int) -> Callable[[Array, float], Array]:
    law = _laws()[index][1]
    z = law.system.coordinates
    rates = sp.lambdify([z, k], list(law.system.bracket * sp.Matrix([law.hamiltonian.diff(s) for s in z])))
    return lambda states, value: np.array(np.broadcast_arrays(states[:, 0], *rates(states.T, value))[1:]).T


def _states(
    law: Law, design: str, count: int, field: Callable[[Array], Array], rng: np.random.Generator
) -> Array:
    ends, d = np.array(law.ranges, float).T, len(law.ranges)
    ends[:, law.decades] = np.log(ends[:, law.decades])
    places = rng.uniform(-1, 1, (3 * count, d))
    if design == "clusters":
        places = rng.uniform(-0.8, 0.8, (5, d))[rng.integers(5, size=len(places))] + rng.normal(
            0, 0.15, places.shape
        )
    if design == "bell":
        places = rng.normal(0, 0.35, places.shape)
    z = ends.mean(axis=0) + places[(abs(places) < 1).all(axis=1)] * np.ptp(ends, axis=0) / 2
    z[:, law.decades] = np.exp(z[:, law.decades])
    z = z[law.allowed(z)]
    if design != "orbit":
        return z[np.arange(count) % len(z)]
    low, high = np.array(law.ranges, float).T
    leaves = lambda _, s: float(np.all((low < s) & (s < high)) and law.allowed(s[None])[0]) - 0.5  # noqa: E731
    leaves.terminal = True
    paths = (
        solve_ivp(lambda _, s: field(s[None])[0], (0, 20), s, events=leaves, dense_output=True) for s in z[:9]
    )
    path = max(paths, key=lambda path: path.t[-1])
    return path.sol(rng.uniform(0, path.t[-1], count)).T


_SIZES = {8: 1, 20: 3, 60: 8, 200: 25, 600: 46, 1500: 12, 5000: 4, 30_000: 1}


def problem(seed: int) -> Problem:
    rng = np.random.default_rng([seed, 2028])
    (name, law), value = _laws()[index := seed % len(_laws())], rng.uniform(1, 3)
    count = int(rng.choice(list(_SIZES), p=np.array(list(_SIZES.values())) / 100))
    design, noise = (
        rng.choice(["box"] * 6 + ["clusters", "bell", "orbit"]),
        rng.choice([0, 0, 0.001, 0.01, 0.03, 0.1, 0.3]),
    )
    with np.errstate(invalid="ignore"):  # In the branch of a Piecewise that is not taken.
        z = _states(law, design, count + FRESH, lambda s: _field(index)(s, value), rng)
        clean = _field(index)(z, value)
    sizes, kind = (
        np.sqrt(np.mean(clean**2, axis=0)),
        rng.choice(["", "", "", " alike", " relative", " heavy"]),
    )
    draws = rng.standard_t(4, z.shape) / 2**0.5 if kind == " heavy" else rng.normal(size=z.shape)
    zdot = clean + noise * draws * {" alike": np.median(sizes), " relative": abs(clean)}.get(kind, sizes)
    name = f"{seed}: {name}, {count} in {design}, noise {noise}{kind if noise else ''}"
    return Problem(name, law.system, z[:count], zdot[:count], noise, z[count:], clean[count:], clean[:count])
