"""`check`: a dry run that shows how events are read, or why they are not."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..agents.topics import Topics
from ..pipelines.base import Pipeline, dead_letters
from ..pipelines.kinds import build
from ..pipelines.tables.headers import guess_fields
from ..schemas.errors import GinghamError
from ..schemas.events import Message
from ..schemas.reading import Reader, producer_names
from ..schemas.settings import Settings
from ..schemas.text import printable
from ..schemas.times import format_time
from .live import last_status
from .options import Reading, Tuning, Where
from .progress import Rejections
from .tail import read_topic
from .target import Target, choose

EXAMPLES = 5
SHOWN_CHARACTERS = 200


def check(
    pipeline: str, file: Path | None, last: int, where: Where, reading: Reading, tuning: Tuning
) -> None:
    settings = where.settings()
    target = choose(settings, pipeline, tuning)
    if not file:
        target = choose(settings, pipeline, _as_it_runs(settings, target, tuning))
    scratch = build(target.name, target.settings)
    if file:
        rejections, tried = _check_file(file, reading, target, scratch)
    else:
        rejections, tried = _check_topics(settings, target, scratch, last)
    status = scratch.status()
    accepted = tried - status.rejected - status.skipped
    print(
        f"{accepted:,} accepted, {status.rejected:,} rejected, {status.skipped:,} filtered out or repeated."
    )
    for line in rejections.lines():
        print(printable(line))
    if status.rejected or not accepted:
        sys.exit(1)


def _as_it_runs(settings: Settings, target: Target, tuning: Tuning) -> Tuning:
    """Take the worker's own scale or slice, unless a flag or a setting gives another to try."""
    key = "scale" if target.settings.kind == "ratings" else "slice"
    if getattr(tuning, key) or getattr(target.settings, key) != getattr(type(target.settings)(), key):
        return tuning
    return replace(tuning, **{key: last_status(settings, target.name).get(key)})


def _check_file(
    file: Path, reading: Reading, target: Target, scratch: Pipeline[Any]
) -> tuple[Rejections, int]:
    # These need Arrow, which the Docker image lacks. It can still check a topic.
    from ..pipelines.tables.frames import to_messages
    from .files import EventFile
    from .replay import Run

    with EventFile(file, target.settings, target.role, reading) as source:
        run = Run(scratch)
        run.learn(source)
        run.close(finish=True)
        first = list(islice(to_messages(next(iter(source.events))), 1))
        for at, event in _examples(first, target):
            print(printable(f"{source.unit} {first[0].lines[at[1]]}: {event}"))
        if scale := source.other_scale():
            print(f"The file's events fit --scale {scale}.")
        return run.rejections, len(source.events) + source.filtered


def _check_topics(
    settings: Settings, target: Target, scratch: Pipeline[Any], last: int
) -> tuple[Rejections, int]:
    names = [topic.name for topic in Topics(settings, target.name).inputs if topic.role == target.role]
    fetches = chain.from_iterable(read_topic(settings, name, last) for name in names)
    messages = sorted(chain.from_iterable(fetches), key=lambda message: message.timestamp()[1])
    if not messages:
        raise GinghamError(
            f"{' and '.join(names)} has no committed messages. Is the producer using that topic?"
        )
    for (origin, _), event in _examples(messages, target):
        message = messages[origin]
        print(printable(f"{_place(message.topic(), message.partition(), message.offset())}: {event}"))
    scratch.process(messages, target.role)
    scratch.finish()
    rejections = Rejections()
    for letter in dead_letters(scratch.take_outputs()):
        place = _place(letter.topic, letter.partition, letter.offset)
        rejections.add(f"{place}, {letter.text[:SHOWN_CHARACTERS]}", letter.reason)
    guessed = guess_fields([message.value() or b"" for message in messages], target.settings, target.role, {})
    renamed = {name: path for name, path in guessed.items() if name != path}
    if renamed.keys() - producer_names(target.settings, target.role).keys():
        table = ", ".join(f"{name} = {msgspec.json.encode(path).decode()}" for name, path in renamed.items())
        print(printable(f"These events may need, under [pipelines.{target.name}]: fields = {{ {table} }}"))
    batch = Reader(target.settings, target.role).read(messages)
    return rejections, len(batch) + len(batch.rejections) + batch.skipped


def _place(topic: str | None, partition: int | None, offset: int | None) -> str:
    return f"{topic}[{partition}]@{offset}"


def _examples(messages: Sequence[Message], target: Target) -> list[tuple[tuple[int, int], str]]:
    """The first few events that can be read: each one's message and place in it, and its fields."""
    batch = Reader(target.settings, target.role).read(messages)
    examples = []
    for at, event in enumerate(batch.events[:EXAMPLES]):
        fields = {name: value for name, value in msgspec.structs.asdict(event).items() if name != "time"}
        fields["time"] = None if np.isnan(batch.times[at]) else format_time(batch.times[at])
        text = ", ".join(f"{name} {value!r}" for name, value in fields.items() if value is not None)
        examples.append(((int(batch.origins[at]), int(batch.places[at])), text))
    return examples
