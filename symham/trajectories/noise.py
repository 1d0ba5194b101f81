"""Tells errors of measurement from errors of the model, by restricted maximum likelihood.

Their ratio decides what kind of fit it is. With exact samples it fits integrals over single steps, and with
an exact model it fits one simulation to each run.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symham.runtime.functionals import Array
from symham.trajectories.smoothing import Noise, Smoothing

_STRETCH, _MOST_ROWS = 300, 12_000
_MOST_UPDATES = 15
_SETTLED = 0.1  # In twice the log likelihood.
_PRIOR = 1.0  # Degrees of freedom that draw a variance towards the others of its kind.
_WIDEST_RATIO = 1e8  # Between those. One that happens to fit exactly must not drown the others.
_FLOOR = 1e-24


def affordable(smoothing: Smoothing) -> Smoothing:
    """The whole record, or long stretches of one that is too long to go through many times."""
    most = _MOST_ROWS / smoothing.shot.transitions.shape[1] / smoothing.grid.stride
    return smoothing if len(smoothing.grid.mesh) < 2 * most else smoothing.sampled(min(_STRETCH, most), most)


def estimated_noise(smoothing: Smoothing, fitted: float) -> Noise:
    """Given the degrees of freedom that the model took. A variance of zero stays zero."""
    left = max(1 - fitted / max(smoothing.rows, 1), 0.1)
    return likeliest(affordable(smoothing), ("process", "measurement"), left).noise


def likeliest(sample: Smoothing, kinds: Sequence[str], left: float = 1.0) -> Smoothing:
    """By Fellner-Schall updates of some kinds of noise, given the share of freedom that the model left."""
    for _ in range(_MOST_UPDATES):
        squares = _squares(sample)
        updates: dict[str, Any] = {
            kind: _updated(getattr(sample.noise, kind), squares[kind][0] / left, squares[kind][1])
            for kind in kinds
        }
        sample = sample.under(replace(sample.noise, **{kind: new for kind, (new, _) in updates.items()}))
        if sum(gain for _, gain in updates.values()) < _SETTLED:
            break
    return sample


def freedoms(smoothing: Smoothing) -> Array:
    """(d,): the degrees of freedom that the model's own errors take up in each coordinate."""
    return _squares(smoothing)["process"][1]


def process_freedom(smoothing: Smoothing) -> float:
    return float(freedoms(smoothing).sum())


def _squares(smoothing: Smoothing) -> dict[str, Array]:
    """For each kind of noise: the squares that each entry explains, and is expected to."""
    grid, (_, shocks, errors) = smoothing.grid, smoothing.smoothed
    of_shocks, of_errors = smoothing.filter.leverages()
    present = (grid.readings.weights > 0) & (grid.slack == 0)[:, None, None]
    of_states = (grid.slack == 0) @ np.reshape([shocks**2, of_shocks], (2, len(present), -1))
    process, drift = np.hsplit(of_states, [len(smoothing.noise.process)])
    of_errors = np.reshape([errors**2, of_errors], (2, *present.shape))
    return {"process": process, "drift": drift, "measurement": np.einsum("knct,nct->kc", of_errors, present)}


def _updated(variances: Array, seen: Array, freedom: Array) -> tuple[Array, float]:
    """The next variances, and about how much likelihood they gain."""
    if not (free := (variances > 0) & (freedom > 0)).any():
        return variances, 0.0
    old, freedom = variances[free], freedom[free]
    own = np.maximum(old * seen[free] / freedom, _FLOOR)
    own = np.maximum(own, own.max() / _WIDEST_RATIO)
    prior = _PRIOR * min(freedom.mean(), 1)
    variances = variances.copy()
    variances[free] = new = (freedom * own + prior * np.exp(np.log(own).mean())) / (freedom + prior)
    return variances, float(freedom @ np.log(new / old) ** 2 / 2)
