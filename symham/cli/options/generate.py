"""Write a solver that needs only NumPy and Numba."""

from argparse import ArgumentParser

from symham.cli.options import KERNELS, SYSTEM, kernel_options


def add_options(command: ArgumentParser) -> None:
    command.add_argument("system", metavar="SYSTEM", help=SYSTEM)
    command.add_argument("-o", "--output", metavar="SOLVER.py", help="default: standard output")
    kernel_options(command, KERNELS)
