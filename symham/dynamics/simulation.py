"""Trajectories of a model or of a known Hamiltonian."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike

from symham.codegen.flow import flow_module
from symham.codegen.routines import compile_routine
from symham.derivation.conservation import kept_casimirs
from symham.derivation.dynamics import feature_routine
from symham.dynamics.field import Field
from symham.dynamics.states import as_states
from symham.integrators.flow import Flow
from symham.integrators.forecast import as_times, forecast, with_method
from symham.runtime import memory
from symham.runtime.addresses import address
from symham.runtime.alignment import aligned
from symham.runtime.support import support_table

MOST_SUPPORTING_FEATURES = 1 << 22  # More than these are thinned at random before the region is drawn.

COASTING_STEPS = 2000


def simulate(
    dynamics: Field,
    z0: ArrayLike,
    t: ArrayLike,
    *,
    method: str = "adaptive",
    step: float | None = None,
    tolerance: float | None = None,
    conserve: bool | None = None,
) -> np.ndarray:
    """The states at the times `t`, from `z0` at `t[0]`.

    Args:
        dynamics: A model, or what `exact` returns.
        z0: A start (d,), or starts (n, d), which run on all cores.
        t: (m,) times, rising or falling. Their spacing does not affect the adaptive method's accuracy.
        method: ``"adaptive"``, of order 8 with error control, or a Gauss-Legendre method with fixed steps,
            named by its order: ``"gauss2"``, ``"gauss4"``, up to ``"gauss12"``.
        step: The longest step of a Gauss-Legendre method. By default it steps from one time to the next.
        tolerance: The adaptive method's relative error in a step: by default 1e-10, and never less than the
            model's rounding floor.
        conserve: Whether to keep the energy and the Casimirs to round-off, where the system conserves them.
            By default the adaptive method does, and the Gauss-Legendre methods are left symmetric.

    Returns:
        (m, d) states, or (n, m, d). Angles are continuous in time, not wrapped.

    Raises:
        IntegrationError: A trajectory met the chart's edge or a non-finite field, or a step did not converge.

    Warns:
        ExtrapolationWarning: A trajectory left the region that the model's data supports.
    """
    starts, single = as_states(z0, dynamics.system.chart, "z0")
    times = as_times(t)
    memory.require(
        starts.nbytes * (len(times) + 1),
        f"A result for {len(starts):,} starts at {len(times):,} times",
        "Ask for fewer times, or simulate the starts in batches.",
    )
    simulator = simulator_of(
        dynamics, conserving=bool(method == "adaptive" if conserve is None else conserve)
    )
    flow = with_method(simulator.flow, method, step, tolerance, conserve)
    return forecast(flow, simulator.data, starts, times, single, stacklevel=3)


@dataclass(frozen=True)
class RightHandSide:
    """``f(t, z)`` for `scipy.integrate.solve_ivp`, which may be `vectorized`."""

    dynamics: Field

    def __call__(self, t: float, z: ArrayLike) -> np.ndarray:
        """The field at a state (d,), or at each column of (d, k)."""
        return self.dynamics.vector_field(np.transpose(z)).T

    def jacobian(self, t: float, z: ArrayLike) -> np.ndarray:
        """The (d, d) matrix that implicit solvers take as `jac`."""
        return self.dynamics.jacobian(z)


@dataclass(frozen=True)
class Simulator:
    """All that the integrator needs of one model.

    Attributes:
        functions: For each function of a `Flow` that the model has, that function and its number of pointers.
        settings: A `Flow` without the functions' addresses, whose tolerance is the model's rounding floor.
        data: The model's numbers, and after them those of its supported region.
    """

    functions: dict[str, tuple[Any, int]]
    settings: Flow
    data: np.ndarray

    @cached_property
    def flow(self) -> Flow:
        addresses = {role: address(*function) for role, function in self.functions.items()}
        return self.settings._replace(**addresses)


_simulators: WeakKeyDictionary[Field, dict[bool, Simulator]] = WeakKeyDictionary()


def simulator_of(dynamics: Field, conserving: bool = True) -> Simulator:
    """The model's simulator, which is built once and lives as long as the model."""
    built = _simulators.setdefault(dynamics, {})
    if conserving not in built:
        built[conserving] = built.get(True) or _simulator(dynamics, conserving)
    return built[conserving]


def _simulator(dynamics: Field, conserving: bool) -> Simulator:
    system, data = dynamics.system, dynamics.data
    casimirs = kept_casimirs(system, dynamics.forces) if conserving else ()
    conserves_energy = system.conservative and not dynamics.forces
    module = flow_module(dynamics.form, casimirs, conserves_energy)
    settings = Flow(
        field=0,
        dimension=system.dimension,
        invariant_count=len(casimirs) + conserves_energy,
        tolerance=float(dynamics.rounding_floor),
        coasting_steps=COASTING_STEPS,
    )
    functions = {"field": (dynamics.module.field, 3)}
    if system.chart.conditions:
        functions["inside"] = (dynamics.module.inside, 2)
    if settings.invariant_count:
        functions["invariants"] = (module.invariants, 3)
    if dynamics.form.parts and (states := dynamics.sampled_states) is not None:
        functions["watch"] = (module.supported, 2)
        settings = settings._replace(magnitude=float(np.ptp(states, axis=0).max()), watch_offset=len(data))
        data = aligned(data, dynamics.theta, *_support_tables(dynamics, states))
    return Simulator(functions, settings, data)


def _support_tables(dynamics: Field, states: np.ndarray) -> list[np.ndarray]:
    """For each part of the kernel, the region in which its sites saw samples."""
    form = dynamics.form
    if len(states) > (most := MOST_SUPPORTING_FEATURES // len(form.features)):
        states = np.random.default_rng(0).choice(states, most, replace=False)
    ends = np.cumsum([len(part.sites) * part.formula.width for part in form.parts])
    blocks = np.hsplit(compile_routine(feature_routine(form))(states, dynamics.theta), ends[:-1])
    return [
        support_table(b.reshape(-1, part.formula.width)) for b, part in zip(blocks, form.parts, strict=True)
    ]
