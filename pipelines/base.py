"""What the worker, `replay`, notebooks and tests may ask of any pipeline."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

import msgspec

from ..models.stateful import Stateful
from ..schemas.errors import GinghamError
from ..schemas.events import DeadLetter, Message
from ..schemas.pipeline import DEAD_LETTERS, EVENTS, PipelineSettings, Status
from ..schemas.reading import Batch, Reader
from .frontier import Frontier
from .intake import EventIds, RecentRejections

S = TypeVar("S", bound=PipelineSettings)

encode = msgspec.json.Encoder().encode


@dataclass
class Outgoing:
    """The messages waiting for one output topic. A value of None is a tombstone."""

    keys: list[str | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    partitions: list[int] = field(default_factory=list)  # empty where the keys decide


def dead_letters(outputs: dict[str, Outgoing]) -> list[DeadLetter]:
    values = outputs.get(DEAD_LETTERS, Outgoing()).values
    return [msgspec.json.decode(value, type=DeadLetter) for value in values if value]


class Pipeline(Stateful, ABC, Generic[S]):
    """One named model between its topics.

    Its model depends on the order of events and of idle ticks alone: not on how messages are split
    into batches, nor on queries, refreshes or restores.
    """

    backlog_commit = 5.0  # seconds, at least. A row that changes many times between commits is written once.
    longest_between_ticks = math.inf  # seconds. After this, a tick comes even if no time was idle.

    def __init__(self, name: str, settings: S, shards: int = 1) -> None:
        """`shards` is how many this is one of, or routes to."""
        self._name = name
        self._settings = settings
        self._readers = {role: Reader(settings, role) for role in settings.inputs}
        self._outbox: dict[str, Outgoing] = {}
        self.identity = settings.identity()
        self.shards = self._shards = shards
        self.frontier = Frontier()
        self.events = 0
        self.rejected = 0
        self.skipped = 0
        self.recent_rejections = RecentRejections()
        self.event_ids = EventIds(settings.event_ids_remembered)

    @property
    def name(self) -> str:
        return self._name

    @property
    def settings(self) -> S:
        return self._settings

    @property
    def has_outputs(self) -> bool:
        return bool(self._outbox)

    def restored(self) -> None:
        if self.shards != self._shards:
            raise GinghamError(
                f"this model of {self.name} has {self.shards} shards, where {self._shards} are wanted. "
                f"`gingham restore {self.name} BACKUP` regroups a backup into as many as the settings say."
            )
        for key, wanted in self.settings.identity().items():
            if (stored := self.identity.get(key)) != wanted:
                raise GinghamError(
                    f"pipeline {self.name} was built with {key} = {stored!r}, and the settings say "
                    f"{wanted!r}. Set it back, or start a new model with `gingham reset {self.name}`."
                )

    def process(self, messages: Sequence[Message], role: str = EVENTS) -> None:
        """Learn each event in these messages, or send it to the dead letters."""
        self._take(self._readers[role].read(messages), role)

    def before_lulls(self, action: Callable[[], None]) -> None:
        """Call this whenever learning is about to go on for a while without the GIL."""

    def tick(self, idle: float) -> None:
        """Every input is caught up, and `idle` more seconds have passed with no event."""

    def refresh(self, pause: Callable[[], None] = lambda: None) -> bool:
        """Do a millisecond or so of the output work that can wait, and say whether more is waiting.

        `pause` is called between its stages, and may make queries.
        """
        return False

    def finish(self) -> None:
        """The stream has ended for good: close whatever is open."""

    def take_outputs(self) -> dict[str, Outgoing]:
        """The messages published since the last call, by topic suffix."""
        outputs, self._outbox = self._outbox, {}
        return outputs

    def status(self) -> Status:
        """Cheap enough to call at every commit."""
        return Status(
            pipeline=self.name,
            kind=self.settings.kind,
            events=self.events,
            rejected=self.rejected,
            skipped=self.skipped,
            reasons=self.recent_rejections.reasons(self.events),
        )

    def _take(self, batch: Batch[Any], role: str) -> None:
        if role == EVENTS:
            self.frontier.pass_over(batch)
        if role == EVENTS and self.settings.event_id:
            self.event_ids.learn_once(batch, partial(self._learn, role))
        elif batch:
            self._learn(role, batch)
        if role == EVENTS:
            self.recent_rejections.note(batch, self.events)
            self.events += len(batch)
            self.frontier.record(batch)
        self.skipped += batch.skipped
        self.rejected += len(batch.rejections)
        letters = batch.dead_letters()
        self._publish(DEAD_LETTERS, [None] * len(letters), map(encode, letters))

    @abstractmethod
    def _learn(self, role: str, batch: Batch[Any]) -> None:
        """Learn the batch's events, calling `batch.reject` for those that cannot be."""

    def _publish(
        self,
        suffix: str,
        keys: Sequence[str | None],
        values: Iterable[bytes | None],
        partition: int | None = None,
    ) -> None:
        if keys and self.settings.topics.get(suffix) is not False:
            outgoing = self._outbox.setdefault(suffix, Outgoing())
            outgoing.keys += keys
            outgoing.values += values
            if partition is not None:
                outgoing.partitions += [partition] * len(keys)
