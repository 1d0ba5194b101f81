"""Users' runs, checked and laid end to end."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
import sympy as sp

from symham.algebra.expressions import shown
from symham.declare.chart import Chart
from symham.declare.lagrangian import LagrangianSystem
from symham.declare.system import System
from symham.errors import InputError
from symham.runtime.functionals import Array, Indices
from symham.runtime.states import as_numbers, by_name, checked_states

Columns = tuple[sp.Expr, ...]

_GAP = 5.0  # Times the usual step.
_SECTORS = 12


@dataclass(frozen=True, eq=False)
class Recording:
    """The samples of all runs, one run after the other.

    Attributes:
        times: (n,).
        values: (n, c), with NaN for what was not measured.
        measured: What each column holds.
        joined: (n - 1,): whether the dynamics lead from each sample to the next, as within a *piece*.
        run_starts: The first sample of each run.
        inputs: Each run's, as they were given.
    """

    times: Array
    values: Array
    measured: tuple[sp.Expr, ...]
    joined: Any
    run_starts: Indices
    inputs: tuple[Mapping[Any, Any], ...]

    @classmethod
    def checked(cls, trajectories: Any, system: System, measured: Columns | None = None) -> "Recording":
        runs = [_checked_run(run, number, system, measured) for number, run in enumerate(_runs(trajectories))]
        if len({values.shape[1] for _, values, _ in runs}) > 1:
            raise InputError(
                "Some trajectories have velocities and some have not. Give them for all or none, with NaN "
                "where they were not measured."
            )
        if not any(np.isfinite(values).any(axis=1).sum() > 1 for _, values, _ in runs):
            raise InputError("There is nothing to fit: no trajectory has two samples.")
        values = np.concatenate([values for _, values, _ in runs])
        columns = np.flatnonzero(np.isfinite(values).any(axis=0))
        return cls(
            np.concatenate([times for times, *_ in runs]),
            values[:, columns],
            tuple((measured or system.coordinates)[k] for k in columns),
            np.concatenate([np.append(~_gaps(np.diff(times)), False) for times, *_ in runs])[:-1],
            np.cumsum([0, *(len(times) for times, *_ in runs[:-1])]),
            tuple(inputs for *_, inputs in runs),
        )

    @property
    def piece_numbers(self) -> Indices:
        """(n,): that of each sample's piece."""
        return np.append(0, np.cumsum(~self.joined))

    @property
    def within_runs(self) -> Any:
        """(n - 1,): whether the next sample is of the same run."""
        return ~np.isin(np.arange(1, len(self.times)), self.run_starts)

    @property
    def steps(self) -> Array:
        """The time between joined samples."""
        return np.diff(self.times)[self.joined]

    @property
    def pieces(self) -> tuple[Indices, Indices]:
        """The first and the last sample of each piece of two or more."""
        changes = np.diff(np.concatenate([[0], self.joined, [0]]))
        return np.flatnonzero(changes > 0), np.flatnonzero(changes < 0)

    def arcs(self, chart: Chart) -> list[sp.Symbol]:
        """The angles that are not seen to go all the way round."""
        whole = set()
        for quantity, column in zip(self.measured, self.values.T, strict=True):
            if quantity in chart.periodic:
                turns = column[np.isfinite(column)] / float(chart.periodic[quantity]) % 1
                whole |= {quantity} if np.histogram(turns, _SECTORS, (0, 1))[0].all() else set()
        return [angle for angle in chart.periodic if angle not in whole]

    def cut(self, steps: Any) -> "Recording":
        """With the samples parted wherever the (n - 1,) mask holds."""
        return replace(self, joined=self.joined & ~steps)

    def by_run(self, rows: Array) -> tuple[Array, ...]:
        return tuple(np.split(rows, self.run_starts[1:]))


def _runs(trajectories: Any) -> list[Any]:
    if isinstance(trajectories, (str, Mapping)) or not isinstance(trajectories, Iterable):
        raise InputError(f"Expected a list of pairs (t, z), but got {shown(trajectories, 80)}.")
    runs = list(trajectories)
    is_one_run = (
        len(runs) in (2, 3) and hasattr(runs[0], "__len__") and np.isscalar(next(iter(runs[0]), None))
    )
    return [runs] if is_one_run else runs


def _checked_run(run: Any, number: int, system: System, measured: Columns | None) -> tuple[Array, Array, Any]:
    if (
        not isinstance(run, (tuple, list))
        or len(run) not in (2, 3)
        or not all(isinstance(x, Mapping) for x in run[2:])
    ):
        raise InputError(
            f"Trajectory {number} must be a pair (t, z), or (t, z, {{u: ...}}), but is {shown(run, 80)}."
        )
    times = as_numbers(run[0], f"t of trajectory {number}")
    values = _checked_values(run[1], f"z of trajectory {number}", system, measured)
    if times.shape != (len(values),) or not len(values):
        raise InputError(
            f"Trajectory {number} needs one time for each of its one or more states, but t has shape "
            f"{times.shape} and z has {len(values)} rows."
        )
    if not (finite := np.isfinite(times)).all():
        row = finite.argmin()
        raise InputError(f"t of trajectory {number} must be finite, but row {row} has {times[row]}.")
    if not (rising := times[1:] > times[:-1]).all():
        row = rising.argmin() + 1
        raise InputError(
            f"t of trajectory {number} must rise, but row {row} has {times[row]} after {times[row - 1]}. "
            "Sort the rows by time, and give separate runs as separate pairs (t, z)."
        )
    return times, values, run[2] if len(run) > 2 else {}


def _checked_values(z: Any, what: str, system: System, measured: Columns | None) -> Array:
    names = [str(quantity) for quantity in measured or system.coordinates]
    has_positions = isinstance(system, LagrangianSystem) and not measured
    fields = z.dtype.names if isinstance(z, np.ndarray) else None
    is_table = hasattr(z, "columns") or isinstance(z, Mapping) or bool(fields)
    if is_table and measured and not all(quantity.is_Symbol for quantity in measured):
        labels = [str(label) for label in fields or z]
        names = labels if len(labels) == len(names) and set(labels) != set(names) else names
    if not is_table:
        z = as_numbers(z, what)
        z = z[:, None] if z.ndim == 1 and len(names) == 1 + has_positions else z
    if has_positions and _lacks_velocities(z, names):
        names = names[: len(names) // 2]
    values = as_numbers(by_name(z, names, what), what)
    missing = np.isnan(values)
    rows = checked_states(np.where(missing, 0, values), names, what)[0]
    return np.where(missing.reshape(rows.shape), np.nan, rows)


def _lacks_velocities(z: Any, names: list[str]) -> bool:
    count = len(names) // 2
    if isinstance(z, np.ndarray) and not z.dtype.names:
        return z.shape[-1:] == (count,)
    labels = set(map(str, z.dtype.names if isinstance(z, np.ndarray) else z))
    return labels.isdisjoint(names[count:]) and (len(labels) == count or names[0] in labels)


def _gaps(steps: Array) -> Any:
    """The steps that are far longer than is usual both in their run and around them."""
    if len(steps) < 2 or steps.max() <= _GAP * steps.min():
        return np.zeros(len(steps), bool)
    nearby = scipy.ndimage.rank_filter(steps, 3, size=9, mode="mirror")
    return steps > _GAP * np.maximum(nearby, np.quantile(steps, 0.5, method="lower"))
