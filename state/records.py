"""A `Stateful` tree as keyed records: what RocksDB, the changelog and a backup all hold.

A key is an attribute's dotted path, a zero byte, and then:

    v + part            a plain value, or the blank row and length of `Rows`
    p + page number     a page of `Rows`, as raw bytes
    s + key + part      an entry of a `Shelf`

Numbers are four bytes, big-endian. A value is cut into parts that fit a Kafka record.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ..models.stateful import Rows, Shelf, Stateful, as_bytes
from ..schemas.errors import GinghamError
from .values import pack, unpack

FORMAT = 1
FORMAT_KEY = b"\0format"  # keys with an empty path belong to no model
PART_BYTES = 512 * 1024  # part of the format: a value's length tells how many parts it has
ROWS_AT_ONCE = 512  # so that copying them stays within the cache
RECORDS_IN_PIECE, BYTES_IN_PIECE = 512, 256 * 1024
NUMBER = np.dtype(">u4")
VALUE, PAGE, ENTRY = b"\0v", b"\0p", b"\0s"

Record = tuple[bytes, bytes]
Change = tuple[bytes, bytes | None]  # None deletes the key


def check_format(stored: bytes | None) -> None:
    if stored is not None and unpack(stored) > FORMAT:
        raise GinghamError(
            f"the stored model has format {unpack(stored)}, and this gingham reads up to format {FORMAT}. "
            "Upgrade gingham, or go back to a backup with `gingham restore`."
        )


def in_pieces(changes: list[Change]) -> Iterator[list[Change]]:
    """Kafka's client and RocksDB hold the GIL through a write, so each gets under a millisecond's worth."""
    for start in range(0, len(changes), RECORDS_IN_PIECE):
        some = changes[start : start + RECORDS_IN_PIECE]
        sizes = [len(value or b"") for _, value in some]
        if sum(sizes) <= BYTES_IN_PIECE:
            yield some
            continue
        cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // BYTES_IN_PIECE)) + 1
        yield from (some[first:stop] for first, stop in pairwise([0, *cuts.tolist(), len(some)]))


class Recorder:
    """Loads one tree from its records, and then reports how those records change."""

    def __init__(self, root: Stateful) -> None:
        self._root = root
        self._values: dict[bytes, bytes] = {}  # each plain value as last reported
        self._parts: dict[bytes, int] = {}  # how many parts each value or entry has
        self._pages: dict[bytes, int] = {}  # and how many pages each table
        self.stored = False  # whether it has loaded or reported anything

    def changes(self) -> list[Change]:
        """What changed since the last call, or since the load."""
        changes: list[Change] = [] if self.stored else [(FORMAT_KEY, pack(FORMAT))]
        self.stored = True
        for path, owner, name in _attributes(self._root):
            value = getattr(owner, name)
            if isinstance(value, Shelf):
                for key in sorted(value.touched):
                    changes += self._cut(path + ENTRY + pack(key), pack(value[key]) if key in value else b"")
                value.touched.clear()
                continue
            if isinstance(value, Rows):
                changes += self._changed_pages(path + PAGE, value)
            packed = _pack_attribute(value)
            if packed != self._values.get(path):
                self._values[path] = packed
                changes += self._cut(path + VALUE, packed)
        return changes

    def load(self, records: Iterable[Record]) -> None:
        """Fill a newly built tree from records in key order. With none, it stays as it is."""
        groups: dict[bytes, bytearray] = defaultdict(bytearray)  # each becomes a table without being copied
        for key, value in records:
            if key == FORMAT_KEY:
                check_format(value)
                self.stored = True
            elif key[0]:
                groups[key[: -NUMBER.itemsize]] += value
        if not groups:
            return
        entries: dict[bytes, dict[Any, Any]] = defaultdict(dict)
        for stem in list(groups):
            path, _, rest = stem.partition(b"\0")
            if stem.startswith(path + ENTRY):
                entries[path][unpack(rest[1:])] = unpack(self._join(stem, groups.pop(stem)))
        for path, owner, name in _attributes(self._root):
            current = getattr(owner, name)
            if isinstance(current, Shelf):
                current.contents, current.touched = entries[path], set()
            elif path + VALUE in groups:
                self._values[path] = self._join(path + VALUE, groups.pop(path + VALUE))
                if isinstance(current, Rows):
                    self._fill(current, path, groups.pop(path + PAGE, bytearray()))
                else:
                    setattr(owner, name, unpack(self._values[path]))
        _announce(self._root)

    def _cut(self, stem: bytes, packed: bytes) -> list[Change]:
        parts = [packed[start : start + PART_BYTES] for start in range(0, len(packed), PART_BYTES)]
        stale = _deletions(stem, len(parts), self._parts.pop(stem, 0))
        if parts:
            self._parts[stem] = len(parts)
        return [(stem + n.to_bytes(NUMBER.itemsize), part) for n, part in enumerate(parts)] + stale

    def _join(self, stem: bytes, parts: bytearray) -> bytes:
        self._parts[stem] = -(-len(parts) // PART_BYTES)
        return bytes(parts)

    def _changed_pages(self, stem: bytes, rows: Rows) -> list[Change]:
        count = -(-len(rows) // rows.page)
        stale = _deletions(stem, count, self._pages.get(stem, 0))
        self._pages[stem] = count
        touched = np.flatnonzero(rows.touched)
        rows.touched[touched] = False
        return _pages(stem, rows, touched) + stale

    def _fill(self, rows: Rows, path: bytes, content: bytearray) -> None:
        rows.blank, rows.page, size = unpack(self._values[path])
        if len(content) != size * rows.blank.nbytes:
            raise GinghamError(f"the stored table {path.decode()} is incomplete.")
        rows.adopt(np.frombuffer(content, rows.blank.dtype).reshape(size, *rows.blank.shape[1:]))
        self._pages[path + PAGE] = -(-size // rows.page)


def snapshot(root: Stateful) -> list[Record]:
    """Every record of a tree, in key order. This disturbs no `Recorder`."""
    fresh = Recorder(root)
    records: list[Any] = [(FORMAT_KEY, pack(FORMAT))]
    for path, owner, name in _attributes(root):
        value = getattr(owner, name)
        if isinstance(value, Shelf):
            for key, entry in value.contents.items():
                records += fresh._cut(path + ENTRY + pack(key), pack(entry))
            continue
        if isinstance(value, Rows):
            records += _pages(path + PAGE, value, np.arange(len(value)))
        records += fresh._cut(path + VALUE, _pack_attribute(value))
    return sorted(records)


def _attributes(owner: Stateful, prefix: bytes = b"") -> Iterator[tuple[bytes, Stateful, str]]:
    for name, value in vars(owner).items():
        if name.startswith("_"):
            continue
        if isinstance(value, Stateful):
            yield from _attributes(value, prefix + name.encode() + b".")
        else:
            yield prefix + name.encode(), owner, name


def _announce(owner: Stateful) -> None:
    for name, value in list(vars(owner).items()):
        if isinstance(value, Stateful) and not name.startswith("_"):
            _announce(value)
    owner.restored()


def _pack_attribute(value: Any) -> bytes:
    return pack([value.blank, value.page, len(value)] if isinstance(value, Rows) else value)


def _deletions(stem: bytes, start: int, stop: int) -> list[Change]:
    return [(stem + n.to_bytes(NUMBER.itemsize), None) for n in range(start, stop)]


def _pages(stem: bytes, rows: Rows, touched: np.ndarray) -> list[Change]:
    if not len(touched):
        return []
    content = as_bytes(rows.data)
    if rows.page == 1:
        numbers, values = touched, []
        for start in range(0, len(touched), ROWS_AT_ONCE):
            values += _lines(content[touched[start : start + ROWS_AT_ONCE]])
    else:
        numbers = touched // rows.page
        numbers = numbers[np.diff(numbers, prepend=-1) > 0]
        values = [content[start : start + rows.page].tobytes() for start in (numbers * rows.page).tolist()]
    stems = np.broadcast_to(np.frombuffer(stem, np.uint8), (len(numbers), len(stem)))
    keys = _lines(np.hstack([stems, as_bytes(numbers.astype(NUMBER))]))
    return list(zip(keys, values, strict=True))


def _lines(matrix: np.ndarray) -> list[bytes]:
    lines: list[bytes] = np.ascontiguousarray(matrix).view(f"V{matrix.shape[1]}").ravel().tolist()
    return lines
