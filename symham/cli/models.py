"""The MODEL of a command, and the record that it follows."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

import symham as sh
from symham.cli.inputs import catalogue_name, declaration, force_of, inputs_of, new_values, reading
from symham.cli.notation import formula
from symham.cli.outputs import note
from symham.errors import InputError
from symham.model.dynamics import Dynamics
from symham.model.fitted import Model
from symham.tables import data
from symham.tables.columns import listed


def dynamics_of(options: Namespace) -> Dynamics:
    """The model in a file, or the exact dynamics that a declaration and the options describe."""
    source = options.model
    if source.lower().endswith(".py") or (not Path(source).is_file() and catalogue_name(source)):
        names = declaration(source, options.set)
        if "hamiltonian" not in names:
            raise InputError(
                f"{source} defines no `hamiltonian`. Define one, or give a model from `symham fit`."
            )
        if names.get("forces") and not options.force:
            note(f"the `forces` of {source} are for fits, and are left out. --force adds one.")
        system, inputs = names["system"], inputs_of(options, names)
        forces = [force_of(text, system, [*system.symbols, *inputs, sh.time]) for text in options.force]
        return sh.exact(system, names["hamiltonian"], forces, inputs)
    if options.force:
        raise InputError(f"--force adds to exact dynamics, and {source} is a fitted model.")
    model = sh.load(source)
    return model.with_values(new_values(options.set, model.parameters)) if options.set else model


def given_inputs(options: Namespace, dynamics: Dynamics) -> dict[sp.Symbol, sp.Expr]:
    """The inputs for which `--input` has an expression in time."""
    symbols = {symbol.name: symbol for symbol in dynamics.inputs}
    for name in dict(options.input).keys() - symbols:
        raise InputError(f"--input {name}: the model's inputs are {listed(list(symbols)) or 'none'}.")
    return {
        symbols[name]: formula(text, [*dynamics.parameters, sh.time], "--input").subs(dynamics.parameters)
        for name, text in options.input
        if text
    }


def values_at(signal: Any, t: np.ndarray) -> np.ndarray:
    """Those of a `Signal`, or of an expression in time."""
    function = signal if isinstance(signal, sh.Signal) else sp.lambdify(sh.time, signal, "scipy")
    return np.full(len(t), function(t), float)


class Record:
    """A table with a model's inputs, and with some more `columns`: by default, what the model measures.

    Attributes:
        given: The inputs that the options give as expressions.
        inputs: The others, which the table holds.
        timed: Whether its times are needed.
    """

    def __init__(
        self, options: Namespace, dynamics: Dynamics, path: str, columns: Sequence[str] | None, timed: bool
    ) -> None:
        self.dynamics, self.hold, self.given = dynamics, options.hold, given_inputs(options, dynamics)
        self.inputs = [symbol for symbol in dynamics.inputs if symbol not in self.given]
        self.timed = timed or sp.Tuple(*dynamics.form.inputs, *self.given.values()).has(sh.time)
        own = dynamics.report.measured if isinstance(dynamics, Model) else None
        self.measured = options.measured or own or None
        if own and len(own) != len(self.measured or ()):
            raise InputError(f"--measured must name a column for each of {listed(data.names_of(own))}.")
        columns = data.needed_names(dynamics.system, self.measured) if columns is None else columns
        required = (*columns, *data.names_of(self.inputs))
        self.table = reading(options).table(path, data.names_of(dynamics.system), required, self.timed)

    def signals(self, rows: np.ndarray) -> dict[sp.Symbol, Any]:
        """Every input of the run that has these rows."""
        run = self.table.where(rows)
        return self.given | {
            u: sh.Signal(run.times(), values, self.hold or self.dynamics.holds.get(u))
            for u, values in data.inputs_in(run, self.inputs).items()
        }

    def states(self, rows: np.ndarray, signals: Mapping[sp.Symbol, Any]) -> np.ndarray:
        """The states behind some rows of one run."""
        run, system = self.table.where(rows), self.dynamics.system
        [(t, z)] = data.trajectories_in(run, [np.arange(len(run))], system, (), self.measured)
        inputs = {u: x if isinstance(x, sh.Signal) else values_at(x, t) for u, x in signals.items()}
        return self.dynamics.states_of((t, z, inputs))
