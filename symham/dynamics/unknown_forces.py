"""Forces whose factor is an unknown function, which a kernel learns beside the Hamiltonian.

Solvers know only derivatives of one function. So the factor f(u) is held as the derivative in t of t f(u),
where t is one more feature, whose value is always zero. That term adds nothing to h or to its gradient.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from symham.algebra.calculus import gradient
from symham.algebra.expressions import as_sequence
from symham.declare.kernel import Kernel, OnSites, declared_kernel, positive_number
from symham.declare.kernel_parts import Scope, Site, Term, numbered
from symham.declare.kernel_terms import multiplied
from symham.dynamics.field import Field
from symham.dynamics.inputs import declared_forces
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
            If a constant force could as well be part of h, the function is zero where its features are.
    """
    return UnknownForce(tuple(as_sequence(direction, "the force's direction")), declared_kernel(kernel))


@dataclass(frozen=True, repr=False)
class ForceKernel(Kernel):
    """The summand of a model's kernel that learns the factor of one force.

    Attributes:
        kernel: That of the factor.
        number: The force's place among the model's.
        amplitude: Its weight beside the other summands, or ``None`` to tune it.
        anchored: Whether the factor is zero where all its features are, as friction is at rest.
    """

    kernel: Kernel
    number: int
    amplitude: float | None = None
    anchored: bool = False

    def __post_init__(self) -> None:
        if self.amplitude is not None:
            positive_number(self.amplitude, "a force's amplitude")

    def _terms(self, features: Site, scope: Scope) -> list[Term]:
        terms = self.kernel._terms(features, scope)
        if any(len(term.sites) > 1 for term in terms):
            raise DeclarationError(
                f"The kernel of an unknown force must have one site, unlike {self.kernel}."
            )
        terms = list(map(_anchored, terms)) if self.anchored else terms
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


def _anchored(term: Term) -> Term:
    """The kernel of f - f(0)."""
    expression = term.expression
    for letter in "uv":
        expression -= expression.xreplace(dict.fromkeys(numbered(letter, len(term.sites[0])), sp.S.Zero))
    return replace(term, expression=expression)


def _plain_fields(
    blank: Field, forces: Sequence[Sequence[sp.Expr]], arcs: Sequence[sp.Symbol]
) -> list[list[Any]]:
    """Those of some forces, and of the terms of h that are linear in the kernel's features or in an arc."""
    system, fields, parts = blank.system, list(map(list, forces)), blank.layout.parts
    terms = [sp.Add(*(site[k] for site in part.sites)) for part in parts for k in part.energy_features]
    for term in terms + [angle for angle in arcs if sp.Tuple(*terms).has(angle)]:
        slopes = gradient(term, system.coordinates)
        fields.append([0] * system.dimension)
        for (i, j), entry in system.entries.items():
            fields[-1][i] += entry * slopes.get(j, 0)
    return fields


def _is_combination(field: Sequence[sp.Expr], others: list[list[Any]]) -> bool:
    """Whether it is one of the others with constant factors, at some points drawn at random."""
    matrix, random = sp.Matrix([*others, field]).T, np.random.default_rng(0)
    symbols = sorted(matrix.free_symbols, key=str)
    points = (
        dict(zip(symbols, map(sp.Float, random.uniform(0.3, 0.9, len(symbols))), strict=True))
        for _ in range(len(others) + 2)
    )
    rows = np.vstack([np.array(matrix.xreplace(point).evalf(), complex) for point in points])
    if not (others and np.isfinite(rows).all() and (sizes := np.abs(rows).max(axis=0))[-1]):
        return False
    rows /= np.where(sizes > 0, sizes, 1)
    return bool(
        np.abs(rows[:, :-1] @ np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0] - rows[:, -1]).max() < 1e-9
    )


def force_kernels(kernel: Kernel | None) -> Kernel | None:
    """The summands of a kernel that learn forces, if it has any."""
    pieces = [piece for piece in kernel.pieces() if isinstance(piece, ForceKernel)] if kernel else []
    return sum(pieces[1:], pieces[0]) if pieces else None


def with_forces(blank: Field, forces: Any, arcs: Sequence[sp.Symbol] = ()) -> Field:
    """With users' forces, and with a summand of the kernel for each unknown force that it lacks.

    Where h or another force could stand in for a constant factor, the factor is anchored. A constant torque
    has a potential too, if its angle is one of the ``arcs``, which do not go all the way round.
    """
    kernel = blank.kernel
    listed = (
        [forces]
        if isinstance(forces, UnknownForce)
        else as_sequence(() if forces is None else forces, "the forces")
    )
    unknown = {k: force for k, force in enumerate(listed) if isinstance(force, UnknownForce)}
    directions = [unknown[k].direction if k in unknown else force for k, force in enumerate(listed)]
    fields = declared_forces(directions, blank.system.dimension, blank.symbols)
    present = (
        {piece.number for piece in kernel.pieces() if isinstance(piece, ForceKernel)} if kernel else set()
    )
    if max(present, default=-1) >= len(listed):
        raise DeclarationError(f"The kernel learns force {max(present)}, which is not among the `forces`.")
    for number in sorted(unknown.keys() - present):
        others = [field for k, field in enumerate(fields) if k < number or k not in unknown]
        anchored = _is_combination(fields[number], _plain_fields(blank, others, arcs))
        summand = ForceKernel(_with_trend(unknown[number].kernel), number, None if kernel else 1.0, anchored)
        kernel = kernel + summand if kernel else summand
    return replace(blank, kernel=kernel, forces=fields, force_coefficients=np.zeros(len(fields)))


def _with_trend(kernel: Kernel) -> Kernel:
    """A friction that fades to nothing beyond the data would let a forecast run away."""
    pieces = list(kernel.pieces())
    is_open = any(getattr(piece, "length_scale", 0) is None for piece in pieces)
    if not is_open or any(isinstance(piece, Polynomial) for piece in pieces):
        return kernel
    sites = [piece.sites[0] for piece in pieces if isinstance(piece, OnSites)]
    features = list(dict.fromkeys(feature for site in sites for feature in site))
    return kernel + (Polynomial(1).on(features) if features else Polynomial(1))
