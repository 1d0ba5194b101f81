"""k-fold cross-validation on a grid of length scales and ridges."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symham.algebra.expressions import as_sequence, shown
from symham.declare.kernel import Kernel
from symham.declare.system import System
from symham.errors import InputError
from symham.kernels import Gaussian, with_length_scale
from symham.learning.evidence import Samples
from symham.learning.fitting import learned
from symham.learning.frames import Frames
from symham.learning.problem import Problem, Ridge
from symham.model.fitted import Model
from symham.runtime.functionals import Array, Indices
from symham.runtime.progress import progress
from symham.runtime.threads import parallel_map, serial_blas
from symham.solvers.folds import held_out_errors
from symham.solvers.observations import Gram

# With more rows, one length scale at a time has work for all cores, and takes less memory.
_MOST_ROWS_SIDE_BY_SIDE = 2000


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The outcome of `cross_validate`.

    Attributes:
        length_scales: Those that were tried.
        ridges: Those that were tried. A schedule is given by its ridge for all samples.
        scores: ``scores[i, j]``, for length scale i and ridge j, is the squared error in the metric, averaged
            over all samples, each predicted by the fit without its fold.
        model: The best pair, refitted to all samples.
    """

    length_scales: Array
    ridges: Array
    scores: Array
    model: Model

    def __repr__(self) -> str:
        rows, columns = self.scores.shape
        best = f"{self.model.kernel}, ridge {self.model.ridge:.3g}"
        return f"CrossValidation({rows} x {columns}, best score {self.scores.min():.3g} with {best})"

    def _repr_latex_(self) -> str:
        best = rf"\lambda = {self.model.ridge:.3g}, \quad \text{{score}} = {self.scores.min():.3g}"
        return rf"{self.model._repr_latex_()[:-1]}, \quad {best}$"


@serial_blas()
def cross_validate(
    system: System,
    z: ArrayLike,
    zdot: ArrayLike,
    length_scales: Sequence[float],
    ridges: Sequence[Ridge],
    kernel: Kernel | None = None,
    folds: int | ArrayLike = 5,
) -> CrossValidation:
    """Score every pair of a length scale and a ridge, with one factorisation for each length scale.

    Args:
        system: The system.
        z: (n, d) states.
        zdot: (n, d) velocities.
        length_scales: The values to try.
        ridges: The values to try: numbers, or schedules, which each fit applies to its own number of samples.
        kernel: By default a Gaussian. The length scale fills what it leaves as ``None``, or replaces its own.
        folds: A number of folds, which are drawn at random with a fixed seed, or a label for each sample.
    """
    scales, ridges = _values(length_scales, "length_scales"), _values(ridges, "ridges")
    if not scales or not ridges or any(value is None for value in scales + ridges) or kernel is False:
        raise InputError("Cross-validation needs a kernel, at least one length scale and at least one ridge.")
    problems = [Problem.declared(system, kernel, ridge) for ridge in ridges]
    blank = problems[0].blank
    trials = [replace(blank, kernel=with_length_scale(kernel or Gaussian(), scale)) for scale in scales]
    samples = Samples.checked(blank, z, zdot)
    members, count = _members(folds, samples.groups), samples.groups
    sizes = [count - len(fold) for fold in members]
    shifts = np.array([[problem.ridge_for(size) for problem in problems] for size in sizes]) * np.c_[sizes]

    observations = samples.observations(blank)
    rows = np.arange(len(observations)).reshape(count, -1)
    fold_rows = [rows[fold].ravel() for fold in members]
    frames = Frames(blank, samples.states)
    unreached = frames.out_of_reach(frames.whitening(None), samples.velocities[:, :, None])
    with progress("Cross-validating", len(trials)) as bar:

        def errors(loops: Any) -> Array:
            found = held_out_errors(Gram(observations, loops), fold_rows, shifts)
            bar.update()
            return found

        mapped = parallel_map if rows.size <= _MOST_ROWS_SIDE_BY_SIDE else map
        scores = (
            np.array(list(mapped(errors, [trial.loops for trial in trials]))) + np.sum(unreached**2)
        ) / count

    i, j = np.unravel_index(scores.argmin(), scores.shape)
    model = Model.holding(learned(replace(problems[j], blank=trials[i]), samples)[0])
    tried = np.array([problem.ridge_for(count) for problem in problems])
    return CrossValidation(np.array(scales, float), tried, scores, model)


def _values(given: Any, what: str) -> tuple[Any, ...]:
    return (given,) if isinstance(given, numbers.Real) or callable(given) else as_sequence(given, what)


def _members(folds: Any, count: int) -> list[Indices]:
    """The samples in each fold."""
    if isinstance(folds, numbers.Integral):
        if not 2 <= int(folds) <= count:
            raise InputError(f"With {count} samples there can be 2 to {count} folds, not {folds}.")
        labels = np.random.default_rng(0).permutation(count) % int(folds)
    else:
        labels = np.asarray(folds)
    try:
        _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    except TypeError:  # Missing labels among others cannot be ordered.
        sizes = np.empty(0, int)
    if labels.shape != (count,) or len(sizes) < 2 or np.any(np.asarray(folds) != np.asarray(folds)):
        raise InputError(
            f"folds must be a number, or {count} labels, none missing and not all equal, "
            f"but got {shown(folds, 60)}."
        )
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
