"""Find two springs, a friction and a sensor's gain, from one of two coupled masses. The other is never seen.

python examples/coupled_masses.py
"""

import numpy as np
import sympy as sp

import symham as sh

q, x, v, w, u, k1, k2, gain = sp.symbols("q x v w u k1 k2 gain", real=True)
system = sh.lagrangian_system([q, x], [v, w], (v**2 + w**2) / 2)
energy = system.energy + (k1 * q**2 + k2 * (x - q) ** 2 + x**2) / 2 - u * q
truth, friction = {k1: 2.0, k2: 0.8, gain: 340.0}, 0.1

random, t = np.random.default_rng(0), np.linspace(0, 80, 1000)
push = np.sin(np.outer(t, [0.4, 1.1, 1.7, 2.6])).sum(axis=1)
apparatus = sh.exact(system, energy.subs(truth), forces=[(0, 0, -friction * v, 0)], inputs=[u])
states = apparatus.simulate([0.5, 0, 0, 0], t, inputs={u: sh.Signal(t, push, "smooth")})
counts = random.normal(truth[gain] * states[:, 0], 10)

model = sh.fit_trajectories(
    system,
    [(t, counts, {u: push})],
    kernel=False,
    forces=[(0, 0, -v, 0)],
    known=energy,
    estimate={k1: 1, k2: 1, gain: 1},
    measured=[gain * q],
)
errors = [abs(model.parameters[symbol] / value - 1) for symbol, value in truth.items()]
errors.append(abs(model.force_coefficients[0] / friction - 1))
print(model, f"The constants are within {max(errors):.2%} of the truth.", sep="\n")
