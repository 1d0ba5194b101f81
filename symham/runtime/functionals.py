"""Linear functionals on a kernel's functions, and the compiled loops that pair them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from symham.runtime.alignment import aligned
from symham.runtime.threads import chunks, parallel_map, slices

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Gradient = Callable[[Array], Array]

# Columns to a tile: a multiple of every vector width, and no power of two, whose strides share cache sets.
TILE = 144
LANES = 8

_CACHED_GRADIENTS = 2**15
_FEWEST_IN_BULK, _LEAST_BULK_COST = 128, 1e7  # Points, and nanoseconds for all.


def is_bulk(points: int, cost: float) -> bool:
    """Whether gradients at so many points, of ``cost`` nanoseconds each, are worth a loop of their own."""
    return points >= _FEWEST_IN_BULK and points * cost >= _LEAST_BULK_COST


def contiguous(array: Any) -> Array:
    """The one kind of array that compiled loops are given, so that each is compiled once."""
    return np.require(array, np.float64, ("C", "A", "W", "E"))


@dataclass(frozen=True, eq=False)
class Functionals:
    """Derivatives along r directions at each of n points, numbered point by point; or the values there.

    With one direction a point, they also stand for the function that is the sum of their representers.

    Attributes:
        points: (n, m) features.
        directions: (n, r, m).
        order: 1 for derivatives. 0 for values, whose directions are (n, 1, m) zeros.
    """

    points: Array
    directions: Array
    order: int = 1

    def __post_init__(self) -> None:
        self.__dict__.update(points=contiguous(self.points), directions=contiguous(self.directions))

    @classmethod
    def values(cls, points: Array) -> "Functionals":
        return cls(points, np.zeros((len(points), 1, points.shape[1])), order=0)

    @classmethod
    def joined(cls, sets: Sequence["Functionals"]) -> "Functionals":
        """Sets with equally many directions a point, one after the other."""
        points, directions = [s.points for s in sets], [s.directions for s in sets]
        return cls(np.concatenate(points), np.concatenate(directions), sets[0].order)

    def __len__(self) -> int:
        return len(self.points) * self.per_point

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "tiles"}

    @property
    def per_point(self) -> int:
        return self.directions.shape[1]

    @property
    def width(self) -> int:
        return self.points.shape[1]

    def take(self, indices: Indices) -> "Functionals":
        """Some of the functionals, each with a point of its own."""
        directions = self.directions.reshape(-1, 1, self.width)
        return Functionals(self.points[indices // self.per_point], directions[indices], self.order)

    def at(self, points: Indices | slice) -> "Functionals":
        """All those at some of the points."""
        return Functionals(self.points[points], self.directions[points], self.order)

    def combined(self, coefficients: Array) -> "Functionals":
        """A combination of derivatives, as one direction at each point."""
        weights = coefficients.reshape(len(self.points), 1, self.per_point)
        return Functionals(self.points, weights @ self.directions)

    @property
    def padded_length(self) -> int:
        """A length to sum over that leaves no scalar remainder. The padding has zero directions."""
        return -(-len(self) // LANES) * LANES

    @cached_property
    def tiles(self) -> Array:
        """The functionals as columns: (tiles, 2m, TILE), points before directions."""
        count, width = len(self), self.width
        flat = np.zeros((-(-count // TILE) * TILE, 2 * width))
        flat[:count, :width] = np.repeat(self.points, self.per_point, axis=0)
        flat[count:, :width] = self.points[-1] if count else 0
        flat[:count, width:] = self.directions.reshape(count, width)
        return aligned(flat.reshape(-1, TILE, 2 * width).transpose(0, 2, 1).ravel()).reshape(
            -1, 2 * width, TILE
        )


@dataclass(frozen=True, eq=False)
class PairLoops:
    """One part's kernel, with numbers for its settings, averaged in one argument over a group that keeps it.

    Attributes:
        modules: Gives the generated module for a purpose. It can be pickled, so workers generate their own.
        in_bulk: From the settings and a function, the formula's gradient at many points, or ``None``.
        settings: The formula's settings.
        formula_cost: About how many nanoseconds the formula takes for a pair on one core.
        orders: (elements, m): the group's element g takes u to ``signs[g] * u[orders[g]]``.
    """

    modules: Callable[[Any], ModuleType]
    in_bulk: Callable[[Array, Functionals], Gradient | None]
    settings: Array
    formula_cost: float
    orders: Indices
    signs: Array

    @property
    def cost(self) -> float:
        """About how many nanoseconds a pair of points takes on one core."""
        return self.formula_cost * len(self.orders)

    @property
    def plain(self) -> "PairLoops":
        """The formula alone, for callers that sum over every site themselves."""
        return replace(self, orders=self.orders[:1], signs=self.signs[:1])

    def entry_cost(self, rows: Functionals) -> float:
        """About how many nanoseconds an entry of a block with such rows takes."""
        return self.cost / rows.per_point + rows.width / 12 if self._multiplies(rows) else self.cost

    def block(
        self, rows: Functionals, columns: Functionals, out: Array, first: tuple[int, int] = (0, 0)
    ) -> Array:
        """Fill a contiguous array with the inner products of representers, on one thread.

        The block starts at row and column ``first``, and that column must start a tile. Rows are values or
        derivatives, and columns are at least of the rows' order.
        """
        if self._multiplies(rows):
            if rows.per_point >= columns.per_point:
                return self._by_products(rows, columns.tiles[first[1] // TILE :], first[0], out)
            some = rows.take(first[0] + np.arange(len(out)))
            out[:] = self._by_products(columns, some.tiles, first[1], np.empty(out.shape[::-1])).T
            return out
        loop, tiles = self._loop(rows.order + columns.order, "block"), columns.tiles[first[1] // TILE :]
        loop(rows.points, rows.directions, first[0], tiles, self.settings, out)
        if len(self.orders) > 1:
            (point, skipped), more = divmod(first[0], rows.per_point), np.empty_like(out)
            for image in self.images(rows.at(slice(point, -(-(first[0] + len(out)) // rows.per_point))))[1:]:
                loop(image.points, image.directions, skipped, tiles, self.settings, more)
                out += more
            out /= len(self.orders)
        return out

    def matrix(self, rows: Functionals, columns: Functionals) -> Array:
        """All the inner products of two sets, on all cores."""
        if rows.order > columns.order:
            return self.matrix(columns, rows).T
        out = np.empty((len(rows), len(columns)))
        pieces = chunks(len(rows), len(columns) * self.cost)
        parallel_map(lambda piece: self.block(rows, columns, out[piece], (piece.start, 0)), pieces)
        return out

    def diagonal(self, rows: Functionals) -> Array:
        """Each representer's squared norm."""
        loop, out = self._loop(2 * rows.order, "diagonal"), np.empty((len(self.orders), len(rows)))
        tile = np.empty(2 * rows.width * TILE)
        for image, entries in zip(self.images(rows), out, strict=True):
            loop(image.points, image.directions, rows.points, rows.directions, self.settings, tile, entries)
        return out.mean(axis=0)

    def applied(self, rows: Functionals, function: Functionals) -> Array:
        """Derivatives of the function that a set stands for. Each pair of points is visited once."""
        function, points = self.averaged(function), rows.points
        cost = len(function) * self.formula_cost
        gradient = is_bulk(len(points), cost) and self.in_bulk(self.settings, function)
        gradient = gradient or partial(self._point_by_point, function.tiles, function.padded_length)
        pieces = parallel_map(lambda piece: gradient(points[piece]), chunks(len(points), cost))
        return (rows.directions @ np.concatenate([points[:0], *pieces])[:, :, None]).ravel()

    def images(self, rows: Functionals) -> list[Functionals]:
        """Those under each element of the group, the identity first."""
        return [rows] + [
            Functionals(signs * rows.points[:, order], signs * rows.directions[:, :, order], rows.order)
            for order, signs in zip(self.orders[1:], self.signs[1:], strict=True)
        ]

    def averaged(self, function: Functionals) -> Functionals:
        """The centres with which the formula alone gives the same function."""
        if len(self.orders) == 1:
            return function
        return Functionals.joined(
            self.images(Functionals(function.points, function.directions / len(self.orders)))
        )

    def _point_by_point(self, tiles: Array, total: int, points: Array) -> Array:
        self.modules("derivatives").gradient_rows(
            points, tiles, total, self.settings, out := np.empty_like(points)
        )
        return out

    def _loop(self, order: int, kind: str) -> Any:
        purpose, name = [("values", "value"), ("slopes", "slope"), ("derivatives", "mixed")][order]
        return getattr(self.modules(purpose), f"{name}_{kind}")

    def _multiplies(self, rows: Functionals) -> bool:
        return rows.order == 1 and hasattr(self.modules("derivatives"), "gradient_block")

    def _by_products(self, rows: Functionals, tiles: Array, first: int, out: Array) -> Array:
        """Each column's gradient at a point serves all its directions there, through a matrix product.

        The gradients come from differences of points, so no digit is lost however far they are from zero.
        """
        loop, count = self.modules("derivatives").gradient_block, rows.per_point
        most = max(_CACHED_GRADIENTS // (rows.width * TILE), 1)
        gradients, row = np.empty((most, rows.width, TILE)), 0
        while row < len(out):  # A run of whole points, or a part of one.
            point, skipped = divmod(first + row, count)
            taken = min(count - skipped, len(out) - row)
            points = slice(point, point + (min((len(out) - row) // count, most) if taken == count else 1))
            directions = rows.directions[points, skipped : skipped + taken] / len(self.orders)
            target = out[row : row + len(directions) * taken].reshape(len(directions), taken, -1)
            for tile, columns in zip(tiles, slices(out.shape[1], TILE), strict=False):
                size = columns.stop - columns.start
                loop(rows.points[points], self.orders, self.signs, tile, size, self.settings, gradients)
                np.matmul(directions, gradients[: len(directions), :, :size], out=target[:, :, columns])
            row += len(directions) * taken
        return out
