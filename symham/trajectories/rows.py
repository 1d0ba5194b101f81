"""Changes to whitened rows: their scale, and further rows that steady a search or a step."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from symham.dynamics.field import Field
from symham.learning.integrals import Integrals
from symham.runtime.functionals import Array

_DOUBT = 0.3


def scaled(rows: Integrals, factor: float) -> Integrals:
    return replace(rows, weights=rows.weights * factor, values=rows.values * factor)


def like_velocities(rows: Integrals) -> tuple[Integrals, float]:
    """The rows scaled so that the components' weights have a geometric mean of 1, and the factor."""
    weights = _component_weights(rows)
    factor = float(np.exp(-np.log(weights[weights > 0]).mean() / 2))
    return scaled(rows, factor), factor


def doubted(rows: Integrals, dynamics: Field) -> Integrals:
    """With a further row in each group, which no model can fit and which holds a share of the present misfit.

    The paths are only as good as the last model. Their errors vary smoothly along a run, and tuning would
    take them for fine detail of the field if the noise could fall to nothing at once.
    """
    ends, floor = rows.boundaries[1:], _DOUBT * np.sqrt(np.mean(rows.residuals(dynamics) ** 2))
    pointers = np.insert(rows.weights.indptr, ends, rows.weights.indptr[ends])
    shape = len(pointers) - 1, rows.weights.shape[1]
    return Integrals(
        rows.states,
        csr_array((rows.weights.data, rows.weights.indices, pointers), shape),
        np.insert(rows.values, ends, floor * np.sqrt(np.diff(rows.boundaries))),
        rows.boundaries + np.arange(rows.groups + 1),
    )


def anchored(rows: Integrals, dynamics: Field, damping: float) -> Integrals:
    """With further rows that hold the field at each node where it is: Levenberg-Marquardt damping."""
    nodes, d = rows.states.shape
    holds = np.sqrt(damping * _component_weights(rows) * rows.count / nodes)
    return Integrals(
        rows.states,
        vstack([rows.weights, diags_array(np.tile(holds, nodes))], format="csr"),
        np.append(rows.values, holds * dynamics.vector_field(rows.states)),
        np.append(rows.boundaries[:-1], len(rows.values) + d * np.arange(nodes + 1)),
    )


def _component_weights(rows: Integrals) -> Array:
    """(d,): the weight that each component of the field has in the rows. It is 1 for averages over steps."""
    weights, d = rows.weights, rows.states.shape[1]
    sums = csr_array((np.abs(weights.data), weights.indices % d, weights.indptr), (weights.shape[0], d))
    return np.sum(sums.toarray() ** 2, axis=0) / rows.count
