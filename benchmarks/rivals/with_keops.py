"""KeOps on the CPU: one fused reduction over the centres, compiled for this processor."""

import os

import numpy as np
from baseline import Baseline

from rivals import is_gaussian, scaled_expansion

# The parts of -ffast-math that give KeOps a vector exponential. The flag itself would make the whole process
# flush subnormal numbers to zero.
os.environ.update(
    CXXFLAGS="-march=native -D__FAST_MATH__ -fno-math-errno -ffinite-math-only -fassociative-math "
    "-freciprocal-math -fno-signed-zeros -fno-trapping-math",
    KEOPS_VERBOSE="0",
    PYKEOPS_VERBOSE="0",
)

from pykeops.numpy import Genred

_GAUSSIAN = "Exp(-SqDist(u, c) * IntInv(2)) * (w - (w | (u - c)) * (u - c))"
_MATERN = "Exp(-Norm2(u - c)) * ((IntCst(1) + Norm2(u - c)) * w - (w | (u - c)) * (u - c))"


def fields(model):
    system, (a, centres, weights) = Baseline(model.system), scaled_expansion(model)
    width = centres.shape[1]
    gradients = Genred(
        _GAUSSIAN if is_gaussian(model) else _MATERN,
        [f"u = Vi({width})", f"c = Vj({width})", f"w = Vj({width})"],
        axis=1,
        sum_scheme="direct_sum",
    )

    def field(z):
        u = a * system.features(z)[:, :, 0]
        return np.einsum("iam,im->ia", system.frames(z), gradients(u, centres, weights, backend="CPU"))

    return [field]
