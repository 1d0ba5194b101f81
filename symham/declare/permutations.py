"""Finds the averages of kernels that take one sum over their group, and not two.

The group must only permute the features, up to their signs, and leave the formula as it is.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import sympy as sp

from symham.declare.kernel_parts import Formula, Layout, Permutation, Scope, Site, Term, numbered


def folded_layout(terms: Sequence[Term], scope: Scope) -> Layout:
    """The normal form. Features that such a group exchanges share their length scale, if it is open."""
    found = [_permutations(term.sites) if term.averaged else () for term in terms]
    ties: dict[sp.Symbol, sp.Symbol] = {}
    for k, (term, permutations) in enumerate(zip(terms, found, strict=True)):
        trial = ties | _ties(term, permutations, scope) if permutations else ties
        if permutations and _is_invariant(scope.part(term, trial).formula, permutations):
            ties = trial
        else:
            found[k] = ()
    layout = scope.layout(terms, ties)
    parts = (
        replace(part, sites=tuple(_permuted(part.sites[0], p) for p in found[k]), permutations=found[k])
        if found[k]
        else part
        for k, part in enumerate(layout.parts)
    )
    return replace(layout, parts=tuple(parts))


def _ties(term: Term, permutations: Sequence[Permutation], scope: Scope) -> dict[sp.Symbol, sp.Symbol]:
    """For each length scale, the first that is declared alike among those of its feature's images."""
    firsts: dict[object, sp.Symbol] = {}
    orbits = [min(abs(image) for image in images) for images in zip(*permutations, strict=True)]
    return {s: firsts.setdefault((orbits[k], scope.settings[s]), s) for s, k in term.lengths.items()}


def _permuted(site: Sequence[sp.Expr], permutation: Permutation) -> Site:
    return tuple(site[k - 1] if k > 0 else -site[-k - 1] for k in permutation)


@lru_cache(maxsize=64)
def _permutations(sites: tuple[Site, ...]) -> tuple[Permutation, ...]:
    """Those that make each site from the first, if they form a group."""
    signed = [(sign * feature, sign * k) for sign in (-1, 1) for k, feature in enumerate(sites[0], 1)]
    places = {_oriented(feature): k for feature, k in signed}
    found = tuple(tuple(places.get(_oriented(feature), 0) for feature in site) for site in sites)
    if any(sorted(map(abs, each)) != list(range(1, len(each) + 1)) for each in found):
        return ()
    closed = all(Counter(_permuted(other, each) for other in found) == Counter(found) for each in set(found))
    return found if closed else ()


@lru_cache(maxsize=64)
def _is_invariant(formula: Formula, permutations: tuple[Permutation, ...]) -> bool:
    u, v, expression = numbered("u", formula.width), numbered("v", formula.width), formula.expression
    rules = (dict(zip(u + v, _permuted(u, p) + _permuted(v, p), strict=True)) for p in set(permutations))
    images = (expression.xreplace(rule) for rule in rules)
    return all(image == expression or _oriented(image) == _oriented(expression) for image in images)


def _oriented(expr: sp.Expr) -> sp.Expr:
    """With one sign chosen for each sum, so that (y - x)^2 becomes (x - y)^2. `signsimp` misses some."""
    return expr.replace(
        lambda node: node.is_Add and node.could_extract_minus_sign(),
        lambda node: sp.Mul(-1, -node, evaluate=False),
    )
