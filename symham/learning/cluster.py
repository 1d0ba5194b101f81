"""Fits Dask arrays. A sample comes to the client for tuning and pivots, and workers sum over all rows.

Tasks are pure, so Dask repeats those of a lost worker. Workers generate the code that they need themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from numbers import Real
from operator import add
from typing import Any

import dask
import dask.array as da
import numpy as np
import sympy as sp

from symham.algebra.expressions import time
from symham.dynamics.field import Field
from symham.dynamics.inputs import Inputs, keyed_by
from symham.errors import InputError
from symham.learning.evidence import Evidence, Samples, Screen, Selection
from symham.learning.fitted import Fitted
from symham.learning.fitting import learned
from symham.learning.problem import Problem
from symham.runtime.functionals import Indices, PairLoops
from symham.runtime.states import matched_labels
from symham.runtime.threads import serial_blas
from symham.solvers.reduced import Basis
from symham.solvers.sources import LocalSource, Pass, Source

_KEPT_SAMPLES = 5000
_FAN_IN = 8


def fit_on_cluster(
    problem: Problem, z: Any, zdot: Any, weights: Any, inputs: Inputs, energies: Any, structure: bool
) -> Fitted:
    if problem.method not in ("auto", "lowrank"):
        raise InputError(
            f'Dask arrays are fitted by the "lowrank" method. For {problem.method!r}, compute them first.'
        )
    scattered = Scattered.checked(problem.blank, z, zdot, weights, inputs, energies)
    fitted, aside = learned(problem, scattered, structure)
    assert fitted.training is not None
    kept = fitted.training.evidence
    training = replace(fitted.training, evidence=kept.at_most(_KEPT_SAMPLES), reduction=fitted.factor)
    fitted = Fitted.of(fitted, replace(fitted.report, count=kept.count), training)
    return fitted.numbered(scattered.rows_of(aside, problem.blank), scattered.rows)


@dataclass(frozen=True, eq=False)
class Scattered(Evidence):
    """Velocity samples in blocks on the workers.

    Attributes:
        blocks: A delayed `Samples` for each block.
        given: For each block, its first row's number, and its delayed arguments of `Samples.checked`.
        rows: The number of rows in all of those.
        starts: The number of samples before each block, and last that of all.
        total: The sum of their weights.
        gathered: The largest sample that has come to the client, with its rows. Smaller ones lie within it.
    """

    blocks: list[Any]
    given: list[tuple[Any, ...]]
    rows: int
    starts: Indices
    total: float
    gathered: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def checked(
        cls, blank: Field, z: Any, zdot: Any, weights: Any, inputs: Inputs, energies: Any
    ) -> "Scattered":
        names = [symbol.name for symbol in blank.system.coordinates]
        z, zdot = _as_array(z, names, ""), _as_array(zdot, names, "_dot")
        if z.ndim != 2 or z.shape != zdot.shape:
            raise InputError(f"z and zdot must have one shape (n, d), not {z.shape} and {zdot.shape}.")
        sizes, signals = z.chunks[0], keyed_by((*blank.inputs, time), inputs, "`inputs`")

        def pieces(values: Any, what: str) -> Sequence[Any]:
            if values is None or isinstance(values, Real):
                return [values] * len(sizes)
            if (column := _as_array(values, (), "")).shape != z.shape[:1]:
                raise InputError(f"{what} must have shape {z.shape[:1]}, not {column.shape}.")
            return column.rechunk((sizes,)).to_delayed()

        columns = {u: pieces(values, f"The input {u.name}") for u, values in signals.items()}
        arguments = (
            *(x.rechunk((sizes, -1)).to_delayed().ravel() for x in (z, zdot)),
            pieces(weights, "weights"),
            [{u: column[k] for u, column in columns.items()} for k in range(len(sizes))],
            pieces(energies, "energies"),
        )
        shared, firsts = dask.delayed(blank, traverse=False), np.cumsum([0, *sizes])
        given = list(zip(firsts.tolist(), *arguments, strict=False))
        return cls._of([dask.delayed(_checked)(shared, *block) for block in given], given, int(firsts[-1]))[0]

    @classmethod
    def _of(cls, blocks: list[Any], given: Any, rows: int, *also: Any) -> "tuple[Scattered, Any]":
        sizes, extras = dask.compute([(block.groups, block.count) for block in blocks], also)
        groups, counts = np.array(sizes).T
        return cls(blocks, given, rows, np.cumsum([0, *groups], dtype=np.intp), float(counts.sum())), extras

    def parted(self, screen: Screen) -> "tuple[Scattered, Samples]":
        """As for `Samples`, block by block."""
        shared = dask.delayed(partial(Samples.parted, screen=screen), traverse=False)
        pairs = [dask.delayed(_applied)(shared, block) for block in self.blocks]
        kept, (first, *others) = self._of(
            [x[0] for x in pairs], self.given, self.rows, *(x[1] for x in pairs)
        )
        return kept, first.joined(*others)

    def with_known_energy(self) -> "Scattered | Samples":
        if (first := self.take(slice(1))).energies is None:
            return first.with_known_energy()
        return self._of([block.with_known_energy() for block in self.blocks], self.given, self.rows)[0]

    def rows_of(self, samples: Samples, blank: Field) -> Indices:
        """The rows of users' arrays that hold some samples."""
        given = self.given if samples.groups else []
        found = [
            dask.delayed(samples.rows_in)(blank, z, zdot, u) + first for first, z, zdot, _, u, _ in given
        ]
        return np.concatenate([np.empty(0, np.intp), *dask.compute(*found)])

    @property
    def noise_share(self) -> float:
        return self.at_most(1).noise_share

    @property
    def groups(self) -> int:
        return int(self.starts[-1])

    @property
    def count(self) -> float:
        return self.total

    def take(self, groups: Selection) -> Samples:  # type: ignore[override]
        rows = np.arange(*groups.indices(self.groups)) if isinstance(groups, slice) else groups
        if not np.isin(rows, self.gathered.get("rows", ())).all():
            shares = zip(
                self.blocks,
                self.starts,
                np.split(rows, np.searchsorted(rows, self.starts[1:-1])),
                strict=False,
            )
            pieces = dask.compute(*[block.take(own - start) for block, start, own in shares if len(own)])
            self.gathered.update(rows=rows, samples=pieces[0].joined(*pieces[1:]))
        return self.gathered["samples"].take(np.searchsorted(self.gathered["rows"], rows))

    def source(self, dynamics: Field, estimated: Sequence[sp.Symbol] = ()) -> Source:
        observe = partial(self._observe, dynamics, estimated)
        return _ClusterSource(self.groups, observe, self, partial(_passed, dynamics, estimated))


@dataclass(frozen=True, eq=False)
class _ClusterSource(LocalSource):
    scattered: Scattered
    passed: Any

    def streamed(self, loops: Sequence[PairLoops], basis: Basis) -> Pass:
        task = dask.delayed(partial(self.passed, loops, basis), traverse=False)
        blocks = zip(self.scattered.blocks, np.diff(self.scattered.starts), strict=True)
        sums = [dask.delayed(_applied)(task, block) for block, size in blocks if size]
        while len(sums) > 1:
            sums = [dask.delayed(reduce)(add, sums[k : k + _FAN_IN]) for k in range(0, len(sums), _FAN_IN)]
        return sums[0].compute()


def _as_array(values: Any, names: Sequence[str], suffix: str) -> Any:
    """A Dask array with known chunks, from an array or a data frame, lazy or not."""
    if names and (labels := matched_labels(values, names, "The data frame", suffix)):
        values = values[labels]
    array = values.to_dask_array(lengths=True) if hasattr(values, "to_dask_array") else da.asarray(values)
    return array.compute_chunk_sizes() if np.isnan(array.size) else array


def _checked(blank: Field, first_row: int, *arguments: Any) -> Samples:
    try:
        return Samples.checked(blank, *arguments).merged()
    except InputError as error:
        raise InputError(f"In the block that starts at row {first_row:,}: {error}") from None


def _applied(task: Any, samples: Samples) -> Any:
    return task(samples)


@serial_blas()
def _passed(
    dynamics: Field,
    estimated: Sequence[sp.Symbol],
    loops: Sequence[PairLoops],
    basis: Basis,
    samples: Samples,
) -> Pass:
    return samples.source(dynamics, estimated).streamed(loops, basis)
