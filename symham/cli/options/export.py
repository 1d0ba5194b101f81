"""Write a model as a module that needs only NumPy and Numba."""

from argparse import ArgumentParser

from symham.cli.options import model_options


def add_options(command: ArgumentParser) -> None:
    model_options(command)
    command.add_argument("-o", "--output", metavar="MODULE.py", help="default: standard output")
