"""Files, the command line and exported modules.

Commands are whole processes, from the interpreter's start, with their code in the cache.
"""

import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from features import samples, timed
from harness import Row, seconds
from startup import IMPORTS

import symham as sh

LARGE = 200_000


def _process(folder: Path, *arguments: str) -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
    return seconds(partial(subprocess.run, [sys.executable, *arguments], **options), budget=0)


def _write_samples(path: Path, example, count: int) -> np.ndarray:
    names = [f"{x}{suffix}" for suffix in ("", "_dot") for x in example.system.coordinates]
    table = np.hstack(samples(example, count))
    np.savetxt(path, table, "%.17g", ",", header=",".join(names), comments="")
    return table


def _tables(folder: Path, example) -> Iterator[Row]:
    text, archive = folder / "large.csv", folder / "large.npz"
    z, zdot = np.hsplit(table := _write_samples(text, example, LARGE), 2)
    np.savez(archive, z=z, zdot=zdot)
    for path, floor, against in (
        (text, partial(np.loadtxt, text, delimiter=",", skiprows=1), "numpy.loadtxt"),
        (archive, lambda: dict(np.load(archive)), "numpy.load"),
    ):
        read = partial(sh.read_samples, path, example.system)
        np.testing.assert_array_equal(np.hstack(read()), table)
        yield Row(f"reading {LARGE:,} samples from {path.suffix}", timed(read), timed(floor), against)


def _model_file(path: Path, model: sh.Model, label: str) -> Iterator[Row]:
    def bare_save() -> None:
        with path.with_suffix(".npz").open("wb") as stream:
            np.savez(stream, **arrays)
            os.fsync(stream)

    ours, arrays = timed(partial(model.save, path)), dict(np.load(path))
    yield Row(f"saving a model, {label}", ours, timed(bare_save), "numpy.savez and fsync")
    yield Row("loading it", timed(partial(sh.load, path)), timed(lambda: dict(np.load(path))), "numpy.load")


def _commands(folder: Path, example) -> Iterator[Row]:
    table = _write_samples(folder / "small.csv", example, 500)
    imports, floor = _process(folder, "-c", IMPORTS), "importing SymPy, Numba and SciPy"
    command = partial(_process, folder, "-m", "symham")
    yield Row("`symham --help`", command("--help"), _process(folder, "-c", "pass"), "starting Python")
    for label, words in {
        "`symham check`": f"check {example.name}",
        "`symham fit`, 500 samples, tuned": f"fit {example.name} small.csv -o model.symham",
        "`symham predict`, 500 states": "predict model.symham small.csv",
        "`symham simulate`": "simulate model.symham --start 0.3,0.2,0.1 --time 10",
        "`symham export`": "export model.symham -o exported_model.py",
    }.items():
        yield Row(label, command(*words.split()), imports, floor)
    ours, written = command("predict", "model.symham", "large.csv"), np.resize(table, (LARGE, 7))
    reading = seconds(partial(np.loadtxt, folder / "large.csv", delimiter=",", skiprows=1), 0, warm=False)
    writing = seconds(partial(np.savetxt, os.devnull, written, "%.17g", ","), 0, warm=False)
    yield Row(
        f"`symham predict`, {LARGE:,} states", ours, imports + reading + writing, "imports, loadtxt, savetxt"
    )


def _exported(folder: Path, example) -> Iterator[Row]:
    """The module that `symham export` wrote."""
    ours = _process(folder, "-c", "import exported_model; exported_model.vector_field([0.3, 0.2, 0.1])")
    yield Row("exported: a second process", ours, _process(folder, "-c", "import numba"), "importing Numba")
    sys.path.insert(0, str(folder))
    module, model = importlib.import_module("exported_model"), sh.load(folder / "model.symham")
    sys.path.remove(str(folder))
    for function, count in (("vector_field", 1), ("vector_field", 10**6), ("jacobian", 10**4)):
        z = example.sample(count, 1).squeeze()
        times = (timed(partial(getattr(owner, function), z)) for owner in (module, model))
        yield Row(f"exported: `{function}` at {count:,} state{'s' * (count > 1)}", *times, "the model")


def rows() -> Iterator[Row]:
    example, chain, kernel = sh.catalog.maxwell_bloch(), sh.catalog.fput_chain(100), sh.kernels.Gaussian(2)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from _tables(folder, example)
        for entry, count in ((example, LARGE), (chain, 10)):
            model = sh.fit(entry.system, *samples(entry, count), kernel, 1e-6)
            label = f"{count:,} samples in {entry.system.dimension} dimensions"
            yield from _model_file(folder / "saved.symham", model, label)
        yield from _commands(folder, example)
        yield from _exported(folder, example)
