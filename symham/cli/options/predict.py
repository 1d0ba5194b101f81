"""Write a model's vector field and Hamiltonian at given states, as CSV."""

from argparse import ArgumentParser

from symham.cli.options import TABLE, model_options, reading_options, record_options


def add_options(command: ArgumentParser) -> None:
    model_options(command)
    add = command.add_argument
    add("data", metavar="STATES", help=f"{TABLE}, with a column for each coordinate and each input")
    add("--states", action="store_true", help="first estimate the states behind a noisy or partial record")
    add("--std", action="store_true", help="add each component's standard deviation")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    record_options(command)
    reading_options(command)
