"""One shard on one worker: a standby until the group gives it the lease, and then the owner.

A router is run as a shard is, and is number 0. So is a pipeline that has only one shard.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Lock
from typing import Any, Literal, TypeVar

from confluent_kafka import KafkaException

from ..pipelines.base import Pipeline
from ..pipelines.kinds import build_unit
from ..schemas.envelopes import RegistryAwayError
from ..schemas.errors import GinghamError
from ..schemas.settings import Settings
from ..state.records import Recorder
from ..state.store import DamagedStoreError
from .changelog import Claim, Position, last_position
from .cluster import DENIED, Cluster, UnreachableError, code_of, explain
from .intake import Fetch, Intake
from .owner import Owner
from .relay import Relay
from .replica import Replica
from .scheduling import schedule_model, schedule_shard
from .topics import Topics
from .writer import Writer

T = TypeVar("T")
State = Literal["standby", "restoring", "active", "stopped"]

MOST_FAILURES = 8  # in a row, at one position, with the broker up
REGISTRY_RETRY = 2.0  # seconds
GLANCE_EVERY = 0.5  # seconds
FORGIVE_AFTER = 600.0  # seconds

log = logging.getLogger(__name__)


class UnavailableError(Exception):
    """This worker does not have the shard's model in memory."""


class Shard:
    def __init__(
        self, settings: Settings, cluster: Cluster, name: str, number: int, worker: str, turn: Lock
    ) -> None:
        self.pipeline = name
        self.name = f"{name}/{number}" if number else name
        self.number = number
        self.topics = Topics(settings, name)
        self.lease = self.topics.leases.name, self.number
        self.state: State = "standby"
        self.held = False  # the group has given this worker the lease
        self.stopping = False
        self.stepped = time.monotonic()  # when the agent last came back for more
        self.stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        folder = Path(settings.data_dir, "worker.state", settings.kafka.named(name), str(self.number))
        self.replica = Replica(cluster, name, (self.topics.changelog.name, self.number), folder)
        self._settings = settings.pipeline(name)
        self._cluster = cluster
        self._worker, self._url = worker, settings.http.url
        self._turn = turn
        self._owner: Owner | None = None
        self._model_thread = ThreadPoolExecutor(1, f"{self.name}-model", schedule_model, (settings, name))
        self._fetch_thread = ThreadPoolExecutor(1, f"{self.name}-fetch", schedule_shard)
        self._queries: SimpleQueue[tuple[Callable[[Pipeline[Any]], Any], Future[Any]]] = SimpleQueue()
        self._failures = 0
        self._failed: tuple[Any, float] = None, 0.0

    @property
    def position(self) -> Position | None:
        """The latest commit that this worker knows of, as owner or as standby."""
        return self.replica.position

    @property
    def owner_url(self) -> str | None:
        """Where the last worker to commit for this shard serves HTTP, unless that is this worker."""
        position = self.position
        return position.url if position and position.url not in ("", self._url) else None

    async def ask(self, query: Callable[[Pipeline[Any]], T]) -> T:
        """Run a query on the model's thread, between two steps. It may see events not yet committed."""
        answer: Future[T] = Future()
        self._queries.put((query, answer))
        self._model_thread.submit(self._answer_queries)
        return await asyncio.wrap_future(answer)

    async def fetch(self) -> Fetch | None:
        """Wait until this worker owns the shard, and then for its next messages. None once it has stopped."""
        while not self.stopping:
            self.stepped = time.monotonic()
            if fetched := await self._run(self._fetch_thread, self._advance):
                return fetched
        await self._run(self._model_thread, self._release)
        await self._run(self._fetch_thread, self.replica.close)
        self.state = "stopped"
        if not self.stopped.done():
            self.stopped.set_result(None)
        return None

    async def learn(self, fetched: Fetch) -> None:
        assert self._owner
        await self._run(self._model_thread, self._owner.learn, fetched, self._answer_queries)

    def check_nothing_was_lost(self) -> None:
        """Call this before starting from an empty changelog."""
        self.replica.check_disk()
        has_run = self.topics.transactional_id(self.number) in self._cluster.offset_notes(self.topics.group)
        # Another worker may have made the first commit since this one found the changelog empty.
        if has_run and not last_position(self._cluster, (self.topics.changelog.name, self.number)):
            raise GinghamError(
                f"the changelog {self.topics.changelog.name} is empty, yet {self.name} has run before: it "
                f"was deleted or recreated. Refill it with `gingham restore {self.pipeline} BACKUP`, or "
                f"learn the inputs again with `gingham reset {self.pipeline}`."
            )

    def _advance(self) -> Fetch | None:
        if self.held and self._owner:
            return self._owner.fetch()
        if self._owner:
            self._model_thread.submit(self._release).result()
        elif self.held:
            self._claim()
        elif self.number:  # were every worker to copy every shard, more workers would only mean more work
            self.state = "standby"
            self.replica.glance()
            time.sleep(GLANCE_EVERY)
        else:
            self.state = "standby"
            self.replica.follow(timeout=0.2)
        return None

    def _claim(self) -> None:
        self.state = "restoring"
        self.replica.pause()
        self.replica.check_disk()
        # The latest writer wins, even one whose worker slept through losing the lease. So the broker must
        # confirm the lease before this one fences others, and again before it writes.
        if not self._lease_is_confirmed():
            return
        writer = Writer(self._cluster.kafka, self.topics, self.number)
        try:
            if self._lease_is_confirmed():
                self._owner = self._restore(writer)
        finally:
            if not self._owner:
                writer.close()
        if self._owner:
            self.state = "active"
            log.info("%s: active after %s events", self.name, f"{self._owner.pipeline.events:,}")

    def _lease_is_confirmed(self) -> bool:
        # A coordinator that cannot say is waited for. The worker's watch reports it, and turns unready.
        with suppress(KafkaException):
            if self._cluster.holder(self.topics.group, self.lease) == self._worker:
                return True
        time.sleep(0.1)
        return False

    def _restore(self, writer: Writer) -> Owner | None:
        barrier = writer.claim(Claim(self._worker, time.time()))
        if not self.replica.reach(barrier, give_up=self._is_leaving):
            return None
        if not self.position:
            self.check_nothing_was_lost()
        pipeline = build_unit(self.pipeline, self._settings, self.number)
        recorder = Recorder(pipeline)
        recorder.load(self.replica.store.records())
        pipeline.frontier.go_live(pipeline.frontier.waiting)
        return Owner(pipeline, recorder, self._intake(), writer, self.replica, self._url, self._turn)

    def _intake(self) -> Intake | Relay:
        inputs, exchange = (self.position.inputs, self.position.exchange) if self.position else ({}, None)
        if self.number:
            return Relay(self._cluster, self.pipeline, self.topics, self.number, inputs, exchange)
        return Intake(self._cluster, self.pipeline, self.topics.inputs, inputs)

    def _is_leaving(self) -> bool:
        return self.stopping or not self.held

    def _release(self) -> None:
        if self._owner:
            try:
                self._owner.flush()
            except KafkaException as error:  # the next owner has taken over, and goes on from the last commit
                log.info("%s: the last commit was refused: %s", self.name, error.args[0].str())
            self._drop()

    def _drop(self) -> None:
        owner, self._owner, self.state = self._owner, None, "restoring" if self.held else "standby"
        if owner:
            owner.close()
        self.replica.pause()

    def _answer_queries(self) -> None:
        """Those that are waiting now. Later ones wait for the next step, so no load can stop learning."""
        for _ in range(self._queries.qsize()):
            query, answer = self._queries.get()
            if answer.set_running_or_notify_cancel():
                try:
                    if (owner := self._owner) is None:
                        raise UnavailableError(f"{self.name} is {self.state} on this worker")
                    answer.set_result(query(owner.pipeline))
                except Exception as error:
                    answer.set_exception(error)
            time.sleep(0)  # hands the GIL and the core to the thread that sends the answer

    async def _run(self, thread: ThreadPoolExecutor, action: Callable[..., T], *arguments: Any) -> T | None:
        """Faust would restart a failed agent over half-changed arrays, so no exception reaches it."""
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(thread, action, *arguments)
        except Exception as error:
            try:
                await loop.run_in_executor(self._fetch_thread, self._recover, error)
            except Exception as fatal:
                self.stopping = True
                if not self.stopped.done():
                    self.stopped.set_exception(fatal)
            return None

    def _recover(self, error: Exception) -> None:
        """Forget what is in memory, so that the next turn restores. Raises if that cannot help."""
        if isinstance(error, SystemError) and isinstance(error.__cause__, KafkaException):
            error = error.__cause__  # confluent-kafka wraps an error if it has a line to log while raising it
        self._drop()
        if isinstance(error, RegistryAwayError):
            log.warning("%s: waiting: %s", self.name, error)
            time.sleep(REGISTRY_RETRY)
            return
        if isinstance(error, DamagedStoreError):
            self.replica.discard(str(error))
        elif isinstance(error, KafkaException) and code_of(error) in DENIED:
            raise GinghamError(f"{self.name}: {explain(error)}") from None
        elif isinstance(error, GinghamError) and not isinstance(error, UnreachableError):
            raise error
        expected = isinstance(error, KafkaException | TimeoutError | GinghamError)
        log.warning(
            "%s: going back to the last commit: %s", self.name, error, exc_info=None if expected else error
        )
        if self._broker_was_away():
            return
        place, now = self.position and self.position.inputs, time.monotonic()
        again = place == self._failed[0] and now - self._failed[1] < FORGIVE_AFTER
        self._failures, self._failed = self._failures + 1 if again else 1, (place, now)
        if self._failures >= MOST_FAILURES:
            raise GinghamError(
                f"{self.name} failed {MOST_FAILURES} times at one position: {error}"
            ) from error
        time.sleep(0.025 * 2**self._failures)

    def _broker_was_away(self) -> bool:
        """Wait until Kafka answers, and say whether that took any waiting."""
        away = False
        while not self.stopping:
            try:
                self._cluster.connect(patience=1)
                break
            except UnreachableError:
                away = True
        return away
