"""From a bracket that satisfies the Jacobi identity to rounding, to fractions that satisfy it exactly.

The identity is quadratic, but in a sparse bracket it turns linear once a few coefficients are chosen. A dense
bracket is made sparse by a change of coordinates, and any such change with fractions keeps the identity.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp
from scipy.linalg import null_space
from sympy.polys.matrices import DomainMatrix

from symham.algebra.numeric import exact
from symham.declare.poisson import PoissonSystem
from symham.discovery.numbers import decimal, readable, simplest
from symham.discovery.pairs import Pair
from symham.discovery.rows import EXACT
from symham.discovery.sparsity import SIGNIFICANT, in_adapted_basis, pruned, sparsest
from symham.formulas.features import number
from symham.runtime.functionals import Array

_MOST_TERMS = 90  # Of a bracket. In a denser one no equations turn linear.
_BASES, _TRIED = 12, 8
_NEWTON_STEPS = 60
_NEAR_ONE = 1.5  # Decades, within which a coefficient that the data leave free becomes 1.


@dataclass(frozen=True, eq=False)
class Structure:
    """A Poisson bracket that no longer moves, and a Hamiltonian that may.

    Attributes:
        pair: Both, in the scaled coordinates.
        bracket: The bracket's coefficients in the user's.
        origin: For a dense one, its sparse coefficients, and the matrix from (1, x) to their coordinates.
    """

    pair: Pair
    bracket: Any
    origin: tuple[Any, Any] | None = None

    @classmethod
    def of(cls, pair: Pair, bracket: Any) -> "Structure":
        """With the bracket's first large coefficient as its unit, and a Hamiltonian that rises outwards."""
        scaled = bracket.astype(float) / _units(pair)
        sign, size = 1 if _convexity(pair) >= 0 else -1, np.abs(scaled).max()
        unit = abs(bracket[np.argmax(np.abs(scaled) > 0.2 * size)])
        values = sign * np.append(scaled / size, pair.values[pair.count :] * np.abs(pair.bracket).max())
        free = pair.free & (np.arange(len(values)) >= pair.count)
        return cls(Pair(pair.problem, values, free).solved(), sign * bracket / unit)

    @property
    def rank(self) -> int:
        ansatz, factors = self.pair.problem.ansatz, self.pair.problem.factors
        return int(np.linalg.matrix_rank((ansatz.tensor(self.pair.bracket) @ factors.T).T, rtol=1e-11).max())

    @property
    def length(self) -> tuple[int, int]:
        """The number of terms, and of the characters that the bracket's coefficients take."""
        return int(np.count_nonzero(self.pair.values)), sum(len(str(abs(c))) for c in self.bracket)

    def system(self) -> PoissonSystem:
        """The bracket, declared. The Casimirs of a dense one are far easier to find where it is sparse."""
        library = self.pair.problem.library
        z = library.chart.coordinates
        offsets = [x - exact(number(a)) for x, a in zip(z, library.origin, strict=True)]
        system = PoissonSystem(library.chart, self._entries(self.bracket, z, offsets))
        if self.origin is not None:
            (sparse, matrix), w = self.origin, sp.symbols(f"w1:{len(z) + 1}", real=True)
            scaled = [1, *(x / sp.Rational(unit) for x, unit in zip(offsets, library.scales, strict=True))]
            change = dict(zip(w, sp.Matrix(matrix[1:]) * sp.Matrix(scaled), strict=True))
            system._set(_origins=((PoissonSystem(w, self._entries(sparse, w, w)), change),))
        return system

    def _entries(
        self, coefficients: Any, z: Sequence[sp.Symbol], variables: Sequence[sp.Expr]
    ) -> dict[Any, sp.Expr]:
        terms = defaultdict(list)
        for (i, j, factors), c in zip(self.pair.problem.ansatz.unknowns, coefficients, strict=True):
            terms[z[i], z[j]].append(sp.Mul(sp.S(c), *(variables[k] for k in factors)))
        return {key: entry for key, summands in terms.items() if (entry := sp.Add(*summands)) != 0}

    def hamiltonian(self) -> dict[sp.Expr, sp.Expr]:
        """The fewest terms that will do, with round coefficients where the data allow."""
        pair, problem, terms = sparsest(self.pair), self.pair.problem, {}
        largest = np.abs(pair.bracket).argmax()
        units = (
            problem.speed
            / problem.terms.sizes
            * (pair.bracket * _units(pair))[largest]
            / float(self.bracket[largest])
        )
        for k in (pair.count + np.flatnonzero(pair.values[pair.count :])).tolist():
            value, pair = _rounded(pair, k, units[k - pair.count])
            terms[problem.terms.expressions[k - pair.count]] = readable(value, problem.noise < EXACT)
        return terms


def _units(pair: Pair) -> Array:
    """What each of the bracket's coefficients is multiplied by in the user's coordinates: powers of two."""
    scales = pair.problem.library.scales
    return np.array(
        [scales[i] * scales[j] / scales[list(k)].prod() for i, j, k in pair.problem.ansatz.unknowns]
    )


def _convexity(pair: Pair) -> float:
    """How far the Hamiltonian rises outwards. Logarithms, which come last, have no say."""
    library, slopes = pair.problem.library, pair.problem.terms.slopes
    count = slopes.shape[2] - len(library.positive)
    gradients = slopes[:, :, :count] @ pair.values[pair.count :][:count]
    outwards = (library.states - library.origin) / library.scales
    return float(np.sum(outwards * gradients) / (np.linalg.norm(gradients) or 1.0))


def in_own_coordinates(pair: Pair) -> Structure | None:
    """The sparsest structure near a pair, if the Jacobi identity can be solved for it as it stands."""
    if np.count_nonzero((pair := pruned(pair)).bracket) > _MOST_TERMS:
        return None
    own, units = (pair := sparsest(pair)).bracket, _units(pair)
    first = np.argmax(np.abs(own) > 0.2 * np.abs(own).max())
    found = _fractions(pair, units / (own * units)[first], first)
    return found and _if_right(Structure.of(found[0], found[1] * int(np.sign(own[first]))), pair.rank)


def through_other_coordinates(pair: Pair) -> Structure | None:
    """A structure near an affine pair, as a sparse one seen from other coordinates."""
    random, ansatz = np.random.default_rng(0), pair.problem.ansatz
    bases = [in_adapted_basis(pair, random) for _ in range(_BASES * ansatz.is_affine)]
    small = max(30 * pair.problem.noise, 2e-3)
    bases.sort(key=lambda adapted: np.count_nonzero(np.abs(adapted.values[: pair.count]) > small))
    for adapted in bases[:_TRIED]:
        sparse = pruned(adapted, np.arange(len(pair.values)) < pair.count)
        if not (found := _fractions(sparse, np.ones(pair.count))):
            continue
        sparse, fractions = found
        assert sparse.basis is not None
        basis = np.vectorize(decimal)(sparse.basis, pair.problem.noise / np.linalg.cond(sparse.basis) / 10)
        matrix = DomainMatrix.from_list([[(x.numerator, x.denominator) for x in row] for row in basis], sp.QQ)
        inverse = np.vectorize(_fraction)(np.array(matrix.inv().to_list()))
        bracket = ansatz.transformed(fractions, basis, inverse) * np.vectorize(Fraction)(_units(pair))
        if structure := _if_right(Structure.of(sparse, bracket), pair.rank):
            return replace(structure, origin=(fractions, inverse))
    return None


def in_floats(pair: Pair) -> Structure | None:
    """The last resort: the nearest bracket that satisfies the Jacobi identity to rounding."""
    if (projected := _projected(pair)) is None:
        return None
    structure = Structure.of(projected, projected.bracket * _units(pair))
    return structure if structure.pair.explains else None


def _projected(pair: Pair) -> Pair | None:
    """After Newton steps on the Jacobi identity alone. They are slow where its solutions cross."""
    for _ in range(_NEWTON_STEPS):
        slopes, residuals = pair.jacobi
        if np.abs(residuals).max(initial=0) < 2e-16:
            return pair
        values = pair.values.copy()
        values[: pair.count] -= np.linalg.lstsq(slopes * pair.free[: pair.count], residuals, rcond=1e-8)[0]
        pair = replace(pair, values=np.where(pair.free, values, pair.values))
    return None


def _if_right(structure: Structure, rank: int) -> Structure | None:
    return structure if structure.pair.explains and structure.rank == rank else None


def _fraction(number: Any) -> Fraction:
    return Fraction(int(number.numerator), int(number.denominator))


def _fractions(pair: Pair, units: Array, first: Any = None) -> tuple[Pair, Any] | None:
    """Exact values of the bracket's coefficients times ``units``, and the pair with those.

    One at a time, a coefficient that the identity leaves free is rounded, and the rest follow.
    """
    if (support := pair.values[: pair.count] != 0).sum() > _MOST_TERMS:
        return None
    table = pair.problem.ansatz.jacobi
    terms, known = table[:, support[table[2]] & support[table[3]]].T.tolist(), dict[int, Fraction]()
    if first is not None:
        known[first], pair = Fraction(1), pair.pinned({first: pair.values[first]})
    while (implied := _implied(terms, known)) is not None:
        if implied:
            known |= implied
            pair = pair.pinned({k: float(value) / units[k] for k, value in implied.items()})
        elif len(known) == support.sum():
            return pair, np.array([known.get(k, Fraction(0)) for k in range(pair.count)])
        elif not pair.explains:
            break
        elif (k := _freest(pair)) is not None:
            known[k], pair = _rounded(pair, k, units[k])
        elif projected := _projected(pair):  # What is left is isolated, and may be plain fractions.
            left = np.flatnonzero(pair.free[: pair.count]).tolist()
            known |= {k: Fraction(projected.values[k] * units[k]).limit_denominator(10**6) for k in left}
            pair = pair.pinned({k: float(known[k]) / units[k] for k in left})
        else:
            break
    return None


def _implied(terms: list[list[int]], known: dict[int, Fraction]) -> dict[int, Fraction] | None:
    """The unknowns that follow from the equations that are linear by now. ``None`` if those conflict."""
    rows: dict[int, dict[int, Fraction]] = defaultdict(lambda: defaultdict(Fraction))
    quadratic = {equation for equation, _, a, b in terms if a not in known and b not in known}
    constant = max((max(a, b) for _, _, a, b in terms), default=0) + 1
    for equation, sign, a, b in terms:
        if equation not in quadratic:
            column = a if a not in known else b if b not in known else constant
            rows[equation][column] += sign * known.get(a, 1) * known.get(b, 1)
    entries = [{k: sp.QQ(x.numerator, x.denominator) for k, x in row.items() if x} for row in rows.values()]
    matrix = DomainMatrix(dict(enumerate(filter(None, entries))), (len(entries), constant + 1), sp.QQ)
    solved = {min(row): row for row in matrix.rref()[0].to_dod().values()}
    if constant in solved:
        return None
    return {k: -_fraction(row.get(constant, 0)) for k, row in solved.items() if row.keys() <= {k, constant}}


def _freest(pair: Pair) -> int | None:
    """Of the coefficients that the Jacobi identity lets vary, the one that the data say least about."""
    own = np.flatnonzero(pair.free[: pair.count])
    relative = pair.jacobi[0][:, own] * pair.values[own]
    relative = relative[relative.any(axis=1)]
    tangents = (
        null_space(relative / np.linalg.norm(relative, axis=1, keepdims=True), 1e-3)
        if relative.size
        else np.eye(len(own))
    )
    own = own[np.linalg.norm(tangents, axis=1) > 0.03]
    doubts = np.linalg.norm(pair.errors(1.0)[own], axis=1) / np.abs(pair.values[own])
    return int(own[doubts.argmax()]) if len(own) else None


def _rounded(pair: Pair, k: int, unit: float) -> tuple[Fraction, Pair]:
    """The simplest value for a coefficient times its unit that the data allow, and the pair with that."""
    value, error = pair.values[k] * unit, float(np.linalg.norm(pair.errors(1.0)[k]) * abs(unit))

    def choices() -> Iterator[list[Fraction]]:
        if error > abs(value) / 10 and pair.basis is not None:  # Those that follow may need its square root.
            yield [int(np.sign(value)) * Fraction(max(round(4 * abs(value) ** 0.5), 1), 4) ** 2]
        elif error > abs(value) / 10 and k < pair.count:
            natural = np.log10(abs(unit) * np.abs(pair.bracket).max())
            size = Fraction(10) ** (0 if abs(natural) < _NEAR_ONE else round(natural))
            yield [size, -size]
        yield [simplest(value, min(error, abs(value) / 10))]

    for values in choices():
        trials = ((x, pair.pinned({k: float(x) / unit})) for x in values)
        if good := [(x, p) for x, p in trials if p.explains and p.misfit < pair.misfit + SIGNIFICANT]:
            return max(good, key=lambda trial: abs(_convexity(trial[1])))
    plain = decimal(value, min(error, abs(value)) / 100)
    return plain, pair.pinned({k: float(plain) / unit})
