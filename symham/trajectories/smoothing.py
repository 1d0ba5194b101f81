"""The most likely paths under given dynamics and noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from symham.dynamics.field import Field
from symham.learning.integrals import Integrals
from symham.runtime.functionals import Array
from symham.runtime.threads import parallel_map
from symham.trajectories.paths import Paths
from symham.trajectories.shooting import Noise, Shot, Whitened

_EXACT = 1e-7
_MOST_STEPS = 10
_SETTLED = 1e-2  # Of the misfit, which must not change by more. In spreads, for the nodes.


@dataclass(frozen=True, eq=False)
class Smoothing:
    """Some dynamics, linearised around paths."""

    paths: Paths
    dynamics: Field
    shots: Sequence[Shot]
    noise: Noise

    @classmethod
    def around(cls, paths: Paths, dynamics: Field, noise: Noise) -> "Smoothing":
        return cls(paths, dynamics, paths.shots(dynamics), noise)

    @classmethod
    def settled(cls, paths: Paths, dynamics: Field, noise: Noise) -> "Smoothing":
        """After Gauss-Newton steps on the paths, which are halved whenever they stop shrinking."""
        state, share, last = cls.around(paths, dynamics, noise), 1.0, np.inf
        for _ in range(_MOST_STEPS):
            move = state.paths.move_to(state.likeliest)
            size = float(np.sqrt(np.mean(move**2)))
            share, last = share / 2 if size > last else share, size
            before, state = state, cls.around(state.paths.moved(share * move), dynamics, noise)
            if size < _EXACT or (
                size < _SETTLED and abs(state.misfit - before.misfit) < _SETTLED * (1 + state.misfit)
            ):
                break
        return state

    def under(self, noise: Noise) -> "Smoothing":
        return Smoothing(self.paths, self.dynamics, self.shots, noise)

    @cached_property
    def whitened(self) -> list[Whitened]:
        return parallel_map(partial(Whitened, noise=self.noise), self.shots)

    @cached_property
    def likeliest(self) -> list[Array]:
        """The (b, 1 + N, d) paths of each batch that the linearisation finds best."""
        return [whitened.path() for whitened in self.whitened]

    @cached_property
    def misfit(self) -> float:
        """The sum of the squared residuals, each in units of its variance."""
        return float(sum(np.sum(whitened.residuals**2) for whitened in self.whitened))

    def evidence(self) -> Integrals:
        return self.paths.evidence(self.whitened)

    def at_samples(self) -> Array:
        return self.paths.at_samples(self.likeliest)
