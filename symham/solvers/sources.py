"""Data as solvers draw on it: a sample for choosing pivots, and a stream for the sums over all rows."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Protocol

import numpy as np

from symham.runtime.functionals import Array, Functionals, Indices, PairLoops
from symham.runtime.progress import progress
from symham.runtime.threads import parallel_map, slices, thread_count
from symham.solvers.observations import Gram, Observations
from symham.solvers.reduced import Basis, Moments

_GOLDEN = (math.sqrt(5) - 1) / 2
_CHUNK_ENTRIES = 2**20
_PROBED, _FEWEST_GROUPS = 8, 24
_WORST_OF_CHUNK, _WORST_OF_ALL = 48, 4000


@dataclass(frozen=True, eq=False)
class Pass:
    """The outcome of streaming some rows past a basis.

    Attributes:
        worst: Each part's least covered atoms, with their importance and what remains of each.
    """

    moments: Moments
    worst: tuple[tuple[Functionals, Array, Array], ...]

    @classmethod
    def over(cls, gram: Gram, basis: Basis) -> "Pass":
        observations = gram.observations
        values = basis.values(gram.loops, observations.atoms)
        worst, remaining = [], 0.0
        for atoms, weights, diagonal, part in zip(
            observations.atoms, observations.importance, gram.diagonals, values, strict=True
        ):
            residual = weights * (diagonal - np.einsum("ij,ij->i", part, part))
            remaining += residual.sum()
            worst.append(_largest(atoms, weights, residual, _WORST_OF_CHUNK))
        moments = Moments.of(observations.mixed(values), observations, gram.scale * len(gram), remaining)
        return cls(moments, tuple(worst))

    def __add__(self, other: "Pass") -> "Pass":
        worst = (
            _largest(
                Functionals.joined([a[0], b[0]]), np.append(a[1], b[1]), np.append(a[2], b[2]), _WORST_OF_ALL
            )
            for a, b in zip(self.worst, other.worst, strict=True)
        )
        return Pass(self.moments + other.moments, tuple(worst))


def _largest(
    atoms: Functionals, weights: Array, residual: Array, count: int
) -> tuple[Functionals, Array, Array]:
    kept = np.argpartition(residual, -count)[-count:] if len(residual) > count else np.arange(len(residual))
    return atoms.take(kept), weights[kept], residual[kept]


class Source(Protocol):
    """Observations that may be too many to hold at once."""

    @property
    def size(self) -> int:
        """About how many atoms there are."""

    @property
    def rows(self) -> int:
        """About how many rows there are."""

    def sample(self, share: float) -> tuple[Observations, float]:
        """The observations of a fixed, well spread share of the data, and the share that it really is."""

    def cross_section(self, share: float) -> tuple[Observations, float]:
        """As many rows, but never from only a few states: what varies between them would go unseen."""

    def streamed(self, loops: Sequence[PairLoops], basis: Basis) -> Pass: ...


def spread_choice(count: int, size: int) -> Indices:
    """Numbers below ``count``, in order, spread evenly with no period. Smaller choices lie within larger."""
    stride = next(k for k in itertools.count(round(_GOLDEN * count)) if math.gcd(k, count) == 1)
    return np.sort(np.arange(size) * stride % count)


@dataclass(frozen=True, eq=False)
class LocalSource:
    """Data in this process: ``count`` independent groups, which ``observe`` turns into observations."""

    count: int
    observe: Callable[[Indices | slice], Observations]

    def _kept(self, groups: int) -> Observations:
        """Up to Python 3.11, a `cached_property` would hold a lock that Dask's threads wait for."""
        if groups not in (kept := self.__dict__.setdefault("_observed", {})):
            kept[groups] = self.observe(
                slice(0, groups) if groups == self.count else spread_choice(self.count, groups)
            )
        return kept[groups]

    def _scaled(self, measure: Callable[[Observations], int]) -> int:
        groups = self.count if self.count <= 2 * _PROBED else _PROBED
        return round(measure(self._kept(groups)) * self.count / groups)

    @property
    def size(self) -> int:
        return self._scaled(lambda some: sum(map(len, some.atoms)))

    @property
    def rows(self) -> int:
        return self._scaled(len)

    def sample(self, share: float) -> tuple[Observations, float]:
        if round(share * self.count) >= self.count:
            return self._kept(self.count), 1.0
        groups = spread_choice(self.count, max(round(share * self.count), 1))
        return self.observe(groups), len(groups) / self.count

    def cross_section(self, share: float) -> tuple[Observations, float]:
        groups, wanted = max(round(share * self.count), 1), min(self.count, _FEWEST_GROUPS)
        if groups >= wanted:
            return self.sample(share)
        whole = self.sample(wanted / self.count)[0]
        size = len(whole) if whole.mixing is not None else whole.atoms[0].per_point
        kept = spread_choice(size, max(round(size * groups / wanted), 1))
        return whole.thinned(kept), groups / self.count

    def streamed(self, loops: Sequence[PairLoops], basis: Basis) -> Pass:
        size = max(self.size, self.rows)
        atoms = min(max(_CHUNK_ENTRIES // max(len(basis), 16), 512), max(size / thread_count(), 512))
        step = max(-int(-atoms * self.count // size), 1)
        pieces = slices(self.count, step)
        # Sums go in a fixed order, a wave at a time, so that they repeat exactly and few are alive at once.
        wave, total = thread_count() * (8 if len(basis) < 1000 else 1), None
        with progress("Streaming", len(pieces)) as bar:
            for start in range(0, len(pieces), wave):
                passes = parallel_map(
                    lambda piece: Pass.over(Gram(self.observe(piece), loops), basis),
                    pieces[start : start + wave],
                )
                total = reduce(add, passes if total is None else [*passes, total])
                bar.update(len(passes))
        assert total is not None
        return total
