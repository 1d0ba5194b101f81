"""The record that carries pointwise mathematics from the derivation to the code generator."""

from collections.abc import Mapping
from dataclasses import dataclass

import sympy as sp


@dataclass(frozen=True)
class Routine:
    """A function of a few vectors, rendered as ``def name(*inputs, out)``.

    Attributes:
        name: The function's name in generated code.
        summary: Its docstring.
        inputs: For each vector argument, the symbols that its entries stand for.
        outputs: What is written to ``out[0]``, ``out[1]``, and so on. A condition is written as 1 or 0.
    """

    name: str
    summary: str
    inputs: Mapping[str, tuple[sp.Symbol, ...]]
    outputs: tuple[sp.Basic, ...]
