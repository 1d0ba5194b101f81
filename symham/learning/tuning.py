"""Tunes the ridge, and each kernel setting that was left as ``None``, by marginal likelihood on a sample."""

from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from symham.dynamics import Dynamics
from symham.errors import NumericalError
from symham.learning.frames import Frames
from symham.runtime.functionals import Array
from symham.runtime.progress import progress
from symham.runtime.solving.likelihood import Likelihood, descended, likelihood
from symham.runtime.solving.observations import Gram, Observations
from symham.runtime.solving.reduced import Basis
from symham.runtime.solving.sources import Source

# Positions are powers of two. That of a length scale is relative to its feature's half-width.
_LENGTHS, _OTHERS = (-8.0, 7.0), (-40.0, 40.0)
_CLEARLY_WORSE = 25.0
_EXPECTING_SIGNAL = -2.0  # A level to start from, even after settings that explained nothing.
_FIRST_ROWS = 1500
_FLOPS_A_TRIAL = 2e10
_MOST_ATOMS = 100_000
_MOST_SWEEPS = 4

Position = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Knobs:
    """The settings to tune, in groups that move together, such as the length scales of one kernel.

    Attributes:
        base: The value of each setting at position zero.
        groups: The settings in each group.
        bounds: The range of each group's position.
    """

    base: Array
    groups: tuple[list[int], ...]
    bounds: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, dynamics: Dynamics, states: Array) -> "Knobs":
        layout, frames = dynamics.layout, Frames(dynamics, states)
        half_widths = {
            setting: _half_width(frames.points(k)[:, feature]) * np.sqrt(max(len(part.lengths) / 3, 1))
            for k, part in enumerate(layout.parts)
            for setting, feature in part.lengths
        }
        groups: dict[sp.Symbol, list[int]] = {}
        for k, setting in enumerate(layout.settings):
            if setting.value is None:
                groups.setdefault(setting.symbol, []).append(k)
        base = [
            half_widths.get(k, 1.0) if s.value is None else s.value for k, s in enumerate(layout.settings)
        ]
        bounds = tuple(_LENGTHS if group[0] in half_widths else _OTHERS for group in groups.values())
        return cls(np.array(base, float), tuple(groups.values()), bounds)

    @property
    def start(self) -> Position:
        return tuple(2.0 if bounds == _LENGTHS else 0.0 for bounds in self.bounds)

    def settings(self, position: Position) -> Array:
        settings = self.base.copy()
        for group, power in zip(self.groups, position, strict=True):
            settings[group] *= 2.0**power
        return settings


def _half_width(feature: Array) -> float:
    """That of a uniform variable with the same spread. A constant feature has only its size to go by."""
    spread, size = np.sqrt(3) * feature.std(), np.abs(feature).max()
    return float(spread if spread > 1e-13 * size else size or 1.0)


@dataclass(frozen=True, eq=False)
class Tuned:
    """The outcome of a search, from which another can start.

    Attributes:
        position: Where the knobs stand.
        shift: Ridge times N. It is the ratio of noise to signal, so it carries over from a sample to all data.
        level: The shift's power of ten, relative to the Gram diagonal.
        share: The part of the data that was used.
        rank: That of the kernel matrix there.
        dynamics: The fit to that part.
    """

    position: Position
    shift: float
    level: float
    share: float
    rank: int
    dynamics: Dynamics


class _Search:
    """Trials of kernel settings on one set of observations."""

    def __init__(
        self, blank: Dynamics, knobs: Knobs, observations: Observations, shift: float | None, level: float
    ):  # type: ignore[no-untyped-def]
        self.blank, self.knobs, self.observations, self.shift, self.level = (
            blank,
            knobs,
            observations,
            shift,
            level,
        )
        self.scores: dict[Position, float] = {}
        self.best: tuple[Position, Likelihood] | None = None
        self.failure: NumericalError | None = None
        self.bar = progress("Tuning")

    def score(self, position: Position) -> float:
        if position not in self.scores:
            gram = Gram(self.observations, self.blank.loops_for(self.knobs.settings(position)))
            try:
                outcome = likelihood(gram, self.shift, self.level)
            except NumericalError as error:  # A setting far from the data's scale may overflow.
                outcome, self.failure = None, error
            self.scores[position] = outcome.score if outcome else np.inf
            if outcome and (self.best is None or outcome.score < self.best[1].score):
                self.best, self.level = (position, outcome), outcome.level
            self.bar.update()
        return self.scores[position]

    def scanned(self, position: Position, knob: int) -> Position:
        """The best of a coarse scan. Length scales go from long to short, as short ones cost most."""
        (low, high), trials = self.knobs.bounds[knob], []
        lengths = (low, high) == _LENGTHS
        for power in np.arange(high - 1, low, -2) if lengths else [0, *np.arange(high, low - 1, -4)]:
            trials.append(_moved(position, knob, power))
            self.level = min(self.level, _EXPECTING_SIGNAL)
            if (
                self.score(trials[-1]) > min(map(self.score, trials)) + _CLEARLY_WORSE
                and lengths
                and power <= 2
            ):
                break
        return min(trials, key=self.score)

    def polished(self, position: Position, step: float) -> Position:
        """Descend along each knob in turn, until none moves."""
        for _ in range(_MOST_SWEEPS if len(position) > 1 else 1):
            before = position
            for knob, bounds in enumerate(self.knobs.bounds):
                power = descended(
                    lambda x, p=position, k=knob: self.score(_moved(p, k, x)),
                    position[knob],
                    step,
                    0.5,
                    bounds,
                )  # type: ignore[misc]
                position = _moved(position, knob, power)
            if position == before:
                break
        self.score(position)
        return position

    def outcome(self, share: float) -> Tuned:
        self.bar.close()
        if self.best is None:
            raise self.failure or NumericalError(
                "The kernel can give no vector field at these states: its features are constant on the leaves, "
                "or the ridge is too small to factor."
            )
        position, best = self.best
        blank, problem = self.blank, best.problem
        assert blank.kernel is not None
        fitted = replace(
            blank,
            kernel=blank.kernel.with_settings(blank.system.chart, self.knobs.settings(position)),
            expansions=Basis.of(best.factorisation.parts).expansions(problem.weights()),
            force_coefficients=-problem.combination[: len(blank.forces)],
        )
        return Tuned(position, problem.shift, best.level, share, best.factorisation.rank, fitted)


def _moved(position: Position, knob: int, power: float) -> Position:
    return (*position[:knob], float(power), *position[knob + 1 :])


def tuned(
    blank: Dynamics, knobs: Knobs, source: Source, shift: float | None, earlier: Tuned | None = None
) -> Tuned:
    """The best settings and shift on a small sample, searched afresh or from an earlier outcome.

    Args:
        blank: Dynamics whose kernel still has its ``None`` settings.
        knobs: Those settings.
        source: The data.
        shift: Ridge times N, if it is given.
        earlier: Where to start.
    """
    observations, share = source.sample(earlier.share if earlier else _first_share(source))
    search = _Search(blank, knobs, observations, shift, earlier.level if earlier else -4.0)
    if earlier:
        search.polished(earlier.position, 0.5)
    else:
        position = knobs.start
        for knob in range(len(position)):
            position = search.scanned(position, knob)
        search.polished(position, 1.0)
    return search.outcome(share)


def _first_share(source: Source) -> float:
    return 1.0 if source.rows < 1.3 * _FIRST_ROWS else _FIRST_ROWS / source.rows


def widened(blank: Dynamics, knobs: Knobs, source: Source, shift: float | None, outcome: Tuned) -> Tuned:
    """Tune again on larger samples, as far as the rank makes that cheap."""
    while outcome.share < 1:
        atoms = min(_FLOPS_A_TRIAL / (2 * max(outcome.rank, 1) ** 2), _MOST_ATOMS)
        share = min(atoms / source.size, 10 * outcome.share, 1)
        if share < min(2 * outcome.share, 1):
            break
        outcome = tuned(blank, knobs, source, shift, replace(outcome, share=share))
    return outcome


def has_unknowns(dynamics: Dynamics) -> bool:
    return any(setting.value is None for setting in dynamics.layout.settings)
