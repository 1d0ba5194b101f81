"""Constants of a set of vector fields, by integrating the one-forms that vanish on them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, combinations_with_replacement

import sympy as sp
from sympy.core.function import AppliedUndef

from symham.algebra.calculus import derivative, gradient
from symham.algebra.expressions import size
from symham.algebra.matrices import Entries, by_row, from_rows, transposed
from symham.algebra.normal import tidy
from symham.algebra.polynomials import factors
from symham.algebra.proof import vanishes
from symham.algebra.ranks import are_independent
from symham.search.fields import Fields
from symham.search.relations import linear_relations, null_space

OneForm = Mapping[int, sp.Expr]

MAX_COORDINATES = 10
MAX_SIZE = 1500
MAX_DIVISOR_TERMS = 130
MAX_MINOR_TERMS = 100_000
_HIGH_POWER = 8


def potentials(matrix: Entries, fields: Fields) -> Iterator[sp.Expr]:
    """Potentials of those null forms that a product of powers, or one over a polynomial, makes exact."""
    z = fields.coordinates
    if len(z) > MAX_COORDINATES or sum(map(size, matrix.values())) > MAX_SIZE:
        return
    forms = list(_null_forms(matrix, fields))
    for integrating_factors in (_products, _reciprocals):
        for form, divisors in forms:
            for factor in integrating_factors(form, divisors, z):
                if (found := potential({i: factor * c for i, c in form.items()}, z)) is not None:
                    yield found
                    break


def plain_potentials(matrix: Entries, z: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    """The C of a bracket ``hat(grad C)`` with functions or high powers, which are best left unexpanded."""
    entries, zero = sp.Tuple(*matrix.values()), sp.S.Zero
    plain = all(power.exp.is_Integer and abs(power.exp) <= _HIGH_POWER for power in entries.atoms(sp.Pow))
    if len(z) == 3 and (entries.has(sp.Function) or not plain):
        form = {i: matrix.get(((i + 1) % 3, (i + 2) % 3), zero) for i in range(3)}
        is_closed = not any(vanishes(x, thorough=False).refuted for x in _curl(form, z).values())
        if is_closed and (found := potential(form, z)) is not None:
            yield found


def potential(form: OneForm, coordinates: Sequence[sp.Symbol]) -> sp.Expr | None:
    """A candidate for the potential of a closed one-form, if its integrals are elementary."""
    found = sp.S.Zero
    for i in sorted(form, key=lambda i: size(form[i])):
        integral = _integral(tidy(form[i] - derivative(found, coordinates[i])), coordinates[i])
        if integral is None:
            return None
        found += integral
    return found


def _integral(integrand: sp.Expr, variable: sp.Symbol) -> sp.Expr | None:
    if not integrand.has(variable):
        return integrand * variable
    if size(integrand) > MAX_SIZE // 10:
        return None
    terms = sp.Add.make_args(integrand)
    arbitrary = [term for term in terms if term.as_independent(variable)[1].has(AppliedUndef)]
    if any(
        term.has(sp.Derivative, sp.Subs) or len(term.as_independent(variable)[1].free_symbols) > 1
        for term in arbitrary
    ):
        return None
    integral = sp.integrate(
        integrand - sp.Add(*arbitrary), variable, conds="none", meijerg=False, heurisch=False
    )
    integral = integral.replace(sp.Piecewise, lambda *branches: branches[0][0])
    if integral.has(sp.Integral, sp.RootSum, sp.I):
        return None
    return integral + sp.Add(
        *(c * sp.Integral(f, variable) for c, f in (x.as_independent(variable) for x in arbitrary))
    )


def _null_forms(matrix: Entries, fields: Fields) -> Iterator[tuple[OneForm, list[sp.Expr]]]:
    """A basis of the null forms, each with the irreducible factors of its components."""
    algebra, chosen = fields.algebra, list[OneForm]()
    for column in sorted(by_row(transposed(matrix)).values(), key=lambda c: sum(map(size, c.values()))):
        if are_independent([*chosen, column]):
            chosen.append(column)
    rows = [
        dict(zip(c, algebra.cleared([*map(algebra.quotient, c.values())])[0], strict=True)) for c in chosen
    ]
    if math.prod(sum(map(len, row.values())) for row in rows) > MAX_MINOR_TERMS:
        return
    for vector in null_space(rows, len(fields.coordinates), fields.ring):
        divisors = dict.fromkeys(f for poly in vector for f in factors(poly) if fields.degree(f))
        form = {i: tidy(algebra.expression(poly)) for i, poly in enumerate(vector) if poly}
        yield form, [algebra.expression(divisor) for divisor in divisors]


def _products(form: OneForm, divisors: list[sp.Expr], z: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    """Integrating factors that are products of powers of the divisors and of exponentials."""
    bases = [*divisors, *(x for x in z if x not in divisors), *map(sp.exp, z)]
    vectors = [{key: x / base for key, x in _wedge(gradient(base, z), form).items()} for base in bases]
    for relation in linear_relations([*vectors, _curl(form, z)], z):
        if scale := relation.pop(len(bases), None):
            yield sp.Mul(*(bases[i] ** sp.cancel(power / scale) for i, power in relation.items()))


def _reciprocals(form: OneForm, divisors: list[sp.Expr], z: Sequence[sp.Symbol]) -> Iterator[sp.Expr]:
    """Integrating factors ``1/R``, for which ``R d(form) = dR ^ form``, with R a polynomial."""
    degree = max(k for k in range(9) if math.comb(len(z) + k, k) <= MAX_DIVISOR_TERMS)
    monomials = [sp.Mul(*chosen) for k in range(degree + 1) for chosen in combinations_with_replacement(z, k)]
    curl = _curl(form, z)
    wedges = (_wedge(gradient(monomial, z), form) for monomial in monomials)
    vectors = [
        {k: m * curl.get(k, 0) - w.get(k, 0) for k in curl | w}
        for m, w in zip(monomials, wedges, strict=True)
    ]
    for relation in linear_relations(vectors, z):
        yield 1 / sp.factor(sp.Add(*(c * monomials[i] for i, c in relation.items())))
        return


def _wedge(a: OneForm, b: OneForm) -> dict[tuple[int, int], sp.Expr]:
    zero = sp.S.Zero
    pairs = combinations(sorted({*a, *b}), 2)
    return {(i, j): a.get(i, zero) * b.get(j, zero) - a.get(j, zero) * b.get(i, zero) for i, j in pairs}


def _curl(form: OneForm, z: Sequence[sp.Symbol]) -> dict[tuple[int, int], sp.Expr]:
    partials, zero = from_rows(gradient(form.get(i, sp.S.Zero), z) for i in range(len(z))), sp.S.Zero
    return {
        (i, j): partials.get((j, i), zero) - partials.get((i, j), zero)
        for i, j in combinations(range(len(z)), 2)
    }
