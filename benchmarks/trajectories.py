"""Accuracy from noisy trajectories, beside central differences and PySINDy.

The error is the relative one of the field, along fresh runs. symham has default settings. PySINDy, from the
`benchmarks` extra, gets a library of terms, and the best of its differentiation methods, weak forms and
thresholds, chosen by that same error. The library holds the true terms, which the kernel is not told.
So symham also runs with a like library for H, and keeps the terms that are significant.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import sympy as sp
from harness import Row

import symham as sh

RUNS, SAMPLES, STEP = 20, 200, 0.1
PEER = "PySINDy, given the true terms"
SIGNIFICANT = 4  # Standard errors.


@dataclass(frozen=True)
class Case:
    """A system, with starts scaled from the catalogue's, and the degree of the library for its field."""

    name: str
    example: sh.catalog.Example
    scale: float
    noise: float
    degree: int
    terms: Sequence[sp.Expr] = ()


def _monomials(symbols: Sequence[sp.Symbol], degree: int) -> list[sp.Expr]:
    return sorted(sp.itermonomials(symbols, degree, 1), key=sp.default_sort_key)


def _cases() -> Iterator[Case]:
    body, star, pendulum = (sh.catalog.get(name) for name in ("rigid_body", "henon_heiles", "pendulum"))
    theta, p = pendulum.system.coordinates
    yield Case("rigid body", body, 1, 0.01, 2)
    yield Case("rigid body", body, 1, 0.05, 2)
    yield Case("Henon-Heiles", star, 0.28, 0.01, 2, _monomials(star.system.coordinates, 3))
    yield Case("Lotka-Volterra", sh.catalog.lotka_volterra(), 1, 0.01, 2)
    yield Case("pendulum", pendulum, 1, 0.05, 1, [p, p**2, sp.cos(theta), sp.sin(theta)])


def _with_terms(system: sh.System, runs: list, terms: Sequence[sp.Expr]) -> sh.Model:
    """Fit all the terms, and then again those that stand out."""
    terms = {sp.Symbol(f"c{k}"): term for k, term in enumerate(terms)}
    for _ in range(2):
        known = sp.Add(*(c * term for c, term in terms.items()))
        model = sh.fit_trajectories(system, runs, False, known=known, estimate=dict.fromkeys(terms, 0.0))
        values, errors = model.parameters, model.parameter_errors
        terms = {c: term for c, term in terms.items() if abs(values[c]) > SIGNIFICANT * errors[c]}
    return model


def _rows(case: Case) -> Iterator[Row]:
    example, t = case.example, STEP * np.arange(SAMPLES)
    system, d = example.system, example.system.dimension
    truth = sh.exact(system, example.hamiltonian)
    states = truth.simulate(case.scale * example.sample(RUNS), t)
    states += case.noise * np.random.default_rng(0).standard_normal(states.shape)
    fresh = truth.simulate(case.scale * example.sample(RUNS, seed=1), t).reshape(-1, d)
    expected, runs = truth.vector_field(fresh), [(t, z) for z in states]

    def error(field: Callable[[np.ndarray], np.ndarray]) -> float:
        return np.linalg.norm(field(fresh) - expected) / np.linalg.norm(expected)

    work, ours = f"{case.name}, noise {case.noise}", error(sh.fit_trajectories(system, runs).vector_field)
    if (case.name, case.noise) == ("rigid body", 0.01):
        slopes = (states[:, 2:] - states[:, :-2]) / (2 * STEP)
        differences = sh.fit(system, states[:, 1:-1].reshape(-1, d), slopes.reshape(-1, d))
        yield Row(work, ours, error(differences.vector_field), "central differences", 10, unit="error")
    if find_spec("pysindy"):
        from rivals import with_pysindy as peer

        library = peer.polynomials_and_waves if system.chart.periodic else peer.polynomials
        theirs = min(map(error, peer.fields(t, states, library(case.degree))))
        yield Row(work, ours, theirs, PEER, unit="error")
        if case.terms:
            informed = error(_with_terms(system, runs, case.terms).vector_field)
            yield Row(f"{work}, given the terms", informed, theirs, PEER, unit="error")


def rows() -> Iterator[Row]:
    if not find_spec("pysindy"):
        print("PySINDy is skipped: pysindy is not installed.", file=sys.stderr)
    for case in _cases():
        yield from _rows(case)
