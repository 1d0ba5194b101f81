"""Time, the inputs and the forces through which the outside acts on a system."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from symham.algebra.expressions import as_sequence, declared, declared_symbols, resolved, shown, time
from symham.errors import DeclarationError, InputError

Inputs = Mapping[Any, Any] | None


def declared_inputs(inputs: Any, symbols: Sequence[sp.Symbol]) -> tuple[sp.Symbol, ...]:
    """Symbols for signals from outside, which are none of `symbols`. `time` needs no declaration."""
    if time in symbols:
        raise DeclarationError("symham.time is reserved: it cannot be a coordinate or a parameter.")
    listed = [inputs] if isinstance(inputs, sp.Symbol) else as_sequence(inputs or (), "the inputs")
    own = declared_symbols([symbol for symbol in listed if symbol != time], "the inputs")
    declared_symbols([*symbols, *own], "the coordinates, the parameters and the inputs")
    return own


def declared_forces(
    forces: Any, dimension: int, symbols: Sequence[sp.Symbol]
) -> tuple[tuple[sp.Expr, ...], ...]:
    """Vector fields, each of `dimension` expressions in `symbols`."""
    fields = []
    for number, force in enumerate(as_sequence(() if forces is None else forces, "the forces")):
        what = f"force {number} (`forces` is a list of vector fields)"
        if len(components := as_sequence(force, what)) != dimension:
            raise DeclarationError(f"Expected {dimension} components for {what}, but got {len(components)}.")
        fields.append(tuple(declared(component, symbols, f"force {number}") for component in components))
    return tuple(fields)


def keyed_by(symbols: Sequence[sp.Symbol], given: Inputs, what: str) -> dict[sp.Symbol, Any]:
    """A user's dict, with each key replaced by the one of `symbols` that it names."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{what} must be a dict keyed by symbols, but got {shown(given)}.")
    return {resolved(key, symbols, what): value for key, value in (given or {}).items()}


def known_to(symbols: Sequence[sp.Symbol], given: Inputs) -> Inputs:
    """Those of the inputs of two fields that the one with these `symbols` takes."""
    names = {symbol.name for symbol in (*symbols, time)}
    return given and {key: value for key, value in given.items() if getattr(key, "name", key) in names}


def missing_input(symbol: sp.Symbol) -> InputError:
    name = "sh.time" if symbol == time else symbol.name
    return InputError(
        f"The result depends on the input {symbol.name}. Give it, as in inputs={{{name}: ...}}."
    )
