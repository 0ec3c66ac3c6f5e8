"""What every kind of event shares, and the limits on all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

from msgspec import Meta, Struct, json

MAX_ID_LENGTH = 256
MAX_MESSAGE_BYTES = 8 * 2**20
MAX_EVENTS_IN_MESSAGE = 100_000

# A longer integer is read as its digits, so that the limit on an id's length holds for it too.
SmallInteger = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | SmallInteger

OWN_MARK = b'["gingham",'


class Event(Struct, kw_only=True, gc=False, omit_defaults=True):
    time: Annotated[
        float | str | None,
        Meta(description="Epoch seconds or milliseconds, or ISO 8601. Defaults to the message's timestamp."),
    ] = None


def as_text(ids: Sequence[str | int]) -> list[str]:
    return [f"{name}" for name in ids]  # a third of the cost of calling `str`


def own_message(events: Sequence[Any]) -> bytes:
    """Events in gingham's own field names, as a message that every pipeline reads as it is.

    It is a JSON array that starts with "gingham", and no `fields`, `filter` or `envelope` applies to it.
    A string in place of an event stands for one that could not be read, and says why.
    """
    return OWN_MARK + json.encode(events)[1:] if events else b"[]"


class Message(Protocol):
    """The part of confluent-kafka's message that pipelines read, so that a fetch needs no copying."""

    def value(self) -> bytes | None: ...
    def key(self) -> bytes | None: ...
    def topic(self) -> str | None: ...
    def partition(self) -> int | None: ...
    def offset(self) -> int | None: ...
    def timestamp(self) -> tuple[int, int]: ...


@dataclass(slots=True)
class LocalMessage:
    """A message that did not come from Kafka. With no `sent_ms`, events without a time have none."""

    body: bytes | None
    source: str = "local"
    position: int = 0
    sent_ms: int = -1
    lane: int = 0
    label: bytes | None = None
    lines: Sequence[int] = ()  # the line of the file, or row of the frame, of each of its events

    def value(self) -> bytes | None:
        return self.body

    def key(self) -> bytes | None:
        return self.label

    def topic(self) -> str:
        return self.source

    def partition(self) -> int:
        return self.lane

    def offset(self) -> int:
        return self.position

    def timestamp(self) -> tuple[int, int]:
        return int(self.sent_ms >= 0), self.sent_ms


class DeadLetter(Struct):
    """An event that was not learned, and why."""

    reason: str
    topic: str | None
    partition: int | None
    offset: int | None
    index: Annotated[int | None, Meta(description="The event's place in its message, if that is an array.")]
    text: Annotated[str, Meta(description="The start of the original, for people to read.")]
    original: Annotated[bytes, Meta(description="The event's bytes, in base64.")]
    truncated: bool
