"""What the commands take: a system by name or from a file, a kernel and forces from options, a table."""

import runpy
import sys
import traceback
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import sympy as sp

import symham as sh
from symham.cli.notation import formulas, number
from symham.declare.lagrangian import LagrangianSystem
from symham.declare.system import System
from symham.dynamics.inputs import declared_inputs
from symham.errors import FileError, InputError, SymhamError
from symham.kernels import with_length_scale
from symham.runtime.states import SingularStateError
from symham.tables.columns import listed
from symham.tables.data import Reading, names_of
from symham.tables.table import Table


def catalogue_name(text: str) -> str | None:
    """The entry that `text` names, in any letter case and with hyphens or underscores."""
    name = text.lower().replace("-", "_")
    return name if name in sh.catalog.names() else None


def no_such_system(text: str, alternative: str = "") -> InputError:
    """The error for a name that the catalogue lacks."""
    close = get_close_matches(text.lower(), sh.catalog.names(), n=1)
    hint = f"Did you mean {close[0]}?" if close else f"The catalogue has {', '.join(sh.catalog.names())}."
    return InputError(f"{text!r} is not a system of the catalogue{alternative}. {hint}")


def declaration(source: str, changes: Iterable[tuple[str, str]] = ()) -> dict[str, Any]:
    """What a catalogue entry or a Python file defines: `system`, and maybe `hamiltonian` and more."""
    if source.lower().endswith(".py"):
        names = _run_file(source)
    elif name := catalogue_name(source):
        names = {"system": sh.catalog.get(name)}
    else:
        raise no_such_system(source, " or a .py file")
    if isinstance(example := names.get("system"), sh.catalog.Example):
        names = {"hamiltonian": example.hamiltonian} | names | {"system": example.system}
    if not isinstance(system := names.get("system"), System):
        raise InputError(
            f"{source} must define `system`, as in: system = symham.PoissonSystem(coordinates, bracket)"
        )
    return names | {"system": system.with_parameters(new_values(changes, system.parameters))}


def _run_file(path: str) -> dict[str, Any]:
    """Run the user's own declaration as Python would, but keep what it prints out of the command's output."""
    if not Path(path).is_file():
        raise FileError(f"Cannot read {path}: there is no such file.")
    sys.path.insert(0, folder := str(Path(path).resolve().parent))
    try:
        with redirect_stdout(sys.stderr):
            return runpy.run_path(path, run_name="declaration")
    except SyntaxError as error:
        raise InputError(f"{error.filename or path}, line {error.lineno or 1}: {error.msg}.") from error
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
        ]
        cause = error if isinstance(error, SymhamError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{path}, line {lines[-1]}: {cause}" if lines else f"{path}: {cause}") from error
    finally:
        sys.path.remove(folder)


def new_values(changes: Iterable[tuple[str, str]], parameters: Iterable[sp.Symbol]) -> dict[sp.Symbol, float]:
    """The pairs of `--set`, keyed by symbol."""
    symbols = {symbol.name: symbol for symbol in parameters}
    for name, _ in changes:
        if name not in symbols:
            raise InputError(f"--set {name}: the parameters are {listed(list(symbols)) or 'none'}.")
    return {symbols[name]: number(value, "--set") for name, value in changes}


def kernel_of(options: Namespace, names: Mapping[str, Any], symbols: Iterable[sp.Symbol]) -> Any:
    """The kernel that the options describe, or else the one that the declaration defines, if any."""
    settings = {
        key: x for key in ("length_scale", "degree", "alpha") if (x := getattr(options, key)) is not None
    }
    if options.kernel == "none":
        if settings or options.on:
            raise InputError("--kernel none takes no other option of the kernel.")
        return False
    if not (options.kernel or settings or options.on):
        return names.get("kernel")
    if isinstance(names.get("kernel"), sh.Kernel) and not (
        options.kernel or options.on or options.degree or options.alpha
    ):
        return with_length_scale(names["kernel"], options.length_scale)
    name = options.kernel or "gaussian"
    for setting, owner in (("degree", "polynomial"), ("alpha", "rational-quadratic")):
        if setting in settings and name != owner:
            raise InputError(f"--{setting} belongs to --kernel {owner}.")
    if name == "polynomial" and "degree" not in settings:
        raise InputError("--kernel polynomial needs --degree.")
    kernel = getattr(sh.kernels, name.title().replace("-", ""))(**settings)
    return kernel.on(formulas(options.on, symbols, "--on")) if options.on else kernel


def inputs_of(options: Namespace, names: Mapping[str, Any]) -> list[sp.Symbol]:
    """The inputs that the declaration lists, and then those that only `--input` names."""
    known = declared_inputs(names.get("inputs"), names["system"].symbols)
    own = {symbol.name: symbol for symbol in known}
    return list((own | {name: sp.Symbol(name) for name, _ in options.input if name not in own}).values())


def force_of(text: str, system: System, symbols: Iterable[sp.Symbol], option: str = "--force") -> Any:
    components = formulas(text, symbols, option)
    if isinstance(system, LagrangianSystem) and len(components) == len(system.positions):
        return system.force(components)
    if len(components) != system.dimension:
        raise InputError(f"{option} {text!r} must have one component for each of {listed(names_of(system))}.")
    return components


def reading(options: Namespace) -> Reading:
    return Reading(dict(options.columns), options.window, options.rate, options.decimal, options.encoding)


@contextmanager
def placing_errors(table: Table) -> Iterator[None]:
    """Name a faulty state by its line in the file."""
    try:
        yield
    except SingularStateError as error:
        raise InputError(f"{table.place(error.row)}: {error.problem}") from error
