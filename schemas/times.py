"""Times are epoch seconds inside gingham, and ISO 8601 in UTC on the way out."""

import re
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST = datetime(1900, 1, 1, tzinfo=UTC).timestamp()
LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
# As seconds this is the year 5138 and as milliseconds 1973, so larger numbers are milliseconds.
MILLISECONDS_FROM = 1e11

SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_time(text: str) -> float:
    """An epoch number, or ISO 8601 (UTC unless it says otherwise), from text."""
    # Eight digits are ISO 8601's basic date: as seconds they would all fall before March 1973.
    if ":" not in text and len(text) != 8:
        try:
            return float(text)
        except ValueError:
            pass
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def format_time(seconds: float) -> str:
    return (EPOCH + timedelta(seconds=round(seconds, 3))).isoformat().replace("+00:00", "Z")


def parse_duration(text: str) -> float:
    """Seconds, from text such as `15m`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f"{text!r} is not a duration. Write a number and a unit: 30s, 15m, 1h, 1d or 1w")
    return float(match[1]) * SECONDS_IN[match[2]]
