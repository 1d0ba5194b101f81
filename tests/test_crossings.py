"""Features in pairs. One small driven pendulum serves all, so that little is compiled."""

import pickle

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal

import symham as sh

q, p, u = sp.symbols("q p u")
PLANE = sh.PoissonSystem([q, p], {(q, p): 1})
KNOWN = p**2 / 2 - u * q
TRUTH = sh.exact(PLANE, KNOWN - sp.cos(2 * q) / 2, inputs=[u])
POTENTIAL = sh.kernels.Gaussian(1.5).on([q])


def samples(seed):
    random = np.random.default_rng(seed)
    z, inputs = random.uniform(-1, 1, (200, 2)), {u: random.normal(size=200)}
    zdot, energies = TRUTH.vector_field(z, inputs), TRUTH.hamiltonian(z, inputs)
    return z, random.normal(zdot, 1e-3), inputs, random.normal(energies, 1e-3)


def lazy(array):
    return da.from_array(array, chunks=(70, 2)[: array.ndim])


def fitted(form=np.asarray, kernel=POTENTIAL, with_energies=False):
    z, zdot, inputs, energies = samples(0)
    zdot[7, 1] = -999
    options = {"inputs": {u: form(inputs[u])}, "energies": form(energies) if with_energies else None}
    return sh.fit(PLANE, form(z), form(zdot), kernel, known=KNOWN, **options)


FITS = {
    "inputs": {},
    "sites": {"kernel": sh.kernels.Gaussian(1.5).summed_over([(q,)])},
    "energies": {"with_energies": True},
    "dask": {"form": lazy},
    "dask and energies": {"form": lazy, "with_energies": True},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FITS)
def test_a_driven_fit_with_an_outlier_is_saved_pickled_and_updated(name, tmp_path):
    model, (z, zdot, inputs, energies) = fitted(**FITS[name]), samples(1)
    model.save(tmp_path / "model")
    more = {"energies": energies} if "energies" in name else {}
    for copy in (sh.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.vector_field(z, inputs), model.vector_field(z, inputs))
        grown = copy.updated(z, zdot, inputs=inputs, **more)
        assert list(grown.outliers) == [7] and sh.field_error(grown, TRUTH, z, inputs) < 5e-4
        assert not more or abs(grown.hamiltonian(z, inputs) - energies).max() < 5e-3


@pytest.mark.slow
def test_energies_may_first_come_with_an_update():
    model, (z, zdot, inputs, energies) = fitted(), samples(1)
    grown = model.updated(z, zdot, inputs=inputs, energies=energies + 5)
    assert_allclose(grown.hamiltonian(z, inputs), energies + 5, atol=5e-3)
    assert_allclose(grown.refitted([sp.cos(2 * q)]).hamiltonian(z, inputs), energies + 5, atol=5e-3)
    with pytest.raises(sh.InputError, match="tuned again"):
        model.updated(z, zdot, inputs=inputs, energies=energies, retune=False)


def test_a_local_law_moves_with_its_inputs():
    model, (z, _, inputs, _) = fitted(**FITS["sites"]), samples(1)
    assert sh.field_error(model.moved_to(PLANE, [(q,)], known=KNOWN), TRUTH, z, inputs) < 5e-4


def test_what_reads_a_model_takes_its_inputs():
    model, (z, _, inputs, energies), push = fitted(), samples(1), {u: 0.5}
    (rest,) = model.equilibria([0, 0], push)
    assert rest.stability == "stable" and rest.state[0] == pytest.approx(np.pi / 12, abs=1e-3)
    assert_allclose(model.aligned(z, energies, inputs=inputs).hamiltonian(z, inputs), energies, atol=5e-3)
    assert sh.gauge.hamiltonian_error(model, TRUTH, z, inputs=inputs) < 1e-3
    assert (
        sh.plot.field_error(model, TRUTH, inputs=push, resolution=9).collections[0].get_array().max() < 1e-5
    )
    plt.close("all")


def test_exact_dynamics_are_saved_and_give_their_forces(tmp_path):
    sh.exact(PLANE, p**2 / 2, forces=[(0, u * sh.time)], inputs=[u]).save(tmp_path / "exact")
    assert_array_equal(sh.load(tmp_path / "exact").vector_field([0, 1], {u: 2, sh.time: 3}), [1, 6])
    assert TRUTH.force_values([0, 1]).shape == (0,)


def test_discovery_refuses_driven_runs():
    t = np.arange(50.0)
    with pytest.raises(sh.InputError, match="free motion"):
        sh.discover([q, p], [(t, np.c_[np.cos(t), np.sin(t)], {u: t})])
