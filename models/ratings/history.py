"""Who has rated what.

Only the pairs are stored, one to a slot. Three indexes over them are rebuilt on loading: a hash table by
user and item, each user's pairs side by side (oldest first), and a chain through each item's pairs.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Flags, Records
from ..compiled import inlined, kernel
from ..stateful import Rows, Stateful
from ..vectors import prefetch
from .arrays import NONE, Numbers, Record

PAIRS_IN_PAGE = 32  # new pairs are cheaper to store in larger pages, and changed ones in smaller
FIRST_RUN = 4
AHEAD = 12  # pairs

PAIR = np.dtype(
    [
        ("event", "i8"),  # the number of its latest event
        ("user", "i4"),  # NONE in a free slot, whose `item` is then the next free slot
        ("item", "i4"),
        ("mark", "f4"),
        ("residual", "f4"),  # how far the mark was above what the model expected
        ("weight", "f4"),  # 1 for a rating, and the sum over implicit events
        ("excluded", "?"),  # from the user's lists
    ]
)
SLOTS = np.dtype([("used", "i8"), ("free", "i8")])
ENTRY = np.dtype([("item", "i4"), ("residual", "f4"), ("interest", "f4"), ("excluded", "?")])
RUN = np.dtype([("start", "i8"), ("length", "i4"), ("room", "i4")])
LINK = np.dtype([("older", "i4"), ("newer", "i4"), ("collision", "i4")])


class Index(NamedTuple):
    """A history as kernels see it."""

    pairs: Records
    touched: Flags
    slots: Records
    links: Records  # by slot
    buckets: Numbers
    runs: Records  # by user: their part of `entries`
    entries: Records
    filled: Numbers  # how many entries belong to runs
    newest: Numbers  # by item: a slot


class History(Stateful):
    def __init__(self) -> None:
        self.pairs = Rows(PAIR, page=PAIRS_IN_PAGE, user=NONE)
        self.slots = np.array([(0, NONE)], SLOTS)
        self.restored()

    def restored(self) -> None:
        pairs = self.pairs.data
        live = np.flatnonzero(pairs["user"] != NONE).astype(np.int32)
        lengths = np.bincount(pairs["user"][live])
        runs = np.zeros(len(lengths), RUN)
        runs["room"], runs["start"] = lengths, np.cumsum(lengths) - lengths
        self._index = Index(
            pairs,
            self.pairs.touched,
            self.slots,
            np.zeros(len(pairs), LINK),
            _buckets(len(pairs)),
            runs,
            np.zeros(2 * len(live), ENTRY),
            np.array([len(live)], np.int32),
            np.full(pairs["item"][live].max(initial=0) + 1, NONE, np.int32),
        )
        _index_all(self._index, live[np.argsort(pairs["event"][live], kind="stable")])
        _hash_all(self._index)

    @property
    def index(self) -> Index:
        return self._index

    def of_user(self, user: int) -> Records:
        """A user's entries, oldest first."""
        start, length, _ = self._index.runs[user].item()
        return self._index.entries[start : start + length]

    def slots_of(self, user: int, item: int) -> Numbers:
        """The slots of a user, of an item, or of the pair if neither is NONE."""
        if user == NONE:
            return _slots_of_item(self._index, item)
        # Newest first, which is the cheapest order to erase them in.
        slots = self.slots_of_pairs(
            user, self.of_user(user)["item"][::-1] if item == NONE else np.array([item])
        )
        return np.compress(slots != NONE, slots)

    def slots_of_pairs(self, user: int, items: Numbers) -> Numbers:
        return _find_all(self._index, user, np.array(items, np.int32))

    def reserve(self, users: int, items: int, pairs: int) -> None:
        """Make room for this many users and items, and this many more pairs. `settle` gives back the rest."""
        old = self._index
        self.pairs.resize(size := int(self.slots["used"][0]) + pairs)
        self._index = old._replace(
            pairs=self.pairs.data,
            touched=self.pairs.touched,
            links=_grown(old.links, size),
            runs=_grown(old.runs, users),
            newest=_grown(old.newest, items, NONE),
        )
        if size > len(old.buckets):
            self._index = self._index._replace(buckets=_buckets(size))
            _hash_all(self._index)

    def extend(self, pairs: Records) -> None:
        """Add the pairs of users who have none here."""
        self.pairs.append(pairs)
        self.slots["used"] = len(self.pairs)
        self.restored()

    def settle(self) -> None:
        self.pairs.resize(int(self.slots["used"][0]))

    def repack(self) -> None:
        """Close the gaps that runs left as they outgrew their room, and leave as much again free."""
        entries = np.zeros(2 * int(self._index.runs["room"].sum()) + 1024 * FIRST_RUN, ENTRY)
        _repack(self._index, entries)
        self._index = self._index._replace(entries=entries)


def _grown(array: Records, size: int, blank: int = 0) -> Records:
    if size <= len(array):
        return array
    grown = np.full(2 * size, blank, array.dtype) if blank else np.zeros(2 * size, array.dtype)
    grown.view(np.uint8)[: array.nbytes] = array.view(np.uint8)
    return grown


def _buckets(pairs: int) -> Numbers:
    return np.full(2 << pairs.bit_length(), NONE, np.int32)


@kernel
def interest_of(weight: float) -> float:
    """A pair's cell in the user × item matrix: 1 for a rating, and slowly more for repeated events."""
    return 1.0 if weight == 1 else float(np.log2(1 + max(weight, 0.0)))


@inlined
def bucket_of(index: Index, user: int, item: int) -> int:
    return ((user * 0x2545F4914F6CDD1D + item * 0x1B03738712FAD5C9) >> 32) & (len(index.buckets) - 1)


@inlined
def find(index: Index, user: int, item: int) -> int:
    slot: int = index.buckets[bucket_of(index, user, item)]
    while slot != NONE and (index.pairs[slot].user != user or index.pairs[slot].item != item):
        slot = index.links[slot].collision
    return slot


@inlined
def has_room(index: Index, user: int) -> bool:
    """Whether `enter` can lengthen this user's run. If not, repack."""
    run = index.runs[user]
    return bool(run.length < run.room or index.filled[0] + _next_room(run) <= len(index.entries))


@kernel
def _next_room(run: Record) -> int:
    return int(run.room + run.room // 2 + FIRST_RUN)


@inlined
def allot(index: Index, user: int, item: int) -> int:
    """A slot for a new pair, which must then be filled in and entered."""
    slots = index.slots[0]
    slot: int = slots.free
    if slot == NONE:
        slot = slots.used
        slots.used += 1
    else:
        slots.free = index.pairs[slot].item
    index.pairs[slot].user, index.pairs[slot].item = user, item
    _hash(index, slot)
    return slot


@inlined
def _hash(index: Index, slot: int) -> None:
    bucket = bucket_of(index, index.pairs[slot].user, index.pairs[slot].item)
    index.links[slot].collision = index.buckets[bucket]
    index.buckets[bucket] = slot


@inlined
def enter(index: Index, slot: int) -> None:
    """Make a pair the newest of its user and of its item."""
    pair, link = index.pairs[slot], index.links[slot]
    run = index.runs[pair.user]
    if run.length == run.room:
        for at in range(run.length):
            index.entries[index.filled[0] + at] = index.entries[run.start + at]
        run.start, run.room = index.filled[0], _next_room(run)
        index.filled[0] += run.room
    entry = index.entries[run.start + run.length]
    entry.item, entry.residual, entry.excluded = pair.item, pair.residual, pair.excluded
    entry.interest = interest_of(pair.weight)
    run.length += 1
    link.older, link.newer = index.newest[pair.item], NONE
    if link.older != NONE:
        index.links[link.older].newer = slot
    index.newest[pair.item] = slot


@kernel
def withdraw(index: Index, slot: int) -> None:
    """Undo `enter`."""
    pair, link = index.pairs[slot], index.links[slot]
    run = index.runs[pair.user]
    run.length -= 1
    last = place = run.start + run.length
    while index.entries[place].item != pair.item:
        place -= 1
    for at in range(place, last):
        index.entries[at] = index.entries[at + 1]
    if link.older != NONE:
        index.links[link.older].newer = link.newer
    if link.newer != NONE:
        index.links[link.newer].older = link.older
    else:
        index.newest[pair.item] = link.older


@kernel
def erase(index: Index, slot: int) -> None:
    withdraw(index, slot)
    pair, after = index.pairs[slot], index.links[slot].collision
    bucket = bucket_of(index, pair.user, pair.item)
    before = index.buckets[bucket]
    if before == slot:
        index.buckets[bucket] = after
    else:
        while index.links[before].collision != slot:
            before = index.links[before].collision
        index.links[before].collision = after
    pair.event, pair.mark, pair.residual, pair.weight, pair.excluded = 0, 0.0, 0.0, 0.0, False
    pair.user, pair.item = NONE, index.slots[0].free
    index.slots[0].free = slot
    index.touched[slot] = True


@kernel
def _index_all(index: Index, oldest_first: Numbers) -> None:
    last = len(oldest_first) - 1
    for at, slot in enumerate(oldest_first):
        prefetch(index.runs, index.pairs[oldest_first[min(at + 2 * AHEAD, last)]].user)
        soon = index.pairs[oldest_first[min(at + AHEAD, last)]]
        prefetch(index.entries, index.runs[soon.user].start + index.runs[soon.user].length)
        prefetch(index.links, index.newest[soon.item])
        enter(index, slot)


@kernel
def _hash_all(index: Index) -> None:
    for slot in range(index.slots[0].used):
        if index.pairs[slot].user != NONE:
            _hash(index, slot)


@kernel
def _repack(index: Index, entries: Records) -> None:
    filled = 0
    for run in index.runs:
        for at in range(run.length):
            entries[filled + at] = index.entries[run.start + at]
        run.start = filled
        filled += run.room
    index.filled[0] = filled


@kernel
def _find_all(index: Index, user: int, items: Numbers) -> Numbers:
    slots = np.empty(len(items), np.int32)
    for at, item in enumerate(items):
        slots[at] = find(index, user, item)
    return slots


@kernel
def _slots_of_item(index: Index, item: int) -> Numbers:
    count, slot = 0, index.newest[item]
    while slot != NONE:
        count, slot = count + 1, index.links[slot].older
    slots, slot = np.empty(count, np.int32), index.newest[item]
    for at in range(count):
        slots[at], slot = slot, index.links[slot].older
    return slots
