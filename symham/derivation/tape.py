"""Differentiation along directions, through a formula's shared subexpressions.

No loop needs the matrix of a kernel's mixed derivatives, only its products with directions. On a tape those
cost a small multiple of what the kernel costs, whatever the number of features.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import sympy as sp

from symham.algebra.calculus import gradient

# One feature of the two points, of their difference u - v, and of the directions at u and at v.
U, V, E, A, B = sp.symbols("u v e a b", real=True)

Step = tuple[sp.Symbol, sp.Expr]


@dataclass(frozen=True)
class Total:
    """The sum over the features of weight times ``term``, an expression in `U`, `V`, `E`, `A` and `B`."""

    term: sp.Expr
    weights: tuple[sp.Expr, ...]

    @property
    def is_square(self) -> bool:
        """Whether it is a squared distance."""
        return self.term == E**2 and all(weight.is_nonnegative for weight in self.weights)

    def partial(self, point: sp.Symbol) -> sp.Expr:
        """The term's derivative with respect to `U` or `V`."""
        return self.term.diff(point) + self.term.diff(E) * (1 if point == U else -1)


class Tape:
    """A straight-line program that starts from totals over the features.

    Every recorded value is a constant times a symbol, so that constants gather outside the loops.
    """

    def __init__(self) -> None:
        self.totals: dict[sp.Symbol, Total] = {}
        self.steps: dict[sp.Symbol, sp.Expr] = {}
        self._symbols: dict[sp.Expr | Total, sp.Symbol] = {}
        self._rules: dict[sp.Symbol, tuple[sp.Symbol, Iterator[sp.Expr]]] = {}
        self._partials: dict[sp.Symbol, dict[sp.Symbol, sp.Expr]] = {}

    def varying(self, expr: sp.Basic) -> list[sp.Symbol]:
        """The tape's symbols in an expression, oldest first."""
        return sorted((s for s in expr.free_symbols if s in self.steps or s in self.totals), key=_age)

    def total(self, term: sp.Expr, weights: tuple[sp.Expr, ...]) -> sp.Expr:
        if term.is_Add:
            return self.record(sp.Add(*(self.total(summand, weights) for summand in term.args)))
        factor, term = term.as_coeff_Mul()
        if factor == 0:
            return factor
        symbol = self._symbol(total := Total(term, weights))
        self.totals[symbol] = total
        return factor * symbol

    def step(self, expr: sp.Expr) -> sp.Symbol:
        """A symbol for an expression, as it is."""
        self.steps[symbol := self._symbol(expr)] = expr
        return symbol

    def record(self, expr: sp.Expr) -> sp.Expr:
        """Put an expression on the tape, an operation a step."""
        if expr.is_Symbol or not self.varying(expr):
            return expr
        if expr.is_Mul:
            return reduce(self._times, map(self.record, expr.args))
        if not all(isinstance(argument, sp.Expr) for argument in expr.args):
            return self.step(expr)  # Nothing may leave the guard of a Piecewise.
        operation = expr.func(*map(self.record, expr.args))
        if _needs_logarithm(operation) and self.varying(operation.base) and self._is_positive(operation.base):
            # The derivatives then reuse one exponential, where each would take a power of its own.
            return self.step(sp.exp(self._times(operation.exp, self.step(sp.log(operation.base)))))
        return self.step(operation) if operation.func == expr.func else self.record(operation)

    def function(self, argument: sp.Symbol, derivatives: Iterator[sp.Expr]) -> sp.Symbol:
        """A function of one symbol, given as its value and then each of its derivatives."""
        value = next(derivatives)
        if isinstance(value, sp.Piecewise):  # No derivative passes through here, so branches may share steps.
            value = sp.Piecewise(*((self.record(branch), condition) for branch, condition in value.args))
        value = self.record(value)
        self.steps[symbol := self._symbol(sp.Dummy())] = value
        self._rules[symbol] = argument, derivatives
        return symbol

    def tangent(self, value: sp.Expr, point: sp.Symbol, direction: sp.Symbol) -> sp.Expr:
        """The derivative of a recorded value as ``point`` moves along ``direction``."""
        rates: dict[sp.Symbol, sp.Expr] = {}
        for symbol in self.needed([value]):
            if total := self.totals.get(symbol):
                rates[symbol] = self.total(sp.expand_mul(total.partial(point) * direction), total.weights)
            else:
                partials = self._partials_of(symbol).items()
                rates[symbol] = self._sum(self._times(p, rates[s]) for s, p in partials if rates[s] != 0)
        return self._sum(p * rates[s] for s, p in self._gradient(value).items())

    def gradient(self, value: sp.Expr) -> dict[Total, sp.Expr]:
        """The gradient in u of a recorded value: its entry k sums coefficient times weight k times term."""
        pending = defaultdict(list, {s: [p] for s, p in self._gradient(value).items()})
        coefficients = defaultdict(list)
        for symbol in reversed(self.needed([value])):
            if (adjoint := self._sum(pending[symbol])) == 0:
                continue
            if total := self.totals.get(symbol):
                factor, term = total.partial(U).as_coeff_Mul()
                coefficients[replace(total, term=term)].append(factor * adjoint)
            else:
                for source, partial in self._partials_of(symbol).items():
                    pending[source].append(self._times(adjoint, partial))
        return {total: c for total, summands in coefficients.items() if (c := self._sum(summands)) != 0}

    def needed(self, values: Iterable[sp.Expr]) -> list[sp.Symbol]:
        """The symbols that some values depend on, oldest first."""
        found: set[sp.Symbol] = set()
        pending = [symbol for value in values for symbol in self.varying(value)]
        while pending:
            if (symbol := pending.pop()) not in found:
                found.add(symbol)
                pending += self.varying(self.steps.get(symbol, sp.S.Zero))
                pending += self._rules.get(symbol, ())[:1]
        return sorted(found, key=_age)

    def program(self, results: Sequence[sp.Expr]) -> tuple[list[Step], list[sp.Expr]]:
        """The steps behind some results, and the results, with what is used once written in place."""
        steps = {symbol: self.steps[symbol] for symbol in self.needed(results) if symbol in self.steps}
        uses = Counter(node for e in [*steps.values(), *results] for node in sp.preorder_traversal(e))
        inline: dict[sp.Symbol, sp.Expr] = {}
        kept = []
        for symbol, expr in steps.items():
            expr = expr.xreplace(inline)
            if uses[symbol] < 2 or expr.is_Atom:
                inline[symbol] = expr
            else:
                kept.append((symbol, expr))
        return kept, [result.xreplace(inline) for result in results]

    def _is_positive(self, value: sp.Expr) -> bool:
        for symbol in reversed(self.needed([value])):
            squares = symbol in self.totals and self.totals[symbol].is_square
            meaning = sp.Dummy(nonnegative=True) if squares else self.steps.get(symbol, symbol)
            value = value.xreplace({symbol: meaning})
        return bool(value.is_positive)

    def _symbol(self, key: sp.Expr | Total) -> sp.Symbol:
        if key not in self._symbols:
            self._symbols[key] = sp.Symbol(f"t{len(self._symbols)}", real=True)
        return self._symbols[key]

    def _times(self, left: sp.Expr, right: sp.Expr) -> sp.Expr:
        product = left * right
        constant, rest = product.as_independent(*self.varying(product), as_Add=False)
        return product if rest.is_Atom else constant * self.step(rest)

    def _sum(self, values: Iterable[sp.Expr]) -> sp.Expr:
        return self.record(sp.Add(*values))

    def _gradient(
        self, expr: sp.Expr, recorded: Callable[[sp.Expr], sp.Expr] = sp.S
    ) -> dict[sp.Symbol, sp.Expr]:
        sources = self.varying(expr)
        return {sources[k]: recorded(partial) for k, partial in gradient(expr, sources).items()}

    def _partials_of(self, symbol: sp.Symbol) -> dict[sp.Symbol, sp.Expr]:
        if symbol not in self._partials:
            if symbol in self._rules:
                argument, derivatives = self._rules[symbol]
                self._partials[symbol] = {argument: self.function(argument, derivatives)}
            else:
                self._partials[symbol] = self._gradient(self.steps[symbol], self.record)
        return self._partials[symbol]


def _needs_logarithm(expr: sp.Expr) -> bool:
    """Whether it is a power that products and a square root cannot give."""
    return expr.is_Pow and not (expr.exp.is_Number and float(2 * expr.exp).is_integer())


def _age(symbol: sp.Symbol) -> int:
    return int(symbol.name[1:])
