import runpy

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import symham as sh
from symham import plot
from symham.errors import InputError

BODY = sh.catalog.rigid_body()
X, Y, Z = BODY.system.coordinates
TRUTH = sh.exact(BODY.system, BODY.hamiltonian)
CENTRES = np.array([-0.75, -0.25, 0.25, 0.75])
SQUARE = {X: (-1, 1), "Pi3": (-1, 1)}


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    z = BODY.sample(60)
    return sh.fit(BODY.system, z, TRUTH.vector_field(z), sh.kernels.Gaussian(2.5), 1e-6)


def colours(ax):
    return ax.collections[0].get_array()


def square_at(y):
    return np.array([[x, y, z] for z in CENTRES for x in CENTRES])


def test_a_slice_shows_the_values_the_right_way_round():
    _, ax = plt.subplots()
    assert plot.hamiltonian(TRUTH, SQUARE, {Y: 2}, resolution=4, ax=ax) is ax
    assert_allclose(colours(ax).ravel(), TRUTH.hamiltonian(square_at(2)))
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\Pi_{1}$", r"$\Pi_{3}$")
    assert ax.figure.axes[1].get_ylabel() == "Hamiltonian"


def test_errors_are_measured_in_the_metric_and_up_to_a_constant(model):
    z = square_at(0.5)
    misses = (model.vector_field(z) - TRUTH.vector_field(z)) ** 2
    assert_allclose(
        colours(plot.field_error(model, TRUTH, SQUARE, z[0], resolution=4)).ravel(), misses.sum(1)
    )
    weighted = sh.exact(sh.PoissonSystem([X, Y, Z], sh.hat([X, Y, Z]), sp.diag(1, 4, 9)), BODY.hamiltonian)
    assert_allclose(
        colours(plot.field_error(model, weighted, SQUARE, z[0], resolution=4)).ravel(), misses @ [1, 4, 9]
    )
    assert colours(plot.hamiltonian_error(TRUTH, BODY.hamiltonian + 3, resolution=4)).max() < 1e-14
    assert_allclose(
        colours(plot.hamiltonian_error(TRUTH, BODY.hamiltonian + 3, shift=False, resolution=4)), 3
    )


def test_states_outside_the_chart_are_blank_and_odd_names_are_drawn():
    a, b = sp.Symbol("$a^^{"), sp.Symbol(r"\nosuchcommand")
    dynamics = sh.exact(sh.PoissonSystem(sh.Chart([a, b], domain=[a > b]), {(a, b): 1}), a)
    ax = plot.hamiltonian(dynamics, resolution=4)
    assert_array_equal(colours(ax).mask, CENTRES[:, None] >= CENTRES)
    ax.figure.canvas.draw()
    with pytest.raises(InputError, match="Nothing on this slice"):
        plot.hamiltonian(dynamics, {a: (0, 1), b: (2, 3)}, resolution=4)


def test_a_sphere_is_sampled_on_the_sphere():
    ax = plt.figure().add_subplot(projection="mollweide")
    plot.sphere(BODY.system, function=lambda z: (z**2).sum(1) + z[:, 2], radius=2, resolution=2, ax=ax)
    assert_allclose(colours(ax), [[4 + 2**0.5, 4 - 2**0.5]] * 4)
    assert plot.sphere(TRUTH, resolution=4).name == "3d"


def test_a_portrait_shows_the_samples_and_the_uncertainty(model):
    ax = plot.phase_portrait(model, SQUARE, {Y: 0.5}, resolution=4)
    assert_array_equal(ax.lines[0].get_xydata(), model.samples.states[:, ::2])
    assert_allclose(colours(ax).ravel(), np.hypot(*model.vector_field_std(square_at(0.5))[:, ::2].T))
    assert len(plot.phase_portrait(TRUTH, at=[0, 0, 1]).figure.axes) == 1


def test_a_forecast_meets_its_measurements_and_drift_shows_a_leak():
    t = np.linspace(0, 2, 30)
    z = TRUTH.simulate([0.3, 0.5, 0.2], t)
    line, dots, _ = plot.forecast(TRUTH, t, z, "Pi2").lines
    assert_allclose(np.interp(t, *line.get_data()), dots.get_ydata(), atol=1e-4)
    gaps = np.where(np.arange(30)[:, None] % 2, np.nan, z)
    assert_allclose(plot.forecast(TRUTH, t, gaps, "Pi2").lines[1].get_ydata(), z[::2, 1])
    assert max(line.get_ydata().max() for line in plot.drift(TRUTH, t, z).lines) < 1e-12
    energy, casimir = plot.drift(TRUTH, t, z * np.exp(-t)[:, None]).lines
    assert_allclose([energy.get_ydata()[-1], casimir.get_ydata()[-1]], 1 - np.exp(-4))


def test_the_cross_validation_surface_marks_its_best_cell(model):
    result = sh.cross_validate(
        BODY.system, model.samples.states, model.samples.velocities, [0.3, 1, 3], [1e-6, 1e-2]
    )
    ax = plot.cross_validation(result)
    assert_array_equal(colours(ax), result.scores.T)
    assert_array_equal(ax.lines[0].get_xydata(), [[2, 0]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"over": [X, X]}, "two different coordinates"),
        ({"over": ["Pi1", "w"]}, "'w' is not one of the coordinates"),
        ({"over": {X: (1, 0), Y: None}}, "finite and rising"),
        ({"at": [1, 2]}, r"shape \(3,\)"),
        ({"resolution": 10**6}, "the limit is"),
    ],
)
def test_a_bad_slice_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        plot.hamiltonian(TRUTH, **options)


@pytest.mark.slow
def test_the_example_draws_the_eight_figures_with_labels_and_colour_bars(repository):
    example = runpy.run_path(repository / "examples" / "paper_figures.py")
    panels = {}
    for number, figure in example["figures"]():
        pictures = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
        assert all(ax.get_xlabel() and ax.get_ylabel() for ax in pictures)
        assert len(figure.axes) == 2 * len(pictures)
        panels[number] = len(pictures)
    assert panels == {"5.1": 4, "5.2": 3, "5.3": 4, "5.4": 6, "5.5": 4, "5.6": 1, "5.7": 3, "5.8": 2}
