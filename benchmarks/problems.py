"""A seeded generator of fitting problems: a bracket, a Hamiltonian, a way to sample it, units and noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import sympy as sp
from scipy.integrate import solve_ivp

import symham as sh

Array = np.ndarray
Function = Callable[[Array], Array]  # Of (n, d) states, which may be complex, for exact derivatives.


@dataclass(frozen=True)
class Problem:
    """Samples to fit, and fresh states from the same source with their true velocities."""

    name: str
    system: sh.System
    z: Array
    zdot: Array
    noise: float
    fresh: Array
    truth: Array
    clean: Array

    def errors(self, field: Array) -> Array:
        """Each component's root-mean-square error on the fresh states, over its own size."""
        moving = self.truth.any(axis=0)
        return np.linalg.norm(field - self.truth, axis=0)[moving] / np.linalg.norm(self.truth, axis=0)[moving]


@cache
def _system(kind: str, d: int) -> tuple[sh.System, Callable[[Array], Array]]:
    z = sp.symbols(f"z:{d}", **{"positive" if kind == "populations" else "real": True})
    half, bracket = d // 2, sp.zeros(d, d)
    if kind in ("canonical", "magnetic", "circle"):
        bracket[:half, half:] = sp.eye(half)
    if kind == "magnetic":
        bracket[half, half + 1] = sp.Rational(7, 10)
    if kind == "populations":
        for i in range(d - 1):
            bracket[i, i + 1] = z[i] * z[i + 1]
    if kind in ("body", "top"):
        bracket[:3, :3] = sh.hat(z[:3]) / 2
    if kind == "top":
        bracket[:3, 3:] = sh.hat(z[3:])
    chart = sh.Chart(z, periodic={z[0]: 2 * sp.pi} if kind == "circle" else None)
    entries = sp.lambdify([z], list(bracket := bracket - bracket.T))
    return sh.PoissonSystem(chart, bracket), lambda x: np.array(
        np.broadcast_arrays(x[:, 0], *entries(x.T))[1:]
    )


def _magnitude(x: Array) -> Array:
    return x * np.sign(x.real)


def _curve(kind: str, rng: np.random.Generator) -> Callable[[Array], Array]:
    """A potential of one variable on about [-1, 1]."""
    a, place, phase = rng.uniform(0.5, 1.5), rng.uniform(-0.5, 0.5), rng.uniform(0, 6)
    k, width, share = rng.uniform(10, 45), rng.uniform(0.03, 0.1), rng.uniform(0.05, 0.4)
    return {
        "spring": lambda x: a * x**2 / 2,
        "quartic": lambda x: a * x**4 + place * x**3 - share * x**2,
        "swing": lambda x: -np.cos((1 + 2 * a) * x + phase),
        "exponential": lambda x: np.exp((0.5 + 1.5 * a) * x) / 3 - x,
        "waves": lambda x: np.cos(k * x + phase) / k,
        "ripple": lambda x: x**2 / 2 + share * np.cos(k * x + phase) / k,
        "bump": lambda x: x**2 / 2 + a * width * np.exp(-(((x - place) / width) ** 2)),
        "wall": lambda x: (1.9 + x) ** -12 / 6 - (1.9 + x) ** -6 / 3 + share * x**2,
        "kink": lambda x: x**2 / 2 + 2 * a * (x.real > place) * (x - place) ** 2,
        "cusp": lambda x: _magnitude(x - place) ** (1.2 + a / 2),
    }[kind]


def _potential(kind: str, width: int, rng: np.random.Generator) -> Function:
    """A function of several variables."""
    turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
    weights = rng.uniform(0.5, 1.5, width)
    if kind == "quadratic":
        return lambda x: (x @ turn) ** 2 @ weights / 2
    if kind == "cubic":
        triples = rng.integers(width, size=(width, 3))
        return lambda x: x**2 @ weights / 2 + x[:, triples].prod(axis=2) @ weights
    if kind == "chain":
        bond = _curve(rng.choice(["quartic", "swing", "exponential"]), rng)
        return lambda x: bond(np.diff(x, prepend=0) / 2).sum(axis=1)
    if kind == "central":
        core = rng.uniform(0.15, 1)
        return lambda x: -1 / np.sqrt((x**2).sum(axis=1) + core**2)
    if kind == "random":
        waves = rng.normal(size=(width, 12)) * rng.uniform(1, 6) / width
        phases = rng.uniform(0, 7, 12)
        return lambda x: np.cos(x @ waves + phases).sum(axis=1) / 4
    if kind == "turned":
        curve = _curve(rng.choice(["ripple", "kink", "swing"] if width < 3 else ["swing", "quartic"]), rng)
        return lambda x: (x**2).sum(axis=1) / 2 + curve(x @ turn[0] / 2)
    curves = [_curve(kind if k < 2 else rng.choice(["spring", "swing"]), rng) for k in range(width)]
    return lambda x: sum(curve(column) for curve, column in zip(curves, x.T, strict=True))


_SEPARATE = ["quartic", "swing", "exponential", "waves", "ripple", "bump", "wall", "kink", "cusp"]
_COUPLED = ["quadratic", "cubic", "chain", "central", "random", "turned"]


def _hamiltonian(bracket: str, d: int, rng: np.random.Generator) -> tuple[str, Function]:
    weights, half = rng.uniform(0.5, 2, d), d // 2
    if bracket == "populations":
        return "logarithmic", lambda x: (x - np.log(x) / weights) @ weights
    if bracket == "circle":
        k, coupling = rng.integers(1, 7), rng.choice([0, 0.3])
        return "periodic", lambda x: x[:, 1] ** 2 * (1 + coupling * np.cos(x[:, 0])) - np.cos(k * x[:, 0]) / k
    if bracket in ("body", "top") or rng.random() < 0.2:
        kind = rng.choice(["swing", "quadratic", "cubic", "central", "random", "turned"])
        whole = _potential(kind, d, rng)
        return f"{kind} in all", lambda x: whole(x) + x**2 @ weights / 4
    kind = rng.choice(_SEPARATE + _COUPLED * 2 * (half > 1))
    potential = _potential(kind, half, rng)
    return kind, lambda x: potential(x[:, :half]) + x[:, half:] ** 2 @ weights[half:] / 2


def _states(design: str, count: int, d: int, field: Function, rng: np.random.Generator) -> Array:
    if design == "clusters":
        centres = rng.uniform(-0.8, 0.8, (6, d))
        return (centres[rng.integers(6, size=count)] + rng.normal(0, 0.12, (count, d))).clip(-1.1, 1.1)
    if design == "bell":
        return rng.normal(0, 0.4, (count, d)).clip(-1.1, 3)
    if design == "orbit":
        leaves = lambda _, x: 2 - np.abs(x).max()  # noqa: E731
        leaves.terminal = True
        start = rng.uniform(0.3, 0.6, d) * rng.choice([-1, 1], d)
        path = solve_ivp(lambda _, x: field(x[None])[0], (0, 25), start, events=leaves, dense_output=True)
        return path.sol(rng.uniform(0, path.t[-1], count)).T
    return rng.uniform(-1, 1, (count, d))


_BRACKETS = [("canonical", 2)] * 9 + [("canonical", 4)] * 5 + [("canonical", d) for d in (6, 6, 8, 12)]
_BRACKETS += [("magnetic", 4), ("circle", 2), ("body", 3), ("body", 3), ("top", 6)]
_BRACKETS += [("populations", 2), ("populations", 3)]
_SIZES = {5: 2, 12: 2, 40: 5, 150: 22, 300: 30, 600: 26, 2000: 8, 10_000: 3, 50_000: 2}
FRESH = 2000


def problem(seed: int) -> Problem:
    rng = np.random.default_rng([seed, 2027])
    bracket, d = _BRACKETS[rng.integers(len(_BRACKETS))]
    (system, entries), (kind, hamiltonian) = _system(bracket, d), _hamiltonian(bracket, d, rng)

    def field(z: Array) -> Array:
        slopes = np.array([hamiltonian(z + 1e-30j * step).imag * 1e30 for step in np.eye(d)])
        return np.einsum("ijn,jn->ni", entries(z).reshape(d, d, -1), slopes)

    count = int(rng.choice(list(_SIZES), p=np.array(list(_SIZES.values())) / 100))
    designs = ["box"] * 5 + ["clusters", "bell"] + ["orbit"] * (bracket != "populations")
    z = _states(design := rng.choice(designs), count + FRESH, d, field, rng)
    if bracket == "populations":
        z = np.exp(z * rng.uniform(1, 5))
    if bracket == "circle" and design != "orbit":
        z[:, 0] *= np.pi
    clean, noise = field(z), rng.choice([0, 0, 0, 0.001, 0.01, 0.01, 0.03, 0.1, 0.3])
    sizes, growing = np.sqrt(np.mean(clean**2, axis=0)), noise and rng.random() < 0.2
    zdot = clean + noise * (np.abs(clean) + 0.1 * sizes if growing else sizes) * rng.normal(size=z.shape)
    if bracket == "canonical" and rng.random() < 0.4:  # Other units, with one product for every pair.
        units = np.append(factors := 10 ** rng.uniform(-4, 4, d // 2), 10 ** rng.uniform(-4, 4) / factors)
        z, zdot, clean = (z + rng.choice([0, 20])) * units, zdot * units, clean * units
    name = f"{seed}: {bracket} {d}, {kind}, {count} in {design}, noise {noise}{' growing' if growing else ''}"
    return Problem(name, system, z[:count], zdot[:count], noise, z[count:], clean[count:], clean[:count])
