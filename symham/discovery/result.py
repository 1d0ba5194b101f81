"""What `discover` returns."""

import textwrap
from dataclasses import dataclass

import sympy as sp

from symham.declare.poisson import PoissonSystem
from symham.model.fitted import Model

_DIGITS = 10


@dataclass(frozen=True, repr=False)
class Discovery:
    """The conserved quantities of some data, and a Poisson structure that explains them, if there is one.

    Attributes:
        invariants: Independent conserved quantities, the simplest first.
        system: The system, whose bracket satisfies the Jacobi identity, or ``None``.
        hamiltonian: An expression with round coefficients where the data allow, or ``None``.
        model: The fit of that expression's terms on the system, with error bars, or ``None``.
        verdict: In words, what was found or why nothing was.
        doubts: The text of each `FitWarning` that was given.
    """

    invariants: tuple[sp.Expr, ...] = ()
    system: PoissonSystem | None = None
    hamiltonian: sp.Expr | None = None
    model: Model | None = None
    verdict: str = ""
    doubts: tuple[str, ...] = ()

    def _entries(self) -> list[tuple[sp.Symbol, sp.Symbol, sp.Expr]]:
        """The bracket, with long fractions as decimals."""
        z, entries = (self.system.coordinates, self.system.entries) if self.system else ((), {})
        return [
            (
                z[i],
                z[j],
                x.xreplace({r: sp.Float(r, _DIGITS) for r in x.atoms(sp.Rational) if abs(r.p) * r.q > 10**4}),
            )
            for (i, j), x in sorted(entries.items())
            if i < j
        ]

    def __repr__(self) -> str:
        def text(expression: sp.Expr) -> str:
            return sp.sstr(expression, full_prec=False)

        lines = ["Invariants:" if self.invariants else "No invariant was found."]
        lines += [f"  {text(invariant)}" for invariant in self.invariants]
        if self.system:
            lines += ["Bracket:", *(f"  {{{a}, {b}}} = {text(entry)}" for a, b, entry in self._entries())]
            lines += ["Hamiltonian:", f"  {text(self.hamiltonian)}"]
        return "\n".join([*lines, *(textwrap.fill(x, 100) for x in (self.verdict, *self.doubts))])

    def _repr_latex_(self) -> str | None:
        rows = [rf"I_{{{k}}} &= {sp.latex(invariant)}" for k, invariant in enumerate(self.invariants, 1)]
        rows += [rf"\{{{sp.latex(a)}, {sp.latex(b)}\}} &= {sp.latex(x)}" for a, b, x in self._entries()]
        rows += [f"H &= {sp.latex(self.hamiltonian)}"] * bool(self.system)
        formulas = r"$\begin{aligned}" + r" \\ ".join(rows or [r"&\text{no invariant}"]) + r"\end{aligned}$"
        return f"{formulas}\n\n{self.verdict}"
