"""Fits constants on which the field depends in any way, by Gauss-Newton steps around the linear solver."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import sympy as sp
from scipy.linalg import qr

from symham.declare.parameters import parameter_value
from symham.dynamics.field import Field
from symham.errors import InputError
from symham.learning.evidence import Evidence
from symham.learning.fitted import Report
from symham.runtime.functionals import Array, Functionals, PairLoops
from symham.solvers.methods import solve
from symham.solvers.observations import Gram, RidgeError
from symham.solvers.reduced import Factorisation
from symham.solvers.solution import Solution, inverse_information, least_objective

_MOST_STEPS = 60
_MOST_HALVINGS = 25
_SETTLED = 1e-3  # Of a standard error.
_LARGEST_SHRINK = 10.0
_TEST_ROWS, _SCAN_ROWS = 1500, 600
_SCAN_GROUPS = 40
_SCANS = (200, 32)  # Without a kernel, and with one.
_WIDEST_GUESS, _DESCENTS, _CLEARLY_BETTER = 8, 3, 0.8
# The squared share of a unit column that the kernel, or the other columns alone, must leave unexplained.
_NEARLY, _ABSORBED, _DEPENDENT = 1e-3, 1e-6, 1e-11


def without_kernel_part(dynamics: Field) -> Field:
    """The dynamics with no centres, which can be evaluated before any fit."""
    widths = [part.formula.width for part in dynamics.layout.parts]
    return replace(
        dynamics, expansions=tuple(Functionals(np.empty((0, m)), np.empty((0, 1, m))) for m in widths)
    )


@dataclass(frozen=True, eq=False)
class Step:
    """The linear fit around some values of the parameters.

    Attributes:
        shift: Ridge times N, if it is known.
        last: If the parameters can go no further, the fit with them as they are.
        doubt: Then why that cannot be trusted, if it cannot.
    """

    around: Field
    free: tuple[sp.Symbol, ...]
    solution: Solution
    shift: float = 0.0
    last: Field | None = None
    doubt: str | None = None

    @classmethod
    def taken(
        cls, around: Field, evidence: Evidence, free: Sequence[sp.Symbol], shift: float, method: str
    ) -> "Step":
        return cls(
            around, tuple(free), solve(evidence.source(around, free), around.loops, shift, method), shift
        )

    @property
    def change(self) -> Array:
        return self.solution.coefficients[len(self.around.forces) :][: len(self.free)]

    @property
    def pressed(self) -> list[sp.Symbol]:
        """The parameters that the step would take out of their declared sign, or nearly."""
        moves = zip(self.free, [self.around.parameters[s] for s in self.free], self.change, strict=True)
        return [symbol for symbol, value, change in moves if _moved(symbol, value, change) != value + change]

    def halted(self, evidence: Evidence, shift: float, method: str) -> "Step":
        """The same errors, for a fit that goes no further."""
        far = np.abs(self.change) > self.errors()[len(self.around.forces) :]
        names = ", ".join(
            f"{s.name} = {self.around.parameters[s]:.3g}" for s in self.pressed or compress(self.free, far)
        )
        doubt = (
            f"The data ask for another sign than was declared, so the fit stopped near zero, at {names}."
            if self.pressed
            else f"The estimates did not settle, and stand at {names}. Try other first guesses."
        )
        last = Step.taken(self.around, evidence, (), shift, method).result()
        return replace(self, last=last, doubt=doubt if far.any() else None)

    def objective(self) -> float:
        """The least that the kernel and the forces reach with the parameters as they are."""
        forces = len(self.around.forces)  # After the parameters may come the constant of energies.
        others = np.delete(np.arange(len(self.solution.normal)), slice(forces, forces + len(self.free)))
        kept = np.ix_(others, others)
        return least_objective(self.solution.normal[kept], self.solution.squares[kept])

    def errors(self) -> Array:
        """The standard errors of the forces' coefficients and then of the parameters."""
        solution = self.solution
        variances = solution.variance * inverse_information(solution.normal, solution.squares).diagonal()
        return np.sqrt(variances[: len(self.around.forces) + len(self.free)])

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
        if self.last is not None:
            return self.last
        around, forces = self.around, len(self.around.forces)
        fitted = replace(
            around,
            expansions=self.solution.expansions,
            force_coefficients=self.solution.coefficients[:forces],
        )
        moved = {
            s: parameter_value(s, _moved(s, around.parameters[s], fraction * x))
            for s, x in zip(self.free, self.change, strict=True)
        }
        return fitted.with_values(moved) if moved else fitted  # type: ignore[arg-type]


def _moved(symbol: sp.Symbol, value: float, change: float) -> float:
    """A symbol that was declared with a sign only comes nearer to zero."""
    side = 1 if symbol.is_nonnegative else -1 if symbol.is_nonpositive else 0
    return side * max(side * (value + change), side * value / _LARGEST_SHRINK) if side else value + change


def settled(start: Field, evidence: Evidence, free: Sequence[sp.Symbol], shift: float, method: str) -> Step:
    """The step that no longer moves the ``free`` parameters, or else the last. With none, it is the first."""
    step = Step.taken(start, evidence, free, shift, method)
    for _ in range(_MOST_STEPS):
        if not free or step.is_settled():
            return step
        # One that presses against zero must not hold the others back.
        moving = [symbol for symbol in free if symbol not in step.pressed]
        if len(moving) < len(free):
            nearer = step.result().with_values({symbol: step.around.parameters[symbol] for symbol in moving})
            others = settled(nearer, evidence, moving, shift, method).result(0)
            if (trial := Step.taken(others, evidence, free, shift, method)).objective() < step.objective():
                gain, step = 1 - trial.objective() / step.objective(), trial
                if gain * step.solution.rows < _SETTLED:
                    break
                continue
        for halvings in range(_MOST_HALVINGS):
            with suppress(InputError, RidgeError):  # The step made the system singular at a sample.
                trial = Step.taken(step.result(0.5**halvings), evidence, free, shift, method)
                if trial.objective() <= step.objective() * (1 + 0.1 / trial.solution.rows):
                    break
        else:
            break
        if halvings and trial.objective() >= step.objective() * (1 - 1e-6 / trial.solution.rows):
            break  # The objective is flat to rounding.
        step = trial
    return step.halted(evidence, shift, method)


def other_guesses(dynamics: Field, free: Sequence[sp.Symbol], count: int) -> Iterator[dict[sp.Symbol, float]]:
    """Guesses that fill ever wider boxes around a model's values evenly, on a logarithmic scale."""
    values = np.array([dynamics.parameters[symbol] for symbol in free])
    places = (
        np.outer(np.arange(1, count + 1), np.sqrt([float(sp.prime(k + 1)) for k in range(len(free))])) % 1
    )
    reaches = np.linspace(1, np.log2(_WIDEST_GUESS), count)[:, None]
    for factors in 2 ** (reaches * (2 * places - 1)) if values.any() else ():
        yield dict(zip(free, (values * factors).tolist(), strict=True))


def best_nearby(start: Field, evidence: Evidence, free: Sequence[sp.Symbol], shift: float) -> Field:
    """The model at the best optimum that descents find, from its own values and from others around them."""
    sample = evidence.at_most(
        max(-(-_SCAN_ROWS * evidence.groups // evidence.source(start).rows), _SCAN_GROUPS)
    )
    best = settled(start, sample, free, shift, "auto")
    if not free or _is_linear(start, sample, best, shift):
        return best.result()
    trials = []
    for guesses in other_guesses(start, free, _SCANS[start.kernel is not None]):
        with suppress(InputError, RidgeError):
            trials.append(Step.taken(start.with_values(guesses), sample, (), shift, "auto"))
    for trial in sorted(trials, key=Step.objective)[:_DESCENTS]:
        with suppress(InputError, RidgeError):
            found = settled(trial.result(), sample, free, shift, "auto")
            best = found if found.objective() < _CLEARLY_BETTER * best.objective() else best
    return best.result()


def _is_linear(start: Field, sample: Evidence, best: Step, shift: float) -> bool:
    """Whether the first step went all the way, or nothing is left to explain."""
    first, solution = Step.taken(start, sample, best.free, shift, "auto").result(), best.solution
    values = [[field.parameters[symbol] for symbol in best.free] for field in (start, first, best.result())]
    went, left = np.abs(np.diff(values, axis=0))
    return bool((left < _SETTLED * went).all()) or best.objective() < _DEPENDENT * solution.squares[-1, -1]


@dataclass(frozen=True)
class Identifiability:
    """Which free coefficients the data determine, whatever the noise.

    Attributes:
        undetermined: The forces and the parameters for a change of which the rest can make up.
        held: The fewest parameters that must keep their guesses for the others to have one best value.
    """

    undetermined: tuple[sp.Symbol | str, ...] = ()
    held: frozenset[sp.Symbol] = frozenset()

    @classmethod
    def of(
        cls, dynamics: Field, estimated: Sequence[sp.Symbol], columns: Array, values: Array
    ) -> "Identifiability":
        """From the columns of the forces and the parameters, and the kernel's values in their first rows."""
        lengths = np.linalg.norm(columns, axis=0)
        columns = columns / np.where(lengths > 0, lengths, 1)
        if values.size:
            span = np.linalg.qr(values)[0]
            columns[: len(span)] -= span @ (span.T @ columns[: len(span)])
        null = _null_directions(columns, _ABSORBED if values.size else _DEPENDENT)
        # Where all of h is fitted, the column of a bracket's constant shares its errors.
        if values.size and set(dynamics.system.coordinates) <= sp.Tuple(*dynamics.form.features).free_symbols:
            entries, loose = sp.Tuple(*dynamics.system.entries.values()), _null_directions(columns, _NEARLY)
            own = [k for k, symbol in enumerate(estimated, len(dynamics.forces)) if entries.has(symbol)]
            null = np.vstack([null, loose[len(null) :][np.sum(loose[len(null) :, own] ** 2, axis=1) > 0.9]])
        shares = np.linalg.norm(null, axis=0)
        shares[list(dynamics.layout.unknown_forces)] = 0  # They have no coefficients.
        undetermined = compress([*dynamics.force_names, *estimated], shares > 0.02)
        among_parameters = null[:, len(dynamics.forces) :][:, : len(estimated)]
        count = np.linalg.matrix_rank(among_parameters, tol=0.02) if among_parameters.size else 0
        order = qr(among_parameters, pivoting=True, mode="r")[1] if count else []
        return cls(tuple(undetermined), frozenset(estimated[k] for k in order[:count]))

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
    values = factorisation.values() if factorisation else np.empty((0, 0))
    return Identifiability.of(dynamics, estimated, columns, values)


def _null_directions(columns: Array, threshold: float) -> Array:
    values, vectors = np.linalg.eigh(columns.T @ columns)
    return vectors[:, values < threshold].T
