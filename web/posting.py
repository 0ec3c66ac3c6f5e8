"""Puts events and erasures that came over HTTP on a pipeline's input, like any other producer."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from ..agents.clients import new_producer
from ..agents.cluster import DENIED, Partition
from ..agents.crew import Crew
from ..pipelines.ratings.feedback import read_feedback
from ..schemas.envelopes import RegistryAwayError
from ..schemas.events import LocalMessage
from ..schemas.http import Posted, Receipt, Unreadable
from ..schemas.pipeline import EVENTS
from ..schemas.ratings import RatingsSettings
from ..schemas.ratings_scale import Scale
from ..schemas.reading import ALONE, Batch, Reader
from ..schemas.settings import Settings
from .routes import HttpError

MAX_BODY_BYTES = 1_000_000  # a body is one Kafka message, and brokers take little more by default
PROBLEMS_SHOWN = 20
PARTITION = 0  # always the same, so that one client's requests keep their order
BY_KEY = -1
SMALL_BODY_BYTES = 4096  # quicker to read than to hand to a thread
LINGER_MS = 2  # for posts that come together to share one request to Kafka

# All in seconds.
DELIVER_WITHIN = 10.0
AWAIT_COMMIT = 5.0
LOOK_EVERY = 0.01

Delivery = asyncio.Future[Sequence[Any]]  # an error or None, the offset and the partition


class Poster:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._readers: dict[tuple[str, str], Reader] = {}
        # Threads of its own, so that no flood of posts can delay the worker's watch on its group.
        self._read_thread = ThreadPoolExecutor(1, "http-read")
        self._poll_thread = ThreadPoolExecutor(1, "http-poll")
        self._polling: asyncio.Task[None] | None = None
        self._delivered: list[tuple[Delivery, Sequence[Any]]] = []  # by the latest poll

    async def post(self, crew: Crew, role: str, body: bytes, key: str, wait: bool) -> Posted:
        """Send the body as it is, unless every event in it would be rejected."""
        batch = await self._rehearse(crew, role, body, key)
        problems = [
            Unreadable(None if place == ALONE else place, reason)
            for _, place, reason in sorted(batch.rejections)[:PROBLEMS_SHOWN]
        ]
        receipt = await self.send(crew, role, body, key, wait)
        return Posted(
            **msgspec.structs.asdict(receipt),
            queued=len(batch),
            skipped=batch.skipped,
            rejected=len(batch.rejections),
            problems=problems,
        )

    async def _rehearse(self, crew: Crew, role: str, body: bytes, key: str) -> Batch[Any]:
        def read() -> Batch[Any]:
            if (crew.name, role) not in self._readers:
                self._readers[crew.name, role] = Reader(settings, role)
            batch = self._readers[crew.name, role].read([message])
            if role == EVENTS and isinstance(settings, RatingsSettings):
                read_feedback(batch, settings, Scale.parse(settings.scale))
            return batch

        settings = self._settings.pipeline(crew.name)
        message = LocalMessage(body, sent_ms=int(time.time() * 1000), label=key.encode() if key else None)
        if not body:
            raise HttpError(400, "the body is empty. Send one event, or an array of them, as JSON.")
        quick = len(body) <= SMALL_BODY_BYTES and not settings.schema_registry
        try:
            batch = read() if quick else await asyncio.wrap_future(self._read_thread.submit(read))
        except RegistryAwayError as error:
            raise HttpError(503, str(error)) from None
        if batch.rejections and not len(batch):
            raise HttpError(400, f"nothing was sent: {min(batch.rejections).reason}")
        return batch

    async def send(self, crew: Crew, role: str, body: bytes, key: str = "", wait: bool = True) -> Receipt:
        if not (topic := crew.topics.named(role)):
            raise HttpError(404, f"the {role} topic of {crew.name} is turned off. Turn it on in `topics`.")
        delivery: Delivery = asyncio.Future()

        def delivered(error: KafkaError | None, message: Message) -> None:
            self._delivered.append((delivery, (error, message.offset(), message.partition())))

        try:
            # A compacted topic takes no message without a key, and keeps only the last one with each.
            self._producer.produce(
                topic, body, key or uuid.uuid4().hex, BY_KEY if key else PARTITION, on_delivery=delivered
            )
        except BufferError:
            raise HttpError(503, "Kafka is not keeping up, so nothing was sent. Try again shortly.") from None
        except KafkaException as refusal:
            raise self._failure(refusal.args[0], topic) from None
        if not self._polling or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        error, offset, partition = await asyncio.shield(delivery)
        if error:
            raise self._failure(error, topic)
        applied = await _committed(crew, topic, partition, offset, AWAIT_COMMIT if wait else 0)
        return Receipt(topic=topic, partition=partition, offset=offset, applied=applied)

    @cached_property
    def _producer(self) -> Producer:
        overrides = {
            "linger.ms": LINGER_MS,
            "log_level": 0,  # it would log an outage only at the next post, long after
            "message.max.bytes": 2 * MAX_BODY_BYTES,
            "message.timeout.ms": int(DELIVER_WITHIN * 1000),
        }
        return new_producer(self._settings.kafka, overrides)

    async def _poll(self) -> None:
        while len(self._producer):
            await asyncio.wrap_future(self._poll_thread.submit(self._producer.poll, 0.1))
            while self._delivered:
                delivery, outcome = self._delivered.pop()
                delivery.set_result(outcome)

    @staticmethod
    def _failure(error: KafkaError, topic: str) -> HttpError:
        if error.code() in DENIED:
            return HttpError(403, f"the worker's Kafka user may not write to {topic}. Grant it Write there.")
        if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
            return HttpError(413, f"the body is over the max.message.bytes of {topic}. Split it.")
        return HttpError(503, f"Kafka did not confirm the message ({error.str()}). Send it again.")


async def _committed(crew: Crew, topic: str, partition: int, offset: int, patience: float) -> bool:
    """Whether the message is committed in time: by the pipeline's front, and then by any shards behind it."""

    async def reach(ends: dict[Partition, int]) -> None:
        while not crew.has_committed(ends):
            await asyncio.sleep(LOOK_EVERY)

    try:
        async with asyncio.timeout(patience):
            await reach({(topic, partition): offset + 1})
            await reach(await asyncio.to_thread(crew.routed_ends))
    except (TimeoutError, KafkaException):
        return False
    return True
