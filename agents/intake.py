"""Pulls a shard's input topics, in rounds.

A round asks the broker where every partition ends, and merges all messages up to those ends. So it waits
only for partitions that have unread messages, and an event that was acknowledged before another was sent
is learned first, whatever their partitions. Rounds are short when live, and long under a backlog.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, count, groupby, pairwise
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from ..schemas.errors import GinghamError
from .changelog import Input, inputs_at
from .clients import new_consumer
from .cluster import STALL, Cluster, Description, Partition, partitions_of
from .merge import Lane, merge
from .topics import Topic

MESSAGES_IN_PULL = 25_000
BUFFER_WEIGHT = 128 * 2**20  # about bytes, for all partitions. One that has more than its share is paused.
SHORT_QUEUE = {"queued.max.messages.kbytes": 4096, "fetch.max.bytes": 2**21}  # for one partition of parcels
LOOK_EVERY = 3.0  # seconds between checks for new partitions and recreated topics
SHORTEST_ROUND = 0.025  # seconds. A round has a fixed cost, and its outputs wait for a commit about as often.
LONGEST_LIVE_ROUND = 1.0  # seconds; after a longer one, the next is likely to be a backlog too
GO_BACK = "Start anew with `gingham reset`, and then go back to a backup with `gingham restore`."


@dataclass
class Fetch:
    """Messages in the order to learn them, as runs of one role, and where the inputs stand after them."""

    inputs: dict[str, Input]
    runs: list[tuple[str, Sequence[Message]]] = field(default_factory=list)
    caught_up: bool = False  # these messages end a brief round
    idle: float = 0  # seconds in which producers were silent
    exchange: Input | None = None  # see `Position`


class Intake:
    exchange = None  # see `Relay`

    def __init__(
        self,
        cluster: Cluster,
        pipeline: str,
        topics: Sequence[Topic],
        inputs: dict[str, Input],
        only: int | None = None,
    ) -> None:
        """`only` names the one partition to read, for a shard's part of the routed topic."""
        self._cluster = cluster
        self._pipeline = pipeline
        self._roles = {topic.name: topic.role for topic in topics}
        self._only = only
        self._stored = inputs
        self._topics: dict[str, Description] = {}
        self._lanes: dict[Partition, Lane] = {}
        self._paused: set[Partition] = set()
        self._consumer = new_consumer(cluster.kafka, None if only is None else SHORT_QUEUE)
        self._began = time.monotonic()
        self._stalled = 0.0  # seconds spent in fetches that brought nothing
        self._look()

    def fetch(self, patience: float) -> Fetch:
        """The next messages. With nothing to read, wait up to `patience` seconds for some."""
        if (started := time.monotonic()) - self._looked > LOOK_EVERY:
            self._look()
        lanes = list(self._lanes.values())
        if self._round_is_over():
            if not any(lane.messages for lane in lanes):
                self._pull(patience)
            self._begin_round()
        if any(not lane.finished and not lane.messages for lane in lanes):
            self._pull(0.1)
        messages, origins = merge(lanes)
        roles = [self._roles[topic] for topic, _ in self._lanes]
        kinds = np.array([roles.index(role) for role in roles])[origins]
        cuts = [*np.flatnonzero(np.diff(kinds, prepend=-1)).tolist(), len(messages)]
        runs = [(roles[kinds[start]], messages[start:stop]) for start, stop in pairwise(cuts)]
        self._stalled = 0 if runs or self._round_is_over() else self._stalled + time.monotonic() - started
        if self._stalled > STALL:
            raise TimeoutError(f"Kafka sent none of the waiting messages for {STALL:.0f} s")
        brief = time.monotonic() - self._began < LONGEST_LIVE_ROUND
        return Fetch(self.inputs, runs, self._round_is_over() and brief)

    @property
    def inputs(self) -> dict[str, Input]:
        # A topic that the settings no longer name keeps its place, in case they name it again.
        return self._stored | inputs_at(self._topics, {at: lane.offset for at, lane in self._lanes.items()})

    def awaits_a_commit(self) -> bool:
        """Whether a producer has sent messages that cannot be read yet. That is not silence."""
        written = self._cluster.ends(self._lanes, committed=False)
        return any(written[partition] > lane.end for partition, lane in self._lanes.items())

    def close(self) -> None:
        self._consumer.close()

    def _round_is_over(self) -> bool:
        return all(lane.finished for lane in self._lanes.values())

    def _begin_round(self) -> None:
        time.sleep(max(self._began + SHORTEST_ROUND - time.monotonic(), 0))
        self._began = time.monotonic()
        for partition, end in self._cluster.ends(self._lanes).items():
            self._lanes[partition].end = end

    def _look(self) -> None:
        found = self._cluster.describe(self._roles)
        known = self.inputs
        for topic in self._roles:
            if topic not in found or (topic in known and known[topic].id != found[topic].id):
                raise self._lost(
                    f"the topic {topic} was deleted or recreated, so {self._pipeline}'s place in it is lost.",
                    "Keep the model, and read the new topic from its start,",
                )
        if new := [
            at for at in partitions_of(found) if at not in self._lanes and self._only in (None, at[1])
        ]:
            for (topic, n), start in self._cluster.starts(new).items():
                offsets = known[topic].offsets if topic in known else {}
                self._lanes[topic, n] = Lane(offsets.get(n, start))
            self._lanes = dict(sorted(self._lanes.items()))
            self._consumer.incremental_assign([TopicPartition(*at, self._lanes[at].fetched) for at in new])
        self._topics, self._looked = found, time.monotonic()

    def _pull(self, timeout: float) -> None:
        self._limit_buffers()
        if (first := self._consumer.poll(timeout)) is None:
            return
        pulled = [first, *self._consumer.consume(MESSAGES_IN_PULL, 0)]
        notices = compress(count(), map(Message.error, pulled))
        for last, stop in pairwise([-1, *notices, len(pulled)]):
            for topic, of_topic in groupby(pulled[last + 1 : stop], Message.topic):
                for n, messages in groupby(of_topic, Message.partition):
                    self._lanes[topic, n].add(list(messages))  # type: ignore[index]
            if stop < len(pulled):
                self._notice(pulled[stop])

    def _notice(self, notice: Any) -> None:
        error, topic, n = notice.error(), notice.topic(), notice.partition()
        if error.code() == KafkaError._PARTITION_EOF:
            self._lanes[topic, n].fetched = max(self._lanes[topic, n].fetched, notice.offset())
            return
        self._look()
        if error.code() != KafkaError._AUTO_OFFSET_RESET:
            raise KafkaException(error)
        raise self._lost(
            f"offset {self._lanes[topic, n].fetched} of {topic}, partition {n}, is no longer in Kafka: "
            f"retention removed events before {self._pipeline} learned them.",
            "Raise the topic's retention, and accept the gap",
        )

    def _lost(self, cause: str, cure: str) -> GinghamError:
        if self._only is None:
            return GinghamError(f"{cause} {cure} with `gingham skip {self._pipeline}`.")
        return GinghamError(f"{cause} {GO_BACK}")

    def _limit_buffers(self) -> None:
        share = BUFFER_WEIGHT // len(self._lanes)
        for partition, lane in self._lanes.items():
            weight = lane.weights.sum()
            if weight > share and partition not in self._paused:
                self._paused.add(partition)
                self._consumer.pause([TopicPartition(*partition)])
            elif weight <= share // 2 and partition in self._paused:
                self._paused.remove(partition)
                self._consumer.resume([TopicPartition(*partition)])
