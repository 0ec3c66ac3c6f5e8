"""Questions to the Kafka cluster about its topics, offsets and groups."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from ..schemas.errors import GinghamError
from ..schemas.settings import KafkaSettings
from .clients import address, client_config
from .topics import Topic

TIMEOUT = 10.0  # seconds for one request
STALL = 60.0  # seconds without a message that is known to be there
DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
DONE_BY_ANOTHER = {KafkaError.TOPIC_ALREADY_EXISTS, KafkaError.INVALID_PARTITIONS}
UNANSWERED = {KafkaError._TIMED_OUT, KafkaError._TRANSPORT}
# What a partition answers for a moment when it is new, or its leader has moved.
LEADERLESS = {
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}
ASK_FOR_RIGHTS = "`gingham topics` prints the topics and rights to ask for."

Partition = tuple[str, int]


class UnreachableError(GinghamError):
    """The broker is away. A worker waits for it, and a command gives up."""


class Description(NamedTuple):
    id: str
    partitions: int


def code_of(error: KafkaException) -> int:
    code: int = error.args[0].code()
    return code


def explain(error: KafkaException) -> str:
    cause = f"Kafka answered {error.args[0].name().lstrip('_')} ({error.args[0].str().rstrip('.: ')})."
    return f"{cause} {ASK_FOR_RIGHTS}" if code_of(error) in DENIED else cause


class Cluster:
    """Any thread may ask. Every answer is waited for, for at most `TIMEOUT`."""

    def __init__(self, kafka: KafkaSettings) -> None:
        self.kafka = kafka
        self._refusal: KafkaError | None = None
        self._admin = self._new_client()

    def connect(self, patience: float = TIMEOUT) -> None:
        """Raise an error that names the cause unless a broker answers."""
        self._refusal = None
        try:
            with self._asking() as admin:
                asked = admin.describe_cluster(request_timeout=patience)
                while not asked.done():
                    admin.poll(0.02)
                    self._raise_refusal()
                asked.result()
        except KafkaException:
            cure = "Check the address, and TLS and SASL" if self.kafka.broker else "Start `gingham run` first"
            raise UnreachableError(
                f"Kafka does not answer at {address(self.kafka)}. {cure}, or name a broker with --broker."
            ) from None

    def describe(self, topics: Iterable[str]) -> dict[str, Description]:
        """Those of the topics that exist."""
        found = {}
        with self._asking() as admin:
            asked = admin.describe_topics(TopicCollection(list(set(topics))), request_timeout=TIMEOUT)
            for name, future in sorted(asked.items()):
                if _failure(future) in DENIED:
                    raise GinghamError(f"this user may not see the topic {name}. {ASK_FOR_RIGHTS}")
                if _failure(future) != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    found[name] = Description(str(future.result().topic_id), len(future.result().partitions))
        return found

    def create_missing(self, topics: Collection[Topic]) -> None:
        """Create the topics and the partitions that do not exist, with the cluster's replication factor."""
        deadline = None
        while True:
            found = self.describe(topic.name for topic in topics)
            missing = {
                t.name: t for t in topics if t.name not in found or found[t.name].partitions < t.partitions
            }
            if not missing:
                return
            if deadline is None:
                self._create(missing.values(), found)
                deadline = time.monotonic() + TIMEOUT
            elif time.monotonic() > deadline:  # brokers learn of a new topic a moment after it is created
                raise UnreachableError(f"Kafka does not yet show the new topics {', '.join(missing)}.")
            time.sleep(0.02)

    def delete_before(self, partition: Partition, offset: int) -> None:
        with self._asking() as admin:
            asked = admin.delete_records([TopicPartition(*partition, offset)], request_timeout=TIMEOUT)
            for future in asked.values():
                future.result()

    def config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self._asking() as admin:
            entries = admin.describe_configs([resource], request_timeout=TIMEOUT)[resource].result()
        return {key: entry.value for key, entry in entries.items()}

    def configure(self, topic: Topic) -> None:
        entries = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            for key, value in topic.config.items()
        ]
        resource = ConfigResource(ResourceType.TOPIC, topic.name, incremental_configs=entries)
        with self._asking() as admin:
            admin.incremental_alter_configs([resource], request_timeout=TIMEOUT)[resource].result()

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.earliest())

    def ends(self, partitions: Iterable[Partition], committed: bool = True) -> dict[Partition, int]:
        """How far a `read_committed` consumer can read now, or else how far anything has been written."""
        return self._offsets(partitions, OffsetSpec.latest(), committed)

    def offsets_at(self, partitions: Collection[Partition], seconds: float) -> dict[Partition, int]:
        """The first message sent at or after a time, or else the end."""
        ends = self.ends(partitions)
        found = self._offsets(partitions, OffsetSpec.for_timestamp(max(round(seconds * 1000), 0)))
        return {partition: offset if offset >= 0 else ends[partition] for partition, offset in found.items()}

    def holders(self, group: str) -> dict[str, set[Partition]]:
        """The group's members by client id, each with its leases. During a rebalance nobody has any."""
        with self._asking() as admin:
            asked = admin.describe_consumer_groups([group], request_timeout=TIMEOUT)[group]
            members = [] if _failure(asked) == KafkaError.GROUP_ID_NOT_FOUND else asked.result().members
        return {
            member.client_id: {(held.topic, held.partition) for held in member.assignment.topic_partitions}
            for member in members
        }

    def holder(self, group: str, lease: Partition) -> str | None:
        return next((worker for worker, leases in self.holders(group).items() if lease in leases), None)

    def offset_notes(self, group: str) -> set[str | None]:
        """The metadata that was committed with the group's offsets."""
        with self._asking() as admin:
            asked = admin.list_consumer_group_offsets(
                [ConsumerGroupTopicPartitions(group)], request_timeout=TIMEOUT
            )
            return {at.metadata for at in asked[group].result().topic_partitions}

    def _create(self, topics: Collection[Topic], existing: Collection[str]) -> None:
        copies = self.kafka.replication_factor or -1
        new = [
            NewTopic(t.name, t.partitions, copies, config=t.config) for t in topics if t.name not in existing
        ]
        wider = [NewPartitions(t.name, t.partitions) for t in topics if t.name in existing]
        with self._asking() as admin:
            asked = admin.create_topics(new, request_timeout=TIMEOUT) if new else {}
            asked |= admin.create_partitions(wider, request_timeout=TIMEOUT) if wider else {}
            for name, future in asked.items():
                try:
                    future.result()
                except KafkaException as error:
                    if code_of(error) in UNANSWERED:
                        raise
                    if code_of(error) not in DONE_BY_ANOTHER:
                        lack = "lacks partitions, which" if name in existing else "is missing and"
                        raise GinghamError(
                            f"the topic {name} {lack} cannot be created. {explain(error)}"
                        ) from None

    def _offsets(
        self, partitions: Iterable[Partition], spec: Any, committed: bool = True
    ) -> dict[Partition, int]:
        isolation = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        wanted = {TopicPartition(*partition): spec for partition in partitions}
        deadline = time.monotonic() + TIMEOUT
        with self._asking() as admin:
            while True:
                asked = admin.list_offsets(wanted, isolation_level=isolation, request_timeout=TIMEOUT)
                if LEADERLESS.isdisjoint(map(_failure, asked.values())) or time.monotonic() > deadline:
                    return {(at.topic, at.partition): future.result().offset for at, future in asked.items()}
                time.sleep(0.05)

    @contextmanager
    def _asking(self) -> Iterator[AdminClient]:
        """After a broker's restart, librdkafka's client can time out for ever. A new one does not."""
        admin = self._admin
        try:
            yield admin
        except KafkaException as error:
            if code_of(error) in UNANSWERED and admin is self._admin:
                self._admin = self._new_client()
            raise

    def _new_client(self) -> AdminClient:
        quiet: dict[str, Any] = {"error_cb": self._note, "log_level": 0}
        return AdminClient(client_config(self.kafka) | quiet)

    def _note(self, error: KafkaError) -> None:
        # A broker that is shutting down also breaks off handshakes, which is no fault of the settings.
        if (
            error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL)
            and "disconnected" not in error.str().lower()
        ):
            self._refusal = error

    def _raise_refusal(self) -> None:
        if self._refusal is not None:
            raise GinghamError(
                f"Kafka at {address(self.kafka)} refused the connection: {self._refusal.str()}. "
                "Check the TLS and SASL settings under [kafka]."
            )


def _failure(answer: Any) -> int | None:
    """Wait for an answer, and give its error's code if it is one."""
    return code_of(error) if (error := answer.exception()) else None


def partitions_of(descriptions: Mapping[str, Description]) -> list[Partition]:
    return [(topic, n) for topic, found in descriptions.items() for n in range(found.partitions)]
