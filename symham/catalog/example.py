"""A catalogue entry, and the ways in which entries draw states."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import sympy as sp

from symham.brackets.constructions import hat
from symham.declare.kernel import Kernel
from symham.declare.poisson import PoissonSystem
from symham.errors import InputError, LimitError
from symham.kernels import Gaussian

Sampler = Callable[[np.random.Generator, int], np.ndarray]

MAX_NUMBERS = 2 * 10**8


@dataclass(frozen=True)
class PaperSettings:
    """The settings of one experiment of Hu, Ortega and Yin, all with a Gaussian kernel."""

    samples: int
    length_scale: float
    c: float

    def ridge(self, samples: int | None = None) -> float:
        """The ridge ``c N^-0.4``, by default for the experiment's own number of samples."""
        return self.c * (samples or self.samples) ** -0.4


@dataclass(frozen=True)
class Example:
    """A system with a Hamiltonian and a way to draw states.

    Attributes:
        name: The name under which `get` finds it.
        system: The Poisson system. Its parameters include those of the Hamiltonian.
        hamiltonian: An expression in the system's symbols.
        paper: The published settings, for the five experiments that have them.
        sites: For a chain or a set of like particles, the arguments of each copy of the local law, as
            ``kernel.summed_over`` takes them.
        known: The part of the Hamiltonian that is no sum over the sites.
    """

    name: str
    system: PoissonSystem
    hamiltonian: sp.Expr
    sampler: Sampler = field(repr=False, compare=False)
    paper: PaperSettings | None = None
    sites: tuple[tuple[sp.Expr, ...], ...] | None = field(default=None, repr=False)
    known: sp.Expr = field(default=sp.S.Zero, repr=False)

    @property
    def kernel(self) -> Kernel | None:
        """One for the local law, if there are sites."""
        return Gaussian().summed_over(self.sites) if self.sites else None

    def sample(self, n: int, seed: int | np.random.Generator = 0) -> np.ndarray:
        """Draw an (n, d) array of states."""
        n = counted(n, "n", least=0, most=MAX_NUMBERS // self.system.dimension)
        if not isinstance(seed, np.random.Generator):
            seed = counted(seed, "seed", least=0, most=2**128)
        return self.sampler(np.random.default_rng(seed), n)

    def _repr_latex_(self) -> str:
        return rf"{self.system._repr_latex_()[:-1]}, \qquad h = {sp.latex(self.hamiltonian)}$"


def counted(value: int, what: str, least: int, most: int) -> int:
    """A whole number within limits."""
    if not hasattr(value, "__index__") or value < least:
        raise InputError(f"`{what}` must be a whole number of at least {least}, but got {value!r}.")
    if value > most:
        raise LimitError(f"`{what}` is {value:,}, and the limit is {most:,}.")
    return operator.index(value)


@dataclass(frozen=True)
class Box:
    """States uniform in a box."""

    lower: Sequence[float]
    upper: Sequence[float]

    def __call__(self, generator: np.random.Generator, n: int) -> np.ndarray:
        return generator.uniform(self.lower, self.upper, (n, len(self.lower)))


def cube(dimension: int, half_width: float = 1.0) -> Box:
    return Box((-half_width,) * dimension, (half_width,) * dimension)


@dataclass(frozen=True)
class Spheres:
    """Points uniform on each of several unit spheres, as polar angles or as vectors."""

    count: int
    in_angles: bool

    def __call__(self, generator: np.random.Generator, n: int) -> np.ndarray:
        heights, turns = np.moveaxis(generator.uniform(size=(n, self.count, 2)), -1, 0)
        theta, phi = np.arccos(2 * heights - 1), 2 * np.pi * turns
        vector = [np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)]
        columns = [theta, phi] if self.in_angles else vector
        return np.stack(columns, axis=-1).reshape(n, self.count * len(columns))


def vector(name: str, length: int = 3, **assumptions: bool) -> sp.Matrix:
    """The column of symbols name1, name2, and so on."""
    return sp.Matrix(sp.symbols(f"{name}1:{length + 1}", **assumptions))


@cache
def body_with_vectors(*names: str) -> tuple[PoissonSystem, list[sp.Matrix]]:
    """A body's angular momentum ``Pi`` and some vectors that are fixed in space, as the body sees them."""
    vectors = [vector(name) for name in ("Pi", *names)]
    bracket = sp.zeros(3 * len(vectors))
    bracket[:3, :] = sp.Matrix.hstack(*map(hat, vectors))
    bracket[:, :3] = sp.Matrix.vstack(*map(hat, vectors))
    return PoissonSystem([x for v in vectors for x in v], bracket), vectors


def kinetic_energy(momenta: Sequence[sp.Expr], masses: Sequence[sp.Expr]) -> sp.Expr:
    return sum(momentum**2 / (2 * mass) for momentum, mass in zip(momenta, masses, strict=True))
