"""A file of events, in any of the formats that gingham reads, as event tables."""

import codecs
import gzip
import io
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Self, TextIO, cast

import charset_normalizer
import numpy as np
import pyarrow as pa

from ..pipelines.tables.cells import CellReader
from ..pipelines.tables.frames import Layout, Table, UnsettledError, as_table, ratings_of, time_columns
from ..pipelines.tables.headers import guess_fields
from ..schemas.errors import GinghamError
from ..schemas.pipeline import EVENTS, PipelineSettings
from ..schemas.ratings import RatingsSettings
from ..schemas.ratings_scale import other_scale
from ..schemas.reading import event_type, producer_names
from . import json_lines
from .delimited import Rows, find_separator, read_block, read_rows, split_lines
from .heading import find_heading
from .options import Reading
from .progress import progress_bar
from .sorting import SortedEvents

STANDARD_INPUT = "-"
GZIP, PARQUET = b"\x1f\x8b", b"PAR1"
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
OTHER_COMPRESSIONS = (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")  # bzip2, xz and zstd
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets write, outside East Asia and Eastern Europe
ANY_TEXT = 100  # ids need not look like prose
SAMPLE_BYTES = 2**20
SAMPLE_LINES = 200
PARQUET_ROWS = 200_000


class EventFile:
    """Reads a whole file on entry, so that a fault in it is found before anything is learned or sent."""

    events: SortedEvents

    def __init__(self, path: Path, settings: PipelineSettings, role: str, reading: Reading) -> None:
        self.name = "standard input" if str(path) == STANDARD_INPUT else str(path)
        self.unit = "line"
        self.notes: list[str] = []  # what was assumed
        self.filtered = 0
        known = event_type(settings, role).__struct_fields__
        for name in reading.fields.keys() - set(known):
            raise GinghamError(f"--field: there is no field {name!r}. The fields are {', '.join(known)}.")
        self._path = path
        self._settings = settings
        self.role = role
        self._reading = reading
        self._cleanup = ExitStack()
        self._ratings = [np.empty(0)]
        self._share_read: Callable[[], float] = lambda: 0

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(TemporaryDirectory(prefix="gingham-")))
            try:
                self._keep_a_copy_of_a_pipe(scratch / "input")
                self.events = SortedEvents(self._with_progress(self._tables()), scratch)
            except UnicodeError:
                raise GinghamError(
                    f"{self.name} is not all {self._encoding} text. Name its own, as in --encoding cp1252."
                ) from None
            except (OSError, EOFError, zlib.error, pa.ArrowInvalid) as error:
                raise GinghamError(
                    f"cannot read {self.name}: {getattr(error, 'strerror', 0) or error}"
                ) from None
            if not len(self.events):
                cause = "passes the pipeline's filter" if self.filtered else "is in it"
                raise GinghamError(f"{self.name}: no event {cause}.")
            if not self.events.timed and self.role == EVENTS:
                self.notes.append(
                    "It has no times, so it keeps its order. If it has, pass --field time=COLUMN."
                )
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def other_scale(self, scale: str | None = None) -> str | None:
        """The scale that the file is on, if more than a few strays are off this one, or the pipeline's."""
        if not isinstance(self._settings, RatingsSettings):
            return None
        return other_scale(np.concatenate(self._ratings), scale or self._settings.scale)

    def _keep_a_copy_of_a_pipe(self, copy: Path) -> None:
        if str(self._path) == STANDARD_INPUT or self._path.is_fifo():
            source = sys.stdin.buffer if str(self._path) == STANDARD_INPUT else self._path.open("rb")
            with source as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
            self._path = copy

    def _with_progress(self, tables: Iterator[Table]) -> Iterator[Table]:
        with progress_bar(f"Reading {Path(self.name).name}", 1) as show:
            for table in tables:
                show(self._share_read())
                if self.role == EVENTS:
                    self._ratings.append(ratings_of(table))
                yield table

    def _tables(self) -> Iterator[Table]:
        if self._path.is_dir():
            return self._parquet()
        with self._bytes() as file:
            start = file.read(SAMPLE_BYTES)
        if start.startswith(PARQUET):
            return self._parquet()
        if start.startswith(WORKBOOKS):
            raise GinghamError(
                f"{self.name} is a workbook or a zip archive. Save its sheet as CSV, or unzip it."
            )
        if start.startswith(OTHER_COMPRESSIONS):
            raise GinghamError(f"{self.name} is compressed, but not by gzip. Pipe it in unpacked, as -.")
        whole_lines = start if len(start) < SAMPLE_BYTES else start[: start.rfind(b"\n")]
        self._encoding = self._reading.encoding or self._encoding_of(whole_lines)
        with self._text() as text:
            lines = read_block(text, SAMPLE_BYTES // 8).split("\n")[:SAMPLE_LINES]
        if not "".join(lines).strip():
            return iter(())
        return self._json(lines) if json_lines.is_json(lines) else self._delimited(lines)

    def _encoding_of(self, sample: bytes) -> str:
        fits = charset_normalizer.from_bytes(
            sample, cp_isolation=ENCODINGS, threshold=ANY_TEXT, preemptive_behaviour=False
        )
        found = min(fits, key=lambda fit: ENCODINGS.index(fit.encoding), default=None)
        if found is None:
            raise GinghamError(
                f"{self.name} is not UTF-8 text. If it is text, name its encoding with --encoding."
            )
        if found.encoding == "cp1252":
            self.notes.append("It is not UTF-8, so it was read as Windows-1252. --encoding names another.")
        return found.encoding

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        with self._path.open("rb") as file:
            size = self._path.stat().st_size
            self._share_read = lambda: 1 if file.closed else file.tell() / max(size, 1)
            yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if file.peek(2).startswith(GZIP) else file

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        encoding = "utf-8-sig" if codecs.lookup(self._encoding).name == "utf-8" else self._encoding
        with self._bytes() as file, io.TextIOWrapper(file, encoding) as text:
            yield text

    def _json(self, sample: list[str]) -> Iterator[Table]:
        by_line = json_lines.has_an_event_a_line(sample)
        self.unit = "line" if by_line else "event"
        with self._text() as text:
            blocks = json_lines.read_lines(text) if by_line else json_lines.read_document(text)
            first = next(blocks)
            fields = guess_fields(first[:SAMPLE_LINES], self._settings, self.role, self._reading.fields)
            self._note_columns(fields)
            events = json_lines.JsonEvents(self._settings, self.role, fields)
            yield from events.tables(chain([first], blocks))
        self.filtered = events.filtered

    def _delimited(self, sample: list[str]) -> Iterator[Table]:
        separator = find_separator(sample)
        rows, starts, _ = split_lines(sample, separator)
        given = producer_names(self._settings, self.role) | self._reading.fields
        event = event_type(self._settings, self.role)
        heading = find_heading(rows, event, given, self._reading.column_names, self.name)
        if heading.assumed:
            self.notes.append(
                f"It has no header, so it was read as --columns {','.join(heading.headers)}. "
                "Pass that flag to say otherwise."
            )
        layout = self._layout(heading.headers, heading.in_file, european=separator == ";")
        skip = [*starts, len(sample)][heading.first_row]

        def blocks() -> Iterator[Rows]:
            with self._text() as text:
                yield from read_rows(text, separator, skip, heading.headers, layout.headers)

        return self._read(layout, blocks)

    def _parquet(self) -> Iterator[Table]:
        import pyarrow.dataset  # which takes longer to load than a small CSV does to read

        self.unit = "row"
        dataset = pyarrow.dataset.dataset(self._path, format="parquet", partitioning="hive")
        if not dataset.files:
            raise GinghamError(f"the folder {self.name} holds no Parquet files.")
        empty = as_table(dataset.schema.empty_table())
        layout = self._layout(empty.column_names, times=time_columns(empty))
        columns = [name for name in dataset.schema.names if any(h.startswith(name) for h in layout.headers)]
        total = dataset.count_rows()

        def blocks() -> Iterator[Rows]:
            done = 0
            self._share_read = lambda: done / max(total, 1)
            for batch in dataset.to_batches(
                columns=columns, batch_size=PARQUET_ROWS, batch_readahead=1, fragment_readahead=1
            ):
                done += len(batch)
                yield Rows(as_table(batch), np.arange(done - len(batch), done) + 1, {})

        return self._read(layout, blocks)

    def _layout(
        self,
        headers: list[str],
        named_by_file: bool = True,
        european: bool = False,
        times: Sequence[str] = (),
    ) -> Layout:
        cells = CellReader(self._reading.day_first, self._reading.decimal_comma, european)
        layout = Layout(
            headers, self._settings, self.role, self.name, self._reading.fields, cells, self.unit, times
        )
        if named_by_file:
            self._note_columns(layout.columns)
        return layout

    def _note_columns(self, columns: dict[str, str]) -> None:
        if renamed := [f"{name} from {header}" for name, header in columns.items() if name != header]:
            self.notes.append(f"Reading {', '.join(renamed)}.")

    def _read(self, layout: Layout, blocks: Callable[[], Iterator[Rows]]) -> Iterator[Table]:
        for rows in blocks():
            try:
                table = layout.read(*rows)
            except UnsettledError:  # a later row may show how the file writes its dates or numbers
                for later in blocks():
                    with suppress(UnsettledError):
                        layout.read(*later)
                table = layout.read(*rows)
            self.filtered += len(rows.table) - len(table)
            yield table
