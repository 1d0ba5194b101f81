"""The parser of all commands."""

import argparse
import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from symham import __version__
from symham.cli.options import PAIRS

# Each has `add_options` in `symham.cli.options.<name>`, and `run` in `symham.cli.<name>`.
COMMANDS = ("demo", "check", "generate", "fit", "discover", "predict", "simulate", "export")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"symham: error: {message}. See `{self.prog} --help`.\n")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """The options. argparse would take the value in `--force -p` for an option, so it is attached first."""
    parser, commands = _parsers()
    actions = commands[arguments[0]]._actions if arguments and arguments[0] in commands else []
    with_value = {
        action.option_strings[-1] for action in actions if action.option_strings and action.nargs is None
    }
    attached: list[str] = []
    for argument in arguments:
        if attached and attached[-1] in with_value and re.match(r"-[^-]", argument):
            attached[-1] += f"={argument}"
        else:
            attached.append(argument)
    return parser.parse_args(attached or ["--help"])


def _parsers() -> tuple[_Parser, dict[str, Any]]:
    parser = _Parser(
        prog="symham", description="Learn Hamiltonian dynamics from data. Start with `symham demo`."
    )
    parser.add_argument("--version", action="version", version=f"symham {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")
    for name in COMMANDS:
        options = import_module(f"symham.cli.options.{name}")
        command = commands.add_parser(name, help=options.__doc__, description=options.__doc__)
        options.add_options(command)
        command.add_argument("--set", **PAIRS, metavar="NAME=VALUE", help="give a parameter another value")
        command.add_argument("--json", action="store_true", help="write JSON, for scripts")
    return parser, commands.choices
