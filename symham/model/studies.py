"""Measures how the error of a fit falls with the number of samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy as sp

from symham.algebra.expressions import require_instance
from symham.declare.system import System
from symham.dynamics.inputs import Inputs, known_to
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.learning.frames import Frames
from symham.model.dynamics import Dynamics, exact
from symham.model.fitted import Model
from symham.model.solver import fit
from symham.runtime.functionals import Array

_FRESH_STATES = 2000


@dataclass(frozen=True, eq=False, repr=False)
class Convergence:
    """Errors against N.

    Attributes:
        sizes: (k,) numbers of samples.
        errors: (k, repeats), or (k, repeats, measures) if several errors were measured.
    """

    sizes: Array
    errors: Array

    @property
    def median(self) -> Array:
        """The median error at each size."""
        return np.median(self.errors, axis=1)

    @property
    def rate(self) -> Any:
        """The exponent of the power of N that fits the medians best."""
        return np.polyfit(np.log(self.sizes), np.log(self.median), 1)[0]

    def __repr__(self) -> str:
        rows = [*zip(map("{:,}".format, self.sizes), self.median, strict=True), ("rate", self.rate)]
        return "\n".join(
            f"{name:>10}" + "".join(f"{x:11.3g}" for x in np.atleast_1d(row)) for name, row in rows
        )


def field_error(model: Dynamics, truth: Dynamics, z: Array, inputs: Inputs = None) -> float:
    """The root-mean-square error of a field at some states, in the metric and relative to the true field."""
    for dynamics in (model, truth):
        require_instance(dynamics, Dynamics, "a model, or what `exact` returns")
    z = as_states(z, truth.system.chart, "z")[0]
    true = truth.vector_field(z, given := known_to(truth.inputs, inputs))[:, :, None]
    whitening = Frames(truth, truth.points(z, given)).whitening(None)
    error = model.vector_field(z, known_to(model.inputs, inputs))[:, :, None] - true
    return float(np.linalg.norm(whitening(error)) / np.linalg.norm(whitening(true)))


def convergence(
    system: System,
    H: sp.Expr,
    sample: Callable[[int, int], Array],
    sizes: Sequence[int],
    *,
    noise: float = 0.0,
    repeats: int = 3,
    error: Callable[[Model], Any] | None = None,
    **options: Any,
) -> Convergence:
    """Fit simulated data of several sizes, and measure each fit's error.

    Args:
        system: The system.
        H: The true Hamiltonian.
        sample: Maps a count and a seed to (count, d) states, as a catalogue entry's ``sample`` does.
        sizes: The numbers of samples.
        noise: The standard deviation of the noise on each component of the velocities.
        repeats: How many seeds to try at each size.
        error: Maps a model to one error or to several. By default, `field_error` on fresh states.
        **options: For `fit`, such as ``kernel`` and ``ridge``.
    """
    if len(set(sizes)) < 2 or repeats < 1:
        raise InputError(f"A rate needs two sizes or more and one repeat or more, not {sizes} and {repeats}.")
    truth, fresh = exact(system, H), sample(_FRESH_STATES, 0)

    def measured(size: int, seed: int) -> Any:
        z = sample(size, seed)
        zdot = truth.vector_field(z) + noise * np.random.default_rng([seed, size]).standard_normal(z.shape)
        model = fit(system, z, zdot, **options)
        return error(model) if error else field_error(model, truth, fresh)

    errors = [[measured(size, seed) for seed in range(1, repeats + 1)] for size in sizes]
    return Convergence(np.array(sizes), np.array(errors))
