"""Tunes the ridge, and each kernel setting that was left as ``None``, by marginal likelihood on a sample."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from symham.dynamics.field import Field
from symham.errors import NumericalError
from symham.learning.knobs import LENGTHS, ONE_FEATURE, OTHERS, Knobs, Position
from symham.runtime.progress import progress
from symham.solvers.likelihood import (
    INDIFFERENCE,
    Likelihood,
    descended,
    likelihood,
)
from symham.solvers.observations import Gram, Observations
from symham.solvers.reduced import Basis
from symham.solvers.sources import Source

_CLEARLY = 25.0
_WORTH_A_KNOB = 6.0
_EXPECTING_SIGNAL = -2.0  # A level to start from, even after settings that explained nothing.
_UNEXPLAINED = 0.7  # A relative misfit at which shorter length scales are tried in any case.
CLOSE_ENOUGH = 1e-6  # A relative misfit at which further search would only compare rounding errors.
_FIRST_ROWS = 1500
_FLOPS_A_TRIAL, _FLOPS_FOR_FEATURES = 1e10, 1e10
_ROWS_A_KNOB = 40
_WIDE_ATOMS = (20_000, 100_000)
_MOST_SWEEPS = 4


@dataclass(frozen=True, eq=False)
class Tuned:
    """The outcome of a search, from which another can start.

    Attributes:
        position: Where the knobs stand.
        score: Minus twice the log likelihood there. If it is about the same later, so are the data.
        shift: Ridge times N. As the ratio of noise to signal, it carries over from a sample to all data.
        level: The shift's power of ten, relative to the Gram diagonal.
        share: The part of the data that was used.
        rank: That of the kernel matrix there.
        misfit: That of the fit there, relative to the data.
        dynamics: The fit to that part.
        observations: That part.
    """

    position: Position
    score: float
    shift: float
    level: float
    share: float
    rank: int
    misfit: float
    dynamics: Field
    observations: Observations

    def stands_for(self, observations: Observations, shift: float | None) -> bool:
        """Whether another search from here would only repeat the last trial."""
        return self.score < np.inf and shift in (None, self.shift) and observations.equals(self.observations)

    def on(self, blank: Field) -> "Tuned":
        """With the same fit in dynamics whose other parts may have changed."""
        fit = self.dynamics
        dynamics = replace(
            blank, kernel=fit.kernel, expansions=fit.expansions, force_coefficients=fit.force_coefficients
        )
        return replace(self, dynamics=dynamics)


class _Search:
    """Trials of kernel settings on one set of observations."""

    def __init__(
        self,
        blank: Field,
        knobs: Knobs,
        observations: Observations,
        shift: float | None,
        level: float,
        bar: Any,
    ) -> None:
        self.blank, self.knobs, self.observations = blank, knobs, observations
        self.shift, self.level = shift, level
        self.scores: dict[Position, float] = {}
        self.best: tuple[Position, Likelihood] | None = None
        self.failure: NumericalError | None = None
        self.bar = bar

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

    def on(self, source: Source, share: float) -> "_Search":
        """The same search on another sample."""
        return _Search(
            self.blank, self.knobs, source.cross_section(share)[0], self.shift, self.level, self.bar
        )

    def afresh(self, source: Source, share: float) -> Position:
        """Scan and descend. At full rank the long scans cost much, and a few rows serve them as well."""
        if self.knobs.of_kind(OTHERS) and len(self.observations) > _FIRST_ROWS / 2:
            (few := self.on(source, share / 4)).score(self.knobs.start)
            if few._is_crowded():
                position = few._from_scans()
                if few._is_crowded():
                    return self.polished(position, 0.5)
        return self._from_scans()

    def _from_scans(self) -> Position:
        position = self.knobs.start
        for knob in self.knobs.of_kind(LENGTHS, OTHERS):
            position = self.scanned(position, knob)
        return self.polished(position, 1.0)

    def _is_crowded(self) -> bool:
        """Whether the best setting so far explains the rows, and needs nearly all of them for that."""
        best = self.best and self.best[1]
        return bool(
            best and best.misfit < _UNEXPLAINED and best.factorisation.rank > 0.9 * len(self.observations)
        )

    def scanned(self, position: Position, knob: int) -> Position:
        """The best of a coarse scan, which gets a descent off any plateau.

        Short length scales cost most. So they come last, and only if the residuals hold something for them.
        """
        (low, high), trials = self.knobs.bounds[knob], []
        lengths = (low, high) == LENGTHS
        for power in np.arange(high - 1, low, -2) if lengths else [0, *np.arange(high, low - 1, -4)]:
            trial = _moved(position, knob, power)
            if lengths and power < 2 and not self._is_promising(trial):
                continue
            self.level = min(self.level, _EXPECTING_SIGNAL)
            trials.append(trial)
            # A ripple on a smooth h leaves the scores of long scales close, so only a steep rise counts.
            allowed = _CLEARLY if power < 2 else len(self.observations) / 4
            if self.score(trial) > min(map(self.score, trials)) + allowed and lengths:
                break
        best = min(trials, key=self.score)
        return best if lengths else self._off_plateau(best, sorted(trials))

    def _off_plateau(self, best: Position, trials: list[Position]) -> Position:
        """Where the score is flat up to a bound, the flat's other end.

        Far beyond it a summand is shut off for good, though more rows than these might call for it.
        """
        level = self.score(best) + INDIFFERENCE
        flats = [
            list(takewhile(lambda trial: self.score(trial) < level, end)) for end in (trials, trials[::-1])
        ]
        flat = next((flat for flat in flats if best in flat), [best])
        if 1 < len(flat) < len(trials):
            self.scores, self.best = {}, None
            self.score(best := flat[-1])
        return best

    def _is_promising(self, position: Position) -> bool:
        if self.best is None or self.best[1].misfit > _UNEXPLAINED:
            return True
        best = self.best[1]
        # A fit of nearly full rank leaves no telling residuals. The descent will go on from it.
        telling = best.misfit > CLOSE_ENOUGH and 4 * best.factorisation.rank < 3 * len(self.observations)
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
        return self.descended(position, self.knobs.of_kind(LENGTHS, OTHERS), step, 0.5, INDIFFERENCE)

    def by_feature(self, position: Position, source: Source, share: float) -> None:
        """Give single features other length scales where the data, or a sample, clearly ask for it."""
        knobs, best = self.knobs.of_kind(ONE_FEATURE), self.best and self.best[1]
        if not knobs or not best or best.misfit <= CLOSE_ENOUGH:
            return
        trial = 2 * sum(map(len, self.observations.atoms)) * max(best.factorisation.rank, 1) ** 2
        part, search = (_FLOPS_FOR_FEATURES / (6 * len(knobs) * trial)) ** (1 / 3), self
        if part < 1:
            if part * len(self.observations) < _ROWS_A_KNOB * len(knobs):
                return
            search = self.on(source, part * share)
        if (moved := search.descended(position, knobs, 1.0, 1.0, _WORTH_A_KNOB)) != position:
            self.polished(moved, 0.5)

    def outcome(self, share: float) -> Tuned:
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
        return Tuned(
            position,
            best.score,
            problem.shift,
            best.level,
            share,
            best.factorisation.rank,
            best.misfit,
            fitted,
            self.observations,
        )


def _moved(position: Position, knob: int, power: float) -> Position:
    return (*position[:knob], float(power), *position[knob + 1 :])


def tuned(
    blank: Field,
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
    observations, share = source.cross_section(earlier.share if earlier else _first_share(source))
    has_new_knobs = by_feature and knobs.of_kind(ONE_FEATURE)
    if earlier and not has_new_knobs and earlier.stands_for(observations, shift):
        return earlier.on(blank)
    with progress("Tuning") as bar:
        search = _Search(blank, knobs, observations, shift, earlier.level if earlier else -4.0, bar)
        position = earlier.position if earlier else knobs.start
        if not earlier:
            position = search.afresh(source, share)
        elif abs(search.score(position) - earlier.score) > _CLEARLY:
            position = search.polished(position, 0.5)
        if by_feature:
            search.by_feature(position, source, share)
    return search.outcome(share)


def _first_share(source: Source) -> float:
    return 1.0 if source.rows < 1.3 * _FIRST_ROWS else _FIRST_ROWS / source.rows


def widened(blank: Field, knobs: Knobs, source: Source, shift: float | None, outcome: Tuned) -> Tuned:
    """Tune again on larger samples, as far as the rank makes that cheap."""
    most = np.clip(source.size / 8, *_WIDE_ATOMS)
    while outcome.share < 1 and outcome.misfit > CLOSE_ENOUGH:
        atoms = outcome.share * source.size
        # A rank near the sample's size grows with the sample.
        growth = _FLOPS_A_TRIAL / (2 * atoms * max(outcome.rank, 1) ** 2)
        growth **= 1 / 3 if 3 * outcome.rank > atoms else 1
        share = min(outcome.share * min(growth, 10), most / source.size, 1)
        if share < min(2 * outcome.share, 1):
            break
        outcome = tuned(blank, knobs, source, shift, replace(outcome, share=share))
    return outcome
