import numpy as np
import pytest

from symham.solvers.blas import trsm
from symham.solvers.blocked import add_products, factor


@pytest.mark.parametrize("order", [1, 7, 777])
@pytest.mark.parametrize("layout", "CF")
def test_products_factors_and_solves_agree_with_numpy(order, layout):
    a = np.random.default_rng(0).normal(size=(order, order + 300)).copy(layout)
    out = np.eye(order + 3)[1:-2, 1:-2]
    add_products(out, 2, a)
    assert factor(out)
    expected = np.linalg.cholesky(np.eye(order) + 2 * a @ a.T)
    np.testing.assert_allclose(np.tril(out), expected, atol=1e-10)
    for transposed, matrix in ((False, expected), (True, expected.T)):
        solved = a[:, :5].copy(layout)
        trsm(out, solved, transposed)
        np.testing.assert_allclose(matrix @ solved, a[:, :5], atol=1e-10)


@pytest.mark.parametrize("entry", [-1, np.nan])
def test_a_matrix_that_is_not_positive_has_no_factor(entry):
    matrix = np.eye(700)
    matrix[200, 200] = entry
    assert not factor(matrix)
