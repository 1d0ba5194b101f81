"""Adds samples to a model, reusing what its solver left."""

from dataclasses import replace
from typing import Any

from symham.errors import InputError, NumericalError
from symham.learning.estimation import Step, settled
from symham.learning.evidence import Samples
from symham.model import Model
from symham.runtime.solving.dense import Bordered, refined
from symham.runtime.solving.lowrank import Reduction
from symham.runtime.solving.observations import Gram
from symham.runtime.solving.solution import Solution
from symham.runtime.threads import serial_blas

# The pivots were not chosen for the new samples. The low-rank solver's own bound is cautious by far more.
_SLACK = 8
_MOST_NEW = 0.25  # Beside the old rows. For more, a new dense factor is as quick.


@serial_blas()
def updated(model: Model, z: Any, zdot: Any, weights: Any) -> Model:
    if not isinstance(model.samples, Samples):
        raise InputError(
            "Only a model that `fit` made for this system can be updated. Fit all the data again."
        )
    new = replace(Samples.checked(model, z, zdot, weights), scales=model.samples.scales)
    if not new.groups:
        return model
    samples, count = model.samples.joined(new), (model.count or model.samples.count) + new.count
    shift = (model.ridge or 0) * count
    if solution := None if model.free else _extended(model, samples, new, shift):
        step = Step(model, (), solution)
    elif model.reduction:
        raise NumericalError(
            "This model kept only sums over its samples, and "
            + ("they depend on its estimates." if model.free else "its pivots do not cover the new ones.")
            + " Fit all the data again."
        )
    else:
        step = settled(
            model, samples, model.free, shift, "auto" if model.method != "iterative" else "iterative"
        )
    streamed = {"reduction": step.solution.factor, "count": count} if model.reduction else {}
    result: Any = step.result()
    fitted = replace(
        result, samples=samples, **step.report(model.parameter_errors, model.undetermined), **streamed
    )
    return fitted.keeping(step.solution.factor)


def _extended(model: Model, samples: Samples, new: Samples, shift: float) -> Solution | None:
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
    return refined(gram, shift, Bordered.of(factor, gram, shift)) if same_rank else None
