"""Rewritings that are bounded by size, so that none runs away."""

from collections import defaultdict
from typing import Any

import sympy as sp
from sympy.polys.fields import FracField

from symham.algebra.expressions import size
from symham.algebra.normal import tidy
from symham.algebra.quotients import is_arithmetic

LARGEST_REDUCED = 5000
MOST_TERMS = 250
HIGHEST_POWER = 24
MOST_MONOMIALS = 200
MOST_FACTORED_TERMS, MOST_FACTORED_ATOMS = 60, 12
WORTHWHILE = 0.8  # A form that is barely shorter is seldom clearer.

Terms = dict[sp.Expr, sp.Expr]


def reduced(expr: sp.Expr) -> sp.Expr:
    """A form of `expr` in lowest terms, if it is small enough to find one and that is clearly shorter."""
    if size(expr) > LARGEST_REDUCED or not expr.has(sp.Add):
        return expr
    roots = {atom.base for atom in _atoms(expr) if atom.is_Pow and atom.exp.is_Rational and atom.exp.q == 2}
    if squares := {s: sp.Dummy(positive=True) for s in sp.ordered(roots) if s.is_Symbol and s.is_positive}:
        in_roots = reduced(expr.xreplace({s: root**2 for s, root in squares.items()}))
        return in_roots.xreplace({root: sp.sqrt(s) for s, root in squares.items()})
    atoms = list(sp.ordered(_atoms(expr)))
    masks = [sp.Dummy() for _ in atoms]
    field = FracField(masks, sp.QQ)
    try:
        fraction = _in_field(expr, field, dict(zip(atoms, field.gens, strict=True)))
    except (OverflowError, ZeroDivisionError):
        return expr
    small = (
        len(fraction.numer) + len(fraction.denom) <= MOST_FACTORED_TERMS and len(atoms) <= MOST_FACTORED_ATOMS
    )
    plain = fraction.as_expr()
    forms = [
        form.xreplace(dict(zip(masks, atoms, strict=True)))
        for form in (sp.factor(plain) if small else plain, sp.expand_mul(plain))
    ]
    if expr.has(sp.sin, sp.cos):
        above, below = map(tidy, forms[0].as_numer_denom())
        forms.append(sp.factor_terms(above) / sp.factor_terms(below))
    shortest = min(forms, key=size)
    return shortest if size(shortest) < WORTHWHILE * size(expr) else expr


def _atoms(expr: sp.Expr) -> set[sp.Expr]:
    """What `expr` is a rational function of."""
    if is_arithmetic(expr):
        return set().union(*map(_atoms, expr.args))
    return set() if expr.is_Rational else {expr}


def _in_field(expr: sp.Expr, field: FracField, known: dict[sp.Expr, Any]) -> Any:
    """Cancel after each operation, and give up as soon as one would be large."""
    if expr.is_Rational:
        return field(expr)
    if expr not in known:
        if expr.is_Pow:
            if abs(expr.exp) > HIGHEST_POWER:
                raise OverflowError
            base = _in_field(expr.base, field, known)
            operands = [base if expr.exp > 0 else 1 / base] * abs(int(expr.exp))
        else:
            operands = [_in_field(argument, field, known) for argument in expr.args]
        result = operands[0]
        for operand in operands[1:]:
            result = result + operand if expr.is_Add else result * operand
            if len(result.numer) + len(result.denom) > MOST_TERMS:
                raise OverflowError
        known[expr] = result
    return known[expr]


def collected(expr: sp.Expr, x: sp.Symbol) -> Terms | None:
    """`expr` as a sum of monomials in functions of x, with their coefficients; None if it is too long."""
    try:
        return {monomial: weight for monomial, weight in _collected(expr, x).items() if weight != 0}
    except OverflowError:
        return None


def _collected(expr: sp.Expr, x: sp.Symbol) -> Terms:
    if not expr.has(x):
        return {sp.S.One: expr}
    if expr.is_Add:
        total: Terms = defaultdict(lambda: sp.S.Zero)
        for term in expr.args:
            for monomial, weight in _collected(term, x).items():
                total[monomial] += weight
        return total
    if expr.is_Mul:
        return _product([_collected(factor, x) for factor in expr.args])
    if expr.is_Pow and expr.exp.is_Integer and 0 < expr.exp <= MOST_MONOMIALS:
        return _product([_collected(expr.base, x)] * int(expr.exp))
    if expr.is_Pow and not expr.exp.has(x):
        return _power(expr.base, expr.exp, x)
    if isinstance(expr, (sp.sin, sp.cos)) and expr.args[0].is_Add and len(expr.args[0].args) <= 3:
        return _collected(sp.expand_trig(expr, deep=False), x)
    return {expr: sp.S.One}


def _power(base: sp.Expr, exponent: sp.Expr, x: sp.Symbol) -> Terms:
    weight, monomial = sp.S.One, sp.S.One
    for factor in sp.Mul.make_args(sp.factor_terms(sp.together(base))):
        if factor == x - 1 and exponent.is_Integer:  # The beta integral knows it as 1 - x.
            weight, factor = weight * (-1) ** exponent, 1 - x
        if factor.has(x):
            monomial *= factor**exponent
        else:
            weight *= factor**exponent
    return {monomial: weight}


def _product(factors: list[Terms]) -> Terms:
    result: Terms = {sp.S.One: sp.S.One}
    for factor in factors:
        previous, result = result, defaultdict(lambda: sp.S.Zero)
        for first, a in previous.items():
            for second, b in factor.items():
                result[first * second] += a * b
        if len(result) > MOST_MONOMIALS or size(sp.Tuple(*result.values())) > 4 * LARGEST_REDUCED:
            raise OverflowError
    return result
