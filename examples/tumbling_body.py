"""Learn a rigid body from noisy velocities, and forecast it. This draws the README's figure.

python examples/tumbling_body.py [FIGURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp

import symham as sh

Pi = sp.symbols("Pi1:4")
body = sh.PoissonSystem(Pi, sh.hat(Pi))
truth = sh.exact(body, Pi[0] ** 2 / 2 + Pi[1] ** 2 / 4 + Pi[2] ** 2 / 6)
random = np.random.default_rng(0)
z = random.uniform(-1, 1, (500, 3))
model = sh.fit(body, z, truth.vector_field(z) + random.normal(0, 0.01, z.shape))

start, t, long = [0.2, 0.9, 0.1], np.linspace(0, 60, 41), np.linspace(0, 10_000, 400)
figure = plt.figure(figsize=(13, 3.8), layout="constrained")
globe = figure.add_subplot(131, projection="3d")
sh.plot.sphere(model, label="learned Hamiltonian", ax=globe)
sh.plot.forecast(model, t, truth.simulate(start, t), ax=figure.add_subplot(132))
sh.plot.drift(model, long, model.simulate(start, long), ax=figure.add_subplot(133))
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "tumbling-body.png", dpi=100)
