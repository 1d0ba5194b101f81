import numpy as np
import pytest
import sympy as sp

import symham as sh
from symham.gauge import hamiltonian_error

BODY = sh.catalog.rigid_body()
SQUARE = sum(s**2 for s in BODY.system.coordinates)
FRESH = BODY.sample(2000, seed=1)


@pytest.fixture(scope="module")
def truth():
    return sh.exact(BODY.system, BODY.hamiltonian)


@pytest.fixture(scope="module")
def model(truth):
    z, paper = BODY.sample(BODY.paper.samples), BODY.paper
    return sh.fit(
        BODY.system, z, truth.vector_field(z), sh.kernels.Gaussian(paper.length_scale), paper.ridge()
    )


def test_a_few_energies_align_the_rigid_body_to_one_percent(model, truth):
    known = BODY.sample(10, seed=2)
    aligned = model.aligned(known, truth.hamiltonian(known))
    energies = truth.hamiltonian(FRESH)
    assert np.sqrt(np.mean((aligned.hamiltonian(FRESH) - energies) ** 2)) < 0.01 * energies.std()
    np.testing.assert_allclose(aligned.vector_field(FRESH), model.vector_field(FRESH), atol=1e-12)
    assert BODY.system.check_casimir(aligned.casimir_correction)
    assert model.casimir_correction == 0


def test_the_correction_is_the_papers(model, truth):
    correction = model.aligned(FRESH, truth.hamiltonian(FRESH), degree=1).casimir_correction
    assert float(correction.coeff(BODY.system.coordinates[0], 2)) == pytest.approx(1.85, abs=0.01)


def test_a_curved_function_of_the_casimirs_is_found_when_it_is_needed(model):
    squares = (FRESH[:40] ** 2).sum(axis=1)
    aligned = model.aligned(FRESH[:40], model.hamiltonian(FRESH[:40]) + 3 - squares**2)
    difference = sp.Poly(aligned.casimir_correction - (3 - SQUARE**2), *BODY.system.coordinates)
    assert max(map(abs, difference.coeffs())) < 1e-9


def test_one_energy_fixes_the_constant(model):
    assert model.aligned(FRESH[0], 5.0).hamiltonian(FRESH[0]) == pytest.approx(5.0)


def test_the_error_ignores_casimirs_and_nothing_else(model, truth):
    energies, squares = truth.hamiltonian(FRESH), (FRESH**2).sum(axis=1)
    assert hamiltonian_error(truth, energies + squares**3 - 2, FRESH) < 1e-12
    assert hamiltonian_error(truth, energies + FRESH[:, 0], FRESH) == pytest.approx(
        FRESH[:, 0].std() / (energies + FRESH[:, 0]).std(), rel=0.01
    )
    assert hamiltonian_error(model, BODY.hamiltonian, FRESH) == pytest.approx(
        hamiltonian_error(model, truth, FRESH)
    )
    assert hamiltonian_error(model, truth, FRESH) < 0.01


def test_refusals(model):
    with pytest.raises(sh.InputError, match=r"shape \(3,\)"):
        model.aligned(FRESH[:3], [1, 2])
    with pytest.raises(sh.InputError, match="row 1"):
        model.aligned(FRESH[:2], [1, np.nan])
    with pytest.raises(sh.InputError, match="only 3 energies"):
        model.aligned(FRESH[:3], [1, 2, 3], degree=3)
    with pytest.raises(sh.InputError, match="too few"):
        hamiltonian_error(model, [1, 2], FRESH[:2])


def test_what_is_no_model_is_refused(model, truth):
    with pytest.raises(sh.InputError, match="Expected a model"):
        hamiltonian_error(BODY.hamiltonian, model, FRESH)
    with pytest.raises(sh.InputError, match="Expected a fitted model"):
        sh.gauge.aligned(truth, FRESH, truth.hamiltonian(FRESH))
