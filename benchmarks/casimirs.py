"""Declaring a bracket and finding a complete set of its Casimirs

Each case runs once, in a fresh process, against the time that it is allowed. An incomplete set is an error.
"""

import time
from collections.abc import Callable, Iterator

import sympy as sp
from harness import Row, printed_numbers

from symham import PoissonSystem, brackets, catalog, hat

x, y, z, w, v, a, b = sp.symbols("x y z w v a b", positive=True)


def unit(n: int, i: int, j: int) -> sp.Matrix:
    return sp.SparseMatrix(n, n, {(i, j): 1})


def matrix_algebra(basis: list[sp.Matrix]) -> PoissonSystem:
    return brackets.lie_poisson(sp.symbols(f"z:{len(basis)}"), basis=basis)


def traceless(n: int) -> PoissonSystem:
    shears = [unit(n, i, j) for i in range(n) for j in range(n) if i != j]
    return matrix_algebra(shears + [unit(n, 0, 0) - unit(n, k, k) for k in range(1, n)])


def poincare() -> PoissonSystem:
    lorentz = [unit(5, i, j) + (1 if j == 0 else -1) * unit(5, j, i) for i in range(4) for j in range(i)]
    return matrix_algebra(lorentz + [unit(5, i, 4) for i in range(4)])


def solvable(*rates: sp.Expr) -> PoissonSystem:
    """The algebra in which v acts on the other coordinates at these rates."""
    moved = (x, y, z, w)[: len(rates)]
    return PoissonSystem(
        [*moved, v], {(s, v): rate for s, rate in zip(moved, rates, strict=True)}, parameters=[a, b]
    )


Cases = dict[str, Callable[[], PoissonSystem]]

POLYNOMIAL: Cases = {
    "rigid body": lambda: catalog.rigid_body().system,
    "underwater vehicle": lambda: catalog.underwater_vehicle().system,
    "filiform algebra, 5 dimensions": lambda: solvable(0, x, y, z),
    "Markov cubic": lambda: PoissonSystem([x, y, z], hat([2 * x - y * z, 2 * y - x * z, 2 * z - x * y])),
    "sl(3)": lambda: traceless(3),
    "sl(4)": lambda: traceless(4),
    "Poincaré algebra": poincare,
    "32 vortices on a sphere": lambda: catalog.sphere_vortices(32).system,
}
OTHERS: Cases = {
    "rational": lambda: solvable(x, y),
    "power with a symbolic exponent": lambda: solvable(x, a * y),
    "logarithmic, an epidemic": lambda: PoissonSystem(
        [x, y, z], {(x, y): -b * x * y, (y, z): -a * y}, None, [a, b]
    ),
    "logarithmic and rational, a Jordan block": lambda: solvable(x, x + y, y + z, z + w),
    "arctangent": lambda: solvable(a * x - y, x + a * y),
    "two arctangents": lambda: solvable(a * x - y, x + a * y, b * z - 2 * w, 2 * z + b * w),
    "Toda lattice, 512 dimensions": lambda: catalog.toda(256).system,
}


def search_seconds(name: str) -> float:
    start = time.perf_counter()
    if not (POLYNOMIAL | OTHERS)[name]().casimirs().complete:
        raise AssertionError(f"The Casimirs of the case {name} are incomplete.")
    return time.perf_counter() - start


def rows() -> Iterator[Row]:
    for cases, allowed in ((POLYNOMIAL, 1.0), (OTHERS, 3.0)):
        for name in cases:
            (taken,) = printed_numbers(f"import casimirs; print(casimirs.search_seconds({name!r}))")
            yield Row(name, taken, allowed, "time allowed", at_least=1)
