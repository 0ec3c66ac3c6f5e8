"""Data frames as messages, so that files, notebooks and Kafka all pass through the same `Reader`.

`Layout.read` gives an *event table*: a column for each field that the frame has, under gingham's own name
(ids as text, numbers as floats, `time` as epoch seconds), then LINE and PROBLEM.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...schemas.errors import GinghamError
from ...schemas.events import MAX_ID_LENGTH, LocalMessage, own_message
from ...schemas.paths import spellings
from ...schemas.pipeline import EVENTS, PipelineSettings
from ...schemas.reading import event_type, producer_names
from ...schemas.times import time_reason
from .cells import ARROW_ERRORS, AmbiguousError, CellReader, Column, flags, spoiled, texts
from .headers import IDS, find_columns, needed_fields, simplified

Table = Any  # a pyarrow table

LINE = "line"  # where the event is in its file, or its row in its frame
PROBLEM = "problem"  # why the row is not an event, or null
NUMBERS = ("rating", "count")
LISTS = ("categories", "items")
TRUTHS = ("true", "yes", "y", "1")
EVENTS_IN_MESSAGE = 1000
RATINGS_SAMPLED = 2000  # of a table, to judge its scale
MESSAGE_BYTES = 900_000  # under the 1 MB that Kafka takes by default


class UnsettledError(GinghamError):
    """A value can be read in two ways, and nothing so far says which."""


def as_table(frame: Any) -> Table:
    """A pandas, Polars, DuckDB or Arrow frame, or a dict of columns. Nested fields become `a.b` columns."""
    try:
        table = pa.table(frame) if not hasattr(frame, "items") else _by_column(frame)
    except (*ARROW_ERRORS, TypeError, ValueError) as error:
        raise GinghamError(
            f"cannot read this {type(frame).__name__} as a table: {error}. "
            "Pass a data frame or a dict of columns."
        ) from None
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _by_column(frame: Any) -> Table:
    """pandas and dicts allow a column of mixed types, such as ids that are both `7` and `"u8"`."""
    if any(getattr(getattr(frame, "index", None), "names", ())):
        frame = frame.reset_index(allow_duplicates=True)
    names, columns = [], []
    for name, values in frame.items():
        names.append(str(name))
        try:
            columns.append(pa.array(values, from_pandas=True))
        except (*ARROW_ERRORS, OverflowError):
            columns.append(
                pa.array([None if v is None or v is np.nan else str(v) for v in values], pa.string())
            )
    return pa.table(columns, names)


def time_columns(table: Table) -> list[str]:
    return [f.name for f in table.schema if pa.types.is_timestamp(f.type) or pa.types.is_date(f.type)]


class Layout:
    """Where one file or frame keeps each field, and how it writes numbers and dates."""

    def __init__(
        self,
        headers: Sequence[str],
        settings: PipelineSettings,
        role: str = EVENTS,
        source: str = "the frame",
        fields: Mapping[str, str] = {},
        cells: CellReader | None = None,
        unit: str = "row",
        times: Sequence[str] = (),
    ) -> None:
        """`fields` names columns over and above the settings. `source` and `unit` are for messages.

        `times` are the columns that are known, by their type, to hold times.
        """
        event = event_type(settings, role)
        self.columns = find_columns(
            headers, event, producer_names(settings, role) | dict(fields), source, times
        )
        self._needed = needed_fields(event)
        self._cells = cells or CellReader()
        self._where = f"{source}, {unit}"
        self._dates = next((h for h in headers if simplified(h) == "date" != self._simple_time), None)
        self._filters = settings.filter if role == EVENTS else {}
        for header in self._filters.keys() - set(headers):
            raise GinghamError(f"{source} has no column {header}, which the pipeline's filter tests.")

    @property
    def _simple_time(self) -> str:
        return simplified(self.columns.get("time", "date"))

    @property
    def headers(self) -> list[str]:
        """The columns that `read` looks at."""
        return list(dict.fromkeys([*self.columns.values(), *self._filters, *filter(None, [self._dates])]))

    def read(self, table: Table, lines: NDArray[np.int64], problems: Mapping[int, str] = {}) -> Table:
        """The event table of some rows. `problems` has those already known to be bad, by position."""
        table = pa.table({header: _plain(table[header]) for header in self.headers})
        wanted = np.ones(len(table), bool)
        for header, values in self._filters.items():
            allowed = pa.array([value for value in spellings(values) if isinstance(value, str)], pa.string())
            wanted &= flags(pc.is_in(texts(_column(table, header)), allowed))
        wanted[list(problems)] = True
        if not wanted.all():
            moved = wanted.cumsum() - 1
            problems = {int(moved[at]): problem for at, problem in problems.items()}
            table, lines = table.filter(wanted), lines[wanted]
        erasures = np.zeros(len(table), bool)
        if "op" in self.columns:
            erasures = flags(pc.equal(texts(_column(table, self.columns["op"])), "delete"))
        columns = {}
        for name, header in self.columns.items():
            try:
                columns[name], found = self._read_column(name, self._given(table, name), header, erasures)
            except AmbiguousError as error:
                raise UnsettledError(f"{self._where} {lines[error.position]}: {header} {error}") from None
            problems = {**found, **problems}
        return pa.table({**columns, LINE: pa.array(lines, pa.int64()), PROBLEM: sparse(problems, len(table))})

    def _given(self, table: Table, name: str) -> Column:
        column = _column(table, self.columns[name])
        if name == "time" and self._dates and not pa.types.is_timestamp(column.type):
            clocks = pc.match_substring_regex(texts(column), r"^\d{1,2}:\d\d")  # beside a column of dates
            if flags(clocks).any():
                return pc.binary_join_element_wise(texts(_column(table, self._dates)), texts(column), " ")
        return column

    def _read_column(
        self, name: str, column: Column, header: str, erasures: NDArray[np.bool_]
    ) -> tuple[Column, dict[int, str]]:
        if name in LISTS:
            return _lists(column), {}
        if name == "hidden":
            words = pc.utf8_lower(texts(column))
            return pc.if_else(words.is_null(), None, pc.is_in(words, pa.array(TRUTHS))), {}
        if name == "time" or name in NUMBERS:
            values = self._cells.times(column, header) if name == "time" else self._cells.numbers(column)
            read = pa.array(values, mask=~np.isfinite(values))
        else:
            read = self._cells.ids(column, header) if name in IDS else texts(column)
        problems = {}
        if name == "time" or name in NUMBERS or name in self._needed:
            absent = np.flatnonzero(flags(read.is_null()))
            for at, given in zip(absent.tolist(), texts(column.take(absent)).to_pylist(), strict=True):
                if given is not None:
                    problems[at] = (
                        time_reason(given) if name == "time" else f"{name} {given!r:.60} is not a number"
                    )
                elif not erasures[at] and name != "rating":  # whether that is needed depends on the scale
                    problems[at] = f"the {name} is blank"
        if name in IDS or name == "time":
            for at in np.flatnonzero(spoiled(column)).tolist():
                problems[at] = (
                    f"{name} {column[at]} is what a spreadsheet left of the real value. "
                    "Export it again from the original, with the column formatted as text."
                )
        if name in IDS:
            for at in np.flatnonzero(flags(pc.greater(pc.utf8_length(read), MAX_ID_LENGTH))).tolist():
                problems[at] = f"{name} must have at most {MAX_ID_LENGTH} characters"
        return read, problems


def _plain(chunks: Any) -> Column:
    """One array, of a type that all of Arrow's functions take."""
    column = chunks.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return _plain(pa.chunked_array([column.dictionary])).take(column.indices)
    return column.cast(pa.string()) if column.type in (pa.string_view(), pa.large_string()) else column


def _column(table: Table, header: str) -> Column:
    return table[header].combine_chunks()


def _lists(column: Column) -> Column:
    with_lists = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    return column.cast(pa.list_(pa.string())) if with_lists else pc.split_pattern(texts(column), "|")


def sparse(values: Mapping[int, str], length: int) -> Column:
    """A column of text that is null everywhere else."""
    if not values:
        return pa.nulls(length, pa.string())
    return pa.array(list(map(values.get, range(length))), pa.string())


def read_frame(frame: Any, settings: PipelineSettings, role: str = EVENTS) -> Table:
    """A frame's event table, in the frame's own order. Its rows are numbered from 0."""
    table = as_table(frame)
    layout = Layout(table.column_names, settings, role, times=time_columns(table))
    return layout.read(table, np.arange(len(table)))


def ratings_of(events: Table) -> NDArray[np.float64]:
    """An even sample of the ratings, with NaN for an event that has none. Erasures do not count."""
    events = events.take(np.arange(0, len(events), 1 + len(events) // RATINGS_SAMPLED))
    counted = events[PROBLEM].is_null()
    if "op" in events.column_names:
        counted = pc.and_(counted, pc.not_equal(events["op"].fill_null(""), "delete"))
    events = events.filter(counted)
    return events["rating"].to_numpy() if "rating" in events.column_names else np.full(len(events), np.nan)


def sort_keys(events: Table, latest: float = -np.inf) -> NDArray[np.float64]:
    """Each event's time. One with none, such as an erasure, comes after all that were before it."""
    times = events["time"].to_numpy()
    keys: NDArray[np.float64] = np.where(np.isnan(times), np.fmax(np.fmax.accumulate(times), latest), times)
    return keys


def in_time_order(events: Table) -> Table:
    """Ties keep their order, and so does a table with no times."""
    if "time" not in events.column_names:
        return events
    return events.take(np.argsort(sort_keys(events), kind="stable"))


def to_messages(events: Table, source: str = "frame") -> Iterator[LocalMessage]:
    """An event table as messages of arrays. Their dead letters have the event's line as their offset."""
    names = [name for name in events.column_names if name not in (LINE, PROBLEM)]
    row: Any = msgspec.defstruct("Row", [(name, Any, None) for name in names], omit_defaults=True, gc=False)
    for part in events.combine_chunks().to_batches(EVENTS_IN_MESSAGE):
        rows = list(map(row, *(_values(part[name]) for name in names)))
        if part[PROBLEM].null_count < len(part):
            for at in np.flatnonzero(flags(part[PROBLEM].is_valid())).tolist():
                rows[at] = part[PROBLEM][at].as_py()
        yield from _framed(rows, part[LINE].to_numpy(), source)


def _values(column: Column) -> Iterable[Any]:
    if column.null_count == len(column):
        return [None] * len(column)
    plain = not column.null_count and not pa.types.is_list(column.type)
    values: list[Any] = column.to_numpy(zero_copy_only=False).tolist() if plain else column.to_pylist()
    return values


def _framed(rows: list[Any], lines: Any, source: str) -> Iterator[LocalMessage]:
    body = own_message(rows)
    if len(body) <= MESSAGE_BYTES:
        yield LocalMessage(body, source, lines=lines)
    elif len(rows) == 1:
        yield from _framed([f"the event is over {MESSAGE_BYTES:,} bytes"], lines, source)
    else:
        half = len(rows) // 2
        yield from _framed(rows[:half], lines[:half], source)
        yield from _framed(rows[half:], lines[half:], source)
