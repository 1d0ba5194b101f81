import numpy as np
import pytest
from reference import data, error, mismatch, truth

import symham as sh
from symham.kernels import Gaussian


@pytest.fixture(scope="module")
def toda():
    chain = sh.catalog.toda_chain(40)
    return chain, sh.fit(chain.system, *data(chain, 300), Gaussian().summed_over(chain.sites))


def test_one_law_fits_a_long_chain_and_moves_to_a_longer_one(toda):
    chain, model = toda
    assert error(model, chain) < 1e-5
    longer = sh.catalog.toda_chain(64)
    moved = model.moved_to(longer.system, longer.sites, known=0)
    z = longer.sample(20, 1)
    assert sh.field_error(moved, truth(longer), z) < 1e-5
    with pytest.raises(sh.InputError, match="no error bars"):
        moved.vector_field_std(z)


def test_the_local_law_can_be_read(toda):
    chain, model = toda
    z = chain.sample(3, 1)
    assert model.vector_field_std(z).max() < 1e-4
    momenta = np.linspace(-0.5, 0.5, 9)
    energies = model.site_energy(np.c_[np.zeros(9), momenta])
    assert mismatch(energies - energies[4], momenta**2 / 2) < 1e-4


def test_sites_must_match(toda):
    chain, model = toda
    with pytest.raises(sh.InputError, match="length scales, but gets 1"):
        model.moved_to(chain.system, [site[:1] for site in chain.sites])
    with pytest.raises(sh.InputError, match="Give the new sites"):
        model.moved_to(chain.system)


@pytest.mark.slow
def test_one_pair_law_fits_four_vortices():
    vortices = sh.catalog.sphere_vortices(4)
    model = sh.fit(vortices.system, *data(vortices, 200), Gaussian().summed_over(vortices.sites))
    z, zdot = data(vortices, 1000, 1)
    errors = np.linalg.norm(model.vector_field(z) - zdot, axis=1) / np.linalg.norm(zdot, axis=1)
    assert np.median(errors) < 1e-3
