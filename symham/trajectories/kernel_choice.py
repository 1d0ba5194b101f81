"""The default kernel of a fit to trajectories."""

from typing import Any

import numpy as np
import sympy as sp
from scipy.interpolate import make_interp_spline

from symham.declare.chart import Chart
from symham.declare.kernel import Kernel
from symham.declare.lagrangian import LagrangianSystem
from symham.kernels import Gaussian
from symham.learning.default_kernel import chosen_kernel
from symham.learning.estimation import without_kernel_part
from symham.learning.evidence import Samples
from symham.learning.neighbours import MOST_SEPARATE
from symham.learning.problem import KernelChoice, Problem
from symham.runtime.functionals import Array
from symham.runtime.threads import serial_blas
from symham.trajectories.recording import Recording
from symham.trajectories.scales import Scales

_DEGREES = (7, 9)
_RESOLVED = 1e-4  # The relative gap between the slopes of those splines.
_FEWEST_ENTRIES = 3000  # With fewer, a plain kernel's rank is affordable in any case.


@serial_blas()
def with_structure(problem: Problem, recording: Recording) -> Kernel | None:
    """The kernel that `fit` would choose, if a long record is so clean that splines show its velocities.

    Such a record asks for more digits than a plain kernel has at any affordable rank. Otherwise ``None``.
    """
    blank, chart = problem.blank, problem.blank.system.chart
    is_whole = tuple(recording.measured) == chart.coordinates and np.isfinite(recording.values).all()
    if not is_whole or recording.values.size < _FEWEST_ENTRIES or len(chart.embedding) > MOST_SEPARATE:
        return None
    if problem.ridge or problem.estimated or blank.form.inputs or blank.layout.unknown_forces:
        return None
    states, slopes = recording.values.copy(), []
    for symbol, period in chart.periodic.items():
        column = chart.coordinates.index(symbol)
        states[:, column] = np.unwrap(states[:, column], period=float(period))
    pieces = [np.arange(first, last + 1) for first, last in zip(*recording.pieces, strict=True)]
    if not (pieces := [rows for rows in pieces if len(rows) > 2 * max(_DEGREES)]):
        return None
    for degree in _DEGREES:
        slopes.append(np.vstack([_slopes(recording.times[rows], states[rows], degree) for rows in pieces]))
    if np.any(np.median(np.abs(slopes[1] - slopes[0]), axis=0) > _RESOLVED * slopes[1].std(axis=0)):
        return None
    samples = Samples(recording.values[np.concatenate(pieces)], slopes[1])
    return chosen_kernel(without_kernel_part(blank), samples, ())


def _slopes(times: Array, states: Array, degree: int) -> Array:
    return make_interp_spline(times, states, degree)(times, 1)


def on_logarithms(chart: Chart, recording: Recording) -> KernelChoice:
    """A Gaussian that sees the logarithm of what spans orders of magnitude. None leaves the usual default."""
    scales = Scales.plain(chart, recording.measured).suited_to(recording.values)
    if chart.declares_embedding or not scales.logarithmic.any():
        return None
    logarithms = {
        symbol: sp.log(symbol - chart.bounds[symbol][0] if side > 0 else chart.bounds[symbol][1] - symbol)
        for symbol, side, is_wide in zip(recording.measured, scales.sides, scales.logarithmic, strict=True)
        if is_wide
    }
    return Gaussian().on([logarithms.get(feature, feature) for feature in chart.embedding])


def with_kinetic_energy(
    system: LagrangianSystem, recording: Recording, kernel: KernelChoice, known: Any
) -> tuple[KernelChoice, Any]:
    """The kernel and the known part, with defaults under which the velocities are the positions' rates."""
    is_partial = not set(system.coordinates) <= set(recording.measured)
    known = system.energy if known is None and (is_partial or kernel is None) else known
    names = {velocity.name for velocity in system.velocities}
    if kernel is None and (is_partial or names & {s.name for s in getattr(known, "free_symbols", ())}):
        kernel = Gaussian().on([f for f in system.chart.embedding if not f.has(*system.velocities)])
    return kernel, known
