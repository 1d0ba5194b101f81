"""Declaring a bracket and finding a complete set of its Casimirs

Each case runs once, in a fresh process, against the time that it is allowed. An incomplete set is an error.
"""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import sympy as sp
from harness import Row, printed_numbers

from symham import PoissonSystem, catalog, hat

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import hard_brackets as hard

x, y, z, w, v, a, b = sp.symbols("x y z w v a b", positive=True)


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
    "sl(3)": lambda: hard.algebra(hard.sl(3)),
    "sl(4)": lambda: hard.algebra(hard.sl(4)),
    "Poincaré algebra": lambda: hard.algebra(hard.poincare()),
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
HARD: Cases = {
    "sp(6)": lambda: hard.algebra(hard.symplectic(6)),
    "su(5)": lambda: hard.algebra(hard.su(5)),
    "su(5), Gell-Mann's basis": lambda: hard.algebra(hard.su(5, normalised=True)),
    "so(8)": lambda: hard.algebra(hard.so(8)),
    "sl(6)": lambda: hard.algebra(hard.sl(6)),
    "sl(4), a dense basis": lambda: hard.algebra(hard.mixed(hard.sl(4))),
    "sa(4), degree 10": lambda: hard.algebra(hard.affine(hard.sl(4))),
    "Zeitlin's bracket, N = 5": lambda: hard.zeitlin(5),
    "Stokes matrices, 6 x 6": lambda: hard.stokes_matrices(6),
    "Weyl-Poincaré algebra": lambda: hard.algebra(hard.weyl_poincare()),
    "cubic Toda bracket, 5 sites": lambda: hard.cubic_toda(5),
    "quantum matrices, 4 x 4": lambda: hard.quantum_matrices(4),
    "exponents from a quintic": lambda: hard.with_exponents(1, 0, 0, 0, -1, -1),
}


def search_seconds(name: str) -> float:
    start = time.perf_counter()
    if not (POLYNOMIAL | OTHERS | HARD)[name]().casimirs().complete:
        raise AssertionError(f"The Casimirs of the case {name} are incomplete.")
    return time.perf_counter() - start


def rows() -> Iterator[Row]:
    for cases, allowed in ((POLYNOMIAL, 1.0), (OTHERS, 3.0), (HARD, 10.0)):
        for name in cases:
            (taken,) = printed_numbers(f"import casimirs; print(casimirs.search_seconds({name!r}))")
            yield Row(name, taken, allowed, "time allowed", at_least=1)
