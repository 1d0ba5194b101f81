"""`symham predict`."""

from argparse import Namespace
from collections.abc import Mapping

import numpy as np
import sympy as sp

import symham as sh
from symham.cli.inputs import placing_errors
from symham.cli.models import Record, dynamics_of, values_at
from symham.cli.outputs import check_output, write_table
from symham.errors import InputError
from symham.model.dynamics import Dynamics
from symham.model.fitted import Model
from symham.tables import data
from symham.tables.columns import unused_name
from symham.tables.runs import runs_in


def run(options: Namespace) -> None:
    check_output(options.output, options.model, options.data)
    dynamics = dynamics_of(options)
    if options.std and not isinstance(dynamics, Model):
        raise InputError(f"--std needs a fitted model, and {options.model} is exact.")
    names, columns = data.names_of(dynamics.system), {}
    record = Record(options, dynamics, options.data, None if options.states else names, timed=options.states)
    if options.states:
        runs = runs_in(record.table)
        z = np.concatenate([record.states(rows, record.signals(rows)) for rows in runs])
        table = record.table.where(np.concatenate(runs))
        if len(runs) > 1:
            columns[data.run_name(names)] = np.repeat(np.arange(len(runs)), list(map(len, runs)))
    else:
        table, z = record.table, record.table.stacked(names)
    t = np.zeros(len(table))
    if record.timed:
        columns[data.time_name(names)] = t = table.times()
    inputs = data.inputs_in(table, record.inputs) | {u: values_at(x, t) for u, x in record.given.items()}
    columns |= dict(zip(names, z.T, strict=True))
    with placing_errors(table):
        results = _results(dynamics, z, inputs | {sh.time: t}, options.std)
    for name, values in [*((u.name, values) for u, values in inputs.items()), *results]:
        columns[unused_name(name, columns)] = values
    write_table(options, columns)


def _results(
    dynamics: Dynamics, z: np.ndarray, inputs: Mapping[sp.Symbol, np.ndarray], std: bool
) -> list[tuple[str, np.ndarray]]:
    velocities = data.velocity_names(data.names_of(dynamics.system))
    results = [*zip(velocities, dynamics.vector_field(z, inputs).T, strict=True)]
    results.append(("hamiltonian", dynamics.hamiltonian(z, inputs)))
    if std and isinstance(dynamics, Model):
        results += zip(
            [f"{name}_std" for name in velocities], dynamics.vector_field_std(z, inputs).T, strict=True
        )
    return results
