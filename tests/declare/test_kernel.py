import pickle

import numpy as np
import pytest
import sympy as sp
from reference import Reference, gaussian, mismatch

import symham as sh
from symham.kernels import Cosine, Gaussian, Matern52, Polynomial, RationalQuadratic, with_length_scale

x, y = sp.symbols("x:2"), sp.symbols("y:2")
q, p, a = sp.symbols("q p a")
PLANE = sh.PoissonSystem([q, p], {(q, p): 1})
Z, ZDOT, FRESH = np.random.default_rng(0).uniform(-1, 1, (3, 25, 2))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: sh.Kernel(x[0] * y[1], x, y), "not symmetric"),
        (lambda: sh.Kernel(a * x[0] * y[0], x, y), "Undeclared symbol a"),
        (lambda: sh.Kernel("x0*y0", x, y), "never parsed"),
        (lambda: sh.Kernel(x[0] * y[0], x, y[:1]), "equally many"),
        (lambda: sh.Kernel(sp.zeta(x[0] * y[0]), x, y), "zeta"),
        (lambda: sh.Kernel(x[0] * y[0], x[:1], y[:1]).parts([q, p]), "written for 1 features, but gets 2"),
        (lambda: Gaussian(0), "positive number"),
        (lambda: Gaussian("2"), "positive number"),
        (lambda: -2 * Gaussian(), "positive number"),
        (lambda: Polynomial(1.5), "whole number"),
        (lambda: Gaussian().summed_over([(q,), (q, p)]), "equally long"),
        (lambda: Gaussian().on([a]).parts([q, p]), "Undeclared symbol a"),
        (lambda: Gaussian().on([q]).on([p]).parts([q, p]), "has its features already"),
        (lambda: Gaussian().on([q]).parts(sh.Chart([q, p], periodic={q: 1})), "period"),
        (lambda: Gaussian().averaged_over([{q: q + 1}]).parts([q, p]), "do not close"),
        (lambda: Gaussian().averaged_over([{q: q**2 + p}]).parts([q, p]), "do not close"),
    ],
)
def test_a_bad_kernel_is_refused(declare, message):
    with pytest.raises(sh.InputError, match=message):
        declare()


def test_kernels_are_values_that_pickle_and_print():
    own = sh.Kernel(sp.exp(a * x[0] * y[0]), x, y, {a: None})
    kernel = sum([own * Matern52(2), 3 * RationalQuadratic().on([q * p])]).averaged_over([{q: -q}])
    assert isinstance(own, sh.Kernel)
    assert pickle.loads(pickle.dumps(kernel)) == kernel
    assert "Matern52(length_scale=2)" in repr(kernel)
    one = sh.kernels.Gaussian([1])
    assert repr(one + 2 * (one + one) + one) == "{0} + 2 * ({0} + {0}) + {0}".format(
        "Gaussian(length_scale=[1])"
    )
    assert r"\sqrt{5}" in kernel._repr_latex_()
    with pytest.raises(AttributeError):
        own.expr = 1
    filled = kernel.with_settings([q, p], [0.5, 2, 3, 4, 1])
    assert [setting.value for setting in filled.layout([q, p]).settings] == [0.5, 2, 3, 4, 1]


def test_a_cosine_is_a_plane_wave_with_a_wavenumber_for_each_feature():
    assert float(Cosine([2, -0.5]).expression([1, 3], [0.25, 1])) == pytest.approx(float(sp.cos(0.5)))
    with pytest.raises(sh.DeclarationError, match="wavevector of 2 numbers"):
        Cosine([2]).layout([q, p])


def test_a_length_scale_goes_where_one_is_missing():
    assert with_length_scale(Gaussian() + Polynomial(2, 1), 3) == Gaussian(3) + Polynomial(2, 1)
    assert with_length_scale(Matern52(1).on(q), 3) == Matern52(3).on(q)


def test_an_averaged_kernel_is_the_double_average_over_the_generated_group():
    turn = sp.rot_axis3(2 * sp.pi / 3)[:2, :2]

    def averaged(u, v):
        return sum(gaussian(1)(turn**i * u, turn**j * v) for i in range(3) for j in range(3)) / 9

    generator = dict(zip((q, p), turn * sp.Matrix([q, p]), strict=True))
    model = sh.fit(PLANE, Z, ZDOT, Gaussian(1).averaged_over([generator]), 1e-3)
    assert (
        mismatch(model.hamiltonian(FRESH), Reference(PLANE, averaged).fit(Z, ZDOT, 1e-3).hamiltonian(FRESH))
        < 1e-10
    )
    assert mismatch(model.hamiltonian(FRESH @ np.array(turn, float)), model.hamiltonian(FRESH)) < 1e-12


@pytest.mark.parametrize("method", ["dense", "lowrank", "iterative"])
def test_sums_over_sites_combine_with_other_kernels(method):
    def expanded(u, v):
        pairs = sum(gaussian(1)([s], [t]) for s in (u[0], u[0] * u[1]) for t in (v[0], v[0] * v[1]))
        return pairs + gaussian(2)([u[1]], [v[1]])

    kernel = Gaussian(1).summed_over([(q,), (q * p,)]) + Gaussian(2).on(p)
    model, reference = (
        sh.fit(PLANE, Z, ZDOT, kernel, 1e-3, method),
        Reference(PLANE, expanded).fit(Z, ZDOT, 1e-3),
    )
    assert mismatch(model.vector_field(FRESH), reference.vector_field(FRESH)) < 1e-5
    assert mismatch(sh.generate(PLANE, kernel).gram(Z), reference.gram(Z, Z)) < 1e-13
