"""Sums and integrals with no closed form, as SymPy functions of their parameters.

To the rest of symham such a function is like any other: it has derivatives, `evalf` and LaTeX, and the
printer turns it into a call of a generated quadrature.
"""

import hashlib
from dataclasses import astuple, replace
from functools import cache
from typing import Any, ClassVar

import sympy as sp

from symham.algebra.calculus import derivative
from symham.algebra.integration import evaluate
from symham.algebra.measure import Measure, kinks

PROOF_BITS = 200  # The value has double precision, so it is withheld from proofs, which ask for this much.


class Quadrature(sp.Function):
    """The integral of `factor` against `measure`, with the arguments in the place of `parameters`.

    Each integral is a subclass, which `quadrature` makes.
    """

    measure: ClassVar[Measure]
    factor: ClassVar[sp.Expr]
    parameters: ClassVar[tuple[sp.Symbol, ...]]
    is_real = True

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        slope = _derivative(self.measure, self.factor, self.parameters[argindex - 1])
        return slope.xreplace(dict(zip(self.parameters, self.args, strict=True)))

    def as_integral(self) -> sp.Expr:
        """The same quantity as a SymPy `Integral` or `Sum`."""
        measure, x = self.measure, sp.Dummy("x")
        rule = {measure.variable: x, **dict(zip(self.parameters, self.args, strict=True))}
        integrand = (self.factor * sp.exp(measure.log_weight)).xreplace(rule)
        return (sp.Sum if measure.discrete else sp.Integral)(integrand, (x, measure.lower, measure.upper))

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if prec >= PROOF_BITS or not all(argument.is_number for argument in self.args):
            return None
        values = {name: value.evalf(17) for name, value in zip(self.parameters, self.args, strict=True)}
        # Claiming the precision asked for stops SymPy from asking again and again.
        return sp.Float(evaluate(self.measure, (self.factor,), values)[0], precision=max(prec, 53))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = rf"\left({printer._print(self.as_integral())}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return applied, (self.measure, self.factor, self.parameters, self.args)


def quadrature(measure: Measure, factor: sp.Expr) -> sp.Expr:
    """The integral of `factor` against `measure`: a function of the parameters, or a number without any."""
    x = measure.variable
    constant, factor = factor.as_independent(x, as_Add=False)
    if constant == 0:
        return sp.S.Zero
    symbols = _in_order_of_name(sp.Tuple(measure.log_weight, factor).free_symbols - {x})
    if not symbols:
        value, size = evaluate(measure, (factor, factor**2), {})
        return constant * (sp.Float(value) if abs(value) > 1e-14 * size**0.5 else sp.S.Zero)
    names = {symbol: _renamed(symbol, f"a{index}") for index, symbol in enumerate(symbols)}
    rule = names | {x: _renamed(x, "x")}
    measure = replace(measure, variable=rule[x], log_weight=measure.log_weight.xreplace(rule))
    return constant * applied(measure, factor.xreplace(rule), tuple(names.values()), tuple(symbols))


def applied(
    measure: Measure, factor: sp.Expr, parameters: tuple[sp.Symbol, ...], arguments: tuple[sp.Expr, ...]
) -> sp.Expr:
    """The `Quadrature` with these attributes and arguments."""
    return _subclass(measure, factor, parameters)(*arguments)


@cache
def _subclass(measure: Measure, factor: sp.Expr, parameters: tuple[sp.Symbol, ...]) -> type[Quadrature]:
    content = sp.srepr((*astuple(measure), factor, parameters))
    name = f"integral_{hashlib.sha256(content.encode()).hexdigest()[:12]}"
    return type(name, (Quadrature,), {"measure": measure, "factor": factor, "parameters": parameters})


def _in_order_of_name(symbols: set[sp.Symbol]) -> list[sp.Symbol]:
    return sorted(symbols, key=lambda symbol: (len(symbol.name), symbol.name))


def _renamed(symbol: sp.Symbol, name: str) -> sp.Symbol:
    return sp.Symbol(name, positive=True) if symbol.is_positive else sp.Symbol(name, real=True)


@cache
def _derivative(measure: Measure, factor: sp.Expr, parameter: sp.Symbol) -> sp.Expr:
    """Differentiate under the integral sign, and add what each moving jump of the integrand sweeps in."""
    x, log_weight = measure.variable, measure.log_weight
    total = quadrature(measure, derivative(factor, parameter) + factor * derivative(log_weight, parameter))
    if measure.discrete:
        return total
    gap = sp.Dummy(positive=True)
    for kink in kinks(sp.Tuple(factor, log_weight), x):
        if kink.has(parameter):
            integrand = factor * sp.exp(log_weight)
            left, right = (integrand.subs(x, kink + side * gap).subs(gap, 0) for side in (-1, 1))
            total += derivative(kink, parameter) * (left - right)
    return total
