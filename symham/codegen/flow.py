"""The modules that give an integrator its equation."""

from functools import lru_cache
from types import ModuleType

from symham.codegen.cache import load_module
from symham.codegen.dynamics import dynamics_module, tangent_module
from symham.codegen.function import lowered
from symham.codegen.render import render
from symham.derivation import equation as derivation
from symham.derivation.equation import Equation
from symham.integrators import trip
from symham.integrators.terms import FUNCTIONS

# Past these, Taylor steps would compile for too long. The field's own code is rolled into loops.
MOST_TAYLOR_COORDINATES, MOST_TAYLOR_OPERATIONS = 200, 2500


def guard_table(equation: Equation) -> tuple[tuple[int, int, int], ...]:
    """As `Trip.kinds`."""
    return tuple(
        (getattr(trip, guard.kind), equation.position(guard.mode), equation.position(flag))
        for guard, flag in zip(equation.guards, equation.flags, strict=True)
    )


@lru_cache(maxsize=128)
def flow_module(equation: Equation) -> ModuleType:
    """What the Runge-Kutta methods call."""
    source = render(
        "flow.py.jinja",
        base=dynamics_module(equation.form).__name__,
        tangent=equation.tangents and tangent_module(equation.form).__name__,
        integrals=derivation.integral_routine(equation),
        rates=any(equation.flags) and derivation.rate_routine(equation),
        equation=equation,
        form=equation.form,
    )
    return load_module("flow", source)


@lru_cache(maxsize=128)
def guard_module(equation: Equation) -> ModuleType:
    return load_module("guards", render("routines.py.jinja", routine=derivation.guard_routine(equation)))


@lru_cache(maxsize=128)
def impulse_module(equation: Equation) -> ModuleType:
    terms, kicks, places = derivation.impulse_routines(equation)
    source = render(
        "impulses.py.jinja",
        base=dynamics_module(equation.form).__name__,
        terms=terms,
        kicks=kicks,
        places=places,
        size=equation.form.chart.dimension + 1,
    )
    return load_module("impulses", source)


@lru_cache(maxsize=128)
def taylor_module(equation: Equation) -> ModuleType | None:
    """The Taylor steps, unless Runge-Kutta steps are cheaper or some operation has no recurrence."""
    form = equation.form
    if form.parts or equation.tangents or form.chart.dimension > MOST_TAYLOR_COORDINATES:
        return None
    routines = derivation.series_routines(equation)
    nodes = [node for routine in routines for node in lowered(routine)[0].nodes.values()]
    calls = {node.detail[:-1] for node in nodes if node.operation == "call"}
    if (
        len(nodes) > 2 * MOST_TAYLOR_OPERATIONS
        or not calls.issubset(FUNCTIONS)
        or any(node.operation in ("not", "name") for node in nodes)
        or derivation.inequalities(form) is None
    ):
        return None
    source = render(
        "taylor.py.jinja",
        routines=routines,
        calls=sorted(calls - {"abs"}),
        equation=equation,
        table=guard_table(equation),
        form=form,
    )
    module = load_module("taylor", source)
    return module if module.STEPS.motion.has_series else None
