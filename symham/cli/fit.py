"""`symham fit`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

import symham as sh
from symham.cli.inputs import declaration, force_of, inputs_of, kernel_of, placing_errors, reading
from symham.cli.notation import formula, formulas, number
from symham.cli.outputs import check_output, note, plain, report
from symham.declare.system import System
from symham.errors import FileError, InputError
from symham.learning.problem import Problem
from symham.model.fitted import Model
from symham.tables import data
from symham.tables.columns import listed, name_of
from symham.tables.runs import runs_in
from symham.tables.table import Table

MOST_LINES = 20


def run(options: Namespace) -> None:
    check_output(options.output, options.system, options.data)
    if options.output == "-":
        raise InputError("A model cannot go to standard output. Name a file with -o.")
    model, table, outliers = _fitted(options, declaration(options.system, options.set))
    text, facts = str(model), plain(vars(model.summary))
    if lines := sorted(map(table.line, table.rows[outliers].tolist())):
        shown = ", ".join(map(str, lines[:MOST_LINES])) + ", ... (--json has all)" * (len(lines) > MOST_LINES)
        note(f"set aside as outliers, by their lines in {options.data}: {shown}")
    if options.output:
        model.save(options.output)
    else:
        note("the model was not saved; -o MODEL saves it.")
    report(options, text, facts | {"outlier_lines": lines, "output": options.output})


def _fitted(options: Namespace, declared: Mapping[str, Any]) -> tuple[Model, Table, Any]:
    """A fit to velocities if the file has them all, or else to trajectories, and the rows of its outliers."""
    system, inputs, estimate = declared["system"], inputs_of(options, declared), _guesses(options, declared)
    constants = [*system.symbols, *(estimate if isinstance(estimate, Mapping) else ())]
    settings = _settings(options, declared, [*constants, *inputs, sh.time]) | {"estimate": estimate}
    names, measured = data.names_of(system), _measured(options, declared, constants)
    required = (*data.needed_names(system, list(measured) or None), *data.names_of(inputs), *options.energy)
    table = reading(options).table(options.data, names, required)
    velocities, clock = data.velocity_columns(table, names), table.wanted.clock
    if not (missing := table.lacks([*names, *velocities])) and not measured:
        model = _to_velocities(table, system, inputs, options.energy, settings)
        return model, table, model.outliers
    if options.energy:
        raise InputError(f"--energy goes with velocity samples, in the columns {listed(velocities)}.")
    if table.lacks([clock]) and not options.rate:
        needs = f"A fit needs the velocities {listed(velocities)}, or the times {clock!r}, or --rate."
        raise FileError(f"{table.no_column(missing if 0 < len(missing) < len(names) else [clock])} {needs}")
    rows = runs_in(table)
    runs = data.trajectories_in(table, rows, system, inputs, list(measured) or None)
    if options.hold and inputs:
        runs = [(t, z, {u: sh.Signal(t, x, options.hold) for u, x in given.items()}) for t, z, given in runs]
    gaps = sum(np.isnan(run[1]).sum() for run in runs)
    what = f"{sum(map(len, rows)):,} states in {len(runs):,} run{'s' * (len(runs) > 1)}"
    _say_what_is_used(table, what + f", with {gaps:,} of their values missing" * bool(gaps))
    model = sh.fit_trajectories(system, runs, measured=list(measured.values()) or None, **settings)
    return model, table, np.concatenate([own[k] for own, k in zip(rows, model.outliers, strict=True)])


def _to_velocities(
    table: Table, system: System, inputs: Sequence[sp.Symbol], energy: Sequence[str], settings: dict[str, Any]
) -> Model:
    names = data.names_of(system)
    z, zdot = table.stacked(names), table.stacked(data.velocity_columns(table, names))
    # Only the whole declaration shows whether the times are among them.
    values = data.inputs_in(table, Problem.declared(system, inputs=inputs, **settings).blank.form.inputs)
    energies = table.numbers(energy[0], gaps=True) if energy else None
    _say_what_is_used(table, f"{len(z):,} velocity samples")
    with placing_errors(table):
        return sh.fit(system, z, zdot, inputs=values or None, energies=energies, **settings)


def _guesses(options: Namespace, declared: Mapping[str, Any]) -> Any:
    own = {symbol.name: symbol for symbol in declared["system"].parameters}
    guesses = {
        own.get(name, sp.Symbol(name)): number(guess, "--estimate") for name, guess in options.estimate
    }
    return guesses or declared.get("estimate")


def _settings(
    options: Namespace, declared: Mapping[str, Any], symbols: Sequence[sp.Symbol]
) -> dict[str, Any]:
    """The arguments of the fit: from the options, or else as the declaration's file defines them."""
    for name, text in options.input:
        if text:
            raise InputError(
                f"--input {name}={text}: a fit reads an input from its column. Give --input {name}."
            )
    forces = [force_of(text, declared["system"], symbols) for text in options.force]
    forces += [_unknown_force(text, declared["system"], symbols) for text in options.unknown_force]
    return {
        "kernel": kernel_of(options, declared, symbols),
        "ridge": options.ridge,
        "method": options.method,
        "known": formula(options.known, symbols, "--known") if options.known else declared.get("known"),
        "forces": forces or declared.get("forces", ()),
    }


def _unknown_force(text: str, system: System, symbols: Sequence[sp.Symbol]) -> Any:
    direction, _, features = text.partition(":")
    if not features.strip():
        raise InputError(
            f"--unknown-force {text!r} needs a colon, and then what it depends on, as in '0,-1:p'."
        )
    kernel = sh.kernels.Gaussian().on(formulas(features, symbols, "--unknown-force"))
    return sh.unknown_force(force_of(direction, system, symbols, "--unknown-force"), kernel)


def _measured(
    options: Namespace, declared: Mapping[str, Any], symbols: Sequence[sp.Symbol]
) -> dict[str, Any]:
    """What each measured column holds, by its heading."""
    given = {heading: formula(text or heading, symbols, "--measured") for heading, text in options.measured}
    own = given or declared.get("measured") or {}
    return dict(own) if isinstance(own, Mapping) else {name_of(x): x for x in sp.flatten([own])}


def _say_what_is_used(table: Table, what: str) -> None:
    unused = table.unused()
    note(f"read {what}" + (f"; left out the columns {listed(unused)}." if unused else "."))
