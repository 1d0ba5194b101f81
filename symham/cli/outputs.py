"""What the commands write: reports, tables and source, to standard output or safely to a file."""

import codecs
import csv
import json
import math
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from symham.errors import FileError
from symham.runtime.atomic import replacing

ROWS_AT_ONCE = 20_000


def check_output(output: str | None, *inputs: str | None) -> None:
    """Before any long work, refuse an output that cannot be written or that would replace an input."""
    if output is None:
        return
    path = Path(output)
    if path.is_dir():
        raise FileError(f"Cannot write {output!r}: it is a folder. Name a file.")
    if not path.parent.is_dir():
        raise FileError(f"Cannot write {output}: there is no folder {path.parent}.")
    if any(
        source and path.is_file() and os.path.isfile(source) and path.samefile(source) for source in inputs
    ):
        raise FileError(f"The output {output} would replace an input of this command. Name another file.")


@contextmanager
def _destination(output: str | None) -> Iterator[Any]:
    if output in (None, "-"):
        yield sys.stdout
    else:
        with replacing(str(output)) as stream:
            yield codecs.getwriter("utf-8")(stream)


def report(options: Namespace, text: str, facts: Mapping[str, Any]) -> None:
    """Print the text for people, or the facts for scripts."""
    print(json.dumps(plain(facts), indent=2) if options.json else text)


def note(text: str) -> None:
    """A remark beside the output."""
    print(f"symham: {text}", file=sys.stderr)


def plain(value: Any) -> Any:
    """A value in JSON's terms. Expressions become text, and numbers that are not finite become null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if is_dataclass(value) and not hasattr(value, "_repr_latex_"):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(getattr(key, "name", key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def write_source(options: Namespace, source: str) -> None:
    """Write a generated module."""
    if options.output or not options.json:
        with _destination(options.output) as stream:
            stream.write(source)
    if options.json:
        report(options, "", {"output": options.output} if options.output else {"source": source})


def write_table(options: Namespace, table: Mapping[str, np.ndarray]) -> None:
    """Write columns as CSV, or as a JSON object of lists, with every bit of every number."""
    with _destination(options.output) as stream:
        if options.json:
            stream.write(json.dumps({name: column.tolist() for name, column in table.items()}) + "\n")
            return
        # A spreadsheet would take a name that starts with one of these for a formula.
        headings = [f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name for name in table]
        columns = list(table.values())
        csv.writer(stream, lineterminator="\n").writerow(headings)
        for start in range(0, len(columns[0]), ROWS_AT_ONCE):
            cells = (map(repr, column[start : start + ROWS_AT_ONCE].tolist()) for column in columns)
            stream.write("\n".join(map(",".join, zip(*cells, strict=True))) + "\n")
