"""Writing a conserved function as a person would. Any function of it is conserved too."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import reduce

import sympy as sp
from sympy.simplify.fu import TR10i

from symham.algebra.expressions import size
from symham.algebra.normal import tidy

_LARGEST_EXPONENT = 12
_LARGEST_COEFFICIENT = 10**4
_LARGEST_RESCALED = 300
_UNITS_TRIED = 4


def presentable(
    constant: sp.Expr, coordinates: Sequence[sp.Symbol], given: Iterable[sp.Expr] = ()
) -> sp.Expr:
    """A simple function of ``constant``, real wherever it is finite and those ``given`` are real."""
    rest, logarithms = _split(constant, coordinates)
    if rest == 0 and (product := _product(logarithms)) is not None:
        return product
    rest = _without_signs(min(rest, TR10i(rest), key=size) if rest.has(sp.sin) else rest)
    total = sp.Add(rest, *(weight * sp.log(base) for base, weight in logarithms.items()))
    result = scaled(_without_constant_factor(total, coordinates), coordinates)
    new = result.atoms(sp.log).difference(*(expr.atoms(sp.log) for expr in given))
    return result.xreplace({f: sp.log(sp.Abs(f.args[0])) for f in new if not f.args[0].is_nonnegative})


def _without_constant_factor(expr: sp.Expr, coordinates: Sequence[sp.Symbol]) -> sp.Expr:
    if size(expr) > _LARGEST_RESCALED:
        return expr
    weights, parts = zip(
        *(t.as_independent(*coordinates, as_Add=False) for t in sp.Add.make_args(expr)), strict=True
    )
    above, below = zip(*(sp.together(weight).as_numer_denom() for weight in weights), strict=True)
    scale = sp.lcm_list(below) / sp.gcd_list(above)
    return sp.Add(*(sp.cancel(weight * scale) * part for weight, part in zip(weights, parts, strict=True)))


def _without_signs(expr: sp.Expr) -> sp.Expr:
    """A polynomial in moduli and not signs, if multiplying by signs makes it one."""
    for sign in sorted(expr.atoms(sp.sign), key=sp.default_sort_key):
        (u,), modulus = sign.args, sp.Dummy()
        for times in (1, sign):
            candidate = sp.expand(sp.expand(expr * times).subs(sign**2, 1).subs(sign, modulus / u))
            if candidate.is_polynomial(*u.free_symbols):
                expr = candidate.subs(modulus, sp.Abs(u))
                break
    return expr


def is_monomial(constant: sp.Expr, coordinates: Sequence[sp.Symbol]) -> bool:
    """Whether ``constant`` is the logarithm of a product of whole, positive powers."""
    rest, logarithms = _split(constant, coordinates)
    weights = list(logarithms.values())
    return rest == 0 and all((weight / weights[0]).is_positive and weight.is_Rational for weight in weights)


def scaled(expr: sp.Expr, coordinates: Sequence[sp.Symbol]) -> sp.Expr:
    """A multiple of a sum with small coefficients, most of them positive, or else the first coordinate's."""
    order = {symbol: i for i, symbol in enumerate(coordinates)}
    terms = sorted(
        sp.Add.make_args(expr), key=lambda term: sorted(order[s] for s in term.free_symbols if s in order)
    )
    numbers, parts = zip(*(term.as_coeff_Mul(rational=True) for term in terms), strict=True)
    return sp.Add(*(number * part for number, part in zip(_normalised(numbers), parts, strict=True)))


def _normalised(numbers: Collection[sp.Rational]) -> list[sp.Rational]:
    unit, largest = reduce(sp.gcd, set(numbers), sp.S.Zero), max(map(abs, numbers))
    unit = largest if largest > _LARGEST_COEFFICIENT * unit else unit
    balance = sum(map(sp.sign, numbers)) or min(numbers, key=abs)
    return [number / (unit * sp.sign(balance)) for number in numbers] if unit else list(numbers)


def _split(constant: sp.Expr, coordinates: Sequence[sp.Symbol]) -> tuple[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """What is left of a sum, and the constant weight of each of its logarithms."""
    logarithms: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    rest, varying = [], set(coordinates)
    for term in sp.Add.make_args(constant):
        weight, part = term.as_independent(*(term.free_symbols & varying), as_Add=False)
        if isinstance(part, sp.log) and not isinstance(part.args[0], sp.exp):
            logarithms[part.args[0]] += weight
        elif part.is_Add and part.has(sp.log):
            return _split(constant - term + sp.Add(*(weight * summand for summand in part.args)), coordinates)
        elif not part.free_symbols.isdisjoint(varying):
            rest.append(weight * part.args[0].exp if isinstance(part, sp.log) else term)
    return tidy(sp.Add(*rest)) if not constant.is_polynomial() else sp.Add(*rest), dict(logarithms)


def _ratio(weight: sp.Expr, unit: sp.Expr) -> sp.Expr:
    return ratio if (ratio := weight / unit).is_Rational else sp.cancel(ratio)


def _product(logarithms: dict[sp.Expr, sp.Expr]) -> sp.Expr | None:
    """The exponential of a sum of logarithms, unless it would be complex or overflow."""
    units = sorted(logarithms.values(), key=size)[:_UNITS_TRIED]
    weights = min(
        ([_ratio(weight, unit) for weight in logarithms.values()] for unit in units),
        key=lambda ratios: sum(map(size, ratios)),
    )
    if all(weight.is_Rational for weight in weights):
        weights = _normalised(weights)
        if not all(weight.is_Integer and abs(weight) <= _LARGEST_EXPONENT for weight in weights):
            return None
    elif not all(
        base.is_positive or weight.is_Integer for base, weight in zip(logarithms, weights, strict=True)
    ):
        return None
    return sp.Mul(*(base**weight for base, weight in zip(logarithms, weights, strict=True)))
