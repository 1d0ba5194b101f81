"""The standard errors of a fit to trajectories, and what its error bars need."""

from dataclasses import replace

import numpy as np

from symham.dynamics.field import Field
from symham.learning.fitted import Fitted, Request, Training
from symham.learning.pieces import degree_of
from symham.learning.posterior import Posterior
from symham.runtime.functionals import Array
from symham.solvers.sources import spread_choice
from symham.trajectories.doubts import vagueness
from symham.trajectories.identifiability import examined
from symham.trajectories.joining import ANCHOR, Outcome
from symham.trajectories.regression import Regression
from symham.trajectories.tuning import Progress, integrals_of

_BRIEF = 1 / 8  # Of a coarse span.
_LEAST = 2e-6  # Of the field: searches end at about this error.
_UNSEEN = 100.0  # Degrees of freedom: a harmonic as large as they would cause goes unnoticed.
_PROBES = 200
_KEPT_ROWS = 12_000  # For formulas. Error bars use the sums over all rows.


def with_uncertainty(model: Field, state: Progress, best: Outcome, request: Request) -> Fitted:
    """The ``best`` model with its errors. They grow where residuals are correlated, and never shrink."""
    problem, smoothing, dynamics = state.problem, state.smoothing, best.smoothing.dynamics
    unit, d = integrals_of(smoothing)[1], dynamics.system.dimension
    regression, count = _regression(state, best), smoothing.rows / d
    regression = replace(
        regression, products=regression.products * unit**2, scores=regression.scores * unit**2
    )
    step, shift = regression.step(state.shift * unit**2)
    robust, variance = regression.sandwich(step, shift)
    # A fit that is not the likeliest is less certain, by about as much as it differs from that.
    likeliest = [
        *step.solution.coefficients[: len(dynamics.forces)],
        *(step.change + [step.around.parameters[s] for s in state.free]),
    ]
    changes = np.subtract(
        likeliest, [*dynamics.force_coefficients, *(dynamics.parameters[s] for s in state.free)]
    )
    errors = np.hypot(np.maximum(step.errors(), robust), changes * (best.errors is not None)).tolist()
    undetermined = {
        *examined(smoothing, state.smooth_kernel, problem.estimated).undetermined,
        *state.settings.known.held,
    }
    named = dict(zip([*dynamics.force_names, *state.free], errors, strict=True)) | dict.fromkeys(
        undetermined, np.inf
    )
    ridge = problem.ridge_for(count) or (shift / count if dynamics.kernel else None)
    report = replace(
        step.report(ridge, problem.estimated, undetermined),
        count=count,
        variance=max(step.solution.variance, variance),
        parameter_errors={symbol: named[symbol] for symbol in problem.estimated},
        force_errors=tuple(named[name] for name in dynamics.force_names),
    )
    evidence, own = integrals_of(smoothing, _KEPT_ROWS, len(smoothing.grid.mesh))
    evidence = replace(
        evidence, weights=evidence.weights * (unit / own), values=evidence.values * (unit / own)
    )
    points = np.delete(evidence.states, np.arange(d, d + smoothing.grid.switches.width), axis=1)
    training = Training(replace(evidence, states=points), step.solution.factor, request)
    fitted = Fitted.of(model, report, training)
    if not (request.structure or request.kernel):
        return fitted
    z, inputs = model.split(points[spread_choice(len(points), min(len(points), _PROBES))])
    spreads = Posterior.of(fitted).field_std(z, inputs)
    # The posterior spreads its doubt evenly, but errors gather at a kink or a peak, wherever that is.
    unresolved = np.hypot(_unresolved(state), np.mean(spreads, axis=0) * np.isinf(degree_of(model.kernel)))
    found = vagueness(state, z, spreads) if request.structure else ()
    return replace(fitted, report=replace(report, unresolved=unresolved, doubts=tuple(found)))


def _unresolved(state: Progress) -> Array:
    """(d,): the error of the field that would cause the model's errors, if it changes quickly on the path."""
    smoothing, scales = state.smoothing, state.smoothing.grid.sensors.states
    brief = max(smoothing.grid.mesh.usual_length, _BRIEF * state.measurements.resolution.coarse)
    is_quadratic = state.structure and degree_of(smoothing.dynamics.kernel) <= 2
    unseen = is_quadratic * _UNSEEN * state.level**2 / smoothing.rows
    squares = smoothing.noise.process / brief + (_LEAST**2 + unseen) * smoothing.shot.field[:, -1] ** 2
    return np.sqrt(
        np.mean(squares * scales.stretch(scales.unscaled(smoothing.shot.path[:, -1])) ** 2, axis=0)
    )


def _regression(state: Progress, best: Outcome) -> Regression:
    """One whose rows are nearly independent. Those of a simulation are not, if its residuals wander."""
    assert state.stride is not None
    if best.errors is None:
        return state.stride.regression
    regression = Regression.of(best.errors, state.stepper.span, state.free)
    anchor = np.pad(ANCHOR * state.stride.regression.seen_from(best.errors.dynamics), (0, 1))
    return replace(regression, products=regression.products + anchor)
