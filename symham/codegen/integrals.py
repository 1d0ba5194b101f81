"""Sums and integrals with no closed form, as SymPy functions that have derivatives and values.

A single value is not worth compiling for, so Python interprets the quadrature that generated code calls.
"""

import hashlib
import math
from collections.abc import Callable, Iterable
from dataclasses import astuple, replace
from functools import cache, lru_cache
from types import FunctionType
from typing import Any

import numpy as np
import sympy as sp

from symham.algebra.calculus import derivative
from symham.algebra.logarithms import Witness
from symham.algebra.measure import Measure, kinks
from symham.algebra.quadrature import Quadrature
from symham.derivation.quadrature import Integrands, derive_integrands
from symham.derivation.routine import Routine
from symham.runtime import quadrature as compiled

PROOF_BITS = 200  # The value has double precision, so it is withheld from proofs, which ask for this much.


def quadrature(measure: Measure, factor: sp.Expr) -> sp.Expr:
    """The integral of `factor` against `measure`: a function of the parameters, or a number without any."""
    x = measure.variable
    constant, factor = factor.as_independent(x, as_Add=False)
    if constant == 0:
        return sp.S.Zero
    symbols = _parameters(measure, (factor,))
    if not symbols:
        (value,) = evaluate(measure, (factor,), {})
        is_noise = abs(value) < 1e-8 and abs(value) <= 1e-14 * evaluate(measure, (abs(factor),), {})[0]
        return sp.S.Zero if is_noise else constant * sp.Float(value)
    names = {symbol: _renamed(symbol, f"a{index}") for index, symbol in enumerate(symbols)}
    rule = names | {x: _renamed(x, "x")}
    measure = replace(measure, variable=rule[x], log_weight=measure.log_weight.xreplace(rule))
    return constant * applied(measure, factor.xreplace(rule), tuple(names.values()), symbols)


def applied(
    measure: Measure, factor: sp.Expr, parameters: tuple[sp.Symbol, ...], arguments: tuple[sp.Expr, ...]
) -> sp.Expr:
    """The `Quadrature` with these attributes and arguments."""
    return _subclass(measure, factor, parameters)(*arguments)


def evaluate(measure: Measure, factors: tuple[sp.Expr, ...], values: Witness) -> list[float]:
    """The integral of each factor against the measure. It is not finite if it does not converge."""
    parts, setup, heights, terms = _prepared(measure, factors)
    hills, width, marks = len(parts.heights.outputs), len(factors), parts.kinks + parts.landmarks
    places, out = np.empty(len(parts.setup.outputs)), np.empty(width)
    last, room = math.nan if parts.last is None else parts.last, np.empty(5 * (width + 1) + hills)
    with np.errstate(all="ignore"):
        setup(np.array([values[symbol] for symbol in parts.setup.inputs["a"]], float), places)
        integrand = compiled.Integrand(
            heights, hills, terms, width, places[marks:], places, parts.kinks, parts.landmarks, last, room
        )
        _interpreted()["line_integrals" if parts.last is None else "series_sums"](integrand, out)
    return out.tolist()


def agrees(closed_form: sp.Expr, measure: Measure, factor: sp.Expr, witnesses: Iterable[Witness]) -> bool:
    """Whether a formula gives the integral of `factor`, which may be complex, at each witness."""
    parts = factor.as_real_imag() if factor.has(sp.I) else (factor,)
    for witness in witnesses:
        claimed = closed_form.xreplace(witness).evalf()
        found = complex(*evaluate(measure, parts, witness))
        if not (claimed.is_finite and abs(complex(claimed) - found) <= 1e-7 * abs(found) + 1e-13):
            return False
    return True


class _Calculus:
    """What a `Quadrature` can do once there is a way to compute it."""

    def fdiff(self: Any, argindex: int = 1) -> sp.Expr:
        slope = _derivative(self.measure, self.factor, self.parameters[argindex - 1])
        return slope.xreplace(dict(zip(self.parameters, self.args, strict=True)))

    def _eval_evalf(self: Any, prec: int) -> sp.Expr | None:
        if prec >= PROOF_BITS or not all(argument.is_number for argument in self.args):
            return None
        values = dict(zip(self.parameters, self.args, strict=True))
        # Claiming the precision asked for stops SymPy from asking again and again.
        return sp.Float(evaluate(self.measure, (self.factor,), values)[0], precision=max(prec, 53))

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        return applied, (self.measure, self.factor, self.parameters, self.args)


@cache
def _subclass(measure: Measure, factor: sp.Expr, parameters: tuple[sp.Symbol, ...]) -> type[Quadrature]:
    content = sp.srepr((*astuple(measure), factor, parameters))
    name = f"integral_{hashlib.sha256(content.encode()).hexdigest()[:12]}"
    attributes = {"measure": measure, "factor": factor, "parameters": parameters}
    return type(name, (_Calculus, Quadrature), attributes)


def _parameters(measure: Measure, factors: tuple[sp.Expr, ...]) -> tuple[sp.Symbol, ...]:
    symbols = sp.Tuple(measure.log_weight, *factors).free_symbols - {measure.variable}
    return tuple(sorted(symbols, key=lambda symbol: (len(symbol.name), symbol.name)))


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


@lru_cache(256)
def _prepared(measure: Measure, factors: tuple[sp.Expr, ...]) -> tuple[Integrands, Any, Any, Any]:
    parts = derive_integrands(measure, factors, _parameters(measure, factors))
    return parts, _in_python(parts.setup), _in_python(parts.heights), _in_python(parts.factors)


def _in_python(routine: Routine) -> Callable[..., None]:
    """A routine that, like its generated code, writes to its last argument and never raises."""
    inputs, count = list(routine.inputs.values()), len(routine.outputs)
    huge = {n: sp.Float(n, 17) for n in sp.Tuple(*routine.outputs).atoms(sp.Integer) if abs(n) > 2**53}
    outputs = [output.xreplace(huge) for output in routine.outputs]  # NumPy has no integers of that size.
    function = sp.lambdify(inputs, outputs, "scipy", cse=True, docstring_limit=0)

    def write(*arrays: np.ndarray) -> None:
        arrays[-1][:count] = function(*arrays[:-1])

    return write


@cache
def _interpreted() -> dict[str, Any]:
    """The compiled quadrature's own functions, with arrays for pointers and callables for addresses."""
    scope = vars(compiled) | {
        "at": lambda array, offset: array[offset:],
        "call": lambda function, arguments: function(*arguments),
        "exp": np.exp,
        "scratch": np.empty,
    }
    sources = {name: value.py_func for name, value in scope.items() if hasattr(value, "py_func")}
    scope.update({name: FunctionType(source.__code__, scope) for name, source in sources.items()})
    return scope
