"""`replay`: a file through a pipeline, with no broker."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec

from ..pipelines.base import Outgoing, Pipeline
from ..pipelines.frames import to_messages
from ..pipelines.kinds import build
from ..pipelines.notebook import feed, save_settings
from ..schemas.errors import GinghamError
from ..schemas.events import DeadLetter, Message
from ..schemas.loading import load_settings
from ..schemas.pipeline import DEAD_LETTERS
from ..state.records import Recorder
from ..state.store import Store, saved_folder
from .file_options import AS_IT_IS, AS_SET, File, Reading, Tuning, choose
from .files import EventFile
from .progress import Rejections, printable, progress_bar, say
from .tail import tombstone_line

SUMMARY = "summary.json"


def replay(
    pipeline: str,
    file: File,
    /,
    *,
    out: Path | None = None,
    data_dir: Path | None = None,
    items: Path | None = None,
    config: Path | None = None,
    reading: Reading = AS_IT_IS,
    tuning: Tuning = AS_SET,
) -> None:
    """Run a file through a pipeline in time order, with no broker.

    Args:
        pipeline: The pipeline's name: ratings or counts, unless the settings name others.
        file: CSV, TSV, .dat, JSON Lines or Parquet, gzipped or not. - is standard input.
        out: The folder for each output as JSON lines, and for summary.json.
        data_dir: Keep the model here, and go on from the one that is here.
        items: A file of items' titles and categories, to read first.
        config: The settings file.
    """
    settings = load_settings(config)
    name, role, chosen = choose(settings, pipeline, tuning)
    inputs = [(file, role, reading)]
    if items:
        inputs.insert(0, (items, choose(settings, f"{name}.items").role, AS_IT_IS))
    with ExitStack() as stack:
        files = [stack.enter_context(EventFile(path, chosen, part, how)) for path, part, how in inputs]
        model = build(name, chosen)
        recorder = Recorder(model)
        if data_dir:
            store = stack.enter_context(Store(saved_folder(data_dir, name)))
            recorder.load(store.records())
        run = Run(model, out, stack)
        for source in files:
            run.learn(source)
        run.close(finish=not data_dir)
        failed = 2 * run.rejections.total > sum(len(source.events) for source in files)
        if data_dir and not failed:  # in one write, so that an interrupted replay can simply be run again
            store.write(recorder.changes())
            store.compact()
            save_settings(model, store.folder)
    summary = msgspec.to_builtins(model.status())
    if out:
        (out / SUMMARY).write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
    print_summary(summary)
    for line in run.rejections.lines():
        say(line)
    if failed:
        raise GinghamError(f"most events were rejected{', so the model was not saved' if data_dir else ''}.")


class Run:
    """Feeds files to a pipeline, and writes what it publishes."""

    def __init__(
        self, pipeline: Pipeline[Any], out: Path | None = None, stack: ExitStack | None = None
    ) -> None:
        self.pipeline = pipeline
        self.rejections = Rejections()
        self._files = {}
        if out and stack:
            try:
                out.mkdir(parents=True, exist_ok=True)
                for suffix in pipeline.settings.outputs:
                    self._files[suffix] = stack.enter_context((out / f"{suffix}.jsonl").open("wb"))
            except OSError as error:
                raise GinghamError(f"cannot write to {out}: {error.strerror}") from None

    def learn(self, source: EventFile) -> None:
        for note in source.notes:
            say(f"{source.name}: {note}")
        self.pipeline.skipped += source.filtered
        for outputs in feed(self.pipeline, _messages(source), source.role):
            for value in outputs.get(DEAD_LETTERS, Outgoing()).values:
                letter = msgspec.json.decode(value or b"", type=DeadLetter)
                self.rejections.add(f"{letter.topic}, {source.unit} {letter.offset}", letter.reason)
            self._write(outputs)

    def close(self, finish: bool) -> None:
        if finish:
            self.pipeline.finish()
        while self.pipeline.refresh():
            self._write(self.pipeline.take_outputs())
        self._write(self.pipeline.take_outputs())

    def _write(self, outputs: dict[str, Outgoing]) -> None:
        for suffix in outputs.keys() & self._files.keys():
            keys, values = outputs[suffix].keys, outputs[suffix].values
            lines: list[Any] = values
            if not all(values):
                lines = [value or tombstone_line(key) for key, value in zip(keys, values, strict=True)]
            self._files[suffix].write(b"\n".join([*lines, b""]))


def _messages(source: EventFile) -> Iterator[Message]:
    done = 0
    with progress_bar("Learning", len(source.events)) as show:
        for events in source.events:
            yield from to_messages(events, source.name)
            done += len(events)
            show(done)


def print_summary(summary: dict[str, Any]) -> None:
    figures = {key: value for key, value in summary.items() if isinstance(value, int | float | str)}
    width = max(map(len, figures))
    for key, value in figures.items():
        shown = f"{value:.4f}" if type(value) is float else f"{value:,}" if type(value) is int else str(value)
        print(f"{key:<{width}}  {printable(shown)}")
