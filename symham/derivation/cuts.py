"""Inverse circular functions, with their jumps and kinks written out, so that steps can end there."""

import sympy as sp

_INVERSES = (sp.atan2, sp.atan, sp.acot, sp.asin, sp.acos)


def with_cuts(expr: sp.Expr, moving: set[sp.Symbol]) -> sp.Expr:
    """The same function, in pieces that each go on smoothly past their ends."""
    if not expr.has(*_INVERSES):
        return expr
    return expr.replace(lambda x: isinstance(x, _INVERSES) and x.has(*moving), lambda x: _cut(x, moving))


def energy_with_cuts(energy: sp.Expr, moving: set[sp.Symbol]) -> sp.Expr:
    """Likewise. A plain multiple of an angle has a smooth field, and its cut is no wall."""

    def is_angle(term: sp.Expr) -> bool:
        return isinstance(term.as_independent(*moving, as_Add=False)[1], sp.atan2 | sp.atan | sp.acot)

    if not energy.has(*_INVERSES):
        return energy
    return sp.Add(*(term if is_angle(term) else with_cuts(term, moving) for term in sp.Add.make_args(energy)))


def _cut(part: sp.Expr, moving: set[sp.Symbol]) -> sp.Expr:
    if isinstance(part, sp.atan2):
        y, x = part.args
        half_turn = sp.Piecewise((sp.pi, y >= 0), (-sp.pi, True))
        return sp.Piecewise((part, x >= 0), (sp.atan2(-y, -x, evaluate=False) + half_turn, True))
    inner = part.args[0]
    if isinstance(part, sp.asin | sp.acos):
        if not isinstance(inner, sp.sin | sp.cos):
            return part
        angle = inner.args[0] - (sp.pi / 2 if isinstance(inner, sp.sin) else 0)
        triangle = sp.Abs(angle - 2 * sp.pi * sp.floor(angle / (2 * sp.pi) + sp.S.Half))
        return triangle if isinstance(part, sp.acos) else sp.pi / 2 - triangle
    slope = (inner if isinstance(part, sp.atan) else 1 / inner).replace(
        sp.tan, lambda x: sp.sin(x) / sp.cos(x)
    )
    y, x = slope.as_numer_denom()
    if x.is_positive or not x.has(*moving):
        return part
    side = sp.Piecewise((1, x >= 0), (-1, True))
    return sp.atan2(side * y, side * x, evaluate=False)
