"""Polynomials that are known to be constant. With thousands of terms, they are written out last."""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import sympy as sp

from symham.algebra.polynomials import Poly, written


@dataclass(frozen=True, eq=False)
class Known:
    """A polynomial in symbols and numbers, the first of which are the coordinates.

    Attributes:
        meanings: What each generator stands for.
        generators: What each stood for in the search, before any substitution.
        coordinates: How many of them are coordinates.
    """

    poly: Poly
    meanings: Sequence[sp.Expr]
    generators: Sequence[sp.Expr]
    coordinates: int

    def xreplace(self, substitution: Mapping[sp.Symbol, sp.Expr]) -> Self:
        return replace(self, meanings=[meaning.xreplace(substitution) for meaning in self.meanings])

    @cached_property
    def expression(self) -> sp.Expr:
        return written(self.poly, self.meanings)

    @cached_property
    def slopes(self) -> dict[int, sp.Expr]:
        """The derivative in each coordinate, times that coordinate, at one random point."""
        generator, numbers = random.Random(0), [x.is_number for x in self.generators]
        point = [1 if is_number else generator.randrange(1, 10**6) for is_number in numbers]
        sums: dict[int, dict[tuple[int, ...], int]] = defaultdict(lambda: defaultdict(int))
        for exponents, c in self.poly.clear_denoms()[1].items():
            held = [*compress(enumerate(exponents), exponents)]
            rest = (*map(int.__mul__, exponents, numbers),)
            value = int(c) * math.prod(point[i] ** k for i, k in held)
            for i, k in held:
                sums[i][rest] += k * value
        return {
            i: written(self.poly.ring(x), self.generators) for i, x in sums.items() if i < self.coordinates
        }
