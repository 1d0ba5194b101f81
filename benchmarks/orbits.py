"""Default fits to trajectories of the named systems in `textbook.py`, drawn at random.

    python benchmarks/orbits.py [FIRST_SEED [COUNT]]

The field's error is that of its worst component, along the true runs and between their samples. A fit is
wrong if that exceeds 0.02 plus twice the noise. Error bars are judged there, and along other runs.
"""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from problems import Array
from scipy.integrate import solve_ivp
from textbook import Law, _field, _laws, _states

import symham as sh

MOST_SAMPLES = 4000


@dataclass(frozen=True)
class Orbits:
    """Noisy runs, the rows that were spoilt, and the true states and rates along them and along others."""

    name: str
    system: sh.System
    runs: list[tuple[Array, Array]]
    noise: float
    spoilt: list[Array]
    along: tuple[Array, Array]
    elsewhere: tuple[Array, Array]


def _paths(law: Law, field: Callable[[Array], Array], count: int, rng: np.random.Generator) -> list:
    """The longest-lived of three times as many, each until it leaves the law's range by a margin."""
    low, high = np.array(law.ranges, float).T
    low, high = np.where(low > 0, low / 2, 1.25 * low - high / 4), 1.25 * high - low / 4
    leaves = lambda _, s: float(np.all((low < s) & (s < high)) and law.allowed(s[None])[0]) - 0.5  # noqa: E731
    leaves.terminal = True
    options = {"method": "DOP853", "events": leaves, "dense_output": True, "rtol": 1e-9, "atol": 1e-11}
    paths, starts = [], _states(law, "box", 30 * count, field, rng)[: 3 * count]
    for start in starts:
        paths.append(solve_ivp(lambda _, s: field(s[None])[0], (0, 15), start, **options))
        if sum(path.t[-1] == 15 for path in paths) == count:
            break
    return sorted(paths, key=lambda path: -path.t[-1])[:count]


def drawn(seed: int) -> Orbits:
    rng = np.random.default_rng([seed, 2029])
    (name, law), value = _laws()[index := seed % len(_laws())], rng.uniform(1, 3)
    field, d = lambda z: _field(index)(z, value), law.system.dimension
    count, density = rng.choice([1, 3, 8, 8]), rng.choice([7, 15, 15, 40, 150])
    noise, flaw = rng.choice([0, 1e-3, 1e-2, 1e-2, 0.05, 0.15]), rng.choice(["", "", "", "-999", "gross"])
    with np.errstate(invalid="ignore"):  # In the branch of a Piecewise that is not taken.
        paths, others = _paths(law, field, count, rng), _paths(law, field, 3, rng)
        z, fresh = (
            np.vstack([p.sol(rng.uniform(0, p.t[-1], 1 + int(40 * p.t[-1]))).T for p in some])
            for some in (paths, others)
        )
        rates, fresh_rates = field(z), field(fresh)
        bends = (field(z + 1e-6 * rates) - rates) / 1e-6
    quickest = np.max(np.linalg.norm(bends, axis=0) / np.linalg.norm(rates, axis=0).clip(1e-12))
    total = sum(path.t[-1] for path in paths)
    step = min(2 * np.pi / quickest / density, total / 60)
    share = min(MOST_SAMPLES * step / total, 1)
    if share < 1:
        z = np.vstack([p.sol(rng.uniform(0, share * p.t[-1], 200)).T for p in paths])
        with np.errstate(invalid="ignore"):
            rates = field(z)

    # Positions and momenta may have any units if the bracket is canonical.
    is_canonical = set(law.system.entries.values()) == {1, -1} and not law.system.chart.conditions
    units = np.repeat(10 ** rng.uniform(-3, 3, 2), d // 2) if is_canonical and d % 2 == 0 else np.ones(d)
    units, tick = np.ones(d) if law.system.chart.periodic else units, 10 ** rng.uniform(-3, 3)
    positive = [k for k, symbol in enumerate(law.system.coordinates) if symbol.is_positive]
    runs, spoilt = [], []
    for path in paths:
        t = np.arange(0, share * path.t[-1], step)
        clean, draws = path.sol(t).T, noise * rng.normal(size=(len(t), d))
        seen = clean + draws * z.std(axis=0)
        seen[:, positive] = (clean * np.exp(draws))[:, positive]
        bad = {"-999": not runs, "gross": len(t) // 20}.get(flaw, 0)
        rows, columns = rng.choice(len(t), int(bad), replace=False), rng.integers(d, size=int(bad))
        seen[rows, columns] += rng.uniform(2, 6, len(rows)) * z.std(axis=0)[columns]
        seen *= units
        if flaw == "-999":
            seen[rows, columns] = -999 * max(units.max(), 1)
        runs.append((tick * t, seen))
        spoilt.append(rows)
    name = f"{name}, {sum(len(t) for t, _ in runs)} in {count}, {density} a period, noise {noise} {flaw}"
    along, elsewhere = ((x * units, v * units / tick) for x, v in ((z, rates), (fresh, fresh_rates)))
    return Orbits(name, law.system, runs, noise, spoilt, along, elsewhere)


def verdict(case: Orbits) -> tuple[list[str], str]:
    """What is amiss, and the figures."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = sh.fit_trajectories(case.system, case.runs)
        errors, covered, widths = [], [], []
        sizes = np.sqrt(np.mean(case.along[1] ** 2, axis=0))
        for z, rates in (case.along, case.elsewhere):
            misses, bars = (
                (model.vector_field(z) - rates)[:, sizes > 0],
                model.vector_field_std(z)[:, sizes > 0],
            )
            errors.append(np.max(np.sqrt(np.mean(misses**2, axis=0)) / sizes[sizes > 0]))
            covered.append(np.mean(np.abs(misses) < 3 * bars + 1e-8 * sizes[sizes > 0]))
            widths.append(np.median(bars / np.abs(misses).clip(1e-300)))
    doubts = [str(c.message) for c in caught if c.category is sh.FitWarning]
    is_right = errors[0] < 0.02 + 2 * case.noise
    faults = {
        "wrong, and warned" if doubts else "WRONG": not is_right,
        "needless warning": is_right and doubts,
        "narrow bars": covered[0] < 0.9 and not doubts,
        "narrow bars elsewhere": covered[1] < 0.9 and not doubts,
    }
    figures = (
        f"field {errors[0]:.1e} {errors[1]:.0e}, covered {covered[0]:.2f} {covered[1]:.2f}, "
        f"bars {widths[0]:.1f}, aside {sum(map(len, model.outliers))}/{sum(map(len, case.spoilt))} "
        f"{' '.join(doubts)[:60]}"
    )
    return [fault for fault, holds in faults.items() if holds], figures


def main(first: int = 0, count: int = 45) -> None:
    tally: Counter[str] = Counter()
    for seed in range(first, first + count):
        case, began = drawn(seed), time.process_time()
        faults, figures = verdict(case)
        tally.update(faults or ["right"])
        print(f"{seed} {time.process_time() - began:.1f} s {case.name}: {figures} {faults or ''}", flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:3]))
