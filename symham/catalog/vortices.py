"""Any number of point vortices."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import sympy as sp

from symham.algebra.expressions import as_sequence, declared
from symham.algebra.numeric import exact
from symham.catalog.example import Example, Sampler, Spheres, counted, cube
from symham.declare.poisson import PoissonSystem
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
    return _vortices("sphere_vortices", points, weights, bracket, Spheres(n, in_angles=False), 2, 1)


def plane_vortices(n: int = 3, strengths: Sequence[float] | None = None) -> Example:
    """n vortices in the plane, with the energy ``-s_i s_j log(distance) / (2 pi)`` for each pair.

    If the strengths are equal, as they are by default, each pair is a site that holds its distance.
    """
    weights = _strengths(n, strengths)
    points = [sp.symbols(f"x{i} y{i}") for i in range(1, n + 1)]
    bracket = {point: 1 / s for point, s in zip(points, weights, strict=True)}
    return _vortices("plane_vortices", points, weights, bracket, cube(2 * n), 1, 4 * sp.pi)


def _vortices(
    name: str, points: list[Any], strengths: list[sp.Expr], bracket: Any, draw: Sampler, area: int, scale: Any
) -> Example:
    """With the energy ``-s_i s_j log(distance^2 / area) / scale`` for each pair."""
    pairs = list(combinations(zip(points, strengths, strict=True), 2))
    squares = [sp.Add(*((a - b) ** 2 for a, b in zip(x, y, strict=True))) for (x, _), (y, _) in pairs]
    logarithms = (sp.log(r / area, evaluate=False) for r in squares)  # Evaluating takes milliseconds a pair.
    energy = -sp.Add(*(s * t * log / scale for ((_, s), (_, t)), log in zip(pairs, logarithms, strict=True)))
    sites = tuple((sp.sqrt(square),) for square in squares) if len(set(strengths)) == 1 else None
    return Example(name, PoissonSystem([c for x in points for c in x], bracket), energy, draw, sites=sites)


def _strengths(n: int, values: Sequence[float] | None) -> list[sp.Expr]:
    n = counted(n, "n", least=2, most=MAX_VORTICES)
    given = [1] * n if values is None else as_sequence(values, "the strengths")
    strengths = [exact(declared(value, (), "a strength")) for value in given]
    if len(strengths) != n or 0 in strengths:
        raise InputError(f"{n} vortices need {n} strengths, none of them zero, but got {strengths}.")
    return strengths
