"""Every pair loop must come out of LLVM as vector instructions, with no call into the C library."""

import pytest
import sympy as sp
from machine_code import is_vectorised, llvm_of, maths_calls, scalar_loops
from numba import types

from symham import kernels
from symham.codegen.cache import load_module
from symham.codegen.pairs import MOST_UNROLLED, pair_module
from symham.declare.chart import Chart
from symham.declare.kernel import Kernel
from symham.runtime.pointers import POINTER

x, y = sp.symbols("x:2"), sp.symbols("y:2")
inner = x[0] * y[0] + x[1] * y[1]
squared_distance = (x[0] - y[0]) ** 2 + (x[1] - y[1]) ** 2

ARGUMENTS = {"Polynomial": [3], "Cosine": [(2, -3)]}
BUILT_IN = {name: getattr(kernels, name)(*ARGUMENTS.get(name, ())) for name in kernels.__all__}
KERNELS = {
    **BUILT_IN,
    "sum": kernels.Gaussian(1.0) + kernels.Matern52(2.0),
    "product": kernels.Gaussian(1.0) * kernels.Polynomial(2, 1.0),
    "logarithm": Kernel(sp.log(2 - inner) * sp.log(3 - inner), x, y),
    "power": Kernel((2 - inner) ** sp.Rational(-4, 3), x, y),
    "sine": Kernel(sp.exp(-(sp.sin(x[0] - y[0]) ** 2) - sp.sin(x[1] - y[1]) ** 2), x, y),
    "arcsine": Kernel(
        sp.asin(inner / sp.sqrt((1 + x[0] ** 2 + x[1] ** 2) * (1 + y[0] ** 2 + y[1] ** 2))), x, y
    ),
    "compact": Kernel(sp.Piecewise(((1 - squared_distance) ** 4, squared_distance < 1), (0, True)), x, y),
}

VECTOR, MATRIX, STACK = (types.Array(types.float64, rank, "C") for rank in (1, 2, 3))
SIGNATURES = {
    "gradient": (POINTER, POINTER, types.intp, POINTER, POINTER),
    "mixed_block": (MATRIX, STACK, types.intp, VECTOR, VECTOR, MATRIX),
}


def assert_vectorised(kernel, dimension, signatures=SIGNATURES):
    for part in kernel.parts(Chart(sp.symbols(f"z:{dimension}"))):
        module = pair_module(part.formula, "derivatives")
        for name, signature in signatures.items():
            llvm = llvm_of(getattr(module, name), signature)
            assert is_vectorised(llvm), (
                f"{name} in {module.__file__} is scalar, and calls {maths_calls(llvm)}"
            )


@pytest.mark.parametrize("name", KERNELS)
def test_the_pair_loops_vectorise(name):
    assert_vectorised(KERNELS[name], 2)


def test_the_pair_loops_vectorise_for_many_features():
    block = MATRIX, types.Array(types.intp, 2, "C"), MATRIX, MATRIX, types.intp, VECTOR, STACK
    signatures = {"gradient": SIGNATURES["gradient"], "gradient_block": block}
    assert_vectorised(kernels.Gaussian(), MOST_UNROLLED + 6, signatures)


SCALAR = """
import math
from symham.runtime.jit import compiled, summing

@summing
def calling(values, count):
    total = 0.0
    for j in range(count):
        total += math.exp(values[j])
    return total

@compiled
def recurring(values, count):
    for j in range(count):
        values[j] *= 3.0
    for j in range(count):
        values[j + 1] += 0.5*values[j]
"""


@pytest.mark.parametrize(("name", "fault"), [("calling", maths_calls), ("recurring", scalar_loops)])
def test_the_check_notices_a_scalar_loop(name, fault):
    llvm = llvm_of(getattr(load_module("scalar", SCALAR), name), (POINTER, types.intp))
    assert fault(llvm)
    assert not is_vectorised(llvm)
