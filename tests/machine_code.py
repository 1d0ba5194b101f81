"""Compiles afresh, since cached code cannot be inspected, and reads the LLVM IR."""

import re

import mpmath
import numba
import numpy as np

# Anything but these is a call into the C library, or becomes one on some processor.
INSTRUCTIONS = re.compile(r"llvm\.(fabs|sqrt|copysign|fmuladd|vector\.reduce|masked|m(in|ax)(num|imum))\b")

LOOP = """
def loop(xs, ys, out):
    for i in range(len(out)):
        x, y = xs[i], ys[i]
        out[i] = function({arguments})
"""


def llvm_of(function, signature):
    """The optimised IR of one of our compiled functions."""
    fresh = numba.jit(signature, **function.targetoptions)(function.py_func)
    return fresh.inspect_llvm(fresh.signatures[0])


def maths_calls(llvm):
    """The functions of floats that the code calls instead of inlining."""
    called = re.findall(r"call [\w ]*(?:double|<\d+ x double>) @\"?([\w.]+)", llvm)
    called += re.findall(r"call [\w ]*i32 @\"?(_ZN\w*(?:special|bessel)\w*)", llvm)
    return {name for name in called if not INSTRUCTIONS.match(name) and not name.startswith("Py")}


def is_vectorised(llvm):
    """A vector loop has a scalar copy for its last few items, so about half of the arithmetic is on vectors."""
    kinds = re.findall(r"= f(?:mul|add|sub|div|cmp) [a-z ]*?(<\d+ x double>|double)", llvm)
    return kinds.count("double") < 0.65 * len(kinds) and not maths_calls(llvm)


def elementwise(function, *constants, arity=1):
    """A loop over `function`, under the fast-math flags of a pair loop, and that loop's IR."""
    arguments = ", ".join([*map(str, constants), *"xy"[:arity]])
    scope = {"function": function}
    exec(LOOP.format(arguments=arguments), scope)
    options = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy", "no_cfunc_wrapper": True}
    loop = numba.njit("void(f8[::1], f8[::1], f8[::1])", **options)(scope["loop"])

    def evaluate(x, y=0.0):
        x, y = (np.array(values, float) for values in np.broadcast_arrays(x, y))
        out = np.empty_like(x)
        loop(x, y, out)
        return out

    return evaluate, loop.inspect_llvm(loop.signatures[0])


def ulps(values, reference, *arguments):
    """The largest error against an mpmath function, in units in the last place."""
    with mpmath.workdps(40):
        exact = [reference(*map(mpmath.mpf, point)) for point in zip(*arguments, strict=True)]
        errors = [
            abs(value - want) / np.spacing(abs(float(want)))
            for value, want in zip(values, exact, strict=True)
        ]
    return np.max(np.array(errors, float))
