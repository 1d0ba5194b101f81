"""Write a model's vector field and Hamiltonian at given states, as CSV."""

from argparse import ArgumentParser

from symham.cli.options import MODEL, TABLE, reading_options


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("data", metavar="STATES", help=f"{TABLE}, with a column for each coordinate")
    add("--std", action="store_true", help="add each component's standard deviation")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    reading_options(command)
