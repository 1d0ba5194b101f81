"""A third generator of fitting problems: Hamiltonians composed at random, and data as people gather them."""

from collections.abc import Callable
from functools import cache

import numpy as np
import sympy as sp
from problems import FRESH, Array, Function, Problem
from scipy.integrate import solve_ivp

import symham as sh

# Each takes a number of about [-1, 1], and a sharpness from 1 to 3.
_OUTER: dict[str, Callable[[Array, float], Array]] = {
    "square": lambda s, k: s**2,
    "cube": lambda s, k: s**3,
    "sixth": lambda s, k: s**6 / 3,
    "sine": lambda s, k: np.sin(2 * k * s) / k,
    "fast sine": lambda s, k: np.sin(9 * k * s) / (20 * k),
    "cosh": lambda s, k: np.cosh(2 * k * s) / np.cosh(k) ** 2,
    "soliton": lambda s, k: np.cosh(3 * k * s) ** -2 / (3 * k),
    "hyperbola": lambda s, k: np.sqrt(s**2 + 0.1 / k**3),
    "softplus": lambda s, k: np.log(1 + np.exp(6 * k * s)) ** 2 / (6 * k) ** 2,
    "pole": lambda s, k: 1 / (s**2 + 0.3 / k),
    "ring-down": lambda s, k: np.exp(-k * s**2) * np.cos(5 * k * s) / (5 * k),
    "stop": lambda s, k: 3 * k * (s.real > 0.4) * (s - 0.4) ** 3,
    "rectified": lambda s, k: np.sin(k * s + 1) ** 2 * np.sign(np.sin(k * s + 1).real),
}
_BRACKETS = [("canonical", d) for d in [2] * 8 + [4] * 5 + [6, 6, 10]]
_BRACKETS += [("Nambu", 3), ("hyperbolic", 3), ("plane", 3), ("weighted", 2), ("two spins", 6), ("odd", 5)]


@cache
def _system(kind: str, d: int) -> tuple[sh.System, Function]:
    z, bracket = sp.symbols(f"z:{d}", real=True), sp.zeros(d, d)
    if kind in ("canonical", "odd"):
        bracket[: d // 2, d // 2 : 2 * (d // 2)] = sp.eye(d // 2)
    elif kind == "weighted":
        bracket[0, 1] = 1 + z[0] ** 2 + z[1] ** 2
    elif kind == "two spins":
        bracket = sp.diag(sh.hat(z[:3]), sh.hat(z[3:])) / 2
    else:
        slopes = {"Nambu": (z[0] ** 3, z[1], 1), "hyperbolic": (*z[:2], -z[2]), "plane": (*z[:2], 0)}
        bracket = sh.hat(slopes[kind]) / 2
    entries = sp.lambdify([z], list(bracket := bracket - bracket.T))
    return sh.PoissonSystem(z, bracket), lambda x: np.array(np.broadcast_arrays(x[:, 0], *entries(x.T))[1:])


def _term(reach: int, rng: np.random.Generator) -> tuple[str, Function]:
    """An outer function of an inner one, of some of the first coordinates."""
    (i, j, *_), (a, b) = np.resize(rng.permutation(reach), 2), rng.uniform(0.3, 0.8, 2)
    inner = {
        "x": lambda x: x[:, i] + a - 0.55,
        "x-y": lambda x: (x[:, i] - x[:, j]) / 2,
        "ax+by": lambda x: a * x[:, i] + b * x[:, j],
        "xy": lambda x: x[:, i] * x[:, j],
        "r": lambda x: np.sqrt(x[:, i] ** 2 + x[:, j] ** 2 + a / 10) - b,
    }
    kind = rng.choice(["x", "x", *inner]) if reach > 1 else "x"
    name, sharpness, size = rng.choice(list(_OUTER)), rng.uniform(1, 3), 10 ** rng.uniform(-1, 0.3)
    return f"{name}({kind})", lambda x: size * _OUTER[name](inner[kind](x), sharpness)


def _on_orbits(count: int, starts: Array, field: Function) -> tuple[Array, Array]:
    """States at even times, in order, and others between them."""
    leaves = lambda _, x: 1.6 - np.abs(x).max()  # noqa: E731
    leaves.terminal = True
    paths = [
        solve_ivp(lambda _, x: field(x[None])[0], (0, 12), start, events=leaves, dense_output=True)
        for start in starts
    ]
    return tuple(
        np.vstack([path.sol(np.linspace(0, path.t[-1], -(-total // len(paths)))).T for path in paths])[:total]
        for total in (count, FRESH)
    )


def _states(
    design: str, count: int, d: int, field: Function, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Those of the samples, and fresh ones."""
    z = rng.uniform(-1, 1, (count + FRESH, d))
    if design == "grid":
        axes = [np.linspace(-1, 1, max(round(count ** (1 / d)), 3))] * d
        return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, d), z[count:]
    if design == "orbits":
        given, fresh = _on_orbits(count, 0.7 * z[: rng.choice([1, 3, 10])], field)
        return given, rng.permutation(fresh)
    if design == "shell":
        z *= rng.uniform(0.7, 1.1, (len(z), 1)) / np.linalg.norm(z, axis=1, keepdims=True)
    if design == "skewed":
        z = 2.4 * rng.beta(1.5, 4, z.shape) - 1
    if design == "correlated":
        z = 0.7 * z[:, :1] + 0.3 * z
    return z[:count], z[count:]


def _noisy(kind: str, clean: Array, deviations: Array, rng: np.random.Generator) -> Array:
    if kind == "rounded":
        steps = np.maximum(deviations * 12**0.5, 1e-300)
        return np.round(clean / steps) * steps
    draws = rng.laplace(0, 0.5**0.5, clean.shape) if kind == "Laplace" else rng.normal(size=clean.shape)
    return clean + deviations * draws * (
        np.arange(len(deviations)) >= len(deviations) // 2 * (kind == "half")
    )


_SIZES = {6: 1, 25: 3, 100: 14, 300: 26, 600: 36, 1200: 15, 4000: 4, 20_000: 1}


def problem(seed: int) -> Problem:
    rng = np.random.default_rng([seed, 2029])
    bracket, d = _BRACKETS[rng.integers(len(_BRACKETS))]
    (system, entries), weights = _system(bracket, d), rng.uniform(0.3, 1, d)
    reach = d // 2 if bracket == "canonical" and rng.random() < 0.75 else d
    names, terms = zip(*(_term(reach, rng) for _ in range(rng.choice([1, 1, 2, 3]))), strict=True)

    def field(z: Array) -> Array:
        moved = (z + 1e-30j * step for step in np.eye(d))
        slopes = np.array([(x**2 @ weights + sum(term(x) for term in terms)).imag * 1e30 for x in moved])
        return np.einsum("ijn,jn->ni", entries(z).reshape(d, d, -1), slopes)

    count = int(rng.choice(list(_SIZES), p=np.array(list(_SIZES.values())) / 100))
    design = rng.choice(
        ["box", "box", "orbits", "orbits", "shell", "skewed", "correlated"] + ["grid"] * 2 * (d < 6)
    )
    z, fresh = _states(design, count, d, field, rng)
    clean, noise = field(z), rng.choice([0, 0, 0, 1e-4, 0.003, 0.01, 0.03, 0.1, 0.25])
    kind = rng.choice(["normal"] * 3 + ["Laplace", "rounded", "half"]) if noise else ""
    zdot = _noisy(kind, clean, noise * np.sqrt(np.mean(clean**2, axis=0)), rng)
    name = f"{seed}: {bracket} {d}, {' + '.join(names)}, {len(z)} in {design}, noise {noise} {kind}".strip()
    return Problem(name, system, z, zdot, noise, fresh, field(fresh), clean)
