"""Growth of time and memory at ten times the size."""

import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np
from harness import Row, seconds

import symham as sh

# How far above the method's own law a figure may lie: larger problems leave the processor's caches.
_SLACK = 1.5

_BODY = sh.catalog.rigid_body()
_TRUTH = sh.exact(_BODY.system, _BODY.hamiltonian)

Call = Callable[[], object]


def _fit(count: int, method: str = "dense", length_scale: float = 2.5, ridge: float = 1e-6) -> Call:
    z = _BODY.sample(count)
    zdot = _TRUTH.vector_field(z)
    return lambda: sh.fit(_BODY.system, z, zdot, sh.kernels.Gaussian(length_scale), ridge, method)


def _tuned_fit(count: int) -> Call:
    z = _BODY.sample(count)
    zdot = _TRUTH.vector_field(z) + np.random.default_rng(0).normal(0, 0.05, z.shape)
    return lambda: sh.fit(_BODY.system, z, zdot)


def _chain_fit(sites: int) -> Call:
    chain = sh.catalog.toda_chain(sites)
    z = chain.sample(500)
    zdot = sh.exact(chain.system, chain.hamiltonian).vector_field(z)
    return lambda: sh.fit(chain.system, z, zdot, sh.kernels.Gaussian(2).summed_over(chain.sites), 1e-8)


def _at_states(function: Callable[[np.ndarray], object]) -> Callable[[int], Call]:
    def prepared(count: int) -> Call:
        z = _BODY.sample(count, seed=1)
        return lambda: function(z)

    return prepared


def _peak_megabytes(call: Call) -> float:
    """The most that a call allocates at once, in arrays and Python's objects."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def growth(work: str, prepared: Callable[[int], Call], size: int, powers: tuple[int, int]) -> Iterator[Row]:
    """Time and memory at ten times ``size``, beside what these powers of the size predict from ``size``."""
    calls = prepared(size), prepared(10 * size)
    measures = ("time", "s", lambda call: seconds(call, 0.5)), ("memory", "MB", _peak_megabytes)
    for (name, unit, measure), power in zip(measures, powers, strict=True):
        small, large = map(measure, calls)
        law = f"{10**power:,} times that at {size:,}"
        yield Row(f"{work.format(10 * size)}: {name}", large, small * 10**power, law, 1 / _SLACK, unit=unit)


def rows() -> Iterator[Row]:
    model = _fit(500)()
    yield from growth("dense fit, N = {:,}", _fit, 400, (3, 2))
    yield from growth("low-rank fit, N = {:,}", lambda n: _fit(n, "lowrank"), 30_000, (1, 1))
    # The preconditioner holds N times its rank, and a larger N makes a larger rank worth its time.
    yield from growth("iterative fit, N = {:,}", lambda n: _fit(n, "iterative", 0.3, 1e-3), 400, (2, 2))
    yield from growth("tuned fit, N = {:,}", _tuned_fit, 10_000, (1, 1))
    yield from growth("fit to a chain of {:,} sites", _chain_fit, 16, (1, 1))
    yield from growth("field at {:,} states", _at_states(model.vector_field), 50_000, (1, 1))
    yield from growth("error bars at {:,} states", _at_states(model.vector_field_std), 5000, (1, 1))
    yield from growth(
        "simulation to t = {:,}",
        lambda end: lambda: model.simulate([0.2, 0.6, 0.1], np.arange(end)),
        1000,
        (1, 1),
    )
