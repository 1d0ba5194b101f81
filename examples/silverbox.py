"""Learn the potential of an electronic Duffing oscillator from input and output, and simulate three tests.

python examples/silverbox.py DATA_FOLDER

The folder holds silverbox.csv, with the columns u and y in volts: see docs/trajectories.md.
"""

import sys
import time
from pathlib import Path

import numpy as np
import sympy as sp

import symham as sh

y, v, u = sp.symbols("y v u", real=True)
drive, output = np.loadtxt(Path(sys.argv[1]) / "silverbox.csv", delimiter=",", skiprows=1).T
t, train = np.arange(len(output)) / 610.35, slice(40650, 105712)

system = sh.lagrangian_system([y], [v], v**2 / 2)
began = time.perf_counter()
model = sh.fit_trajectories(system, [(t[train], output[train], {u: drive[train]})], forces=[(0, -v), (0, u)])
print(
    model,
    f"The fit took {time.perf_counter() - began:.1f} s. The input's hold is {model.holds[u]}.",
    sep="\n",
)

errors, inputs = [], {u: sh.Signal(t, drive)}
for first, last in ((105712, 127400), (100, 40575), (100, 32100)):
    seen, rest = slice(first, first + 50), slice(first + 49, last)
    start = model.states_of((t[seen], output[seen], inputs))[-1]
    errors.append(
        1e3 * np.sqrt(np.mean((model.simulate(start, t[rest], inputs=inputs)[:, 0] - output[rest]) ** 2))
    )
    print(f"Rows {first} to {last} are simulated to {errors[-1]:.3f} mV.")
