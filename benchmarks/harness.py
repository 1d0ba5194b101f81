"""What every benchmark shares: a row of the table, and ways to measure."""

import gc
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

# After a call, BLAS threads spin for a while and would slow whatever is timed next.
_SETTLING_SECONDS = 0.15


@dataclass(frozen=True)
class Row:
    """One measurement beside its reference, taken in the same run. Smaller is better for both.

    Attributes:
        work: What was done.
        ours: symham's time in seconds, or its figure in ``unit``.
        theirs: The reference's.
        against: What the reference is: the baseline, a peer or a floor.
        at_least: The target for ``theirs / ours``, if there is one.
        aim: A higher target.
        unit: "s", or that of another figure, such as "GB" or "error".
    """

    work: str
    ours: float
    theirs: float
    against: str
    at_least: float | None = None
    aim: float | None = None
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def missed(self) -> bool:
        return self.at_least is not None and self.ratio < self.at_least


def seconds(call: Callable[[], object], budget: float = 1.5, warm: bool = True) -> float:
    """The least time of a call, repeated for about ``budget`` seconds, after one untimed call if ``warm``."""
    if warm:
        call()
    gc.collect()
    time.sleep(_SETTLING_SECONDS)
    times: list[float] = []
    while not times or (sum(times) + min(times) < budget and len(times) < 2000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def printed_numbers(
    code: str, python: str = sys.executable, env: dict[str, str] | None = None
) -> list[float]:
    """The numbers on the last line that some code prints, in a fresh process beside the benchmarks."""
    run = subprocess.run(
        [python, "-c", code],
        cwd=Path(__file__).parent,
        env=env,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return [float(word) for word in run.stdout.splitlines()[-1].split()]


def peak_bytes() -> float:
    """The most memory that this process has held, on Linux."""
    line = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    return 1024 * float(line.split()[1])
