"""Delimited text, from CSV to MovieLens's `::`, as tables of text that know each row's line."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..pipelines.tables.cells import Column, flags
from ..pipelines.tables.frames import Table
from ..schemas.errors import GinghamError
from ..schemas.events import MAX_MESSAGE_BYTES

SEPARATORS = ("::", "\t", ",", ";", "|")
SPACES = " "  # any run of them; only if no other separator fits
ALWAYS_QUOTED = (",", ";")  # with the others, a stray quotation mark is just text
PADDING = " \t\n\0\u00a0\u200b\u3000\ufeff"  # what may stand unseen around a value
FENCE = "```"  # ends a table that was copied out of Markdown
BLOCK_CHARACTERS = 2**22

csv.field_size_limit(MAX_MESSAGE_BYTES)  # a review's text can pass the default


class Rows(NamedTuple):
    table: Table
    lines: NDArray[np.int64]
    problems: dict[int, str]


def read_block(text: TextIO, size: int) -> str:
    """Whole lines, of about `size` characters in all."""
    block = text.read(size)
    end = text.readline(MAX_MESSAGE_BYTES)
    if len(end) == MAX_MESSAGE_BYTES:
        raise GinghamError(f"{text.name} has a line of over {MAX_MESSAGE_BYTES:,} characters: is it a table?")
    return block + end


def find_separator(lines: list[str]) -> str:
    """The separator that cuts most of these lines into the same number of cells."""
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0].strip("\n"))):  # Excel's own hint
        return declared[1]

    def merit(separator: str) -> tuple[float, int]:
        widths = Counter(len(row) for row in split_lines(lines, separator)[0] if len(row) > 1)
        width, rows = max(widths.items(), key=lambda pair: pair[::-1], default=(0, 0))
        return rows, width

    merits = {separator: merit(separator) for separator in SEPARATORS}
    most = max(rows for rows, _ in merits.values())
    if 2 * most < merit(SPACES)[0] and len(split_lines(lines[:1], SPACES)[0][0]) == merit(SPACES)[1]:
        return SPACES
    # A title row or a decimal comma must not decide it, so near ties go to the one with more columns.
    return max(SEPARATORS, key=lambda separator: (merits[separator][0] >= 0.8 * most, merits[separator][1]))


def split_lines(
    lines: list[str], separator: str, more: TextIO | None = None
) -> tuple[list[list[str]], list[int], list[int]]:
    """Each row's cells, the index of its first line, and which rows have a quotation mark that never closes.

    If the last row's quoted cell goes on, its other lines are taken from `more` and added to `lines`.
    """
    if len(separator) > 1:
        return [line.split(separator) for line in lines], list(range(len(lines))), []

    def lines_from(at: int) -> Iterator[str]:
        while at < len(lines) or (more and (line := more.readline(MAX_MESSAGE_BYTES))):
            if at == len(lines):
                lines.append(line.removesuffix("\n"))
            yield (lines[at].strip() if separator == SPACES else lines[at]) + "\n"
            at += 1

    rows: list[list[str]] = []
    starts, broken, at = [], [], 0
    while at < len(lines):
        first = at
        reader = csv.reader(lines_from(at), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            while at < len(lines):
                starts.append(at)
                rows.append(next(reader))
                at = first + reader.line_num
        except csv.Error:
            if separator in ALWAYS_QUOTED:
                broken.append(len(rows))
            rows.append(lines[at].split(separator))
            at += 1
    return rows, starts, broken


def read_rows(
    text: TextIO, separator: str, skip: int, headers: list[str], wanted: list[str]
) -> Iterator[Rows]:
    """The `wanted` columns of the rows after the first `skip` lines, a block at a time."""
    for _ in range(skip):
        text.readline()
    line = skip + 1
    while block := read_block(text, BLOCK_CHARACTERS).removesuffix("\n"):
        if '"' in block:
            lines = block.split("\n")
            split, starts, broken = split_lines(lines, separator, text)
            rows, numbers, count = pa.array(split, pa.list_(pa.string())), np.array(starts), len(lines)
        else:  # ten times as fast
            rows, broken = _split_plain(block, separator), []
            numbers, count = np.arange(len(rows)), len(rows)
        yield _as_table(rows, line + numbers, broken, headers, wanted)
        line += count


def _split_plain(block: str, separator: str) -> Column:
    lines = pc.split_pattern(pa.array([block]), "\n").flatten()
    if separator == SPACES:
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    return pc.split_pattern(lines, separator)


def _as_table(
    rows: Column, lines: NDArray[np.int64], broken: list[int], headers: list[str], wanted: list[str]
) -> Rows:
    cells = pc.utf8_trim(rows.flatten(), PADDING)
    offsets = rows.offsets.to_numpy()
    filled = np.concatenate(
        [[0], (flags(pc.not_equal(cells, "")) & flags(pc.not_equal(cells, FENCE))).cumsum()]
    )
    is_broken = np.isin(np.arange(len(rows)), broken)
    kept = filled[offsets[1:]] > filled[offsets[:-1]]  # an empty row is nothing
    starts, ends = offsets[:-1][kept], offsets[1:][kept]
    too_long = filled[ends] > filled[np.minimum(starts + len(headers), ends)]
    problems = {
        at: f"the row has {ends[at] - starts[at]} cells, and the others have {len(headers)}. "
        "Put quotation marks around a value that holds the separator."
        for at in np.flatnonzero(too_long).tolist()
    } | dict.fromkeys(
        np.flatnonzero(is_broken[kept]).tolist(), "a quotation mark is not closed where its cell ends"
    )
    columns = {}
    for header in wanted:
        places = starts + headers.index(header)
        columns[header] = _unprotected(cells.take(pa.array(places, mask=places >= ends)))
    return Rows(pa.table(columns), lines[kept], problems)


def _unprotected(column: Column) -> Column:
    """`="007"` is how an export keeps a spreadsheet from dropping the zeros."""
    if flags(pc.starts_with(column, '="')).any():
        return pc.replace_substring_regex(column, r'^="(.*)"$', r"\1")
    return column
