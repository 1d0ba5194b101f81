"""The signs that a fit to trajectories cannot be trusted."""

from collections.abc import Iterator

import numpy as np

from symham.errors import InputError
from symham.runtime.functionals import Array
from symham.trajectories.detail import jumps
from symham.trajectories.identifiability import simulated
from symham.trajectories.joining import Outcome
from symham.trajectories.smoothing import Smoothing
from symham.trajectories.tuning import Progress

_FEWEST_A_PERIOD = 4.0
_SPAN, _ROWS = 6.0, 6000  # Coarse spans: about two periods of the quickest motion.
MATERIAL = 0.05  # In spreads.
_CLEAR = 6.0  # Standard deviations.
_MANY = 0.2  # Of the samples.


def doubts(state: Progress, best: Outcome) -> Iterator[str]:
    """The text of each warning."""
    if state.is_exact:
        return
    if (samples := _samples_a_period(state)) < _FEWEST_A_PERIOD:
        yield (
            f"The record has about {samples:.1f} samples to a period, so a quicker motion would look the "
            "same, or else it is mostly noise. Sample at least six times a period."
        )
    if (sign := _missed(state, best) or _drift(state)) is not None:
        yield (
            f"The model does not explain the record: {sign}. Likely causes are friction, an input or a "
            "coordinate that was not declared, a wrong bracket, a drifting sensor, or a local optimum from "
            "poor first guesses."
        )
    for feature, place in dict(jumps(state.smoothing) if state.structure else ()).items():
        yield (
            f"The field jumps near {feature} = {place:.3g}, more sharply than the fit resolves, and is wrong "
            "close by. If the Hamiltonian has a kink there, give it in `known`. If not, the likely cause is "
            "a force that was not declared, or a wrong bracket."
        )
    if not state.settled:
        yield "The fit ran out of passes before the model settled. Try other first guesses, or more data."
    aside = state.measurements.aside[state.smoothing.grid.mesh.samples[0]]
    if (share := aside.any(axis=1).mean()) > _MANY:
        yield f"The fit set aside {share:.0%} of the samples, which the model does not explain."


def vagueness(state: Progress, z: Array, spreads: Array) -> Iterator[str]:
    """A warning if the field's error bars, at some states of the record, are wide beside the noise."""
    smoothing, noise = state.smoothing, np.sqrt(state.smoothing.noise.measurement.max())
    rates = np.sqrt(np.mean(smoothing.shot.field**2, axis=(0, 1)))
    errors = np.sqrt(np.mean((spreads / smoothing.grid.sensors.states.stretch(z)) ** 2, axis=0))
    shares = errors / np.maximum(rates, MATERIAL * rates.max() or np.inf)  # A coordinate may stand still.
    if shares.max() > np.hypot(MATERIAL, 2 * noise) and not state.is_exact:
        yield (
            f"The record leaves the rate of {smoothing.dynamics.system.chart.names[shares.argmax()]} "
            f"uncertain by {shares.max():.0%}, though its noise is {noise:.1%}. Detail that passes quickly "
            "hardly moves the states. Give denser samples, more runs, or what you know of the Hamiltonian."
        )


def _samples_a_period(state: Progress) -> float:
    """From the change between readings: that of a sine is 2 sin(pi / samples) of its spread."""
    measurements, least = state.measurements, np.inf
    piece = measurements.recording.piece_numbers
    for column, noise in zip(measurements.used.T, state.smoothing.noise.measurement, strict=True):
        rows = np.flatnonzero(np.isfinite(column))
        changes = np.diff(column[rows])[np.diff(piece[rows]) == 0]
        # Noise is told from quick motion only by the model, and one that failed calls everything noise.
        if len(changes) > _FEWEST_A_PERIOD and noise < _MANY:
            square = (np.mean(changes**2) - 2 * noise) / (1 - noise)
            least = min(least, np.pi / np.arcsin(np.sqrt(np.clip(square / 4, 1e-9, 1))))
    return 2.0 if state.is_noise else least


def unexplained(state: Progress, model: Smoothing) -> Array:
    """(c,): what simulations of short stretches miss beyond the noise, each from its best start."""
    measurements = state.measurements
    length = _SPAN * measurements.resolution.coarse / model.grid.mesh.usual_length
    try:
        best = simulated(model, max(length, 8) if model.grid.stride == 1 else 2, _ROWS)
    except InputError:  # They run into a singularity.
        return np.ones(measurements.values.shape[1])
    residuals = measurements.residuals(best.grid, best.dynamics, best.likeliest)
    rows, elements, _ = best.grid.mesh.samples
    used = np.isfinite(measurements.used[rows]) & (best.grid.slack[elements] == 0)[:, None]
    counts = used.sum(axis=0).clip(1)
    squares = np.sum(np.where(used, residuals[rows], 0) ** 2, axis=0) / counts
    rough = measurements.resolution.noise
    noise = np.minimum(state.smoothing.noise.measurement, np.where(rough > 0, rough**2, np.inf))
    return np.sqrt((squares - noise * (1 + _MANY + _CLEAR / np.sqrt(counts))).clip(0))


def _missed(state: Progress, best: Outcome) -> str | None:
    if best.simulation and best.simulation.squares.max() < MATERIAL**2:
        return None
    if (misses := unexplained(state, best.smoothing)).max() < MATERIAL:
        return None
    quantity = state.measurements.recording.measured[misses.argmax()]
    return f"beyond the noise, simulations of two periods miss {quantity} by {misses.max():.0%} of its spread"


def _drift(state: Progress) -> str | None:
    """Whether what the model misses takes energy away, or adds it, all along the record."""
    smoothing: Smoothing = state.smoothing
    grid, ends, dynamics = smoothing.grid, smoothing.likeliest[:, -1:], smoothing.dynamics
    if dynamics.forces or dynamics.form.inputs or not dynamics.system.conservative:
        return None
    ends = grid.kept_inside(dynamics, ends, smoothing.shot.path[:, -1:])
    before = grid.kept_inside(dynamics, ends - (smoothing.jumps * (grid.slack == 0)[:, None])[:, None], ends)
    after, without = (dynamics.hamiltonian(grid.sensors.states.unscaled(x[:, 0])) for x in (ends, before))
    gains, scale = after - without, np.sqrt(np.mean((after - _at_centre(smoothing)) ** 2))
    share = gains.sum() / grid.mesh.opens.sum() / scale if scale else 0.0
    if abs(gains.sum()) < _CLEAR * np.linalg.norm(gains - gains.mean()) or abs(share) < MATERIAL:
        return None
    return f"a run {'gains' if share > 0 else 'loses'} {abs(share):.0%} of the energy that the model keeps"


def _at_centre(smoothing: Smoothing) -> float:
    """h at the mean state, from which the energy of the motion counts."""
    centre = smoothing.shot.path.mean(axis=(0, 1))
    centre = smoothing.grid.kept_inside(smoothing.dynamics, centre, smoothing.shot.path[0, 0])
    return float(smoothing.dynamics.hamiltonian(smoothing.grid.sensors.states.unscaled(centre)))
