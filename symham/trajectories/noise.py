"""Tells errors of measurement from errors of the model, by restricted maximum likelihood.

Their ratio decides what kind of fit it is. With exact samples it fits integrals over single steps, and with
an exact model it fits forecasts over whole segments. A column that is filtered or late gets little weight.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from symham.runtime.functionals import Array
from symham.runtime.threads import parallel_map
from symham.solvers.sources import spread_choice
from symham.trajectories.shooting import Noise, Shot, Whitened

_MOST_ROWS = 3000
_MOST_UPDATES = 8
_SETTLED = 1.0  # In twice the log likelihood.
_PRIOR = 1.0  # Degrees of freedom that draw a coordinate's variance towards the others'.
_BARELY_SHOWN, _FADED = 50.0, 0.01  # Degrees of freedom.
_FADING = 10.0
_WIDEST_RATIO = 1e6  # Between coordinates. One that happens to fit exactly must not drown the others.
_FLOOR = 1e-24
_LARGEST_CHANGE = 1e4


def estimated_noise(shots: Sequence[Shot], guess: Noise) -> tuple[Noise, bool]:
    """The noise on a sample of the segments. A variance of zero stays zero.

    A flexible model and a little process noise can mimic any few samples, and then forecast nothing. So
    process noise that the data barely show is faded out, a step a call. The flag says whether that goes on.
    """
    sample, share = _sample(shots)
    noise, freedom = _likeliest(sample, guess)
    if freedom > _BARELY_SHOWN * share:
        return noise, False
    faded = Noise(noise.measurement, np.minimum(noise.process, guess.process) / _FADING)
    noise, freedom = _likeliest(sample, faded, holds_process=True)
    return noise, freedom > _FADED * share


def _likeliest(shots: Sequence[Shot], noise: Noise, holds_process: bool = False) -> tuple[Noise, float]:
    """After Fellner-Schall updates, and the degrees of freedom that the process noise takes up."""
    for _ in range(_MOST_UPDATES):
        sums = parallel_map(partial(_sums, noise=noise), shots)
        of_measurement, of_process = (np.sum(part, axis=0) for part in zip(*sums, strict=True))
        measurement, gain = _updated(noise.measurement, *of_measurement)
        process, more = (noise.process, 0.0) if holds_process else _updated(noise.process, *of_process)
        freedom, noise = float(of_process[1] @ noise.process), Noise(measurement, process)
        if gain + more < _SETTLED:
            break
    return noise, freedom


def _sums(shot: Shot, noise: Noise) -> tuple[Array, Array]:
    """For each kind of error and each coordinate: the squares that it explains, and is expected to."""
    whitened = Whitened(shot, noise)

    def squares(rows: Array, scale: Any, count: int) -> Array:
        seen, expected = (
            (rows.mT @ whitened.residuals)[..., 0] ** 2,
            np.einsum("...ij,...ij->...j", rows, rows),
        )
        return np.array([shot.by_coordinate(entries / scale, count) for entries in (seen, expected)])

    return (
        squares(whitened.projection, 1, len(noise.measurement)),
        squares(whitened.weights, shot.durations, len(noise.process)),
    )


def _updated(variances: Array, seen: Array, expected: Array) -> tuple[Array, float]:
    """The next variances, and about how much likelihood they gain."""
    if not (free := (variances > 0) & (expected > 0)).any():
        return variances, 0.0
    old, freedom = variances[free], (variances * expected)[free]
    own = np.maximum(old * seen[free] / expected[free], _FLOOR)
    own = np.maximum(own, own.max() / _WIDEST_RATIO)
    prior = _PRIOR * min(freedom.mean(), 1)
    new = (freedom * own + prior * np.exp(np.log(own).mean())) / (freedom + prior)
    variances = variances.copy()
    variances[free] = new = new.clip(old / _LARGEST_CHANGE, None)
    return variances, float(freedom @ np.log(new / old) ** 2 / 2)


def _sample(shots: Sequence[Shot]) -> tuple[list[Shot], float]:
    share = _MOST_ROWS / sum(shot.values.size for shot in shots)
    ends = np.cumsum([len(shot.values) for shot in shots])
    chosen = spread_choice(int(ends[-1]), int(min(max(share * ends[-1], 4), ends[-1])))
    parts = np.split(chosen, np.searchsorted(chosen, ends[:-1]))
    return [
        _taken(shot, part - end + len(shot.values))
        for shot, part, end in zip(shots, parts, ends, strict=True)
        if len(part)
    ], len(chosen) / ends[-1]


def _taken(shot: Shot, segments: Any) -> Shot:
    names = "durations", "response", "values", "field", "offset"
    return replace(shot, **{name: getattr(shot, name)[segments] for name in names})
