"""The five experiments of Hu, Ortega and Yin."""

from functools import cache

import sympy as sp

from symham.catalog.example import Example, PaperSettings, Spheres, body_with_vectors, cube, kinetic_energy
from symham.declare.chart import Chart
from symham.declare.poisson import PoissonSystem


@cache
def rigid_body() -> Example:
    """A free rigid body with moments of inertia 1, 10 and 0.1, in its angular momentum ``Pi``."""
    system, (spin,) = body_with_vectors()
    energy = kinetic_energy(spin, (1, 10, sp.Rational(1, 10)))
    return Example("rigid_body", system, energy, cube(3), PaperSettings(500, 2.5, 2.5e-5))


@cache
def underwater_vehicle() -> Example:
    """A vehicle in an ideal fluid: angular momentum ``Pi``, impulse ``Q`` and the vertical ``Gamma``."""
    system, (spin, impulse, vertical) = body_with_vectors("Q", "Gamma")
    energy = kinetic_energy([*spin, *impulse], (1, 2, 3, 3, 2, 1)) - sp.Rational(49, 5) * sum(vertical)
    return Example("underwater_vehicle", system, energy, cube(9), PaperSettings(400, 5.0, 7.5e-6))


@cache
def gaussian_section() -> Example:
    """The rigid body's bracket, with a Hamiltonian that lies in the Gaussian kernel's function space."""
    system, ((x, y, z),) = body_with_vectors()
    energy = x**2 * y**3 * sp.exp(-(x**2 + y**2 + z**2) / 4)
    return Example("gaussian_section", system, energy, cube(3), PaperSettings(500, 2.0, 7.5e-6))


@cache
def spherical_norm() -> Example:
    """The 3-norm of a point of S2 x S2 in R^6, in polar angles."""
    system = _two_spheres()
    energy = sp.cbrt(sum(sp.Abs(feature) ** 3 for feature in system.chart.embedding))
    return Example(
        "spherical_norm", system, energy, Spheres(2, in_angles=True), PaperSettings(1200, 0.9, 1e-4)
    )


@cache
def two_vortex() -> Example:
    """Two point vortices of unit strength on the sphere, in polar angles."""
    system = _two_spheres()
    features = system.chart.embedding
    energy = -sp.log(1 - sp.Matrix(features[:3]).dot(features[3:]))
    return Example("two_vortex", system, energy, Spheres(2, in_angles=True), PaperSettings(1200, 0.7, 1e-2))


@cache
def _two_spheres() -> PoissonSystem:
    spheres = [sp.symbols(f"theta{i} phi{i}", real=True) for i in (1, 2)]
    chart = Chart(
        [angle for sphere in spheres for angle in sphere],
        embedding=[x for t, p in spheres for x in (sp.sin(t) * sp.cos(p), sp.sin(t) * sp.sin(p), sp.cos(t))],
        periodic={phi: 2 * sp.pi for _, phi in spheres},
        bounds={theta: (0, sp.pi) for theta, _ in spheres},
    )
    round_metric = sp.diag(*(length for theta, _ in spheres for length in (1, sp.sin(theta) ** 2)))
    return PoissonSystem(chart, {(theta, phi): 1 / sp.sin(theta) for theta, phi in spheres}, round_metric)
