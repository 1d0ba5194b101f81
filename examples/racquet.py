"""Estimate a racquet's inertias from the gyroscope of a phone that flew with it.

python examples/racquet.py DATA_FOLDER

The folder holds racquet.csv, with the columns trajectory, t, wx, wy and wz: see docs/trajectories.md.
"""

import sys
from pathlib import Path

import symham as sh

body = sh.catalog.gyroscope()
Ix, Iy, _ = body.system.parameters
runs = sh.read_trajectories(Path(sys.argv[1]) / "racquet.csv", body.system)
model = sh.fit_trajectories(
    body.system, runs, kernel=False, known=body.hamiltonian, estimate={Ix: 0.5, Iy: 0.5}
)
errors = [abs(model.parameters[Ix] - 0.909), abs(model.parameters[Iy] - 0.067)]
print(model, "Measured by other means, the inertias are 0.909 : 0.067 : 1.", sep="\n")
