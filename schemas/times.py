"""Times are epoch seconds inside gingham, and ISO 8601 in UTC on the way out."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST = datetime(1900, 1, 1, tzinfo=UTC).timestamp()
LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
# As seconds this is the year 5138 and as milliseconds 1973, so larger numbers are milliseconds. The same
# goes for microseconds and nanoseconds.
MILLISECONDS_FROM = 1e11
# ISO 8601's basic date. As seconds, these would all fall in the August and September of 1970.
BASIC_DATE = re.compile(r"(19|20|21)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")

SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def in_seconds(epoch: Any) -> Any:
    """An epoch number or an array of them as seconds, each from the unit that its size shows."""
    unit = 1.0
    for finer in (1, 1e3, 1e6):
        unit = unit * (1 + 999 * (abs(epoch) >= MILLISECONDS_FROM * finer))
    return epoch / unit


def parse_time(text: str) -> float:
    """An epoch number, or ISO 8601 (UTC unless it says otherwise), from text."""
    if ":" not in text and not BASIC_DATE.fullmatch(text):
        with suppress(ValueError):
            return float(text)
    moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def time_reason(given: object) -> str:
    return f"time {given!r:.60} is not epoch seconds, epoch milliseconds or ISO 8601 from 1900 to 2199"


def format_time(seconds: float) -> str:
    return (EPOCH + timedelta(seconds=round(seconds, 3))).isoformat().replace("+00:00", "Z")


def parse_duration(text: str) -> float:
    """Seconds, from text such as `15m`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"{text!r} is not a duration. Write a number and a unit: 30s, 15m, 1h, 1d or 1w")
    return float(match[1]) * SECONDS_IN[match[2]]
