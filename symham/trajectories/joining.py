"""The last passes, which fit one simulation to each whole run.

A model is never quite right, and the noise that stands for its errors hides what builds up slowly, such as
light damping. A simulation shows that, and little else. So the fit so far keeps a small weight.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from symham.dynamics.field import Field
from symham.errors import InputError, NumericalError
from symham.runtime.functionals import Array
from symham.trajectories.descent import Descent
from symham.trajectories.grid import Grid
from symham.trajectories.noise import affordable, estimated_noise, process_freedom
from symham.trajectories.passes import NEGLIGIBLE
from symham.trajectories.simulations import Simulation
from symham.trajectories.smoothing import UNKNOWN, Smoothing
from symham.trajectories.tuning import Progress
from symham.trajectories.wandering import wandering

ANCHOR, _BESIDE_A_CURVE = 0.03, 3.0  # An unknown force could imitate what one simulation misses.
_PROMISING, _GOOD = 0.5, 0.15  # The misfit of a simulation, in spreads, before and after it is fitted.
_ON_THE_WAY, _ROUGHLY, _FINELY = (3, 0.1), (15, 1e-2), (15, 1e-4)  # The most steps, and the least gain.
_SHARES = (1 / 64, 1 / 16, 1 / 4)  # Of the longest piece.
_CHAOTIC, _STRETCH, _MOST_ELEMENTS = 3e3, 500, 5000
_SLIGHT = 0.1  # Of the errors of the fit so far. A simulation that misses less has the better states.
_ASTRAY = 4.0  # Times the usual distance from the record.
_NO_KICK = 1.5  # Times the mean square residual.


@dataclass(frozen=True, eq=False)
class Outcome:
    """The end of a fit.

    Attributes:
        smoothing: The model, on the likeliest path.
        simulation: That to which it was fitted, if any.
        errors: The same, under the noise that it leaves.
        is_true: Whether its states are the best estimate of the true ones.
    """

    smoothing: Smoothing
    simulation: Simulation | None = None
    errors: Smoothing | None = None
    is_true: bool = False

    @property
    def states(self) -> tuple[Grid, Array]:
        """A grid, and the (rows, d) states at its samples."""
        if self.simulation and self.is_true:
            return self.simulation.smoothing.grid, self.simulation.states
        return self.smoothing.grid, self.smoothing.at_samples


def joined(state: Progress) -> Outcome:
    """The fit of one simulation to each piece, if the model is good enough, and else the fit so far."""
    with suppress(InputError, NumericalError):  # A simulation may run into a singularity.
        if _is_worth_joining(state):
            return _joined(state)
    return Outcome(state.smoothing)


def _is_worth_joining(state: Progress) -> bool:
    smoothing = state.smoothing
    if state.is_exact or smoothing.grid.stride > 1:
        return False
    is_joined = state.level < NEGLIGIBLE or process_freedom(affordable(smoothing)) < 1e-2
    return (bool(smoothing.grid.switches.width) or not is_joined) and _growth(smoothing) < _CHAOTIC


def _joined(state: Progress) -> Outcome:
    assert state.stride is not None
    anchor = _BESIDE_A_CURVE if state.smoothing.dynamics.layout.unknown_forces else ANCHOR
    descent, whole = _first_fit(
        state, Descent.at(state.smoothing.dynamics, state.stride.regression, state.shift, anchor)
    )
    if state.smoothing.grid.switches.width and state.smoothing.grid.slack.any():
        with suppress(InputError, NumericalError):  # A switch that the mesh missed looks like a kick.
            calm = replace(state.smoothing.grid, slack=0 * state.smoothing.grid.slack)
            other = replace(state, smoothing=state.smoothing.on(calm))
            trial = descent.fitted(_simulation(other, descent.dynamics), *_ROUGHLY)
            if (trial[1].squares < _NO_KICK * whole.squares).all():
                state, (descent, whole) = other, trial
    _require_good(state, whole)
    errors, are_real = wandering(descent, whole, state.smoothing.noise.process)
    are_real = are_real and _excess(state, whole) > _SLIGHT * state.level
    if are_real and _starts_astray(state, whole):
        with suppress(InputError, NumericalError):
            held = descent.fitted(_simulation(state, descent.dynamics, doubt=0.0), *_ROUGHLY)
            _require_good(state, held[1])
            descent, whole = held
    descent, whole = descent.fitted(whole, *_FINELY)
    smoothing = state.smoothing.of(descent.dynamics)
    smoothing = smoothing.under(estimated_noise(smoothing, 0)).settled() if are_real else smoothing
    return Outcome(smoothing, whole, errors, not are_real)


def _starts_astray(state: Progress, whole: Simulation) -> bool:
    """Whether the starts are further from the record than the rest. No forecast could gain by that trick."""
    smoothing = state.smoothing
    squares = (whole.smoothing.shot.path[:, 0] - smoothing.shot.path[smoothing.grid.slack == 0, 0]) ** 2
    return bool(
        np.any(squares[whole.smoothing.grid.mesh.opens].mean(axis=0) > _ASTRAY**2 * squares.mean(axis=0))
    )


def _require_good(state: Progress, simulation: Simulation) -> None:
    if _excess(state, simulation) > _GOOD:
        raise NumericalError("No simulation follows the record.")


def _first_fit(state: Progress, descent: Descent) -> tuple[Descent, Simulation]:
    """To whole runs at once. If they start or end far from the record, to ever longer stretches first."""
    found = None
    with suppress(InputError, NumericalError):
        if _excess(state, whole := _simulation(state, descent.dynamics)) < _PROMISING:
            found = descent.fitted(whole, *_ROUGHLY)
    if found is None:
        return _lengthened(state, descent)
    with suppress(InputError, NumericalError):
        # It may be in a local optimum. With dry friction those are close: one swing more before it sticks.
        noise = np.sqrt(state.smoothing.noise.measurement.max())
        if _excess(state, found[1]) > (noise if state.smoothing.grid.switches.width else _GOOD / 3):
            other = _lengthened(state, descent)
            return other if other[1].squares.max() < found[1].squares.max() / 4 else found
    return found


def _lengthened(state: Progress, descent: Descent) -> tuple[Descent, Simulation]:
    for share in _SHARES:
        stretches = _simulation(state, descent.dynamics, share, 0.0)
        descent, stretches = descent.fitted(stretches, *_ON_THE_WAY)
        _require_good(state, stretches)
    return descent.fitted(_simulation(state, descent.dynamics), *_ROUGHLY)


def _simulation(state: Progress, dynamics: Field, share: float = 1.0, doubt: float = UNKNOWN) -> Simulation:
    """From the path so far, anew after each kick and after each share of the longest piece."""
    smoothing = state.smoothing.only(state.smoothing.grid.slack == 0)
    if share < 1:
        smoothing = smoothing.sampled(max(share * np.bincount(np.cumsum(smoothing.grid.mesh.opens)).max(), 2))
    return Simulation.near(state.measurements, replace(smoothing.of(dynamics), doubt=doubt))


def _excess(state: Progress, simulation: Simulation) -> float:
    """What a simulation misses beyond the noise of the sensors."""
    return float(np.sqrt((simulation.squares - state.smoothing.noise.measurement).max(initial=0)))


def _growth(smoothing: Smoothing) -> float:
    """The most that a change of state grows over a long stretch. A chaotic run would decide the whole fit."""
    elements, opens = smoothing.grid.mesh.stretches(_STRETCH, _MOST_ELEMENTS)
    largest, flow = 0.0, np.eye(d := smoothing.grid.block)
    for transition, fresh in zip(smoothing.shot.transitions[elements, -d:], opens, strict=True):
        flow = transition if fresh else transition @ flow
        if (largest := max(largest, float(np.abs(flow).max()))) > _CHAOTIC:
            break
    return largest
