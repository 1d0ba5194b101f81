"""Sums and integrals with no closed form, as SymPy functions of their parameters.

To the rest of symham such a function is like any other. The printer turns it into a call of a generated
quadrature, and `codegen.integrals` makes it, with its derivatives and its values.
"""

from typing import Any, ClassVar

import sympy as sp

from symham.algebra.measure import Measure


class Quadrature(sp.Function):
    """The integral of `factor` against `measure`, with the arguments in the place of `parameters`.

    Each integral is a subclass.
    """

    measure: ClassVar[Measure]
    factor: ClassVar[sp.Expr]
    parameters: ClassVar[tuple[sp.Symbol, ...]]
    is_real = True

    def as_integral(self) -> sp.Expr:
        """The same quantity as a SymPy `Integral` or `Sum`."""
        measure, x = self.measure, sp.Dummy("x")
        rule = {measure.variable: x, **dict(zip(self.parameters, self.args, strict=True))}
        integrand = (self.factor * sp.exp(measure.log_weight)).xreplace(rule)
        return (sp.Sum if measure.discrete else sp.Integral)(integrand, (x, measure.lower, measure.upper))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = rf"\left({printer._print(self.as_integral())}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"
