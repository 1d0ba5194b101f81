"""Mechanical systems with few degrees of freedom."""

from functools import cache

import sympy as sp

from symham import brackets
from symham.catalog.example import Box, Example, body_with_vectors, counted, cube, kinetic_energy, vector
from symham.declare.chart import Chart
from symham.declare.lagrangian import lagrangian_system
from symham.declare.poisson import PoissonSystem

_PI = float(sp.pi)


def canonical(n: int = 1) -> Example:
    """Phase space ``q1..qn, p1..pn`` with n degrees of freedom, and unit harmonic oscillators on it."""
    n = counted(n, "n", least=1, most=4096)
    system = brackets.canonical([*vector("q", n), *vector("p", n)])
    return Example("canonical", system, sp.Add(*(z**2 / 2 for z in system.coordinates)), cube(2 * n))


@cache
def pendulum() -> Example:
    """A pendulum of unit length, mass and gravity, with a periodic angle."""
    theta, p = sp.symbols("theta p", real=True)
    system = brackets.canonical(Chart([theta, p], periodic={theta: 2 * sp.pi}))
    return Example("pendulum", system, p**2 / 2 - sp.cos(theta), Box((-_PI, -2.5), (_PI, 2.5)))


@cache
def double_pendulum() -> Example:
    """Two unit masses on unit rods under unit gravity, in angles from the vertical and their rates."""
    (theta1, theta2), (omega1, omega2) = vector("theta", 2, real=True), vector("omega", 2, real=True)
    kinetic = omega1**2 + omega2**2 / 2 + omega1 * omega2 * sp.cos(theta1 - theta2)
    angles = Chart([theta1, theta2], periodic={theta1: 2 * sp.pi, theta2: 2 * sp.pi})
    system = lagrangian_system(angles, [omega1, omega2], kinetic)
    energy = kinetic - 2 * sp.cos(theta1) - sp.cos(theta2)
    return Example("double_pendulum", system, energy, Box((-_PI, -_PI, -1, -1), (_PI, _PI, 1, 1)))


@cache
def henon_heiles() -> Example:
    """A star in the plane of a galaxy. Orbits with an energy above 1/6 can escape."""
    system = canonical(2).system
    q1, q2, p1, p2 = system.coordinates
    energy = (p1**2 + p2**2 + q1**2 + q2**2) / 2 + q1**2 * q2 - q2**3 / 3
    return Example("henon_heiles", system, energy, cube(4))


@cache
def heavy_top() -> Example:
    """A top with moments of inertia 1, 2 and 3: angular momentum ``Pi`` and the vertical ``Gamma``."""
    system, (spin, vertical) = body_with_vectors("Gamma")
    return Example("heavy_top", system, kinetic_energy(spin, (1, 2, 3)) + vertical[2], cube(6))


@cache
def gyroscope() -> Example:
    """A free rigid body in the rates ``wx``, ``wy``, ``wz`` that a gyroscope on its principal axes reads.

    The inertias ``Ix``, ``Iy`` and ``Iz`` are parameters. Only their ratios matter, so estimate two of them.
    """
    rates, inertias = sp.symbols("wx wy wz", real=True), sp.symbols("Ix Iy Iz", positive=True)
    momenta, mobility = sp.diag(*inertias) * sp.Matrix(rates), sp.diag(*inertias).inv()
    values = dict(zip(inertias, (0.8, 0.4, 1), strict=True))
    system = PoissonSystem(rates, mobility * brackets.hat(momenta) * mobility, parameters=values)
    return Example("gyroscope", system, momenta.dot(rates) / 2, cube(3))


@cache
def charged_particle() -> Example:
    """A unit charge and mass in a magnetic bottle of strength ``B0``, and in an electric well.

    The coordinates are position and velocity, so the magnetic field is in the bracket.
    """
    position, velocity, strength = vector("x"), vector("v"), sp.Symbol("B0", real=True)
    x, y, z = position
    field = strength * sp.Matrix([-x * z / 4, -y * z / 4, 1 + z**2 / 4])
    bracket = sp.BlockMatrix([[sp.zeros(3), sp.eye(3)], [-sp.eye(3), -brackets.hat(field)]])
    system = PoissonSystem([*position, *velocity], bracket, parameters={strength: 1})
    energy = velocity.dot(velocity) / 2 - sp.exp(-position.dot(position) / 2)
    return Example("charged_particle", system, energy, cube(6))


@cache
def maxwell_bloch() -> Example:
    """The real Maxwell-Bloch equations of a laser: ``x' = y``, ``y' = x z`` and ``z' = -x y``."""
    x, y, z = sp.symbols("x y z")
    system = PoissonSystem([x, y, z], {(x, y): 1, (y, z): x})
    return Example("maxwell_bloch", system, (y**2 + z**2) / 2, cube(3))


@cache
def lotka_volterra() -> Example:
    """Prey ``x`` and predators ``y``, with ``x' = x (1 - y)`` and ``y' = y (x - 1)``."""
    x, y = sp.symbols("x y", positive=True)
    energy = x - sp.log(x) + y - sp.log(y)
    return Example("lotka_volterra", PoissonSystem([x, y], {(x, y): -x * y}), energy, Box((0.2, 0.2), (3, 3)))
