"""Learn the cycle of lynx and hares from 21 yearly counts of pelts.

python examples/lynx_hare.py DATA_FOLDER [FIGURE]

The folder holds lynx-hare.csv, with the columns Year, Lynx and Hare.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp

import symham as sh

hare, lynx = sp.symbols("Hare Lynx", positive=True)
system = sh.PoissonSystem([hare, lynx], {(hare, lynx): hare * lynx})
[(years, pelts)] = sh.read_trajectories(Path(sys.argv[1]) / "lynx-hare.csv", system, {"Year": "t"})
model = sh.fit_trajectories(system, [(years, pelts)])

t = np.linspace(years[0], years[-1] + 10, 3001)
orbit = model.simulate(model.states[0][0], t)
later = (t > t[0] + 1) & (t < t[0] + 15)
closing = t[later][np.linalg.norm(orbit[later] - orbit[0], axis=1).argmin()]
print(f"The orbit closes in {closing - t[0]:.1f} years.")

figure, axes = plt.subplots(figsize=(8, 3.5), layout="constrained")
for k, symbol in enumerate(system.coordinates):
    axes.plot(years, pelts[:, k], f"C{k}o", label=symbol.name)
    axes.plot(t, orbit[:, k], f"C{k}")
axes.set(xlabel="year", ylabel="thousands of pelts")
axes.legend()
figure.savefig(sys.argv[2] if len(sys.argv) > 2 else "lynx-hare.png", dpi=100)
