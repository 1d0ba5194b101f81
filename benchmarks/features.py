"""Kernels, dimensions and what a model does, on systems that are not the paper's.

Each row stands beside a floor, or beside the same work in NumPy or SymPy.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.linalg
import sympy as sp
from harness import Row, seconds

import symham as sh
from symham.kernels import Gaussian, InverseMultiquadric, Matern32, Matern52, Polynomial, RationalQuadratic

timed = partial(seconds, budget=0.2)
BARE_PAIRS = "bare Gaussian pairs in NumPy"


def samples(example, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    z = example.sample(count, seed)
    return z, sh.exact(example.system, example.hamiltonian).vector_field(z)


def _bare_pairs(model: sh.Model, count: int) -> float:
    """The time of the four matrix products and the exponential that a Gaussian's field takes in NumPy."""
    centres = model.expansions[0].points / model.expansions[0].width
    block = np.resize(centres, (min(count, 500), centres.shape[1]))

    def products() -> None:
        (np.exp(block @ centres.T) @ centres, (block @ centres.T) @ centres)

    return timed(products) * count / len(block)


def _cholesky(order: int) -> float:
    matrix = np.asfortranarray(np.eye(order) + 1)
    return timed(partial(scipy.linalg.cholesky, matrix, lower=True, check_finite=False))


def _kernels() -> Iterator[Row]:
    top = sh.catalog.heavy_top()
    data, states = samples(top, 600), top.sample(10_000, 1)
    x, y = sp.symbols("x:6"), sp.symbols("y:6")
    periodic = sp.exp(sum(sp.cos(a - b) - 1 for a, b in zip(x, y, strict=True)))
    kernels = {
        "Gaussian": Gaussian(2),
        "Matern 3/2": Matern32(2),
        "Matern 5/2": Matern52(2),
        "inverse multiquadric": InverseMultiquadric(2),
        "rational quadratic": RationalQuadratic(2, alpha=1.7),
        "cubic polynomial": Polynomial(3, 2),
        "Gaussian + Matern 5/2": Gaussian(3) + Matern52(1),
        "Gaussian * quadratic": Gaussian(3) * Polynomial(2, 2),
        "exp of six cosines": sh.Kernel(periodic, x, y),
    }
    fits = {label: partial(sh.fit, top.system, *data, k, 1e-6, "dense") for label, k in kernels.items()}
    lapack, pairs = _cholesky(4 * 600), _bare_pairs(fits["Gaussian"](), len(states))
    for label, fit in fits.items():
        yield Row(f"{label}: dense fit, heavy top, N = 600", timed(fit), lapack, "Cholesky of its 2,400 rows")
        ours = timed(partial(fit().vector_field, states))
        yield Row(f"{label}: its field at 10,000 states", ours, pairs, BARE_PAIRS)


def _dimensions() -> Iterator[Row]:
    lapack = _cholesky(3000)
    for dimension in (2, 12, 30, 200):
        example = sh.catalog.fput_chain(dimension // 2) if dimension > 2 else sh.catalog.canonical(1)
        count, states = 3000 // dimension, example.sample(5000, 1)
        fit = partial(
            sh.fit, example.system, *samples(example, count), Gaussian(dimension**0.5), 1e-6, "dense"
        )
        model, label = fit(), f"{dimension} dimensions"
        yield Row(f"{label}: dense fit, N = {count:,}", timed(fit), lapack, "Cholesky of its 3,000 rows")
        ours = timed(partial(model.vector_field, states))
        yield Row(f"{label}: its field at 5,000 states", ours, _bare_pairs(model, 5000), BARE_PAIRS)
        some = states[:200]
        ours, field = timed(partial(model.jacobian, some)), timed(partial(model.vector_field, some))
        yield Row(
            f"{label}: its Jacobian at 200 states", ours, (dimension + 1) * field, "forward differences"
        )


def _counts() -> Iterator[Row]:
    example = sh.catalog.henon_heiles()
    system, truth = example.system, sh.exact(example.system, example.hamiltonian)
    model = sh.fit(system, *samples(example, 200), Gaussian(2), 1e-8, "dense")
    velocity = system.bundle_map * sp.Matrix([example.hamiltonian]).jacobian(system.coordinates).T
    lambdified = sp.lambdify(system.coordinates, list(velocity), cse=True)
    for count, label in ((1, "one state"), (10**6, "a million states")):
        z = example.sample(count, 1).squeeze()
        ours = timed(partial(model.vector_field, z))
        yield Row(
            f"field of 200 centres at {label}, Henon-Heiles", ours, _bare_pairs(model, count), BARE_PAIRS
        )
        yield Row(f"its Hamiltonian at {label}", timed(partial(model.hamiltonian, z)), ours, "its field")
        ours, theirs = timed(partial(truth.vector_field, z)), timed(lambda z=z: np.array(lambdified(*z.T)))
        yield Row(f"the exact field at {label}", ours, theirs, "lambdify")


def _posterior(example, count: int, method: str) -> Iterator[Row]:
    (z, zdot), more, states = (
        samples(example, count),
        samples(example, count // 50, 1),
        example.sample(500, 2),
    )
    model = sh.fit(example.system, z, zdot, Gaussian(2), 1e-6, method)
    order = example.system.rank * count if method == "dense" else len(model.factor.basis)
    label = f'{example.name}, N = {count:,}, "{method}"'

    def triangular(columns: int) -> float:
        lower, right = np.eye(order, order="F"), np.ones((order, columns), order="F")
        return timed(partial(scipy.linalg.solve_triangular, lower, right, lower=True, check_finite=False))

    ours = timed(partial(model.vector_field_std, states))
    yield Row(f"error bars of the field at 500 states, {label}", ours, triangular(states.size), "one trsm")
    ours = timed(partial(model.hamiltonian_std, states, states[0]))
    yield Row("those of 500 energy differences", ours, triangular(len(states)), "one trsm")
    joined = map(np.concatenate, zip((z, zdot), more, strict=True))
    refit = timed(partial(sh.fit, example.system, *joined, Gaussian(2), 1e-6, method))
    yield Row("an update with 2% more samples", timed(partial(model.updated, *more)), refit, "a refit")


def _jacobi_holds(coordinates: list[sp.Symbol], entries: dict) -> bool:
    """The Jacobi identity of a polynomial bracket, over its non-zero entries alone."""
    index, columns, sums = {x: k for k, x in enumerate(coordinates)}, defaultdict(list), defaultdict(list)
    for (i, m), entry in entries.items():
        columns[m].append((i, entry))
    for (j, k), entry in entries.items():
        for x in entry.free_symbols:
            for i, factor in columns[index[x]]:
                if i < j < k or j < k < i or k < i < j:
                    sums[frozenset((i, j, k))].append(factor * entry.diff(x))
    return all(sp.expand(sp.Add(*terms)) == 0 for terms in sums.values())


def _declaration(example) -> Row:
    def on_new_symbols(declare: Callable) -> None:
        """Nothing that an earlier call cached applies to them."""
        renamed = {x: sp.Symbol(f"x{next(numbers)}") for x in example.system.coordinates}
        declare(list(renamed.values()), {k: e.xreplace(renamed) for k, e in example.system.entries.items()})

    def declare(x: list[sp.Symbol], entries: dict) -> None:
        sh.PoissonSystem(x, {(x[i], x[j]): entry for (i, j), entry in entries.items() if i < j})

    numbers = iter(range(10**9))
    ours, theirs = (timed(partial(on_new_symbols, way)) for way in (declare, _jacobi_holds))
    work = f"declaration and proof, {example.name}, {example.system.dimension} dimensions"
    return Row(work, ours, theirs, "the Jacobi sums in SymPy")


def rows() -> Iterator[Row]:
    yield from _kernels()
    yield from _dimensions()
    yield from _counts()
    yield from _posterior(sh.catalog.heavy_top(), 600, "dense")
    yield from _posterior(sh.catalog.maxwell_bloch(), 50_000, "lowrank")
    yield from map(_declaration, (sh.catalog.heavy_top(), sh.catalog.toda(100)))
