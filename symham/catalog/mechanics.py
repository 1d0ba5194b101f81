"""Mechanical systems with few degrees of freedom."""

import sympy as sp

from symham.catalog.example import Example, counted, cube, vector
from symham.symbolic import brackets


def canonical(n: int = 1) -> Example:
    """Phase space ``q1..qn, p1..pn`` with n degrees of freedom, and unit harmonic oscillators on it."""
    n = counted(n, "n", least=1, most=4096)
    system = brackets.canonical([*vector("q", n), *vector("p", n)])
    return Example("canonical", system, sp.Add(*(z**2 / 2 for z in system.coordinates)), cube(2 * n))
