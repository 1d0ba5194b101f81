"""`symham discover`."""

import keyword
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import sympy as sp

import symham as sh
from symham.cli.inputs import placing_errors, reading
from symham.cli.notation import formula
from symham.cli.outputs import check_output, note, report
from symham.declare.chart import Chart
from symham.discovery.result import Discovery
from symham.errors import FileError, InputError
from symham.runtime.atomic import replacing
from symham.tables import data
from symham.tables.archives import read_arrays
from symham.tables.columns import listed
from symham.tables.runs import runs_in

_IMPORTED = ("S", "Symbol", "cos", "log", "pi", "sin")
_TAKEN = {*_IMPORTED, "symham", "chart", "bracket", "system", "hamiltonian", "invariants", "kernel", "known"}
_TAKEN |= {"forces", "estimate", "inputs", "measured"}  # Other commands look for these in a system's file.


def run(options: Namespace) -> int:
    """The status is 1 if a file was asked for and there is no system to write."""
    for output in (options.output, options.model):
        check_output(output, options.data)
    if options.set:
        raise InputError("--set gives a system's parameter a value, and this command takes no system.")
    if options.output and not options.output.endswith(".py"):
        raise InputError(
            f"The other commands take a system from a .py file, and -o names {options.output!r}."
        )
    chart = _chart(options)
    found = _discovered(chart, options)
    if found.model and options.model:
        found.model.save(options.model)
    if found.system and options.output:
        with replacing(options.output) as stream:
            stream.write(_declaration(found).encode())
    facts = {
        "invariants": found.invariants,
        "bracket": found.system and found.system.bundle_map.tolist(),
        "rank": found.system and found.system.rank,
        "hamiltonian": found.hamiltonian,
    }
    text = str(replace(found, doubts=()))  # They have been shown as warnings.
    report(
        options, text, facts | {"coordinates": chart.names, "verdict": found.verdict, "doubts": found.doubts}
    )
    if is_unwritten := not found.system and bool(options.output or options.model):
        note("there is no system, so nothing was written.")
    return int(is_unwritten)


def _discovered(chart: Chart, options: Namespace) -> Discovery:
    table = reading(options).table(options.data, chart.names, chart.names)
    if not table.lacks(velocities := data.velocity_columns(table, chart.names)):
        with placing_errors(table):
            return sh.discover(chart, table.stacked(chart.names), table.stacked(velocities), options.degree)
    if table.lacks([clock := table.wanted.clock]) and not options.rate:
        raise FileError(
            f"{table.no_column([clock])} Give times, or --rate, or the velocities {listed(velocities)}."
        )
    return sh.discover(chart, data.trajectories_in(table, runs_in(table), chart), degree=options.degree)


def _chart(options: Namespace) -> Chart:
    names = _names(options.coordinates) if options.coordinates else _coordinates(options)
    positive, periods = _names(options.positive), dict(options.periodic)
    if strangers := [name for name in (*positive, *periods) if name not in names]:
        raise InputError(f"{listed(strangers)} is not among the coordinates {listed(names)}.")
    symbols = {name: sp.Symbol(name, **{"positive" if name in positive else "real": True}) for name in names}
    periodic = {symbols[name]: formula(text, (), "--periodic") for name, text in periods.items()}
    return Chart(list(symbols.values()), periodic=periodic)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _coordinates(options: Namespace) -> list[str]:
    """The columns that have velocities or, if none has, all but the times and the runs' labels."""
    if options.columns and all(isinstance(key, int) for key, _ in options.columns):
        headings = [name for _, name in options.columns]
    elif Path(options.data).suffix.lower() == ".npz":
        arrays = read_arrays(options.data, "an .npz archive")
        width = arrays["z"].shape[1] if "z" in arrays and arrays["z"].ndim == 2 else 0
        headings = [f"z{k + 1}" for k in range(width)] or list(arrays)
    else:
        table = replace(reading(options), columns=None, window=None, rate=None).table(options.data, (), ())
        renamed, others = dict(options.columns), table.wanted.candidates(table.headings).values()
        headings = [
            renamed.get(heading, renamed.get(k, heading))
            for k, heading in enumerate(table.headings)
            if [k] not in others
        ]
    names = [name for name in headings if name and name not in ("t", "trajectory")]
    return [name for name in names if f"{name}_dot" in names] or names


def _declaration(found: Discovery) -> str:
    """Python source. A coordinate's name is a variable only where that is safe, and otherwise just text."""
    assert found.system is not None and found.hamiltonian is not None
    chart, z = found.system.chart, found.system.coordinates
    is_safe = all(
        x.isascii() and x.isidentifier() and not keyword.iskeyword(x) and x not in _TAKEN and x[0] != "_"
        for x in chart.names
    )
    variables = {x: x if is_safe else sp.Symbol(f"z{k + 1}") for k, x in enumerate(z)}

    def code(expression: sp.Expr) -> str:
        return sp.sstr(expression.xreplace(variables), sympy_integers=True, full_prec=False)

    periods = ", ".join(f"{code(x)}: {code(period)}" for x, period in chart.periodic.items())
    lines = [
        '"""A system that `symham discover` found: one of several with the same field."""\n',
        f"from sympy import {', '.join(_IMPORTED)}\n\nimport symham\n",
        *(f"{code(x)} = Symbol({x.name!a}, {'positive' if x.is_positive else 'real'}=True)" for x in z),
        f"chart = symham.Chart([{', '.join(map(code, z))}], periodic={{{periods}}})",
        "bracket = {",
        *(
            f"    ({code(z[i])}, {code(z[j])}): {code(x)},"
            for (i, j), x in sorted(found.system.entries.items())
            if i < j
        ),
        "}\nsystem = symham.PoissonSystem(chart, bracket)",
        f"hamiltonian = {code(found.hamiltonian)}",
        f"invariants = [{', '.join(map(code, found.invariants))}]\n",
    ]
    return "\n".join(lines)
