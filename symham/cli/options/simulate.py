"""Write a model's trajectories, as CSV."""

from argparse import ArgumentParser

from symham.cli.options import MANY, MODEL, TABLE, count, finite, positive, reading_options


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("data", nargs="?", metavar="STARTS", help=f"{TABLE}, with a start in each row")
    add(
        "--start",
        **MANY,
        metavar="VALUE,...",
        help="a start, in the coordinates' order or as NAME=VALUE,...",
    )
    add("--time", type=finite, required=True, metavar="T", help="the last time; the first is 0")
    add("--steps", type=count, default=200, metavar="N", help="intervals between rows (default: %(default)s)")
    add("--tolerance", type=positive, help="the integrator's relative error in a step")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    reading_options(command)
