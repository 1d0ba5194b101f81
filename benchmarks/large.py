"""Large fits, the choice of a method, and tuning."""

from collections.abc import Iterator

import numpy as np
from experiments import Experiment
from harness import Row, printed_numbers, seconds

import symham as sh

_ALONE = """
from experiments import Experiment
from harness import peak_bytes, seconds
Experiment({name!r}, 3000).fit()
experiment = Experiment({name!r}, {samples})
experiment.data
print(seconds(experiment.fit, warm=False), peak_bytes())
"""


def _alone(
    name: str,
    label: str,
    samples: int,
    reference: float,
    against: str,
    targets: tuple[float, float],
    most: float,
):
    time, peak = printed_numbers(_ALONE.format(name=name, samples=samples))
    yield Row(f"fit, {label}, N = {samples:,}", time, reference, against, *targets)
    yield Row("its whole process's memory", peak / 1e9, most, "the cap", 1, unit="GB")


def _baseline_seconds(name: str, samples: int) -> float:
    experiment = Experiment(name, samples)
    experiment.data, experiment.baseline  # noqa: B018
    return seconds(experiment.baseline_fit, warm=False)


def _sizes() -> Iterator[Row]:
    reference = _baseline_seconds("rigid_body", 4000)
    yield Row(
        "fit, rigid body, N = 4,000",
        seconds(Experiment("rigid_body", 4000).fit),
        reference,
        "baseline",
        100,
        500,
    )
    yield from _alone("rigid_body", "rigid body", 10**6, reference, "baseline, N = 4,000", (0.5, 2), 1.5)
    reference = _baseline_seconds("underwater_vehicle", 2000)
    yield from _alone("underwater_vehicle", "vehicle", 10_000, reference, "baseline, N = 2,000", (1, 4), 4)
    norm = Experiment("spherical_norm", 1200)
    yield Row(
        "fit, 3-norm on S2 x S2, N = 1,200",
        seconds(norm.fit),
        seconds(norm.baseline_fit, 3),
        "baseline",
        2,
        3,
    )


def _choices() -> Iterator[Row]:
    for name, samples, methods in (
        ("rigid_body", 300, ("dense", "lowrank", "iterative")),
        ("two_vortex", 400, ("dense", "iterative")),
        ("gaussian_section", 3000, ("lowrank", "iterative")),
        ("underwater_vehicle", 400, ("dense", "iterative")),
        ("underwater_vehicle", 2500, ("dense", "iterative")),
        ("spherical_norm", 1200, ("dense", "iterative")),
        ("two_vortex", 2500, ("dense", "iterative")),
    ):
        experiment = Experiment(name, samples)
        times = {method: seconds(lambda e=experiment, m=method: e.fit(m)) for method in methods}
        best = min(times, key=times.get)
        yield Row(
            f'"auto", {name}, N = {samples:,}', seconds(experiment.fit), times[best], f'"{best}"', 1 / 1.3
        )


def _tuning() -> Iterator[Row]:
    body, noisy = Experiment("rigid_body", 500), Experiment("rigid_body", 500, noise=0.05)
    system, (z, zdot) = body.example.system, body.data
    scales, ridges = np.geomspace(1, 8, 8), np.geomspace(1e-8, 1e-3, 10)

    def one_cell() -> None:
        for held in np.split(np.arange(500), 5):
            body.baseline.fit(np.delete(z, held, 0), np.delete(zdot, held, 0), 2.5, 1e-6).vector_field(
                z[held]
            )

    ours = seconds(lambda: sh.cross_validate(system, z, zdot, scales, ridges))
    yield Row(
        "5-fold grid of 8 x 10, rigid body, N = 500",
        ours,
        80 * seconds(one_cell),
        "80 baseline cells",
        20,
        100,
    )
    ours = seconds(lambda: sh.fit(system, *noisy.data))
    yield Row(
        "tuned fit, rigid body, N = 500, noise 0.05",
        ours,
        seconds(noisy.baseline_fit),
        "one baseline fit",
        1 / 20,
        1 / 4,
    )


def _lattice() -> Iterator[Row]:
    chain = sh.catalog.toda_chain(64)
    z, kernel = chain.sample(2000), sh.kernels.Gaussian().summed_over(chain.sites)
    zdot = sh.exact(chain.system, chain.hamiltonian).vector_field(z)
    ours = seconds(lambda: sh.fit(chain.system, z, zdot, kernel), 3)
    yield Row("tuned fit, Toda chain of 64 sites, N = 2,000", ours, 1, "one second", 1 / 1.5, 1)


def rows() -> Iterator[Row]:
    yield from _sizes()
    yield from _choices()
    yield from _tuning()
    yield from _lattice()
