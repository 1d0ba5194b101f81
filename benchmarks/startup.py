"""Start-up

Whole processes, from the interpreter's start to a first prediction, on pendulum chains that are not in the
catalogue. "Cold" starts with an empty cache.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from harness import Row, printed_numbers, seconds

FEW_SECONDS = 5.0
IMPORTS = "import numba, scipy.linalg, sympy"
FIRST_RESULT = """
import numpy as np, sympy as sp, symham as sh

q, p = sp.symbols("q:{sites}"), sp.symbols("p:{sites}")
system = sh.PoissonSystem(q + p, {{pair: 1 for pair in zip(q, p)}})
z = np.random.default_rng(0).uniform(-1, 1, (10, 2 * {sites}))
angles, momenta = np.hsplit(z, 2)
zdot = np.hstack([momenta, np.diff(angles, 2, prepend=0, append=0) - np.sin(angles)])
sh.fit(system, z, zdot, {settings}).vector_field(z)
"""
FIRST_CALL = """
import time, sympy as sp, symham as sh

q, p = sp.symbols("q p")
plane, exact, times = sh.PoissonSystem([q, p], {(q, p): 1}), sh.exact, []
for energy in (p**2 / 2 + q**4, p**2 / 2 - sp.cos(q)):
    began = time.perf_counter()
    exact(plane, energy).simulate([1, 0], [0, 100])
    times.append(time.perf_counter() - began)
print(*times)
"""
GIVEN = "sh.kernels.Gaussian(3.0), ridge=1e-6"


def run(code: str, cache: str) -> None:
    environment = os.environ | {"SYMHAM_CACHE_DIR": cache}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def cold_and_warm(sites: int, settings: str) -> tuple[float, float]:
    code = FIRST_RESULT.format(sites=sites, settings=settings)
    with tempfile.TemporaryDirectory() as cache:
        cold = seconds(lambda: run(code, cache), budget=0, warm=False)
        return cold, seconds(lambda: run(code, cache), budget=4, warm=False)


def simulation_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as cache:
        cold, new = printed_numbers(FIRST_CALL, env=os.environ | {"SYMHAM_CACHE_DIR": cache})
    yield Row("first simulation, with an empty cache", cold, 3, "three seconds")
    yield Row("first simulation of another system", new, 3, "three seconds", at_least=1, aim=3)


def rows() -> Iterator[Row]:
    run("import symham; symham.fit", "")
    yield from simulation_rows()
    imports = seconds(lambda: run(IMPORTS, ""), budget=4)
    floor = "importing SymPy, Numba and SciPy"
    small, small_again = cold_and_warm(2, GIVEN)
    yield Row("cold, 4 dimensions", small, FEW_SECONDS, "five seconds", at_least=1)
    yield Row("second process, 4 dimensions", small_again, imports, floor, at_least=1 / 2)
    large, large_again = cold_and_warm(50, GIVEN)
    yield Row("cold, 100 dimensions", large, small, "cold, 4 dimensions", at_least=1 / 6)
    yield Row("second process, 100 dimensions", large_again, imports, floor, at_least=1 / 2)
    tuned, tuned_again = cold_and_warm(2, "")
    yield Row("cold, 4 dimensions, all tuned", tuned, FEW_SECONDS, "five seconds")
    yield Row("second process, 4 dimensions, all tuned", tuned_again, imports, floor)
