"""Periodic chains of any length."""

from collections.abc import Callable

import sympy as sp

from symham.algebra.expressions import declared
from symham.catalog.example import Box, Example, counted, cube, vector
from symham.catalog.mechanics import canonical
from symham.declare.poisson import PoissonSystem

MAX_SITES = 4096


def toda_chain(n: int = 8) -> Example:
    """A ring of n unit masses with the potential ``exp(-r) + r - 1`` of each stretch ``r = q[i+1] - q[i]``.

    Each site is a stretch and a momentum.
    """
    return _ring("toda_chain", n, lambda r: sp.exp(-r) + r - 1)


def fput_chain(n: int = 8, alpha: float = 0.25, beta: float = 1) -> Example:
    """A Fermi-Pasta-Ulam-Tsingou ring of n unit masses, with potential ``V(r)``.

    ``V = r^2/2 + alpha r^3/3 + beta r^4/4``. Each site is a stretch ``r = q[i+1] - q[i]`` and a momentum.
    """
    cubic, quartic = declared(alpha, (), "alpha") / 3, declared(beta, (), "beta") / 4
    return _ring("fput_chain", n, lambda r: r**2 / 2 + cubic * r**3 + quartic * r**4)


def toda(n: int = 3) -> Example:
    """The periodic Toda lattice of n sites in Flaschka's variables ``a`` and ``b``, with two Casimirs."""
    n = counted(n, "n", least=2, most=MAX_SITES)
    a, b = vector("a", n, positive=True), vector("b", n, real=True)
    bracket = {(a[i], b[(i + step) % n]): sign * a[i] for i in range(n) for step, sign in ((0, -1), (1, 1))}
    sites = tuple(zip(a, b, strict=True))
    energy = sp.Add(*(coupling**2 + momentum**2 / 2 for coupling, momentum in sites))
    box = Box((0.5,) * n + (-1,) * n, (1.5,) * n + (1,) * n)
    return Example("toda", PoissonSystem([*a, *b], bracket), energy, box, sites=sites)


def _ring(name: str, n: int, potential: Callable[[sp.Expr], sp.Expr]) -> Example:
    n = counted(n, "n", least=2, most=MAX_SITES)
    system = canonical(n).system
    q, p = system.coordinates[:n], system.coordinates[n:]
    sites = tuple((q[(i + 1) % n] - q[i], p[i]) for i in range(n))
    energy = sp.Add(*(potential(stretch) + momentum**2 / 2 for stretch, momentum in sites))
    return Example(name, system, energy, cube(2 * n, 0.5), sites=sites)
