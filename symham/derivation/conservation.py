"""What a flow keeps constant, apart from its energy."""

from collections.abc import Sequence
from functools import lru_cache

import sympy as sp

from symham.algebra.calculus import gradient
from symham.algebra.functions import uncompilable
from symham.algebra.numeric import exact
from symham.algebra.proof import Verdict
from symham.declare.system import System

Force = tuple[sp.Expr, ...]


@lru_cache(maxsize=256)
def kept_casimirs(
    system: System, forces: tuple[Force, ...], varied: tuple[sp.Symbol, ...] = ()
) -> tuple[sp.Expr, ...]:
    """The continuous Casimirs that each force provably leaves alone."""
    general = system.with_parameters(dict.fromkeys(system.parameters.keys() & varied)) if varied else system
    return tuple(
        casimir
        for casimir in general.casimirs(thorough=False).finished().continuous
        if not list(uncompilable(casimir)) and all(keeps(system, force, casimir, varied) for force in forces)
    )


def keeps(system: System, field: Force, quantity: sp.Expr, varied: Sequence[sp.Symbol]) -> Verdict:
    """Whether a vector field leaves a quantity alone, whatever values the `varied` parameters have."""
    free = {symbol: sp.Dummy(symbol.name, **symbol.assumptions0) for symbol in varied}
    partials = gradient(exact(quantity), system.coordinates).items()
    terms = [(partial * exact(field[i])).xreplace(free) for i, partial in partials]
    return system.prove({"its rate of change": terms}, rounded=sp.Tuple(quantity, *field).has(sp.Float))
