"""A file of JSON events as event tables. Each line is read as the same message on a topic would be."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import compress
from typing import Any, TextIO

import msgspec
import numpy as np
import pyarrow as pa

from ..pipelines.tables.cells import ARROW_ERRORS
from ..pipelines.tables.frames import LINE, LISTS, NUMBERS, PROBLEM, Table
from ..schemas.decoding import UNREADABLE
from ..schemas.errors import GinghamError
from ..schemas.events import LocalMessage
from ..schemas.pipeline import PipelineSettings
from ..schemas.reading import Batch, Reader, event_type
from .delimited import BLOCK_CHARACTERS, read_block

MAX_DOCUMENT_CHARACTERS = 2**28  # of a file that is one JSON value, and so must be held whole


def is_json(lines: list[str]) -> bool:
    return bool(re.match(r'\s*(\{\s*"|\[\s*[{"\]])', "".join(lines))) or has_an_event_a_line(lines)


def has_an_event_a_line(lines: list[str]) -> bool:
    """Otherwise a file of JSON is one value."""
    filled = [text for line in lines if (text := line.strip())]
    whole = [text for text in filled if re.fullmatch(r'\{\s*".*\}|\[\s*[{"].*\]', text)]
    return bool(whole) and 2 * len(whole) >= len(filled) and (len(filled) > 1 or filled[0][0] == "{")


def read_lines(text: TextIO) -> Iterator[list[bytes]]:
    while block := read_block(text, BLOCK_CHARACTERS):
        yield block.removesuffix("\n").encode().split(b"\n")


def read_document(text: TextIO) -> Iterator[list[bytes]]:
    """The events of a file that is one array, or one object, over any number of lines."""
    whole = text.read(MAX_DOCUMENT_CHARACTERS)
    if text.read(1):
        raise GinghamError(f"{text.name} is one JSON value, and too large to hold. Write an event a line.")
    try:
        is_array = whole.lstrip().startswith("[")
        yield list(
            map(bytes, msgspec.json.decode(whole if is_array else f"[{whole}]", type=list[msgspec.Raw]))
        )
    except UNREADABLE as error:
        raise GinghamError(f"{text.name} is neither one JSON event a line nor one array: {error}") from None


class JsonEvents:
    def __init__(self, settings: PipelineSettings, role: str, fields: Mapping[str, str]) -> None:
        self._reader = Reader(msgspec.structs.replace(settings, schema_registry=None), role, fields)
        self._fields = event_type(settings, role).__struct_fields__
        self.filtered = 0

    def tables(self, blocks: Iterator[list[bytes]]) -> Iterator[Table]:
        first = 1
        for values in blocks:
            filled = list(map(bool, map(bytes.strip, values)))
            batch = self._reader.read(list(map(LocalMessage, compress(values, filled))))
            self.filtered += batch.skipped
            yield self._table(batch, first + np.flatnonzero(filled))
            first += len(values)

    def _table(self, batch: Batch[Any], lines: Any) -> Table:
        columns = {name: _column(name, batch) for name in self._fields}
        table = pa.table({**columns, LINE: lines[batch.origins], PROBLEM: pa.nulls(len(batch), pa.string())})
        if not batch.rejections:
            return table
        bad = [{LINE: int(lines[origin]), PROBLEM: reason} for origin, _, reason in batch.rejections]
        return pa.concat_tables([table, pa.Table.from_pylist(bad, table.schema)]).sort_by(LINE)


def _column(name: str, batch: Batch[Any]) -> Any:
    if name == "time":
        return pa.array(batch.times, from_pandas=True)
    values = batch.column(name)
    if name in LISTS:
        return pa.array([value and list(map(str, value)) for value in values], pa.list_(pa.string()))
    if name in NUMBERS or name == "hidden":
        return pa.array(values, pa.float64() if name in NUMBERS else pa.bool_())
    with suppress(*ARROW_ERRORS):  # as they are, unless some are integers
        return pa.array(values, pa.string())
    return pa.array([None if value is None else str(value) for value in values], pa.string())
