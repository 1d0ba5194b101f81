"""Adds samples to a model, reusing what its solver left."""

from dataclasses import replace
from typing import Any

from symham.errors import InputError, NumericalError
from symham.learning.estimation import Step, settled
from symham.learning.evidence import Samples
from symham.learning.fitted import Fitted, Training
from symham.runtime.threads import serial_blas
from symham.solvers.dense import refined
from symham.solvers.lowrank import Reduction
from symham.solvers.observations import Gram
from symham.solvers.solution import Solution

# The pivots were not chosen for the new samples. The low-rank solver's own bound is cautious by far more.
_SLACK = 8
_MOST_NEW = 0.25  # Beside the old rows. For more, a new dense factor is as quick.


@serial_blas()
def updated(model: Fitted, z: Any, zdot: Any, weights: Any) -> Fitted:
    if not model.training or not isinstance(old := model.training.evidence, Samples):
        raise InputError(
            "Only a model that `fit` made for this system can be updated. Fit all the data again."
        )
    new, report = replace(Samples.checked(model, z, zdot, weights), noise=old.noise), model.report
    if not new.groups:
        return model
    samples, count, streamed = (
        old.joined(new),
        (report.count or old.count) + new.count,
        model.training.reduction,
    )
    shift = (report.ridge or 0) * count
    if solution := None if model.free else _extended(model, samples, new, shift):
        step = Step(model, (), solution)
    elif streamed:
        raise NumericalError(
            "This model kept only sums over its samples, and "
            + ("they depend on its estimates." if model.free else "its pivots do not cover the new ones.")
            + " Fit all the data again."
        )
    else:
        step = settled(
            model, samples, model.free, shift, "iterative" if report.method == "iterative" else "auto"
        )
    report = step.report(report.ridge, tuple(report.parameter_errors), model.undetermined)
    training = Training(samples, step.solution.factor if streamed else None)
    fitted = Fitted.of(step.result(), replace(report, count=count if streamed else None), training)
    return fitted.keeping(step.solution.factor)


def _extended(model: Fitted, samples: Samples, new: Samples, shift: float) -> Solution | None:
    """The solution for all samples from the factor for the old ones, if that can be done."""
    factor = model.factor
    if isinstance(factor, Reduction):
        reduction = Reduction(
            factor.basis, factor.moments + new.source(model).streamed(model.loops, factor.basis).moments
        )
        return reduction.solution(shift) if reduction.covers(shift, _SLACK) else None
    if factor is None or new.groups > _MOST_NEW * (old := samples.groups - new.groups):
        return None
    gram = Gram(samples.observations(model), model.loops)
    same_rank = len(gram) * old == len(factor) * samples.groups
    return refined(gram, shift, factor.extended(gram, shift)) if same_rank else None
