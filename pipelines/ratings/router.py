"""The front of a sharded recommender: it reads the inputs, and deals their events out to the shards."""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from ...models.arrays import Flags, Integers, Records
from ...models.ratings.exchange import round_size
from ...schemas.pipeline import EVENTS, ROUTED
from ...schemas.ratings import ITEMS, RatingsSettings
from ...schemas.ratings_answers import RatingsStatus
from ...schemas.ratings_scale import Scale
from ...schemas.reading import Batch
from ...schemas.shards import NO_ROUND, Label, Parcel, cut, shards_of
from ..base import Pipeline
from .feedback import read_feedback

EVERY_SHARD = 0
ROUNDS_TO_SETTLE = 2  # a shard merges reports one round after they were made

_pack = msgspec.msgpack.Encoder().encode


class Router(Pipeline[RatingsSettings]):
    """A user's events go to that user's shard, and whatever concerns an item alone goes to every shard.

    It also cuts the stream into rounds, at whose ends the shards exchange what they know of items.
    """

    backlog_commit = 0.5  # shards see nothing before it is committed, and a commit here is cheap
    longest_between_ticks = 10.0  # so that a slow and steady stream ends its rounds too

    def __init__(self, name: str, settings: RatingsSettings) -> None:
        super().__init__(name, settings, settings.shards)
        self._scale = Scale.parse(settings.scale)
        self.serial = NO_ROUND
        self.ratings = 0
        self.round_began = 0  # counted in ratings
        self.last_end = NO_ROUND
        self.unsettled = 0  # rounds that must end before every shard knows what the others do

    def tick(self, idle: float) -> None:
        if self.unsettled:
            self._end_round()

    def status(self) -> RatingsStatus:
        fields = msgspec.structs.asdict(super().status())
        return RatingsStatus(
            **fields,
            scale=str(self._scale),
            users=0,
            items=0,
            rmse=None,
            mae=None,
            lists_due=0,
            change_points=0,
        )

    def _learn(self, role: str, batch: Batch[Any]) -> None:
        if role == EVENTS:
            shards, is_rating = self._address(batch)
        else:
            shards, is_rating = np.full(len(batch), EVERY_SHARD), np.zeros(len(batch), bool)
            if role != ITEMS:
                shards = shards_of(batch.column("user"), self.shards)
        columns, so_far = self._columns(role, batch), self.ratings + is_rating.cumsum()
        start = 0
        while start < len(batch):
            due = self.round_began + round_size(self.round_began, self.shards, self.settings.largest_block)
            part = slice(start, start := min(int(np.searchsorted(so_far, due)) + 1, len(batch)))
            self.serial += part.stop - part.start
            self.ratings, self.unsettled = int(so_far[start - 1]), ROUNDS_TO_SETTLE
            for shard in range(1, self.shards + 1):
                at = part.start + np.flatnonzero((shards[part] == shard) | (shards[part] == EVERY_SHARD))
                if len(at):
                    own = {name: column[at].tolist() for name, column in columns.items()}
                    parcel = Parcel(role, own, batch.times[at].tobytes(), so_far[at].tobytes())
                    self._send(shard, cut(self.serial, _pack(parcel)))
            if self.ratings >= due:
                self._end_round()

    def _columns(self, role: str, batch: Batch[Any]) -> dict[str, Records]:
        """The fields that any of the events has, but for their times."""
        columns = {}
        for name in self.settings.inputs[role].__struct_fields__:
            values = [] if name == "time" else batch.column(name)
            if values and (values[0] is not None or values.count(None) < len(values)):
                if name == "type":  # it may be any JSON, and only its text counts
                    values = [None if kind is None else f"{kind}" for kind in values]
                columns[name] = np.fromiter(values, object, len(values))
        return columns

    def _address(self, batch: Batch[Any]) -> tuple[Integers, Flags]:
        """Turn away what no shard would learn. For the rest: its shard, and whether it is a rating."""
        feedback, deletions = read_feedback(batch, self.settings, self._scale)
        shards, is_rating = shards_of(feedback.users, self.shards), np.ones(len(batch), bool)
        shards[[at for at in deletions if feedback.users[at] is None]] = EVERY_SHARD
        is_rating[deletions] = False
        return shards, is_rating

    def _end_round(self) -> None:
        self.serial += 1
        for shard in range(1, self.shards + 1):
            self._send(shard, [(Label(self.serial, previous_end=self.last_end).key(), b"")])
        self.last_end, self.round_began, self.unsettled = self.serial, self.ratings, self.unsettled - 1

    def _send(self, shard: int, messages: Iterable[tuple[str, bytes]]) -> None:
        keys, values = zip(*messages, strict=True)
        self._publish(ROUTED, keys, values, shard - 1)
