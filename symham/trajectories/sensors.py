"""What the columns of a recording say of the state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp

from symham.algebra.calculus import gradients
from symham.codegen.routines import CompiledRoutine, compile_routine
from symham.derivation.routine import Routine
from symham.dynamics.field import Field
from symham.runtime.functionals import Array, Indices
from symham.trajectories.scales import Scales


@dataclass(frozen=True, eq=False)
class Sensors:
    """The measurement map, from scaled states to scaled readings.

    Attributes:
        measured: The expression in each column.
        coordinates: The chart's.
        columns: The scales of the readings.
        states: Those of the states. A coordinate that is a column has that column's.
    """

    measured: tuple[sp.Expr, ...]
    coordinates: tuple[sp.Symbol, ...]
    columns: Scales
    states: Scales

    @cached_property
    def direct(self) -> Indices:
        """For each column, the coordinate that it is, or -1."""
        numbers = {symbol: k for k, symbol in enumerate(self.coordinates)}
        return np.array([numbers.get(expression, -1) for expression in self.measured], np.intp)

    @property
    def is_complete(self) -> bool:
        """Whether the columns are the coordinates."""
        return self.measured == self.coordinates

    def read(self, dynamics: Field, x: Array) -> Array:
        """The (n, c) readings of (n, d) states."""
        return x[:, self.direct] if self.direct.min() >= 0 else self.linearised(dynamics, x)[0]

    def linearised(self, dynamics: Field, x: Array, free: Sequence[sp.Symbol] = ()) -> tuple[Array, Array]:
        """The readings, and their (n, c, d + p) derivatives in the state and in some parameters."""
        (count, d), own = x.shape, tuple(dynamics.parameters)
        z, direct = self.states.unscaled(x), self.direct
        rows = _routine(self.measured, self.coordinates, own)(z, dynamics.theta[: len(own)])
        rows = rows.reshape(count, len(direct), -1) / self.columns.spreads[:, None]
        values = rows[:, :, 0] - self.columns.centres / self.columns.spreads
        slopes = rows[:, :, [*range(1, d + 1), *(d + 1 + own.index(symbol) for symbol in free)]]
        slopes[:, :, :d] *= self.states.stretch(z)[:, None]
        columns = np.flatnonzero(direct >= 0)
        values[:, columns], slopes[:, columns, direct[columns]] = x[:, direct[columns]], 1
        return values, slopes

    def at_readings(self, dynamics: Field, x: Array, free: Sequence[sp.Symbol] = ()) -> tuple[Array, Array]:
        """Likewise at (n, c, t, d) states, each for its own column."""
        (_, c, _, d), columns = x.shape, np.arange(x.shape[1])
        if self.direct.min() >= 0:
            slopes = np.eye(d, d + len(free))[self.direct, None]
            values = np.take_along_axis(x, self.direct[None, :, None, None], 3)[..., 0]
            return values, np.broadcast_to(slopes, (*values.shape, d + len(free)))
        every = (a.reshape(*x.shape[:3], c, -1) for a in self.linearised(dynamics, x.reshape(-1, d), free))
        values, slopes = (a[:, columns, :, columns].swapaxes(0, 1) for a in every)
        return values[..., 0], slopes


@lru_cache(maxsize=64)
def _routine(
    measured: tuple[sp.Expr, ...], coordinates: tuple[sp.Symbol, ...], parameters: tuple[sp.Symbol, ...]
) -> CompiledRoutine:
    symbols = (*coordinates, *parameters)
    outputs = [
        entry
        for expression, row in zip(measured, gradients(measured, symbols), strict=True)
        for entry in (expression, *(row.get(k, sp.S.Zero) for k in range(len(symbols))))
    ]
    summary = "Each measured quantity, followed by its gradient."
    return compile_routine(
        Routine("sensors", summary, {"z": coordinates, "theta": parameters}, tuple(outputs))
    )
