"""Learn a model from velocity samples or from trajectories."""

from argparse import ArgumentParser

from symham.cli.options import (
    HOLDS,
    KERNELS,
    MANY,
    PAIRS,
    SYSTEM,
    TABLE,
    kernel_options,
    named,
    positive,
    reading_options,
)


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("system", metavar="SYSTEM", help=SYSTEM)
    add("data", metavar="DATA", help=f"{TABLE}: the coordinates, with NAME_dot for each or else with t")
    add("-o", "--output", metavar="MODEL", help="the model file to write")
    add("--ridge", type=positive, help="default: tuned")
    add("--method", choices=("auto", "dense", "lowrank", "iterative"), default="auto", help="default: auto")
    add("--known", metavar="EXPR", help="the part of the Hamiltonian that is known, such as 'p^2/2'")
    add("--force", **MANY, metavar="EXPR,...", help="a vector field with an unknown factor, such as '0,-p'")
    add("--estimate", **PAIRS, metavar="NAME=GUESS", help="a parameter to fit")
    add("--energy", nargs=1, default=[], metavar="HEADING", help="a column of energies, beside velocities")
    add = command.add_argument_group("apparatus").add_argument
    add("--input", **MANY, type=named, metavar="NAME", help="a column that drives the system; t is the time")
    add("--hold", choices=HOLDS, help="how inputs run between rows (default: chosen by the fit)")
    add(
        "--unknown-force",
        **MANY,
        metavar="EXPR,...:EXPR,...",
        help="a vector field, times an unknown function of what follows the colon, such as '0,-1:p'",
    )
    add(
        "--measured",
        **MANY,
        type=named,
        metavar="HEADING[=EXPR]",
        help="a column, and the function of the state that it holds, such as 'y=g*q'",
    )
    kernel_options(command, (*KERNELS, "none"))
    reading_options(command)
