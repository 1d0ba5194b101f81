"""A periodic kernel as one on the sines and cosines of its angles, in which no pair needs either.

cos(a - b) is 1 less half the squared distance between the points of a circle at the angles a and b.
"""

from dataclasses import dataclass, replace

import sympy as sp

from symham.declare.kernel_parts import Formula, numbered


@dataclass(frozen=True)
class Circles:
    """A formula on other features: the ``kept`` ones, and then a cosine and a sine for each angle.

    Attributes:
        angles: The position of a feature, and its factor in terms of the settings.
    """

    formula: Formula
    kept: tuple[int, ...]
    angles: tuple[tuple[int, sp.Expr], ...]


def on_circles(formula: Formula) -> Circles:
    u, v = (numbered(letter, formula.width) for letter in "uv")
    chords: dict[tuple[int, sp.Expr], sp.Dummy] = {}

    def chord(argument: sp.Expr) -> sp.Expr | None:
        """The squared distance on the circle, if the argument is a multiple of one feature's difference."""
        moving = [k for k in range(formula.width) if argument.has(u[k], v[k])]
        if len(moving) != 1 or (factor := argument.diff(u[k := moving[0]])).has(u[k], v[k]):
            return None
        if sp.expand(argument - factor * (u[k] - v[k])) != 0:
            return None
        return chords.setdefault((k, -factor if factor.could_extract_minus_sign() else factor), sp.Dummy())

    def rewritten(node: sp.Basic) -> sp.Basic:
        if isinstance(node, sp.cos) and (square := chord(node.args[0])):
            return 1 - square / 2
        is_even = node.is_Pow and isinstance(node.base, sp.sin) and node.exp.is_even
        if is_even and (square := chord(2 * node.base.args[0])):
            return (square / 4) ** (node.exp / 2)
        return node

    expression = formula.expression.replace(lambda node: node.has(sp.sin, sp.cos), rewritten)
    if not chords:
        return Circles(formula, tuple(range(formula.width)), ())
    kept = tuple(k for k in range(formula.width) if expression.has(u[k], v[k]))
    x, y = (numbered(letter, len(kept) + 2 * len(chords)) for letter in "uv")
    rule = {old[k]: new[place] for old, new in ((u, x), (v, y)) for place, k in enumerate(kept)}
    for k, square in zip(range(len(kept), len(x), 2), chords.values(), strict=True):
        rule[square] = (x[k] - y[k]) ** 2 + (x[k + 1] - y[k + 1]) ** 2
    return Circles(replace(formula, expression=expression.xreplace(rule), width=len(x)), kept, tuple(chords))
