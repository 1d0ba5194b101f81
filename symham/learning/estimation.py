"""Fits constants on which the field depends in any way, by Gauss-Newton steps around the linear solver."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import sympy as sp
from scipy.linalg import qr

from symham.declare.parameters import parameter_value
from symham.dynamics.field import Field
from symham.errors import InputError, NumericalError
from symham.learning.evidence import Evidence
from symham.learning.fitted import Report
from symham.runtime.functionals import Array, Functionals, PairLoops
from symham.solvers.methods import solve
from symham.solvers.observations import Gram
from symham.solvers.reduced import Factorisation
from symham.solvers.solution import Solution, inverse_information, least_objective

_MOST_STEPS = 60
_MOST_HALVINGS = 25
_SETTLED = 1e-3  # Of a standard error.
_TEST_ROWS = 1500
# The squared share of a unit column that the kernel, or the other columns alone, must leave unexplained.
_ABSORBED, _DEPENDENT = 1e-6, 1e-11


def without_kernel_part(dynamics: Field) -> Field:
    """The dynamics with no centres, which can be evaluated before any fit."""
    widths = [part.formula.width for part in dynamics.layout.parts]
    return replace(
        dynamics, expansions=tuple(Functionals(np.empty((0, m)), np.empty((0, 1, m))) for m in widths)
    )


@dataclass(frozen=True, eq=False)
class Step:
    """The linear fit around some values of the parameters."""

    around: Field
    free: tuple[sp.Symbol, ...]
    solution: Solution

    @classmethod
    def taken(
        cls, around: Field, evidence: Evidence, free: Sequence[sp.Symbol], shift: float, method: str
    ) -> "Step":
        return cls(around, tuple(free), solve(evidence.source(around, free), around.loops, shift, method))

    @property
    def change(self) -> Array:
        return self.solution.coefficients[len(self.around.forces) :]

    def objective(self) -> float:
        """The least that the kernel and the forces reach with the parameters as they are."""
        kept = np.ix_(*[[*range(len(self.around.forces)), -1]] * 2)
        return least_objective(self.solution.normal[kept], self.solution.squares[kept])

    def errors(self) -> Array:
        """The standard errors of the forces' coefficients and then of the parameters."""
        solution = self.solution
        return np.sqrt(solution.variance * inverse_information(solution.normal, solution.squares).diagonal())

    def report(
        self, ridge: float | None, estimated: Sequence[sp.Symbol], undetermined: Collection[sp.Symbol | str]
    ) -> Report:
        """How it was solved, and how certain it is."""
        forces = self.around.force_names
        errors = dict(zip([*forces, *self.free], self.errors().tolist(), strict=True))
        errors |= dict.fromkeys(undetermined, np.inf)
        return Report(
            ridge,
            self.solution.method,
            self.solution.variance,
            {symbol: errors[symbol] for symbol in estimated},
            tuple(errors[name] for name in forces),
            tuple(symbol for symbol in estimated if symbol not in self.free),
        )

    def is_settled(self) -> bool:
        values = np.array([self.around.parameters[symbol] for symbol in self.free])
        tolerance = np.maximum(_SETTLED * self.errors()[len(self.around.forces) :], 1e-10 * np.abs(values))
        return bool(np.all(np.abs(self.change) <= tolerance))

    def result(self, fraction: float = 1.0) -> Field:
        """The dynamics after the step, with the parameters moved by a fraction of theirs."""
        around, forces = self.around, len(self.around.forces)
        fitted = replace(
            around,
            expansions=self.solution.expansions,
            force_coefficients=self.solution.coefficients[:forces],
        )
        moved = {
            s: parameter_value(s, around.parameters[s] + fraction * x)
            for s, x in zip(self.free, self.change, strict=True)
        }
        return fitted.with_values(moved) if moved else fitted  # type: ignore[arg-type]


def settled(start: Field, evidence: Evidence, free: Sequence[sp.Symbol], shift: float, method: str) -> Step:
    """The step that no longer moves the ``free`` parameters. With none, that is the first."""
    step = Step.taken(start, evidence, free, shift, method)
    for _ in range(_MOST_STEPS):
        if not free or step.is_settled():
            return step
        for halvings in range(_MOST_HALVINGS):
            try:
                trial = Step.taken(step.result(0.5**halvings), evidence, free, shift, method)
            except InputError:  # The step left a parameter's sign, or made the system singular at a sample.
                continue
            if trial.objective() <= step.objective() * (1 + 0.1 / trial.solution.rows):
                break
        else:
            break
        if halvings and trial.objective() >= step.objective() * (1 - 1e-6 / trial.solution.rows):
            return trial  # The objective is flat to rounding.
        step = trial
    names = ", ".join(f"{symbol.name} = {step.around.parameters[symbol]:.6g}" for symbol in free)
    raise NumericalError(f"The estimates did not settle; they stand at {names}. Try other first guesses.")


@dataclass(frozen=True)
class Identifiability:
    """Which free coefficients the data determine, whatever the noise.

    Attributes:
        undetermined: The forces and the parameters for a change of which the rest can make up.
        held: The fewest parameters that must keep their guesses for the others to have one best value.
    """

    undetermined: tuple[sp.Symbol | str, ...] = ()
    held: frozenset[sp.Symbol] = frozenset()

    def free(self, estimated: Sequence[sp.Symbol]) -> tuple[sp.Symbol, ...]:
        """The parameters that steps may move."""
        return tuple(symbol for symbol in estimated if symbol not in self.held)


def identifiability(
    dynamics: Field, evidence: Evidence, estimated: Sequence[sp.Symbol], loops: Sequence[PairLoops]
) -> Identifiability:
    """Find the combinations of columns that vanish, or that are fields of the kernel's own functions.

    The ridge plays no part, or a tuned kernel that happens to be idle would make guesses look certain.
    """
    if not estimated and not dynamics.forces:
        return Identifiability()
    source = evidence.source(dynamics, estimated)
    observations, _ = source.sample(_TEST_ROWS / source.rows)
    factorisation = Factorisation(Gram(observations, loops)) if loops else None
    # Noise must not fit too, so the kernel gets fewer functions than there are rows.
    while factorisation and not factorisation.exhausted and factorisation.rank < 0.6 * len(observations) - 48:
        factorisation.step()
    columns = np.vstack([observations.targets, observations.unreached])[:, :-1]
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns / np.where(lengths > 0, lengths, 1)
    null = _null_directions(columns, _DEPENDENT)
    if factorisation and factorisation.rank:
        span = np.linalg.qr(factorisation.values())[0]
        columns[: len(span)] -= span @ (span.T @ columns[: len(span)])
        null = _null_directions(columns, _ABSORBED)
    undetermined = compress([*dynamics.force_names, *estimated], np.linalg.norm(null, axis=0) > 0.02)
    among_parameters = null[:, len(dynamics.forces) :]
    count = np.linalg.matrix_rank(among_parameters, tol=0.02) if among_parameters.size else 0
    order = qr(among_parameters, pivoting=True, mode="r")[1] if count else []
    return Identifiability(tuple(undetermined), frozenset(estimated[k] for k in order[:count]))


def _null_directions(columns: Array, threshold: float) -> Array:
    values, vectors = np.linalg.eigh(columns.T @ columns)
    return vectors[:, values < threshold].T
