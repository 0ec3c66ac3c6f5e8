"""Users' own ids, mapped to the row numbers that models work with."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from ..models.stateful import Shelf, Stateful

IDS_IN_PAGE = 64
UNKNOWN = -1


class _Numbers(dict[str, int]):
    """Numbers an id when it is first looked up, so that a batch of known ids runs no Python."""

    def __init__(self, add: Callable[[str], int]) -> None:
        self._add = add

    def __missing__(self, name: str) -> int:
        return self._add(name)


class Ids(Stateful):
    """A new id takes the lowest free number. `7` and `"7"` are one id."""

    def __init__(self) -> None:
        self.pages: Shelf[int, list[str | None]] = Shelf()
        self.restored()

    def restored(self) -> None:
        self._names = [name for page in self.pages.values() for name in page]
        self._numbers = _Numbers(self._add)
        self._numbers.update((name, n) for n, name in enumerate(self._names) if name is not None)
        self._free = [n for n, name in enumerate(self._names) if name is None]

    def __len__(self) -> int:
        return len(self._numbers)

    @property
    def size(self) -> int:
        """One more than the highest number ever given out."""
        return len(self._names)

    def number(self, ids: Sequence[str | int]) -> NDArray[np.int32]:
        """The number of each id, adding those that are new."""
        return np.fromiter(map(self._numbers.__getitem__, map(str, ids)), np.int32, len(ids))

    def find(self, name: str | int) -> int:
        return self._numbers.get(str(name), UNKNOWN)

    def find_all(self, ids: Sequence[str | int]) -> NDArray[np.int32]:
        return np.fromiter(map(self._numbers.get, map(str, ids), repeat(UNKNOWN)), np.int32, len(ids))

    def holds(self, number: int) -> bool:
        return self._names[number] is not None

    def numbers(self) -> list[int]:
        """Those in use, in order."""
        return sorted(self._numbers.values())

    def names(self, numbers: Iterable[int]) -> list[str]:
        """The ids of numbers that are in use."""
        return list(map(self._names.__getitem__, numbers))  # type: ignore[arg-type]

    def release(self, number: int) -> None:
        """Forget an id. Its number goes to the next new one, so nothing may still refer to it."""
        del self._numbers[self.names([number])[0]]
        heapq.heappush(self._free, number)
        self._write(number, None)

    def _add(self, name: str) -> int:
        number = heapq.heappop(self._free) if self._free else len(self._names)
        self._numbers[name] = number
        self._write(number, name)
        return number

    def _write(self, number: int, name: str | None) -> None:
        page, slot = divmod(number, IDS_IN_PAGE)
        names = self.pages.contents.get(page, [])
        names[slot : slot + 1] = self._names[number : number + 1] = [name]
        self.pages[page] = names
