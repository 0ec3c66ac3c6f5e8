"""`replay`: a file through a pipeline, with no broker."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from ..pipelines.base import Outgoing, Pipeline, dead_letters
from ..pipelines.kinds import build
from ..pipelines.notebook import feed, one_blas_thread, save_settings, saved_settings
from ..pipelines.tables.frames import to_messages
from ..schemas.errors import GinghamError
from ..schemas.events import Message
from ..schemas.loading import load_settings
from ..schemas.pipeline import EVENTS
from ..schemas.ratings import ITEMS, RatingsSettings
from ..schemas.settings import Settings
from ..state.records import Recorder
from ..state.store import Store, saved_folder
from ..web.dashboard import report
from .files import EventFile
from .options import AS_IT_IS, Reading, Tuning
from .progress import Rejections, progress_bar, say
from .tail import tombstone_line
from .target import choose

SUMMARY = "summary.json"
REPORT = "report.html"
USERS_IN_REPORT = 2000  # each adds about 2 kB
STAR_SCALES = ("0.5:5:0.5", "0:10:1")
RATINGS_THAT_SHOW_A_SCALE = 1000


def replay(
    pipeline: str,
    file: Path,
    out: Path | None,
    data_dir: Path | None,
    items: Path | None,
    evaluate: bool,
    test: Path | None,
    config: Path | None,
    reading: Reading,
    tuning: Tuning,
) -> None:
    settings = load_settings(config)
    name = pipeline.partition(".")[0]
    saved = saved_settings(data_dir, name) if data_dir else None
    if saved and settings.pipelines == Settings().pipelines:  # with no settings, go on with the model's own
        settings = msgspec.structs.replace(settings, pipelines={name: saved})
    name, role, chosen = choose(settings, pipeline, tuning)
    if saved and saved.identity() != chosen.identity():
        built = ", ".join(f"{key} = {value}" for key, value in saved.identity().items())
        raise GinghamError(f"the model in {data_dir} has {built}. Keep to that, or use another --data-dir.")
    if (evaluate or test) and (chosen.kind, role) != ("ratings", EVENTS):
        raise GinghamError(f"--evaluate and --test score ratings, and {pipeline} does not take those.")
    with ExitStack() as stack:
        source = stack.enter_context(EventFile(file, chosen, role, reading))
        if not (tuning.scale or saved) and chosen == RatingsSettings() and (scale := source.other_scale()):
            chosen = _on_scale(source, scale)
        files = [source]
        if items:
            catalogue = EventFile(items, chosen, choose(settings, f"{name}.{ITEMS}").role, AS_IT_IS)
            files.insert(0, stack.enter_context(catalogue))
        held_out = stack.enter_context(EventFile(test, chosen, role, reading)) if test else None
        model = build(name, chosen)
        recorder = Recorder(model)
        if data_dir:
            store = stack.enter_context(Store(saved_folder(data_dir, name)))
            recorder.load(store.records())
        else:  # no live pipeline will take over from this one, so it need not note where it ends
            model.frontier.go_live([])
        scores = _scoring(model, len(source.events), evaluate, held_out)
        run = Run(model, _open_outputs(out, chosen.outputs, stack) if out else {})
        for each in files:
            run.learn(each)
        run.close(finish=not data_dir)
        summary = msgspec.to_builtins(model.status()) | scores()
        failed = 2 * run.rejections.total > sum(len(each.events) for each in files)
        if data_dir and not failed:  # in one write, so that an interrupted replay can simply be run again
            store.write(recorder.changes())
            store.compact()
            save_settings(model, store.folder)
    if out:
        (out / SUMMARY).write_bytes(msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
        with one_blas_thread():
            (out / REPORT).write_bytes(report(model, _latest_users(model)).encode())
    print_summary(summary)
    for line in run.rejections.lines():
        say(line)
    if failed:
        raise GinghamError(f"most events were rejected{', so the model was not saved' if data_dir else ''}.")


def _on_scale(source: EventFile, scale: str) -> RatingsSettings:
    """Take the scale that a file shows, if it leaves little doubt: small amounts can look like scores."""
    problem = f"{source.name}: many of its events are not on the default scale, whole stars from 1 to 5."
    if scale not in STAR_SCALES or len(source.events) < RATINGS_THAT_SHOW_A_SCALE:
        raise GinghamError(f"{problem} Pass --scale {scale}, which holds them.")
    say(f"{problem} They were read as --scale {scale}. Pass that flag to say otherwise.")
    return RatingsSettings(scale=scale)


def _scoring(
    model: Any, events: int, lists: bool, held_out: EventFile | None
) -> Callable[[], dict[str, Any]]:
    """Start to follow a recommender, if asked to. The result gives its scores once it has learned."""
    if not lists and not held_out:
        return dict
    from ..pipelines.ratings.evaluation import Evaluation  # a replay of counts need not load it

    evaluation = Evaluation(model, events, lists)

    def scores() -> dict[str, Any]:
        found: dict[str, Any] = msgspec.to_builtins(evaluation.prequential())
        if held_out:
            found["test"] = msgspec.to_builtins(evaluation.held_out(pa.concat_tables(held_out.events)))
        return found

    return scores


def _latest_users(pipeline: Any) -> list[str]:
    if pipeline.settings.kind != "ratings":
        return []
    users = np.array(pipeline.users.numbers(), int)
    latest = np.argsort(-pipeline.model.users.data["time"][users], kind="stable")[:USERS_IN_REPORT]
    return list(pipeline.users.names(users[latest].tolist()))


def _open_outputs(out: Path, suffixes: Iterable[str], stack: ExitStack) -> dict[str, BinaryIO]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        return {suffix: stack.enter_context((out / f"{suffix}.jsonl").open("wb")) for suffix in suffixes}
    except OSError as error:
        raise GinghamError(f"cannot write to {out}: {error.strerror}") from None


class Run:
    """Feeds files to a pipeline, and writes what it publishes on each suffix that has a file."""

    def __init__(self, pipeline: Pipeline[Any], files: Mapping[str, BinaryIO] = {}) -> None:
        self.pipeline = pipeline
        self.rejections = Rejections()
        self._files = files
        self._units: dict[str | None, str] = {}  # what each file's offsets count

    def learn(self, source: EventFile) -> None:
        for note in source.notes:
            say(f"{source.name}: {note}")
        self._units[source.name] = source.unit
        self.pipeline.skipped += source.filtered
        for outputs in feed(self.pipeline, _messages(source), source.role):
            self._write(outputs)

    def close(self, finish: bool) -> None:
        with one_blas_thread():
            if finish:
                self.pipeline.finish()
            while self._files and self.pipeline.refresh():
                self._write(self.pipeline.take_outputs())
        self._write(self.pipeline.take_outputs())

    def _write(self, outputs: dict[str, Outgoing]) -> None:
        for letter in dead_letters(outputs):
            unit = self._units.get(letter.topic, "line")
            self.rejections.add(f"{letter.topic}, {unit} {letter.offset}", letter.reason)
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
    figures = dict(_figures(summary))
    width = max(map(len, figures))
    for key, value in figures.items():
        print(f"{key:<{width}}  {value:,.4f}" if isinstance(value, float) else f"{key:<{width}}  {value:,}")


def _figures(summary: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in summary.items():
        if isinstance(value, dict):
            yield from _figures(value, f"{prefix}{key}.")
        elif type(value) in (int, float):
            yield prefix + key, value
