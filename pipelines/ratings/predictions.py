"""Predictions as they are published."""

from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...models.arrays import Floats, Integers
from ...models.compiled import uncounted
from ...models.ratings.arrays import Singles
from ...models.ratings.model import Forecast
from ...schemas.ratings_scale import Scale

DECIMALS = 4
PLACES = 6  # of a probability
NEWLINE, ZERO, POINT, COMMA, GAP, ODDS = b"\n0.,@#"
# A `Prediction`, with @ for each value and # for the probabilities.
WITH_LEVELS = b'{"user":@,"item":@,"predicted":@,"probabilities":[#],"rating":@}\n'
WITHOUT_LEVELS = WITH_LEVELS.replace(b"[#]", b"null")

Bytes = NDArray[np.uint8]

_encode_lines = msgspec.json.Encoder().encode_lines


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
    users: list[str], items: list[str], forecast: Forecast, ratings: Floats, scale: Scale
) -> list[bytes]:
    """msgspec writes each column, and a kernel deals the values out: a third of the cost of Structs."""
    lines = [
        *map(_encode_lines, (users, items)),
        *map(number_lines, (rounded(forecast.predicted, scale), ratings)),
    ]
    template, odds = WITHOUT_LEVELS, np.zeros((len(users), 0), np.float32)
    if forecast.probabilities is not None:
        template, odds = WITH_LEVELS, forecast.probabilities.copy()
    cursors = np.cumsum([0, *map(len, lines)])
    written = np.empty(cursors[-1] + len(users) * len(template) + odds.size * (PLACES + 3), np.uint8)
    size = _fill(
        np.frombuffer(template, np.uint8), np.frombuffer(b"".join(lines), np.uint8), cursors, odds, written
    )
    return written[: size - 1].tobytes().split(b"\n")


def number_lines(numbers: Floats) -> bytes:
    """What msgspec would write, in a quarter of the time if every number is a short one."""
    written = np.empty(len(numbers) * (DECIMALS + 6), np.uint8)
    size = (numbers.round(DECIMALS) == numbers).all() and _write_short(np.ascontiguousarray(numbers), written)
    return written[:size].tobytes() if size else _encode_lines(numbers.tolist())


@uncounted
def _write_short(numbers: Floats, written: Bytes) -> int:
    """Returns the length, or 0 unless all are from 0 to 1000."""
    at, unit = 0, np.uint32(10**DECIMALS)
    for number in numbers:
        if np.signbit(number) or number >= 1000:
            return 0
        digits = np.uint32(number * unit + 0.5)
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
def _fill(template: Bytes, lines: Bytes, cursors: Integers, odds: Singles, written: Bytes) -> int:
    """Write the template once for each row, taking each gap's value from the next line of its column."""
    at = 0
    for row in range(len(odds)):
        column = 0
        for byte in template:
            if byte == GAP:
                cursor = cursors[column]
                while lines[cursor] != NEWLINE:
                    written[at] = lines[cursor]
                    at, cursor = at + 1, cursor + 1
                cursors[column], column = cursor + 1, column + 1
            elif byte == ODDS:
                for level in range(odds.shape[1]):
                    digits = np.uint32(max(1.0, odds[row, level] * 10.0**PLACES + 0.5))
                    for place in range(PLACES + 1, 1, -1):
                        written[at + place] = ZERO + digits % np.uint32(10)
                        digits //= np.uint32(10)
                    written[at], written[at + 1], written[at + PLACES + 2] = ZERO + digits, POINT, COMMA
                    at += PLACES + 3
                at -= 1
            else:
                written[at] = byte
                at += 1
    return at
