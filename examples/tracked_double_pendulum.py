"""Estimate the inertias of a double pendulum that a camera tracked. Its velocities are smoothed differences.

python examples/tracked_double_pendulum.py DATA_FOLDER

The folder holds tracked-double-pendulum.csv, with the columns of double_pendulum.py.
"""

import sys
from pathlib import Path

import sympy as sp

import symham as sh

theta1, theta2, omega1, omega2, b, c = sp.symbols("theta1 theta2 omega1 omega2 b c")
angles = sh.Chart([theta1, theta2], periodic={theta1: 2 * sp.pi, theta2: 2 * sp.pi})
kinetic = omega1**2 / 2 + b * sp.cos(theta1 - theta2) * omega1 * omega2 + c * omega2**2 / 2
system = sh.lagrangian_system(angles, [omega1, omega2], kinetic, {b: 0.35, c: 0.5})
runs = sh.read_trajectories(Path(sys.argv[1]) / "tracked-double-pendulum.csv", system)
model = sh.fit_trajectories(
    system,
    [(t[: int(0.7 * len(t))], z[: int(0.7 * len(t))]) for t, z in runs],
    forces=[system.force([-omega1, 0]), system.force([omega2 - omega1, omega1 - omega2])],
    estimate=system.parameters,
)
errors = [abs(model.parameters[b] - 0.408)]
print(model, "A fit to the angles alone gives b = 0.408.", sep="\n")
