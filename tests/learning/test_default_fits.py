"""Under default settings a fit is right, or says that it is not. Each new structure compiles."""

import importlib
import warnings

import numpy as np
import pytest
import sympy as sp
from reference import mismatch

import symham as sh
from symham.kernels import Cosine, Gaussian, Matern52
from symham.learning.neighbours import Cells
from symham.learning.waves import wavevectors
from symham.solvers.variances import Columns, Term, Weigher

pytestmark = pytest.mark.filterwarnings("error::symham.FitWarning", "error::RuntimeWarning")

q, p = sp.symbols("q p", real=True)
PLANE = sh.PoissonSystem([q, p], {(q, p): 1})


def drawn(force, count, noise=0.0, seed=0, reach=2.0):
    rng = np.random.default_rng(seed)
    z = rng.uniform(-1, 1, (count, 2)) * [reach, 1.5]
    zdot = np.c_[z[:, 1], force(z[:, 0])]
    return z, zdot + noise * zdot.std(axis=0) * rng.standard_normal(z.shape)


def error(model, force, reach=2.0):
    z, zdot = drawn(force, 1500, seed=99, reach=reach)
    return np.max(np.linalg.norm(model.vector_field(z) - zdot, axis=0) / np.linalg.norm(zdot, axis=0))


def covered(model, z, zdot):
    return np.mean(np.abs(model.vector_field(z) - zdot) < 3 * model.vector_field_std(z))


def swing(x):
    return -np.sin(2 * x)


def ripple(x):
    return 0.2 * np.cos(17 * x) - x


@pytest.mark.parametrize(
    ("force", "noise", "bound"),
    [
        (lambda x: np.cos(23 * x), 0.02, 0.012),
        (lambda x: np.cos(23 * x), 0.0, 1e-4),
        (ripple, 0.01, 0.005),
        (lambda x: 4 * np.exp(-(((x - 0.4) / 0.05) ** 2)) - x, 0.01, 0.01),
        (lambda x: np.exp(-4 * x) / 100 - x, 0.0, 1e-4),
        (lambda x: -np.abs(x - 0.3), 0.01, 0.005),
    ],
    ids=["waves", "exact waves", "ripple", "peak", "wall", "kink"],
)
def test_fine_and_steep_features_are_neither_noise_nor_outliers(force, noise, bound):
    model = sh.fit(PLANE, *drawn(force, 700, noise))
    assert error(model, force) < bound and not len(model.outliers)


def test_an_exact_ripple_past_a_barrier_in_the_scale_is_not_left_to_a_rough_kernel():
    force = lambda x: 0.2 * np.cos(11 * x) - x**5 / 4  # noqa: E731
    assert error(sh.fit(PLANE, *drawn(force, 300)), force, 1.9) < 1e-6


@pytest.mark.slow
def test_an_oblique_wave_is_found_from_two_samples_to_each_of_its_cells():
    field = lambda x: x[:, ::-1] * [1, -1] + 0.01 * np.outer(np.cos(x @ [14, 9]), [9, -14])  # noqa: E731
    z, far = drawn(swing, 150)[0], drawn(swing, 100, seed=1, reach=3)[0]
    model = sh.fit(PLANE, z, field(z) + np.random.default_rng(0).normal(0, 0.01, z.shape))
    (wave,) = (piece for piece in model.kernel.pieces() if isinstance(piece, Cosine))
    assert np.abs(wave.wavevector) == pytest.approx([14, 9], rel=0.01)
    assert np.std(model.vector_field(far) - field(far)) < 0.005


def test_a_periodogram_finds_each_wave_on_a_trend_and_none_in_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (300, 1))
    found = wavevectors(x, x**3 + np.sin(31 * x) + 0.1 * np.cos(80 * x) + rng.normal(0, 0.02, x.shape), 0)
    assert np.ravel(found) == pytest.approx([31, 80], rel=0.002)
    assert sum(bool(wavevectors(x, x**3 + rng.normal(size=x.shape), 0)) for _ in range(100)) < 8


def test_exact_samples_that_thin_out_are_fitted_there_too():
    rng, force = np.random.default_rng(2), lambda x: -x / np.sqrt(x**2 + 0.01)
    z = np.c_[4.8 * rng.beta(1.5, 4, 2600) - 2, rng.uniform(-1, 1, 2600)]
    zdot = np.c_[z[:, 1], force(z[:, 0])]
    assert np.std(sh.fit(PLANE, z[:500], zdot[:500]).vector_field(z) - zdot) < 5e-4


@pytest.mark.parametrize(("step", "bound"), [(0.1, 0.01), pytest.param(0.25, 0.04, marks=pytest.mark.slow)])
def test_the_steps_of_rounded_velocities_are_no_part_of_the_field(step, bound):
    z, zdot = drawn(swing, 400)
    assert error(sh.fit(PLANE, z, step * np.round(zdot / step)), swing) < bound


@pytest.mark.parametrize(("lines", "bound"), [(9, 1), (40, 1e-4)])
def test_a_grid_reports_what_it_misses_between_its_lines(lines, bound):
    force = lambda x: -np.sin(2 * x) - 1 / np.cosh(5 * x - 1) ** 2 * (lines < 10)  # noqa: E731
    z = np.stack(np.meshgrid(np.linspace(-2, 2, lines), np.linspace(-1.5, 1.5, 12)), axis=-1).reshape(-1, 2)
    model = sh.fit(PLANE, z, np.c_[z[:, 1], force(z[:, 0])])
    assert error(model, force) < 3 * model.summary.held_out_error + 1e-6 < 3 * bound
    assert covered(model, *drawn(force, 300, seed=1)) > 0.9


def test_a_grid_whose_lines_say_nothing_of_each_other_is_too_coarse():
    z = np.stack(np.meshgrid(np.linspace(-2, 2, 7), np.linspace(-1.5, 1.5, 20)), axis=-1).reshape(-1, 2)
    force = lambda x: np.cos(4 * x) / np.cosh(2 * x)  # noqa: E731
    with pytest.warns(sh.FitWarning, match="grid that is too coarse for the rate of p"):
        model = sh.fit(PLANE, z, np.c_[z[:, 1], force(z[:, 0])], Gaussian())
    assert covered(model, *drawn(force, 300, seed=1)) > 0.9


def test_a_given_kernel_finds_a_ripple_too():
    assert error(sh.fit(PLANE, *drawn(ripple, 500, 0.01), Gaussian()), ripple) < 0.01


@pytest.mark.parametrize(
    ("seed", "best"),
    [(5, 1.0e-4), (10, 0.013), (19, 2.9e-3), (27, 3.8e-3), (36, 0.063), (56, 3.6e-3)],
)
def test_problems_of_the_corpus_are_fitted_as_well_as_by_a_scan(seed, best, repository, monkeypatch):
    """``best`` is from `benchmarks/oracle.py`."""
    monkeypatch.syspath_prepend(repository / "benchmarks")
    case = importlib.import_module("problems").problem(seed)
    model = sh.fit(case.system, case.z, case.zdot)
    errors = case.errors(model.vector_field(case.fresh))
    assert np.sqrt(np.mean(errors**2)) < 1.5 * best
    assert np.all(errors < 3 * np.array(list(model.summary.held_out_errors.values())) + 0.01)
    assert covered(model, case.fresh[:200], case.truth[:200]) > 0.9


@pytest.mark.slow
def test_outliers_that_a_poor_early_fit_takes_back_do_not_shape_the_kernel(repository, monkeypatch):
    monkeypatch.syspath_prepend(repository / "benchmarks")
    corpus = importlib.import_module("corpus")
    outcome = corpus.outcome(corpus.problem(11_043), np.nan)
    assert outcome.spoilt < 2 * outcome.error


def test_the_chosen_kernel_shows_the_structure_and_gives_the_fit_again():
    z, zdot = drawn(swing, 400, 0.02)
    model = sh.fit(PLANE, z, zdot)
    assert {piece.sites[0] for piece in model.kernel.pieces() if hasattr(piece, "sites")} == {(q,), (p,)}
    assert mismatch(sh.fit(PLANE, z, zdot, model.kernel).vector_field(z), model.vector_field(z)) < 1e-10
    assert error(model, swing) < 0.75 * error(sh.fit(PLANE, z, zdot, Gaussian()), swing)


def test_a_force_between_two_bodies_is_learned_in_their_distance():
    system, rng = sh.catalog.canonical(2).system, np.random.default_rng(0)
    z, far = rng.uniform(-1, 1, (200, 4)), rng.uniform(-0.9, 0.9, (50, 4)) + np.array([7, 7, 0, 0])
    field = lambda x: np.c_[x[:, 2:], np.outer(np.sin(3 * (x[:, 0] - x[:, 1])), [-1, 1])]  # noqa: E731
    assert mismatch(sh.fit(system, z, field(z)).vector_field(far), field(far)) < 1e-3


@pytest.mark.slow
def test_a_force_between_two_bodies_in_the_plane_is_learned_in_their_separation():
    system, z = sh.catalog.canonical(4).system, np.random.default_rng(0).uniform(-1, 1, (500, 8))
    pull = (apart := z[:, :2] - z[:, 2:4]) / (np.sum(apart**2, axis=1, keepdims=True) + 0.5) ** 1.5
    zdot = np.c_[z[:, 4:], -pull, pull]
    noisy = zdot + np.random.default_rng(1).normal(0, 0.005, z.shape)
    moved = z + np.array([9, -7, 9, -7, 0, 0, 0, 0])
    assert mismatch(sh.fit(system, z, noisy).vector_field(moved), zdot) < 0.01


def wall(x):
    return 1 / (x + 2.1) ** 2


def test_the_end_of_a_wall_is_fitted_and_errors_on_it_are_found():
    z, zdot = drawn(wall, 300, 0.003, seed=3)
    clean = sh.fit(PLANE, z, zdot)
    assert error(clean, wall) < 0.01 and not len(clean.outliers)
    law = clean.formula(degree=3, z=z[z[:, 0] > 0])
    assert not law.has(sp.exp) and float(-law.diff(q).subs({q: 1, p: 0})) == pytest.approx(wall(1), abs=0.01)
    rows = np.sort(z[:, 0].argsort()[[9, 20, 45, 100, 250]])
    zdot[rows, 1] -= 3 * zdot[:, 1].std()
    model = sh.fit(PLANE, z, zdot)
    assert list(model.outliers) == list(rows) and error(model, wall) < 2 * error(clean, wall)


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_a_spike_high_on_a_wall_is_an_outlier_and_its_lone_top_is_none(noise):
    z, zdot = drawn(wall, 400, noise, seed=3)
    order = z[:, 0].argsort()
    z, zdot = (np.delete(x, order[1:4], axis=0) for x in (z, zdot))
    zdot[row := z[:, 0].argsort()[6], 1] *= 2
    model = sh.fit(PLANE, z, zdot)
    assert list(model.outliers) == [row] and error(model, wall, 1.9) < 0.02


def test_an_error_in_the_first_row_of_a_sweep_is_no_wall():
    z = np.c_[np.linspace(-2, 2, 400), drawn(swing, 400)[0][:, 1]]
    zdot = np.c_[z[:, 1], swing(z[:, 0])] + np.random.default_rng(0).normal(0, 0.01, z.shape)
    zdot[0, 1] = 8
    assert list(sh.fit(PLANE, z, zdot).outliers) == [0]


@pytest.mark.slow
def test_a_wall_across_a_corner_is_no_outlier():
    x = sp.symbols("q1 q2 p1 p2", real=True)
    z = np.random.default_rng(2).uniform(-1, 1, (1000, 4))
    wall = 20 * (z[:, [0]] * z[:, [1]] - 0.7).clip(0) ** 2
    zdot = np.c_[z[:, 2:], -z[:, :2] - wall * z[:, 1::-1]]
    assert not len(sh.fit(sh.PoissonSystem(x, {(x[0], x[2]): 1, (x[1], x[3]): 1}), z, zdot).outliers)


@pytest.mark.slow
def test_zeros_between_two_barely_sampled_walls_are_no_outliers(repository, monkeypatch):
    monkeypatch.syspath_prepend(repository / "benchmarks")
    case = importlib.import_module("corpus").problem(5138)
    model = sh.fit(case.system, case.z, case.zdot)
    assert not len(model.outliers)
    assert case.errors(model.vector_field(case.fresh)).max() < 3 * model.summary.held_out_error


def test_the_samples_beside_a_jump_are_no_outliers():
    assert not len(sh.fit(PLANE, *drawn(np.sign, 200)).outliers)


def test_a_dropout_along_an_orbit_is_set_aside():
    z, zdot = drawn(swing, 400, 0.02)
    rows = np.sort(z[:, 0].argsort()[100:130])
    zdot[rows, 1] = -999
    model = sh.fit(PLANE, z, zdot)
    assert list(model.outliers) == list(rows) and error(model, swing) < 0.01


def test_a_mass_that_varies_is_a_quadratic_factor():
    z, fast = drawn(swing, 300)[0], drawn(swing, 100, seed=1, reach=1.8)[0] * [1, 10]
    field = lambda x: x[:, 1:] * np.c_[2 + np.sin(3 * x[:, 0]), -1.5 * x[:, 1] * np.cos(3 * x[:, 0])]  # noqa: E731
    assert mismatch(sh.fit(PLANE, z, field(z)).vector_field(fast), field(fast)) < 1e-3


def test_relative_noise_over_many_decades_is_weighed():
    x, y = sp.symbols("x y", positive=True)
    rng = np.random.default_rng(0)
    z = 10 ** rng.uniform(-1, 3, (500, 2))
    clean = np.c_[z[:, 0] * (z[:, 1] / 9 - 1), z[:, 1] * (1 - z[:, 0] / 50)]
    model = sh.fit(sh.PoissonSystem([x, y], {(x, y): x * y}), z, clean * rng.normal(1, 0.2, z.shape))
    assert np.median(abs(model.vector_field(z) / clean - 1)) < 0.03 and not len(model.outliers)


def test_a_death_rate_that_a_logarithm_in_h_can_mimic_is_undetermined():
    x, y = sp.symbols("x y", positive=True)
    z = 10 ** np.random.default_rng(0).uniform(-1, 3, (300, 2))
    zdot = np.c_[z[:, 0] * (z[:, 1] / 9 - 1), z[:, 1] * (1 - z[:, 0] / 50)]
    with pytest.warns(sh.UndeterminedWarning):
        model = sh.fit(sh.PoissonSystem([x, y], {(x, y): x * y}), z, zdot, forces=[(0, -y)])
    assert mismatch(model.vector_field(z), zdot) < 1e-5


@pytest.mark.parametrize("noise", [0.0, 0.02])
@pytest.mark.parametrize("flaw", ["velocity", "state", "many"])
def test_outliers_are_listed_and_cost_little(flaw, noise):
    z, zdot = drawn(swing, 400, noise)
    clean, rng = error(sh.fit(PLANE, z, zdot), swing), np.random.default_rng(1)
    rows = np.sort(rng.choice(400, 20 if flaw == "many" else 1, replace=False))
    if flaw == "many":
        zdot[rows, rng.integers(2, size=20)] += rng.choice([-1, 1], 20) * rng.uniform(0.5, 5, 20)
    else:
        (z if flaw == "state" else zdot)[rows, 0] = -999
    weights = np.ones(401)
    weights[0] = 0  # Rows keep their numbers.
    model = sh.fit(PLANE, np.r_[z[:1], z], np.r_[zdot[:1], zdot], weights=weights)
    assert list(model.outliers) == list(rows + 1) and model.summary.outliers == len(rows)
    assert error(model, swing) < 2 * clean + 1e-6
    assert model.summary.held_out_error < 1.2 * noise + 1e-5


def test_with_kernel_and_ridge_given_no_sample_is_set_aside():
    z, zdot = drawn(swing, 100)
    zdot[3, 1] = -999
    model = sh.fit(PLANE, z, zdot, Gaussian((1.0, 1.0)), 1e-4)
    assert not len(model.outliers) and len(model.samples.states) == 100


def test_noise_that_grows_with_the_signal_is_weighed(tmp_path):
    z, zdot = drawn(np.sinh, 600, reach=3)
    zdot *= 1 + 0.1 * np.random.default_rng(1).standard_normal(z.shape)
    sh.fit(PLANE, z, zdot).save(tmp_path / "model")
    model = sh.load(tmp_path / "model")
    assert not len(model.outliers) and error(model, np.sinh, 3) < 0.025
    assert abs(model.vector_field([0.0, 0.0])).max() < 0.004
    assert covered(model, *drawn(np.sinh, 300, seed=5, reach=3)) > 0.9


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda z, x: x - [0, 0.05] * z, "friction that is not"),
        (lambda z, x: x * (1 + z[:, :1] ** 2), "bracket"),
    ],
)
def test_what_no_hamiltonian_explains_is_reported(change, cause):
    z, zdot = drawn(np.negative, 300, 0.002)
    with pytest.warns(sh.FitWarning, match=cause) as caught:
        model = sh.fit(PLANE, z, zdot := change(z, zdot), Gaussian())
    assert caught[0].filename == __file__ and "does not explain" in str(model)
    misfits = np.linalg.norm(model.vector_field(z) - zdot, axis=0) / np.linalg.norm(zdot, axis=0)
    assert model.summary.held_out_error == pytest.approx(misfits.max(), rel=0.2)


def test_white_noise_shows_in_the_report_and_a_still_component_does_not():
    z, zdot = drawn(np.zeros_like, 300)
    assert list(sh.fit(PLANE, z, zdot).summary.held_out_errors) == ["q"]
    zdot[:, 1] = np.random.default_rng(1).standard_normal(300)
    assert sh.fit(PLANE, z, zdot).summary.held_out_error == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("count", [4, 6, 10])
def test_error_bars_hold_from_a_handful_of_samples(count):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sh.FitWarning)
        models = [sh.fit(PLANE, *drawn(swing, count, 0.01, seed), Gaussian()) for seed in range(4)]
    assert min(covered(model, *drawn(swing, 200, seed=9)) for model in models) > 0.9


def test_a_few_samples_cannot_settle_a_wall_but_they_can_a_spring():
    with pytest.warns(sh.FitWarning, match="20 samples cannot settle the rate of p"):
        sh.fit(PLANE, *drawn(wall, 20, 0.05, seed=3), Gaussian())
    assert error(sh.fit(PLANE, *drawn(np.negative, 10, 0.02)), np.negative) < 0.03


def test_error_bars_hold_off_an_orbit_that_a_simpler_law_would_explain():
    angles, fresh = np.linspace(0, 6, 150), np.random.default_rng(0).uniform(-1.8, 1.8, (300, 2))
    field = lambda x: x[:, ::-1] * [1, -1] * np.sum(x**2, axis=1, keepdims=True)  # noqa: E731
    z = np.c_[np.cos(angles), np.sin(angles)]
    model = sh.fit(PLANE, z, field(z))
    assert covered(model, fresh, field(fresh)) > 0.9 and model.vector_field_std(z).max() < 1e-5


def test_error_bars_hold_where_a_polynomial_runs_away():
    force = lambda x: -np.tanh(x)  # noqa: E731
    model = sh.fit(PLANE, *drawn(force, 200, 0.002, reach=0.6))
    assert covered(model, *drawn(force, 200, reach=60)) > 0.9


def test_an_update_tunes_again_when_the_data_call_for_it():
    model, (z, zdot) = sh.fit(PLANE, *drawn(ripple, 25, 0.1)), drawn(ripple, 3000, 0.1, seed=1)
    zdot[7, 0] = 50
    grown = model.updated(z, zdot)
    assert error(grown, ripple) < 0.02 and covered(grown, *drawn(ripple, 300, seed=2)) > 0.9
    assert list(grown.outliers) == [25 + 7]
    assert model.updated(z[8:], zdot[8:], retune=False).kernel == model.kernel
    assert list(grown.updated(z[:9], zdot[:9], retune=False).outliers) == [25 + 7, 3025 + 7]
    assert grown.updated(*drawn(ripple, 30, 0.1, seed=3)).kernel == grown.kernel


def test_a_rough_kernel_on_many_samples_keeps_only_the_centres_that_the_noise_calls_for(tmp_path):
    kink = lambda x: -np.abs(x - 0.3)  # noqa: E731
    kernel = sh.fit(PLANE, *drawn(kink, 700, 0.01)).kernel
    assert any(isinstance(piece, Matern52) for piece in kernel.pieces())
    sh.fit(PLANE, *drawn(kink, 6000, 0.05), kernel).save(tmp_path / "model")
    model = sh.load(tmp_path / "model")
    assert model.summary.centres < 600 and error(model, kink) < 0.006
    assert error(model.updated(*drawn(kink, 50, 0.05, seed=1), retune=False), kink) < 0.006


def test_the_weighing_maximises_the_marginal_likelihood():
    rng = np.random.default_rng(0)
    left, right = rng.standard_normal((2, 3, 40)), rng.standard_normal((1, 4, 40))
    observed = 3 * rng.standard_normal(3) @ left + rng.standard_normal((2, 40)) * [[0.1], [1]]
    observed[1] += rng.standard_normal(4) @ right[0]
    designs = [np.hstack(left), np.hstack([0 * right[0], right[0]])]

    def score(variances):
        matrix = sum(a * x.T @ x for a, x in zip(variances, designs, strict=False)) + np.diag(
            np.repeat(variances[2:], 40)
        )
        return observed.ravel() @ np.linalg.solve(matrix, observed.ravel()) + np.linalg.slogdet(matrix)[1]

    terms = [Term(Columns((0, 1), left)), Term(Columns((1,), right))]
    found = Weigher(observed, 40).weighed(terms, [0, 1], np.ones(2), np.ones(2))
    best = np.append(found.variances, found.noise)
    assert found.score == pytest.approx(score(best))
    assert all(score(best * factor**step) > found.score for step in np.eye(4) for factor in (0.7, 1.4))
    matrix = sum(a * x.T @ x for a, x in zip(best, designs, strict=False)) + np.diag(np.repeat(best[2:], 40))
    held = np.isin(np.arange(80) % 40, run := [7, 11])
    expected = matrix[held][:, ~held] @ np.linalg.solve(matrix[~held][:, ~held], observed.ravel()[~held])
    left = found.left_out(observed, np.array([[0, 1], run]))[:, 1]
    assert left == pytest.approx(observed[:, run] - expected.reshape(2, 2))


def test_agreement_is_standard_under_noise_of_any_shape():
    rng = np.random.default_rng(0)
    points = rng.uniform(size=(800, 2))
    scores = Cells(points).agreement(rng.standard_t(3, (800, 400)) * points[:, :1])[0][:5]
    assert np.abs(scores.mean(axis=1)).max() < 0.2 and np.abs(scores.std(axis=1) - 1).max() < 0.15


def test_a_very_long_scale_does_not_turn_its_component_into_noise():
    quartic = lambda x: -(x**3)  # noqa: E731
    assert error(sh.fit(PLANE, *drawn(quartic, 200, 0.003), Gaussian((37.0, 1200.0))), quartic) < 0.003


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "spoilt", "bound"),
    [
        (1423, True, 4e-4),
        (1463, True, 0.008),
        (1450, False, 0.1),
        (12_025, False, 5e-4),
        (3623, True, 1e-8),
        (14_028, True, 2e-4),
        (16_067, True, 0.05),
        (3834, False, 0.15),
        (3964, False, 0.03),
        (3927, False, 1e-3),
        (1967, False, 1e-7),
    ],
    ids=[
        "exact data",
        "an orbit's other branch",
        "a weak coupling",
        "a limit on rank",
        "outliers that short scales pass through",
        "an outlier at the end",
        "an outlier that the chosen kernel half follows",
        "a sample beside a jump",
        "two samples at the top of a wall",
        "a narrow peak that looks like noise",
        "one direction among twelve",
    ],
)
def test_hard_problems_of_the_corpus(seed, spoilt, bound, repository, monkeypatch):
    monkeypatch.syspath_prepend(repository / "benchmarks")
    corpus = importlib.import_module("corpus")
    outcome = corpus.outcome(corpus.problem(seed), bound)
    assert (outcome.spoilt if spoilt else outcome.error) < bound and not outcome.lost


def test_a_tuned_ridge_makes_do_with_the_rank_that_fits(monkeypatch):
    monkeypatch.setattr("symham.solvers.lowrank.MAX_RANK", 300)
    z, zdot = drawn(np.sin, 1100)
    model = sh.fit(PLANE, z, zdot, Matern52(20).on([q]) + sh.kernels.Polynomial(2, 1).on([p]))
    assert error(model, np.sin) < 1e-4


@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_function_of_all_coordinates_is_no_patchwork_of_pairs(noise):
    example = sh.catalog.gaussian_section()
    zdot = sh.exact(example.system, example.hamiltonian).vector_field(z := example.sample(600, 3))
    zdot += noise * zdot.std(axis=0) * np.random.default_rng(1).normal(size=z.shape)
    assert sh.fit(example.system, z, zdot).kernel.length_scale == pytest.approx([2, 2, 2], rel=0.1)
