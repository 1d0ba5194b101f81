"""Forces whose factor is an unknown function, which a kernel learns beside the Hamiltonian.

Solvers know only derivatives of one function. So the factor f(u) is held as the derivative in t of t f(u),
where t is one more feature, whose value is always zero. That term adds nothing to h or to its gradient.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import sympy as sp

from symham.algebra.expressions import as_sequence
from symham.declare.kernel import Kernel, OnSites, declared_kernel, positive_number
from symham.declare.kernel_parts import Scope, Site, Term, numbered
from symham.declare.kernel_terms import multiplied
from symham.errors import DeclarationError
from symham.kernels import Polynomial


@dataclass(frozen=True)
class UnknownForce:
    """What `unknown_force` makes."""

    direction: tuple[sp.Expr, ...]
    kernel: Kernel


def unknown_force(direction: Sequence[sp.Expr], kernel: Kernel) -> UnknownForce:
    """For a fit's ``forces``: a vector field times an unknown function of a kernel's features.

    Args:
        direction: The vector field, as d expressions.
        kernel: That of the function, such as ``Gaussian().on([v])`` for a friction curve. If it has
            settings to tune, a straight line is added, which the function follows beyond the data.
    """
    return UnknownForce(tuple(as_sequence(direction, "the force's direction")), declared_kernel(kernel))


@dataclass(frozen=True, repr=False)
class ForceKernel(Kernel):
    """The summand of a model's kernel that learns the factor of one force.

    Attributes:
        kernel: That of the factor.
        number: The force's place among the model's.
        amplitude: Its weight beside the other summands, or ``None`` to tune it.
    """

    kernel: Kernel
    number: int
    amplitude: float | None = None

    def __post_init__(self) -> None:
        if self.amplitude is not None:
            positive_number(self.amplitude, "a force's amplitude")

    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        terms = self.kernel._terms(features, scope)
        if any(len(term.sites) > 1 for term in terms):
            raise DeclarationError(
                f"The kernel of an unknown force must have one site, unlike {self.kernel}."
            )
        amplitude, lever = scope.setting(scope.name("amplitude"), self.amplitude), sp.Dummy()
        scope.levers[lever] = self.number, amplitude
        return multiplied(terms, [Term(((lever,),), amplitude * numbered("u", 1)[0] * numbered("v", 1)[0])])

    def _filled(self, values: Iterator[float], width: int) -> Kernel:
        return replace(self, kernel=self.kernel._filled(values, width), amplitude=next(values))

    def __repr__(self) -> str:
        amplitude = "<to tune>" if self.amplitude is None else f"{self.amplitude:.6g}"
        return f"({amplitude} * {self.kernel} for force {self.number})"

    def _latex(self) -> str:
        return rf"\left[{self.kernel._latex()}\right]_{{\text{{force {self.number}}}}}"


def force_kernels(kernel: Kernel | None) -> Kernel | None:
    """The summands of a kernel that learn forces, if it has any."""
    pieces = [piece for piece in kernel.pieces() if isinstance(piece, ForceKernel)] if kernel else []
    return sum(pieces[1:], pieces[0]) if pieces else None


def with_unknown_forces(kernel: Kernel | None, forces: Any) -> tuple[Kernel | None, list[Any]]:
    """The kernel with a summand for each unknown force that it lacks, and each force's direction."""
    listed = (
        [forces]
        if isinstance(forces, UnknownForce)
        else as_sequence(() if forces is None else forces, "the forces")
    )
    present = (
        {piece.number for piece in kernel.pieces() if isinstance(piece, ForceKernel)} if kernel else set()
    )
    if max(present, default=-1) >= len(listed):
        raise DeclarationError(f"The kernel learns force {max(present)}, which is not among the `forces`.")
    for number, force in enumerate(listed):
        if isinstance(force, UnknownForce) and number not in present:
            summand = ForceKernel(_with_trend(force.kernel), number, None if kernel else 1.0)
            kernel = kernel + summand if kernel else summand
    return kernel, [force.direction if isinstance(force, UnknownForce) else force for force in listed]


def _with_trend(kernel: Kernel) -> Kernel:
    """A friction that fades to nothing beyond the data would let a forecast run away."""
    pieces = list(kernel.pieces())
    is_open = any(getattr(piece, "length_scale", 0) is None for piece in pieces)
    if not is_open or any(isinstance(piece, Polynomial) for piece in pieces):
        return kernel
    sites = [piece.sites[0] for piece in pieces if isinstance(piece, OnSites)]
    features = list(dict.fromkeys(feature for site in sites for feature in site))
    return kernel + (Polynomial(1).on(features) if features else Polynomial(1))
