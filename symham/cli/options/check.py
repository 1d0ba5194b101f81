"""Print a system's rank, J, Jacobi proof and Casimirs, and test candidates."""

from argparse import ArgumentParser

from symham.cli.options import MANY, SYSTEM


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("system", metavar="SYSTEM", help=SYSTEM)
    add("--casimir", **MANY, metavar="EXPR", help="a candidate to prove or refute, such as 'x^2 + y^2'")
    add("--conserved", **MANY, metavar="EXPR", help="a quantity that the Hamiltonian's flow may conserve")
    add("--hamiltonian", metavar="EXPR", help="for --conserved (default: the system's own)")
