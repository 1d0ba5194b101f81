"""Any number of point vortices."""

from collections.abc import Sequence
from itertools import combinations

import sympy as sp

from symham.algebra.expressions import as_sequence, declared
from symham.algebra.numeric import exact
from symham.catalog.example import Example, Spheres, counted, cube
from symham.declare.system import PoissonSystem
from symham.errors import InputError

MAX_VORTICES = 128


def sphere_vortices(n: int = 4, strengths: Sequence[float] | None = None) -> Example:
    """n vortices on the unit sphere, each as a vector in R^3, so that no chart has a pole.

    The energy is the sum over pairs of ``-s_i s_j log(chord^2 / 2)``. If the strengths are equal, as they are
    by default, each pair is a site whose one argument is its chord.
    """
    weights = _strengths(n, strengths)
    points = [sp.symbols(f"x{i} y{i} z{i}") for i in range(1, n + 1)]
    bracket = {(x[k - 2], x[k - 1]): x[k] / s for x, s in zip(points, weights, strict=True) for k in range(3)}
    system = PoissonSystem([c for point in points for c in point], bracket)
    chords = _squared_distances(points)
    energy = -sp.Add(*(weights[i] * weights[j] * _log(chord / 2) for (i, j), chord in chords.items()))
    return Example(
        "sphere_vortices", system, energy, Spheres(n, in_angles=False), sites=_sites(chords, weights)
    )


def plane_vortices(n: int = 3, strengths: Sequence[float] | None = None) -> Example:
    """n vortices in the plane, with the energy ``-s_i s_j log(distance) / (2 pi)`` for each pair.

    If the strengths are equal, as they are by default, each pair is a site that holds its distance.
    """
    weights = _strengths(n, strengths)
    points = [sp.symbols(f"x{i} y{i}") for i in range(1, n + 1)]
    bracket = {point: 1 / s for point, s in zip(points, weights, strict=True)}
    system = PoissonSystem([c for point in points for c in point], bracket)
    squares = _squared_distances(points)
    energy = -sp.Add(*(weights[i] * weights[j] * _log(r) / (4 * sp.pi) for (i, j), r in squares.items()))
    return Example("plane_vortices", system, energy, cube(2 * n), sites=_sites(squares, weights))


def _log(square: sp.Expr) -> sp.Expr:
    # SymPy would spend milliseconds a pair finding nothing to simplify.
    return sp.log(square, evaluate=False)


def _strengths(n: int, values: Sequence[float] | None) -> list[sp.Expr]:
    n = counted(n, "n", least=2, most=MAX_VORTICES)
    given = [1] * n if values is None else as_sequence(values, "the strengths")
    strengths = [exact(declared(value, (), "a strength")) for value in given]
    if len(strengths) != n or 0 in strengths:
        raise InputError(f"{n} vortices need {n} strengths, none of them zero, but got {strengths}.")
    return strengths


def _squared_distances(points: Sequence[Sequence[sp.Symbol]]) -> dict[tuple[int, int], sp.Expr]:
    pairs = combinations(enumerate(points), 2)
    return {(i, j): sp.Add(*((a - b) ** 2 for a, b in zip(x, y, strict=True))) for (i, x), (j, y) in pairs}


def _sites(
    squares: dict[tuple[int, int], sp.Expr], strengths: list[sp.Expr]
) -> tuple[tuple[sp.Expr], ...] | None:
    return tuple((sp.sqrt(square),) for square in squares.values()) if len(set(strengths)) == 1 else None
