"""The default kernel of a fit to trajectories."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add, attrgetter, itemgetter
from typing import Any

import numpy as np
import sympy as sp

from symham.declare.chart import Chart
from symham.declare.kernel import Kernel, Sum
from symham.declare.lagrangian import LagrangianSystem
from symham.declare.system import System
from symham.dynamics.field import Field
from symham.errors import InputError
from symham.kernels import BuiltIn, Gaussian, Polynomial
from symham.learning.default_kernel import chosen_kernel
from symham.learning.estimation import without_kernel_part
from symham.learning.frames import Frames
from symham.learning.neighbours import MOST_SEPARATE
from symham.learning.pieces import degree_of
from symham.learning.problem import KernelChoice, Problem
from symham.trajectories.detail import likeliest_detail
from symham.trajectories.noise import affordable, freedoms
from symham.trajectories.recording import Recording
from symham.trajectories.regression import Regression, Span
from symham.trajectories.scales import Scales
from symham.trajectories.smoothing import Smoothing
from symham.trajectories.velocities import velocities

_FEWEST, _MOST_SCANS, _MOST_DROPS = 40, 2, 4  # Velocities, features with detail, and summands.
_PRECISE, _OUTLINE = 3e-3, 0.02  # In spreads.
_FAINT, _MOST_FUNCTIONS = 1e-6, 400  # What a trial's basis may miss, beside the noise, and its size.
_CLEARLY = 8.0  # In twice the log likelihood.
_DEAR, _PRICE = 0.1, 4.0  # Likewise, for each row and for each degree of freedom.


@dataclass(frozen=True, eq=False)
class Trial:
    """A kernel in a blank model, its functions, its best shift, its score, and that with prices."""

    dynamics: Field
    span: Span
    shift: float
    score: float
    cost: float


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
        """The ``first`` velocities are blurred by a poor model, and show only the outline of the law."""
        trials = [self._trial(present, 0)]
        kernel = _proposed(self.smoothing, coarse, self.free, first * _OUTLINE)
        with suppress(InputError):  # The path may leave the range of a logarithm.
            seen = _features(replace(self.smooth, kernel=kernel))
            is_premature = first and seen.has(sp.Float)  # No later pass would refine a centre or a direction.
            if seen.free_symbols <= _features(self.smooth).free_symbols and not is_premature:
                trials.append(self._trial(kernel))
        if present and degree_of(present) <= 2:  # Whole runs may show a higher degree.
            trials.append(self._trial(present.mapped(_higher)))
        best = self._pruned(min(trials, key=attrgetter("cost")))
        if self.smoothing.grid.switches.width:  # A kink would imitate dry friction where it sticks.
            return best
        best = self._with_detail(best)
        # Sooner, a short Gaussian would stand in for the structure that is still missing.
        return self._sharpened(best) if best.cost > trials[0].cost - _CLEARLY else best

    def _pruned(self, best: Trial) -> Trial:
        """Without the summands that only follow the velocities' blur."""
        summands = _summands(best.dynamics.kernel)
        for summand in [each for each in summands[:0:-1] if degree_of(each) > 2][:_MOST_DROPS]:
            others = [each for each in summands if each is not summand]
            if (trial := self._trial(reduce(add, others))).cost < best.cost + self._price_of_detail:
                best, summands = trial, others
        return best

    def _sharpened(self, best: Trial) -> Trial:
        """With shorter length scales while that pays. Whole runs resolve more than the velocities did."""
        while (kernel := best.dynamics.kernel) and any(map(is_radial, kernel.pieces())):
            trial = self._trial(kernel.mapped(_shorter))
            if trial.score >= best.score - 1 - self._price_of_detail:
                break
            best = trial
        return best

    def _with_detail(self, best: Trial) -> Trial:
        """With one more summand, if the model's errors are those of detail in one feature."""
        sample, kernel = self._sample, best.dynamics.kernel
        frames = Frames(self.smooth, sample.grid.points(sample.shot.path[:, 1:])).dense(0)
        errors = (frames.any(axis=0) * freedoms(sample)[:, None]).max(axis=0)
        features = np.argsort(-errors)[:_MOST_SCANS]
        scan = partial(likeliest_detail, sample, best.span, self.free, best.shift, self.smooth)
        gain, detail = max(map(scan, features), key=itemgetter(0), default=(0, None))
        if not (kernel and detail and gain > 2 * _CLEARLY + self._price_of_detail):
            return best
        return min(best, self._trial(kernel + detail), key=attrgetter("cost"))

    @property
    def _price_of_detail(self) -> float:
        """It would learn by heart the flaws of a precise apparatus, and where dry friction sticks."""
        is_exposed = self.level < _PRECISE or self.smoothing.grid.switches.width > 0
        return is_exposed * _DEAR / 2 * self._sample.rows

    @cached_property
    def _sample(self) -> Smoothing:
        return affordable(self.smoothing)

    def _trial(self, kernel: Kernel | None, price: float = _CLEARLY) -> Trial:
        smoothing = self.smoothing
        tuned = without_kernel_part(replace(smoothing.dynamics, kernel=kernel))
        span = Span.along(smoothing, tuned, _FAINT * self.level**2 / smoothing.rows, _MOST_FUNCTIONS)
        score, shift, freedom = Regression.of(self._sample, span, self.free).likeliest()
        # A large basis makes every pass slow, which only a large gain is worth.
        price += _DEAR * self._sample.rows * (len(span) >= _MOST_FUNCTIONS)
        # A run passes each state once, so a kernel with enough freedom could learn any flaw by heart.
        return Trial(tuned, span, shift, score, score + price + _PRICE * freedom)


def is_radial(piece: Kernel) -> bool:
    return isinstance(piece, BuiltIn) and not isinstance(piece, Polynomial)


def _summands(kernel: Any) -> list[Kernel]:
    return [*_summands(kernel.left), *_summands(kernel.right)] if isinstance(kernel, Sum) else [kernel]


def _higher(piece: Kernel) -> Kernel | None:
    return replace(piece, degree=piece.degree + 2) if isinstance(piece, Polynomial) else None


def _shorter(piece: Any) -> Kernel | None:
    if not is_radial(piece):
        return None
    return replace(piece, length_scale=tuple(np.atleast_1d(piece.length_scale) / np.sqrt(2)))


def _features(dynamics: Field) -> sp.Tuple:
    return sp.Tuple(*dynamics.form.features)


def may_choose(problem: Problem) -> bool:
    """Whether a default kernel may get a structure, as in `fit`."""
    blank = problem.blank
    is_small = len(blank.system.chart.embedding) <= MOST_SEPARATE
    return is_small and problem.ridge is None and not blank.layout.unknown_forces


def _proposed(smoothing: Smoothing, coarse: float, free: Sequence[sp.Symbol], least: float) -> Kernel:
    """That which `fit` would choose for velocities along the path, with at least some relative noise."""
    system = _with_relative_errors(smoothing.dynamics.system, smoothing.grid.sensors.states)
    plain = without_kernel_part(replace(smoothing.dynamics, system=system, kernel=Gaussian(1.0)))
    spacing = min(coarse / 2, smoothing.grid.mesh.lengths.sum() / _FEWEST)
    return chosen_kernel(plain, velocities(smoothing, spacing, least), free)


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
