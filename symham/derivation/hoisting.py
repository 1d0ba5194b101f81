"""Takes out of a loop's expressions what is the same on every turn."""

from collections.abc import Callable

import sympy as sp


def hoisted(
    expr: sp.Basic, is_fixed: Callable[[sp.Basic], bool], names: dict[sp.Expr, sp.Symbol]
) -> sp.Basic:
    """``expr`` with a symbol, kept in ``names``, for each largest fixed part that is no plain number."""
    if not any(map(is_fixed, expr.free_symbols)):
        return expr
    if isinstance(expr, sp.Expr) and is_fixed(expr):
        return names.setdefault(expr, sp.Symbol(f"c{len(names)}", real=True))
    arguments = expr.args
    if expr.is_Add or expr.is_Mul:
        fixed, varying = sp.sift(arguments, is_fixed, binary=True)
        arguments = (expr.func(*fixed), *varying)
    return expr.func(*(hoisted(argument, is_fixed, names) for argument in arguments))
