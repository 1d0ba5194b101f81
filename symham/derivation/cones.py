"""Forces such as w/|w|, where w is a speed in several directions. At w = 0 they may be any of a disc."""

from collections.abc import Sequence

import sympy as sp

from symham.algebra.numeric import exact
from symham.derivation.switches import Switches

BOX = 2  # At rest each axis is a switch between minus this and this. The box holds the disc.
SOFTENING = sp.Float(1e-300)  # Under the root, so that the force at rest is a number.

Forces = tuple[tuple[sp.Expr, ...], ...]
_LENGTH, _RECIPROCAL = sp.Dummy("length", positive=True), sp.Dummy("reciprocal", positive=True)


def softened(component: sp.Expr) -> sp.Expr:
    """The same force to rounding. One such as w |w| then has a derivative at rest."""
    roots = (x for x in component.atoms(sp.Pow) if x.exp == sp.S.Half and x.base.is_Add)
    return component.xreplace({x: sp.sqrt(x.base + SOFTENING) for x in roots if not x.base.as_coeff_Add()[0]})


def with_cones(forces: Forces, coordinates: Sequence[sp.Symbol], switches: Switches) -> Forces:
    """The forces, with a mode for each such w that says whether it rests. Their guards join `switches`."""
    roots = (x for x in sp.Tuple(*forces).atoms(sp.Pow) if x.exp == -sp.S.Half and x.base.is_Add)
    for square in sp.ordered({root.base for root in roots}):
        terms = {
            (k, i): sp.Add(*(term for term in sp.Add.make_args(component) if term.has(square)))
            for k, force in enumerate(forces)
            for i, component in enumerate(force)
            if component.has(square)
        }
        acted_on = [coordinates[i] for i in sorted({i for _, i in terms})]
        if changed := _with_cone(list(terms.values()), square, acted_on, switches):
            gains = {key: new - old for (key, old), new in zip(terms.items(), changed, strict=True)}
            forces = tuple(
                tuple(x + gains.get((k, i), 0) for i, x in enumerate(force)) for k, force in enumerate(forces)
            )
    return forces


def _with_cone(
    terms: Sequence[sp.Expr], square: sp.Expr, acted_on: Sequence[sp.Symbol], switches: Switches
) -> list[sp.Expr]:
    """Each term while w moves and while it rests. Nothing, unless they are of the kind of w/|w|."""
    if not (axes := _axes(square, acted_on)):
        return []
    terms = [term.xreplace({square: _LENGTH**2, square + SOFTENING: _LENGTH**2}) for term in terms]
    places, at_rest = [sp.Dummy(real=True) for _ in axes], []
    origin = dict.fromkeys([*places, _RECIPROCAL], sp.S.Zero)
    for term in terms:
        term = term.xreplace({1 / _LENGTH: _RECIPROCAL}).xreplace({_LENGTH: sp.S.Zero})
        above = exact(term.diff(_RECIPROCAL))
        for (x, axis), place in zip(axes.items(), places, strict=True):
            above = above.xreplace({x: sp.expand(x + (place - axis) / axis.diff(x))})
        if term.has(sp.zoo, sp.nan) or above.has(_RECIPROCAL) or sp.expand(above.xreplace(origin)) != 0:
            return []
        at_rest.append([x.xreplace(origin) for x in (term, *map(above.diff, places))])
    if not any(slope != 0 for _, *slopes in at_rest for slope in slopes):
        return []
    length = sp.sqrt(square + SOFTENING)
    rests, sides = switches.cone(length, list(axes.values()))
    return [
        sp.Piecewise(
            (smooth + BOX * sp.Add(*map(sp.Mul, slopes, sides)), rests),
            (term.xreplace({_LENGTH: length}), True),
        )
        for term, (smooth, *slopes) in zip(terms, at_rest, strict=True)
    ]


def _axes(square: sp.Expr, coordinates: Sequence[sp.Symbol]) -> dict[sp.Symbol, sp.Expr]:
    """Expressions whose squares add up to this, each linear in a coordinate that the later ones lack."""
    rest, axes = exact(square), {}
    for x in coordinates:
        if (curvature := rest.diff(x, 2)) != 0 and not curvature.has(*coordinates):
            axes[x] = rest.diff(x) / sp.sqrt(2 * curvature)
            rest = sp.cancel(rest - rest.diff(x) ** 2 / (2 * curvature))
    return axes if rest == 0 else {}
