"""What the router and the shards of one recommender say to each other.

The router is unit 0 and the shards are units 1 to N. Shard k reads partition k − 1 of the routed topic, and
writes its reports to that partition of the exchange topic.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from .events import as_text
from .ratings_answers import RatingsStatus

PART_BYTES = 512 * 1024  # Kafka refuses a message of a megabyte
NO_ROUND = 0


class Label(msgspec.Struct, array_like=True):
    """The key of every message in the routed and the exchange topic."""

    serial: int  # the router's count of what it had sent. A report has that of the message ending its round.
    part: int = 0
    parts: int = 1
    previous_end: int | None = None  # only on a round's end: the serial of the end before it, or NO_ROUND

    def key(self) -> str:
        return msgspec.json.encode(self).decode()


class Parcel(msgspec.Struct, array_like=True):
    """A run of one input's sound events, for one shard."""

    role: str
    columns: dict[str, list[Any]]  # by gingham's own field names. See `Columns`.
    times: bytes  # float64
    ratings_so_far: bytes  # int64: at each event, the count of ratings for all shards


_decode_label = msgspec.json.Decoder(Label).decode


def label_of(key: bytes | None) -> Label:
    return _decode_label(key or b"")


def cut(serial: int, content: bytes) -> Iterator[tuple[str, bytes]]:
    """The keys and values of the messages that carry something of any size."""
    starts = range(0, len(content), PART_BYTES)
    for part, start in enumerate(starts):
        yield Label(serial, part, len(starts)).key(), content[start : start + PART_BYTES]


def shards_of(ids: Sequence[str | int], shards: int) -> NDArray[np.int64]:
    """The shard, from 1, of each user. Stored models depend on this."""
    return np.fromiter(map(zlib.crc32, map(str.encode, as_text(ids))), np.int64, len(ids)) % shards + 1


def combined(router: RatingsStatus, shards: Sequence[RatingsStatus]) -> RatingsStatus:
    """The status of a whole recommender. Its `events` are those that shards have learned."""

    def total(name: str) -> int:
        return sum(getattr(status, name) for status in (router, *shards))

    def mean(name: str, power: int) -> float | None:
        scored = [(getattr(one, name), one.events) for one in shards if getattr(one, name) is not None]
        weight = sum(events for _, events in scored)
        total = math.fsum(value**power * events for value, events in scored)
        return math.pow(total / weight, 1 / power) if weight else None

    return msgspec.structs.replace(
        router,
        **{name: total(name) for name in ("rejected", "users", "lists_due")},
        change_points=shards[0].change_points,
        events=total("events") - router.events,
        reasons=list(dict.fromkeys(reason for status in (router, *shards) for reason in status.reasons)),
        items=max(status.items for status in shards),
        rmse=mean("rmse", 2),
        mae=mean("mae", 1),
    )
