"""All the real solutions of polynomial equations, as families in which some unknowns stay free."""

from collections.abc import Iterator, Sequence

import sympy as sp

from symham.algebra.expressions import shown, size
from symham.errors import DeclarationError, LimitError

Solution = dict[sp.Symbol, sp.Expr]

MAX_BRANCHES = 5000


def solution_families(equations: Sequence[sp.Expr], unknowns: Sequence[sp.Symbol]) -> list[Solution]:
    """Substitutions, of which one gives each solution, and none is a special case of another."""
    found = sorted(
        _Splitter(unknowns).solve(equations, (), {}),
        key=lambda solution: (len(solution), size(sp.Dict(solution))),
    )
    kept: list[Solution] = []
    for solution in found:
        if all(map(_is_allowed, solution, solution.values())) and not any(
            _includes(x, solution) for x in kept
        ):
            kept.append({symbol: solution[symbol] for symbol in unknowns if symbol in solution})
    return kept


def _is_allowed(symbol: sp.Symbol, value: sp.Expr) -> bool:
    """Whether a value may be real, and have the sign that its symbol was declared to have."""
    real = _in_real_symbols(value)
    facts = ("positive", "negative", "nonnegative", "nonpositive", "nonzero", "integer")
    required = ["real", *(fact for fact in facts if getattr(symbol, f"is_{fact}"))]
    return all(getattr(real, f"is_{fact}") is not False for fact in required)


def _in_real_symbols(expr: sp.Expr) -> sp.Expr:
    return expr.xreplace({s: sp.Dummy(**{**s.assumptions0, "real": True}) for s in expr.free_symbols})


def _may_be_real(root: sp.Expr) -> bool:
    """Cardano's formula holds the imaginary unit even for real roots, but only beside a radical."""
    imaginary = sp.expand(root).coeff(sp.I)
    return imaginary == 0 or not imaginary.is_rational_function()


def _includes(general: Solution, special: Solution) -> bool:
    return all(sp.cancel(special.get(s, s) - value.xreplace(special)) == 0 for s, value in general.items())


class _Splitter:
    """Solves for one unknown at a time, and follows each factor and each coefficient that may vanish."""

    def __init__(self, unknowns: Sequence[sp.Symbol]) -> None:
        self._unknowns, self._branches = unknowns, 0
        self._factored: dict[sp.Expr, frozenset[sp.Expr] | None] = {}

    def solve(
        self, equations: Sequence[sp.Expr], nonzero: Sequence[sp.Expr], known: Solution, reduced: bool = False
    ) -> Iterator[Solution]:
        self._branches += 1
        if self._branches > MAX_BRANCHES:
            raise LimitError(f"The equations split into over {MAX_BRANCHES:,} cases, which is the limit.")
        assumed = [self._factors(x) for x in nonzero]
        if None in assumed:
            return
        excluded = frozenset().union(*filter(None, assumed))
        products = {factors - excluded for factors in map(self._factors, equations) if factors is not None}
        options = sorted(
            ([*sp.ordered(p)] for p in products if not any(q < p for q in products)), key=self._cost
        )
        if not options:
            yield known
        elif options[0]:
            first, rest = options[0], [sp.Mul(*option) for option in options[1:]]
            if len(first) == 1:
                yield from self._solve_one(first[0], rest, [*sp.ordered(excluded)], known, reduced)
            for k, factor in enumerate(first if len(first) > 1 else ()):
                yield from self.solve([factor, *rest], [*sp.ordered(excluded), *first[:k]], known, reduced)

    def _solve_one(
        self, equation: sp.Expr, rest: list[sp.Expr], nonzero: list[sp.Expr], known: Solution, reduced: bool
    ) -> Iterator[Solution]:
        equations = [equation, *rest]
        for k, other in enumerate(equations):
            if forced := self._forced(other):
                yield from self.solve([*forced, *equations[:k], *equations[k + 1 :]], nonzero, known)
                return
        symbol, poly = self._easiest(equation)
        if poly.degree() > 1 and rest and not reduced:
            basis = sp.groebner(equations, *self._unknowns, order="lex", method="f5b")
            yield from self.solve(basis.exprs, nonzero, known, True)
            return
        for root in filter(_may_be_real, roots := _roots(poly)):
            step = {symbol: root}
            solved = {s: sp.cancel(value.xreplace(step)) for s, value in known.items()} | step
            yield from self.solve(
                [x.xreplace(step) for x in rest], [x.xreplace(step) for x in (*nonzero, poly.LC())], solved
            )
        if (
            len(roots) > 1 and len(self._polys(equation)) > 1
        ):  # Complex roots are real where two of them meet.
            yield from self.solve([poly.discriminant(), *equations], [*nonzero, poly.LC()], known)
        if poly.LC().has(*self._unknowns):
            yield from self.solve(
                [poly.LC(), (poly - poly.LC() * symbol ** poly.degree()).as_expr(), *rest], nonzero, known
            )

    def _easiest(self, equation: sp.Expr) -> tuple[sp.Symbol, sp.Poly]:
        """The unknown of lowest degree, with the simplest leading coefficient."""
        if not (polys := self._polys(equation)):
            raise DeclarationError(
                f"Cannot solve {shown(equation)} = 0, which is no polynomial in an unknown."
            )
        poly = min(polys, key=lambda p: (p.degree(), p.LC().has(*self._unknowns), size(p.LC())))
        return poly.gen, poly

    def _polys(self, expr: sp.Expr) -> list[sp.Poly]:
        """An expression as a polynomial in each unknown in which it is one."""
        held = expr.free_symbols
        return [poly for s in self._unknowns if s in held and (poly := expr.as_poly(s))]

    def _cost(self, factors: list[sp.Expr]) -> tuple[object, ...]:
        degrees = [min((p.degree() for p in self._polys(f)), default=99) for f in factors]
        return max(degrees, default=0), len(factors), sum(map(size, factors)), sp.default_sort_key(factors)

    def _forced(self, equation: sp.Expr) -> list[sp.Expr]:
        """What must vanish for a sum of squares to: its terms, or a semidefinite quadratic's derivatives."""
        terms = sp.Add.make_args(equation)
        if len(terms) > 1 and all(_in_real_symbols(term).is_nonnegative for term in terms):
            return [*terms]
        held, one = [*sp.ordered(equation.free_symbols)], sp.Dummy()
        if not (held and (poly := equation.as_poly(*held)) and poly.total_degree() == 2):
            return []
        form = sp.hessian(poly.homogenize(one).as_expr(), (*held, one))
        is_semidefinite = form.is_positive_semidefinite or form.is_negative_semidefinite
        return [*(form * sp.Matrix([*held, 1]))] if is_semidefinite else []

    def _factors(self, expr: sp.Expr) -> frozenset[sp.Expr] | None:
        """The factors of the numerator that hold an unknown, or ``None`` if it is zero."""
        if expr not in self._factored:
            numerator = sp.expand(sp.numer(sp.together(expr)))
            factors = (f for f, _ in sp.factor_list(numerator)[1]) if numerator.has(*self._unknowns) else ()
            self._factored[expr] = (
                None if numerator == 0 else frozenset(f for f in factors if f.has(*self._unknowns))
            )
        return self._factored[expr]


def _roots(poly: sp.Poly) -> list[sp.Expr]:
    if poly.domain.is_ZZ or poly.domain.is_QQ:
        return list(dict.fromkeys(poly.real_roots()))
    if sum((roots := sp.roots(poly)).values()) < poly.degree():
        raise LimitError(f"The roots of {shown(poly.as_expr())} in {poly.gen} have no formula.")
    return list(roots)
