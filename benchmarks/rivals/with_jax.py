"""JAX under `jit`. Fields are differentiated by hand, and the Gram matrix by autodiff."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import sympy as sp

from rivals import is_gaussian, scaled_expansion

jax.config.update("jax_enable_x64", True)

_STATES_AT_ONCE = 500


def _geometry(system):
    """The features, the frame and the metric at one state."""
    phi = sp.Matrix(system.chart.embedding)
    matrices = phi, system.bundle_map * phi.jacobian(system.coordinates).T, system.g
    values = [sp.Matrix(matrix).subs(system.parameters) for matrix in matrices]
    compute = sp.lambdify([system.coordinates], values, "jax", cse=True)

    def geometry(z):
        features, frame, metric = (matrix.astype(float) for matrix in compute(z))
        return features[:, 0], frame, metric

    return geometry


def _gaussian(squares):
    envelope = jnp.exp(-squares / 2)
    return envelope, envelope


def _matern(squares):
    r = jnp.sqrt(jnp.maximum(squares, 0))
    return (1 + r) * jnp.exp(-r), jnp.exp(-r)


def _by_differences(profile, centres, weights, u):
    """Elementwise on one array for each feature, which XLA can fuse."""
    differences = [x - column for x, column in zip(u, centres.T, strict=True)]
    along, across = profile(sum(e * e for e in differences))
    across *= sum(w * e for w, e in zip(weights.T, differences, strict=True))
    return along @ weights + across @ centres - across.sum() * u


def _by_products(profile, centres, weights, u):
    """Matrix products, once it is mapped over states."""
    along, across = profile(u @ u + jnp.sum(centres**2, axis=1) - 2 * centres @ u)
    across *= weights @ u - jnp.sum(weights * centres, axis=1)
    return along @ weights + across @ centres - across.sum() * u


def _on_numpy(function):
    compiled = jax.jit(function)
    return lambda *arrays: np.asarray(compiled(*arrays))


def fields(model):
    geometry, (a, centres, weights) = _geometry(model.system), scaled_expansion(model)
    profile = _gaussian if is_gaussian(model) else _matern

    def field(gradient, z):
        def velocity(state):
            features, frame, _ = geometry(state)
            return frame @ gradient(profile, centres, weights, a * features)

        return velocity(z[0])[None] if len(z) == 1 else jax.lax.map(velocity, z, batch_size=_STATES_AT_ONCE)

    return [_on_numpy(partial(field, gradient)) for gradient in (_by_differences, _by_products)]


def fits(system, length_scale, ridge):
    geometry = _geometry(system)

    def kernel(u, v):
        return jnp.exp(-jnp.sum((u - v) ** 2) / length_scale**2)

    def entry(u, a, v, b):
        def slope(u):
            return jax.jvp(partial(kernel, u), (v,), (b,))[1]

        return jax.jvp(slope, (u,), (a,))[1]

    def fit(z, zdot):
        (n, d), (u, frames, metrics) = z.shape, jax.vmap(geometry)(z)
        roots = jnp.linalg.cholesky(metrics)
        frames, zdot = jnp.einsum("iab,iam->ibm", roots, frames), jnp.einsum("iab,ia->ib", roots, zdot)
        blocks = entry
        for axes in ((None, None, None, 0), (None, None, 0, 0), (None, 0, None, None), (0, 0, None, None)):
            blocks = jax.vmap(blocks, axes)
        gram = blocks(u, frames, u, frames).reshape(n * d, n * d) + n * ridge * jnp.eye(n * d)
        lower = jax.lax.linalg.cholesky(gram, symmetrize_input=False)
        duals = jax.scipy.linalg.cho_solve((lower, True), zdot.ravel())
        return jnp.einsum("ia,iam->im", duals.reshape(n, d), frames)

    return [_on_numpy(fit)]
