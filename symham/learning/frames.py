"""The per-sample part of a fit: features, frames and the metric, and the observations that they make.

Where a model has inputs, each state here is followed by their values.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy as sp
from scipy.sparse import bsr_array, csr_array, diags_array, eye_array

from symham.algebra.expressions import shown
from symham.codegen.routines import CompiledRoutine, compile_routine
from symham.declare.chart import Chart
from symham.declare.kernel_parts import ENERGY_LEVEL
from symham.derivation import dynamics as derivation
from symham.derivation.dynamics import Form, Items
from symham.dynamics.field import Field
from symham.runtime.functionals import Array, Functionals, Indices
from symham.runtime.states import UNDEFINED, singular_state
from symham.solvers.leaves import ranges
from symham.solvers.observations import Observations, condensed

_CHECKED_AT_ONCE = 2**20
_MOST_FILL = 16  # A rotation may make the sparse frames so many times denser.


@lru_cache(maxsize=64)
def geometry_routine(form: Form, metric: Items) -> tuple[CompiledRoutine, Indices, Indices]:
    geometry = derivation.geometry(form, metric)
    frame, metric_entries = (
        np.array(keys, np.intp).reshape(-1, 2).T for keys in (geometry.frame, geometry.metric)
    )
    return compile_routine(geometry.routine), frame, metric_entries


@lru_cache(maxsize=64)
def _drift_routine(form: Form) -> CompiledRoutine:
    return compile_routine(derivation.drift(form))


@lru_cache(maxsize=64)
def conditions_routine(chart: Chart) -> CompiledRoutine:
    return compile_routine(derivation.conditions(chart))


def _finite(values: Array, dynamics: Field, states: Array, first_row: int) -> Array:
    if not np.isfinite(values).all():
        reason = UNDEFINED + f". The parameters are {shown(dynamics.parameters)}" * bool(dynamics.parameters)
        raise singular_state(states, int(np.argwhere(~np.isfinite(values))[0, 0]), first_row, reason)
    return values


def check_states(dynamics: Field, states: Array) -> None:
    """Refuse, by its row, a state outside the chart or one at which the system is singular."""
    chart, step = dynamics.system.chart, _CHECKED_AT_ONCE // dynamics.system.dimension**2 + 64
    for start in range(0, len(states), step):
        some = states[start : start + step]
        if (
            chart.conditions
            and not (inside := conditions_routine(chart)(dynamics.split(some)[0]).all(axis=1)).all()
        ):
            raise singular_state(some, int(inside.argmin()), start)
        Frames(dynamics, some, start).whitening(None)
        drift(dynamics, some, start)


def drift(dynamics: Field, states: Array, first_row: int = 0) -> Array:
    """(n, d, 1 + forces): the field of the known part, then each force."""
    shape = len(states), dynamics.system.dimension
    if dynamics.known == 0 and not dynamics.forces:
        return np.zeros((*shape, 1))
    values = _finite(_drift_routine(dynamics.form)(states, dynamics.theta), dynamics, states, first_row)
    return values.reshape(shape[0], -1, shape[1]).transpose(0, 2, 1)


def free_columns(dynamics: Field, states: Array, estimated: Sequence[sp.Symbol]) -> Array:
    """(n, d, p + 1): the forces, the sensitivities to the parameters, and last minus the known field."""
    fields, (z, inputs) = drift(dynamics, states), dynamics.split(states)
    sensitivities = [dynamics.sensitivity(z, estimated, inputs)] if estimated else []
    return np.concatenate([fields[:, :, 1:], *sensitivities, -fields[:, :, :1]], axis=2)


def energy_at(dynamics: Field, states: Array) -> Array:
    """h at states that carry their inputs."""
    return dynamics.hamiltonian(*dynamics.split(states))


def energy_slopes(dynamics: Field, states: Array, estimated: Sequence[sp.Symbol]) -> Array:
    """(n, p): the derivatives of h in the forces' coefficients, which are zero, and in the parameters."""
    slopes = np.zeros((len(states), len(dynamics.forces) + len(estimated)))
    for k, symbol in enumerate(estimated, len(dynamics.forces)):
        value = dynamics.parameters[symbol]
        step = 1e-5 * (abs(value) or 1)
        above, below = (energy_at(dynamics.with_values({symbol: value + x}), states) for x in (step, -step))
        slopes[:, k] = (above - below) / (2 * step)
    return slopes


def energy_columns(dynamics: Field, states: Array, estimated: Sequence[sp.Symbol], energies: Array) -> Array:
    """(n, p + 2): those, then the free constant's, and last what the known part leaves of the energies."""
    if ENERGY_LEVEL in dynamics.constants:
        dynamics = dynamics.with_values({ENERGY_LEVEL: 0})
    known = compile_routine(derivation.known_energy(dynamics.form))(states, dynamics.theta)[:, 0]
    return np.c_[energy_slopes(dynamics, states, estimated), np.ones(len(states)), energies - known]


@dataclass(frozen=True, eq=False)
class Whitening:
    """At each state, the W for which |W x| is the weighted norm of x: (n, d) diagonals, or (n, d, d)."""

    factors: Array

    def __call__(self, columns: Array) -> Array:
        """Apply it to (n, d, k) columns."""
        return self.factors[:, :, None] * columns if self.factors.ndim == 2 else self.factors @ columns

    def extended(self, factors: Array) -> "Whitening":
        """With one more component, which has these (n,) factors."""
        if self.factors.ndim == 2:
            return Whitening(np.c_[self.factors, factors])
        blocks = np.pad(self.factors, ((0, 0), (0, 1), (0, 1)))
        blocks[:, -1, -1] = factors
        return Whitening(blocks)

    def matrix(self) -> csr_array:
        if self.factors.ndim == 2:
            return diags_array(self.factors.ravel(), format="csr")
        return block_diagonal(self.factors)


def block_diagonal(blocks: Array) -> csr_array:
    count, rows, columns = blocks.shape
    layout = np.arange(count), np.arange(count + 1)
    return csr_array(bsr_array((blocks, *layout), shape=(count * rows, count * columns)))


class Frames:
    """At some states: each site's features, the frame from their gradient to the field, and the metric."""

    def __init__(self, dynamics: Field, states: Array, first_row: int = 0) -> None:
        self.parts, self.first_row = dynamics.layout.parts, first_row
        self.states = states[:, : dynamics.system.dimension]
        routine, self._frame_entries, self._metric_entries = geometry_routine(
            dynamics.form, dynamics.metric_entries
        )
        values = _finite(routine(states, dynamics.theta), dynamics, states, first_row)
        ends = np.cumsum([len(dynamics.form.features), self._frame_entries.shape[1]])
        self._features, self._frame, self._metric = np.split(values, ends, axis=1)
        self._shape = self.states.shape
        self._starts = np.cumsum([0, *(len(part.sites) * part.formula.width for part in self.parts)])

    @property
    def is_plain(self) -> bool:
        """Whether each component of a velocity is one derivative at one point."""
        return len(self.parts) == 1 and self._is_single(0)

    def points(self, part: int) -> Array:
        """(n * sites, m) features."""
        return self._features[:, self._starts[part] : self._starts[part + 1]].reshape(
            -1, self.parts[part].formula.width
        )

    def metric(self) -> Array:
        """(n, d, d)."""
        count, d = self.states.shape
        metric = np.zeros((count, d, d))
        metric[:, *self._metric_entries] = self._metric
        return metric

    def metric_diagonal(self) -> Array:
        """(n, d)."""
        return self._metric[:, np.equal(*self._metric_entries)]

    def whitening(self, scales: Array | None, weights: Array | None = None) -> Whitening:
        """That of the metric, with each component scaled and each state weighted."""
        rows, columns = self._metric_entries
        if len(rows) == self.states.shape[1] and np.array_equal(rows, columns):
            self._require_positive(self._metric.min(axis=1))
            factors = np.sqrt(self._metric)
        else:
            try:
                factors = np.linalg.cholesky(self.metric(), upper=True)
            except np.linalg.LinAlgError:
                least = np.linalg.eigvalsh(self.metric())[:, 0]
                self._require_positive(np.where(least == least.min(), 0, 1))
        if weights is not None:
            factors = (factors.T * np.sqrt(weights)).T
        return Whitening(factors if scales is None else factors * scales)

    def _require_positive(self, values: Array) -> None:
        if not (values > 0).all():
            row = int((values > 0).argmin())
            raise singular_state(self.states, row, self.first_row, "the metric is not positive definite")

    def dense(self, part: int) -> Array:
        """The (n, d, sites * m) frames of a part."""
        (rows, columns), values, width = self._entries(part)
        frames = np.zeros((*self._shape, width))
        frames[:, rows, columns] = values
        return frames

    def _is_single(self, part: int) -> bool:
        """Whether one site stands for all."""
        return len(self.parts[part].sites) == 1 or bool(self.parts[part].permutations)

    def _single(self, part: int) -> tuple[Array, Array]:
        """Then its (n, m) features and (n, d, m) frames."""
        sites, m = len(self.parts[part].sites), self.parts[part].formula.width
        (rows, columns), values, _ = self._entries(part)
        frames, own = np.zeros((*self._shape, m)), columns < m
        frames[:, rows[own], columns[own]] = sites * values[:, own]
        return self.points(part)[::sites], frames

    def _entries(self, part: int) -> tuple[tuple[Indices, Indices], Array, int]:
        (rows, columns), (start, stop) = self._frame_entries, self._starts[part : part + 2]
        own = (start <= columns) & (columns < stop)
        return (rows[own], columns[own] - start), self._frame[:, own], stop - start

    def _by_sites(self, part: int) -> tuple[Functionals, csr_array]:
        """The derivative in each feature that can move, at each site, and the frames along one diagonal."""
        (rows, columns), values, _ = self._entries(part)
        (count, d), points = self._shape, self.points(part)
        sites, features = np.divmod(columns, points.shape[1])
        moving = np.unique(features) if len(features) else np.zeros(1, np.intp)
        width = len(self.parts[part].sites) * len(moving)
        indices = sites * len(moving) + np.searchsorted(moving, features) + width * np.arange(count)[:, None]
        pointers = np.append(0, np.cumsum(np.tile(np.bincount(rows, minlength=d), count)))
        units = np.broadcast_to(np.eye(points.shape[1])[moving], (len(points), len(moving), points.shape[1]))
        frames = csr_array((values.ravel(), indices.ravel(), pointers), shape=(count * d, count * width))
        return Functionals(points, units), frames

    def observed(self, whitening: Whitening, columns: Array, absent: int = 0) -> Observations:
        """The observations of velocities, given their (n, d, k) columns, rotated to r for each state, not d.

        So many components are ``absent``: their whitening is zero.
        """
        columns, width, bases = whitening(columns), columns.shape[2], self.reach(whitening)
        targets = (columns if bases is None else bases @ columns).reshape(-1, width)
        if self.is_plain:
            points, frames = self._single(0)
            atoms = Functionals(points, whitening(frames) if bases is None else bases @ whitening(frames))
            rows = Observations((atoms,), None, targets, targets[:0])
        else:
            weights = whitening.matrix()
            rows = self.mixed(weights if bases is None else block_diagonal(bases) @ weights, targets)
        if bases is None:
            return replace(rows, blank=absent)
        if width == 1 + (self._shape != self.states.shape):
            return replace(rows, blank=int(np.sum(~bases.any(axis=2))))
        # What lies off the leaves says nothing of h, but it does of forces.
        outside = _outside(bases, columns).reshape(-1, width)
        return replace(rows, unreached=condensed(outside, len(outside) - len(targets)), blank=absent)

    def observed_with_energies(
        self, whitening: Whitening, columns: Array, scales: Array, energies: Array
    ) -> Observations:
        """With h as one more component, given its (n,) scales and its (n, k + 1) `energy_columns`."""
        (count, d), frames = self.states.shape, copy(self)
        along_t = np.cumsum([len(site) for part in self.parts for site in part.sites], dtype=np.intp) - 1
        frames._frame_entries = np.c_[self._frame_entries, [np.full(len(along_t), d), along_t]]
        frames._frame, frames._shape = np.c_[self._frame, np.ones((count, len(along_t)))], (count, d + 1)
        columns = np.concatenate([np.insert(columns, -1, 0, axis=2), energies[:, None]], axis=1)
        return frames.observed(whitening.extended(scales), columns, int(np.sum(scales == 0)))

    def reach(self, whitening: Whitening) -> Array | None:
        """(n, r, d) bases of the whitened velocities that the kernel can give, or ``None`` to keep all d.

        A long lattice keeps them, since each rotated row would involve all its sites.
        """
        d, parts = self._shape[1], range(len(self.parts))
        if not self.is_plain and not 0 < d * self._starts[-1] <= _MOST_FILL * self._frame.shape[1]:
            return None
        each = [self._single(k)[1] if self._is_single(k) else self.dense(k) for k in parts]
        frames = whitening(each[0] if len(each) == 1 else np.concatenate(each, axis=2))
        return None if ranges(frames[:1]).shape[1] == d or (bases := ranges(frames)).shape[1] == d else bases

    def out_of_reach(self, whitening: Whitening, columns: Array) -> Array:
        """The part of (n, d, k) columns, whitened, that `observed` leaves out."""
        bases, whitened = self.reach(whitening), whitening(columns)
        return np.zeros_like(whitened) if bases is None else _outside(bases, whitened)

    def mixed(self, weights: csr_array, targets: Array) -> Observations:
        """The observations ``weights @ field``, where the field's components run state by state."""
        if not self.parts:
            return Observations((), (), targets, targets[:0])
        atoms, mixings = zip(*(self._atoms(part, weights) for part in range(len(self.parts))), strict=True)
        return Observations(atoms, mixings, targets, targets[:0])

    def components(self, columns: Array) -> Observations:
        """Each component of each state's velocity, as it is."""
        targets = columns.reshape(-1, columns.shape[2])
        if self.is_plain:
            return Observations((Functionals(*self._single(0)),), None, targets, targets[:0])
        return self.mixed(eye_array(len(targets), format="csr"), targets)

    def energies(self, weights: csr_array) -> tuple[tuple[Functionals, ...], tuple[csr_array, ...]]:
        """The atoms and the mixing of the functionals ``weights @ h``."""
        atoms, mixings = [], []
        for k, part in enumerate(self.parts):
            copies = len(part.permutations) or 1
            sites = len(part.sites) // copies
            indices = (weights.indices[:, None] * sites + np.arange(sites)).ravel()
            arrays = np.repeat(copies * weights.data, sites), indices, weights.indptr * sites
            atoms.append(Functionals.values(self.points(k)[::copies]))
            mixings.append(csr_array(arrays, (weights.shape[0], len(atoms[-1]))))
        return tuple(atoms), tuple(mixings)

    def _atoms(self, part: int, weights: csr_array) -> tuple[Functionals, csr_array]:
        if not self._is_single(part):
            atoms, by_sites = self._by_sites(part)
            return atoms, weights @ by_sites
        (points, frames), d = self._single(part), self._shape[1]
        # Components are brought to the size at which they count, before a rotation adds them up.
        sizes = np.sqrt(np.bincount(weights.indices % d, weights.data**2, d))
        sizes = np.where(sizes > 0, sizes / sizes.max(), 1)[:, None]
        bases = ranges(frames := sizes * frames)
        return Functionals(points, bases @ frames), weights @ block_diagonal(bases.transpose(0, 2, 1) / sizes)


def _outside(bases: Array, columns: Array) -> Array:
    return columns - bases.transpose(0, 2, 1) @ (bases @ columns)
