"""An average that takes one sum over its group gives the model of the two sums."""

import itertools
import pickle

import numpy as np
import pytest
import sympy as sp
from reference import mismatch

import symham as sh
from symham.kernels import Gaussian, Matern52

q, p, a = sp.symbols("q p a")
PLANE = sh.PoissonSystem([q, p], {(q, p): 1})
TURN, SWAP = {q: p, p: -q}, {q: p, p: q}
TURNED = [(q, p), (p, -q), (-q, -p), (-p, q)]


def assert_same_model(system, averaged, summed, z, zdot, method):
    ours, theirs = (
        sh.fit(system, z[9:], zdot[9:], k, 1e-6, m) for k, m in ((averaged, method), (summed, "dense"))
    )
    assert ours.layout.parts[0].permutations and not theirs.layout.parts[0].permutations

    def answers(model):
        spreads = model.vector_field_std(z[:9]), model.hamiltonian_std(z[1:9], z[0])
        return (
            np.diff(model.hamiltonian(z[:9])),
            model.vector_field(z[:9]),
            *spreads,
        )

    assert max(map(mismatch, answers(ours), answers(theirs))) < 1e-5
    assert ours.norm == pytest.approx(theirs.norm, rel=1e-5)
    return ours, theirs


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dense", "lowrank", "iterative"])
def test_a_quarter_turn_permutes_features_with_signs(method):
    z = np.random.default_rng(0).uniform(-1, 1, (60, 2))
    kernels = Gaussian([0.8, 0.8]).averaged_over([TURN]), Gaussian(0.8).summed_over(TURNED) / 16
    ours, theirs = assert_same_model(PLANE, *kernels, z, np.sin(3 * z[:, ::-1]) * [1, -1], method)
    assert mismatch(np.diff(ours.site_energy(z)), np.diff(theirs.site_energy(z))) < 1e-5
    assert np.array_equal(pickle.loads(pickle.dumps(ours)).vector_field(z), ours.vector_field(z))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dense", "lowrank"])
def test_like_atoms_permute_many_distances(method):
    atoms = sp.Matrix(6, 2, sp.symbols("r:12", real=True))
    system = sh.System(list(atoms), -sp.eye(12))

    def distances(order):
        differences = (atoms[i, :] - atoms[j, :] for i, j in itertools.combinations(order, 2))
        return [sp.sqrt(e.dot(e)) for e in differences]

    cycle = [1, 2, 0, 3, 4, 5]
    maps = [dict(zip(atoms, atoms[cycle, :], strict=True))]
    sites = [distances(order) for order in (range(6), cycle, [2, 0, 1, 3, 4, 5])]
    z, zdot = np.random.default_rng(0).normal(size=(2, 50, 12))
    kernels = Matern52(5).on(sites[0]).averaged_over(maps), Matern52(5).summed_over(sites) / 9
    for model in assert_same_model(system, *kernels, z, zdot, method):
        assert len(model.samples.observations(model)) == 41 * 9  # No row is left for shifts and rotations.


def test_open_length_scales_are_shared_by_the_features_that_the_group_exchanges():
    kernel = Gaussian().on([q, a * q * p, p]).averaged_over([SWAP]).scaled()
    assert len(kernel.layout([q, p], [a]).settings) == 3
    filled = kernel.with_settings([q, p], [5, 1, 2])
    assert filled == Gaussian([1, 2, 1]).on([q, a * q * p, p]).averaged_over([SWAP]).scaled(5)


@pytest.mark.parametrize(
    "kernel",
    [
        Gaussian([1, 2]).averaged_over([SWAP]),
        (Gaussian().on(q) * Matern52().on(p)).averaged_over([SWAP]),
        Gaussian().on([q + 1, p]).averaged_over([TURN]),
        Gaussian().on([abs(q), p]).averaged_over([SWAP]),
        Gaussian().summed_over([(q, p), (q, -p)]).averaged_over([SWAP]),
    ],
)
def test_other_averages_take_both_sums(kernel):
    assert not kernel.parts([q, p])[0].permutations
