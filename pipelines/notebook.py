"""What `Recommender` and `CoClustering` share: a pipeline that is fed data frames, and kept in a folder."""

import warnings
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import msgspec
from threadpoolctl import ThreadpoolController

from ..schemas.counts import CountsSettings
from ..schemas.errors import GinghamError
from ..schemas.events import DeadLetter, Message
from ..schemas.pipeline import EVENTS, Status
from ..schemas.ratings import RatingsSettings
from ..state.records import Recorder, snapshot
from ..state.store import Store, saved_folder
from .base import Outgoing, Pipeline, dead_letters
from .kinds import build
from .tables.frames import Table, in_time_order, read_frame, to_messages

P = TypeVar("P", bound=Pipeline[Any])

MESSAGES_IN_BATCH = 8  # of a thousand events: enough to spread a call's cost, and few enough for the cache
SETTINGS_FILE = "settings.json"


def one_blas_thread() -> Any:
    """A context in which results match a worker's bit for bit, and small products run faster."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (it has its own BLAS, which must be loaded to be found)

    return ThreadpoolController()


def feed(
    pipeline: Pipeline[Any], messages: Iterable[Message], role: str = EVENTS
) -> Iterator[dict[str, Outgoing]]:
    """Process messages in batches, giving the outputs of each."""
    rest = iter(messages)
    while batch := list(islice(rest, MESSAGES_IN_BATCH)):
        with one_blas_thread():
            pipeline.process(batch, role)
        yield pipeline.take_outputs()


class Notebook(Generic[P]):
    """A pipeline for use in Python. It gives what `gingham replay` gives."""

    settings_type: ClassVar[Any]  # RatingsSettings or CountsSettings

    def __init__(self, name: str | None = None, **settings: Any) -> None:
        """`settings` are the keys of the pipeline's table in a settings file. `name` defaults to its kind."""
        try:
            checked = msgspec.convert(settings, self.settings_type, strict=False)
        except msgspec.ValidationError as error:
            raise GinghamError(f"{type(self).__name__}: {error}") from None
        self.pipeline: P = build(name or checked.kind, checked)  # type: ignore[assignment]
        self.rejections: list[DeadLetter] = []  # those of the latest frame; `offset` is the row, from 0

    def learn(self, frame: Any) -> Self:
        """Learn a frame's events, in time order. Rows that cannot be learned are left in `rejections`."""
        return self._feed(self._read(frame, EVENTS), EVENTS)

    def status(self) -> Status:
        return self.pipeline.status()

    def save(self, folder: Path | str) -> None:
        """Write the model where `load`, `gingham replay --data-dir` and `gingham restore` can read it."""
        with Store(saved_folder(Path(folder), self.pipeline.name)) as store:
            records = snapshot(self.pipeline)
            stale = {key for key, _ in store.records()} - {key for key, _ in records}
            store.write([*records, *((key, None) for key in stale)])
            store.compact()
            save_settings(self.pipeline, store.folder)

    @classmethod
    def load(cls, folder: Path | str, name: str | None = None) -> Self:
        """A model that `save` or `gingham replay --data-dir` wrote."""
        name = name or cls.settings_type.__struct_config__.tag
        file = saved_folder(Path(folder), name) / SETTINGS_FILE
        if not file.exists():
            others = sorted(found.parent.parent.name for found in Path(folder).glob(f"*/0/{SETTINGS_FILE}"))
            cure = (
                f"It has {', '.join(others)}." if others else "Make one with `save` or `replay --data-dir`."
            )
            raise GinghamError(f"{folder} holds no saved model named {name}. {cure}")
        model = cls.__new__(cls)
        Notebook.__init__(model, name, **msgspec.json.decode(file.read_bytes()))
        with Store(saved_folder(Path(folder), name)) as store:
            Recorder(model.pipeline).load(store.records())
        return model

    def _read(self, frame: Any, role: str) -> Table:
        return in_time_order(read_frame(frame, self.pipeline.settings, role))

    def _feed(self, events: Table, role: str) -> Self:
        self.rejections = []
        for outputs in feed(self.pipeline, to_messages(events), role):
            self.rejections += dead_letters(outputs)
        if self.rejections:
            first = min(self.rejections, key=lambda letter: letter.offset or 0)
            message = (
                f"{len(self.rejections):,} of {len(events):,} rows were not learned (see `.rejections`). "
                f"Row {first.offset}: {first.reason}"
            )
            if len(self.rejections) == len(events):
                raise GinghamError(message)
            warnings.warn(message, stacklevel=3)
        return self


def save_settings(pipeline: Pipeline[Any], folder: Path) -> None:
    """Keep a model's settings beside it, so that it opens with no others. Credentials are left out."""
    settings = msgspec.structs.replace(pipeline.settings, schema_registry=None)
    (folder / SETTINGS_FILE).write_bytes(msgspec.json.encode(settings))


def saved_settings(data_dir: Path, name: str) -> RatingsSettings | CountsSettings | None:
    file = saved_folder(data_dir, name) / SETTINGS_FILE
    return (
        msgspec.json.Decoder(RatingsSettings | CountsSettings).decode(file.read_bytes())
        if file.exists()
        else None
    )
