"""The default kernel of a fit to trajectories."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import sympy as sp

from symham.declare.chart import Chart
from symham.declare.kernel import Kernel
from symham.declare.lagrangian import LagrangianSystem
from symham.declare.system import System
from symham.kernels import Gaussian
from symham.learning.default_kernel import chosen_kernel
from symham.learning.estimation import without_kernel_part
from symham.learning.neighbours import MOST_SEPARATE
from symham.learning.problem import KernelChoice, Problem
from symham.trajectories.recording import Recording
from symham.trajectories.scales import Scales
from symham.trajectories.smoothing import Smoothing
from symham.trajectories.velocities import velocities

_OUTLINE = 2e-2  # Of the field.
_FEWEST, _FINER = 40, 3  # Velocities, and the ratio of their numbers in two searches.


def may_choose(problem: Problem) -> bool:
    """Whether a default kernel may get a structure, as in `fit`."""
    blank = problem.blank
    is_small = len(blank.system.chart.embedding) <= MOST_SEPARATE
    return is_small and problem.ridge is None and not blank.layout.unknown_forces


def proposed_kernels(
    smoothing: Smoothing, coarse: float, free: Sequence[sp.Symbol], first: bool
) -> Iterator[Kernel]:
    """Those that `fit` would choose for velocities along the path: a few with little noise, and then more.

    The ``first`` search looks only for the outline of the law.
    """
    dynamics, mesh = smoothing.dynamics, smoothing.grid.mesh
    system = _with_relative_errors(dynamics.system, smoothing.grid.sensors.states)
    plain, count = without_kernel_part(replace(dynamics, system=system, kernel=Gaussian(1.0))), 0
    widest = min(coarse / 2, mesh.lengths.sum() / _FEWEST)
    for spacing in (widest,) if first else (widest, widest / _FINER):
        samples = velocities(smoothing, spacing, first * _OUTLINE)
        if samples.groups > 1.5 * count:
            count = samples.groups
            yield chosen_kernel(plain, samples, free)


def _with_relative_errors(system: System, scales: Scales) -> System:
    """With a metric in which the noise is even, where a path is held in logarithms."""
    if not scales.logarithmic.any():
        return system
    distances = _distances(system.chart, system.coordinates, scales)
    metric = sp.diag(*(distances.get(symbol, 1) ** -2 for symbol in system.coordinates))
    return System(system.chart, system.bundle_map, metric, system.parameters)


def _distances(chart: Chart, quantities: Sequence[sp.Expr], scales: Scales) -> dict[sp.Expr, sp.Expr]:
    """From its bound, for each quantity that is held in logarithms."""
    return {
        symbol: symbol - chart.bounds[symbol][0] if side > 0 else chart.bounds[symbol][1] - symbol
        for symbol, side, is_wide in zip(quantities, scales.sides, scales.logarithmic, strict=True)
        if is_wide
    }


def on_logarithms(chart: Chart, recording: Recording) -> KernelChoice:
    """A Gaussian that sees the logarithm of what spans orders of magnitude. None leaves the usual default."""
    scales = Scales.plain(chart, recording.measured).suited_to(recording.values)
    if chart.declares_embedding or not scales.logarithmic.any():
        return None
    distances = _distances(chart, recording.measured, scales)
    return Gaussian().on([sp.log(distances[f]) if f in distances else f for f in chart.embedding])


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
