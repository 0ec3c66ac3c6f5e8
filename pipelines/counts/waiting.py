"""Events that the model has yet to see: those of open slices, and late ones for closed slices."""

import numpy as np
from numpy.typing import NDArray

from ...models.arrays import Floats, Integers
from ...models.counts.cells import Cells
from ...models.stateful import Rows, Shelf, Stateful

EVENT = np.dtype([("slice", "i8"), ("key", "i8"), ("count", "f8")])
LONGEST_LOG = 2**21  # events, which are then summed by cell: a long slice needs no more than its cells
CROWDED = 4_000_000  # cells


class Waiting(Stateful):
    """Events go on the end of a log, which is cheap to commit, and are sorted when a slice closes."""

    def __init__(self) -> None:
        self.log = Rows(EVENT, page=512)
        self.slices: Shelf[int, tuple[NDArray[np.int64], Floats]] = Shelf()

    @property
    def crowded(self) -> bool:
        return len(self.log) + sum(len(keys) for keys, _ in self.slices.contents.values()) > CROWDED

    def add(self, numbers: Integers, keys: Integers, counts: Floats) -> None:
        while len(numbers):
            start = len(self.log)
            room = min(len(numbers), LONGEST_LOG - start)
            self.log.resize(start + room)
            added = self.log.data[start:]
            added["slice"], added["key"], added["count"] = numbers[:room], keys[:room], counts[:room]
            numbers, keys, counts = numbers[room:], keys[room:], counts[room:]
            if len(self.log) == LONGEST_LOG:
                self.sort(summing=True)

    def sort(self, summing: bool = False) -> None:
        """Empty the log into the slices."""
        log = self.log.data
        if not len(log):
            return
        order = np.argsort(log["slice"], kind="stable")
        for part in np.split(order, np.flatnonzero(np.diff(log["slice"][order])) + 1):
            number = int(log["slice"][part[0]])
            keys, counts = log["key"][part], log["count"][part]
            if earlier := self.slices.get(number):
                keys, counts = np.concatenate([earlier[0], keys]), np.concatenate([earlier[1], counts])
            if summing or len(keys) > LONGEST_LOG:
                keys, counts = Cells.summed(keys, counts)
            self.slices[number] = keys, counts
        self.log.resize(0)

    def take(self, number: int) -> Cells:
        return Cells(*self.slices.pop(number))

    def cells(self) -> Cells:
        """All that have been sorted, in no order."""
        return Cells.joined(Cells(*stored) for stored in self.slices.values())
