"""Growth of what is done with a flow, at ten times the size.

Name some words on the command line to run only the rows that have one.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import sympy as sp
from harness import Row
from scaling import Call, growth

import symham as sh

_STAR, _BODY = sh.catalog.henon_heiles(), sh.catalog.rigid_body()
_ORBITS, _SPINS = (sh.exact(x.system, x.hamiltonian) for x in (_STAR, _BODY))
_START, _SECTION = np.array([0.1, 0.1, 0.3, 0.1]), _STAR.system.coordinates[0]
_Q, _P, _U, _A = sp.symbols("q p u a", real=True)
_PLANE = sh.PoissonSystem([_Q, _P], {(_Q, _P): 1}, parameters={_A: 1})
_BLOCK = sh.exact(_PLANE, (_P**2 + _A * _Q**2) / 2, [[0, _U - sp.sign(_P) / 4]], [_U])


def _starts(count: int) -> np.ndarray:
    return _START * np.random.default_rng(0).uniform(0.5, 1, (count, 1))


def _driven(hold: str, samples: int) -> Call:
    t = np.arange(samples) / 10
    return lambda: _BLOCK.simulate([0, 0], t, inputs={_U: sh.Signal(t, np.sin(0.7 * t), hold)})


def _on_a_chain(method: str, duration: object, sites: int, friction: float = 0) -> Call:
    chain = sh.catalog.fput_chain(sites)
    rubbing = [0] * sites + [-friction * sp.sign(p) for p in chain.system.coordinates[sites:]]
    flow = sh.exact(chain.system, chain.hamiltonian, [rubbing] if friction else [])
    return partial(getattr(flow, method), chain.sample(1)[0] / 2, duration)


def _learned(centres: int) -> sh.Model:
    z = _BODY.sample(centres)
    return sh.fit(_BODY.system, z, _SPINS.vector_field(z), sh.kernels.Gaussian(0.5), 1e-4, "iterative")


def _exported(centres: int) -> Call:
    model, folder = _learned(centres), tempfile.TemporaryDirectory()
    return lambda: model.export(Path(folder.name) / "model.py")


# For each row: what prepares its call, the usual size, and the powers of that size in time and in memory.
_CASES = {
    "simulate, {:,} starts": (lambda n: partial(_ORBITS.simulate, _starts(n), np.arange(20.0)), 2000, (1, 1)),
    "simulate to t = {:,}": (lambda n: partial(_ORBITS.simulate, _START, [0, n]), 20_000, (1, 0)),
    "simulate, {:,} outputs": (
        lambda n: partial(_ORBITS.simulate, _START, np.linspace(0, 99, n)),
        10**5,
        (1, 1),
    ),
    "simulate, {:,} values of a parameter": (
        lambda n: partial(
            _BLOCK.simulate, [2, 0], [0, 9], inputs={_U: 0}, parameters={_A: np.linspace(1, 2, n)}
        ),
        100,
        (1, 1),
    ),
    "simulate, a step signal of {:,} samples": (partial(_driven, "step"), 5000, (1, 1)),
    "simulate, a smooth signal of {:,} samples": (partial(_driven, "smooth"), 5000, (1, 1)),
    "simulate, a chain of {:,} sites": (partial(_on_a_chain, "simulate", [0, 50]), 110, (1, 1)),
    # Each switch ends a step, and a step solves for all that stick.
    "simulate, {:,} sites with dry friction": (
        partial(_on_a_chain, "simulate", [0, 9], friction=0.1),
        4,
        (3, 2),
    ),
    "simulate, {:,} centres": (
        lambda n: partial(_learned(n).simulate, [0.3, 0.4, 0.2], [0, 20]),
        400,
        (1, 0),
    ),
    "crossings to t = {:,}": (lambda n: partial(_ORBITS.crossings, _START, (0, n), _SECTION), 20_000, (1, 1)),
    "crossings, {:,} starts": (
        lambda n: partial(_ORBITS.crossings, _starts(n), (0, 20), _SECTION),
        1000,
        (1, 1),
    ),
    "flow_jacobian, {:,} outputs": (
        lambda n: partial(_ORBITS.flow_jacobian, _START, np.arange(n)),
        1000,
        (1, 1),
    ),
    "flow_jacobian, a chain of {:,} sites": (partial(_on_a_chain, "flow_jacobian", [0, 2]), 11, (2, 2)),
    "lyapunov to t = {:,}": (lambda n: partial(_ORBITS.lyapunov, _START, n), 1000, (1, 0)),
    "lyapunov, a chain of {:,} sites": (partial(_on_a_chain, "lyapunov", 2), 11, (3, 2)),
    "equilibria from {:,} starts, each on its leaf": (
        lambda n: partial(_SPINS.equilibria, _BODY.sample(n)),
        150,
        (1, 1),
    ),
    "export, {:,} centres": (_exported, 400, (1, 1)),
}


def rows(words: list[str] | None = None) -> Iterator[Row]:
    for work, case in _CASES.items():
        if not words or any(word in work for word in words):
            yield from growth(work, *case)


if __name__ == "__main__":
    for row in rows(sys.argv[1:]):
        print(f"{row.work:65} {row.ours:9.3g} {row.unit:2} {row.ratio:6.2f}", flush=True)
