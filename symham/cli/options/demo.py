"""Fit a system from the catalogue, and report the error on fresh states."""

from argparse import ArgumentParser

from symham.cli.options import count, size, whole


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("name", nargs="?", default="rigid_body", metavar="NAME", help="a system (default: %(default)s)")
    add("--list", action="store_true", help="list the catalogue")
    add("--samples", type=count, metavar="N", help="how many to fit (default: the paper's number, or 500)")
    add("--noise", type=size, default=0.0, metavar="SIGMA", help="standard deviation added to the velocities")
    add("--seed", type=whole, default=0, help="of the samples and the noise (default: 0)")
    add("--paper", action="store_true", help="use the paper's length scale and ridge, and tune nothing")
    add("-o", "--output", "--figure", metavar="FIGURE", help="PNG, PDF or SVG (default: a new NAME.png)")
    add("--no-figure", action="store_true", help="draw nothing")
