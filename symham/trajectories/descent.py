"""Fits a model to its own simulations, by Gauss-Newton steps inside a trust region."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import scipy
import sympy as sp

from symham.dynamics.field import Field
from symham.errors import InputError, NumericalError
from symham.runtime.functionals import Array
from symham.trajectories.regression import Regression, Span
from symham.trajectories.simulations import Simulation
from symham.trajectories.smoothing import Smoothing

_SETTLED = 0.1  # A gain in the misfit that never counts.
_POOR, _GOOD = 0.25, 0.75  # Of the gain that a step promised.
_DEPENDENT = 1e-13


@dataclass(frozen=True, eq=False)
class Descent:
    """A model as one vector: the weights of the kernel's functions, the forces' factors and the parameters.

    The objective is a simulation's misfit + shift |weights|^2 + anchor |place|^2. Where its residuals count
    many times over, a change of the weights does too, or a curve would take any shape to imitate them.

    Attributes:
        around: The model at the origin, but for its numbers.
        span: The kernel's functions.
        free: The parameters that move.
        origin: (n,): the first vector.
        axes: (n, k): changes of it that are equally large, in the sense that the trust region has.
        place: (k,): how far it has gone along each.
    """

    around: Field
    span: Span
    free: tuple[sp.Symbol, ...]
    origin: Array
    axes: Array
    place: Array
    shift: float
    anchor: float
    repeats: float = 0.0

    @classmethod
    def at(cls, dynamics: Field, regression: Regression, shift: float, anchor: float) -> "Descent":
        """From a model near a regression, which says how large a change is: with no anchor, entrywise."""
        if dynamics.kernel != regression.span.kernel:
            dynamics = regression.step(shift, 0.0)[0].result()
        span, free, metric = regression.span, regression.free, regression.products[:-2, :-2].copy()
        metric[np.diag_indices(len(span.basis))] += shift
        metric = metric if anchor else np.diag(metric.diagonal())
        sizes = np.sqrt(metric.diagonal())
        scales = np.divide(1, sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        values, vectors = np.linalg.eigh(metric * np.outer(scales, scales))
        axes = scales[:, None] * vectors[:, values > _DEPENDENT] / np.sqrt(values[values > _DEPENDENT])
        weights = span.weights_of(dynamics)
        origin = np.concatenate(
            [weights, dynamics.force_coefficients, [dynamics.parameters[s] for s in free]]
        )
        return cls(dynamics, span, free, origin, axes, np.zeros(axes.shape[1]), shift, anchor)

    @property
    def dynamics(self) -> Field:
        ends = np.cumsum([len(self.span.basis), len(self.around.forces)])
        weights, factors, values = np.split(self.origin + self.axes @ self.place, ends)
        fitted = replace(
            self.around, expansions=self.span.basis.expansions(weights), force_coefficients=factors
        )
        return fitted.with_values(dict(zip(self.free, values.tolist(), strict=True))) if self.free else fitted

    @property
    def _weights(self) -> Array:
        return (self.origin + self.axes @ self.place)[: len(self.span.basis)]

    @property
    def _penalty(self) -> float:
        change = self.axes[: len(self.span.basis)] @ self.place
        norm = self._weights @ self._weights + self.repeats * change @ change
        return float(self.shift * norm + self.anchor * self.place @ self.place)

    def fitted(self, simulation: Simulation, steps: int, least: float) -> tuple["Descent", Simulation]:
        """After so many steps, or when none that can be trusted gains a ``least`` share of the misfit."""
        descent, radius = self, np.inf
        for _ in range(steps):
            regression = Regression.of(simulation.smoothing, self.span, self.free)
            if self.around.layout.unknown_forces:
                descent = replace(descent, repeats=max(regression.rows / simulation.independent - 1, 0))
            quadratic, before = descent._quadratic(regression), simulation.misfit + descent._penalty
            tolerance, full = _SETTLED + least * regression.rows, quadratic.step(np.inf)[1]
            while True:
                (step, promised), gain = quadratic.step(radius), -np.inf
                moved, length = replace(descent, place=descent.place + step), float(np.linalg.norm(step))
                with suppress(InputError, NumericalError):  # A step may meet a singularity.
                    trial = simulation.under(moved.dynamics, promised / full if full else 1)
                    gain = before - trial.misfit - moved._penalty
                if not gain > _POOR * promised:
                    radius = length / 3
                elif gain > _GOOD * promised:
                    radius = max(radius, 3 * length)
                if gain > 0 or not promised > tolerance:
                    break
            if gain > 0:
                descent, simulation = moved, trial.reweighed()
            if not max(gain, promised) > tolerance:
                break
        return descent, simulation

    def summed_out(self, smoothing: Smoothing) -> float:
        """What a sum over all models nearby adds to minus twice the log likelihood of some noise."""
        quadratic = self._quadratic(Regression.of(smoothing, self.span, self.free))
        return float(np.log(quadratic.curvatures).sum()) - quadratic.step(np.inf)[1]

    def _quadratic(self, regression: Regression) -> "_Quadratic":
        axes, of_kernel, shift = self.axes, self.axes[: len(self.span.basis)], (1 + self.repeats) * self.shift
        curvature = axes.T @ regression.products[:-2, :-2] @ axes + shift * of_kernel.T @ of_kernel
        centre = self.origin[: len(of_kernel)] * self.repeats / (1 + self.repeats)
        pull = regression.products[-1, :-2] @ axes - shift * (self._weights - centre) @ of_kernel
        values, vectors = np.linalg.eigh(curvature)
        values = values.clip(_DEPENDENT * values.max(initial=0)) + self.anchor + np.finfo(float).tiny
        return _Quadratic(values, vectors, (pull - self.anchor * self.place) @ vectors)


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """The gain 2 pulls . y - curvatures . y^2 of a step y along some directions."""

    curvatures: Array
    directions: Array
    pulls: Array

    def step(self, radius: float) -> tuple[Array, float]:
        """The best that is no longer than a radius, and its gain."""

        def excess(damping: float) -> float:
            return float(1 / np.linalg.norm(self.pulls / (self.curvatures + damping)) - 1 / radius)

        y = self.pulls / self.curvatures
        if np.linalg.norm(y) > 1.01 * radius:
            y = self.pulls / (
                self.curvatures
                + scipy.optimize.brentq(
                    excess, 0, 2 * np.linalg.norm(self.pulls) / radius, xtol=1e-300, rtol=1e-3
                )
            )
        return self.directions @ y, float(y @ (2 * self.pulls - self.curvatures * y))
