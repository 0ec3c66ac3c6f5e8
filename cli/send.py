"""`send`: a file onto a topic."""

from pathlib import Path
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException

from ..agents.clients import new_producer
from ..agents.topics import Topics
from ..pipelines.tables.frames import LINE, PROBLEM, Table, to_messages
from ..schemas.decoding import unmarked
from ..schemas.errors import GinghamError
from ..schemas.pipeline import EVENTS
from ..schemas.ratings import ITEMS
from ..schemas.ratings_scale import Scale
from ..schemas.settings import Settings
from .files import EventFile
from .live import last_status
from .operating import open_cluster
from .options import Reading, Tuning, Where
from .progress import Rejections, progress_bar, say
from .target import Target, choose

DELIVERY_TIMEOUT_MS = 60_000
POLL_SECONDS = 0.1
AWAIT_WORKER = 8  # seconds for one that was just started to make its first commit


def send(pipeline: str, file: Path, where: Where, reading: Reading, tuning: Tuning) -> None:
    settings = where.settings()
    target = choose(settings, pipeline, tuning)
    if tuning.slice or tuning.clusters:
        say("--slice and --clusters do not reach the worker. Pass them to `gingham run`.")
    sender, unread = Sender(settings, target), Rejections()
    with EventFile(file, target.settings, target.role, reading) as source:
        for note in source.notes:
            say(f"{source.name}: {note}")
        if (target.settings.kind, target.role) == ("ratings", EVENTS):
            _check_scale(source, settings, target.name, tuning.scale)
        with progress_bar(f"Sending to {sender.topic}", len(source.events)) as show:
            for events in source.events:
                bad = events.filter(events[PROBLEM].is_valid())
                for line, problem in zip(bad[LINE].to_pylist(), bad[PROBLEM].to_pylist(), strict=True):
                    unread.add(f"{source.name}, {source.unit} {line}", problem)
                sender.send(events.filter(events[PROBLEM].is_null()))
                show(sender.delivered + unread.total)
            sender.flush()
    print(f"Sent {sender.delivered:,} events to {sender.topic}.")
    for line in unread.lines():
        say(line)
    if unread.total:
        raise GinghamError(f"{unread.total:,} of the file's rows could not be read, and were not sent.")


def _check_scale(source: EventFile, settings: Settings, pipeline: str, stated: str | None) -> None:
    """Refuse a file of which the pipeline would reject much, unless `--scale` names the pipeline's own."""
    live = last_status(settings, pipeline, AWAIT_WORKER if source.other_scale() else 0).get("scale")
    needed = source.other_scale(live)
    if not needed or (stated and live and Scale.parse(stated) == Scale.parse(live)):
        return
    if not live:
        say(f"{source.name}: the worker needs --scale {needed}, or many of these will be dead letters.")
        return
    raise GinghamError(
        f"nothing was sent: {pipeline} runs with the scale {live}, and {source.name} needs {needed}. "
        f"Stop the worker, run `gingham reset {pipeline}`, and start it with --scale {needed}. "
        f"Or pass --scale {live} here, and events off that scale will be dead letters."
    )


class Sender:
    """Produces event tables to one input of a pipeline, so that they arrive once and in order."""

    def __init__(self, settings: Settings, target: Target) -> None:
        inputs = [topic for topic in Topics(settings, target.name).inputs if topic.role == target.role]
        if not inputs:
            raise GinghamError(f"the settings turn off the {target.role} topic of {target.name}.")
        with open_cluster(settings) as cluster:
            cluster.create_missing(inputs[:1])
        self.topic = inputs[0].name
        self.delivered = 0
        chosen = target.settings
        self._keyed = target.role == ITEMS
        self._marked = target.role == EVENTS and any(
            (chosen.fields, chosen.filter, chosen.envelope, chosen.event_id)
        )
        self._failure: KafkaError | None = None
        self._producer = new_producer(
            settings.kafka, {"delivery.timeout.ms": DELIVERY_TIMEOUT_MS, "log_level": 0}
        )

    def send(self, events: Table) -> None:
        for message in to_messages(events):
            body = message.value() or b""
            if self._keyed:  # so that the topic may be compacted, or have several partitions
                for event in msgspec.json.decode(unmarked(body)):
                    self._produce(msgspec.json.encode(event), 1, key=event["item"])
            else:  # one partition keeps them in order
                self._produce(body if self._marked else unmarked(body), len(message.lines), partition=0)

    def flush(self) -> None:
        while self._producer.flush(POLL_SECONDS):
            self._check()
        self._check()

    def _produce(self, body: bytes, events: int, **where: Any) -> None:
        def note(error: KafkaError | None, _: object) -> None:
            self._failure = self._failure or error
            self.delivered += 0 if error else events

        while True:
            self._check()
            try:
                self._producer.produce(self.topic, body, on_delivery=note, **where)
                self._producer.poll(0)
                return
            except BufferError:
                self._producer.poll(POLL_SECONDS)
            except KafkaException as error:
                self._failure = error.args[0]

    def _check(self) -> None:
        if self._failure:
            raise GinghamError(
                f"Kafka stopped taking events for {self.topic}: {self._failure.str()}. "
                f"It confirmed the first {self.delivered:,}, in time order."
            )
