import numpy as np
import sympy as sp

import symham as sh
from symham import Dynamics
from symham.kernels import Gaussian
from symham.symmetries import Symmetry, conserved_momenta


def test_an_invariant_kernel_learns_two_vortices_and_keeps_their_momenta():
    example = sh.catalog.two_vortex()
    system, truth = example.system, sh.exact(example.system, example.hamiltonian)
    total = sp.Matrix(system.chart.embedding[:3]) + sp.Matrix(system.chart.embedding[3:])
    (cosine,) = Symmetry.from_momenta(system, total).invariants(2)
    z, fresh = example.sample(1200), example.sample(2000, seed=1)
    model = sh.fit(system, z, truth.vector_field(z), Gaussian(0.1).on([sp.sqrt(2 - 2 * cosine)]), ridge=1e-9)

    lengths = np.ones_like(fresh)
    lengths[:, 1::2] = np.sin(fresh[:, ::2])
    true, learned = truth.vector_field(fresh), model.vector_field(fresh)
    speeds = np.linalg.norm(lengths * true, axis=1)
    assert np.median(np.linalg.norm(lengths * (learned - true), axis=1) / speeds) < 1e-5

    assert model.conserved_momenta() == list(total)
    differentials = sp.lambdify(system.coordinates, total.jacobian(system.coordinates))
    rates = [differentials(*state) @ velocity for state, velocity in zip(fresh, learned, strict=True)]
    assert np.max(np.abs(rates) / speeds[:, None]) < 1e-12


def test_momenta_follow_from_the_kernel_the_known_part_and_the_forces():
    system = sh.catalog.canonical(2).system
    q1, q2, p1, p2 = system.coordinates
    central = Gaussian().on([q1**2 + q2**2])
    assert conserved_momenta(Dynamics(system, p1**2 + p2**2, central)) == [q1 * p2 - q2 * p1]
    assert conserved_momenta(Dynamics(system, p1**2 + 2 * p2**2, central)) == []
    assert conserved_momenta(Dynamics(system, p1**2 + p2**2, central, forces=((0, 0, p1, p2),))) == []
    assert conserved_momenta(Dynamics(system, kernel=Gaussian())) == []


def test_sites_conserve_momenta_and_casimirs_are_left_out():
    chain, vortices = sh.catalog.toda_chain(16), sh.catalog.sphere_vortices(3)
    found = [
        conserved_momenta(Dynamics(e.system, kernel=Gaussian().summed_over(e.sites)))
        for e in (chain, vortices)
    ]
    assert found[0] == [sum(chain.system.coordinates[16:])]
    assert found[1] == [sum(vortices.system.coordinates[k::3]) for k in range(3)]
