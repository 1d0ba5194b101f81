"""Fit linear and quadratic drag to 99 s of a pendulum's angle on video, and forecast the last 42 s.

python examples/video_pendulum.py DATA_FOLDER

The folder holds video-pendulum.csv, with the columns t and theta: see docs/trajectories.md.
"""

import sys
from pathlib import Path

import numpy as np
import sympy as sp

import symham as sh

theta, omega = sp.symbols("theta omega", real=True)
t, angle = np.loadtxt(Path(sys.argv[1]) / "video-pendulum.csv", delimiter=",", skiprows=1).T
system, seen = (
    sh.lagrangian_system(sh.Chart([theta], periodic={theta: 2 * sp.pi}), [omega], omega**2 / 2),
    int(0.7 * len(t)),
)
model = sh.fit_trajectories(
    system, [(t[:seen], angle[:seen])], forces=[(0, -omega), (0, -omega * abs(omega))]
)
forecast = model.simulate(model.states[0][-1], t[seen - 1 :])[:, 0]
errors = [np.sqrt(np.mean((forecast - angle[seen - 1 :]) ** 2))]
print(model, f"The last {t[-1] - t[seen]:.0f} s are forecast to {errors[0]:.4f} rad.", sep="\n")
