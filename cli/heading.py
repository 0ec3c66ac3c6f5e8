"""Finds a delimited file's header under any title rows or, where it has none, names its columns by shape."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..pipelines.tables.cells import CellReader
from ..pipelines.tables.headers import NONE, guess_columns, needed_fields
from ..schemas.errors import GinghamError
from ..schemas.events import Event

HEADER_WITHIN = 30  # rows
# A column of numbers is taken for times only if all are past 1980, as ids seldom are.
PLAINLY_A_TIME = 315_532_800
MOSTLY = 0.9
NUMBER = re.compile(r"[+-]?\d[\d.,]*")


class Heading(NamedTuple):
    headers: list[str]
    first_row: int  # of the data
    assumed: bool = False
    in_file: bool = False


def find_heading(
    rows: list[list[str]], event: type[Event], given: Mapping[str, str], columns: Sequence[str], source: str
) -> Heading:
    """`rows` are the file's first. `given` and `columns` are what `--field` and `--columns` say."""
    rows = [[cell.strip() for cell in row] for row in rows]
    full = [at for at, row in enumerate(rows) if sum(map(bool, row)) > 1 and not row[0].startswith("#")]
    if not full:
        raise GinghamError(
            f"{source} has no rows of two or more cells, separated by commas, semicolons, tabs, | or ::."
        )
    header = next((at for at, row in enumerate(rows[:HEADER_WITHIN]) if _names(row, event, given)), None)
    width = Counter(len(rows[at]) for at in full).most_common(1)[0][0]
    first = full[0] if header is None else header + 1
    if columns:
        return Heading(_check_columns(columns, width, event, source), first)
    if header is not None:
        return Heading(rows[header], first, in_file=True)
    body = [rows[at] for at in full if len(rows[at]) == width]
    if not {"number", "time"} & {_kind([cell]) for cell in body[0]}:  # a header, of names that are not known
        return Heading(body[0], rows.index(body[0]) + 1, in_file=True)
    names = _by_shape([_kind(column) for column in zip(*body, strict=True)], event.__struct_fields__)
    if not names:
        example = ",".join([*needed_fields(event), NONE, "time"])
        raise GinghamError(
            f"{source} has no header, and its {width} columns could mean several things. "
            f"Name them in order, as in --columns {example} ({NONE} skips one)."
        )
    return Heading(names, first, assumed=True)


def _names(row: list[str], event: type[Event], given: Mapping[str, str]) -> bool:
    """Whether a row is the header."""
    cells = {cell.casefold() for cell in row}
    present = {name: header for name, header in given.items() if header.casefold() in cells}
    return sum(map(bool, row)) > 1 and set(needed_fields(event)) <= guess_columns(row, event, present).keys()


def _check_columns(columns: Sequence[str], width: int, event: type[Event], source: str) -> list[str]:
    for name in columns:
        if name != NONE and name not in event.__struct_fields__:
            fields = ", ".join(event.__struct_fields__)
            raise GinghamError(f"--columns: there is no field {name!r}. Use {fields}, or {NONE} to skip one.")
    for name in needed_fields(event):
        if name not in columns:
            raise GinghamError(f"--columns does not say which column holds the {name}.")
    if len(columns) > width:
        raise GinghamError(f"--columns names {len(columns)} columns, and {source} has {width}.")
    return [*columns, *[NONE] * (width - len(columns))]


def _kind(cells: Sequence[str]) -> str:
    if not any(cells):
        return "blank"
    column = pa.array(cells)
    for day_first in (True, False):
        if np.mean(CellReader(day_first).times(column, "") >= PLAINLY_A_TIME) >= MOSTLY:
            return "time"
    return "number" if np.mean([bool(NUMBER.fullmatch(cell)) for cell in cells]) >= MOSTLY else "text"


def _by_shape(kinds: list[str], fields: Collection[str]) -> list[str] | None:
    """The conventional order: two ids and then a number, with the time wherever it plainly is."""
    names = [NONE] * len(kinds)
    others = [at for at, kind in enumerate(kinds) if kind in ("number", "text")]
    if "title" in fields:
        if kinds[1] != "text":
            return None
        return ["item", "title", *(["categories"] if kinds[2:] == ["text"] else names[2:])]
    numbers = [at for at in others[2:] if kinds[at] == "number"]
    counts = "row" in fields
    if len(others) < 2 or len(numbers) > 1 or kinds.count("time") not in ((1,) if counts else (0, 1)):
        return None
    if (numbers and numbers != others[2:3]) or (not counts and "time" in kinds[1:2]):
        return None
    usual = ("row", "column", "count") if counts else ("user", "item", "rating")
    for at, name in zip([*others[:2], *numbers], usual, strict=False):
        names[at] = name
    return ["time" if kind == "time" else name for kind, name in zip(kinds, names, strict=True)]
