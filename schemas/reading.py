"""Reads messages as typed events. A bad event rejects only itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from .events import MAX_EVENTS_IN_MESSAGE, MAX_MESSAGE_BYTES, DeadLetter, Event, Message
from .times import EARLIEST, LATEST, MILLISECONDS_FROM, parse_time

E = TypeVar("E", bound=Event)

ALONE = -1  # the place of an event that is not in an array
DEAD_LETTER_BYTES = 64 * 1024
DEAD_LETTER_TEXT = 500
UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)
# A MessagePack map or array starts with one of these bytes, and JSON never does.
MSGPACK_STARTS = frozenset([*range(0x80, 0xA0), *range(0xDC, 0xE0)])


def _codec(value: bytes) -> Any:
    return msgspec.msgpack if value and value[0] in MSGPACK_STARTS else msgspec.json


class Rejection(NamedTuple):
    origin: int
    place: int
    reason: str


@dataclass
class Batch(Generic[E]):
    """The events of some messages, in order, and the ones that were turned away."""

    messages: Sequence[Message]
    events: list[E]
    origins: NDArray[np.intp]  # each event's index in `messages`
    places: NDArray[np.intp]  # and its index in that message's array
    times: NDArray[np.float64]  # epoch seconds; NaN if neither the event nor its message has one
    rejections: list[Rejection] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.events)

    def column(self, name: str) -> list[Any]:
        return list(map(attrgetter(name), self.events))

    @cached_property
    def _sent(self) -> NDArray[np.float64]:
        stamps = np.array([message.timestamp()[1] for message in self.messages], float)
        return np.where(stamps < 0, np.nan, stamps / 1000)

    @property
    def sent(self) -> NDArray[np.float64]:
        """The timestamp of each event's message, in epoch seconds or NaN."""
        return self._sent[self.origins]

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        """Drop the other events, silently."""
        self.events = list(compress(self.events, wanted.tolist()))
        self.origins, self.places, self.times = self.origins[wanted], self.places[wanted], self.times[wanted]

    def reject(self, reasons: Mapping[int, str]) -> None:
        """Turn the events at these positions into dead letters. The later ones move up."""
        if not reasons:
            return
        self.rejections += [
            Rejection(int(self.origins[at]), int(self.places[at]), reason) for at, reason in reasons.items()
        ]
        wanted = np.ones(len(self), bool)
        wanted[list(reasons)] = False
        self.keep(wanted)

    def dead_letters(self) -> list[DeadLetter]:
        letters = []
        arrays: dict[int, list[msgspec.Raw]] = {}
        for origin, place, reason in sorted(self.rejections):
            message = self.messages[origin]
            original = message.value() or b""
            if place != ALONE:
                if origin not in arrays:
                    arrays[origin] = _codec(original).decode(original, type=list[msgspec.Raw])
                original = bytes(arrays[origin][place])
            letters.append(
                DeadLetter(
                    reason=reason[:DEAD_LETTER_TEXT],
                    topic=message.topic(),
                    partition=message.partition(),
                    offset=message.offset(),
                    index=None if place == ALONE else place,
                    text=original[:DEAD_LETTER_TEXT].decode(errors="replace"),
                    original=original[:DEAD_LETTER_BYTES],
                    truncated=len(original) > DEAD_LETTER_BYTES,
                )
            )
        return letters


class Reader(Generic[E]):
    """Decodes JSON or MessagePack messages that hold one event or an array of them."""

    def __init__(self, event: type[E], fields: Mapping[str, str] = {}) -> None:
        """`fields` maps an event's field to the producer's name for it."""
        renamed: Any = msgspec.defstruct(
            event.__name__,
            [(f.name, f.type, f.default) for f in msgspec.structs.fields(event) if f.name in fields],
            bases=(event,),
            rename=dict(fields),
            kw_only=True,
            gc=False,
        )
        self._event = renamed
        self._decode = {
            codec: codec.Decoder(renamed | list[renamed], strict=False).decode
            for codec in (msgspec.json, msgspec.msgpack)
        }

    def read(self, messages: Sequence[Message]) -> Batch[E]:
        values: list[Any] = [message.value() for message in messages]
        batch = self._read_plain(messages, values) or self._read_any(messages, values)
        _read_times(batch)
        return batch

    def _read_plain(self, messages: Sequence[Message], values: list[bytes]) -> Batch[E] | None:
        """The usual fetch, in which every message is one sound JSON event, with no Python loop."""
        try:
            if not values[0].startswith(b"{") or max(map(len, values)) > MAX_MESSAGE_BYTES:
                return None
            events = list(map(self._decode[msgspec.json], values))
        except (*UNREADABLE, TypeError, AttributeError, IndexError):
            return None
        if list in set(map(type, events)):
            return None
        return Batch(messages, events, np.arange(len(events)), np.full(len(events), ALONE), np.empty(0))

    def _read_any(self, messages: Sequence[Message], values: list[bytes | None]) -> Batch[E]:
        events: list[E] = []
        origins: list[int] = []
        places: list[int] = []
        rejections: list[Rejection] = []
        for origin, value in enumerate(values):
            found, at, reasons = self._read_message(value or b"")
            events += found
            places += at
            origins += [origin] * len(found)
            rejections += [Rejection(origin, place, reason) for place, reason in reasons.items()]
        where = np.array(origins, np.intp), np.array(places, np.intp)
        return Batch(messages, events, *where, np.empty(0), rejections)

    def _read_message(self, value: bytes) -> tuple[Sequence[E], Sequence[int], dict[int, str]]:
        """A message's sound events, their places, and the reason for each other place."""
        if not value:
            return (), (), {ALONE: "the message is empty"}
        if len(value) > MAX_MESSAGE_BYTES:
            return (), (), {ALONE: f"the message is over {MAX_MESSAGE_BYTES:,} bytes. Split it."}
        codec = _codec(value)
        try:
            decoded = self._decode[codec](value)
        except UNREADABLE as error:
            try:
                decoded = codec.decode(value, type=list[msgspec.Raw])
            except UNREADABLE:
                return (), (), {ALONE: str(error)}
        if type(decoded) is not list:
            return (decoded,), (ALONE,), {}
        if len(decoded) > MAX_EVENTS_IN_MESSAGE:
            return (), (), {ALONE: f"the array has over {MAX_EVENTS_IN_MESSAGE:,} events. Split it."}
        if not decoded or type(decoded[0]) is not msgspec.Raw:
            return decoded, range(len(decoded)), {}
        events, reasons = {}, {}
        for place, element in enumerate(decoded):
            try:
                events[place] = codec.decode(element, type=self._event, strict=False)
            except UNREADABLE as error:
                reasons[place] = str(error)
        return list(events.values()), list(events), reasons


def _read_times(batch: Batch[Any]) -> None:
    given = batch.column("time")
    numbers = given
    if str in set(map(type, given)):
        parsed = {text: _number_of(text) for text in set(given) if type(text) is str}
        numbers = [parsed.get(time, time) for time in given]
    times = np.array(numbers, float)
    times = np.where(np.abs(times) >= MILLISECONDS_FROM, times / 1000, times)
    doubtful = np.flatnonzero(~((times >= EARLIEST) & (times < LATEST))).tolist()
    reasons = {
        at: f"time {given[at]!r:.60} is not epoch seconds, epoch milliseconds or ISO 8601 from 1900 to 2199"
        for at in doubtful
        if given[at] is not None
    }
    if len(doubtful) > len(reasons):
        sent = batch.sent
        times = np.where(np.isnan(times) & (sent < LATEST), sent, times)
    batch.times = times
    batch.reject(reasons)


def _number_of(text: str) -> float:
    try:
        return parse_time(text)
    except (ValueError, OverflowError):
        return np.inf
