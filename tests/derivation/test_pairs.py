"""The derived programs against SymPy's own differentiation, and the compiled loops against both."""

import numpy as np
import pytest
import sympy as sp
from reference import mismatch
from sklearn.gaussian_process import kernels as sklearn_kernels

import symham as sh
from symham import kernels
from symham.declare.kernel_parts import numbered
from symham.derivation import pairs

x, y = sp.symbols("x:2"), sp.symbols("y:2")
q, p, ell = sp.symbols("q p ell")
PLANE = sh.PoissonSystem([q, p], {(q, p): 1})
e = sp.Matrix(x) - sp.Matrix(y)
r = sp.sqrt(e.dot(e))


def matern32(distance):
    return (1 + sp.sqrt(3) * distance) * sp.exp(-sp.sqrt(3) * distance)


def typed(expr):
    return sh.Kernel(expr, x, y)


KERNELS = {
    "gaussian": kernels.Gaussian([0.7, 1.9]),
    "matern32": kernels.Matern32(0.7),
    "matern52": kernels.Matern52([0.7, 1.9]),
    "rational quadratic": kernels.RationalQuadratic(0.7, 2.5),
    "inverse multiquadric": kernels.InverseMultiquadric(0.7),
    "polynomial": kernels.Polynomial(3, 0.7),
    "sum": 2 * kernels.Matern52(0.7) + kernels.Matern32(2.0) + kernels.Polynomial(2, 1.0),
    "product": (1 + kernels.Matern32(0.7).on(q)) * kernels.Gaussian(2.0) * kernels.Gaussian(1.0).on(p),
    "separate materns": kernels.Matern52(0.7).on(q) + 2 * kernels.Matern52(1.9).on(p),
    "wave": kernels.Gaussian(2.0) * kernels.Cosine([1.3, -2]),
    "centred": kernels.Polynomial(3, 0.7, centre=[0.3, -2]),
    "periodic": typed(sp.exp(-2 * sp.sin(e[0] / 2) ** 2 - e[1] ** 2)),
    "tensor matern": typed(matern32(abs(e[0])) * matern32(abs(e[1]))),
    "mahalanobis": typed(matern32(sp.sqrt(2 * e[0] ** 2 + e[0] * e[1] + e[1] ** 2))),
    "chordal": typed(matern32(sp.sqrt(sp.sin(e[0]) ** 2 + e[1] ** 2))),
    "wendland": typed(sp.Max(1 - r / 3, 0) ** 4 * (4 * r / 3 + 1)),
    "sinc": typed(sp.sin(r) / r),
    "expanded": typed(sp.exp(-sp.expand(e.dot(e)) / 2)),
    "features": typed(sp.log(2 + sp.exp(x[0] + y[0])) * (1 + x[1] * y[1])),
}


def value(expr, point):
    return float(expr.xreplace(point).evalf(60))


def at(formula, settings, u, v):
    numbers = [*u, *v, "0.3", "-1.1", "0.9", "0.4", *map(str, settings)]
    symbols = [s for letter in "uvab" for s in numbered(letter, 2)] + list(formula.settings)
    return {symbol: sp.Float(number, 60) for symbol, number in zip(symbols, numbers, strict=True)}


@pytest.mark.parametrize("name", KERNELS)
def test_the_mixed_derivative_is_sympys_and_is_continuous_where_points_meet(name):
    layout = KERNELS[name].layout([q, p])
    (part,) = layout.parts
    formula, settings = part.formula, [layout.settings[k].value for k in part.settings]
    u, v, a, b = (numbered(letter, 2) for letter in "uvab")
    plain = sum(a[i] * b[j] * formula.expression.diff(u[i], v[j]) for i in range(2) for j in range(2))
    derived = pairs.pair_program(formula, pairs.MIXED).expression()
    apart = at(formula, settings, ["0.2", "0.5"], ["-0.4", "0.8"])
    assert value(derived, apart) == pytest.approx(value(plain, apart), rel=1e-14)
    limit = value(plain, at(formula, settings, ["0.2", "0.5"], ["0.200000000001", "0.500000000002"]))
    assert value(derived, at(formula, settings, ["0.2", "0.5"], ["0.2", "0.5"])) == pytest.approx(
        limit, rel=1e-9
    )


@pytest.mark.parametrize("name", ["matern32", "sum", "product", "periodic", "sinc"])
def test_compiled_loops_agree_with_the_derivation_and_with_each_other(name):
    kernel, z = KERNELS[name], np.random.default_rng(0).uniform(-1, 1, (12, 2))
    z[1] = z[0] + 1e-9
    derivation = sh.derive(PLANE, kernel)
    gram = sh.generate(PLANE, kernel).gram(z[:3])
    for j in range(3):
        point = {s: sp.Float(c, 60) for s, c in zip(derivation.x + derivation.y, [*z[0], *z[j]], strict=True)}
        assert (
            mismatch(gram[:2, 2 * j : 2 * j + 2], np.array(derivation.gram_block.xreplace(point), float))
            < 1e-12
        )
    model, state, step = (
        sh.fit(PLANE, z[1:], np.sin(3 * z[1:]), kernel, 1e-3),
        np.array([0.1, 0.2]),
        1e-5 * np.eye(2),
    )
    dh = (model.hamiltonian(state + step) - model.hamiltonian(state - step)) / 2e-5
    assert mismatch(model.vector_field(state), np.array([dh[1], -dh[0]])) < 1e-6
    differences = (model.vector_field(state + step) - model.vector_field(state - step)).T / 2e-5
    assert mismatch(model.jacobian(state), differences) < 1e-6
    assert np.isfinite(model.jacobian(z)).all()


@pytest.mark.parametrize(("kernel", "factor"), [(kernels.Matern52, sp.Rational(5, 3)), (kernels.Matern32, 3)])
def test_matern_kernels_have_their_known_limits(kernel, factor):
    derivation = sh.derive(PLANE, kernel(2.0))
    meeting = dict(zip(derivation.y, derivation.x, strict=True))
    assert derivation.mixed_derivative.subs(meeting) == factor * sp.eye(2) / 4


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (kernels.Gaussian(0.7 * 2**0.5), sklearn_kernels.RBF(0.7)),
        (kernels.Matern32([0.7, 2]), sklearn_kernels.Matern([0.7, 2], nu=1.5)),
        (kernels.Matern52(0.7), sklearn_kernels.Matern(0.7, nu=2.5)),
        (kernels.RationalQuadratic(0.7, 3), sklearn_kernels.RationalQuadratic(0.7, 3)),
        (kernels.InverseMultiquadric(0.7), sklearn_kernels.RationalQuadratic(0.7, 0.5)),
        (kernels.Polynomial(3, 1), sklearn_kernels.DotProduct(1) ** 3),
    ],
)
def test_built_in_kernels_follow_scikit_learn(ours, theirs):
    u, v = [0.2, 0.5], [-0.4, 0.8]
    assert float(ours.expression(u, v)) == pytest.approx(theirs([u], [v])[0, 0], rel=1e-13)


def test_a_typed_radial_kernel_runs_the_built_in_code():
    own = sh.Kernel(sp.exp(-(e[0] ** 2) / ell**2) * sp.exp(-sp.expand(e[1] ** 2) / ell**2), x, y, {ell: 3})
    assert sh.generate(PLANE, own).source == sh.generate(PLANE, kernels.Gaussian(0.5)).source


@pytest.mark.parametrize(
    "expr",
    [
        sp.exp(-r),
        sp.exp(-abs(e[0]) - abs(e[1])),
        sp.Min(x[0], y[0]),
        sp.exp(-(r**1.9)),
        sp.Max(1 - r, 0) ** 2,
    ],
)
def test_a_rough_kernel_is_refused(expr):
    with pytest.raises(sh.DeclarationError, match="too rough"):
        sh.generate(PLANE, typed(expr))


@pytest.mark.slow
def test_many_features_run_in_loops_and_give_the_estimator():
    system = sh.catalog.canonical(8).system
    scales, P = np.linspace(2, 4, 16), np.array(system.bracket, float)

    def gram(u, v):
        e, dot = (u[:, None] - v) / scales**2, 1 + u @ v.T / 4
        radial = np.exp(-((e * scales) ** 2).sum(axis=2))[:, :, None, None]
        mixed = radial * (2 * np.diag(scales**-2.0) - 4 * e[..., None] * e[..., None, :])
        mixed += dot[:, :, None, None] * np.eye(16) / 2 + v[None, :, :, None] * u[:, None, None, :] / 8
        return (P @ mixed @ P.T).transpose(0, 2, 1, 3).reshape(u.size, v.size)

    solver = sh.generate(system, kernels.Gaussian(scales) + kernels.Polynomial(2, 2.0))
    assert "for k in range(16)" in solver.source
    z, zdot, fresh = np.random.default_rng(0).uniform(-1, 1, (3, 20, 16))
    model, duals = solver.fit(z, zdot, 1e-3), np.linalg.solve(gram(z, z) + 0.02 * np.eye(320), zdot.ravel())
    assert mismatch(model.vector_field(fresh).ravel(), gram(fresh, z) @ duals) < 1e-10
    step = 1e-5 * np.eye(16)
    differences = (model.vector_field(fresh[0] + step) - model.vector_field(fresh[0] - step)).T / 2e-5
    assert mismatch(model.jacobian(fresh[0]), differences) < 1e-7
    dh = (model.hamiltonian(fresh[0] + step) - model.hamiltonian(fresh[0] - step)) / 2e-5
    assert mismatch(P @ dh, model.vector_field(fresh[0])) < 1e-7
