"""What operators do to a pipeline's changelog: back it up, refill it, start it anew, move its position."""

import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from ..pipelines.base import Pipeline
from ..pipelines.kinds import build
from ..schemas.errors import GinghamError
from ..schemas.pipeline import EVENTS
from ..schemas.settings import Settings
from ..schemas.times import format_time, in_seconds, parse_time
from ..state.records import Record, Recorder, snapshot
from ..state.store import Store, saved_folder
from .changelog import (
    CLAIM_KEY,
    POSITION_KEY,
    Claim,
    Position,
    check_compacted,
    decode_position,
    inputs_at,
    last_position,
    read_to_end,
)
from .cluster import Cluster, Partition, partitions_of
from .replica import check_whole
from .topics import Topics
from .writer import Writer

CLOCK_SKEW = 86_400  # seconds by which an event may honestly lie in the future


class Upkeep:
    """Whatever writes does so in one transaction, as an owner would, and needs the workers stopped."""

    def __init__(self, settings: Settings, name: str, cluster: Cluster) -> None:
        self._name = name
        self._settings = settings
        self._cluster = cluster
        self._topics = Topics(settings, name)
        self._changelog = self._topics.changelog.name, 0

    def position(self) -> Position | None:
        exists = self._cluster.describe([self._topics.changelog.name])
        return last_position(self._cluster, self._changelog) if exists else None

    def backup(self, folder: Path) -> Position:
        """Copy the latest commit into a folder. Workers may be running."""
        self._committed_position()
        target = saved_folder(folder, self._name)
        if target.exists():
            raise GinghamError(f"{target} already holds a model. Back up into a new folder.")
        unfinished = target.with_suffix(".unfinished")
        with Store(unfinished) as store:
            store.clear()
            for changes in read_to_end(self._cluster, self._changelog):
                store.write(change for change in changes if change[0] != CLAIM_KEY)
            store.compact()
            position = decode_position(store.get(POSITION_KEY) or b"")
        shutil.move(unfinished, target)
        return position

    def restore(self, folder: Path, start_at: str | None = None) -> str:
        """Fill an empty changelog from a backup, a saved model or a worker's store. Says where it resumes."""
        source = folder if (folder / "rocksdb").exists() else saved_folder(folder, self._name)
        if not (source / "rocksdb").exists():
            raise GinghamError(f"{folder} holds no saved model of a pipeline named {self._name}.")
        pipeline = self._new_pipeline()
        with Store(source) as store:
            check_whole(store)
            Recorder(pipeline).load(store.records())
            saved = store.get(POSITION_KEY)
        with self._writing() as writer:
            if (current := self.position()) and current.events:
                raise GinghamError(
                    f"{self._name} already has a model of {current.events:,} events in {self._changelog[0]}. "
                    f"To replace it, first run `gingham reset {self._name}`."
                )
            if start_at:
                offsets, where = self._offsets_at(start_at), f"at {start_at}"
                pipeline.frontier.go_live([])
            elif saved:
                offsets, where = self._offsets_of(decode_position(saved)), "where the backup left off"
            else:
                offsets, where = self._offsets_at("earliest"), self._resume_by_time(pipeline)
            self._replace(writer, pipeline, snapshot(pipeline), offsets)
        return where

    def reset(self, start_at: str = "earliest") -> None:
        """Erase the model, so that a new one learns the inputs from `start_at`."""
        with self._writing() as writer:
            self._replace(writer, self._new_pipeline(), [], self._offsets_at(start_at))

    def skip(self) -> list[str]:
        """Move each offset that Kafka no longer has to the oldest that it does. Says what moved."""
        with self._writing() as writer:
            position = self._committed_position()
            topics = self._cluster.describe(topic.name for topic in self._topics.inputs)
            offsets, ends = self._offsets_at("earliest"), self._offsets_at("latest")
            moved = []
            for (topic, n), stored in position.offsets.items():
                if topic not in topics:
                    continue
                if position.inputs[topic].id != topics[topic].id:
                    moved.append(f"{topic} is a new topic: partition {n} is read from its start")
                elif stored < offsets[topic, n]:
                    moved.append(
                        f"{topic}, partition {n}: offsets {stored} to {offsets[topic, n] - 1} are lost"
                    )
                elif stored > ends[topic, n]:
                    moved.append(f"{topic}, partition {n}, was cut short: it is read from its end")
                    offsets[topic, n] = ends[topic, n]
                else:
                    offsets[topic, n] = stored
            writer.commit(
                Position(position.inputs | inputs_at(topics, offsets), position.status, time.time())
            )
        return moved

    def _new_pipeline(self) -> Pipeline[Any]:
        return build(self._name, self._settings.pipeline(self._name))

    def _committed_position(self) -> Position:
        if position := self.position():
            return position
        raise GinghamError(f"{self._name} has no model in {self._changelog[0]}: no worker has run it yet.")

    @contextmanager
    def _writing(self) -> Iterator[Writer]:
        self._cluster.create_missing(self._topics.all)
        check_compacted(self._cluster, self._changelog[0])
        # A worker that was killed stays in the group until its session ends.
        deadline = time.monotonic() + self._settings.kafka.session_timeout + 1
        while self._cluster.holder(self._topics.group, (self._topics.leases.name, 0)):
            if time.monotonic() > deadline:
                raise GinghamError(f"a worker is running {self._name}. Stop its workers first.")
            time.sleep(0.2)
        with closing(Writer(self._settings.kafka, self._topics, 0)) as writer:
            writer.claim(Claim("upkeep", "", time.time()))
            yield writer

    def _replace(
        self,
        writer: Writer,
        pipeline: Pipeline[Any],
        records: Iterable[Record],
        offsets: dict[Partition, int],
    ) -> None:
        old: dict[bytes, bool] = {}
        for changes in read_to_end(self._cluster, self._changelog):
            old.update((key, value is not None) for key, value in changes)
        stale = {key: None for key, live in old.items() if live and key not in (CLAIM_KEY, POSITION_KEY)}
        writer.record((stale | dict(records)).items())
        topics = self._cluster.describe(topic.name for topic in self._topics.inputs)
        writer.commit(Position(inputs_at(topics, offsets), Raw(encode(pipeline.status())), time.time()))

    def _offsets_at(self, start_at: str) -> dict[Partition, int]:
        topics = self._cluster.describe(topic.name for topic in self._topics.inputs)
        partitions = partitions_of(topics)
        if start_at == "earliest":
            return self._cluster.starts(partitions)
        if start_at == "latest":
            return self._cluster.ends(partitions)
        try:
            return self._cluster.offsets_at(partitions, in_seconds(parse_time(start_at)))
        except ValueError:
            raise GinghamError(f"--start-at takes earliest, latest or a time, not {start_at!r}.") from None

    def _offsets_of(self, saved: Position) -> dict[Partition, int]:
        for topic, found in self._cluster.describe(topic.name for topic in self._topics.inputs).items():
            read = saved.inputs.get(topic)
            if read is None or read.id != found.id:
                raise GinghamError(
                    f"the backup was not made from this cluster's {topic}, so its offsets mean nothing here. "
                    f"Say where to resume with --start-at; the backup is from {format_time(saved.time)}."
                )
        return self._offsets_at("earliest") | saved.offsets

    def _resume_by_time(self, pipeline: Pipeline[Any]) -> str:
        if not -float("inf") < pipeline.frontier.time < time.time() + CLOCK_SKEW:
            raise GinghamError(
                "the model's events have no times, or times in the future, so its place in the topic is "
                "unknown. Pass --start-at earliest, latest or a time."
            )
        events = (topic.name for topic in self._topics.inputs if topic.role == EVENTS)
        pipeline.frontier.go_live(partitions_of(self._cluster.describe(events)))
        return f"just after its last event, of {format_time(pipeline.frontier.time)}"
