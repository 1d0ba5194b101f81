"""The SymPy functions that can be compiled."""

from collections.abc import Callable, Iterator

import sympy as sp
from sympy.codegen import cfunctions
from sympy.core.relational import Relational
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.logic.boolalg import BooleanAtom

from symham.algebra.arbitrary import is_arbitrary
from symham.algebra.quadrature import Quadrature
from symham.errors import DeclarationError

HIGHEST_ORDER = 100

# Each is a call in generated code, under this name.
PRIMITIVES: dict[type, str] = {
    sp.Abs: "abs",
    sp.acos: "acos",
    sp.acosh: "acosh",
    sp.asin: "asin",
    sp.asinh: "asinh",
    sp.atan: "atan",
    sp.atan2: "atan2",
    sp.atanh: "atanh",
    sp.besseli: "bessel_i",
    sp.besselj: "bessel_j",
    sp.besselk: "bessel_k",
    sp.beta: "beta",
    sp.binomial: "binomial",
    sp.cos: "cos",
    sp.cosh: "cosh",
    sp.erf: "erf",
    sp.erfc: "erfc",
    sp.exp: "exp",
    sp.floor: "floor",
    sp.gamma: "gamma",
    sp.log: "log",
    sp.loggamma: "loggamma",
    sp.Max: "maximum",
    sp.Min: "minimum",
    sp.polygamma: "polygamma",
    sp.sign: "sign",
    sp.sin: "sin",
    sp.sinh: "sinh",
    sp.tan: "tan",
    sp.tanh: "tanh",
    cfunctions.expm1: "expm1",
    cfunctions.log1p: "log1p",
}

# Each is written in terms of the others, for real arguments.
DEFINITIONS: dict[type, Callable[..., sp.Basic]] = {
    sp.acot: lambda x: sp.atan(1 / x),
    sp.acoth: lambda x: sp.atanh(1 / x),
    sp.acsc: lambda x: sp.asin(1 / x),
    sp.acsch: lambda x: sp.asinh(1 / x),
    sp.asec: lambda x: sp.acos(1 / x),
    sp.asech: lambda x: sp.acosh(1 / x),
    sp.ceiling: lambda x: -sp.floor(-x, evaluate=False),
    sp.conjugate: lambda x: x,
    sp.cot: lambda x: 1 / sp.tan(x),
    sp.coth: lambda x: 1 / sp.tanh(x),
    sp.csc: lambda x: 1 / sp.sin(x),
    sp.csch: lambda x: 1 / sp.sinh(x),
    sp.factorial: lambda x: sp.gamma(x + 1),
    sp.FallingFactorial: lambda x, k: sp.binomial(x, k) * sp.gamma(k + 1),
    sp.frac: lambda x: x - sp.floor(x),
    sp.Heaviside: lambda x, at_zero: sp.Piecewise((0, x < 0), (1, x > 0), (at_zero, sp.Eq(x, 0))),
    sp.im: lambda x: sp.S.Zero,
    sp.ITE: lambda condition, first, second: (condition & first) | (~condition & second),
    sp.Mod: lambda x, y: x - y * sp.floor(x / y),
    sp.re: lambda x: x,
    sp.RisingFactorial: lambda x, k: sp.binomial(x + k - 1, k) * sp.gamma(k + 1),
    sp.sec: lambda x: 1 / sp.cos(x),
    sp.sech: lambda x: 1 / sp.cosh(x),
    sp.sinc: lambda x: sp.Piecewise((1, sp.Eq(x, 0)), (sp.sin(x) / x, True)),
    sp.UnevaluatedExpr: lambda x: x,
}

# The first argument of these is a whole number, fixed when the code is generated.
WITH_ORDER = (sp.polygamma, sp.besselj)

_STRUCTURE = (
    *(sp.Symbol, sp.Add, sp.Mul, sp.Pow, sp.Piecewise, ExprCondPair),
    *(Relational, BooleanAtom, sp.And, sp.Or, sp.Not, sp.Xor),
)


def check_compilable(expression: sp.Basic, what: str, arbitrary: bool = False) -> None:
    """Refuse, by name, anything in `expression` that cannot be compiled.

    Args:
        expression: An expression or a condition.
        what: How messages refer to it, such as "the Hamiltonian".
        arbitrary: Whether to let undefined functions pass for now.
    """
    for part in uncompilable(expression):
        if not (arbitrary and is_arbitrary(part)):
            raise DeclarationError(f"Cannot compile {what}: {_reason(part)}")


def uncompilable(expression: sp.Basic) -> Iterator[sp.Basic]:
    """The outermost parts of `expression` that cannot be compiled."""
    pending, seen = [expression], set()
    while pending:
        part = pending.pop()
        if part in seen:
            continue
        seen.add(part)
        if _is_supported(part):
            pending.extend(part.args)
        elif not _is_real_constant(part):
            yield part


def _is_supported(part: sp.Basic) -> bool:
    if isinstance(part, Quadrature):
        return not [*uncompilable(part.factor), *uncompilable(part.measure.log_weight)]
    if isinstance(part, WITH_ORDER):
        order = part.args[0]
        lowest = 0 if isinstance(part, sp.polygamma) else -HIGHEST_ORDER
        return bool(order.is_Integer and lowest <= order <= HIGHEST_ORDER)
    return isinstance(part, _STRUCTURE) or type(part) in PRIMITIVES or type(part) in DEFINITIONS


def _is_real_constant(part: sp.Basic) -> bool:
    """NaN counts: it is how a Piecewise says that it is undefined."""
    return isinstance(part, sp.Expr) and part.is_number and (part.is_Number or part.evalf().is_Number)


def _reason(part: sp.Basic) -> str:
    name = type(part).__name__
    if isinstance(part, WITH_ORDER):
        return f"the order of {name} must be a whole number up to {HIGHEST_ORDER}, but it is {part.args[0]}."
    if is_arbitrary(part):
        return (
            f"{name} is not supported: {part} is undefined, and serves symbolic work alone. Give a formula."
        )
    if part.is_Atom:
        return f"{part} is not a real number."
    known = ", ".join(sorted((function.__name__ for function in [*PRIMITIVES, *DEFINITIONS]), key=str.lower))
    return f"{name} is not supported, in {part}. Write it with arithmetic, Piecewise and: {known}."
