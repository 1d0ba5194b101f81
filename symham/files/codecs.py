"""The shapes of which a schema is built. Each turns one kind of value into JSON, and back with checks."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import sympy as sp

from symham.algebra.expressions import size
from symham.errors import FileError, LimitError
from symham.files.expressions import ExpressionWriter

MAX_WRITTEN_OUT = 5_000_000

POOLS = {"floats": np.dtype("<f8"), "integers": np.dtype("<i8")}


class Writer:
    """Collects what stands beside the JSON: a table of expressions, and all arrays in two flat pools."""

    def __init__(self) -> None:
        self.expressions = ExpressionWriter()
        self.arrays: dict[str, list[np.ndarray]] = {pool: [np.empty(0, kind)] for pool, kind in POOLS.items()}

    def pools(self) -> dict[str, np.ndarray]:
        return {pool: np.concatenate(arrays, dtype=POOLS[pool]) for pool, arrays in self.arrays.items()}


class Reader:
    """The same, from a file. It counts what is taken, so that a small file cannot stand for a huge model."""

    def __init__(self, expressions: list[sp.Basic], pools: Mapping[str, np.ndarray]) -> None:
        if any(pools[pool].dtype != kind or pools[pool].ndim != 1 for pool, kind in POOLS.items()):
            raise ValueError("its numbers are of the wrong type")
        self.expressions, self.pools = expressions, pools
        self.operations, self.taken = 0, dict.fromkeys(POOLS, 0)


class Codec(Protocol):
    def written(self, value: Any, writer: Writer) -> Any: ...

    def read(self, item: Any, reader: Reader) -> Any: ...


def _require(item: Any, *kinds: type) -> Any:
    if type(item) not in kinds:
        raise ValueError(f"{str(item)[:40]!r} stands where a {kinds[0].__name__} belongs")
    return item


@dataclass(frozen=True)
class Scalar:
    """A string, a truth value or a number. A whole number may stand for a float."""

    kind: type

    def written(self, value: Any, writer: Writer) -> Any:
        return self.kind(value)

    def read(self, item: Any, reader: Reader) -> Any:
        return self.kind(_require(item, self.kind, int if self.kind is float else self.kind))


@dataclass(frozen=True)
class Expression:
    """The index of a node in the table of expressions."""

    kind: type = sp.Basic

    def written(self, value: Any, writer: Writer) -> int:
        return writer.expressions.add(sp.sympify(value, strict=True))

    def read(self, item: Any, reader: Reader) -> sp.Basic:
        if _require(item, int) < 0 or not isinstance(expression := reader.expressions[item], self.kind):
            raise ValueError(f"expression {item} is no {self.kind.__name__}")
        reader.operations += size(expression)
        if reader.operations > MAX_WRITTEN_OUT:
            raise LimitError(f"Its expressions have over {MAX_WRITTEN_OUT:,} operations, which is the limit.")
        return expression


@dataclass(frozen=True)
class Numbers:
    """An array: ``{"start": ..., "shape": [...]}`` in one of the pools."""

    pool: str

    def written(self, value: np.ndarray, writer: Writer) -> dict[str, Any]:
        place = {"start": sum(map(len, arrays := writer.arrays[self.pool])), "shape": value.shape}
        arrays.append(value.ravel())
        return place

    def read(self, item: Any, reader: Reader) -> np.ndarray:
        start, shape, numbers = item["start"], item["shape"], reader.pools[self.pool]
        if len(shape) > 3 or not all(0 <= _require(n, int) < 2**40 for n in (start, *shape)):
            raise ValueError("an array's shape is malformed")
        reader.taken[self.pool] += (count := math.prod(shape))
        if max(start + count, reader.taken[self.pool]) > len(numbers):
            raise ValueError("an array is larger than the numbers that are there")
        return numbers[start : start + count].reshape(shape)


@dataclass(frozen=True)
class Many:
    """A list of like items, which is read as a tuple."""

    item: Codec

    def written(self, value: Any, writer: Writer) -> list[Any]:
        return [self.item.written(x, writer) for x in value]

    def read(self, item: Any, reader: Reader) -> tuple[Any, ...]:
        return tuple(self.item.read(x, reader) for x in _require(item, list))


@dataclass(frozen=True)
class Pair:
    first: Codec
    second: Codec

    def written(self, value: Any, writer: Writer) -> list[Any]:
        return [self.first.written(value[0], writer), self.second.written(value[1], writer)]

    def read(self, item: Any, reader: Reader) -> tuple[Any, Any]:
        first, second = _require(item, list)
        return self.first.read(first, reader), self.second.read(second, reader)


@dataclass(frozen=True)
class Keyed:
    """A mapping, as a list of pairs."""

    key: Codec
    value: Codec

    def written(self, value: Any, writer: Writer) -> list[Any]:
        return Many(Pair(self.key, self.value)).written(value.items(), writer)

    def read(self, item: Any, reader: Reader) -> dict[Any, Any]:
        return dict(Many(Pair(self.key, self.value)).read(item, reader))


@dataclass(frozen=True)
class OneOrMany:
    item: Codec

    def written(self, value: Any, writer: Writer) -> Any:
        return (Many(self.item) if isinstance(value, tuple) else self.item).written(value, writer)

    def read(self, item: Any, reader: Reader) -> Any:
        return (Many(self.item) if isinstance(item, list) else self.item).read(item, reader)


@dataclass(frozen=True)
class Maybe:
    item: Codec

    def written(self, value: Any, writer: Writer) -> Any:
        return None if value is None else self.item.written(value, writer)

    def read(self, item: Any, reader: Reader) -> Any:
        return None if item is None else self.item.read(item, reader)


class Record:
    """An object with named keys. A key that a file lacks takes its default, and an unknown one is refused.

    Args:
        build: Makes the value from its keys.
        parts: Gives the keys that are not simply the value's attributes.
        **keys: The shape of each key.
    """

    def __init__(
        self,
        build: Callable[..., Any],
        parts: Callable[[Any], dict[str, Any]] = lambda _: {},
        /,
        **keys: Codec,
    ) -> None:
        self.build, self.parts, self.keys = build, parts, keys

    def written(self, value: Any, writer: Writer) -> dict[str, Any]:
        parts = self.parts(value)
        return {
            key: codec.written(parts[key] if key in parts else getattr(value, key), writer)
            for key, codec in self.keys.items()
        }

    def read(self, item: Any, reader: Reader) -> Any:
        if unknown := _require(item, dict).keys() - self.keys.keys():
            raise ValueError(f"the key {min(unknown)[:40]!r} is unknown")
        return self.build(**{key: self.keys[key].read(part, reader) for key, part in item.items()})


class Choice:
    """One of several records, named by its key ``"kind"``. With ``subclasses``, one is saved as its base."""

    def __init__(self, subclasses: bool = False) -> None:
        self._subclasses = subclasses
        self._records: dict[str, Record] = {}
        self._kinds: dict[type, str] = {}

    def add(self, kind: str, of: type, record: Record) -> None:
        self._records[kind], self._kinds[of] = record, kind

    def written(self, value: Any, writer: Writer) -> dict[str, Any]:
        bases = type(value).__mro__ if self._subclasses else [type(value)]
        if not (kinds := [self._kinds[base] for base in bases if base in self._kinds]):
            raise FileError(f"A model file cannot hold a {type(value).__name__}.")
        return {"kind": kinds[0], **self._records[kinds[0]].written(value, writer)}

    def read(self, item: Any, reader: Reader) -> Any:
        keys = dict(_require(item, dict))
        if (kind := keys.pop("kind")) not in self._records:
            raise ValueError(f"{str(kind)[:40]!r} is unknown")
        return self._records[kind].read(keys, reader)
