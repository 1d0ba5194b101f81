import pickle
import random

import mpmath
import numpy as np
import pytest
import sympy as sp

from symham.algebra.functions import DEFINITIONS, PRIMITIVES
from symham.codegen.cache import source_of
from symham.codegen.routines import compile_routine
from symham.derivation.routine import Routine
from symham.errors import DeclarationError, InputError

q, p, a = sp.symbols("q p a")


def compiled(outputs, z=(q, p), summary="A test."):
    return compile_routine(Routine("sample", summary, {"z": tuple(z)}, tuple(outputs)))


def test_any_names_work_and_none_reaches_the_code():
    names = [
        "lambda",
        "q_{1}",
        "x0",
        "t0",
        "np",
        "e",
        "exp",
        "out",
        "\u03c6",
        "\u03d5",
        '"""\nraise SystemExit',
    ]
    symbols = [sp.Symbol(name) for name in names]
    plain = sp.symbols(f"s:{len(names)}")
    first, second = (
        compiled([(k + 2) * sp.exp(s) + z[0] for k, s in enumerate(z)], z) for z in (symbols, plain)
    )
    values = np.linspace(0, 1, len(names))
    np.testing.assert_allclose(first(values)[0], np.arange(2, 13) * np.exp(values))
    assert first.module is second.module


def test_a_summary_stays_text():
    summary = 'ends """ here \\'
    assert compiled([q], summary=summary).module.sample.__doc__ == summary


@pytest.mark.parametrize("stranger", [a, sp.Symbol("q", positive=True)])
def test_an_undeclared_symbol_is_an_error(stranger):
    with pytest.raises(DeclarationError, match=f"'{stranger}' has no value"):
        compiled([q + stranger])


def test_printing_keeps_the_meaning():
    f = compiled(
        [1 / q, p / sp.factorial(25), sp.Float(0.1 + 0.2) * p, 10**30 * p, q**-3, q**100, q > p, sp.false]
    )
    expected = [0.5, 1 / 15511210043330985984000000, 0.1 + 0.2, 1e30, 0.125, 2.0**100, 1, 0]
    assert f([2, 1])[0].tolist() == expected


def test_steps_fall_exactly_on_multiples():
    f = compiled([sp.Mod(q, 49), sp.floor(q / 49), sp.ceiling(-q / 49), sp.floor((p + 1) / 49)])
    assert f([[49, 48], [48, 47]]).tolist() == [[0, 1, -1, 1], [48, 0, 0, 0]]


def test_floats_that_differ_in_the_last_bit_give_different_code():
    assert compiled([sp.Float(0.1 + 0.2) * q]).module is not compiled([sp.Float(0.3) * q]).module


def test_a_guard_protects_what_is_behind_it():
    ratio = sp.sin(q) / q
    f = compiled(
        [
            sp.Piecewise((ratio, sp.Ne(q, 0)), (1, True)),
            sp.Piecewise((0, sp.Eq(q, 0)), (ratio**2 + 1 / q, True)),
            sp.Piecewise((sp.log(q) + sp.sqrt(q - 1), q > 1), (p, True)),
            sp.Piecewise((1, q > 0)),
        ]
    )
    np.testing.assert_array_equal(f([0, 7])[0], [1, 0, 7, np.nan])


def test_every_function_in_the_table_agrees_with_sympy():
    special = {
        sp.polygamma: sp.polygamma(2, q),
        sp.besselj: sp.besselj(2, q),
        sp.ITE: sp.Piecewise((q, sp.ITE(q > 1, p > 1, ~(p > 1) ^ (q > 0))), (p, True)),
        sp.UnevaluatedExpr: sp.UnevaluatedExpr(q) * p,
        **{function: function(p) for function in (sp.acosh, sp.acoth, sp.acsc, sp.asec, sp.Heaviside)},
        **{function: function(p, q) for function in (sp.Min, sp.Max, sp.beta, sp.rf, sp.ff)},
    }
    outputs = [
        special[function] if function in special else function(*(q, p)[: min(function.nargs)])
        for function in [*PRIMITIVES, *DEFINITIONS]
    ]
    expected = [float(output.subs({q: 0.3, p: 1.7}).doit().evalf()) for output in outputs]
    np.testing.assert_allclose(compiled(outputs)([0.3, 1.7])[0], expected, rtol=1e-14)


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice(
            [q, p, q, p, sp.Rational(rng.randint(1, 9), rng.randint(1, 9)), -sp.pi, sp.Float(0.7)]
        )
    u, v = (random_expression(rng, rng.randrange(depth // 2, depth)) for _ in range(2))
    positive = 1 + u**2
    forms = [
        *[lambda: u + v, lambda: u - v, lambda: u * v, lambda: -v / positive] * 2,
        lambda: positive ** sp.Rational(rng.randint(-7, 7), rng.randint(1, 3)),
        lambda: positive ** sp.tanh(v),
        lambda: rng.choice([sp.sin, sp.cos, sp.atan, sp.erf, sp.asinh])(u),
        lambda: sp.exp(-positive) + sp.log(positive),
        lambda: sp.Piecewise((u, q > p / 2), (v, (p < 0) | (q < -1)), (u * v, True)),
    ]
    return rng.choice(forms)()


@pytest.mark.parametrize("seed", range(3))
def test_random_expressions_agree_with_mpmath(seed):
    rng = random.Random(seed)
    outputs = [random_expression(rng, 4) for _ in range(20)]
    points = np.random.default_rng(seed).uniform(-2, 2, (10, 2))
    reference = sp.lambdify([q, p], outputs, "mpmath")
    with mpmath.workdps(40):
        expected = np.array([reference(*map(mpmath.mpf, point)) for point in points], float)
    np.testing.assert_allclose(compiled(outputs)(points), expected, rtol=1e-12, atol=1e-13)


@pytest.fixture(scope="module")
def scaled():
    return compile_routine(
        Routine("scaled", "A test.", {"z": (q, p), "theta": (a,), "none": ()}, (a * q, q - p))
    )


def test_rows_shared_inputs_and_awkward_arrays(scaled):
    z = np.random.default_rng(0).normal(size=(2, 200_000)).T
    z.flags.writeable = False
    np.testing.assert_array_equal(scaled(z, [3], []), np.c_[3 * z[:, 0], z[:, 0] - z[:, 1]])
    assert scaled([1, 2], [[2], [3]], []).tolist() == [[2, -1], [3, -1]]
    assert scaled(np.empty((0, 2)), [1], []).shape == (0, 2)
    assert len(scaled.module.evaluate_rows.signatures) == 1


def test_a_wrong_shape_is_an_error(scaled):
    with pytest.raises(InputError, match=r"z must have shape \(5, 2\) or \(2,\), not \(5, 3\)"):
        scaled(np.zeros((5, 3)), [1], [])


def test_a_compiled_routine_pickles(scaled):
    assert pickle.loads(pickle.dumps(scaled)) is scaled


def test_a_pointwise_function_refuses_a_python_caller(scaled):
    with pytest.raises(TypeError, match="compiled callers"):
        scaled.module.scaled(np.zeros(2), np.zeros(1), np.zeros(0), np.zeros(2))


def test_a_module_imports_only_what_it_uses(scaled):
    source = source_of(scaled.module)
    assert source.startswith("# Generated by symham from routines.py.jinja")
    assert "from symham.runtime.jit import compiled, entry\n" in source
    assert "elementary" not in source


def test_steps_and_bumps_do_not_overflow_far_from_where_they_rise():
    x = sp.Symbol("x", real=True)
    y, e = (x - 0.9) / 0.001, sp.exp
    shapes = [sp.sech(y), 1 / (1 + e(y)), sp.log(e(-y) + e(2 * y) + 1), sp.atan(e(y)), sp.sinh(y) ** -2.0]
    outputs = tuple(shape.diff(x, order) for shape in shapes for order in (0, 1))
    points = [-50, 0, 0.8, 0.8999, 0.901, 1.1, 50]
    expected = [[float(output.subs(x, sp.Float(point, 30))) for output in outputs] for point in points]
    found = compile_routine(Routine("shapes", "A test.", {"z": (x,)}, outputs))(np.c_[points])
    assert np.allclose(found, expected, rtol=1e-10, atol=1e-290)


def test_a_sum_of_distant_bumps_keeps_the_digits_of_the_nearest():
    x = sp.Symbol("x", real=True)
    bumps = [sp.exp(-((x - centre) ** 2)) for centre in (0, 10**6, -(10**6))]
    outputs = tuple(sp.log(sum(bumps[:count])).diff(x, order) for count in (2, 3) for order in (0, 1))
    found = compile_routine(Routine("bumps", "A test.", {"z": (x,)}, outputs))(np.c_[[0.3, 1e6 + 0.25]])
    assert np.allclose(found, [[-0.09, -0.6] * 2, [-0.0625, -0.5] * 2], rtol=1e-12, atol=0)
