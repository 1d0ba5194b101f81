"""Default fits of noisy data, beside the best of a scan that knows the truth."""

from collections.abc import Iterator

import numpy as np
from harness import Row

import symham as sh

NOISE, SEEDS = 0.05, 5
# Length scales by factors of sqrt(2) or 2, and ridges by factors of about 3, over all that can be best.
GRIDS = {
    "rigid_body": (2.0 ** np.arange(1, 8), np.logspace(-14, -4, 21)),
    "underwater_vehicle": (2.0 ** np.arange(3, 9), np.logspace(-15, -7, 17)),
    "gaussian_section": (2.0 ** np.arange(0, 2.6, 0.5), np.logspace(-9, -3, 13)),
    "spherical_norm": (2.0 ** np.arange(0, 2.1, 0.5), np.logspace(-7, -3, 9)),
    "two_vortex": (2.0 ** np.arange(-2, 0.6, 0.5), np.logspace(-4, 0, 9)),
}


def _errors(name: str, seed: int) -> tuple[float, float]:
    example = sh.catalog.get(name)
    system, truth = example.system, sh.exact(example.system, example.hamiltonian)
    z, fresh = example.sample(example.paper.samples, seed), example.sample(2000, 99)
    zdot = truth.vector_field(z) + NOISE * np.random.default_rng([seed, 1]).standard_normal(z.shape)

    def error(*settings: object) -> float:
        return sh.field_error(sh.fit(system, z, zdot, *settings), truth, fresh)

    scales, ridges = GRIDS[name]
    return error(), min(error(sh.kernels.Gaussian(scale), ridge) for scale in scales for ridge in ridges)


def rows() -> Iterator[Row]:
    for name in GRIDS:
        ours, best = np.median([_errors(name, seed) for seed in range(SEEDS)], axis=0)
        yield Row(
            f"{name}, noise {NOISE}, median of {SEEDS} seeds",
            ours,
            best,
            "best of the scan",
            1 / 1.6,
            unit="error",
        )
