"""Checks a fit: what in its residuals is no noise, and whether its samples are enough to tell."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from symham.learning.evidence import Samples
from symham.learning.fitted import Fitted
from symham.learning.frames import Frames
from symham.learning.neighbours import Cells, normalised, views_of
from symham.learning.pieces import degree_of
from symham.learning.summary import errors_between_lines, held_out_errors, moving, off_leaves
from symham.learning.typos import rounding_errors
from symham.runtime.functionals import Array

_MOST_ENTRIES = 40_000
_CLEAR, _LIKELY = 4.6, 3.0  # Standard deviations.
_MATERIAL = 0.004  # Of a component's size.
_LEAST = 2e-6  # Of that size: searches end at about this misfit.
_HANDFUL, _FEW, _SOME = 12, 30, 100  # Samples.
_STRUCTURES = 30.0
_COARSE, _LOST = 10, 0.9  # Lines of a grid, and the error at which one that is left out is lost.
_UNSEEN = 16.0  # Degrees of freedom: a misfit as large as they would cause goes unnoticed.


@dataclass(frozen=True, eq=False)
class Findings:
    """(d,) errors that the posterior does not know of, and the warnings to give."""

    unresolved: Array
    doubts: tuple[str, ...]


def findings(model: Fitted, samples: Samples) -> Findings:
    names, given = model.system.chart.names, samples.groups
    # Each site of a state is a sample of the law that the sites share.
    everything = given * min((1 if p.permutations else len(p.sites) for p in model.layout.parts), default=1)
    samples = samples.at_most(max(_MOST_ENTRIES // len(names), 500))
    residuals = samples.velocities - samples.field_of(model)
    # In the metric, a chart's poles have no more say than other places.
    lengths, judged = np.sqrt(Frames(model, samples.states).metric_diagonal()), moving(samples)
    relative = residuals * lengths / np.where(judged, _sizes(samples.velocities * lengths), np.inf)
    scores, shared = _agreement(samples.states, relative)
    scores *= given**2 > len(names)  # Among thousands of components, a few samples agree on some by chance.
    sizes = _sizes(samples.velocities)
    left = _sizes(relative) ** 2  # Cells share only the smoothest part of a misfit.
    unresolved = sizes**2 * (np.minimum(4 * shared, left) * (scores > _LIKELY) + _UNSEEN * left / everything)
    doubts, steps = [], rounding_errors(samples.velocities) / np.where(judged, sizes, 1)
    if (structured := (scores > _CLEAR) & (shared > _MATERIAL**2 + steps**2)).any():
        c = int(np.argmax(shared * structured))
        doubts.append(
            f"The model does not explain the rate of {names[c]}: {np.sqrt(shared[c]):.1%} of it is left, and "
            f"that is not noise, since neighbouring samples agree on it. {_cause(model, samples, residuals)}"
        )
    # On a wall two or three samples hold all of the signal, and the others say nothing of it.
    squares = (samples.velocities / np.where(judged, sizes, 1)) ** 2
    telling = np.minimum(everything, 3 * everything / np.mean(squares**2, axis=0).clip(1))
    if everything < _SOME and telling.min() < _FEW and (errors := held_out_errors(model)) is not None:
        unresolved += _luck(errors, everything) * judged * sizes**2 * errors.clip(1, 3) ** 2
        # So few leave a sixth of the states outside their range, where only a simple law can be trusted.
        is_bare = everything <= _HANDFUL and degree_of(model.kernel) > 2
        if (unsettled := judged & ((_luck(errors, telling) > 0.5) | (is_bare & (errors > 0.01)))).any():
            c = int(np.argmax(errors * unsettled))
            doubts.append(
                f"{given} samples cannot settle the rate of {names[c]}, whose held-out error is "
                f"{errors[c]:.2g}. Give more samples, or what you know of the Hamiltonian."
            )
    gaps = np.sqrt(np.maximum(errors_between_lines(model, _COARSE) ** 2 - 2 * left, 0))
    if gaps.max() > _LOST:
        # Then the other components may be right on the lines alone, as where they see a difference.
        unresolved += (sizes / 8 * (gaps > _LEAST)) ** 2
        doubts.append(
            f"The states lie on a grid that is too coarse for the rate of {names[gaps.argmax()]}: the "
            "other lines say nothing of one that is left out. Give states between the lines."
        )
    return Findings(
        np.sqrt(unresolved + (sizes * max(model.rounding_floor, _LEAST * bool(model.kernel))) ** 2),
        tuple(doubts),
    )


def _luck(errors: Array, counts: Any) -> Array:
    """The chance that one of the structures tried would predict so few samples this well."""
    return np.minimum(_STRUCTURES * np.minimum(errors, 1) ** np.maximum((counts - 3) / 2, 0.5), 1) * (
        counts < _FEW
    )


def _sizes(vectors: Array) -> Array:
    return np.sqrt(np.mean(vectors**2, axis=0))


def _agreement(states: Array, residuals: Array) -> tuple[Array, Array]:
    """For each component, how clearly neighbours agree at best, and the mean square on which they do."""
    views = [Cells(points).agreement(residuals) for _, points in views_of(states)]
    scores, shared = np.vstack([normalised(x) for x, _ in views]), np.vstack([x for _, x in views])
    clear = scores >= np.minimum(scores.max(axis=0), _CLEAR)
    return scores.max(axis=0), np.max(shared * clear, axis=0).clip(0, np.mean(residuals**2, axis=0))


def _cause(model: Fitted, samples: Samples, residuals: Array) -> str:
    """Friction shrinks volumes, so what it leaves points towards the middle of the data."""
    offsets = samples.coordinates - samples.coordinates.mean(axis=0)
    inward = -np.sum(residuals * offsets / np.where(np.ptp(offsets, axis=0), offsets.var(axis=0), 1), axis=1)
    if inward.mean() > _CLEAR * inward.std() / np.sqrt(len(inward)):
        return "The likely cause is friction that is not among the `forces`, or else a wrong bracket."
    if off_leaves(model, samples) ** 2 > 0.5 * np.sum(residuals**2) / np.sum(samples.velocities**2):
        return "The velocities leave the bracket's leaves: the likely cause is a wrong bracket, or friction."
    return (
        "Likely causes are a wrong bracket, friction or another force that was not declared, "
        "or detail that is too fine for the kernel or the samples."
    )
