"""Other forms for steps and bumps, such as 1/cosh(x)^2, whose parts overflow far from where they rise."""

from functools import lru_cache

import sympy as sp

from symham.algebra.numeric import exact

FAR = 60  # The exponent beyond which the other form is taken. Both are exact.
MOST_POWER = 8


@lru_cache(maxsize=1024)
def in_decaying_exponentials(expr: sp.Expr) -> sp.Expr:
    """The same function, written in decaying exponentials where growing ones would meet in a quotient."""
    if not expr.has(sp.exp, sp.cosh, sp.sech):
        return expr
    factors = sp.Mul.make_args(expr.replace(sp.sech, lambda x: 1 / sp.cosh(x)))
    for factor in factors:
        is_below = isinstance(factor, sp.log) or (
            factor.is_Pow and factor.exp.is_Integer and -MOST_POWER <= factor.exp < 0
        )
        if is_below and (pieces := _pieces(factors, factor.args[0])):
            return sp.Piecewise(*pieces)
    return expr.func(*map(in_decaying_exponentials, expr.args)) if expr.is_Add or expr.is_Mul else expr


def _pieces(factors: tuple[sp.Expr, ...], below: sp.Expr) -> list[tuple[sp.Expr, sp.Basic]]:
    """For a product that divides by cosh(x) or a + b exp(x), or has its logarithm: far off, then near."""
    decay, pieces = sp.Dummy(positive=True), []
    if isinstance(below, sp.cosh):
        x, shift, signs = below.args[0], sp.S.Zero, [1, -1]
    elif below.is_Add and len(below.args) == 2 and len(found := below.atoms(sp.exp)) == 1:
        (growth,) = found
        constant, size = below.as_independent(growth, as_Add=True)
        factor, rest = size.as_independent(growth, as_Add=False)
        if rest != growth or not constant:
            return []
        ratio = factor / constant
        # SymPy moves a constant out of an exponent, and would move it out again unless it were exact.
        x, signs = growth.args[0], [1]
        shift = sp.Integer(round(sp.log(abs(ratio)).evalf())) if ratio.is_number else sp.S.Zero
    else:
        return []
    for sign in signs:
        exponent, grown = sign * exact(x) + shift, decay**-sign / sp.exp(shift)
        rule = {sp.exp(x): grown, sp.cosh(x): (grown + 1 / grown) / 2, sp.sinh(x): (grown - 1 / grown) / 2}
        parts = []
        for factor in factors:
            if isinstance(factor, sp.log) and factor.args[0] == below:
                parts.append(exponent + sp.log(sp.expand_mul(below.xreplace(rule) * decay)))
            elif (own := factor.base if factor.is_Pow else factor) == below or own in rule:
                power = factor.exp if factor.is_Pow else 1
                parts.append(sp.expand_mul(own.xreplace(rule) * decay) ** power / decay**power)
            else:
                parts.append(factor)
        pieces.append((sp.Mul(*parts).xreplace({decay: sp.exp(-exponent)}), exponent > FAR))
    near = sp.Mul(*factors).xreplace({sp.exp(x): sp.exp(exact(x) + shift) / sp.exp(shift)} if shift else {})
    return [*pieces, (near, sp.true)]
