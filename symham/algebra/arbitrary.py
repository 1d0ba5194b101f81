"""Undefined functions, such as ``sympy.Function("f")(x)``, which serve symbolic work alone."""

import random
from functools import lru_cache

import sympy as sp
from sympy.core.function import AppliedUndef


def is_arbitrary(part: sp.Basic) -> bool:
    """Whether ``part`` is such a function, or a derivative or an integral that holds one."""
    return isinstance(part, (AppliedUndef, sp.Derivative, sp.Subs, sp.Integral)) and part.has(AppliedUndef)


@lru_cache(maxsize=1024)
def example(part: sp.Basic) -> sp.Basic:
    """``part`` with a fixed, positive polynomial for each function. Ranks and witnesses are those for it."""
    return part.replace(lambda node: isinstance(node, AppliedUndef), _polynomial).doit()


def _polynomial(call: AppliedUndef) -> sp.Expr:
    generator = random.Random(call.name)

    def affine() -> sp.Expr:
        return sp.Add(*(sp.Rational(generator.randrange(-97, 98) or 1, 101) * x for x in (1, *call.args)))

    return 1 + sp.Add(*(affine() ** power for power in (2, 4, 6) for _ in range(len(call.args) + 1)))
