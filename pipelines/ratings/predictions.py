"""Predictions as they are published."""

from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from ...models.arrays import Floats, Integers
from ...models.compiled import inlined, uncounted
from ...models.ratings.arrays import Singles
from ...models.ratings.model import Forecast
from ...schemas.ratings_scale import Scale
from ...state.lookup import Bytes, spell

DECIMALS = 4
PLACES = 6  # of a probability, which is written as two triples
NEWLINE, ZERO, POINT, COMMA, CLOSE = b"\n0.,]"
# The text of a `Prediction` around its values.
TEXT = b'{"user":', b',"item":', b',"predicted":', b',"probabilities":', b"[", b"null", b',"rating":', b"}"
USER, ITEM, PREDICTED, PROBABILITIES, OPEN, NULL, RATING, END = (np.frombuffer(t, np.uint8) for t in TEXT)
TRIPLES = np.frombuffer(b"".join(b"%03d" % n for n in range(1000)), np.uint8).reshape(1000, 3)
ARRAY, BINARY = b"\xdd", 0xC5  # MessagePack's marks, which a length of four bytes and of two follows


def rounded(ratings: Floats, scale: Scale) -> Floats:
    """To a ten-thousandth of a step or finer. Amounts may be of any size, and keep every digit."""
    if not scale.step:
        return ratings
    return ratings.round(DECIMALS - min(0, int(np.floor(np.log10(2 * scale.step)))))


def rounded_probabilities(probabilities: Singles | None, count: int) -> Any:
    if probabilities is None:
        return repeat(None, count)
    return probabilities.astype(float).round(PLACES).clip(10.0**-PLACES).tolist()


def encode_predictions(
    users: Bytes, items: Bytes, forecast: Forecast, ratings: Floats, scale: Scale
) -> list[bytes]:
    """Each column is lines of JSON, and a kernel deals the values out: a sixth of the cost of Structs."""
    count = len(ratings)
    lines = [users, items, *map(number_lines, (rounded(forecast.predicted, scale), ratings))]
    odds = (
        np.zeros((count, 0), np.float32) if forecast.probabilities is None else forecast.probabilities.copy()
    )
    cursors = np.cumsum([0, *map(len, lines)])
    written = np.empty(5 + cursors[-1] + count * sum(map(len, TEXT)) + odds.size * (PLACES + 3), np.uint8)
    written.data[:5] = ARRAY + count.to_bytes(4)
    size = _fill(np.concatenate(lines), cursors, odds, written[5:])
    messages: list[bytes] = msgspec.msgpack.decode(written.data[: 5 + size])
    return messages


def number_lines(numbers: Floats) -> Bytes:
    """What msgspec would write, in a quarter of the time if every number is a short one."""
    written = np.empty(len(numbers) * (DECIMALS + 6), np.uint8)
    size = _write_short(np.ascontiguousarray(numbers), written)
    return written[:size] if size else spell(numbers.tolist())


@uncounted
def _write_short(numbers: Floats, written: Bytes) -> int:
    """Returns the length, or 0 unless all are from 0 to 1000 and have few decimals."""
    at, unit = 0, np.uint32(10**DECIMALS)
    for number in numbers:
        if np.signbit(number) or not number < 1000:
            return 0
        digits = np.uint32(number * unit + 0.5)
        if digits / unit != number:
            return 0
        point = at + 1 + (number >= 10) + (number >= 100)
        for place in range(point + DECIMALS, at - 1, -1):
            if place != point:
                written[place], digits = ZERO + digits % np.uint32(10), digits // np.uint32(10)
        written[point], at = POINT, point + DECIMALS
        while written[at] == ZERO and at > point + 1:
            at -= 1
        written[at + 1], at = NEWLINE, at + 2
    return at


@uncounted
def _fill(lines: Bytes, cursors: Integers, odds: Singles, written: Bytes) -> int:
    """Write each message as a MessagePack string of bytes, since an array of those is quick to cut up."""
    at = 0
    for row in range(len(odds)):
        start = at = at + 3
        at = _copy_line(written, _put(written, at, USER), lines, cursors, 0)
        at = _copy_line(written, _put(written, at, ITEM), lines, cursors, 1)
        at = _copy_line(written, _put(written, at, PREDICTED), lines, cursors, 2)
        at = _put(written, at, PROBABILITIES)
        at = _write_odds(written, at, odds[row]) if odds.shape[1] else _put(written, at, NULL)
        at = _put(written, _copy_line(written, _put(written, at, RATING), lines, cursors, 3), END)
        written[start - 3], written[start - 2], written[start - 1] = BINARY, (at - start) >> 8, at - start
    return at


@inlined
def _put(written: Bytes, at: int, text: Bytes) -> int:
    rest = written[at:]
    for k in range(len(text)):
        rest[k] = text[k]
    return at + len(text)


@inlined
def _copy_line(written: Bytes, at: int, lines: Bytes, cursors: Integers, column: int) -> int:
    rest, line = written[at:], lines[cursors[column] :]
    for k in range(len(line)):
        if line[k] == NEWLINE:
            break
        rest[k] = line[k]
    cursors[column] += k + 1
    return at + k


@inlined
def _write_odds(written: Bytes, at: int, odds: Singles) -> int:
    at, thousand = _put(written, at, OPEN), np.uint32(1000)
    for chance in odds:
        rest, digits = written[at:], np.uint32(max(1.0, chance * 10.0**PLACES + 0.5))
        rest[0], rest[1], rest[PLACES + 2] = ZERO + (digits >= 10**PLACES), POINT, COMMA
        for k in range(3):
            rest[2 + k], rest[5 + k] = (
                TRIPLES[digits // thousand % thousand, k],
                TRIPLES[digits % thousand, k],
            )
        at += PLACES + 3
    written[at - 1] = CLOSE
    return at
