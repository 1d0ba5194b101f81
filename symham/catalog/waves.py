"""A field on a grid: the equation of Schrödinger, or with a nonlinear term that of Gross and Pitaevskii."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from symham.algebra.expressions import declared
from symham.catalog.example import Example, counted, vector
from symham.declare.kernel import Kernel, positive_number
from symham.declare.poisson import PoissonSystem
from symham.errors import DeclarationError, InputError
from symham.kernels import Gaussian

MAX_POINTS = 2048


@dataclass(frozen=True)
class Packets:
    """Gaussian wave packets of height 1, each with its own place, width, momentum and phase."""

    shape: tuple[int, ...]
    length: float

    @cached_property
    def grid(self) -> np.ndarray:
        return (np.indices(self.shape).reshape(len(self.shape), -1).T / self.shape - 0.5) * self.length

    def __call__(self, generator: np.random.Generator, n: int) -> np.ndarray:
        draws = generator.uniform(-1, 1, (n, 1, 2 * len(self.shape) + 2))
        places, momenta = np.split(draws[:, :, 2:], 2, axis=2)
        # Chords and whole numbers of waves keep each packet smooth across the box's ends.
        angles = 2 * np.pi * (self.grid / self.length - places / 4)
        envelope = (np.cos(angles) - 1).sum(axis=2) * (2 + draws[:, :, 0])
        waves = np.exp(
            envelope + 1j * (np.pi * draws[:, :, 1] + (np.round(3 * momenta) * angles).sum(axis=2))
        )
        return np.hstack([waves.real, waves.imag])


@dataclass(frozen=True, kw_only=True)
class Waves(Example):
    """A wave function psi = q + i p on a periodic grid. Each site is a point's position, then |psi|^2 there.

    Attributes:
        grid: (points, axes) positions. The last axis runs fastest.
        potential: (points,) values of V there.
        length: That of each side of the box.
        g: The factor of the nonlinear term.
        norm: The integral of |psi|^2.
    """

    grid: np.ndarray = field(repr=False, compare=False)
    potential: np.ndarray = field(repr=False, compare=False)
    length: float
    g: float
    norm: sp.Expr = field(repr=False)

    @property
    def densities(self) -> list[tuple[sp.Expr, ...]]:
        """The sites without their positions."""
        return [site[-1:] for site in self.sites or ()]

    @property
    def kernel(self) -> Kernel:
        """That of V(x) |psi|^2, plus, unless g is 0, that of a function of |psi|^2 with no linear term."""
        x, y = (sp.symbols(f"{name}:{self.grid.shape[1]}", real=True) for name in "xy")
        r, s, scale = sp.symbols("r s l", real=True)
        near = sp.exp(-sum((a - b) ** 2 for a, b in zip(x, y, strict=True)) / (scale * self.length / 10) ** 2)
        linear = Kernel(r * s * near, [*x, r], [*y, s], {scale: None}).summed_over(self.sites or ())
        local = Kernel((r * s) ** 2, [r], [s]) * Gaussian()
        return linear + local.summed_over(self.densities).scaled() if self.g else linear

    def states(self, psi: ArrayLike) -> np.ndarray:
        """The states, or the velocities, of complex values with the grid's points along their last axis."""
        if (values := np.asarray(psi, complex)).shape[-1:] != (len(self.grid),):
            raise InputError(f"psi must have shape (..., {len(self.grid)}), not {values.shape}.")
        return np.concatenate([values.real, values.imag], axis=-1)

    def psi(self, states: ArrayLike) -> np.ndarray:
        """The inverse of `states`."""
        if (values := np.asarray(states, float)).shape[-1:] != (2 * len(self.grid),):
            raise InputError(f"states must have shape (..., {2 * len(self.grid)}), not {values.shape}.")
        return values[..., : len(self.grid)] + 1j * values[..., len(self.grid) :]


def schroedinger(
    points: int | Sequence[int] = 64,
    g: float = 0,
    potential: Callable[..., sp.Expr] | None = None,
    length: float = 10,
) -> Waves:
    """``i psi' = -laplacian(psi) / 2 + V psi + g |psi|^2 psi`` in a periodic box, by central differences.

    The Hamiltonian is the energy over a cell's volume, so its local terms are the same on every grid.

    Args:
        points: Their number along each axis.
        g: The strength of the nonlinear term.
        potential: V, as a SymPy expression of its arguments, one for each axis. By default a double well.
        length: That of each side of the box, whose centre is the origin.
    """
    shape = tuple(counted(n, "points", 3, MAX_POINTS) for n in np.ravel(points).tolist())
    count = counted(math.prod(shape), "points", 3, MAX_POINTS)
    packets, g = Packets(shape, positive_number(length, "the length")), declared(g, (), "g")
    heights = _heights(potential or _double_well, packets.grid)
    q, p = (list(vector(name, count, real=True)) for name in "qp")
    system = PoissonSystem(  # The metric says that the noise is alike at all points.
        [*q, *p], dict.fromkeys(zip(q, p, strict=True), sp.S.Half), metric=sp.SparseMatrix.eye(2 * count)
    )
    numbers = np.arange(count).reshape(shape)
    kinetic = sp.Add(*(
        (part[j] - part[i]) ** 2 * ((n / packets.length) ** 2 / 2)
        for axis, n in enumerate(shape)
        for i, j in enumerate(np.roll(numbers, -1, axis).ravel().tolist())
        for part in (q, p)
    ))  # fmt: skip
    densities = [a**2 + b**2 for a, b in zip(q, p, strict=True)]
    local = sp.Add(*(v * rho + g * rho**2 / 2 for v, rho in zip(heights.tolist(), densities, strict=True)))
    sites = tuple((*map(sp.Float, at), rho) for at, rho in zip(packets.grid, densities, strict=True))
    return Waves(
        "schroedinger",
        system,
        kinetic + local,
        packets,
        sites=sites,
        known=kinetic,
        grid=packets.grid,
        potential=heights,
        length=packets.length,
        g=float(g),
        norm=sp.Add(*densities) * (packets.length ** len(shape) / count),
    )


def _heights(potential: Callable[..., sp.Expr], grid: np.ndarray) -> np.ndarray:
    x = sp.symbols(f"x:{grid.shape[1]}", real=True)
    law = declared(potential(*x), x, "the potential")
    heights = [sp.N(law.xreplace(dict(zip(x, map(sp.Float, at), strict=True)))) for at in grid]
    if strays := [at.tolist() for at, height in zip(grid, heights, strict=True) if not height.is_real]:
        raise DeclarationError(f"The potential is complex or not finite at the grid's point {strays[0]}.")
    return np.array(heights, float)


def _double_well(*x: sp.Expr) -> sp.Expr:
    return sum(axis**2 for axis in x) / 8 + 2 * sp.exp(-((x[0] - sp.S.Half) ** 2))
