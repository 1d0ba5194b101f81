"""Accuracy from noisy trajectories, beside central differences and PySINDy.

The error is the relative one of the field, along fresh runs. symham has default settings. PySINDy, from the
`benchmarks` extra, gets a library of terms, and the best of its differentiation methods, weak forms and
thresholds, chosen by that same error. The library holds the true terms, which the kernel is not told.
`refitted` is not told them either: it fits those that `formula` reads off the kernel.
One draw of the noise can change either error threefold, so each is the mean over the same few draws.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from harness import Row

import symham as sh

RUNS, SAMPLES, STEP, DRAWS = 20, 200, 0.1, 5
PEER = "PySINDy, given the true terms"


@dataclass(frozen=True)
class Case:
    """A system, with starts scaled from the catalogue's, and the degree of the library for its field."""

    name: str
    example: sh.catalog.Example
    scale: float
    noise: float
    degree: int


def _cases() -> Iterator[Case]:
    body, star, pendulum = (sh.catalog.get(name) for name in ("rigid_body", "henon_heiles", "pendulum"))
    yield Case("rigid body", body, 1, 0.01, 2)
    yield Case("rigid body", body, 1, 0.05, 2)
    yield Case("Henon-Heiles", star, 0.28, 0.01, 2)
    yield Case("Lotka-Volterra", sh.catalog.lotka_volterra(), 1, 0.01, 2)
    yield Case("pendulum", pendulum, 1, 0.05, 1)


def _errors(case: Case, draw: int) -> dict[str, float]:
    example, t = case.example, STEP * np.arange(SAMPLES)
    system, d = example.system, example.system.dimension
    truth = sh.exact(system, example.hamiltonian)
    states = truth.simulate(case.scale * example.sample(RUNS), t)
    states += case.noise * np.random.default_rng(draw).standard_normal(states.shape)
    fresh = truth.simulate(case.scale * example.sample(RUNS, seed=1), t).reshape(-1, d)
    expected = truth.vector_field(fresh)

    def error(field: Callable[[np.ndarray], np.ndarray]) -> float:
        return np.linalg.norm(field(fresh) - expected) / np.linalg.norm(expected)

    model = sh.fit_trajectories(system, [(t, z) for z in states])
    errors = {"kernel": error(model.vector_field), "refitted": error(model.refitted().vector_field)}
    if (case.name, case.noise) == ("rigid body", 0.01):
        slopes = (states[:, 2:] - states[:, :-2]) / (2 * STEP)
        differences = sh.fit(system, states[:, 1:-1].reshape(-1, d), slopes.reshape(-1, d))
        errors["differences"] = error(differences.vector_field)
    if find_spec("pysindy"):
        from rivals import with_pysindy as peer

        library = peer.polynomials_and_waves if system.chart.periodic else peer.polynomials
        errors["peer"] = min(map(error, peer.fields(t, states, library(case.degree))))
    return errors


def _rows(case: Case) -> Iterator[Row]:
    draws, work = [_errors(case, draw) for draw in range(DRAWS)], f"{case.name}, noise {case.noise}"
    mean = {name: float(np.mean([errors[name] for errors in draws])) for name in draws[0]}
    if "differences" in mean:
        yield Row(work, mean["kernel"], mean["differences"], "central differences", 10, unit="error")
    if "peer" in mean:
        yield Row(work, mean["kernel"], mean["peer"], PEER, unit="error")
        yield Row(f"{work}, refitted", mean["refitted"], mean["peer"], PEER, 1, unit="error")


def rows() -> Iterator[Row]:
    if not find_spec("pysindy"):
        print("PySINDy is skipped: pysindy is not installed.", file=sys.stderr)
    for case in _cases():
        yield from _rows(case)
