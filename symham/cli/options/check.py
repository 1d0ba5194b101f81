"""Print a system's rank, J, Jacobi proof, Casimirs and first integrals, and test candidates."""

from argparse import ArgumentParser

from symham.cli.options import MANY, SYSTEM


def add_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("system", metavar="SYSTEM", help=SYSTEM)
    add("--casimir", **MANY, metavar="EXPR", help="a candidate to prove or refute, such as 'x^2 + y^2'")
    add("--conserved", **MANY, metavar="EXPR", help="a quantity that the Hamiltonian's flow may conserve")
    add("--hamiltonian", metavar="EXPR", help="for --conserved and --integrals (default: the system's)")
    add(
        "--integrals",
        nargs="?",
        const=4,
        type=int,
        metavar="DEGREE",
        help="find first integrals (default: 4)",
    )
    add("--compatible", **MANY, metavar="SYSTEM", help="a bracket whose sum with this one may be Poisson")
    add("--constraint", **MANY, metavar="EXPR", help="a constraint: check Dirac's bracket for all of these")
    add("--solve-jacobi", metavar="NAMES", help="parameters, such as 'a, b', that may make a System Poisson")
