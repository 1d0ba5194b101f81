"""Linear algebra on small row-major matrices, in place and on pointers. LAPACK's calls would cost more."""

import math
from typing import Any

from symham.runtime.jit import compiled, inlined, summing


@inlined
def solve_positive(a: Any, b: Any, m: int) -> None:
    """Overwrite b with ``a^-1 b``, and spoil a. The result is NaN unless a is positive definite."""
    for k in range(m):
        pivot = a[k * m + k] = 1 / a[k * m + k] if a[k * m + k] > 0 else math.nan
        for i in range(k + 1, m):
            factor = a[k * m + i] * pivot
            b[i] -= factor * b[k]
            for j in range(i, m):
                a[i * m + j] -= factor * a[k * m + j]
    for k in range(m - 1, -1, -1):
        for j in range(k + 1, m):
            b[k] -= a[k * m + j] * b[j]
        b[k] *= a[k * m + k]


@compiled
def factor(a: Any, m: int) -> bool:
    """Overwrite the upper triangle of a with R, where ``a = R^T R``. False unless a is positive definite."""
    for k in range(m):
        if not 0 < a[k * m + k] < math.inf:
            return False
        root = math.sqrt(a[k * m + k])
        for j in range(k, m):
            a[k * m + j] /= root
        for i in range(k + 1, m):
            for j in range(i, m):
                a[i * m + j] -= a[k * m + i] * a[k * m + j]
    return True


@compiled
def multiply_upper(r: Any, x: Any, m: int) -> None:
    """Overwrite x with ``R x``."""
    for i in range(m):
        x[i] *= r[i * m + i]
        for j in range(i + 1, m):
            x[i] += r[i * m + j] * x[j]


@compiled
def solve_upper(r: Any, x: Any, m: int) -> None:
    """Overwrite x with ``R^-1 x``."""
    for i in range(m - 1, -1, -1):
        for j in range(i + 1, m):
            x[i] -= r[i * m + j] * x[j]
        x[i] /= r[i * m + i]


@compiled
def solve(a: Any, b: Any, n: int) -> None:
    """Overwrite b with ``a^-1 b``, by elimination with row exchanges, and spoil a."""
    for k in range(n):
        best = k
        for i in range(k + 1, n):
            best = i if abs(a[i * n + k]) > abs(a[best * n + k]) else best
        b[k], b[best] = b[best], b[k]
        for j in range(k, n):
            a[k * n + j], a[best * n + j] = a[best * n + j], a[k * n + j]
        for i in range(k + 1, n):
            ratio = a[i * n + k] / a[k * n + k]
            b[i] -= ratio * b[k]
            for j in range(k + 1, n):
                a[i * n + j] -= ratio * a[k * n + j]
    solve_upper(a, b, n)


@summing
def dot(x: Any, y: Any, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += x[i] * y[i]
    return total


@compiled
def norm(x: Any, n: int) -> float:
    return math.sqrt(dot(x, x, n))


@compiled
def copy(source: Any, target: Any, n: int) -> None:
    for i in range(n):
        target[i] = source[i]
