"""Many trajectories at once, on all cores, in slices of work short enough to interrupt."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numba import types

from symham.integrators.course import EDGE, TRACK, TRIP, Course
from symham.integrators.flow import Flow, workspace
from symham.integrators.guards import align, cross, search
from symham.integrators.impulses import bounces
from symham.integrators.outcome import REPORTED, Outcome
from symham.integrators.projection import project
from symham.integrators.queues import (
    DONE,
    MOST_CROSSINGS,
    NEEDS_IMPLICIT,
    PAUSED,
    queue_size,
    run_queue,
)
from symham.integrators.radau import implicit_step
from symham.integrators.steps import check_progress, conclude, explicit_step, fixed_step, step_alone
from symham.integrators.tangents import orthonormalise
from symham.runtime.addresses import address
from symham.runtime.pointers import POINTER
from symham.runtime.threads import free_threads, parallel_map

SLICE_SECONDS = 0.05
FIRST_SLICE = 2e5  # Nanoseconds. Less work does not pay for waking the threads.
NO_SCHEDULE = np.array([0.0, np.inf])

_PLACES = {name: k for k, name in enumerate((*Flow._fields, *Course._fields))}
_POINTERS = {"inside": 2, "watch": 2, "lone": 2, "abreast": 2, "settle": 2, "rates": 4, "carried": 4}
_NO_CROSSINGS = np.zeros(1)


@dataclass(frozen=True, eq=False)
class Integrator:
    """An equation, ready to run. Each of its functions is compiled when a trajectory first needs it.

    Attributes:
        flow: Its tolerance is the least that the field's rounding allows.
        course: Without the layout of Taylor steps, which depends on the processor.
        data: (1 or n, k): the numbers that the functions read.
        functions: What gives each function of the flow or the course that has no address there. Taylor
            steps are ``"lone"`` for one lane and ``"abreast"`` for several, and ``"layout"`` gives theirs.
        guards: As `Trip.guards`.
        cost: About how many nanoseconds a step takes.
    """

    flow: Flow
    course: Course
    data: np.ndarray
    functions: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    guards: Sequence[tuple[int, int, int]] = ()
    cost: float = 1e4
    _variants: dict[Any, tuple[Course, np.ndarray, int]] = field(default_factory=dict)

    def run(
        self, starts: np.ndarray, times: np.ndarray, schedule: np.ndarray = NO_SCHEDULE, **choices: float
    ) -> Outcome:
        """Integrate from each start. The result depends on neither the other starts nor the threads.

        Args:
            starts: (n, dimension) points at the first time.
            times: (1 or n, m) finite times, each row rising or falling. Repeat the last to pad a short row.
            schedule: The rows of `Trip.schedule`.
            **choices: Other values for numbers of the flow or the course.
        """
        count, is_fixed = len(starts), "stages" in choices or self.flow.stages > 0
        course, known, size = self._variants.get((count == 1, is_fixed)) or self._variant(
            count == 1, is_fixed
        )
        settings = known.copy()
        for name, value in choices.items():
            settings[_PLACES[name]] = value
        states, counters = np.empty((count, times.shape[1], course.shown)), np.zeros(2, np.intp)
        reports, found = np.empty((count, REPORTED + course.coordinates)), []
        shared = settings, self.data, schedule, times, starts, states, reports, counters
        room = MOST_CROSSINGS * (2 + course.coordinates) if "event_sense" in choices else 0
        queues = [(np.zeros(size), np.zeros(1 + room) if room else _NO_CROSSINGS)]
        budget, began = int(FIRST_SLICE / self.cost) + 8, time.perf_counter()
        reasons = [run_queue(*shared, *queues[0], budget)]
        while True:
            if room:
                found += [_drained(crossings, 2 + course.coordinates) for _, crossings in queues]
            if not any(reasons):
                return Outcome(states, reports, times, bool(counters[1]), found)
            budget = max(int(budget * min(SLICE_SECONDS / (time.perf_counter() - began + 1e-9), 64)), 1)
            # A slice that ends with its crossings' room says nothing of the budget.
            budget = min(budget, int(4e9 * SLICE_SECONDS / self.cost) + 8)
            if needs := set(reasons) - {DONE, PAUSED}:
                budget = 8
                for name, value in self._methods(is_fixed, NEEDS_IMPLICIT in needs).items():
                    known[_PLACES[name]] = settings[_PLACES[name]] = value
            queues = [queue for queue, reason in zip(queues, reasons, strict=True) if reason != DONE]
            idle = min(free_threads() - len(queues), count - counters[0])
            queues += [(np.zeros(size), np.zeros(1 + room)) for _ in range(idle)]
            began = time.perf_counter()
            reasons = parallel_map(_advance, [(*shared, *queue, budget) for queue in queues])

    def _addresses(self, *roles: str) -> dict[str, int]:
        return {r: address(self.functions[r](), _POINTERS.get(r, 3)) for r in roles if r in self.functions}

    def _methods(self, is_fixed: bool, implicit: bool) -> dict[str, int]:
        """What the Runge-Kutta methods need."""
        found = self._addresses("field", "invariants", "guards", "shares", "rates", *["carried"] * implicit)
        found["explicit"] = address(fixed_step if is_fixed else explicit_step, (TRIP,))
        found["alone"] = address(step_alone, (TRIP, types.intp))
        if self.flow.invariant_count:
            found["project"] = address(project, (TRIP[0], POINTER, TRACK, POINTER, types.float64))
        return found | {"implicit": address(implicit_step, (TRIP,))} if implicit else found

    def _variant(self, is_lone: bool, is_fixed: bool) -> tuple[Course, np.ndarray, int]:
        course, found = self.course, self._addresses("inside", "watch")
        found["conclude"] = address(conclude, (TRIP, types.boolean))
        found["check"] = address(check_progress, (TRIP,))
        if is_fixed:
            course = course._replace(guard_count=0, stiffens=0)
        elif "layout" in self.functions:
            course = course._replace(**self.functions["layout"]()(is_lone))
            (found["stride"],) = self._addresses("lone" if is_lone else "abreast").values()
            found |= self._addresses("settle")
        if course.guard_count:
            found |= {"search": address(search, (TRIP,)), "cross": address(cross, (TRIP,))}
        if course.guard_count and any(kind < EDGE for kind, _, _ in self.guards):
            found |= self._addresses("guards") | {"align": address(align, (TRIP,))}
        if course.guard_count and "kick" in self.functions:
            found |= self._addresses("energy", "kick") | {
                "bounces": address(bounces, (TRIP, types.intp, types.float64))
            }
        if course.shown > course.coordinates:
            found["renew"] = address(orthonormalise, (TRIP,))
        course = course._replace(slot=len(workspace(self.flow)) + course.guard_count)
        settings = np.array([*self.flow, *course, *np.ravel(self.guards)], np.float64)
        settings[[_PLACES[name] for name in found]] = list(found.values())
        self._variants[is_lone, is_fixed] = course, settings, queue_size(course)
        return self._variants[is_lone, is_fixed]


def _advance(arguments: tuple[Any, ...]) -> int:
    return run_queue(*arguments)


def _drained(crossings: np.ndarray, width: int) -> np.ndarray:
    count, crossings[0] = int(crossings[0]), 0
    return crossings[1 : 1 + count * width].reshape(count, width).copy()


def integrate(flow: Flow, data: np.ndarray, starts: np.ndarray, times: np.ndarray) -> Outcome:
    """`Integrator.run` for a flow that has all its addresses. Each start may have its data and times."""
    data, starts, times = (
        np.require(np.atleast_2d(x), np.float64, ["C", "W"]) for x in (data, starts, times)
    )
    return Integrator(flow, Course(flow.dimension, flow.dimension), data).run(starts, times)
