"""Whether a kernel has the mixed derivative that a fit needs."""

import sympy as sp

from symham.algebra.expressions import shown
from symham.algebra.numeric import Evaluator, Undefined
from symham.declare.kernel_parts import Formula, numbered
from symham.errors import DeclarationError

_STEPS = (sp.Rational(1, 10**12), sp.Rational(1, 10**24))
_KINKS = (sp.Abs, sp.Min, sp.Max, sp.sign, sp.Heaviside, sp.Piecewise, sp.acos, sp.asin, sp.log)


def require_smooth(formula: Formula) -> None:
    """Refuse a kernel whose second difference across u = v grows without bound as the step shrinks."""
    kernel = formula.expression
    if not kernel.has(*_KINKS) and all(power.exp.is_Integer for power in kernel.atoms(sp.Pow)):
        return
    try:
        coarse, fine = (abs(_second_difference(formula, step)) for step in _STEPS)
    except Undefined:
        return  # A removable singularity, which the derivation resolves or refuses.
    if fine > 1.01 * coarse + 1e-30:
        raise DeclarationError(
            f"The kernel {shown(kernel)} is too rough to fit with: it has no mixed derivative where its "
            "two points meet. Use a smoother one, such as Matern32."
        )


def _second_difference(formula: Formula, step: sp.Rational) -> float:
    width = formula.width
    here = [sp.Rational(3 + k % 7, 11 * width) for k in range(width)]
    there = [x + step * (1 + sp.Rational(k, width)) for k, x in enumerate(here)]

    def kernel(u: list[sp.Expr], v: list[sp.Expr]) -> float:
        point = dict(zip(numbered("u", width) + numbered("v", width), u + v, strict=True))
        return Evaluator(point | dict.fromkeys(formula.settings, sp.Rational(7, 5)), 100)(formula.expression)

    return float(kernel(here, here) - 2 * kernel(here, there) + kernel(there, there)) / float(step) ** 2
