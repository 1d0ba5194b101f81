"""Data that are linear in the field and become observations, and their plainest kind: velocities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import sympy as sp

from symham.dynamics.field import Field
from symham.dynamics.states import as_states
from symham.errors import InputError
from symham.learning.frames import Frames, Whitening, check_states, energy_columns, free_columns
from symham.learning.outliers import outlying
from symham.learning.screening import steadiness_under
from symham.learning.typos import marked, stranded
from symham.runtime.functionals import Array, Indices
from symham.runtime.states import as_numbers
from symham.solvers.observations import Observations
from symham.solvers.sources import LocalSource, Source, spread_choice

Selection = Indices | slice
Screen = Callable[["Samples"], tuple["Samples", Any]]


class Evidence:
    """Data in independent groups, which can be sampled, streamed and held out.

    Attributes:
        states: The (n, d) states at which the field is needed, each followed by the values of any inputs.
    """

    states: Array

    @property
    def groups(self) -> int:
        raise NotImplementedError

    @property
    def count(self) -> float:
        """The N by which the squared error is divided."""
        raise NotImplementedError

    @property
    def noise_share(self) -> float:
        """How much of the noise that the whitening assumes is really there."""
        return 1.0

    def take(self, groups: Selection) -> Self:
        raise NotImplementedError

    def observations(self, dynamics: Field, estimated: Sequence[sp.Symbol] = ()) -> Observations:
        """What is left to the kernel and the forces, and to small changes of the ``estimated`` parameters."""
        raise NotImplementedError

    def misfit(self, dynamics: Field, field: Array) -> Array:
        """The whitened residuals of an (n, d) field at the states. Their squares add up to the error."""
        raise NotImplementedError

    def field_of(self, dynamics: Field) -> Array:
        """(n, d) at the states."""
        return dynamics.vector_field(*dynamics.split(self.states))

    def residuals(self, dynamics: Field) -> Array:
        return self.misfit(dynamics, self.field_of(dynamics))

    def source(self, dynamics: Field, estimated: Sequence[sp.Symbol] = ()) -> Source:
        return LocalSource(self.groups, partial(self._observe, dynamics, estimated))

    def at_most(self, groups: int) -> Self:
        """A fixed, well spread sample, in this process."""
        return self.take(spread_choice(self.groups, groups) if groups < self.groups else slice(None))

    def _observe(self, dynamics: Field, estimated: Sequence[sp.Symbol], groups: Selection) -> Observations:
        return self.take(groups).observations(dynamics, estimated)


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of velocities, up to one factor. In the system's metric, scales times noise is white.

    Attributes:
        scales: (d,), or ``None`` for ones.
        growth: (d, d), or ``None``. The variances are in proportion to 1 + growth @ field^2.
        share: How much of the noise that the scales assume is really there. An exact component has less.
        energy_scale: The same factor for energies, or ``None`` while they do not count.
        energy_centre: What is taken from each energy, so that a large constant costs no digits.
    """

    scales: Array | None = None
    growth: Array | None = None
    share: float = 1.0
    energy_scale: float | None = None
    energy_centre: float = 0.0


@dataclass(frozen=True, eq=False)
class Samples(Evidence):
    """Velocities at states. The error is the sum of weight times the squared misfit, whitened for the noise.

    Attributes:
        states: (n, d).
        velocities: (n, d).
        weights: (n,), or ``None`` for ones.
        noise: Its model.
        steadiness: (n, d) factors that undo the noise's growth, if it has any.
        energies: (n,) values of h up to one constant, NaN where unknown, or ``None``.
    """

    states: Array
    velocities: Array
    weights: Array | None = None
    noise: Noise = field(default_factory=Noise)
    steadiness: Array | None = None
    energies: Array | None = None

    @classmethod
    def checked(
        cls, dynamics: Field, z: Any, zdot: Any, weights: Any = None, inputs: Any = None, energies: Any = None
    ) -> "Samples":
        """A private copy of users' arrays, without the samples of weight zero."""
        chart = dynamics.system.chart
        (states, _), (velocities, _) = as_states(z, chart, "z"), as_states(zdot, chart, "zdot", "_dot")
        if zdot is z and hasattr(z, "keys") and np.array_equal(states, velocities):
            names = ", ".join(f"{symbol.name}_dot" for symbol in chart.coordinates[:12])
            raise InputError(f"One table for both z and zdot must name its velocities {names}.")
        if len(states) != len(velocities):
            raise InputError(
                f"z and zdot must have a row for each sample, but have {len(states)} and {len(velocities)}."
            )
        check_states(dynamics, states := dynamics.points(states, inputs))
        energies = None if energies is None else _checked_energies(energies, len(states))
        if weights is None:
            return cls(states.copy(), velocities.copy(), energies=energies)
        if (weights := as_numbers(weights, "weights")).shape != (len(states),):
            raise InputError(
                f"weights must have shape ({len(states)},), one for each sample, not {weights.shape}."
            )
        if not (valid := np.isfinite(weights) & (weights >= 0)).all():
            row = valid.argmin()
            raise InputError(f"weights must be finite and not negative, but row {row} has {weights[row]}.")
        return cls(states, velocities, weights, energies=energies).take(np.flatnonzero(weights))

    @property
    def groups(self) -> int:
        return len(self.states)

    @property
    def count(self) -> float:
        return len(self.states) if self.weights is None else float(self.weights.sum())

    @property
    def coordinates(self) -> Array:
        """The states without their inputs."""
        return self.states[:, : self.velocities.shape[1]]

    @property
    def noise_share(self) -> float:
        return self.noise.share

    def take(self, groups: Selection) -> "Samples":
        weights, *others = (
            None if x is None else x[groups] for x in (self.weights, self.steadiness, self.energies)
        )
        return Samples(self.states[groups], self.velocities[groups], weights, self.noise, *others)

    @property
    def all_energies(self) -> Array:
        """(n,), with NaN for each that is unknown."""
        return np.full(self.groups, np.nan) if self.energies is None else self.energies

    def with_known_energy(self) -> "Samples":
        return self.take(np.flatnonzero(np.isfinite(self.all_energies)))

    def under(self, noise: Noise, dynamics: Field) -> "Samples":
        """With a noise model, for which the dynamics tell the true speeds."""
        field = None if noise.growth is None else self.field_of(dynamics)
        return replace(self, noise=noise, steadiness=steadiness_under(noise.growth, field))

    def parted(self, screen: Screen) -> "tuple[Samples, Samples]":
        """The samples that pass a screen, and those that do not."""
        samples, aside = screen(self)
        return samples.take(np.flatnonzero(~aside)) if aside.any() else samples, self.take(
            np.flatnonzero(aside)
        )

    def misplaced(self) -> "tuple[Samples, Any]":
        """A screen for samples that cannot be right."""
        return self, stranded(self.coordinates, self.velocities) | marked(self.velocities)

    def unlike(self, pilots: Sequence[Field], noise: Noise, gross: bool) -> "tuple[Samples, Any]":
        """A screen for velocities that none of some rough fits bears out. The last gives a noise model."""
        aside = np.ones(self.groups, bool)
        for pilot in pilots:
            field = self.field_of(pilot)
            samples = replace(self, noise=noise, steadiness=steadiness_under(noise.growth, field))
            observed, residuals = (samples.misfit(pilot, x) for x in (np.zeros_like(field), field))
            aside &= outlying(self.states, observed, residuals, gross=gross)
        return samples, aside

    def merged(self) -> "Samples":
        """Copies of a sample as one, with their weight. Their equal noise would pass for no noise at all."""
        mixtures = self.states @ np.sqrt(np.arange(2, self.states.shape[1] + 2))
        if np.diff(np.sort(mixtures)).all():
            return self
        rows = np.c_[self.states, self.velocities, np.nan_to_num(self.all_energies, nan=np.inf)]
        _, firsts, copies = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        order = np.argsort(firsts)
        return replace(
            self.take(firsts[order]), weights=np.bincount(copies.ravel(), self.weights)[order].astype(float)
        )

    def joined(self, *others: "Samples") -> "Samples":
        sets = (self, *others)
        weights = np.concatenate([np.ones(s.groups) if s.weights is None else s.weights for s in sets])
        states, velocities = np.vstack([s.states for s in sets]), np.vstack([s.velocities for s in sets])
        steadiness = None if self.steadiness is None else np.vstack([s.steadiness for s in sets])  # type: ignore[misc]
        energies = None if self.energies is None else np.concatenate([s.all_energies for s in sets])
        return Samples(
            states, velocities, None if (weights == 1).all() else weights, self.noise, steadiness, energies
        )

    def whitening(self, frames: Frames) -> Whitening:
        """What makes the noise white, at the frames of these states."""
        scales = self.noise.scales
        if self.steadiness is not None:
            scales = self.steadiness * (1 if scales is None else scales)
        return frames.whitening(scales, self.weights)

    def rows_in(self, dynamics: Field, z: Any, zdot: Any, inputs: Any = None) -> Indices:
        """The rows of users' arrays that hold these samples."""
        if not self.groups:
            return np.empty(0, np.intp)
        given = Samples.checked(dynamics, z, zdot, inputs=inputs)
        rows, own = (np.ascontiguousarray(np.hstack([s.states, s.velocities])) for s in (given, self))
        whole_row = f"V{own[0].nbytes}"
        return np.flatnonzero(np.isin(rows.view(whole_row), own.view(whole_row)))

    def observations(self, dynamics: Field, estimated: Sequence[sp.Symbol] = ()) -> Observations:
        frames, columns = Frames(dynamics, self.states), free_columns(dynamics, self.states, estimated)
        columns[:, :, -1] += self.velocities
        if self.noise.energy_scale is None:
            return frames.observed(self.whitening(frames), columns)
        offsets, weights = (
            self.all_energies - self.noise.energy_centre,
            1 if self.weights is None else self.weights,
        )
        scales = self.noise.energy_scale * np.sqrt(weights) * np.isfinite(offsets)
        energies = energy_columns(dynamics, self.states, estimated, np.nan_to_num(offsets))
        return frames.observed_with_energies(self.whitening(frames), columns, scales, energies)

    def misfit(self, dynamics: Field, field: Array) -> Array:
        whitening = self.whitening(Frames(dynamics, self.states))
        return whitening((self.velocities - field)[:, :, None])[:, :, 0]


def _checked_energies(given: Any, count: int) -> Array:
    energies = np.array(as_numbers(given, "energies"), ndmin=1)
    if energies.shape not in ((count,), (count, 1)):
        raise InputError(f"energies must have shape ({count},), one for each sample, not {energies.shape}.")
    if np.isinf(energies).any():
        raise InputError(
            f"energies must be finite, or NaN where unknown, but row {np.isinf(energies).argmax()} is not."
        )
    return energies.ravel()
