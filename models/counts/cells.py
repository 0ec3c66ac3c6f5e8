"""A slice's non-zero cells, and the moving window of slices."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..arrays import Floats, Integers
from ..stateful import Shelf, Stateful

ROW_SHIFT = 32
COLUMN_MASK = 2**ROW_SHIFT - 1
MOST_CELLS = 5_000_000  # in the window: large slices need few others beside them, and memory stays bounded
FEWEST_SLICES = 4


def cell_keys(rows: Integers, columns: Integers) -> NDArray[np.int64]:
    """One number for each cell, which sorts by row and then by column."""
    return rows.astype(np.int64) << ROW_SHIFT | columns


class Matrix(NamedTuple):
    """Cells as a sparse matrix with no empty row or column, and the number that each of those has."""

    values: Any
    rows: Integers
    columns: Integers


class Cells(NamedTuple):
    keys: NDArray[np.int64]
    counts: Floats

    @classmethod
    def summed(cls, keys: NDArray[np.int64], counts: Floats) -> "Cells":
        """Each cell once, in order."""
        order = np.argsort(keys)
        keys = keys[order]
        firsts = _firsts(keys)
        return cls(keys[firsts], np.add.reduceat(counts[order], firsts))

    @classmethod
    def joined(cls, parts: Iterable["Cells"]) -> "Cells":
        return cls(*map(np.concatenate, zip((np.zeros(0, np.int64), np.zeros(0)), *parts, strict=True)))

    @classmethod
    def merged(cls, parts: Iterable["Cells"]) -> "Cells":
        return cls.summed(*cls.joined(parts))

    @property
    def rows(self) -> NDArray[np.int64]:
        return self.keys >> ROW_SHIFT

    @property
    def columns(self) -> NDArray[np.int64]:
        columns: NDArray[np.int64] = self.keys & COLUMN_MASK
        return columns

    def matrix(self) -> Matrix:
        """Of cells that have been summed."""
        rows, columns = self.rows, self.columns
        starts = _firsts(rows)
        present = np.bincount(columns) > 0
        places = np.cumsum(present, dtype=np.int32) - 1
        layout = self.counts, places[columns], np.append(starts, len(rows)).astype(np.int32)
        values = csr_array(layout, shape=(len(starts), places[-1] + 1))
        return Matrix(values, rows[starts], np.flatnonzero(present))


def _firsts(ordered: Integers) -> Integers:
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return np.flatnonzero(first)


def find(ordered: Integers, wanted: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """Where each wanted number is among some ordered ones, and whether it is there at all."""
    places = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return places, ordered[places] == wanted


class Window(Stateful):
    """The latest slices that held any event, by slice number: the paper's G_d(t).

    Empty slices take no place in it, so a quiet night forgets nothing.
    """

    def __init__(self, length: int) -> None:
        self._length = length
        self.slices: Shelf[int, tuple[NDArray[np.int64], Floats]] = Shelf()
        self.dropped: int | None = None  # the latest slice to have left

    def __len__(self) -> int:
        return len(self.slices)

    def __iter__(self) -> Iterator[Cells]:
        """Oldest first."""
        return (Cells(*self.slices[number]) for number in self.slices)

    def latest(self, count: int) -> list[Cells]:
        return [Cells(*self.slices[number]) for number in list(self.slices)[-count:]]

    def add(self, number: int, cells: Cells) -> None:
        """Take a new slice, or late events for one that is here."""
        if number in self.slices:
            cells = Cells.merged([Cells(*self.slices[number]), cells])
        self.slices[number] = (cells.keys, cells.counts)
        size = sum(len(keys) for keys, _ in self.slices.contents.values())
        while len(self) > self._length or (size > MOST_CELLS and len(self) > FEWEST_SLICES):
            self.dropped = min(self.slices.contents)
            size -= len(self.slices.pop(self.dropped)[0])
