"""The topics that a pipeline uses, and the rights that it needs on them."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ..schemas.changes import CHANGE_POINTS
from ..schemas.errors import GinghamError
from ..schemas.pipeline import CHANGELOG, EVENTS, EXCHANGE, LEASES, ROUTED
from ..schemas.settings import Settings

DAY_MS = 86_400_000
COMPACTED = {
    "cleanup.policy": "compact",
    "max.compaction.lag.ms": str(DAY_MS),  # the deadline by which an erased record is gone
    "delete.retention.ms": str(7 * DAY_MS),  # a disk that is away for half of this is rebuilt
    "segment.bytes": str(128 * 2**20),  # the open segment is never compacted, and a restore reads it all
}
CONFIGS = {
    CHANGELOG: COMPACTED,
    # Neither may expire before it is read. Shards delete what they have learned of the first.
    ROUTED: {"retention.ms": "-1", "retention.bytes": "-1", "segment.ms": str(DAY_MS // 4)},
    EXCHANGE: {"retention.ms": "-1", "retention.bytes": str(2**30), "segment.bytes": str(128 * 2**20)},
}


@dataclass(frozen=True)
class Topic:
    name: str
    role: str  # EVENTS, or its suffix
    config: dict[str, str]
    rights: tuple[str, ...]
    partitions: int = 1  # at least


class Right(NamedTuple):
    resource: str
    name: str
    operations: tuple[str, ...]


def units(shards: int) -> range:
    """The partitions of a pipeline's changelog and leases. Several shards have their router first."""
    return range(shards + (shards > 1))


class Topics:
    """One pipeline's topics, under the names that the settings give them."""

    def __init__(self, settings: Settings, pipeline: str) -> None:
        chosen = settings.pipeline(pipeline)

        def topics(role: str, *rights: str, partitions: int = 1) -> list[Topic]:
            default = settings.kafka.named(pipeline if role == EVENTS else f"{pipeline}.{role}")
            names = chosen.topics.get(role, default) or []
            config = COMPACTED if role in chosen.compacted else CONFIGS.get(role, {})
            names = [names] if isinstance(names, str) else names
            return [Topic(name, role, config, rights, partitions) for name in names]

        self.inputs = [topic for role in chosen.inputs for topic in topics(role, "Read")]
        self.outputs = [topic for role in chosen.outputs for topic in topics(role, "Write")]
        self.shards = chosen.shards
        self.units = units(chosen.shards)
        (self.changelog,) = topics(CHANGELOG, "Read", "Write", "DescribeConfigs", partitions=len(self.units))
        (self.leases,) = topics(LEASES, "Read", partitions=len(self.units))
        (self.routed,) = topics(ROUTED, "Read", "Write", "Delete", partitions=chosen.shards)
        (self.exchange,) = topics(EXCHANGE, "Read", "Write", partitions=chosen.shards)
        self.between_shards = [self.routed, self.exchange] if chosen.shards > 1 else []
        self.internal = [self.changelog, self.leases, *self.between_shards]
        self.all = [*self.inputs, *self.outputs, *self.internal]
        self.group = settings.kafka.named(settings.kafka.group)
        alerted = settings.alerts.covers(pipeline) and self.named(CHANGE_POINTS)
        self.alert_groups = {
            target: f"{self.group}.{pipeline}.{target}" for target in settings.alerts.targets if alerted
        }

    def named(self, role: str) -> str | None:
        """The (first) topic with this role, unless it is turned off."""
        return next((topic.name for topic in self.all if topic.role == role), None)

    def transactional_id(self, unit: int) -> str:
        # Named after the changelog, so that any two writers of one changelog fence each other.
        return f"{self.changelog.name}-{unit}"

    def rights(self) -> list[Right]:
        alerts = [Right("group", group, ("Read",)) for group in self.alert_groups.values()]
        if alerts:
            alerts.append(Right("topic", str(self.named(CHANGE_POINTS)), ("Read",)))
        return [
            *(Right("topic", topic.name, topic.rights) for topic in self.all),
            *alerts,
            Right("group", self.group, ("Read",)),
            *(Right("transactional-id", self.transactional_id(unit), ("Write",)) for unit in self.units),
        ]


def plan(settings: Settings) -> dict[str, Topics]:
    """Every pipeline's topics. Pipelines may share inputs and outputs, but nothing else."""
    plans = {name: Topics(settings, name) for name in settings.pipelines}
    uses = Counter(topic.name for topics in plans.values() for topic in topics.all)
    for name, topics in plans.items():
        own = Counter(topic.name for topic in topics.all)
        clashes = [topic for topic in topics.inputs if own[topic.name] > 1]
        clashes += [topic for topic in topics.internal if uses[topic.name] > 1]
        if clashes:
            raise GinghamError(
                f"pipelines.{name}.topics: {clashes[0].name} is named twice. "
                f"Give {clashes[0].role} a topic of its own."
            )
    return plans
