"""Simulation

A learned model against SciPy's DOP853 on the baseline model. Each is judged against its own tight
solution, and SciPy gets the tightest tolerance at which it is still the less accurate.
"""

import tempfile
import warnings
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numpy as np
import sympy as sp
from experiments import Experiment
from harness import Row, seconds
from scipy.integrate import solve_ivp

import symham as sh

AGAINST = "solve_ivp DOP853 on the baseline"
CASES = {"rigid_body": 40.0, "underwater_vehicle": 10.0, "spherical_norm": 20.0}  # The time to simulate.
STARTS = 8


def scipy_path(baseline, start, t, tolerance):
    def field(_, z):
        return baseline.vector_field(z[None])[0]

    return solve_ivp(field, (t[0], t[-1]), start, "DOP853", t, rtol=tolerance, atol=tolerance).y.T


def matching_tolerance(baseline, start, t, error):
    reference = scipy_path(baseline, start, t, 1e-13)
    tolerance = 1e-7
    while (
        tolerance > 1e-12 and np.abs(scipy_path(baseline, start, t, tolerance / 2) - reference).max() > error
    ):
        tolerance /= 2
    return tolerance


def exported(model):
    with tempfile.TemporaryDirectory() as folder:
        model.export(Path(folder) / "exported.py")
        specification = spec_from_file_location("exported", Path(folder) / "exported.py")
        module = module_from_spec(specification)
        specification.loader.exec_module(module)
    return module


def example_rows(name, duration):
    example = sh.catalog.get(name)
    experiment = Experiment(name, example.paper.samples)
    model, baseline = experiment.fit(), experiment.baseline_fit()
    starts, t = 0.6 * example.sample(STARTS, seed=1), np.linspace(0, duration, 201)
    error = np.abs(model.simulate(starts[0], t) - model.simulate(starts[0], t, tolerance=1e-13)).max()
    tolerance = matching_tolerance(baseline, starts[0], t, error)
    theirs = seconds(lambda: scipy_path(baseline, starts[0], t, tolerance))
    ours = seconds(lambda: model.simulate(starts[0], t))
    yield Row(f"{name}, one trajectory to {error:.0e}", ours, theirs, AGAINST, at_least=20, aim=100)
    if name == "rigid_body":
        many = 0.6 * example.sample(1000, seed=1)
        taken = seconds(lambda: model.simulate(many, t))
        yield Row(f"{name}, 1,000 starts", taken, len(many) * ours, "1,000 times the one")
        module = exported(model)
        yield Row(
            f"{name}, the same, exported", seconds(lambda: module.simulate(starts[0], t)), ours, "the model"
        )
        theirs = seconds(lambda: [scipy_path(baseline, start, t, tolerance) for start in starts], warm=False)
        yield Row(f"{name}, {STARTS} starts", seconds(lambda: model.simulate(starts, t)), theirs, AGAINST)


def flow_rows():
    """Figures that have a bound, and no peer."""
    star = sh.catalog.henon_heiles()
    flow, start, t = sh.exact(star.system, star.hamiltonian), np.full(4, 0.1), np.array([0, 1e-3])
    yield Row(
        "a call that takes one step",
        seconds(lambda: flow.simulate(start, t)),
        30e-6,
        "30 µs",
        at_least=1,
        aim=3,
    )

    heights, section = np.linspace(-0.4, 0.6, 100), star.system.coordinates[0]
    starts = np.c_[0 * heights, heights, np.sqrt(1 / 4 - heights**2 + 2 * heights**3 / 3), 0 * heights]
    count = sum(len(times) for times, _ in flow.crossings(starts, (0, 65_000), section, 1))
    taken = seconds(lambda: flow.crossings(starts, (0, 65_000), section, 1), warm=False)
    yield Row(f"a section of Hénon-Heiles with {count:,} points", taken, 1, "a second")

    x, y = sp.symbols("x y")
    valley = sh.exact(sh.System([x, y], -sp.eye(2)), ((x + y) ** 2 + 1e7 * (x - y) ** 2) / 4)
    taken = seconds(lambda: valley.simulate([1, 0], [0, 10]))
    yield Row("a gradient flow with rates 1 and 1e7", taken, 0.01, "10 ms", at_least=1)


def rows():
    yield from flow_rows()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*region that the data supports")
        for name, duration in CASES.items():
            yield from example_rows(name, duration)
