"""Convergence in the kernel's norm, and of the flow: ``python examples/convergence.py [figure.png]``.

The Hamiltonian x^2 y^3 exp(-|z|^2 / 4) is a basis function of the Gaussian kernel of length 2, and is
orthogonal to the Casimirs. So, by Theorem 4.8 of Hu, Ortega and Yin, a ridge c N^-alpha with alpha < 1/3
makes the fit converge to it in the kernel's norm. By Proposition 4.10, the flow's error falls with it.
"""

import math
import sys

import matplotlib.pyplot as plt
import numpy as np

import symham as sh

EXAMPLE = sh.catalog.gaussian_section()
TRUTH = sh.exact(EXAMPLE.system, EXAMPLE.hamiltonian)
# The norm of z^k exp(-|z|^2 / l^2) is the root of k! (l^2 / 2)^|k|.
NORM = math.sqrt(math.factorial(2) * math.factorial(3) * 2**5)
STARTS, TIMES = 0.55 * EXAMPLE.sample(20, seed=99), np.linspace(0, 5, 11)


def distance_in_norm(model: sh.Model) -> float:
    """|h - H| / |H|. By the reproducing property, <h, H> sums derivatives of H at h's centres."""
    (centres,) = model.expansions
    flat = sh.System(EXAMPLE.system.coordinates, np.eye(3))  # Its vector field is the gradient.
    inner = np.sum(
        centres.directions[:, 0] * sh.exact(flat, EXAMPLE.hamiltonian).vector_field(centres.points)
    )
    return math.sqrt(model.norm**2 - 2 * inner + NORM**2) / NORM


def distance_of_flows(model: sh.Model) -> float:
    return np.linalg.norm(model.simulate(STARTS, TIMES) - TRUTH.simulate(STARTS, TIMES), axis=2).max()


def study(sizes: list[int]):
    return sh.convergence(
        EXAMPLE.system,
        EXAMPLE.hamiltonian,
        EXAMPLE.sample,
        sizes,
        noise=0.01,
        error=lambda model: (distance_in_norm(model), distance_of_flows(model)),
        kernel=sh.kernels.Gaussian(2),
        ridge=sh.Schedule(1e-5, alpha=0.3),
    )


def main(path: str = "convergence.png") -> None:
    outcome = study([250, 1000, 4000, 16_000, 64_000, 256_000])
    print(outcome)
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    labels = "relative error in the kernel's norm", "largest error of the flow, t ≤ 5"
    for k, (axes, label) in enumerate(zip(panels, labels, strict=True)):
        axes.loglog(outcome.sizes, outcome.errors[:, :, k], ".", color="0.6")
        axes.loglog(outcome.sizes, outcome.median[:, k], "o-", label=f"median, slope {outcome.rate[k]:.2f}")
        axes.set(xlabel="samples N", ylabel=label)
        axes.legend()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
