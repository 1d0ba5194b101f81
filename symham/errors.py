"""The errors that symham raises, and its warnings."""

import sys
import warnings


class SymhamError(Exception):
    """The root of every error that symham raises."""


class InputError(SymhamError, ValueError):
    """An argument has the wrong shape, type or value."""


class DeclarationError(InputError):
    """A chart, bracket, metric, kernel or expression is not what it claims to be."""


class FileError(InputError):
    """A model or data file cannot be read or written."""


class LimitError(InputError):
    """The work asked for is past a stated limit, or past the free memory."""


class NumericalError(SymhamError):
    """A solver or integrator could not reach its accuracy."""


class FitWarning(UserWarning):
    """The model does not explain the data, or the data cannot settle it."""


class UndeterminedWarning(UserWarning):
    """The data cannot determine a parameter or a force's coefficient."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Give a warning at the line of the user's program that called symham."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("symham.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
