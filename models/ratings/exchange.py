"""How shards, each with its own users, come to know the same things about items.

The stream is cut into rounds. At the end of each, a shard reports what its own users taught it, and merges
what the others reported a round earlier. Nothing that it merged is reported again, so nothing counts twice.
"""

from collections.abc import Sequence

import numpy as np

from ..arrays import Records
from ..compiled import kernel
from ..stateful import Rows, Stateful
from ..vectors import RANK
from .arrays import NONE, Numbers
from .blend import average
from .clock import HORIZONS, MEMORY
from .profiles import ITEM
from .reports import (
    COMMON,
    ROW,
    TOTAL,
    Report,
    add_changes,
    apply_changes,
    read_uses,
    write_changes,
    write_uses,
)
from .space import ItemSpace, Trace

SMALL_ROUND = 256  # ratings. Rounds double up to this, and then grow with the stream.
ROUNDS_BEHIND = 8  # a round is at most one part in this many of the stream before it
LARGE_ROUND = 65_536  # ratings for each shard
ROWS_IN_PAGE = 32


def round_size(events_so_far: int, shards: int, largest_block: int | None = None) -> int:
    """How many ratings, of all shards together, the next round has. A shard's part of it is one block."""
    size = max(shards, min(events_so_far, SMALL_ROUND), events_so_far // ROUNDS_BEHIND)
    return min(size, shards * (largest_block or LARGE_ROUND))


class Exchange(Stateful):
    """One shard's side. With one shard it holds no rows."""

    def __init__(self) -> None:
        self.changed = Rows(np.int32, page=32 * ROWS_IN_PAGE)  # items, or NONE for one deleted since
        self.before = Rows(ITEM, page=ROWS_IN_PAGE)  # each of those as the round found it
        self.began_at = np.zeros(HORIZONS)  # the clock's ages
        self.aged = np.zeros(HORIZONS)  # how far they moved in the last round
        self.aged_before = np.zeros(HORIZONS)  # and in the one before, which is the one to be merged
        self.restored()

    def restored(self) -> None:
        changed = self.changed.data
        self._places = np.full(changed.max(initial=NONE) + 1, NONE, np.int32)  # by item, in `changed`
        self._places[changed[changed != NONE]] = np.flatnonzero(changed != NONE)

    def note(self, table: Records, items: Numbers) -> None:
        """These items are about to change."""
        if len(table) > len(self._places):
            self._places = np.append(self._places, np.full(len(table), NONE, np.int32))
        start = len(self.changed)
        self.changed.append(_place(np.ascontiguousarray(items), self._places, start))
        self.before.resize(len(self.changed))
        table.take(self.changed.data[start:], out=self.before.data[start:], mode="clip")

    def drop(self, item: int) -> None:
        """Every shard deletes an item for itself, so nothing about it is reported."""
        if item < len(self._places) and (place := self._places[item]) != NONE:
            self.changed.data[place], self.changed.touched[place] = NONE, True
            self.before.reset(place)
            self._places[item] = NONE

    @property
    def items(self) -> Numbers:
        """Those that have changed in this round, in order."""
        return np.flatnonzero(self._places != NONE).astype(np.int32)

    def report(self, table: Records, clock: Records, trace: Trace, blends: Records) -> Report:
        items = self.items
        rows, common = np.zeros(len(items), ROW), np.zeros(1, COMMON)
        write_changes(rows, items, table, self.before.data, self._places, clock[0])
        write_uses(rows, np.searchsorted(items, trace.items).astype(np.int32), trace.uses)
        rows["anchor"] = NONE
        rows["anchor"][np.searchsorted(items, trace.anchors)] = np.arange(len(trace.anchors))
        common["bearings"][0, : len(trace.anchors)], common["within"] = trace.bearings, trace.within
        self.aged_before = self.aged
        self.aged, self.began_at = clock["age"][0] - self.began_at, clock["age"][0].copy()
        common["now"], common["aged"] = clock["now"], self.aged
        common["weights"], common["lessons"] = blends["weights"], blends["lessons"]
        self._places[items] = NONE
        self.changed.resize(0)
        self.before.resize(0)
        return Report(items, rows, common[0])

    def merge(
        self, reports: Sequence[Report], table: Rows, clock: Records, space: ItemSpace, blends: Records
    ) -> None:
        commons = np.array([report.common for report in reports], COMMON).ravel()
        if not (self.aged.any() or self.aged_before.any()):  # no event of its own moves this shard's clock
            clock["age"] = self.began_at = self.began_at + commons["aged"].max(0)
            clock["now"] = np.fmax.reduce(commons["now"], initial=clock["now"][0])
        fading = np.exp2(-self.aged)
        average(blends, commons["weights"], commons["lessons"])

        heard = np.zeros(len(table), bool)
        for report in reports:
            heard[report.items] = True
        items, places = np.flatnonzero(heard).astype(np.int32), heard.cumsum(dtype=np.int32) - 1
        totals, traces, lost = np.zeros(len(items), TOTAL), [], np.zeros((RANK, RANK))
        for (numbers, rows, _), common in zip(reports, commons, strict=True):
            numbers, rows = np.array(numbers, np.int32), np.require(rows, requirements=("C", "W"))
            if rows["loss"].any():
                lost += space.lost_by(numbers, rows["loss"])
            add_changes(totals, places[numbers], rows)
            anchors = np.flatnonzero(rows["anchor"] != NONE)
            bearings = common["bearings"][rows["anchor"][anchors]].astype(np.float32)
            traces.append(Trace(numbers, read_uses(rows), common["within"], numbers[anchors], bearings))
        apply_changes(table.data, items, totals, clock[0], fading)
        table.touched[items] = True
        if len(items):
            space.absorb(traces, items, fading[MEMORY], lost)


@kernel
def _place(items: Numbers, places: Numbers, start: int) -> Numbers:
    """Give the next places to those of the items that have none, and return those items."""
    new, count = np.empty(len(items), np.int32), 0
    for item in items:
        if places[item] == NONE:
            places[item], new[count] = start + count, item
            count += 1
    return new[:count]
