import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gingham.models import IncrementalSVD

CHANGES = [
    "add_row",
    "add_column",
    "remove_row",
    "remove_column",
    "set_row",
    "set_column",
    "set_cell",
    "update",
]


def assert_orthonormal(svd, tolerance=1e-9):
    for factor in (svd.left, svd.right):
        np.testing.assert_allclose(factor.T @ factor, np.eye(svd.rank), atol=tolerance)


def change_both(svd, matrix, change, draw, random):
    """Make one change to the SVD, and return the matrix with the same change."""
    height, width = matrix.shape
    row, column, matrix = random.integers(height), random.integers(width), matrix.copy()
    if change == "add_row":
        svd.add_row(values := draw(width))
        return np.vstack([matrix, values])
    if change == "add_column":
        svd.add_column(values := draw(height))
        return np.column_stack([matrix, values])
    if change == "remove_row" and height > 1:
        svd.remove_row(row)
        return np.delete(matrix, row, 0)
    if change == "remove_column" and width > 1:
        svd.remove_column(column)
        return np.delete(matrix, column, 1)
    if change == "set_row":
        matrix[row] = draw(width)
        svd.set_row(row, matrix[row])
    elif change == "set_column":
        matrix[:, column] = draw(height)
        svd.set_column(column, matrix[:, column])
    elif change == "set_cell":
        matrix[row, column] = draw(())
        svd.set_cell(row, column, matrix[row, column])
    else:
        c = random.integers(1, 4)
        svd.update(a := draw((height, c)), b := draw((width, c)))
        matrix += a @ b.T
    return matrix


@given(st.lists(st.sampled_from(CHANGES), min_size=5, max_size=40), st.integers(0, 10**6), st.booleans())
def test_any_changes_give_what_numpy_gives(changes, seed, degenerate):
    random = np.random.default_rng(seed)

    def draw(shape):  # zeros and ones make repeated rows, zero rows and falls in rank
        return (random.random(shape) < 0.3) * 1.0 if degenerate else random.normal(size=shape)

    matrix = draw(tuple(random.integers(1, 9, 2)))
    svd = IncrementalSVD(matrix)
    for change in changes:
        matrix = change_both(svd, matrix, change, draw, random)
        expected = np.linalg.svd(matrix, compute_uv=False)
        np.testing.assert_allclose(np.pad(svd.values, (0, len(expected) - svd.rank)), expected, atol=1e-8)
        np.testing.assert_allclose(svd.matrix(), matrix, atol=1e-8)
        assert_orthonormal(svd)


@given(st.lists(st.sampled_from(CHANGES), min_size=5, max_size=30), st.integers(0, 10**6))
def test_at_its_rank_limit_each_change_gives_the_best_approximation(changes, seed):
    random = np.random.default_rng(seed)
    svd = IncrementalSVD(random.normal(size=(40, 30)), max_rank=4)
    for change in changes:
        left, values, right = np.linalg.svd(
            change_both(svd, svd.matrix(), change, lambda s: random.normal(size=s), random)
        )
        np.testing.assert_allclose(svd.matrix(), left[:, :4] * values[:4] @ right[:4], atol=1e-7)


def test_rank_grows_from_nothing_is_cut_and_grows_again():
    svd, ranks = IncrementalSVD(), []
    for row in np.diag([5.0, 4, 3]):
        svd.add_row(row)
        ranks.append(svd.rank)
    svd.truncate(1)
    assert (ranks, svd.values.tolist()) == ([1, 2, 3], [5])
    svd.truncate(None)
    svd.set_cell(2, 2, 7)
    np.testing.assert_allclose(svd.values, [7, 5])


def test_it_stays_orthogonal_through_many_updates():
    random = np.random.default_rng(0)
    svd = IncrementalSVD(random.normal(size=(200, 100)), max_rank=6)
    for _ in range(2999):
        svd.set_cell(random.integers(200), random.integers(100), 10 * random.normal())
    assert_orthonormal(svd, 1e-10)


@pytest.mark.parametrize("row", [[1, 2, 3], [1, np.nan], [[1, 2]]])
def test_a_bad_row_is_refused_and_changes_nothing(row):
    svd = IncrementalSVD(np.eye(2))
    with pytest.raises(ValueError, match=r"shape|NaN"):
        svd.add_row(row)
    np.testing.assert_allclose(svd.matrix(), np.eye(2))
