"""A shard's Kafka transactions. The latest `Writer` of a shard fences every earlier one."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaException, TopicPartition
from msgspec.json import encode

from ..pipelines.base import Outgoing
from ..schemas.settings import KafkaSettings
from ..state.records import Change, in_pieces
from .changelog import CLAIM_KEY, POSITION_KEY, Claim, Position
from .clients import new_consumer, new_producer
from .topics import Topics

PATIENCE = 30.0  # seconds for one call. After that its outcome is unknown, and the shard restores.
TRANSACTION_TIMEOUT_MS = 300_000  # a transaction may span the first compilation, or a large slice's fit
MESSAGES_IN_PIECE = 2000


class Writer:
    def __init__(self, kafka: KafkaSettings, topics: Topics, unit: int) -> None:
        self._changelog = topics.changelog.name
        self._unit = unit
        self._id = topics.transactional_id(unit)
        self._outputs = {topic.role: topic.name for topic in (*topics.outputs, *topics.between_shards)}
        self._open = False
        outsider = new_consumer(kafka)  # never joins the group, but may record offsets for it
        self._group = outsider.consumer_group_metadata()
        outsider.close()
        self._producer = new_producer(
            kafka, {"transactional.id": self._id, "transaction.timeout.ms": TRANSACTION_TIMEOUT_MS}
        )
        self._producer.init_transactions(PATIENCE)

    def claim(self, claim: Claim) -> int:
        """Commit a barrier, and return its offset. Every earlier owner's last word lies before it."""
        return self._end((CLAIM_KEY, encode(claim)))

    def publish(self, outputs: Mapping[str, Outgoing]) -> None:
        for role, outgoing in outputs.items():
            self._produce(self._outputs[role], outgoing.keys, outgoing.values, outgoing.partitions)

    def record(self, changes: Iterable[Change]) -> None:
        for piece in in_pieces(list(changes)):
            keys, values = zip(*piece, strict=True)
            self._produce(self._changelog, keys, values, [self._unit] * len(piece))

    def commit(self, position: Position) -> tuple[Change, int]:
        """Commit what was published and recorded. Returns the position's own record, and its offset."""
        self._begin()
        # The offsets that count are in the position. These are for lag tools, and to notice a lost changelog.
        mirror = [TopicPartition(*at, offset, self._id) for at, offset in position.offsets.items()]
        if mirror:
            self._producer.send_offsets_to_transaction(mirror, self._group, PATIENCE)
        last = POSITION_KEY, encode(position)
        return last, self._end(last)

    def close(self) -> None:
        """An open transaction is left for the next owner to abort."""
        self._producer.purge(blocking=False)
        del self._producer

    def _begin(self) -> None:
        if not self._open:
            self._producer.begin_transaction()
            self._open = True

    def _produce(
        self, topic: str, keys: Sequence[Any], values: Sequence[Any], partitions: Sequence[int]
    ) -> None:
        """No Python runs for each message, and the GIL is free again after each piece."""
        self._begin()
        sent: list[None] = []
        while (start := len(sent)) < len(keys):
            piece = slice(start, start + MESSAGES_IN_PIECE)
            places = [partitions[piece]] if partitions else []
            try:
                sent.extend(map(self._producer.produce, repeat(topic), values[piece], keys[piece], *places))
            except BufferError:
                self._drain()
            self._producer.poll(0)

    def _drain(self) -> None:
        if self._producer.flush(PATIENCE):
            raise TimeoutError(f"Kafka took no messages for {PATIENCE:.0f} s")

    def _end(self, last: Change) -> int:
        self._begin()
        receipts: list[Any] = []
        key, value = last
        if len(self._producer):
            self._drain()
        self._producer.produce(
            self._changelog, value, key, self._unit, on_delivery=lambda *receipt: receipts.extend(receipt)
        )
        self._producer.commit_transaction(PATIENCE)
        self._open = False
        error, delivered = receipts
        if error:
            raise KafkaException(error)
        offset: int = delivered.offset()
        return offset
