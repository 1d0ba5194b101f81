"""`symham generate`."""

from argparse import Namespace

from symham.cli.inputs import declaration, kernel_of
from symham.cli.outputs import check_output, write_source
from symham.export.solvers import standalone_solver
from symham.model.solver import generate


def run(options: Namespace) -> None:
    check_output(options.output, options.system)
    names = declaration(options.system, options.set)
    solver = generate(names["system"], kernel_of(options, names, names["system"].symbols))
    write_source(options, standalone_solver(solver.blank))
