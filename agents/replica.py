"""A shard's copy of its changelog in RocksDB, and when that copy may be trusted."""

import logging
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import msgspec
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException

from ..schemas.errors import GinghamError
from ..state.records import Change, in_pieces
from ..state.store import DamagedStoreError, Store
from .changelog import (
    POSITION_KEY,
    Position,
    Tail,
    changes_of,
    check_compacted,
    decode_position,
    last_position,
)
from .cluster import STALL, Cluster, Partition, code_of

MARK_KEY = b"\0mark"  # only on disk
COMPACT_EVERY = 86_400  # seconds; this is when erased records leave the disk

log = logging.getLogger(__name__)


class Mark(msgspec.Struct):
    """The last changelog record on this disk. It is written in the same batch as that record."""

    topic_id: str
    offset: int = OFFSET_BEGINNING
    checksum: int = 0
    whole: bool = False  # the disk held a complete commit, as it does not while it is catching up
    caught_up: float = msgspec.field(default_factory=time.time)
    compacted: float = msgspec.field(default_factory=time.time)


class Replica:
    """Only committed records reach the disk: those read from the changelog, or just committed to it."""

    def __init__(self, cluster: Cluster, pipeline: str, partition: Partition, folder: Path) -> None:
        self.store = Store(folder)
        self.position: Position | None = None
        self._cluster = cluster
        self._pipeline = pipeline
        self._partition = partition
        self._tail: Tail | None = None
        self._mark = Mark("")
        self._glanced_at = 0  # the changelog's end

    @property
    def offset(self) -> int:
        return self._mark.offset

    def follow(self, timeout: float, until: int | None = None) -> None:
        """Apply the changelog's next records, but none beyond the offset `until`."""
        if self._tail is None:
            self.check_disk()
            self._tail = Tail(self._cluster, self._partition, self.offset)
        try:
            records, end = self._tail.read(timeout)
        except KafkaException as error:
            if code_of(error) != KafkaError._AUTO_OFFSET_RESET:
                raise
            self.pause()
            self.check_disk()
            return self.discard("it is ahead of the changelog")
        if until is not None and records and (records[-1].offset() or 0) > until:
            end = None
            records = [record for record in records if (record.offset() or 0) <= until]
        if not records:
            return None
        changes = changes_of(records)
        # Reading starts at the last record applied. Unless compaction took it, it must be the same one.
        if records[0].offset() == self.offset and _checksum(changes[0]) != self._mark.checksum:
            return self.discard("it holds records that the changelog lacks")
        return self.apply(changes, records[-1].offset() or 0, caught_up=end == len(records))

    def glance(self) -> None:
        """Learn the latest position without copying the model. A disk that it has left behind is emptied."""
        if (end := self._cluster.ends([self._partition])[self._partition]) == self._glanced_at:
            return
        if not self._glanced_at:
            self.check_disk()
        latest, self._glanced_at = last_position(self._cluster, self._partition), end
        if latest and latest.time != (self.position and self.position.time) and self.store.get(MARK_KEY):
            self.store.clear()  # or it would keep users who have since been erased
            self._mark = Mark(self._mark.topic_id)
        self.position = latest

    def reach(self, barrier: int, give_up: Callable[[], bool]) -> bool:
        """Apply the changelog up to the barrier at this offset, and say whether that was done."""
        self.pause()
        self.check_disk()
        if self.offset >= barrier:
            self.discard("it is ahead of the changelog")
        progressed = time.monotonic()
        while (reached := self.offset) < barrier and not give_up():
            self.follow(timeout=0.2, until=barrier)
            if self.offset != reached:
                progressed = time.monotonic()
            elif time.monotonic() - progressed > STALL:
                raise TimeoutError(f"the changelog did not reach its barrier in {STALL:.0f} s")
        self.pause()
        return self.offset == barrier

    def apply(self, changes: list[Change], offset: int, caught_up: bool = True) -> None:
        """Store changes, of which the last is at `offset` in the changelog."""
        now = time.time()
        *earlier, rest = in_pieces(changes)
        for piece in earlier:  # after a crash here, the changelog is read again from the old mark
            self._mark.whole = False
            self._write(piece)
        self._mark.offset, self._mark.checksum = offset, _checksum(changes[-1])
        self._mark.whole = caught_up or changes[-1][0] == POSITION_KEY
        # A standby of a busy owner never sees the log's end, but is as fresh as the last commit that it has.
        committed = self.position.time if self.position else 0
        self._mark.caught_up = now if caught_up else max(self._mark.caught_up, committed)
        if now - self._mark.compacted > COMPACT_EVERY:
            self.store.compact()
            self._mark.compacted = now
        self._write(rest)
        self._read_position()

    def discard(self, reason: str) -> None:
        log.warning("%s: rebuilding the local store from the changelog, because %s", self._pipeline, reason)
        self.pause()
        self.store.clear()
        self._mark, self.position = Mark(self._mark.topic_id), None

    def pause(self) -> None:
        """Stop reading. The next `follow` checks the disk afresh."""
        if self._tail:
            self._tail.close()
        self._tail = None

    def close(self) -> None:
        self.pause()
        self.store.close()

    def check_topic(self) -> None:
        """Raise an error if the changelog is no longer the topic that this copy was made from."""
        topic = self._partition[0]
        found = self._cluster.describe([topic]).get(topic)
        if self._mark.topic_id and (found is None or found.id != self._mark.topic_id):
            raise self._recreated()

    def check_disk(self) -> None:
        """Take up the disk if it can be trusted, and empty it if not. Raises if the changelog is unfit."""
        topic = self._partition[0]
        if (found := self._cluster.describe([topic]).get(topic)) is None:
            raise self._recreated()
        check_compacted(self._cluster, topic)
        self._mark, self._glanced_at = Mark(found.id), 0
        try:
            stored = self.store.get(MARK_KEY)
            self._read_position()
        except DamagedStoreError as error:
            return self.discard(str(error))
        if stored is None:
            return self.store.clear()
        mark = msgspec.json.decode(stored, type=Mark)
        if mark.topic_id != found.id:
            if self.position and not last_position(self._cluster, self._partition):
                raise self._recreated()  # this disk may hold the only copy of the model
            return self.discard("it was made from another changelog")
        if time.time() - mark.caught_up > int(self._cluster.config(topic)["delete.retention.ms"]) / 1000 / 2:
            return self.discard("it is so old that the changelog may have forgotten deletions")
        self._mark = mark
        return None

    def _write(self, changes: list[Change]) -> None:
        self.store.write([*changes, (MARK_KEY, msgspec.json.encode(self._mark))])

    def _read_position(self) -> None:
        position = self.store.get(POSITION_KEY)
        self.position = decode_position(position) if position else None

    def _recreated(self) -> GinghamError:
        return GinghamError(
            f"the changelog {self._partition[0]} was deleted or recreated, or this is another cluster. "
            f"Refill it from this disk with `gingham restore {self._pipeline} {self.store.folder}`, or "
            f"start a new model with `gingham reset {self._pipeline}`."
        )


def check_whole(store: Store) -> None:
    """Raise an error if this is a worker's store that stopped partway through the changelog."""
    stored = store.get(MARK_KEY)
    if stored and not msgspec.json.decode(stored, type=Mark).whole:
        raise GinghamError(
            f"{store.folder} was still catching up with its changelog, so it holds no complete model. "
            "Use the last owner's store, or a backup."
        )


def _checksum(change: Change) -> int:
    return zlib.crc32(change[0] + (change[1] or b""))
