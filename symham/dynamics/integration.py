"""The integrator of a field, built once for each thing that is asked of it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from symham.codegen.dynamics import dynamics_module, tangent_module
from symham.codegen.flow import flow_module, guard_module, guard_table, impulse_module, taylor_module
from symham.codegen.routines import compile_routine
from symham.derivation.dynamics import feature_routine
from symham.derivation.equation import Equation, Request, equation_of, with_pole_gates
from symham.dynamics.field import Field
from symham.integrators.batch import Integrator
from symham.runtime.alignment import aligned
from symham.runtime.support import support_table

MOST_SUPPORTING_FEATURES = 1 << 22  # More than these are thinned at random before the region is drawn.
MOST_IMPLICIT_COORDINATES = 1000  # The implicit method keeps dense matrices.
COASTING_STEPS = 2000
COSTLY = 40  # Nanoseconds for each coordinate. A field that takes longer is worth a multistep method.


def integrator_for(dynamics: Field, request: Request) -> Integrator:
    equation, d = equation_of(dynamics.form, request), dynamics.system.dimension
    if request.guarded and (any(equation.flags) or not taylor_module(equation)):
        equation = with_pole_gates(equation)
    moving = d * (1 + equation.tangents)
    settings = {
        "dimension": len(equation.form.variables),
        "coordinates": d,
        "moving": moving,
        "shown": moving + equation.tangents,
        "clock": equation.position(equation.clock),
        "scheduled": equation.position(next(iter(equation.scheduled), None)),
        "schedule_width": len(equation.scheduled),
        "invariant_count": equation.invariant_count,
        "is_chained": int(bool(equation.links)),
        "noise": float(dynamics.rounding_floor),
        "coasting_steps": COASTING_STEPS,
        "is_costly": int(dynamics.cost > COSTLY * d and not equation.tangents),
    }
    functions, data, magnitudes = _functions(equation), dynamics.data, list[float]()
    if d <= MOST_IMPLICIT_COORDINATES and (dynamics.forces or not dynamics.system.conservative):
        functions["carried"] = lambda: tangent_module(equation.form).carried
    if module := request.guarded and taylor_module(equation):
        roles = ("layout", "lone", "abreast", *["settle"] * bool(equation.invariant_count))
        functions |= {role: partial(getattr, module, role) for role in roles}
    if any(equation.jumps):
        impulses = impulse_module(equation)
        functions |= {"energy": lambda: impulses.sized_energy, "kick": lambda: impulses.kick}
    if dynamics.form.parts and (points := dynamics.sampled_states) is not None:
        functions["watch"] = lambda: flow_module(equation).supported
        magnitudes, settings["watch_offset"] = np.ptp(points[:, :d], axis=0).tolist(), len(data)
        data = aligned(data, dynamics.theta, *_support_tables(dynamics, points))
    cost = dynamics.cost * (4 if module else 14 * (1 + equation.tangents))
    return Integrator(settings, data, functions, guard_table(equation), magnitudes, cost)


def _functions(equation: Equation) -> dict[str, Callable[[], Any]]:
    """What gives each function of the Runge-Kutta methods. Most Taylor steps never ask for one."""
    form = equation.form

    def of_flow(name: str) -> Callable[[], Any]:
        return lambda: getattr(flow_module(equation), name)

    functions = {"field": of_flow("velocity") if form.inputs else lambda: dynamics_module(form).field}
    if any(equation.flags):
        functions["rates"] = of_flow("rates")
    if form.chart.conditions:
        functions["inside"] = lambda: dynamics_module(form).inside
    if equation.invariant_count:
        functions["invariants"] = of_flow("invariants" if equation.conserves_energy else "integrals")
    if equation.guards:
        functions["guards"] = lambda: guard_module(equation).guards
    return functions


def _support_tables(dynamics: Field, points: np.ndarray) -> list[np.ndarray]:
    """For each part of the kernel, the region in which its sites saw samples."""
    form = dynamics.form
    if len(points) > (most := MOST_SUPPORTING_FEATURES // len(form.features)):
        points = np.random.default_rng(0).choice(points, most, replace=False)
    ends = np.cumsum([len(part.sites) * part.formula.width for part in form.parts])
    blocks = np.hsplit(compile_routine(feature_routine(form))(points, dynamics.theta), ends[:-1])
    return [
        support_table(b.reshape(-1, part.formula.width)) for b, part in zip(blocks, form.parts, strict=True)
    ]
