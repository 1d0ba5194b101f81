import itertools

import numpy as np
import sympy as sp

from symham.codegen import function as writer
from symham.codegen.function import function
from symham.codegen.routines import compile_routine
from symham.derivation.routine import Routine


def routine(z, outputs):
    return Routine("large", "A test.", {"z": tuple(z)}, tuple(outputs))


def body_lines(routine):
    return function(routine).split("@compiled")[1].splitlines()


def toda(sites):
    """A chain with a different mass at each site: its energy, then its gradient."""
    q, p = sp.symbols(f"q:{sites}"), sp.symbols(f"p:{sites}")
    springs = [sp.exp(q[i] - q[(i + 1) % sites]) for i in range(sites)]
    energy = sp.Add(*springs, *(p[i] ** 2 / (2 * i + 3) for i in range(sites)))
    forces = [springs[i] - springs[i - 1] for i in range(sites)]
    return routine(q + p, [energy, *forces, *(2 * p[i] / (2 * i + 3) for i in range(sites))])


def test_a_chain_is_a_few_loops_whatever_its_length():
    chain = toda(256)
    assert len(body_lines(chain)) == len(body_lines(toda(32))) < 20
    q, p = np.random.default_rng(0).normal(size=(2, 256))
    springs, masses = np.exp(q - np.roll(q, -1)), 2 * np.arange(256) + 3
    expected = [springs.sum() + (p**2 / masses).sum(), *springs - np.roll(springs, 1), *2 * p / masses]
    np.testing.assert_allclose(compile_routine(chain)(np.r_[q, p])[0], expected, rtol=1e-13, atol=1e-14)


def test_copies_and_constants():
    z = sp.symbols("z:200")
    copies = routine(z, [*reversed(z), *map(sp.Integer, range(200))])
    assert len(body_lines(copies)) < 8
    assert compile_routine(copies)(np.arange(200) / 2)[0].tolist() == [*np.arange(200)[::-1] / 2, *range(200)]


def test_a_sum_that_every_output_needs_is_computed_once():
    z = sp.symbols("z:100")
    norm = sp.sqrt(sp.Add(*(x**2 for x in z), sp.sin(z[0]), 1))
    normalised = routine(z, [*(x / norm for x in z), sp.log(norm) + z[1]])
    assert len(body_lines(normalised)) < 16
    assert function(normalised).count("sqrt") == 1
    x = np.linspace(-1, 2, 100)
    size = np.sqrt(x @ x + np.sin(x[0]) + 1)
    np.testing.assert_allclose(
        compile_routine(normalised)(x)[0], [*x / size, np.log(size) + x[1]], rtol=1e-14
    )


def test_all_pairs_with_guards_and_work_on_the_heap(monkeypatch):
    monkeypatch.setattr(writer, "LARGEST_SCRATCH", 10)
    z = sp.symbols("z:14")
    pull = {
        (i, j): sp.Piecewise((1 / (z[i] - z[j]), sp.Ne(z[i], z[j])), (0, True))
        for i, j in itertools.combinations(range(14), 2)
    }
    forces = routine(
        z, [sp.Add(*(pull[i, j] if i < j else -pull[j, i] for j in range(14) if j != i)) for i in range(14)]
    )
    assert len(body_lines(forces)) < 25
    x = np.append(np.random.default_rng(0).normal(size=12), [5, 5])
    gaps = x[:, None] - x
    expected = np.divide(1, gaps, out=np.zeros_like(gaps), where=gaps != 0).sum(axis=1)
    np.testing.assert_allclose(compile_routine(forces)(x)[0], expected, rtol=1e-12)


def test_an_expression_with_no_repetition_is_written_in_short_lines():
    x = sp.Symbol("x")
    nested = x
    for _ in range(20):
        nested = sp.sin(nested) + nested / 2
    lines = body_lines(routine([x], [sp.Add(*(x**k for k in range(1, 31)), nested)]))
    assert max(map(len, lines)) <= 110
    assert sum(line.count("sin(") for line in lines) == 20
