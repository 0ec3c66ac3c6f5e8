"""A worker: its shards, its place in the group, and a watch on both."""

import asyncio
import logging
import socket
import time
import uuid
from contextlib import suppress
from pathlib import Path

from confluent_kafka import KafkaException

from ..pipelines.kinds import rehearse
from ..schemas.errors import GinghamError
from ..schemas.settings import Settings
from ..state.store import saved_folder
from .app import App, create_app
from .cluster import DENIED, Cluster, Partition, UnreachableError, code_of, explain
from .crew import Crew
from .topics import plan
from .upkeep import Upkeep

# All in seconds.
WATCH_EVERY = 2.0
STUCK_AFTER = 300.0  # in one step of a shard
REJOIN_WITHIN = 60.0  # beyond the session timeout
STOP_WITHIN = 20.0

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings) -> None:
        """Build it inside the event loop. This locks the data folder, and does not yet need Kafka."""
        self.settings = settings
        self.id = f"gingham-{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
        self.cluster = Cluster(settings.kafka)
        self.crews = {name: Crew(settings, self.cluster, name, self.id) for name in plan(settings)}
        self._shards = [shard for crew in self.crews.values() for shard in crew.shards]
        self._trouble: str | None = "connecting to Kafka"
        self._leases: set[Partition] = set()  # as the broker last gave them

    def problems(self) -> list[str]:
        """Why this worker is not ready. A standby is ready, since it passes queries on."""
        found = [self._trouble] if self._trouble else []
        for shard in self._shards:
            if shard.state != "active" and (shard.held or shard.lease in self._leases):
                found.append(f"{shard.name} is restoring")
            elif shard.stopping:
                found.append(f"{shard.name} is stopping")
            elif time.monotonic() - shard.stepped > STUCK_AFTER:
                found.append(f"{shard.name} has been in one step for over {STUCK_AFTER:.0f} s")
        return found

    async def run(self) -> None:
        """Work until cancelled, and then commit and leave the group. Raises if the worker cannot go on."""
        loading = asyncio.create_task(asyncio.to_thread(self._load_code))
        await self._prepare()
        shards = self._shards
        app = create_app(self.settings, self.id, shards)
        started = asyncio.create_task(app.start())
        watch = asyncio.create_task(self._watch(app))
        try:
            await asyncio.wait([watch, *(shard.stopped for shard in shards)], return_when="FIRST_COMPLETED")
        finally:
            for shard in shards:
                shard.stopping = True
            running = [shard.stopped for shard in shards]
            await asyncio.wait(running, timeout=STOP_WITHIN if self._trouble is None else 2)
            failures = [task.exception() for task in (watch, *running) if task.done()]
            watch.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(app.stop(), 3)
            started.cancel()
            loading.cancel()
        raise next(failure for failure in failures if failure)

    def _load_code(self) -> None:
        """The models take a second to load, which joining the group, or standing by, has to spare."""
        for name, settings in self.settings.pipelines.items():
            rehearse(name, settings)

    async def _prepare(self) -> None:
        while True:
            try:
                return await asyncio.to_thread(self._set_up)
            except UnreachableError as error:
                self._report(f"waiting: {error}")
            except KafkaException as error:
                self._report_kafka(error)
                await asyncio.sleep(WATCH_EVERY)

    def _set_up(self) -> None:
        self.cluster.connect(WATCH_EVERY)
        upkeeps = {name: Upkeep(self.settings, name, self.cluster) for name in self.crews}
        fresh = [name for name, upkeep in upkeeps.items() if not upkeep.is_stored()]
        self.cluster.create_missing([topic for crew in self.crews.values() for topic in crew.topics.all])
        data = Path(self.settings.data_dir)
        for name in fresh:
            if saved_folder(data, name).exists():
                self.crews[name].front.check_nothing_was_lost()
                log.info("%s: seeded with the model saved in %s, %s", name, data, upkeeps[name].restore(data))

    async def _watch(self, app: App) -> None:
        """Ask the broker whether this worker is in the group: Faust can drop out of it and stay alive."""
        seen = time.monotonic()
        while True:
            try:
                holders = await asyncio.to_thread(self._look)
            except KafkaException as error:
                self._report_kafka(error)
                seen = time.monotonic()
            else:
                dealt = set().union(*holders.values())
                if self.id in holders and all(shard.lease in dealt for shard in self._shards):
                    self._leases, seen = holders[self.id], time.monotonic()
                    self._report(None)
                elif time.monotonic() - seen > self.settings.kafka.session_timeout + REJOIN_WITHIN:
                    raise GinghamError(
                        "this worker cannot join its consumer group, though Kafka answers. The log says why; "
                        "kafka.session_timeout must be within the broker's limits."
                    )
                else:
                    self._report(self._trouble if self.id in holders else "joining the consumer group")
                    with suppress(TimeoutError):
                        await asyncio.wait_for(app.resume_coordination(), WATCH_EVERY)
            await asyncio.sleep(0.1 if self._trouble or self.problems() else WATCH_EVERY)

    def _look(self) -> dict[str, set[Partition]]:
        for crew in self.crews.values():
            crew.front.replica.check_topic()
            crew.tidy()
        return self.cluster.holders(self.settings.kafka.named(self.settings.kafka.group))

    def _report_kafka(self, error: KafkaException) -> None:
        if code_of(error) in DENIED:
            raise GinghamError(explain(error)) from None
        self._report(f"waiting: {explain(error)}")

    def _report(self, trouble: str | None) -> None:
        if trouble and trouble != self._trouble:
            log.info("%s", trouble)
        self._trouble = trouble
