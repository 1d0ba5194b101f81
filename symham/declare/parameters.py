"""The constants of a declaration."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy as sp

from symham.algebra.expressions import declared, declared_symbols, shown
from symham.algebra.matrices import Entries, substituted
from symham.algebra.numeric import exact
from symham.errors import DeclarationError

Parameters = Mapping[sp.Symbol, Any] | Sequence[sp.Symbol] | None


def declared_parameters(
    parameters: Parameters, coordinates: Iterable[sp.Symbol]
) -> dict[sp.Symbol, float | None]:
    """Each parameter with its value, or with ``None`` if it serves symbolic work alone."""
    if parameters is None:
        return {}
    names = list(parameters) if isinstance(parameters, Mapping) else parameters
    symbols = declared_symbols(names, "the parameters")
    declared_symbols([*coordinates, *symbols], "the coordinates and the parameters")
    values = parameters.values() if isinstance(parameters, Mapping) else [None] * len(symbols)
    return {symbol: parameter_value(symbol, value) for symbol, value in zip(symbols, values, strict=True)}


def parameter_value(symbol: sp.Symbol, value: Any) -> float | None:
    """A finite number that agrees with the sign that its symbol was declared to have."""
    if value is None:
        return None
    number = declared(value, (), f"the value of {symbol}")
    if not number.is_real or not math.isfinite(number):
        raise DeclarationError(f"The value of {symbol} must be a finite real number, but got {shown(value)}.")
    for sign in ("positive", "negative", "nonnegative", "nonpositive", "nonzero"):
        if getattr(symbol, f"is_{sign}") and not getattr(number, f"is_{sign}"):
            raise DeclarationError(f"{symbol} is declared {sign}, but its value is {shown(value)}.")
    return float(number)


def merged_parameters(
    groups: Iterable[Mapping[sp.Symbol, float | None]], coordinates: Iterable[sp.Symbol]
) -> dict[sp.Symbol, float | None]:
    """The parameters of several declarations together. One that they share must have one value."""
    merged: dict[sp.Symbol, float | None] = {}
    for symbol, value in (item for group in groups for item in group.items()):
        if merged.setdefault(symbol, value) != value:
            raise DeclarationError(
                f"{symbol} is given two values, {merged[symbol]} and {value}. Rename one of them."
            )
    return declared_parameters(merged, coordinates)


def exact_values(parameters: Mapping[sp.Symbol, float | None]) -> dict[sp.Symbol, sp.Rational]:
    """The parameters that have values, each with the fraction that its value stands for."""
    return {symbol: exact(sp.Float(value)) for symbol, value in parameters.items() if value is not None}


def at_values(entries: Entries, parameters: Mapping[sp.Symbol, float | None]) -> Entries:
    """A matrix with values put in for the parameters that have them."""
    values = exact_values(parameters)
    return substituted(entries, values)
