import pickle

import numpy as np
import pytest
import sympy as sp
from bracket_cases import CASES
from numpy.testing import assert_allclose

import symham as sh
from symham import plot

q, p, k, g, u = sp.symbols("q p k g u", real=True)
BODY = sh.catalog.rigid_body().system
TUMBLING = sh.exact(
    BODY, sum(x**2 / (2 * inertia) for x, inertia in zip(BODY.coordinates, (1, 2, 3), strict=True))
)
NEAR_AXES = 0.96 * np.eye(3) + 0.28 * np.roll(np.eye(3), 1, axis=1)

# One compiled field serves as a pendulum, as wells of several shapes, and as a slope.
SHAPES = sp.symbols("swing cubic quartic well mass", real=True)
LINE = sh.exact(
    sh.brackets.canonical([q, p], parameters=dict.fromkeys(SHAPES, 1)),
    p**2 / (2 * SHAPES[-1]) + sp.Matrix(SHAPES[:-1]).dot([-sp.cos(q), q**3, q**4, -sp.exp(-(q**2))]),
)


def on_a_line(mass=1, **weights):
    return LINE.with_values({s: {"mass": mass, **weights}.get(s.name, 0) for s in SHAPES})


def verdicts(found):
    return [equilibrium.stability for equilibrium in found]


def test_a_rigid_body_has_its_axes_with_their_eigenvalues_on_the_leaf():
    found = TUMBLING.equilibria(np.vstack([NEAR_AXES, np.eye(3)]))
    assert_allclose([equilibrium.state for equilibrium in found], np.eye(3), atol=1e-10)
    assert verdicts(found) == ["stable", "unstable", "stable"]
    rates = np.array([1j / np.sqrt(3), 1 / np.sqrt(12), 1j / 3])
    assert_allclose([equilibrium.eigenvalues for equilibrium in found], np.outer(rates, [1, -1]), atol=1e-10)
    assert "unstable" in repr(pickle.loads(pickle.dumps(found))) and r"\lambda" in found._repr_latex_()


def test_each_equilibrium_is_on_the_leaf_of_its_start():
    starts = np.random.default_rng(0).normal(size=(40, 3)) * 100
    states = np.array([equilibrium.state for equilibrium in TUMBLING.equilibria(starts)])
    assert_allclose(np.abs(states).max(axis=1), np.linalg.norm(starts, axis=1), rtol=1e-10)
    assert verdicts(TUMBLING.equilibria([0, 0, 0])) == ["undecided"]


def test_a_sleeping_top_is_stable_exactly_when_it_spins_fast_enough():
    case, (m1, m2, m3, _, _, height) = CASES["heavy top"], CASES["heavy top"].coordinates
    system = sh.PoissonSystem(case.coordinates, case.bracket, parameters={k: 2, g: 2})
    top = sh.exact(system, m1**2 / (2 * k) + m2**2 / (2 * g) + m3**2 + 1.5 * height)
    threshold = np.sqrt(4 * 1.5 * 2)
    starts = [[0, 0, factor * threshold, 0, 0, 1] for factor in (0.3, 0.999, 1, 1.001, 3, -2)]
    assert verdicts(top.equilibria(starts)) == ["unstable"] * 2 + ["undecided"] + ["stable"] * 3
    # Without the symmetry there is no integral, and an indefinite energy proves nothing.
    assert verdicts(top.with_values({g: 2.2}).equilibria(starts[4])) == ["undecided"]


@pytest.mark.parametrize("mass", [1, 1e-14, 1e14])
def test_a_pendulum_in_any_units(mass):
    found = on_a_line(swing=mass, mass=mass).equilibria(
        [[0.4, 0.3 * mass], [1.4, 0], [2.5, -mass], [-0.1, 0]]
    )
    assert_allclose([equilibrium.state / [1, mass] for equilibrium in found], [[0, 0], [np.pi, 0]], atol=1e-9)
    assert verdicts(found) == ["stable", "unstable"]


@pytest.mark.parametrize("weights", [{"cubic": 1}, {"cubic": -1}, {"quartic": -1}, {}], ids=str)
def test_a_degenerate_equilibrium_is_undecided(weights):
    for start in ([0.7, 0.2], [0, 0], [-1e-5, 0]):
        assert verdicts(on_a_line(**weights).equilibria(start)) == ["undecided"]


def test_a_field_that_only_fades_has_no_equilibrium_out_there():
    assert on_a_line(well=1).equilibria([[2, 0], [-1, 0.5]]) == []
    assert verdicts(on_a_line(well=1).equilibria([0.3, 0.5])) == ["stable"]


def test_the_edge_of_a_leaf_is_not_on_it():
    species = sh.catalog.lotka_volterra()
    (found,) = sh.exact(species.system, species.hamiltonian).equilibria(species.sample(30))
    assert_allclose(found.state, 1)


def test_forces_and_inputs():
    system = sh.brackets.canonical(sh.Chart([q, p], periodic={q: 2 * sp.pi}), parameters={k: 0.5})
    driven = sh.exact(system, p**2 / 2 - sp.cos(q), forces=[(0, u - k * p)], inputs=[u])
    rest, top = driven.equilibria([[0, 0], [3, 0], [2 * np.pi, 0]], inputs={u: 0.5})
    assert_allclose([rest.state[0], top.state[0]], [np.pi / 6, 5 * np.pi / 6])
    assert_allclose(rest.eigenvalues.real, -0.25)
    assert verdicts([rest, top]) == ["stable", "unstable"]
    assert verdicts(driven.with_values({k: -0.5}).equilibria([0, 0], inputs={u: 0})) == ["unstable"]
    assert driven.equilibria([0, 0], inputs={u: 2}) == []
    with pytest.raises(sh.InputError, match="depends on time"):
        sh.exact(system, p**2 * sh.time).equilibria([0, 0])


def test_a_learned_verdict_is_given_only_where_the_error_bars_allow():
    generator = np.random.default_rng(0)
    z, noise = generator.uniform(-1.2, 1.2, (200, 3)), generator.normal(size=(200, 3))
    clear, vague = (
        sh.fit(BODY, z, TUMBLING.vector_field(z) + level * noise, sh.kernels.Gaussian(3.0), ridge=1e-6)
        for level in (0.01, 3)
    )
    found = clear.equilibria(NEAR_AXES)
    assert verdicts(found) == ["stable", "unstable", "stable"]
    assert_allclose([equilibrium.state for equilibrium in found], np.eye(3), atol=0.05)
    assert set(verdicts(vague.equilibria(z[:20]))) == {"undecided"}


def test_a_portrait_marks_equilibria():
    over = {q: (-1, 4), p: (-1, 1)}
    axes = plot.phase_portrait(on_a_line(swing=1), over, resolution=12)
    marks = {c.get_label(): c.get_offsets() for c in axes.collections if not c.get_label().startswith("_")}
    assert_allclose([marks["stable"], marks["unstable"]], [[[0, 0]], [[np.pi, 0]]], atol=1e-9)
    assert plot.phase_portrait(on_a_line(swing=1), over, resolution=12, equilibria=False).get_legend() is None
