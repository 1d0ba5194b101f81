"""SciPy's BLAS and LAPACK, in place on views and without the GIL, which its own wrappers do not offer.

Matrices are float32 or float64, and have unit stride along one axis.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray

Matrix = NDArray[Any]

# What a core does in a nanosecond, roughly. Only ratios to the cost of a pair matter, in choosing a method.
FLOPS = 32

# SciPy may be built with integers of 32 or 64 bits. They go by address, and Numba runs only on machines that
# store the low bytes first, so the wide kind serves both.
_Integer = ctypes.c_int64


def gemm(out: Matrix, alpha: float, a: Matrix, b: Matrix) -> None:
    """out += alpha a b."""
    if out.size and a.size:
        if _by_rows(out):
            out, a, b = out.T, b.T, a.T
        scale, one = _scalars(out, alpha, 1)
        sizes = _integers(*out.shape, a.shape[1])
        _routine("blas", "gemm", out)(
            _op(a), _op(b), *sizes, scale, *_stored(a), *_stored(b), one, *_stored(out)
        )


def syrk(out: Matrix, alpha: float, a: Matrix) -> None:
    """The lower triangle of out += alpha a a^T."""
    if a.size:
        scale, one = _scalars(out, alpha, 1)
        _routine("blas", "syrk", out)(
            _lower(out), _op(a), *_integers(*a.shape), scale, *_stored(a), one, *_stored(out)
        )


def trsm(lower: Matrix, b: Matrix, transposed: bool = False) -> None:
    """b = L^-1 b, or L^-T b."""
    if len(b) > 1 and b.shape[1] == 1:  # For a matrix, BLAS would first copy the triangle.
        op = b"T" if transposed ^ _by_rows(lower) else b"N"
        vector = ctypes.c_void_p(b.ctypes.data), *_integers(b.strides[0] // b.itemsize)
        _routine("blas", "trsv", b)(_lower(lower), op, b"N", *_integers(len(b)), *_stored(lower), *vector)
    else:
        _triangular("trsm", lower, b, transposed)


def trmm(lower: Matrix, b: Matrix) -> None:
    """b = L b."""
    _triangular("trmm", lower, b, False)


def _triangular(name: str, lower: Matrix, b: Matrix, transposed: bool) -> None:
    if b.size:
        side, shape = (b"R", b.shape[::-1]) if _by_rows(b) else (b"L", b.shape)
        op = b"T" if transposed ^ _by_rows(lower) ^ _by_rows(b) else b"N"
        arguments = *_integers(*shape), *_scalars(b, 1), *_stored(lower), *_stored(b)
        _routine("blas", name, b)(side, _lower(lower), op, b"N", *arguments)


def potrf(a: Matrix) -> bool:
    """Replace the lower triangle by its Cholesky factor, and tell whether there is one."""
    info = _Integer()
    if a.size:
        _routine("lapack", "potrf", a)(_lower(a), *_integers(len(a)), *_stored(a), ctypes.byref(info))
    return info.value == 0 and bool(np.isfinite(a.diagonal()).all())


def _routine(library: str, name: str, like: Matrix) -> Any:
    return _lookup(library, {"f": "s", "d": "d"}[like.dtype.char] + name)


@cache
def _lookup(library: str, name: str) -> Any:
    return ctypes.CFUNCTYPE(None)(get_cython_function_address(f"scipy.linalg.cython_{library}", name))


def _by_rows(a: Matrix) -> bool:
    """Whether Fortran sees the transpose."""
    return a.strides[0] != a.itemsize


def _op(a: Matrix) -> bytes:
    return b"T" if _by_rows(a) else b"N"


def _lower(a: Matrix) -> bytes:
    return b"U" if _by_rows(a) else b"L"


def _stored(a: Matrix) -> tuple[Any, ...]:
    """The address and the leading dimension."""
    seen = a.T if _by_rows(a) else a
    assert seen.strides[0] == a.itemsize or len(seen) == 1
    return ctypes.c_void_p(a.ctypes.data), *_integers(max(seen.strides[1] // a.itemsize, len(seen)))


def _integers(*values: int) -> list[Any]:
    return [ctypes.byref(_Integer(value)) for value in values]


def _scalars(like: Matrix, *values: float) -> list[Any]:
    kind = ctypes.c_float if like.dtype == np.float32 else ctypes.c_double
    return [ctypes.byref(kind(value)) for value in values]
