"""What a running pipeline was given, which a command's own settings may not say."""

import time
from contextlib import suppress
from typing import Any

import msgspec
from confluent_kafka import KafkaException

from ..agents.upkeep import Upkeep
from ..schemas.errors import GinghamError
from ..schemas.settings import Settings
from .operating import open_cluster

POLL_SECONDS = 0.1


def last_status(settings: Settings, pipeline: str, patience: float = 0) -> dict[str, Any]:
    """As last committed. Empty if there is no commit within `patience`, or if a producer may not read it."""
    deadline, position = time.monotonic() + patience, None
    with open_cluster(settings) as cluster, suppress(GinghamError, KafkaException):
        upkeep = Upkeep(settings, pipeline, cluster)
        while not (position := upkeep.front_position()) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
    return msgspec.json.decode(position.status, type=dict[str, Any]) if position else {}
