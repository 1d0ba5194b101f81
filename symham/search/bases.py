"""A basis of a Lie algebra with few and small structure constants, in which its invariants are short."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp
from sympy.polys.matrices import DomainMatrix
from sympy.polys.matrices.normalforms import hermite_normal_form

from symham.algebra.matrices import Entries

_DIMENSIONS = range(6, 49)
_MOST_SHEARS = 6000
_DENSE = 1.6  # Terms an entry.


class Basis(NamedTuple):
    """A linear bracket in new coordinates, which have the old names, and each of them in the old ones."""

    bracket: Entries
    coordinates: dict[sp.Symbol, sp.Expr]

    def inverse(self) -> dict[sp.Symbol, sp.Expr]:
        """Each old coordinate in the new ones."""
        z = [*self.coordinates]
        rows = [[form.coeff(symbol) for symbol in z] for form in self.coordinates.values()]
        back = DomainMatrix.from_list_sympy(len(z), len(z), rows).to_field().inv().to_Matrix()
        return {symbol: _linear(row, z) for symbol, row in zip(z, back.tolist(), strict=True)}


def sparser_basis(bracket: Entries, z: Sequence[sp.Symbol]) -> Basis | None:
    """One with far fewer terms, if the bracket is linear with rational coefficients, and one is found."""
    terms = sum(len(sp.Add.make_args(entry)) for entry in bracket.values())
    if len(z) not in _DIMENSIONS or terms < _DENSE * len(bracket) or (given := _tensor(bracket, z)) is None:
        return None
    constants, rows = _reduced(given[0].copy(), np.identity(len(z), object))
    if given[1] > 1 and np.count_nonzero(constants) > _DENSE * np.count_nonzero(constants.any(axis=2)):
        closed = _reduced(*_closed(constants, given[1], rows))
        constants, rows = min((constants, rows), closed, key=lambda option: np.count_nonzero(option[0]))
    if np.count_nonzero(constants) > 0.7 * terms:
        return None
    entries = {(i, j): _linear(constants[i, j], z) for i, j in np.argwhere(constants.any(axis=2)).tolist()}
    return Basis(entries, {symbol: _linear(row, z) for symbol, row in zip(z, rows, strict=True)})


def _tensor(bracket: Entries, z: Sequence[sp.Symbol]) -> tuple[np.ndarray, int] | None:
    """The structure constants as whole numbers, and their common denominator."""
    constants, position = np.full((len(z),) * 3, sp.S.Zero), {symbol: k for k, symbol in enumerate(z)}
    for (i, j), entry in bracket.items():
        for symbol, c in entry.as_coefficients_dict().items():
            if symbol not in position or not c.is_Rational or j >= len(z):
                return None
            constants[i, j, position[symbol]] = c
    scale = math.lcm(*{c.q for c in constants.flat})
    whole = np.array([c.p * (scale // c.q) for c in constants.flat], object).reshape(constants.shape)
    return None if (whole + whole.transpose(1, 0, 2)).any() else (whole, scale)


def _closed(constants: np.ndarray, denominator: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A basis of the lattice that the elements and their brackets span. Shears never leave a sublattice."""
    d = len(constants)
    mixtures = np.random.default_rng(0).integers(100, size=(d, d * d)).astype(object) @ constants.reshape(
        -1, d
    )
    spanning = np.hstack([mixtures.T % denominator, denominator * np.identity(d, object)])
    basis = hermite_normal_form(
        DomainMatrix.from_list(spanning.tolist(), sp.ZZ), D=denominator**d
    ).transpose()
    change, back = (np.array(m.to_list(), object) for m in (basis, basis.inv_den()[0]))
    changed = np.tensordot(change, change @ (constants @ back), 1)
    return changed // math.gcd(*changed.flat), change @ rows


def _reduced(constants: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add whole multiples of one element to another, while that lowers the sum of the constants' squares."""
    c = constants.astype(float)
    for _ in range(_MOST_SHEARS):
        i, j, t = _best_shear(c)
        if not t:
            break
        rows[i] += t * rows[j]
        constants[i] += t * constants[j]
        constants[:, i] += t * constants[:, j]
        constants[:, :, j] -= t * constants[:, :, i]
        c[i], c[:, i], c[:, :, j] = constants[i], constants[:, i], constants[:, :, j]
    return constants, rows // math.gcd(*rows.flat)


def _best_shear(c: np.ndarray) -> tuple[int, int, int]:
    """The i, j and t for which ``e_i + t e_j`` in the place of ``e_i`` gains most, or t = 0."""
    inputs, outputs = c.reshape(len(c), -1), c.reshape(-1, len(c))
    a, b = inputs @ inputs.T, outputs.T @ outputs
    slope, curvature = 2 * a - b, 2 * a.diagonal() + b.diagonal()[:, None] - 2 * (c * c).sum(axis=2)
    # Entries c[i, :, j] change with an input and with the output at once.
    own, back, diagonal = c.transpose(0, 2, 1), c.transpose(2, 0, 1), np.einsum("ibi->ib", c)
    crossed = -4 * (diagonal @ diagonal.T + (own * back).sum(axis=2))
    cubic, quartic = -4 * (back * (diagonal - diagonal[:, None])).sum(axis=2), 2 * (back * back).sum(axis=2)
    nearest = np.round(-slope / np.maximum(curvature, 1))
    t = np.array([nearest, np.round(nearest / 4), -np.sign(slope)]) * (1 - np.identity(len(c)))
    change = t * (2 * slope + t * (curvature + crossed + t * (cubic + t * quartic)))
    k, i, j = np.unravel_index(change.argmin(), change.shape)
    return int(i), int(j), int(t[k, i, j]) if change[k, i, j] < -1e-12 * a.trace() else 0


def _linear(coefficients: Iterable[int], z: Sequence[sp.Symbol]) -> sp.Expr:
    return sp.Add(*(c * symbol for c, symbol in zip(coefficients, z, strict=True) if c))
