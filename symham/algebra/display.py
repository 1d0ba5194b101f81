"""Results that are plain lists and dicts, and that notebooks show as LaTeX."""

from typing import Any

import sympy as sp


class Listing(list[Any]):
    def _repr_latex_(self) -> str:
        return f"${sp.latex([*self])}$"


class Lookup(dict[Any, Any]):
    def _repr_latex_(self) -> str:
        return f"${sp.latex({**self})}$"
