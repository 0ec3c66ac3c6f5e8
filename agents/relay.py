"""Pulls a shard's part of the routed topic, and holds each round's end back for the other shards' reports.

Reports are read uncommitted, so that no shard waits for another's commit. That is safe because a report
follows from the committed stream alone: one that was aborted is made again, the same, and read only once.
"""

import logging
import time
from collections import deque
from typing import Any

from confluent_kafka import KafkaException, Message, TopicPartition

from ..schemas.errors import GinghamError
from ..schemas.pipeline import EXCHANGE, ROUTED
from ..schemas.shards import NO_ROUND, label_of
from .changelog import Input
from .clients import UNCOMMITTED, new_consumer
from .cluster import Cluster, Partition, partitions_of
from .intake import GO_BACK, Fetch, Intake
from .topics import Topics

AWAIT_REPORTS = 0.1  # seconds, in one turn

log = logging.getLogger(__name__)


class Relay:
    def __init__(
        self,
        cluster: Cluster,
        pipeline: str,
        topics: Topics,
        shard: int,
        inputs: dict[str, Input],
        exchange: Input | None,
    ) -> None:
        topic, others = topics.exchange.name, [n for n in range(topics.shards) if n != shard - 1]
        found = cluster.describe([topic]).get(topic)
        if found is None or (exchange and exchange.id != found.id):
            raise GinghamError(f"the topic {topic} was deleted or recreated. {GO_BACK}")
        self.exchange = exchange or Input(found.id, dict.fromkeys(others, 0))
        self._cluster = cluster
        self._pipeline = pipeline
        self._inputs = [topic.name for topic in topics.inputs]
        self._input_ends: dict[Partition, int] = {}
        self._routed = topics.routed.name, shard - 1
        self._intake = Intake(cluster, pipeline, [topics.routed], inputs, only=shard - 1)
        self._fetched = Fetch(self._intake.inputs)
        self._waiting: deque[Any] = deque()  # what is left of that fetch
        self._reports: dict[int, deque[Any]] = {n: deque() for n in others}
        self._consumer = new_consumer(cluster.kafka, UNCOMMITTED | {"enable.partition.eof": False})
        self._consumer.assign([TopicPartition(topic, n, self.exchange.offsets[n]) for n in others])

    def fetch(self, patience: float) -> Fetch:
        """The next parcels, up to and with a round's end if its reports have come."""
        if not self._waiting:
            self._fetched = self._intake.fetch(patience)
            self._waiting.extend(message for _, run in self._fetched.runs for message in run)
        parcels: list[Message] = []
        previous = None
        while self._waiting and (previous := label_of(self._waiting[0].key()).previous_end) is None:
            parcels.append(self._waiting.popleft())
        runs: list[tuple[str, Any]] = [(ROUTED, parcels)] if parcels else []
        if previous is not None:
            reports = self._reports_of(previous, 0 if parcels else AWAIT_REPORTS)
            if reports is not None:  # in one fetch with the end, so that no commit comes between them
                runs += [(EXCHANGE, reports), (ROUTED, [self._waiting.popleft()])]
        return Fetch(self.inputs, runs, self._fetched.caught_up and not self._waiting, exchange=self.exchange)

    @property
    def inputs(self) -> dict[str, Input]:
        if not self._waiting:
            return self._fetched.inputs
        topic, n = self._routed
        return {topic: Input(self._fetched.inputs[topic].id, {n: self._waiting[0].offset()})}

    def awaits_a_commit(self) -> bool:
        """Whether anything was sent since the last call. A router that is away makes no silence."""
        ends = self._cluster.ends(partitions_of(self._cluster.describe(self._inputs)), committed=False)
        before, self._input_ends = self._input_ends, ends
        return ends != before or self._intake.awaits_a_commit()

    def close(self) -> None:
        self._intake.close()
        self._consumer.close()

    def _reports_of(self, serial: int, patience: float) -> list[Message] | None:
        """Every other shard's report of one round, in their order. None if some have yet to come."""
        if serial == NO_ROUND:
            return []
        deadline = time.monotonic() + patience
        while None in (found := [_first_copy(queue, serial) for queue in self._reports.values()]):
            if (message := self._consumer.poll(max(deadline - time.monotonic(), 0))) is None:
                return None
            if error := message.error():
                raise KafkaException(error)
            self._reports[message.partition() or 0].append(message)
        read = {parts[-1].partition(): parts[-1].offset() + 1 for parts in found if parts}
        self.exchange = Input(self.exchange.id, self.exchange.offsets | read)
        if not all(found):
            log.warning(
                "%s: a report of another shard is no longer in Kafka, and is left out", self._pipeline
            )
        return [part for parts in found for part in parts or ()]


def _first_copy(queue: deque[Any], serial: int) -> list[Any] | None:
    """The parts of the first whole copy of a report. Empty if it is lost, and None if it may yet come."""
    while queue and label_of(queue[0].key()).serial < serial:
        queue.popleft()
    parts: list[Any] = []
    for message in queue:
        label = label_of(message.key())
        if label.serial > serial:
            return []
        if label.serial == serial:
            parts = [*parts, message] if label.part else [message]  # a sender that died starts again
            if len(parts) == label.parts:
                return parts
    return None
