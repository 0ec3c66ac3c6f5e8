"""The changelog and its copy on disk, with a real broker and no model."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import pytest
from confluent_kafka import KafkaException
from rig import eventually

from gingham.agents.changelog import Claim, Position, last_position
from gingham.agents.replica import MARK_KEY, Mark, Replica, check_whole
from gingham.agents.topics import Topics
from gingham.agents.writer import Writer
from gingham.schemas.errors import GinghamError
from gingham.state.records import RECORDS_IN_PIECE
from gingham.state.store import Store


class Log:
    def __init__(self, rig):
        self.rig = rig
        self.topics = Topics(rig.settings, "ratings")
        self.partition = self.topics.changelog.name, 0
        self.folder = rig.folder / "disk"
        rig.cluster.create_missing([self.topics.changelog, *self.topics.inputs])
        self.take_over()

    def take_over(self):
        self.writer = Writer(self.rig.settings.kafka, self.topics, 0)
        return self.writer.claim(Claim("test", time.time()))

    def commit(self, **changes):
        self.writer.record((key.encode(), value) for key, value in changes.items())
        self.writer.commit(Position({}, msgspec.Raw(b"{}"), time.time()))

    def replica(self):
        return closing(Replica(self.rig.cluster, "ratings", self.partition, self.folder))

    def restored(self):
        """What a new owner finds on its disk."""
        barrier = self.take_over()
        with self.replica() as replica:
            assert replica.reach(barrier, lambda: False)
            return {key.decode(): value for key, value in replica.store.records() if key[0]}

    def forge(self, changes=(), **fields):
        with Store(self.folder) as store:
            mark = msgspec.structs.replace(msgspec.json.decode(store.get(MARK_KEY), type=Mark), **fields)
            store.write([*changes, (MARK_KEY, msgspec.json.encode(mark))])


@pytest.fixture
def log(rig):
    return Log(rig)


def test_set_delete_set_is_restored_as_set(log):
    log.commit(a=b"1", b=b"1")
    log.commit(a=None, b=None)
    log.commit(a=b"2")
    assert log.restored() == {"a": b"2"}


def test_a_fenced_owners_open_transaction_is_neither_committed_nor_waited_for(log):
    log.commit(a=b"1")
    zombie = log.writer
    zombie.record([(b"a", b"zombie")] * 100)
    zombie._producer.flush()
    assert log.restored() == {"a": b"1"}
    with pytest.raises(KafkaException):
        zombie.commit(Position({}, msgspec.Raw(b"{}"), 0))
    assert log.restored() == {"a": b"1"}
    assert last_position(log.rig.cluster, log.partition).time > 0


def test_a_changelog_that_is_never_idle_can_be_read_to_its_end_and_keeps_a_standby_fresh(log):
    log.commit(a=b"1")
    log.restored()
    log.forge(caught_up=time.time() - 86_400)
    started, done = time.time(), threading.Event()

    def commit_without_pause():
        while not done.wait(0.02):
            log.commit(a=b"1")

    with ThreadPoolExecutor(2) as threads, log.replica() as replica:
        threads.submit(commit_without_pause)
        try:
            assert threads.submit(last_position, log.rig.cluster, log.partition).result(60)
            for _ in range(10):
                replica.follow(1)
        finally:
            done.set()
        assert msgspec.json.decode(replica.store.get(MARK_KEY), type=Mark).caught_up > started


def test_a_sound_disk_is_only_topped_up(log):
    log.commit(a=b"1")
    log.restored()
    log.forge([(b"witness", b"kept")])
    log.commit(b=b"2")
    assert log.restored() == {"a": b"1", "b": b"2", "witness": b"kept"}


@pytest.mark.parametrize(
    "flaw",
    [{"caught_up": 0.0}, {"offset": 10_000}, {"checksum": 1}, {"topic_id": "another"}],
    ids=["older than its tombstones", "ahead", "diverged", "of another changelog"],
)
def test_a_disk_that_cannot_be_trusted_is_rebuilt(log, flaw):
    log.commit(a=b"1")
    log.restored()
    log.forge([(b"ghost", b"deleted long ago")], **flaw)
    assert log.restored() == {"a": b"1"}


@pytest.mark.parametrize("pattern", ["CURRENT", "MANIFEST*", "*.sst", "*.log", "*.json", "*"])
def test_a_disk_with_damaged_files_is_rebuilt(log, pattern):
    log.commit(a=b"1")
    log.restored()
    log.commit(b=b"2")
    log.restored()
    files = list((log.folder / "rocksdb").glob(pattern))
    assert files
    for file in files:
        file.write_bytes(b"\xff" * file.stat().st_size)
    assert log.restored() == {"a": b"1", "b": b"2"}


def test_a_restore_that_stopped_partway_is_not_taken_for_a_model_and_is_finished_later(log):
    log.commit(a=b"1", b=b"2")
    with log.replica() as replica:
        eventually(lambda: replica.follow(0.05, until=2) or replica.store.get(b"a"))
        with pytest.raises(GinghamError, match="no complete model"):
            check_whole(replica.store)
    assert log.restored() == {"a": b"1", "b": b"2"}


def test_a_large_commit_that_reached_the_disk_only_in_part_is_finished_later(log, monkeypatch):
    log.commit(a=b"1")
    log.restored()
    large = {f"k{n}": b"2" for n in range(2 * RECORDS_IN_PIECE)}
    log.commit(**large)
    with log.replica() as replica:
        replica.check_disk()
        write = replica.store.write
        monkeypatch.setattr(replica.store, "write", lambda changes: write(changes) or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            replica.apply([(key.encode(), value) for key, value in large.items()], offset=10**6)
        with pytest.raises(GinghamError, match="no complete model"):
            check_whole(replica.store)
    log.forge([(b"witness", b"kept")])
    assert log.restored() == {"a": b"1", "witness": b"kept"} | large


def test_half_a_restore_is_not_left_on_the_disk_of_a_worker_that_lost_the_shard(log):
    log.commit(a=b"1", b=b"2")
    with log.replica() as replica:
        eventually(lambda: replica.follow(0.05, until=2) or replica.store.get(b"a"))
        replica.glance()
        assert replica.position and not list(replica.store.records())


def test_a_disk_that_outlived_its_changelog_is_kept_and_named_as_the_cure(log):
    log.commit(a=b"1")
    log.restored()
    log.rig.delete("ratings.changelog")
    log.rig.cluster.create_missing([log.topics.changelog])
    with pytest.raises(GinghamError, match=f"gingham restore ratings {log.folder}"):
        log.restored()
    with Store(log.folder) as store:
        assert store.get(b"a") == b"1"
