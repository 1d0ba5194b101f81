"""Trajectories of a model or of a known Hamiltonian, and what is read off them."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import declared, one_or_several, time
from symham.dynamics.field import Field
from symham.dynamics.inputs import Inputs, keyed_by
from symham.dynamics.requests import Drives, integrator_of
from symham.dynamics.states import as_states
from symham.errors import InputError, LimitError
from symham.integrators.batch import NO_SCHEDULE, Choices
from symham.integrators.forecast import as_times, checked_outcome, method_choices, points_from
from symham.integrators.outcome import IntegrationError, Outcome
from symham.integrators.signals import Signal, schedule_of
from symham.runtime import memory
from symham.runtime.functionals import Array
from symham.runtime.threads import thread_count

_WORKING_ROWS = 25  # A thread keeps about as much as so many results.
_LISTS = (list, tuple, sp.Basic)
_STOPS, _EXPONENTS = (("stops", 1),), (("renews", 1),)


def simulate(
    dynamics: Field,
    z0: ArrayLike,
    t: ArrayLike,
    *,
    method: str = "adaptive",
    step: float | None = None,
    tolerance: float | None = None,
    conserve: Any = None,
    inputs: Inputs = None,
    parameters: Inputs = None,
    until: sp.Expr | None = None,
) -> Array:
    """The states at the times `t`, from `z0` at `t[0]`.

    Args:
        dynamics: A model, or what `exact` returns.
        z0: A start (d,), or starts (n, d), which run on all cores.
        t: (m,) times, rising or falling. Their spacing does not affect the adaptive method's accuracy.
        method: ``"adaptive"``, with error control, or a Gauss-Legendre method with fixed steps, named by its
            order: ``"gauss2"``, ``"gauss4"``, up to ``"gauss12"``.
        step: The longest step of a Gauss-Legendre method. By default it steps from one time to the next.
        tolerance: The adaptive method's relative error in a step: by default 1e-10, and never less than the
            model's rounding floor.
        conserve: Whether to keep the energy and the Casimirs to round-off, where the system conserves them,
            or a list of integrals to keep as well. By default only the adaptive method does.
        inputs: For each input a `Signal`, a number, an expression in `time`, or its values at `t`.
        parameters: For some parameters a number, or a value for each start.
        until: An expression. Each trajectory ends where it first changes sign, and its later rows are NaN.

    Returns:
        (m, d) states, or (n, m, d). Angles are continuous in time, not wrapped.

    Raises:
        IntegrationError: A trajectory met the chart's edge or a non-finite field, or made no headway.

    Warns:
        ExtrapolationWarning: A trajectory left the region that the model's data supports.
    """
    task = () if until is None else _STOPS
    return _run(dynamics, z0, t, until, task, method, step, tolerance, conserve, inputs, parameters)[0]


def crossings(
    dynamics: Field, z0: ArrayLike, span: ArrayLike, expr: sp.Expr, direction: int = 0, **options: Any
) -> Any:
    """The times (k,) and the states (k, d) at which `expr` passes zero, or a list of those for many starts.

    Args:
        dynamics: A model, or what `exact` returns.
        z0: A start (d,), or starts (n, d). A start is no crossing.
        span: The time of the start, and that of the end.
        expr: An expression in the coordinates, the parameters, the inputs and `time`.
        direction: 1 for crossings at which it rises with time, -1 for those at which it falls, or 0 for all.
        **options: The `tolerance`, `conserve`, `inputs` and `parameters` of `simulate`.
    """
    if not isinstance(direction, numbers.Real) or direction not in (-1, 0, 1):
        raise InputError(f"`direction` must be 1, -1 or 0, but got {direction!r}.")
    if len(times := as_times(span)) != 2:
        raise InputError(
            f"Expected the first time and the last, such as (0, 10), but got {len(times)} times."
        )
    event = declared(expr, dynamics.symbols, "the event")
    states, outcome = _run(dynamics, z0, times, event, (("event_sense", direction),), **options)
    return outcome.crossings() if states.ndim == 3 else outcome.crossings()[0]


def flow_jacobian(dynamics: Field, z0: ArrayLike, t: ArrayLike, **options: Any) -> Array:
    """The derivative of `simulate` in `z0`, with its options: (m, d, d), or (n, m, d, d) for n starts."""
    d, until = dynamics.system.dimension, options.pop("until", None)
    points = _run(dynamics, z0, t, until, _STOPS, tangents=True, **options)[0]
    return points[..., d : d * (d + 1)].reshape(*points.shape[:-1], d, d).mT.copy()


def lyapunov(dynamics: Field, z0: ArrayLike, duration: float, **options: Any) -> Array:
    """The d exponents over a time from 0, largest first: (d,), or (n, d). Its options are as `crossings`."""
    if not (isinstance(duration, numbers.Real) and 0 < float(duration) < np.inf):
        raise InputError(f"`duration` must be a positive number, but got {duration!r}.")
    d = dynamics.system.dimension
    points = _run(dynamics, z0, [0, duration], None, _EXPONENTS, tangents=True, **options)[0][..., -1, :]
    is_kept = points[..., d:-d].reshape(*points.shape[:-1], d, d).any(axis=-1)  # Sticking ends a tangent.
    growths = np.where(is_kept, points[..., -d:], -np.inf)
    return -np.sort(-growths) / float(duration)


def _run(
    dynamics: Field,
    z0: ArrayLike,
    t: ArrayLike,
    event: Any,
    task: Choices,
    method: str = "adaptive",
    step: float | None = None,
    tolerance: float | None = None,
    conserve: Any = None,
    inputs: Inputs = None,
    parameters: Inputs = None,
    tangents: bool = False,
) -> tuple[Array, Outcome]:
    """The checked points and the whole outcome. `task` holds the caller's own choices for the integrator."""
    starts, single = as_states(z0, dynamics.system.chart, "z0")
    times, d = as_times(t), starts.shape[1]
    integrals = _integrals(dynamics, conserve) if isinstance(conserve, _LISTS) else ()
    conserve = isinstance(conserve, _LISTS) or conserve
    choices, conserving = method_choices(method, step, tolerance, conserve, dynamics.rounding_floor)
    if (event is not None or task is _EXPONENTS) and method != "adaptive":
        raise InputError(f"Events and exponents need the adaptive method, and not {method!r}.")
    kinds: tuple[Any, ...] = ()
    values: list[Any] = []
    signals: list[Signal | float] = []
    if dynamics.inputs or event is not None or inputs is not None or parameters is not None:
        drives = Drives(dynamics, times, inputs, parameters, event)
        kinds, values, event = tuple(drives.kinds.items()), drives.numbers, drives.event
        signals = drives.signals
        starts, single = _one_for_each_value(starts, single, values)
    _require_memory(starts, len(times), tangents)
    integrator = integrator_of(
        dynamics, (kinds, conserving, integrals, event, tangents, method == "adaptive"), starts
    )
    try:
        schedule = schedule_of(signals, times[0], times[-1]) if signals else NO_SCHEDULE
        points = points_from(integrator, starts, times, values)
        outcome = integrator.run(points, times, schedule, choices + task)
        return checked_outcome(outcome, starts, single, 4), outcome
    except IntegrationError as error:
        error.states = error.states[..., :d]
        raise
    except MemoryError:
        raise LimitError("Signals or crossings outgrew the memory. Take a shorter span at a time.") from None


def _require_memory(starts: Array, times: int, tangents: bool) -> None:
    count, d = starts.shape
    rows = count * (times + 1) + (_WORKING_ROWS * min(count, thread_count()) if tangents else 0)
    if not memory.fits(size := 8 * rows * d * (2 * d + 2 if tangents else 1)):
        what = f"A result for {count:,} starts in {d:,} dimensions at {times:,} times"
        memory.require(size, what, "Ask for fewer times, or simulate the starts in batches.")


def _integrals(dynamics: Field, conserve: Any) -> tuple[sp.Expr, ...]:
    symbols = (*dynamics.system.coordinates, *dynamics.parameters)
    return tuple(
        declared(x, symbols, "an integral in `conserve`") for x in one_or_several(conserve, "`conserve`")
    )


def _one_for_each_value(starts: Array, single: bool, values: list[Any]) -> tuple[Array, bool]:
    """One start serves for all the values of a parameter."""
    counts = {len(value) for value in values if np.ndim(value)}
    if len(counts if single else counts | {len(starts)}) > 1:
        raise InputError(
            f"Each of `parameters` needs a number, or a value for each of {len(starts)} starts, "
            f"but they have {' and '.join(map(str, sorted(counts)))}."
        )
    return (np.repeat(starts, counts.pop(), axis=0), False) if single and counts else (starts, single)


@dataclass(frozen=True)
class RightHandSide:
    """``f(t, z)`` for `scipy.integrate.solve_ivp`, which may be `vectorized`."""

    dynamics: Field
    inputs: Inputs = None

    def __call__(self, t: float, z: ArrayLike) -> np.ndarray:
        """The field at a state (d,), or at each column of (d, k)."""
        return self.dynamics.vector_field(np.transpose(z), self._inputs_at(t)).T

    def jacobian(self, t: float, z: ArrayLike) -> np.ndarray:
        """The (d, d) matrix that implicit solvers take as `jac`."""
        return self.dynamics.jacobian(z, self._inputs_at(t))

    def _inputs_at(self, t: float) -> Inputs:
        def value_of(symbol: sp.Symbol, given: Any) -> Any:
            if isinstance(given, Signal):
                return given.held(self.dynamics.holds.get(symbol))(t)
            return (
                float(given.subs({time: t, **self.dynamics.parameters}))
                if isinstance(given, sp.Expr)
                else given
            )

        if not self.dynamics.form.inputs:
            return None
        given = keyed_by(self.dynamics.inputs, self.inputs, "`inputs`")
        return {time: t} | {symbol: value_of(symbol, value) for symbol, value in given.items()}
