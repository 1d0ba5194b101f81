from itertools import combinations

import numpy as np
import pytest

from symham.formulas.subsets import SubsetSearch, triangle_of


def test_the_search_matches_exhaustion_where_greed_alone_fails():
    generator = np.random.default_rng(0)
    matrix = generator.normal(size=(50, 8))
    target = matrix[:, 1] - matrix[:, 4] + matrix[:, 6] + 0.01 * generator.normal(size=50)
    matrix[:, 0] = target + 0.3 * generator.normal(size=50)  # The best single column is in no good triple.
    search = SubsetSearch(matrix, target)
    search.explore(list(range(8)), 4)
    for length in (1, 3, 4):
        fits = {c: np.linalg.lstsq(matrix[:, c], target) for c in combinations(range(8), length)}
        best = min(fits, key=lambda c: fits[c][1][0])
        assert search.best[length].columns == best
        assert search.best[length].coefficients == pytest.approx(fits[best][0])


def test_zero_and_repeated_columns_are_never_chosen():
    column = np.arange(5.0)
    search = SubsetSearch(np.column_stack([0 * column, column, 2 * column]), column + 1)
    search.explore([0, 1, 2], 3)
    assert [subset.columns for subset in search.best.values()] == [(), (1,)]


def test_two_powers_are_found_among_many_that_are_much_alike():
    powers = np.linspace(0.9, 2.5, 200)[:, None] ** -np.arange(1.0, 14)
    search = SubsetSearch(
        powers, powers[:, 12] - powers[:, 6] + np.random.default_rng(0).normal(0, 1e-3, 200)
    )
    search.explore(list(range(13)), 6)
    assert search.best[2].columns == (6, 12)


def test_there_may_be_more_columns_than_rows():
    powers = np.linspace(0.1, 5, 12)[:, None] ** np.arange(-12.0, 9)
    search = SubsetSearch(powers, powers[:, 14])
    search.explore(list(range(21)), 30)
    assert search.best[1].columns == (14,) and max(search.best) <= 12


@pytest.mark.parametrize("shape", [(30, 8), (300, 120), (100, 150)])
def test_a_triangle_has_the_products_of_its_columns(shape):
    triangle = triangle_of(columns := np.random.default_rng(0).normal(size=shape))
    assert triangle.shape == (min(shape), shape[1]) and not np.tril(triangle, -1).any()
    np.testing.assert_allclose(triangle.T @ triangle, columns.T @ columns, atol=1e-10)
