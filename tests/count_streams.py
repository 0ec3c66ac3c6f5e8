"""Count events as messages, and a pipeline's outputs as values."""

import json
from collections import defaultdict

import msgspec
import numpy as np

from gingham.pipelines.counts.pipeline import CountsPipeline
from gingham.schemas.counts import CountsSettings
from gingham.schemas.events import LocalMessage
from gingham.schemas.times import parse_time

START = 1_704_067_200  # a Monday, at midnight
MINUTE = 60


def at(number):
    return START + MINUTE * number


def number_of(time):
    return (parse_time(time) - START) / MINUTE


def events_of(simulated, number):
    cells = zip(simulated.rows.tolist(), simulated.columns.tolist(), simulated.counts.tolist(), strict=True)
    return [
        {"row": row, "column": column, "count": count, "time": at(number)} for row, column, count in cells
    ]


def steady(number, size=20):
    """Exactly `size` events, spread over one slice."""
    cells = np.random.default_rng(abs(number)).integers(4, size=(size, 2)).tolist()
    return [{"row": r, "column": c, "time": at(number + k / size)} for k, (r, c) in enumerate(cells)]


def message(events, sent=None, partition=0):
    return LocalMessage(
        msgspec.json.encode(events), sent_ms=-1 if sent is None else int(1000 * sent), lane=partition
    )


class Run:
    """A counts pipeline, and all that it has published."""

    def __init__(self, **settings):
        self.pipeline = CountsPipeline("counts", CountsSettings(**settings))
        self._published = defaultdict(list)

    def send(self, events, sent=None, partition=0):
        self.pipeline.process([message(events, sent, partition)])
        return self

    def steady(self, numbers, size=20):
        for number in numbers:
            self.send(steady(number, size))
        return self

    def simulated(self, stream, first=0):
        for number, simulated in enumerate(stream, first):
            self.send(events_of(simulated, number))
        return self

    def idle(self, seconds, step=1):
        for _ in range(seconds // step):
            self.pipeline.tick(step)
        return self

    def finish(self):
        self.pipeline.finish()
        return self

    def records(self, suffix):
        for name, outgoing in self.pipeline.take_outputs().items():
            self._published[name] += zip(outgoing.keys, outgoing.values, strict=True)
        return self._published[suffix]

    def __getitem__(self, suffix):
        return [json.loads(value) for _, value in self.records(suffix) if value]

    def volumes(self):
        return {number_of(one["time"]): one["events"] for one in self["clusters"]}

    def alarms(self):
        return [(one["kind"], number_of(one["time"]), one["signals"]) for one in self["change-points"]]
