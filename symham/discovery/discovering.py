"""A discovery from start to end: the free field, its invariants, its simplest structure, and a model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import sympy as sp

from symham.algebra.expressions import whole_number
from symham.declare.chart import ChartLike, as_chart
from symham.discovery import sources
from symham.discovery.field import FreeField
from symham.discovery.invariants import Invariants, invariants_of
from symham.discovery.library import Library
from symham.discovery.result import Discovery
from symham.discovery.search import simplest_structure
from symham.errors import FitWarning, LimitError, warn
from symham.formulas.refitting import with_coefficients
from symham.formulas.terms import MAX_TERMS
from symham.model.fitted import Model
from symham.model.solver import fit
from symham.model.trajectories import fit_trajectories
from symham.runtime.threads import serial_blas

MAX_DIMENSION, MAX_DEGREE = 12, 8
_UNSETTLED = 0.1  # The relative error of the free field from which nothing can be refuted.


def discover(chart: ChartLike, z: Any, zdot: Any = None, degree: int | None = None) -> Discovery:
    """Find the conserved quantities of data, and a bracket and a Hamiltonian that explain them.

    Call it as ``discover(chart, z, zdot)`` or as ``discover(chart, runs)``.

    Args:
        chart: A `Chart` of up to 12 coordinates, or their symbols. Positive ones bring logarithms, and
            periodic ones sines and cosines.
        z: (n, d) states, or a list of runs ``(t, z)``.
        zdot: The (n, d) velocities at the states.
        degree: The highest degree of the Hamiltonian and of the invariants. By default the data tell.
    """
    chart = as_chart(chart)
    if isinstance(zdot, Integral) and degree is None:
        zdot, degree = None, int(zdot)
    degree = degree if degree is None else whole_number(degree, 1, MAX_DEGREE, "degree")
    if chart.dimension > MAX_DIMENSION:
        raise LimitError(
            f"The chart has {chart.dimension:,} coordinates, and `discover` takes {MAX_DIMENSION}."
        )
    if degree and (count := Library(chart, np.empty(0)).count(degree)) > MAX_TERMS:
        raise LimitError(f"There are {count:,} terms up to degree {degree}, and the limit is {MAX_TERMS:,}.")
    highest = degree and max(degree + 1, 5)
    with serial_blas():
        if zdot is None:
            z = z if hasattr(z, "__len__") else list(z) if hasattr(z, "__iter__") else z
            free, fitter = sources.from_runs(chart, z, highest), partial(fit_trajectories, trajectories=z)
        else:
            free, fitter = sources.from_velocities(chart, z, zdot, highest), partial(fit, z=z, zdot=zdot)
        found = _discovered(free, degree, fitter)
    for doubt in found.doubts:
        warn(doubt, FitWarning)
    return found


def _discovered(free: FreeField | None, degree: int | None, fitter: Callable[..., Model]) -> Discovery:
    unsettled = Discovery(verdict="The data cannot settle whether there is a Poisson structure.")
    if free is None or not (free.tested or free.is_exact):
        return replace(
            unsettled, doubts=("There are too few samples or orbits to test any field. Give more.",)
        )
    error, is_polynomial = free.uncertainty(free.library.states) / free.flaws**0.5, free.is_polynomial
    if error > _UNSETTLED and is_polynomial:
        doubt = (
            f"The data determine the field only to {error:.0%}: they are too few for their noise, or the "
            "field is far from a polynomial."
        )
        return replace(
            unsettled, invariants=tuple(invariants_of(free, degree, False).varying), doubts=(doubt,)
        )
    invariants = invariants_of(free, degree, is_polynomial)
    doubts = tuple(_doubts(free, invariants, is_polynomial))
    found = replace(unsettled, invariants=tuple(invariants.varying), doubts=doubts)
    if (invariants.levels and not invariants.varying) or (free.noise > _UNSETTLED and not is_polynomial):
        return found
    if not free.coefficients[0].any():
        return replace(found, verdict="Nothing moves, so any bracket would do.")
    if (structure := simplest_structure(free, degree)) is None:
        verdict = (
            "No Poisson structure explains the data: no constant, affine or quadratic bracket fits within "
            "their noise. The system may be dissipative, or need other coordinates."
        )
        return found if doubts else replace(found, verdict=verdict)
    system, terms = structure.system(), structure.hamiltonian()
    known, guesses = with_coefficients(terms, system.symbols)
    verdict = (
        f"This bracket of rank {structure.rank} explains the data within their noise. "
        "It is one of several pairs of a bracket and a Hamiltonian that give the same field."
    )
    hamiltonian = sp.Add(*(c * term for term, c in terms.items()))
    model = fitter(system, kernel=False, known=known, estimate=guesses)
    found = replace(found, invariants=found.invariants or (hamiltonian,) * is_polynomial)
    return replace(found, system=system, hamiltonian=hamiltonian, model=model, verdict=verdict)


def _doubts(free: FreeField, invariants: Invariants, is_polynomial: bool) -> Iterator[str]:
    if invariants.levels:
        levels = " and ".join(
            f"{sp.sstr(x.lhs, full_prec=False)} = {float(x.rhs):.4g}" for x in invariants.levels
        )
        yield (
            f"Every sample has {levels}, so the field elsewhere is undetermined. The data cannot tell an "
            "invariant from an attractor. Add samples or orbits with other values."
        )
    elif (
        is_polynomial
        and (error := free.uncertainty(free.library.probes(200, 1)) / free.flaws**0.5) > _UNSETTLED
    ):
        yield (
            "The samples lie near a curve or a surface, and away from it the field is undetermined: its "
            f"error there is {min(error, 1):.0%}. Add samples or orbits elsewhere."
        )
    if not is_polynomial:
        yield (
            f"The best polynomial field, of degree {free.degree}, misses {free.noise:.2g} of the data, and "
            "that is not noise. A structure can only be approximate. Declare "
            "angles as periodic, or change coordinates."
        )
    elif free.flaws > 1:
        yield (
            f"The data differ by {free.noise:.1%} from a field of degree {free.degree}, and not only by "
            "noise. The result holds to about that, and weaker effects such as friction may hide in it."
        )
    if not invariants.is_clear:
        yield "The noise blurs which quantities are conserved, so some may be missing. Give more samples."
