"""The Taylor coefficients of a solution, order by order, with one rule for each operation.

Coefficient k of a product is a sum over pairs of orders. Its two outer pairs are linear in the operands'
own coefficients k, and all the inner ones need only lower orders. So inner sums can be taken side by side, in
the course of one linear pass over the terms.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

from symham.integrators.lanes import Cell, Lanes
from symham.integrators.terms import (
    FUNCTION,
    LEAF,
    NO_RULE,
    POWER,
    PRODUCT,
    QUOTIENT,
    RAMP,
    SCALED,
    SELECT,
    SLOPES,
    SUM,
    Operand,
    Tape,
    Term,
    degree,
    split,
)
from symham.runtime.tracing import Real


class Inner(NamedTuple):
    """The sum of left[i] right[k - i] for 0 < i < k. That of a power has weights, from its exponent."""

    left: int
    right: int
    exponent: Any = None


class Program:
    """The terms that some outputs need, from a generated `function(z, theta, out)`."""

    def __init__(
        self, function: Callable[..., None], d: int, dimension: int, clock: int, parameters: int
    ) -> None:
        tape, out = Tape(), dict[int, Operand]()
        z = [tape.leaf(("z", i), i < d or i == clock) for i in range(dimension)]
        function(z, [tape.leaf(("theta", i), False) for i in range(parameters)], out)
        self.outputs = list(out.values())
        # For each function: an argument, its ramp (the series of t d/dt), and the derivative in it.
        self.slopes: dict[int, list[tuple[Term, Term, Operand]]] = {}
        found, pending = dict[int, Term](), list(self.outputs)
        while pending:
            if isinstance(term := pending.pop(), Term) and term.index not in found:
                found[term.index] = term
                pending += term.operands
                if term.rule == FUNCTION and term.degree:
                    pairs = zip(term.operands, SLOPES[term.formula](term, *term.operands), strict=True)
                    own = [(x, tape.term(RAMP, abs, _shape(x)[1]), slope) for x, slope in pairs if degree(x)]
                    self.slopes[term.index] = own
                    pending += [x for triple in own for x in triple]
        self.terms = [found[index] for index in sorted(found)]
        self.varying = [term for term in self.terms if term.degree]
        self.coordinates = [x.index for x in z[:d]]
        self.straight = {z[clock].index} if clock else set()  # The terms that are linear in time.
        for term in self.varying:
            if term.rule in (SUM, SCALED, RAMP) and all(x.index in self.straight for x in _moving(term)):
                self.straight.add(term.index)
        self.inner = {term.index: self._inner(term) for term in self.varying}

    def _inner(self, term: Term) -> list[tuple[Inner, list[Operand]]]:
        """A term's inner sums, each with its constant factors."""
        pairs, exponent = (
            [(ramp, slope, _shape(x)[0]) for x, ramp, slope in self.slopes.get(term.index, ())],
            None,
        )
        if term.rule in (PRODUCT, QUOTIENT, POWER):
            a, b = term.operands
            pairs = [(a, b, []) if term.rule == PRODUCT else (b if term.rule == QUOTIENT else a, term, [])]
        if term.rule == POWER:
            exponent = (b.index,) if isinstance(b, Term) else b
        found = []
        for left, right, factors in pairs:
            (first, left), (second, right) = _shape(left), _shape(right)
            indices = (left.index, right.index) if exponent is not None else sorted((left.index, right.index))
            found.append((Inner(indices[0], indices[1], exponent), [*factors, *first, *second]))
        return found

    @property
    def has_series(self) -> bool:
        return all(term.rule != NO_RULE for term in self.varying)

    def is_short(self, inner: Inner) -> bool:
        """Whether a sum has one term at most, whose factor is linear in time."""
        return inner.exponent is None and not self.straight.isdisjoint(inner[:2])

    @property
    def sums(self) -> list[Inner]:
        return list(dict.fromkeys(x for own in self.inner.values() for x, _ in own if not self.is_short(x)))


def _shape(x: Term) -> tuple[list[Operand], Term]:
    """Constant factors, and the term of which x is that multiple, plus a constant. Those share sums."""
    factors = []
    while x.rule == SCALED or (x.rule == SUM and len(_moving(x)) == 1):
        factors += [x.operands[1]] * (x.rule == SCALED)
        (x,) = _moving(x)
    return factors, x


def _moving(term: Term) -> list[Term]:
    """The operands whose coefficients a term's own are linear in."""
    return [x for x in term.operands[term.rule == SELECT :] if degree(x)]


class Values:
    """A program at one point, in every lane."""

    def __init__(self, program: Program, lanes: Lanes, leaves: Mapping[str, Sequence[Real]]) -> None:
        self.program, self.lanes = program, lanes
        self.of_index: dict[int, Any] = {}
        for term in program.terms:
            if term.rule == LEAF:
                self.of_index[term.index] = leaves[term.formula[0]][term.formula[1]]
            else:
                operands = [self.of_index[x.index] if isinstance(x, Term) else x for x in term.operands]
                lifted = operands if term.rule == POWER else map(lanes.real, operands)
                self.of_index[term.index] = term.formula(*lifted)
        self.outputs = [self[x] for x in program.outputs]

    def __getitem__(self, x: Operand) -> Any:
        return self.of_index[x.index] if isinstance(x, Term) else self.lanes.real(x)

    def roundings(self) -> list[Real]:
        """For each output, a bound on what rounding does to it and to the point, over `EPSILON`."""
        bounds: dict[int, Real] = {}

        def bound(x: Operand) -> Real:
            return bounds[x.index] if degree(x) else abs(self[x])

        for term in self.program.varying:
            value, operands = self[term], term.operands
            if term.rule == SUM:
                bounds[term.index] = bound(operands[0]) + bound(operands[1])
            elif term.rule == SELECT:
                bounds[term.index] = self[operands[0]].choose(*map(bound, operands[1:]))
            else:
                passed = [abs(slope) * bound(x) for x, slope in self.partials(term)]
                bounds[term.index] = _total(*passed, abs(value) if term.rule != SCALED else None)
        return [bound(x) for x in self.program.outputs]

    def partials(self, term: Term) -> list[tuple[Term, Real]]:
        """The derivative of a term in each operand that varies."""
        if term.rule == FUNCTION:
            return [(x, self[slope]) for x, _, slope in self.program.slopes[term.index]]
        if term.rule not in (SCALED, PRODUCT, QUOTIENT, POWER):
            return []
        a, b = term.operands
        if term.rule == POWER:
            return [(a, self[b] * self[term] * (1 / self[a]))]
        slopes = (1 / self[b], -self[term] * (1 / self[b])) if term.rule == QUOTIENT else (self[b], self[a])
        return [(x, slope) for x, slope in zip((a, b), slopes, strict=True) if degree(x)]


def _total(*values: Any) -> Any:
    """None stands for zero here and in `_times`."""
    return reduce(operator.add, kept) if (kept := [x for x in values if x is not None]) else None


def _times(a: Any, b: Any) -> Any:
    return None if a is None or b is None else a * b


class Expansion:
    """The coefficients of all terms about one point."""

    def __init__(self, values: Values) -> None:
        self.values, self.program, self.lanes = values, values.program, values.lanes
        self.partials = {term.index: values.partials(term) for term in self.program.varying}
        self.factors = {
            term.index: [self._factor(term, factors) for _, factors in self.program.inner[term.index]]
            for term in self.program.varying
        }
        short = (x for own in self.program.inner.values() for x, _ in own if self.program.is_short(x))
        # For the operands of short sums: coefficient 1 of the straight ones, and the last of the others.
        self.recent = {index: Cell(self.lanes.real(0.0)) for inner in short for index in inner[:2]}

    def _factor(self, term: Term, factors: Sequence[Operand]) -> Real:
        """That of an inner sum, apart from any power of the order."""
        number = math.prod(
            (x for x in factors if not isinstance(x, Term)), start=-1.0 if term.rule == QUOTIENT else 1.0
        )
        factor = math.prod(
            (self.values[x] for x in factors if isinstance(x, Term)), start=self.lanes.real(number)
        )
        return (
            factor / self.values[term.operands[term.rule == QUOTIENT]]
            if term.rule in (QUOTIENT, POWER)
            else factor
        )

    def linear_pass(self, z: Callable[[int], Real], sums: Any, write: Callable[[int, Any], None]) -> None:
        """Find one order of each term, from the point's and its `Sums`, and `write` that of each output.

        Terms come as the outputs need them, and with each loop of sums all that it completes.
        """
        program, found = self.program, dict[int, Any]()
        recent = {index: cell.value for index, cell in self.recent.items()}
        long = {k: [x for x, _ in own if not program.is_short(x)] for k, own in program.inner.items()}
        summed = [term for term in program.varying if long[term.index]]

        def complete(root: Term) -> None:
            pending = [root]
            while pending:
                if missing := [x for x in _moving(pending[-1]) if x.index not in found]:
                    pending += missing[::-1]
                elif (term := pending.pop()).index not in found:
                    written = len(sums.totals)
                    inner = [
                        sums[x] if x in long[term.index] else self._short(x, recent, sums)
                        for x, _ in program.inner[term.index]
                    ]
                    found[term.index] = self._coefficient(term, sums.order, z, found, inner)
                    sums.keep(term.index, found)
                    if len(sums.totals) > written:
                        pending += [x for x in summed[::-1] if sums.are_known(long[x.index])]

        for i, output in enumerate(program.outputs):
            if degree(core := split(output)[1]):
                complete(core)
            write(i, found[core.index] if degree(core) else None)
        for term in program.varying:
            complete(term)
        for index, cell in self.recent.items():
            own = self.lanes.real(found[index] or 0.0)
            cell.value = sums.order.equals(1).choose(own, recent[index]) if index in program.straight else own

    def _short(self, inner: Inner, recent: Mapping[int, Real], sums: Any) -> Real:
        product = recent[inner.left] * recent[inner.right]
        return (
            sums.order.equals(2).choose(product, 0.0)
            if self.program.straight.issuperset(inner[:2])
            else product
        )

    def _coefficient(
        self, term: Term, k: Real, z: Callable[[int], Real], found: Mapping[int, Any], inner: Sequence[Real]
    ) -> Any:
        def of(x: Operand) -> Any:
            return found[x.index] if degree(x) else None

        rule, operands = term.rule, term.operands
        if rule == LEAF:
            return z(term.formula[1])
        if rule == SUM:
            return _total(*map(of, operands))
        if rule == RAMP:
            return _times(of(operands[0]), k)
        if rule == SELECT:
            return self.values[operands[0]].choose(*(of(x) or 0.0 for x in operands[1:]))
        factors = [x * (1 / k) if rule in (FUNCTION, POWER) else x for x in self.factors[term.index]]
        sums = _total(*map(operator.mul, inner, factors))
        if rule == PRODUCT and operands[0] is operands[1]:
            return _total(sums, _times(of(operands[0]), 2.0 * self.values[operands[0]]))
        return _total(sums, *(_times(of(x), slope) for x, slope in self.partials[term.index]))
