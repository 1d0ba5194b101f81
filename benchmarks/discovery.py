"""Discovery from 400 samples, as written and rotated in other units, beside its limits.

A wrong rank, or a bracket that is not in exact fractions, counts as an infinite error. Times include the fit
of the model, whose code is compiled anew for each bracket.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import sympy as sp
from harness import Row

import symham as sh

SAMPLES, NOISE = 400, 0.02


@dataclass(frozen=True)
class Case:
    name: str
    field: Callable[[np.ndarray], np.ndarray]
    dimension: int
    rank: int
    is_positive: bool = False
    seconds: float = 10


def _lie_poisson(name: str, basis: list[np.ndarray], random: np.random.Generator) -> Case:
    """The algebra of some matrices, with a random quadratic Hamiltonian."""
    d, flat = len(basis), np.reshape(basis, (len(basis), -1))
    constants = np.array([[(a @ b - b @ a).ravel() for b in basis] for a in basis]) @ np.linalg.pinv(flat)
    form, rank = random.normal(size=(d, d)), np.linalg.matrix_rank(constants @ random.normal(size=d), 1e-9)
    return Case(name, lambda z: np.einsum("ijk,nk,nj->ni", constants, z, z @ (form + form.T)), d, int(rank))


def _cases() -> Iterator[Case]:
    for name in ("rigid_body", "maxwell_bloch", "henon_heiles", "heavy_top", "underwater_vehicle"):
        system = (example := sh.catalog.get(name)).system
        field = sh.exact(system, example.hamiltonian).vector_field
        yield Case(name, field, system.dimension, system.rank, seconds=60 if system.dimension > 6 else 10)
    yield Case("charge", lambda z: np.c_[z[:, 3:], np.cross(z[:, 3:], [0, 0, 1.5])], 6, 6)
    yield Case(
        "three species", lambda z: z * ((z - 1) @ [[0, -1, 0.5], [1, 0, -2], [-0.5, 2, 0]]), 3, 2, True
    )
    random, units = np.random.default_rng(0), np.eye(16).reshape(4, 4, 4, 4)
    yield _lie_poisson("so(4)", [units[i, j] - units[j, i] for i in range(4) for j in range(i)], random)
    yield _lie_poisson("aff(2)", [*units[:2, :3].reshape(6, 4, 4)], random)
    yield _lie_poisson("solvable", [np.pad(random.normal(size=(3, 3)), (0, 1)), *units[:3, 3]], random)


def _rows(case: Case, is_changed: bool, noise: float) -> Iterator[Row]:
    random, d = np.random.default_rng(1), case.dimension
    turn = np.linalg.qr(random.normal(size=(d, d)))[0] if is_changed and not case.is_positive else np.eye(d)
    change = 10 ** (is_changed * random.uniform(-3, 3, (d, 1))) * turn
    states = random.uniform(-1, 1, (2 * SAMPLES, d)) + 1.3 * case.is_positive
    (z, fresh), (zdot, expected) = (np.split(x @ change.T, 2) for x in (states, case.field(states)))
    zdot = zdot + noise * zdot.std(axis=0) * random.normal(size=z.shape)
    start = time.perf_counter()
    found = sh.discover(sp.symbols(f"x1:{d + 1}", positive=case.is_positive or None), z, zdot)
    seconds, error = time.perf_counter() - start, np.inf
    if found.system and found.system.rank == case.rank and not found.system.bracket.atoms(sp.Float):
        misses = found.model.vector_field(fresh) - expected
        error = max(np.linalg.norm(misses / z.std(axis=0)) / np.linalg.norm(expected / z.std(axis=0)), 1e-17)
    work = f"{case.name}{', changed' * is_changed}, noise {noise}"
    yield Row(work, error, max(noise / 2, 1e-7), "the limit", 1, unit="error")
    yield Row(work, seconds, case.seconds, "the limit", 1)


def rows() -> Iterator[Row]:
    for case, is_changed, noise in product(_cases(), (False, True), (0, NOISE)):
        yield from _rows(case, is_changed, noise)
