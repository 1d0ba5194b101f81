"""Formulas typed in options, such as `p^2/(2*m) - cos(q)`. They are read as arithmetic, and never run."""

import ast
import re
from collections.abc import Iterable
from typing import Any

import sympy as sp

from symham.algebra.expressions import shown, time
from symham.algebra.functions import DEFINITIONS, PRIMITIVES
from symham.errors import InputError, LimitError
from symham.files.growth import Growth, growth_of
from symham.tables.columns import listed

_FUNCTIONS: dict[str, Any] = {function.__name__.lower(): function for function in (*PRIMITIVES, *DEFINITIONS)}
_FUNCTIONS |= {"ln": sp.log, "arcsin": sp.asin, "arccos": sp.acos, "arctan": sp.atan}
_CONSTANTS = {"pi": sp.pi, "E": sp.E}
_MINUS_ONE, _HALF = Growth.of_atom(sp.S.NegativeOne), Growth.of_atom(sp.S.Half)


def formulas(text: str, symbols: Iterable[sp.Symbol], option: str) -> list[sp.Expr]:
    """The formulas, parted by commas, that were given for an option."""
    reader = _Reader(symbols)
    try:
        tree = ast.parse(reader.as_python(text), mode="eval").body
        return [
            reader.read(part).value
            for part in (tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree])
        ]
    except LimitError as error:
        raise LimitError(f"{option} {shown(text, 80)}: {error}") from None
    except (SyntaxError, RecursionError):
        problem = "it is not a formula. Write it like 'p^2/(2*m) - cos(q)'"
    except (ValueError, TypeError, ZeroDivisionError) as error:
        problem = str(error)
    raise InputError(f"{option} {shown(text, 80)}: {problem}.")


def formula(text: str, symbols: Iterable[sp.Symbol], option: str) -> sp.Expr:
    """The one formula that was given for an option."""
    found = formulas(text, symbols, option)
    if len(found) != 1:
        raise InputError(
            f"{option} takes one formula, but {text!r} has {len(found)}. The decimal mark is a point."
        )
    return found[0]


def number(text: str, option: str) -> float:
    """A number, which may be written like `pi/2`."""
    value = formula(text, (), option)
    if not value.is_real:
        raise InputError(f"{option} {text!r}: it is not a finite real number.")
    return float(value)


class _Reader:
    def __init__(self, symbols: Iterable[sp.Symbol]) -> None:
        self.symbols = {f"_{index}_": symbol for index, symbol in enumerate(symbols)}

    def as_python(self, text: str) -> str:
        """Symbols become placeholders first, since a name such as `lambda` or `q_{1}` is not Python."""
        placeholders = {name: key for key, s in self.symbols.items() if s == time for name in ("t", "time")}
        placeholders |= {symbol.name: key for key, symbol in self.symbols.items() if symbol != time}
        if placeholders:
            names = "|".join(map(re.escape, sorted(placeholders, key=len, reverse=True)))
            text = re.sub(rf"(?<![\w.])({names})(?![\w(])", lambda match: placeholders[match[1]], text)
        return text.replace("^", "**").strip()

    def read(self, node: ast.expr) -> Growth:
        match node:
            case ast.Constant(int(value) | float(value)) if not isinstance(value, bool):
                return Growth.of_atom(sp.Number(value))
            case ast.Name(name) if name in self.symbols or name in _CONSTANTS:
                return Growth.of_atom(self.symbols.get(name, _CONSTANTS.get(name)))
            case ast.Name(name):
                known = listed([symbol.name for symbol in self.symbols.values()])
                raise ValueError(
                    f"{name!r} is not " + (f"one of the symbols {known}" if known else "a number")
                )
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return growth_of(sp.Mul, [_MINUS_ONE, self.read(operand)])
            case ast.BinOp(_, ast.Add() | ast.Sub(), _):
                return growth_of(sp.Add, self._terms(node))
            case ast.BinOp(left, ast.Mult(), right):
                return growth_of(sp.Mul, [self.read(left), self.read(right)])
            case ast.BinOp(left, ast.Div(), right):
                return growth_of(sp.Mul, [self.read(left), growth_of(sp.Pow, [self.read(right), _MINUS_ONE])])
            case ast.BinOp(left, ast.Pow(), right):
                return growth_of(sp.Pow, [self.read(left), self.read(right)])
            case ast.Call(ast.Name("sqrt"), [argument], []):
                return growth_of(sp.Pow, [self.read(argument), _HALF])
            case ast.Call(ast.Name(name), [_, *_] as arguments, []):
                if name.lower() not in _FUNCTIONS:
                    raise ValueError(f"{name!r} is not a known function. A product needs its *")
                return growth_of(_FUNCTIONS[name.lower()], [self.read(argument) for argument in arguments])
        raise SyntaxError

    def _terms(self, node: ast.expr) -> list[Growth]:
        """A long sum, which Python nests to the left, as one flat list."""
        terms = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
            terms.append(
                self.read(node.right if isinstance(node.op, ast.Add) else ast.UnaryOp(ast.USub(), node.right))
            )
            node = node.left
        return [self.read(node), *terms]
