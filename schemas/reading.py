"""Reads messages as typed events. A bad event rejects only itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, compress
from operator import attrgetter
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from .columns import Columns
from .decoding import UNREADABLE, Decoder, Refusal, elements
from .envelopes import Debezium, Registry
from .events import MAX_MESSAGE_BYTES, OWN_MARK, DeadLetter, Event, Id, Message
from .paths import Path, pick
from .pipeline import EVENTS, PipelineSettings
from .shapes import Shape
from .times import EARLIEST, LATEST, MILLISECONDS_FROM, in_seconds, parse_time, time_reason

E = TypeVar("E", bound=Event)

ALONE = -1  # the place of an event that is not in an array
DEAD_LETTER_BYTES = 64 * 1024
DEAD_LETTER_TEXT = 500
NO_EVENTS = b"[]"


class Rejection(NamedTuple):
    origin: int
    place: int
    reason: str


@dataclass
class Batch(Generic[E]):
    """The events of some messages, in order, and the ones that were turned away."""

    messages: Sequence[Message]
    events: Sequence[E]
    origins: NDArray[np.intp]  # each event's index in `messages`
    places: NDArray[np.intp]  # and its index in that message's array
    times: NDArray[np.float64]  # epoch seconds; NaN if neither the event nor its message has one
    rejections: list[Rejection] = field(default_factory=list)
    skipped: int = 0  # events that were sound, or may have been, but are not wanted
    bodies: Sequence[bytes] = ()  # each message with its envelopes taken off
    _columns: dict[str, list[Any]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.events)

    def column(self, name: str) -> list[Any]:
        if isinstance(self.events, Columns):
            return self.events.column(name)
        if name not in self._columns:
            self._columns[name] = list(map(attrgetter(name), self.events))
        return self._columns[name]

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
        self.events, self._columns = list(compress(self.events, wanted.tolist())), {}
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
        split, parts = ALONE, None
        for origin, place, reason in sorted(self.rejections):
            message = self.messages[origin]
            original = message.value() or b""
            offset, index = message.offset(), None
            if place != ALONE:
                if origin != split:
                    split, parts = origin, elements(self.bodies[origin])
                original, index = parts[place] if isinstance(parts, list) else original, place
                if len(lines := getattr(message, "lines", ())):
                    offset, index = int(lines[place]), None
            letters.append(
                DeadLetter(
                    reason=reason[:DEAD_LETTER_TEXT].encode(errors="replace").decode(),
                    topic=message.topic(),
                    partition=message.partition(),
                    offset=offset,
                    index=index,
                    text=original[:DEAD_LETTER_TEXT].decode(errors="replace"),
                    original=original[:DEAD_LETTER_BYTES],
                    truncated=len(original) > DEAD_LETTER_BYTES,
                )
            )
        return letters


def as_floats(numbers: Sequence[float | None]) -> NDArray[np.float64]:
    """None becomes NaN."""
    return np.fromiter(numbers, float, len(numbers))


def event_type(settings: PipelineSettings, role: str = EVENTS) -> type[Event]:
    """The events of one input, with a field for their id if the settings name one."""
    event = settings.inputs[role]
    if role != EVENTS or not settings.event_id:
        return event
    extra: Any = [("event_id", Id | None, None)]
    extended: Any = msgspec.defstruct(event.__name__, extra, bases=(event,), kw_only=True, gc=False)
    return extended  # type: ignore[no-any-return]


def producer_names(settings: PipelineSettings, role: str = EVENTS) -> dict[str, str]:
    """The producer's name or path for each field that the settings give one for."""
    if role != EVENTS:
        return {}
    return settings.fields | ({"event_id": settings.event_id} if settings.event_id else {})


class Reader:
    """Reads one input of a pipeline: takes off envelopes, decodes, finds the fields, and reads the times."""

    def __init__(
        self, settings: PipelineSettings, role: str = EVENTS, fields: Mapping[str, str] | None = None
    ) -> None:
        """`fields` replaces the names that the settings give."""
        event = event_type(settings, role)
        names = producer_names(settings, role) if fields is None else fields
        self._shape = Shape(event, names, settings.filter if role == EVENTS else {})
        self._decoder = Decoder(self._shape.wire, Decoder(event, None), self._shape.wants)
        self._registry = Registry(settings.schema_registry) if settings.schema_registry else None
        self._debezium = None
        if role == EVENTS and settings.envelope == "debezium":
            self._debezium = Debezium(self._shape, erasable="op" in event.__struct_fields__)

    def read(self, messages: Sequence[Message]) -> Batch[Any]:
        """Raises only if a Schema Registry is away."""
        bodies = [message.value() or b"" for message in messages]
        refused = self._unwrap(messages, bodies)
        decoded = self._decoder.decode(bodies)
        for origin, refusal in refused.items():
            decoded[origin] = refusal
        batch = _spread(messages, bodies, decoded)
        if not self._shape.is_flat:
            self._flatten(batch)
        _read_times(batch)
        return batch

    def _unwrap(self, messages: Sequence[Message], bodies: list[bytes]) -> dict[int, Refusal]:
        """Put plain messages in the place of wrapped ones, and say which cannot be read at all."""
        refused: dict[int, Refusal] = {}
        if self._registry or self._debezium or max(map(len, bodies), default=0) > MAX_MESSAGE_BYTES:
            for origin, message in enumerate(messages):
                body = self._unwrapped(message, bodies[origin])
                if isinstance(body, Refusal):
                    refused[origin], body = body, NO_EVENTS
                bodies[origin] = body
        return refused

    def _unwrapped(self, message: Message, value: bytes) -> bytes | Refusal:
        if len(value) > MAX_MESSAGE_BYTES:
            return Refusal(f"the message is over {MAX_MESSAGE_BYTES:,} bytes. Split it.")
        body = self._registry.unwrap(value) if self._registry else value
        if self._debezium and isinstance(body, bytes) and not body.startswith(OWN_MARK):
            return self._debezium.unwrap(body, partial(self._key, message))
        return body

    def _key(self, message: Message, path: Path) -> Any:
        """The key as text or, given a path, a part of the JSON that it holds. None if there is none."""
        given = message.key() or b""
        key = self._registry.unwrap(given) if self._registry else given
        if isinstance(key, Refusal):
            return None
        try:
            if key == given and not path and not key.startswith(b'"'):
                return text if (text := key.decode()).isprintable() else None
            return pick(msgspec.json.decode(key), path)
        except UNREADABLE:
            return None

    def _flatten(self, batch: Batch[Any]) -> None:
        wires, origins, positions = batch.events, batch.origins, None
        if set(map(type, wires)) != {self._shape.wire}:  # `own_message` gave some as events already
            positions = [at for at, event in enumerate(wires) if type(event) is self._shape.wire]
            wires, origins = [wires[at] for at in positions], origins[positions]
        events = self._shape.flatten(
            wires, lambda path: [self._key(batch.messages[origin], path) for origin in origins.tolist()]
        )
        if positions is None:
            batch.events = events
        else:
            flattened = dict(zip(positions, events, strict=True))
            batch.events = [flattened.get(at, event) for at, event in enumerate(batch.events)]
        _remove_refusals(batch, set(map(type, events)))


def _spread(messages: Sequence[Message], bodies: list[bytes], decoded: list[Any]) -> Batch[Any]:
    """A batch of what each message holds, whether that is one event or an array."""
    origins, places = np.arange(len(decoded)), np.full(len(decoded), ALONE)
    types = set(map(type, decoded))
    if list in types:
        in_array = np.array([type(content) is list for content in decoded])
        arrays = [content if type(content) is list else (content,) for content in decoded]
        sizes = np.fromiter(map(len, arrays), np.intp, len(arrays))
        origins = np.repeat(origins, sizes)
        places = np.where(
            in_array[origins], np.arange(len(origins)) - (sizes.cumsum() - sizes)[origins], ALONE
        )
        decoded = list(chain.from_iterable(arrays))
        types = set(map(type, decoded))
    batch = Batch(messages, decoded, origins, places, np.empty(len(decoded)), bodies=bodies)
    _remove_refusals(batch, types)
    return batch


def _remove_refusals(batch: Batch[Any], types: set[type]) -> None:
    if Refusal not in types:
        return
    refused = np.array([type(event) is Refusal for event in batch.events])
    reasons = [refusal.reason for refusal in compress(batch.events, refused.tolist())]
    where = zip(batch.origins[refused].tolist(), batch.places[refused].tolist(), reasons, strict=True)
    batch.rejections += [Rejection(origin, place, why) for origin, place, why in where if why is not None]
    batch.skipped += reasons.count(None)
    batch.keep(~refused)


def _read_times(batch: Batch[Any]) -> None:
    given = [event.time for event in batch.events]
    numbers = given
    types = set(map(type, given))
    if str in types:
        parsed = {text: _number_of(text) for text in set(given) if type(text) is str}
        numbers = list(map(parsed.get, given, given))
    if types == {type(None)}:
        times, reasons = np.full(len(given), np.nan), {}
    else:
        times = as_floats(numbers)
        if not np.abs(times).max(initial=0) < MILLISECONDS_FROM:
            times = in_seconds(times)
        doubtful = np.flatnonzero(~((times >= EARLIEST) & (times < LATEST))).tolist()
        reasons = {at: time_reason(given[at]) for at in doubtful if given[at] is not None}
    if type(None) in types:
        sent = batch.sent
        times = np.where(np.isnan(times) & (sent < LATEST), sent, times)
    batch.times = times
    batch.reject(reasons)


def _number_of(text: str) -> float:
    try:
        return parse_time(text)
    except (ValueError, OverflowError):
        return np.inf
