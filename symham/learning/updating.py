"""Adds samples to a model, reusing what its solver left."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from symham.errors import InputError, NumericalError
from symham.kernels import Gaussian
from symham.learning.energies import anchored, has_odd_energy, without_energies
from symham.learning.estimation import Step, settled
from symham.learning.evidence import Noise, Samples
from symham.learning.fitted import Fitted, Request, Training
from symham.learning.fitting import inexact, learned, reported
from symham.learning.outliers import FAR
from symham.learning.posterior import Posterior
from symham.learning.problem import Problem
from symham.runtime.threads import serial_blas
from symham.solvers.dense import refined
from symham.solvers.lowrank import Reduction
from symham.solvers.methods import AFFORDABLE
from symham.solvers.observations import Gram
from symham.solvers.solution import Solution

# The pivots were not chosen for the new samples. The low-rank solver's own bound is cautious by far more.
_SLACK = 8
_GROWTH = 1.5  # So many times the samples may show what the old ones could not.
_MOST_COMPARED = 5000
_MOST_NEW = 0.25  # Beside the old rows. For more, a new dense factor is as quick.


@serial_blas()
def updated(
    model: Fitted,
    z: Any,
    zdot: Any,
    weights: Any,
    retune: bool | None,
    inputs: Any = None,
    energies: Any = None,
) -> Fitted:
    if not (training := model.training) or not isinstance(old := training.evidence, Samples):
        raise InputError(
            "Only a model that `fit` made for this system can be updated. Fit all the data again."
        )
    if not (new := Samples.checked(model, z, zdot, weights, inputs, energies)).groups:
        return model
    request, whole = training.request, model.report.count is None
    if retune and not whole:
        raise InputError("This model kept only sums over its samples, so it cannot be tuned again.")
    first_row = training.rows or old.groups
    rows = first_row + (new.groups if weights is None else np.size(weights))
    had, more = (samples.with_known_energy().groups for samples in (old, new))
    if more and not had and (retune is False or not whole):
        raise InputError("A model's first energies need their noise estimated, so it must be tuned again.")
    odd = has_odd_energy(model, replace(new, noise=old.noise))
    if is_levelled := retune is not False and whole and (odd or had + more > _GROWTH * had):
        retune, old = True, replace(old, energies=old.all_energies)
    elif retune is None and whole and request:
        retune = old.count + new.count > _GROWTH * request.count or _is_surprised(
            model, new.under(old.noise, model)
        )
    if retune and (request or is_levelled):
        fitted, aside = _retuned(model, replace(old, noise=Noise(), steadiness=None).joined(new), request)
        earlier = np.delete(np.arange(first_row), model.report.outliers)[: old.groups]
        outliers = [
            model.report.outliers,
            earlier[aside.rows_in(model, old.coordinates, old.velocities, model.split(old.states)[1])],
        ]
        outliers.append(first_row + aside.rows_in(model, z, zdot, inputs))
        return fitted.numbered(np.sort(np.concatenate(outliers)), rows)
    new, rejected = new.under(old.noise, model), np.array(model.report.outliers, np.intp)
    if request and (retune is False or not whole):  # Otherwise the model has borne them all out.
        new, aside = new.parted(partial(_gross_errors, model=model, old=old.at_most(_MOST_COMPARED)))
        rejected = np.append(rejected, first_row + aside.rows_in(model, z, zdot, inputs))
    return (_with_same_settings(model, old, new, training) if new.groups else model).numbered(rejected, rows)


def _gross_errors(new: Samples, model: Fitted, old: Samples) -> tuple[Samples, Any]:
    """A screen for new samples, however few, beside the old."""
    return new, old.joined(new).unlike([model], old.noise, gross=True)[1][old.groups :]


def _is_surprised(model: Fitted, new: Samples) -> bool:
    """Whether new samples are further from the model than its noise and its error bars allow."""
    new = new.at_most(_MOST_COMPARED)
    squares = new.residuals(model) ** 2
    for spread in (False, True):  # Error bars are dear, and seldom needed.
        bars = (
            new.misfit(model, new.velocities - Posterior.of(model).field_std(*model.split(new.states)))
            if spread
            else 0.0
        )
        ratios = squares / (model.report.variance + bars**2)
        if ratios.max() < FAR**2 and ratios.mean(axis=0).max() < 1.5 + FAR * np.sqrt(2 / new.groups):
            return False
    return True


def _retuned(model: Fitted, samples: Samples, request: Request) -> tuple[Fitted, Samples]:
    kernel = Gaussian() if request.structure else request.kernel or model.kernel
    blank = replace(
        without_energies(model.bare), kernel=kernel, force_coefficients=0 * model.force_coefficients
    )
    problem = Problem(
        blank, tuple(model.report.parameter_errors), None if request.ridge else model.report.ridge, "auto"
    )
    return learned(problem, samples.merged(), request.structure)


def _with_same_settings(model: Fitted, old: Samples, new: Samples, training: Training) -> Fitted:
    report, samples = model.report, old.joined(new)
    shift = (report.ridge or 0) * (count := (report.count or old.count) + new.count)
    if solution := None if model.free else _extended(model, samples, new, shift):
        step = Step(model, (), solution)
    elif report.count:
        raise NumericalError(
            "This model kept only sums over its samples, and "
            + ("they depend on its estimates." if model.free else "its pivots do not cover the new ones.")
            + " Fit all the data again."
        )
    else:
        method = "iterative" if report.method == "iterative" else AFFORDABLE if training.reduction else "auto"
        step = settled(model, samples, model.free, shift, method)
    renewed = replace(
        reported(step, samples, report.ridge, tuple(report.parameter_errors), model.undetermined),
        count=report.count and count,
        outliers=report.outliers,
        doubts=report.doubts,
        unresolved=report.unresolved,
    )
    training = replace(
        training, evidence=samples, reduction=step.solution.factor if report.count else inexact(step)
    )
    dynamics = anchored(step.result(), samples, step.solution if report.count else None)
    return Fitted.of(dynamics, renewed, training).keeping(step.solution.factor)


def _extended(model: Fitted, samples: Samples, new: Samples, shift: float) -> Solution | None:
    """The solution for all samples from the factor for the old ones, if that can be done."""
    factor = model.factor
    if isinstance(factor, Reduction):
        reduction = replace(
            factor, moments=factor.moments + new.source(model).streamed(model.loops, factor.basis).moments
        )
        return reduction.solution(shift) if reduction.covers(shift, _SLACK) else None
    if factor is None or new.groups > _MOST_NEW * (old := samples.groups - new.groups):
        return None
    gram = Gram(samples.observations(model), model.loops)
    same_rank = len(gram) * old == len(factor) * samples.groups
    return refined(gram, shift, factor.extended(gram, shift)) if same_rank else None
