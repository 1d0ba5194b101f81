"""Known parts and unknown constants."""

import numpy as np
import pytest
import sympy as sp
from reference import data, error, mismatch

import symham as sh
from symham.kernels import Gaussian, Polynomial

BODY = sh.catalog.rigid_body()
Pi = BODY.system.coordinates
I1, I2, I3, mass, charge = sp.symbols("I1:4 m e", positive=True)
position, momentum = sp.symbols("x:2"), sp.symbols("p:2")
KINETIC = (momentum[0] ** 2 + momentum[1] ** 2) / (2 * mass)
POTENTIAL = sp.cos(2 * position[0]) * sp.exp(position[1] / 2)
PARTICLE = sh.PoissonSystem(
    position + momentum,
    {**dict.fromkeys(zip(position, momentum, strict=True), 1), momentum: charge * (1 + position[0] / 2)},
    parameters={mass: 1.5, charge: 0.8},
)
TRUTH = sh.exact(PARTICLE, KINETIC + POTENTIAL)


def particle_data(count, seed, noise):
    rng = np.random.default_rng(seed)
    z = rng.uniform(-1, 1, (count, 4))
    return z, TRUTH.vector_field(z) + rng.normal(0, noise, z.shape)


@pytest.mark.slow
def test_a_known_kinetic_energy_extrapolates_in_speed():
    z, zdot = particle_data(300, 0, 0.02)
    fast = particle_data(500, 1, 0)[0] * [1, 1, 3, 3]
    informed = sh.fit(PARTICLE, z, zdot, Gaussian().on(position), known=KINETIC)
    assert 20 * sh.field_error(informed, TRUTH, fast) < sh.field_error(
        sh.fit(PARTICLE, z, zdot, Gaussian()), TRUTH, fast
    )


@pytest.mark.slow
def test_constants_in_the_bracket_and_the_known_part_come_with_true_errors():
    scores = []
    for seed in range(8):
        model = sh.fit(
            PARTICLE,
            *particle_data(100, seed, 0.02),
            Gaussian().on(position),
            known=KINETIC,
            estimate={mass: 9, charge: 0.1},
        )
        scores += [
            (model.parameters[s] - PARTICLE.parameters[s]) / model.parameter_errors[s] for s in (mass, charge)
        ]
        assert model.parameter_errors[mass] < 0.01
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.6
    assert model.system.parameters == model.parameters
    assert "m  " in str(model)


@pytest.mark.slow
def test_a_constant_of_the_bracket_is_found_beside_a_free_hamiltonian():
    z, zdot = particle_data(300, 0, 0)
    model = sh.fit(
        PARTICLE, z, zdot, Gaussian().on(position) + Polynomial(2).on(momentum), estimate={charge: 2}
    )
    assert model.parameters[charge] == pytest.approx(0.8, rel=1e-5)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_without_a_kernel_it_is_nonlinear_least_squares(noise):
    known = Pi[0] ** 2 / 2 + Pi[1] ** 2 / (2 * I2) + Pi[2] ** 2 / (2 * I3)
    model = sh.fit(
        BODY.system, *data(BODY, 200, noise=noise), kernel=False, known=known, estimate={I2: 1, I3: 3}
    )
    for symbol, value in ((I2, 10), (I3, 0.1)):
        assert abs(model.parameters[symbol] - value) < 4 * model.parameter_errors[symbol] + 1e-12
    assert (model.kernel, model.ridge, model.undetermined) == (None, None, ())
    assert (model.vector_field_std(BODY.sample(3)) < noise + 1e-6).all()
    assert model.hamiltonian_std([0, 0, 1], [0, 0, 0]) == pytest.approx(
        50 * model.parameter_errors[I3], rel=0.01
    )


@pytest.mark.parametrize("kernel", [Polynomial(2), Gaussian(), False])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_inertias_that_the_data_cannot_determine_are_named(kernel, noise):
    known = sum(c**2 / (2 * moment) for c, moment in zip(Pi, (I1, I2, I3), strict=True))
    with pytest.warns(sh.UndeterminedWarning, match="I1, I2, I3"):
        model = sh.fit(
            BODY.system,
            *data(BODY, 200, noise=noise),
            kernel,
            known=known,
            estimate={I1: 0.7, I2: 2, I3: 0.2},
        )
    assert set(model.parameter_errors.values()) == {np.inf}
    assert "undetermined" in str(model)
    assert error(model, BODY) < noise + 1e-5


def test_a_force_that_is_hamiltonian_is_named():
    z, zdot = data(BODY, 200, noise=0.01)
    forces = [[-c for c in Pi], [Pi[1], -Pi[0], 0]]
    with pytest.warns(sh.UndeterminedWarning, match="force 1"):
        model = sh.fit(BODY.system, z, zdot - 0.2 * z, forces=forces)
    assert model.undetermined == ("force 1",)
    assert model.force_coefficients[0] == pytest.approx(0.2, abs=0.003)


@pytest.mark.slow
def test_a_constant_inside_a_force_is_estimated_and_updated():
    rate = sp.Symbol("rate")
    z, zdot = particle_data(220, 0, 0.001)
    zdot[:, 2] -= 0.3 * np.tanh(2 * z[:, 2])
    options = {"known": KINETIC, "forces": [[0, 0, -sp.tanh(rate * momentum[0]), 0]], "estimate": {rate: 1}}
    model = sh.fit(PARTICLE, z[:200], zdot[:200], Gaussian(3).on(position), 1e-10, **options)
    assert (model.parameters[rate], *model.force_coefficients) == pytest.approx((2, 0.3), rel=0.01)
    refit = sh.fit(PARTICLE, z, zdot, model.kernel, model.ridge, **options)
    assert mismatch(model.updated(z[200:], zdot[200:]).vector_field(z), refit.vector_field(z)) < 1e-5


@pytest.mark.slow
def test_a_poor_first_guess_of_a_wave_number_is_escaped():
    (x, p), k = sp.symbols("x p"), sp.Symbol("k", positive=True)
    plane, z = sh.PoissonSystem([x, p], {(x, p): 1}), np.random.default_rng(0).uniform(-3, 3, (200, 2))
    zdot = np.column_stack([z[:, 1], 5 * np.sin(5 * z[:, 0])])
    model = sh.fit(plane, z, zdot, False, known=p**2 / 2 + sp.cos(k * x), estimate={k: 1.5})
    assert model.parameters[k] == pytest.approx(5)


def test_a_positive_constant_stays_positive_and_says_so():
    (x, p), k = sp.symbols("x p"), sp.Symbol("k", positive=True)
    plane, z = sh.PoissonSystem([x, p], {(x, p): 1}), np.random.default_rng(0).uniform(-1, 1, (200, 2))
    known = p**2 / (2 * mass) + k * x**2 / 2
    with pytest.warns(sh.FitWarning) as caught:
        model = sh.fit(plane, z, z[:, ::-1] * [0.5, 0.3], False, known=known, estimate={k: 1, mass: 1})
    assert any("another sign" in str(warning.message) for warning in caught)
    assert 0 < model.parameters[k] < 1e-3
    assert model.parameters[mass] == pytest.approx(2)
