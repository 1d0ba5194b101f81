"""Chooses what a step holds fixed: the noise, the outliers, the mesh, the inputs' holds and the kernel."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from symham.declare.kernel import Kernel
from symham.dynamics.field import Field
from symham.dynamics.unknown_forces import force_kernels
from symham.errors import InputError, NumericalError
from symham.integrators.signals import HOLDS
from symham.learning.estimation import Identifiability, Step
from symham.learning.fitting import Settings, first_settings, guessed, retuned
from symham.learning.integrals import Integrals
from symham.learning.knobs import has_unknowns
from symham.learning.problem import Problem
from symham.solvers.observations import Gram
from symham.trajectories import screening
from symham.trajectories.identifiability import examined
from symham.trajectories.kernel_choice import Judge
from symham.trajectories.measurements import Measurements
from symham.trajectories.noise import affordable, estimated_noise, process_freedom
from symham.trajectories.readings import Readings
from symham.trajectories.regression import Regression, Span, as_integrals
from symham.trajectories.remeshing import remeshed
from symham.trajectories.smoothing import Noise, Smoothing
from symham.trajectories.start import Start, kinematic
from symham.trajectories.stepping import Stepper, Stride, bias

_HANDFUL = 20  # Rows.
_INTERPOLATING, _LIGHT = 1e-10, 1e-7  # Shifts, as shares of the Gram diagonal.
_TUNING_ROWS = 3000
_STRETCH, _UNKNOWNS = 12, 240  # The elements of a stretch, and the most values of the field on it.
_MISSED = 1e-2  # The trace that the basis may miss, in shifts.
_SPARE_FUNCTIONS = 200  # Far more functions than the data determine only make passes slow.
_ROUGHER, _MOST_RUNGS = 3, 6  # Octaves, and the kernels that are tried over them.
_CLEARLY = 8.0  # In twice the log likelihood.
_MOSTLY = 0.8  # Of a column's variance.
_MODEST = 3.0  # Times the field.
_ROUGH = 1e-2  # The shift, beside the Gram diagonal, is about the square of the relative misfit.


@dataclass(frozen=True, eq=False)
class Progress:
    """A fit on its way.

    Attributes:
        problem: What is asked.
        measurements: The data.
        settings: The kernel, and which constants are determined. Its own shift is not used.
        smooth_kernel: The blank model with the kernel from which a search starts.
        smoothing: The model, its path and the noise.
        shift: The weight of the kernel part's squared norm, beside rows of unit variance.
        stepper: That of the last step.
        stride: Its outcome.
        settled: Whether the model stood still at last.
        structure: Whether the kernel's structure is to be chosen.
    """

    problem: Problem
    measurements: Measurements
    settings: Settings
    smooth_kernel: Field
    smoothing: Smoothing
    shift: float = 0.0
    stepper: Stepper = Stepper(Span(), (), 0.0)  # noqa: RUF009  # It is frozen.
    stride: Stride | None = None
    settled: bool = False
    structure: bool = False

    @classmethod
    def begun(cls, problem: Problem, measurements: Measurements) -> "Progress":
        """The fit to integrals along splines, under a smooth kernel. It needs no model to start from."""
        blank, counts = replace(problem.blank, kernel=None), np.isfinite(measurements.used).sum(axis=1)
        if np.bincount(measurements.recording.piece_numbers, counts).max() <= blank.system.dimension:
            raise InputError(
                "The runs are too short: their samples only tell where each starts. Positions alone show a "
                "force only in runs of three or more samples without a gap."
            )
        start = Start.of(measurements, blank, problem.estimated)
        problem = replace(problem, blank=problem.blank.with_values(start.dynamics.parameters))
        smoothing = start.smoothing(measurements.resolution)
        smoothing = smoothing.settled() if start.hidden.any() else smoothing
        # In many dimensions even a smooth kernel has full rank, and the work grows with the cube of the rows.
        evidence = integrals_of(smoothing, _TUNING_ROWS * max(4 / blank.system.dimension, 1 / 3), 1)[0]
        settings = first_settings(problem, evidence)
        smoothing = smoothing.of(settings.dynamics)
        state = cls(problem, measurements, settings, settings.dynamics, smoothing)
        everything, of_sensors = (
            frozenset(problem.estimated),
            sp.Tuple(*measurements.recording.measured).free_symbols,
        )
        state = state if start.hidden.any() else state._along_splines(evidence, everything)
        known = examined(state.smoothing, settings.dynamics, problem.estimated)
        if not start.hidden.any() and (held := known.held | (everything & of_sensors)) != everything:
            state = state._along_splines(evidence, held)
        smoothing, noise = state.smoothing, state.smoothing.noise
        exact = kinematic(smoothing.grid, smoothing.dynamics, start.path) >= 0
        process = np.where(exact, 0, np.where(noise.process > 0, noise.process, noise.process.max()))
        smoothing = smoothing.under(Noise(noise.measurement, process)).settled()
        return replace(state, settings=replace(settings, known=known), smoothing=smoothing)

    def _along_splines(self, evidence: Integrals, held: frozenset[sp.Symbol]) -> "Progress":
        smoothing, known = self.smoothing, Identifiability(held=held)
        settings = replace(self.settings, dynamics=smoothing.dynamics, known=known)
        try:
            return replace(self, smoothing=smoothing.of(guessed(self.problem, settings, evidence).dynamics))
        except NumericalError:  # The search ran to where the bracket is singular.
            return self

    @property
    def free(self) -> tuple[sp.Symbol, ...]:
        return self.settings.known.free(self.problem.estimated)

    @property
    def is_exact(self) -> bool:
        """A handful of rows, no more than a quadratic has coefficients, cannot show their noise."""
        d = self.problem.blank.system.dimension
        return self.settings.dynamics.kernel is not None and self.smoothing.rows <= min(
            d * (d + 3) / 2, _HANDFUL
        )

    @property
    def is_noise(self) -> bool:
        """Whether the model explains next to nothing of any column."""
        return not self.is_exact and self.smoothing.noise.measurement.min() > _MOSTLY

    @property
    def hides(self) -> bool:
        """Whether the readings show fewer numbers than there are coordinates and their rates."""
        sensors = self.smoothing.grid.sensors
        return 2 * len(sensors.measured) < len(sensors.coordinates) or sensors.direct.min() < 0

    @property
    def level(self) -> float:
        """The size, in spreads, of the largest error over an element."""
        noise = self.smoothing.noise
        return float(
            np.sqrt(
                noise.measurement.min() + noise.process.max() * np.median(self.smoothing.grid.mesh.lengths)
            )
        )

    @property
    def freedom(self) -> float:
        """The degrees of freedom of the model."""
        if self.stride is None:
            return 0.0
        return self.stride.regression.freedom(*self.stride.regression.step(self.shift))

    def reweighed(self) -> "Progress":
        if self.is_exact:
            return self
        measurements, smoothing = reweighed(self.measurements, self.smoothing, self.freedom)
        return replace(self, measurements=measurements, smoothing=smoothing)

    def remeshed(self) -> "Progress":
        return replace(self, smoothing=remeshed(self.smoothing, self.measurements))

    def with_best_holds(self) -> "Progress":
        """Each open hold in turn is that under which a step would leave the least."""
        state = self
        for symbol in self.measurements.drive.open:
            drives = [
                replace(state.measurements.drive, holds={**state.measurements.drive.holds, symbol: hold})
                for hold in HOLDS
            ]
            sample, stepper = affordable(state.smoothing), state.stepper
            trials = (
                sample.on(sample.grid.driven(drive, sample.dynamics, sample.shot.path)) for drive in drives
            )
            fits = (Regression.of(t, stepper.span, self.free).step(self.shift)[0].solution for t in trials)
            is_held = [drive.holds == state.measurements.drive.holds for drive in drives]
            scores = sample.rows * np.log([fit.variance for fit in fits]) - _CLEARLY * np.array(is_held)
            if (best := drives[int(np.argmin(scores))]).holds != state.measurements.drive.holds:
                smoothing = state.smoothing
                smoothing = smoothing.on(smoothing.grid.driven(best, smoothing.dynamics, smoothing.shot.path))
                state = replace(
                    state, measurements=replace(state.measurements, drive=best), smoothing=smoothing
                )
        return state

    def smooth(self) -> "Progress":
        """With the kernel as it is, and a light shift, or the likeliest if the last step asks for more."""
        if (tuned := self.settings.dynamics).kernel is None:
            return self
        evidence, unit = integrals_of(self.smoothing)
        scale = Gram(evidence.observations(tuned), tuned.loops).scale / unit**2
        likeliest = self.stride.regression.likeliest()[1] if self.stride and not self.is_exact else 0
        least = (_INTERPOLATING if self.is_exact else _LIGHT) * scale
        return replace(self, shift=max(least, likeliest) or 1.0)

    def retuned(self, first: bool = False) -> "Progress":
        """With the kernel and the shift that the marginal likelihood chooses."""
        if self.settings.dynamics.kernel is None or self.is_exact:
            return self.smooth()
        if self.structure and not has_unknowns((state := self._restructured(first)).problem.blank):
            return state
        evidence, unit = integrals_of(self.smoothing)
        settings = replace(self.settings, dynamics=self.smoothing.dynamics)
        settings = retuned(self.problem, settings, evidence, widely=True)
        variance = Step.taken(
            settings.dynamics, evidence, self.free, settings.shift, "auto"
        ).solution.variance
        shift = settings.shift / max(variance, _ROUGH * unit**2)
        if (tuned := settings.dynamics).kernel == force_kernels(tuned.kernel):
            # Expected to be far larger than the field, a force would run away just beyond the data.
            rows = evidence.observations(tuned)
            shift = max(shift, Gram(rows, tuned.loops).scale / np.mean(rows.targets[:, -1] ** 2) / _MODEST**2)
        return replace(self, settings=settings, shift=shift)

    def _restructured(self, first: bool) -> "Progress":
        """With the best of the present kernel and some proposed ones, and with its shift."""
        smoothing, problem, present = self.smoothing, self.problem, self.settings.dynamics.kernel
        judge = Judge(smoothing, self.free, self.level, self.smooth_kernel)
        best = judge.best(present, self.measurements.resolution.coarse, first)
        if best.dynamics.kernel != present:
            problem = replace(problem, blank=replace(problem.blank, kernel=best.dynamics.kernel))
        settings = replace(self.settings, dynamics=best.dynamics)
        return replace(self, problem=problem, settings=settings, shift=best.shift)

    def smoother_kernels(self) -> list[Kernel]:
        """Those on the way from the tuned kernel back to where the search started, if it is much rougher."""
        tuned, smooth = self.settings.dynamics, self.smooth_kernel
        if tuned.kernel is None or not has_unknowns(self.problem.blank):
            return []
        now, first = (np.array([s.value for s in f.layout.settings], float) for f in (tuned, smooth))
        ratios = np.divide(first, now, out=np.ones(len(now)), where=now != 0)
        lengths = [setting for part in tuned.layout.parts for setting, _ in part.lengths]
        octaves = int(np.log2(ratios[lengths].max(initial=1)))
        # Length scales that grew stay as they are.
        shares = np.isin(np.arange(len(now)), lengths) * (ratios > 1) / max(octaves, 1)
        steps = (
            range(1 + octaves // _MOST_RUNGS, octaves, 1 + octaves // _MOST_RUNGS)
            if octaves > _ROUGHER
            else ()
        )
        return [tuned.kernel.with_settings(tuned.system.chart, now * ratios ** (k * shares)) for k in steps]

    def with_kernel(self, kernel: Kernel) -> "Progress":
        """With a kernel that has no settings left to search."""
        problem = replace(self.problem, blank=replace(self.problem.blank, kernel=kernel))
        settings = first_settings(problem, integrals_of(self.smoothing)[0])
        return replace(self, problem=problem, settings=replace(settings, known=self.settings.known))

    def stepped(self) -> "Progress":
        smoothing, tuned, shift, span = self.smoothing, self.settings.dynamics, self.shift, Span()
        if tuned.kernel is not None:
            evidence, unit = integrals_of(smoothing)
            count = smoothing.rows / tuned.system.dimension
            shift = ridge * count / unit**2 if (ridge := self.problem.ridge_for(count)) else shift
            trace = smoothing.rows * Gram(evidence.observations(tuned), tuned.loops).scale / unit**2
            missed, most = _MISSED * shift / trace if trace else 1, _SPARE_FUNCTIONS + 2 * self.freedom
            span = Span.along(smoothing, tuned, missed, most)
        stepper = Stepper(span, self.free, shift)
        regression = Regression.of(smoothing, span, self.free)
        if (
            smoothing.noise.process.any()
            and smoothing.grid.stride == 1
            and not smoothing.grid.switches.width
            and process_freedom(affordable(smoothing)) > 1
        ):
            with suppress(InputError):
                correction = bias(smoothing, regression)
                stepper = replace(stepper, extra=lambda _: correction)
        stride = stepper.taken(smoothing, regression)
        return replace(self, smoothing=stride.smoothing, shift=shift, stepper=stepper, stride=stride)


def reweighed(
    measurements: Measurements, smoothing: Smoothing, freedom: float
) -> tuple[Measurements, Smoothing]:
    """With the noise that suits the model, and without the samples and the kicks that neither explains."""
    smoothing = smoothing.under(estimated_noise(smoothing, freedom))
    reviewed, grid = measurements.reviewed(smoothing), smoothing.grid
    slack = screening.kicks(smoothing, measurements.resolution.coarse)
    if reviewed is not measurements or slack.any() or grid.slack.any():
        smoothing = smoothing.on(replace(grid, readings=Readings.on(grid.mesh, reviewed.used), slack=slack))
        smoothing = smoothing.under(estimated_noise(smoothing, freedom))
    return reviewed, smoothing


def integrals_of(
    smoothing: Smoothing, most: float = _TUNING_ROWS, longest: int = _STRETCH
) -> tuple[Integrals, float]:
    """About ``most`` rows, from stretches of up to ``longest`` elements, and their standard deviation.

    They are scaled so that the field's components have weights whose geometric mean is that of velocities,
    which gives a ridge the meaning that it has in `fit`.
    """
    (count, c, _), (_, stages, d) = smoothing.grid.readings.weights.shape, smoothing.shot.field.shape
    # A stretch's weights are dense, and it must be long enough to show every coordinate.
    length = max(min(_UNKNOWNS // (stages * d), longest), 4 * d // c)
    rows = as_integrals(smoothing.sampled(length, max(most * count / max(smoothing.rows, 1), 4 * length)))
    if not len(rows.values):
        raise InputError("The samples only tell where each run starts, and show nothing of the dynamics.")
    weights = rows.weights.tocoo()
    sums = np.bincount(weights.row * d + weights.col % d, np.abs(weights.data), len(rows.values) * d)
    squares = np.sum(sums.reshape(-1, d) ** 2, axis=0) / rows.count
    unit = float(np.exp(-np.log(squares[squares > 0]).mean() / 2))
    return replace(rows, weights=rows.weights * unit, values=rows.values * unit), unit
