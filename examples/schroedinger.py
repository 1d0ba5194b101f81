"""Learn a potential and a nonlinear term from three noisy wave packets, and forecast on a finer grid.

python examples/schroedinger.py [FIGURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import symham as sh

waves, fine = sh.catalog.schroedinger(64, g=1), sh.catalog.schroedinger(256, g=1)
z = waves.sample(3)
zdot = sh.exact(waves.system, waves.hamiltonian).vector_field(z)
zdot += np.random.default_rng(0).normal(0, 0.01, z.shape)
model = sh.fit(waves.system, z, zdot, waves.kernel, known=waves.known)
moved = model.moved_to(fine.system, fine.sites, fine.densities, known=fine.known)

x, rho, start = fine.grid[:, 0], np.linspace(0, 1, 50), fine.sample(1, seed=1)[0]
ends = (dynamics.simulate(start, [0, 5])[-1] for dynamics in (sh.exact(fine.system, fine.hamiltonian), moved))
panels = {
    "potential V": ("x", x, fine.potential, model.site_energy(np.c_[x, np.ones(len(x))])),
    "nonlinear term F": ("density", rho, rho**2 / 2, model.site_energy(rho[:, None], part=1)),
    "density at t = 5, on 256 points": ("x", x, *(abs(fine.psi(end)) ** 2 for end in ends)),
}
figure, axes = plt.subplots(1, 3, figsize=(12, 3.2), layout="constrained")
for ax, (title, (label, along, true, learned)) in zip(axes, panels.items(), strict=True):
    ax.plot(along, true, color="0.75", linewidth=4, label="true")
    ax.plot(along, learned, label="learned on 64 points")
    ax.set(title=title, xlabel=label)
axes[1].legend()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "schroedinger.png", dpi=90)
