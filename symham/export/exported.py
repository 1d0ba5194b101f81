"""What only an exported model needs: twins of its functions for compiled callers, and Numba's own cache."""

import hashlib
import math
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted, overload

from symham.errors import InputError
from symham.integrators.batch import NO_SCHEDULE, Callees, Integrator
from symham.integrators.forecast import (
    as_times,
    checked_outcome,
    first_out_of_order,
    method_choices,
    points_from,
)
from symham.integrators.outcome import ELAPSED, REASONS, REPORTED, STATUS, IntegrationError
from symham.integrators.queues import queue_size, run_queue
from symham.integrators.signals import UNNEEDED, sampled, schedule_of
from symham.integrators.trip import EXPLICIT, FINISHED, IMPLICIT, MULTISTEP, TAYLOR, TRIP, plan_of
from symham.integrators.vectors import copy
from symham.runtime.jit import compiled
from symham.runtime.pointers import POINTER, at
from symham.runtime.states import SingularStateError

_REASONS = tuple(f"A trajectory stopped: {REASONS.get(status)}." for status in range(max(REASONS) + 1))


def twin_of(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Decorates what runs in place of `function` when compiled code calls it."""
    return lambda twin: overload(function)(wraps(twin)(lambda *arguments, **keywords: twin))


@compiled
def in_kind(states: np.ndarray, results: np.ndarray) -> Any:
    """The only result if there is one state, and else all."""
    if states.ndim == 1:
        return results[0]
    return results


@compiled
def as_rows(z: Any, dimension: int) -> np.ndarray:
    """One state or several, as finite rows."""
    states = np.asarray(z)
    if states.ndim > 2 or states.shape[-1] != dimension:
        raise InputError("States must have shape (n, d) or (d,), with d equal to", dimension)
    rows = np.empty((states.size // dimension, dimension))
    for i, value in enumerate(states.flat):
        if not np.isfinite(value):
            raise InputError("States must be finite, unlike the one in row", i // dimension)
        at(rows, 0)[i] = value
    return rows


@compiled
def require_sound(bad_row: int) -> None:
    if bad_row >= 0:
        raise SingularStateError(
            "A state is outside the chart, or the system is singular there, in row", bad_row
        )


def serial_run(integrator: Integrator) -> Any:
    """`run(starts, times)` for compiled callers, with the default settings and every method linked in."""
    choices = method_choices("adaptive", None, None, None, integrator.settings["noise"])[0]
    settings = integrator.chosen(False, dict(choices))
    methods = [
        EXPLICIT,
        *[IMPLICIT] * ("carried" in integrator.functions),
        *[MULTISTEP] * settings["is_costly"],
    ]
    callees = {
        name: x for method in (TAYLOR, *methods) for name, x in integrator.callees(settings, method).items()
    }
    plan = plan_of(settings | {"methods": -1}, integrator.kinds, integrator.magnitudes)
    size, n, d, clock = (
        queue_size(plan) + 1,
        settings["dimension"],
        settings["coordinates"],
        settings["clock"],
    )
    data, link = integrator.data, _linker(callees)

    def run(starts: np.ndarray, times: np.ndarray) -> np.ndarray:
        count, own, memory = len(starts), plan.copy(), np.zeros(size)
        points, states = np.zeros((count, n)), np.empty((count, len(times), d))
        reports = np.empty((count, REPORTED + d))
        for row in range(count):
            copy(at(points, row * n), at(starts, row * d), d)
            if clock:
                points[row, clock + 1] = times[0]
        link(at(own, 0))
        while run_queue(own, data, NO_SCHEDULE, times, points, states, reports, memory, memory, sys.maxsize):
            pass
        for row in range(count):
            if reports[row, STATUS] != FINISHED:
                when = times[0] + math.copysign(reports[row, ELAPSED], times[-1] - times[0])
                raise IntegrationError(_REASONS[int(reports[row, STATUS])], when)
        return states

    return compiled(run)


def _linker(callees: Callees) -> Any:
    """Writes functions' addresses into a plan. It links them in, so that the caller can still be cached."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for name, (function, kinds) in callees.items():
            function.compile(kinds)
            context.add_linking_libs([(result := function.overloads[kinds]).library])
            target = builder.ptrtoint(context.declare_function(builder.module, result.fndesc), cgutils.intp_t)
            word = builder.gep(arguments[0], [cgutils.intp_t(TRIP.places[name])])
            builder.store(target, builder.bitcast(word, target.type.as_pointer()))

    return intrinsic(lambda context, plan: (types.none(POINTER), emit))


@compiled
def as_vector(t: Any) -> np.ndarray:
    """The times of a simulation."""
    given = np.asarray(t)
    times = np.empty(given.size)
    for i, value in enumerate(given.flat):
        times[i] = value
    if given.ndim != 1 or not len(times) or first_out_of_order(times) >= 0:
        raise InputError("`t` must be a sequence of finite times, which rise or fall throughout.")
    return times


def simulated(
    integrators: tuple[Integrator, Integrator],
    starts: np.ndarray,
    single: bool,
    t: Any,
    holds: Mapping[str, str | None],
    inputs: Any,
    method: Any,
    step: Any,
    tolerance: Any,
    conserve: Any,
) -> np.ndarray:
    """`simulate`, given the integrators for adaptive and for fixed steps, and the hold of each input."""
    times, noise = as_times(t), integrators[0].settings["noise"]
    choices = method_choices(method, step, tolerance, conserve, noise)[0]
    integrator = integrators[method != "adaptive"]
    given = named_inputs(inputs, list(holds))
    signals = [sampled(value, times, holds[name], name) for name, value in given.items()]
    schedule = schedule_of(signals, times[0], times[-1]) if signals else NO_SCHEDULE
    outcome = integrator.run(points_from(integrator, starts, times, ()), times, schedule, choices)
    return checked_outcome(outcome, starts, single, stacklevel=3)


def named_inputs(inputs: Any, names: Sequence[str], needed: Collection[str] | None = None) -> dict[str, Any]:
    """A value for each of `names`, from a dict with those that are `needed`: by default all."""
    if not isinstance(given := inputs or {}, Mapping) or not set(given) <= set(names):
        raise InputError(f"`inputs` must be a dict with keys among {list(names)}.")
    if missing := [name for name in names if name not in given and (needed is None or name in needed)]:
        raise InputError(f"The result depends on the input {missing[0]}. Give it in `inputs`, by its name.")
    return {name: given.get(name, UNNEEDED) for name in names}


def keep_machine_code(namespace: dict[str, Any]) -> None:
    """Let Numba cache a module's compiled functions, if it was imported by name from a file.

    Numba imports the module by that name when it loads them, and tells functions apart by their names alone.
    So each is named for the module and its content.
    """
    name = namespace["__name__"]
    if getattr(sys.modules.get(name), "__dict__", None) is namespace and "__file__" in namespace:
        with suppress(OSError, RuntimeError):  # No file to read, or no folder to write to.
            tag = hashlib.sha256(name.encode() + Path(namespace["__file__"]).read_bytes()).hexdigest()[:12]
            for function in filter(is_jitted, list(namespace.values())):
                function.py_func.__qualname__ = f"{function.py_func.__name__}_{tag}"
                function.enable_caching()
