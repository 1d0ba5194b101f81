"""Every method gives the dense estimator."""

import numpy as np
import pytest
from reference import data, mismatch, paper_fit

import symham as sh
from symham.kernels import Gaussian, Matern52, Polynomial

BODY = sh.catalog.rigid_body()


def assert_agree(model, dense, states):
    assert mismatch(model.vector_field(states), dense.vector_field(states)) < 1e-5
    assert mismatch(model.hamiltonian(states), dense.hamiltonian(states)) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize(
    ("name", "count"),
    [("rigid_body", 2500), ("gaussian_section", 500), ("underwater_vehicle", 200), ("two_vortex", 300)],
)
def test_methods_agree_on_the_papers_experiments(name, count, noise):
    example = sh.catalog.get(name)
    z, zdot = data(example, count, noise=noise)
    dense = paper_fit(example, z, zdot, "dense")
    for method in ("lowrank", "iterative", "auto"):
        model = paper_fit(example, z, zdot, method)
        assert model.method == method or method == "auto"
        assert_agree(model, dense, example.sample(300, 1))


@pytest.mark.parametrize("kernel", [Matern52(1.0), Polynomial(3, 1.0)])
def test_methods_agree_at_full_rank_and_at_finite_rank(kernel):
    z, zdot = data(BODY, 300, noise=0.1)
    dense, *others = (
        sh.fit(BODY.system, z, zdot, kernel, 1e-6, method) for method in ("dense", "lowrank", "iterative")
    )
    for model in others:
        assert_agree(model, dense, BODY.sample(300, 1))


def test_streaming_finds_rare_distant_samples():
    z, zdot = data(BODY, 2500, noise=0.1)
    z[[5, 1234, 2222]] = [[9, 0, 0], [0, -7, 3], [4, 4, 4]]
    lowrank = paper_fit(BODY, z, zdot, "lowrank")
    dense = paper_fit(BODY, z, zdot, "dense")
    assert mismatch(lowrank.vector_field(z), dense.vector_field(z)) < 1e-5
    assert_agree(lowrank, dense, BODY.sample(300, 1))
    assert len(lowrank.expansions[0]) < 300


@pytest.mark.slow
def test_auto_takes_few_centres_where_the_rank_is_low_and_iterates_where_it_is_high():
    model = paper_fit(BODY, *data(BODY, 50_000))
    assert (model.method, len(model.expansions[0]) < 300) == ("lowrank", True)
    vehicle = sh.catalog.underwater_vehicle()
    assert paper_fit(vehicle, *data(vehicle, 2000)).method == "iterative"


def test_forces_are_fitted_alike_by_all_methods():
    Pi, (z, zdot) = BODY.system.coordinates, data(BODY, 400)
    forces = [[-c for c in Pi], [0, 0, 1]]
    zdot += -0.3 * z + [0, 0, 0.7]
    dense, *others = (
        sh.fit(BODY.system, z, zdot, Gaussian(2.5), 1e-8, method, forces=forces)
        for method in ("dense", "lowrank", "iterative")
    )
    np.testing.assert_allclose(dense.force_coefficients, [0.3, 0.7], atol=1e-4)
    for model in others:
        assert_agree(model, dense, z)


def test_a_kernel_that_can_move_nothing_is_named():
    Pi, (z, zdot) = BODY.system.coordinates, data(BODY, 30)
    with pytest.raises(sh.SymhamError, match="constant on the leaves"):
        sh.fit(BODY.system, z, zdot, Gaussian().on(sum(c**2 for c in Pi)))
