"""Dense fits and their evaluation."""

from collections.abc import Iterator

import numpy as np
from experiments import Experiment
from harness import Row, printed_numbers, seconds

_MEMORY = """
from experiments import Experiment
from harness import peak_bytes
Experiment("rigid_body", 400).fit("dense")
before = peak_bytes()
Experiment("rigid_body", 5000).fit("dense")
print(peak_bytes() - before)
"""


def _evaluation(name: str, label: str, at_least: float, aim: float) -> Iterator[Row]:
    experiment = Experiment(name, 2000)
    model, theirs, states = (
        experiment.fit("dense"),
        experiment.baseline_fit(),
        experiment.example.sample(20_000, 1),
    )
    np.testing.assert_allclose(model.vector_field(states[:99]), theirs.vector_field(states[:99]), atol=1e-7)
    times = seconds(lambda: model.vector_field(states)), seconds(lambda: theirs.vector_field(states))
    yield Row(f"field of 2,000 centres at 20,000 states, {label}", *times, "baseline", at_least, aim)
    times = seconds(lambda: model.vector_field(states[0])), seconds(lambda: theirs.vector_field(states[:1]))
    yield Row(f"field of 2,000 centres at one state, {label}", *times, "baseline", 5)


def rows() -> Iterator[Row]:
    yield from _evaluation("rigid_body", "rigid body", 6, 10)
    yield from _evaluation("underwater_vehicle", "vehicle", 3, 5)
    for name, label, samples, at_least, aim in (
        ("rigid_body", "rigid body", 2000, 4, 7),
        ("underwater_vehicle", "vehicle", 400, 3, 5),
        ("spherical_norm", "3-norm on S2 x S2", 1200, 1.5, 2.5),
    ):
        experiment = Experiment(name, samples)
        times = seconds(lambda e=experiment: e.fit("dense")), seconds(experiment.baseline_fit, 3)
        yield Row(f"dense fit, {label}, N = {samples:,}", *times, "baseline", at_least, aim)
    (peak,) = printed_numbers(_MEMORY)
    yield Row(
        "memory of a dense fit, 10,000 unknowns", peak / 1e9, 0.8, "the reduced matrix", 1 / 1.3, unit="GB"
    )
