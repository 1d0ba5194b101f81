"""The same computations in other libraries. Each module offers its ways to do a job, and the fastest counts.

`fields(model)` gives functions from states to the model's velocities, on the model's own centres.
`fits(system, length_scale, ridge)` gives functions from ``z, zdot`` to the estimator's weights, of shape
(n, features). Everything is in double precision, and returns NumPy arrays.
"""

import symham as sh

# With e = a (u - centre) and r = |e|, the gradient of h is the sum over the centres of
#     b a^2 exp(-r^2 / 2) (weight - (weight . e) e)         for the Gaussian, and
#     b a^2 exp(-r) ((1 + r) weight - (weight . e) e)       for Matern 5/2.
# Here are a times the length scale, and b.
_FACTORS = {sh.kernels.Gaussian: (2**0.5, 1), sh.kernels.Matern52: (5**0.5, 1 / 3)}


def scaled_expansion(model: sh.Model):
    """The factor a, the centres times a, and the weights times b a^2."""
    (expansion,), (a, b) = model.expansions, _FACTORS[type(model.kernel)]
    a /= model.kernel.length_scale
    return a, a * expansion.points, b * a**2 * expansion.directions[:, 0]


def is_gaussian(model: sh.Model) -> bool:
    return isinstance(model.kernel, sh.kernels.Gaussian)
