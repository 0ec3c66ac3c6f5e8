"""Each pipeline's lag, asked of Kafka only when somebody wants it."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import KafkaException

from ..agents.changelog import Position, lag
from ..agents.cluster import Cluster
from ..agents.crew import Crew
from ..schemas.errors import GinghamError

FRESH_FOR = 0.5  # seconds
PATIENCE = 2.0


class Lags:
    """At most one question for each pipeline is open, however many ask and however long Kafka is away."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._asked: dict[str, tuple[float, asyncio.Future[int | None]]] = {}
        self._threads = ThreadPoolExecutor(thread_name_prefix="http-lag")

    async def of(self, crew: Crew) -> int | None:
        if not (position := crew.position):
            return None
        since, question = self._asked.get(crew.name, (0.0, None))
        if question is None or (question.done() and time.monotonic() - since > FRESH_FOR):
            question = asyncio.wrap_future(self._threads.submit(self._ask, position))
            self._asked[crew.name] = time.monotonic(), question
        await asyncio.wait([question], timeout=PATIENCE)
        return question.result() if question.done() else None

    def _ask(self, position: Position) -> int | None:
        try:
            return lag(self._cluster, position)
        except (KafkaException, GinghamError):
            return None
