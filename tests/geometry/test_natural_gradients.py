"""A family's metric and kernel serve in a system and in a fit."""

import numpy as np
import pytest
import sympy as sp
from family_cases import a, family, mu, sigma

import symham as sh


def relative_error(model, truth, states):
    return np.linalg.norm(model.vector_field(states) - truth.vector_field(states)) / np.linalg.norm(
        truth.vector_field(states)
    )


@pytest.mark.slow
def test_a_natural_gradient_flow_is_learned():
    normal = family("normal")
    descent = sh.System(normal.chart, -normal.inverse_metric, metric=normal.g)
    truth = sh.exact(descent, -normal.overlap([mu, sigma], [0, 1]))  # Downhill in Hellinger distance.
    states, fresh = np.random.default_rng(0).uniform([-1, 0.6], [1, 1.6], (2, 150, 2))
    model = sh.fit(descent, states, truth.vector_field(states), kernel=normal.natural_kernel(), ridge=1e-11)
    assert relative_error(model, truth, fresh) < 1e-3


@pytest.mark.slow
def test_a_kernel_that_needs_quadrature(tmp_path):
    x = sp.Symbol("x", positive=True)
    shapes = sh.Family(a * x ** (a - 1) * sp.exp(-(x**a)), x, sp.Interval(0, sp.oo), [a])
    descent = sh.System(shapes.chart, -shapes.inverse_metric, metric=shapes.g)
    truth, states = sh.exact(descent, -shapes.overlap([a], [2])), np.linspace(1, 3, 12)[:, None]
    model = sh.fit(descent, states, truth.vector_field(states), kernel=shapes.natural_kernel(), ridge=1e-11)
    assert relative_error(model, truth, states[1:] - 0.1) < 1e-3
    model.save(tmp_path / "model.symham")
    assert np.array_equal(sh.load(tmp_path / "model.symham").vector_field(states), model.vector_field(states))
