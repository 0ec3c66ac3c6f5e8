"""How a model declares what must survive a restart."""

import math
from collections.abc import Iterator, MutableMapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

K = TypeVar("K", int, str)
V = TypeVar("V")

SMALL_TABLE = 32 * 2**20  # bytes


class Stateful:
    """An object whose public attributes are its whole state.

    Each is another `Stateful`, `Rows`, a `Shelf`, or a small plain value: an array, a number, text, None,
    or lists, tuples and dicts of those. Plain values are compared at every commit, so anything large
    belongs in `Rows` or on a `Shelf`. Attributes that start with an underscore are not stored: they
    are settings, or caches that `restored` rebuilds.

    State is loaded into a newly built object, so nested `Stateful`s must exist from the start.
    """

    def restored(self) -> None:
        """Rebuild caches. Called after this object, and everything in it, has been loaded."""


class Rows:
    """A growing array that knows which of its rows have changed.

    Whoever writes to `data[i]` sets `touched[i]`. Both are views that go stale when the table is resized.
    Rows are stored `page` to a record: 1 suits scattered writes, and more suits a table that is appended to.
    """

    def __init__(self, dtype: DTypeLike, page: int = 1, **initial: Any) -> None:
        """A new row is zero, apart from the fields given as `initial`."""
        self.blank = np.zeros(1, dtype)
        for name, value in initial.items():
            self.blank[name] = value
        self.page = page
        self.adopt(self.blank[:0].copy())

    def __len__(self) -> int:
        return len(self.data)

    def adopt(self, data: NDArray[Any]) -> None:
        """Take `data` as the stored contents, with no row touched."""
        self.data = self._data = data
        self.touched = self._touched = np.zeros(len(data), bool)

    def resize(self, size: int) -> None:
        """Add blank rows, or drop the last ones."""
        old = len(self)
        if size > len(self._data):
            # Room costs no memory until it is written to, while each move to a larger array does.
            capacity = max(size, (8 if self._data.nbytes < SMALL_TABLE else 2) * len(self._data))
            self._data = np.zeros((capacity, *self.blank.shape[1:]), self.blank.dtype)
            self._touched = np.zeros(capacity, bool)
            as_bytes(self._data)[:old], self._touched[:old] = as_bytes(self.data), self.touched
        self.data, self.touched = self._data[:size], self._touched[:size]
        as_bytes(self.data)[old:] = as_bytes(self.blank)
        self.touched[old:] = True
        if 0 < size < old and size % self.page:
            self.touched[-1] = True  # its page is shorter now

    def grow(self, size: int) -> None:
        """Have at least `size` rows."""
        if size > len(self):
            self.resize(size)

    def append(self, rows: NDArray[Any]) -> None:
        start = len(self)
        self.resize(start + len(rows))
        self.data[start:] = rows

    def reset(self, rows: int | NDArray[Any]) -> None:
        as_bytes(self.data)[rows] = as_bytes(self.blank)
        self.touched[rows] = True


def as_bytes(rows: NDArray[Any]) -> NDArray[np.uint8]:
    """A view with one line of bytes to a row. numpy copies this far faster than it copies records."""
    return np.ndarray((len(rows), rows.itemsize * math.prod(rows.shape[1:])), np.uint8, rows)


class Shelf(MutableMapping[K, V], Generic[K, V]):
    """A mapping to plain values of any size, which knows which keys have changed.

    Assign a value again after changing it in place. Keys iterate in sorted order, as they do after a restore.
    """

    def __init__(self) -> None:
        self.contents: dict[K, V] = {}
        self.touched: set[K] = set()

    def __getitem__(self, key: K) -> V:
        return self.contents[key]

    def __setitem__(self, key: K, value: V) -> None:
        self.contents[key] = value
        self.touched.add(key)

    def __delitem__(self, key: K) -> None:
        del self.contents[key]
        self.touched.add(key)

    def __contains__(self, key: object) -> bool:
        return key in self.contents

    def __iter__(self) -> Iterator[K]:
        return iter(sorted(self.contents))

    def __len__(self) -> int:
        return len(self.contents)
