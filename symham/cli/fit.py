"""`symham fit`."""

from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

import symham as sh
from symham.cli.inputs import declaration, kernel_of, placing_errors, reading
from symham.cli.notation import formula, formulas, number
from symham.cli.outputs import check_output, note, plain, report
from symham.declare.lagrangian import LagrangianSystem
from symham.declare.system import System
from symham.errors import FileError, InputError
from symham.model.fitted import Model
from symham.tables import data
from symham.tables.columns import listed
from symham.tables.runs import runs_in
from symham.tables.table import Table

MOST_LINES = 20


def run(options: Namespace) -> None:
    check_output(options.output, options.system, options.data)
    if options.output == "-":
        raise InputError("A model cannot go to standard output. Name a file with -o.")
    names = declaration(options.system, options.set)
    settings = _settings(options, names)
    model, lines = _fitted(names["system"], options, settings)
    text, facts = str(model), plain(vars(model.summary))
    if lines:
        shown = ", ".join(map(str, lines[:MOST_LINES])) + ", ... (--json has all)" * (len(lines) > MOST_LINES)
        note(f"set aside as outliers, by their lines in {options.data}: {shown}")
    if options.output:
        model.save(options.output)
    else:
        note("the model was not saved; -o MODEL saves it.")
    report(options, text, facts | {"outlier_lines": lines, "output": options.output})


def _settings(options: Namespace, names: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of the fit: from the options, or else as the declaration's file defines them."""
    system = names["system"]
    estimate = names.get("estimate")
    if options.estimate:
        own = {symbol.name: symbol for symbol in system.parameters}
        estimate = {
            own.get(name, sp.Symbol(name)): number(guess, "--estimate") for name, guess in options.estimate
        }
    symbols = [*system.symbols, *(estimate if isinstance(estimate, Mapping) else ())]
    return {
        "kernel": kernel_of(options, names, symbols),
        "ridge": options.ridge,
        "method": options.method,
        "known": formula(options.known, symbols, "--known") if options.known else names.get("known"),
        "forces": [_force(text, system, symbols) for text in options.force] or names.get("forces", ()),
        "estimate": estimate,
    }


def _force(text: str, system: System, symbols: Sequence[sp.Symbol]) -> Any:
    components = formulas(text, symbols, "--force")
    if isinstance(system, LagrangianSystem) and len(components) == len(system.positions):
        return system.force(components)
    if len(components) != system.dimension:
        raise InputError(
            f"--force {text!r} must have one component for each of {listed(data.names_of(system))}."
        )
    return components


def _fitted(system: System, options: Namespace, settings: Mapping[str, Any]) -> tuple[Model, list[int]]:
    """A fit to velocities if the file has them all, or else to trajectories, and its outliers' lines."""
    names = data.names_of(system)
    table = reading(options).table(options.data, names, data.needed_names(system))
    velocities, clock = data.velocity_columns(table, names), table.wanted.clock
    if not (missing := table.lacks([*names, *velocities])):
        z, zdot = table.stacked(names), table.stacked(velocities)
        _say_what_is_used(table, f"{len(z):,} velocity samples")
        with placing_errors(table):
            model = sh.fit(system, z, zdot, **settings)
        return model, list(map(table.line, table.rows[model.outliers].tolist()))
    if table.lacks([clock]) and not options.rate:
        needs = f"A fit needs the velocities {listed(velocities)}, or the times {clock!r}, or --rate."
        raise FileError(f"{table.no_column(missing if len(missing) < len(names) else [clock])} {needs}")
    runs = data.trajectories_in(table, rows := runs_in(table), system)
    count = sum(len(run[0]) for run in runs)
    _say_what_is_used(table, f"{count:,} states in {len(runs):,} run{'s' * (len(runs) > 1)}")
    model = sh.fit_trajectories(system, runs, **settings)
    aside = [
        row for own, outliers in zip(rows, model.outliers, strict=False) for row in table.rows[own[outliers]]
    ]
    return model, sorted(map(table.line, map(int, aside)))


def _say_what_is_used(table: Table, what: str) -> None:
    unused = table.unused()
    note(f"read {what}" + (f"; left out the columns {listed(unused)}." if unused else "."))
