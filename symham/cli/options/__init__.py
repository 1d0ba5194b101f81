"""A module for each command, with its summary as the docstring, and here the options that commands share.

Nothing heavy is imported, so that `--help` answers at once.
"""

import argparse
import math
import re
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

KERNELS = ("gaussian", "matern32", "matern52", "rational-quadratic", "inverse-multiquadric", "polynomial")
HOLDS = ("step", "linear", "smooth")
SYSTEM = "a name from the catalogue (see `symham demo --list`), or a Python file that defines `system`"
MODEL = "a file that `symham fit` wrote; or, for exact dynamics, a SYSTEM that has a `hamiltonian`"
TABLE = "CSV, TSV, a whitespace table or .npz"
MANY: dict[str, Any] = {"action": "append", "default": []}


def kernel_options(command: argparse.ArgumentParser, choices: Sequence[str]) -> None:
    add = command.add_argument_group("kernel").add_argument
    add(
        "--kernel",
        type=_kernel_name,
        choices=choices,
        metavar="NAME",
        help=f"{', '.join(choices)}; default: the first, unless a fit may choose its own",
    )
    add(
        "--length-scale",
        type=_positives,
        metavar="L[,L...]",
        help="one, or one for each feature (default: open)",
    )
    add("--degree", type=count, help="of the polynomial kernel")
    add("--alpha", type=positive, help="of the rational quadratic kernel (default: 1)")
    add("--on", metavar="EXPR,...", help="the functions of the coordinates that the kernel sees")


def model_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add(
        "--force",
        **MANY,
        metavar="EXPR,...",
        help="a vector field to add to exact dynamics, such as '0,u-p/10'",
    )
    add("--input", **MANY, type=named, metavar="NAME[=EXPR]", help="an input: a column, or a formula in t")


def record_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--hold", choices=HOLDS, help="how inputs run between rows (default: as fitted, or linear)")
    add("--measured", **MANY, metavar="HEADING", help="the column of each quantity that the fit measured")


def reading_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading").add_argument
    add(
        "--columns",
        action="extend",
        default=[],
        type=_columns,
        metavar="HEADING=NAME",
        help="a column's heading, as in Year=t, or position, as in @1=t; or all in turn, as in t,_,q,p",
    )
    add("--window", type=_window, metavar="START:END", help="read only these times; an end may be left out")
    add("--rate", type=positive, help="rows in a unit of time, for a table with no times")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',', where the numbers leave it open")
    add("--encoding", default="utf-8", help="default: %(default)s")


def _pairs(text: str) -> list[tuple[str, str]]:
    """`a=1,b=2`. A comma parts two pairs only after a value, so a heading may hold one."""
    pairs = re.findall(r"([^=]+)=([^=,]+)(?:,|$)", text)
    if not pairs or ",".join(map("=".join, pairs)) != text:
        raise argparse.ArgumentTypeError(f"expected pairs such as a=b or a=b,c=d, not {text!r}")
    return [(key.strip(), value.strip()) for key, value in pairs]


def _columns(text: str) -> Sequence[tuple[str | int, str]]:
    if "=" not in text and "," in text:
        return [(k, name) for k, name in enumerate(map(str.strip, text.split(","))) if name not in ("", "_")]
    return [
        (int(key[1:]) - 1 if re.fullmatch(r"@[1-9]\d*", key) else key, name) for key, name in _pairs(text)
    ]


def _window(text: str) -> tuple[float | None, ...]:
    if len(ends := re.split("[:,]", text)) != 2:
        raise argparse.ArgumentTypeError(f"expected two times such as 2:10, 2: or :10, not {text!r}")
    return tuple(finite(end) if end.strip() else None for end in ends)


def span(text: str) -> tuple[float | None, ...]:
    return _window(text) if ":" in text else (None, finite(text))


def named(text: str) -> tuple[str, str]:
    """`a=b`, or `a` alone."""
    name, _, value = text.partition("=")
    return name.strip(), value.strip()


def _number(text: str, kind: type, least: float, wanted: str) -> float:
    try:
        if least <= (value := kind(text)) < math.inf:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected {wanted}, not {text!r}")


whole = partial(_number, kind=int, least=0, wanted="a whole number")
count = partial(_number, kind=int, least=1, wanted="a whole number from 1")
size = partial(_number, kind=float, least=0, wanted="a number from 0")
positive = partial(_number, kind=float, least=math.ulp(0), wanted="a positive number")
finite = partial(_number, kind=float, least=-sys.float_info.max, wanted="a finite number")
PAIRS: dict[str, Any] = {"action": "extend", "default": [], "type": _pairs}


def _positives(text: str) -> float | list[float]:
    values = [positive(part) for part in text.split(",")]
    return values[0] if len(values) == 1 else values


def _kernel_name(text: str) -> str:
    """`RationalQuadratic`, as Python spells it, is understood too."""
    return next(
        (name for name in (*KERNELS, "none") if name.replace("-", "") == re.sub("[-_]", "", text.lower())),
        text,
    )
