"""What a fit is asked to find, checked once for every kind of data."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sympy as sp

from symham.algebra.expressions import declared, declared_symbols, one_or_several, shown, time
from symham.declare.kernel import Kernel, declared_kernel, positive_number
from symham.declare.parameters import declared_parameters
from symham.declare.system import System
from symham.dynamics.field import Field, checked_system
from symham.dynamics.inputs import declared_inputs
from symham.dynamics.unknown_forces import with_forces
from symham.errors import DeclarationError, InputError
from symham.kernels import Gaussian
from symham.learning.evidence import Evidence
from symham.solvers.methods import checked_method

KernelChoice = Kernel | Literal[False] | None
Ridge = float | Callable[[float], float] | None


@dataclass(frozen=True)
class Schedule:
    """The ridge c N^-alpha, for N samples."""

    c: float
    alpha: float = 0.4

    def __post_init__(self) -> None:
        positive_number(self.c, "the schedule's c")
        if not isinstance(self.alpha, numbers.Real):
            raise InputError(f"Expected a number for the schedule's alpha, but got {shown(self.alpha)}.")

    def __call__(self, samples: float) -> float:
        return self.c * samples**-self.alpha


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything about a fit but its data.

    Attributes:
        blank: The system, the known part, the kernel and the forces, at the guesses and with no centres.
        estimated: The parameters to fit.
        ridge: A number, a function of N, or ``None`` to tune it.
        method: The solver.
    """

    blank: Field
    estimated: tuple[sp.Symbol, ...]
    ridge: Ridge
    method: str

    @classmethod
    def declared(
        cls,
        system: System,
        kernel: KernelChoice = None,
        ridge: Ridge = None,
        method: str = "auto",
        forces: Sequence[Any] = (),
        known: sp.Expr | None = None,
        estimate: Mapping[sp.Symbol, float] | None = None,
        inputs: Sequence[sp.Symbol] = (),
        measured: Sequence[sp.Expr] = (),
        arcs: Sequence[sp.Symbol] = (),
    ) -> "Problem":
        """From the arguments that users give to a fit."""
        system, constants, estimated = _with_guesses(checked_system(system), estimate)
        inputs = declared_inputs(inputs, (*system.symbols, *constants))
        symbols = (*system.symbols, *constants, *inputs, time)
        part = declared(0 if known is None else known, symbols, "the known part")
        blank = with_forces(
            Field(system, part, checked_kernel(kernel), constants=constants, inputs=inputs), forces, arcs
        )
        if blank.kernel is None and blank.known == 0 and not blank.forces:
            raise InputError("With kernel=False there is nothing to fit. Give `known` or `forces`.")
        if ridge is not None and not callable(ridge):
            ridge = positive_number(ridge, "the ridge")
        _require_used(estimated, blank, measured)
        return cls(blank, estimated, ridge, checked_method(method))

    def ridge_for(self, count: float) -> float | None:
        return positive_number(self.ridge(count), "the ridge") if callable(self.ridge) else self.ridge

    def shift_for(self, evidence: Evidence) -> float | None:
        """Ridge times N, if the ridge is given."""
        ridge = self.ridge_for(evidence.count)
        return ridge and ridge * evidence.count


def input_symbols(given: Iterable[Any]) -> list[sp.Symbol]:
    """The keys of some dicts of inputs, each name once."""
    keys = [key for inputs in given if isinstance(inputs, Mapping) for key in inputs]
    symbols = [sp.Symbol(key, real=True) if isinstance(key, str) else key for key in keys]
    return list({str(symbol): symbol for symbol in symbols}.values())


def declared_measured(measured: Any, system: System, estimate: Any) -> tuple[sp.Expr, ...]:
    """The expressions that a record's columns hold."""
    system, constants, _ = _with_guesses(checked_system(system), estimate)
    symbols = (*system.symbols, *constants)
    quantities = tuple(declared(e, symbols, "`measured`") for e in one_or_several(measured, "`measured`"))
    if not quantities or not all(quantity.has(*system.coordinates) for quantity in quantities):
        raise DeclarationError(f"`measured` must list expressions in the state, but is {shown(quantities)}.")
    return quantities


def checked_kernel(kernel: Any) -> Kernel | None:
    return Gaussian() if kernel is None else None if kernel is False else declared_kernel(kernel)


def _with_guesses(
    system: System, estimate: Any
) -> tuple[System, dict[sp.Symbol, float], tuple[sp.Symbol, ...]]:
    """The system at the guesses, the guesses that it has no parameter for, and all estimated symbols."""
    if estimate is None:
        return system, {}, ()
    if not isinstance(estimate, Mapping) or None in estimate.values():
        raise InputError(
            f"`estimate` must be a dict from symbols to first guesses, but got {shown(estimate)}."
        )
    own = {symbol.name: symbol for symbol in system.parameters}
    symbols = tuple(own.get(symbol.name, symbol) for symbol in declared_symbols(list(estimate), "`estimate`"))
    guesses: Any = declared_parameters(dict(zip(symbols, estimate.values(), strict=True)), system.coordinates)
    constants = {symbol: guess for symbol, guess in guesses.items() if symbol.name not in own}
    return (
        system.with_parameters({s: x for s, x in guesses.items() if s not in constants}),
        constants,
        symbols,
    )


def _require_used(estimated: Sequence[sp.Symbol], blank: Field, measured: Sequence[sp.Expr]) -> None:
    pieces = [*blank.form.expressions, *measured]
    if unused := [symbol.name for symbol in estimated if not any(piece.has(symbol) for piece in pieces)]:
        raise DeclarationError(
            f"Cannot estimate {', '.join(unused)}: neither the system, `known` nor a force depends on it."
        )
