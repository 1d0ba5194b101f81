"""A Gauss-Newton step on the model and the path together."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from symham.dynamics.field import Field
from symham.errors import InputError
from symham.runtime.functionals import Array
from symham.trajectories.noise import affordable
from symham.trajectories.regression import Regression, Span
from symham.trajectories.smoothing import Smoothing

_SHARE = 0.1  # Of a step that failed.
_WORSE = 3.0
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Stepper:
    """What steps hold fixed.

    Attributes:
        span: The kernel's functions.
        free: The parameters that move.
        shift: The weight of the kernel part's squared norm, beside rows of unit variance.
        extra: For a model, what to add to the products of a regression around it.
    """

    span: Span
    free: tuple[sp.Symbol, ...]
    shift: float
    extra: Callable[[Field], Array | float] = lambda _: 0.0

    def taken(self, smoothing: Smoothing, regression: Regression | None = None) -> "Stride":
        """The full step, a second from where that ends, or a shorter one: the first to keep its promise."""
        regression, ceiling = regression or Regression.of(smoothing, self.span, self.free), 0.0
        longest = 0.0
        for trial, promised, distance in self._trials(smoothing, regression):
            if promised > _WORSE * (smoothing.misfit + smoothing.rows):  # The step is not linear at all.
                continue
            # The misfit may rise only as far as the kernel's norm asks for.
            ceiling = ceiling or max(smoothing.misfit, promised + 0.25 * distance)
            stride, longest = Stride(trial, regression, distance), max(longest, distance)
            if (
                trial.misfit
                < min(promised + 0.75 * max(distance, smoothing.misfit - promised), ceiling)
                + stride.tolerance / 2
            ):
                return stride
        return Stride(smoothing, regression, longest or np.inf, stalled=True)

    def full(
        self, smoothing: Smoothing, regression: Regression, share: float = 1.0
    ) -> tuple[Smoothing, float, float]:
        """The model and the path after a step, the misfit that it promises, and its squared length."""
        step = regression.step(self.shift, share, self.extra(smoothing.dynamics))[0]
        path, residuals = smoothing.predicted(dynamics := step.result())
        promised, distance = (float(np.sum(r**2)) for r in (residuals, residuals - smoothing.residuals))
        return smoothing.moved(path - smoothing.shot.path, dynamics), promised, distance

    def _trials(
        self, smoothing: Smoothing, regression: Regression
    ) -> Iterator[tuple[Smoothing, float, float]]:
        # A step may meet a singularity.
        with suppress(InputError):
            trial, promised, distance = self.full(smoothing, regression)
            yield trial, promised, distance
            yield (trial := trial.settled(4)), promised, distance
            yield (
                self.full(trial, Regression.of(trial, self.span, self.free))[0].settled(2),
                promised,
                distance,
            )
        with suppress(InputError):
            trial, promised, distance = self.full(smoothing, regression, _SHARE)
            yield trial.settled(3), promised, distance


@dataclass(frozen=True, eq=False)
class Stride:
    """Where a step ended.

    Attributes:
        smoothing: The model and its path.
        regression: That from which it started.
        distance: By how much it changed the rows' predictions, squared and in units of their variance.
        stalled: Whether no step gained what it promised. The distance is then that of the longest.
    """

    smoothing: Smoothing
    regression: Regression
    distance: float
    stalled: bool = False

    @property
    def tolerance(self) -> float:
        """A distance that the data cannot tell from none, or that the solver's rounding errors reach."""
        return 0.2 + 1e-3 * self.regression.rows + _ROUNDING * self.regression.products[-2, -2]

    @property
    def is_settled(self) -> bool:
        return self.distance < self.tolerance


def bias(smoothing: Smoothing, regression: Regression) -> Array:
    """What to add to a regression's products, so that it maximises the likelihood with the path summed out.

    The likeliest path takes up some of the noise, and would reward constants that let it take up more: less
    friction, or a larger gain. The slope of the rows' log determinant makes up for that.
    """
    dynamics, sample, rank = smoothing.dynamics, affordable(smoothing), len(regression.span.basis)
    matrix, forces = np.zeros_like(regression.products[1:, 1:]), len(dynamics.forces)
    values = [*dynamics.force_coefficients, *(dynamics.parameters[symbol] for symbol in regression.free)]
    for k, value in enumerate(values):
        if not (information := regression.products[rank + k, rank + k]):
            continue
        change = 1e-6 * abs(value) or 1e-3 / np.sqrt(information)
        nudged = (
            replace(
                dynamics, force_coefficients=dynamics.force_coefficients + change * (np.arange(forces) == k)
            )
            if k < forces
            else dynamics.with_values({regression.free[k - forces]: value + change})
        )
        other = sample.of(nudged)
        slope = (other.complexity(sample.telling) - sample.complexity(sample.telling)) / change
        matrix[-1, rank + k] = matrix[rank + k, -1] = -slope / 2 * smoothing.rows / sample.rows
    return matrix
