"""The default kernel of a fit to trajectories."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import sympy as sp

from symham.declare.chart import Chart
from symham.declare.kernel import Kernel
from symham.declare.lagrangian import LagrangianSystem
from symham.declare.system import System
from symham.dynamics.field import Field
from symham.errors import InputError
from symham.kernels import Gaussian
from symham.learning.default_kernel import chosen_kernel
from symham.learning.estimation import without_kernel_part
from symham.learning.neighbours import MOST_SEPARATE
from symham.learning.problem import KernelChoice, Problem
from symham.trajectories.noise import affordable
from symham.trajectories.recording import Recording
from symham.trajectories.regression import Regression, Span
from symham.trajectories.scales import Scales
from symham.trajectories.smoothing import Smoothing
from symham.trajectories.velocities import velocities

_OUTLINE, _MUCH = 0.02, 0.05  # Of the field.
_FEWEST, _FINER = 40, 3  # Velocities, and the ratio of their numbers in two searches.
_FAINT, _MOST_FUNCTIONS = 1e-6, 400  # What a trial's basis may miss, beside the noise, and its size.
_CLEARLY, _HOPELESS = 8.0, 100.0  # In twice the log likelihood.
_DEAR, _PRICE = 0.1, 4.0  # Likewise, for each row and for each degree of freedom.
_OCTAVES = 6


@dataclass(frozen=True, eq=False)
class Trial:
    """A kernel's score and its best shift. It ``is_dear`` if it needs more functions than a trial allows."""

    dynamics: Field
    score: float
    shift: float
    freedom: float
    is_dear: bool

    @property
    def cost(self) -> float:
        """A run passes each state once, so a kernel with enough freedom could learn any flaw by heart."""
        return self.score + _PRICE * self.freedom


@dataclass(frozen=True, eq=False)
class Judge:
    """Compares kernels by the likelihood of whole runs.

    Attributes:
        smoothing: The fit so far.
        free: The parameters that move.
        level: The size of its errors, in spreads.
        smooth: The blank model with a smooth Gaussian, on all that a kernel may see.
    """

    smoothing: Smoothing
    free: tuple[sp.Symbol, ...]
    level: float
    smooth: Field

    def best(self, present: Kernel | None, coarse: float, first: bool) -> Trial:
        best = self._trial(present, 0)
        for kernel in _proposed(self.smoothing, coarse, self.free, first):
            with suppress(InputError):  # The path may leave the range of a logarithm.
                if _seen_by(replace(self.smooth, kernel=kernel)) <= _seen_by(self.smooth):
                    if (found := self._trial(kernel)).cost > best.cost + _HOPELESS:
                        break
                    best = min(best, found, key=attrgetter("cost"))
        missed = self.smoothing.noise.process / self.smoothing.grid.mesh.usual_length
        if first or (missed < _MUCH**2 * np.mean(self.smoothing.shot.field**2, axis=(0, 1))).all():
            return best
        # Much is missing, and the velocities may be too few or too noisy to show it.
        plain, lengths = self.smooth.kernel, np.array([s.value for s in self.smooth.layout.settings], float)
        assert plain is not None
        for octave in range(1, _OCTAVES + 1):
            found = self._trial(plain.with_settings(self.smooth.system.chart, lengths / 2**octave))
            if found.is_dear:
                break
            best = min(best, found, key=attrgetter("score"))
        return best

    @cached_property
    def _sample(self) -> Smoothing:
        return affordable(self.smoothing)

    def _trial(self, kernel: Kernel | None, price: float = _CLEARLY) -> Trial:
        smoothing = self.smoothing
        tuned = without_kernel_part(replace(smoothing.dynamics, kernel=kernel))
        span = Span.along(smoothing, tuned, _FAINT * self.level**2 / smoothing.rows, _MOST_FUNCTIONS)
        score, shift, freedom = Regression.of(self._sample, span, self.free).likeliest()
        # A large basis makes every pass slow, which only a large gain is worth.
        is_dear = len(span.basis) >= _MOST_FUNCTIONS
        return Trial(tuned, score + price + _DEAR * self._sample.rows * is_dear, shift, freedom, is_dear)


def _seen_by(dynamics: Field) -> set[sp.Symbol]:
    return sp.Tuple(*dynamics.form.features).free_symbols


def may_choose(problem: Problem) -> bool:
    """Whether a default kernel may get a structure, as in `fit`."""
    blank = problem.blank
    is_small = len(blank.system.chart.embedding) <= MOST_SEPARATE
    return is_small and problem.ridge is None and not blank.layout.unknown_forces


def _proposed(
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
