"""True identities with a defect planted in them. None may be proved, and nearly all must be refuted."""

import random

import pytest
import sympy as sp

import symham as sh
from symham.algebra.normal import tidy
from symham.algebra.numeric import Evaluator
from symham.algebra.proof import vanishes

x, y, z = sp.symbols("x y z", real=True)
STEPS = [
    sp.Heaviside,
    lambda u: (1 + sp.sign(u)) / 2,
    lambda u: sp.Max(u, 0),
    lambda u: u + abs(u),
    lambda u: u + sp.sqrt(sp.expand(u**2)),
    lambda u: sp.Piecewise((u**2, u > 0), (0, True)),
    lambda u: u - sp.Min(u, 0),
    lambda u: 1 + sp.tanh(50 * u),
]


def identity(draw):
    u, v = (draw.choice([x, y, z]) * draw.randint(1, 3) + draw.randint(-3, 3) for _ in range(2))
    return draw.choice(
        [
            sp.sin(u + v) - sp.sin(u) * sp.cos(v) - sp.cos(u) * sp.sin(v),
            sp.tanh(u) * sp.cosh(u) - sp.sinh(u),
            2 * sp.Max(u, v) - u - v - abs(u - v),
            sp.log(sp.expand((1 + u**2) * (2 + v**2))) - sp.log(1 + u**2) - sp.log(2 + v**2),
            sp.Piecewise((u * v, sp.sin(u) > 0), (0, True)) - v * u * sp.Heaviside(sp.sin(u)),
            sp.sqrt(1 - sp.cos(u) ** 2) - abs(sp.sin(u)),
        ]
    )


def defect(draw):
    """A function that is zero, or below any rounding, near the origin, and is not zero somewhere."""
    a, b, c = draw.sample([x, y, z], 3)
    far = lambda: draw.choice([-1, 1]) * sp.Integer(draw.randint(11, 99)) * 10 ** draw.randint(0, 7)  # noqa: E731
    step, start, width = draw.choice(STEPS), far(), sp.S(10) ** -draw.randint(0, 9)
    beyond = lambda s: (lambda end: sp.sign(end) * (s - end))(far())  # noqa: E731
    shapes = [
        lambda: step(beyond(a)),
        lambda: step(beyond(a)) * draw.choice(STEPS)(beyond(b)) * draw.choice(STEPS)(beyond(c)),
        lambda: step(a - start) * step(start + width - a),
        lambda: step(width**2 - (a - start) ** 2 - (b - far()) ** 2),
        lambda: sp.Piecewise((0, a < abs(start)), (sp.sin(a) ** 2, sp.sin(a) > 0), (0, True)),
        lambda: sp.Piecewise((1, (sp.cos(a) > 1 - width) & (a * b > abs(start))), (0, True)),
        lambda: sp.asin(sp.sin(a / start)) - a / start,
        lambda: sp.atan(sp.tan(a / start)) - a / start,
        lambda: sp.floor(a / start + sp.S.Half),
        lambda: sp.Mod(a + start, 2 * start) - a - start,
        lambda: sp.Piecewise((1, sp.Eq(sp.floor(a), start)), (0, True)),
        lambda: sp.sign(sp.Min(beyond(a), 0)) ** 2 - 1,
        lambda: sp.atan(a - start) + sp.atan(1 / (a - start)) + sp.sign(start) * sp.pi / 2,
        lambda: sp.exp(-(((a - start) / width) ** 2)),
        lambda: 1 + sp.erf(beyond(a)),
        lambda: a * b,
    ]
    return sp.S(10) ** -draw.choice([0, 0, 12, 30]) * draw.choice(shapes)()


def is_nonzero(flaw, witness):
    """Far out, 1 - tanh or 1 + tanh has no digits left, unless it is written as a quotient."""
    forms = (flaw.replace(sp.tanh, lambda u, s=s: s - 2 * s / (sp.exp(2 * s * u) + 1)) for s in (1, -1))
    return any(Evaluator(witness, 200)(form) != 0 for form in (tidy(flaw), *forms))


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 200), marks=pytest.mark.slow)], ids=str)
def test_no_planted_defect_is_proved(seeds):
    missed = 0
    for seed in seeds:
        draw = random.Random(seed)
        true, flaw = identity(draw), defect(draw)
        assert vanishes(true), seed
        verdict = vanishes(true + flaw)
        assert not verdict, seed
        assert not verdict.refuted or is_nonzero(flaw, verdict.witness), seed
        missed += not verdict.refuted
    assert missed <= len(seeds) / 20


def test_later_periods_of_an_inequality_count():
    plane = sh.brackets.canonical([x, y])
    kicked = y**2 / 2 + sp.Piecewise((0, x < 2 * sp.pi), (sp.sin(x) ** 2, sp.sin(x) > 0), (0, True))
    verdict = plane.check_conserved(y, kicked)
    assert verdict.refuted and verdict.witness[x] > 2 * sp.pi


@pytest.mark.parametrize(
    "false",
    [
        sp.Piecewise((5, sp.Eq(x, 3)), (0, True)),
        sp.Float("1e-400") * x,
        sp.Float("1.00000000000000000001", 30) * x - sp.sqrt(x**2) * sp.sign(x),
        sp.sign(sp.Symbol("n", integer=True, nonnegative=True)) - 1,
        x**y - abs(x) ** y,
    ],
    ids=str,
)
def test_a_rare_or_tiny_defect_is_not_proved(false):
    assert not vanishes(false)


def test_a_step_in_the_potential_changes_the_momentum():
    plane = sh.brackets.canonical([x, y])
    assert plane.check_conserved(y, y**2 + sp.Heaviside(x - 40)).refuted
    assert plane.check_conserved(y, y**2 + sp.sign(y))
    assert not plane.check_conserved(*[y**2 + sp.Heaviside(x)] * 2).refuted


def test_a_proof_holds_at_the_declared_values():
    system = sh.PoissonSystem([x, y], {(x, y): 1}, parameters={z: 0})
    H = y**2 + (1 - sp.sign(z) ** 2) * x
    assert system.check_conserved(y, H).refuted
    assert system.with_parameters({z: 2}).check_conserved(y, H)


def test_a_proof_that_the_numbers_contradict_is_withdrawn(monkeypatch):
    monkeypatch.setattr("symham.algebra.branches.reduces_to_zero", lambda *_: True)
    assert vanishes(sp.Piecewise((1, x > 1e15), (0, True))).refuted
    assert vanishes(sp.asin(sp.sin(x / 1000)) - x / 1000).refuted


@pytest.mark.parametrize(
    "entry",
    [
        sp.tanh(10 * (y - 10)),
        sp.tanh(0.1 * y - 1e4),
        y * (1 - sp.sign(x + 10)),
        y - 10 * sp.asin(sp.sin(y / 10)),
        sp.sign(y + 10),
        sp.floor(y / 50),
        sp.ceiling(sp.exp(-((y - 20) ** 2)) - sp.S.Half),
        sp.atan2(sp.sin(y / 30), sp.cos(y / 30)) - y / 30,
        y / 10 - sp.atan(sp.tan(y / 10)),
        sp.atan(y - 37) + sp.atan2(y - 37, -1),
        sp.Piecewise((1, y**2 + z**2 > 400), (0, True)),
        sp.sqrt((y - 70) ** 2) / (y - 70),
    ],
    ids=str,
)
def test_a_bracket_that_fails_jacobi_far_from_the_origin_is_refused(entry):
    with pytest.raises(sh.DeclarationError, match="Jacobi"):
        sh.PoissonSystem([x, y, z], {(x, y): 1, (y, z): entry})


def test_round_off_near_the_origin_does_not_hide_a_distant_failure():
    rounded = sh.hat([x + 0.1 * y + 0.2 * y, y + 0.3 * x * 1.0000000000000011, z])
    assert sh.PoissonSystem([x, y, z], rounded).jacobi.status == "undecided"
    with pytest.raises(sh.DeclarationError, match="Jacobi"):
        sh.PoissonSystem([x, y, z], rounded + sh.hat([sp.Max(z - 5000, 0), 0, 0]))


def test_jumps_that_keep_the_jacobi_identity_are_proved_to():
    assert sh.PoissonSystem([x, y, z], {(x, y): 1, (y, z): sp.sign(x + 10)}).jacobi
    assert sh.PoissonSystem([x, y, z], sp.Piecewise((2, x**2 + y > 1), (1, True)) * sh.hat([x, y, z])).jacobi
    assert sh.PoissonSystem([x, y, z], sh.hat([sp.sign(x), abs(y), sp.Max(z, 1)])).jacobi
    above = sh.Chart([x, y, z], bounds={y: (0, None)})
    assert sh.PoissonSystem(above, {(x, y): 1, (y, z): sp.sign(y + 10)}).jacobi
