"""Brand's incremental thin SVD (Polezhaeva, section 2; Brand, 2006)."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Integers

NEGLIGIBLE = 1e-12  # of a singular value to the largest
CLEARLY_NEW = 1e-2  # the least squared sine to the basis at which a Gram matrix is accurate enough
WORST_CONDITION = 1e3  # of a rotation, past which it is multiplied into the rows
TIDY_EVERY = 1000  # updates, or one for each row and column if that is more


class IncrementalSVD:
    """The thin SVD Y = U·diag(S)·Vᵀ of a matrix that changes and is never stored.

    Every change is some Y + A·Bᵀ. With P and Q orthonormal bases for the parts of A and B that lie outside
    U and V (eq. 2),

        Y + A·Bᵀ = [U P]·K·[V Q]ᵀ,    K = diag(S, 0) + [UᵀA; PᵀA]·[VᵀB; QᵀB]ᵀ

    so the SVD of the small K gives the new one (eq. 3). U and V are each kept as a tall matrix times a small
    rotation (eq. 4): at full rank, changing a cell costs the same however large Y is.

    >>> svd = IncrementalSVD([[3, 0], [0, 1]], max_rank=2)
    >>> svd.add_row([4, 0])
    >>> svd.set_cell(1, 1, 2)
    >>> svd.values.round(6).tolist()
    [5.0, 2.0]

    It is exact while the rank stays within `max_rank`. Past that, each change drops the weakest directions.
    """

    def __init__(self, matrix: ArrayLike = (), max_rank: int | None = None) -> None:
        start = _checked(matrix if np.ndim(matrix) > 1 or np.size(matrix) else np.zeros((0, 0)), (None, None))
        self.max_rank = _checked_rank(max_rank)
        self._updates = 0
        left, self.values, right = self._decompose(start, 0.0)
        self._left, self._right = _Factor(left), _Factor(right)

    @property
    def left(self) -> Floats:
        """U."""
        return self._left.whole()

    @property
    def right(self) -> Floats:
        """V."""
        return self._right.whole()

    @property
    def shape(self) -> tuple[int, int]:
        return self._left.size, self._right.size

    @property
    def rank(self) -> int:
        return len(self.values)

    def matrix(self) -> Floats:
        return self.left * self.values @ self.right.T

    def row(self, row: int) -> Floats:
        return self._right.times(self.values * self._left.row(row))

    def column(self, column: int) -> Floats:
        return self._left.times(self.values * self._right.row(column))

    def cell(self, row: int, column: int) -> float:
        return float(self._left.row(row) * self.values @ self._right.row(column))

    def update(self, a: ArrayLike, b: ArrayLike) -> None:
        """Y ← Y + A·Bᵀ, for two vectors or for two matrices with as many columns."""
        if np.ndim(a) == np.ndim(b) == 1:
            a, b = np.asarray(a)[:, None], np.asarray(b)[:, None]
        first = _checked(a, (self.shape[0], None))
        self._revise(_sparse(first), _sparse(_checked(b, (self.shape[1], first.shape[1]))))

    def add_row(self, values: ArrayLike) -> None:
        """The first row of an empty matrix sets its width."""
        row = _checked(values, (self.shape[1] if any(self.shape) else None,))
        self._left.lengthen(self.shape[0] + 1)
        self._right.lengthen(len(row))
        self._revise(_unit(self.shape[0] - 1), _sparse(row[:, None]))

    def add_column(self, values: ArrayLike) -> None:
        column = _checked(values, (self.shape[0] if any(self.shape) else None,))
        self._right.lengthen(self.shape[1] + 1)
        self._left.lengthen(len(column))
        self._revise(_sparse(column[:, None]), _unit(self.shape[1] - 1))

    def set_row(self, row: int, values: ArrayLike) -> None:
        change = _checked(values, (self.shape[1],)) - self.row(row)
        self._revise(_unit(row), _sparse(change[:, None]))

    def set_column(self, column: int, values: ArrayLike) -> None:
        change = _checked(values, (self.shape[0],)) - self.column(column)
        self._revise(_sparse(change[:, None]), _unit(column))

    def set_cell(self, row: int, column: int, value: float) -> None:
        self._revise(_unit(row, float(_checked(value, ())) - self.cell(row, column)), _unit(column))

    def remove_row(self, row: int) -> None:
        self._rebuild(np.delete(self.left, row, axis=0), self.right)

    def remove_column(self, column: int) -> None:
        self._rebuild(self.left, np.delete(self.right, column, axis=0))

    def truncate(self, max_rank: int | None) -> None:
        """Drop the directions past this rank, now and from now on. A higher one lets the rank grow again."""
        self.max_rank = _checked_rank(max_rank)
        self.reorthogonalise()

    def reorthogonalise(self) -> None:
        """Undo the rounding that has crept into U and V. Updates do this by themselves now and then."""
        self._rebuild(self.left, self.right)

    def _rebuild(self, left: Floats, right: Floats) -> None:
        (left, left_rest), (right, right_rest) = np.linalg.qr(left), np.linalg.qr(right)
        turn_left, self.values, turn_right = self._decompose(
            left_rest * self.values @ right_rest.T, self.values.max(initial=0)
        )
        self._left, self._right, self._updates = _Factor(left @ turn_left), _Factor(right @ turn_right), 0

    def _revise(self, a: "Sparse", b: "Sparse") -> None:
        left, right = _Extension(self._left, *a), _Extension(self._right, *b)
        middle = left.coordinates @ right.coordinates.T
        middle[range(self.rank), range(self.rank)] += self.values
        turn_left, self.values, turn_right = self._decompose(middle, self.values.max(initial=0))
        left.turn(turn_left)
        right.turn(turn_right)
        self._updates += 1
        if self._updates >= max(TIDY_EVERY, sum(self.shape)):
            self.reorthogonalise()

    def _decompose(self, matrix: Floats, largest_before: float) -> tuple[Floats, Floats, Floats]:
        left, values, right = np.linalg.svd(matrix, full_matrices=False)
        rank = int((values[: self.max_rank] > NEGLIGIBLE * values.max(initial=largest_before)).sum())
        return left[:, :rank], values[:rank], right[:rank].T


Sparse = tuple[Integers, Floats]  # the rows of a matrix that are not zero: their numbers, and their contents


class _Factor:
    """A matrix with orthonormal columns, as `rows` times `rotation`. There may be spare rows, all zero."""

    def __init__(self, whole: Floats) -> None:
        self.size = len(whole)
        self.take(whole)

    def take(self, whole: Floats) -> None:
        self.rows, self.rotation = whole, np.eye(whole.shape[1])

    def whole(self) -> Floats:
        return self.rows[: self.size] @ self.rotation

    def times(self, vector: Floats) -> Floats:
        return self.rows[: self.size] @ (self.rotation @ vector)

    def row(self, number: int) -> Floats:
        return np.asarray(self.rows[: self.size][number] @ self.rotation)

    def lengthen(self, size: int) -> None:
        self.size = size
        if size > len(self.rows):
            self.rows = np.pad(self.rows, ((0, size), (0, 0)))


class _Extension:
    """A factor U with the new directions P that A brings, and A's `coordinates` in [U P] (eq. 2)."""

    def __init__(self, factor: _Factor, numbers: Integers, contents: Floats) -> None:
        self._factor, self._numbers, self._contents = factor, numbers, contents
        self._inside = (factor.rows[: factor.size][numbers] @ factor.rotation).T @ contents
        gram = contents.T @ contents
        squares, axes = np.linalg.eigh(gram - self._inside.T @ self._inside)
        self._new: Floats | None = None
        if len(squares) and squares[0] > CLEARLY_NEW * gram.diagonal().max():
            self._mixture = axes / np.sqrt(squares)  # P = (A − U·UᵀA)·mixture, and is never formed
            outside = (axes * np.sqrt(squares)).T
        else:
            self._new, outside = self._orthogonalise()
        self.coordinates = np.vstack([self._inside, outside])

    def turn(self, vectors: Floats) -> None:
        """U ← [U P]·vectors."""
        factor, rank = self._factor, len(self._inside)
        if self._new is not None:
            factor.take(factor.whole() @ vectors[:rank] + self._new @ vectors[rank:])
            return
        of_contents = self._mixture @ vectors[rank:]
        factor.rotation = factor.rotation @ (vectors[:rank] - self._inside @ of_contents)
        if (
            0 < rank == vectors.shape[1]
            and np.linalg.svd(factor.rotation, compute_uv=False)[-1] > 1 / WORST_CONDITION
        ):
            of_contents = np.linalg.solve(factor.rotation.T, of_contents.T).T
        else:
            factor.take(factor.whole())
        factor.rows[: factor.size][self._numbers] += self._contents @ of_contents

    def _orthogonalise(self) -> tuple[Floats, Floats]:
        """P and PᵀA by Householder's QR of [U A], which leaves P orthogonal to U however close A lies."""
        whole, rank = self._factor.whole(), len(self._inside)
        dense = np.zeros((len(whole), self._contents.shape[1]))
        dense[self._numbers] = self._contents
        basis, triangle = np.linalg.qr(np.hstack([whole, dense]))
        return basis[:, rank:], triangle[rank:, rank:]


def _sparse(matrix: Floats) -> Sparse:
    numbers = np.flatnonzero(matrix.any(axis=1))
    return numbers, matrix[numbers]


def _unit(number: int, value: float = 1.0) -> Sparse:
    return np.array([number]), np.array([[value]])


def _checked(values: ArrayLike, shape: tuple[int | None, ...]) -> Floats:
    array = np.asarray(values, float)
    if array.ndim != len(shape) or any(
        n not in (None, size) for n, size in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(
            f"expected an array of shape {str(shape).replace('None', 'any')}, and got {array.shape}"
        )
    if not np.isfinite(array).all():
        raise ValueError("an SVD cannot hold NaN or infinity. Fill in the missing cells first")
    return array


def _checked_rank(max_rank: int | None) -> int | None:
    if max_rank is not None and max_rank < 1:
        raise ValueError(f"max_rank must be at least 1, unlike {max_rank}")
    return max_rank
