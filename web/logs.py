"""A worker's log, on standard error: one line for each record, as text or as JSON."""

import json
import logging
from collections.abc import Collection

from ..schemas.settings import Settings
from ..schemas.text import printable
from ..schemas.times import format_time


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record)} {record.levelname} {printable(record.message)}"


class JsonFormatter(logging.Formatter):
    """A message about one pipeline begins `NAME:`, or `NAME/SHARD:`. `extra={"fields": {...}}` adds keys."""

    def __init__(self, pipelines: Collection[str]) -> None:
        super().__init__()
        self._pipelines = pipelines

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        entry = {
            "time": format_time(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
        }
        if (subject := message.partition(":")[0].partition("/")[0]) in self._pipelines:
            entry["pipeline"] = subject
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry | getattr(record, "fields", {}), default=str)


class Repeats(logging.Filter):
    """While a broker is away, the Kafka clients say so ten times a second. Once a minute is enough."""

    def __init__(self) -> None:
        super().__init__()
        self._minute = 0.0
        self._said: set[tuple[str, int]] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.created // 60 != self._minute:
            self._minute, self._said = record.created // 60, set()
        new = (record.name, record.lineno) not in self._said
        self._said.add((record.name, record.lineno))
        return new or record.name.startswith("gingham")


def start_logging(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(Repeats())
    as_json = settings.logs.format == "json"
    handler.setFormatter(JsonFormatter(settings.pipelines) if as_json else TextFormatter())
    # Libraries log only their errors, whatever the level: their chatter can hold credentials.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("gingham").setLevel(settings.logs.level.upper())
    logging.captureWarnings(True)
