"""Compiles afresh, since cached code cannot be inspected, and reads the LLVM IR."""

import re

import mpmath
import numba
import numpy as np

# Anything but these is a call into the C library, or becomes one on some processor.
INSTRUCTIONS = re.compile(
    r"llvm\.(fabs|sqrt|copysign|fmuladd|arithmetic\.fence|vector\.reduce|masked|m(in|ax)(num|imum))\b"
)
ARITHMETIC = r"= f(?:mul|add|sub|div|cmp) [a-z ]*"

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


def scalar_loops(llvm):
    """The inner loops that compute with floats and are neither vector loops nor their leftover steps."""
    tags = re.findall(r'^(!\d+) = !{!"llvm.loop.isvectorized", i32 1}', llvm, re.MULTILINE)
    vectorised = {
        loop
        for loop, fields in re.findall(r"^(!\d+) = distinct !{(.*)}", llvm, re.MULTILINE)
        if set(tags) & set(fields.split(", "))
    }
    return [
        label
        for label, body in re.findall(r"^([\w.]+):.*\n((?:  .*\n)+)", llvm, re.MULTILINE)
        if re.search(rf"label %{re.escape(label)}(,|\n)", body)
        and re.search(ARITHMETIC + "double", body)
        and not label.endswith((".prol", ".epil"))  # The odd steps of an unrolled loop, itself checked.
        and not vectorised & set(re.findall(r"!llvm.loop (!\d+)", body))
    ]


def is_vectorised(llvm):
    has_vectors = re.search(ARITHMETIC + r"<\d+ x double>", llvm)
    return bool(has_vectors) and not scalar_loops(llvm) and not maths_calls(llvm)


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
