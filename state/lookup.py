"""A hash table from ids to numbers that takes a whole batch at once, without the GIL.

A Python dict waits for three cache misses on each id of a large population, and holds the GIL meanwhile.
"""

import secrets
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..models.arrays import Integers, Records
from ..models.compiled import kernel
from ..models.vectors import prefetch

UNKNOWN = -1
AHEAD = 12  # ids
NEWLINE, QUOTE = b'\n"'
MIXER = np.uint64(0x9E3779B97F4A7C15)
SLOT = np.dtype([("start", "i8"), ("tag", "u4"), ("number", "i4")])  # no id's text starts at 0

Bytes = NDArray[np.uint8]

_encode_lines = msgspec.json.Encoder().encode_lines


class Spelled(Sequence[Any]):
    """Ids as `spell` wrote them. They can be looked up without being read."""

    def __init__(self, lines: bytes | memoryview, count: int) -> None:
        self.lines = np.frombuffer(bytes(lines), np.uint8)
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: Any) -> Any:
        return msgspec.json.decode(self.lines.data[self._starts[at] : self._starts[at + 1]])

    def __iter__(self) -> Iterator[Any]:
        return iter(msgspec.json.Decoder().decode_lines(self.lines.data))

    @cached_property
    def _starts(self) -> Integers:
        return np.append(0, np.flatnonzero(self.lines == NEWLINE) + 1)


def spell(ids: Sequence[str | float]) -> Bytes:
    """A line of JSON for each id. Without its quotes, that is the same for `7` and for `"7"`."""
    return ids.lines if isinstance(ids, Spelled) else np.frombuffer(_encode_lines(ids), np.uint8)


class Lookup:
    """It has room for so many ids, in so many bytes, and never grows."""

    def __init__(self, ids: int, length: int) -> None:
        self._slots = np.zeros(1 << (2 * ids).bit_length(), SLOT)
        self._text = np.empty(length + 1, np.uint8)
        self._used = np.array([0, 1])  # slots, and bytes of text
        self._seed = secrets.randbits(63)  # so that nobody can choose ids that collide
        self.numbers: NDArray[Any] = self._slots["number"]  # by slot, and free to be changed

    def has_room(self, ids: int, length: int) -> bool:
        return bool(
            2 * (self._used[0] + ids) < len(self._slots) and self._used[1] + length <= len(self._text)
        )

    def slots(self, lines: Bytes, count: int, add: bool) -> Integers:
        """Each id's slot. A new id gets one, whose number is UNKNOWN, or if not to be added is UNKNOWN."""
        found = np.empty(count, np.int64)
        _probe(self._slots, self._text, self._used, self._seed, lines, add, found)
        return found


@kernel
def _probe(
    slots: Records, text: Bytes, used: Integers, seed: int, lines: Bytes, add: bool, found: Integers
) -> None:
    starts, stops, tags = np.empty_like(found), np.empty_like(found), np.empty(len(found), np.uint32)
    at, mask = 0, len(slots) - 1
    for n in range(len(found)):
        quoted, code = int(lines[at] == QUOTE), np.uint64(seed)
        starts[n] = at = at + quoted
        while lines[at + quoted] != NEWLINE:
            code = (code ^ np.uint64(lines[at])) * MIXER
            code ^= code >> np.uint64(32)
            at += 1
        stops[n], at, code = at, at + quoted + 1, code * MIXER
        found[n], tags[n] = np.int64(code >> np.uint64(32)) & mask, code
        prefetch(slots, found[n])
    for n in range(len(found)):
        prefetch(text, slots[found[min(n + AHEAD, len(found) - 1)]].start)
        place, start, length = found[n], starts[n], stops[n] - starts[n]
        while slots[place].start:
            if slots[place].tag == tags[n]:
                stored, same = slots[place].start, 0
                while same < length and text[stored + same] == lines[start + same]:
                    same += 1
                if same == length and text[stored + length] == NEWLINE:
                    break
            place = (place + 1) & mask
        if not slots[place].start and add:
            slots[place].start, slots[place].tag, slots[place].number = used[1], tags[n], UNKNOWN
            for k in range(length):
                text[used[1] + k] = lines[start + k]
            text[used[1] + length] = NEWLINE
            used[0], used[1] = used[0] + 1, used[1] + length + 1
        found[n] = place if slots[place].start else UNKNOWN
