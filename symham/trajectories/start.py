"""A first path, from splines through the readings. It asks of the model only how they depend on the state."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
import sympy as sp

from symham.dynamics.field import Field
from symham.errors import InputError
from symham.runtime.functionals import Array
from symham.trajectories.grid import Grid
from symham.trajectories.kalman import Filter
from symham.trajectories.measurements import Measurements
from symham.trajectories.mesh import Mesh
from symham.trajectories.readings import Readings
from symham.trajectories.resolution import Resolution
from symham.trajectories.scales import Scales
from symham.trajectories.sensors import Sensors
from symham.trajectories.smoothing import Noise, Smoothing
from symham.trajectories.switches import Switches

# The sizes of a spline's first derivatives, which decide its shape where too few readings cannot.
_STRAIGHTENING = np.array([1, 1e-1, 5e-3, 2e-4])
_RATES = 1e-3  # The weight of the readings' slopes, which only decide what the readings leave open.
_MOST_STEPS = 20
_DAMPING = 1e-3
_PROBES = 200


@dataclass(frozen=True, eq=False)
class Start:
    """Where a fit begins.

    Attributes:
        grid: The data.
        path: The splines' states.
        dynamics: The model, with better guesses of the sensors' constants.
        hidden: (d,): the coordinates of which the readings and their slopes say nothing.
    """

    grid: Grid
    path: Array
    dynamics: Field
    hidden: Any

    @classmethod
    def of(cls, measurements: Measurements, dynamics: Field, estimated: Sequence[sp.Symbol] = ()) -> "Start":
        (mesh, readings), chart = measurements.first_readings(), dynamics.system.chart
        columns, coarse = measurements.scales, min(measurements.resolution.coarse, mesh.lengths.sum())
        states = Scales.plain(chart, chart.coordinates)
        sensors = Sensors(measurements.recording.measured, chart.coordinates, columns, states)
        direct = np.flatnonzero(sensors.direct >= 0)
        states = states.with_entries(sensors.direct[direct], columns, direct)
        grid = Grid(
            mesh,
            replace(sensors, states=states),
            readings,
            np.zeros(len(mesh)),
            Switches.of(measurements.drive.dynamics),
            np.empty(0),
        )
        splines, near = _splines(mesh, readings, measurements.resolution), _near(mesh, readings, coarse / 2)
        path = np.broadcast_to(
            inside := _inside(grid, dynamics, measurements), (*splines.shape[:2], len(inside))
        ).copy()
        path[..., sensors.direct[direct]] = splines[..., direct]
        path = grid.kept_inside(dynamics, path, inside)
        grid = grid.driven(measurements.drive, dynamics, path)
        if sensors.is_complete and near.all():
            return cls(grid, path, dynamics, np.zeros(chart.dimension, bool))
        free = [symbol for symbol in estimated if sp.Tuple(*sensors.measured).has(symbol)]
        path, dynamics = _explaining(grid, dynamics, free, path, splines, near, coarse)
        return _rescaled(grid.switched(dynamics, path, fresh=True), path, dynamics, coarse)

    def smoothing(self, resolution: Resolution) -> Smoothing:
        """With a guess of the noise under which the path stays near the readings."""
        length, moves = np.median(self.grid.mesh.lengths), np.mean(np.ptp(self.path, axis=1) ** 2, axis=0)
        typical = max(float(np.median(moves[~self.hidden])), 1e-16)
        process = 1e-2 * np.where(self.hidden | (moves < 1e-16 * typical), typical, moves) / length
        process[kinematic(self.grid, self.dynamics, self.path) >= 0] = 0
        errors = (resolution.noise**2).clip(1e-8 * typical, None if resolution.fine else 1e-4 * typical)
        if self.grid.sensors.is_complete and not process.all():  # Velocities may disagree with positions.
            errors = np.maximum(errors, 1e-3 * typical * self.grid.readings.weights.sum(axis=2).mean())
        return Smoothing.around(self.grid, self.path, self.dynamics, Noise(errors, process))


def kinematic(grid: Grid, dynamics: Field, path: Array) -> Any:
    """(d,): for each coordinate whose rate is just another coordinate, that other, and else -1."""
    elements, opens = grid.mesh.stretches(1, _PROBES)
    scales, nodes = grid.sensors.states, path[elements, 1:]
    nodes = grid.kept_inside(dynamics, nodes + 1e-3 * np.random.default_rng(0).random(nodes.shape), nodes)
    z = scales.unscaled(nodes)
    rates = (grid.take(elements, opens).field(dynamics, nodes) * scales.stretch(z))[:, 0]
    misses = np.abs(rates[:, :, None] - z[:, 0, None, :]).max(axis=0) / np.abs(z).max(axis=(0, 1))
    np.fill_diagonal(misses, np.inf)
    return np.where((misses.min(axis=1) < 1e-10) & (grid.stride == 1), misses.argmin(axis=1), -1)


def _splines(mesh: Mesh, readings: Readings, resolution: Resolution) -> Array:
    """(n, 1 + s, c): quartic smoothing splines: the path of a chain with a random fourth derivative."""
    (count, c, _), unit, powers = readings.places.shape, np.median(mesh.lengths), np.arange(5)
    turn, spans = np.clip(2 * unit / resolution.coarse, 0.05, 2), (mesh.lengths / unit)[:, None, None]
    sizes = np.column_stack([np.tile(_STRAIGHTENING, (count, 1)), 5 * turn**4 / spans[:, 0] ** 3])

    def taylor(places: Array) -> Array:
        return (spans * places)[..., None] ** powers / scipy.special.factorial(powers) * sizes[:, None, None]

    lags = powers - powers[:4, None]
    ends = (
        (lags >= 0)
        * spans ** lags.clip(0)
        / scipy.special.factorial(lags.clip(0))
        * sizes[:, None]
        / _STRAIGHTENING[:, None]
    )
    present = readings.weights > 0
    rows = np.concatenate(
        [taylor(readings.places) * present[..., None], np.repeat(ends[:, None], c, 1)], axis=2
    )
    rows = rows.reshape(count * c, -1, 5)
    errors = np.maximum(resolution.noise * (resolution.fine > 0), 1e-3 * turn**5)[:, None]
    errors = errors / np.sqrt(readings.weights + ~present)
    shocks = rows[..., 4:] * (powers[:4] == 0)
    chain = Filter.of(rows[..., :4], shocks, errors.reshape(count * c, -1), np.repeat(mesh.opens, c), c)
    effects = np.pad(-readings.values.reshape(count * c, -1, 1), ((0, 0), (0, 4), (0, 0)))
    starts, draws, _ = chain.smoothed(chain.whitened(effects)[..., 0])
    series = np.hstack([starts, draws[:, :1]]).reshape(count, c, 5)
    values = np.where(present, readings.values, np.nan)
    low, high = (extreme.reduce(values, axis=(0, 2)) for extreme in (np.fmin, np.fmax))
    return np.nan_to_num((taylor(mesh.scheme.points)[:, 0] @ series.mT).clip(low - 1, high + 1))


def _near(mesh: Mesh, readings: Readings, reach: float) -> Any:
    """(n, c): whether a column has a reading within some time of an element, in the same piece."""
    clock = np.cumsum(mesh.lengths + 2 * reach * mesh.opens)[:, None]
    filled = readings.weights.any(axis=2)
    before = np.maximum.accumulate(np.where(filled, clock, -np.inf))
    after = np.minimum.accumulate(np.where(filled, clock, np.inf)[::-1])[::-1]
    return np.minimum(clock - before, after - clock) <= np.maximum(reach, 1.5 * mesh.lengths[:, None])


def _inside(grid: Grid, dynamics: Field, measurements: Measurements) -> Array:
    """A state of the chart, with a sample's values, and off any point of symmetry elsewhere."""
    chart, sensors = dynamics.system.chart, grid.sensors
    low, high = np.array([chart.bounds.get(z, (-np.inf, np.inf)) for z in chart.coordinates], float).T
    x, between = 1e-3 * np.sqrt(np.arange(2, len(low) + 2)), np.isfinite(low) & np.isfinite(high)
    x[between] = low[between] + (high - low)[between] * (0.5 + x[between])
    values, direct = measurements.used, sensors.direct >= 0
    x[sensors.direct[direct]] = np.nan_to_num(values[np.isfinite(values).sum(axis=1).argmax(), direct])
    return x


def _explaining(
    grid: Grid,
    dynamics: Field,
    free: Sequence[sp.Symbol],
    path: Array,
    splines: Array,
    near: Any,
    coarse: float,
) -> tuple[Array, Field]:
    """The states that give the splines' values and, as far as those leave freedom, their slopes.

    Where there are more values than that needs, they correct the ``free`` constants of the sensors too.
    """
    mesh, scales, (count, points, d) = grid.mesh, grid.sensors.states, path.shape
    rates = mesh.scheme.slopes(mesh.scheme.points) @ splines / mesh.lengths[:, None, None]
    weights = np.hstack([near, near * _RATES * coarse])[:, None, :, None]
    limits = np.where(scales.angles | scales.logarithmic, 1 / scales.spreads, np.inf)
    for _ in range(_MOST_STEPS):
        values, slopes = grid.sensors.linearised(dynamics, path.reshape(-1, d), free)
        slopes, of_free = np.split(slopes.reshape(count, points, -1, d + len(free)), [d], axis=3)
        field = grid.field(dynamics, path, mesh.scheme.points)
        jacobian = grid.jacobian(dynamics, path, field, mesh.scheme.points)
        rows = np.concatenate([slopes, slopes @ jacobian], axis=2) * weights
        misses = np.concatenate(
            [splines - values.reshape(splines.shape), rates - (slopes @ field[..., None])[..., 0]], axis=2
        )
        right = (
            np.concatenate([misses[..., None], np.concatenate([of_free, 0 * of_free], axis=2)], axis=3)
            * weights
        )
        sizes = np.sqrt(np.mean(rows**2, axis=(0, 1, 2)))
        rows /= (sizes := np.where(sizes > 0, sizes, np.inf))
        moves = np.linalg.solve(rows.mT @ rows + 1e-10 * np.eye(d), rows.mT @ right)
        change = _constants_step(right, right - rows @ moves) if free else np.zeros(0)
        with suppress(InputError):
            dynamics = dynamics.with_values(
                {s: dynamics.parameters[s] + x for s, x in zip(free, change, strict=True)}
            )
        move = moves @ np.append(1, -change) / sizes
        path = grid.kept_inside(dynamics, path + move.clip(-limits, limits), path)
        if (move.std(axis=(0, 1)) <= 1e-3 * path.std(axis=(0, 1))).all():
            break
    joined = np.column_stack([~mesh.opens, np.ones((count, points - 1), bool)]).ravel()[1:]
    return scales.unwrapped(path.reshape(-1, d), joined).reshape(path.shape), dynamics


def _constants_step(columns: Array, left: Array) -> Array:
    """From the misses and the constants' columns, whole and less what the states explain."""
    lengths = np.linalg.norm(columns.reshape(-1, columns.shape[3])[:, 1:], axis=0) + np.finfo(float).tiny
    left = left.reshape(-1, left.shape[3]) / np.append(1, lengths)
    normal = left.T @ left
    return np.linalg.solve(normal[1:, 1:] + _DAMPING * np.eye(len(lengths)), normal[1:, 0]) / lengths


def _rescaled(grid: Grid, path: Array, dynamics: Field, coarse: float) -> Start:
    """With each coordinate of size 1. One that is hidden gets the size at which it matters to the others."""
    sensors, old, d = grid.sensors, grid.sensors.states, path.shape[2]
    sizes, centres = path.std(axis=(0, 1)), path.mean(axis=(0, 1))
    sizes[old.angles] = np.minimum(sizes, old.periods / old.spreads / 6)[old.angles]
    hidden = sizes <= 1e-9 * np.abs(centres)
    own = sensors.direct[sensors.direct >= 0]
    sizes[own], centres[own], hidden[own] = 1, 0, False
    elements, opens = grid.mesh.stretches(1, _PROBES)
    probe, nodes, left = grid.take(elements, opens), path[elements, 1:], hidden.copy()
    jacobian = probe.jacobian(dynamics, nodes, probe.field(dynamics, nodes))
    pulls = coarse / 2 * np.sqrt(np.mean(jacobian**2, axis=(0, 1)))
    for _ in range(d):
        driving, driven = (
            (pulls / np.where(left, np.inf, sizes)[:, None]).max(axis=0),
            pulls @ (sizes * ~left),
        )
        found = left & (driving + driven > 0)
        sizes[found] = np.where(driving > 0, 1 / (driving + (driving == 0)), driven)[found]
        left &= ~found
    sizes[left] = 1
    new = replace(old, centres=old.centres + centres * old.spreads, spreads=old.spreads * sizes)
    return Start(
        replace(grid, sensors=replace(sensors, states=new)), (path - centres) / sizes, dynamics, hidden
    )
