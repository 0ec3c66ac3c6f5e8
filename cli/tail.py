"""`tail`: a topic onto standard output."""

import sys
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Any

import msgspec
from confluent_kafka import KafkaError, TopicPartition

from ..agents.clients import new_consumer
from ..agents.cluster import TIMEOUT, Cluster, partitions_of
from ..agents.topics import Topics
from ..schemas.decoding import UNREADABLE, codec_of
from ..schemas.errors import GinghamError
from ..schemas.pipeline import EVENTS
from ..schemas.settings import Settings
from .operating import open_cluster
from .options import Where

MESSAGES_IN_POLL = 10_000
POLL_SECONDS = 0.1


def tail(topic: str, follow: bool, last: int | None, where: Where) -> None:
    settings = where.settings()
    name, _, role = topic.partition(".")
    named = Topics(settings, name).named(role or EVENTS) if name in settings.pipelines else None
    for messages in read_topic(settings, named or topic, last, follow):
        sys.stdout.buffer.writelines(json_line(message.key(), message.value()) for message in messages)
        sys.stdout.flush()


def tombstone_line(key: str | None) -> bytes:
    return msgspec.json.encode({"key": key, "deleted": True})


def json_line(key: bytes | None, value: bytes | None) -> bytes:
    if value is None:
        return tombstone_line((key or b"").decode(errors="replace")) + b"\n"
    with suppress(*UNREADABLE, TypeError):
        codec = codec_of(value)
        if codec is msgspec.json:
            return msgspec.json.format(value.decode(), indent=-1).encode() + b"\n"
        return msgspec.json.encode(codec.decode(value)) + b"\n"
    return msgspec.json.encode({"base64": value}) + b"\n"


def read_topic(
    settings: Settings, topic: str, last: int | None = None, follow: bool = False
) -> Iterator[list[Any]]:
    """A topic's committed messages, up to where it ends now unless `follow` is set."""
    config = {"auto.offset.reset": "earliest", "log_level": 0}
    with open_cluster(settings) as cluster, closing(new_consumer(settings.kafka, config)) as consumer:
        partitions = partitions_of(cluster.describe([topic]))
        if not partitions:
            raise GinghamError(f"there is no topic {topic}. `gingham topics` lists those of the pipelines.")
        starts, ends = cluster.starts(partitions), cluster.ends(partitions)
        for partition in partitions:
            start, end = starts[partition], ends[partition]
            if last is None:
                yield from _read_range(consumer, cluster, TopicPartition(*partition, start), end)
                continue
            # Transaction markers and compaction leave gaps, so reach further back until there are enough.
            found: list[Any] = []
            reach = 2 * last
            while len(found) < last and reach:
                first = TopicPartition(*partition, max(end - reach, start))
                found = list(chain.from_iterable(_read_range(consumer, cluster, first, end)))
                reach = 4 * reach if first.offset > start else 0
            yield found[-last:]
        if follow:
            consumer.assign([TopicPartition(*partition, ends[partition]) for partition in partitions])
            while True:
                yield [message for message in _poll(consumer) if not message.error()]


def _read_range(consumer: Any, cluster: Cluster, first: TopicPartition, end: int) -> Iterator[list[Any]]:
    consumer.assign([first])
    heard = time.monotonic()
    while True:
        if polled := _poll(consumer):
            heard = time.monotonic()
            yield [message for message in polled if not message.error() and message.offset() < end]
            if polled[-1].offset() >= end:
                return
        elif time.monotonic() - heard > TIMEOUT:
            cluster.connect()


def _poll(consumer: Any) -> list[Any]:
    """Messages, and marks of a partition's end."""
    messages: list[Any] = consumer.consume(MESSAGES_IN_POLL, POLL_SECONDS)
    for message in messages:
        if message.error() and message.error().code() != KafkaError._PARTITION_EOF:
            raise GinghamError(f"cannot read {message.topic()}: {message.error().str()}")
    return messages
