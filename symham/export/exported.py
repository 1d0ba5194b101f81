"""What only an exported model needs: twins of its functions for compiled callers, and Numba's own cache."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import numpy as np
from numba.extending import is_jitted, overload

from symham.errors import InputError
from symham.integrators.flow import ELAPSED, FINISHED, NEW, STALLED, STATUS, Flow, workspace
from symham.integrators.forecast import DEFAULT_TOLERANCE
from symham.integrators.outcome import REASONS, IntegrationError
from symham.integrators.trajectory import advance
from symham.runtime.jit import compiled
from symham.runtime.pointers import at
from symham.runtime.states import SingularStateError

_REASON_BY_STATUS = tuple(REASONS.get(status, "") for status in range(STALLED + 1))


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


@compiled
def default_flow(settings: Flow, field: int, inside: int, invariants: int) -> Flow:
    """A model's flow under the adaptive method, with nothing watched."""
    return Flow(
        field,
        settings.dimension,
        inside,
        invariants,
        settings.invariant_count,
        passengers=0,
        tolerance=max(settings.tolerance, DEFAULT_TOLERANCE),
        magnitude=settings.magnitude,
        stages=0,
        step=0.0,
        watch=0,
        watch_offset=0,
        coasting_steps=settings.coasting_steps,
    )


@compiled
def simulate_serially(flow: Flow, data: np.ndarray, starts: np.ndarray, t: Any) -> np.ndarray:
    """(n, m, d) states at the times t."""
    times = np.asarray(t).astype(np.float64)
    if times.ndim != 1 or not len(times):
        raise InputError("`t` must be a sequence of times that begins with the time of the start.")
    direction = 1.0 if times[-1] >= times[0] else -1.0
    for i in range(len(times)):
        if not 0 <= direction * (times[i] - times[max(i - 1, 0)]) < np.inf:
            raise InputError("`t` must be finite, and rise or fall throughout, unlike its entry", i)
    states, work = np.empty((len(starts), len(times), flow.dimension)), workspace(flow)
    for row in range(len(starts)):
        path = at(states, row * len(times) * flow.dimension)
        for i in range(flow.dimension):
            path[i] = starts[row, i]
        work[STATUS] = NEW
        advance(flow, at(data, 0), at(times, 0), len(times), path, at(work, 0), sys.maxsize)
        if work[STATUS] != FINISHED:
            raise IntegrationError(_REASON_BY_STATUS[int(work[STATUS])], times[0] + direction * work[ELAPSED])
    return states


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
