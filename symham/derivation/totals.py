"""Finds the distances and inner products through which a kernel depends on its two points."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

import sympy as sp

from symham.declare.kernel_parts import Formula, numbered
from symham.derivation import profiles
from symham.derivation.tape import E, Tape, U, V

Monomials = dict[tuple[int, ...], sp.Expr]


def recorded(formula: Formula, tape: Tape) -> sp.Expr:
    """Put a kernel on a tape, starting from as few totals over the features as can be found."""
    return _Finder(formula.width, tape).record(formula.expression)


class _Finder:
    def __init__(self, width: int, tape: Tape) -> None:
        self.width, self.tape = width, tape
        self.u, self.v = numbered("u", width), numbered("v", width)
        self.index = {symbol: k for k, symbol in enumerate(self.u + self.v)}
        self.distances: set[sp.Symbol] = set()
        self.degree = cache(self._degree)
        self.reduced = cache(self._reduced)

    def record(self, kernel: sp.Expr) -> sp.Expr:
        kernel = self.reduced(self._with_roots_named(kernel))
        singular = {s for s in self.distances if profiles.is_singular(kernel, s)}
        if len(singular) > 1:
            kernel = sp.expand_power_exp(kernel)
        return self.tape.record(self._with_profiles(kernel, singular))

    def _degree(self, expr: sp.Basic) -> float:
        """The degree in u and v, which is infinite for what is no polynomial in them."""
        degrees = [self.degree(argument) for argument in expr.args]
        if not any(degrees):
            return float("inf") if expr in self.tape.totals or expr in self.tape.steps else expr in self.index
        if expr.is_Pow and expr.exp.is_Integer and expr.exp > 0:
            return degrees[0] * int(expr.exp)
        return max(degrees) if expr.is_Add else sum(degrees) if expr.is_Mul else float("inf")

    def _with_roots_named(self, kernel: sp.Expr) -> sp.Expr:
        """Give a symbol to each distance that is no quadratic form, such as a chord written with sines."""
        meeting = dict(zip(self.v, self.u, strict=True))
        roots = {node.base for node in kernel.atoms(sp.Pow) if not node.exp.is_Integer}
        for base in sorted(roots, key=sp.default_sort_key):
            if self.degree(base) > 2 and base.xreplace(meeting) == 0:
                kernel = kernel.subs(base, self._distance(self.reduced(base)))
        for node in sorted(kernel.atoms(sp.Abs), key=sp.default_sort_key):
            if node.args[0].xreplace(meeting) == 0:
                square = self.reduced(node.args[0] ** 2)
                kernel = kernel.xreplace({node: sp.sqrt(self._distance(square))})
        return kernel

    def _distance(self, square: sp.Expr) -> sp.Expr:
        recorded = self.tape.record(square)
        self.distances.update(self.tape.varying(recorded))
        return recorded

    def _reduced(self, expr: sp.Basic) -> sp.Basic:
        """The expression in terms of the tape's totals."""
        degree = self.degree(expr)
        if degree == 0 or (expr.is_Symbol and expr not in self.index):
            return expr
        if (
            degree <= 2
            and (found := self._quadratic(expr) if degree == 2 else self._linear(expr)) is not None
        ):
            return found
        if expr.is_Add and degree > 2:
            low, high = sp.sift(expr.args, lambda term: self.degree(term) <= 2, binary=True)
            return self.reduced(sp.Add(*low)) + sp.Add(*map(self.reduced, high))
        if expr.is_Mul:
            gaussians, others = sp.sift(expr.args, self._is_gaussian, binary=True)
            if len(gaussians) > 1:
                return self.reduced(sp.exp(sp.Add(*(g.exp for g in gaussians))) * sp.Mul(*others))
        return expr.func(*map(self.reduced, expr.args))

    def _is_gaussian(self, expr: sp.Expr) -> bool:
        return isinstance(expr, sp.exp) and self.degree(expr.exp) == 2

    def _single(self, term: sp.Expr, k: int) -> sp.Expr:
        return self.tape.total(term, tuple(sp.S(int(j == k)) for j in range(self.width)))

    def _linear(self, expr: sp.Expr) -> sp.Expr:
        """Differences are taken first, since they are exact for nearby points."""
        monomials = self._monomials(expr)
        terms = [monomials[()]]
        for k in sorted({key[0] % self.width for key in monomials if key}):
            left, right = monomials[k,], monomials[k + self.width,]
            pairs = [(left, E)] if _is_zero(left + right) else [(left, U), (right, V)]
            terms += [factor * self._single(term, k) for factor, term in pairs if factor != 0]
        return sp.Add(*terms)

    def _quadratic(self, expr: sp.Expr) -> sp.Expr | None:
        """A constant plus a squared distance or an inner product, if it is one."""
        monomials, m = self._monomials(expr), self.width
        constant = monomials.pop((), sp.S.Zero)
        if not monomials or any(len(key) != 2 for key in monomials):
            return None if monomials else constant
        if all(j == i + m for i, j in monomials):
            factor, weights = _normalised(monomials[k, k + m] for k in range(m))
            return constant + factor * self.tape.total(U * V, weights)
        form = {key: c for key, c in monomials.items() if key[1] < m}
        rest = _gathered([*monomials.items(), *_negated_in_differences(form, m)])
        if not form or not all(map(_is_zero, rest.values())):
            return None
        if all(i == j for i, j in form):
            factor, weights = _normalised(form.get((k, k), sp.S.Zero) for k in range(m))
            return constant + factor * self._distance(self.tape.total(E**2, weights))
        factor, weights = _normalised(form[key] for key in sorted(form))
        products = (self._single(E, i) * self._single(E, j) for i, j in sorted(form))
        return constant + factor * self._distance(sp.Add(*map(sp.Mul, weights, products)))

    def _monomials(self, polynomial: sp.Expr) -> Monomials:
        """The non-zero coefficients, keyed by the sorted positions of each monomial's symbols."""
        terms = self._expanded(polynomial)
        return defaultdict(lambda: sp.S.Zero, {key: c for key, c in terms.items() if not _is_zero(c)})

    def _expanded(self, expr: sp.Expr) -> Monomials:
        if self.degree(expr) == 0:
            return {(): expr}
        if expr.is_Symbol:
            return {(self.index[expr],): sp.S.One}
        if expr.is_Add:
            return _gathered(item for term in expr.args for item in self._expanded(term).items())
        product: Monomials = {(): sp.S.One}
        for factor in map(self._expanded, expr.args if expr.is_Mul else [expr.base] * int(expr.exp)):
            product = _gathered(
                (tuple(sorted(i + j)), a * b) for i, a in product.items() for j, b in factor.items()
            )
        return product

    def _with_profiles(self, expr: sp.Expr, singular: set[sp.Symbol]) -> sp.Expr:
        """Replace each largest function of one singular distance by a step that knows its derivatives."""
        varying = self.tape.varying(expr)
        if singular.isdisjoint(varying):
            return expr
        if len(varying) == 1:
            (s,) = varying
            return (
                self.tape.function(s, profiles.derivatives(expr, s))
                if profiles.is_singular(expr, s)
                else expr
            )
        arguments = expr.args
        if expr.is_Add or expr.is_Mul:
            groups = sp.sift(arguments, lambda a: found[0] if len(found := self.tape.varying(a)) == 1 else a)
            arguments = [expr.func(*group) for group in groups.values()]
        return expr.func(*(self._with_profiles(argument, singular) for argument in arguments))


def _gathered(items: Iterable[tuple[tuple[int, ...], sp.Expr]]) -> Monomials:
    terms = defaultdict(list)
    for key, coefficient in items:
        terms[key].append(coefficient)
    return {key: sp.Add(*cs) if len(cs) > 1 else cs[0] for key, cs in terms.items()}


def _negated_in_differences(form: Monomials, width: int) -> Iterator[tuple[tuple[int, ...], sp.Expr]]:
    """The monomials of minus a quadratic form of u - v."""
    for (i, j), c in form.items():
        yield from (((i, j), -c), ((i + width, j + width), -c), ((i, j + width), c), ((j, i + width), c))


def _is_zero(coefficient: sp.Expr) -> bool:
    expanded = sp.expand_mul(coefficient) if coefficient.has(sp.Add) else coefficient
    return bool(expanded.is_Number and expanded.is_zero)


def _normalised(coefficients: Iterable[sp.Expr]) -> tuple[sp.Expr, tuple[sp.Expr, ...]]:
    """A common factor and what remains, so that multiples of one form get the same weights."""
    weights = [sp.factor_terms(c) if c.is_Add else c for c in coefficients]
    present = [weight for weight in weights if weight != 0]
    number, first = present[0].as_independent(*present[0].free_symbols, as_Add=False)
    shared = (f for f in sp.Mul.make_args(first) if all(f in sp.Mul.make_args(w) for w in present))
    factor = number * sp.Mul(*shared)
    return factor, tuple(sp.S.One if weight == factor else weight / factor for weight in weights)
