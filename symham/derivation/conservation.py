"""What a flow keeps constant, apart from its energy."""

from collections.abc import Sequence
from functools import lru_cache

import sympy as sp

from symham.algebra.calculus import gradient, gradients
from symham.algebra.functions import uncompilable
from symham.algebra.numeric import exact
from symham.declare.system import System
from symham.derivation.dynamics import Form
from symham.derivation.routine import Routine

Force = tuple[sp.Expr, ...]


@lru_cache(maxsize=256)
def kept_casimirs(system: System, forces: tuple[Force, ...]) -> tuple[sp.Expr, ...]:
    """The continuous Casimirs that each force provably leaves alone."""
    return tuple(
        casimir
        for casimir in system.casimirs(thorough=False).finished().continuous
        if not list(uncompilable(casimir)) and all(_keeps(system, force, casimir) for force in forces)
    )


def casimir_routine(form: Form, casimirs: Sequence[sp.Expr]) -> Routine:
    outputs: list[sp.Expr] = []
    for casimir, partials in zip(casimirs, gradients(casimirs, form.chart.coordinates), strict=True):
        outputs += [casimir, *(partials.get(i, sp.S.Zero) for i in range(form.chart.dimension))]
    return form.routine("casimirs", "Each Casimir's value, followed by its gradient.", outputs)


def _keeps(system: System, force: Force, casimir: sp.Expr) -> bool:
    terms = [partial * exact(force[i]) for i, partial in gradient(exact(casimir), system.coordinates).items()]
    return bool(system.prove({"its rate of change": terms}))
