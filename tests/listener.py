"""A pipeline that learns nothing but a list of its events, for tests of how events get in."""

import json
from typing import ClassVar, Literal

from gingham.pipelines.base import Pipeline
from gingham.schemas.events import Event, Id, LocalMessage
from gingham.schemas.pipeline import DEAD_LETTERS, EVENTS, PipelineSettings


class Opinion(Event, kw_only=True, gc=False):
    user: Id
    item: Id | None = None
    rating: float | None = None
    op: Literal["delete"] | None = None


class ListenerSettings(PipelineSettings, frozen=True, kw_only=True, tag="listener"):
    inputs: ClassVar = {EVENTS: Opinion}
    outputs = (DEAD_LETTERS,)
    compacted = ()
    fixed = ()


class Listener(Pipeline):
    def __init__(self, name="listener", settings=None, **keys):
        super().__init__(name, settings or ListenerSettings(**keys))
        self.heard = []
        self._letters = []

    def _learn(self, role, batch):
        batch.reject(
            {at: "over five" for at, rating in enumerate(batch.column("rating")) if (rating or 0) > 5}
        )
        self.heard += [(str(e.user), e.item and str(e.item), e.op or e.rating) for e in batch.events]

    def hear(self, *values):
        """Process one batch of messages, bytes, or values to send as JSON."""
        self.process([message(value) for value in values])
        return self

    @property
    def letters(self):
        if outgoing := self.take_outputs().get(DEAD_LETTERS):
            self._letters += map(json.loads, outgoing.values)
        return self._letters

    @property
    def reasons(self):
        return [letter["reason"] for letter in self.letters]


def message(value, **where):
    if isinstance(value, LocalMessage):
        return value
    return LocalMessage(value if isinstance(value, bytes | None) else json.dumps(value).encode(), **where)


def rated(user="u", item="i", rating=4, **more):
    return {"user": user, "item": item, "rating": rating, **more}
