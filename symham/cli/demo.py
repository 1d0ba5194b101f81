"""`symham demo`: declare, generate, fit, and measure the error on fresh states."""

import time
from argparse import Namespace
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import symham as sh
from symham.algebra.expressions import shown
from symham.catalog import Example
from symham.cli.figures import check_figure, new_figure, save_figure
from symham.cli.inputs import catalogue_name, declaration, no_such_system
from symham.cli.outputs import report
from symham.errors import InputError
from symham.learning.evidence import Samples
from symham.model.dynamics import Dynamics
from symham.model.fitted import Model
from symham.runtime import memory

SAMPLES = 500
FRESH_STATES = 5000


def run(options: Namespace) -> None:
    if options.list:
        return report(options, "\n".join(sh.catalog.names()), {"names": sh.catalog.names()})
    if (name := catalogue_name(options.name)) is None:
        raise no_such_system(options.name)
    figure = None if options.no_figure else _figure_path(options.output, name)
    example = replace(sh.catalog.get(name), system=declaration(name, options.set)["system"])
    truth, random = sh.exact(example.system, example.hamiltonian), np.random.default_rng(options.seed)
    samples = options.samples or (example.paper.samples if example.paper else SAMPLES)
    settings = _settings(example, samples, options.paper)
    memory.require(64 * samples * example.system.dimension, f"A fit to {samples:,} samples", "Ask for fewer.")
    z, fresh = example.sample(samples, random), example.sample(FRESH_STATES, random)
    zdot = truth.vector_field(z) + options.noise * random.normal(size=z.shape)

    start = time.perf_counter()
    model = sh.fit(example.system, z, zdot, **settings)
    seconds = time.perf_counter() - start

    facts = {"system": name, "samples": samples, "noise": options.noise, "seconds": seconds, "figure": figure}
    facts |= {
        "kernel": model.kernel,
        "ridge": model.ridge,
        "method": model.method,
        **_errors(model, truth, fresh),
    }
    if figure:
        _draw(model, truth, z, figure)
    return report(options, _text(example, facts), facts)


def _figure_path(output: str | None, name: str) -> str:
    """The file that was asked for, or one that does not exist yet."""
    if output is None:
        paths = (f"{name}-{k}.png" if k > 1 else f"{name}.png" for k in count(1))
        return next(path for path in paths if not Path(path).exists())
    check_figure(output)
    return output


def _settings(example: Example, samples: int, paper: bool) -> dict[str, Any]:
    if not paper:
        return {"kernel": example.kernel, "known": example.known}
    if example.paper is None:
        raise InputError(f"--paper: {example.name} is not one of the paper's five experiments.")
    return {"kernel": sh.kernels.Gaussian(example.paper.length_scale), "ridge": example.paper.ridge(samples)}


def _errors(model: Model, truth: Dynamics, z: np.ndarray) -> dict[str, float]:
    true = Samples(z, truth.vector_field(z))
    misses, sizes = ((true.misfit(truth, field) ** 2).sum(axis=1) for field in (model.vector_field(z), 0 * z))
    return {"error": np.sqrt(misses.sum() / sizes.sum()), "median_error": np.sqrt(np.median(misses / sizes))}


def _draw(model: Model, truth: Dynamics, z: np.ndarray, path: str) -> None:
    """A slice through the first sample, in the first pair of coordinates that the bracket couples."""
    over = {model.system.coordinates[k]: (z[:, k].min(), z[:, k].max()) for k in min(model.system.entries)}
    aligned = model.aligned(z[:SAMPLES], truth.hamiltonian(z[:SAMPLES]))
    figure = new_figure(13, 3.7)
    left, middle, right = figure.subplots(1, 3)
    sh.plot.hamiltonian(truth, over, z[0], ax=left).set_title("true")
    sh.plot.hamiltonian(aligned, over, z[0], ax=middle).set_title("learned, with Casimirs aligned")
    sh.plot.field_error(model, truth, over, z[0], ax=right).set_title("error")
    save_figure(figure, path)


def _text(example: Example, facts: dict[str, Any]) -> str:
    system = example.system
    lines = {
        "System": f"{example.name}, in {shown(system.coordinates, 70)}, of rank {system.rank}",
        "True H": shown(example.hamiltonian, 90),
        "Data": f"{facts['samples']:,} velocities, "
        + (f"with noise {facts['noise']:g}" if facts["noise"] else "exact"),
        "Fit": f"{facts['method']}, {facts['seconds']:.2f} s (a first run also compiles)",
        "Kernel": f"{facts['kernel']}, ridge {facts['ridge']:.3g}",
        "Error": f"{facts['error']:.2e} (relative RMS of the field, on {FRESH_STATES:,} fresh states)",
        "Median": f"{facts['median_error']:.2e} (of the relative error at each state)",
        "Figure": facts["figure"],
    }
    return "\n".join(f"{key:<8}{text}" for key, text in lines.items() if text)
