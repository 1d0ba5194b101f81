"""Integration of known Hamiltonians, beside heyoka

Each library runs at a ladder of tolerances, and its time is read off at the same global error: the median,
over the starts, of the largest error at the end relative to the largest coordinate. The truth is heyoka's
at rounding. symham projects, as by default. heyoka's batches are one vector wide or two, whichever is faster.
Name some systems on the command line to run only those.
"""

import sys
import time
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import sympy as sp
from harness import Row

import symham as sh

ERRORS, STARTS, JUDGED = (1e-6, 1e-11), 1000, 16
GRAVITY = 2.95912208286e-4  # In astronomical units, solar masses and days.
# The Sun with the inner planets, and Jupiter to Neptune: each mass, distance and longitude.
PLANETS = [
    (1.0, 0, 0),
    (9.548e-4, 5.2, 0.6),
    (2.856e-4, 9.55, 0.9),
    (4.37e-5, 19.2, 5.5),
    (5.18e-5, 30.1, 5.3),
]


@dataclass(frozen=True)
class Case:
    example: object
    start: list
    duration: float
    planets: tuple | None = None


def mechanical(count, energy):
    system = sh.catalog.canonical(count).system
    return SimpleNamespace(system=system, hamiltonian=energy(*system.coordinates))


def kepler():
    orbit = mechanical(2, lambda x, y, u, v: (u**2 + v**2) / 2 - 1 / sp.sqrt(x**2 + y**2))
    return Case(orbit, [-1.9, 0, 0, -np.sqrt(0.1 / 1.9)], 20 * np.pi)


def outer_planets():
    """In positions and velocities, on circles that are tilted a little."""
    masses, n = [mass for mass, _, _ in PLANETS], len(PLANETS)
    x, v = (np.reshape(sp.symbols(f"{letter}:{3 * n}", real=True), (n, 3)) for letter in "xv")
    bracket = {(x[i, k], v[i, k]): 1 / masses[i] for i in range(n) for k in range(3)}
    energy = sum(mass * sum(v[i] ** 2) / 2 for i, mass in enumerate(masses))
    for i, j in combinations(range(n), 2):
        energy -= GRAVITY * masses[i] * masses[j] / sp.sqrt(sum((x[i] - x[j]) ** 2))
    places = [[r * np.cos(a), r * np.sin(a), 0.02 * r * np.sin(3 * a)] for _, r, a in PLANETS]
    speeds = [r and np.sqrt(GRAVITY / r) for _, r, _ in PLANETS]
    velocities = np.array([[-np.sin(a), np.cos(a), 0.01] for _, _, a in PLANETS]) * np.c_[speeds]
    example = SimpleNamespace(system=sh.PoissonSystem([*x.flat, *v.flat], bracket), hamiltonian=energy)
    return Case(
        example, [*np.ravel(places), *(velocities - masses @ velocities).flat], 1e5, (GRAVITY, masses)
    )


def chain():
    phases = np.arange(32) * np.pi / 16
    return Case(
        sh.catalog.fput_chain(32),
        [*np.sin(phases) + 0.1 * np.cos(7 * phases), *0.1 * np.sin(13 * phases)],
        50,
    )


CASES = {
    "henon_heiles": lambda: Case(sh.catalog.henon_heiles(), [0.1, 0.1, 0.3, 0.1], 200),
    "kepler": kepler,
    "rigid_body": lambda: Case(sh.catalog.rigid_body(), [0.5, 0.3, 0.4], 50),
    "heavy_top": lambda: Case(sh.catalog.heavy_top(), [0.4, 0.2, 6, 0.3, 0.1, 0.9], 100),
    "outer_planets": outer_planets,
    "fput_32": chain,
    "morse_pair": lambda: Case(
        mechanical(
            2, lambda x, y, u, v: (u**2 + v**2) / 2 + (1 - sp.exp(-x)) ** 2 + (1 - sp.exp(x - y)) ** 2
        ),
        [0.1, 0.3, 0.2, -0.1],
        100,
    ),
    "relativistic_well": lambda: Case(
        mechanical(2, lambda x, y, u, v: sp.sqrt(1 + u**2 + v**2) + sp.log(1 + x**2 + 2 * y**2) / 2),
        [0.5, 0.1, 0.1, 0.5],
        200,
    ),
    "coupled_pendulums": lambda: Case(
        mechanical(2, lambda x, y, u, v: (u**2 + v**2) / 2 - sp.cos(x) - 2 * sp.cos(y) - sp.cos(x - y) / 4),
        [0.9, -0.3, 0.1, 0.4],
        100,
    ),
}


def least_time(call, budget=0.03):
    call()
    times = []
    while len(times) < 2 or sum(times) < budget:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def time_at(target, error_of, seconds_of):
    """Between the two tolerances, a decade apart, whose errors lie on either side of the target."""
    digits = min(round(-np.log10(target)), 15)
    while digits > 2 and error_of(10.0**-digits) < target:
        digits -= 1
    while digits < 14 and error_of(10.0 ** -(digits + 1)) > target:
        digits += 1
    tolerances = [10.0 ** -(digits + 1), 10.0**-digits]
    errors, times = (np.log([f(tolerance) for tolerance in tolerances]) for f in (error_of, seconds_of))
    return float(np.exp(np.interp(np.log(target), errors, times)))


def case_rows(name):
    from rivals.with_heyoka import Heyoka, hy

    case, width = CASES[name](), hy.recommended_simd_size()
    ours, theirs = sh.exact(case.example.system, case.example.hamiltonian), Heyoka(case.example, case.planets)
    starts = case.start * (1 + 0.01 * np.random.default_rng(0).uniform(-1, 1, (STARTS, len(case.start))))
    truth, t = theirs.ends(starts[:JUDGED], case.duration, 2e-16), np.array([0, case.duration], float)

    def our_ends(some, tolerance):
        return ours.simulate(some, t, tolerance=tolerance)[:, 1]

    def their_ends(some, tolerance, width=1):
        return theirs.ends(some, case.duration, tolerance, width)

    def figure(target, ends, timed, some):
        def error_of(tolerance):
            errors = np.abs(ends(starts[:JUDGED], tolerance) - truth).max(axis=1) / np.abs(truth).max(axis=1)
            return np.median(errors)

        return time_at(target, error_of, lambda tolerance: least_time(lambda: timed(some, tolerance)))

    for target in ERRORS:
        for some, widths in ((starts[:1], [1]), (starts, [width, 2 * width])):
            best = min(
                figure(target, their_ends, partial(their_ends, width=w), some[: len(some) // w * w])
                for w in widths
            )
            work = f"{name} to {target:.0e}, {len(some):,} start{'s' * (len(some) > 1)}"
            yield Row(work, figure(target, our_ends, our_ends, some), best, "heyoka", at_least=1, aim=2)


def rows(names=CASES):
    if not find_spec("heyoka"):
        print("heyoka is skipped: it is not installed.", file=sys.stderr)
        return
    found = []
    for name in names:
        found += (own := list(case_rows(name)))
        yield from own
    for work, some, at_least, aim in (
        ("one start", found[::2], 1.5, 2.5),
        ("1,000 starts", found[1::2], 2, 4),
    ):
        ours, theirs = np.exp(np.log([(row.ours, row.theirs) for row in some]).mean(axis=0))
        yield Row(f"geometric mean, {work}", ours, theirs, "heyoka", at_least, aim)


if __name__ == "__main__":
    for row in rows(sys.argv[1:] or CASES):
        print(
            f"{row.work:45} {1e3 * row.ours:9.4f} ms {1e3 * row.theirs:9.4f} ms {row.ratio:6.2f}", flush=True
        )
