"""What a simulation's residuals are: errors of measurement that remember each other, or those of the model.

The two leave a fit uncertain in very different measure. Only the slow part of the residuals matters for that,
so their quick detail is drowned in white errors.
"""

from dataclasses import replace

import numpy as np

from symham.runtime.functionals import Array
from symham.trajectories.descent import Descent
from symham.trajectories.noise import likeliest, process_freedom
from symham.trajectories.simulations import Simulation
from symham.trajectories.smoothing import Noise, Smoothing

_WELL_SEEN = 30.0  # Degrees of freedom, of which the constants can have taken only a small part.
_SCALES = (10.0, 1.0, 0.1)  # Of the likeliest errors of the model.
_CLEAR = 12.0  # In twice the log likelihood.


def wandering(descent: Descent, simulation: Simulation, process: Array) -> tuple[Smoothing, bool]:
    """The simulation under such noise, and whether it clearly shows errors of the model, given a guess."""
    calm = simulation.smoothing.under(_sensors_noise(simulation))
    wary = likeliest(calm.under(replace(calm.noise, process=process)), ("process", "drift"))
    if process_freedom(wary) > _WELL_SEEN:
        return wary, True
    # The constants have taken up the slowest of those errors, so the likelihood must sum them out.
    guesses = (wary.noise.process, process)
    trials = [calm, *(wary.under(replace(wary.noise, process=k * x)) for x in guesses for k in _SCALES)]
    trials = [likeliest(trial, ("drift",)) for trial in trials]
    scores = [trial.deviance(calm.telling) + descent.summed_out(trial) for trial in trials]
    return trials[int(np.argmin(scores))], min(scores) < scores[0] - _CLEAR


def _sensors_noise(simulation: Simulation) -> Noise:
    mesh, noise, memory = simulation.smoothing.grid.mesh, simulation.smoothing.noise, simulation.memory
    if not memory:
        return noise
    step = mesh.lengths.sum() / len(simulation.residuals)
    # Detail is what is quick beside the memory, and beside the motion too.
    brief = min(memory / 4, simulation.measurements.resolution.coarse / step / 4) + 1
    lag = int(np.clip(np.median(mesh.lengths) / step / 2, brief, memory))
    changes = np.ma.masked_invalid(simulation.residuals[lag:] - simulation.residuals[:-lag])
    quick = np.maximum((changes**2).mean(axis=0).filled(np.inf) / 2, 1e-4 * noise.measurement)
    white = (2 * lag - 1) * np.minimum(quick, noise.measurement)
    return Noise(white, noise.process, noise.measurement, memory * step)
