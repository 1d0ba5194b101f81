"""Pictures, with Matplotlib. Each function draws on `ax`, or on a new figure, and returns the axes."""

from symham.plot.forces import force
from symham.plot.maps import cross_validation, field_error, hamiltonian, hamiltonian_error, heat_map
from symham.plot.orbits import drift, forecast, phase_portrait, section
from symham.plot.principal import components
from symham.plot.spheres import sphere

__all__ = [
    "components",
    "cross_validation",
    "drift",
    "field_error",
    "force",
    "forecast",
    "hamiltonian",
    "hamiltonian_error",
    "heat_map",
    "phase_portrait",
    "section",
    "sphere",
]
