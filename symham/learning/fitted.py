"""What a fit leaves: a field, a report on it, and the data that it was trained on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import sympy as sp

from symham.declare.kernel import Kernel
from symham.dynamics.field import Field
from symham.errors import InputError
from symham.integrators.signals import Signal
from symham.learning.evidence import Evidence
from symham.runtime.functionals import Array, Indices
from symham.solvers.lowrank import Reduction

_LARGEST_KEPT_FACTOR = 2**28  # Bytes.


@dataclass(frozen=True, eq=False)
class Report:
    """What a fit found, beside the field.

    Attributes:
        ridge: The ridge that was used, or ``None`` without a kernel.
        method: The solver that was used.
        variance: That of the noise on each whitened row.
        parameter_errors: Each estimated parameter's standard error: infinite if the data cannot determine it.
        force_errors: Likewise for each force's coefficient.
        held: The undetermined parameters that were left at their guesses.
        count: The number of samples, if the training data hold only some of them.
        floors: The rounding floors of the field and of h, if there are no samples to measure them at.
        states: After a fit to trajectories, each one's denoised states.
        measured: What the columns of its records held, if not the coordinates.
        forecast_error: Then also the error of forecasts on stretches that were held out.
        outliers: The indices of the samples that were set aside, or such an array for each run.
        doubts: The text of each `FitWarning` that the fit gave.
        unresolved: (d,) errors of the field that tuning may have missed, or ``None`` if nothing was tuned.
    """

    ridge: float | None = None
    method: str = "dense"
    variance: float = math.nan
    parameter_errors: Mapping[sp.Symbol, float] = field(default_factory=dict)
    force_errors: tuple[float, ...] = ()
    held: tuple[sp.Symbol, ...] = ()
    count: float | None = None
    floors: tuple[float, float] | None = None
    states: tuple[Array, ...] | None = None
    measured: tuple[sp.Expr, ...] | None = None
    forecast_error: Mapping[str, float] | None = None
    outliers: Indices | tuple[Indices, ...] = field(default_factory=lambda: np.empty(0, np.intp))
    doubts: tuple[str, ...] = ()
    unresolved: Array | None = None


@dataclass(frozen=True, eq=False)
class Request:
    """What a fit was left to choose, so that an update can choose again.

    Attributes:
        structure: Whether it chose the kernel.
        kernel: Otherwise the kernel as it was given, if some of its settings were open.
        ridge: Whether it tuned the ridge and the noise.
        count: The number of samples at that time.
    """

    structure: bool = False
    kernel: Kernel | None = None
    ridge: bool = False
    count: float = 0.0

    def __bool__(self) -> bool:
        return self.structure or self.ridge or self.kernel is not None


@dataclass(frozen=True, eq=False)
class Run:
    """A trajectory as it was measured: (n,) times, (n, c) values with NaN for gaps, and its inputs."""

    times: Array
    values: Array
    signals: Mapping[sp.Symbol, Signal]
    formulas: Mapping[sp.Symbol, sp.Expr]


@dataclass(frozen=True, eq=False)
class Training:
    """The data of a fit, for error bars and updates.

    Attributes:
        evidence: The data with their noise model, or after a fit on a cluster some of them.
        reduction: Then the sums over all of them. Also for a fit whose rank was bounded.
        request: What was tuned.
        rows: The number of rows that were given, outliers and copies included, if that is known.
        runs: After a fit to trajectories, those, so that another model can be fitted to them.
    """

    evidence: Evidence
    reduction: Reduction | None = None
    request: Request = field(default_factory=Request)
    rows: int | None = None
    runs: tuple[Run, ...] = ()

    def __post_init__(self) -> None:
        for array in vars(self.evidence).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Field):
    """A field that was learned.

    Attributes:
        report: What the fit found.
        training: Its data, or ``None`` once the field has moved to another system or chart.
    """

    report: Report = field(default_factory=Report)
    training: Training | None = None

    @classmethod
    def of(cls, dynamics: Field, report: Report, training: Training | None = None) -> Self:
        return cls(**_fields_of(dynamics), report=report, training=training)

    @property
    def bare(self) -> Field:
        """The field alone."""
        return Field(**_fields_of(self))

    def detached(self) -> Self:
        """Without all that is written in the coordinates of its data."""
        floors = self.rounding_floor, self.energy_floor
        return replace(
            self, report=replace(self.report, states=None, unresolved=None, floors=floors), training=None
        )

    def numbered(self, outliers: Indices, rows: int) -> Self:
        """With the outliers' positions among so many rows as the user gave."""
        training = self.training and replace(self.training, rows=rows)
        return replace(self, report=replace(self.report, outliers=outliers), training=training).keeping(
            self.factor
        )

    def evidence_for(self, purpose: str) -> Evidence:
        if self.training is None:
            raise InputError(f"This model has no samples of its own system, so it has no {purpose}.")
        return self.training.evidence

    @property
    def sampled_states(self) -> Array | None:
        return self.training.evidence.states if self.training else None

    @property
    def count(self) -> float | None:
        """N, the number of samples."""
        return self.report.count or (self.training.evidence.count if self.training else None)

    @property
    def shift(self) -> float:
        """Ridge times N."""
        return (self.report.ridge or 0.0) * (self.count or 0.0)

    @property
    def free(self) -> tuple[sp.Symbol, ...]:
        """The parameters that the fit moved."""
        return tuple(symbol for symbol in self.report.parameter_errors if symbol not in self.report.held)

    @property
    def undetermined(self) -> tuple[sp.Symbol | str, ...]:
        """The parameters, and the forces by number, that the data cannot determine."""
        forces = zip(self.force_names, self.report.force_errors, strict=False)
        return tuple(name for name, x in [*self.report.parameter_errors.items(), *forces] if x == math.inf)

    @property
    def rounding_floor(self) -> float:
        """The relative rounding noise of the field. Tightly tuned fits have large weights that cancel."""
        return self.report.floors[0] if self.report.floors else self._field_floor

    @property
    def energy_floor(self) -> float:
        """The absolute rounding noise of h."""
        return self.report.floors[1] if self.report.floors else self._energy_floor

    @cached_property
    def _field_floor(self) -> float:
        if (sampled := self.sampled_states) is None or self.kernel is None:
            return 0.0
        values, noise = self._rounding(self.vector_field, sampled)
        spreads = self.split(sampled)[0].std(axis=0) + np.finfo(float).tiny ** 0.25
        speed = np.linalg.norm(np.sqrt(np.mean(values**2, axis=0)) / spreads)
        return float(np.linalg.norm(noise / spreads) / speed) if speed else 0.0

    @cached_property
    def _energy_floor(self) -> float:
        if (sampled := self.sampled_states) is None or self.kernel is None:
            return 0.0
        return float(self._rounding(self.hamiltonian, sampled)[1])

    def _rounding(self, function: Callable[..., Array], sampled: Array) -> tuple[Array, Array]:
        """Some values, and their noise: second differences over steps too small to see any curvature."""
        states = sampled[:: len(sampled) // 64 + 1]
        # Towards another sample, so that the steps stay in the chart, and exactly representable.
        steps = (states + 2.0**-30 * (np.roll(states, 1, axis=0) - states)) - states
        a, b, c = (function(*self.split(states + k * steps)) for k in range(3))
        return a, np.sqrt(np.mean((a - 2 * b + c) ** 2, axis=0) / 6)

    @property
    def factor(self) -> Any:
        """What the solver left that error bars and updates can reuse, or ``None``: they then factor anew."""
        return (self.training and self.training.reduction) or self.__dict__.get("_factor")

    def keeping(self, factor: Any) -> Self:
        if getattr(factor, "nbytes", 0) <= _LARGEST_KEPT_FACTOR:
            self.__dict__["_factor"] = factor
        return self


def _fields_of(dynamics: Field) -> dict[str, Any]:
    return {attribute.name: getattr(dynamics, attribute.name) for attribute in fields(Field)}
