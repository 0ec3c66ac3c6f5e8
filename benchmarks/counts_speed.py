"""What the counts pipeline costs with no broker, in CPU time.

python benchmarks/counts_speed.py [paper large events memory]
"""

import argparse
import resource
import time
from contextlib import contextmanager
from unittest.mock import patch

from count_runs import Slices, run_parts  # isort: skip

import msgspec
import numpy as np
import psutil
from figures import at_least, at_most, report, timed

from gingham.models.counts.coclusters import CoClusters
from gingham.models.counts.simulation import adjusted_rand_index, heavy_stream, paper_stream
from gingham.pipelines.counts.analysis import Analysis
from gingham.schemas.events import LocalMessage
from gingham.schemas.reading import Reader
from gingham.state.records import Recorder, snapshot

FETCH = 4000  # events


@contextmanager
def timing(owner, name):
    """The time of each call of a method."""
    method, times = getattr(owner, name), []

    def wrapper(*arguments):
        start = time.process_time()
        result = method(*arguments)
        times.append(time.process_time() - start)
        return result

    with patch.object(owner, name, wrapper):
        yield times


def closing_times(run, stream):
    for number, one in enumerate(stream):
        yield one, timed(run.close, number, run.numbered(one.rows, one.columns, one.counts))[0]


def compile_kernels():
    for stream in (paper_stream(0, 20, (60, 60)), heavy_stream(0, 20, (200, 50), 500)):
        list(closing_times(Slices(), stream))


def paper(arguments):
    with timing(CoClusters, "learn") as model:
        whole = [seconds for _, seconds in closing_times(Slices(), paper_stream(1000))]
    at_most("paper simulation: ms of model time a slice", 1000 * np.mean(model), 5)
    report("  with summing, alarms and outputs", f"{1000 * np.mean(whole):.2f}")


def large(arguments):
    """The steady state is taken from slice 16, when the window is full and the first reviews are over."""
    run, times, cells = Slices(), [], []
    for one, seconds in closing_times(run, heavy_stream(1000, 64, (100_000, 20_000), 1_060_000)):
        times.append(seconds)
        cells.append(len(run.analysis.model.window.latest(1)[0].keys))
        rows = np.unique(one.rows)
        score = adjusted_rand_index(run.clusters("rows", rows), one.row_clusters[rows])
    name = f"100k × 20k, {np.mean(cells):,.0f} non-zeros"
    at_most(f"{name}: seconds a slice", np.mean(times[16:]), 1)
    report("  the slowest slice / the mean of the first 16", f"{max(times):.2f} / {np.mean(times[:16]):.2f}")
    at_most(
        "  peak GB, the simulator's included", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2
    )
    at_least(f"  row ARI of the last slice ({run.pipeline.status().clusters})", score, 0.85)


def events(arguments):
    """Heavy-tailed events with text ids, 100,000 to a slice."""
    stream = [
        {"row": f"user-{row}", "column": f"page-{column}", "time": 1_700_000_040 + 60 * number}
        for number, one in enumerate(heavy_stream(1000, 20, (20_000, 2000), 100_000))
        for row, column in zip(one.rows.tolist(), one.columns.tolist(), strict=True)
    ]
    for size in (1, 500):
        bodies = (stream[k] if size == 1 else stream[k : k + size] for k in range(0, len(stream), size))
        messages = [
            LocalMessage(msgspec.json.encode(body), sent_ms=k * size // 100) for k, body in enumerate(bodies)
        ]
        fetches = [messages[k : k + FETCH // size] for k in range(0, len(messages), FETCH // size)]
        pipeline = Slices().pipeline
        pipeline.frontier.go_live([])
        reader, recorder = Reader(pipeline.settings, "events"), Recorder(pipeline)
        spent = {"decoding": 0.0, "process": 0.0, "commit": 0.0}
        with timing(Analysis, "close") as closing:
            for fetch in fetches:
                spent["decoding"] += timed(reader.read, fetch)[0]
                spent["process"] += timed(pipeline.process, fetch)[0]
                spent["commit"] += timed(recorder.changes)[0]
        spent["closing"] = sum(closing)
        each = {name: 1e6 * seconds / len(stream) for name, seconds in spent.items()}
        beyond = each["process"] - each["decoding"] - each["closing"]
        at_most(f"{size} to a message: µs an event, beyond decoding", beyond, 1)
        report(
            "  decoding / closing slices / recording state",
            "{decoding:.2f} / {closing:.2f} / {commit:.2f}".format(**each),
        )
    report(
        "  µs to record state when little has changed",
        f"{1e6 * timed(lambda: [recorder.changes() for _ in range(100)])[0] / 100:.0f}",
    )


def memory(arguments):
    """Each hourly slice replaces one id in a hundred. All that is kept is full after 3,000 slices."""
    run, marks = Slices(slice="1h"), []
    for number, one in enumerate(heavy_stream(1000, 10_000, (300, 100), 200)):
        run.learn(number, one.rows, one.columns, one.counts)
        if number % 5000 == 4999:
            marks.append(
                (sum(len(value) for _, value in snapshot(run.pipeline)), psutil.Process().memory_info().rss)
            )
    for name, (half, whole) in zip(
        ("stored state", "resident memory"), zip(*marks, strict=True), strict=True
    ):
        at_most(f"{name} after 10,000 slices over after 5,000 ({whole / 2**20:.1f} MB)", whole / half, 1.05)


if __name__ == "__main__":
    compile_kernels()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    run_parts(parser, {part.__name__: part for part in (paper, events, memory, large)})
