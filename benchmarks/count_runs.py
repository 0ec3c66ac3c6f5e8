"""What the counts benchmarks share: a pipeline fed whole slices, and the scoring of alarms."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import msgspec
import numpy as np

from gingham.models.counts.cells import Cells, cell_keys
from gingham.pipelines.counts.pipeline import CountsPipeline
from gingham.schemas.counts import CountsSettings
from gingham.schemas.times import parse_time

LOCATED, RAISED = 5, 20  # slices within which a change must be placed, and raised, to count as found


class Slices:
    """A pipeline that is given each slice as arrays, which skips only the decoding and the clock."""

    def __init__(self, **settings):
        self.pipeline = CountsPipeline("counts", CountsSettings(**settings))
        self.analysis = self.pipeline.analysis
        self.seconds = self.pipeline.settings.seconds
        self.next = None

    def numbered(self, rows, columns, counts):
        numbers = []
        for side, ids in ((self.analysis.rows, rows), (self.analysis.columns, columns)):
            present = np.flatnonzero(np.bincount(ids))
            known = np.zeros(present[-1] + 1, np.int32)
            known[present] = side.ids.number(present.tolist())
            numbers.append(known[ids])
        return Cells(cell_keys(*numbers), counts.astype(float))

    def close(self, number, cells):
        if self.next is not None and number > self.next:
            self.analysis.close_empty(range(self.next, number), True)
        self.next = number + 1
        self.analysis.close(number, cells)
        self.analysis.forget_idle(lambda: Cells.joined([]))
        return self.pipeline.take_outputs()

    def learn(self, number, rows, columns, counts):
        return self.close(number, self.numbered(rows, columns, counts))

    def clusters(self, axis, ids):
        """As last published."""
        side = getattr(self.analysis, axis)
        return side.clusters[side.seats.data["seat"][side.ids.number(ids.tolist())]]

    def alarms(self, kind="change"):
        """Each event with the slice in which it began and the one that raised it."""
        return [
            (
                round(parse_time(one.time) / self.seconds),
                round(parse_time(one.detected_at) / self.seconds) - 1,
                one,
            )
            for one in self.pipeline.change_points(1000)[::-1]
            if one.kind == kind
        ]


def published(outputs, suffix):
    return [msgspec.json.decode(value) for value in outputs[suffix].values]


class Score:
    """F1 and delay over many series."""

    def __init__(self):
        self.delays, self.raised, self.true = [], 0, 0

    def add(self, alarms, changes):
        """`alarms` are pairs: where each began (None if the detector cannot say), and when it was raised."""
        self.raised += len(alarms)
        self.true += len(changes)
        left = list(alarms)
        for change in changes:
            for began, raised in left:
                if (began is None or abs(began - change) <= LOCATED) and 0 <= raised - change <= RAISED:
                    self.delays.append(raised - change)
                    left.remove((began, raised))
                    break

    @property
    def f1(self):
        return 2 * len(self.delays) / (self.raised + self.true)

    @property
    def delay(self):
        return np.mean(self.delays)


def run_parts(parser, parts):
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)} (default: all)")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        if name not in parts:
            parser.error(f"there is no part {name!r}")
        parts[name](arguments)
