"""Differentiation of real expressions, sparse and linear in their size."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

import sympy as sp
from sympy.core.function import ArgumentIndexError
from sympy.core.relational import Relational
from sympy.polys.matrices import DomainMatrix

from symham.errors import DeclarationError

Partials = dict[int, sp.Expr]

_LONG_PRODUCT = 16
_LOCALLY_CONSTANT = (sp.sign, sp.Heaviside, sp.floor, sp.ceiling, sp.im)


def derivative(expr: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """The derivative of ``expr``, with every symbol taken as real and jumps ignored."""
    return gradient(expr, [symbol]).get(0, sp.S.Zero)


def gradient(expr: sp.Expr, symbols: Sequence[sp.Symbol]) -> Partials:
    """The non-zero partial derivatives of ``expr``, keyed by position in ``symbols``."""
    return gradients([expr], symbols)[0]


def gradients(exprs: Iterable[sp.Expr], symbols: Sequence[sp.Symbol]) -> list[Partials]:
    """The gradient of each expression. Subexpressions that they share are differentiated once."""
    partials = _Differentiator(symbols)
    return [dict(sorted(partials(sp.S(expr)).items())) for expr in exprs]


def switches(expr: sp.Expr) -> list[sp.Expr]:
    """The expressions at some of whose levels ``expr`` may jump."""
    steps = expr.atoms(sp.sign, sp.Heaviside, sp.floor, sp.ceiling, sp.frac, sp.Mod)
    return [*(step.args[0] for step in steps), *(c.lhs - c.rhs for c in expr.atoms(Relational))]


def over_roots(quotient: sp.Expr, equation: sp.Poly) -> sp.Expr:
    """The sum of a rational function over the roots of an equation."""
    above, below = quotient.as_numer_denom()
    sums, norm = _sums_over_roots(below, equation)
    return sp.Add(*(c * sums[k] for (k,), c in above.as_poly(equation.gen).rem(equation).terms())) / norm


@lru_cache(maxsize=64)
def _sums_over_roots(below: sp.Expr, equation: sp.Poly) -> tuple[list[sp.Expr], sp.Expr]:
    """Those of each low power over ``below``, with one denominator: traces at the companion matrix."""
    companion = sp.Matrix.companion(sp.Poly(equation.monic()))
    value = sum((c * companion**k for (k,), c in below.as_poly(equation.gen).terms()), 0 * companion)
    ring, entries = sp.sring([*companion, *value], field=True)
    both = DomainMatrix.from_list_flat(entries, (2 * companion.rows, companion.rows), ring.to_domain())
    step, matrix = both[: companion.rows, :], both[companion.rows :, :]
    adjugate, determinant = matrix.adj_det()
    traces = (sum((step**k * adjugate).diagonal(), matrix.domain.zero) for k in range(equation.degree()))
    return [*map(matrix.domain.to_sympy, traces)], matrix.domain.to_sympy(determinant)


class _Differentiator:
    """The chain rule over an expression graph."""

    def __init__(self, symbols: Sequence[sp.Symbol]) -> None:
        self._symbols = symbols
        self._known: dict[sp.Basic, Partials] = {s: {i: sp.S.One} for i, s in enumerate(symbols)}

    def __call__(self, expr: sp.Basic) -> Partials:
        if expr not in self._known:
            partials = self._differentiate(expr) if expr.args else {}
            self._known[expr] = {i: partial for i, partial in partials.items() if partial != 0}
        return self._known[expr]

    def _differentiate(self, expr: sp.Basic) -> Partials:
        if isinstance(expr, _LOCALLY_CONSTANT):
            return {}
        if isinstance(expr, sp.Piecewise):
            return self._branches(expr.args)
        if expr.is_Pow and isinstance(expr.base, sp.Abs) and expr.exp.is_even:
            return self(expr.base.args[0] ** expr.exp)  # There is no kink, so leave no sign(0) behind.
        if isinstance(expr, (sp.re, sp.conjugate, sp.UnevaluatedExpr)):
            return self(expr.args[0])
        if isinstance(expr, (sp.Max, sp.Min)):
            return self._branches(expr.rewrite(sp.Piecewise, deep=False).args)
        if isinstance(expr, (sp.Add, sp.Mul, sp.Pow, sp.Function)):
            return self._chain(expr)
        if isinstance(expr, sp.RootSum) and not expr.poly.free_symbols & {*self._symbols}:
            summand = expr.fun(expr.poly.gen)
            return {i: over_roots(partial, expr.poly) for i, partial in self(summand).items()}
        return {i: expr.diff(s) for i, s in enumerate(self._symbols) if expr.has(s)}

    def _chain(self, expr: sp.Expr) -> Partials:
        terms = defaultdict(list)
        for position, argument in enumerate(expr.args):
            if inner := self(argument):
                outer = _partial(expr, position)
                for i, partial in inner.items():
                    terms[i].append(_times(outer, partial))
        return {i: sp.Add(*summands) for i, summands in terms.items()}

    def _branches(self, branches: Sequence[tuple[sp.Expr, sp.Basic]]) -> Partials:
        pieces = [(self(value), condition) for value, condition in branches]
        return {
            i: sp.Piecewise(*((partials.get(i, 0), condition) for partials, condition in pieces))
            for i in {i for partials, _ in pieces for i in partials}
        }


def _times(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    """SymPy would sort all factors again, even for a product with one."""
    return b if a is sp.S.One else a if b is sp.S.One else a * b


def _partial(expr: sp.Expr, position: int) -> sp.Expr:
    """The derivative of one operation with respect to one of its arguments."""
    arguments = expr.args
    if expr.is_Add:
        return sp.S.One
    if expr.is_Mul:
        others = arguments[:position] + arguments[position + 1 :]
        # A long product's other factors are in order already, and to sort them again is most of the work.
        return sp.Mul(*others, evaluate=len(others) < _LONG_PRODUCT)
    if expr.is_Pow:
        base, exponent = arguments
        return expr * sp.log(base) if position else exponent * _power(base, exponent - 1)
    if isinstance(expr, sp.Abs):
        return sp.sign(arguments[0])
    if isinstance(expr, sp.frac):
        return sp.S.One
    if isinstance(expr, sp.sinc):
        x = arguments[0]  # At zero the series stands in, so that further derivatives are right there too.
        return sp.Piecewise((x**3 / 30 - x / 3, sp.Eq(x, 0)), (expr.fdiff(), True))
    if isinstance(expr, sp.Mod):
        return -sp.floor(arguments[0] / arguments[1]) if position else sp.S.One
    try:
        return expr.fdiff(position + 1)
    except ArgumentIndexError:
        raise DeclarationError(f"The derivative of {expr} in {arguments[position]} has no formula.") from None


def _power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    return base if exponent.is_Float and (exponent - 1).is_zero else base**exponent
