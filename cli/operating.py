"""The commands for those who run gingham on a cluster."""

import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import KafkaException

from ..agents.changelog import lag
from ..agents.cluster import Cluster, explain
from ..agents.owner import IDLE_COMMIT
from ..agents.topics import Topics, plan, units
from ..agents.upkeep import Upkeep
from ..schemas.errors import GinghamError
from ..schemas.settings import Settings
from .broker import woken_kafka
from .options import Where

STALLED_AFTER = 3 * IDLE_COMMIT


def status(where: Where, json: bool) -> None:
    settings = where.settings()
    with open_cluster(settings) as cluster:
        reports = [_report(settings, cluster, name) for name in settings.pipelines]
    for report in reports:
        if json:
            print(msgspec.json.encode(report).decode())
            continue
        print(report.pop("pipeline"))
        for key, value in report.items():
            text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
            print(f"  {key:<21} {text}")
    sys.exit(any(report["health"] != "running" for report in reports))


def topics(where: Where, apply: bool) -> None:
    settings = where.settings()
    plans = plan(settings).values()
    every = {topic.name: topic for each in plans for topic in each.all}
    if apply:
        with open_cluster(settings) as cluster:
            cluster.create_missing(every.values())
            for topic in (topic for each in plans for topic in each.internal if topic.config):
                cluster.configure(topic)
        print(f"All {len(every)} topics are ready.")
        return
    print("# Inputs and outputs may have more partitions, and existing ones are used as they are.")
    for topic in every.values():
        configs = [word for key, value in topic.config.items() for word in ("--config", f"{key}={value}")]
        _print_command(
            "kafka-topics.sh",
            "--create",
            "--topic",
            topic.name,
            "--partitions",
            str(topic.partitions),
            *configs,
        )
    user = f"User:{settings.kafka.username or 'gingham'}"
    print("# What a worker needs. `send`, and events or erasures over HTTP, also need Write on the input.")
    for right in dict.fromkeys(right for each in plans for right in each.rights()):
        operations = [word for operation in right.operations for word in ("--operation", operation)]
        _print_command(
            "kafka-acls.sh",
            "--add",
            "--allow-principal",
            user,
            *operations,
            f"--{right.resource}",
            right.name,
        )


def backup(pipeline: str, folder: Path, where: Where) -> None:
    with open_upkeep(where, pipeline) as upkeep:
        position = upkeep.backup(folder).position
    assert position
    print(f"Backed up {pipeline} after {position.events + position.in_flight:,} events into {folder}.")


def reshard(pipeline: str, folder: Path, where: Where) -> None:
    with open_upkeep(where, pipeline) as upkeep:
        upkeep.reshard(folder)
    print(f"Regrouped {pipeline}. Start its workers. The model as it was is in {folder}.")


def restore(pipeline: str, folder: Path, where: Where, start_at: str | None) -> None:
    with open_upkeep(where, pipeline) as upkeep:
        print(f"Restored {pipeline}. It will take up its inputs {upkeep.restore(folder, start_at)}.")


def reset(pipeline: str, where: Where, start_at: str, yes: bool) -> None:
    with open_upkeep(where, pipeline) as upkeep:
        if (position := upkeep.front_position()) and position.events and not yes:
            raise GinghamError(
                f"this erases a model of {position.events:,} events for good. Keep a copy with "
                f"`gingham backup {pipeline} FOLDER` if you may want it, and confirm with --yes."
            )
        upkeep.reset(start_at)
    print(f"{pipeline} starts anew, from {start_at}.")


def skip(pipeline: str, where: Where) -> None:
    with open_upkeep(where, pipeline) as upkeep:
        print("\n".join(upkeep.skip()) or "Every position is still in Kafka, so nothing was skipped.")


@contextmanager
def open_cluster(settings: Settings) -> Iterator[Cluster]:
    cluster = Cluster(settings.kafka)
    cluster.connect()
    try:
        yield cluster
    except KafkaException as error:
        raise GinghamError(explain(error)) from None


@contextmanager
def open_upkeep(where: Where, pipeline: str) -> Iterator[Upkeep]:
    settings = where.settings()
    settings.pipeline(pipeline)
    with woken_kafka(settings), open_cluster(settings) as cluster:
        yield Upkeep(settings, pipeline, cluster)


def _report(settings: Settings, cluster: Cluster, name: str) -> dict[str, Any]:
    topics = Topics(settings, name)
    position = Upkeep(settings, name, cluster).position()
    if position is None:
        return {"pipeline": name, "health": "never run"}
    holders = {lease: worker for worker, leases in cluster.holders(topics.group).items() for lease in leases}
    owners = [holders.get((topics.leases.name, unit)) for unit in units(position.shards)]
    age = time.time() - position.time
    return {
        "pipeline": name,
        "health": "no worker" if None in owners else "stalled" if age > STALLED_AFTER else "running",
        "owner": owners[0],
        **({"shard_owners": owners[1:]} if owners[1:] else {}),
        "lag": lag(cluster, position),
        "seconds_since_commit": round(age, 1),
        **msgspec.json.decode(position.status),
    }


def _print_command(tool: str, *arguments: str) -> None:
    print(f'{tool} --bootstrap-server "$BROKER" {shlex.join(arguments)}')
