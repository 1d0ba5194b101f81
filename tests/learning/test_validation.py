import runpy

import numpy as np
import pytest
from reference import Reference, data, gaussian

import symham as sh
from symham.kernels import Gaussian

BODY = sh.catalog.rigid_body()


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("rigid_body", np.arange(60) % 7),
        ("rigid_body", np.arange(60)),
        ("two_vortex", np.array(list("aabbb") * 12)),
    ],
)
def test_scores_are_those_of_refitting_each_fold(name, labels):
    example, ridges = sh.catalog.get(name), [1e-7, 1e-2, sh.Schedule(1e-3)]
    z, zdot = data(example, 60, noise=0.05)
    outcome = sh.cross_validate(example.system, z, zdot, [1.0, 6.0], ridges, folds=labels)
    for scale, scores in zip(outcome.length_scales, outcome.scores, strict=True):
        reference = Reference(example.system, gaussian(scale))
        gram, metric = reference.gram(z, z), reference.g(*z.T)
        for ridge, score in zip(ridges, scores, strict=True):
            misfit = zdot.ravel().copy()
            for label in set(labels):
                held, count = np.repeat(labels == label, z.shape[1]), np.sum(labels != label)
                shift = count * (ridge(count) if callable(ridge) else ridge)
                c = np.linalg.solve(gram[~held][:, ~held] + shift * np.eye(sum(~held)), zdot.ravel()[~held])
                misfit[held] -= gram[held][:, ~held] @ c
            misfit = misfit.reshape(z.shape)
            assert score == pytest.approx(np.einsum("ia,iab,ib", misfit, metric, misfit) / 60, rel=1e-5)
    i, j = np.unravel_index(outcome.scores.argmin(), outcome.scores.shape)
    assert (outcome.model.kernel, outcome.model.ridge) == (
        Gaussian(outcome.length_scales[i]),
        outcome.ridges[j],
    )


@pytest.mark.parametrize("folds", [1, 11, [0] * 10, [0, 1], [None, 1] * 5, [np.nan, 1] * 5])
def test_impossible_folds_are_refused(folds):
    with pytest.raises(sh.InputError, match="folds"):
        sh.cross_validate(BODY.system, *data(BODY, 10), [1], [1e-3], folds=folds)


def test_the_error_falls_with_the_number_of_samples():
    study = sh.convergence(
        BODY.system, BODY.hamiltonian, BODY.sample, [100, 400, 1600], noise=0.1, kernel=Gaussian(9)
    )
    assert study.errors.shape == (3, 3)
    assert study.rate == pytest.approx(-0.5, abs=0.2)


@pytest.mark.slow
def test_the_fit_converges_in_the_kernels_norm_and_the_flow_with_it(repository):
    example = runpy.run_path(repository / "examples" / "convergence.py")
    norm, flow = example["study"]([250, 4000, 64_000]).median.T
    assert (np.diff(norm) < 0).all()
    assert (np.diff(flow / norm) < 0).all()


def test_a_grid_of_too_high_a_rank_is_refused():
    with pytest.raises(sh.LimitError, match="fewer samples"):
        sh.cross_validate(BODY.system, *data(BODY, 50_000), 0.1, 1e-6)
