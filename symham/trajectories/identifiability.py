"""Which constants the readings determine, whatever their noise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from symham.dynamics.field import Field
from symham.learning.estimation import Identifiability
from symham.trajectories.regression import Span, design
from symham.trajectories.smoothing import Noise, Smoothing

_STRETCH, _ROWS = 24, 1500
_PROJECTED = 1e-5  # Of a column: less is left of one for which the first states make up.
_CLOSE = 1e-3  # In spreads.


def simulated(smoothing: Smoothing, length: float, rows: float) -> Smoothing:
    """The best simulations of some stretches, of so many elements, with every column weighed alike."""
    sample = smoothing.sampled(length, rows * len(smoothing.grid.mesh) / max(smoothing.rows, 1))
    noise = Noise(np.full_like(sample.noise.measurement, _CLOSE**2), 0 * sample.noise.process)
    return sample.under(noise).settled(to_rounding=True)


def examined(smoothing: Smoothing, smooth: Field, estimated: Sequence[sp.Symbol]) -> Identifiability:
    """Beside a ``smooth`` kernel, and the state at which each piece starts.

    A change of a gain that the hidden states make up for shows as such only on a path that obeys the model.
    """
    if not estimated and not smooth.forces:
        return Identifiability()
    sensors, d = smoothing.grid.sensors, smooth.system.dimension
    if sensors.is_complete:
        sample = smoothing.sampled(3, _ROWS * len(smoothing.grid.mesh) / max(smoothing.rows, 1))
    else:
        sample = simulated(smoothing, max(_STRETCH, 4 * d), _ROWS)
    # Noise must not fit too, so the kernel gets fewer functions than there are rows.
    most = 0.6 * sample.rows - 48
    span = Span.along(sample, smooth, 0, most) if most > 0 else Span()
    rows, pinned = (np.vstack([*design(s, span, estimated)]) for s in (sample, replace(sample, doubt=0.0)))
    free = slice(len(span.basis), -2)
    columns = rows[:, free] * (
        np.linalg.norm(rows[:, free], axis=0) > _PROJECTED * np.linalg.norm(pinned[:, free], axis=0)
    )
    return Identifiability.of(smooth, estimated, columns, rows[:, : len(span.basis)])
