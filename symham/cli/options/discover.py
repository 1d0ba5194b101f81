"""Find the invariants, a bracket and a Hamiltonian of data, with no system given."""

from argparse import ArgumentParser

from symham.cli.options import PAIRS, TABLE, count, reading_options


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", metavar="DATA", help=f"{TABLE}: the coordinates, with NAME_dot for each or else with t")
    add(
        "-o", "--output", metavar="SYSTEM.py", help="a file for the other commands, with the system and its H"
    )
    add("--model", metavar="MODEL", help="the model file to write")
    add("--coordinates", metavar="NAME,...", help="default: all columns but the velocities, times and runs")
    add("--positive", default="", metavar="NAME,...", help="coordinates that may have a logarithm")
    add("--periodic", **PAIRS, metavar="NAME=PERIOD", help="an angle, such as theta=2*pi")
    add("--degree", type=count, help="the highest of the Hamiltonian (default: the data tell)")
    reading_options(command)
