"""The Faust app: an agent for each shard, and the consumer group that says which shards are ours."""

import logging
from collections.abc import AsyncIterable, Collection
from pathlib import Path
from typing import Any, Self

import faust
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy as Boot
from faust.tables.manager import TableManager
from faust.types import TP

from ..schemas.settings import KafkaSettings, Settings
from .clients import address, ssl_context
from .intake import Fetch
from .leases import assignor_of
from .shard import Shard


class Fetches(faust.Channel[Fetch]):
    """A shard's whole fetches. Its agent pulls them, so there is no queue for a rebalance to clear."""

    def __init__(self, app: faust.App, shard: Shard) -> None:
        super().__init__(app)
        self.shard = shard

    def clone(self, **_: Any) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if fetched := await self.shard.fetch():
            return fetched
        raise StopAsyncIteration


class NoTables(TableManager):
    logger = logging.getLogger("faust")

    async def on_start(self) -> None:
        """Faust's own keeps the worker out of its group for a second, in case a table is yet to come."""
        await self._update_channels()
        await self.recovery.start()


class App(faust.App):
    logger = logging.getLogger("faust")

    class BootStrategy(Boot):
        enable_kafka_producer = False  # every message is written in a shard's transaction

    async def resume_coordination(self) -> None:
        """aiokafka stays out of the group until its last error is collected, which Faust never does."""
        thread = self.consumer._thread  # type: ignore[attr-defined]

        async def collect() -> None:
            try:
                thread._consumer._coordinator.check_errors()
            except KafkaError as error:
                self.logger.error("joining the consumer group failed, and is tried again: %r", error)

        if thread._consumer is not None:
            await thread.call_thread(collect)


def create_app(settings: Settings, worker: str, shards: Collection[Shard]) -> App:
    app = App(settings.kafka.named(settings.kafka.group), **_configuration(settings, worker, shards))

    for shard in shards:

        @app.agent(Fetches(app, shard), name=shard.name)
        async def learn(fetches: AsyncIterable[Fetch], shard: Shard = shard) -> None:
            async for fetched in fetches:
                await shard.learn(fetched)

    @app.agent(
        app.topic(
            *{shard.topics.leases.name for shard in shards}, value_serializer="raw", key_serializer="raw"
        )
    )
    async def leases(stream: AsyncIterable[bytes]) -> None:
        """Subscribing is what joins the group."""
        async for _ in stream:
            pass

    # Shards go on working through a rebalance. If one has moved, its new owner fences this one.
    @app.on_partitions_assigned.connect  # type: ignore[arg-type]
    async def assigned(_: faust.App, partitions: set[TP], **__: Any) -> None:
        for shard in shards:
            shard.held = shard.lease in partitions

    return app


def _configuration(settings: Settings, worker: str, shards: Collection[Shard]) -> dict[str, Any]:
    kafka = settings.kafka
    return {
        "broker": [f"kafka://{host.strip()}" for host in address(kafka).split(",")],
        "broker_client_id": worker,
        "broker_credentials": _credentials(kafka),
        "broker_session_timeout": kafka.session_timeout,
        "broker_heartbeat_interval": min(kafka.session_timeout / 4, 1),
        "broker_max_poll_interval": 1e9,  # a standby fetches nothing, and must stay in the group
        "broker_rebalance_timeout": kafka.session_timeout,
        "broker_request_timeout": kafka.session_timeout + 10,
        "datadir": Path(settings.data_dir, "worker.state", "faust.empty"),
        "PartitionAssignor": assignor_of({shard.lease for shard in shards}),
        "stream_recovery_delay": 0,
        "stream_wait_empty": False,
        "TableManager": NoTables,
        "topic_allow_declare": False,
        "topic_disable_leader": True,
        "web_enabled": False,
    }


def _credentials(kafka: KafkaSettings) -> faust.types.auth.CredentialsT | None:
    context = ssl_context(kafka)
    if kafka.username:
        return faust.SASLCredentials(
            username=kafka.username,
            password=kafka.password,
            mechanism=kafka.sasl_mechanism,
            ssl_context=context,
        )
    return faust.SSLCredentials(context) if context else None
