"""What the benchmarks that use Kafka share: a broker, streams to put on it, and its clock."""

import itertools
import json
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gingham.agents.clients import new_producer
from gingham.agents.cluster import partitions_of
from gingham.cli.broker import LocalKafka
from gingham.models.ratings.simulation import simulate_ratings

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from rig import Rig, eventually

# Kafka's own default, which leaves flushing to the system: peers that wait for each batch would suffer most.
UNFLUSHED = {"log.flush.interval.messages": str(2**63 - 1)}
APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}
PARTITIONS = 4


@contextmanager
def rigs():
    """Starts a broker, and gives a function that opens a new namespace on it, with default settings."""
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder), 0, UNFLUSHED) as kafka:
        names = (f"run{n}" for n in itertools.count())

        def new(tables):
            name = next(names)
            return Rig(kafka.address, name, Path(folder, name), tables, kafka="")

        yield new


def ratings(count, users=100_000, items=20_000):
    """(key, JSON) pairs, with users interleaved and popularity skewed."""
    stream = simulate_ratings(count, users, items, seed=1, per_second=100)
    for start in range(0, count, 100_000):
        for user, item, rating, time in zip(
            *(c[start : start + 100_000].tolist() for c in stream), strict=True
        ):
            yield f"u{user}", f'{{"user":"u{user}","item":"i{item}","rating":{rating:.0f},"time":{time}}}'


def counts(count, rows=20_000, columns=2000, per_slice=50_000, start=1_700_000_040):
    """(key, JSON) pairs in one-minute slices, with five planted clusters and skewed volumes."""
    random = np.random.default_rng(1)
    row = (rows * random.random(count) ** 2).astype(int)
    group = np.where(random.random(count) < 0.7, row % 5, random.integers(5, size=count))
    column = 5 * (columns // 5 * random.random(count) ** 2).astype(int) + group
    time = start + np.arange(count) * 60 // per_slice
    for r, c, t in zip(row.tolist(), column.tolist(), time.tolist(), strict=True):
        yield f"r{r}", f'{{"row":"r{r}","column":"c{c}","time":{t}}}'


def load(rig, name, pairs, per_message=1, producer=None):
    """Put events on a new topic of four partitions, and return its name."""
    rig.create(name, PARTITIONS)
    topic, producer = rig.topic(name), producer or new_producer(rig.settings.kafka)
    pairs = iter(pairs)
    while chunk := list(itertools.islice(pairs, 200_000)):
        if per_message > 1:
            groups = (chunk[n : n + per_message] for n in range(0, len(chunk), per_message))
            chunk = [(group[0][0], f"[{','.join(value for _, value in group)}]") for group in groups]
        for key, value in chunk:
            producer.produce(topic, value, key)
        producer.flush()
    return topic


def written(rig, name):
    """Offsets that a `read_committed` consumer could read: the messages, and a marker for each commit."""
    return sum(rig.cluster.ends(partitions_of(rig.cluster.describe([rig.topic(name)]))).values())


def append_times(rig, name):
    return np.array([message.timestamp()[1] for message in rig.messages(name)]) / 1000


def rmse(rig, name):
    errors = [
        (event["predicted"] - event["rating"])
        for event in map(json.loads, (m.value() for m in rig.messages(name)))
    ]
    return float(np.sqrt(np.mean(np.square(errors))))


def warm_up(new, tables=""):
    """Have every kernel compiled and cached, as it is after a worker's first day."""
    with new(tables) as rig:
        load(rig, "ratings", ratings(100_000))
        load(rig, "counts", counts(100_000, per_slice=2000))
        rig.start()
        for name in rig.settings.pipelines:
            rig.drain(name)
        eventually(lambda: written(rig, "ratings.recommendations"))
