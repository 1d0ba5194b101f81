"""From the symbolic options of a simulation to an integrator and the numbers that it needs."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import sympy as sp

from symham.algebra.calculus import gradient
from symham.algebra.expressions import declared, shown, time
from symham.declare.parameters import parameter_value
from symham.derivation.conservation import keeps, kept_casimirs
from symham.derivation.dynamics import needed_symbols, numbered_symbols, velocity
from symham.derivation.equation import Drive, Request
from symham.derivation.removable import without_cancellation
from symham.derivation.switches import is_shifted
from symham.dynamics.evaluation import values_of
from symham.dynamics.field import Field
from symham.dynamics.inputs import Inputs, keyed_by, missing_input
from symham.dynamics.integration import integrator_for
from symham.errors import InputError
from symham.integrators.batch import Integrator
from symham.integrators.signals import PIECE_TERMS, UNNEEDED, Signal, one_for_each, sampled

MOST_KEPT = 64  # Integrators, for one field.
LARGEST_RATE = 1e-6  # Of its terms: a kernel's field keeps an integral whose rate is smaller.


class Drives:
    """What stands for each input and each varied parameter, with the values in the order of a point."""

    def __init__(
        self, dynamics: Field, times: np.ndarray, inputs: Inputs, parameters: Inputs, event: Any
    ) -> None:
        self.kinds: dict[sp.Symbol, Drive] = {}
        self.numbers: list[Any] = []
        self.signals: list[Signal | float] = []
        self._spare = numbered_symbols("number", 1 << 20)
        self.event = None if event is None else self._lifted(declared(event, dynamics.symbols, "the event"))
        for symbol, values in keyed_by(tuple(dynamics.parameters), parameters, "`parameters`").items():
            numbers = one_for_each(values, np.size(values), f"The parameter {symbol.name}", "starts")
            for extreme in (numbers.min(), numbers.max()) if numbers.size else ():
                parameter_value(symbol, float(extreme))
            self._number(symbol, numbers)
        given = keyed_by(dynamics.inputs, inputs, "`inputs`")
        for symbol in dynamics.inputs:
            if (
                symbol not in given
                and symbol in needed_symbols(dynamics.form) | sp.S(self.event or 0).free_symbols
            ):
                raise missing_input(symbol)
            value = given.get(symbol, UNNEEDED)
            if isinstance(value, sp.Basic) and not value.is_number:
                formula = declared(value, (*dynamics.parameters, time), f"the input {symbol.name}")
                self.kinds[symbol] = self._lifted(formula)
            elif isinstance(signal := sampled(value, times, dynamics.holds.get(symbol), symbol.name), Signal):
                self.kinds[symbol] = PIECE_TERMS
                self.signals.append(signal)
            else:
                self._number(symbol, signal)

    def _number(self, symbol: sp.Symbol, values: Any) -> sp.Symbol:
        self.kinds[symbol] = "number"
        self.numbers.append(values)
        return symbol

    def _lifted(self, expr: sp.Expr) -> sp.Expr:
        """With symbols for its floats, so that a sweep over a frequency or a level compiles once."""

        def lifted(part: sp.Basic) -> sp.Basic:
            if part.is_Float and not is_shifted(part):
                return self._number(next(self._spare), float(part))
            if part.is_Pow:
                return lifted(part.base) ** part.exp
            return part.func(*map(lifted, part.args)) if part.args and part.has(sp.Float) else part

        return lifted(without_cancellation(expr))


class Wish(NamedTuple):
    """A `Request`, before the search for what is conserved."""

    drives: tuple[tuple[sp.Symbol, Drive], ...] = ()
    conserving: bool = True
    integrals: tuple[sp.Expr, ...] = ()
    event: sp.Expr | None = None
    tangents: bool = False
    guarded: bool = True


_integrators: WeakKeyDictionary[Field, dict[tuple[Any, ...], Integrator]] = WeakKeyDictionary()


def integrator_of(dynamics: Field, wish: tuple[Any, ...], starts: np.ndarray) -> Integrator:
    """That for the fields of a `Wish`, kept with the model. One that can project serves where none need."""
    if (built := _integrators.get(dynamics)) is None:
        built = _integrators[dynamics] = {}
    if (found := built.get(wish) or built.get(Wish(*wish)._replace(conserving=True))) is None:
        if len(built) >= MOST_KEPT:
            built.clear()
        found = built[wish] = integrator_for(dynamics, _request(dynamics, Wish(*wish), starts))
    return found


def _request(dynamics: Field, wish: Wish, starts: np.ndarray) -> Request:
    system, varied = dynamics.system, tuple(s for s, _ in wish.drives if s in dynamics.parameters)
    for integral in wish.integrals:
        _require_conserved(dynamics, integral, varied, starts)
    casimirs = kept_casimirs(system, dynamics.forces, varied) if wish.conserving else ()
    conserves_energy = wish.conserving and system.conservative and not dynamics.forces
    invariants = (*casimirs, *wish.integrals)
    return Request(wish.drives, invariants, conserves_energy, wish.event, wish.tangents, wish.guarded)


def _require_conserved(
    dynamics: Field, integral: sp.Expr, varied: Sequence[sp.Symbol], starts: np.ndarray
) -> None:
    """Refuse an integral that is shown to change: by proof if the field is a formula, and else at samples."""
    form, refusal = dynamics.form, f"`conserve` holds {shown(integral)}, which this flow does not conserve"
    if not form.parts:
        values = {s: sp.Float(x) for s, x in zip(form.theta, dynamics.theta, strict=True)}
        values = {s: x for s, x in values.items() if s not in (*dynamics.system.parameters, *varied)}
        field = tuple(component.xreplace(values) for component in velocity(form))
        if (verdict := keeps(dynamics.system, field, integral.xreplace(values), varied)).refuted:
            raise InputError(f"{refusal}: {verdict.reason}.")
        return
    points = dynamics.sampled_states
    if points is None:
        points = dynamics.points(starts, dict.fromkeys(form.inputs, UNNEEDED))
    points, partials = points[:: len(points) // 256 + 1], gradient(integral, form.chart.coordinates)
    field_values = dynamics.vector_field(*dynamics.split(points))[:, list(partials)]
    terms = values_of(list(partials.values()), dynamics, points) * field_values
    rates, size = np.abs(terms.sum(axis=1)), np.abs(terms).sum(axis=1).mean()
    if rates.max() > max(LARGEST_RATE, 100 * dynamics.rounding_floor) * size:
        raise InputError(f"{refusal}: its rate is {rates.max():.3g} at {points[rates.argmax()].tolist()}.")
