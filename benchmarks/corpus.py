"""Default fits on 210 generated problems, beside the best of a scan of fixed kernels that knows the truth.

``python benchmarks/corpus.py FIRST LAST`` prints a line for each of some seeds. Those from 2,000 are of
`textbook.py`, and those from 10,000 of `composed.py`. The method was tuned on others than `SEEDS`.
"""

import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import composed
import numpy as np
import problems
import textbook
from harness import Row
from oracle import best_of_a_scan
from problems import Problem

import symham as sh

SEEDS = [*range(800, 870), *range(5100, 5170), *range(19_000, 19_070)]
_BARS = 300  # States at which error bars are tried.


@dataclass(frozen=True)
class Outcome:
    """How a default fit did on one problem. Errors are relative, and a mean over the components.

    Attributes:
        lost: The samples that were set aside, unless the noise has heavy tails.
        spoilt: The error once 5% of the samples have a gross one, on some of the problems.
    """

    name: str
    noisy: bool
    error: float
    best: float
    warned: bool
    understated: bool
    covered: float
    width: float
    lost: int
    spoilt: float | None

    @property
    def accurate(self) -> bool:
        return self.error < max(3 * self.best, 1e-4)


def outcome(case: Problem, best: float) -> Outcome:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = sh.fit(case.system, case.z, case.zdot)
    field = model.vector_field(case.fresh)
    errors, reported = case.errors(field), np.array(list(model.summary.held_out_errors.values()))
    misses, bars = np.abs(field - case.truth)[:_BARS], model.vector_field_std(case.fresh[:_BARS])
    return Outcome(
        case.name,
        bool(case.noise),
        float(np.sqrt(np.mean(errors**2))),
        best,
        any(issubclass(warning.category, sh.FitWarning) for warning in caught),
        bool(np.any(errors > 3 * reported + 0.01)),
        float(np.mean(misses <= 3 * bars)),
        float(np.median(bars[bars > 0] / np.maximum(misses, np.finfo(float).eps * bars)[bars > 0])),
        0 if case.name.endswith(("heavy", "Laplace")) else len(model.outliers),
        _spoilt_error(case) if 100 <= len(case.z) <= 300 else None,
    )


def _spoilt_error(case: Problem) -> float:
    """One cell in each of those rows is off by two to six times its component's spread."""
    rng, (count, d), zdot = np.random.default_rng(0), case.z.shape, case.zdot.copy()
    rows, columns = rng.choice(count, some := count // 20, replace=False), rng.integers(d, size=some)
    zdot[rows, columns] += (
        case.clean.std(axis=0)[columns] * rng.choice([-1, 1], some) * rng.uniform(2, 6, some)
    )
    with warnings.catch_warnings(action="ignore"):
        field = sh.fit(case.system, case.z, zdot).vector_field(case.fresh)
    return float(np.sqrt(np.mean(case.errors(field) ** 2)))


def table(outcomes: list[Outcome]) -> Iterator[Row]:
    def count(work: str, found: Iterable[bool], allowed: float) -> Row:
        return Row(work, sum(found), allowed, "allowed", 1, unit="problems")

    noisy, good = [x for x in outcomes if x.noisy], [x for x in outcomes if x.accurate]
    yield count("over 3 times the scan's error", (not x.accurate for x in outcomes), 0.03 * len(outcomes))
    ratio = float(np.median([x.error / x.best for x in noisy]))
    yield Row("median error under noise", ratio, 1, "best of the scan", 1 / 0.75, 2, unit="error")
    yield count("error far above the report, unwarned", (x.understated and not x.warned for x in outcomes), 0)
    yield count("accurate, and yet warned", (x.warned for x in good), 0.02 * len(good))
    yield count("under 90% within three error bars", (x.covered < 0.9 for x in outcomes), 0)
    yield count("clean samples set aside", (x.lost > 0 for x in outcomes), 0)
    harmed = [x.spoilt > max(2 * x.error, 1e-4) for x in outcomes if x.spoilt is not None]
    yield count(f"of {len(harmed)} with 5% of gross errors, over twice as wrong", harmed, 0)
    width = float(np.median([x.width for x in noisy]))
    yield Row("median error bar under noise", width, 1, "the error", unit="error")


def problem(seed: int) -> Problem:
    return (problems if seed < 2000 else textbook if seed < 10_000 else composed).problem(seed)


def outcomes_of(seeds: Iterable[int]) -> Iterator[Outcome]:
    return (outcome(case, best_of_a_scan(case)) for case in map(problem, seeds))


def rows() -> Iterator[Row]:
    return table(list(outcomes_of(SEEDS)))


if __name__ == "__main__":
    for each in outcomes_of(range(int(sys.argv[1]), int(sys.argv[2]) + 1)):
        print(each, flush=True)
