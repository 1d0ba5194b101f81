"""The free field behind users' data: velocities at states, or trajectories."""

import warnings
from typing import Any

import numpy as np
import sympy as sp
from scipy.sparse import diags_array

from symham.declare.chart import Chart
from symham.declare.system import System
from symham.discovery.field import FreeField
from symham.discovery.library import Library
from symham.discovery.rows import Stretches, Velocities
from symham.dynamics.field import Field
from symham.errors import FitWarning, InputError, NumericalError, UndeterminedWarning
from symham.learning.evidence import Samples
from symham.learning.integrals import Integrals
from symham.learning.outliers import absurd, outlying
from symham.model.trajectories import fit_trajectories
from symham.trajectories.recording import Recording

_MOST_SAMPLES, _MOST_ROWS = 3000, 6000
_SCREENINGS = 5
_MOST_FORCES = 500


def from_velocities(chart: Chart, z: Any, zdot: Any, highest: int | None) -> FreeField | None:
    """Without outliers. The ``highest`` degree is the field's. ``None`` if the samples are too few."""
    samples = Samples.checked(Field(System(chart, {})), z, zdot).merged().at_most(_MOST_SAMPLES)
    states, velocities, free = samples.states, samples.velocities, None
    if len(states) < 2:
        return None
    aside = absurd(states, velocities)
    for _ in range(_SCREENINGS):
        library = Library(chart, states := states[~aside])
        rows = Velocities(
            states, (velocities := velocities[~aside]) / library.scales, np.eye(chart.dimension)
        )
        if (free := FreeField.of(library, rows, highest)) is None:
            break
        if not (aside := outlying(states, rows.rates, rows.residuals(free.basis))).any():
            break
    return free


def from_runs(chart: Chart, runs: Any, highest: int | None) -> FreeField | None:
    """Paths are smoothed under a polynomial field, until the stretches along them ask for no richer one."""
    system, d = System(chart, {}), chart.dimension
    values = Recording.checked(runs, system).values
    if any(len(run) > 2 and run[2] for run in runs if isinstance(run, tuple | list)):
        raise InputError("`discover` takes free motion, and these runs have inputs. Give each as (t, z).")
    library, free = Library(chart, values[np.isfinite(values).all(axis=1)]), None
    wanted = 2 if 2 * library.count(2) < len(values) and d * library.count(2) <= _MOST_FORCES else 1, False
    while len(values) > 2 * library.count(1) and (free is None or (free.degree, free.reciprocals) > wanted):
        wanted = (free.degree, free.reciprocals) if free else wanted
        terms = library.components(*wanted, library.states[:1]).expressions
        if d * len(terms) > _MOST_FORCES:
            break
        forces = [[term if i == j else sp.S.Zero for j in range(d)] for i in range(d) for term in terms]
        with warnings.catch_warnings():  # What they would say of this field is said of the result.
            warnings.simplefilter("ignore", FitWarning)
            warnings.simplefilter("ignore", UndeterminedWarning)
            try:
                evidence = fit_trajectories(system, runs, False, forces=forces).samples
            except (InputError, NumericalError):  # Valid runs may leave so free a field undetermined.
                break
        assert isinstance(evidence, Integrals)
        evidence = evidence.at_most(-(-_MOST_ROWS * evidence.groups // len(evidence.values)))
        library = Library(chart, evidence.states)
        weights = evidence.weights @ diags_array(np.tile(library.scales, len(evidence.states)))
        if (
            free := FreeField.of(
                library, Stretches(evidence.states, weights.tocsr(), evidence.values), highest
            )
        ) is None:
            break
    return free
