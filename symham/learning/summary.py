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
from symham.learning.evidence import Evidence, Samples
from symham.learning.fitted import Fitted
from symham.learning.frames import Frames
from symham.runtime.threads import serial_blas

_MOST_GROUPS = 20_000
_FOLDS = 8
_MOST_LISTED = 12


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
        held_out_error: The root-mean-square misfit, relative to the data and with their noise in it, on one
            part in eight of the data, of a fit to the others with the same kernel and ridge.
        off_leaves: The part of the velocities, by root mean square in the system's metric, that lies off the
            leaves, so that no Hamiltonian of this bracket can explain it.
        estimates: Each estimated parameter and force coefficient, with its standard error.
        forecast_error: That of held-out forecasts, for a fit to trajectories.
    """

    kernel: str | None
    known: str | None
    ridge: float | None
    method: str
    samples: float | None
    centres: int
    noise: dict[str, float]
    held_out_error: float | None
    off_leaves: float | None
    estimates: dict[str, tuple[float, float]]
    forecast_error: dict[str, Any]

    def _rows(self) -> Iterator[tuple[str, Any]]:
        yield from (("kernel", self.kernel), ("known part", self.known), ("ridge", self.ridge))
        yield "method", self.method
        yield "samples", None if self.samples is None else f"{self.samples:,.0f}"
        yield "centres", f"{self.centres:,}" if self.kernel else None
        yield "estimated noise", self.noise or None
        yield (
            "held-out error",
            None if self.held_out_error is None else f"{self.held_out_error:.3g} of the data",
        )
        yield "off the leaves", None if self.off_leaves is None else f"{self.off_leaves:.3g} of the data"
        yield "held-out forecast error", self.forecast_error or None
        for name, (value, error) in self.estimates.items():
            yield name, f"{value:.6g} +- {error:.2g}" if np.isfinite(error) else "undetermined by the data"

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
    report, evidence = model.report, model.training and model.training.evidence.at_most(_MOST_GROUPS)
    velocities = evidence if isinstance(evidence, Samples) else None
    estimates = {s.name: (model.parameters[s], error) for s, error in report.parameter_errors.items()}
    forces = zip(model.force_coefficients.tolist(), report.force_errors, strict=False)
    return Summary(
        kernel=repr(model.kernel) if model.kernel else None,
        known=shown(model.known) if model.known != 0 else None,
        ridge=report.ridge,
        method=report.method,
        samples=model.count,
        centres=sum(map(len, model.expansions)),
        noise=_noise(model, velocities) if velocities else {},
        held_out_error=_held_out_error(model, velocities) if velocities else None,
        off_leaves=_off_leaves(model, velocities) if velocities else None,
        estimates=estimates | dict(zip(model.force_names, forces, strict=False)),
        forecast_error=dict(report.forecast_error or {}),
    )


def _noise(model: Fitted, samples: Samples) -> dict[str, float]:
    scales = np.ones(model.system.dimension) if samples.noise.scales is None else samples.noise.scales
    deviations = np.sqrt(model.report.variance * samples.groups / samples.count) / scales
    return {
        z.name: float(deviation) for z, deviation in zip(model.system.coordinates, deviations, strict=True)
    }


def _held_out_error(model: Fitted, evidence: Evidence) -> float | None:
    held = np.random.default_rng(0).permutation(evidence.groups) % _FOLDS == 1
    if not held.any():
        return None
    train, test = evidence.take(np.flatnonzero(~held)), evidence.take(np.flatnonzero(held))
    try:
        refit = Step.taken(model, train, (), model.shift, "auto").result()
    except NumericalError:
        return None
    size = np.linalg.norm(test.misfit(model, np.zeros_like(test.states)))
    return float(np.linalg.norm(test.residuals(refit)) / size) if size else 0.0


def _off_leaves(model: Fitted, samples: Samples) -> float:
    # The frames of a kernel on all of the chart's features span the leaves.
    frames = Frames(Field(model.system, kernel=Gaussian(1.0)), samples.states)
    whitening, velocities = frames.whitening(None, samples.weights), samples.velocities[:, :, None]
    size = np.linalg.norm(whitening(velocities))
    return float(np.linalg.norm(frames.out_of_reach(whitening, velocities)) / size) if size else 0.0
