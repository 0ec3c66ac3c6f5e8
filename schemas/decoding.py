"""Bytes to typed objects, at msgspec's speed for sound messages and with a reason for each other event."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

import msgspec

from .events import MAX_EVENTS_IN_MESSAGE, MAX_ID_LENGTH, OWN_MARK

UNREADABLE = (msgspec.MsgspecError, ValueError, OverflowError, RecursionError)
# A MessagePack map or array starts with one of these bytes, and JSON never does.
MSGPACK_STARTS = frozenset([*range(0x80, 0xA0), *range(0xDC, 0xE0)])
REGISTRY_MARK = b"\0"
SECOND_LOOK_BYTES = 2**20  # decoded with no type, an event can take 70 times its size
NOT_TOO_MANY = msgspec.Meta(max_length=MAX_EVENTS_IN_MESSAGE)
PLAIN_WORDS = {
    f"`str` of length <= {MAX_ID_LENGTH}": f"at most {MAX_ID_LENGTH} characters",
    "`str` of length >= 1": "at least one character",
    "`int | str`": "a string or an integer",
    "`int | str | null`": "a string or an integer",
    "`float`": "a number",
    "`float | null`": "a number",
}


class Refusal(NamedTuple):
    """What stands in the place of an event, or of a whole message, that cannot be read."""

    reason: str | None  # None if it is merely not wanted


SKIPPED = Refusal(None)
TOO_MANY = Refusal(f"the array has over {MAX_EVENTS_IN_MESSAGE:,} events. Split it.")


def codec_of(value: bytes) -> Any:
    return msgspec.msgpack if value and value[0] in MSGPACK_STARTS else msgspec.json


def each(function: Callable[[Any], Any], items: Sequence[Any], otherwise: Callable[[Any], Any]) -> list[Any]:
    """`function` of each item, or `otherwise` where that fails. No Python runs between the failures."""
    results: list[Any] = []
    rest = iter(items)
    while len(results) < len(items):
        try:
            results.extend(map(function, rest))
        except UNREADABLE:
            results.append(otherwise(items[len(results)]))
    return results


def elements(value: bytes) -> list[bytes] | Refusal | None:
    """The bytes of each event in an array. None if the message is not a well-formed array."""
    value = unmarked(value)
    try:
        found = codec_of(value).decode(value, type=Annotated[list[msgspec.Raw], NOT_TOO_MANY])
    except (msgspec.ValidationError, RecursionError) as error:
        return TOO_MANY if "of length" in str(error) else None
    except UNREADABLE:
        # Python's own parser takes the NaN and the lone surrogates that Python's own encoder writes.
        try:
            loose = json.loads(value.decode(errors="surrogateescape"))
        except UNREADABLE:
            return None
        if not isinstance(loose, list):
            return None
        return TOO_MANY if len(loose) > MAX_EVENTS_IN_MESSAGE else [json.dumps(one).encode() for one in loose]
    return list(map(bytes, found))


class Decoder:
    """Decodes JSON or MessagePack messages that hold one object, or an array of them, as `shape`."""

    def __init__(
        self, shape: Any, own: "Decoder | None", wanted: Callable[[Any], bool] | None = None
    ) -> None:
        """`own` decodes the messages that `own_message` wrote. `wanted` tests an event that does not fit."""
        self._shape = shape
        self._own = own or self
        self._wanted = wanted
        either = shape | Annotated[list[shape], NOT_TOO_MANY]
        codecs = (msgspec.json, msgspec.msgpack)
        self._message = {codec: codec.Decoder(either, strict=False).decode for codec in codecs}
        self._event = {codec: codec.Decoder(shape, strict=False).decode for codec in codecs}

    def decode(self, values: Sequence[bytes]) -> list[Any]:
        """For each message an object, a `Refusal`, or a list of those."""
        return each(self._message[codec_of(values[0])], values, self._decode_one) if values else []

    def _decode_one(self, value: bytes) -> Any:
        codec = codec_of(value)
        decoder = self._own if value.startswith(OWN_MARK) else self
        with suppress(*UNREADABLE):
            return decoder._message[codec](unmarked(value))
        parts = elements(value)
        if parts is None:
            return self._decode_event(value, codec)
        if isinstance(parts, Refusal):
            return parts
        own = value.startswith(OWN_MARK)
        return each(decoder._event[codec], parts, lambda part: decoder._decode_event(part, codec, own))

    def _decode_event(self, value: bytes, codec: Any, own: bool = False) -> Any:
        try:
            return self._event[codec](value)
        except msgspec.ValidationError as error:
            reason = _explain(error)
        except UNREADABLE as error:
            return Refusal(explain_malformed(value, error))
        if len(value) > SECOND_LOOK_BYTES:
            return Refusal(reason)
        try:
            document = codec.decode(value)
            if not isinstance(document, dict):
                return Refusal(document if own and isinstance(document, str) else reason)
            if self._wanted and not self._wanted(document):
                return SKIPPED
            return msgspec.convert(_with_long_integers_as_text(document), self._shape, strict=False)
        except msgspec.ValidationError as error:
            return Refusal(_explain(error) if "`int` " in reason else reason)
        except (*UNREADABLE, TypeError) as error:  # MessagePack allows a key that Python cannot hash
            return Refusal(explain_malformed(value, error))


def unmarked(value: bytes) -> bytes:
    return b"[" + value[len(OWN_MARK) :] if value.startswith(OWN_MARK) else value


def _with_long_integers_as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_long_integers_as_text(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return list(map(_with_long_integers_as_text, value))
    return str(value) if isinstance(value, int) and value.bit_length() > 63 else value


def missing(path: str) -> str:
    return f"the event has no {path}. If it goes by another name, give that name in the `fields` setting."


def _explain(error: msgspec.ValidationError) -> str:
    problem, _, where = str(error).partition(" - at `$")
    path = where.strip("`.")
    if match := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return missing(match[1])
    if match := re.fullmatch(r"Expected (.*?)(?:, got (.*))?", problem):
        wanted = PLAIN_WORDS.get(match[1], match[1])
        problem = f"must {'have' if wanted.startswith('at ') else 'be'} {wanted}"
        return f"{path or 'an event'} {problem}{f', not {match[2]}' if match[2] else ''}"
    return f"{path}: {problem}" if path else problem


def explain_malformed(value: bytes, error: Exception) -> str:
    if not value:
        return "the message is empty"
    if isinstance(error, RecursionError):
        return "the message is nested too deeply"
    if isinstance(error, UnicodeError) or "UTF-8" in str(error):
        return "the event holds text that is not UTF-8"
    if value.startswith(REGISTRY_MARK):
        return "the message seems to have Schema Registry framing. Set `schema_registry` to read it."
    if re.search(rb"[:\[,] ?(NaN|-?Infinity)\b", value):
        return "the event holds NaN or Infinity, which JSON does not allow"
    return f"the message is not one JSON or MessagePack value: {error}"
