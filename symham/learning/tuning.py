"""Tunes the ridge, and each kernel setting that was left as ``None``, by marginal likelihood on a sample."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import sympy as sp

from symham.dynamics import Dynamics
from symham.errors import NumericalError
from symham.learning.frames import Frames
from symham.runtime.functionals import Array
from symham.runtime.progress import progress
from symham.runtime.solving.likelihood import (
    INDIFFERENCE,
    Likelihood,
    best_level_densely,
    descended,
    likelihood,
)
from symham.runtime.solving.observations import Gram, Observations
from symham.runtime.solving.reduced import Basis
from symham.runtime.solving.sources import Source

# Positions are powers of two. That of a kernel's length scales is relative to its features' half-widths.
_LENGTHS, _OTHERS, _ONE_FEATURE = (-8.0, 7.0), (-40.0, 40.0), (-4.0, 6.0)
_CLEARLY = 25.0
_WORTH_A_KNOB = 6.0
_EXPECTING_SIGNAL = -2.0  # A level to start from, even after settings that explained nothing.
_CLOSE_ENOUGH = 1e-6  # A relative misfit at which further search would only compare rounding errors.
_FIRST_ROWS, _DENSE_ROWS = 1500, 5000
_FLOPS_A_TRIAL, _FLOPS_FOR_FEATURES = 1e10, 2e10
_WIDE_ATOMS = (20_000, 100_000)
_MOST_SWEEPS = 4

Position = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Knobs:
    """The settings to tune, in groups that move together.

    A kernel's length scales are a group. Last come groups of one, which let a feature depart from the rest.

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
        bounds = [_LENGTHS if group[0] in half_widths else _OTHERS for group in groups.values()]
        singles = [[k] for group in groups.values() if len(group) > 1 for k in group]
        return cls(
            np.array(base, float), (*groups.values(), *singles), (*bounds, *[_ONE_FEATURE] * len(singles))
        )

    def of_kind(self, *kinds: tuple[float, float]) -> list[int]:
        return [knob for knob, bounds in enumerate(self.bounds) if bounds in kinds]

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
        shift: Ridge times N. As the ratio of noise to signal, it carries over from a sample to all data.
        level: The shift's power of ten, relative to the Gram diagonal.
        share: The part of the data that was used.
        rank: That of the kernel matrix there.
        misfit: That of the fit there, relative to the data.
        dynamics: The fit to that part.
    """

    position: Position
    shift: float
    level: float
    share: float
    rank: int
    misfit: float
    dynamics: Dynamics


class _Search:
    """Trials of kernel settings on one set of observations."""

    def __init__(
        self, blank: Dynamics, knobs: Knobs, observations: Observations, shift: float | None, level: float
    ) -> None:
        self.blank, self.knobs, self.observations = blank, knobs, observations
        self.shift, self.level = shift, level
        self.scores: dict[Position, float] = {}
        self.best: tuple[Position, Likelihood] | None = None
        self.failure: NumericalError | None = None
        self.bar = progress("Tuning")

    def gram(self, position: Position) -> Gram:
        return Gram(self.observations, self.blank.loops_for(self.knobs.settings(position)))

    def score(self, position: Position) -> float:
        if position not in self.scores:
            try:
                outcome = likelihood(self.gram(position), self.shift, self.level)
            except NumericalError as error:  # A setting far from the data's scale may overflow.
                outcome, self.failure = None, error
            self.scores[position] = outcome.score if outcome else np.inf
            if outcome and (self.best is None or outcome.score < self.best[1].score):
                self.best, self.level = (position, outcome), outcome.level
            self.bar.update()
        return self.scores[position]

    def scanned(self, position: Position, knob: int) -> Position:
        """The best of a coarse scan, which gets a descent off any plateau.

        Short length scales cost most. So they come last, and only if the residuals hold something for them.
        """
        (low, high), trials = self.knobs.bounds[knob], []
        lengths = (low, high) == _LENGTHS
        for power in np.arange(high - 1, low, -2) if lengths else [0, *np.arange(high, low - 1, -4)]:
            trial = _moved(position, knob, power)
            if lengths and power < 2 and not self._is_promising(trial):
                continue
            self.level = min(self.level, _EXPECTING_SIGNAL)
            trials.append(trial)
            if lengths and self.score(trial) > min(map(self.score, trials)) + _CLEARLY and power < 2:
                break
        return min(trials, key=self.score)

    def _is_promising(self, position: Position) -> bool:
        if self.best is None:
            return True
        best = self.best[1]
        # A fit of nearly full rank leaves no telling residuals. The descent will go on from it.
        telling = best.misfit > _CLOSE_ENOUGH and 4 * best.factorisation.rank < 3 * len(self.observations)
        return telling and best.leaves_structure(self.gram(position))

    def descended(
        self, position: Position, knobs: list[int], step: float, resolution: float, gain: float
    ) -> Position:
        """Descend along each knob in turn, until none moves."""
        self.score(position)
        for _ in range(_MOST_SWEEPS if len(knobs) > 1 else 1):
            before = position
            for knob in knobs:
                along = partial(self._score_along, position, knob)
                power = descended(along, position[knob], step, resolution, self.knobs.bounds[knob], gain)
                position = _moved(position, knob, power)
            if position == before:
                break
        return position

    def _score_along(self, position: Position, knob: int, power: float) -> float:
        return self.score(_moved(position, knob, power))

    def polished(self, position: Position, step: float) -> Position:
        return self.descended(position, self.knobs.of_kind(_LENGTHS, _OTHERS), step, 0.5, INDIFFERENCE)

    def by_feature(self, position: Position) -> None:
        """Give single features other length scales, where that is cheap and the data clearly ask for it."""
        knobs, best = self.knobs.of_kind(_ONE_FEATURE), self.best and self.best[1]
        if best and best.misfit > _CLOSE_ENOUGH:
            trial = 2 * sum(map(len, self.observations.atoms)) * best.factorisation.rank**2
            affordable = 6 * len(knobs) * trial < _FLOPS_FOR_FEATURES
            if affordable and (moved := self.descended(position, knobs, 1.0, 1.0, _WORTH_A_KNOB)) != position:
                self.polished(moved, 0.5)

    def outcome(self, share: float) -> Tuned:
        self.bar.close()
        if self.best is None:
            raise self.failure or NumericalError(
                "The kernel gives no vector field at these states: its features are constant on the leaves, "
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
        return Tuned(position, problem.shift, best.level, share, best.factorisation.rank, best.misfit, fitted)


def _moved(position: Position, knob: int, power: float) -> Position:
    return (*position[:knob], float(power), *position[knob + 1 :])


def tuned(
    blank: Dynamics,
    knobs: Knobs,
    source: Source,
    shift: float | None,
    earlier: Tuned | None,
    by_feature: bool = False,
) -> Tuned:
    """The best settings and shift on a small sample, searched afresh or from an earlier outcome.

    Args:
        blank: Dynamics whose kernel still has its ``None`` settings.
        knobs: Those settings.
        source: The data.
        shift: Ridge times N, if it is given.
        earlier: Where to start.
        by_feature: Whether to try other length scales for single features too.
    """
    observations, share = source.sample(earlier.share if earlier else _first_share(source))
    search = _Search(blank, knobs, observations, shift, earlier.level if earlier else -4.0)
    position = earlier.position if earlier else knobs.start
    for knob in [] if earlier else knobs.of_kind(_LENGTHS, _OTHERS):
        position = search.scanned(position, knob)
    position = search.polished(position, 0.5 if earlier else 1.0)
    if by_feature:
        search.by_feature(position)
    return search.outcome(share)


def _first_share(source: Source) -> float:
    return 1.0 if source.rows < 1.3 * _FIRST_ROWS else _FIRST_ROWS / source.rows


def widened(blank: Dynamics, knobs: Knobs, source: Source, shift: float | None, outcome: Tuned) -> Tuned:
    """Tune again on larger samples, as far as the rank makes that cheap."""
    most = np.clip(source.size / 8, *_WIDE_ATOMS)
    while outcome.share < 1 and outcome.misfit > _CLOSE_ENOUGH:
        atoms = outcome.share * source.size
        # A rank near the sample's size grows with the sample.
        growth = _FLOPS_A_TRIAL / (2 * atoms * max(outcome.rank, 1) ** 2)
        growth **= 1 / 3 if 3 * outcome.rank > atoms else 1
        share = min(outcome.share * min(growth, 10), most / source.size, 1)
        if share < min(2 * outcome.share, 1):
            return outcome if shift else _with_dense_shift(source, outcome)
        outcome = tuned(blank, knobs, source, shift, replace(outcome, share=share))
    return outcome


def _with_dense_shift(source: Source, outcome: Tuned) -> Tuned:
    """Tune the shift alone on more rows than pivoting can afford. It moves with N where h is rough."""
    if (
        3 * outcome.rank < outcome.share * source.rows
        or (share := min(_DENSE_ROWS / source.rows, 4 * _DENSE_ROWS / source.size, 1)) < 1.5 * outcome.share
    ):
        return outcome
    gram = Gram(source.sample(share)[0], outcome.dynamics.loops)
    level = best_level_densely(gram, outcome.level)
    return replace(outcome, level=level, shift=gram.scale * 10**level)


def has_unknowns(dynamics: Dynamics) -> bool:
    return any(setting.value is None for setting in dynamics.layout.settings)
