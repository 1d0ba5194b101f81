"""Normal forms: exact rewritings that turn an identity into a literal zero."""

import sympy as sp

from symham.symbolic.expressions import size


def is_zero(expr: sp.Expr) -> bool:
    """Whether ``expr`` can be proved to be zero. False means only that no proof was found."""
    if sp.expand(sp.together(expr).as_numer_denom()[0]) == 0:
        return True
    return size(expr) < 500 and sp.simplify(expr) == 0


def tidy(expr: sp.Expr) -> sp.Expr:
    """``expr``, or a shorter form of it if a cheap rewriting finds one."""
    if not expr.has(sp.Add) or size(expr) > 400:
        return expr
    expanded = sp.expand(expr)
    even = lambda e: e.is_Pow and isinstance(e.base, sp.cos) and e.exp.is_Integer and e.exp > 1  # noqa: E731
    sines = expanded.replace(
        even, lambda e: (1 - sp.sin(e.base.args[0]) ** 2) ** (e.exp // 2) * e.base ** (e.exp % 2)
    )
    return min(expr, expanded, sp.expand(sines), key=size)
