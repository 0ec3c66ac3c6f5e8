"""One shard of a recommender: its own users, and what all the shards have learned about items."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from ...models.arrays import Integers
from ...models.ratings.reports import COMMON, ROW, Report
from ...models.stateful import Shelf
from ...schemas.columns import Columns
from ...schemas.events import Message
from ...schemas.pipeline import EVENTS, EXCHANGE, ROUTED
from ...schemas.ratings import ITEMS, Rating, RatingsSettings
from ...schemas.reading import Batch
from ...schemas.shards import Parcel, cut, label_of
from ...state.lookup import Spelled, spell
from ..base import encode
from .pipeline import RatingsPipeline

SPEAKER = 1  # the shard that announces change points, and counts the events that all shards get
ID_USED = "To send it again, give it a new event id."


class Written(msgspec.Struct, array_like=True):
    """A `Report` as it travels. Each shard numbers items in its own way."""

    items: memoryview  # their ids, a line of JSON each
    rows: memoryview
    common: bytes


class Member(RatingsPipeline):
    """Learns the routed topic. Before a round's end it must be given the other shards' previous reports."""

    backlog_commit = 10.0  # every commit rewrites the items that any shard has used

    def __init__(self, name: str, settings: RatingsSettings, number: int) -> None:
        super().__init__(name, msgspec.structs.replace(settings, event_id=None), settings.shards)
        self._number = number
        if number != SPEAKER:
            self.alarms.only_count()
        self._retries_count_once = bool(settings.event_id)
        self._reports: list[Written] = []
        self._run: Sequence[Parcel] = ()  # that is being learned
        self._so_far = np.zeros(0, np.int64)
        self.parts: list[bytes] = []  # of a parcel that has not all come
        self.ratings_so_far = 0  # of all shards, at this one's latest
        self.deleted: Shelf[str, bool] = Shelf()  # items, in this round. Older reports may still name them.

    def process(self, messages: Sequence[Message], role: str = ROUTED) -> None:
        parcels: list[tuple[Message, Parcel]] = []
        for message in messages:
            label = label_of(message.key())
            if label.previous_end is not None:
                self._open(parcels)
                self._end_round(label.serial)
                continue
            self.parts.append(message.value() or b"")
            if len(self.parts) == label.parts:
                whole, self.parts = bytearray().join(self.parts), []
                if role == EXCHANGE:
                    self._reports.append(msgspec.msgpack.decode(whole, type=Written))
                else:
                    parcels.append((message, msgspec.msgpack.decode(whole, type=Parcel)))
        self._open(parcels)

    def _open(self, parcels: list[tuple[Message, Parcel]]) -> None:
        for role, group in groupby(parcels, lambda pair: pair[1].role):
            carriers, run = zip(*group, strict=True)
            self._run, arrays = run, list(map(self._events_of, run))
            batch: Batch[Any] = Batch(
                messages=carriers,
                events=Columns.joined(arrays),
                origins=np.repeat(np.arange(len(run)), list(map(len, arrays))),
                places=np.concatenate([np.arange(len(array)) for array in arrays]),
                times=np.frombuffer(bytearray().join(parcel.times for parcel in run)),
            )
            self._so_far = np.frombuffer(b"".join(parcel.ratings_so_far for parcel in run), np.int64)
            self._take(batch, role)
        parcels.clear()

    def _events_of(self, parcel: Parcel, timed: bool = False) -> Columns:
        times = np.frombuffer(parcel.times)
        columns = parcel.columns | ({"time": times.tolist()} if timed else {})
        return Columns(self.settings.inputs[parcel.role], columns, len(times))

    def _learn(self, role: str, batch: Batch[Any]) -> None:
        """Only a shard that is full, or has other settings than the router had, rejects anything."""
        super()._learn(role, batch)
        if role == ITEMS and self._number != SPEAKER:
            batch.rejections.clear()
        if batch.rejections:
            batch.bodies = [encode(list(self._events_of(parcel, timed=True))) for parcel in self._run]
        if role == EVENTS and self._retries_count_once:
            batch.rejections = [one._replace(reason=f"{one.reason} {ID_USED}") for one in batch.rejections]

    def _end_round(self, serial: int) -> None:
        items, rows, common = self.model.report()
        written = Written(
            spell(self.items.names(items.tolist())).data, rows.view(np.uint8).data, common.tobytes()
        )
        keys, values = zip(*cut(serial, msgspec.msgpack.encode(written)), strict=True)
        self._publish(EXCHANGE, keys, values, self._number - 1)
        reports, self._reports = self._reports, []
        self.model.merge([self._read(report) for report in reports])
        self.deleted.clear()

    def _read(self, report: Written) -> Report:
        rows = np.frombuffer(report.rows, ROW)
        names: Sequence[str] = Spelled(report.items, len(rows))
        if self.deleted:
            kept = {at: name for at, name in enumerate(names) if name not in self.deleted}
            names, rows = list(kept.values()), rows[list(kept)]
        return Report(self.number_items(names), rows, np.frombuffer(report.common, COMMON)[0])

    def _stands_for(self, positions: Integers) -> Integers:
        so_far = self._so_far[positions]
        earlier, self.ratings_so_far = self.ratings_so_far, int(so_far[-1])
        return np.diff(so_far, prepend=earlier)

    def _delete(self, event: Rating, withdrawn: list[int]) -> None:
        if event.user is None:
            self.deleted[str(event.item)] = True
            self.events -= self._number != SPEAKER
        super()._delete(event, withdrawn)
