"""`symham predict`."""

from argparse import Namespace

from symham.cli.inputs import dynamics_of, placing_errors, reading
from symham.cli.outputs import check_output, write_table
from symham.errors import InputError
from symham.model.fitted import Model
from symham.tables.columns import unused_name
from symham.tables.data import names_of, velocity_names


def run(options: Namespace) -> None:
    check_output(options.output, options.model, options.data)
    dynamics = dynamics_of(options)
    names = names_of(dynamics.system)
    table = reading(options).table(options.data, names, names)
    z, headings = table.stacked(names), [*names, *velocity_names(names), unused_name("hamiltonian", names)]
    with placing_errors(table):
        columns = [*z.T, *dynamics.vector_field(z).T, dynamics.hamiltonian(z)]
    if options.std:
        if not isinstance(dynamics, Model):
            raise InputError(f"--std needs a fitted model, and {options.model} is exact.")
        headings += [unused_name(f"{name}_std", headings) for name in velocity_names(names)]
        columns += [*dynamics.vector_field_std(z).T]
    write_table(options, headings, columns)
