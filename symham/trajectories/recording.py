"""Users' runs, checked and laid end to end."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import rank_filter

from symham.algebra.expressions import shown
from symham.declare.lagrangian import LagrangianSystem
from symham.declare.system import System
from symham.errors import InputError
from symham.runtime.functionals import Array, Indices
from symham.runtime.states import as_numbers, checked_states

_GAP = 5.0  # Times the usual step.


@dataclass(frozen=True, eq=False)
class Recording:
    """The samples of all runs, one run after the other.

    Attributes:
        times: (n,).
        values: (n, d) states, or (n, d / 2) positions alone.
        joined: (n - 1,): whether the dynamics lead from each sample to the next, as within a *piece*.
        run_starts: The first sample of each run.
    """

    times: Array
    values: Array
    joined: Any
    run_starts: Indices

    @classmethod
    def checked(cls, trajectories: Any, system: System) -> "Recording":
        runs = [_checked_run(run, number, system) for number, run in enumerate(_runs(trajectories))]
        if len({values.shape[1] for _, values in runs}) > 1:
            raise InputError(
                "Some trajectories have velocities and some have not. Give them for all or none."
            )
        if not any(len(times) > 1 for times, _ in runs):
            raise InputError("There is nothing to fit: no trajectory has two samples.")
        return cls(
            np.concatenate([times for times, _ in runs]),
            np.concatenate([values for _, values in runs]),
            np.concatenate([np.append(~_gaps(np.diff(times)), False) for times, _ in runs])[:-1],
            np.cumsum([0, *(len(times) for times, _ in runs[:-1])]),
        )

    @property
    def steps(self) -> Array:
        """The time between joined samples."""
        return np.diff(self.times)[self.joined]

    @property
    def pieces(self) -> tuple[Indices, Indices]:
        """The first and the last sample of each piece of two or more."""
        changes = np.diff(np.concatenate([[0], self.joined, [0]]))
        return np.flatnonzero(changes > 0), np.flatnonzero(changes < 0)

    def cut(self, steps: Any) -> "Recording":
        """With the samples parted wherever the (n - 1,) mask holds."""
        return replace(self, joined=self.joined & ~steps)

    def by_run(self, rows: Array) -> tuple[Array, ...]:
        return tuple(np.split(rows, self.run_starts[1:]))


def _runs(trajectories: Any) -> list[Any]:
    if isinstance(trajectories, (str, Mapping)) or not isinstance(trajectories, Iterable):
        raise InputError(f"Expected a list of pairs (t, z), but got {shown(trajectories, 80)}.")
    runs = list(trajectories)
    is_one_run = len(runs) == 2 and hasattr(runs[0], "__len__") and np.isscalar(next(iter(runs[0]), None))
    return [runs] if is_one_run else runs


def _checked_run(run: Any, number: int, system: System) -> tuple[Array, Array]:
    if not isinstance(run, (tuple, list)) or len(run) != 2:
        raise InputError(f"Trajectory {number} must be a pair (t, z), but is {shown(run, 80)}.")
    times = as_numbers(run[0], f"t of trajectory {number}")
    values = _checked_values(run[1], f"z of trajectory {number}", system)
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
    return times, values


def _checked_values(z: Any, what: str, system: System) -> Array:
    names = [symbol.name for symbol in system.coordinates]
    if not hasattr(z, "columns") and not isinstance(z, Mapping):
        z = as_numbers(z, what)
        may_be_column = len(names) == (2 if isinstance(system, LagrangianSystem) else 1)
        z = z[:, None] if z.ndim == 1 and may_be_column else z
    if isinstance(system, LagrangianSystem) and _lacks_velocities(z, names):
        names = names[: len(names) // 2]
    return checked_states(z, names, what)[0]


def _lacks_velocities(z: Any, names: list[str]) -> bool:
    count = len(names) // 2
    if isinstance(z, np.ndarray):
        return z.shape[-1:] == (count,)
    labels = set(map(str, z))
    return labels.isdisjoint(names[count:]) and (len(labels) == count or names[0] in labels)


def _gaps(steps: Array) -> Any:
    """The steps that are far longer than is usual both in their run and around them."""
    if len(steps) < 2 or steps.max() <= _GAP * steps.min():
        return np.zeros(len(steps), bool)
    nearby = rank_filter(steps, 3, size=9, mode="mirror")
    return steps > _GAP * np.maximum(nearby, np.quantile(steps, 0.5, method="lower"))
