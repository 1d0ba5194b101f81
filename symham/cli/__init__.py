"""The command line. Each command is a module with `run(options)`, imported only when it is asked for."""

import atexit
import gc
import io
import json
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from symham.cli.parser import parse
from symham.errors import InputError, SymhamError

FAILED, MISTAKEN, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, by default the process's own, and return its exit status."""
    if arguments is None:
        _collect_less_garbage()
    _write_any_name()
    options = parse(sys.argv[1:] if arguments is None else arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = import_module(f"symham.cli.{options.command}").run(options)
            sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python's last flush must find somewhere to write.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (SymhamError, OSError, MemoryError) as error:
        message = str(error) or "There is not enough memory."
        print(
            json.dumps({"error": message}) if options.json else f"symham: error: {message}", file=sys.stderr
        )
        return MISTAKEN if isinstance(error, InputError) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED


def _write_any_name() -> None:
    """Redirected output is UTF-8, as files are. A terminal that lacks a letter shows its escape."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


def _collect_less_garbage() -> None:
    """Searching the libraries' objects, as they load and again at exit, is a quarter of a short command."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"symham: warning: {message}", file=sys.stderr)
