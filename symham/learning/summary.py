"""What a model says of itself when it is printed."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symham.algebra.expressions import shown
from symham.dynamics.field import Field
from symham.errors import NumericalError
from symham.kernels import Gaussian
from symham.learning.estimation import Step
from symham.learning.evidence import Samples
from symham.learning.fitted import Fitted
from symham.learning.frames import Frames
from symham.learning.neighbours import outer_runs
from symham.runtime.functionals import Array, Indices
from symham.runtime.threads import serial_blas
from symham.solvers.lowrank import Reduction

_MOST_GROUPS = 20_000
_FOLDS, _WORK = 8, 2e10
_LINE_FOLDS, _MOST_LINES, _MOST_AXES = 4, 100, 12
_MOST_TAILS, _MOST_LISTED = 3, 12


@dataclass(frozen=True, repr=False)
class Summary:
    """A fit in plain numbers and text. What does not apply is ``None`` or empty.

    Attributes:
        kernel: The kernel, with its tuned values.
        known: The known part of h.
        ridge: The ridge.
        method: The solver.
        samples: N.
        centres: The number of points that an evaluation sums over.
        noise: The estimated standard deviation of each velocity's component, in the system's metric.
        energy_noise: That of the energies.
        outliers: The number of samples that were set aside.
        held_out_error: The largest of the ``held_out_errors``.
        held_out_errors: Each component's root-mean-square misfit on samples that were left out of a fit with
            the same settings, over its own size. It includes the noise, and leaves out the outliers.
        off_leaves: The part of the velocities, by root mean square in the system's metric, that lies off the
            leaves, so that no Hamiltonian of this bracket can explain it.
        estimates: Each estimated parameter and force coefficient, with its standard error.
        forecast_error: That of held-out forecasts, for a fit to trajectories.
        warnings: The text of each `FitWarning` that the fit gave.
    """

    kernel: str | None
    known: str | None
    ridge: float | None
    method: str
    samples: float | None
    centres: int
    noise: dict[str, float]
    energy_noise: float | None
    outliers: int
    held_out_error: float | None
    held_out_errors: dict[str, float]
    off_leaves: float | None
    estimates: dict[str, tuple[float, float]]
    forecast_error: dict[str, Any]
    warnings: tuple[str, ...]

    def _rows(self) -> Iterator[tuple[str, Any]]:
        yield from (("kernel", self.kernel), ("known part", self.known), ("ridge", self.ridge))
        yield "method", self.method
        yield "samples", None if self.samples is None else f"{self.samples:,.0f}"
        yield "outliers", f"{self.outliers:,} set aside" if self.outliers else None
        yield "centres", f"{self.centres:,}" if self.kernel else None
        yield "estimated noise", self.noise or None
        yield "that of the energies", self.energy_noise
        yield (
            "held-out error",
            None if self.held_out_error is None else f"{self.held_out_error:.3g} of the data",
        )
        yield "by component", self.held_out_errors or None
        yield "off the leaves", None if self.off_leaves is None else f"{self.off_leaves:.3g} of the data"
        yield "held-out forecast error", self.forecast_error or None
        for name, (value, error) in self.estimates.items():
            yield name, f"{value:.6g} +- {error:.2g}" if np.isfinite(error) else "undetermined by the data"
        yield from (("warning", text) for text in self.warnings)

    def __repr__(self) -> str:
        rows = [(name, _text(value)) for name, value in self._rows() if value is not None]
        width = max(len(name) for name, _ in rows) + 2
        lines = (
            textwrap.fill(name.ljust(width) + text, 100, subsequent_indent=" " * width) for name, text in rows
        )
        return "\n".join(lines)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        items = [f"{name}: {_text(item)}" for name, item in value.items()]
        return ", ".join(items[:_MOST_LISTED] + ["..."] * (len(items) > _MOST_LISTED))
    return f"{value:.3g}" if isinstance(value, float) else str(value)


@serial_blas()
def summarised(model: Fitted) -> Summary:
    report, velocities = model.report, _velocities(model)
    runs = model.training.runs if model.training else ()
    estimates = {s.name: (model.parameters[s], error) for s, error in report.parameter_errors.items()}
    forces = zip(model.force_coefficients.tolist(), report.force_errors, strict=False)
    named = enumerate(zip(model.force_names, forces, strict=False))
    errors, by_name = held_out_errors(model), {}
    if errors is not None and velocities:
        names = zip(model.system.chart.names, errors.tolist(), moving(velocities), strict=True)
        by_name = {name: error for name, error, moves in names if moves}
    return Summary(
        kernel=repr(model.kernel) if model.kernel else None,
        known=shown(model.known) if model.known != 0 else None,
        ridge=report.ridge,
        method=report.method,
        samples=sum(len(run.times) for run in runs) or model.count,
        centres=sum(map(len, model.expansions)),
        noise=_noise(model, velocities) if velocities else {},
        energy_noise=_energy_noise(model, velocities) if velocities else None,
        outliers=sum(map(len, report.outliers))
        if isinstance(report.outliers, tuple)
        else len(report.outliers),
        held_out_error=max(by_name.values(), default=None if errors is None else 0.0),
        held_out_errors=by_name,
        warnings=report.doubts,
        off_leaves=off_leaves(model, velocities) if velocities else None,
        estimates=estimates | dict(pair for k, pair in named if k not in model.layout.unknown_forces),
        forecast_error=dict(report.forecast_error or {}),
    )


def _noise(model: Fitted, samples: Samples) -> dict[str, float]:
    scales = np.ones(model.system.dimension) if samples.noise.scales is None else samples.noise.scales
    growth = 1 if samples.steadiness is None else np.mean(samples.steadiness**-2, axis=0)
    deviations = np.sqrt(model.report.variance * growth * samples.groups / samples.count) / scales
    return {
        z.name: float(deviation) for z, deviation in zip(model.system.coordinates, deviations, strict=True)
    }


def _energy_noise(model: Fitted, samples: Samples) -> float | None:
    variance, scale = model.report.variance * samples.groups / samples.count, samples.noise.energy_scale
    return scale and variance**0.5 / scale


def moving(samples: Samples) -> Any:
    """(d,): whether a component is not zero in the data, to within the rounding of the others."""
    speeds, spreads = np.abs(samples.velocities).max(axis=0), np.ptp(samples.coordinates, axis=0)
    rates = np.divide(speeds, spreads, out=np.zeros(len(speeds)), where=spreads > 0)
    return (speeds > 0) & ((spreads == 0) | (rates > 1e-12 * rates.max()))


def held_out_errors(model: Fitted) -> Array | None:
    """(d,): on random folds and past the samples' ends, or between the lines of a grid if that is more."""
    if (samples := _velocities(model)) is None or samples.groups < 2:
        return None
    folds = min(samples.groups, _FOLDS if samples.groups > 3 * _FOLDS else 3 * _FOLDS)
    order = np.random.default_rng(0).permutation(samples.groups)
    if (errors := _errors(model, samples, order % folds)) is None:
        return None
    return np.maximum(np.hypot(errors, _errors_past_the_ends(model, samples)), errors_between_lines(model))


def _errors_past_the_ends(model: Fitted, samples: Samples) -> Any:
    """(d,): what the few new states outside the samples add, along the axes with the longest tails."""
    columns = [(column, outer_runs(column)) for column in samples.coordinates.T if np.ptp(column)]
    if not columns or not columns[0][1].size:
        return 0.0
    columns.sort(key=lambda pair: -np.ptp(pair[0][pair[1]], axis=1).max() / pair[0].std())
    folds = np.full(samples.groups, -1)
    for fold, (_, runs) in reversed([*enumerate(columns[:_MOST_TAILS])]):
        folds[runs] = fold
    errors = _errors(model, samples, folds)
    return 0.0 if errors is None else errors * np.sqrt(2 * (folds.max() + 1) / samples.groups)


def errors_between_lines(model: Fitted, most: int = _MOST_LINES) -> Array:
    """(d,) errors on whole lines of a grid, or zeros. A sample leaves its line's others behind to answer."""
    worst = np.zeros(model.system.dimension)
    if (samples := _velocities(model)) is None:
        return worst
    for lines in _lines(model, samples, min(samples.groups / 3, most)):
        # New states lie inside the grid, so its outer lines stay unless there is little else.
        is_outer = np.isin(lines, [0, lines.max()]) & (lines.max() >= _LINE_FOLDS)
        if (errors := _errors(model, samples, np.where(is_outer, -1, lines % _LINE_FOLDS))) is not None:
            worst = np.maximum(worst, errors)
    return worst


def _lines(model: Fitted, samples: Samples, most: float) -> list[Indices]:
    """Each sample's line along each axis of a grid, and the diagonals or circles that the kernel sees."""

    def partitions(columns: Array) -> dict[bytes, Indices]:
        levels = (
            np.unique((x / (np.ptp(x) or 1)).round(9), return_inverse=True)[1] for x in columns[:_MOST_AXES]
        )
        return {lines.tobytes(): lines for lines in levels if 2 <= lines.max() <= most - 1}

    if found := partitions(samples.coordinates.T[moving(samples)]):
        frames = Frames(model, samples.states)
        for k, part in enumerate(model.layout.parts):
            found |= partitions(frames.points(k).T) if len(part.sites) == 1 else {}
    return list(found.values())


def _velocities(model: Fitted) -> Samples | None:
    evidence = model.training and model.training.evidence.at_most(_MOST_GROUPS)
    return evidence if isinstance(evidence, Samples) else None


def _errors(model: Fitted, samples: Samples, folds: Indices) -> Array | None:
    """(d,), over as many of the folds as are cheap: a few samples at a wall can decide the error."""
    centres = sum(map(len, model.expansions))
    rank = min(
        centres * (model.system.dimension if model.report.method != "lowrank" else 1), samples.states.size
    )
    cheap = int(_WORK / (samples.states.size * rank**2 + 1)) + 1
    squares, count = np.zeros(model.system.dimension), 0.0
    for fold in np.unique(folds[folds >= 0])[:cheap]:
        train, test = (samples.take(np.flatnonzero((folds == fold) == held)) for held in (False, True))
        try:
            refit = _refit(model, train)
        except NumericalError:
            return None
        misses = test.velocities - test.field_of(refit)
        squares, count = squares + test.count * np.average(misses**2, 0, test.weights), count + test.count
    sizes = count * np.average(samples.velocities**2, 0, samples.weights)
    return np.sqrt(np.divide(squares, sizes, out=np.zeros(len(sizes)), where=sizes > 0))


def _refit(model: Fitted, samples: Samples) -> Field:
    if model.training and (reduction := model.training.reduction):  # Its rank may have been bounded.
        sums = samples.source(model, model.free).streamed(model.loops, reduction.basis).moments
        return Step(model, model.free, Reduction(reduction.basis, sums).solution(model.shift)).result(0)
    return Step.taken(model, samples, (), model.shift, "auto").result()


def off_leaves(model: Fitted, samples: Samples) -> float:
    entries = model.system.entries
    counts = {len(entries), model.system.dimension, *(len(set(axis)) for axis in zip(*entries, strict=True))}
    if len(counts) == 1 and all(entry.is_number for entry in entries.values()):
        return 0.0  # A canonical bracket has one leaf, and on a grid its frames would take minutes to rotate.
    # The frames of a kernel on all of the chart's features span the leaves.
    frames = Frames(Field(model.system, kernel=Gaussian(1.0)), samples.coordinates)
    whitening, velocities = frames.whitening(None, samples.weights), samples.velocities[:, :, None]
    size = np.linalg.norm(whitening(velocities))
    return float(np.linalg.norm(frames.out_of_reach(whitening, velocities)) / size) if size else 0.0
