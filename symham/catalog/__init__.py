"""Ready systems, each with an example Hamiltonian and a way to draw states."""

from collections.abc import Callable

from symham.catalog.example import Example, PaperSettings
from symham.catalog.lattices import fput_chain, toda, toda_chain
from symham.catalog.mechanics import (
    canonical,
    charged_particle,
    double_pendulum,
    gyroscope,
    heavy_top,
    henon_heiles,
    lotka_volterra,
    maxwell_bloch,
    pendulum,
)
from symham.catalog.paper import gaussian_section, rigid_body, spherical_norm, two_vortex, underwater_vehicle
from symham.catalog.vortices import plane_vortices, sphere_vortices
from symham.catalog.waves import Waves, schroedinger
from symham.errors import InputError

_PAPER = rigid_body, underwater_vehicle, gaussian_section, spherical_norm, two_vortex
_CANONICAL = canonical, pendulum, double_pendulum, henon_heiles
_NONCANONICAL = gyroscope, heavy_top, charged_particle, maxwell_bloch, lotka_volterra
_ANY_SIZE = toda, toda_chain, fput_chain, sphere_vortices, plane_vortices, schroedinger
_ENTRIES: dict[str, Callable[[], Example]] = {
    entry.__name__: entry for entry in (*_PAPER, *_CANONICAL, *_NONCANONICAL, *_ANY_SIZE)
}

__all__ = ["Example", "PaperSettings", "Waves", "get", "names"]


def names() -> tuple[str, ...]:
    """The name of every entry."""
    return tuple(_ENTRIES)


def get(name: str) -> Example:
    """The entry of this name, at its default size."""
    if name not in names():
        raise InputError(f"The catalogue has no system named {name!r}. It has {', '.join(names())}.")
    return _ENTRIES[name]()
