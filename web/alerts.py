"""Passes committed change points on to the alert targets, at least once each, apart from the stream."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import msgspec
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition
from prometheus_client import Counter

from ..agents.clients import new_consumer
from ..agents.cluster import TIMEOUT, explain, partitions_of
from ..agents.shard import Shard
from ..agents.worker import Worker
from ..schemas.changes import CHANGE_POINTS, ChangePoint
from ..schemas.errors import GinghamError
from ..schemas.times import parse_duration, parse_time
from .targets import DeliveryError, deliver

T = TypeVar("T")

OUTCOMES = ("sent", "retried", "dropped", "stale", "early")
# All in seconds.
LOOK_EVERY = 1.0
FIRST_RETRY = 0.5
LAST_RETRY = 60.0
REOPEN_AFTER = 10.0
FINISH_WITHIN = 3.0  # for a delivery that is under way when the worker stops

log = logging.getLogger(__name__)


@asynccontextmanager
async def alerting(worker: Worker, outcomes: Counter) -> AsyncIterator[None]:
    couriers = [
        Courier(worker, crew.front, target, outcomes)
        for crew in worker.crews.values()
        for target in crew.topics.alert_groups
    ]
    for name, crew in worker.crews.items():
        if (
            worker.settings.alerts.targets
            and worker.settings.alerts.covers(name)
            and not crew.topics.alert_groups
        ):
            log.warning("%s: it sends no alerts, since its change-points topic is turned off", name)
    tasks = [asyncio.create_task(courier.run()) for courier in couriers]
    try:
        yield
    finally:
        if tasks:
            await asyncio.wait(tasks, timeout=FINISH_WITHIN if any(one.busy for one in couriers) else 0)
        for task in tasks:
            task.cancel()


class Courier:
    """Carries one pipeline's change points to one target, while this worker owns the pipeline.

    Its progress is the offset of a consumer group of its own, so a target that is down delays no other.
    """

    def __init__(self, worker: Worker, shard: Shard, target: str, outcomes: Counter) -> None:
        self.busy = False
        self._settings = worker.settings
        self._cluster = worker.cluster
        self._shard = shard
        self._target = target
        self._counts = {outcome: outcomes.labels(shard.name, target, outcome) for outcome in OUTCOMES}
        self._thread = ThreadPoolExecutor(1, f"{shard.name}-{target}")
        # A live slice's change point waits for that slice's late events, so a long slice gets longer.
        step = getattr(worker.settings.pipeline(shard.name), "slice", None)
        self._max_age = parse_duration(self._settings.alerts.max_age) + (parse_duration(step) if step else 0)
        self._catching_up = False

    async def run(self) -> None:
        while not self._shard.stopping:
            pause = LOOK_EVERY
            try:
                if self._on_duty:
                    await self._carry()
            except Exception as error:
                cause = explain(error) if isinstance(error, KafkaException) else error
                expected = isinstance(error, KafkaException | GinghamError)
                log.warning("%s: alerts wait: %s", self._shard.name, cause, exc_info=not expected)
                self._counts["retried"].inc()
                pause = REOPEN_AFTER
            await asyncio.sleep(pause)

    @property
    def _on_duty(self) -> bool:
        return self._shard.state == "active" and self._shard.held and not self._shard.stopping

    async def _carry(self) -> None:
        config = {
            "group.id": self._shard.topics.alert_groups[self._target],
            "auto.offset.reset": "earliest",
            "enable.partition.eof": False,
            "fetch.wait.max.ms": 2000,  # the broker answers sooner if there is anything to read
        }
        consumer = new_consumer(self._settings.kafka, config)
        try:
            await self._call(self._assign, consumer)
            while self._on_duty:
                if (message := await self._call(consumer.poll, LOOK_EVERY)) is None:
                    continue
                if error := message.error():
                    raise KafkaException(error)
                self.busy = True
                if await self._handle(message):
                    await self._call(consumer.commit, message=message, asynchronous=False)
                self.busy = False
        finally:
            self.busy = False
            self._thread.submit(consumer.close)

    def _assign(self, consumer: Consumer) -> None:
        """Go on from the last delivery. A new target starts with what is recent."""
        partitions = partitions_of(self._cluster.describe([str(self._shard.topics.named(CHANGE_POINTS))]))
        recent = self._cluster.offsets_at(partitions, time.time() - self._max_age)
        starts = [
            TopicPartition(
                at.topic, at.partition, at.offset if at.offset >= 0 else recent[at.topic, at.partition]
            )
            for at in consumer.committed([TopicPartition(*partition) for partition in partitions], TIMEOUT)
        ]
        consumer.commit(offsets=starts, asynchronous=False)
        consumer.assign(starts)

    async def _handle(self, message: Message) -> bool:
        """Whether the message is done with. If not, the pipeline's next owner takes it up."""
        try:
            change = msgspec.json.decode(message.value() or b"", type=ChangePoint)
            detected = parse_time(change.detected_at)
        except ValueError:
            return True  # the topic may be shared with other producers
        if change.pipeline != self._shard.name or change.kind not in self._settings.alerts.kinds:
            return True
        published = message.timestamp()[1] / 1000
        was_catching_up, self._catching_up = self._catching_up, published - detected > self._max_age
        if self._catching_up:
            level = logging.DEBUG if was_catching_up else logging.INFO
            self._note(level, change, "stale", "it is older than alerts.max_age, so nobody is alerted")
            return True
        if change.warming_up:
            self._note(logging.INFO, change, "early", "it was found during warm-up, so nobody is alerted")
            return True
        return await self._insist(change, published + parse_duration(self._settings.alerts.retry_for))

    async def _insist(self, change: ChangePoint, deadline: float) -> bool:
        pause = FIRST_RETRY
        while time.time() < deadline:
            if not self._on_duty:
                return False
            try:
                await deliver(self._settings, self._target, change)
            except DeliveryError as error:
                if error.hopeless:
                    self._note(logging.ERROR, change, "dropped", str(error))
                    return True
                self._note(logging.WARNING, change, "retried", str(error))
                await asyncio.sleep(min(max(pause, error.retry_after), LAST_RETRY))
                pause = min(2 * pause, LAST_RETRY)
            else:
                self._note(logging.INFO, change, "sent", "it was taken")
                return True
        self._note(logging.ERROR, change, "dropped", "alerts.retry_for has passed")
        return True

    def _note(self, level: int, change: ChangePoint, outcome: str, cause: str) -> None:
        self._counts[outcome].inc()
        fields = {"alert": change.id, "target": self._target, "outcome": outcome}
        text = "%s: alert %s for the %s, %s: %s"
        log.log(
            level, text, change.pipeline, change.id, self._target, outcome, cause, extra={"fields": fields}
        )

    async def _call(self, action: Callable[..., T], *arguments: Any, **named: Any) -> T:
        return await asyncio.wrap_future(self._thread.submit(action, *arguments, **named))
