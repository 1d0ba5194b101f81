import threading

import pytest
import sympy as sp

import symham as sh
from symham.algebra.backstop import within
from symham.algebra.normal import tidy
from symham.algebra.proof import vanishes

q, s, a = sp.symbols("q s a")
r = sp.Symbol("r", positive=True)


@pytest.mark.parametrize(
    "zero",
    [
        sp.tan(q / 2) * sp.sin(q) + sp.cos(q) - 1,
        sp.sin(3 * q + s) - sp.expand_trig(sp.sin(3 * q + s)),
        sp.sin(q + sp.pi / 3) - sp.sin(q) / 2 - sp.sqrt(3) * sp.cos(q) / 2,
        sp.cosh(q) ** 2 - sp.sinh(q) ** 2 - 1,
        r ** (a + 1) - r * r**a,
        1 / (sp.sqrt(q**2 + 1) + q) - sp.sqrt(q**2 + 1) + q,
        sp.sqrt(r**2 * sp.cos(q) ** 2 + r**2 * sp.sin(q) ** 2) - r,
        sp.sqrt(q**2) - abs(q),
        sp.log(r**2 * (r + 1)) - 2 * sp.log(r) - sp.log(r + 1),
        (sp.sqrt(2) + sp.sqrt(3)) ** 2 - 5 - 2 * sp.sqrt(6),
        abs(q * s + q) - abs(q) * abs(s + 1),
        sp.Max(q, s) + sp.Min(q, s) - q - s,
        sp.sin(2 * sp.atan(q)) - 2 * q / (1 + q**2),
        sp.tanh(sp.atanh(q) + sp.atanh(s)) - (q + s) / (1 + q * s),
        sp.sin(3 * sp.acos(q)) - (4 * q**2 - 1) * sp.sqrt(1 - q**2),
        sp.cos(sp.acos(q) / 2) ** 2 - (1 + q) / 2,
        sp.sinh(2 * sp.acosh(q)) - 2 * q * sp.sqrt(q**2 - 1),
        sp.gamma(q) * sp.gamma(1 - q) - sp.pi / sp.sin(sp.pi * q),
        sp.gamma(r) * sp.gamma(r + sp.S.Half) - 2 ** (1 - 2 * r) * sp.sqrt(sp.pi) * sp.gamma(2 * r),
        r**q - sp.exp(q * sp.log(r)),
        sp.asinh(q) - sp.log(q + sp.sqrt(q**2 + 1)),
        sp.gamma(r + 1) - r * sp.gamma(r),
        sp.Piecewise((q * (q + 1), q > 0), (0, True)) - (q + 1) * sp.Piecewise((q, q > 0), (0, True)),
        (0.1 * q + 0.2) ** 2 - q**2 / 100 - q / 25 - sp.Rational(1, 25),
    ],
    ids=str,
)
def test_identities_are_proved(zero):
    assert vanishes(zero).status == "proved"


@pytest.mark.parametrize(
    "nonzero",
    [
        q / 10**12,
        (q + 1) ** 2 - q**2 - 2 * q - 1 + sp.S(10) ** -40,
        sp.sqrt(q**2) - q,
        sp.exp(-1000 - q**2),
        sp.Max(q - 500, 0),
        sp.log(q - 10),
        sp.sin(3 * sp.acos(q)) - abs(4 * q**2 - 1) * sp.sqrt(1 - q**2),
        sp.sqrt(q**2 - 1) * (abs(q) - q),
        sp.atan(q) + sp.atan(1 / q) - sp.pi / 2,
        sp.sqrt(q * s) + sp.sqrt(q) * sp.sqrt(s),
    ],
    ids=str,
)
def test_a_refutation_has_a_true_witness(nonzero):
    verdict = vanishes(nonzero)
    assert verdict.refuted and not verdict
    value = nonzero.subs(verdict.witness)
    assert value.is_real and value.evalf(60) != 0
    assert "not zero" in repr(verdict)


def test_a_term_that_rounding_absorbs_is_no_witness():
    one, other = (sp.exp(-400 * square) - 2 * sp.exp(-square) for square in ((q - s) ** 2, (s - q) ** 2))
    assert not vanishes(sp.Add(one, -other), thorough=False).refuted
    tiny = sp.exp(-1000 - q**2)
    assert vanishes((1 + tiny) * (1 + q) - tiny * (1 + q) - 1 - q)
    assert not vanishes(
        sp.log(sp.cosh(tiny)) - sp.log(1 + sp.sinh(tiny) ** 2) / 2 + tiny * (q + 1) - tiny * q - tiny
    ).refuted


def test_a_witness_keeps_the_sign_that_a_parameter_was_declared_with():
    assert not vanishes(sp.atan(r) + sp.atan(1 / r) - sp.pi / 2, sh.Chart([q])).refuted


def test_bounds_decide_what_is_true():
    assert vanishes(abs(q) - q, sh.Chart([q], bounds={q: (2, 3)}))
    witness = vanishes(q - s, sh.Chart([q, s], bounds={q: (2, 3)}, domain=[s < -q])).witness
    assert 2 < witness[q] < 3 and witness[s] < -witness[q]


def test_what_cannot_be_decided_is_neither_proved_nor_refuted():
    verdict = vanishes(sp.Function("f")(q))
    assert (verdict.status, verdict.witness, bool(verdict)) == ("undecided", None, False)


def test_towers_and_high_powers_are_answered():
    assert vanishes(sp.exp(sp.exp(sp.exp(q**2))) - 1).refuted
    assert vanishes((q + s + a) ** 5000 - 1).refuted


def test_tidy_shortens_and_never_lengthens():
    assert tidy((r * sp.cos(q)) ** 2 + (r * sp.sin(q)) ** 2) == r**2
    assert tidy(r - r * sp.sin(q) ** 2) == r * sp.cos(q) ** 2
    assert tidy((q**2 - s**2) / (q - s)) == q + s
    assert tidy(2 - sp.cos(q - s) ** 2) == 2 - sp.cos(q - s) ** 2


def test_the_backstop_interrupts_in_any_thread():
    def forever():
        while True:
            pass

    results = []
    thread = threading.Thread(target=lambda: results.append(within(0.01, forever)))
    thread.start()
    thread.join()
    assert results == [None]
    assert within(10, lambda: 3) == 3
