"""The derivation in the paper's notation, for people to read."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from symham.algebra.calculus import gradients
from symham.algebra.expressions import shown
from symham.declare.kernel import Kernel, declared_kernel
from symham.declare.kernel_parts import Layout, Part, numbered
from symham.declare.system import System, declared_system
from symham.derivation.pairs import MIXED, pair_program
from symham.kernels import Gaussian

Point = tuple[sp.Symbol, ...]


@dataclass(frozen=True, repr=False)
class Derivation:
    """The matrices of a fit, as SymPy expressions. They come from the programs that compiled code runs.

    Attributes:
        x: The coordinate symbols of one point.
        y: Those of the other.
    """

    system: System
    kernel: Kernel
    x: Point
    y: Point

    @property
    def J(self) -> sp.MatrixBase:
        """The (d, d) compatible structure -B g, in the system's own coordinates."""
        return self.system.J

    @cached_property
    def K(self) -> sp.Expr:
        """The kernel at x and y."""
        return self.kernel.expression(self.x, self.y, self.system.chart, self.system.parameters)

    @cached_property
    def mixed_derivative(self) -> sp.ImmutableMatrix:
        """The (d, d) derivatives of K in x_i and y_j, with their limits where x = y."""
        layout, d = self.kernel.layout(self.system.chart, self.system.parameters), self.system.dimension
        return sp.ImmutableMatrix(sum((self._mixed(layout, part) for part in layout.parts), sp.zeros(d)))

    @cached_property
    def gram_block(self) -> sp.ImmutableMatrix:
        """The (d, d) block B(x) d1d2K(x, y) B(y)^T g(y)."""
        B, g = self.system.B, self.system.g
        at_x, at_y = self._at(self.x), self._at(self.y)
        return sp.ImmutableMatrix(B.xreplace(at_x) * self.mixed_derivative * (B.T * g).xreplace(at_y))

    def _at(self, point: Point) -> dict[sp.Symbol, sp.Symbol]:
        return dict(zip(self.system.coordinates, point, strict=True))

    def _mixed(self, layout: Layout, part: Part) -> sp.Matrix:
        pair = pair_program(part.formula, MIXED).expression().xreplace(layout.shown_settings(part))
        rows, columns = self._moving(part, "u", "a", self.x), self._moving(part, "v", "b", self.y)
        return sp.Matrix(
            [
                [sp.Add(*(pair.xreplace(a | b) for a in row for b in column)) for column in columns]
                for row in rows
            ]
        )

    def _moving(
        self, part: Part, point: str, direction: str, symbols: Point
    ) -> list[list[dict[sp.Symbol, sp.Expr]]]:
        """For each coordinate, the sites that move with it: their features, and their direction."""
        moving: list[list[dict[sp.Symbol, sp.Expr]]] = [[] for _ in symbols]
        for site in part.features_at(point, self._at(symbols)):
            partials = gradients(site.values(), symbols)
            for i in {i for feature in partials for i in feature}:
                rates = [feature.get(i, sp.S.Zero) for feature in partials]
                moving[i].append(site | dict(zip(numbered(direction, len(site)), rates, strict=True)))
        return moving

    def __repr__(self) -> str:
        return f"Derivation(J={shown(self.J)}, K={shown(self.K)})"

    def _repr_latex_(self) -> str:
        return rf"$J = {sp.latex(self.J)}, \quad K = {sp.latex(self.K)}$"


def derive(system: System, kernel: Kernel | None = None) -> Derivation:
    """Derive J, the kernel's mixed derivatives and the Gram block. Settings left open stay symbols."""
    system, kernel = declared_system(system), Gaussian() if kernel is None else declared_kernel(kernel)
    layout = kernel.layout(system.chart, system.parameters)
    for part in layout.parts:
        pair_program(part.formula, MIXED)  # A rough kernel is refused now.
    taken = {symbol.name for symbol in [*system.symbols, *(setting.symbol for setting in layout.settings)]}
    joint = "_"
    while any(f"{z.name}{joint}{point}" in taken for z in system.coordinates for point in "xy"):
        joint += "_"
    x, y = (
        tuple(sp.Symbol(f"{z.name}{joint}{point}", **z.assumptions0) for z in system.coordinates)
        for point in "xy"
    )
    return Derivation(system, kernel, x, y)
