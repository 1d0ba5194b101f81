"""Default fits on 200 generated problems, beside the best of a scan of fixed kernels that knows the truth.

``python benchmarks/corpus.py FIRST LAST`` prints a line for each of some seeds. Those from 2000 are of
`textbook.py`. The method was tuned on others than `SEEDS`.
"""

import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import problems
import textbook
from harness import Row
from oracle import best_of_a_scan
from problems import Problem

import symham as sh

SEEDS = [*range(1122, 1222), *range(3000, 3100)]
_BARS = 300  # States at which error bars are tried.


@dataclass(frozen=True)
class Outcome:
    """How a default fit did on one problem. Errors are relative, and a mean over the components."""

    name: str
    noisy: bool
    error: float
    best: float
    warned: bool
    understated: bool
    covered: float
    width: float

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
    )


def table(outcomes: list[Outcome]) -> Iterator[Row]:
    def count(work: str, found: Iterable[bool], allowed: float) -> Row:
        return Row(work, sum(found), allowed, "allowed", 1, unit="problems")

    noisy, good = [x for x in outcomes if x.noisy], [x for x in outcomes if x.accurate]
    yield count("over 3 times the scan's error", (not x.accurate for x in outcomes), 0.03 * len(outcomes))
    ratio = float(np.median([x.error / x.best for x in noisy]))
    yield Row("median error under noise", ratio, 1, "best of the scan", 1 / 0.75, 2, unit="error")
    yield count("error far above the report, unwarned", (x.understated and not x.warned for x in outcomes), 0)
    yield count("accurate, and yet warned", (x.warned for x in good), 0.02 * len(good))
    yield count(
        "the same, with an error below 10%", (x.warned for x in good if x.error < 0.1), 0.02 * len(good)
    )
    yield count("under 90% within three error bars", (x.covered < 0.9 for x in outcomes), 0)
    width = float(np.median([x.width for x in noisy]))
    yield Row("median error bar under noise", width, 1, "the error", unit="error")


def problem(seed: int) -> Problem:
    return (problems if seed < 2000 else textbook).problem(seed)


def outcomes_of(seeds: Iterable[int]) -> Iterator[Outcome]:
    return (outcome(case, best_of_a_scan(case)) for case in map(problem, seeds))


def rows() -> Iterator[Row]:
    return table(list(outcomes_of(SEEDS)))


if __name__ == "__main__":
    for each in outcomes_of(range(int(sys.argv[1]), int(sys.argv[2]) + 1)):
        print(each, flush=True)
