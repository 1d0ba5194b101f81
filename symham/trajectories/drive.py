"""The inputs of each run, and their values at the nodes of a mesh."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import sympy as sp
from numpy.polynomial.legendre import leggauss

from symham.algebra.expressions import declared, time
from symham.dynamics.evaluation import values_of
from symham.dynamics.field import Field
from symham.dynamics.inputs import keyed_by
from symham.errors import InputError
from symham.integrators.signals import Signal, one_for_each
from symham.runtime.functionals import Array
from symham.trajectories.mesh import Mesh
from symham.trajectories.recording import Recording

Source: TypeAlias = Signal | sp.Expr | float


@dataclass(frozen=True, eq=False)
class Drive:
    """What acts on the runs from outside.

    Attributes:
        dynamics: The model that declares the inputs.
        runs: Each run's signal, expression in `time` or number, for each input.
        holds: How the signals that name no hold are taken to run between their samples.
    """

    dynamics: Field
    runs: Sequence[Mapping[sp.Symbol, Source]]
    holds: Mapping[sp.Symbol, str] = field(default_factory=dict)

    @classmethod
    def checked(cls, recording: Recording, dynamics: Field) -> "Drive":
        runs = []
        for number, (given, times) in enumerate(
            zip(recording.inputs, recording.by_run(recording.times), strict=True)
        ):
            given = keyed_by(dynamics.inputs, given, f"the inputs of trajectory {number}")
            if missing := [u.name for u in dynamics.inputs if u not in given]:
                raise InputError(
                    f"Trajectory {number} lacks the input {', '.join(missing)}. Give (t, z, {{u: ...}})."
                )
            runs.append(
                {
                    u: _source(given[u], times, f"The input {u.name} of trajectory {number}")
                    for u in dynamics.inputs
                }
            )
        drive = cls(dynamics, runs)
        return replace(drive, holds={u: dynamics.holds.get(u, "linear") for u in drive.open})

    @cached_property
    def open(self) -> list[sp.Symbol]:
        """The inputs whose hold is to be chosen."""
        return [u for u in self.dynamics.inputs if any(signal.hold is None for signal in self._signals(u))]

    @property
    def chosen(self) -> dict[sp.Symbol, str]:
        """The hold of each sampled input."""
        return {
            u: signal.hold for u in self.dynamics.inputs for signal in self._signals(u) if signal.hold
        } | dict(self.holds)

    @cached_property
    def held(self) -> list[dict[sp.Symbol, Source]]:
        """Each run's inputs, with their holds."""
        return [
            {u: x.held(self.holds.get(u)) if isinstance(x, Signal) else x for u, x in run.items()}
            for run in self.runs
        ]

    @cached_property
    def is_affine(self) -> bool:
        """Whether the sampled inputs enter linearly, so that only their averages over an element matter."""
        sampled = [u for u in self.dynamics.inputs if self._signals(u)]
        form = self.dynamics.form
        return not sp.Tuple(*form.features).has(*sampled) and not any(
            expression.diff(u).has(*sampled) for expression in form.expressions for u in sampled
        )

    def at_nodes(self, mesh: Mesh) -> Array:
        """(n, s, k): the values of the model's inputs, and then of `time` if it has that."""
        symbols, starts = self.dynamics.form.inputs, mesh.time_at(mesh.starts)
        values = np.empty((len(mesh), len(mesh.scheme.nodes), len(symbols)))
        ends = np.searchsorted(mesh.starts, [*mesh.recording.run_starts, np.inf])
        for run, first, last in zip(self.held if symbols else (), ends, ends[1:], strict=False):
            begins, lengths = starts[first:last], mesh.lengths[first:last]
            times = begins[:, None] + lengths[:, None] * mesh.scheme.nodes
            for k, symbol in enumerate(symbols if last > first else ()):
                if isinstance(source := run.get(symbol, time), Signal):
                    values[first:last, :, k] = _projected(source, begins, lengths, mesh)
                else:
                    values[first:last, :, k] = self._evaluated(source, times)
        return values

    def _signals(self, symbol: sp.Symbol) -> list[Signal]:
        return [source for run in self.runs if isinstance(source := run[symbol], Signal)]

    def _evaluated(self, source: Any, times: Array) -> Any:
        if not isinstance(source, sp.Expr) or source == time:
            return times if source == time else source
        clock = Field(self.dynamics.system, time)
        points = np.column_stack([np.zeros((times.size, clock.system.dimension)), times.ravel()])
        return values_of([source], clock, points).reshape(times.shape)


def _source(given: Any, times: Array, what: str) -> Source:
    if isinstance(given, sp.Expr):
        return declared(given, [time], what)
    if not isinstance(given, Signal):
        values = one_for_each(given, len(times), what, "times")
        if values.size == 1:
            return float(values.item())
        given = Signal(times, values)
    given.require_cover(times[0], times[-1], what)
    return given


def _projected(signal: Signal, starts: Array, lengths: Array, mesh: Mesh) -> Array:
    """(n, s): the polynomials nearest to a signal on some elements. A short pulse keeps its area."""
    cuts = np.unique(np.concatenate([starts, starts + lengths, signal.t]))
    middles, widths = (cuts[1:] + cuts[:-1]) / 2, np.diff(cuts)
    elements = np.searchsorted(starts, middles) - 1
    inside = (elements >= 0) & (middles < (starts + lengths)[elements])
    middles, widths, elements = middles[inside], widths[inside], elements[inside]
    nodes, weights = leggauss(len(mesh.scheme.nodes))
    times, pieces = middles[:, None] + widths[:, None] * nodes / 2, signal.pieces_at(middles)
    values = np.polynomial.polynomial.polyval(
        times.T - signal.t[pieces], signal.pieces[pieces].T, tensor=False
    )
    shapes = mesh.scheme.from_nodes((times - starts[elements, None]) / lengths[elements, None])
    moments = np.einsum("jn,njs->ns", values * widths * weights[:, None] / 2, shapes)
    totals = np.add.reduceat(moments, np.searchsorted(elements, np.arange(len(starts))))
    return totals / (lengths[:, None] * mesh.scheme.integrals[-1])
