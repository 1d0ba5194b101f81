"""The curve of an unknown force."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from symham.errors import InputError
from symham.model.fitted import Model
from symham.plot.axes import axes_or_new, label
from symham.plot.slices import At, Coordinate, base_state, natural_range, position_of


def force(
    model: Model, over: Coordinate, at: At = None, *, inputs: Any = None, ax: Axes | None = None
) -> Axes:
    """The factor of each unknown force along one coordinate, with the others as in `hamiltonian`."""
    if not (numbers := sorted(model.layout.unknown_forces)):
        raise InputError("The model has no unknown force. Its forces' factors are its `force_coefficients`.")
    position, axes = position_of(over, model), axes_or_new(ax)
    states = np.tile(base_state(model, at), (400, 1))
    states[:, position] = np.linspace(*natural_range(model, position), len(states))
    values = model.force_values(states, inputs)
    for number in numbers:
        axes.plot(states[:, position], values[:, number], label=model.force_names[number])
    axes.set(xlabel=label(model.system.coordinates[position]), ylabel="factor")
    axes.legend()
    return axes
