"""Evaluation and fitting, beside KeOps, JAX and GPyTorch.

The peers come with the `benchmarks` extra, and their code is in `rivals/`. Nobody's compile time counts.
A peer evaluates the model's own centres, and fits the same estimator, at a given length scale and ridge.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from baseline import BaselineModel
from experiments import Experiment
from harness import Row, seconds

import symham as sh

PACKAGES = {"KeOps": "pykeops", "JAX": "jax", "GPyTorch": "gpytorch"}
TARGET = 2
BUDGET = 0.5  # Seconds for each way of doing a job.
CENTRES, STATES = 2000, 10_000


@cache
def _is_installed(name: str) -> bool:
    if not (found := find_spec(PACKAGES[name])):
        print(f"{name} is skipped: {PACKAGES[name]} is not installed.", file=sys.stderr)
    return bool(found)


def _installed(*names: str) -> dict:
    return {name: import_module(f"rivals.with_{name.lower()}") for name in filter(_is_installed, names)}


def _fastest(ways: list[Callable], error: Callable, tolerance: float) -> float:
    """The least time of the ways whose result is within the tolerance. There must be one."""
    errors = [error(way()) for way in ways]
    right = [way for way, found in zip(ways, errors, strict=True) if found < tolerance]
    assert right, f"The peer's answers differ from symham's by {errors}."
    return min(seconds(way, BUDGET, warm=False) for way in right)


def _relative_error(expected: np.ndarray, found: np.ndarray) -> float:
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def _evaluation(name: str, label: str, kernel: type[sh.Kernel], peers: dict) -> Iterator[Row]:
    experiment = Experiment(name, CENTRES)
    system, length_scale = experiment.example.system, experiment.settings[0]
    # Evaluation costs the same whatever the weights are, and random ones spare a large dense fit.
    small = sh.fit(system, *Experiment(name, 20).data, kernel(length_scale), 1e-3, "dense")
    centres = experiment.baseline.features(experiment.data[0])[:, :, 0]
    weights = np.random.default_rng(0).standard_normal(centres.shape)[:, None]
    model = replace(small, expansions=(replace(small.expansions[0], points=centres, directions=weights),))
    fields = {peer: module.fields(model) for peer, module in peers.items()}
    for count in (STATES, 1):
        z = experiment.example.sample(count, seed=1)
        work = f"field of {CENTRES:,} centres at {f'{count:,} states' if count > 1 else 'one state'}, {label}"
        ours = seconds(partial(model.vector_field, z), BUDGET)
        error = partial(_relative_error, model.vector_field(z))
        for peer, ways in fields.items():
            yield Row(work, ours, _fastest([partial(way, z) for way in ways], error, 1e-9), peer, TARGET)


def _fitting(name: str, label: str, samples: int, peers: dict) -> Iterator[Row]:
    experiment = Experiment(name, samples)
    baseline, (length_scale, ridge) = experiment.baseline, experiment.settings
    centres, fresh = baseline.features(experiment.data[0])[:, :, 0], experiment.example.sample(200, seed=1)
    model, ours = experiment.fit(), seconds(experiment.fit, BUDGET)

    def error(weights: np.ndarray) -> float:
        theirs = BaselineModel(baseline, centres, weights, 2 / length_scale**2)
        return _relative_error(model.vector_field(fresh), theirs.vector_field(fresh))

    for peer, module in peers.items():
        ways = [partial(way, *experiment.data) for way in module.fits(model.system, length_scale, ridge)]
        work = f'fit, {label}, N = {samples:,} ("{model.method}")'
        yield Row(work, ours, _fastest(ways, error, 1e-5), peer, TARGET)


def rows() -> Iterator[Row]:
    if peers := _installed("KeOps", "JAX"):
        yield from _evaluation("rigid_body", "rigid body", sh.kernels.Gaussian, peers)
        yield from _evaluation("underwater_vehicle", "vehicle", sh.kernels.Gaussian, peers)
        yield from _evaluation("spherical_norm", "S2 x S2, Matern 5/2", sh.kernels.Matern52, peers)
    if peers := _installed("JAX", "GPyTorch"):
        yield from _fitting("rigid_body", "rigid body", 1000, peers)
        yield from _fitting("underwater_vehicle", "vehicle", 400, peers)
        yield from _fitting("spherical_norm", "3-norm on S2 x S2", 1000, peers)
