import pytest
import sympy as sp
from family_cases import a, bell, family, mu, p, sigma, x

import symham as sh

KNOWN_VARIANCE = sh.Family(bell((x - mu) / 2) / 2, x, sp.S.Reals, [mu])


def hermite_function(n, centre):
    scaled = (mu - centre) / sp.sqrt(8)
    return sp.hermite(n, scaled) * sp.exp(-(scaled**2) / 2)


def test_a_normal_mean_gives_the_harmonic_oscillator():
    psi, equation = sp.Function("Psi")(mu), sh.VariationalPrinciple(KNOWN_VARIANCE).stationary_equation()
    assert sp.expand(equation.lhs + 4 * psi.diff(mu, 2) - ((mu - x) ** 2 / 16 - sp.S.Half) * psi) == 0
    assert equation.rhs == sp.Symbol("E") * psi


@pytest.mark.parametrize("n", range(4))
def test_hermite_functions_solve_the_stationary_equation(n):
    equation = sh.VariationalPrinciple(KNOWN_VARIANCE).stationary_equation(hermite_function(n, x), n)
    assert sp.expand(equation.lhs - equation.rhs) == 0


def test_the_functional_is_the_mean_level_of_a_superposition():
    """The second Hermite function has 8 times the squared norm of the lowest."""
    principle = sh.VariationalPrinciple(KNOWN_VARIANCE, 500)
    assert principle.functional(hermite_function(3, 500)) == pytest.approx(3, rel=1e-9)
    assert principle.functional(hermite_function(0, 500) + hermite_function(2, 500)) == pytest.approx(
        16 / 9, rel=1e-9
    )


def test_the_root_of_the_likelihood_is_the_ground_state():
    principle = sh.VariationalPrinciple(family("normal"), [0, 1, 3.5])
    root = sp.exp(principle.log_likelihood / 2)
    assert sp.cancel(principle.operator(root) / root) == 0
    assert principle.functional(root) == pytest.approx(0, abs=1e-12)
    # The mismatch of root / sigma is the gradient of log(sigma), whose squared norm is 1/2.
    assert principle.functional(root / sigma) == pytest.approx(0.5, rel=1e-8)


def test_refusals():
    with pytest.raises(sh.InputError, match="numbers for the observations"):
        sh.VariationalPrinciple(KNOWN_VARIANCE).functional(hermite_function(0, 0))
    with pytest.raises(sh.InputError, match="outside the support"):
        sh.VariationalPrinciple(family("poisson"), -1)
    with pytest.raises(sh.DeclarationError, match="real model functions"):
        sh.VariationalPrinciple(sh.Family(bell(x - mu), x, sp.S.Reals, [mu, p], phase=p * x))
    with pytest.raises(sh.NumericalError, match="did not converge"):
        sh.VariationalPrinciple(family("exponential"), 1).functional(1 / (1 + a))
