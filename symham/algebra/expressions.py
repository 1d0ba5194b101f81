"""The door through which users' expressions enter."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean

from symham.algebra.backstop import in_time
from symham.algebra.functions import check_compilable
from symham.errors import DeclarationError, InputError, LimitError

# Its fixed index makes it the same symbol in every process and every file.
time = sp.Dummy("time", dummy_index=0, real=True)
"""The symbol for time. It is never matched by name."""

MAX_SIZE, MAX_SYMBOLIC_SIZE = 200_000, 1_000_000
MAX_DEPTH = 100
_SECONDS_TO_EVALUATE = 5
_NOT_REAL = (sp.S.NaN, sp.S.ComplexInfinity, sp.S.ImaginaryUnit)


def declared(
    value: Any, symbols: Iterable[sp.Symbol], what: str, *, compiled: bool = True, arbitrary: bool = False
) -> sp.Expr:
    """Turn a user's value into an expression in ``symbols``, or refuse it.

    Args:
        value: A SymPy expression or a number. Strings are never parsed.
        symbols: The symbols that may appear. Another symbol of the same name stands for one of these.
        what: How messages name the value, such as ``"the Hamiltonian"``.
        compiled: Whether code will be generated from it, so that its functions must be compilable.
        arbitrary: Whether it may hold undefined functions until then.
    """
    expr = _converted(value, what)
    if getattr(expr, "shape", None) == (1, 1):
        expr = expr[0]
    if not isinstance(expr, sp.Expr) or expr.is_Matrix:
        raise DeclarationError(f"Expected a scalar expression for {what}, but got {shown(expr)}.")
    expr = _checked(expr, symbols, what, MAX_SIZE if compiled else MAX_SYMBOLIC_SIZE)
    if compiled:
        check_compilable(expr, what, arbitrary)
    if expr.has(*_NOT_REAL) or (expr.has(sp.oo, -sp.oo) and not expr.has(sp.Piecewise, sp.Integral)):
        raise DeclarationError(f"Expected {what} to be real and finite, but got {shown(expr)}.")
    return expr


def declared_condition(value: Any, symbols: Iterable[sp.Symbol], what: str) -> Boolean:
    """Like `declared`, for an inequality or a logical combination of inequalities."""
    condition = _converted(value, what)
    if not isinstance(condition, Boolean) or condition.is_Symbol or condition.has(sp.Eq):
        raise DeclarationError(
            f"Expected an inequality such as x > 0 for {what}, but got {shown(condition)}."
        )
    check_compilable(condition := _checked(condition, symbols, what), what)
    return condition


def declared_symbols(values: Any, what: str) -> tuple[sp.Symbol, ...]:
    """A tuple of symbols with distinct names. A lone symbol is a tuple of one."""
    symbols = (values,) if isinstance(values, sp.Symbol) else as_sequence(values, what)
    names = set()
    for symbol in symbols:
        if not isinstance(symbol, sp.Symbol) or not symbol.is_commutative or symbol.is_real is False:
            raise DeclarationError(
                f"Expected real symbols for {what}, but got {shown(symbol)}. Make them with sympy.symbols."
            )
        if symbol.name in names:
            raise DeclarationError(f"The name {symbol.name} appears twice in {what}. Give each its own name.")
        names.add(symbol.name)
    return symbols


def as_sequence(values: Any, what: str) -> tuple[Any, ...]:
    """The items of an ordered collection, such as a list or a column matrix."""
    if not isinstance(values, (str, bytes, set, frozenset, Mapping)):
        try:
            return tuple(values)
        except TypeError:
            pass
    raise DeclarationError(f"Expected a list or a tuple for {what}, but got {shown(values)}.")


def as_table(values: Any, what: str) -> tuple[Any, ...]:
    """Like `as_sequence`, but the items of a matrix are its rows."""
    return as_sequence(values.tolist() if hasattr(values, "tolist") else values, what)


def one_or_several(values: Any, what: str) -> tuple[Any, ...]:
    """Like `as_sequence`, but a lone expression is a tuple of one."""
    lone = isinstance(values, sp.Expr) and not values.is_Matrix
    return as_sequence([values] if lone else values, what)


def resolved(symbol: Any, symbols: Iterable[sp.Symbol], what: str) -> sp.Symbol:
    """The one of ``symbols`` that has the name of ``symbol``, which may be just that name."""
    allowed = tuple(symbols)
    name = _key(symbol) if isinstance(symbol, sp.Symbol) else symbol
    if isinstance(name, str | sp.Dummy) and name in _by_name(allowed):
        return _by_name(allowed)[name]
    raise DeclarationError(
        f"Expected one of the symbols ({_listed(allowed)}) in {what}, but got {shown(symbol)}."
    )


def require_instance(value: Any, kind: type, description: str) -> None:
    """Refuse an argument of another class. ``description`` says what belongs there."""
    if not isinstance(value, kind):
        raise InputError(f"Expected {description}, but got {shown(value)}.")


def whole_number(value: Any, least: int, most: int, what: str) -> int:
    """A whole number from ``least`` to ``most``."""
    if not isinstance(value, Real) or value not in range(least, most + 1):
        raise InputError(f"{what} must be a whole number from {least} to {most}, but got {shown(value)}.")
    return int(value)  # type: ignore[call-overload]


def size(expr: sp.Basic) -> int:
    """The number of nodes that ``expr`` has when written out, found without writing it out."""
    return _measure(expr, {}, 0) if expr.args else 1


def shown(value: Any, width: int = 200) -> str:
    """A value as messages show it: cut short if it is long."""
    text = repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def _converted(value: Any, what: str) -> Any:
    if isinstance(value, (str, bytes)):
        raise DeclarationError(
            f"Got the text {shown(value)} for {what}. Text is never parsed: build it from SymPy symbols."
        )
    if isinstance(value, sp.Poly):
        return value.as_expr()
    try:
        if not isinstance(value, (list, tuple, dict, set, frozenset)):
            return sp.sympify(value, strict=True)
    except sp.SympifyError:
        pass
    raise DeclarationError(f"Expected a SymPy expression or a number for {what}, but got {shown(value)}.")


def _checked(expr: sp.Basic, symbols: Iterable[sp.Symbol], what: str, most: int = MAX_SIZE) -> sp.Basic:
    if (nodes := size(expr)) > most:
        raise LimitError(f"There are {nodes:,} operations in {what}, and the limit is {most:,}.")
    if expr.has(sp.Derivative, sp.Sum, sp.Product, sp.Subs):
        expr = in_time(_SECONDS_TO_EVALUATE, expr.doit, f"Writing out a sum or a derivative in {what}")
    if free := expr.free_symbols:
        allowed = tuple(symbols)
        names = _by_name(allowed)
        if strangers := sorted((s for s in free if not s.is_Symbol or _key(s) not in names), key=str):
            remedy = f"The declared symbols are ({_listed(allowed)}); a constant belongs in `parameters`."
            raise DeclarationError(
                f"Undeclared symbol {_listed(strangers)} in {what}: {shown(expr)}. "
                + (remedy if allowed else "It must be a number.")
            )
        expr = expr.xreplace({s: names[_key(s)] for s in free if s != names[_key(s)] and s not in allowed})
    return expr


def _measure(expr: sp.Basic, sizes: dict[int, int], depth: int) -> int:
    if depth > MAX_DEPTH:
        raise LimitError(f"An expression is nested more than {MAX_DEPTH} deep, which is the limit.")
    if id(expr) not in sizes:
        sizes[id(expr)] = 1 + sum(_measure(argument, sizes, depth + 1) for argument in expr.args)
    return sizes[id(expr)]


@lru_cache(maxsize=32)
def _by_name(symbols: tuple[sp.Symbol, ...]) -> dict[Any, sp.Symbol]:
    return {_key(symbol): symbol for symbol in symbols}


def _key(symbol: sp.Symbol) -> Any:
    """What a symbol is matched by: its name, unless it is `time`."""
    return symbol if symbol == time else symbol.name


def _listed(symbols: Sequence[sp.Basic]) -> str:
    return ", ".join([*map(str, symbols[:12]), *(["..."] if len(symbols) > 12 else [])])
