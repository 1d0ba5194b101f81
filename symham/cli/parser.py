"""The commands and their options. This imports nothing heavy, so that `--help` answers at once."""

import argparse
import math
import re
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from symham import __version__

KERNELS = ("gaussian", "matern32", "matern52", "rational-quadratic", "inverse-multiquadric", "polynomial")
_SYSTEM = "a name from the catalogue (see `symham demo --list`), or a Python file that defines `system`"
_MODEL = "a file that `symham fit` wrote; or, for exact dynamics, a SYSTEM that has a `hamiltonian`"
_TABLE = "CSV, TSV, a whitespace table or .npz"
_MAY_START_WITH_MINUS = (
    "--casimir",
    "--conserved",
    "--hamiltonian",
    "--known",
    "--force",
    "--on",
    "--start",
    "--time",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"symham: error: {message}. See `{self.prog} --help`.\n")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """The options. argparse would take the value in `--force -p` for an option, so it is attached first."""
    attached: list[str] = []
    for argument in arguments:
        if attached and attached[-1] in _MAY_START_WITH_MINUS and re.match(r"-[^-]", argument):
            attached[-1] += f"={argument}"
        else:
            attached.append(argument)
    return _parser().parse_args(attached or ["--help"])


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="symham", description="Learn Hamiltonian dynamics from data. Start with `symham demo`."
    )
    parser.add_argument("--version", action="version", version=f"symham {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")
    for name, summary, add_options in (
        ("demo", "fit a system from the catalogue, and report the error on fresh states", _demo),
        ("check", "print a system's rank, J, Jacobi proof and Casimirs, and test candidates", _check),
        ("generate", "write a solver that needs only NumPy and Numba", _generate),
        ("fit", "learn a model from velocity samples or from trajectories", _fit),
        ("predict", "write a model's vector field and Hamiltonian at given states, as CSV", _predict),
        ("simulate", "write a model's trajectories, as CSV", _simulate),
        ("export", "write a model as a module that needs only NumPy and Numba", _export),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        add_options(command)
        command.add_argument("--set", **_PAIRS, metavar="NAME=VALUE", help="give a parameter another value")
        command.add_argument("--json", action="store_true", help="write JSON, for scripts")
    return parser


def _demo(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("name", nargs="?", default="rigid_body", metavar="NAME", help="a system (default: %(default)s)")
    add("--list", action="store_true", help="list the catalogue")
    add("--samples", type=_count, metavar="N", help="how many to fit (default: the paper's number, or 500)")
    add(
        "--noise", type=_size, default=0.0, metavar="SIGMA", help="standard deviation added to the velocities"
    )
    add("--seed", type=_whole, default=0, help="of the samples and the noise (default: 0)")
    add("--paper", action="store_true", help="use the paper's length scale and ridge, and tune nothing")
    add("-o", "--output", "--figure", metavar="FIGURE", help="PNG, PDF or SVG (default: a new NAME.png)")
    add("--no-figure", action="store_true", help="draw nothing")


def _check(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("system", metavar="SYSTEM", help=_SYSTEM)
    add("--casimir", **_MANY, metavar="EXPR", help="a candidate to prove or refute, such as 'x^2 + y^2'")
    add("--conserved", **_MANY, metavar="EXPR", help="a quantity that the Hamiltonian's flow may conserve")
    add("--hamiltonian", metavar="EXPR", help="for --conserved (default: the system's own)")


def _generate(command: argparse.ArgumentParser) -> None:
    command.add_argument("system", metavar="SYSTEM", help=_SYSTEM)
    command.add_argument("-o", "--output", metavar="SOLVER.py", help="default: standard output")
    _kernel_options(command, KERNELS)


def _fit(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("system", metavar="SYSTEM", help=_SYSTEM)
    add("data", metavar="DATA", help=f"{_TABLE}: the coordinates, with NAME_dot for each or else with t")
    add("-o", "--output", metavar="MODEL", help="the model file to write")
    add("--ridge", type=_positive, help="default: tuned")
    add("--method", choices=("auto", "dense", "lowrank", "iterative"), default="auto", help="default: auto")
    add("--known", metavar="EXPR", help="the part of the Hamiltonian that is known, such as 'p^2/2'")
    add("--force", **_MANY, metavar="EXPR,...", help="a vector field with an unknown factor, such as '0,-p'")
    add("--estimate", **_PAIRS, metavar="NAME=GUESS", help="a parameter to fit")
    _kernel_options(command, (*KERNELS, "none"))
    _reading_options(command)


def _predict(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("data", metavar="STATES", help=f"{_TABLE}, with a column for each coordinate")
    add("--std", action="store_true", help="add each component's standard deviation")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    _reading_options(command)


def _simulate(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("data", nargs="?", metavar="STARTS", help=f"{_TABLE}, with a start in each row")
    add(
        "--start",
        **_MANY,
        metavar="VALUE,...",
        help="a start, in the coordinates' order or as NAME=VALUE,...",
    )
    add("--time", type=_finite, required=True, metavar="T", help="the last time; the first is 0")
    add(
        "--steps", type=_count, default=200, metavar="N", help="intervals between rows (default: %(default)s)"
    )
    add("--tolerance", type=_positive, help="the integrator's relative error in a step")
    add("-o", "--output", metavar="FILE", help="default: standard output")
    _reading_options(command)


def _export(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help=_MODEL)
    command.add_argument("-o", "--output", metavar="MODULE.py", help="default: standard output")


def _kernel_options(command: argparse.ArgumentParser, choices: Sequence[str]) -> None:
    add = command.add_argument_group("kernel").add_argument
    add(
        "--kernel",
        type=_kernel_name,
        choices=choices,
        metavar="NAME",
        help=f"{', '.join(choices)}; default: the first",
    )
    add(
        "--length-scale",
        type=_positives,
        metavar="L[,L...]",
        help="one, or one for each feature (default: open)",
    )
    add("--degree", type=_count, help="of the polynomial kernel")
    add("--alpha", type=_positive, help="of the rational quadratic kernel (default: 1)")
    add("--on", metavar="EXPR,...", help="the functions of the coordinates that the kernel sees")


def _reading_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading").add_argument
    add("--columns", **_PAIRS, metavar="HEADING=NAME", help="what the file calls a column, such as Year=t")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',', where the numbers leave it open")
    add("--encoding", default="utf-8", help="default: %(default)s")


def _pairs(text: str) -> list[tuple[str, str]]:
    """`a=1,b=2`. A comma parts two pairs only after a value, so a heading may hold one."""
    pairs = re.findall(r"([^=]+)=([^=,]+)(?:,|$)", text)
    if not pairs or ",".join(map("=".join, pairs)) != text:
        raise argparse.ArgumentTypeError(f"expected pairs such as a=b or a=b,c=d, not {text!r}")
    return [(key.strip(), value.strip()) for key, value in pairs]


def _number(text: str, kind: type, least: float, wanted: str) -> float:
    try:
        if least <= (value := kind(text)) < math.inf:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected {wanted}, not {text!r}")


_whole = partial(_number, kind=int, least=0, wanted="a whole number")
_count = partial(_number, kind=int, least=1, wanted="a whole number from 1")
_size = partial(_number, kind=float, least=0, wanted="a number from 0")
_positive = partial(_number, kind=float, least=math.ulp(0), wanted="a positive number")
_finite = partial(_number, kind=float, least=-sys.float_info.max, wanted="a finite number")
_MANY: dict[str, Any] = {"action": "append", "default": []}
_PAIRS: dict[str, Any] = {"action": "extend", "default": [], "type": _pairs}


def _positives(text: str) -> float | list[float]:
    values = [_positive(part) for part in text.split(",")]
    return values[0] if len(values) == 1 else values


def _kernel_name(text: str) -> str:
    """`RationalQuadratic`, as Python spells it, is understood too."""
    return next(
        (name for name in (*KERNELS, "none") if name.replace("-", "") == re.sub("[-_]", "", text.lower())),
        text,
    )
