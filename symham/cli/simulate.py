"""`symham simulate`."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np

from symham.cli.inputs import dynamics_of, reading
from symham.cli.notation import number
from symham.cli.outputs import check_output, write_table
from symham.errors import InputError
from symham.runtime import memory
from symham.tables.columns import listed
from symham.tables.data import names_of, run_name, time_name


def run(options: Namespace) -> None:
    check_output(options.output, options.model, options.data)
    if bool(options.data) == bool(options.start):
        raise InputError("Give the starts either with --start, as in --start 1,0, or in a file.")
    if options.time == 0:
        raise InputError("--time must not be 0, which is the time of the start.")
    dynamics = dynamics_of(options)
    names = names_of(dynamics.system)
    if options.data:
        starts = reading(options).table(options.data, names, names).stacked(names)
    else:
        starts = np.array([_start(text, names) for text in options.start])
    rows = len(starts) * (options.steps + 1)
    memory.require(8 * rows * (len(names) + 3), f"A table of {rows:,} rows", "Ask for fewer --steps.")
    t = np.arange(options.steps + 1) * options.time / options.steps
    paths = dynamics.simulate(starts, t, tolerance=options.tolerance)
    headings, columns = [time_name(names), *names], [np.tile(t, len(starts)), *paths.reshape(rows, -1).T]
    if len(starts) > 1:
        headings, columns = (
            [run_name(names), *headings],
            [np.repeat(np.arange(len(starts)), len(t)), *columns],
        )
    write_table(options, headings, columns)


def _start(text: str, names: Sequence[str]) -> list[float]:
    """A state typed as `1,0` or as `p=0,q=1`."""
    values = text.split(",")
    if "=" in text:
        named = {name.strip(): value for name, _, value in (pair.rpartition("=") for pair in values)}
        values = (
            [named[name] for name in names] if len(values) == len(names) and set(named) == set(names) else []
        )
    if len(values) != len(names):
        raise InputError(f"--start {text!r} must give one value for each of {listed(names)}.")
    return [number(value, "--start") for value in values]
