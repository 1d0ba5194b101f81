"""The errors that a posterior leaves out when it takes tuned settings as certain.

The samples vouch for a structure and its length scales only where they lie, and only as far as their number
and their noise allow.
"""

from functools import cached_property

import numpy as np
import scipy

from symham.dynamics.evaluation import values_of
from symham.dynamics.field import Field
from symham.kernels import Gaussian
from symham.learning.evidence import Samples
from symham.learning.fitted import Fitted
from symham.learning.frames import Frames, drift
from symham.learning.knobs import half_width
from symham.learning.summary import errors_between_lines
from symham.runtime.functionals import Array
from symham.runtime.threads import slices
from symham.solvers.sources import spread_choice

_MOST_GROUPS, _MOST_NODES = 4000, 250
_NEIGHBOURS, _REACH = 4, 3.0  # For each feature, and in their standard deviations.
_MOST_FEATURES, _ENTRIES_AT_ONCE = 40, 2**22
_FLATTERED = 100  # The number of rows at which tuning halves a variance.
_FURTHEST = 10.0  # Half-widths.


class Ignorance:
    """Variances to add to the posterior's, for a model whose report has ``unresolved`` errors.

    Attributes:
        widening: A factor for the posterior's variances, which settings tuned to few rows make too small.
    """

    def __init__(self, model: Fitted) -> None:
        assert model.training is not None and model.report.unresolved is not None
        self._model, self._request = model, model.training.request
        self._unresolved = np.hypot(model.report.unresolved, _between_lines(model))
        states = model.training.evidence.at_most(_MOST_GROUPS).states
        if model.training.runs:  # Among all nodes, the nearest would always be of one run.
            states = states[spread_choice(len(states), min(len(states), _MOST_NODES))]
        self._states = states
        # A kernel that was given says which features matter. One that was chosen may have missed some.
        self._seer = Field(model.system, kernel=Gaussian(1.0)) if self._request.structure else model
        parts = self._seer.layout.parts
        is_plain = len(parts) == 1 and len(parts[0].sites) == 1 and parts[0].formula.width <= _MOST_FEATURES
        is_tuned = self._request.structure or self._request.kernel is not None
        self._has_gaps, self.widening = is_plain and is_tuned, 1 + is_tuned * _FLATTERED / states.size
        self._sizes = np.sqrt(np.mean(self._learned(states) ** 2, axis=0))

    def of_field(self, states: Array) -> Array:
        """(n, d). Past the samples, what a polynomial or a wall adds to the field is as much in doubt."""
        if not (gaps := self._gaps(states)[:, None]).any():
            return np.broadcast_to(self._unresolved**2, (len(states), len(self._sizes)))
        return (
            self._unresolved**2
            + np.maximum(gaps * self._sizes, gaps.clip(0, 1) * abs(self._learned(states))) ** 2
        )

    def _learned(self, states: Array) -> Array:
        """The kernel's part of the field."""
        model = self._model
        known = drift(model, states) @ np.append(1, model.force_coefficients)
        return model.vector_field(*model.split(states)) - known

    def of_energy(self, states: Array, origins: Array) -> Array:
        """(n,), for h(state) - h(origin)."""
        if not self._has_gaps:
            return np.zeros(len(states))
        model, distances = self._model, np.sum((self._points(states) - self._points(origins)) ** 2, axis=1)
        relative = np.divide(self._unresolved, self._sizes, out=0 * self._sizes, where=self._sizes > 0)
        variances = distances * (
            min(relative.max(), 1) ** 2 + self._gaps(states) ** 2 + self._gaps(origins) ** 2
        )
        if self._request.structure:  # It may leave the Casimirs out, since no velocity depends on them.
            variances += self._between_leaves(states, origins)
        return variances * model.hamiltonian(*model.split(self._states)).var()

    def _between_leaves(self, states: Array, origins: Array) -> Array:
        """The squared change of the Casimirs in half-widths, or less near leaves whose energy is known."""
        model, casimirs = self._model, self._model.system.casimirs().finished().continuous
        widths = list(map(half_width, values_of(casimirs, model, self._states).T))
        here, there = (values_of(casimirs, model, x) / widths for x in (states, origins))
        squares, samples = np.sum((here - there) ** 2, axis=1), model.evidence_for("error bars")
        if not (casimirs and isinstance(samples, Samples) and (known := samples.with_known_energy()).groups):
            return squares
        leaves = scipy.spatial.cKDTree(
            values_of(casimirs, model, known.at_most(_MOST_GROUPS).states) / widths
        )
        return np.minimum(squares, leaves.query(here)[0] ** 4 + leaves.query(there)[0] ** 4)

    def _gaps(self, states: Array) -> Array:
        """By what share the field may have changed beyond the reach of each state's nearest samples.

        Those reach only along the directions in which they are spread, so an orbit vouches for no other.
        The change is taken to grow no faster than a fourth power of the distance, in half-widths.
        """
        if not self._has_gaps or not len(states):
            return np.zeros(len(states))
        points, tree = self._points(states), self._tree
        ranks, distances = np.arange(min(_NEIGHBOURS * (tree.m + 1), tree.n)) + 1, []
        reach = _REACH + tree.m / 2  # In many dimensions every point lies at the rim of its neighbours.
        for rows in slices(len(points), _ENTRIES_AT_ONCE // (len(ranks) * tree.m) + 1):
            near = tree.data[tree.query(points[rows], ranks, eps=0.5)[1]]
            near -= (centres := near.mean(axis=1))[:, None]
            squares, axes = np.linalg.eigh(near.transpose(0, 2, 1) @ near / len(ranks))
            offsets = np.abs((points[rows] - centres)[:, None] @ axes)[:, 0]
            distances.append(np.linalg.norm((offsets - reach * np.sqrt(squares.clip(0))).clip(0), axis=1))
        return ((1 + np.concatenate(distances).clip(0, _FURTHEST)) ** 4 - 1) / 2

    def _frames(self, states: Array) -> Frames:
        return Frames(self._seer, states[:, : len(self._seer.form.variables)])

    def _points(self, states: Array) -> Array:
        return self._frames(states).points(0) / self._widths

    @cached_property
    def _widths(self) -> Array:
        return np.array(list(map(half_width, self._frames(self._states).points(0).T)))

    @cached_property
    def _tree(self) -> "scipy.spatial.cKDTree":
        return scipy.spatial.cKDTree(self._points(self._states))


def _between_lines(model: Fitted) -> Array:
    """(d,): on a grid, a share of what the model misses of a line that is left out, which doubles a gap."""
    if not (errors := errors_between_lines(model)).any():
        return errors
    samples = model.evidence_for("error bars").at_most(_MOST_GROUPS)
    assert isinstance(samples, Samples)
    seen = np.mean((samples.velocities - samples.field_of(model)) ** 2, axis=0)
    return np.sqrt(np.maximum(errors**2 * np.mean(samples.velocities**2, axis=0) - seen, 0)) * 2 / 3
