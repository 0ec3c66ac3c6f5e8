"""What operators do to a pipeline's changelog: back it up, refill, regroup or reset it, or skip a gap."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.json import encode
from msgspec.structs import replace

from ..pipelines.base import Outgoing, Pipeline
from ..pipelines.kinds import build_unit
from ..schemas.errors import GinghamError
from ..schemas.pipeline import EVENTS
from ..schemas.settings import Settings
from ..schemas.times import format_time, in_seconds, parse_time
from ..state.records import Record, snapshot
from .backups import Saved, back_up
from .changelog import (
    CLAIM_KEY,
    POSITION_KEY,
    Claim,
    Input,
    Position,
    changes_of,
    check_compacted,
    inputs_at,
    last_position,
    overall,
    read_to_end,
)
from .cluster import Cluster, Partition, partitions_of
from .topics import Topics, units
from .writer import Writer

CLOCK_SKEW = 86_400  # seconds by which an event may honestly lie in the future


class Upkeep:
    """Whatever writes does so as an owner would, and needs the workers stopped."""

    def __init__(self, settings: Settings, name: str, cluster: Cluster) -> None:
        self._name = name
        self._kafka = settings.kafka
        self._settings = settings.pipeline(name)
        self._cluster = cluster
        self._topics = Topics(settings, name)
        self._changelog = self._topics.changelog.name

    def position(self) -> Position | None:
        """The whole pipeline's, with as many shards as it was stored with."""
        if not (front := self.front_position()):
            return None
        members = units(front.shards)[1:]
        return overall([front, *(last_position(self._cluster, (self._changelog, n)) for n in members)])

    def front_position(self) -> Position | None:
        exists = self._cluster.describe([self._changelog])
        return last_position(self._cluster, (self._changelog, 0)) if exists else None

    def is_stored(self) -> bool:
        """Whether there is a model. Raises if a worker with these settings could not run it."""
        front = self.front_position()
        if front and front.unfinished:
            raise GinghamError(
                f"{self._name} was left half restored. Run `gingham restore {self._name} BACKUP` again, or "
                f"start anew with `gingham reset {self._name}`."
            )
        if front and front.shards != self._settings.shards:
            raise GinghamError(
                f"{self._name} was stored with shards = {front.shards}, and the settings say "
                f"{self._settings.shards}. Set it back, or stop its workers and run "
                f"`gingham reshard {self._name} FOLDER`."
            )
        return front is not None

    def backup(self, folder: Path) -> Saved:
        """Copy the latest commit into a folder. Workers may be running."""
        stored = replace(self._settings, shards=self._committed_position().shards)
        back_up(self._cluster, self._topics, folder, self._name, stored)
        return Saved(folder, self._name, self._settings)

    def restore(self, folder: Path, start_at: str | None = None) -> str:
        """Fill an empty changelog from a backup, a saved model or a worker's store. Says where it resumes."""
        saved = Saved(folder, self._name, self._settings)
        front = saved.load(0)
        with self._writing() as writer:
            if (current := self.front_position()) and current.events:
                raise GinghamError(
                    f"{self._name} already has a model of {current.events:,} events in {self._changelog}. "
                    f"To replace it, first run `gingham reset {self._name}`."
                )
            if start_at:
                offsets, where = self._offsets_at(start_at), f"at {start_at}"
                front.frontier.go_live([])
            elif saved.position:
                offsets, where = self._offsets_of(saved.position), "where the backup left off"
            else:
                offsets, where = self._offsets_at("earliest"), self._resume_by_time(front)
            self._fill(writer, saved, front, offsets)
        return where

    def reshard(self, folder: Path) -> None:
        """Regroup the model into as many shards as the settings say, by way of a backup in the folder."""
        if self._committed_position().shards == self._settings.shards:
            raise GinghamError(
                f"{self._name} has {self._settings.shards} shards already. Change `shards` first."
            )
        with self._writing() as writer:
            saved = self.backup(folder)
            assert saved.position
            self._fill(writer, saved, saved.load(0), self._offsets_of(saved.position))

    def reset(self, start_at: str = "earliest") -> None:
        """Erase the model, so that a new one learns the inputs from `start_at`."""
        with self._writing() as writer:
            new = ((n, build_unit(self._name, self._settings, n)) for n in reversed(self._topics.units))
            self._replace(writer, new, self._offsets_at(start_at), records_of=lambda _: [])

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
            inputs = position.inputs | inputs_at(topics, offsets)
            writer.commit(replace(position, inputs=inputs, time=time.time()))
        return moved

    def _committed_position(self) -> Position:
        if (position := self.front_position()) and not position.unfinished:
            return position
        raise GinghamError(f"{self._name} has no model in {self._changelog}: no worker has run it yet.")

    @contextmanager
    def _writing(self) -> Iterator[Writer]:
        """Fence every unit's last owner, and give the front's writer."""
        # A worker that was killed stays in the group until its session ends.
        deadline = time.monotonic() + self._kafka.session_timeout + 1
        while self._topics.leases.name in dict(chain(*self._cluster.holders(self._topics.group).values())):
            if time.monotonic() > deadline:
                raise GinghamError(f"a worker is running {self._name}. Stop its workers first.")
            time.sleep(0.2)
        self._cluster.create_missing(self._topics.all)
        check_compacted(self._cluster, self._changelog)
        for unit in self._stored_units()[1:]:
            Writer(self._kafka, self._topics, unit).close()
        with closing(Writer(self._kafka, self._topics, 0)) as writer:
            writer.claim(Claim("upkeep", time.time()))
            yield writer

    def _stored_units(self) -> range:
        return range(self._cluster.describe([self._changelog])[self._changelog].partitions)

    def _fill(
        self, writer: Writer, saved: Saved, front: Pipeline[Any], offsets: dict[Partition, int]
    ) -> None:
        if saved.shards == self._settings.shards:
            new = ((n, saved.load(n) if n else front) for n in reversed(self._topics.units))
            self._replace(writer, new, offsets, saved.in_flight())
        else:
            outputs: list[dict[str, Outgoing]] = []
            self._replace(writer, saved.regrouped(front, outputs), offsets, outputs)

    def _replace(
        self,
        writer: Writer,
        new: Iterable[tuple[int, Pipeline[Any]]],
        offsets: dict[Partition, int],
        outputs: Iterable[Mapping[str, Outgoing]] = (),
        records_of: Callable[[Pipeline[Any]], list[Record]] = snapshot,
    ) -> None:
        """Write each unit in one transaction. The front comes last, and with it the outputs."""
        between = self._cluster.describe([self._topics.routed.name, self._topics.exchange.name])
        passed = self._cluster.ends(partitions_of(between), committed=False) if between else {}
        if len(stored := self._stored_units()) > 1:
            blank = self._position_of(build_unit(self._name, self._settings, 0), {})
            writer.commit(replace(blank, unfinished=True))
        for unit in stored[len(self._topics.units) :]:
            with closing(Writer(self._kafka, self._topics, unit)) as own:
                self._overwrite(own, unit, [])
                own.commit(blank)
        for unit, pipeline in new:
            if unit:
                routed, exchange = self._topics.routed.name, self._topics.exchange.name
                starts = {(routed, unit - 1): passed[routed, unit - 1]}
                others = {n: passed[exchange, n] for n in range(self._settings.shards) if n != unit - 1}
                position = self._position_of(pipeline, starts)
                with closing(Writer(self._kafka, self._topics, unit)) as own:
                    self._overwrite(own, unit, records_of(pipeline))
                    own.commit(replace(position, exchange=Input(between[exchange].id, others)))
            else:
                self._overwrite(writer, unit, records_of(pipeline))
                for each in outputs:
                    writer.publish(each)
                writer.commit(self._position_of(pipeline, offsets))
        for partition, offset in passed.items():
            if partition[0] == self._topics.routed.name:
                self._cluster.delete_before(partition, offset)

    def _overwrite(self, writer: Writer, unit: int, records: list[Record]) -> None:
        old: dict[bytes, bool] = {}
        for stored in read_to_end(self._cluster, (self._changelog, unit)):
            old.update((key, value is not None) for key, value in changes_of(stored))
        stale = {key: None for key, live in old.items() if live and key not in (CLAIM_KEY, POSITION_KEY)}
        writer.record((stale | dict(records)).items())

    def _position_of(self, pipeline: Pipeline[Any], offsets: dict[Partition, int]) -> Position:
        topics = self._cluster.describe(topic for topic, _ in offsets) if offsets else {}
        status = Raw(encode(pipeline.status()))
        return Position(inputs_at(topics, offsets), status, time.time(), shards=pipeline.shards)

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
