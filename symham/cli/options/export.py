"""Write a model as a module that needs only NumPy and Numba."""

from argparse import ArgumentParser

from symham.cli.options import MODEL


def add_options(command: ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help=MODEL)
    command.add_argument("-o", "--output", metavar="MODULE.py", help="default: standard output")
