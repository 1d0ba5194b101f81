"""The generated module behind an integral that has no closed form."""

from functools import cache
from types import ModuleType

from symham.codegen.cache import load_module
from symham.codegen.render import render
from symham.derivation.quadrature import derive_integrands
from symham.symbolic.statistics.quadrature import Quadrature


@cache
def quadrature_module(integrals: tuple[type[Quadrature], ...]) -> ModuleType:
    """A module whose ``integrals(a, out)`` computes these together, and ``integral(*a)`` the first."""
    return load_module("quadrature", render("quadrature.py.jinja", integrands=derive_integrands(integrals)))
