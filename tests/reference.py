"""The estimator (3.21) written plainly, with SymPy's own derivatives and one NumPy solve."""

from functools import cache

import numpy as np
import sympy as sp

import symham as sh


def tabulated(symbols, matrix):
    """A function from arrays that broadcast together to an array with the matrix's axes last."""
    matrix = sp.Matrix(matrix)
    entries = sp.lambdify(symbols, list(matrix), ["scipy", "numpy"], cse=True)

    def table(*values):
        columns = np.broadcast_arrays(*entries(*values), *values)[: len(matrix)]
        return np.stack(columns, axis=-1).reshape(*columns[0].shape, *matrix.shape).astype(float)

    return table


def gaussian(length_scale):
    return lambda u, v: sp.exp(-sum((a - b) ** 2 for a, b in zip(u, v, strict=True)) / length_scale**2)


class Reference:
    """`kernel` maps the features of two points to an expression."""

    def __init__(self, system, kernel, features=None):
        z, self.d = system.coordinates, system.dimension
        x, y = (sp.symbols(f"{name}:{self.d}", real=True) for name in "xy")
        phi = sp.Matrix(features or system.chart.embedding)
        K = kernel(*(phi.xreplace(dict(zip(z, point, strict=True))) for point in (x, y)))
        self.slope = tabulated(x + y, [K.diff(b) for b in y])
        self.mixed = tabulated(x + y, [[K.diff(a, b) for b in y] for a in x])
        self.P, self.g = (tabulated(z, m.subs(system.parameters)) for m in (system.bundle_map, system.g))

    def gram(self, z, centres):
        mixed = self.mixed(*z.T[:, :, None], *centres.T[:, None, :])
        blocks = self.P(*z.T)[:, None] @ mixed @ (self.P(*centres.T).transpose(0, 2, 1) @ self.g(*centres.T))
        return blocks.transpose(0, 2, 1, 3).reshape(z.size, centres.size)

    def fit(self, z, zdot, ridge):
        self.z, self.matrix = z, self.gram(z, z) + ridge * len(z) * np.eye(z.size)
        self.c = np.linalg.solve(self.matrix, zdot.ravel())
        return self

    def vector_field(self, z):
        return (self.gram(z, self.z) @ self.c).reshape(z.shape)

    def hamiltonian(self, z):
        weights = np.einsum(
            "jab,jb,jac->jc", self.g(*self.z.T), self.c.reshape(-1, self.d), self.P(*self.z.T)
        )
        return np.einsum("ijc,jc->i", self.slope(*z.T[:, :, None], *self.z.T[:, None, :])[..., 0], weights)


def mismatch(found, expected):
    """The largest difference, relative to the largest expected value."""
    return np.abs(np.asarray(found) - expected).max() / np.abs(expected).max()


@cache
def truth(example):
    return sh.exact(example.system, example.hamiltonian)


def data(example, count, seed=0, noise=0.0):
    z = example.sample(count, seed)
    return z, truth(example).vector_field(z) + noise * np.random.default_rng([seed, 1]).standard_normal(
        z.shape
    )


def error(model, example):
    return sh.field_error(model, truth(example), example.sample(2000, 99))


def paper_fit(example, z, zdot, method="auto"):
    paper = example.paper
    return sh.fit(
        example.system, z, zdot, sh.kernels.Gaussian(paper.length_scale), paper.ridge(len(z)), method
    )
