"""Tells errors of measurement from errors of the model, for each coordinate, by restricted maximum likelihood.

Their ratio decides what kind of fit it is. With exact samples it fits integrals over single steps, and with an
exact model it fits forecasts over whole segments. A column that is filtered or late gets little weight.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symham.runtime.functionals import Array
from symham.runtime.solving.sources import spread_choice
from symham.runtime.threads import parallel_map
from symham.trajectories.shooting import Noise, Shot, Whitened

_MOST_ROWS = 3000
_MOST_UPDATES = 8
_SETTLED = 1.0  # In twice the log likelihood.
_PRIOR = 1.0  # Degrees of freedom that draw a coordinate's variance towards the others'.
_FLOOR = 1e-24
_LARGEST_CHANGE = 1e4


def estimated(shots: Sequence[Shot], noise: Noise) -> Noise:
    """Fellner-Schall updates from a guess, on a sample of the segments. A variance of zero stays zero."""
    shots = _sample(shots)
    for _ in range(_MOST_UPDATES):
        sums = parallel_map(lambda shot, noise=noise: _sums(shot, noise), shots)  # type: ignore[misc]
        measurement, process = (np.sum(part, axis=0) for part in zip(*sums, strict=True))
        (first, gain), (second, more) = (
            _updated(noise.measurement, *measurement),
            _updated(noise.process, *process),
        )
        noise = Noise(first, second)
        if gain + more < _SETTLED:
            break
    return noise


def _sums(shot: Shot, noise: Noise) -> tuple[Array, Array]:
    """For each kind of error and each coordinate: the squares that it is seen to explain, and is expected to."""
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
    prior = _PRIOR * min(freedom.mean(), 1)
    new = (freedom * own + prior * np.exp(np.log(own).mean())) / (freedom + prior)
    variances = variances.copy()
    variances[free] = new = new.clip(old / _LARGEST_CHANGE, None)
    return variances, float(freedom @ np.log(new / old) ** 2 / 2)


def _sample(shots: Sequence[Shot]) -> list[Shot]:
    share = _MOST_ROWS / sum(shot.values.size for shot in shots)
    ends = np.cumsum([len(shot.values) for shot in shots])
    chosen = spread_choice(int(ends[-1]), int(min(max(share * ends[-1], 4), ends[-1])))
    parts = np.split(chosen, np.searchsorted(chosen, ends[:-1]))
    return [
        _taken(shot, part - end + len(shot.values))
        for shot, part, end in zip(shots, parts, ends, strict=True)
        if len(part)
    ]


def _taken(shot: Shot, segments: Any) -> Shot:
    names = "durations", "response", "values", "field", "offset"
    return replace(shot, **{name: getattr(shot, name)[segments] for name in names})
