"""Learn a laboratory pendulum from four runs, and forecast two others. This draws the manual's figure.

python examples/pendulum.py DATA_FOLDER [FIGURE]

The folder holds pendulum.csv, with the columns trajectory, t, theta and omega: see docs/trajectories.md.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp

import symham as sh

theta, omega = sp.symbols("theta omega")
system = sh.PoissonSystem(sh.Chart([theta, omega], periodic={theta: 2 * sp.pi}), {(theta, omega): 1})
runs = sh.read_trajectories(Path(sys.argv[1]) / "pendulum.csv", system)
model = sh.fit_trajectories(system, [runs[k] for k in (0, 1, 3, 5)], forces=[(0, -omega)])
print(model)

# The physical model that the data's authors fitted: omega' = 64.219 sin(theta) - 0.0672 omega.
with_friction = sh.brackets.dissipative(system, {(omega, omega): 0.0672})
physical = sh.exact(with_friction, omega**2 / 2 + 64.219 * sp.cos(theta))

figure, axes = plt.subplots(2, 2, figsize=(12, 5.5), sharex=True, sharey="row", layout="constrained")
for (top, bottom), number in zip(axes.T, (2, 4), strict=True):
    t, z = runs[number]
    top.plot(t[::40], z[::40, 0], "k.", markersize=4, label="measured")
    top.plot(t, model.simulate(z[0], t)[:, 0], "C0", linewidth=1, label="forecast from the first row")
    for name, dynamics, colour in (("physical model", physical, "C1"), ("learned", model, "C0")):
        error = dynamics.simulate(z[0], t)[:, 0] - z[:, 0]
        bottom.plot(t, error, colour, linewidth=1, label=f"{name}: {np.sqrt(np.mean(error**2)):.3f} rad")
    top.set_title(f"Run {number}, held out")
    bottom.set_xlabel("time (s)")
    bottom.legend(title="root mean square", loc="upper left")
axes[0, 0].set_ylabel(r"$\theta$ (rad)")
axes[1, 0].set_ylabel("forecast error (rad)")
axes[0, 1].legend(loc="upper right", ncols=2)
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "pendulum.png", dpi=100)
