import pickle

import numpy as np
import pytest
import sympy as sp
from family_cases import bell, family, hyperbolic_distance, mu, p, sigma, x
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.decomposition import KernelPCA

import symham as sh

RANDOM = np.random.default_rng(0)
NORMALS = np.c_[RANDOM.normal(0, 1, 40), RANDOM.lognormal(0, 0.3, 40)]
CLOUD = RANDOM.normal(size=(1500, 2)) * [1.3, 0.8]
u, v = sp.symbols("u v")


def normal_kernel(first, second):
    (m, s), (n, t) = first.T[:, :, None], second.T
    return 4 * np.sqrt(2 * s * t / (s**2 + t**2)) * np.exp(-((m - n) ** 2) / (4 * (s**2 + t**2)))


def both():
    normal = family("normal")
    return sh.kernel_pca(normal.natural_kernel(), NORMALS, chart=normal.chart), sh.tangent_pca(
        normal, NORMALS
    )


@pytest.mark.parametrize(("n", "length", "atol"), [(60, 1.0, 1e-10), (1500, 3.0, 1e-6), (1500, 0.3, 1e-6)])
def test_kernel_pca_agrees_with_scikit_learn(n, length, atol):
    """The long length scale has a low rank, and the short one needs Davidson's method."""
    ours = sh.kernel_pca(sh.kernels.Gaussian(length), CLOUD[:n], 3)
    theirs = KernelPCA(3, kernel="rbf", gamma=length**-2, random_state=0)
    assert_allclose(ours.scores, theirs.fit_transform(CLOUD[:n]), atol=atol)
    assert_allclose(ours.variances, theirs.eigenvalues_ / n, rtol=atol)
    assert_allclose(ours.transform(NORMALS), theirs.transform(NORMALS), atol=atol)
    assert ours.total_variance == pytest.approx(
        1 - np.mean(np.exp(-(pdist(CLOUD[:n]) ** 2) / length**2)) * (n - 1) / n - 1 / n, rel=0.02
    )


def test_single_precision_is_used_only_where_the_tolerance_allows():
    points = CLOUD[:700]
    exact = KernelPCA(2, kernel="rbf", gamma=25, eigen_solver="dense").fit_transform(points)
    for tolerance in (1e-5, 1e-12):
        scores = sh.kernel_pca(sh.kernels.Gaussian(0.2), points, tolerance=tolerance).scores
        assert_allclose(scores, exact, atol=10 * tolerance)


@pytest.mark.slow
def test_kernel_pca_with_the_natural_kernel():
    theirs = KernelPCA(2, kernel="precomputed").fit_transform(normal_kernel(NORMALS, NORMALS))
    assert_allclose(both()[0].scores, theirs, atol=1e-9)
    assert_allclose(sh.kernel_pca(family("normal").natural_kernel(), NORMALS).scores, theirs, atol=1e-9)


@pytest.mark.slow
def test_kernel_pca_with_a_kernel_that_needs_quadrature():
    """Laplace densities of scales s and t about one centre overlap by ``2 sqrt(s t) / (s + t)``."""
    scales = NORMALS[:12, 1]
    ours = sh.kernel_pca(family("laplace").natural_kernel(), np.c_[np.full(12, 500), scales])
    gram = 8 * np.sqrt(np.outer(scales, scales)) / np.add.outer(scales, scales)
    assert_allclose(ours.scores, KernelPCA(2, kernel="precomputed").fit_transform(gram), atol=1e-8)


def test_kernel_pca_takes_the_real_part_of_a_hermitian_kernel():
    wave = sh.Family(bell(x - mu), x, sp.S.Reals, [mu, p], phase=p * x)
    (m, k), (n, j) = NORMALS.T[:, :, None], NORMALS.T
    gram = 4 * np.exp(-((m - n) ** 2) / 8 - (k - j) ** 2 / 2 + 0.5j * (j - k) * (m + n))
    theirs = KernelPCA(2, kernel="precomputed").fit_transform(gram.real)
    assert_allclose(sh.kernel_pca(wave.natural_kernel(), NORMALS).scores, theirs, atol=1e-9)


def test_kernel_pca_with_an_invariant_kernel():
    kernel = sh.kernels.Gaussian(1.0).averaged_over([{u: -u}])
    ours, points = sh.kernel_pca(kernel, CLOUD[:50], chart=[u, v]), CLOUD[:50]
    gram = sum(np.exp(-(((points * flip)[:, None] - points) ** 2).sum(-1)) for flip in ([1, 1], [-1, 1])) / 2
    assert_allclose(ours.scores, KernelPCA(2, kernel="precomputed").fit_transform(gram), atol=1e-9)
    assert_allclose(ours.transform(points * [-1, 1]), ours.scores, atol=1e-9)


def test_an_open_length_scale_is_the_typical_distance():
    pca = sh.kernel_pca(sh.kernels.Gaussian(), CLOUD[:50])
    assert_allclose(pca.kernel.length_scale, np.sqrt(2 * CLOUD[:50].var(axis=0).sum()))


def test_tangent_pca_uses_the_metric():
    flat = sh.Manifold([u, v], sp.diag(1, 100))
    pca = sh.tangent_pca(flat, [[3, 0], [-3, 0], [0, 1], [0, -1]])
    assert_allclose(pca.variances, [50, 4.5])
    assert_allclose(abs(pca.components), [[0, 0.1], [1, 0]], atol=1e-12)
    assert pca.distortion.cophenetic == 1
    assert pca.distortion.curvature_bound == 0
    assert_allclose(sh.tangent_pca(flat, pca.points, center=[5, 5]).variances, [50, 4.5])


def test_tangent_pca_does_not_depend_on_the_parameters():
    points = RANDOM.uniform(0.5, 6, (20, 2))
    by_scale = sh.tangent_pca(sh.families.gamma(), points)
    by_mean = sh.tangent_pca(family("gamma"), np.c_[points[:, 0], points.prod(axis=1)])
    assert_allclose(by_scale.variances, by_mean.variances, rtol=1e-8)
    assert_allclose(by_scale.scores, by_mean.scores, atol=1e-7)
    assert_allclose(by_scale.inverse_transform(by_scale.scores), points, rtol=1e-7)


def test_the_distortion_is_within_its_bound():
    points = (NORMALS - [0, 1]) / 5 + [0, 1]
    pca = sh.tangent_pca(family("normal"), points)
    i, j = np.triu_indices(len(points), 1)
    true, drawn = hyperbolic_distance(np.diag([1, 2]), points[i], points[j]), pdist(pca.scores)
    assert pca.distortion.cophenetic == pytest.approx(np.corrcoef(true, drawn)[0, 1], abs=1e-9)
    assert pca.distortion.largest_error == pytest.approx(abs(1 - (drawn / true) ** 2).max(), rel=1e-5)
    assert pca.distortion.curvature == pytest.approx(0.5)
    assert (
        pca.distortion.largest_error
        < pca.distortion.curvature_bound
        == pytest.approx(pca.distortion.radius**2 / 6)
    )


def test_signs_do_not_depend_on_the_order_of_rows():
    points, order = np.array([[3.0, 1], [-3, 1], [0, 2], [0, 0.5]]), [2, 1, 3, 0]
    for analyse in (
        lambda z: sh.kernel_pca(sh.kernels.Gaussian(2.0), z),
        lambda z: sh.tangent_pca(family("normal"), z),
    ):
        assert np.array_equal(analyse(points).scores[order], analyse(points[order]).scores)


def test_a_component_that_is_not_there_is_zero():
    line = sh.geodesics(family("normal")).curve([-1, 1], [2, 3], np.linspace(0, 1, 7))
    assert sh.tangent_pca(family("normal"), line).variances[1] == 0
    assert sh.tangent_pca(family("poisson"), [[1], [9]]).variances == pytest.approx([4, 0])
    linear = sh.kernel_pca(sh.kernels.Polynomial(1, length_scale=1.0), np.outer(np.arange(9.0), [1, 2]))
    assert linear.variances.tolist() == [pytest.approx(100 / 3), 0]
    assert not sh.kernel_pca(sh.kernels.Gaussian(1.0), np.ones((5, 2))).transform(NORMALS).any()


def test_arrows_are_the_velocities_of_projected_flow_lines():
    function, step = mu + sp.log(sigma), 1e-3
    for pca in both():
        lines = pca.flow_lines(function, NORMALS[:5], step * np.arange(5))
        velocities = np.array([-25, 48, -36, 16, -3]) @ lines / (12 * step)
        assert_allclose(pca.gradient_arrows(function)[:5], velocities, atol=2e-6)
        assert_allclose(lines[:, 0], pca.scores[:5], atol=1e-8)


def test_the_projection_onto_a_tangent_plane():
    base, step = np.array([[0.2, 1.1]]), 1e-5 * np.eye(2)
    slopes = (normal_kernel(NORMALS, base + step) - normal_kernel(NORMALS, base - step)) / 2e-5
    found = sh.tangent_projection(family("normal").natural_kernel(), base[0], NORMALS)
    assert_allclose(found, slopes * 1.1**2 / [1, 2], atol=1e-8)


def test_the_metric_of_a_kernel_with_a_root():
    assert sh.kernel_manifold(sh.kernels.Matern32(2), [u, v]).g == sp.eye(2) * 3 / 4
    assert sh.kernel_manifold(sh.kernels.Gaussian(1).on([u, u * v]), [u, v]).g == 2 * sp.Matrix(
        [[1 + v**2, u * v], [u * v, u**2]]
    )


def test_results_are_immutable_and_pickle():
    for pca in both():
        assert_allclose(pickle.loads(pickle.dumps(pca)).transform(NORMALS[3]), pca.scores[3], atol=1e-9)
        assert "40 points" in repr(pca)
        with pytest.raises(ValueError, match="read-only"):
            pca.scores[0] = 0


def test_the_picture_shows_the_scores_and_the_arrows():
    for pca in both():
        ax = pca.plot(
            color=np.where(NORMALS[:, 0] > 0, "right", "left"),
            gradients=mu + sp.log(sigma),
            at=NORMALS[:3],
            flow=[0, 0.1],
        )
        *groups, arrows = ax.collections
        assert_allclose(
            np.sort(np.vstack([group.get_offsets() for group in groups]), 0), np.sort(pca.scores, 0)
        )
        expected = pca.gradient_arrows(mu + sp.log(sigma), NORMALS[:3])
        assert_allclose(np.arctan2(arrows.V, arrows.U), np.arctan2(*expected.T[::-1]))
        assert pca.plot(ax=ax) is ax


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sh.kernel_pca("rbf", NORMALS), "Expected a kernel"),
        (lambda: sh.kernel_pca(sh.kernels.Gaussian(1.0), NORMALS, 0), "n_components"),
        (lambda: sh.kernel_pca(sh.kernels.Gaussian(1.0), [[0, 1], [np.inf, 1]]), "row 1"),
        (lambda: sh.kernel_pca(sh.kernels.Gaussian(1.0), [[0, 1], [0, -1]], chart=[mu, sigma]), "row 1"),
        (lambda: sh.kernel_pca(family("normal").natural_kernel(), [[0, 1], [0, -1]]), r"points\[1\]"),
        (lambda: sh.tangent_pca(family("normal"), NORMALS, 3), "n_components"),
        (lambda: sh.tangent_pca(family("normal"), NORMALS, center=[0, -1]), "outside"),
        (lambda: both()[1].transform([1, 2, 3]), "shape"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(sh.InputError, match=message):
        call()
