"""A Hamiltonian on a system, compiled."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from types import ModuleType
from typing import Any, Self

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import declared, declared_symbols, resolved, shown, time
from symham.algebra.functions import check_compilable
from symham.codegen.dynamics import dynamics_module, packed, tangent_module
from symham.codegen.pairs import pair_loops
from symham.declare.kernel import Kernel
from symham.declare.kernel_parts import Layout
from symham.declare.system import System, declared_system
from symham.derivation.cones import softened
from symham.derivation.dynamics import Form, Items, needed_symbols
from symham.derivation.removable import without_cancellation
from symham.dynamics.inputs import Inputs, keyed_by, missing_input
from symham.dynamics.states import as_states
from symham.errors import DeclarationError, InputError, LimitError
from symham.integrators.signals import UNNEEDED, with_inputs
from symham.runtime.evaluation import evaluated
from symham.runtime.functionals import Array, Functionals, PairLoops, is_bulk
from symham.runtime.lanes import LANES
from symham.runtime.threads import slices

MAX_DIMENSION = 4096
_COST_OF_COORDINATE = 10  # Nanoseconds.
_FEATURES_AT_ONCE = 2**15


@dataclass(frozen=True, eq=False, repr=False)
class Field:
    """The field M dh plus forces, where h is a known expression plus a kernel part. Any may be absent.

    Functions of states take ``(d,)`` or ``(n, d)`` and answer in kind. In their ``inputs``, each input that
    the result depends on, `time` included, is a number or has a value for each state.

    Attributes:
        system: The system, with a value for each of its parameters.
        known: The part of h that is an expression.
        kernel: The kernel, with a value for each of its settings, or ``None``.
        expansions: The function of each of the kernel's parts, as centres and their weights.
        forces: Vector fields, as tuples of expressions.
        force_coefficients: The factor of each force.
        constants: The values of the parameters that the system does not declare.
        casimir_correction: The function of the Casimirs that `aligned` added to the known part.
        inputs: The symbols for signals from outside. `time` is none of them, and may stand wherever they may.
        holds: How each input was taken to run between its samples, in a fit to trajectories.
    """

    system: System
    known: sp.Expr = sp.S.Zero
    kernel: Kernel | None = None
    expansions: tuple[Functionals, ...] = ()
    forces: tuple[tuple[sp.Expr, ...], ...] = ()
    force_coefficients: Array = field(default_factory=lambda: np.empty(0))
    constants: Mapping[sp.Symbol, float] = field(default_factory=dict)
    casimir_correction: sp.Expr = sp.S.Zero
    inputs: tuple[sp.Symbol, ...] = ()
    holds: Mapping[sp.Symbol, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.__dict__["force_coefficients"] = coefficients = np.array(self.force_coefficients, float)
        coefficients.flags.writeable = False

    def hamiltonian(self, z: ArrayLike, inputs: Inputs = None) -> Any:
        """h at each state: a float, or shape (n,)."""
        points = self.points(z, inputs, lambda: self.form.energy_symbols)
        return self._rows(self.module.energy_rows, points, ())

    def vector_field(self, z: ArrayLike, inputs: Inputs = None) -> Array:
        """The velocity at each state: shape (d,) or (n, d)."""
        points = self.points(z, inputs, lambda: needed_symbols(self.form))
        loop = self.module.field_rows if points.ndim == 1 else self._field_loop(len(points))
        return self._rows(loop, points, (self.system.dimension,))

    def jacobian(self, z: ArrayLike, inputs: Inputs = None) -> Array:
        """The derivative of velocity i in coordinate j at each state: shape (d, d) or (n, d, d)."""
        return self._derivatives(z, inputs, np.arange(self.system.dimension))

    def sensitivity(self, z: ArrayLike, parameters: Sequence[sp.Symbol], inputs: Inputs = None) -> Array:
        """The derivative of the velocity in each of k parameters: shape (d, k) or (n, d, k)."""
        own = self.form.parameters
        positions = [
            own.index(resolved(s, own, "the parameters"))
            for s in declared_symbols(parameters, "the parameters")
        ]
        return self._derivatives(z, inputs, self.system.dimension + np.array(positions, np.intp))

    def points(
        self, z: ArrayLike, inputs: Inputs = None, needed: Callable[[], Collection[sp.Symbol]] | None = None
    ) -> Array:
        """What compiled routines take as z: each state followed by its values of `form.inputs`.

        ``needed`` gives the inputs that must be there. By default all must.
        """
        states, single = as_states(z, self.system.chart, "z")
        if inputs is not None or self.form.inputs:
            given = keyed_by((*self.inputs, time), inputs, "`inputs`")
            for symbol in self.form.inputs:
                if symbol not in given and (needed is None or symbol in needed()):
                    raise missing_input(symbol)
            states = with_inputs(states, [(u.name, given.get(u, UNNEEDED)) for u in self.form.inputs])
        return states[0] if single else states

    def split(self, points: Array) -> tuple[Array, Inputs]:
        """The ``z`` and the ``inputs`` that `points` joined."""
        d = self.system.dimension
        return points[..., :d], dict(zip(self.form.inputs, points.T[d:], strict=True)) or None

    def with_known(self, known: sp.Expr) -> Self:
        """A copy with another known part."""
        return replace(self, known=declared(known, self.symbols, "the known part"))

    def with_values(self, values: Mapping[sp.Symbol, float]) -> Self:
        """A copy with other values for some parameters. Nothing is compiled again."""
        constants = {s: float(values.get(s, x)) for s, x in self.constants.items()}
        system = self.system.with_parameters({s: x for s, x in values.items() if s not in constants})
        return replace(self, system=system, constants=constants)

    @property
    def parameters(self) -> dict[sp.Symbol, float]:
        """The value of every parameter, given or estimated."""
        return {**self.system.parameters, **self.constants}  # type: ignore[dict-item]

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        """The coordinates, the parameters, the inputs and `time`."""
        return (*self.system.symbols, *self.constants, *self.inputs, time)

    @property
    def force_names(self) -> list[str]:
        return [f"force {k}" for k in range(len(self.forces))]

    @property
    def rounding_floor(self) -> float:
        """The relative rounding noise of the field, beyond that of any arithmetic."""
        return 0.0

    @property
    def energy_floor(self) -> float:
        """The absolute rounding noise of h, likewise."""
        return 0.0

    @property
    def sampled_states(self) -> Array | None:
        """The states from which the kernel part was learned, if they are known."""
        return None

    @cached_property
    def layout(self) -> Layout:
        others = self.symbols[self.system.dimension :]
        return self.kernel.layout(self.system.chart, others) if self.kernel else Layout((), ())

    @cached_property
    def form(self) -> Form:
        system = self.system
        entries = tuple(system.entries.items())
        forces = tuple(tuple(map(softened, force)) for force in self.forces)
        form = Form(system.chart, tuple(self.parameters), entries, self.layout.parts, self.known, forces)
        timed = any(expression.has(time) for expression in form.expressions)
        return replace(form.mapped(without_cancellation), inputs=self.inputs + (time,) * timed)

    @cached_property
    def metric_entries(self) -> Items:
        return tuple(sorted(self.system.g.todok().items()))

    @cached_property
    def theta(self) -> Array:
        """The values of the parameters, then the forces' coefficients."""
        if missing := [symbol.name for symbol, value in self.parameters.items() if value is None]:
            raise DeclarationError(f"Give a value to {', '.join(missing)}, with system.with_parameters.")
        return np.array([*self.parameters.values(), *self.force_coefficients], float)

    def loops_for(self, settings: Array) -> list[PairLoops]:
        """The pair loops of each part, given a value for each of the kernel's settings."""
        return [pair_loops(p.formula, settings[list(p.settings)], p.permutations) for p in self.layout.parts]

    @cached_property
    def loops(self) -> list[PairLoops]:
        if any(setting.value is None for setting in self.layout.settings):
            raise InputError(
                f"This needs a number for each of the kernel's parameters, but it is {self.kernel}."
            )
        return self.loops_for(np.array([setting.value for setting in self.layout.settings], float))

    @cached_property
    def module(self) -> ModuleType:
        """The generated code."""
        return dynamics_module(self.form)

    @cached_property
    def tangent_module(self) -> ModuleType:
        return tangent_module(self.form)

    @cached_property
    def data(self) -> Array:
        """Every number that the generated code reads."""
        parts = self.layout.parts
        widths = [(expansion.width, expansion.per_point) for expansion in self.expansions]
        if widths != [(part.formula.width, 1) for part in parts] or len(self.forces) != len(
            self.force_coefficients
        ):
            raise InputError("The model's numbers do not match its kernel and its forces.")
        return packed(self.theta, [loops.settings for loops in self.loops], self.expansions)

    @cached_property
    def cost(self) -> float:
        """About how many nanoseconds the field takes at one state."""
        parts = zip(self.layout.parts, self.expansions, self.loops, strict=True)
        pairs = sum(len(part.sites) * len(centres) * loops.formula_cost for part, centres, loops in parts)
        return _COST_OF_COORDINATE * self.system.dimension + pairs

    def _field_loop(self, count: int) -> Callable[..., int]:
        """For many states, one that takes each part's gradient at all their sites together."""
        if is_bulk(count, self.cost - _COST_OF_COORDINATE * self.system.dimension):
            parts = zip(self.loops, self.expansions, strict=True)
            if all(gradients := [loops.in_bulk(loops.settings, function) for loops, function in parts]):
                return partial(self._fields_in_bulk, gradients)
        return self.module.field_rows

    def _fields_in_bulk(self, gradients: Sequence[Any], states: Array, data: Array, out: Array) -> int:
        width = len(self.form.features)
        for rows in slices(len(states), _FEATURES_AT_ONCE // width // LANES * LANES + LANES):
            self.module.feature_rows(states[rows], data, values := np.empty((rows.stop - rows.start, width)))
            stop = 0
            for gradient, part in zip(gradients, self.layout.parts, strict=True):
                own = values[:, stop : (stop := stop + len(part.sites) * part.formula.width)]
                own[:] = gradient(own.reshape(-1, part.formula.width)).reshape(own.shape)
            if (row := self.module.field_rows_from(states[rows], data, values, out[rows])) >= 0:
                return rows.start + row
        return -1

    def _rows(self, loop: Callable[..., int], points: Array, shape: tuple[int, ...], *arguments: Any) -> Any:
        if points.ndim == 1:
            return evaluated(loop, points[None], (self.data, *arguments), shape, 0)[0]
        return evaluated(loop, points, (self.data, *arguments), shape, self.cost * (1 + sum(shape[1:])))

    def _derivatives(self, z: ArrayLike, inputs: Inputs, variables: Any) -> Array:
        points = self.points(z, inputs, lambda: needed_symbols(self.form, tuple(variables)))
        return self._rows(
            self.tangent_module.derivative_rows, points, (self.system.dimension, len(variables)), variables
        )

    def __getstate__(self) -> dict[str, Any]:
        return {attribute.name: getattr(self, attribute.name) for attribute in fields(self)}

    def __repr__(self) -> str:
        parts = [shown(self.known)] * (self.known != 0 or not self.kernel) + [repr(self.kernel)] * bool(
            self.kernel
        )
        return f"{type(self).__name__}(h = {' + '.join(parts)}, on {shown(self.system.coordinates, 80)})"

    def _repr_latex_(self) -> str:
        parts = [sp.latex(self.known)] * (self.known != 0 or not self.kernel) + [r"\hat h"] * bool(
            self.kernel
        )
        kernel = rf", \quad K = {self.kernel._latex()}" if self.kernel else ""
        return f"$h = {' + '.join(parts)}{kernel}$"


def checked_system(system: Any) -> System:
    if declared_system(system).dimension > MAX_DIMENSION:
        raise LimitError(
            f"The system has {system.dimension:,} dimensions, and the limit is {MAX_DIMENSION:,}."
        )
    check_compilable(sp.Add(*{*system.entries.values()}, evaluate=False), "the system's matrix")
    return system
