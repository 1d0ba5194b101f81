import pytest
import sympy as sp

import symham as sh

r = sp.Symbol("r", positive=True)
theta, phi, s, t = sp.symbols("theta phi s t", real=True)
ANGLES = {"periodic": {phi: 2 * sp.pi}, "bounds": {theta: (0, sp.pi)}}
DIRECTION = sp.Matrix([sp.sin(theta) * sp.cos(phi), sp.sin(theta) * sp.sin(phi), sp.cos(theta)])
BODY = sh.catalog.rigid_body().system


def test_spherical_coordinates_carry_bracket_metric_and_embedding():
    system = BODY.in_chart(sh.Chart([r, theta, phi], **ANGLES), r * DIRECTION)
    assert system.poisson_bracket(theta, phi) == -1 / (r * sp.sin(theta))
    assert system.g == sp.diag(1, r**2, r**2 * sp.sin(theta) ** 2)
    assert system.chart.embedding == tuple(r * DIRECTION)
    assert system.casimirs() == [r] and not system.declares_metric


def test_a_leaf_can_be_charted_but_not_a_surface_that_flows_leave():
    leaf = BODY.in_chart(sh.Chart([theta, phi], **ANGLES), 2 * DIRECTION)
    assert leaf.poisson_bracket(theta, phi) == -1 / (2 * sp.sin(theta))
    with pytest.raises(sh.DeclarationError, match="leave the submanifold"):
        BODY.in_chart([s, t], [s, t, 1])


def test_a_declared_metric_and_the_inequalities_are_pulled_back():
    system = sh.PoissonSystem([r, theta], {(r, theta): r}, metric=sp.diag(1 / r**2, 1))
    logarithmic = system.in_chart([s, theta], {r: sp.exp(s)})
    assert (logarithmic.bracket[0, 1], logarithmic.g, logarithmic.chart.conditions) == (1, sp.eye(2), ())
    assert system.in_chart([s, t], [s - t, t]).chart.conditions == (s - t > 0,)


def test_a_change_may_hold_parameters():
    mass = sp.Symbol("m", positive=True)
    system = sh.brackets.canonical([s, t], parameters={mass: 2}).in_chart([s, phi], {t: mass * phi})
    assert (system.bracket[0, 1], system.g) == (1 / mass, sp.diag(1, mass**2))


@pytest.mark.parametrize(
    ("old", "message"),
    [([s, t], "Expected 3"), ([s, t, s + t], "rank is 2"), ([s, t, r], "Undeclared symbol r")],
)
def test_refusals(old, message):
    with pytest.raises(sh.DeclarationError, match=message):
        BODY.in_chart([s, t, phi], old)
