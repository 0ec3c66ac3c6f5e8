"""Columns of any Arrow type, or of text as people and spreadsheets write it, as ids, numbers and times."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, time
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...schemas.times import BASIC_DATE, EARLIEST, LATEST, in_seconds, parse_time

Column = Any  # a pyarrow array

ARROW_ERRORS = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError)
TICKS_IN_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
# What a spreadsheet makes of a long number. Its last digits are gone.
ROUNDED = r"^\d[.,]\d{1,5}E\+\d\d$"
SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
POINTED, POINTED_SAMPLE = r"^(\d+)\.0$", 1000
# A spreadsheet counts days from the end of 1899. These are the days from 1954 to 2119.
SERIAL_DAYS, SERIAL_EPOCH = (20_000, 80_000), 25_569
CLOCK = re.compile(r"[ ,T]*(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([AP])\.?M\.?)? ?(?:UTC|GMT|Z)?", re.I)
WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", re.I)
PLAIN_DATES = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %d %y", "%Y %b %d")
GROUPING = "[ '’\u00a0\u202f]"


class Readings(NamedTuple):
    """What a text means under each of two conventions. NaN where it means nothing."""

    first: float  # with the day first, or with a decimal comma
    second: float


class AmbiguousError(Exception):
    def __init__(self, position: int, question: str) -> None:
        super().__init__(question)
        self.position = position


class Convention:
    """A choice between two ways to write, made by the user or by a value that fits only one."""

    def __init__(self, read: Callable[[str], Readings], first: bool | None, question: str) -> None:
        self._read = read
        self._question = question
        self.first = first

    def apply(self, column: Column) -> NDArray[np.float64]:
        """Each text's value, or NaN. Each distinct text is read once."""
        encoded = pc.dictionary_encode(column.fill_null(""))
        texts, indices = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        first, second = np.array(list(map(self._read, texts)), float).reshape(-1, 2).T
        if self.first is None:
            votes = (np.isnan(second).astype(int) - np.isnan(first))[indices]
            if votes.any():
                self.first = bool(votes.sum() > 0)
            elif (unsure := ((first != second) & ~np.isnan(first))[indices]).any():
                at = int(unsure.argmax())
                raise AmbiguousError(at, f"{texts[indices[at]]!r} is ambiguous. {self._question}")
        values: NDArray[np.float64] = (first if self.first else second)[indices]
        return values


class CellReader:
    """Reads the columns of one file or frame, holding to the conventions that it has shown."""

    def __init__(
        self, day_first: bool | None = None, decimal_comma: bool | None = None, european: bool = False
    ) -> None:
        """`european` is for a file that may well mean a thousand and more by `1.200`."""
        self._european = european
        self._pointed_ids: dict[str, bool] = {}
        self._dates = Convention(
            _read_time,
            day_first,
            "Say whether the day comes first, with --day-first or --month-first, or write it as 2024-01-31.",
        )
        self._numbers = Convention(
            _read_number,
            decimal_comma,
            "Say which mark is the decimal one, with --decimal-comma or --decimal-point.",
        )
        self._basic_dates: bool | None = None
        self._serial_days: bool | None = None

    def ids(self, column: Column, header: str) -> Column:
        """Text, without the `.0` that pandas writes after every id of a column that has a blank."""
        column = texts(column)
        if header not in self._pointed_ids and column.null_count < len(column):
            some = column.drop_null()[:POINTED_SAMPLE]
            self._pointed_ids[header] = pc.all(pc.match_substring_regex(some, POINTED)).as_py()
        return pc.replace_substring_regex(column, POINTED, r"\1") if self._pointed_ids.get(header) else column

    def numbers(self, column: Column) -> NDArray[np.float64]:
        """NaN where a cell is blank or is not a number."""
        if pa.types.is_integer(column.type) or column.type in (pa.float64(), pa.bool_()):
            return _floats(column)
        column = texts(column)  # a float32 too: its 4.1 must stay 4.1
        if self._numbers.first is False or (self._numbers.first is None and not self._european):
            with suppress(*ARROW_ERRORS):
                return _floats(column)
        return self._numbers.apply(column)

    def times(self, column: Column, header: str) -> NDArray[np.float64]:
        """Epoch seconds. NaN where a cell is blank or is not a time."""
        if pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("s"))
        if pa.types.is_timestamp(column.type):
            times = _instants(column)
        elif pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            times = self._from_numbers(_floats(column), header)
        else:
            times = self._from_texts(texts(column), header)
        return np.where((times >= EARLIEST) & (times < LATEST), times, np.nan)

    def _from_texts(self, column: Column, header: str) -> NDArray[np.float64]:
        with suppress(*ARROW_ERRORS):
            return self._from_numbers(_floats(column), header)
        for zone in ("UTC", None):
            with suppress(*ARROW_ERRORS):
                return _instants(column.cast(pa.timestamp("us", zone)))
        return self._from_numbers(self._dates.apply(column), header)

    def _from_numbers(self, numbers: NDArray[np.float64], header: str) -> NDArray[np.float64]:
        known = numbers[np.isfinite(numbers)]
        if self._basic_dates is None and len(known):
            self._basic_dates = all(BASIC_DATE.fullmatch(f"{number:.15g}") for number in known)
            in_range = SERIAL_DAYS[0] <= known.min() and known.max() <= SERIAL_DAYS[1]
            self._serial_days = in_range and ("date" in header.lower() or bool((known % 1).any()))
        if self._serial_days:
            return np.round((numbers - SERIAL_EPOCH) * 86_400)
        if self._basic_dates:
            return self._dates.apply(texts(pa.array(numbers, from_pandas=True)))
        return np.asarray(in_seconds(numbers))


def texts(column: Column) -> Column:
    """A column as text, null where blank. A whole float, as pandas makes of an id, has no `.0`."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        with suppress(*ARROW_ERRORS):
            column = column.cast(pa.int64())
    try:
        column = column.cast(pa.string())
    except ARROW_ERRORS:  # a UUID, say
        column = pa.array(
            [None if value is None else str(value) for value in column.to_pylist()], pa.string()
        )
    return pc.if_else(pc.equal(column, ""), None, column)


def spoiled(column: Column) -> NDArray[np.bool_]:
    """Which cells a spreadsheet has cut short, or replaced with an error."""
    content = column.buffers()[2].to_pybytes() if column.type == pa.string() and len(column) else b""
    if b"E+" not in content and b"#" not in content:
        return np.zeros(len(column), bool)
    return flags(
        pc.or_(pc.match_substring_regex(column, ROUNDED), pc.is_in(column, pa.array(SPREADSHEET_ERRORS)))
    )


def flags(column: Column) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = column.fill_null(False).to_numpy(zero_copy_only=False)
    return found


def _floats(column: Column) -> NDArray[np.float64]:
    values: NDArray[np.float64] = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values


def _instants(column: Column) -> NDArray[np.float64]:
    if column.type.unit == "ns":  # as ISO 8601 is read, and within a float's exact range
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    return _floats(column.cast(pa.int64())) / TICKS_IN_SECOND[column.type.unit]


def _read_number(text: str) -> Readings:
    text = re.sub(f"^[$€£¥] ?|{GROUPING}?[$€£¥]$", "", text.replace("−", "-"))
    return Readings(_with_marks(text, ",", "."), _with_marks(text, ".", ","))


def _with_marks(text: str, decimal: str, thousands: str) -> float:
    whole, _, fraction = text.partition(decimal)
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(([{thousands}]|{GROUPING})\d{{3}})+", whole):
        whole = re.sub(r"[^\d+-]", "", whole)
    try:
        return np.nan if thousands in whole else float(f"{whole}.{fraction}" if fraction else whole)
    except ValueError:
        return np.nan


def _read_time(text: str) -> Readings:
    with suppress(ValueError, OverflowError):
        seconds = parse_time(text)
        return Readings(seconds, seconds)
    clock = CLOCK.search(text)
    if clock is None:
        first, second = _read_date(text)
        if np.isnan(first) and np.isnan(second):  # perhaps an epoch number, written with marks
            first = second = float(np.fmax(*_read_number(text)))
        return Readings(first, second)
    first, second = _read_date(text[: clock.start()])
    hour = int(clock[1]) % 12 + 12 * (clock[3].upper() == "P") if clock[3] else int(clock[1])
    try:
        moment = time.fromisoformat(f"{hour:02}{clock[2]}{text[clock.end() :]}")
    except ValueError:
        return Readings(np.nan, np.nan)
    seconds = datetime.combine(datetime(1970, 1, 1), moment, moment.tzinfo or UTC).timestamp()
    return Readings(first + seconds, second + seconds)


@lru_cache(2**16)
def _read_date(text: str) -> Readings:
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", WEEKDAY.sub("", text))
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"\bSept\b", "Sep", words)))
    plain = _midnight(words, PLAIN_DATES)
    if not np.isnan(plain):
        return Readings(plain, plain)
    day_first = _midnight(words, ("%d %m %Y", "%d %m %y"))
    # Nobody who writes dots puts the month first.
    return Readings(day_first, np.nan if "." in text else _midnight(words, ("%m %d %Y", "%m %d %y")))


def _midnight(words: str, patterns: Iterable[str]) -> float:
    for pattern in patterns:
        with suppress(ValueError):
            return datetime.strptime(words, pattern).replace(tzinfo=UTC).timestamp()
    return np.nan
