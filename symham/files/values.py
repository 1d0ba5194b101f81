"""Nested values as JSON, with expressions in a table beside it and all arrays in two flat pools."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from symham.errors import FileError, LimitError
from symham.files.expressions import ExpressionWriter
from symham.files.records import RECORDS, record_for
from symham.symbolic.expressions import size

MAX_WRITTEN_OUT = 5_000_000

POOLS = {"floats": np.dtype("<f8"), "integers": np.dtype("<i8")}


class Encoder:
    """Turns values into JSON. Anything but a plain scalar becomes `{tag: content}`."""

    def __init__(self) -> None:
        self.expressions = ExpressionWriter()
        self._arrays: dict[str, list[np.ndarray]] = {
            pool: [np.empty(0, kind)] for pool, kind in POOLS.items()
        }

    def encoded(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, sp.Basic):
            return {"expression": self.expressions.add(value)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
            pool = "floats" if value.dtype.kind == "f" else "integers"
            self._arrays[pool].append(value.ravel())
            return {pool: value.shape}
        if isinstance(value, tuple | list):
            return {"tuple": list(map(self.encoded, value))}
        if isinstance(value, Mapping):
            return {"dict": [list(map(self.encoded, item)) for item in value.items()]}
        if found := record_for(value):
            name, record = found
            return {name: {field: self.encoded(item) for field, item in record.fields(value).items()}}
        raise FileError(f"A model file cannot hold a {type(value).__name__}.")

    def pools(self) -> dict[str, np.ndarray]:
        """The numbers of every array so far, in order."""
        return {pool: np.concatenate(arrays, dtype=POOLS[pool]) for pool, arrays in self._arrays.items()}


class Decoder:
    """Undoes `Encoder`. Each array takes the next numbers of its pool, so none can be read twice."""

    def __init__(self, expressions: list[sp.Basic], pools: Mapping[str, np.ndarray]) -> None:
        if any(pools[pool].dtype != kind or pools[pool].ndim != 1 for pool, kind in POOLS.items()):
            raise ValueError("its numbers are of the wrong type")
        self._expressions, self._unread = expressions, dict(pools)
        self._written_out = 0

    def decoded(self, item: Any) -> Any:
        if item is None or isinstance(item, float | str) or (isinstance(item, int) and abs(item) < 2**63):
            return item
        [(tag, content)] = item.items()
        match tag, content:
            case "expression", int(index) if index >= 0:
                return self._counted(self._expressions[index])
            case "tuple", list(items):
                return tuple(map(self.decoded, items))
            case "dict", list(pairs):
                return {self.decoded(key): self.decoded(value) for key, value in pairs}
            case _, list(shape) if tag in POOLS:
                return self._array(tag, shape)
            case _, dict(fields) if tag in RECORDS:
                return RECORDS[tag].build(**{name: self.decoded(value) for name, value in fields.items()})
        raise ValueError(f"{tag[:40]!r} is unknown or malformed")

    def _counted(self, expression: sp.Basic) -> sp.Basic:
        self._written_out += size(expression)
        if self._written_out > MAX_WRITTEN_OUT:
            raise LimitError(f"Its expressions have over {MAX_WRITTEN_OUT:,} operations, which is the limit.")
        return expression

    def _array(self, pool: str, shape: list[int]) -> np.ndarray:
        unread = self._unread[pool]
        if (
            len(shape) > 3
            or not all(type(n) is int and 0 <= n < 2**32 for n in shape)
            or math.prod(shape) > len(unread)
        ):
            raise ValueError("an array is larger than the numbers that are there")
        values, self._unread[pool] = np.split(unread, [math.prod(shape)])
        return values.reshape(shape)
