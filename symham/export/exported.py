"""What only an exported model needs: twins of its functions for compiled callers, and Numba's own cache."""

import hashlib
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np
from numba.extending import is_jitted, overload

from symham.errors import InputError
from symham.integrators.batch import NO_SCHEDULE, Integrator
from symham.integrators.forecast import as_times, checked_outcome, conserves, method_choices, points_from
from symham.integrators.signals import UNNEEDED, sampled, schedule_of
from symham.runtime.jit import compiled
from symham.runtime.pointers import at
from symham.runtime.states import SingularStateError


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
    times, choices = as_times(t), method_choices(method, step, tolerance, integrators[0].flow.tolerance)
    integrator = integrators["stages" in choices]
    if not conserves(conserve, method):
        choices["invariant_count"] = 0
    given = named_inputs(inputs, list(holds))
    signals = [sampled(value, times, holds[name], name) for name, value in given.items()]
    schedule = schedule_of(signals, times[0], times[-1]) if signals else NO_SCHEDULE
    outcome = integrator.run(points_from(integrator, starts, times[0], ()), times[None], schedule, **choices)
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
