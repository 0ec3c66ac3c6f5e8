"""A shard while this worker owns it: what it does with each fetch, and when it commits."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock
from typing import Any

from msgspec import Raw
from msgspec.json import encode

from ..pipelines.base import Pipeline
from ..state.records import Change, Recorder
from .changelog import Position
from .cluster import STALL
from .intake import Fetch, Intake
from .merge import LEAST_WEIGHT
from .relay import Relay
from .replica import Replica
from .writer import Writer

# All in seconds.
LIVE_COMMIT = 0.02  # the least time between commits
IDLE_COMMIT = 30.0  # tells standbys and `gingham status` that the owner lives, and lets segments roll
LONGEST_COMMIT = 10.0  # between commits under a backlog, however much they cost
TICK = 1.0
LIVE_REFRESH = 0.05  # for lists, after each round

COMMIT_SHARE = 0.05  # of the work, for commits, under a backlog
REFRESH_SHARE = 0.03  # of the work, for lists, under a backlog
BYTES_IN_STEP = 256 * 1024  # queries are answered between steps, and a step fits the cache
LARGE_COMMIT = 20_000  # records. Lists could not be sent before such a commit ends, and would slow it.
WRITES_AHEAD = 64  # how many steps the model may run ahead of the writer


class Owner:
    """The model runs on the shard's thread. Kafka and RocksDB are written, in order, on another.

    After any exception the state in memory is worthless: close this owner, and restore.
    """

    def __init__(
        self,
        pipeline: Pipeline[Any],
        recorder: Recorder,
        intake: Intake | Relay,
        writer: Writer,
        replica: Replica,
        url: str,
        turn: Lock,
    ) -> None:
        """`turn` is held through each step."""
        self.pipeline = pipeline
        self._recorder = recorder
        self._intake = intake
        self._writer = writer
        self._replica = replica
        self._thread = ThreadPoolExecutor(1, f"{pipeline.name}-writer")
        self._writes: deque[Future[None]] = deque()
        self._last_commit: Future[None] | None = None
        self._broken = False
        self._disk = Lock()  # once closed, this owner leaves the replica to the next
        self._url = url
        self._turn = turn
        self._inputs, self._exchange = intake.inputs, intake.exchange
        self._uncommitted = False  # outputs or offsets are waiting for a commit
        self._blank = not recorder.stored  # until it has read something, any of its settings may change
        self._lists_due = True
        self._refresh_credit = 0.0
        self._commit_cost = 0.0  # the CPU time that the last one took
        self._active = self._ticked = time.monotonic()
        self._lulled = False  # in this fetch
        pipeline.before_lulls(self._publish_in_lull)
        self.commit()

    def fetch(self) -> Fetch:
        waiting = self._uncommitted or self._writes
        fetch = self._intake.fetch(0 if self._lists_due else LIVE_COMMIT if waiting else TICK / 2)
        if not fetch.runs and fetch.caught_up and (idle := time.monotonic() - self._active) >= TICK:
            self._active = time.monotonic()
            # Longer than this, and the worker or the broker was away, rather than the producers.
            fetch.idle = 0 if self._intake.awaits_a_commit() else min(idle, 5 * TICK)
        return fetch

    def learn(self, fetch: Fetch, between_steps: Callable[[], None]) -> None:
        started, cpu, self._lulled = time.monotonic(), time.thread_time(), False
        for role, messages in fetch.runs:
            sample = [max(len(message), LEAST_WEIGHT) for message in messages[:16]]
            step = max(BYTES_IN_STEP * len(sample) // max(sum(sample), 1), 1)
            for start in range(0, len(messages), step):
                with self._turn:
                    self.pipeline.process(messages[start : start + step], role)
                between_steps()
        self._uncommitted |= fetch.inputs != self._inputs
        self._inputs, self._exchange = fetch.inputs, fetch.exchange
        if fetch.idle or (fetch.caught_up and started - self._ticked > self.pipeline.longest_between_ticks):
            self.pipeline.tick(fetch.idle)
            self._ticked = started
        spent = time.thread_time() - cpu  # other shards in this worker may have had most of the time
        self._worked += spent
        if fetch.runs:
            self._active, self._blank = time.monotonic(), False

        self._uncommitted |= self.pipeline.has_outputs
        if self._commit_is_due(fetch.caught_up):
            self.commit()
        hurried = not fetch.caught_up or (self._large_commit and self._committing)
        self._refresh(REFRESH_SHARE * spent if hurried else LIVE_REFRESH, between_steps)
        if fetch.caught_up or not self._lulled:
            self._publish()

    def commit(self) -> None:
        self._publish()
        if self._last_commit:
            self._last_commit.result(STALL)  # one at a time bounds memory, and notices a write that hangs
        status = Raw(encode(self.pipeline.status()))
        position = Position(
            self._inputs, status, time.time(), self._url, self.pipeline.shards, self._exchange
        )
        started = time.thread_time()
        changes = [] if self._blank else self._recorder.changes()
        self._last_commit = self._write(self._commit, changes, position, time.thread_time() - started)
        self._large_commit = len(changes) > LARGE_COMMIT
        self._uncommitted, self._committed, self._worked = False, time.monotonic(), 0.0

    def flush(self) -> None:
        """Commit, and wait until that is done."""
        self.commit()
        self._await_writes(0)

    def close(self) -> None:
        """A write that hangs on an absent broker is not waited for: the next owner fences it."""
        with self._disk:
            self._broken = True
        self._thread.submit(self._writer.close)
        self._thread.shutdown(wait=False)
        self._intake.close()
        self.pipeline.before_lulls(lambda: None)  # or each would keep the other, and the model, in memory

    def _commit(self, changes: list[Change], position: Position, cost_so_far: float) -> None:
        started = time.thread_time()
        self._writer.record(changes)
        last, offset = self._writer.commit(position)
        with self._disk:
            if not self._broken:
                self._replica.apply([*changes, last], offset)
        self._commit_cost = cost_so_far + time.thread_time() - started

    @property
    def _committing(self) -> bool:
        return self._last_commit is not None and not self._last_commit.done()

    def _commit_is_due(self, caught_up: bool) -> bool:
        self._await_writes(WRITES_AHEAD)
        waited = time.monotonic() - self._committed
        if not self._uncommitted:
            return waited >= IDLE_COMMIT
        if caught_up and not self._committing:
            return waited >= LIVE_COMMIT
        worth_it = COMMIT_SHARE * self._worked >= self._commit_cost and waited >= self.pipeline.backlog_commit
        return worth_it or waited >= LONGEST_COMMIT

    def _refresh(self, seconds: float, between_steps: Callable[[], None]) -> None:
        self._refresh_credit = min(self._refresh_credit, 0) + seconds
        self._lists_due = True
        while self._lists_due and self._refresh_credit > 0:
            between_steps()
            started = time.monotonic()
            self._lists_due = self.pipeline.refresh(between_steps)
            self._refresh_credit -= time.monotonic() - started

    def _publish_in_lull(self) -> None:
        """Producing needs the GIL, so under a backlog outputs wait until the model has no use for it."""
        self._lulled = True
        self._publish()

    def _publish(self) -> None:
        if outputs := self.pipeline.take_outputs():
            self._write(self._writer.publish, outputs)
            self._uncommitted = True

    def _write(self, action: Callable[..., None], *arguments: Any) -> Future[None]:
        def unless_broken() -> None:
            # A commit that followed a failed write would lose that write's messages.
            if not self._broken:
                try:
                    action(*arguments)
                except BaseException:
                    self._broken = True
                    raise

        self._writes.append(self._thread.submit(unless_broken))
        return self._writes[-1]

    def _await_writes(self, most: int) -> None:
        """Raise the error of any write that failed, and wait until at most `most` are left."""
        while self._writes and (self._writes[0].done() or len(self._writes) > most):
            self._writes.popleft().result(STALL)
