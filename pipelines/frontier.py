"""Lets a model that was built from a file take up a topic that overlaps that file."""

import zlib
from collections import Counter
from typing import Any

import numpy as np

from ..models.stateful import Rows, Stateful
from ..schemas.reading import Batch

NAMING_FIELDS = ("user", "item", "row", "column")  # with its time, these tell one event from another


class Frontier(Stateful):
    """The newest event time learned, and a fingerprint of each event that had it.

    While resuming, a partition's events are passed over if they are older or have one of those
    fingerprints, until that partition shows a newer event.
    """

    def __init__(self) -> None:
        self.time = -np.inf
        self.fingerprints = Rows(np.uint32, page=4096)
        self.recording = True  # a live pipeline has offsets, and need not pay for this
        self.waiting: list[tuple[str, int]] = []  # the partitions that have shown nothing newer yet

    def go_live(self, overlapping: list[tuple[str, int]]) -> None:
        """Stop recording, and pass over what was already learned on these partitions."""
        self.recording, self.waiting = False, overlapping
        if not overlapping:
            self.fingerprints.resize(0)

    def record(self, batch: Batch[Any]) -> None:
        if not self.recording:
            return
        if (newest := float(np.fmax.reduce(batch.times, initial=-np.inf))) > self.time:
            self.time = newest
            self.fingerprints.resize(0)
        self.fingerprints.append(_fingerprints(batch, np.flatnonzero(batch.times == self.time)))

    def pass_over(self, batch: Batch[Any]) -> None:
        if not self.waiting:
            return
        partitions = [(message.topic(), message.partition()) for message in batch.messages]
        behind = np.zeros(len(batch), bool)
        for partition in set(self.waiting).intersection(partitions):
            own = np.flatnonzero(np.array([each == partition for each in partitions])[batch.origins])
            newer = np.flatnonzero(batch.times[own] > self.time)
            behind[own[: newer[0]] if len(newer) else own] = True
            if len(newer):
                self.waiting.remove(partition)
        known = behind & (batch.times < self.time)
        if len(tied := np.flatnonzero(behind & (batch.times == self.time))):
            known[tied] = self._use_up(_fingerprints(batch, tied))
        if not self.waiting:
            self.fingerprints.resize(0)
        batch.skipped += int(known.sum())
        batch.keep(~known)

    def _use_up(self, fingerprints: np.ndarray) -> list[bool]:
        """Which of these were learned. Each stored fingerprint vouches for one event."""
        left = Counter(self.fingerprints.data.tolist())
        found = []
        for fingerprint in fingerprints.tolist():
            found.append(left[fingerprint] > 0)
            left[fingerprint] -= 1
        self.fingerprints.resize(0)
        self.fingerprints.append(np.array(sorted(left.elements()), np.uint32))
        return found


def _fingerprints(batch: Batch[Any], positions: np.ndarray) -> np.ndarray:
    events = [batch.events[at] for at in positions.tolist()]
    names = [name for name in NAMING_FIELDS if events and hasattr(events[0], name)]
    columns = [[str(getattr(event, name)) for event in events] for name in names]
    lines = map(str.encode, map("\0".join, zip(*columns, strict=True)))
    return np.fromiter(map(zlib.crc32, lines), np.uint32, len(events))
