"""A recording made ready to fit: scaled, unwrapped, parted at its gaps, and with its flaws set aside."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from symham.dynamics.field import Field
from symham.errors import InputError
from symham.learning.frames import check_states
from symham.runtime.functionals import Array, Indices
from symham.trajectories import screening
from symham.trajectories.drive import Drive
from symham.trajectories.grid import Grid
from symham.trajectories.mesh import Mesh
from symham.trajectories.readings import Readings
from symham.trajectories.recording import Recording
from symham.trajectories.resolution import Resolution
from symham.trajectories.scales import Scales
from symham.trajectories.smoothing import Smoothing
from symham.trajectories.switches import Switches

_LONG_STEP = 2.2  # Times the median. Such a step is a gap if the motion turns far in it.
MANY_GAPS, _RELATED = 8, 0.9  # Unrelated states are 1.4 spreads apart.
_FINER = 6
_FEWEST_MOVING = 50  # Rows. Fewer give no model by which to judge a longer wait.
_PARDON = 0.05  # In spreads.
_MOST_HALVINGS, _FAR, _CLOSE = 4, 4.0, 3e-4


@dataclass(frozen=True, eq=False)
class Measurements:
    """The data of a fit.

    Attributes:
        recording: As given, and parted at every gap.
        scales: Those of its columns.
        resolution: Its time scales.
        values: (n, c), scaled and unwrapped.
        aside: (n, c): which of them are outliers.
        drive: The inputs.
    """

    recording: Recording
    scales: Scales
    resolution: Resolution
    values: Array
    aside: Any
    drive: Drive

    @classmethod
    def of(cls, recording: Recording, dynamics: Field) -> "Measurements":
        drive = Drive.checked(recording, dynamics)
        plain = Scales.plain(dynamics.system.chart, recording.measured)
        recording = _with_bursts_joined(recording, plain)
        aside = screening.spikes(recording, plain.periods)
        _check_states(recording, aside, dynamics)
        scales = plain.suited_to(np.where(aside, np.nan, recording.values))
        with np.errstate(all="ignore"):
            given = np.nan_to_num(scales.scaled(recording.values), nan=-np.inf, neginf=-np.inf)
        given[np.isnan(recording.values)] = np.nan
        x = scales.unwrapped(np.where(aside, np.nan, given), recording.joined)
        values = np.where(aside, given.clip(-1e9), x)
        return cls(recording, scales, Resolution.of(recording, x), values, aside, drive)._parted()

    def without_waits(self) -> "Measurements | None":
        """Without the rows that look as if a hand held the apparatus, if there are any."""
        may_stick = bool(Switches.of(self.drive.dynamics).arguments)
        rows = screening.waits(self.recording, self.used, self.resolution, not may_stick)
        if not rows.any() or np.sum(~rows) < min(_FEWEST_MOVING, rows.sum()):
            return None
        return replace(self, aside=self.aside | (rows[:, None] & np.isfinite(self.values)))._parted()

    def _parted(self) -> "Measurements":
        filled = np.isfinite(self.used).any(axis=1)
        return replace(self, recording=_parted(self.recording, filled, self.resolution.coarse))

    @property
    def used(self) -> Array:
        """The values, with NaN for the outliers."""
        return np.where(self.aside, np.nan, self.values)

    def first_readings(self) -> tuple[Mesh, Readings]:
        """On a mesh whose elements are halved where a polynomial misses the samples more than elsewhere."""
        # Where a force switches, the path is far smoother than its slope.
        finer = _FINER if Switches.of(self.drive.dynamics).arguments else 1
        fine = self.resolution.fine / finer if self.drive.is_affine else 0.0
        mesh = Mesh.over(self.recording, replace(self.resolution, fine=fine))
        for _ in range(_MOST_HALVINGS):
            readings = Readings.on(mesh, self.used)
            missed = (readings.remainders > _FAR * self.resolution.noise + _CLOSE).any(axis=1)
            if not (long := missed | (mesh.lengths > 1.5 * self.resolution.coarse / finer)).any():
                return mesh, readings
            mesh = mesh.halved(long)[0]
        return mesh, Readings.on(mesh, self.used)

    def residuals(self, grid: Grid, dynamics: Field, path: Array) -> Array:
        """(n, c): the values less a path's readings, the short way round. Off the mesh they are NaN."""
        return self._residuals_at(grid, dynamics, grid.mesh.at_samples(path))

    def misses(self, grid: Grid, dynamics: Field, states: Array) -> Array:
        """Likewise from the states at the samples on the mesh, and with NaN for the outliers."""
        return np.where(self.aside, np.nan, self._residuals_at(grid, dynamics, states))

    def _residuals_at(self, grid: Grid, dynamics: Field, states: Array) -> Array:
        rows, residuals = grid.mesh.samples[0], np.full(self.values.shape, np.nan)
        residuals[rows] = self.values[rows] - grid.sensors.read(dynamics, states)
        return residuals - self.scales.whole_turns(residuals)

    def reviewed(self, smoothing: Smoothing) -> "Measurements":
        """With those values set aside, and only those, that the likeliest path cannot explain."""
        residuals = self.residuals(smoothing.grid, smoothing.dynamics, smoothing.likeliest)
        # A path that is still poor must not pardon what stood out before.
        stays = self.aside & ~(np.abs(residuals) < np.maximum(_FAR * self.resolution.noise, _PARDON))
        aside = stays | screening.misfits(residuals, smoothing)
        if np.array_equal(aside, self.aside):
            return self
        rows, values = smoothing.grid.mesh.samples[0], self.values.copy()
        states = smoothing.at_samples
        values[rows] = smoothing.grid.sensors.read(smoothing.dynamics, states) + residuals[rows]
        return replace(self, values=values, aside=aside)

    def without(self, columns: Any) -> "Measurements":
        return replace(self, values=np.where(columns, np.nan, self.values), aside=self.aside & ~columns)


def _with_bursts_joined(recording: Recording, plain: Scales) -> Recording:
    """Long steps that are frequent, and across which little changes, are the rhythm of the sampling."""
    gaps = np.flatnonzero(recording.within_runs & ~recording.joined)
    if len(gaps) < MANY_GAPS:
        return recording
    scales, times = plain.suited_to(recording.values), recording.times

    def change(first: Indices, last: Indices) -> float:
        changes = scales.scaled(recording.values[last]) - scales.scaled(recording.values[first])
        changes = (changes - scales.whole_turns(changes))[np.isfinite(changes)]
        return np.sqrt(np.mean(changes**2)) if len(changes) else np.nan

    # Bursts that are a period apart look related too, but each moves further than its noise.
    (firsts, lasts), steps = recording.pieces, np.flatnonzero(recording.joined)
    inside, gap = change(firsts, lasts), np.mean(times[gaps + 1] - times[gaps])
    is_quick = inside * gap > np.pi * np.mean(times[lasts] - times[firsts])
    is_rhythm = change(gaps, gaps + 1) < _RELATED and not (is_quick and inside > 3 * change(steps, steps + 1))
    return replace(recording, joined=recording.within_runs) if is_rhythm else recording


def _parted(recording: Recording, filled: Any, coarse: float) -> Recording:
    """At long steps, and wherever rows with values are far apart or at an end."""
    rows, piece = np.flatnonzero(filled), recording.piece_numbers
    spans, joined = np.diff(recording.times[rows]), np.diff(piece[rows]) == 0
    if not joined.any():
        raise InputError("There is nothing to fit: no two samples follow each other without a gap.")
    longest = np.maximum(_LONG_STEP * np.median(spans[joined]), np.where(np.diff(rows) > 1, 3, 1.5) * coarse)
    bridged = np.zeros(len(recording.joined), bool)
    bridged[rows[0] : rows[-1]] = np.repeat(joined & (spans <= longest), np.diff(rows))
    return recording.cut(~bridged)


def _check_states(recording: Recording, aside: Any, dynamics: Field) -> None:
    """Refuse a state outside the chart, by its run and its row."""
    whole = (np.isfinite(recording.values) & ~aside).all(axis=1)
    if recording.measured != dynamics.system.coordinates or not whole.any() or dynamics.form.inputs:
        return
    states = np.where(whole[:, None], recording.values, recording.values[whole.argmax()])
    try:
        check_states(dynamics, states)
    except InputError:
        for number, some in enumerate(recording.by_run(states)):
            try:
                check_states(dynamics, some)
            except InputError as error:
                raise InputError(f"In trajectory {number}: {error}") from None
