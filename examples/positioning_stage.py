"""Fit a motor-driven stage with constant friction terms and with learned curves, and simulate a test record.

python examples/positioning_stage.py DATA_FOLDER

The folder holds emps-train.csv and emps-test.csv, with the columns t, q and u: see docs/trajectories.md.
"""

import sys
from pathlib import Path

import numpy as np
import sympy as sp

import symham as sh

q, v, u = sp.symbols("q v u", real=True)
(t, position, force), (later, measured, pushes) = (
    np.loadtxt(Path(sys.argv[1]) / f"emps-{part}.csv", delimiter=",", skiprows=1).T
    for part in ("train", "test")
)
system, errors = sh.lagrangian_system([q], [v], v**2 / 2), []
dry, curve = (0, -sp.sign(v)), sh.unknown_force((0, 1), sh.kernels.Gaussian().on([v]))
for friction in ([dry, (0, -v), (0, 1)], [dry, curve], [curve]):
    model = sh.fit_trajectories(system, [(t, position, {u: force})], kernel=False, forces=[(0, u), *friction])
    inputs = {u: sh.Signal(later, pushes)}
    start = model.states_of((later[:20], measured[:20], inputs))[-1]
    errors.append(
        1e3 * np.sqrt(np.mean((model.simulate(start, later[19:], inputs=inputs)[:, 0] - measured[19:]) ** 2))
    )
    print(model, f"The test record is simulated to {errors[-1]:.2f} mm.", sep="\n")
