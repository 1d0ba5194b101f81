"""The Schrödinger equation's potential, from wave packets with noise of 0.01.

A time includes the derivation, and whatever must be compiled.
"""

import time
from collections.abc import Iterator

import numpy as np
from harness import Row

import symham as sh


def _learned(label: str, points: int | tuple[int, ...], g: float, packets: int) -> Iterator[Row]:
    waves = sh.catalog.schroedinger(points, g)
    z = waves.sample(packets)
    zdot = sh.exact(waves.system, waves.hamiltonian).vector_field(z)
    zdot += np.random.default_rng(0).normal(0, 0.01, z.shape)
    start = time.perf_counter()
    model = sh.fit(waves.system, z, zdot, waves.kernel, known=waves.known)
    yield Row(f"tuned fit, {label}, {packets} packets", time.perf_counter() - start, 60, "a minute", 1)
    misses = model.site_energy(np.c_[waves.grid, np.ones(len(waves.grid))]) - waves.potential
    yield Row("its mean error in V", np.abs(misses).mean(), 0.05, "the cap", 1, unit="error")


def rows() -> Iterator[Row]:
    yield from _learned("64 points", 64, 0, 3)
    yield from _learned("1,024 points", 1024, 0, 3)
    yield from _learned("32 by 32 points, nonlinear", (32, 32), 1, 12)
