"""A pipeline in a folder: a store for each of its units, and the messages that were between them."""

import shutil
import time
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec

from ..pipelines.base import Outgoing, Pipeline
from ..pipelines.kinds import build_unit
from ..schemas.errors import GinghamError
from ..schemas.events import LocalMessage
from ..schemas.pipeline import EXCHANGE, ROUTED, PipelineSettings
from ..schemas.shards import label_of
from ..state.records import Recorder
from ..state.store import Store, saved_folder
from .changelog import CLAIM_KEY, POSITION_KEY, Position, changes_of, decode_position, overall, read_to_end
from .cluster import Cluster, Partition
from .replica import check_whole
from .topics import Topics, units

IN_FLIGHT = "in-flight"
MARKERS_WITHIN = 20.0  # seconds, for a committed transaction to show on all its partitions
MOST_REGROUPED_IN_FLIGHT = 2_000_000  # events; their outputs wait in memory


class Saved:
    """What `backup`, `replay` or a notebook wrote, or a worker's own store."""

    def __init__(self, folder: Path, name: str, settings: PipelineSettings) -> None:
        self._front = folder if (folder / "rocksdb").exists() else saved_folder(folder, name)
        if not (self._front / "rocksdb").exists():
            raise GinghamError(f"{folder} holds no saved model of a pipeline named {name}.")
        self._name, self._settings = name, settings
        front = self._position(0)
        self.shards = front.shards if front else 1
        if self.shards > 1 and not self._front.with_name(IN_FLIGHT).exists():
            raise GinghamError(f"{folder} holds only a part of {name}'s {self.shards} shards. Use a backup.")
        self.position = overall([front, *map(self._position, units(self.shards)[1:])])

    def load(self, unit: int) -> Pipeline[Any]:
        pipeline = build_unit(self._name, msgspec.structs.replace(self._settings, shards=self.shards), unit)
        with self._store(unit) as store:
            Recorder(pipeline).load(store.records())
        return pipeline

    def models(self) -> Iterator[Any]:
        """Each unit that holds users, once it has learned what was on its way to it."""
        for unit in units(self.shards)[self.shards > 1 :]:
            pipeline = self.load(unit)
            for role, message in self._in_flight():
                if (role, message.lane) == (ROUTED, unit - 1):
                    pipeline.process([message], ROUTED)
            yield pipeline

    def in_flight(self) -> Iterator[dict[str, Outgoing]]:
        for role, message in self._in_flight():
            yield {role: Outgoing([(message.label or b"").decode()], [message.body], [message.lane])}

    def regrouped(
        self, front: Pipeline[Any], outputs: list[dict[str, Outgoing]]
    ) -> Iterator[tuple[int, Pipeline[Any]]]:
        """The units that the settings call for. `outputs` gets those of the events that were in flight."""
        from ..pipelines.ratings.regroup import regroup

        if self.position and self.position.in_flight > MOST_REGROUPED_IN_FLIGHT:
            raise GinghamError(
                f"{self.position.in_flight:,} events had yet to reach their shards. Run {self._name} with "
                f"shards = {self.shards} until its lag is under {MOST_REGROUPED_IN_FLIGHT:,} first."
            )

        def models() -> Iterator[Any]:
            outputs.clear()  # each pass makes the same ones
            for model in self.models() if self.shards > 1 else [front]:
                outputs.append({role: out for role, out in model.take_outputs().items() if role != EXCHANGE})
                yield model

        return regroup(front, models, self._settings)  # type: ignore[arg-type]

    def _in_flight(self) -> Iterator[tuple[str, LocalMessage]]:
        if self.shards > 1:
            with Store(self._front.with_name(IN_FLIGHT)) as store:
                for _, record in store.records():
                    role, partition, key, value = msgspec.msgpack.decode(record)
                    yield role, LocalMessage(value, role, lane=partition, label=key)

    def _store(self, unit: int) -> Store:
        return Store(self._front.with_name(str(unit)) if unit else self._front)

    def _position(self, unit: int) -> Position | None:
        with self._store(unit) as store:
            check_whole(store)
            return decode_position(stored) if (stored := store.get(POSITION_KEY)) else None


def back_up(cluster: Cluster, topics: Topics, folder: Path, name: str, settings: PipelineSettings) -> None:
    """Copy the latest commit of each unit. The router's comes last, so that no shard is ahead of it."""
    if (folder / name).exists():
        raise GinghamError(f"{folder / name} already holds a model. Back up into a new folder.")
    unfinished = folder / f"{name}.unfinished"
    shutil.rmtree(unfinished, ignore_errors=True)
    positions = [
        _copy(cluster, (topics.changelog.name, unit), unfinished / str(unit))
        for unit in reversed(units(settings.shards))
    ]
    if settings.shards > 1:
        router: Any = build_unit(name, settings, 0)
        with Store(unfinished / "0") as store:
            Recorder(router).load(store.records())
        with Store(unfinished / IN_FLIGHT) as store:
            for number, message in enumerate(_in_flight(cluster, topics, router.serial, positions[:-1])):
                store.write([(b"m" + number.to_bytes(8), msgspec.msgpack.encode(message))])
    unfinished.rename(folder / name)


def _copy(cluster: Cluster, partition: Partition, folder: Path) -> Position:
    with Store(folder) as store:
        for records in read_to_end(cluster, partition):
            store.write(change for change in changes_of(records) if change[0] != CLAIM_KEY)
        store.compact()
        if not (position := store.get(POSITION_KEY)):
            raise GinghamError(f"shard {partition[1]} has yet to make its first commit. Try again shortly.")
    return decode_position(position)


def _in_flight(cluster: Cluster, topics: Topics, serial: int, shards: list[Position]) -> Iterator[Any]:
    """What the router had sent by `serial`, and the reports of those rounds, unless all had read them."""
    routed = {at: offset for position in shards for at, offset in position.offsets.items()}
    written, deadline = cluster.ends(routed, committed=False), time.monotonic() + MARKERS_WITHIN
    while any(end < written[at] for at, end in cluster.ends(routed).items()):
        if time.monotonic() > deadline:  # it may be the very commit that was copied
            raise GinghamError(
                f"a transaction on {topics.routed.name} is still open. Try again once a worker is running."
            )
        time.sleep(0.05)
    reports = sorted(
        pair for position in shards if position.exchange for pair in position.exchange.offsets.items()
    )
    unread = {
        (topics.exchange.name, n): next(pairs)[1] for n, pairs in groupby(reports, lambda pair: pair[0])
    }
    for role, starts in ((ROUTED, routed), (EXCHANGE, unread)):
        for partition, start in starts.items():
            for records in read_to_end(cluster, partition, start, committed=role == ROUTED):
                for record in records:
                    if label_of(record.key()).serial <= serial:
                        yield role, partition[1], record.key(), record.value()
