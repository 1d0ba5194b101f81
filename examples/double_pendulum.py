"""Learn the inertia, the friction and the potential of a laboratory double pendulum.

python examples/double_pendulum.py DATA_FOLDER

The folder holds double-pendulum.csv, with the columns trajectory, t, theta1, theta2, omega1 and omega2.
"""

import sys
from pathlib import Path

import numpy as np
import sympy as sp

import symham as sh

theta1, theta2, omega1, omega2, b, c = sp.symbols("theta1 theta2 omega1 omega2 b c")
angles = sh.Chart([theta1, theta2], periodic={theta1: 2 * sp.pi, theta2: 2 * sp.pi})
kinetic = omega1**2 / 2 + b * sp.cos(theta1 - theta2) * omega1 * omega2 + c * omega2**2 / 2
guesses = {b: 0.35, c: 0.7}
system = sh.lagrangian_system(angles, [omega1, omega2], kinetic, guesses)

runs, held_out = sh.read_trajectories(Path(sys.argv[1]) / "double-pendulum.csv", system), (2, 5, 8, 12)
model = sh.fit_trajectories(
    system,
    [run for number, run in enumerate(runs) if number not in held_out],
    sh.kernels.Gaussian().on(angles.embedding),
    forces=[system.force([-omega1, 0]), system.force([omega2 - omega1, omega1 - omega2])],
    known=system.energy,
    estimate=guesses,
)
print(model)
for number in held_out:
    t, z = runs[number]
    error = np.sqrt(np.mean((model.simulate(z[0], t) - z)[:, :2] ** 2))
    print(f"Run {number}: the angles are forecast over {t[-1] - t[0]:.1f} s to {error:.3f} rad.")
