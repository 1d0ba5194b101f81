"""`symham simulate`."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp

from symham.cli.inputs import reading
from symham.cli.models import Record, dynamics_of, given_inputs, values_at
from symham.cli.notation import formula, number
from symham.cli.outputs import check_output, write_table
from symham.errors import InputError, NumericalError
from symham.model.dynamics import Dynamics
from symham.runtime import memory
from symham.tables import data
from symham.tables.columns import listed
from symham.tables.runs import runs_in
from symham.tables.table import Table

STEPS = 200
DIRECTIONS = {"up": 1, "down": -1, None: 0}

Path = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class _Batch:
    """Starts that share their inputs, and the times of the record that these come from, if any."""

    starts: np.ndarray
    inputs: dict[sp.Symbol, Any]
    recorded: np.ndarray = field(default_factory=lambda: np.zeros(1))
    table: Table | None = None

    def measured(self, names: Sequence[str]) -> dict[str, Path]:
        """The times and values of those coordinates that the record holds."""
        if (table := self.table) is None:
            return {}
        return {x: (table.times(), table.numbers(x, gaps=True)) for x in names if not table.lacks([x])}


def run(options: Namespace) -> None:
    check_output(options.output, options.model, options.data, options.record)
    _check(options)
    if options.figure:
        from symham.cli import figures

        figures.check_figure(options.figure, options.model, options.data, options.record)
    dynamics = dynamics_of(options)
    batches = list(_batches(options, dynamics))
    paths = [path for batch in batches for path in _paths(options, dynamics, batch)]
    names = data.names_of(dynamics.system)
    t, z = map(np.concatenate, zip(*paths, strict=True))
    columns = {data.time_name(names): t, **dict(zip(names, z.T, strict=True))}
    if len(paths) > 1:
        columns = {
            data.run_name(names): np.repeat(np.arange(len(paths)), [len(t) for t, _ in paths])
        } | columns
    owners = [batch for batch in batches for _ in batch.starts]
    for symbol in dynamics.inputs:
        values = [values_at(batch.inputs[symbol], t) for batch, (t, _) in zip(owners, paths, strict=True)]
        columns[symbol.name] = np.concatenate(values)
    if options.figure:
        chart, section = dynamics.system.chart, options.section
        figures.save_figure(
            figures.section_figure(chart, paths, formula(section, dynamics.symbols, "--section"))
            if section
            else figures.paths_figure(chart, paths, batches[0].measured(names)),
            options.figure,
        )
    write_table(options, columns)


def _check(options: Namespace) -> None:
    if sum(map(bool, (options.data, options.start, options.lead))) != 1:
        raise InputError(
            "Give the starts in one way: with --start, as in --start 1,0, in a file, or with --lead."
        )
    if not (options.time or options.record):
        raise InputError("Give the last time with --time, or a --record to follow.")
    for option, needed in (("lead", "record"), ("hold", "record"), ("direction", "section")):
        if getattr(options, option) and not getattr(options, needed):
            raise InputError(f"--{option} needs --{needed}.")


def _batches(options: Namespace, dynamics: Dynamics) -> Iterator[_Batch]:
    """One for each run of the record, or else one in all."""
    names = data.names_of(dynamics.system)
    if not options.record:
        given = given_inputs(options, dynamics)
        for u in (u for u in dynamics.inputs if u not in given):
            raise InputError(f"Give the input {u.name} with --input {u.name}=EXPR, or in a --record.")
        yield _Batch(_starts(options, names, reading(options)), given)
        return
    record = Record(options, dynamics, options.record, None if options.lead else (), timed=True)
    runs, t = runs_in(record.table), record.table.times()
    if options.lead:
        for rows in runs:
            if len(rows) <= options.lead and not options.time:
                raise InputError(
                    f"--lead {options.lead} takes all {len(rows):,} rows, so give the last --time."
                )
            signals, lead = record.signals(rows), min(options.lead, len(rows))
            yield _Batch(record.states(rows[:lead], signals)[-1:], signals, t[rows[lead - 1 :]], record.table)
        return
    starts = _starts(options, names, data.Reading(decimal=options.decimal, encoding=options.encoding))
    if len(runs) > 1 and len(starts) not in (1, len(runs)):
        raise InputError(f"The record has {len(runs)} runs, so give one start or as many, not {len(starts)}.")
    for k, rows in enumerate(runs):
        yield _Batch(
            starts if len(runs) == 1 else starts[[k % len(starts)]],
            record.signals(rows),
            t[rows],
            record.table,
        )


def _starts(options: Namespace, names: Sequence[str], read: data.Reading) -> np.ndarray:
    if options.data:
        return read.table(options.data, names, names).stacked(names)
    return np.array([_start(text, names) for text in options.start])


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


def _times(options: Namespace, batch: _Batch) -> np.ndarray:
    first, last = options.time or (None, None)
    if options.lead and first is not None:
        raise InputError("With --lead, the first time is that of the lead's last row.")
    first, last = batch.recorded[0] if first is None else first, batch.recorded[-1] if last is None else last
    if first == last:
        raise InputError(f"The last time must not be {first:g}, which is the time of the start.")
    if options.record and not options.steps and batch.recorded[0] <= last <= batch.recorded[-1]:
        between = batch.recorded[(batch.recorded - first) * (last - batch.recorded) > 0]
        return np.r_[first, between if first < last else between[::-1], last]
    steps = options.steps or STEPS
    rows = len(batch.starts) * (steps + 1)
    memory.require(
        16 * rows * (batch.starts.shape[1] + 3), f"A table of {rows:,} rows", "Ask for fewer --steps."
    )
    return np.r_[first + np.arange(steps) * (last - first) / steps, last]


def _paths(options: Namespace, dynamics: Dynamics, batch: _Batch) -> list[Path]:
    """Each start's times and states: at the output times and at its stop, or on the section."""
    t, settings = _times(options, batch), {"inputs": batch.inputs, "tolerance": options.tolerance}
    if options.section:
        section = formula(options.section, dynamics.symbols, "--section")
        return dynamics.crossings(
            batch.starts, t[[0, -1]], section, DIRECTIONS[options.direction], **settings
        )
    until = formula(options.until, dynamics.symbols, "--until") if options.until else None
    paths = []
    for states in dynamics.simulate(batch.starts, t, until=until, **settings):
        count = np.count_nonzero(~np.isnan(states[:, 0]))
        when, where = t[:0], states[:0]
        if until is not None and count < len(t):
            with suppress(NumericalError):  # The flow may end soon after its stop.
                when, where = dynamics.crossings(
                    states[count - 1], t[count - 1 : count + 1], until, **settings
                )
        paths.append((np.r_[t[:count], when[:1]], np.r_[states[:count], where[:1]]))
    return paths
