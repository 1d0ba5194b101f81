"""Many trajectories at once, on all cores, in slices of work short enough to interrupt."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from symham.integrators.adams import adams_step, recall
from symham.integrators.adaptive import explicit_step, interpolate
from symham.integrators.cones import SHARE, TIGHTEST, tend_cones
from symham.integrators.contacts import align, resolve, switch
from symham.integrators.flow import guard_values
from symham.integrators.gauss import gauss_step
from symham.integrators.guards import cross, find_exit, land, sample, search
from symham.integrators.impulses import bounces, measure_gap, rebound
from symham.integrators.outcome import REPORTED, Outcome
from symham.integrators.pieces import project_rows, settle_lanes, state_at
from symham.integrators.projection import project
from symham.integrators.queues import (
    CLAIMED,
    DONE,
    EVENTFUL,
    MOST_CROSSINGS,
    attend,
    begin,
    load,
    queue_size,
    run_lanes,
    run_queue,
)
from symham.integrators.radau import implicit_step
from symham.integrators.rows import POINT_ROWS
from symham.integrators.sliding import add_jumps, confine, follow, group, linearise, pivot, slide, take_rates
from symham.integrators.steps import check_stiffness, conclude, step_alone
from symham.integrators.tangents import carry_tangents, orthonormalise
from symham.integrators.trip import (
    CONE,
    EDGE,
    EVENT,
    EXPLICIT,
    IMPLICIT,
    MULTISTEP,
    TAYLOR,
    TRIP,
    count_in,
    plan_of,
    set_fields,
)
from symham.runtime.addresses import address
from symham.runtime.pointers import POINTER
from symham.runtime.threads import free_threads, parallel_map

SLICE_SECONDS = 0.05
FIRST_SLICE = 2e5  # Nanoseconds. Less work does not pay for waking the threads.
MOST_PLANS = 64
NO_SCHEDULE = np.array([0.0, np.inf])

# The driver's functions, by their fields in a trip. An exported module may have put a number after a name.
_DRIVER = {
    function.py_func.__name__.rstrip("_0123456789"): function
    for function in (
        *(run_lanes, begin, load, attend, settle_lanes, project_rows),
        *(conclude, check_stiffness, step_alone, explicit_step, gauss_step, implicit_step),
        *(adams_step, interpolate, recall, state_at, project, search),
        *(sample, find_exit, land, guard_values, cross, align),
        *(switch, resolve, slide, take_rates, linearise, pivot),
        *(add_jumps, confine, measure_gap, bounces, carry_tangents, rebound),
        *(orthonormalise, tend_cones, group, follow),
    )
}
# How many pointers the equation's functions take, if not 3.
_POINTERS = {"inside": 2, "watch": 2, "lone": 2, "abreast": 2, "settle": 2, "rates": 4, "carried": 4}

Choices = tuple[tuple[str, Any], ...]  # Settings by name, in a form that is quick to look up.
Callees = dict[str, tuple[Any, tuple[Any, ...]]]  # For fields of a trip: a function and its arguments' types.


@dataclass(frozen=True, eq=False)
class Integrator:
    """An equation, ready to run. Each of its functions is compiled when a trajectory first needs it.

    Attributes:
        settings: Numbers for the fields of a `Trip`.
        data: The numbers that the functions read.
        functions: What gives each of the equation's functions. Taylor steps are ``"lone"`` for one lane and
            ``"abreast"`` for several, and ``"layout"`` gives their settings. With ``"carried"``, the
            equation may be stiff.
        kinds: As `Trip.kinds`.
        magnitudes: As `Trip.magnitudes`.
        cost: About how many nanoseconds a step takes.
    """

    settings: Mapping[str, Any]
    data: np.ndarray
    functions: Mapping[str, Callable[[], Any]]
    kinds: Sequence[tuple[int, int, int]] = ()
    magnitudes: Sequence[float] = ()
    cost: float = 1e4
    _plans: dict[Any, tuple[np.ndarray, int, dict[str, Any]]] = field(default_factory=dict)

    def run(
        self,
        starts: np.ndarray,
        times: np.ndarray,
        schedule: np.ndarray,
        choices: Choices,
    ) -> Outcome:
        """Integrate from each start. The result depends on neither the other starts nor the threads.

        Args:
            starts: (n, dimension) points at the first time.
            times: (m,) finite times, rising or falling.
            schedule: The rows of `Trip.schedule`.
            choices: More settings. With ``"renews"``, tangents are kept orthonormal.
        """
        count = len(starts)
        plan, size, settings = self._plans.get((count == 1, choices)) or self._plan(count == 1, choices)
        d, room, budget = settings["coordinates"], "event_sense" in settings, int(FIRST_SLICE / self.cost) + 2
        states, reports = np.empty((count, len(times), settings["shown"])), np.empty((count, REPORTED + d))
        first = np.zeros(size + 1 + room * MOST_CROSSINGS * (2 + d))
        shared, began = (
            (plan, self.data, schedule, times, starts, states, reports, first),
            time.perf_counter(),
        )
        queues, reasons = [first], [run_queue(*shared, first, budget)]
        found: list[np.ndarray] = []
        while True:
            if room:
                found += [_drained(queue[size:], 2 + d) for queue in queues]
            if not any(reasons):
                return Outcome(states, reports, times, first.item(EVENTFUL) > 0, found)
            budget = max(int(budget * min(SLICE_SECONDS / (time.perf_counter() - began + 1e-9), 64)), 1)
            # A slice that ends with its crossings' room says nothing of the budget.
            budget = min(budget, int(4e9 * SLICE_SECONDS / self.cost) + 2)
            for method in (reason for reason in reasons if reason > 0):
                budget = 2
                addresses = _addresses(self.callees(settings, method))
                set_fields(plan, addresses | {"methods": count_in(plan, "methods") | 1 << method})
            queues = [queue for queue, reason in zip(queues, reasons, strict=True) if reason != DONE]
            idle = min(free_threads() - len(queues), count - first.view(np.intp)[CLAIMED])
            queues += [np.zeros(len(first)) for _ in range(idle)]
            began = time.perf_counter()
            reasons = parallel_map(_advance, [(*shared, queue, budget) for queue in queues])

    def chosen(self, is_lone: bool, choices: Mapping[str, Any]) -> dict[str, Any]:
        """All settings of a run."""
        settings = {
            "lanes": 1,
            "wide": 1,
            "series": POINT_ROWS,
            "lane_rows": POINT_ROWS,
            **self.settings,
            **choices,
        }
        if "stages" in settings:
            return settings | {"is_costly": 0}
        if any(kind == CONE for kind, _, _ in self.kinds):
            settings["tolerance"] = max(SHARE * settings["tolerance"], settings["noise"], TIGHTEST)
        layout = (
            self.functions["layout"]()(is_lone, settings["tolerance"]) if "layout" in self.functions else {}
        )
        return settings | layout

    def callees(self, settings: Mapping[str, Any], method: int) -> Callees:
        """What a method needs. Under `TAYLOR` comes all that any run needs from its start."""
        found: Callees = {}
        for names, is_needed in self._needs(settings, method).items():
            for name in names.split() if is_needed else ():
                if name in _DRIVER:
                    found[name] = _DRIVER[name], TRIP.method(name).args
                elif name in self.functions:
                    field = "stride" if name in ("lone", "abreast") else name
                    found[field] = self.functions[name](), (POINTER,) * _POINTERS.get(name, 3)
        return found

    def _needs(self, settings: Mapping[str, Any], method: int) -> dict[str, Any]:
        is_fixed, switches = "stages" in settings, sum(flag > 0 for _, _, flag in self.kinds)
        if method != TAYLOR:
            return {
                "step_alone state_at field": True,
                "project invariants": settings.get("invariant_count"),
                "sample guards guard_values": self.kinds,
                "gauss_step": is_fixed,
                "explicit_step interpolate": method == EXPLICIT and not is_fixed,
                "implicit_step interpolate carried": method == IMPLICIT,
                "confine": method == IMPLICIT and switches,
                "adams_step recall": method == MULTISTEP,
            }
        has_tangents, has_jumps = settings["moving"] > settings["coordinates"], "kick" in self.functions
        return {
            "run_lanes begin conclude inside watch": True,
            "load attend": "order" in settings,
            "settle settle_lanes project_rows": "order" in settings and settings.get("invariant_count"),
            "lone" if settings["lanes"] == 1 else "abreast": "order" in settings,
            "check_stiffness": "carried" in self.functions and not is_fixed and "renews" not in settings,
            "search find_exit land cross state_at": self.kinds,
            "guards guard_values": any(kind < EDGE for kind, _, _ in self.kinds),
            "align": any(kind < EDGE and kind != EVENT for kind, _, _ in self.kinds),
            "switch resolve slide take_rates linearise pivot add_jumps field rates": switches,
            "follow": settings.get("is_chained"),
            "group": switches > 1,
            "tend_cones": any(kind == CONE for kind, _, _ in self.kinds),
            "measure_gap bounces energy kick": has_jumps,
            "carry_tangents confine": has_tangents and switches,
            "rebound": has_tangents and has_jumps,
            "orthonormalise": "renews" in settings,
        }

    def _plan(self, is_lone: bool, choices: Choices) -> tuple[np.ndarray, int, dict[str, Any]]:
        if len(self._plans) >= MOST_PLANS:
            self._plans.clear()
        settings = self.chosen(is_lone, dict(choices))
        numbers = {name: x for name, x in settings.items() if name != "renews"}
        plan = plan_of(numbers | _addresses(self.callees(settings, TAYLOR)), self.kinds, self.magnitudes)
        found = self._plans[is_lone, choices] = plan, queue_size(plan), settings
        return found


def _addresses(callees: Callees) -> dict[str, int]:
    return {name: address(function, arguments) for name, (function, arguments) in callees.items()}


def _advance(arguments: tuple[Any, ...]) -> int:
    return run_queue(*arguments)


def _drained(crossings: np.ndarray, width: int) -> np.ndarray:
    count, crossings[0] = int(crossings[0]), 0
    return crossings[1 : 1 + count * width].reshape(count, width).copy()
