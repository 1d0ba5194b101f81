"""The module that gives the integrator a system's invariants and its supported region."""

from functools import lru_cache
from types import ModuleType

import sympy as sp

from symham.codegen.cache import load_module
from symham.codegen.dynamics import dynamics_module
from symham.codegen.render import render
from symham.derivation.conservation import casimir_routine
from symham.derivation.dynamics import Form


@lru_cache(maxsize=128)
def flow_module(form: Form, casimirs: tuple[sp.Expr, ...], conserves_energy: bool) -> ModuleType:
    """A module with `invariants` if there are any, and with `supported` if the form has a kernel."""
    source = render(
        "flow.py.jinja",
        base=dynamics_module(form).__name__,
        casimirs=casimir_routine(form, casimirs),
        conserves_energy=conserves_energy,
        form=form,
    )
    return load_module("flow", source)
