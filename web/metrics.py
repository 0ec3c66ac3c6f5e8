"""Prometheus metrics. A pipeline's are those of its last commit, so that every worker reports the same."""

import asyncio
from collections.abc import Iterator
from typing import Any

import msgspec
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from ..agents.worker import Worker
from .lags import Lags

SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
# The numbers in a status that only grow. Every other number in it is a gauge.
COUNTERS = {
    "events": "Events learned.",
    "rejected": "Events sent to the dead letters.",
    "skipped": "Events left out by the filter, or as repeats.",
    "late": "Events that amended a slice after it had closed.",
    "slices": "Slices closed.",
    "change_points": "Changes and spikes found.",
}


class Metrics:
    def __init__(self, worker: Worker, lags: Lags) -> None:
        self._worker = worker
        self._lags = lags
        self._latest_lags: list[int | None] = []
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self.requests = Histogram(
            "gingham_http_request_duration_seconds",
            "Time to answer an HTTP request.",
            ("route", "status"),
            buckets=SECONDS,
            registry=self._registry,
        )
        self.alerts = Counter(
            "gingham_alerts",
            "Attempts to pass on a change point, by outcome: sent, retried, dropped, stale or early.",
            ("pipeline", "target", "outcome"),
            registry=self._registry,
        )

    async def scrape(self) -> bytes:
        self._latest_lags = await asyncio.gather(*map(self._lags.of, self._worker.crews.values()))
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("gingham_ready", "Whether /readyz passes.", not self._worker.problems())
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {}
        for pipeline, name, meaning, value in self._readings():
            if isinstance(value, int | float):
                family = CounterMetricFamily if name in COUNTERS else GaugeMetricFamily
                if name not in families:
                    families[name] = family(f"gingham_{name}", meaning, labels=["pipeline"])
                families[name].add_metric([pipeline], value)
        yield from families.values()

    def _readings(self) -> Iterator[tuple[str, str, str, Any]]:
        for (name, crew), lag in zip(self._worker.crews.items(), self._latest_lags, strict=True):
            active = [shard.state == "active" for shard in crew.shards]
            yield name, "owner", "Whether this worker runs the model, or its router.", active[0]
            yield name, "shards_owned", "How many shards this worker runs.", sum(active[1:] or active)
            yield name, "lag_messages", "Input messages not yet learned.", lag
            if position := crew.position:
                yield name, "last_commit_timestamp_seconds", "When the owner last committed.", position.time
                status = msgspec.json.decode(position.status)
                # Held events may yet be rejected, and a counter never falls.
                status["events"] -= status.get("held", 0)
                for key, value in status.items():
                    yield name, key, COUNTERS.get(key, f"`{key}` in the pipeline's status."), value
