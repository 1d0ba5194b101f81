"""Write a model's trajectories, or their crossings of a section, as CSV."""

from argparse import ArgumentParser

from symham.cli.options import (
    MANY,
    TABLE,
    count,
    model_options,
    positive,
    reading_options,
    record_options,
    span,
)


def add_options(command: ArgumentParser) -> None:
    model_options(command)
    add = command.add_argument
    add("data", nargs="?", metavar="STARTS", help=f"{TABLE}, with a start in each row")
    add(
        "--start", **MANY, metavar="VALUE,...", help="a start, in the coordinates' order or as NAME=VALUE,..."
    )
    add("--time", type=span, metavar="[FIRST:]LAST", help="the first is 0, or that of the record")
    add("--steps", type=count, metavar="N", help="intervals between rows (default: 200, or the record's own)")
    add("--tolerance", type=positive, help="the integrator's relative error in a step")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    add("--figure", metavar="FILE", help="also draw the paths beside the record, or the section")
    events = command.add_mutually_exclusive_group().add_argument
    events("--until", metavar="EXPR", help="end each run where this changes sign")
    events("--section", metavar="EXPR", help="write only the states at which this passes zero")
    add("--direction", choices=("up", "down"), help="of those crossings (default: both)")
    add("--record", metavar="FILE", help="a table to follow, with the times and a column for each input")
    add("--lead", type=count, metavar="N", help="start from the state that the record's first N rows show")
    record_options(command)
    reading_options(command)
