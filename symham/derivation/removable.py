"""Series for guarded quotients, such as sin(q)/q, which lose their digits near the guard."""

from functools import lru_cache

import sympy as sp
from sympy.core.relational import Relational

from symham.algebra.expressions import size
from symham.algebra.functions import uncompilable
from symham.algebra.numeric import exact

LARGEST_QUOTIENT = 60  # Operations. SymPy's series of a larger one might take long.
TERMS = 13
LAST_TERM = 1e-14  # Of the first that varies: the series stands in as far as its last term is this small.


@lru_cache(maxsize=1024)
def without_cancellation(expr: sp.Expr) -> sp.Expr:
    """The same function, with a series around each guarded singularity that can be removed."""
    if not expr.has(sp.Piecewise, sp.sinc):
        return expr
    guarded = expr.replace(sp.sinc, lambda x: sp.Piecewise((sp.sin(x) / x, sp.Ne(x, 0)), (1, True)))
    return guarded.replace(lambda part: isinstance(part, sp.Piecewise), _mended)


def _mended(guarded: sp.Piecewise) -> sp.Expr:
    pieces = [tuple(piece) for piece in guarded.args]
    relations = sp.Tuple(*(condition for _, condition in pieces)).atoms(Relational)
    for relation in sorted(relations, key=sp.default_sort_key):
        gap = relation.lhs - relation.rhs
        places = [*sorted((part.args[0] for part in gap.atoms(sp.Abs)), key=sp.default_sort_key), gap]
        for k, (value, condition) in enumerate(pieces):
            if series := next(filter(None, (_series(value, place) for place in places)), None):
                if isinstance(relation, sp.Eq | sp.Ne) and len(pieces) == 2:  # It has the slope there too.
                    return sp.Piecewise(series, *pieces)
                pieces[k] = sp.Piecewise(series, (value, True)), condition
    return sp.Piecewise(*pieces) if pieces != [tuple(piece) for piece in guarded.args] else guarded


def _series(value: sp.Expr, place: sp.Expr) -> tuple[sp.Expr, sp.Basic] | None:
    """The series of `value` in `place`, and where it holds, if it divides by zero there and yet has one."""
    if size(value) > LARGEST_QUOTIENT or value.has(sp.Piecewise, sp.Abs, sp.sign) or place.is_number:
        return None
    x, place = sp.Dummy(positive=True), exact(place)
    symbols = sorted(place.free_symbols, key=sp.default_sort_key)
    if linear := [s for s in symbols if place.diff(s).is_number and value.has(s)]:
        local = exact(value).xreplace({linear[0]: (x - place.subs(linear[0], 0)) / place.diff(linear[0])})
    else:
        local = exact(value).subs(place, x)
    if not any(part.exp.is_negative and part.base.subs(x, 0) == 0 for part in local.atoms(sp.Pow)):
        return None
    try:
        if local.as_leading_term(x).as_coeff_exponent(x)[1] < 0:
            return None
        polynomial = local.series(x, 0, TERMS).removeO().as_poly(x)
    except (sp.PoleError, NotImplementedError, ValueError):
        return None
    if polynomial is None or any(uncompilable(polynomial.as_expr())):
        return None
    varying = [(power, factor) for (power,), factor in polynomial.terms() if power]
    if len(varying) < 2:
        return None
    (last, small), (first, large) = varying[0], varying[-1]
    radius = (LAST_TERM * sp.Abs(sp.cancel(large / small))) ** sp.Rational(1, last - first)
    horner = sp.S.Zero
    for factor in polynomial.all_coeffs():
        horner = factor + x * horner
    return horner.xreplace({x: place}), place**2 < radius**2
