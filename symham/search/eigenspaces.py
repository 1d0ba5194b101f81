"""The common eigenvectors of vector fields among the polynomials up to a degree."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import sympy as sp
from sympy.polys.matrices import DomainMatrix

from symham.algebra.polynomials import Poly, total
from symham.errors import LimitError
from symham.search.ansatz import Ansatz, polynomial
from symham.search.fields import Fields
from symham.search.gradings import monomials

MAX_DIMENSION, MAX_SYMBOLIC_DIMENSION = 40, 20
MAX_MONOMIALS = 3000
MAX_ROOT_DEGREE, MAX_SYMBOLIC_ROOT_DEGREE = 12, 5


class Eigenspace(NamedTuple):
    """Rows that span it, and an operator with the irreducible equation whose power it satisfies there."""

    basis: DomainMatrix
    operator: DomainMatrix | None = None
    equation: tuple[sp.Expr, ...] = (sp.S.One, sp.S.Zero)
    power: int = 1


class PolynomialSpace:
    """The polynomials up to a degree as row vectors, and the fields as matrices acting from the right."""

    def __init__(self, fields: Fields, degree: int) -> None:
        self._fields = fields
        self._spanning = _commuting(fields, degree)
        used = {self._varying(monomial) for poly in self._spanning for monomial in poly}
        self._basis = [
            fields.ring.term_new(m, sp.QQ.one) for m in sorted(used, key=lambda m: (sum(m), m), reverse=True)
        ]
        symbols = [fields.ring.symbols[i] for i in fields.parameters]
        self.domain = sp.QQ.frac_field(*symbols) if symbols else sp.QQ

    def _operators(self) -> Iterator[DomainMatrix]:
        fields = self._fields
        images = [fields(monomial) for monomial in self._basis]
        for j in sorted({j for image in images for j in image}):
            yield self._matrix([image.get(j, fields.ring.zero) for image in images])
        # A mixture of the fields tells apart pairs that each field alone turns at the same speed.
        yield self._matrix(
            [total(((1 + j * j) * x for j, x in image.items()), fields.ring) for image in images]
        )

    def _varying(self, monomial: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(0 if i in self._fields.parameters else k for i, k in enumerate(monomial))

    def _matrix(self, polys: list[Poly]) -> DomainMatrix:
        """Polynomials as rows. Monomials outside the basis get further columns."""
        ring, columns = self._fields.ring, {monomial.LM: k for k, monomial in enumerate(self._basis)}
        terms = defaultdict(list)
        for row, poly in enumerate(polys):
            for monomial, c in poly.items():
                varying = self._varying(monomial)
                constant = ring.term_new(ring.monomial_div(monomial, varying), c)
                terms[row, columns.setdefault(varying, len(columns))].append(constant)
        entries = {key: self.domain.from_sympy(total(parts, ring).as_expr()) for key, parts in terms.items()}
        return DomainMatrix.from_dok(entries, (len(polys), len(columns)), self.domain)

    def chain(self, space: Eigenspace, row: int) -> list[Poly]:
        """A row u and its images ``T u, T^2 u...`` below the degree of the equation, all scaled alike."""
        ring, rows = self._fields.ring, [space.basis[row, :]]
        while len(rows) < space.power * (len(space.equation) - 1):
            rows.append(rows[-1].matmul(space.operator)[:, : len(self._basis)])
        _, whole = DomainMatrix.vstack(*rows).clear_denoms(convert=True)
        terms = (zip(row, self._basis, strict=True) for row in whole.to_list())
        return [total((ring(whole.domain.to_sympy(c)) * m for c, m in row if c), ring) for row in terms]

    def eigenspaces(self) -> list[Eigenspace]:
        spaces = [Eigenspace(self._matrix(self._spanning))]
        for operator in self._operators():
            spaces = [part for space in spaces for part in _split(space, operator)]
        return spaces

    def jordan_blocks(self) -> Iterator[Eigenspace]:
        """For each repeated equation of each operator, a row that only its highest power annihilates."""
        for operator in self._operators():
            basis, action = _invariant_part(self._matrix(self._spanning), operator)
            for equation, value, multiplicity in _equations(action):
                kernels = [_left_null_space(value**k) for k in range(1, multiplicity + 1)]
                if (power := 1 + kernels.index(kernels[-1])) > 1:
                    rows = (kernels[-1][k, :] for k in range(kernels[-1].shape[0]))
                    row = next(row for row in rows if not row.matmul(value ** (power - 1)).is_zero_matrix)
                    yield Eigenspace(row.matmul(basis), operator, equation, power)


def _commuting(fields: Fields, degree: int) -> list[Poly]:
    """A basis of the polynomials on which the fields commute, as they do on their common eigenvectors."""
    derived = fields.commutators
    exponents = monomials(derived, derived.needed, degree, MAX_MONOMIALS)
    table = Ansatz.in_generators(derived).rates(exponents)
    basis, most = table.null_space(), MAX_SYMBOLIC_DIMENSION if fields.parameters else MAX_DIMENSION
    if len(basis) > most:
        raise LimitError(f"The fields commute on over {most} polynomials.")
    return [polynomial(relation, exponents) for relation in map(table.relation, basis) if relation]


def _split(space: Eigenspace, operator: DomainMatrix) -> Iterator[Eigenspace]:
    """The parts of a space on each of which an operator satisfies one irreducible equation."""
    basis, action = _invariant_part(space.basis, operator)
    for equation, value, _ in _equations(action):
        part = _left_null_space(value).matmul(basis)
        is_finer = len(equation) > len(space.equation) or len(equation) == len(space.equation) == 3
        yield Eigenspace(part, operator, equation) if is_finer else space._replace(basis=part)


def _equations(action: DomainMatrix) -> Iterator[tuple[tuple[sp.Expr, ...], DomainMatrix, int]]:
    """Each factor of a characteristic polynomial, monic, with its value at the matrix and its power."""
    domain, order = action.domain, action.shape[0]
    for coefficients, power in action.charpoly_factor_list() if order else ():
        if len(coefficients) - 1 <= (MAX_ROOT_DEGREE if domain.is_QQ else MAX_SYMBOLIC_ROOT_DEGREE):
            monic = [c / coefficients[0] for c in coefficients]
            value = identity = DomainMatrix.eye(order, domain)
            for c in monic[1:]:
                value = value.matmul(action).add(identity.scalarmul(c))
            yield tuple(map(domain.to_sympy, monic)), value, power


def _invariant_part(basis: DomainMatrix, operator: DomainMatrix) -> tuple[DomainMatrix, DomainMatrix]:
    """The largest subspace that an operator maps into itself, and the operator's matrix on it."""
    while basis.shape[0]:
        basis, pivots = basis.rref()
        image = basis.matmul(operator)
        action = image.extract(range(basis.shape[0]), pivots)
        padding = DomainMatrix.zeros((basis.shape[0], operator.shape[1] - operator.shape[0]), basis.domain)
        escape = image.sub(action.matmul(basis.hstack(padding)))
        if escape.is_zero_matrix:
            return basis, action
        basis = _left_null_space(escape).matmul(basis)
    return basis, basis


def _left_null_space(matrix: DomainMatrix) -> DomainMatrix:
    return matrix.transpose().nullspace(divide_last=True).to_sparse()
