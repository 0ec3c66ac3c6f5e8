"""Merges partitions by (message timestamp, partition, offset), so that a backlog reads as it was written."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

# What one turn takes from all partitions together. It ends at whichever limit comes first.
MESSAGES_IN_TURN = 12_000
BYTES_IN_TURN = 2**20
# A message's weight is its length, but at least this, so that one sum enforces both limits.
LEAST_WEIGHT = BYTES_IN_TURN // MESSAGES_IN_TURN
CLOCK_SKEW = 600  # seconds. A timestamp further ahead than this is wrong.

_offset = methodcaller("offset")


def _empty() -> NDArray[np.int64]:
    return np.empty(0, np.int64)


@dataclass
class Lane:
    """One partition's messages that have been fetched but not yet taken."""

    fetched: int  # every message before this offset is here, or was taken
    end: int = 0  # nothing from this offset on may be taken yet
    messages: list[Any] = field(default_factory=list)
    weights: NDArray[np.int64] = field(default_factory=_empty)
    stamps: NDArray[np.int64] = field(default_factory=_empty)  # of the first messages, read when needed

    @property
    def offset(self) -> int:
        """The next offset to take, past any transaction markers and gaps that are known of."""
        return self.messages[0].offset() if self.messages else self.fetched

    @property
    def finished(self) -> bool:
        return self.offset >= self.end

    def add(self, messages: list[Any]) -> None:
        self.messages += messages
        lengths = np.fromiter(map(len, messages), np.int64, len(messages))
        self.weights = np.concatenate([self.weights, np.maximum(lengths, LEAST_WEIGHT)])
        self.fetched = messages[-1].offset() + 1

    def window(self, weight: int) -> int:
        """How many messages to consider in this turn: at least one, and none beyond the end."""
        light = np.searchsorted(self.weights[: weight // LEAST_WEIGHT].cumsum(), weight, "right")
        return bisect_left(self.messages, self.end, hi=max(int(light), 1), key=_offset)

    def order(self, count: int) -> NDArray[np.int64]:
        """Sort keys for the first messages. They never fall, since a partition keeps its own order."""
        unread = self.messages[len(self.stamps) : count]
        stamps = np.fromiter([message.timestamp()[1] for message in unread], np.int64, len(unread))
        stamps[stamps > 1000 * (time.time() + CLOCK_SKEW)] = 0  # or its partition would wait for all others
        self.stamps = np.concatenate([self.stamps, stamps])
        return np.maximum.accumulate(self.stamps[:count])

    def continues_after(self, count: int) -> bool:
        following = self.messages[count].offset() if count < len(self.messages) else self.fetched
        return bool(following < self.end)

    def take(self, count: int) -> list[Any]:
        taken = self.messages[:count]
        del self.messages[:count]
        self.weights, self.stamps = self.weights[count:], self.stamps[count:]
        return taken


def merge(lanes: Sequence[Lane]) -> tuple[Sequence[Any], NDArray[np.intp]]:
    """Take the messages that no unread one can precede, and give the index of each one's lane."""
    busy = [n for n, lane in enumerate(lanes) if not lane.finished]
    if not busy or not all(lanes[n].messages for n in busy):
        return [], np.empty(0, np.intp)
    counts = [lanes[n].window(BYTES_IN_TURN // len(busy)) for n in busy]
    if len(busy) == 1:
        return lanes[busy[0]].take(counts[0]), np.full(counts[0], busy[0])

    origins = np.repeat(busy, counts)
    keys = np.concatenate([lanes[n].order(count) for n, count in zip(busy, counts, strict=True)])
    order = np.argsort(keys, kind="stable")
    # Stop after the first window to run out, unless its lane has nothing more.
    lasts = np.cumsum(counts) - 1
    open_ends = lasts[[lanes[n].continues_after(count) for n, count in zip(busy, counts, strict=True)]]
    if len(open_ends):
        order = order[: np.isin(order, open_ends).argmax() + 1]
    considered = np.empty(len(keys), object)
    taken = np.bincount(origins[order], minlength=len(lanes))
    for n, count, last in zip(busy, counts, lasts, strict=True):
        start = last + 1 - count
        considered[start : start + taken[n]] = np.fromiter(lanes[n].take(taken[n]), object, taken[n])
    return considered[order].tolist(), origins[order]
