"""Users' own ids, mapped to the row numbers that models work with."""

import heapq
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..models.stateful import Shelf, Stateful
from ..schemas.events import as_text
from .lookup import UNKNOWN, Lookup, spell

IDS_IN_PAGE = 64


class Ids(Stateful):
    """A new id takes the lowest free number. `7` and `"7"` are one id."""

    def __init__(self) -> None:
        self.pages: Shelf[int, list[str | None]] = Shelf()
        self.restored()

    def restored(self) -> None:
        self._names = [name for page in self.pages.values() for name in page]
        self._free = [n for n, name in enumerate(self._names) if name is None]
        self._index(0, 0)

    def __len__(self) -> int:
        return len(self._names) - len(self._free)

    @property
    def size(self) -> int:
        """One more than the highest number ever given out."""
        return len(self._names)

    def number(self, ids: Sequence[str | int]) -> NDArray[np.int32]:
        """The number of each id, adding those that are new."""
        lines = spell(ids)
        if not self._lookup.has_room(len(ids), len(lines)):
            self._index(len(ids), len(lines))
        slots = self._lookup.slots(lines, len(ids), add=True)
        numbers: NDArray[np.int32] = self._lookup.numbers[slots]
        if len(new := np.flatnonzero(numbers == UNKNOWN)):
            firsts = np.sort(new[np.unique(slots[new], return_index=True)[1]])
            self._lookup.numbers[slots[firsts]] = self._add([str(ids[at]) for at in firsts.tolist()])
            numbers[new] = self._lookup.numbers[slots[new]]
        return numbers

    def find(self, name: str | int) -> int:
        return int(self.find_all([name])[0])

    def find_all(self, ids: Sequence[str | int]) -> NDArray[np.int32]:
        slots = self._lookup.slots(spell(as_text(ids)), len(ids), add=False)
        return np.where(slots == UNKNOWN, np.int32(UNKNOWN), self._lookup.numbers[slots])

    def holds(self, number: int) -> bool:
        return self._names[number] is not None

    def numbers(self) -> list[int]:
        """Those in use, in order."""
        in_use: list[int] = np.delete(np.arange(self.size), self._free).tolist()
        return in_use

    def names(self, numbers: Iterable[int]) -> list[str]:
        """The ids of numbers that are in use."""
        return list(map(self._names.__getitem__, numbers))  # type: ignore[arg-type]

    def release(self, number: int) -> None:
        """Forget an id. Its number goes to the next new one, so nothing may still refer to it."""
        self._lookup.numbers[self._lookup.slots(spell(self.names([number])), 1, add=False)] = UNKNOWN
        heapq.heappush(self._free, number)
        self._names[number] = None
        self._write([number // IDS_IN_PAGE])

    def _add(self, names: list[str]) -> list[int]:
        numbers = [heapq.heappop(self._free) for _ in range(min(len(names), len(self._free)))]
        for number, name in zip(numbers, names, strict=False):
            self._names[number] = name
        end = self.size
        self._names += names[len(numbers) :]
        self._write({n // IDS_IN_PAGE for n in numbers})
        if self.size > end:
            self._write(range(end // IDS_IN_PAGE, (self.size - 1) // IDS_IN_PAGE + 1))
        return [*numbers, *range(end, self.size)]

    def _write(self, pages: Iterable[int]) -> None:
        for page in pages:
            self.pages[page] = self._names[page * IDS_IN_PAGE : (page + 1) * IDS_IN_PAGE]

    def _index(self, more: int, more_bytes: int) -> None:
        """Build the lookup anew, which leaves released ids out, with room to grow."""
        numbers = self.numbers()
        lines = spell(self.names(numbers))
        self._lookup = Lookup(3 * (len(numbers) + more) // 2, 2 * (len(lines) + more_bytes))
        if numbers:
            self._lookup.numbers[self._lookup.slots(lines, len(numbers), add=True)] = numbers
