"""Check that the parts of a model read from a file fit each other. Compiled code checks no index."""

from collections.abc import Sequence

import numpy as np

from symham.algebra.expressions import declared
from symham.declare.kernel import MAX_FEATURES, Kernel, OnSites, Product, Sum
from symham.declare.kernel_parts import ENERGY_LEVEL
from symham.declare.parameters import declared_parameters
from symham.dynamics.field import checked_system
from symham.dynamics.inputs import declared_inputs
from symham.errors import LimitError
from symham.integrators.signals import HOLDS
from symham.learning.evidence import Evidence, Samples
from symham.learning.fitted import Fitted
from symham.learning.integrals import Integrals
from symham.runtime.functionals import Functionals
from symham.solvers.lowrank import Reduction


def check_model(model: Fitted) -> None:
    """Raise a `ValueError` that names the first part that does not fit."""
    _check_declaration(model)
    _check_report(model)
    widths, dimension = [part.formula.width for part in model.layout.parts], model.system.dimension
    _check_functionals(model.expansions, widths, "the centres")
    if training := model.training:
        _check_evidence(training.evidence, dimension, len(model.form.inputs))
        counted = isinstance(training.evidence, Samples) and training.evidence.noise.energy_scale is not None
        _require(counted == (ENERGY_LEVEL in model.constants), "the energies")
        if training.reduction is not None:
            _check_reduction(training.reduction, widths, len(model.forces) + len(model.free) + counted + 1)
    for states in model.report.states or ():
        _check_array(states, (None, dimension), "a trajectory's states")
    _require(bool(np.isfinite(model.data).all()), "the parameters")


def _check_declaration(model: Fitted) -> None:
    system = checked_system(model.system)
    _require(not system.declares_metric or bool(system._metric), "the metric's entries")
    declared_parameters(model.constants, system.symbols)
    _require(declared_inputs(model.inputs, (*system.symbols, *model.constants)) == model.inputs, "the inputs")
    _require(all(u in model.inputs and hold in HOLDS for u, hold in model.holds.items()), "the holds")
    _require(all(len(force) == system.dimension for force in model.forces), "the forces")
    for expression in (model.known, model.casimir_correction, *(c for force in model.forces for c in force)):
        _require(declared(expression, model.symbols, "the model") == expression, "the symbols")
    if model.kernel is not None and _site_count(model.kernel) > MAX_FEATURES:
        raise LimitError(f"Its kernel has over {MAX_FEATURES:,} sites, which is the limit.")
    _require(model.layout.unknown_forces <= set(range(len(model.forces))), "the unknown forces")


def _site_count(kernel: Kernel) -> int:
    """A bound that is found without listing the sites, which multiply."""
    if isinstance(kernel, Sum):
        return _site_count(kernel.left) + _site_count(kernel.right)
    if isinstance(kernel, Product):
        return _site_count(kernel.left) * _site_count(kernel.right)
    inner = getattr(kernel, "kernel", None)
    return (len(kernel.sites) if isinstance(kernel, OnSites) else 1) * (_site_count(inner) if inner else 1)


def _check_report(model: Fitted) -> None:
    report = model.report
    if report.unresolved is not None:
        _check_array(report.unresolved, (model.system.dimension,), "the unresolved errors")
    _check_array(model.force_coefficients, (len(model.forces),), "the forces' coefficients")
    _require(len(report.force_errors) in (0, len(model.forces)), "the forces' errors")
    _require(set(report.held) <= set(report.parameter_errors) <= set(model.parameters), "the estimates")
    symbols = (*model.system.symbols, *model.constants)
    _require(all(declared(e, symbols, "the model") == e for e in report.measured or ()), "the measurements")
    _require(report.method.isidentifier() and report.method.isascii(), "the method")
    sizes = (report.ridge, report.count, *(report.floors or ()))
    _require(
        all(0 <= size < np.inf for size in sizes if size is not None), "the ridge, the count or the floors"
    )


def _check_functionals(sets: Sequence[Functionals], widths: Sequence[int], what: str) -> None:
    _require(len(sets) == len(widths), what)
    for functionals, width in zip(sets, widths, strict=True):
        _check_array(functionals.points, (None, width), what)
        _check_array(functionals.directions, (len(functionals.points), 1, width), what)
        _require(functionals.order == 1, what)


def _check_evidence(evidence: Evidence, dimension: int, inputs: int) -> None:
    _check_array(evidence.states, (None, dimension + inputs), "the samples")
    _require((count := len(evidence.states)) > 0, "the samples")
    if isinstance(evidence, Samples):
        _check_array(evidence.velocities, (count, dimension), "the velocities")
        noise = evidence.noise
        _require(
            0 < noise.share < np.inf and (noise.growth is None) == (evidence.steadiness is None), "the noise"
        )
        energies = np.where(np.isnan(evidence.all_energies), 0, evidence.all_energies - noise.energy_centre)
        _check_array(energies * (noise.energy_scale or 1), (count,), "the energies")
        if noise.growth is not None:
            _check_array(noise.growth, (dimension, dimension), "the noise")
        for factors, shape in (
            (evidence.weights, (count,)),
            (noise.scales, (dimension,)),
            (evidence.steadiness, (count, dimension)),
        ):
            if factors is not None:
                _check_array(factors, shape, "the weights")
                _require(bool((factors > 0).all()), "the weights")
    if isinstance(evidence, Integrals):
        _check_array(evidence.values, (None,), "the integrals")
        _check_array(evidence.weights.data, (None,), "the integrals")
        _check_array(ends := evidence.boundaries, (None,), "the integrals")
        rows = len(evidence.values)
        _require(evidence.weights.shape == (rows, count * dimension), "the integrals")
        _require(
            len(ends) > 1 and (ends[0], ends[-1]) == (0, rows) and all(np.diff(ends) >= 0), "the integrals"
        )


def _check_reduction(reduction: Reduction, widths: Sequence[int], targets: int) -> None:
    basis, moments, what = reduction.basis, reduction.moments, "the reduced statistics"
    _check_functionals(basis.pivots, widths, what)
    _require(len(basis.triangles) == len(widths) and moments.rank == len(basis) and moments.rows > 0, what)
    for pivots, triangle in zip(basis.pivots, basis.triangles, strict=True):
        _check_array(triangle, (len(pivots),) * 2, what)
    _check_array(moments.matrix, (len(basis) + targets,) * 2, what)


def _check_array(array: np.ndarray, shape: tuple[int | None, ...], what: str) -> None:
    fits = array.ndim == len(shape) and all(
        want in (None, n) for want, n in zip(shape, array.shape, strict=True)
    )
    _require(fits and bool(np.isfinite(array).all()), what)


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} do not fit the rest of the model")
