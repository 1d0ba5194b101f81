"""Prints the table of benchmarks: ``python benchmarks/run.py [topic ...]``.

A topic is a file here with a function ``rows``. The status is 1 if a target is missed.
"""

import importlib
import os
import sys
from pathlib import Path

# These pin OpenBLAS to old kernels, which would flatter no one fairly. They must go before NumPy loads.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)

from harness import Row  # noqa: E402


def _figure(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value:.2g}" if unit == "error" else f"{_rounded(value)} {unit}"
    scale, name = next((pair for pair in ((1, "s"), (1e-3, "ms")) if value >= pair[0]), (1e-6, "µs"))
    return f"{_rounded(value / scale)} {name}"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def _line(row: Row) -> str:
    targets = " / ".join(_rounded(target) for target in (row.at_least, row.aim) if target is not None)
    ratio = f"**{_rounded(row.ratio)}**, missed" if row.missed else _rounded(row.ratio)
    cells = row.work, _figure(row.ours, row.unit), row.against, _figure(row.theirs, row.unit), ratio, targets
    return f"| {' | '.join(cells)} |"


def main(topics: list[str]) -> int:
    files = sorted(Path(__file__).parent.glob("*.py"))
    missed = False
    for topic in topics or [file.stem for file in files if "\ndef rows(" in file.read_text(encoding="utf-8")]:
        module = importlib.import_module(topic)
        print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n")
        print(
            "| work | symham | against | theirs | ratio | at least / aim |\n"
            "| --- | --: | --- | --: | --: | --- |"
        )
        for row in module.rows():
            print(_line(row), flush=True)
            missed |= row.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
