"""The changelog: a pipeline's records in a compacted topic, with two records of the worker's own."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import msgspec
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, Message, TopicPartition

from ..schemas.errors import GinghamError
from ..schemas.pipeline import Status
from ..schemas.ratings_answers import RatingsStatus
from ..schemas.shards import combined
from ..state.records import Change
from .clients import UNCOMMITTED, new_consumer
from .cluster import TIMEOUT, Cluster, Description, Partition, UnreachableError, partitions_of

POSITION_KEY = b"\0position"  # ends every commit of the model
CLAIM_KEY = b"\0claim"  # the barrier that a new owner writes, and reads up to
RECORDS_IN_READ = 20_000


class Input(msgspec.Struct):
    """How far one topic has been learned."""

    id: str
    offsets: dict[int, int]  # the next one to read, by partition


class Position(msgspec.Struct, omit_defaults=True):
    inputs: dict[str, Input]
    status: msgspec.Raw  # the pipeline's, as JSON
    time: float
    url: str = ""  # where the worker that committed serves HTTP
    shards: int = 1  # of the whole pipeline
    exchange: Input | None = None  # how far a shard has merged the other shards' reports
    unfinished: bool = False  # the shards are being replaced, one at a time
    in_flight: int = 0  # of a whole pipeline: events that have been routed, and not yet learned

    @property
    def events(self) -> int:
        return msgspec.json.decode(self.status, type=Status).events

    @property
    def offsets(self) -> dict[Partition, int]:
        return {(topic, n): at for topic, read in self.inputs.items() for n, at in read.offsets.items()}


class Claim(msgspec.Struct):
    worker: str
    time: float


decode_position = msgspec.json.Decoder(Position).decode


def inputs_at(topics: dict[str, Description], offsets: dict[Partition, int]) -> dict[str, Input]:
    return {
        topic: Input(found.id, {n: offset for (name, n), offset in sorted(offsets.items()) if name == topic})
        for topic, found in topics.items()
    }


def overall(positions: Sequence[Position | None]) -> Position | None:
    """A whole pipeline's position, from those of all its units. It is as old as the oldest of them."""
    known = [position for position in positions if position]
    if len(known) < len(positions):
        return None
    front, *shards = known
    if not shards:
        return front
    router, *members = (msgspec.json.decode(position.status, type=RatingsStatus) for position in known)
    return msgspec.structs.replace(
        front,
        status=msgspec.Raw(msgspec.json.encode(combined(router, members))),
        time=min(position.time for position in known),
        in_flight=max(router.events - sum(status.events + status.rejected for status in members), 0),
    )


def lag(cluster: Cluster, position: Position) -> int:
    """How many offsets of the inputs lie beyond a position, plus the events on their way to a shard."""
    offsets = position.offsets
    ends = cluster.ends(partitions_of(cluster.describe(position.inputs)))
    return sum(max(end - offsets.get(at, 0), 0) for at, end in ends.items()) + position.in_flight


def check_compacted(cluster: Cluster, topic: str) -> None:
    policy = cluster.config(topic)["cleanup.policy"]
    if policy != "compact":
        raise GinghamError(
            f"the changelog {topic} has cleanup.policy={policy}, so Kafka would delete parts of the model. "
            "Set it to compact, with `gingham topics --apply`."
        )


class Tail:
    """Reads one changelog partition's committed records, in order."""

    def __init__(self, cluster: Cluster, partition: Partition, start: int, **config: Any) -> None:
        if start == OFFSET_BEGINNING:  # a new consumer would take half a second to find it
            start = cluster.starts([partition])[partition]
        self._consumer = new_consumer(cluster.kafka, config)
        self._consumer.assign([TopicPartition(*partition, start)])

    def read(self, timeout: float) -> tuple[list[Message], int | None]:
        """Some records, and how many of them came before the log's end, if that was reached."""
        first = self._consumer.poll(timeout)
        records: list[Message] = []
        end = None
        for message in [] if first is None else [first, *self._consumer.consume(RECORDS_IN_READ, 0)]:
            if (error := message.error()) is None:
                records.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                end = len(records)
            else:
                raise KafkaException(error)
        return records, end

    def close(self) -> None:
        self._consumer.close()


def changes_of(records: list[Any]) -> list[Change]:
    return [(record.key(), record.value()) for record in records]


def read_to_end(
    cluster: Cluster, partition: Partition, start: int = OFFSET_BEGINNING, committed: bool = True
) -> Iterator[list[Message]]:
    """A partition, in pieces, up to a point between two commits."""
    # The end shows only when a fetch comes back empty, which on a busy log takes a reader that never waits.
    config = {"fetch.wait.max.ms": 0} | ({} if committed else UNCOMMITTED)
    with closing(Tail(cluster, partition, start, **config)) as tail:
        while True:
            records, end = tail.read(3 * TIMEOUT)
            if not records and end is None:
                raise UnreachableError(f"Kafka stopped answering while {partition[0]} was being read.")
            yield records[:end]
            if end is not None:
                return


def last_position(cluster: Cluster, partition: Partition) -> Position | None:
    """The latest commit's position, found by reading ever more of the changelog's end."""
    first, end = cluster.starts([partition])[partition], cluster.ends([partition])[partition]
    start, span, found = end, 2, None
    while found is None and start > first:
        start, span = max(end - span, first), span * 16
        for records in read_to_end(cluster, partition, start):
            found = dict(changes_of(records)).get(POSITION_KEY, found)
    return decode_position(found) if found else None
