"""Finds what does not belong in a record: spikes, the wait before a release, and kicks."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from symham.runtime.functionals import Array, Indices
from symham.trajectories.recording import Recording
from symham.trajectories.resolution import Resolution, columns_of, difference_weights
from symham.trajectories.smoothing import Smoothing

_ORDER = 4
_NEIGHBOURS, _MOST_ROUNDS = 25, 5
_GROSS = 6.0  # Standard deviations, which white noise does not reach.
_HARMLESS = 1e-3  # In spreads.
_MEDIAN = 0.6745  # Of the size of a standard normal variable.
_KICK = 0.3  # Of the usual move over an element.
_LEAST_KICKS = (0.02, 0.3)  # In spreads. Where forces switch, the mesh makes small jumps of its own.
_MOST_DISPLACED = 0.25  # Of the samples. A ball between two walls is no flaw.
_SUDDEN = 4.0  # The ratio of the moves after and before a release.
_AS_WELL = 0.1  # In the logarithm of an error.
_CALM = 15.0  # Coarse spans. What happens more often than that belongs to the dynamics.


def spikes(recording: Recording, periods: Array) -> Any:
    """(n, c): the values that lie on no smooth run of six, and those that are displaced for a while.

    A jump or a kink has such a run on each side.
    """
    found = np.zeros(recording.values.shape, bool)
    for _ in range(_MOST_ROUNDS):  # In a crowd, spikes hide each other.
        count = found.sum()
        found |= np.column_stack(
            [_sentinels(column) for column in np.where(found, np.nan, recording.values).T]
        )
        for k, (rows, piece) in enumerate(columns_of(recording, np.where(found, np.nan, recording.values))):
            values = recording.values[rows, k]
            signal = np.exp(2j * np.pi * values / periods[k]) if np.isfinite(periods[k]) else values
            found[rows, k] = _rough(recording.times[rows], signal, piece)
        for k, (rows, piece) in enumerate(columns_of(recording, np.where(found, np.nan, recording.values))):
            if len(rows) >= _NEIGHBOURS:
                times, values = recording.times[rows], recording.values[rows, k]
                found[rows, k] = _displaced(times, values, piece, periods[k])
        if found.sum() == count:
            break
    return found


def _rough(times: Array, signal: Any, piece: Indices) -> Any:
    """The values of one column that lie on no smooth run."""
    starts, found = np.flatnonzero(piece[_ORDER:] == piece[:-_ORDER]), np.zeros(len(times), bool)
    if len(starts) < _NEIGHBOURS:
        return found
    windows = starts[:, None] + np.arange(_ORDER + 1)
    sizes = np.abs(np.sum(difference_weights(times[windows]) * signal[windows], axis=1))
    spread = np.quantile(np.abs(signal - np.median(signal.real) - 1j * np.median(signal.imag)), 0.75)
    smooth = sizes <= _bound(sizes, _HARMLESS * spread)
    found[windows] = True
    # Two spikes can cancel in one window.
    found[windows[smooth & (np.roll(smooth, 1) | np.roll(smooth, -1))]] = False
    for before, after in _between(np.flatnonzero(~found), piece):
        found[before + 1 : after] = not _is_bounce(*(x[before - 1 : after + 2] for x in (times, signal)))
    return found


def _between(kept: Indices, piece: Indices) -> Indices:
    """The rows on each side of two or more that were not kept, where those have a neighbour in the piece."""
    pairs = np.column_stack([kept[1:-2], kept[2:-1]])
    return pairs[(np.diff(pairs)[:, 0] > 2) & (piece[pairs[:, 0] - 1] == piece[pairs[:, 1] + 1])]


def _is_bounce(times: Array, values: Any) -> bool:
    """Whether the values inside stray no further than the jump or the kink between the two at each end."""
    ends, span = [0, 1, -2, -1], times[-2] - times[1]
    bend = np.abs(np.diff(np.diff(values[ends]) / np.diff(times[ends]))).max()
    return bool(np.abs(values - np.interp(times, times[ends], values[ends])).max() < bend * span / 2)


def _displaced(times: Array, values: Array, piece: Indices, period: float) -> Any:
    """The values between a jump and one that undoes it, as when a tracker flips an angle for some frames."""

    def short_way(change: Array) -> Array:
        return change - period * np.round(change / period) if period < np.inf else change

    joined, found = np.diff(piece) == 0, np.zeros(len(values), bool)
    steps, spans = short_way(np.diff(values)) * joined, np.where(joined, np.diff(times), 1)
    jumps = (
        short_way(steps - spans * scipy.ndimage.median_filter(steps / spans, _ORDER + 1, mode="mirror"))
        * joined
    )
    least = min(values.std(), period / 6) / 4
    bends = np.abs(np.diff(steps / spans, append=0)) * spans
    places = np.flatnonzero(np.abs(jumps) > _bound(bends, least))
    # One edge of a small spike may pass for a jump, and that of a later spike for its return.
    lasts = np.abs(short_way(np.convolve(jumps, np.ones(3), "same"))) > np.abs(jumps) / 2
    for out, back in pairwise(places):
        is_undone = abs(short_way(jumps[out] + jumps[back])) < abs(jumps[out]) / 4
        is_undone &= back == out + 1 or (lasts[out] and lasts[back])
        if is_undone and piece[out] == piece[back] and not found[out]:
            found[out + 1 : back + 1] = True
    return found & (found.mean() < _MOST_DISPLACED)


def _sentinels(values: Array) -> Any:
    """The values beyond a gap that is far wider than all the others span, such as a row of -999."""
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < _NEIGHBOURS or not (gaps := np.diff(ordered)).any():
        return np.zeros(len(values), bool)
    below, above = np.split(ordered, [gaps.argmax() + 1])
    most, rest = (below, above) if len(below) > len(above) else (above, below)
    is_apart = gaps.max() > _GROSS * np.ptp(most) > 0 and np.ptp(rest) < _HARMLESS * gaps.max()
    return np.isin(values, rest if is_apart and _ORDER * len(rest) < len(most) else [])


def waits(recording: Recording, x: Array, resolution: Resolution, at_ends: bool) -> Any:
    """(n,): the rows before a release or a kick, and if asked those after the motion was caught."""
    found = np.zeros(len(x), bool)
    for first, last in np.transpose(recording.pieces):
        if last - first < _NEIGHBOURS:
            continue
        times, piece = recording.times[first : last + 1], x[first : last + 1]
        found[first : first + _handled(times, piece, resolution)] = True
        if at_ends:
            found[last + 1 - _handled(-times[::-1], piece[::-1], resolution) : last + 1] = True
    return found


def explains_as_well(whole: Smoothing, part: Smoothing) -> bool:
    """Whether a whole record is foreseen as closely as a part of it is, and with no more kicks."""

    def error(smoothing: Smoothing) -> float:
        weights = smoothing.grid.readings.weights.reshape(smoothing.telling.shape)
        return float(np.log((smoothing.filter.deviations * np.sqrt(weights))[smoothing.telling]).mean())

    kicked, before = (np.count_nonzero(smoothing.grid.slack) for smoothing in (whole, part))
    return bool(kicked <= before and error(whole) < error(part) + _AS_WELL)


def _handled(times: Array, x: Array, resolution: Resolution) -> int:
    """The number of first rows that move, if at all, far more slowly than what follows at once."""
    span, moves = resolution.coarse, np.zeros(len(times))
    for column in x.T:
        if (known := np.isfinite(column)).any():
            smooth = scipy.ndimage.uniform_filter1d(
                column[known], int(known.sum() * min(span / 6 / np.ptp(times), 1)) + 1
            )
            now, before = (np.interp(times - lag, times[known], smooth) for lag in (0, span / 4))
            moves = np.maximum(moves, np.abs(now - before))
    starts, stops = np.searchsorted(times, [times + span / 2, times + 2 * span])
    sums = np.append(0, np.cumsum(moves))
    soon = (sums[stops] - sums[starts]) / np.maximum(stops - starts, 1)
    # A hand's tremor can be quick at moments.
    sooner = np.maximum(sums[1:] / np.arange(1, len(sums)), 0.6 * np.maximum.accumulate(moves))
    is_calm = (soon > _SUDDEN * sooner) & (times > times[0] + span)
    return int(np.flatnonzero(is_calm).max(initial=-1)) + 1


def misfits(residuals: Array, smoothing: Smoothing) -> Any:
    """(n, c): the residuals that stand out from the noise, their neighbours and the path's doubt."""
    found, weights = np.zeros(residuals.shape, bool), smoothing.grid.readings.weights
    doubts = smoothing.filter.deviations.reshape(weights.shape) * np.sqrt(weights)
    telling = smoothing.telling.reshape(weights.shape)
    for k, sizes in enumerate(np.abs(residuals.T)):
        if (rows := np.isfinite(sizes)).sum() >= _NEIGHBOURS and telling[:, k].any():
            floor = max(_GROSS * np.median(doubts[:, k][telling[:, k]]), _HARMLESS)
            found[rows, k] = sizes[rows] > _bound(sizes[rows], floor)
    return found


def kicks(smoothing: Smoothing, coarse: float) -> Array:
    """(n,): the size of each rare jump that is far beyond the model's other errors, and else 0."""
    mesh, jumps = smoothing.grid.mesh, np.abs(smoothing.jumps)
    lengths, speeds = mesh.lengths[:, None], np.sqrt(np.mean(smoothing.shot.field**2, axis=(0, 1)))
    usual = np.quantile(jumps / np.sqrt(lengths), 0.75, axis=0) * np.sqrt(lengths)
    least = _LEAST_KICKS[smoothing.grid.switches.width > 0]
    gross = (jumps > np.maximum(_GROSS * usual, _KICK * speeds * lengths).clip(least)).any(axis=1)
    events = np.count_nonzero(np.diff(np.flatnonzero(gross), prepend=-np.inf) > _ORDER)
    is_rare = events <= 1 + min(
        mesh.opens.sum() + mesh.lengths.sum() / coarse / _CALM, len(mesh) / _NEIGHBOURS
    )
    return jumps.max(axis=1) * (gross & is_rare & (len(mesh) >= _NEIGHBOURS))


def _bound(sizes: Array, floor: float) -> Array:
    local = scipy.ndimage.median_filter(sizes, _NEIGHBOURS, mode="mirror")
    return np.maximum(_GROSS / _MEDIAN * np.maximum(local, np.median(sizes)), floor)
